"""One pass of the pooling tree over polars rows, in NumPy: a group-by is several times slower.

The children of a leaf are numbered by their keys' leading bits, so their sums have fixed places.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Flags, Index, stretches
from uplift_frames._core.sums import Term
from uplift_frames._core.threads import in_threads
from uplift_frames._engines.keys import order_keys
from uplift_frames._engines.rows import term_column
from uplift_frames._ranking.columns import Columns, Factors, batches_of
from uplift_frames._ranking.order import threads_for
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial

_UNWANTED = 2
"""The first places take the rows of leaves that are not counted here: one for each sign."""
_INT64 = np.iinfo(np.int64)


class Parents(NamedTuple):
    """Ranges of keys that hold all the rows, and what a pass is to do with each."""

    find: Callable[[Index, Index | None], Index]
    """From rows' keys and segments, their ranges."""
    segment: Index
    top: Index
    key: Index
    node: Index
    shift: Index
    counted: Flags
    """Its children are summed."""
    kept: Flags
    """It has few rows for its many possible children, so the rows themselves are returned."""


def children_of(
    parents: Parents, trial: Trial, slot: Slot, terms: Sequence[Term]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The counted parents' children with their sums; the kept rows with `node` and `shift`."""
    shift = np.where(parents.counted, parents.shift, 63)
    sizes = np.where(parents.counted, (parents.key >> shift) - (parents.top >> shift) + 1, 0)
    stops, any_kept = _UNWANTED + sizes.cumsum(), parents.kept.any()
    base = np.where(parents.counted, stops - sizes - (parents.top >> shift), 1)
    none, batches = batches_of(trial, slot, terms)
    sums = _Children(int(stops[-1]), none, terms, trial.design.simplify(("w",)))

    def place(part: Columns) -> tuple[Index, Index, np.ndarray, Factors, pl.DataFrame | None]:
        scores, kept = part.scores(), None
        keys = order_keys(scores)
        parent = parents.find(keys, part.segment()).astype(np.intp, copy=False)
        if any_kept and len(rows := np.flatnonzero(parents.kept.take(parent, mode="clip"))):
            kept = rows_with_parents(part.take(rows), parent[rows])
        places = keys >> shift.take(parent, mode="clip")
        places += base.take(parent, mode="clip")
        # Only rows that changed between two passes can fall outside.
        return places.clip(0, stops[-1] - 1, out=places), keys, scores, part.factors(), kept

    def rows_with_parents(part: Columns, parent: Index) -> pl.DataFrame:
        own = {name: getattr(parents, name)[parent] for name in ("segment", "node", "shift")}
        return part.frame.rename({"score": slot.key}).with_columns(**own)

    parts = (batch.take(at) for batch in batches for at in stretches(len(batch)))
    kept_rows = [rows_with_parents(none, np.arange(0))]
    for *summed, kept in in_threads(place, parts, threads_for(trial.count), busy=True):
        sums.add(*summed)  # type: ignore[arg-type]
        kept_rows += [] if kept is None else [kept]

    places, table = sums.table()
    parent = np.searchsorted(stops, places, side="right")
    table |= {"node": parents.node[parent], "segment": parents.segment[parent]}
    return pl.DataFrame(table | {"prefix": places - base[parent]}), pl.concat(kept_rows)


class _Children:
    def __init__(self, size: int, none: Columns, terms: Sequence[Term], weight: Term) -> None:
        self._kinds, self._terms, self._weight = none.kinds(), terms, weight
        products = self._kinds.products([(), *terms])
        self._sums = {product: np.zeros(size * len(self._kinds.bits)) for product in products}
        self._score = np.zeros(size)
        self._top, self._key = np.full(size, _INT64.max), np.full(size, _INT64.min)

    def add(self, places: Index, keys: Index, scores: np.ndarray, factors: Factors) -> None:
        scores = scores.astype(np.float64, copy=False)
        np.add.at(
            self._score, places, scores * factors.term(self._weight) if self._weight else scores
        )
        np.minimum.at(self._top, places, keys)
        np.maximum.at(self._key, places, keys)
        codes = places * len(self._kinds.bits)
        codes += factors.bits
        for product, sums in self._sums.items():
            np.add.at(sums, codes, factors.term(product) if product else 1.0)

    def table(self) -> tuple[Index, dict[str, np.ndarray]]:
        """The places that hold rows, and their columns."""
        places = _UNWANTED + np.flatnonzero((self._top <= self._key)[_UNWANTED:])
        columns = {"score": self._score, "top": self._top, "key": self._key}
        for term in ((), *self._terms):
            columns[term_column(term) if term else "rows"] = self._kinds.total(term, self._sums)
        return places, {name: values[places] for name, values in columns.items()}
