"""Sort rows by segment and descending score. The sort is stable, so float sums repeat.

Sorting plain integers is several times faster than an argsort. So each row is packed into one
unsigned 64-bit *word*, the words are sorted, and the order is read back out of them:

    | segment | order key, less the lowest | row number | pattern of flags |

If that needs more than 64 bits, the key's last bits are dropped. The few rows that then seem to
tie are sorted a second time, by the dropped bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from uplift_frames._backends.arrays import Columns, Factors, decoder, order_keys, threads_for
from uplift_frames._backends.base import Backend
from uplift_frames._core.arrays import CHUNK, Flags, Index, chunks
from uplift_frames._core.sums import Term
from uplift_frames._core.threads import for_each, in_threads
from uplift_frames._ranking.cumulative import Entries, ScoreKeys, entries_of
from uplift_frames._study.columns import InputColumn
from uplift_frames._trial.trial import Trial

_U64 = np.uint64


class Order(NamedTuple):
    """Each array but the last is (rows,), by place in the sorted order."""

    rows: Index
    """The row that comes at each place."""
    closes: Flags
    """The places that end a tie."""
    patterns: Index
    firsts: Index
    """The place at which each segment begins, and then the number of rows."""

    def ends(self) -> Index | None:
        """The last place of each tie, or None if no rows tie."""
        return None if self.closes.all() else np.flatnonzero(self.closes)


def order_of(
    scores: np.ndarray,
    segment: Index | None = None,
    patterns: Index | None = None,
    segments: int = 1,
) -> Order:
    """`segment` is below `segments`. `patterns`, a byte for each row, ride along in the sort."""
    size, threads, pieces = len(scores), threads_for(len(scores)), chunks(len(scores))
    patterns = np.zeros(size, dtype=np.uint8) if patterns is None else patterns
    firsts = np.zeros(segments + 1, dtype=np.intp)
    order = Order(np.empty(size, np.uint32), np.empty(size, bool), np.empty_like(patterns), firsts)
    if not size:
        return order

    words = np.empty(size, _U64)

    def start_with_keys(at: slice) -> tuple[int, int]:
        words[at].view(np.int64)[:] = keys = order_keys(scores[at])
        return int(keys.min()), int(keys.max())

    # 1. Find how many bits each field of a word needs.
    lows, highs = zip(*in_threads(start_with_keys, pieces, threads), strict=True)
    lowest, key_bits = min(lows), (max(highs) - min(lows)).bit_length()
    pattern_bits = int(patterns.max()).bit_length()
    low_bits = (size - 1).bit_length() + pattern_bits  # the row number and the pattern
    segment_bits = (segments - 1).bit_length()
    dropped = max(segment_bits + key_bits + low_bits - 64, 0)
    row_numbers = np.arange(0, min(size, CHUNK) << pattern_bits, 1 << pattern_bits, dtype=_U64)

    def pack(at: slice) -> bool:
        """Fill a chunk of the words, and say whether any dropped bit was set."""
        word = words[at]
        word -= _U64(lowest % 2**64)  # wraps around to the distance from the lowest key
        loses_bits = bool(int(np.bitwise_or.reduce(word)) % 2**dropped)
        word >>= _U64(dropped)
        if segment is not None and segment_bits:
            word |= segment[at].astype(_U64) << _U64(key_bits - dropped)
        word <<= _U64(low_bits)
        word += row_numbers[: len(word)]
        if at.start:
            word += _U64(at.start << pattern_bits)
        word |= patterns[at]
        return loses_bits

    def unpack(at: slice) -> None:
        low: Index = words[at].astype(np.uint32 if low_bits <= 32 else _U64)  # narrower is faster
        low &= low.dtype.type(2**low_bits - 1)
        np.bitwise_and(low.astype(np.uint8), 2**pattern_bits - 1, out=order.patterns[at])
        np.right_shift(low, low.dtype.type(pattern_bits), out=order.rows[at], casting="unsafe")
        high = words[at.start : at.stop + 1] >> _U64(low_bits)  # with the next chunk's first
        np.not_equal(high[1:], high[:-1], out=order.closes[at][: len(high) - 1])

    # 2. Pack, sort and unpack.
    loses_bits = any(list(in_threads(pack, pieces, threads)))
    _sort(words, threads)
    for_each(unpack, pieces, threads)
    order.closes[-1], firsts[-1] = True, size
    if segments > 1:
        first_words = np.arange(segments, dtype=_U64) << _U64(key_bits - dropped + low_bits)
        firsts[:-1] = words.searchsorted(first_words)
    words = words[:0].copy()  # frees them

    # 3. Sort each seeming tie by the dropped bits, as if it were a segment.
    if loses_bits and not order.closes.all():
        opens = np.append(True, order.closes[:-1])
        tied = np.flatnonzero(~(opens & order.closes))
        rows = order.rows[tied]
        dropped_bits = (order_keys(scores[rows]) - np.int64(lowest)) & (2**dropped - 1)
        tie = opens[tied].cumsum() - 1
        again = order_of(-dropped_bits, tie, order.patterns[tied], int(tie[-1]) + 1)
        order.rows[tied] = rows[again.rows]
        order.closes[tied], order.patterns[tied] = again.closes, again.patterns
    return order


def _sort(words: np.ndarray, threads: int) -> None:
    """In place. Partitioning at the median gives two halves that sort on their own."""
    if threads == 1:
        words.sort()
        return
    middle = len(words) // 2
    words.partition(middle)
    for_each(lambda half: _sort(half, threads // 2), (words[:middle], words[middle:]), 2)


def gathered(values: np.ndarray, rows: Index) -> np.ndarray:
    """`values[rows]`, on threads."""
    found = np.empty(len(rows), values.dtype)

    def gather(at: slice) -> None:
        values.take(rows[at], out=found[at], mode="clip")  # "raise" would copy once more

    for_each(gather, chunks(len(rows)), threads_for(len(rows)))
    return found


def exact_ranking(trial: Trial, column: InputColumn) -> ScoreKeys:
    integers = trial.rows.kinds[column.key] != "real"
    return ScoreKeys(str(column.name), decoder(trial.rows, column.key), integers)


def group_ties(
    trial: Trial, column: InputColumn, terms: Sequence[Term]
) -> tuple[Entries, ScoreKeys]:
    keys = ["segment", column.key] if trial.segments > 1 else [column.key]
    groups = trial.rows.sum_terms(keys, terms, trial.design).collect()
    groups = groups if len(keys) > 1 else groups.with_columns(segment=pl.lit(0, pl.UInt32))
    ranked = groups.with_columns(last_key=trial.rows.order_key(column.key))
    ranked = ranked.sort("segment", "last_key")
    return entries_of(ranked, trial.segments), exact_ranking(trial, column)


@dataclass(frozen=True)
class _KeysOnDemand:
    """Most results read only a few scores, so the scores stay in row order."""

    scores: np.ndarray
    rows: Index

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, ties: Index | slice, /) -> Index:
        return order_keys(self.scores.take(self.rows[ties]))


@dataclass(frozen=True)
class SortedRows:
    """The rows in the order of a ranking. Calling it is that ranking's `locate`."""

    rows: Index
    factors: Factors
    ends: Index | None

    def edges(self, first: int, stop: int) -> Index:
        """Where each of these tie groups begins, and where the last one stops."""
        if self.ends is None:
            return np.arange(first, stop + 1)
        edges: Index = np.append(self.ends[first - 1] if first else -1, self.ends[first:stop]) + 1
        return edges

    @cached_property
    def _ties(self) -> pl.Series:
        tie = np.empty_like(self.rows)
        count = len(tie if self.ends is None else self.ends)
        tie[self.rows] = np.arange(count, dtype=tie.dtype).repeat(np.diff(self.edges(0, count)))
        return pl.Series(tie)

    def __call__(self, rows: Backend, name: str) -> Backend:
        return rows.with_columns({name: pl.lit(self._ties)})


def sort_rows(columns: Columns, ranking: ScoreKeys, *, locate: bool) -> tuple[Entries, ScoreKeys]:
    scores, segment, factors = columns.scores(), columns.segment(), columns.factors()
    order = order_of(scores, segment, factors.patterns, columns.segments)
    reals = {name: gathered(values, order.rows) for name, values in factors.reals.items()}
    factors, ends = Factors(factors.flags, order.patterns, reals), order.ends()
    entries = Entries(
        order.firsts,
        lambda term, at: factors.take(at).term(term),
        ends,
        _KeysOnDemand(scores, order.rows if ends is None else order.rows.take(ends)),
    )
    if locate:
        ranking = replace(ranking, locate=SortedRows(order.rows, factors, ends))
    return entries, ranking
