"""Sums of f^a f^b over independent rows, from the second moments in the tally."""

from collections.abc import Sequence
from itertools import combinations_with_replacement

import numpy as np

from uplift_frames._core.arrays import Floats
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.sums import Sums
from uplift_frames._core.variance.influence import Influence


def blockwise_products(influences: Sequence[Influence]) -> Floats:
    """[a, b, segment], for influences on one tally."""
    size = len(influences)
    products = np.zeros((size, size, influences[0].tally.segments))
    for parts in zip(*(influence.chunks() for influence in influences), strict=True):
        chunk, forms = parts[0][0], [coefficients for _, coefficients in parts]
        within = chunk.within
        # Where every block is one row, its sums are that row's z, and no square is needed.
        alone = not within.design.copied and (within["rows"] == 1).all()
        values = [within.dot(form) for form in forms] if alone else []
        for a, b in combinations_with_replacement(range(size), 2):
            both = values[a] * values[b] if alone else within.products(forms[a], forms[b])
            chunk.reduce_into(products[a, b], both)
            products[b, a] = products[a, b]
    return products


def prefix_products(left: Influence, right: Influence) -> Floats:
    """One sum for each pair of estimates, taken side by side from the two."""
    total = np.zeros(len(left.segment))
    others = right.as_prefixes
    for cuts, coefficients in left.as_prefixes:
        for other_cuts, other_coefficients in others:
            total += _shared_rows(cuts, other_cuts).products(coefficients, other_coefficients)
    return total


def _shared_rows(left: Cuts, right: Cuts) -> Sums:
    """Sums weighted by phi^a phi^b: the shallower cut, with both fractions if in one block."""
    block = np.minimum(left.block, right.block)
    fraction = np.where(left.block == block, left.fraction, 1.0)
    fraction *= np.where(right.block == block, right.fraction, 1.0)
    return Cuts(left.tally, left.segment, block, fraction, left.mass).sums
