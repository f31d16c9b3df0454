"""Whether the estimates of several groups differ. It reads only those estimates and their errors.

Tests among many groups look far into the tails, where a small group whose variance came out low
by chance would give a false finding. So variances here err on the large side.
"""

from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, over
from uplift_frames._core.variance.intervals import critical, p_value, quantile

_BORROWED_EVENTS = 10
"""A group that expects no more events than this has at least its column's usual variance."""
_FAR_TAIL = 0.99
"""The quantile at which the joint test widens a normal error to match Student's t."""


class Groups(NamedTuple):
    """The groups of one column, in one segment. Arrays are [group] unless a comment says more."""

    estimate: Floats
    size: Floats
    own_variance: Floats
    pooled_variance: Floats
    """With the group's arms pooled."""
    people: Floats
    """How many the estimate rests on, in effect."""
    per_variance: Floats
    """1/n1 + 1/n0 for those people: the estimate's variance, if the outcome's were 1."""
    events: Floats
    """How many of them bought, or had the rarer answer. For any other outcome, all of them."""
    freedom: Floats
    correlations: Floats
    """[2, group, group]: of the estimates, as they are and with the arms pooled."""
    overlap: Floats
    """[group, group]: 0 for groups that share no cluster, and 1 for those that share all."""

    def only(self, kept: Flags) -> "Groups":
        *vectors, correlations, overlap = self
        return Groups._make(
            [*(v[kept] for v in vectors), correlations[:, kept][..., kept], overlap[kept][:, kept]]
        )


def compare_groups(groups: Groups, level: float) -> Table:
    """For two groups or more: each against the others' mean, and all of them together."""
    count, error = len(groups.size), np.sqrt(_safe_variance(groups))
    own_freedom, shared_freedom = _split_freedom(groups)

    # Row g of the contrasts is 1 for group g, and minus its share of the others for each other.
    others = groups.size * (1 - np.eye(count))
    contrasts = np.eye(count) - others / others.sum(axis=1, keepdims=True)
    difference, loadings = contrasts @ groups.estimate, contrasts * error
    variance = ((loadings @ groups.correlations) * loadings).sum(axis=2).max(axis=0).clip(min=0)
    shares = loadings**2 / (loadings**2).sum(axis=1, keepdims=True)
    freedom = 1 / (shares**2 @ (1 / own_freedom) + 1 / shared_freedom)  # Satterthwaite's

    margin = critical(level, freedom) * np.sqrt(variance)
    p_values = p_value(difference, np.sqrt(variance), freedom)
    p_any = p_values[0] if count == 2 else _all_alike(groups, error, own_freedom, shared_freedom)
    return {
        "difference": difference,
        "difference_low": difference - margin,
        "difference_high": difference + margin,
        "p_value": p_values,
        "p_any": np.full(count, p_any),
    }


def _safe_variance(groups: Groups) -> Floats:
    """The largest of a group's own, that with its arms pooled, and that with borrowed events.

    A small group with no buyers at all has no variance of its own, pooled or not. It is moved
    towards the column's usual variance, by as much as a few more usual events would add.
    """
    pooled, people = groups.pooled_variance, groups.people
    usual = np.average(pooled / groups.per_variance, weights=people) * groups.per_variance
    expected_events = people * groups.events.sum() / people.sum()
    borrowed = _BORROWED_EVENTS / np.maximum(expected_events, _BORROWED_EVENTS)
    largest: Floats = np.max([groups.own_variance, pooled, pooled + borrowed * (usual - pooled)], 0)
    return largest


def _split_freedom(groups: Groups) -> tuple[Floats, float]:
    """The degrees of freedom of each group's own clusters, and of those that the groups share.

    The correlation of groups g and h is estimated with a variance of overlap / sqrt(f_g f_h). If
    all groups shared f + 1 clusters, that would be 1/f; the shared freedom matches its mean.
    """
    noise = groups.overlap / np.sqrt(np.outer(groups.freedom, groups.freedom))
    shared_noise = noise[~np.eye(len(noise), dtype=bool)].mean()
    return 1 / (1 / groups.freedom - shared_noise).clip(min=0), float(1 / shared_noise)


def _all_alike(groups: Groups, error: Floats, own_freedom: Floats, shared_freedom: float) -> float:
    """The p-value of Wald's test: chi-square, or Hotelling's F where groups share clusters.

    Each group's own few degrees of freedom widen only its own error, so that one tiny group does
    not weaken the test of the others. It is null if the groups share too few clusters.
    """
    from scipy.special import chdtrc, fdtrc, ndtri

    error = error * quantile(_FAR_TAIL, own_freedom) / ndtri(_FAR_TAIL)
    # In units of their errors, equal estimates lie along 1 / error. These are the other axes.
    axes = np.linalg.qr((error.min() / error)[:, None], mode="complete")[0][:, 1:]
    centred = groups.estimate - groups.estimate[error.argmin()]
    contrasts, count = axes.T @ over(centred, error), axes.shape[1]
    inverses = np.linalg.pinv(axes.T @ groups.correlations @ axes, hermitian=True)
    wald = (inverses @ contrasts @ contrasts).min()
    if np.isinf(shared_freedom):
        return float(chdtrc(count, wald))
    left = shared_freedom - count + 1
    return float(fdtrc(count, left, wald * left / (shared_freedom * count))) if left > 1 else np.nan
