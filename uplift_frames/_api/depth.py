"""The effect in a slice of the ranking."""

from collections.abc import Sequence
from typing import Literal, Unpack

import numpy as np

from uplift_frames._api.method import method
from uplift_frames._core.tables.bins import Bins
from uplift_frames._core.tables.top import Top
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.question import Question
from uplift_frames._request.study import Study, StudyArguments, make_study


@method
def at_k(
    k: float | Sequence[float] | None = None,
    *,
    n: float | Sequence[float] | None = None,
    strategy: Literal["overall", "by_group"] = "overall",
    interval: Literal["auto", "wald", "newcombe"] = "auto",
    **study: Unpack[StudyArguments],
) -> Question:
    """The effect of treatment among the people ranked highest.

    Args:
        k: A share in (0, 1], or a list of them. `k=1` is everyone.
        n: A number of rows, or a list of them, in place of `k`.
        strategy: "overall" takes one top from all rows. "by_group" takes each arm's own top,
            with `n` rows from each.
        interval: "auto" is Newcombe's interval where a binary outcome is rare in the slice, and
            otherwise Wald's.

    Returns:
        `model, share, n, threshold, n_treated, n_control, mean_treated, mean_control, estimate,
        std_error, conf_low, conf_high, overall, advantage, advantage_low, advantage_high,
        strategy`. `advantage` is `estimate - overall`: what the ranking adds. `threshold` is the
        lowest score reached, or null where filtering by it would select other people.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> top = df.uplift.at_k(0.2)
        >>> top["n"].item(), top["advantage_low"].item() > 0
        (4000.0, True)
    """
    checked = make_study(study)
    valid.choice("strategy", strategy, "overall", "by_group")
    _check_interval(interval, checked)
    if (k is None) == (n is None):
        raise UpliftError("Give either k, a share such as 0.2, or n, a number of rows.")
    depths = valid.shares(k) if n is None else _sizes(n, checked)
    return Question(checked, Top(np.array(depths), n is None, strategy == "by_group", interval))


@method
def bins(bins: int = 10, **study: Unpack[StudyArguments]) -> Question:
    """The effect of treatment in each of several equal slices of the ranking.

    Args:
        bins: How many slices. Bin 1 holds the highest scores.

    Returns:
        `model, bin, share_from, share_to, score_min, score_max, n, n_treated, n_control,
        mean_treated, mean_control, predicted, estimate, std_error, conf_low, conf_high`.
        `predicted` is the mean score. A bin that lacks an arm has a null estimate.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.bins(4)["share_to"].to_list()
        [0.25, 0.5, 0.75, 1.0]
    """
    return Question(make_study(study), Bins(valid.count("bins", bins, valid.MOST_BINS)))


def _sizes(n: object, study: Study) -> list[float]:
    sizes = [valid.amount("n", each, positive=True) for each in valid.several("n", n)]
    for size in sizes:
        if size != int(size) and not study.has("weight"):
            raise UpliftError(f"n is a whole number of rows, not {size:g}. For a share, pass k=.")
    return sizes


def _check_interval(interval: str, study: Study) -> None:
    valid.choice("interval", interval, "auto", "wald", "newcombe")
    if interval != "auto" and study.level is None:
        raise UpliftError(f"interval={interval!r} needs a level, not level=None.")
    for role in ("weight", "propensity", "cluster", "adjust"):
        if interval == "newcombe" and study.has(role):
            raise UpliftError(
                f"interval='newcombe' is for plain counts and cannot allow for {role}=; "
                "use interval='wald'."
            )
