"""Turns a trial of several arms into one with a row per upgrade.

An upgrade moves one person to a costlier and better arm. Its score is the extra score per extra
cost. As with `Effects`, each row is its own treated person, so `Yt` sums the gains. Its factors:

    y, cost0                the extra outcome, and the extra cost
    y_before, cost_before   the same, summed over the person's earlier upgrades
    steps       how many paid steps of the hull it spans; several where they are equally good
    first       1 on each person's first row
    moved<a>    1 if it leads to arm a, -1 if it leaves it, and otherwise 0
    given<a>    1 if the trial gave the person arm a
    seen<a>     the same, times their ipw
    moved_own, seen_own     those of the arm that the trial gave the person
    outcome     the person's outcome; `raw` is it as observed, and `responded` whether that is not 0

Someone whom no arm is expected to help has one row of no steps, with a score of 0. So everybody
has a first row, and the people can be counted.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations_with_replacement

import numpy as np

from uplift_frames._backends.base import Backend, Expr, Named
from uplift_frames._backends.hull import FREE
from uplift_frames._core.arrays import Floats
from uplift_frames._core.sums import PLAIN, Design
from uplift_frames._core.tally import Tally
from uplift_frames._ranking.rank import tally_of
from uplift_frames._study.columns import InputColumn
from uplift_frames._trial.trial import Needs, Trial


@dataclass(frozen=True)
class Offers:
    """The arms on offer. Arrays are [arm, segment], and arm 0 is the control."""

    prices: Sequence[float | str]
    """Each treated arm's cost: an amount, or the factor that holds each row's."""
    means: Floats
    """Mean outcomes."""
    scales: Floats
    """Times a row's ipw, if it has one, this is 1 over the chance of its arm."""
    by_means: bool = False
    """In place of the scores, everybody has the arms' overall effects."""


@dataclass(frozen=True)
class Upgrades:
    """A trial whose rows are upgrades, ranked by their return on cost."""

    trial: Trial
    tally: Tally
    pair_sums: Callable[[Floats, Mapping[str, float]], Floats]
    """From the cells' lowest returns, falling, and a slope for some factors: [cell, cell], the sum
    of z z' over all pairs of one person's upgrades, where z = w (slopes . factors)."""


RETURN_ON_COST = InputColumn("ratio", 0, "return on cost")
"""The score of an upgrade."""
_OF_AN_UPGRADE = (
    *(RETURN_ON_COST.key, "y", "cost0", "y_before", "cost_before"),
    *("steps", "first", "old", "new"),
)


def ranked_upgrades(trial: Trial, offers: Offers, needs: Needs) -> Upgrades:
    steps = _upgrades_of(trial, offers)
    return Upgrades(
        steps, tally_of(steps, RETURN_ON_COST, needs), partial(pair_sums, trial, offers)
    )


def _upgrades_of(trial: Trial, offers: Offers) -> Trial:
    """A row for each upgrade. Its `segment`, `cluster` and weights are its person's."""
    design, arms = trial.design, range(len(offers.means))
    shared = ["segment", "arm", "outcome"]
    optional = ("cluster", "w", "frequency", "ipw", "raw", "positive", "negative")
    shared += [name for name in optional if name in trial.columns]
    rows = _stacked(trial, offers, shared).materialize([*shared, *_OF_AN_UPGRADE])

    ipw = rows.col("ipw") if design.propensity else 1.0
    factors = {"t": ~rows.is_null(rows.col("arm"))}
    to_own, from_own = (rows.real(rows.col(name) == rows.col("arm")) for name in ("new", "old"))
    factors |= {"moved_own": to_own - from_own, "seen_own": rows.real(factors["t"]) * ipw}
    if "raw" in shared:
        factors["responded"] = rows.real(rows.col("raw") != 0)
    for arm in arms:
        new, old, given = (rows.real(rows.col(name) == arm) for name in ("new", "old", "arm"))
        factors |= {f"moved{arm}": new - old, f"given{arm}": given, f"seen{arm}": given * ipw}
    return replace(
        trial,
        rows=rows.with_columns(factors).with_kinds({RETURN_ON_COST.key: "real"}),
        count=trial.count * len(set(offers.prices)),
        design=Design(
            weighted=design.weighted,
            clustered=design.clustered,
            has_frequencies=design.has_frequencies,
            effects=True,
        ),
        columns=(*shared, *_OF_AN_UPGRADE, *factors),
        distribution=PLAIN,
        findings=(),
    )


def _stacked(trial: Trial, offers: Offers, shared: Sequence[str]) -> Backend:
    rows, effects, scores, costs = _points(trial, offers)
    edges, col = rows.hull_edges([*shared, "residual"], scores, costs), rows.col
    if edges is None:
        rows, variants = steps_side_by_side(trial, offers)
        return rows.stacked(shared, variants)
    for arm in ("old", "new"):
        edges = edges.lookup_in_segment(arm, {f"effect_{arm}": effects})
    before, after = (gain(rows, col(arm), col(f"effect_{arm}")) for arm in ("old", "new"))
    start = col("old"), col("cost_before"), before, rows.real(col("from"))
    end = col("new"), col("cost"), after, rows.real(col("to"))
    return edges.with_columns(_factors(rows, col("ratio"), start, end))


