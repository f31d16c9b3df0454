"""pandas DataFrames. Columns cross as NumPy arrays, so pyarrow is never needed."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
import pandas as pd
import polars as pl

from uplift_frames._backends.polars import WIDE_INTEGERS
from uplift_frames._core.arrays import Table
from uplift_frames._errors import UpliftError, counted, warn
from uplift_frames._progress import shows_progress
from uplift_frames._rules.forms import Allocation, Form
from uplift_frames._rules.values import comparable, key_type, plain
from uplift_frames._run.dispatch import (
    ask_now,
    computed,
    evaluating,
    read_columns,
    refuse_if_taken,
    table_for,
    with_answers,
)
from uplift_frames._run.execute import Answer, answer_columns
from uplift_frames._run.metric import InnerKey, Question
from uplift_frames._run.tables import inner_keys, result_order
from uplift_frames._study.columns import ROLES, InputColumn
from uplift_frames._study.study import Study, study_of_rule
from uplift_frames._trial.rules import collect_in_order, with_last_column

_NUMBERS = {"boolean", "integer", "floating", "mixed-integer-float", "decimal", "empty"}


def _masked(values: np.ndarray, missing: np.ndarray) -> pl.Series:
    series = pl.Series(values)
    return series.scatter(np.flatnonzero(missing), None) if missing.any() else series


def _numbers(column: "pd.Series[Any]") -> pl.Series | None:
    """The column as numbers or booleans, or None if it holds something else."""
    dtype = column.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        native = np.float64 if dtype.kind == "f" else dtype.newbyteorder("=")
        return pl.Series(column.to_numpy(dtype=native))
    missing = column.isna().to_numpy()
    if isinstance(dtype, pd.CategoricalDtype):
        levels = _numbers(dtype.categories.to_series())
        return (
            None if levels is None else levels.gather(_masked(column.cat.codes.to_numpy(), missing))
        )
    if dtype.kind in "biuf":
        wide = {"b": np.bool_, "i": np.int64, "u": np.uint64, "f": np.float64}[dtype.kind]
        return _masked(column.to_numpy(dtype=wide, na_value=wide(0)), missing)
    if isinstance(dtype, pd.StringDtype) and not missing.all():
        return None
    present = column.to_numpy(dtype=object)[~missing]
    inferred = pd.api.types.infer_dtype(present)
    if inferred not in _NUMBERS:
        return None
    whole = inferred == "integer" or (
        inferred == "decimal" and all(v == v.to_integral() and v.is_finite() for v in present)
    )
    target: Any = pl.Boolean if inferred == "boolean" else WIDE_INTEGERS[0] if whole else pl.Float64
    convert = bool if inferred == "boolean" else int if whole else float
    try:
        values = pl.Series([convert(value) for value in present], dtype=target)
    except OverflowError:
        raise UpliftError(
            f"column {column.name!r} holds integers beyond 128 bits; cast it to float."
        ) from None
    return values.gather(_masked((~missing).cumsum() - 1, missing))


def _is_view(dtype: object) -> bool:
    """pandas can hold Arrow's string and binary views, but can do little with them."""
    return str(dtype) in ("string_view[pyarrow]", "binary_view[pyarrow]")


def _arrow_cast(values: Any, target: object) -> "pd.Series[Any]":
    arrow: Any = pd.array(values, copy=False)
    return pd.Series(type(arrow)(arrow.__arrow_array__().cast(target)))


def _rule_keys(column: "pd.Series[Any]", used: InputColumn) -> pl.Series:
    """Keys in the types by which a rule knows them, so that a date is not just its text."""
    if column.isna().all():
        return pl.Series(dtype=pl.Null).clear(len(column))
    try:
        codes, found = pd.factorize(column)
    except TypeError as error:
        raise UpliftError(f"{used} must hold plain values of one type: {error}.") from None
    levels = _numbers(pd.Series(found))
    if levels is None:
        keys = [plain(level) for level in found]
        kind = key_type(keys)
        levels = pl.Series([comparable(key, kind) for key in keys])
    return levels.gather(_masked(codes, codes < 0))


