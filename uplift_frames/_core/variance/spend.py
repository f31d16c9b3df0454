"""Intervals for spend: an outcome that is never negative, and 0 for most people.

A slice that happens to lack big buyers shows both a low mean and a low variance. As Wilson's
interval does for a proportion, each arm's limits take the variance at the hypothesised mean.
A response is a purchase of 1, so the same limits serve where Newcombe's cannot.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, Table, over
from uplift_frames._core.cuts import Cuts, cut_at_end
from uplift_frames._core.slices import Slice
from uplift_frames._core.sums import Coefficients, Sums, spend_term
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.influence import Influence, added
from uplift_frames._core.variance.intervals import FEW_EVENTS

_ARMS = {"Yt": "t", "Yc": "c"}
_FEW_BUYERS = 50
"""Kish's effective number, (sum y)^2 / sum y^2."""


class Part(NamedTuple):
    """An estimate moves by `slopes` for each unit of an arm's outcome in these rows."""

    rows: Slice
    slopes: Coefficients


def is_spend(tally: Tally, segment: Index) -> Flags:
    return tally.distribution.is_spend(segment)


def is_sparse(slices: Sequence[Slice]) -> Flags:
    """Where an effect takes these limits: on spend, and for few responders under a design.

    `slices` holds one for both arms, or one for each.
    """
    design = slices[0].sums.design
    if not (design.binary and design.takes_score_limits):
        return is_spend(slices[0].end.tally, slices[0].end.segment)
    counts = []
    for sums, arm in ((slices[0].sums, "t"), (slices[-1].sums, "c")):
        hits, everyone = (
            np.array([_read(sums, arm, power, *factors) for power in (1, 2)])
            for factors in (("hit",), ())
        )
        counts += [over(weight**2, squares) for weight, squares in (hits, everyone - hits)]
    fewest: Floats = np.minimum.reduce(counts)
    return fewest < FEW_EVENTS


def parts_of(influence: Influence) -> list[Part]:
    """The rows above each arm's cut, and the rest. No arm has more than one cut."""
    end, parts = cut_at_end(influence.tally, influence.segment), []
    for name in _ARMS:
        everywhere = {n: k for n, k in influence.everywhere.items() if n == name}
        cuts: Cuts | None = None
        for cuts, above in (each for each in influence.prefixes if name in each[1]):
            parts.append(Part(Slice(cuts), added(everywhere, {name: above[name]})))
        parts += [Part(Slice(end, cuts), everywhere)] * bool(everywhere)
    return parts


def with_spend_limits(
    columns: Table,
    estimate: Floats,
    multiplier: Floats,
    parts: Sequence[Part],
    where: Flags,
    *,
    logarithms: bool = False,
) -> Table:
    """These bounds in the chosen rows, for a sum of means or of their `logarithms`.

    The arms and slices are combined as Newcombe combines two proportions. What they leave of the
    variance, from the cut or from clusters, is added; what adjustment removes is scaled away.
    """
    below, above, explained = np.zeros((3, len(estimate)))
    for scale, mean, variance, down, up in _distances(parts, multiplier):
        if logarithms:
            down, up = -mean * np.log1p(-down / mean), mean * np.log1p(up / mean)
        below += (scale * np.where(scale > 0, down, up)) ** 2
        above += (scale * np.where(scale > 0, up, down)) ** 2
        explained += scale**2 * variance
    released = columns["std_error"] ** 2
    kept = np.where(explained > released, released / explained, 1.0)
    left = multiplier**2 * np.maximum(released - explained, 0.0)
    return columns | {
        "conf_low": np.where(where, estimate - np.sqrt(kept * below + left), columns["conf_low"]),
        "conf_high": np.where(where, estimate + np.sqrt(kept * above + left), columns["conf_high"]),
    }


def has_few_buyers(slices: Sequence[Slice]) -> Flags:
    """Whether an arm's spend rests on few people. `slices` is for both arms, or one for each."""
    spend = is_spend(slices[0].end.tally, slices[0].end.segment)
    if not spend.any():
        return spend
    few = (
        _read(rows.sums, arm, 1, "y") ** 2 < _FEW_BUYERS * _read(rows.squared, arm, 2, "y", "y")
        for rows, arm in ((slices[0], "t"), (slices[-1], "c"))
    )
    return spend & np.logical_or(*few)


def with_spend_lift(
    columns: Table, lift: Floats, multiplier: Floats, slices: Sequence[Slice]
) -> Table:
    """The same for m1 / m0 - 1, where few buyers make the delta method cover too little."""
    few, treated, control = has_few_buyers(slices), slices[0], slices[-1]
    if not few.any():
        return columns
    parts = [
        Part(treated, {"Yt": 1 / _read(treated.sums, "t", 1, "y")}),
        Part(control, {"Yc": -1 / _read(control.sums, "c", 1, "y")}),
    ]
    logged = columns | {"std_error": columns["std_error"] / (1 + lift)}
    logged = with_spend_limits(logged, np.log1p(lift), multiplier, parts, few, logarithms=True)
    ends = ("conf_low", "conf_high")
    return columns | {end: np.where(few, np.expm1(logged[end]), columns[end]) for end in ends}


def _distances(parts: Sequence[Part], z: Floats) -> Iterator[tuple[Floats, ...]]:
    """For each arm of each part: its coefficient, mean, variance, and distances to its limits."""
    for rows, slopes in parts:
        order = _order_value(rows.sums, rows.end.total)
        for name in slopes.keys() & _ARMS.keys():
            arm, total = _ARMS[name], rows.end.total
            size = _read(rows.sums, arm, 1)
            mean = over(_read(rows.sums, arm, 1, "y"), size)
            per_row, first, second = (
                over(_read(rows.squared, arm, 2, *factors), size**2)
                for factors in ((), ("y",), ("y", "y"))
            )
            variance = (second - 2 * mean * first + mean**2 * per_row).clip(min=0)
            # Buyers may carry other weights than the rest, as when non-buyers were thinned.
            buyers = over(_read(total, arm, 2, "hit"), _read(total, arm, 1, "hit"))
            heavier = over(buyers * _read(total, arm, 1), _read(total, arm, 2))
            # The variance at a mean m + x is v + s x - x^2 / n, and x^2 = z^2 times that.
            s = z**2 * per_row * (order * np.where(buyers > 0, heavier, 1.0) - 2 * mean)
            a = 1 + z**2 * per_row
            reach = np.sqrt(s**2 + 4 * a * z**2 * variance)
            down, up = np.minimum((reach - s) / (2 * a), mean), (reach + s) / (2 * a)
            yield np.nan_to_num(slopes[name] * size), mean, variance, down, up


def _read(sums: Sums, arm: str, power: int, *factors: str) -> Floats:
    return sums.term(spend_term(sums.design, arm, power, *factors))


def _order_value(sums: Sums, total: Sums) -> Floats:
    """phi: the size of the purchase that a unit of spend belongs to, on average, in both arms."""
    if sums.design.binary:
        return np.ones(1)

    def moments(of: Sums) -> list[Floats]:
        powers = (("hit",), ("y",), ("y", "y"))
        return [_read(of, "t", 1, *each) + _read(of, "c", 1, *each) for each in powers]

    (buyers, spent, squares), (all_buyers, all_spent, all_squares) = moments(sums), moments(total)
    unevenness = over(all_buyers * all_squares, all_spent**2)
    typical = np.where(buyers > 0, over(spent, buyers), over(all_spent, all_buyers))
    return np.maximum(over(squares, np.where(buyers > 0, spent, 0.0)), unevenness * typical)
