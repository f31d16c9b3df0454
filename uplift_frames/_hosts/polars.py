"""Polars DataFrames and LazyFrames."""

from functools import partial
from typing import TypeVar

import polars as pl

from uplift_frames._engines.polars import rows_from
from uplift_frames._errors import UpliftError, warn
from uplift_frames._hosts.dispatch import ask_now, table_for
from uplift_frames._hosts.tables import polars_schema, polars_table
from uplift_frames._request.question import Question
from uplift_frames._request.study import Study
from uplift_frames._run.executor import Answer, answer_columns
from uplift_frames._trial.screening import check_kinds

_Frame = TypeVar("_Frame", pl.DataFrame, pl.LazyFrame)


def _columns(frame: _Frame, study: Study) -> _Frame:
    """The study's columns under their slots' keys."""
    schema = frame.collect_schema()
    study.check_columns(names := schema.names())
    for slot in study.slots:
        dtype = schema[str(slot.name)]
        if dtype.is_nested() or dtype == pl.Object:
            raise UpliftError(f"{slot} has type {dtype}; it must hold plain values.")
        if dtype == pl.Binary and slot.role == "treatment":
            raise UpliftError(f"{slot} holds bytes; cast it to String.")
    # By position, since pl.col reads "*" and "^a$" as patterns.
    places = {slot.key: names.index(str(slot.name)) for slot in study.slots}
    if isinstance(frame, pl.DataFrame):
        return pl.DataFrame({key: frame.to_series(place) for key, place in places.items()})
    columns = frame.select(pl.nth(place).alias(key) for key, place in places.items())
    check_kinds(rows_from(columns, study), study)  # before the frame is read
    return columns


@ask_now.register(pl.DataFrame)
@ask_now.register(pl.LazyFrame)
def _answer(frame: _Frame, question: Question) -> Answer:
    columns = _columns(frame, question.study)
    if isinstance(columns, pl.LazyFrame) and question.study.resolution is None:
        return answer_columns(columns.collect(), question)
    return answer_columns(columns, question)


def _table(question: Question, columns: pl.DataFrame | pl.LazyFrame) -> pl.DataFrame:
    found, by = answer_columns(columns, question), question.study.role("by")
    warn(found.warnings)
    return polars_table(found, question.schema, {slot.key: str(slot.name) for slot in by})


def _streamed_table(question: Question, columns: pl.LazyFrame, _stub: object) -> pl.DataFrame:
    return _table(question, columns)


@table_for.register
def _eager(frame: pl.DataFrame, question: Question) -> pl.DataFrame:
    return _table(question, _columns(frame, question.study))


@table_for.register
def _lazy(frame: pl.LazyFrame, question: Question) -> pl.LazyFrame:
    """One pure step, around the function that an eager frame runs."""
    study = question.study
    source = _columns(frame, study)
    dtypes, step = rows_from(source, study).plan.collect_schema(), partial(_table, question)
    keys = {str(slot.name): dtypes[slot.key] for slot in study.role("by")}
    if study.resolution is not None:
        # A streamed source is read in several passes, so the plan starts from a stub.
        source, step = (
            pl.LazyFrame({"streamed": [True]}),
            partial(_streamed_table, question, source),
        )
    # Without these flags a later filter, select or head would change the rows analysed.
    return source.map_batches(
        step,
        schema=keys | polars_schema(question.schema),
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )
