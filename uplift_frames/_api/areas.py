"""One number for the whole ranking."""

from typing import Literal, Unpack

from uplift_frames._api.curves import qini_gain
from uplift_frames._api.method import method
from uplift_frames._core.tables.areas import Area
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.keywords import StudyArguments
from uplift_frames._request.question import Question
from uplift_frames._request.study import make_study


@method
def qini(
    *,
    ratio: Literal["prefix", "global"] = "prefix",
    normalize: Literal["per_person", "none", "final", "perfect"] = "per_person",
    **study: Unpack[StudyArguments],
) -> Question:
    """The area between the Qini curve and its diagonal. Above 0 beats random targeting.

    Args:
        ratio: Scale the controls by the treated-to-control ratio of the "prefix" above each
            cut, or by the "global" one.
        normalize: Divide by the number treated ("per_person"), by nothing ("none"), by the size
            of the curve's last point ("final"), or by the area of a ranking that knows the
            outcomes ("perfect", for binary outcomes, as scikit-uplift does).

    Returns:
        `model, n, estimate, std_error, conf_low, conf_high, p_value, metric, normalize`. The
        p-value is two-sided, against random targeting.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.qini()["conf_low"].item() > 0
        True
    """
    return _question(study, Area(qini_gain(ratio), normalize))


@method
def auuc(
    *,
    normalize: Literal["per_person", "none", "final", "perfect"] = "per_person",
    **study: Unpack[StudyArguments],
) -> Question:
    """The area between the uplift curve and its diagonal.

    Args:
        normalize: As in `qini`, but "per_person" divides by the number of people.

    Returns:
        The columns of `qini`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.auuc(by="segment")["segment"].to_list()
        ['lapsed', 'loyal', 'new']
    """
    return _question(study, Area("uplift", normalize))


@method
def autoc(**study: Unpack[StudyArguments]) -> Question:
    """The area under the targeting operator characteristic: uplift@k less the overall effect.

    It weighs the very top of the ranking most. With few responders its interval is too narrow,
    so prefer `qini` unless only a small group is expected to benefit.

    Returns:
        The columns of `qini`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.autoc()["metric"].item()
        'autoc'
    """
    return _question(study, Area("autoc"))


def _question(arguments: StudyArguments, area: Area) -> Question:
    study = make_study(arguments)
    valid.choice("normalize", area.normalize, "per_person", "none", "final", "perfect")
    if area.normalize == "perfect":
        study.require_arms("normalize='perfect'")
    if area.normalize == "perfect" and study.has("adjust"):
        raise UpliftError(
            "normalize='perfect' needs a binary outcome, and adjust= makes it continuous. "
            "Leave out one of the two."
        )
    return Question(study, area)
