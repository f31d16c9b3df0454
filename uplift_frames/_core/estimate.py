"""The rows between two cuts, and the people on whom an estimate rests."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, null_unless, over
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.influence import Influence, scaled
from uplift_frames._core.sums import Coefficients, Sums, Term
from uplift_frames._core.tally import Tally


@dataclass(frozen=True, eq=False)
class Slice:
    """Each row counts by the fraction phi of it that lies below `start` and above `end`."""

    end: Cuts
    start: Cuts | None = None

    def on(self, tally: Tally) -> Slice:
        """The same shares of another tally, as `Cuts.on`."""
        if tally is self.end.tally:
            return self
        return Slice(self.end.on(tally), None if self.start is None else self.start.on(tally))

    def take(self, index: Index) -> Slice:
        return Slice(self.end.take(index), None if self.start is None else self.start.take(index))

    @cached_property
    def sums(self) -> Sums:
        return self.end.sums if self.start is None else self.end.sums - self.start.sums

    @cached_property
    def squared(self) -> Sums:
        """The sums with phi^2 in place of phi, as a variance needs them."""
        end, start = self.end, self.start

        def unshared(cuts: Cuts, term: Term, other: Cuts) -> Floats:
            """In a block that is cut, phi (1 - phi) of its sum: what phi^2 lacks of phi."""
            part: Floats = cuts.fraction * (1 - other.fraction) * cuts.within_block.term(term)
            return part

        def read(term: Term) -> Floats:
            squares = self.sums.term(term) - unshared(end, term, end)
            if start is None:
                return squares
            in_one_block = 2 * unshared(start, term, end) * (start.block == end.block)
            squares += in_one_block - unshared(start, term, start)
            return squares

        return self.sums.alike(read)

    @property
    def effective(self) -> Sums:
        """Unweighted sums, rescaled to Kish's size (sum phi)^2 / sum phi^2 in each arm.

        A fraction phi of every row in a tie has the mean, and the precision, of the whole tie.
        """
        sums = self.sums
        treated, control = (over(sums[arm], self.squared[arm]) for arm in "TC")
        return sums.alike(lambda term: sums.term(term) * (treated if "t" in term else control))

    def cell_edges(self) -> Index:
        """Block numbers that set apart every block with a cut in it."""
        assert self.start is not None
        blocks = np.concatenate([self.start.block, self.end.block])
        return np.unique(np.concatenate([self.end.tally.starts, blocks, blocks + 1]))

    def from_cells(self, cells: Sums, power: int = 1) -> Sums:
        """`sums`, or `squared`, added up from the cells' own sums, free of the rows above."""
        start, end, edges = self.start, self.end, self.cell_edges()
        assert start is not None
        first, last = (np.searchsorted(edges, cuts.block) for cuts in (start, end))
        head = np.where(first == last, 0.0, 1 - start.fraction) ** power
        tail = (end.fraction - np.where(first == last, start.fraction, 0.0)) ** power

        def read(term: Term) -> Floats:
            own = cells.term(term)
            # Neighbouring slices share their cuts, so at most one cell lies between the two.
            inner = np.where(last - first > 1, own[last - 1], 0.0)
            ends = (
                np.where(part > 0, part * own[at], 0.0)
                for part, at in ((head, first), (tail, last))
            )
            return sum(ends, inner)

        return end.sums.alike(read)


class Arms(NamedTuple):
    """The slice whose treated rows are read, and the one whose controls are. Mostly the same."""

    treated: Slice
    control: Slice

    @property
    def segment(self) -> Index:
        return self.treated.end.segment

    @property
    def counts(self) -> tuple[Floats, Floats]:
        """Of rows, which unlike sums of weights are never left just above 0 by rounding.

        Of a ratio, only the rows whose denominator is above 0 are counted.
        """
        return self.treated.sums["counted_t"], self.control.sums["counted_c"]

    @property
    def present(self) -> Flags:
        treated, control = self.counts
        return (treated > 0) & (control > 0)

    def take(self, index: Index) -> Arms:
        treated = self.treated.take(index)
        return Arms(treated, treated if self.control is self.treated else self.control.take(index))


@dataclass(frozen=True)
class People:
    """Those whose effect an estimate uses. The guards and the kind of interval follow from it."""

    slices: tuple[Arms, ...] = ()
    everyone: bool = False
    """The whole segment, beside any slices."""

    @classmethod
    def of(cls, rows: Slice) -> People:
        return cls((Arms(rows, rows),))

    def __or__(self, other: People) -> People:
        slices = tuple(dict.fromkeys(self.slices + other.slices))
        return People(slices, self.everyone or other.everyone)


EVERYONE = People(everyone=True)
NOBODY = People()
"""For a count or a known cost, which compares no arms."""


def inside(rows: Slice, coefficients: Coefficients) -> Influence:
    """K for the rows of a slice, and 0 outside: those above its end, less those above its start."""
    prefixes = [(rows.end, coefficients)]
    prefixes += [] if rows.start is None else [(rows.start, scaled(coefficients, -1.0))]
    return Influence(rows.end.tally, rows.end.segment, {}, tuple(prefixes))


@dataclass(frozen=True)
class Estimate:
    """One quantity in several places, such as each segment or each cut. Arrays are (places,).

    Values are per person. The influence is worked out only if uncertainty is asked for.
    """

    segment: Index
    value: Floats
    influence: Callable[[], Influence]
    people: People = EVERYONE
    """The default is the cautious one: a gap anywhere in the segment makes the value null."""
    kind: Literal["effect", "lift", "other"] = "other"
    """An effect is m1 - m0 of its people, and a lift is m1 / m0 - 1."""

    def only(self, where: Flags) -> Estimate:
        """Null elsewhere."""
        value = null_unless(where, self.value)
        return self if value is self.value else replace(self, value=value)

    def times(self, factor: float) -> Estimate:
        factors = np.full(len(self.value), factor)
        return self._with(self, self.value * factor, lambda: self.influence().times(factors))

    def plus(self, other: Estimate) -> Estimate:
        value = self.value + other.value
        return self._with(other, value, lambda: self.influence().plus(other.influence()))

    def minus(self, other: Estimate) -> Estimate:
        return self.plus(other.times(-1.0))

    def multiplied_by(self, other: Estimate) -> Estimate:
        """The product rule: f = B f^A + A f^B."""

        def influence() -> Influence:
            return self.influence().times(other.value).plus(other.influence().times(self.value))

        return self._with(other, self.value * other.value, influence)

    def divided_by(self, other: Estimate) -> Estimate:
        """The ratio rule: f = (f^A - (A/P) f^P) / P."""
        ratio = self.value / other.value

        def influence() -> Influence:
            top = self.influence().times(1 / other.value)
            return top.plus(other.influence().times(-ratio / other.value))

        return self._with(other, ratio, influence)

    def _with(self, other: Estimate, value: Floats, influence: Callable[[], Influence]) -> Estimate:
        """A function of two estimates rests on the people of both."""
        return Estimate(self.segment, value, influence, self.people | other.people)


Statistic: TypeAlias = Callable[[Tally], list[Estimate]]
"""Estimates as a function of the tally, so that a jackknife can repeat them."""
