"""Score intervals, for zero-inflated outcomes such as spend and for rare responses.

A slice that happens to lack buyers shows both a low mean and a low variance, so Wald's interval is
wrong just when it matters. As Wilson's interval does for a proportion, each arm's limits take the
variance at the hypothesised mean. A response counts as a purchase of 1. An influence is read as a
weighted sum of such means over disjoint rows, and gets its limits as Newcombe's difference does:
the distances to the means' limits are added in squares. An outcome with both signs, such as spend
with refunds, is the difference of two such means. Every array has one value per estimate.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Floats, Index, safe_divide
from uplift_frames._core.cuts import Cuts, cut_at_end
from uplift_frames._core.estimate import Arms, Slice
from uplift_frames._core.influence import Influence, added
from uplift_frames._core.sums import TERMS, Coefficients, Sums, Term, observed_term, signs_of

_ROUNDING = 1e-12


class Mean(NamedTuple):
    """The estimate moves by `slope` for each unit of outcome in one arm of some rows."""

    arm: str
    """"t" or "c"."""
    slope: Floats
    """(estimates,), or [part, estimate] for several means at once, as the two sums then are."""
    sums: Sums
    squared: Sums
    """As `Slice.squared`."""
    total: Sums
    """The whole segment's sums."""
    order: Floats
    """The order value of a segment that has no buyers of its own."""

    @classmethod
    def of(cls, rows: Slice, arm: str, slope: Floats) -> Mean:
        order = rows.end.tally.distribution.order_of(rows.end.segment)
        return cls(arm, slope, rows.sums, rows.squared, rows.end.total, order)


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
    segment, order = tally.segment_of(ties), tally.distribution.order_of(influence.segment)
    within = tally.through(ties) - tally.before(ties, segment)
    slopes = _on_outcome(influence.per_tie(), tally.total.take(segment))
    for arm in (arm for arm in "tc" if f"Y{arm}" in slopes):
        by_stratum = np.nan_to_num(slopes[f"Y{arm}"]).reshape(tally.segments, -1)
        # One segment's slopes are sorted as numbers, which is far faster than as columns.
        axis = 1 if tally.segments > 1 else None
        distinct, which = np.unique(by_stratum, axis=axis, return_inverse=True)
        distinct = distinct.reshape(tally.segments, -1)
        by_slope = np.argsort(which.ravel(), kind="stable")
        firsts = np.searchsorted(which.ravel()[by_slope], np.arange(distinct.shape[1]))

        def read(term: Term, by_slope: Index = by_slope, firsts: Index = firsts) -> Floats:
            own = within.term(term).reshape(tally.segments, -1)[:, by_slope]
            return np.add.reduceat(own, firsts, axis=1).T

        sums = tally.total.alike(read)
        yield Mean(arm, distinct.T, sums, sums, tally.total, order)


def over_parts(values: Floats) -> Floats:
    """Add up what was worked out for each of the means that one `Mean` holds."""
    return values if values.ndim == 1 else values.sum(axis=0)


def _on_outcome(slopes: Coefficients, total: Sums) -> Coefficients:
    """Convert slopes on the observed outcome, revenue and money paid to slopes on y.

    Revenue counts at the outcome's mean worth, and what is paid by its regression on the outcome.
    Where nobody responded, or refunds cancel most sales, the worth is the mean over everyone.
    """
    for arm in (arm for arm in "tc" if f"raw_{arm}" in slopes):
        slopes = added(slopes, {f"Y{arm}": slopes[f"raw_{arm}"]})
    for arm in (arm for arm in "tc" if f"revenue_{arm}" in slopes):
        sold = total["raw_t"] + total["raw_c"]
        if total.design.complemented:
            size = total["T"] + total["C"]
            sold = np.where(size - sold > _ROUNDING * size, sold - size, 0.0)
        worth = safe_divide(total["revenue_t"] + total["revenue_c"], sold)
        gross = sum(
            sign * _sum(total, each, "y", *part)
            for sign, part in signs_of(total.design).items()
            for each in "tc"
            if total.design.signed
        )
        worth = np.where(np.abs(sold) > gross / 2, worth, safe_divide(total["value"], total["N"]))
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
    least: Floats
    """The distance that is left when no variance is observed."""