def _factors(rows: Backend, ratio: Expr, start: Sequence[Expr], end: Sequence[Expr]) -> Named:
    """Each end of an upgrade is an arm, its cost, its gain, and the number of steps to it."""
    (old, cost_before, y_before, first_step), (new, cost, y, last_step) = start, end
    return {
        RETURN_ON_COST.key: ratio,
        "y": y - y_before,
        "cost0": cost - cost_before,
        "y_before": y_before,
        "cost_before": cost_before,
        "steps": (last_step - first_step) * rows.real((ratio > 0) & (ratio < FREE)),
        "first": rows.real(first_step == 0),
        "old": old,
        "new": new,
    }


def _points(trial: Trial, offers: Offers) -> tuple[Backend, Floats, list[Expr], list[Expr]]:
    """What `_with_residual` gives, and each treated arm's score and cost."""
    rows, effects = _with_residual(trial, offers)
    scores = [rows.real(rows.col(column.key)) for column in trial.study.role("score")]
    if offers.by_means:
        of_arms = {f"effect_of_{arm}": each for arm, each in enumerate(effects.T[1:].copy(), 1)}
        rows, scores = rows.lookup("segment", of_arms), [*map(rows.col, of_arms)]
    costs = [rows.col(p) if isinstance(p, str) else rows.lit(float(p)) for p in offers.prices]
    return rows, effects, scores, costs


def pair_sums(trial: Trial, offers: Offers, lows: Floats, slopes: Mapping[str, float]) -> Floats:
    """See `Upgrades.pair_sums`."""
    rows, variants = steps_side_by_side(trial, offers)
    weight = rows.col("w") if trial.design.weighted else 1.0
    col, size, steps = rows.col, len(lows), range(len(variants))
    for k, (kept, factors) in enumerate(variants):
        cell = rows.place_among(-factors[RETURN_ON_COST.key], -lows)
        z = weight * sum((slope * factors[name] for name, slope in slopes.items()), 0.0)
        rows = rows.with_columns({f"cell_{k}": rows.when(kept, cell, size), f"z_{k}": z})
    # Each pair comes once and is mirrored below, so an upgrade with itself counts half.
    people = col("frequency") if trial.design.has_frequencies else 1.0
    pairs = [
        (
            (col(f"cell_{j}") < size) & (col(f"cell_{k}") < size),
            {
                "pair": col(f"cell_{j}") * size + col(f"cell_{k}"),
                "product": col(f"z_{j}") * col(f"z_{k}") * people * (0.5 if j == k else 1.0),
            },
        )
        for j, k in combinations_with_replacement(steps, 2)
    ]
    table = rows.stacked([], pairs).aggregate(["pair"], sums={"product": col("product")}).collect()
    sums = np.zeros((size, size))
    sums.flat[table["pair"].to_numpy()] = table["product"].to_numpy()
    return sums + sums.T


def steps_side_by_side(trial: Trial, offers: Offers) -> tuple[Backend, list[tuple[Expr, Named]]]:
    """A row for each person; and for each step, whether an upgrade ends there, and its factors."""
    rows, effects, scores, costs = _points(trial, offers)
    col = rows.col
    # Each step leads to a dearer arm, so there are no more steps than prices.
    rows, steps = rows.with_hull(scores, costs, len(set(offers.prices)))
    zero = rows.lit(0.0)
    rows = rows.with_columns({"arm_0": rows.lit(0), "cost_0": zero, "gain_0": zero})

    for k in range(1, steps + 1):
        rows = rows.lookup_in_segment(f"arm_{k}", {"effect": effects})
        rows = rows.with_columns({f"gain_{k}": gain(rows, col(f"arm_{k}"), col("effect"))})
    variants: list[tuple[Expr, Named]] = []
    for k in range(1, steps + 1):
        # Equally good steps are bought together, so they are one upgrade, from the first's start.
        ratio = col(f"ratio_{k}")
        start = {name: col(f"{name}_{k - 1}") for name in ("arm", "cost", "gain")}
        start["step"] = rows.lit(float(k - 1))
        if k > 1:
            joins = ratio == col(f"ratio_{k - 1}")
            start = {n: rows.when(joins, col(f"from_{n}_{k - 1}"), v) for n, v in start.items()}
        rows = rows.with_columns({f"from_{name}_{k}": each for name, each in start.items()})
        ends = ratio > (col(f"ratio_{k + 1}") if k < steps else 0.0)
        end = [*(col(f"{name}_{k}") for name in ("arm", "cost", "gain")), float(k)]
        factors = _factors(rows, ratio, [col(f"from_{name}_{k}") for name in start], end)
        variants.append((ends | (ratio == 0) if k == 1 else ends, factors))
    return rows, variants


def gain(rows: Backend, arm: Expr, effect: Expr) -> Expr:
    """Over no treatment: mean_a - mean_0 + ([arm = a] - [arm = 0]) (y - mean) / p."""
    own = rows.col("arm")
    return effect + (rows.real(own == arm) - rows.real(own == 0)) * rows.col("residual")


def _with_residual(trial: Trial, offers: Offers) -> tuple[Backend, Floats]:
    """Add `outcome` and `residual`, (y - mean) / p in the row's own arm.

    Beside the rows are the arms' effects, as [segment, arm].
    """
    # A segment that lacks an arm is left out later. Until then, its rows need only be harmless.
    means, scales, effects = (
        np.nan_to_num(each.T, posinf=0.0)
        for each in (offers.means, offers.scales, offers.means - offers.means[0])
    )
    rows = trial.rows.lookup_in_segment("arm", {"mean": means, "scale": scales})
    outcome = rows.real(rows.col("y"))
    inverse = rows.col("scale") * (rows.col("ipw") if trial.design.propensity else 1.0)
    residual = (outcome - rows.col("mean")) * inverse
    return rows.with_columns({"outcome": outcome, "residual": residual}), effects
