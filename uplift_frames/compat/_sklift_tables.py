"""The metrics of scikit-uplift that are read off each arm's running totals along the ranking."""

import math
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

import uplift_frames as _uplift
from uplift_frames._errors import UpliftError, listed, nearest, shown, warn
from uplift_frames._study.arguments import as_float, choice
from uplift_frames.compat._arrays import Arrays

_Floats = NDArray[np.float64]
_Strategy = Literal["overall", "by_group"]
_Group = Literal["treatment", "control"]
_Rates = tuple[_Floats, _Floats, NDArray[Any]]


def response_rate_by_percentile(
    y_true: ArrayLike,
    uplift: ArrayLike,
    treatment: ArrayLike,
    group: _Group,
    strategy: _Strategy = "overall",
    bins: int = 10,
) -> _Rates:
    """One arm's response rate in each bin, the variance of that rate, and the arm's size there.

    "overall" cuts the ranking of all rows, and "by_group" that of the arm. The first bins take the
    rows left over. Sizes are integers, unless sharing a tie between bins leaves a fraction.
    """
    choice("group", group, "treatment", "control")
    return _arms(binary_trial(y_true, uplift, treatment))[group].rates(strategy, bins)


def uplift_by_percentile(
    y_true: ArrayLike,
    uplift: ArrayLike,
    treatment: ArrayLike,
    strategy: _Strategy = "overall",
    bins: int = 10,
    std: bool = False,
    total: bool = False,
    string_percentiles: bool = True,
) -> pd.DataFrame:
    """Both arms' sizes and rates in each bin, and the difference of the rates.

    `std` adds standard errors, and `total` a row for the whole trial. Rows are labelled like
    "10-20", or by the upper end alone without `string_percentiles`.
    """
    for name, flag in (("std", std), ("total", total), ("string_percentiles", string_percentiles)):
        if not isinstance(flag, bool | np.bool_):
            raise UpliftError(f"{name} must be True or False, not {shown(flag)}.")
    arms = _arms(binary_trial(y_true, uplift, treatment))
    columns = []
    for arm in arms.values():
        parts = [arm.rates(strategy, count) for count in ([bins, 1] if total else [bins])]
        columns.append([np.concatenate(column) for column in zip(*parts, strict=True)])
    (rate_t, variance_t, size_t), (rate_c, variance_c, size_c) = columns

    count_type = np.int32 if size_t.dtype.kind == size_c.dtype.kind == "i" else np.float64
    table = {"n_treatment": size_t.astype(count_type), "n_control": size_c.astype(count_type)}
    table |= {"response_rate_treatment": rate_t, "response_rate_control": rate_c}
    table |= {"uplift": rate_t - rate_c}
    if std:
        table |= {"std_treatment": np.sqrt(variance_t), "std_control": np.sqrt(variance_c)}
        table |= {"std_uplift": np.sqrt(variance_t + variance_c)}
    ends = [round(100 * edge / int(bins)) for edge in range(int(bins) + 1)]
    labels = [f"{low}-{high}" if string_percentiles else high for low, high in pairwise(ends)]
    return pd.DataFrame(table, pd.Index([*labels, "total"] if total else labels, name="percentile"))


def weighted_average_uplift(
    y_true: ArrayLike,
    uplift: ArrayLike,
    treatment: ArrayLike,
    strategy: _Strategy = "overall",
    bins: int = 10,
) -> float:
    """The mean of the bins' effects, each weighted by its number of treated rows."""
    table = uplift_by_percentile(y_true, uplift, treatment, strategy, bins)
    return float(np.average(table["uplift"].to_numpy(), weights=table["n_treatment"].to_numpy()))


def average_squared_deviation(
    y_true_train: ArrayLike,
    uplift_train: ArrayLike,
    treatment_train: ArrayLike,
    y_true_val: ArrayLike,
    uplift_val: ArrayLike,
    treatment_val: ArrayLike,
    strategy: _Strategy = "overall",
    bins: int = 10,
) -> float:
    """The mean squared difference of each bin's effect between training and validation rows."""
    choice("strategy", strategy, "overall", "by_group")
    effects = []
    for name, arrays in (
        ("training", (y_true_train, uplift_train, treatment_train)),
        ("validation", (y_true_val, uplift_val, treatment_val)),
    ):
        try:
            effects.append(uplift_by_percentile(*arrays, strategy, bins)["uplift"].to_numpy())
        except UpliftError as error:
            raise UpliftError(f"For the {name} arrays: {error}") from None
    return float(np.mean((effects[0] - effects[1]) ** 2))


