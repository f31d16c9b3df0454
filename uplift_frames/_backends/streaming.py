"""One pass of a `KeyTree` over batches of polars rows, with NumPy in place of joins and group-bys.

An opened leaf's possible children are known beforehand: one for each prefix from its first key to
its last. So each child has a fixed *place* in arrays of sums, where its rows are added.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import polars as pl

from uplift_frames._backends.arrays import Columns, Factors, order_keys
from uplift_frames._backends.base import term_column
from uplift_frames._backends.tree import KeyTree, Opening
from uplift_frames._core.arrays import Index, chunks
from uplift_frames._core.sums import Term
from uplift_frames._core.threads import in_threads

_DISCARDED = 2
"""Places 0 and 1 take the rows that are not summed, which is faster than filtering them out."""
_INT64 = np.iinfo(np.int64)
_Addition: TypeAlias = tuple[np.ufunc, np.ndarray, Index, np.ndarray | float]
"""A ufunc and the arguments of its `at`: the sums, the places in them, and the values to add."""


class _Placed(NamedTuple):
    """A chunk of rows, ready to be added."""

    additions: list[_Addition]
    kept: list[tuple[pl.DataFrame, Index]]
    """Any rows that are not summed here, with the leaf of each."""


def sum_children(
    tree: KeyTree,
    opening: Opening | None,
    no_rows: Columns,
    batches: Iterable[Columns],
    terms: Sequence[Term],
    weight: Term,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The opened leaves' children, as `Backend.sum_leaves` gives them; and the rows that are left.

    A leaf that is opened `fully` would need too many places. Its rows, which are few, come back
    with their `segment`, `node` and `shift`, for a group-by.
    """
    segment: Index
    find: Callable[[Index, Index | None], Index]
    if opening is None:  # each whole segment is one leaf
        segment, every = np.arange(tree.segments), np.ones(tree.segments, dtype=bool)
        first_key, last_key = (np.full(tree.segments, end) for end in (_INT64.min, _INT64.max))
        opening = Opening(every, ~every, segment, np.full(tree.segments, tree.first_shift))
        find = _segment_as_leaf
    else:
        (segment, first_key, last_key), find = tree.ranges(), tree.finder

    # A row's place is (key >> shift[leaf]) + base[leaf]. Where its leaf is not summed, that is
    # (key >> 63) + 1, which is 0 or 1. These arrays are (leaves,).
    summed, any_kept = opening.opened & ~opening.fully, opening.fully.any()
    shift = np.where(summed, opening.shift, 63)
    children = np.where(summed, (last_key >> shift) - (first_key >> shift) + 1, 0)
    stops = _DISCARDED + children.cumsum()
    base = np.where(summed, stops - children - (first_key >> shift), 1)

    sums = _Sums(int(stops[-1]), no_rows.every_pattern(), terms, weight)

    def placed(piece: Columns) -> _Placed:
        kept: list[tuple[pl.DataFrame, Index]] = []
        scores = piece.scores()
        keys = order_keys(scores)
        leaf = find(keys, piece.segment()).astype(np.intp, copy=False)
        if any_kept and len(rows := np.flatnonzero(opening.fully.take(leaf, mode="clip"))):
            kept = [(piece.frame[rows], leaf[rows])]
        places = keys >> shift.take(leaf, mode="clip")
        places += base.take(leaf, mode="clip")
        places.clip(0, stops[-1] - 1, out=places)  # for rows that changed between two passes
        return _Placed(sums.additions(places, keys, scores, piece.factors()), kept)

    # Other threads find the places. This one adds, always in the rows' order.
    pieces = (batch.take(at) for batch in batches for at in chunks(len(batch)))
    kept: list[tuple[pl.DataFrame, Index]] = [(no_rows.frame, np.arange(0))]
    for piece in in_threads(placed, pieces, pl.thread_pool_size(), busy=True):
        for how, into, at, values in piece.additions:
            how.at(into, at, values)
        kept += piece.kept
    frames, leaves = zip(*kept, strict=True)
    own, leaf = (
        {"segment": segment, "node": opening.node, "shift": opening.shift},
        np.hstack(leaves),
    )
    left = pl.concat(frames).with_columns(**{name: values[leaf] for name, values in own.items()})

    places, table = sums.table()
    parent = np.searchsorted(stops, places, side="right")
    table |= {"node": opening.node[parent], "segment": segment[parent]}
    return pl.DataFrame(table | {"prefix": places - base[parent]}), left


def _segment_as_leaf(_: Index, segment: Index | None) -> Index:
    return np.zeros(1, dtype=np.intp) if segment is None else segment


class _Sums:
    """Sums of products are (places * patterns,), and the other arrays (places,)."""

    def __init__(self, size: int, patterns: Factors, terms: Sequence[Term], weight: Term) -> None:
        self._every_pattern, self._terms, self._weight = patterns, terms, weight
        products = patterns.products([(), *terms])
        self._sums = {product: np.zeros(size * len(patterns.patterns)) for product in products}
        self._score = np.zeros(size)
        self._ends = np.tile([_INT64.max, _INT64.min], (size, 1))  # side by side, to share a fetch
        self._first_key, self._last_key = self._ends.T

    def additions(
        self, places: Index, keys: Index, scores: np.ndarray, factors: Factors
    ) -> list[_Addition]:
        """What adds these rows. It changes nothing, so any thread may call it."""
        scores = np.asarray(scores, np.float64)
        weighted = scores * factors.term(self._weight) if self._weight else scores
        codes = places * len(self._every_pattern.patterns)
        codes += factors.patterns
        # Few rows widen their place's range of keys. An outdated range only lets more through.
        first, last = self._ends.take(places, axis=0, mode="clip").T
        lower, higher = np.flatnonzero(keys < first), np.flatnonzero(keys > last)
        return [
            (np.add, self._score, places, weighted),
            (np.minimum, self._first_key, places[lower], keys[lower]),
            (np.maximum, self._last_key, places[higher], keys[higher]),
            *(
                (np.add, sums, codes, factors.term(product) if product else 1.0)
                for product, sums in self._sums.items()
            ),
        ]

    def table(self) -> tuple[Index, dict[str, np.ndarray]]:
        """The places that hold rows, and their columns."""
        places = _DISCARDED + np.flatnonzero((self._first_key <= self._last_key)[_DISCARDED:])
        columns = {"score": self._score, "first_key": self._first_key, "last_key": self._last_key}
        for term in ((), *self._terms):
            name = term_column(term) if term else "rows"
            columns[name] = self._every_pattern.total(term, self._sums)
        return places, {name: values[places] for name, values in columns.items()}
