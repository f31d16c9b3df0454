"""A fast path for plain binary trials: arm and outcome ride in the low bits of the sort key.

Sorting values is several times faster than finding an order and gathering rows by it. Two bits
are freed by scaling floats by a power of two, which is exact and empties the top of the exponent.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from uplift_frames._core.arrays import CHUNK, Floats, Index
from uplift_frames._core.sums import Term
from uplift_frames._engines.keys import decode_floats
from uplift_frames._ranking.accumulate import Ranking
from uplift_frames._ranking.sorting import exact_ranking, with_terms
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial

_SMALLEST, _INFINITE, _SCALE = 2.0**-255, 2.0**255, 2.0**-767
_LARGEST_INTEGER = 2**60


def sort_packed(
    trial: Trial, slot: Slot, terms: Sequence[Term]
) -> tuple[pl.DataFrame, Ranking] | None:
    """None if a score is too large or too small to leave room."""
    ranking, rows = exact_ranking(trial, slot), trial.rows.select([slot.key, "t", "y"]).collect()
    if trial.rows.kinds[slot.key] == "wide":
        return None
    values = _pack(rows, slot.key, _integer_keys if ranking.integers else _float_keys)
    if values is None:
        return None
    key = values.sort().to_numpy()
    low_bits = key.astype(np.uint8)
    ordered = pl.DataFrame({"t": (low_bits & 2) != 0, "y": (low_bits & 1) != 0, "key": key | 3})
    decode = _decode_integers if ranking.integers else _decode_floats
    return with_terms(ordered, trial, terms), replace(ranking, decode=decode)


def _pack(
    rows: pl.DataFrame, score: str, keys_of: Callable[[np.ndarray], Index | None]
) -> pl.Series | None:
    packed = np.empty(len(rows), dtype=np.int64)
    treated, responded = (rows[name].to_numpy().view(np.uint8) for name in ("t", "y"))
    low_bits = treated * 2 + responded
    for here in (slice(start, start + CHUNK) for start in range(0, len(rows), CHUNK)):
        keys = keys_of(rows[score][here].to_numpy())
        if keys is None:
            return None
        np.add(keys << 2, low_bits[here], out=packed[here])
    return pl.Series(packed)


def _integer_keys(scores: Index) -> Index | None:
    fits = max(-int(scores.min()), int(scores.max())) < _LARGEST_INTEGER
    return ~scores.astype(np.int64) if fits else None


def _float_keys(scores: Floats) -> Index | None:
    size = np.abs(scores)
    if size.min() < _SMALLEST or size.max() >= _INFINITE:
        outside = size[(size < _SMALLEST) | (size >= _INFINITE)]
        if ((outside != 0) & (outside != np.inf)).any():
            return None
        size = np.minimum(size, _INFINITE)
    size *= _SCALE
    sign = scores.view(np.int64) >> 63
    keys: Index = ~((size.view(np.int64) ^ sign) - sign)  # -1 - m, as in keys.py
    return keys


def _decode_integers(keys: Index) -> Floats:
    return (~(keys >> 2)).astype(np.float64)


def _decode_floats(keys: Index) -> Floats:
    scores = decode_floats(keys >> 2) / _SCALE
    scores[np.abs(scores) == _INFINITE] *= np.inf
    return scores
