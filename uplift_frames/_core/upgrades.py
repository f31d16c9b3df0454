"""Upgrades as rows: what they are formed from, and the terms that are summed over them.

An upgrade moves one person to a dearer and better arm. Its score is the extra score per extra
cost. As with `Effects`, each row is its own treated person, so `Yt` sums the gains. Its factors:

    y, cost0                the extra outcome, and the extra cost
    y_before, cost_before   the same, summed over the person's earlier upgrades
    steps       how many steps of the hull it spans; several where they are equally good
    first       1 on each person's first row
    moved<a>    1 if it leads to arm a, -1 if it leaves it, and otherwise 0
    given<a>    1 if the trial gave the person arm a
    seen<a>     the same, times their ipw
    outcome     the person's outcome

Someone whom no arm is expected to help has one row of no steps, with a score of 0. So everybody
has a first row, and the people can be counted.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from uplift_frames._core.arrays import Floats


@dataclass(frozen=True)
class Offers:
    """The arms on offer. Arrays are [arm, segment], and arm 0 is the control."""

    prices: Sequence[float | str]
    """Of each treated arm: an amount, or the factor that holds each row's."""
    means: Floats
    """Of the outcome."""
    scales: Floats
    """Times a row's ipw, if it has one, this is 1 over the chance of its arm."""
    by_means: bool = False
    """In place of the scores, everybody has the arms' overall effects."""
