"""Who the model picks."""

from typing import Unpack

from uplift_frames._api.method import method
from uplift_frames._core.tables.profile import Profile
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.keywords import NamedColumns, StudyArguments
from uplift_frames._request.question import Question
from uplift_frames._request.study import make_study


@method
def profile(columns: NamedColumns, k: float = 0.2, **study: Unpack[StudyArguments]) -> Question:
    """Who is in the top of the ranking, and whether the arms are alike there.

    It reads the score and the treatment, and no outcome. It gives no intervals, so `level` and
    `adjust` are refused.

    Args:
        columns: A column, list or dict. Numbers and booleans give one row, whose means leave out
            nulls. Text gives a row for each category, 50 at most, whose means are shares; its
            nulls are a category with a null `label`.
        k: The share at the top, below 1.

    Returns:
        `model, share, column, label, top, rest, standardized, imbalance`. `standardized` is
        `top - rest` over the column's standard deviation in the segment. `imbalance` is treated
        less control inside the top, on the same scale and weighted by any `propensity`; it should
        be near 0. Both are null for a column that does not vary.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> who = df.uplift.profile("segment")
        >>> [(label, round(top, 2)) for label, top in who.select("label", "top").rows()]
        [('lapsed', 0.36), ('loyal', 0.16), ('new', 0.47)]
    """
    checked = make_study(study, outcome=None, profile=columns)
    checked.refuse("profile", "it reads no outcome to adjust", "adjust")
    if study.get("level") is not None:
        raise UpliftError("profile does not take level=: it gives no intervals. Pass level=None.")
    if not checked.has("profile"):
        raise UpliftError("profile needs a column to describe, or a list of them.")
    (share,) = valid.shares(valid.number("k", k))
    if share == 1:
        raise UpliftError("profile sets the top against the rest, and k=1 leaves none; lower k.")
    return Question(checked, Profile(share))
