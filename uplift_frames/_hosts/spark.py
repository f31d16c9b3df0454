"""Spark DataFrames, classic and Connect."""

from dataclasses import replace

from pyspark.sql import DataFrame, types
from pyspark.sql import functions as sql

from uplift_frames._core.tables.budgets import Budgets
from uplift_frames._engines.rows import Kind
from uplift_frames._engines.spark import SparkRows, to_spark
from uplift_frames._errors import UpliftError, warn
from uplift_frames._hosts.dispatch import ask_now, table_for
from uplift_frames._hosts.tables import polars_table
from uplift_frames._request.question import Question
from uplift_frames._request.study import Slot
from uplift_frames._run.executor import Answer, answer
from uplift_frames._trial.screening import check_kinds

RESOLUTION = 65_536


def _kind_of(slot: Slot, dtype: types.DataType) -> Kind:
    if isinstance(dtype, types.ArrayType | types.MapType | types.StructType):
        raise UpliftError(f"{slot} has type {dtype.simpleString()}; it must hold plain values.")
    if isinstance(dtype, types.DecimalType):
        return "other" if slot.holds == "keys" else "real" if dtype.scale else "wide"
    kinds: dict[Kind, tuple[type, ...]] = {
        "flag": (types.BooleanType,),
        "integer": (types.IntegralType,),
        "real": (types.FractionalType, types.NullType),
        "text": (types.StringType, types.CharType, types.VarcharType),
    }
    return next((kind for kind, classes in kinds.items() if isinstance(dtype, classes)), "other")


@ask_now.register
def _answer(frame: DataFrame, question: Question) -> Answer:
    study, fields = question.study, frame.schema.fields
    if isinstance(question.result, Budgets):
        raise UpliftError(
            "allocate needs every row at once, so it does not run on Spark. Sample the frame, "
            "and call it on the result of toPandas()."
        )
    study.check_columns(names := [field.name for field in fields])
    kinds, columns = {}, []
    for slot in study.slots:
        place = names.index(str(slot.name))
        kind = kinds[slot.key] = _kind_of(slot, fields[place].dataType)
        column = sql.col(f"c{place}")
        columns.append((column.cast("double") if kind == "real" else column).alias(slot.key))
    # By position, since Spark reads dots, stars and backticks in a name, and ignores its case.
    rows = SparkRows(
        frame.toDF(*(f"c{place}" for place in range(len(names)))).select(*columns), kinds
    )
    check_kinds(rows, study)
    study = replace(study, resolution=study.resolution or RESOLUTION)
    return answer(rows, replace(question, study=study))


@table_for.register
def _table(frame: DataFrame, question: Question) -> DataFrame:
    found, by = _answer(frame, question), question.study.role("by")
    warn(found.warnings)
    table = polars_table(found, question.schema, {slot.key: slot.key for slot in by})
    result = to_spark(table, frame.sparkSession)
    names = [str(slot.name) for slot in by]
    keys = [sql.col(s.key).cast(frame.schema[n].dataType) for s, n in zip(by, names, strict=True)]
    # Named last, as Spark would not tell a key `Model` from the column `model`.
    return result.select(*keys, *question.schema).toDF(*names, *question.schema)
