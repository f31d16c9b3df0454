"""Degrees of freedom: of a segment's clusters, and of the few that a slice may rest on."""

import numpy as np

from uplift_frames._core.arrays import Flags, Floats
from uplift_frames._core.data import TrialData
from uplift_frames._core.slices import Arms
from uplift_frames._core.sums import TERMS
from uplift_frames._core.variance.clusters import cluster_products
from uplift_frames._core.variance.influence import inside

_PLENTY = 30
"""Clusters in an arm, or degrees of freedom. Past this, more hardly narrow an interval."""
_PLENTY_FOR_RATIOS = 100
"""Order values are skewed, so their variance takes more rows to settle."""


def freedom(data: TrialData) -> Floats:
    clustered = data.design.clustered
    return data.clusters[0] - 1 if clustered else np.full(data.segments, np.inf)


def freedom_of_slice(data: TrialData, arms: Arms, usable: Flags, closed: Flags) -> Floats:
    """For each slice of a clustered trial or a ratio: Welch's, where far below the segment's.

    A score that sorts stores leaves few of them in a slice, however many the trial has. With n_g
    the weight of cluster g in one arm of the slice, that arm counts as k = (sum n_g)^2 / sum n_g^2
    clusters, and its mean has a variance in proportion to 1/k. For a ratio, n_g is the cluster's
    denominator, and without clusters the row's, so that only those who have one count.
    """
    segment, total = arms.segment, arms.treated.end.total
    usual = freedom(data)[segment]
    named = list(zip(arms, data.design.divisors, strict=True))
    sizes = np.array([rows.sums[name] for rows, name in named])  # [arm, slice]
    thin = usable[segment] & (sizes > 0).all(axis=0)
    if not data.design.ratio:
        # The fewest clusters that a slice can hold, if it takes each of them whole.
        fewest = (sizes / [total["T"], total["C"]]).min(axis=0) * data.clusters[1][segment]
        thin &= fewest < _PLENTY
    elif not data.design.clustered:  # score limits already allow for few rows
        thin &= ~arms.treated.end.tally.distribution.is_spend(segment)
    if not thin.any():
        return usual
    if data.design.clustered:
        counts = [inside(rows, {name: np.ones(len(segment))}) for rows, name in named]
        squares = np.diagonal(cluster_products(data, counts, usable)).T
    else:
        squares = np.array([rows.squared.term(TERMS[name] * 2) for rows, name in named])
    variance = squares / sizes**2  # 1/k
    each = (1 / variance - 1).clip(min=1)
    welch = variance.sum(axis=0) ** 2 / (variance**2 / each).sum(axis=0)
    # The closed form understates each variance by about 1/k, which halving makes up for.
    welch = np.where(closed[segment], np.maximum(welch / 2, 1), welch)
    plenty = _PLENTY_FOR_RATIOS if data.design.ratio else _PLENTY
    return np.where(thin & (welch < np.minimum(usual / 2, plenty)), welch, usual)
