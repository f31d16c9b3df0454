"""The order of rows by segment and falling score. Ties keep their places, so float sums repeat.

Sorting values is several times faster than finding an order and gathering by it, so the order
rides in the values. From the top, each holds the segment, the high bits of the key, the row's
number, and a few bits of cargo. Rows that the high bits cannot tell apart are sorted again by
the bits that were left out.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from uplift_frames._core.arrays import CHUNK, Flags, Index, stretches
from uplift_frames._core.threads import for_each, in_threads
from uplift_frames._engines.keys import order_keys

_U64 = np.uint64


class Order(NamedTuple):
    rows: Index
    """The row that comes at each place."""
    closes: Flags
    """The places that end a tie."""
    cargo: Index

    def ends(self) -> Index | None:
        """The last place of each tie, or None if no rows tie."""
        return None if self.closes.all() else np.flatnonzero(self.closes)


def threads_for(rows: int) -> int:
    """As many as the user allows polars, if there is enough work to share."""
    return max(min(pl.thread_pool_size(), rows // (4 * CHUNK)), 1)


def order_of(scores: np.ndarray, segment: Index | None = None, cargo: Index | None = None) -> Order:
    """`cargo` is a byte for each row, which comes back in the new order."""
    size, threads = len(scores), threads_for(len(scores))
    cargo = np.zeros(size, dtype=np.uint8) if cargo is None else cargo
    order = Order(np.empty(size, np.uint32), np.ones(size, dtype=bool), np.empty_like(cargo))
    if not size:
        return order
    ends = in_threads(lambda at: (scores[at].max(), scores[at].min()), stretches(size), threads)
    extremes = order_keys(np.ravel(list(ends)))
    lowest, highest = extremes.min(), extremes.max()
    cargo_bits, key_bits = int(cargo.max()).bit_length(), (int(highest) - int(lowest)).bit_length()
    low_bits = (size - 1).bit_length() + cargo_bits
    segment_bits = 0 if segment is None else int(segment.max()).bit_length()
    dropped = max(segment_bits + key_bits + low_bits - 64, 0)
    values, numbers = np.empty(size, _U64), np.arange(min(size, CHUNK), dtype=_U64)
    numbers <<= _U64(cargo_bits)

    def pack(at: slice) -> bool:
        """Whether any bit that was left out is set."""
        value = values[at]
        # Wraps to the right unsigned distance.
        np.subtract(order_keys(scores[at]), lowest, out=value.view(np.int64))
        loses = bool(int(np.bitwise_or.reduce(value)) % 2**dropped)
        value >>= _U64(dropped)
        if segment is not None and segment_bits:
            value |= segment[at].astype(_U64) << _U64(key_bits - dropped)
        value <<= _U64(low_bits)
        value += numbers[: len(value)]
        value += _U64(at.start << cargo_bits)
        value |= cargo[at]
        return loses

    def unpack(at: slice) -> None:
        low = values[at] & _U64(2**low_bits - 1)
        np.bitwise_and(low.astype(np.uint8), 2**cargo_bits - 1, out=order.cargo[at])
        low >>= _U64(cargo_bits)
        order.rows[at] = low
        high = values[at.start : at.stop + 1] >> _U64(low_bits)
        np.not_equal(high[1:], high[:-1], out=order.closes[at][: len(high) - 1])

    loses_bits = any(list(in_threads(pack, stretches(size), threads)))
    _sort(values, threads)
    for_each(unpack, stretches(size), threads)
    values = values[:0].copy()  # frees them
    if loses_bits and not order.closes.all():
        opens = np.append(True, order.closes[:-1])
        unsure = np.flatnonzero(~(opens & order.closes))
        rows = order.rows[unsure]
        rest = (order_keys(scores[rows]) - lowest) & (2**dropped - 1)
        again = order_of(-rest, opens[unsure].cumsum() - 1, order.cargo[unsure])
        order.rows[unsure] = rows[again.rows]
        order.closes[unsure], order.cargo[unsure] = again.closes, again.cargo
    return order


def _sort(values: np.ndarray, threads: int) -> None:
    """In place. Parting the values at their median gives two halves that sort on their own."""
    if threads == 1:
        values.sort()
        return
    middle = len(values) // 2
    values.partition(middle)
    for_each(lambda half: _sort(half, threads // 2), (values[:middle], values[middle:]), 2)
