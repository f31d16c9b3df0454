"""The order of rows by segment and key. Tied rows keep their places, so float sums repeat."""

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Index

_VALUE_SORT_FROM = 50_000


def row_order(frame: pl.DataFrame, segments: int) -> pl.Series:
    """`frame` has the columns `segment` and `key`."""
    if len(frame) >= _VALUE_SORT_FROM:
        return pl.Series(_by_value_sort(frame, segments))
    return _arg_sort(frame, ["segment", "key"]) if segments > 1 else frame["key"].arg_sort()


def _arg_sort(frame: pl.DataFrame, names: list[str]) -> pl.Series:
    return frame.select(pl.arg_sort_by(names, maintain_order=True)).to_series()


def _by_value_sort(frame: pl.DataFrame, segments: int) -> Index:
    """Sorting values is several times faster than finding an order, so the order rides in them.

    Each value holds the segment, the high bits of the key, and the row number. Rows that those
    high bits cannot tell apart are sorted again by their whole keys.
    """
    key = frame["key"].to_numpy()
    row_bits, segment_bits = (len(key) - 1).bit_length(), (segments - 1).bit_length()
    lowest = key.min()
    key_bits = (int(key.max()) - int(lowest)).bit_length()
    dropped = max(segment_bits + key_bits + row_bits - 64, 0)

    values = (key - lowest).view(np.uint64)  # wraps to the right unsigned distance
    values >>= np.uint64(dropped)
    if segment_bits:
        values |= frame["segment"].to_numpy().astype(np.uint64) << np.uint64(key_bits - dropped)
    values <<= np.uint64(row_bits)
    values |= np.arange(len(key), dtype=np.uint32)
    values = pl.Series(values).sort().to_numpy()
    order = values.astype(np.uint32) & np.uint32(2**row_bits - 1)
    if dropped:
        high = values >> np.uint64(row_bits)
        same = high[1:] == high[:-1]
        unsure = np.flatnonzero(np.append(same, False) | np.append(False, same))
        rows = order[unsure]
        close = pl.DataFrame({"high": high[unsure], "key": key[rows]})
        order[unsure] = rows[_arg_sort(close, ["high", "key"]).to_numpy()]
    return order
