"""Whether the scores and the data can be taken at face value."""

from typing import Unpack

from uplift_frames._api.method import method
from uplift_frames._core.tables.calibration import calibration_tables
from uplift_frames._core.tables.checks import check_tables
from uplift_frames._core.tables.columns import INTERVAL
from uplift_frames._hosts.dispatch import Frame, ask
from uplift_frames._question import Needs, Question
from uplift_frames._study import StudyArguments, make_study


@method
def calibration(frame: Frame, **study: Unpack[StudyArguments]) -> Frame:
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
    checked = make_study(study)
    question = Question(
        checked,
        ("model", "term", *INTERVAL),
        Needs(checked.level is not None, ranking=False),
        lambda evidence: [
            table
            for model in range(len(checked.models))
            for table in calibration_tables(evidence, model, checked.level)
        ],
    )
    return ask(frame, question)


@method
def check(frame: Frame, **study: Unpack[StudyArguments]) -> Frame:
    """Whether these data can support a conclusion.

    Returns:
        `model, check, status, value, detail`. `status` is "ok" or "warn", and `detail` is one
        sentence with the remedy. The checks are `responders`, `treated_share_drift`, `ties`,
        `outcome_concentration`, `detectable_effect` (unless `level` is None) and, with their
        arguments, `clusters` and `propensity`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.check()["status"].unique().to_list()
        ['ok']
    """
    checked = make_study(study)
    question = Question(
        checked,
        ("model", "check", "status", "value", "detail"),
        Needs(checked.level is not None, counts=("hits_t", "hits_c")),
        lambda evidence: check_tables(evidence, checked.level),
    )
    return ask(frame, question)
