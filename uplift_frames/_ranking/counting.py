"""Sums in strata, which need no sort."""

from collections.abc import Sequence

from uplift_frames._core.arrays import Floats
from uplift_frames._core.sums import Term
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial

STRATUM = Slot("stratum", 0, "stratum")


def sums_by_stratum(trial: Trial, count: int, terms: Sequence[Term]) -> dict[Term, Floats]:
    """Each term's sum in every segment's `count` strata, which the rows' `STRATUM` numbers."""
    return trial.rows.sum_by_number(STRATUM.key, count, terms, trial.design, len(trial.segments))
