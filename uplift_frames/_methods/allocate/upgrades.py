"""Turns a trial of several arms into one with a row per upgrade.

An upgrade moves one person to a dearer and better arm. Its score is the extra score per extra
cost. As with `Effects`, each row is its own treated person, so `Yt` sums the gains. Its factors:

    y, cost0                the extra outcome, and the extra cost
    y_before, cost_before   the same, summed over the person's earlier upgrades
    steps       how many paid steps of the hull it spans; several where they are equally good
    first       1 on each person's first row
    moved<a>    1 if it leads to arm a, -1 if it leaves it, and otherwise 0
    given<a>    1 if the trial gave the person arm a
    seen<a>     the same, times their ipw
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
from uplift_frames._core.arrays import Floats
from uplift_frames._core.sums import PLAIN, Design
from uplift_frames._core.tally import Tally
from uplift_frames._ranking.rank import tally_of
from uplift_frames._study.columns import InputColumn
from uplift_frames._trial.trial import Needs, Trial

_STEPS_AT_A_TIME = 6
"""Check for the end after this many steps: few hulls are longer, however many the arms."""
FREE = 1e250
"""The return on an upgrade that costs nothing: above any other, yet safe to add up."""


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


def ranked_upgrades(trial: Trial, offers: Offers, needs: Needs) -> Upgrades:
    steps = _upgrades_of(trial, offers)
    return Upgrades(
        steps, tally_of(steps, RETURN_ON_COST, needs), partial(pair_sums, trial, offers)
    )


def _upgrades_of(trial: Trial, offers: Offers) -> Trial:
    """A row for each upgrade. Its `segment`, `cluster` and weights are its person's."""
    design, arms = trial.design, range(len(offers.means))
    rows, variants = steps_side_by_side(trial, offers)
    shared = ["segment", "arm", "outcome"]
    optional = ("cluster", "w", "frequency", "ipw", "raw", "positive", "negative")
    shared += [name for name in optional if name in trial.columns]
    rows = rows.stacked(shared, variants).materialize([*shared, *variants[0][1]])

    ipw = rows.col("ipw") if design.propensity else 1.0
    factors = {"t": ~rows.is_null(rows.col("arm"))}
    if "raw" in shared:
        factors["responded"] = rows.real(rows.col("raw") != 0)
    for arm in arms:
        new, old, given = (rows.real(rows.col(name) == arm) for name in ("new", "old", "arm"))
        factors |= {f"moved{arm}": new - old, f"given{arm}": given, f"seen{arm}": given * ipw}
    return replace(
        trial,
        rows=rows.with_columns(factors).with_kinds({RETURN_ON_COST.key: "real"}),
        count=trial.count * len(variants),
        design=Design(
            weighted=design.weighted,
            clustered=design.clustered,
            has_frequencies=design.has_frequencies,
            effects=True,
        ),
        columns=(*shared, *variants[0][1], *factors),
        distribution=PLAIN,
        findings=(),
    )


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
    rows, effects = _with_residual(trial, offers)
    col = rows.col
    scores = [rows.real(col(column.key)) for column in trial.study.role("score")]
    costs = [col(p) if isinstance(p, str) else rows.lit(float(p)) for p in offers.prices]
    # Each step leads to a dearer arm, so there are no more steps than prices.
    most_steps = len(set(offers.prices))
    rows, steps = _walk(rows, effects[1:] if offers.by_means else scores, costs, most_steps)

    def gain(arm: Expr) -> Expr:
        """Over no treatment: mean_a - mean_0 + ([arm = a] - [arm = 0]) (y - mean) / p."""
        seen = rows.real(col("arm") == arm) - rows.real(col("arm") == 0)
        return _pick(rows, arm, effects) + seen * col("residual")

    rows = rows.with_columns({f"gain_{k}": gain(col(f"arm_{k}")) for k in range(1, steps + 1)})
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
        old, cost_before, y_before, step = (col(f"from_{name}_{k}") for name in start)
        ends = ratio > (col(f"ratio_{k + 1}") if k < steps else 0.0)
        factors = {
            RETURN_ON_COST.key: ratio,
            "y": col(f"gain_{k}") - y_before,
            "cost0": col(f"cost_{k}") - cost_before,
            "y_before": y_before,
            "cost_before": cost_before,
            "steps": (k - step) * rows.real((ratio > 0) & (ratio < FREE)),
            "first": rows.real(step == 0),
            "old": old,
            "new": col(f"arm_{k}"),
        }
        variants.append((ends | (ratio == 0) if k == 1 else ends, factors))
    return rows, variants


