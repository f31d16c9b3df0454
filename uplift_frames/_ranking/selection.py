"""A fast path for uplift@k: rows are summed in narrow cells, and only a few cells are sorted.

A sample places the cells, which are ranges of scores. Their exact counts then say which of them
must be sorted, so a misleading sample costs time and never changes a number.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from uplift_frames._core.arrays import CHUNK, Flags, Floats, Index, stretches
from uplift_frames._core.sums import Design, Sums, Term
from uplift_frames._core.threads import in_threads
from uplift_frames._engines.keys import order_keys
from uplift_frames._ranking.accumulate import Entries, Ranking
from uplift_frames._ranking.columns import Columns
from uplift_frames._ranking.counting import sum_cells
from uplift_frames._ranking.order import order_of, threads_for

Span = Callable[[Floats], tuple[Floats, Floats]]

WIDEST_CELL = 0.01
"""Of a segment. The guards read the whole ranking, so a wider cell is sorted."""
_FEWEST_CELLS, _MOST_CELLS, _ROWS_IN_CELL = 160, 1024, 256
_SMALLEST_SEGMENT = 5_000
"""Rows, on average. In a smaller one, chance makes many cells too wide."""
_SLOT_BITS = 20
"""A float's sign, its exponent and eight more bits."""
_MOST_SORTED = 0.4
"""Past this share of the rows, sorting them all is as fast."""
_EXTREMES = order_keys(np.array([np.inf, -np.inf])), np.array([-(2**63), 2**63 - 1])
"""The first and last possible keys, of floats and of integers."""


class _Cells:
    """About `count` cells that hold equal shares of a sample, whose scores fall.

    The leading bits of a score's distance from the median are its slot, and a table gives each
    slot's cell. Rounding never reverses an order or parts a tie, so neither do the cells.
    """

    def __init__(self, sample: Floats, count: int) -> None:
        median, half = sample[len(sample) // 2], 2 ** (_SLOT_BITS - 1)
        self._pivot = median + 0.0 if np.isfinite(median) else 0.0
        slots = self._slots(sample[np.arange(count) * len(sample) // count])
        # The bits of negative floats come last, and backwards.
        firsts = np.unique(np.where(slots < half, slots + half, 2 * half - 1 - slots))
        widths = np.diff(firsts[1:], prepend=0, append=2 * half)
        in_order = np.repeat(np.arange(len(firsts), dtype=np.uint16), widths)
        self._table = np.concatenate([in_order[half:], in_order[:half][::-1]])
        self.sampled = np.bincount(self.of(sample))

    def __len__(self) -> int:
        return len(self.sampled)

    def _slots(self, scores: np.ndarray) -> Index:
        bits = np.subtract(self._pivot, scores, dtype=np.float64).view(np.uint64)
        bits >>= np.uint64(64 - _SLOT_BITS)
        slots: Index = bits.view(np.int64)
        return slots

    def of(self, scores: np.ndarray) -> Index:
        return self._table.take(self._slots(scores), mode="clip")  # "raise" is slower


def select_near_cuts(
    columns: Columns, ranking: Ranking, terms: Sequence[Term], design: Design, span: Span
) -> tuple[Entries, Ranking] | None:
    """None if too much would need sorting."""
    size = len(columns) // columns.segments
    if size < _SMALLEST_SEGMENT:
        return None
    count = min(max(size // _ROWS_IN_CELL, _FEWEST_CELLS), _MOST_CELLS)
    cells = _Cells(ranking.decode(columns.sample), count)
    if _is_too_much(cells.sampled[None] * size / len(columns.sample), span):
        return None
    codes, sums = sum_cells(columns, len(cells), cells.of, terms)
    people = Sums(design, sums.__getitem__)["rows"].reshape(columns.segments, len(cells))
    if _is_too_much(people, span):
        return None

    wanted = _wanted(people, span)
    by_code = wanted.T.repeat(2 ** len(columns.flags))
    near = _rows_with(codes, by_code)
    place, segment = np.divmod(codes[near].astype(np.intp) >> len(columns.flags), columns.segments)
    pooled = np.flatnonzero(~wanted & (people > 0))
    cell = np.concatenate([segment * len(cells) + place, pooled])

    # A pooled cell's bounds are the nearest sampled scores outside it.
    edges, place = np.append(0, cells.sampled.cumsum()), pooled % len(cells)
    outside = np.insert(_EXTREMES[ranking.integers], 1, columns.sample)
    bounds = outside[edges[place]], outside[edges[place + 1] + 1]
    entries, highest = _merged(
        columns.take(near), cell, len(cells), bounds, lambda t: sums[t][pooled]
    )
    return entries, replace(ranking, highest_keys=highest)


def _rows_with(codes: Index, wanted: Flags) -> Index:
    """The wanted codes lie close together, so a comparison spares most rows the lookup."""
    first, last = np.flatnonzero(wanted)[[0, -1]].astype(codes.dtype)

    def find(at: slice) -> Index:
        rows = np.flatnonzero(codes[at] - first <= last - first)  # smaller codes wrap around
        return int(at.start) + rows[wanted.take(codes[at].take(rows))]

    parts = stretches(len(codes), 8 * CHUNK)
    return np.concatenate(list(in_threads(find, parts, threads_for(len(codes)))))


def _wanted(people: Floats, span: Span) -> Flags:
    """[segment, cell]: those in the span, and those too wide."""
    through = people.cumsum(axis=1)
    total = through[:, -1:]
    first, last = (share[:, None] * total for share in span(np.maximum(total[:, 0], 1)))
    wanted: Flags = (through >= first) & (through - people <= last)
    wanted |= people > WIDEST_CELL * total
    return wanted


def _is_too_much(people: Floats, span: Span) -> bool:
    return bool(people.sum(where=_wanted(people, span)) > _MOST_SORTED * people.sum())


def _merged(
    near: Columns,
    cell: Index,
    cells: int,
    bounds: tuple[Index, Index],
    sums: Callable[[Term], Floats],
) -> tuple[Entries, Index]:
    """The rows that are `near` among the pooled cells, and each block's highest key.

    `cell` counts on through the segments, for the rows and then for the pooled cells.
    """
    scores, factors = near.scores(), near.factors()
    order = order_of(np.pad(scores, (0, len(cell) - len(scores)), "edge"), cell)
    rows = order.rows.astype(np.intp)
    highest, lowest = (np.append(order_keys(scores), keys)[rows[order.closes]] for keys in bounds)

    def values(term: Term) -> np.ndarray:
        return np.concatenate([factors.term(term), sums(term)]).take(rows)

    sizes = np.bincount(cell // cells, minlength=near.segments)
    return Entries(sizes, values, order.ends(), lowest), highest
