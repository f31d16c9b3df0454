"""The confidence interval of a sum of means that are not those of one slice, as in `allocate`."""

from collections.abc import Sequence

import numpy as np

from uplift_frames._core.arrays import Floats, Index, Table, null_unless
from uplift_frames._core.intervals import FEW_EVENTS, critical, wald
from uplift_frames._core.score_intervals import Mean, events_in, score_distances
from uplift_frames._inference.covariance import Covariance
from uplift_frames._inference.intervals import warn_of_lost_errors
from uplift_frames._inference.small_samples import allowance_of_means
from uplift_frames._trial.trial import Trial


def interval_of_means(
    trial: Trial, segment: Index, value: Floats, errors: Covariance, means: Sequence[Mean]
) -> Table:
    """Score limits where a slice would take them, and otherwise Wald's, allowing for small arms."""
    assert trial.level is not None
    error = null_unless(np.isfinite(value), errors.std_error())
    warn_of_lost_errors(trial, segment, value, error)
    widened, degrees = allowance_of_means(trial, segment, means).widened(error, errors.dof)
    z = critical(trial.level, degrees)
    columns = wald(value, widened, z) | {"std_error": error}

    sparse = trial.distribution.is_sparse(trial.design, segment)
    scored = trial.distribution.is_zero_inflated(segment)
    for mean in means if sparse.any() else ():
        scored |= sparse & (mean.sums[mean.arm.upper()] > 0) & (events_in(mean) < FEW_EVENTS)
    if scored.any():
        down, up = score_distances(means, widened, z)
        columns["conf_low"] = np.where(scored, value - down, columns["conf_low"])
        columns["conf_high"] = np.where(scored, value + up, columns["conf_high"])
    return columns
