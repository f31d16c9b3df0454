"""The guards that need no ranking. The executor runs them once, for every method."""

from uplift_frames._core.data import TrialData
from uplift_frames._core.guards.costs import warn_of_uneven_costs


def guard_trial(data: TrialData) -> None:
    warn_of_uneven_costs(data)