class _Column:
    """One column on its way to polars. For a key of the segments, also the way back."""

    def __init__(self, column: "pd.Series[Any]", used: InputColumn) -> None:
        self.given, self._dtype, self._levels = column, column.dtype, None
        if _is_view(column.dtype):
            column = _arrow_cast(column, "large_" + column.dtype.name.partition("_")[0])
        is_plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
        if column.dtype.kind == "f" and not is_plain:  # these types keep NaN apart from null
            column = column.mask(np.isnan(column.to_numpy(dtype=np.float64, na_value=np.nan)))
        is_category = isinstance(column.dtype, pd.CategoricalDtype)
        as_labels = used.holds == "keys" or (is_category and used.role == "profile")
        numbers = _numbers(column) if is_plain or not as_labels else None
        numbers = _rule_keys(column, used) if used.role == "rule_key" else numbers
        if numbers is not None:
            self.series = numbers
            return
        splits = used.role == "by" or ROLES[used.role].inner
        unordered = used.role == "time" and not (is_category and column.cat.ordered)
        if unordered and is_category:
            column = column.astype(object)  # so that its values give the order
        try:
            codes, self._levels = pd.factorize(column, sort=splits)
        except TypeError as error:
            raise UpliftError(f"{used} must hold plain values of one type: {error}.") from None
        place, levels = _masked(codes, codes < 0), list(self._levels)
        names = [str(level) for level in levels]
        if splits:
            # An Enum keeps pandas' order of the levels, and messages can still name them.
            distinct = names if len(set(names)) == len(names) else [repr(level) for level in levels]
            self._enum = pl.Enum(distinct)
            as_text = unordered and any(isinstance(level, str | bytes) for level in levels)
            self.series = pl.Series(distinct, dtype=pl.String if as_text else self._enum)
            self.series = self.series.gather(place)
        elif (
            used.holds == "labels"
            or (used.holds == "covariates" and is_category)
            or (used.role in ("within", "fold"))
            or any(isinstance(level, str) for level in levels)
        ):
            self.series = pl.Series(names, dtype=pl.String).gather(place)
        else:  # a cluster's codes will do; dates and the like are refused as numbers
            self.series = place if used.holds == "keys" else place.cast(pl.Int64).cast(pl.Duration)

    def restore(self, keys: pl.Series, *, nullable: bool = False) -> "pd.Series[Any]":
        """With `nullable`, integers, booleans and intervals take a dtype that holds nulls."""
        if self._levels is None and nullable and self._dtype.kind in "biu":
            return pd.Series(keys.to_list(), dtype=self.given[:0].convert_dtypes().dtype)
        if self._levels is None:
            return pd.Series(keys.to_numpy(), dtype=self._dtype)
        codes = keys.cast(self._enum).to_physical().cast(pl.Int64).fill_null(-1).to_numpy()
        levels, dtype = self._levels.array, self._dtype
        if (
            nullable
            and isinstance(dtype, pd.IntervalDtype)
            and np.dtype(dtype.subtype).kind in "iu"
        ):
            levels = levels.astype(dtype := pd.IntervalDtype("float64", dtype.closed))
        levels = levels.take(codes, allow_fill=True)
        if _is_view(self._dtype):
            return _arrow_cast(levels, cast(Any, self._dtype).pyarrow_dtype)
        return pd.Series(levels, dtype=dtype)


def _evaluated(frame: pd.DataFrame, column: InputColumn) -> "pd.Series[Any]":
    """Evaluate like `assign`, but refuse a Series of another length or with a new index."""
    own = frame.assign()  # a copy for the callable to change, which is lazy where pandas can
    index = own.index
    with evaluating(column):
        values = getattr(column.source, "_eval_expression", column.source)(own)
        if not (own.index is index or own.index.is_(index)):
            raise UpliftError("a change to the frame's rows. Leave their order and index alone.")
        if isinstance(values, pd.Series) and len(values) != len(frame):
            raise UpliftError(f"{counted(len(values), 'value')} for {counted(len(frame), 'row')}.")
        if _lost_its_index(values, frame.index):
            raise UpliftError(
                "a new index 0, 1, 2..., where the frame has another, so the values would land on "
                "the wrong rows. If they are in the frame's order, return an array, as with "
                ".to_numpy(). To match them by label, add .reindex(frame.index)."
            )
        return pd.DataFrame(index=frame.index).assign(**{column.role: values})[column.role]


def _lost_its_index(values: object, index: "pd.Index[Any]") -> bool:
    if not isinstance(values, pd.Series | pd.DataFrame) or values.index.equals(index):
        return False
    return values.index.equals(pd.RangeIndex(len(index)))


def _is_native(source: object) -> bool:
    library = type(source).__module__.partition(".")[0]
    return library == "pandas" or (callable(source) and library not in ("polars", "pyspark"))


def _check_columns(frame: pd.DataFrame, study: Study) -> None:
    hint = " It is in the frame's index; call reset_index() to make it a column."
    levels = [name for name in frame.index.names if name is not None]
    if levels:
        inputs = (
            replace(each, if_absent=hint) if not each.computed and each.source in levels else each
            for each in study.inputs
        )
        study = replace(study, inputs=tuple(inputs))
    study.check_columns(list(frame.columns))


