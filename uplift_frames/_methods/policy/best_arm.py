"""`vs_best_arm`: a rule's gain over giving everybody the best single arm.

That is the least of its gains over each arm. The least of several noisy numbers is too low, so
the estimate is corrected for that winner's curse. The rule beats the best arm only if it beats
each, so the lowest of the lower bounds holds as it is. The upper bounds must all hold at once, and
take Bonferroni's correction.
"""

from collections.abc import Sequence

import numpy as np

from uplift_frames._core.arrays import Table, null_unless
from uplift_frames._core.draws import normal_draws, optimism_of_peak
from uplift_frames._core.intervals import critical
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import Measurement
from uplift_frames._methods.policy.strata import Strata
from uplift_frames._trial.trial import Trial


def over_best_arm(
    trial: Trial,
    strata: Strata,
    measured: Measurement,
    places: Sequence[int],
    intervals: Intervals | None,
) -> Table:
    """`places` index the gains over each arm in `measured`. With no level, nothing is corrected.

    An arm that a segment does not have is no alternative there. Arrays are [arm, segment].
    """
    gains = np.array([measured.estimates[place].value for place in places]) + 0.0
    rows = [strata.sums(strata.layout.own == arm)["rows_t"] for arm in strata.layout.arms]
    present = np.array(rows) > 0
    known = np.asarray((np.isfinite(gains) | ~present).all(axis=0) & present.any(axis=0))
    if intervals is None or trial.level is None:
        return {"estimate": null_unless(known, np.where(present, gains, np.inf).min(axis=0))}
    each = [intervals.of(place) for place in places]
    error, low, high = (
        np.array([t[n] for t in each]) for n in ("std_error", "conf_low", "conf_high")
    )
    for count in np.unique(present.sum(axis=0)[known]).tolist():
        level, dof = 1 - (1 - trial.level) / count, intervals.covariance.dof
        wider = gains + (high - gains) * critical(level, dof) / critical(trial.level, dof)
        high = np.where(present.sum(axis=0) == count, wider, high)
    gains, low, high = (np.where(present, values, np.inf) for values in (gains, low, high))

    estimate, covariance = gains.min(axis=0), intervals.covariance.matrix[np.ix_(places, places)]
    for segment in np.flatnonzero(known & (present.sum(axis=0) > 1)):
        arms = np.flatnonzero(present[:, segment])
        if np.isfinite(own := covariance[:, :, segment][np.ix_(arms, arms)]).all():
            estimate[segment] += optimism_of_peak(normal_draws(own), -gains[arms, segment])
    table = {
        "estimate": np.fmin(estimate, high.min(axis=0)),
        "std_error": error[gains.argmin(axis=0), np.arange(trial.segments)],
        "conf_low": low.min(axis=0),
        "conf_high": high.min(axis=0),
    }
    return {name: null_unless(known, values) for name, values in table.items()}