def score_distances(
    means: Sequence[Mean], std_error: Floats, critical_value: Floats, *, logarithms: bool = False
) -> tuple[Floats, Floats]:
    """How far below and above the estimate its limits lie.

    With `logarithms`, the estimate is a sum of the means' logarithms.
    """
    below, above, explained, unseen = np.zeros((4, len(std_error)))
    for each in means:
        mean, variance, down, up, least = _limits(each, critical_value)
        if logarithms:
            down, up = -mean * np.log1p(-np.minimum(down / mean, 1)), mean * np.log1p(up / mean)
        # `slope` is per unit of the arm's sum, so this is per unit of its mean.
        weight = np.nan_to_num(each.slope * _sum(each.sums, each.arm, "denominator"))
        below += over_parts((weight * np.where(weight > 0, down, up)) ** 2)
        above += over_parts((weight * np.where(weight > 0, up, down)) ** 2)
        explained += over_parts(weight**2 * variance)
        unseen += over_parts((weight * least) ** 2)
    # Adjustment may leave less variance than the means explain: the distances shrink alike,
    # but only towards those of an arm in which no event was seen.
    # A cut or clusters may add some: that part is added as in Wald's interval.
    kept = np.where(explained > std_error**2, std_error**2 / explained, 1.0)
    rest = critical_value**2 * np.maximum(std_error**2 - explained, 0.0)
    least = (1 - kept) * unseen * any(each.sums.design.adjusted for each in means)
    down, up = (np.maximum(kept * side, np.minimum(least, side)) for side in (below, above))
    return np.sqrt(down + rest), np.sqrt(up + rest)


def means_of_ratio(arms: Arms) -> list[Mean]:
    """The two means in ln m1 - ln m0."""
    return [
        Mean.of(rows, arm, sign / _sum(rows.sums, arm, "y"))
        for rows, arm, sign in ((arms.treated, "t", 1), (arms.control, "c", -1))
    ]


def fewest_events(arms: Arms) -> Floats:
    """The fewest responders or non-responders in an arm, by Kish's effective size.

    Adjustment may explain nearly all of them. Its residuals then count as the few events that
    would have their variance.
    """
    counts = [_events(rows.sums, arm) for rows, arm in arms.sides]
    design = arms.treated.sums.design
    for rows, arm in arms.sides if design.adjusted and design.binary else ():
        sums, size, outcome = rows.sums, arm.upper(), f"Y{arm}"
        residual = {outcome: np.ones(1), size: -sums.per(outcome, size)}
        per_row = safe_divide(sums.term(TERMS[size] * 2), sums[f"rows_{arm}"])
        counts.append(2 * safe_divide(sums.products(residual, residual), per_row))
    return reduce(np.minimum, counts)


def events_in(mean: Mean) -> Floats:
    return _events(mean.sums, mean.arm)


def _events(sums: Sums, arm: str) -> Floats:
    hits, rows = _sum(sums, arm, "hit"), _sum(sums, arm)
    if not (sums.design.weighted or sums.design.propensity):
        return np.minimum(hits, rows - hits)
    hit_squares, squares = _sum(sums, arm, "hit", power=2), _sum(sums, arm, power=2)
    return np.minimum(
        safe_divide(hits**2, hit_squares), safe_divide((rows - hits) ** 2, squares - hit_squares)
    )


def fewest_buyers(arms: Arms) -> Floats:
    """Kish's effective number of buyers, (sum y)^2 / sum y^2, in the arm with fewer."""
    treated, control = (
        _sum(rows.sums, arm, "y") ** 2 / _sum(rows.squared, arm, "y", "y", power=2)
        for rows, arm in ((arms.treated, "t"), (arms.control, "c"))
    )
    return np.minimum(treated, control)


def _limits(of: Mean, z: Floats) -> _Limits:
    """The limits of the positive part less the negative one, with distances added in squares."""
    signs = signs_of(of.sums.design)
    gains, *others = (_limits_of_part(of, z, sign, part) for sign, part in signs.items())
    if not others:
        return gains
    (losses,) = others
    return _Limits(
        gains.mean - losses.mean,
        gains.variance + losses.variance,
        np.hypot(gains.down, losses.up),
        np.hypot(gains.up, losses.down),
        np.hypot(gains.least, losses.least),
    )


