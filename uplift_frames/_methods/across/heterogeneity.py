"""Tests of heterogeneity between groups, from their estimates and errors.

Tests among many groups look far into the tails, where a small group whose variance came out low
by chance would give a false positive. So variances here err on the large side, unless both arms
of a group have ample events.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, safe_divide
from uplift_frames._core.influence import Influence
from uplift_frames._core.intervals import critical, p_value, quantile
from uplift_frames._core.means import rounding_noise
from uplift_frames._core.sums import Sums, observed_term
from uplift_frames._core.tally import Tally
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import Measurement
from uplift_frames._inference.pooled import (
    correlations,
    effective_sizes,
    pooled_variance,
    with_arms_pooled,
)
from uplift_frames._inference.rowwise import gram_matrix, in_rows
from uplift_frames._trial.trial import Trial

_BORROWED_EVENTS = 10
"""A group that expects no more events than this has at least its column's usual variance."""
_SOME_EVENTS, _AMPLE_EVENTS = 20, 30
"""Between these counts of events in its sparser arm, a group's variance moves from the pooled one
to its own."""
_PEOPLE_PER_EVENT = 4
"""A continuous outcome may be skewed, so this many people, or clusters, count as one event."""
_FAR_TAIL = 0.99
"""The quantile at which the joint test widens a normal error to match Student's t."""
_LEAST_ERROR = 1e-100


class Groups(NamedTuple):
    """The groups of one column, in one segment. Arrays are [group] unless a comment says more."""

    estimate: Floats
    size: Floats
    own_variance: Floats
    pooled_variance: Floats
    people: Floats
    """The effective sample size."""
    per_variance: Floats
    """1/n1 + 1/n0 for those people: the estimate's variance, if the outcome's were 1."""
    events: Floats
    """The effective number of non-zero or rarer outcomes; if neither applies, `people`."""
    dof: Floats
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
    """Test each of two or more groups against the others' mean, and test them all jointly."""
    count, error = len(groups.size), np.sqrt(_safe_variance(groups))
    own_dof, shared_dof = _split_dof(groups)

    # Row g of the contrasts is 1 for group g, and minus its share of the others for each other.
    others = groups.size * (1 - np.eye(count))
    contrasts = np.eye(count) - others / others.sum(axis=1, keepdims=True)
    difference, loadings = contrasts @ groups.estimate, contrasts * error
    variance = ((loadings @ groups.correlations) * loadings).sum(axis=2).max(axis=0).clip(min=0)
    shares = loadings**2 / (loadings**2).sum(axis=1, keepdims=True)
    dof = 1 / (shares**2 @ (1 / own_dof) + 1 / shared_dof)  # Satterthwaite's

    margin = critical(level, dof) * np.sqrt(variance)
    p_values = p_value(difference, np.sqrt(variance), dof)
    p_any = p_values[0] if count == 2 else _all_alike(groups, error, own_dof, shared_dof)
    return {
        "difference": difference,
        "difference_low": difference - margin,
        "difference_high": difference + margin,
        "p_value": p_values,
        "p_any": np.full(count, p_any),
    }


def _safe_variance(groups: Groups) -> Floats:
    """The largest of each group's own variance, its pooled one, and one with borrowed events.

    A small group with no events has no variance of its own, pooled or not. It is moved
    towards the column's usual variance, by as much as a few more usual events would add.
    """
    pooled, people = groups.pooled_variance, groups.people
    usual = np.average(pooled / groups.per_variance, weights=people) * groups.per_variance
    expected_events = people * groups.events.sum() / people.sum()
    borrowed = _BORROWED_EVENTS / np.maximum(expected_events, _BORROWED_EVENTS)
    largest: Floats = np.max([groups.own_variance, pooled, pooled + borrowed * (usual - pooled)], 0)
    return largest


def _split_dof(groups: Groups) -> tuple[Floats, float]:
    """The degrees of freedom of each group's own clusters, and of those that the groups share.

    The correlation of groups g and h is estimated with a variance of overlap / sqrt(f_g f_h). If
    all groups shared f + 1 clusters, that would be 1/f; the shared dof matches its mean.
    """
    noise = groups.overlap / np.sqrt(np.outer(groups.dof, groups.dof))
    shared_noise = noise[~np.eye(len(noise), dtype=bool)].mean()
    return 1 / (1 / groups.dof - shared_noise).clip(min=0), float(1 / shared_noise)


