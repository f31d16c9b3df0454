"""A scikit-learn scorer that finds each fold's treatment by its pandas index."""

import inspect
from collections.abc import Callable
from typing import Any

import pandas as pd
from numpy.typing import ArrayLike

from uplift_frames._errors import UpliftError, counted, listed, nearest, shown
from uplift_frames.compat._sklift_curves import qini_auc_score, uplift_at_k, uplift_auc_score
from uplift_frames.compat._sklift_tables import weighted_average_uplift

_METRICS: dict[str, Callable[..., float]] = {
    "uplift_auc_score": uplift_auc_score,
    "qini_auc_score": qini_auc_score,
    "uplift_at_k": uplift_at_k,
    "weighted_average_uplift": weighted_average_uplift,
}


def make_uplift_scorer(
    metric_name: str, treatment: "pd.Series[Any]", **kwargs: Any
) -> Callable[..., float]:
    """A `scoring=` argument for `GridSearchCV`, `cross_validate` and the like. Needs scikit-learn.

    Args:
        metric_name: "uplift_auc_score", "qini_auc_score", "uplift_at_k" or
            "weighted_average_uplift".
        treatment: The arm of every row. The search's `y` must be a Series with the same labels.
        **kwargs: Options of the metric, such as `strategy`, or of `sklearn.metrics.make_scorer`.
    """
    try:
        from sklearn import metrics  # type: ignore[import-untyped, import-not-found, unused-ignore]
    except ImportError as error:
        raise ImportError("make_uplift_scorer needs scikit-learn; install it first.") from error

    # A search turns a scorer's error into NaN scores, so whatever can be checked now is.
    if metric_name not in (names := list(_METRICS)):
        raise UpliftError(
            f"metric_name must be one of {listed(names)}, not {shown(metric_name)}."
            + nearest(metric_name, names)
        )
    if not isinstance(treatment, pd.Series):
        raise TypeError(
            f"treatment must be a pandas Series indexed like y, not {type(treatment).__name__}."
        )
    if repeats := int(treatment.index.duplicated().sum()):
        raise UpliftError(
            f"The index of treatment has {counted(repeats, 'repeated label')}, so it cannot "
            "identify a fold's rows. Apply reset_index(drop=True) to X, y and treatment."
        )
    metric = _METRICS[metric_name]
    for_sklearn = inspect.signature(metrics.make_scorer).parameters
    options = {name: value for name, value in kwargs.items() if name not in for_sklearn}
    try:
        inspect.signature(metric).bind("y_true", "uplift", "treatment", **options)
    except TypeError as error:
        raise TypeError(f"The options do not fit {metric_name}: {error}.") from None
    # Metadata routing takes these names for the scorer's own, so "treatment" must not be one.
    scorer: Callable[..., float] = metrics.make_scorer(
        _score_fold, uplift_metric=metric, arm_of_each_label=treatment, **kwargs
    )
    return scorer


def _score_fold(
    y_true: object,
    uplift: ArrayLike,
    uplift_metric: Callable[..., float],
    arm_of_each_label: "pd.Series[Any]",
    **options: Any,
) -> float:
    if not isinstance(y_true, pd.Series | pd.DataFrame):
        raise TypeError(
            f"y must be a pandas Series with the index of treatment, not {type(y_true).__name__}."
        )
    rows = arm_of_each_label.index.get_indexer(y_true.index)
    if unknown := int((rows < 0).sum()):
        raise UpliftError(
            f"The index of treatment lacks {counted(unknown, 'label')} of y. Index both alike."
        )
    return uplift_metric(y_true, uplift, arm_of_each_label.iloc[rows], **options)
