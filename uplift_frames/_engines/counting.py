"""Sums over rows in memory that are numbered by small integers, with no sort and no hashing."""

from collections.abc import Callable, Sequence

import numpy as np

from uplift_frames._core.arrays import CHUNK, Floats, Index, stretches
from uplift_frames._core.sums import Term
from uplift_frames._core.threads import in_threads
from uplift_frames._engines.columns import Columns, threads_for


def count_by_number(
    columns: Columns, count: int, number_of: Callable[[np.ndarray], Index], terms: Sequence[Term]
) -> tuple[Index, dict[Term, Floats]]:
    """Sum each term by segment and number. `number_of` maps scores to numbers below `count`.

    A row's *code* is its flat index in an array of shape (count, segments, patterns). Returns
    the codes, (rows,), and each term's sums, (segments * count,).
    """
    every_pattern = columns.every_pattern()
    patterns, products = len(every_pattern.patterns), every_pattern.products(terms)
    size = count * columns.segments * patterns
    codes = np.empty(len(columns), np.min_scalar_type(size))

    def sums_by_code(at: slice) -> Floats:
        """(products, size), for one stretch of the rows. It also fills in their codes."""
        piece = columns.take(at)
        factors, segment, code = piece.factors(), piece.segment(), codes[at]
        code[:] = number_of(piece.scores())
        code *= columns.segments * patterns
        if segment is not None:
            code += segment.astype(code.dtype) * code.dtype.type(patterns)
        code += factors.patterns
        index = code.astype(np.intp)
        weights = (factors.term(product) if product else None for product in products)
        return np.array([np.bincount(index, each, size) for each in weights], dtype=np.float64)

    pieces = stretches(len(columns), max(4 * CHUNK, 4 * size))
    totals = sum(
        in_threads(sums_by_code, pieces, threads_for(len(columns))), np.zeros((len(products), size))
    )
    segment_first = totals.reshape(len(products), count, columns.segments, patterns).swapaxes(1, 2)
    by_product = dict(zip(products, segment_first.reshape(totals.shape), strict=True))
    return codes, {term: every_pattern.total(term, by_product) for term in terms}