def _all_alike(groups: Groups, error: Floats, own_dof: Floats, shared_dof: float) -> float:
    """The p-value of Wald's test: chi-square, or Hotelling's F where groups share clusters.

    Each group's own few degrees of freedom widen only its own error, so that one tiny group does
    not weaken the test of the others. It is null if the groups share too few clusters.
    """
    from scipy.special import chdtrc, fdtrc, ndtri

    error = error * quantile(_FAR_TAIL, own_dof) / ndtri(_FAR_TAIL)
    # In units of their errors, equal estimates lie along 1 / error. These are the other axes.
    axes = np.linalg.qr((error.min() / error)[:, None], mode="complete")[0][:, 1:]
    centred = groups.estimate - groups.estimate[error.argmin()]
    contrasts, count = axes.T @ safe_divide(centred, error), axes.shape[1]
    inverses = np.linalg.pinv(axes.T @ groups.correlations @ axes, hermitian=True)
    wald = (inverses @ contrasts @ contrasts).min()
    if np.isinf(shared_dof):
        return float(chdtrc(count, wald))
    left = shared_dof - count + 1
    return float(fdtrc(count, left, wald * left / (shared_dof * count))) if left > 1 else np.nan


def groups_of(
    trial: Trial, measured: Measurement, intervals: Intervals
) -> Iterator[tuple[slice, Groups]]:
    """For each `by` segment: its slice of the estimates, and its groups."""
    tally, (estimate,) = measured.tally, measured.estimates
    slices, influence = estimate.people.slices, estimate.influence()
    people = slices[0].treated.sums if slices else tally.total
    treated, control = effective_sizes(people)
    # Groups whose outcome never varies must not differ by rounding alone.
    least = np.fmax(100 * rounding_noise(tally.total), _LEAST_ERROR) ** 2
    pooled = pooled_variance(trial, influence, people)
    # Where neither arm varies, as when nobody responded, only the group's own limits show noise.
    own = intervals.of()
    implied = ((own["conf_high"] - own["conf_low"]) / (2 * intervals.critical_value())) ** 2
    variance = np.where(pooled > least, own["std_error"] ** 2, implied)
    events = _fewest_events(trial, tally, people)
    ample = ((events - _SOME_EVENTS) / (_AMPLE_EVENTS - _SOME_EVENTS)).clip(0, 1)
    pooled -= ample * np.nan_to_num(pooled - variance).clip(min=0)
    head_count = Influence(tally, estimate.segment, {"N": np.ones(trial.segments)})
    dof = _dof(trial, np.minimum(treated, control), head_count)
    # The effective sizes of a ratio count only those with a denominator.
    counted = people["rows"] if trial.design.ratio else treated + control
    vectors = (
        estimate.value,
        tally.total["N"],
        np.maximum(variance, least),
        np.maximum(pooled, least),
        treated + control,
        1 / treated + 1 / control,
        np.minimum(counted * _event_rate(tally, people), treated + control) * (pooled > least),
        np.minimum(dof, intervals.dof()).clip(min=1),
    )
    related = [influence], [with_arms_pooled(influence, people)], [head_count]
    for at, matrices in correlations(trial, *related):
        yield at, Groups._make([*(each[at] for each in vectors), matrices[:2], matrices[2]])


def _dof(trial: Trial, smaller_arm: Floats, head_count: Influence) -> Floats:
    """The degrees of freedom if both arms were the smaller, with Kish's size for clusters."""
    evenness: Floats | float = 1.0
    if trial.design.clustered:
        clusters, in_smaller_arm = trial.clusters
        squared_sizes = gram_matrix(trial, [in_rows(trial, head_count)])[0, 0]
        evenness = safe_divide(head_count.tally.total["N"] ** 2, squared_sizes * clusters)
        smaller_arm = np.minimum(smaller_arm, in_smaller_arm)
    return (smaller_arm - 1) * (1 if trial.design.effects else 2) * evenness


def _fewest_events(trial: Trial, tally: Tally, people: Sums) -> Floats:
    """The effective number of events in the arm that has fewer."""
    design, sizes = tally.design, np.array(effective_sizes(people))
    sparse = tally.distribution.is_sparse(design, np.arange(tally.segments))
    events = sizes / _PEOPLE_PER_EVENT
    if sparse.any():
        rates = np.array([_event_rate(tally, people, arm) for arm in "tc"])
        events = np.where(sparse, sizes * rates, events)
    fewest: Floats = events.min(axis=0)
    return np.minimum(fewest, trial.clusters[1] / _PEOPLE_PER_EVENT) if design.clustered else fewest


def _event_rate(tally: Tally, people: Sums, arms: str = "tc") -> Floats:
    """The rate of the rarer binary outcome, or Kish's share of a zero-inflated one; else 1."""
    design = tally.design
    zero_inflated = tally.distribution.is_zero_inflated(np.arange(tally.segments))

    def mean(*factors: str) -> Floats:
        sums = [people.term(observed_term(design, arm, 1, *factors)) for arm in arms]
        return safe_divide(np.sum(sums, axis=0), np.sum([people[a.upper()] for a in arms], axis=0))

    if design.binary:
        return np.minimum(mean("y"), 1 - mean("y"))
    if not zero_inflated.any():
        return np.ones(tally.segments)
    return np.where(zero_inflated, safe_divide(mean("y") ** 2, mean("y", "y")), 1.0)
