"""An influence, read as a weighted sum of the arms' mean outcomes in disjoint sets of rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Floats, over
from uplift_frames._core.cuts import Cuts, cut_at_end
from uplift_frames._core.slices import Slice
from uplift_frames._core.sums import Coefficients, Sums
from uplift_frames._core.variance.influence import Influence, added


class Mean(NamedTuple):
    """The estimate moves by `slope` for each unit of outcome in one arm of some rows."""

    arm: str
    """"t" or "c"."""
    slope: Floats
    sums: Sums
    squared: Sums
    """As `Slice.squared`."""
    total: Sums
    """Of the rows' segment."""

    @classmethod
    def of(cls, rows: Slice, arm: str, slope: Floats) -> Mean:
        return cls(arm, slope, rows.sums, rows.squared, rows.end.total)


def means_of(influence: Influence) -> list[Mean]:
    """For an estimate at cuts, or over a few strata. An area has a slope for every block."""
    return list(_in_strata(influence) if influence.blockwise else _between_cuts(influence))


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
    fields = [(cuts.block, cuts.fraction, cuts.depth, slope) for cuts, slope in prefixes]
    stacked = [np.array(field) for field in zip(*fields, strict=True)]  # each [prefix, estimate]
    order = np.argsort(stacked[0] + stacked[1], axis=0, kind="stable")
    ordered = zip(*(np.take_along_axis(field, order, axis=0) for field in stacked), strict=True)
    return [(Cuts(first.tally, first.segment, b, f, mass), k) for b, f, mass, k in ordered]


def _in_strata(influence: Influence) -> Iterator[Mean]:
    """Strata that have the same slope share one mean."""
    tally = influence.tally
    blocks = np.arange(len(tally))
    segment = tally.segment_of(blocks)
    within = tally.through(blocks) - tally.before(blocks, segment)
    slopes = _on_outcome(influence.per_block(), tally.total.take(segment))
    for arm in (arm for arm in "tc" if f"Y{arm}" in slopes):
        by_stratum = np.nan_to_num(slopes[f"Y{arm}"]).reshape(tally.segments, -1)
        distinct, which = np.unique(by_stratum, axis=1, return_inverse=True)
        for number in np.flatnonzero(distinct.any(axis=0)):
            chosen = blocks.reshape(tally.segments, -1)[:, which.ravel() == number]
            sums = tally.total.alike(lambda term, at=chosen: within.term(term)[at].sum(axis=1))  # type: ignore[misc]
            yield Mean(arm, distinct[:, number], sums, sums, tally.total)


def _on_outcome(slopes: Coefficients, total: Sums) -> Coefficients:
    """Slopes on revenue and on money paid, moved to the outcome.

    Revenue counts at the outcome's mean worth, and what is paid by its regression on the outcome.
    Where nobody responded, the worth is the mean over everyone.
    """
    for arm in (arm for arm in "tc" if f"revenue_{arm}" in slopes):
        sold = total["raw_t"] + total["raw_c"]
        worth = over(total["revenue_t"] + total["revenue_c"], sold)
        worth = np.where(sold != 0, worth, over(total["value"], total["N"]))
        slopes = added(slopes, {f"Y{arm}": slopes[f"revenue_{arm}"] * worth})
    for arm in (arm for arm in "tc" if f"paid_{arm}" in slopes):
        per_unit = over(total[f"paid_by_y_{arm}"], total[f"YY{arm}"])
        slopes = added(slopes, {f"Y{arm}": slopes[f"paid_{arm}"] * per_unit})
    return slopes
