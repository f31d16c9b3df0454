"""Sums in cells that are known without a sort."""

from collections.abc import Callable, Sequence

import numpy as np

from uplift_frames._core.arrays import CHUNK, Floats, Index, stretches
from uplift_frames._core.sums import Term
from uplift_frames._core.threads import in_threads
from uplift_frames._engines.polars import PolarsRows
from uplift_frames._engines.rows import per_segment, term_column
from uplift_frames._ranking.columns import Columns, columns_of
from uplift_frames._ranking.order import threads_for
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial

STRATUM = Slot("stratum", 0, "stratum")
_MOST_COUNTED = 2**15


def sums_by_stratum(trial: Trial, count: int, terms: Sequence[Term]) -> dict[Term, Floats]:
    """Each term's sum in every segment's `count` cells, which the rows' `STRATUM` numbers.

    With many rows in memory and few cells, counting is three times as fast as a group-by.
    """
    rows, blocks = trial.rows, len(trial.segments) * count
    if isinstance(rows, PolarsRows) and not (rows.streamed or rows.few) and blocks <= _MOST_COUNTED:
        return sum_cells(columns_of(trial, STRATUM, terms), count, lambda cell: cell, terms)[1]
    block = rows.col("segment") * rows.lit(count) + rows.col(STRATUM.key)
    table = rows.with_columns({"segment": block}).sum_terms(["segment"], terms, trial.design)
    found = per_segment(table.collect(), blocks)
    return {term: found[term_column(term)] for term in terms}


def sum_cells(
    columns: Columns, count: int, cell_of: Callable[[np.ndarray], Index], terms: Sequence[Term]
) -> tuple[Index, dict[Term, Floats]]:
    """Each row's code, which is its cell, segment and flags; and each term's sum in every cell."""
    kinds = 2 ** len(columns.flags)
    size = columns.segments * count * kinds
    codes = np.empty(len(columns), np.min_scalar_type(size))
    each_kind = columns.kinds()
    products = each_kind.products(terms)

    def sums_in(at: slice) -> Floats:
        part = columns.take(at)
        factors, segment, code = part.factors(), part.segment(), codes[at]
        code[:] = cell_of(part.scores())
        code *= columns.segments * kinds
        if segment is not None:
            code += segment.astype(code.dtype) * code.dtype.type(kinds)
        code += factors.bits
        index = code.astype(np.intp)
        weights = (factors.term(product) if product else None for product in products)
        return np.array([np.bincount(index, each, size) for each in weights], dtype=np.float64)

    parts = stretches(len(columns), max(4 * CHUNK, 4 * size))
    totals = sum(
        in_threads(sums_in, parts, threads_for(len(columns))), np.zeros((len(products), size))
    )
    by_segment = totals.reshape(len(products), count, columns.segments, kinds).swapaxes(1, 2)
    by_product = dict(zip(products, by_segment.reshape(totals.shape), strict=True))
    return codes, {term: each_kind.total(term, by_product) for term in terms}
