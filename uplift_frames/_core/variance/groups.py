"""From a measurement by groups to what the tests in `heterogeneity.py` need to know of each."""

from collections.abc import Iterator

import numpy as np

from uplift_frames._core.arrays import Floats, over
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands.gains import rounding_noise
from uplift_frames._core.measure import Measurement
from uplift_frames._core.sums import Sums, spend_term
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.between import correlations
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.heterogeneity import Groups
from uplift_frames._core.variance.influence import Influence
from uplift_frames._core.variance.pooled import effective_sizes, pooled_variance, with_arms_pooled

_LEAST_ERROR = 1e-100


def groups_of(
    data: TrialData, measured: Measurement, intervals: Intervals
) -> Iterator[tuple[slice, Groups]]:
    """For each `by` segment: its stretch of the estimates, one for each of its groups."""
    tally, (estimate,) = measured.tally, measured.estimates
    slices, influence = estimate.people.slices, estimate.influence()
    people = slices[0].treated.sums if slices else tally.total
    treated, control = effective_sizes(people)
    # Groups whose outcome never varies must not differ by rounding alone.
    least = np.fmax(100 * rounding_noise(tally.total), _LEAST_ERROR) ** 2
    pooled = pooled_variance(data, influence, people)
    # Where neither arm varies, as when nobody responded, only the group's own limits show noise.
    own = intervals.of()
    implied = ((own["conf_high"] - own["conf_low"]) / (2 * intervals.multiplier())) ** 2
    variance = np.where(pooled > least, own["std_error"] ** 2, implied)
    head_count = Influence(tally, estimate.segment, {"N": np.ones(data.segments)})
    freedom = _freedom(data, np.minimum(treated, control), head_count)
    # The effective sizes of a ratio count only those with a denominator.
    counted = people["rows"] if data.design.ratio else treated + control
    vectors = (
        estimate.value,
        tally.total["N"],
        np.maximum(variance, least),
        np.maximum(pooled, least),
        treated + control,
        1 / treated + 1 / control,
        np.minimum(counted * _event_rate(tally, people), treated + control) * (pooled > least),
        np.minimum(freedom, intervals.freedom()).clip(min=1),
    )
    related = [influence], [with_arms_pooled(influence, people)], [head_count]
    for at, matrices in correlations(data, *related):
        yield at, Groups._make([*(each[at] for each in vectors), matrices[:2], matrices[2]])


def _freedom(data: TrialData, smaller_arm: Floats, head_count: Influence) -> Floats:
    """That of an even trial with two such arms. Unequal clusters count by Kish's effective size."""
    evenness: Floats | float = 1.0
    if data.design.clustered:
        clusters, in_smaller_arm = data.clusters
        squared_sizes = data.products([data.in_rows(head_count)])[0, 0]
        evenness = over(head_count.tally.total["N"] ** 2, squared_sizes * clusters)
        smaller_arm = np.minimum(smaller_arm, in_smaller_arm)
    return (smaller_arm - 1) * (1 if data.design.effects else 2) * evenness


def _event_rate(tally: Tally, people: Sums) -> Floats:
    """The share who give the rarer answer or, of spend, who in effect buy. Otherwise 1."""
    design, spend = tally.design, tally.distribution.is_spend(np.arange(tally.segments))

    def mean(*factors: str) -> Floats:
        treated, control = (people.term(spend_term(design, arm, 1, *factors)) for arm in "tc")
        return over(treated + control, people["T"] + people["C"])

    if design.binary:
        return np.minimum(mean("y"), 1 - mean("y"))
    if not spend.any():
        return np.ones(tally.segments)
    return np.where(spend, over(mean("y") ** 2, mean("y", "y")), 1.0)  # Kish's
