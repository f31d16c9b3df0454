"""Score intervals, for zero-inflated outcomes such as spend and for rare responses.

A slice that happens to lack buyers shows both a low mean and a low variance, so Wald's interval is
wrong just when it matters. As Wilson's interval does for a proportion, each arm's limits take the
variance at the hypothesised mean. A response counts as a purchase of 1. An influence is read as a
weighted sum of such means over disjoint rows, and gets its limits as Newcombe's difference does:
the distances to the means' limits are added in squares. Every array has one value per estimate.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Floats, safe_divide
from uplift_frames._core.cuts import Cuts, cut_at_end
from uplift_frames._core.estimate import Arms, Slice
from uplift_frames._core.influence import Influence, added
from uplift_frames._core.sums import Coefficients, Sums, observed_term


class Mean(NamedTuple):
    """The estimate moves by `slope` for each unit of outcome in one arm of some rows."""

    arm: str
    """"t" or "c"."""
    slope: Floats
    sums: Sums
    squared: Sums
    """As `Slice.squared`."""
    total: Sums
    """The whole segment's sums."""

    @classmethod
    def of(cls, rows: Slice, arm: str, slope: Floats) -> Mean:
        return cls(arm, slope, rows.sums, rows.squared, rows.end.total)


def means_of(influence: Influence) -> list[Mean]:
    """Split an estimate at cuts, or over a few strata, into means. An area has too many."""
    return list(_in_strata(influence) if influence.by_tie else _between_cuts(influence))


def _between_cuts(influence: Influence) -> Iterator[Mean]:
    """A slice's slope is that of every prefix which holds it, plus the one of all rows."""
    end = cut_at_end(influence.tally, influence.segment)
    everywhere = _on_outcome(influence.everywhere, end.total)
    prefixes = [(cuts, _on_outcome(part, end.total)) for cuts, part in influence.prefixes]
    for arm in "tc":
        name, start = f"Y{arm}", None
        own = _in_order([(cuts, part[name]) for cuts, part in prefixes if name in part])
        own += [(end, everywhere[name])] if name in everywhere else []
        for place, (cuts, _) in enumerate(own):
            yield Mean.of(Slice(cuts, start), arm, np.sum([k for _, k in own[place:]], axis=0))
            start = cuts


def _in_order(prefixes: Sequence[tuple[Cuts, Floats]]) -> list[tuple[Cuts, Floats]]:
    """The same prefixes, shallowest first for each estimate."""
    if len(prefixes) < 2:
        return list(prefixes)
    first = prefixes[0][0]
    fields = [(cuts.tie, cuts.fraction, cuts.depth, slope) for cuts, slope in prefixes]
    stacked = [np.array(field) for field in zip(*fields, strict=True)]  # each [prefix, estimate]
    order = np.argsort(stacked[0] + stacked[1], axis=0, kind="stable")
    ordered = zip(*(np.take_along_axis(field, order, axis=0) for field in stacked), strict=True)
    return [(Cuts(first.tally, first.segment, b, f, mass), k) for b, f, mass, k in ordered]


def _in_strata(influence: Influence) -> Iterator[Mean]:
    """Strata that have the same slope share one mean."""
    tally = influence.tally
    ties = np.arange(len(tally))
    segment = tally.segment_of(ties)
    within = tally.through(ties) - tally.before(ties, segment)
    slopes = _on_outcome(influence.per_tie(), tally.total.take(segment))
    for arm in (arm for arm in "tc" if f"Y{arm}" in slopes):
        by_stratum = np.nan_to_num(slopes[f"Y{arm}"]).reshape(tally.segments, -1)
        distinct, which = np.unique(by_stratum, axis=1, return_inverse=True)
        for number in np.flatnonzero(distinct.any(axis=0)):
            chosen = ties.reshape(tally.segments, -1)[:, which.ravel() == number]
            sums = tally.total.alike(lambda term, at=chosen: within.term(term)[at].sum(axis=1))  # type: ignore[misc]
            yield Mean(arm, distinct[:, number], sums, sums, tally.total)


def _on_outcome(slopes: Coefficients, total: Sums) -> Coefficients:
    """Convert slopes on the observed outcome, revenue and money paid to slopes on y.

    Revenue counts at the outcome's mean worth, and what is paid by its regression on the outcome.
    Where nobody responded, the worth is the mean over everyone.
    """
    for arm in (arm for arm in "tc" if f"raw_{arm}" in slopes):
        slopes = added(slopes, {f"Y{arm}": slopes[f"raw_{arm}"]})
    for arm in (arm for arm in "tc" if f"revenue_{arm}" in slopes):
        sold = total["raw_t"] + total["raw_c"]
        worth = safe_divide(total["revenue_t"] + total["revenue_c"], sold)
        worth = np.where(sold != 0, worth, safe_divide(total["value"], total["N"]))
        slopes = added(slopes, {f"Y{arm}": slopes[f"revenue_{arm}"] * worth})
    for arm in (arm for arm in "tc" if f"paid_{arm}" in slopes):
        per_unit = safe_divide(total[f"paid_by_y_{arm}"], total[f"YY{arm}"])
        slopes = added(slopes, {f"Y{arm}": slopes[f"paid_{arm}"] * per_unit})
    return slopes


class _Limits(NamedTuple):
    """A mean, its observed variance, and the distances to its limits."""

    mean: Floats
    variance: Floats
    down: Floats
    up: Floats


