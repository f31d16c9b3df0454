"""Models side by side."""

from collections.abc import Hashable, Sequence
from typing import Literal, Unpack

import numpy as np

from uplift_frames._api.method import method
from uplift_frames._core.tables.areas import Area
from uplift_frames._core.tables.calibration import SquaredError
from uplift_frames._core.tables.comparison import Comparison, pairs_of
from uplift_frames._core.tables.summary import Summary
from uplift_frames._core.tables.top import Top
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.keywords import StudyArguments
from uplift_frames._request.question import Question
from uplift_frames._request.study import make_study

_METRICS: dict[str, Area | SquaredError] = {
    "qini": Area("qini"),
    "auuc": Area("uplift"),
    "autoc": Area("autoc"),
    "mse": SquaredError(),
}


@method
def compare(
    metric: Literal["qini", "auuc", "autoc", "at_k", "mse"] = "qini",
    *,
    k: float | Sequence[float] | None = None,
    reference: Hashable | None = None,
    **study: Unpack[StudyArguments],
) -> Question:
    """Paired differences between models: `model` minus `reference`, per person.

    Both are measured on the same rows, so this is sharper than comparing two intervals.

    Args:
        metric: "qini", "auuc", "autoc", "at_k", or "mse": the scores' mean squared error as
            predictions of the effect, for which below 0 is better.
        k: For "at_k", a share or a list of them.
        reference: The name of one of the models. Without it, each model is set against every
            earlier one.

    Returns:
        `model, reference, estimate, std_error, conf_low, conf_high, p_value, p_adjusted, metric,
        share`. `p_adjusted` is Holm's adjustment over the rows of a segment.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> gap = df.uplift.compare(score=["score", "weak_score"])
        >>> gap["model"].item(), gap["conf_high"].item() < 0
        ('weak_score', True)
    """
    checked = make_study(study)
    valid.choice("metric", metric, *_METRICS, "at_k")
    if len(checked.models) < 2:
        raise UpliftError("compare needs two models or more; pass score= a list of columns.")
    base = None if reference is None else checked.model_number("reference", reference)
    if (metric == "at_k") == (k is None):
        raise UpliftError("metric='at_k' and k= go together: pass both, or neither.")
    pairs = pairs_of(len(checked.models), base)
    measured = _METRICS.get(metric) or Top(np.array(valid.shares(k)))
    return Question(checked, Comparison(measured, pairs))


@method
def summary(k: float = 0.2, **study: Unpack[StudyArguments]) -> Question:
    """One row per model, best Qini first, with a verdict in plain words.

    Args:
        k: The share at which uplift@k is reported.

    Returns:
        `model, qini, qini_low, qini_high, p_value, share, at_k, at_k_low, at_k_high, overall,
        behind_best, p_behind_best, slope, verdict`. `behind_best` is the best Qini less this one.
        Its p-value is adjusted over all pairs, since the best was picked from the same data.
        `slope` is from `calibration`, and null for a constant or infinite score. The verdict
        against random allows for the number of models, so it can disagree with `p_value` and
        `qini_low`, which are each model's own. `choose` shows how much of the winner is luck.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.summary(score=["weak_score", "score"])["verdict"].to_list()
        ['better than random; has the highest Qini', 'better than random; behind the best']
    """
    checked, top = make_study(study), Top(np.array(valid.shares(valid.number("k", k))))
    return Question(checked, Summary(top, len(checked.models)))
