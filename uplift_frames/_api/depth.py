"""The effect in a slice of the ranking."""

from collections.abc import Sequence
from typing import Literal, Unpack

import numpy as np

from uplift_frames._api.method import method
from uplift_frames._core.arrays import Floats
from uplift_frames._core.cuts import even_shares
from uplift_frames._core.estimands.gains import Contrast
from uplift_frames._core.tables.bins import Bins
from uplift_frames._core.tables.top import Top
from uplift_frames._errors import UpliftError, listed, shown
from uplift_frames._request import arguments as valid
from uplift_frames._request.keywords import StudyArguments
from uplift_frames._request.question import Question
from uplift_frames._request.study import Study, make_study

_NEEDS_NO_SCORE = " For the effect on everyone, call policy(), which needs no score."


@method
def at_k(
    k: float | Sequence[float] | None = None,
    *,
    n: float | Sequence[float] | None = None,
    strategy: Literal["overall", "by_group"] = "overall",
    interval: Literal["auto", "wald", "newcombe"] = "auto",
    relative: bool = False,
    **study: Unpack[StudyArguments],
) -> Question:
    """The effect of treatment among the people ranked highest.

    Args:
        k: A share in (0, 1], or a list of them. `k=1` is everyone.
        n: A number of rows, or a list of them, in place of `k`.
        strategy: "overall" takes one top from all rows. "by_group" takes each arm's own top,
            with `n` rows from each.
        interval: "auto" is a score interval, such as Newcombe's, where a binary outcome is rare in
            the slice or the outcome is like spend, and otherwise Wald's.
        relative: Give the interval, `overall` and the advantage as `mean_treated / mean_control
            - 1`. They are null where a mean is not above 0.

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
    everyone = k is not None and n is None and set(valid.shares(k)) == {1}
    checked = make_study(study, if_no_score=_NEEDS_NO_SCORE * everyone, ratios=True)
    valid.choice("strategy", strategy, "overall", "by_group")
    _check_interval(interval, checked)
    if (k is None) == (n is None):
        raise UpliftError("Give either k, a share such as 0.2, or n, a number of rows.")
    depths = valid.shares(k) if n is None else _sizes(n, checked)
    if by_group := strategy == "by_group":
        checked.require_arms("strategy='by_group'")
    contrast = _contrast(relative, checked)
    if relative and interval == "newcombe":
        raise UpliftError(
            "interval='newcombe' is for a difference; leave it out with relative=True."
        )
    return Question(checked, Top(np.array(depths), n is None, by_group, interval, contrast))


@method
def bins(
    bins: int | Sequence[float] = 10, *, relative: bool = False, **study: Unpack[StudyArguments]
) -> Question:
    """The effect of treatment in each of several slices of the ranking.

    Args:
        bins: How many equal slices, or their edges as rising shares, such as `[0, 0.05, 0.2, 1]`.
            Bin 1 holds the highest scores.
        relative: Give the interval as `mean_treated / mean_control - 1`.

    Returns:
        `model, bin, share_from, share_to, score_min, score_max, n, n_treated, n_control,
        mean_treated, mean_control, predicted, estimate, std_error, conf_low, conf_high`.
        `predicted` is the mean score. A bin that lacks an arm has a null estimate.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.bins(4)["share_to"].to_list()
        [0.25, 0.5, 0.75, 1.0]
    """
    checked = make_study(study, ratios=True)
    return Question(checked, Bins(_edges(bins), _contrast(relative, checked)))


def _edges(bins: object) -> Floats:
    if not isinstance(bins, list | tuple) and np.ndim(bins) == 0:  # type: ignore[arg-type]
        return even_shares(valid.count("bins", bins, valid.MOST_BINS))
    edges = np.array([valid.number("An edge in bins", each) for each in valid.as_list(bins)])
    if not 2 <= len(edges) <= valid.MOST_BINS + 1:
        raise UpliftError(
            f"bins takes from 2 to {valid.MOST_BINS + 1:,} edges, not {len(edges):,}."
        )
    if edges[0] < 0 or edges[-1] > 1 or (np.diff(edges) <= 0).any():
        raise UpliftError(
            "The edges in bins are shares that rise from 0 to 1, such as [0, 0.05, 0.2, 1]; not "
            f"{listed([f'{edge:g}' for edge in edges])}."
        )
    return edges


def _contrast(relative: object, study: Study) -> Contrast:
    if not isinstance(relative, bool | np.bool_):
        raise UpliftError(f"relative must be True or False, not {shown(relative)}.")
    if relative:
        study.require_arms("relative=True")
    return Contrast(bool(relative))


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
    if interval == "newcombe":
        study.require_arms("interval='newcombe'")
    if interval == "newcombe" and "ratio" in study.forms:
        raise UpliftError("interval='newcombe' is for a binary outcome, not a Ratio; use 'wald'.")
    for role in ("weight", "propensity", "cluster", "adjust", "fold"):
        if interval == "newcombe" and study.has(role):
            raise UpliftError(
                f"interval='newcombe' is for plain counts and cannot allow for {role}=; "
                "use interval='wald'."
            )
