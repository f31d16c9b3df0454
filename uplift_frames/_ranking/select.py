"""A fast path for uplift@k: sum the rows in narrow cells, and sort only the cells near the cuts.

A sample places the cells, which are ranges of scores. Their exact counts then say which of them
must be sorted, so a misleading sample costs time and never changes a number.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from uplift_frames._backends.arrays import Columns, count_by_number, order_keys, threads_for
from uplift_frames._core.arrays import CHUNK, Flags, Floats, Index, chunks
from uplift_frames._core.sums import Design, Sums, Term
from uplift_frames._core.threads import in_threads
from uplift_frames._ranking.cumulative import Entries, ScoreKeys
from uplift_frames._ranking.sort import order_of

WIDEST_CELL = 0.01
"""A cell with a larger share of its segment is sorted, as the checks read the whole ranking."""
_FEWEST_CELLS, _MOST_CELLS, _ROWS_IN_CELL = 160, 1024, 256
_SMALLEST_SEGMENT = 5_000
"""With fewer rows per segment, chance makes many cells too wide."""
_PREFIX_BITS = 20
"""A float's sign, its exponent and eight more bits."""
_MOST_SORTED = 0.4
"""Past this share of the rows, sorting them all is as fast."""

Span = Callable[[Floats], tuple[Floats, Floats]]
"""See `Needs.span`."""
_EXTREMES = order_keys(np.array([np.inf, -np.inf])), np.array([-(2**63), 2**63 - 1])
"""The first and last possible keys, of floats and of integers."""


class SampledCells:
    """About `count` cells that hold equal shares of a sample, which is sorted from the highest.

    A score's *prefix* is the leading bits of the float `median - score`, and a table gives each
    prefix's cell. Rounding never reverses an order or splits a tie, so neither do the cells.
    """

    def __init__(self, sample: Floats, count: int) -> None:
        median, half = sample[len(sample) // 2], 2 ** (_PREFIX_BITS - 1)
        self._median = median + 0.0 if np.isfinite(median) else 0.0
        # Read as integers, the prefixes of negative floats come last, and backwards. So the cells
        # are laid out by each prefix's rank, and the table is then put in the prefixes' order.
        prefixes = self._prefixes(sample[np.arange(count) * len(sample) // count])
        first_ranks = np.unique(np.where(prefixes < half, prefixes + half, 2 * half - 1 - prefixes))
        widths = np.diff(first_ranks[1:], prepend=0, append=2 * half)
        by_rank = np.repeat(np.arange(len(first_ranks), dtype=np.uint16), widths)
        self._table = np.concatenate([by_rank[half:], by_rank[:half][::-1]])
        self.sampled = np.bincount(self.of(sample))
        """How much of the sample each cell holds."""

    def __len__(self) -> int:
        return len(self.sampled)

    def _prefixes(self, scores: np.ndarray) -> Index:
        bits = np.subtract(self._median, scores, dtype=np.float64).view(np.uint64)
        bits >>= np.uint64(64 - _PREFIX_BITS)
        prefixes: Index = bits.view(np.int64)
        return prefixes

    def of(self, scores: np.ndarray) -> Index:
        return self._table.take(self._prefixes(scores), mode="clip")  # "raise" is slower


def select_near_cuts(
    columns: Columns, ranking: ScoreKeys, terms: Sequence[Term], design: Design, span: Span
) -> tuple[Entries, ScoreKeys] | None:
    """Single rows near the cuts, and whole cells elsewhere. None if too much would need sorting."""
    # 1. Place the cells, which are the same in every segment.
    size = len(columns) // columns.segments
    if size < _SMALLEST_SEGMENT:
        return None
    count = min(max(size // _ROWS_IN_CELL, _FEWEST_CELLS), _MOST_CELLS)
    cells = SampledCells(ranking.decode(columns.sample), count)
    if _is_too_much(cells.sampled[None] * size / len(columns.sample), span):
        return None

    # 2. Sum every cell. `people` is (segments, cells).
    codes, sums = count_by_number(columns, len(cells), cells.of, terms)
    people = Sums(design, sums.__getitem__)["rows"].reshape(columns.segments, len(cells))
    if _is_too_much(people, span):
        return None

    # 3. Find the rows of the cells to sort, from their codes; the other cells stay pooled.
    to_sort, patterns = _to_sort(people, span), 2 ** len(columns.flags)
    near = _rows_with(codes, to_sort.T.repeat(patterns))
    cell, segment = np.divmod(codes[near].astype(np.intp) // patterns, columns.segments)
    pooled = np.flatnonzero(~to_sort & (people > 0))

    # 4. A pooled cell's scores are not known, but lie between the nearest sampled ones outside it.
    outside = np.insert(_EXTREMES[ranking.integers], 1, columns.sample)
    edges, own = np.append(0, cells.sampled.cumsum()), pooled % len(cells)
    bounds = outside[edges[own]], outside[edges[own + 1] + 1]

    flat_cell = np.concatenate([segment * len(cells) + cell, pooled])
    pooled_sums = {term: values[pooled] for term, values in sums.items()}
    entries, highest = _merged(columns.take(near), pooled_sums, bounds, flat_cell, len(cells))
    return entries, replace(ranking, highest_keys=highest)


def _rows_with(codes: Index, wanted: Flags) -> Index:
    """The rows whose code is wanted. Those lie close together, so most need only a comparison."""
    first, last = np.flatnonzero(wanted)[[0, -1]].astype(codes.dtype)

    def find(at: slice) -> Index:
        rows = np.flatnonzero(codes[at] - first <= last - first)  # smaller codes wrap around
        return int(at.start) + rows[wanted.take(codes[at].take(rows))]

    pieces = chunks(len(codes), 8 * CHUNK)
    return np.concatenate(list(in_threads(find, pieces, threads_for(len(codes)))))


def _to_sort(people: Floats, span: Span) -> Flags:
    """The cells that meet the span, and those that are too wide. (segments, cells)"""
    through = people.cumsum(axis=1)
    total = through[:, -1:]
    first, last = (share[:, None] * total for share in span(np.maximum(total[:, 0], 1)))
    in_span = (through >= first) & (through - people <= last)
    wanted: Flags = in_span | (people > WIDEST_CELL * total)
    return wanted


def _is_too_much(people: Floats, span: Span) -> bool:
    return bool(people.sum(where=_to_sort(people, span)) > _MOST_SORTED * people.sum())


def _merged(
    near: Columns,
    pooled_sums: Mapping[Term, Floats],
    pooled_bounds: tuple[Index, Index],
    flat_cell: Index,
    cells: int,
) -> tuple[Entries, Index]:
    """Sort the `near` rows in among the pooled cells. Also gives each tie group's first key.

    `flat_cell` is `segment * cells + cell`, for those rows and then for the pooled cells.
    """
    scores, factors = near.scores(), near.factors()
    # A pooled cell is alone in its `flat_cell`, so any score serves to sort it.
    padded = np.pad(scores, (0, len(flat_cell) - len(scores)), "edge")
    order = order_of(padded, flat_cell, segments=near.segments * cells)
    rows, keys = order.rows.astype(np.intp), order_keys(scores)
    first_key, last_key = (np.append(keys, bound)[rows[order.closes]] for bound in pooled_bounds)

    own = {
        term: np.concatenate([factors.term(term), sums]).take(rows)
        for term, sums in pooled_sums.items()
    }
    entries = Entries(order.firsts[::cells], lambda term, at: own[term][at], order.ends(), last_key)
    return entries, first_key
