"""Spark DataFrames, classic and Connect."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, cast

import polars as pl
from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, types
from pyspark.sql import functions as sql

from uplift_frames._backends.base import Kind
from uplift_frames._backends.spark import SparkBackend, to_spark
from uplift_frames._errors import UpliftError, counted, warn
from uplift_frames._progress import shows_progress
from uplift_frames._rules.forms import Form
from uplift_frames._run.dispatch import (
    ask_now,
    blaming,
    computed,
    evaluating,
    read_columns,
    refuse_if_taken,
    table_for,
    with_answers,
)
from uplift_frames._run.execute import Answer, answer
from uplift_frames._run.metric import InnerKey, Question
from uplift_frames._run.tables import polars_table
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study, study_of_rule
from uplift_frames._trial.rules import answers
from uplift_frames._trial.validate import check_kinds

RESOLUTION = 65_536
_SORT_ORDER = re.compile(r"(ASC|DESC) NULLS (FIRST|LAST)( AS .*)?'>$")
"""How a sort order prints. Spark analyses one as a value, and fails only when it runs."""


def _kind_of(column: InputColumn, dtype: types.DataType) -> Kind:
    if isinstance(dtype, types.ArrayType | types.MapType | types.StructType):
        raise UpliftError(f"{column} has type {dtype.simpleString()}; it must hold plain values.")
    if isinstance(dtype, types.DecimalType):
        return "other" if column.holds == "keys" else "real" if dtype.scale else "wide"
    kinds: dict[Kind, tuple[type, ...]] = {
        "flag": (types.BooleanType,),
        "integer": (types.IntegralType,),
        "real": (types.FractionalType, types.NullType),
        "text": (types.StringType, types.CharType, types.VarcharType),
    }
    return next((kind for kind, classes in kinds.items() if isinstance(dtype, classes)), "other")


def _check_expression(frame: DataFrame, column: InputColumn) -> None:
    if _SORT_ORDER.search(repr(column.source)):
        raise UpliftError(
            f"{column.role}= takes values, not a sort order such as .desc(). Pass the column "
            "itself. The highest score ranks first; to reverse that, negate it."
        )
    with evaluating(column):
        if (width := len(frame.select(column.source).columns)) != 1:
            raise UpliftError(counted(width, "column") + ".")
        _with_sources(frame, [column]).schema  # noqa: B018 (Connect analyses only when asked)


def _columns(frame: DataFrame, study: Study, expressions: Sequence[InputColumn]) -> DataFrame:
    """Select the study's columns, named by their keys."""
    study.check_columns(names := frame.columns)
    for column in expressions:
        _check_expression(frame, column)
    # By position, since Spark reads dots, stars and backticks in a name, and ignores its case.
    keys = [*(f"c{place}" for place in range(len(names))), *(column.key for column in expressions)]
    sources = {s.key: s.key if s.computed else keys[names.index(s.source)] for s in study.inputs}
    renamed = _with_sources(frame, expressions).toDF(*keys)
    return renamed.select(*(sql.col(source).alias(key) for key, source in sources.items()))


def _with_sources(frame: DataFrame, inputs: Sequence[InputColumn]) -> DataFrame:
    # Inside another function, Spark refuses what would change the number of rows.
    return frame.select("*", *(sql.coalesce(column.source) for column in inputs))


@shows_progress
def _run(frame: DataFrame, question: Question) -> tuple[Answer, types.StructType]:
    study = question.study
    expressions = computed(study, lambda each: isinstance(each, Column), "a Spark Column", sql.lit)
    columns = _columns(frame, study, expressions)
    schema = columns.schema
    kinds = {column.key: _kind_of(column, schema[column.key].dataType) for column in study.inputs}
    widened = {key: sql.col(key).cast("double") for key, kind in kinds.items() if kind == "real"}
    rows = SparkBackend(columns.withColumns(widened) if widened else columns, kinds)
    check_kinds(rows, study)

    def evaluate(column: InputColumn) -> None:
        columns.select(sql.max(column.key)).collect()

    with blaming(expressions, PySparkException, evaluate):
        return answer(rows, _pooled(question)), schema


def _pooled(question: Question) -> Question:
    """Rows stay on the cluster, so every ranking is pooled into cells, each arm's too."""
    study = replace(question.study, resolution=question.study.resolution or RESOLUTION)
    arms = tuple(arm._replace(question=_pooled(arm.question)) for arm in question.arms)
    return replace(question, study=study, arms=arms)


@ask_now.register
def _answer(frame: DataFrame, question: Question) -> Answer:
    return _run(frame, question)[0]


@table_for.register
def _table(frame: DataFrame, question: Question) -> DataFrame:
    (found, schema), by = _run(frame, question), question.study.role("by")
    warn(found.warnings)
    table = polars_table(found, question.schema, {column.key: column.key for column in by})
    result = to_spark(table, frame.sparkSession)
    sources = {column.key: column for column in by}
    for name, kind in question.schema.items():
        sources |= {name: question.study.inner[-1]} if issubclass(kind, InnerKey) else {}
    columns = [
        sql.col(name).cast(schema[sources[name].key].dataType) if name in sources else sql.col(name)
        for name in table.columns
    ]
    # Named last, as Spark would not tell a key `Model` from the column `model`.
    names = [*(str(column.name) for column in by), *question.schema]
    return result.select(*columns).toDF(*names)


@read_columns.register
def _read_columns(frame: DataFrame, study: Study) -> pl.DataFrame:
    columns = _columns(frame, study, [])
    schema = columns.schema
    kinds = {column.key: _kind_of(column, schema[column.key].dataType) for column in study.inputs}
    rows = SparkBackend(columns, kinds)
    check_kinds(rows, study)
    return rows.in_session_zone(pl.DataFrame(columns.toArrow()))


@with_answers.register
def _with_answers(frame: DataFrame, form: Form, name: str) -> DataFrame:
    """The user's columns are not renamed, so references to them still hold in the result."""
    schema, study = frame.schema, study_of_rule(form)
    refuse_if_taken(name, [name for each in schema.names if each.lower() == name.lower()])
    study.check_columns(schema.names)
    sources = {column: str(column.source) for column in study.inputs}
    kinds = {s.key: _kind_of(s, schema[source].dataType) for s, source in sources.items()}
    inputs = [sql.col(_quoted(source)).alias(column.key) for column, source in sources.items()]
    rows: Any = SparkBackend(frame.select("*", *inputs), kinds)
    check_kinds(rows, study)
    rows, found = answers(rows, study, form)
    working = set(rows.frame.columns) - set(schema.names)
    return cast(DataFrame, rows.frame.select("*", found.alias(name)).drop(*working))


def _quoted(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"
