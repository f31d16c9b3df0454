"""Degrees of freedom: of a segment's clusters, and of the few that a slice may rest on."""

import numpy as np

from uplift_frames._core.arrays import Flags, Floats
from uplift_frames._core.data import TrialData
from uplift_frames._core.variance.clusters import cluster_products
from uplift_frames._core.variance.influence import Influence

_PLENTY = 30
"""Clusters in an arm, or degrees of freedom. Past this, more hardly narrow an interval."""


def freedom(data: TrialData) -> Floats:
    clustered = data.design.clustered
    return data.clusters[0] - 1 if clustered else np.full(data.segments, np.inf)


def freedom_at_cuts(data: TrialData, influence: Influence, usable: Flags, closed: Flags) -> Floats:
    """For each estimate of a clustered trial: Welch's, where that is far below the segment's.

    A score that sorts stores leaves few of them in a slice, however many the trial has. An arm
    of the slice counts as k = (sum n_g)^2 / sum n_g^2 clusters, with a variance of 1/k.
    """
    tally, segment = influence.tally, influence.segment
    usual, arms, sizes = freedom(data)[segment], [], []
    for count, outcome in (("T", "Yt"), ("C", "Yc")):
        # A bin is the rows above one cut, less those above another.
        rows = [(c, {count: np.sign(k[outcome])}) for c, k in influence.prefixes if outcome in k]
        arms.append(Influence(tally, segment, {}, tuple(rows)))
        sizes.append(sum((cuts.sums.dot(sign) for cuts, sign in rows), np.zeros(len(segment))))
    share = np.abs(sizes) / [tally.total[count][segment] for count in "TC"]
    fewest = share.min(axis=0) * data.clusters[1][segment]  # if whole clusters are taken
    if not (thin := usable[segment] & (fewest > 0) & (fewest < _PLENTY)).any():
        return usual
    variance = np.diagonal(cluster_products(data, arms, usable)).T / np.square(sizes)
    each = (1 / variance - 1).clip(min=1)
    welch = variance.sum(axis=0) ** 2 / (variance**2 / each).sum(axis=0)
    # The closed form understates each variance by about 1/k, which halving makes up for.
    welch = np.where(closed[segment], np.maximum(welch / 2, 1), welch)
    return np.where(thin & (welch < np.minimum(usual / 2, _PLENTY)), welch, usual)
