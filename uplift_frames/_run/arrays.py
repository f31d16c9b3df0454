"""Arrays and Series in place of a frame, for `metrics` and `compat`."""

from collections.abc import Hashable, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import ArrayLike

from uplift_frames._errors import UpliftError
from uplift_frames._run.dispatch import ask_now
from uplift_frames._run.execute import Answer, answer_trials
from uplift_frames._run.method import Method
from uplift_frames._run.metric import PerModel, Question
from uplift_frames._trial.arrays import trial_if_clean
from uplift_frames._trial.trial import CheckOptions

Values: TypeAlias = "np.ndarray | pd.Series[Any]"
"""Plain numbers are a NumPy array. Text, and the dtypes that can hold nulls, are a Series."""


def columns_from(arrays: Mapping[str, ArrayLike]) -> dict[Hashable, Values]:
    """The caller's arguments by name, each as one value per row. A pandas index plays no part."""
    columns: dict[Hashable, Values] = {name: _column(name, each) for name, each in arrays.items()}
    if len({len(column) for column in columns.values()}) > 1:
        sizes = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
        raise UpliftError(f"The arrays must have the same length, but {sizes} values.")
    return columns


def _column(name: str, values: Any) -> Values:
    if isinstance(values, pd.Series) and not isinstance(values.dtype, np.dtype):
        return values.reset_index(drop=True)
    array = values.to_numpy() if isinstance(values, pl.Series) else np.asanyarray(values)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise UpliftError(f"{name} must hold one value per row, but has shape {array.shape}.")
    if isinstance(array, np.ma.MaskedArray):  # pandas reads the masked values as missing
        return pd.Series(array.reshape(-1))
    array, kind = np.asarray(array).reshape(-1), array.dtype.kind
    if kind not in "biuf":
        return pd.Series(array)
    return array.astype(np.float64 if kind == "f" else array.dtype.newbyteorder("="), copy=False)


def question_for(method: Method[...], checks: CheckOptions, **arguments: Any) -> Question:
    """The method's question, without intervals. A tuning loop parses its arguments only once."""
    can_cache = all(isinstance(each, str | int | float | None) for each in arguments.values())
    return (_question if can_cache else _question.__wrapped__)(method, checks, **arguments)


@lru_cache(maxsize=64, typed=True)
def _question(method: Method[...], checks: CheckOptions, **arguments: Any) -> Question:
    question = method.question(**arguments, level=None)
    metric = question.metric
    metric = metric.for_estimate_alone() if isinstance(metric, PerModel) else metric
    return replace(question, metric=metric, checks=checks)


def answer_arrays(columns: Mapping[Hashable, Values], question: Question) -> Answer:
    """Clean numbers skip the frame. Anything else is read, or refused, as a frame's columns are."""
    given = {column.key: columns[column.source] for column in question.study.inputs}
    numbers = {key: each for key, each in given.items() if isinstance(each, np.ndarray)}
    with np.errstate(all="ignore"):
        if len(numbers) == len(given) and (trial := trial_if_clean(numbers, question.study)):
            return answer_trials([trial], question)
    return ask_now(pd.DataFrame(dict(columns), copy=False), question)
