"""Uplift metrics as functions from arrays to a float, for tuning loops.

They suit scikit-learn's `make_scorer`, Optuna and LightGBM's early stopping. Higher is better.
Each equals the `estimate` of the frame method of the same name, and makes the same data checks at
a stricter significance level, since it may run thousands of times. A null estimate is NaN, with a
warning. Arrays, lists and Series are matched by position, not by index.
"""

import re
from typing import Any, Literal

from numpy.typing import ArrayLike

from uplift_frames._errors import UpliftError, warn
from uplift_frames._methods.at_k import at_k as _at_k
from uplift_frames._methods.qini import auuc as _auuc
from uplift_frames._methods.qini import qini as _qini
from uplift_frames._run.arrays import answer_arrays, columns_from, question_for
from uplift_frames._run.method import Method
from uplift_frames._study.arguments import as_list
from uplift_frames._trial.trial import REPEATED_CHECKS

__all__ = ["at_k", "auuc", "qini"]

_TOP_SHARE = 0.2
_OF_FRAMES = re.compile(r"\b(missing|control|treated|strata|propensity|cluster|outcome)=")
"""The arguments that a shared message may offer, and that these functions do not take."""


def qini(
    y_true: ArrayLike,
    score: ArrayLike,
    treatment: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    ratio: Literal["prefix", "global"] = "prefix",
    normalize: Literal["per_person", "none", "final", "perfect"] = "per_person",
    biased: Literal["null", "keep"] = "null",
) -> float:
    """The Qini coefficient: the area between the Qini curve and its diagonal.

    Args:
        y_true: The outcome, which is binary or any finite number.
        score: The predicted uplift. The highest score ranks first.
        treatment: The arm: 1 or true for the treated, and 0 or false for the control group.
        sample_weight: Sampling weights.
        ratio, normalize: As in the frame's `qini`.
        biased: "null" gives NaN where a check finds bias, as it may on a model's training rows.
            "keep" gives the number, with the warning.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> found = uplift_frames.metrics.qini(df["outcome"], df["score"], df["treatment"])
        >>> found == df.uplift.qini()["estimate"].item()
        True
    """
    arrays = (y_true, score, treatment, sample_weight)
    return _estimate(_qini, *arrays, ratio=ratio, normalize=normalize, biased=biased)


def auuc(
    y_true: ArrayLike,
    score: ArrayLike,
    treatment: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    normalize: Literal["per_person", "none", "final", "perfect"] = "per_person",
    biased: Literal["null", "keep"] = "null",
) -> float:
    """The area under the uplift curve (AUUC), less the area under its diagonal.

    Args:
        y_true, score, treatment, sample_weight, biased: As in `metrics.qini`.
        normalize: As in the frame's `auuc`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> uplift_frames.metrics.auuc(df["outcome"], df["score"], df["treatment"]) > 0
        True
    """
    arrays = (y_true, score, treatment, sample_weight)
    return _estimate(_auuc, *arrays, normalize=normalize, biased=biased)


def at_k(
    y_true: ArrayLike,
    score: ArrayLike,
    treatment: ArrayLike,
    k: float | None = _TOP_SHARE,
    *,
    n: float | None = None,
    sample_weight: ArrayLike | None = None,
    strategy: Literal["overall", "by_group"] = "overall",
    relative: bool = False,
    biased: Literal["null", "keep"] = "null",
) -> float:
    """The treatment effect among the people ranked highest (uplift@k).

    Args:
        y_true, score, treatment, sample_weight, biased: As in `metrics.qini`.
        k: A share in (0, 1].
        n: A number of rows, in place of `k`.
        strategy, relative: As in the frame's `at_k`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> arrays = df["outcome"], df["score"], df["treatment"]
        >>> uplift_frames.metrics.at_k(*arrays, k=0.1) > uplift_frames.metrics.at_k(*arrays, k=1)
        True
    """
    if len(as_list(k)) > 1 or len(as_list(n)) > 1:
        raise UpliftError("metrics.at_k gives one number, so it takes one k or one n.")
    if n is not None and k is _TOP_SHARE:  # by identity, so that k=0.2 beside n is refused
        k = None
    arrays = (y_true, score, treatment, sample_weight)
    return _estimate(_at_k, *arrays, k=k, n=n, strategy=strategy, relative=relative, biased=biased)


def _estimate(
    method: Method[...],
    y_true: ArrayLike,
    score: ArrayLike,
    treatment: ArrayLike,
    sample_weight: ArrayLike | None,
    **options: Any,
) -> float:
    arrays = {"y_true": y_true, "score": score, "treatment": treatment}
    if sample_weight is not None:
        arrays["sample_weight"], options["weight"] = sample_weight, "sample_weight"
    question = question_for(method, REPEATED_CHECKS, outcome="y_true", **options)
    try:
        found = answer_arrays(columns_from(arrays), question)
    except UpliftError as error:
        raise UpliftError(_pointing_to_frames(str(error), method)) from None
    warn(_pointing_to_frames(message, method) for message in found.warnings)
    return float(found.parts[0]["estimate"][0])


def _pointing_to_frames(message: str, method: Method[...]) -> str:
    if not _OF_FRAMES.search(message):
        return message
    return f"{message} Such arguments need a frame: df.uplift.{method.__name__}(...)."
