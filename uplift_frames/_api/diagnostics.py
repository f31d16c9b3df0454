"""Whether the scores and the data can be taken at face value."""

from typing import Unpack

from uplift_frames._api.method import method
from uplift_frames._core.tables.calibration import Calibration
from uplift_frames._core.tables.checks import Checks
from uplift_frames._request.keywords import StudyArguments
from uplift_frames._request.question import Question
from uplift_frames._request.study import make_study


@method
def calibration(**study: Unpack[StudyArguments]) -> Question:
    """Whether scores are right as effect sizes. Curves and areas see only their order.

    Returns:
        `model, term, estimate, std_error, conf_low, conf_high`, with two terms. `slope` is the
        rise in the effect per unit of score: 1 is calibrated, and below 1 the scores are too
        spread out. `bias` is the mean score less the overall effect.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.calibration()["term"].to_list()
        ['slope', 'bias']
    """
    return Question(make_study(study), Calibration())


@method
def check(**study: Unpack[StudyArguments]) -> Question:
    """Whether these data can support a conclusion.

    Returns:
        `model, check, status, value, detail`. `status` is "ok" or "warn", and `detail` is one
        sentence with the remedy. The checks are `responders`, `treated_share_drift`, `ties`,
        `outcome_concentration`, `detectable_effect` (unless `level` is None) and, with their
        arguments, `clusters` and `propensity`; the last is `overlap`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.check()["status"].unique().to_list()
        ['ok']
    """
    return Question(make_study(study), Checks())
