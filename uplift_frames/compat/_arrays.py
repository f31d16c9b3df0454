"""From three arrays to a frame that the usual checks and formulas apply to."""

from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
import polars as pl
from numpy.typing import ArrayLike

from uplift_frames._errors import UpliftError
from uplift_frames._run.dispatch import table_for
from uplift_frames._run.method import Method
from uplift_frames._trial.trial import CheckOptions


class Arrays:
    """Messages use the caller's argument names."""

    def __init__(
        self, outcome: tuple[str, ArrayLike], uplift: ArrayLike, treatment: ArrayLike
    ) -> None:
        given = dict([outcome, ("uplift", uplift), ("treatment", treatment)])
        columns = {name: _column(name, values) for name, values in given.items()}
        if len({len(column) for column in columns.values()}) > 1:
            sizes = ", ".join(f"{name} has {len(column):,}" for name, column in columns.items())
            raise UpliftError(f"The arrays must have the same length, but {sizes} values.")
        self.frame = pd.DataFrame(columns, copy=False)
        self.study: dict[str, Any] = {"score": "uplift", "outcome": outcome[0], "level": None}
        self.study["biased"] = "keep"  # the originals return a number whatever the data
        for name, column in columns.items():
            if missing := int(column.isna().sum()):
                raise UpliftError(f"{name} has missing values ({missing:,}); leave those rows out.")
        self.require_binary("treatment")

    def ask(
        self, method: Method[...], *arguments: Any, checked: bool = True, **options: Any
    ) -> pd.DataFrame:
        """The method's table. As in the originals it has no nulls for a gap, which only warns."""
        question = method.question(*arguments, **options, **self.study)
        return cast(
            pd.DataFrame,
            table_for(self.frame, replace(question, checks=CheckOptions(checked, nulls=False))),
        )

    def require_binary(self, name: str) -> None:
        column = self.frame[name]
        other = column[(column != 0) & (column != 1)]
        if len(other):
            raise UpliftError(
                f"{name} must be binary, 0 or 1, but has other values on {len(other):,} rows, "
                f"such as {other.iloc[0]}."
            )


def _column(name: str, values: Any) -> "pd.Series[Any]":
    """By position: a pandas index plays no part, as in the originals."""
    if isinstance(values, pd.Series):
        return values.reset_index(drop=True)
    array = values.to_numpy() if isinstance(values, pl.Series) else np.asarray(values)
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1:
        raise UpliftError(f"{name} must hold one value per row, but has shape {array.shape}.")
    return pd.Series(array, copy=False)
