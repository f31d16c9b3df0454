"""How the effect builds up along the ranking."""

from typing import Literal, Unpack

from uplift_frames._api.method import method
from uplift_frames._core.estimands.gains import Gain
from uplift_frames._core.tables.curves import Curve
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.keywords import StudyArguments
from uplift_frames._request.question import Question
from uplift_frames._request.study import make_study


@method
def curve(
    kind: Literal["uplift", "qini", "rate"] = "uplift",
    *,
    ratio: Literal["prefix", "global"] = "prefix",
    normalize: Literal["none", "per_person", "final"] = "none",
    points: int | None = None,
    band: Literal["pointwise", "simultaneous"] = "pointwise",
    **study: Unpack[StudyArguments],
) -> Question:
    """The gain from treating the top of the ranking, at every depth.

    Args:
        kind: "uplift" counts the extra outcome had everyone above the cut been treated, "qini"
            the extra outcome among those who were, and "rate" is uplift@k at every depth.
        ratio: For Qini, scale the controls by the treated-to-control ratio of the "prefix"
            above the cut, or by the "global" one.
        normalize: "none", "per_person", or "final" to divide by the size of the last point.
        points: Give the origin and this many even shares, in place of every distinct score.
        band: "simultaneous" bounds hold at all points together. It needs `points`.

    Returns:
        `model, share, n, threshold, n_treated, n_control, mean_treated, mean_control, estimate,
        std_error, conf_low, conf_high, random, identified, kind, normalize`. `random` is what
        random targeting expects. While an arm is still empty, `identified` is false, the bounds
        are null and `estimate` takes that arm's mean as 0 (for "rate" it is null).

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.curve("qini", points=4)["n"].to_list()
        [0.0, 5000.0, 10000.0, 15000.0, 20000.0]
    """
    checked = make_study(study)
    valid.choice("kind", kind, "uplift", "qini", "rate")
    valid.choice("normalize", normalize, "none", "per_person", "final")
    valid.choice("band", band, "pointwise", "simultaneous")
    qini, simultaneous = qini_gain(ratio), band == "simultaneous"
    if ratio != "prefix" and kind != "qini":
        raise UpliftError(
            f"ratio={ratio!r} belongs to the Qini curve; pass kind='qini' or leave it out."
        )
    if kind == "rate" and normalize != "none":
        raise UpliftError(
            f"The rate curve is per person already; leave out normalize={normalize!r}."
        )
    if simultaneous and (points is None or checked.level is None):
        needed = "points=, such as points=100" if points is None else "a level, not level=None"
        raise UpliftError(f"band='simultaneous' needs {needed}.")
    if points is not None:
        most = valid.MOST_JOINT_POINTS if simultaneous else valid.MOST_POINTS
        points = valid.count("points", points, most, " with a simultaneous band" * simultaneous)

    gain: Gain | None = qini if kind == "qini" else "uplift" if kind == "uplift" else None
    return Question(checked, Curve(gain, normalize, points, simultaneous))


def qini_gain(ratio: str) -> Gain:
    valid.choice("ratio", ratio, "prefix", "global")
    return "qini" if ratio == "prefix" else "qini_global"
