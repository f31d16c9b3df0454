"""A fast path for uplift@k: only the rows near the cut are sorted, and the rest merely summed.

A sample says between which two scores the cut should lie. Exact counts then confirm it, so a
misleading sample costs time and never changes a number.
"""

from collections.abc import Callable, Sequence

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats
from uplift_frames._core.sums import Term
from uplift_frames._engines.keys import float_key
from uplift_frames._engines.rows import per_segment
from uplift_frames._ranking.accumulate import Ranking
from uplift_frames._ranking.order import row_order
from uplift_frames._ranking.sorting import exact_ranking, in_memory, rank_rows, sample_of
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial

Span = Callable[[Floats], tuple[Floats, Floats]]

_SIGMAS = 5
_MOST_SORTED = 0.5
"""Past this share of the rows, sorting them all is as fast."""


def select_near_cuts(
    trial: Trial, slot: Slot, terms: Sequence[Term], span: Span
) -> tuple[pl.DataFrame, Ranking] | None:
    """None if too much would need sorting, or the sample misled."""
    segments = len(trial.segments)
    bounds = _bounds(trial, slot, span)
    if bounds is None:
        return None
    score = pl.col(slot.key).cast(pl.Float64)
    sides = {"above": score > pl.col("upper"), "below": score < pl.col("lower")}
    rows = trial.rows.lookup("segment", bounds).with_columns(sides)
    rows = rows.settled([*in_memory(trial).collect_schema().names(), *sides])

    def pooled(side: str, key: int) -> pl.DataFrame:
        keys = ["segment"] * (segments > 1)
        table = rows.filter(pl.col(side)).sum_terms(keys, terms, trial.design).collect()
        table = table if keys else table.with_columns(segment=pl.lit(0))
        return table.filter(pl.col("rows") > 0).with_columns(key=pl.lit(key, pl.Int64))

    top, bottom = pooled("above", -(2**63)), pooled("below", 2**63 - 1)
    near, _ = rank_rows(trial, rows.filter(~pl.col("above") & ~pl.col("below")), slot, terms)
    above, below = (
        per_segment(t.select("segment", "rows"), segments)["rows"] for t in (top, bottom)
    )
    size = above + below + np.bincount(near["segment"].to_numpy(), minlength=segments)
    first, last = span(size)
    if ((above > np.maximum(first, 0) * size) | (below > np.maximum(1 - last, 0) * size)).any():
        return None

    return _enclosed(near, pl.concat([top, bottom])), exact_ranking(trial, slot)


def _enclosed(near: pl.DataFrame, ends: pl.DataFrame) -> pl.DataFrame:
    """Put each segment's pooled top before its ranked rows, and its pooled bottom after them."""
    near, ends = near.cast({pl.Boolean: pl.UInt32}), ends.sort("segment", "key")
    next_segment = (ends["segment"] + (ends["key"] > 0)).cast(pl.UInt32)
    places = near["segment"].search_sorted(next_segment, "left").to_numpy().astype(np.intp)
    return pl.DataFrame(
        {c.name: np.insert(c.to_numpy(), places, ends[c.name].to_numpy()) for c in near}
    )


def _bounds(trial: Trial, slot: Slot, span: Span) -> dict[str, Floats] | None:
    """For each segment, two scores that very likely enclose the span."""
    segments = len(trial.segments)
    # This size balances the sorting of the sample against that of the rows it leaves in doubt.
    size = int(2 * (trial.count**2 * segments) ** (1 / 3))
    if trial.count < 4 * size:
        return None
    sample, step = sample_of(trial, slot, size)
    sample = sample.cast({"score": pl.Float64}).with_columns(key=float_key(pl.col("score")))
    scores = sample["score"].gather(row_order(sample, segments)).to_numpy()
    sizes = np.bincount(sample["segment"].to_numpy(), minlength=segments) + 0.0

    def margin(share: Floats) -> Floats:
        share = share.clip(0, 1)
        deviation: Floats = np.sqrt(share * (1 - share) * sizes * (1 - 1 / step))
        return _SIGMAS * deviation + 3

    first, last = span(np.maximum(sizes, 1) * step)
    start, stop = np.floor(first * sizes - margin(first)), np.ceil(last * sizes + margin(last))
    if (np.minimum(stop, sizes) - np.maximum(start, 0)).sum() > _MOST_SORTED * len(scores):
        return None

    def score_at(place: Floats) -> Floats:
        return scores.take((sizes.cumsum() - sizes + place).astype(np.intp), mode="clip")  # type: ignore[no-any-return]

    return {
        "upper": np.where(start < 0, np.inf, score_at(start)),
        "lower": np.where(stop >= sizes, -np.inf, score_at(stop)),
    }
