"""Variances with the arms pooled, and covariances between segments.

A small arm that happens to lack buyers shows both a low mean and a low variance, so its estimate
looks extreme and precise. With the arms pooled, both take the size-weighted mean of their two
variances, each about its own mean. For a difference of means with arms of n1 and n0 people,

    (n1 s1^2 + n0 s0^2) / (n1 + n0) * (1/n1 + 1/n0)  =  s1^2/n1 * n1/n0  +  s0^2/n0 * n0/n1

So pooling scales each treated row's influence by sqrt(n1/n0), and each control's by the inverse.
In that form it serves any estimate, with clusters too.

Clusters that span segments correlate their estimates. With F[g, s] the influence of cluster g on
segment s, the covariance is F'F. Only its correlations are used: each segment keeps its own error,
which may be a jackknife's.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Floats, safe_divide
from uplift_frames._core.influence import Influence
from uplift_frames._core.sums import TERMS, Coefficients, Sums
from uplift_frames._core.tally import Chunk
from uplift_frames._inference.covariance import influence_gram
from uplift_frames._inference.rowwise import gram_between, in_rows
from uplift_frames._trial.trial import Trial


def effective_sizes(people: Sums) -> tuple[Floats, Floats]:
    """Kish's (sum a)^2 / sum a^2 for the treated and the controls, with a the rows' weights.

    For a ratio, a is the weight times the denominator.
    """
    arms = people.design.divisors
    treated, control = (safe_divide(people[arm] ** 2, people.term(TERMS[arm] * 2)) for arm in arms)
    return treated, control


def with_arms_pooled(influence: Influence, people: Sums | None = None) -> Influence:
    """`people` holds those whom each estimate rests on: by default, its whole segment."""
    if influence.tally.design.effects:
        return influence
    people = influence.tally.total.take(influence.segment) if people is None else people
    treated, control = effective_sizes(people)
    ratio = np.where((treated > 0) & (control > 0), np.sqrt(safe_divide(treated, control)), 1.0)
    factors = {"t": ratio, "c": 1 / ratio}

    def rescaled(part: Coefficients, fit: Callable[[Floats], Floats] = np.asarray) -> Coefficients:
        """Sums over both arms, such as a cost that is known for everyone, stay as they are."""
        arms = {name: arm for name in part for arm in factors if arm in TERMS[name]}
        return part | {name: part[name] * fit(factors[arm]) for name, arm in arms.items()}

    def by_tie(chunk: Chunk, factor: Floats) -> Coefficients:
        assert influence.by_tie is not None
        return rescaled(influence.by_tie(chunk, factor), chunk.broadcast)

    return replace(
        influence,
        everywhere=rescaled(influence.everywhere),
        prefixes=tuple((cuts, rescaled(part)) for cuts, part in influence.prefixes),
        by_tie=influence.by_tie and by_tie,
    )


def pooled_variance(trial: Trial, influence: Influence, people: Sums | None = None) -> Floats:
    """Closed form, per estimate. Callers take the larger of this and the unpooled variance."""
    tally = influence.tally
    units = trial.clusters[0] if trial.design.clustered else tally.total["rows"]
    squares = influence_gram(trial, [with_arms_pooled(influence, people)], tally.has_both_arms)
    unbiased = safe_divide(units, units - 1)[influence.segment]
    variance: Floats = squares[0, 0].clip(min=0) * unbiased * trial.design.inflation
    return variance


def correlations(trial: Trial, *estimates: Sequence[Influence]) -> Iterator[tuple[slice, Floats]]:
    """For each set of segments: its range, and the correlations [estimate, segment, segment].

    A set is the segments inside one `by` segment or, without an inner key, all of them. Each of
    `estimates` is a sum of influences, with one value for every segment, from any tallies.
    A segment that has no estimate, or no variance, is correlated with no other.
    """
    sets = trial.nesting.siblings if trial.nesting else [slice(0, trial.segments)]
    if trial.design.clustered:
        by_row = [[in_rows(trial, part) for part in parts] for parts in estimates]
        gram = gram_between(trial.rows, by_row, sets)
    else:
        gram = (np.zeros((len(estimates), *[at.stop - at.start] * 2)) for at in sets)
    for at, matrix in zip(sets, gram, strict=True):
        scale = np.sqrt(np.diagonal(matrix, axis1=1, axis2=2))
        found = np.nan_to_num(safe_divide(matrix, scale[:, :, None] * scale[:, None, :]))
        yield at, np.where(np.eye(found.shape[1], dtype=bool), 1.0, found)


class Between(NamedTuple):
    """Two covariances [segment, segment] of one set's estimates. A contrast takes the larger."""

    segments: slice
    own: Floats
    """On its diagonal, each variance is already the larger of the two."""
    pooled: Floats
    """With each segment's arms pooled."""


def covariances_between(
    trial: Trial, influence: Influence, std_error: Floats, people: Sums | None = None
) -> Iterator[Between]:
    """For one estimate in every segment. `people` is as in `with_arms_pooled`.

    The row and the column of a segment whose `std_error` is null are null.
    """
    pooled_error = np.sqrt(pooled_variance(trial, influence, people))
    errors = np.array([std_error, np.where(np.isnan(std_error), np.nan, pooled_error)])
    for at, matrices in correlations(trial, [influence], [with_arms_pooled(influence, people)]):
        own, pooled = matrices * errors[:, at, None] * errors[:, None, at]
        np.fill_diagonal(own, errors[:, at].max(axis=0) ** 2)
        yield Between(at, own, pooled)