def _limits_of_part(of: Mean, z: Floats, sign: float, part: Term) -> _Limits:
    """The limits are the m + x with x^2 = z^2 (v + x (phi - 2 m) / n - x^2 / n).

    m is the mean, v its observed variance, n Kish's size of the arm, and phi the order value.
    For a ratio, rows weigh by their denominators d, and so does their chance of a further order:
    with weights a, 1/n is sum a^2 d^2 / (sum a d)^2, and beside phi it is sum a^2 d / (sum a d)^2.
    """
    arm, d = of.arm, "denominator"
    size = _sum(of.sums, arm, d)
    mean = safe_divide(sign * _sum(of.sums, arm, "y", *part), size)
    per_row, per_unit, first, second = (  # per_row and per_unit are the two forms of 1 / n
        safe_divide(_sum(of.squared, arm, *factors, power=2), size**2)
        for factors in ((d, d), (d,), ("y", d, *part), ("y", "y", *part))
    )
    variance = (second - 2 * mean * sign * first + mean**2 * per_row).clip(min=0)
    binary = of.sums.design.binary
    if binary:
        order = _order_of_response(of.total, arm)
    else:
        order = _order_value(of, sign, part) * _weight_of_buyers(of.total, arm)
    # The equation is a x^2 - b x - z^2 v = 0.
    a, b = 1 + z**2 * per_row, z**2 * (per_unit * order - 2 * per_row * mean)
    root = np.sqrt(b**2 + 4 * a * z**2 * variance)
    down, up = np.minimum((root - b) / (2 * a), mean), (root + b) / (2 * a)
    least = z**2 * per_unit * (1.0 if binary else order) / a
    return _Limits(mean, variance, down, np.minimum(up, 1 - mean) if binary else up, least)


def _sum(sums: Sums, arm: str, *factors: str, power: int = 1) -> Floats:
    """Sum the factors times weight**power over an arm. `y` is as observed."""
    return sums.term(observed_term(sums.design, arm, power, *factors))


def _weight_of_buyers(total: Sums, arm: str) -> Floats:
    """Buyers' weight relative to their arm's; under 1 if non-buyers were downsampled."""
    buyers = safe_divide(_sum(total, arm, "hit", power=2), _sum(total, arm, "hit"))
    return np.where(
        buyers > 0, safe_divide(buyers * _sum(total, arm), _sum(total, arm, power=2)), 1.0
    )


def _order_of_response(total: Sums, arm: str) -> Floats:
    """phi for a binary outcome, from the weight of the rarer answer, so that 1 - y mirrors y."""
    rows, squares = _sum(total, arm), _sum(total, arm, power=2)
    others = rows - _sum(total, arm, "hit")
    of_others = safe_divide(squares - _sum(total, arm, "hit", power=2), others)
    mirrored = 2 - np.where(others > 1e-12 * rows, safe_divide(of_others * rows, squares), 1.0)
    noes_are_rarer = (1 + np.sign(rows - 2 * others)) / 2
    order: Floats = noes_are_rarer * mirrored + (1 - noes_are_rarer) * _weight_of_buyers(total, arm)
    return order


def _order_value(mean: Mean, sign: float, part: Term) -> Floats:
    """phi = sum y^2 / sum y over both arms: the size of the order that a unit of spend is part of.

    A slice may lack big orders by chance, so its orders count as at least as uneven as the
    segment's. A slice with no buyers takes the segment's mean order. A period with none takes that
    of the periods before it, and a sign that a segment lacks takes 0.
    """

    def moments(of: Sums) -> list[Floats]:
        powers = (("hit", *part), ("y", *part), ("y", "y", *part))
        buyers, spent, squares = (_sum(of, "t", *each) + _sum(of, "c", *each) for each in powers)
        return [buyers, sign * spent, squares]

    buyers, spent, squares = moments(mean.sums)
    all_buyers, all_spent, all_squares = moments(mean.total)
    unevenness = safe_divide(all_buyers * all_squares, all_spent**2)
    typical = np.where(buyers > 0, safe_divide(spent, buyers), safe_divide(all_spent, all_buyers))
    order = np.maximum(safe_divide(squares, np.where(buyers > 0, spent, 0.0)), unevenness * typical)
    any_sign = _sum(mean.total, "t", "hit") + _sum(mean.total, "c", "hit") > 0
    borrowed = np.where(any_sign, 0.0, (sign * mean.order).clip(min=0))
    return np.where(all_buyers > 0, order, borrowed)