@shows_progress
def _run(frame: pd.DataFrame, question: Question) -> tuple[Answer, dict[str, _Column]]:
    study = question.study
    names: list[Any] = list(frame.columns)
    _check_columns(frame, study)
    expressions = computed(study, _is_native, "pd.col or a callable", lambda c: lambda _: c)
    given = {used.key: _evaluated(frame, used) for used in expressions}
    given |= {s.key: frame.iloc[:, names.index(s.source)] for s in study.inputs if not s.computed}
    columns = {used.key: _Column(given[used.key], used) for used in study.inputs}
    selected = pl.DataFrame({key: column.series for key, column in columns.items()})
    return answer_columns(selected, question), columns


@ask_now.register
def _answer(frame: pd.DataFrame, question: Question) -> Answer:
    found, columns = _run(frame, question)
    segments, by = found.segments, question.study.role("by")
    keys = [columns[column.key].restore(segments.keys[column.key]) for column in by]
    scale = _on_a_scale(keys[0]) if len(keys) == 1 else None
    restored = list(zip(*keys, strict=True))
    return replace(found, segments=replace(segments, on_a_scale=scale, restored=restored))


def _on_a_scale(keys: "pd.Series[Any]") -> pl.Series | None:
    """Recover numbers or dates from keys that were passed as text."""
    if isinstance(keys.dtype, pd.PeriodDtype):
        keys = keys.dt.start_time
    if pd.api.types.infer_dtype(keys) in ("date", "datetime", "datetime64"):
        return pl.Series(pd.to_datetime(keys, utc=True).to_numpy("datetime64[us]"))
    return _numbers(keys)


def _part(part: Table, question: Question) -> pd.DataFrame:
    table = pd.DataFrame({name: part[name] for name in question.schema})
    unknown = [n for n, kind in question.schema.items() if kind is bool and table[n].dtype != bool]
    return table.astype(dict.fromkeys(unknown, "boolean")) if unknown else table


def _lower_decimal_thresholds(
    table: pd.DataFrame, columns: Mapping[str, _Column], scores: list[InputColumn]
) -> None:
    """Decimal("0.05") >= 0.05 is false, since that float is a little larger."""
    for column in scores:
        if pd.api.types.infer_dtype(columns[column.key].given) == "decimal":
            rounded = (table["model"] == str(column.name)) & (table["threshold"] % 1 != 0)
            table.loc[rounded, "threshold"] = np.nextafter(table["threshold"][rounded], -np.inf)


@table_for.register
def _table(frame: pd.DataFrame, question: Question) -> pd.DataFrame:
    found, columns = _run(frame, question)
    warn(found.warnings)
    parts = [_part(part, question) for part in found.parts]
    table = parts[0] if len(parts) == 1 else pd.concat(parts, ignore_index=True)
    if {"model", "threshold"} <= set(table):
        _lower_decimal_thresholds(table, columns, question.study.role("score"))
    for name in (name for name, kind in question.schema.items() if issubclass(kind, InnerKey)):
        inner = columns[question.study.inner[-1].key]
        values = inner_keys(found, table[name].to_numpy())
        table[name] = inner.restore(values, nullable=question.schema[name] is not InnerKey)
    if by := question.study.role("by"):
        segment, order = result_order(found)
        table = table if order is None else table.take(order).reset_index(drop=True)
        for column in by:
            keys = columns[column.key].restore(found.segments.keys[column.key].gather(segment))
            table.insert(column.place, column.name, keys)
    return table


@read_columns.register
def _read_columns(frame: pd.DataFrame, study: Study) -> pl.DataFrame:
    _check_columns(frame, study)
    names = list(frame.columns)
    inputs = {s.key: _Column(frame.iloc[:, names.index(s.source)], s).series for s in study.inputs}
    return pl.DataFrame(inputs or {"rows": pl.Series(dtype=pl.Null).clear(len(frame))})


@with_answers.register
def _with_answers(frame: pd.DataFrame, form: Form, name: str) -> pd.DataFrame:
    refuse_if_taken(name, frame.columns)
    study = study_of_rule(form)
    columns = _read_columns(frame, study)
    labels: Any = form.labels if isinstance(form, Allocation) else []
    found = with_last_column(columns, study, form, "answer", range(len(labels)))
    answer, (null, no, yes) = pl.col("answer"), (pl.lit(code, pl.Int8) for code in (-1, 0, 1))
    if not labels:  # several times faster than a cast, or than a Boolean's to_numpy
        answer = pl.when(answer).then(yes).when(~answer).then(no).otherwise(null)
    codes = collect_in_order(found.select(answer.fill_null(null)), form).to_numpy()
    values: Any = (
        pd.array(labels).take(codes, allow_fill=True)
        if labels
        else pd.arrays.BooleanArray(codes > 0, codes < 0)
    )
    result = frame.assign()  # a copy, which is lazy where pandas can
    result[name] = pd.Series(values, index=frame.index, copy=False)
    return result