def score_distances(
    means: Sequence[Mean], std_error: Floats, critical_value: Floats, *, logarithms: bool = False
) -> tuple[Floats, Floats]:
    """How far below and above the estimate its limits lie.

    With `logarithms`, the estimate is a sum of the means' logarithms.
    """
    below, above, explained = np.zeros((3, len(std_error)))
    for each in means:
        mean, variance, down, up = _limits(each, critical_value)
        if logarithms:
            down, up = -mean * np.log1p(-down / mean), mean * np.log1p(up / mean)
        # `slope` is per unit of the arm's sum, so this is per unit of its mean.
        weight = np.nan_to_num(each.slope * _sum(each.sums, each.arm, "denominator"))
        below += (weight * np.where(weight > 0, down, up)) ** 2
        above += (weight * np.where(weight > 0, up, down)) ** 2
        explained += weight**2 * variance
    # Adjustment may leave less variance than the means explain: the distances shrink alike.
    # A cut or clusters may add some: that part is added as in Wald's interval.
    kept = np.where(explained > std_error**2, std_error**2 / explained, 1.0)
    rest = critical_value**2 * np.maximum(std_error**2 - explained, 0.0)
    return np.sqrt(kept * below + rest), np.sqrt(kept * above + rest)


def means_of_ratio(arms: Arms) -> list[Mean]:
    """The two means in ln m1 - ln m0."""
    return [
        Mean.of(rows, arm, sign / _sum(rows.sums, arm, "y"))
        for rows, arm, sign in ((arms.treated, "t", 1), (arms.control, "c", -1))
    ]


def fewest_events(arms: Arms) -> Floats:
    """The fewest responders or non-responders in an arm, by Kish's effective size."""
    counts = []
    for sums, arm in ((rows.sums, arm) for rows, arm in arms.sides):
        hits, rows = _sum(sums, arm, "hit"), _sum(sums, arm)
        if sums.design.weighted or sums.design.propensity:
            hit_squares, squares = _sum(sums, arm, "hit", power=2), _sum(sums, arm, power=2)
            counts += [
                safe_divide(hits**2, hit_squares),
                safe_divide((rows - hits) ** 2, squares - hit_squares),
            ]
        else:
            counts += [hits, rows - hits]
    return reduce(np.minimum, counts)


def fewest_buyers(arms: Arms) -> Floats:
    """Kish's effective number of buyers, (sum y)^2 / sum y^2, in the arm with fewer."""
    treated, control = (
        _sum(rows.sums, arm, "y") ** 2 / _sum(rows.squared, arm, "y", "y", power=2)
        for rows, arm in ((arms.treated, "t"), (arms.control, "c"))
    )
    return np.minimum(treated, control)


def _limits(of: Mean, z: Floats) -> _Limits:
    """The limits are the m + x with x^2 = z^2 (v + x (phi - 2 m) / n - x^2 / n).

    m is the mean, v its observed variance, n Kish's size of the arm, and phi the order value.
    For a ratio, rows weigh by their denominators d, and so does their chance of a further order:
    with weights a, 1/n is sum a^2 d^2 / (sum a d)^2, and beside phi it is sum a^2 d / (sum a d)^2.
    """
    arm, d = of.arm, "denominator"
    size = _sum(of.sums, arm, d)
    mean = safe_divide(_sum(of.sums, arm, "y"), size)
    per_row, per_unit, first, second = (  # per_row and per_unit are the two forms of 1 / n
        safe_divide(_sum(of.squared, arm, *factors, power=2), size**2)
        for factors in ((d, d), (d,), ("y", d), ("y", "y"))
    )
    variance = (second - 2 * mean * first + mean**2 * per_row).clip(min=0)
    order = _order_value(of.sums, of.total) * _weight_of_buyers(of.total, arm)
    # The equation is a x^2 - b x - z^2 v = 0.
    a, b = 1 + z**2 * per_row, z**2 * (per_unit * order - 2 * per_row * mean)
    root = np.sqrt(b**2 + 4 * a * z**2 * variance)
    return _Limits(mean, variance, np.minimum((root - b) / (2 * a), mean), (root + b) / (2 * a))


def _sum(sums: Sums, arm: str, *factors: str, power: int = 1) -> Floats:
    """Sum the factors times weight**power over an arm. `y` is as observed."""
    return sums.term(observed_term(sums.design, arm, power, *factors))


def _weight_of_buyers(total: Sums, arm: str) -> Floats:
    """Buyers' weight relative to their arm's; under 1 if non-buyers were downsampled."""
    buyers = safe_divide(_sum(total, arm, "hit", power=2), _sum(total, arm, "hit"))
    return np.where(
        buyers > 0, safe_divide(buyers * _sum(total, arm), _sum(total, arm, power=2)), 1.0
    )


def _order_value(sums: Sums, total: Sums) -> Floats:
    """phi = sum y^2 / sum y over both arms: the size of the order that a unit of spend is part of.

    A slice may lack big orders by chance, so its orders count as at least as uneven as the
    segment's. A slice with no buyers takes the segment's mean order. A segment with none takes 1,
    since on its own it would count as binary.
    """
    if sums.design.binary:
        return np.ones(1)

    def moments(of: Sums) -> list[Floats]:
        powers = (("hit",), ("y",), ("y", "y"))
        return [_sum(of, "t", *each) + _sum(of, "c", *each) for each in powers]

    (buyers, spent, squares), (all_buyers, all_spent, all_squares) = moments(sums), moments(total)
    unevenness = safe_divide(all_buyers * all_squares, all_spent**2)
    typical = np.where(buyers > 0, safe_divide(spent, buyers), safe_divide(all_spent, all_buyers))
    order = np.maximum(safe_divide(squares, np.where(buyers > 0, spent, 0.0)), unevenness * typical)
    return np.where(all_buyers > 0, order, 1.0)