def treatment_balance_curve(
    uplift: ArrayLike, treatment: ArrayLike, winsize: int
) -> tuple[_Floats, _Floats]:
    """Positions from 1 to 100, and the treated share of each run of `winsize` ranked rows."""
    outcome = ("the ranking", np.zeros(np.shape(uplift)[:1]))  # required, but plays no part
    treated = _arms(Arrays(outcome, uplift, treatment))["treatment"]
    rows = int(treated.depth[-1])
    width = _count("winsize", winsize, rows, "the number of rows")
    running = np.interp(np.arange(rows + 1), treated.depth, treated.size)
    return np.linspace(1, 100, rows - width + 1), (running[width:] - running[:-width]) / width


def max_prof_uplift(
    df_sorted: pd.DataFrame,
    treatment_name: str,
    churn_name: str,
    pos_outcome: int,
    benefit: float,
    c_incentive: float,
    c_contact: float,
    a_cost: float = 0,
) -> tuple["pd.Series[float]", "pd.Series[float]"]:
    """The share targeted after each row, and the profit of stopping there per row of the frame.

    There is no score: the order of `df_sorted` is the ranking, best first. A row responds if its
    `churn_name` is `pos_outcome`. Each extra response earns `benefit`, each response under
    treatment costs `c_incentive`, each row targeted `c_contact`, and the campaign `a_cost`.
    """
    if pos_outcome not in (0, 1):
        raise UpliftError(f"pos_outcome must be 0 or 1, not {shown(pos_outcome)}.")
    amounts = {"benefit": benefit, "c_incentive": c_incentive, "c_contact": c_contact}
    for name, amount in (amounts | {"a_cost": a_cost}).items():
        if not (isinstance(amount, Real) and math.isfinite(as_float(name, amount))):
            raise UpliftError(f"{name} must be one finite number, not {shown(amount)}.")
    if not hasattr(df_sorted, "columns"):
        raise TypeError(f"df_sorted must be a DataFrame, not {type(df_sorted).__name__}.")
    for name in (treatment_name, churn_name):
        if name not in df_sorted.columns:
            raise UpliftError(
                f"df_sorted has no column {shown(name)}.{nearest(name, df_sorted.columns)}"
            )

    rows, outcome = len(df_sorted), f"column {churn_name!r}"
    trial = Arrays((outcome, df_sorted[churn_name]), -np.arange(rows), df_sorted[treatment_name])
    trial.require_binary(outcome)
    treated, control = (
        # An arm that has yet to appear has rate 0, as on the uplift curve.
        ((arm.responders if pos_outcome else arm.size - arm.responders) / arm.size.clip(min=1))[1:]
        for arm in _arms(trial).values()
    )
    share = np.arange(1, rows + 1) / rows
    margin = benefit * (treated - control) - c_incentive * treated - c_contact
    return pd.Series(share), pd.Series(share * margin - a_cost / rows)


def binary_trial(y_true: ArrayLike, uplift: ArrayLike, treatment: ArrayLike) -> Arrays:
    trial = Arrays(("y_true", y_true), uplift, treatment)
    trial.require_binary("y_true")
    return trial


@dataclass(frozen=True)
class _Arm:
    """Running totals at the origin and each distinct score. A line between two shares the tie."""

    label: str
    depth: _Floats
    """Rows of both arms."""
    size: _Floats
    responders: _Floats

    def rates(self, strategy: _Strategy, bins: int) -> _Rates:
        choice("strategy", strategy, "overall", "by_group")
        bins = _count("bins", bins, int(self.depth[-1]) - 1, "one less than the number of rows")
        along = self.depth if strategy == "overall" else self.size
        width, spare = divmod(int(along[-1]), bins)
        edges = np.arange(bins + 1) * width + np.arange(bins + 1).clip(max=spare)
        size, responders = (
            np.diff(np.interp(edges, along, running)) for running in (self.size, self.responders)
        )
        if empty := [str(number + 1) for number in np.flatnonzero(size == 0)]:
            where = f"{'bins' if len(empty) > 1 else 'bin'} {listed(empty)} of {bins:,}"
            warn([f"No {self.label} rows in {where}, so their rates are NaN. Use fewer bins."])
        divisor = np.where(size > 0, size, np.nan)
        rate = (responders / divisor).clip(0, 1)  # rounding must not make a variance negative
        whole = np.allclose(size, size.round(), rtol=1e-12, atol=0)
        return rate, rate * (1 - rate) / divisor, size.round().astype(np.int64) if whole else size


def _arms(trial: Arrays) -> dict[_Group, _Arm]:
    table = trial.ask(_uplift.curve, kind="uplift")

    def arm(label: str) -> _Arm:
        size, mean = table[f"n_{label}"], table[f"mean_{label}"]
        return _Arm(label, table["n"], size, np.where(size > 0, size * mean, 0).round())

    return {"treatment": arm("treated"), "control": arm("control")}


def _count(name: str, value: object, most: int, meaning: str) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise UpliftError(
            f"{name} must be an integer from 1 to {most:,} ({meaning}), not {shown(value)}."
        )
    return int(value)
