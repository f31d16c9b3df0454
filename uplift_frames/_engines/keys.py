"""Order keys: every kind of score as a 64-bit integer that rises as the score falls.

With m an integer in the same order as the score, the key is -1 - m, which cannot overflow. For a
float, m is its sign times the bits of its magnitude, so -0.0 ties with 0.0 and infinities are the
extremes.
"""

from collections.abc import Callable

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._engines.rows import Rows


def float_key(score: pl.Expr) -> pl.Expr:
    bits = score.abs().reinterpret(dtype=pl.Int64)
    return pl.when(score < 0).then(bits - 1).otherwise(-1 - bits)


def order_keys(scores: np.ndarray) -> Index:
    """What `Rows.order_key` gives, for scores that are already an array."""
    if scores.dtype == np.uint64:
        scores = (scores ^ np.uint64(2**63)).view(np.int64)
    if scores.dtype != np.float64:
        return ~scores.astype(np.int64, copy=False)
    bits = scores.view(np.int64)
    sign = bits >> 63
    keys: Index = bits & (2**63 - 1)
    keys ^= sign
    keys -= sign
    return np.invert(keys, out=keys)


def decode_floats(keys: Index) -> Floats:
    ordered = ~keys
    return np.copysign(np.abs(ordered).view(np.float64), ordered)


def decoder(rows: Rows, name: str) -> Callable[[Index], Floats]:
    if rows.kinds[name] == "real":
        return decode_floats
    if rows.unsigned(name):
        return lambda keys: ((~keys).view(np.uint64) ^ np.uint64(2**63)).astype(np.float64)
    return lambda keys: (~keys).astype(np.float64)
