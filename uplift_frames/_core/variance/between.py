"""How the estimates of different segments vary together, when clusters span segments.

With F[g, s] the total influence of cluster g on segment s, the covariance is F'F. Only its
correlations are taken from there. Each segment keeps its own error, which may be a jackknife's.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Floats, over
from uplift_frames._core.data import TrialData
from uplift_frames._core.sums import Sums
from uplift_frames._core.variance.influence import Influence
from uplift_frames._core.variance.pooled import pooled_variance, with_arms_pooled


def correlations(
    data: TrialData, *estimates: Sequence[Influence]
) -> Iterator[tuple[slice, Floats]]:
    """For each set of segments: its stretch, and the correlations [estimate, segment, segment].

    A set is the segments inside one `by` segment or, without an inner key, all of them. Each of
    `estimates` is a sum of influences, with one value for every segment, from any tallies.
    A segment that has no estimate, or no variance, is correlated with no other.
    """
    sets = data.nesting.siblings if data.nesting else [slice(0, data.segments)]
    if data.design.clustered:
        in_rows = [[data.in_rows(part) for part in parts] for parts in estimates]
        products = data.products_between(in_rows, sets)
    else:
        products = (np.zeros((len(estimates), *[at.stop - at.start] * 2)) for at in sets)
    for stretch, matrix in zip(sets, products, strict=True):
        scale = np.sqrt(np.diagonal(matrix, axis1=1, axis2=2))
        found = np.nan_to_num(over(matrix, scale[:, :, None] * scale[:, None, :]))
        yield stretch, np.where(np.eye(found.shape[1], dtype=bool), 1.0, found)


class Between(NamedTuple):
    """Two covariances [segment, segment] of one set's estimates. A contrast takes the larger."""

    segments: slice
    own: Floats
    """On its diagonal, each variance is already the larger of the two."""
    pooled: Floats
    """With each segment's arms pooled."""


def covariances_between(
    data: TrialData, influence: Influence, std_error: Floats, people: Sums | None = None
) -> Iterator[Between]:
    """For one estimate in every segment. `people` is as in `with_arms_pooled`.

    The row and the column of a segment whose `std_error` is null are null.
    """
    pooled_error = np.sqrt(pooled_variance(data, influence, people))
    errors = np.array([std_error, np.where(np.isnan(std_error), np.nan, pooled_error)])
    for at, matrices in correlations(data, [influence], [with_arms_pooled(influence, people)]):
        own, pooled = matrices * errors[:, at, None] * errors[:, None, at]
        np.fill_diagonal(own, errors[:, at].max(axis=0) ** 2)
        yield Between(at, own, pooled)
