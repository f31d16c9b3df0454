"""Joint draws of several models' profit curves, which were measured on the same rows.

The covariance of every (model, depth) with every other is too large to form: 200 models give
20,000 candidates. So each curve keeps its own covariance in full, and the curves are tied to each
other at a few depths, the knots, whose covariance across models is exact.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.sums import Coefficients, centred
from uplift_frames._core.variance.draws import (
    PAIRS,
    correlation_of,
    standard_normals,
    symmetric_root,
)
from uplift_frames._core.variance.influence import Influence

_FEWEST_KNOTS, _MOST_KNOTS, _KNOTS_IN_ALL = 4, 8, 200
"""Of one model, and of all together. The pass over the rows grows with the square of the last."""
_FEWEST_PAIRS, _PAIRS_IN_ALL = 500, 10_000
"""Many models get fewer draws, which bounds time and memory."""


@dataclass(frozen=True)
class Knots:
    """One model's influence at its knots, in a form that needs no ranking.

    A row's f is `above . z` if its score is `lowest` or more, plus `everywhere . z`, where z holds
    its centred sums. Every array is [segment, knot].
    """

    model: str
    place: Index
    """Which of the influence's estimates each knot is; -1 in a segment that has none."""
    lowest: Floats
    above: Coefficients
    everywhere: Coefficients

    @property
    def features(self) -> list[str]:
        return sorted({*self.above, *self.everywhere})


def knots_of(influence: Influence, lowest: Floats, models: int) -> Knots:
    """For estimates that select the scores from `lowest` up, in order of depth in each segment.

    The knots lie closer at the top, where a step of the grid adds the most to the slice.
    """
    tally, ((cuts, above),) = influence.tally, influence.prefixes
    count = min(max(_KNOTS_IN_ALL // models, _FEWEST_KNOTS), _MOST_KNOTS)
    sizes = np.bincount(cuts.segment, minlength=tally.segments)[:, None]
    steps = np.arange(1, count + 1)
    nth = np.minimum(np.maximum(sizes * steps**2 // count**2, steps), sizes) - 1
    place = np.where(sizes > 0, sizes.cumsum(axis=0) - sizes + nth, -1)

    def at_knots(values: Floats) -> Floats:
        return np.append(values, 0.0)[place]

    above, everywhere = (
        {name: at_knots(values) for name, values in centred(part, cuts.sums.centre).items()}
        for part in (above, influence.everywhere)
    )
    return Knots(tally.name, place, at_knots(lowest), above, everywhere)


def paired_draws(covariances: Sequence[Floats], knots: Sequence[Index], products: Floats) -> Floats:
    """[draw, candidate]: a column of zeros, and then every curve's errors, drawn together.

    Curve m has covariance `covariances[m]`, and knots at its candidates `knots[m]`. `products` is
    proportional to the covariance of all those knots, in order.

    A curve's errors are R e, for its root R and standard normals e. A few directions of e settle
    the errors at its knots, and those are drawn for all curves at once, with their exact
    correlations. The other directions only bend the curve between its knots. Two curves share
    them to the degree that they share their knots, so copies of a model get the same draws.
    """
    models, sizes = len(covariances), [len(each) for each in covariances]
    edges = np.cumsum([0, *map(len, knots)])
    blocks = [slice(start, stop) for start, stop in pairwise(edges)]
    between = _between_curves(products, blocks)

    pairs = min(max(_PAIRS_IN_ALL // models, _FEWEST_PAIRS), PAIRS)
    normals = standard_normals(len(between) + models * max(sizes), pairs)
    at_knots = symmetric_root(between) @ normals[: len(between)]  # [knot, draw]
    others = normals[len(between) :].reshape(models, -1, pairs)
    bends = _share_bends(others, products, blocks, knots[int(np.argmax(sizes))])

    draws, starts = np.zeros((pairs, 1 + sum(sizes))), np.cumsum([1, *sizes])
    for model, covariance in enumerate(covariances):
        correlation, scale = correlation_of(covariance)
        root, own = symmetric_root(correlation), knots[model]
        # [candidate, knot], with orthonormal columns
        directions = root[:, own] @ symmetric_root(correlation[np.ix_(own, own)], inverse=True)
        normal = bends[model, : sizes[model]]
        normal += directions @ (at_knots[blocks[model]] - directions.T @ normal)
        draws[:, starts[model] : starts[model + 1]] = normal.T @ (root * scale)
    return draws


def _between_curves(products: Floats, blocks: Sequence[slice]) -> Floats:
    """The knots' correlations, once each curve's own knots have been made independent."""
    between, _ = correlation_of(products)
    for block in blocks:
        whitening = symmetric_root(between[block, block], inverse=True)
        between[block] = whitening @ between[block]
        between[:, block] = between[:, block] @ whitening
    return between


def _share_bends(normals: Floats, products: Floats, blocks: Sequence[slice], ends: Index) -> Floats:
    """Correlate [model, candidate, draw] across models, in the stretches that stop at `ends`.

    In each stretch, two curves' bends take the square of the correlation of their steps from knot
    to knot. Two rankings share less of a narrow slice than of a wide one, and a bend is about half
    as wide as a step.
    """
    bends = np.empty_like(normals)
    for nth, (start, stop) in enumerate(pairwise([0, *ends[:-1] + 1, normals.shape[1]])):
        steps = np.zeros((len(blocks), len(products)))  # [model, knot]: a knot less the one before
        for model, block in enumerate(blocks):
            knot = min(block.start + nth, block.stop - 1)
            steps[model, knot] = 1.0
            steps[model, knot - 1] -= knot > block.start
        likeness = correlation_of(steps @ products @ steps.T)[0] ** 2
        np.fill_diagonal(likeness, 1.0)
        bends[:, start:stop] = np.tensordot(symmetric_root(likeness), normals[:, start:stop], 1)
    return bends