def _with_residual(trial: Trial, offers: Offers) -> tuple[Backend, list[Expr]]:
    """Add `outcome` and `residual`, (y - mean) / p in the row's own arm. Also each arm's effect."""
    constants = {"mean": offers.means, "scale": offers.scales}
    constants["effect"] = offers.means - offers.means[0]
    # A segment that lacks an arm is left out later. Until then, its rows need only be harmless.
    named = {
        f"{name}_of_{arm}": np.nan_to_num(values, posinf=0.0)
        for name, of_arms in constants.items()
        for arm, values in enumerate(of_arms)
    }
    rows, arms = trial.rows.lookup("segment", named), range(len(offers.means))
    means, scales, effects = ([rows.col(f"{name}_of_{a}") for a in arms] for name in constants)
    arm, outcome = rows.col("arm"), rows.real(rows.col("y"))
    inverse = _pick(rows, arm, scales) * (rows.col("ipw") if trial.design.propensity else 1.0)
    residual = (outcome - _pick(rows, arm, means)) * inverse
    return rows.with_columns({"outcome": outcome, "residual": residual}), effects


def _pick(rows: Backend, place: Expr, values: Sequence[Expr]) -> Expr:
    """For each row, `values[place]`."""
    picked = values[0]
    for number, each in enumerate(values[1:], start=1):
        picked = rows.when(place == number, each, picked)
    return picked


def _walk(
    rows: Backend, scores: Sequence[Expr], costs: Sequence[Expr], most_steps: int
) -> tuple[Backend, int]:
    """Walk each row's upper-left concave hull of (cost, score), and count the steps walked.

    Step k adds `arm_k`, its `score_k` and `cost_k`, and `ratio_k`, the extra score per extra cost
    of getting there. Step 0 is the control, at (0, 0). Past the hull's end the ratio is 0.
    """
    col, zero, arms = rows.col, rows.lit(0.0), range(len(scores))
    origin = {"arm_0": rows.lit(0), "score_0": zero, "gain_0": zero}
    # Polars divides a column by a constant inexactly, which would part equal ratios. So every
    # cost reached includes this 0, which polars holds as a constant only if the scores are too.
    rows = rows.with_columns(origin | {"cost_0": sum((0.0 * score for score in scores), 0.0)})
    for k in range(1, most_steps + 1):
        extras = [cost - col(f"cost_{k - 1}") for cost in costs]
        rises = [score - col(f"score_{k - 1}") for score in scores]
        slopes = (
            rows.when(extra > 0, rise / extra, rows.real(rise > 0) * FREE if k == 1 else 0.0)
            for rise, extra in zip(rises, extras, strict=True)
        )
        rows = rows.with_columns({f"slope_{a}": slope for a, slope in enumerate(slopes)})
        rows = rows.with_columns({"steepest": rows.greatest([col(f"slope_{a}") for a in arms])})

        # Of the steepest arms take the cheapest, or if they are free the best; then the first.
        steepest = col("steepest")
        merits = [rows.when(extras[a] > 0, -extras[a], rises[a]) for a in arms]
        near = {
            f"near_{a}": rows.when(col(f"slope_{a}") == steepest, merits[a], -np.inf) for a in arms
        }
        rows = rows.with_columns(near)
        rows = rows.with_columns({"nearest": rows.greatest([col(name) for name in near])})
        arm = rows.lit(len(arms))
        for a in reversed(arms[:-1]):
            arm = rows.when(col(f"near_{a}") == col("nearest"), rows.lit(a + 1), arm)

        ratio = rows.when(steepest > 0, steepest, 0.0)
        if k > 1:  # rounding must not make a later step the better one
            ratio = rows.when(ratio < col(f"ratio_{k - 1}"), ratio, col(f"ratio_{k - 1}"))
        arm = rows.when(steepest > 0, arm, col(f"arm_{k - 1}"))
        rows = rows.with_columns({f"arm_{k}": arm, f"ratio_{k}": ratio})
        score, cost = (_pick(rows, col(f"arm_{k}"), [zero, *each]) for each in (scores, costs))
        rows = rows.with_columns({f"score_{k}": score, f"cost_{k}": cost + col("cost_0")})
        if k < most_steps and k % _STEPS_AT_A_TIME == 0:
            moving = rows.aggregate([], counts={"moving": col(f"ratio_{k}") > 0})
            if not moving.collect()["moving"].item():
                break
    return rows, k
