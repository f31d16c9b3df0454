"""A fast path for plain binary trials: arm and outcome ride in the low bits of the sort key.

Sorting values is several times faster than finding an order and gathering rows by it. Two bits
are freed by scaling floats by a power of two, which is exact and empties the top of the exponent.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.sums import Term
from uplift_frames._study import Slot
from uplift_frames._tally.accumulate import Ranking
from uplift_frames._tally.keys import decode_floats, float_key
from uplift_frames._tally.sorting import exact_ranking, in_memory, term_columns
from uplift_frames._tally.trial import Trial

_SMALLEST, _INFINITE, _SCALE = 2.0**-255, 2.0**255, 2.0**-767
_LARGEST_INTEGER = 2.0**60


def sort_packed(
    trial: Trial, slot: Slot, terms: Sequence[Term]
) -> tuple[pl.DataFrame, Ranking] | None:
    """None if a score is too large or too small to leave room."""
    score, ranking = pl.col(slot.key), exact_ranking(trial, slot)
    if ranking.integers:
        fits = score.cast(pl.Float64).abs() < _LARGEST_INTEGER
        key = -1 - score.cast(pl.Int64, strict=False)
    else:
        size = score.abs()
        fits = size.is_between(_SMALLEST, _INFINITE, closed="left") | (size == 0) | (size == np.inf)
        key = float_key(score.clip(-_INFINITE, _INFINITE) * _SCALE)
    low_bits = pl.col("t").cast(pl.UInt8) * 2 + pl.col("y").cast(pl.UInt8)
    rows = in_memory(trial).select("segment", packed=pl.when(fits).then(key * 4 + low_bits))

    packed = pl.col("packed")
    if len(trial.segments) > 1:
        lists = rows.group_by("segment").agg(packed).with_columns(packed.list.sort())
        ordered = (
            lists.sort("segment").collect(engine="streaming").explode("packed", empty_as_null=False)
        )
    else:
        values = rows.select(packed).collect(engine="streaming")
        ordered = values.select(packed.sort(), segment=pl.lit(0, pl.UInt32))
    if ordered["packed"].has_nulls():
        return None
    unpacked = ordered.lazy().with_columns(t=(packed & 2) != 0, y=(packed & 1) != 0)
    ranked = unpacked.select("segment", key=packed | 3, **term_columns(trial, terms))
    decode = _decode_integers if ranking.integers else _decode_floats
    return ranked.collect(engine="in-memory"), replace(ranking, decode=decode)


def _decode_integers(keys: Index) -> Floats:
    return (~(keys >> 2)).astype(np.float64)


def _decode_floats(keys: Index) -> Floats:
    scores = decode_floats(keys >> 2) / _SCALE
    scores[np.abs(scores) == _INFINITE] *= np.inf
    return scores
