"""Polars DataFrames and LazyFrames."""

from dataclasses import replace
from functools import partial
from typing import TypeVar

import polars as pl

from uplift_frames._backends.polars import rows_from
from uplift_frames._errors import UpliftError, counted, warn
from uplift_frames._progress import shows_progress
from uplift_frames._rules.forms import Form
from uplift_frames._run.callbacks import off_the_pool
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
from uplift_frames._run.execute import Answer, answer_columns
from uplift_frames._run.metric import Question
from uplift_frames._run.tables import polars_schema, polars_table
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study, study_of_rule
from uplift_frames._trial.rules import collect_in_order, with_last_column
from uplift_frames._trial.validate import check_kinds

_Frame = TypeVar("_Frame", pl.DataFrame, pl.LazyFrame)


def _computed(study: Study) -> list[InputColumn]:
    return computed(study, lambda source: isinstance(source, pl.Expr), "a polars expression")


def _columns(frame: _Frame, study: Study) -> _Frame:
    """Select the study's columns, named by their keys."""
    schema, expressions = frame.collect_schema(), _computed(study)
    study.check_columns(names := schema.names())
    for column in study.inputs:
        dtype = _dtype(frame, column) if column.computed else schema[column.source]
        if dtype.is_nested() or dtype == pl.Object:
            raise UpliftError(f"{column} has type {dtype}; it must hold plain values.")
        if dtype == pl.Binary and column.holds == "labels":
            raise UpliftError(f"{column} holds bytes; cast it to String.")
    # By position, since pl.col reads "*" and "^a$" as patterns.
    places = {s.key: names.index(s.source) for s in study.inputs if not s.computed}
    if isinstance(frame, pl.DataFrame) and not expressions:
        if not places:  # a rule for everybody or nobody reads no column
            return pl.DataFrame()
        first, *others = (frame.to_series(place).alias(key) for key, place in places.items())
        return first.to_frame().hstack(others, in_place=True)  # quicker than the constructor
    sources = {s.key: s.source if s.computed else pl.nth(places[s.key]) for s in study.inputs}
    columns = frame.with_columns(**sources).select(*sources)
    if isinstance(columns, pl.LazyFrame):
        check_kinds(rows_from(columns, study), study)  # before the frame is read
    return columns


def _dtype(frame: _Frame, column: InputColumn) -> pl.DataType:
    with evaluating(column):
        dtypes = frame.lazy().select(column.source).collect_schema().dtypes()
        if len(dtypes) != 1:
            raise UpliftError(counted(len(dtypes), "column") + ".")
    return dtypes[0]


@ask_now.register(pl.DataFrame)
@ask_now.register(pl.LazyFrame)
@shows_progress
def _answer(frame: _Frame, question: Question) -> Answer:
    def evaluate(used: InputColumn) -> None:
        column = frame.lazy().with_columns(value=used.source).select(pl.col("value").null_count())
        column.collect()

    with blaming(_computed(question.study), pl.exceptions.PolarsError, evaluate):
        columns = _columns(frame, question.study)
        if isinstance(columns, pl.LazyFrame) and question.study.resolution is None:
            return answer_columns(columns.collect(), question)
        return answer_columns(columns, question)


@table_for.register(pl.DataFrame)
def _table(frame: _Frame, question: Question) -> pl.DataFrame:
    return _as_table(_answer(frame, question), question)


def _as_table(found: Answer, question: Question) -> pl.DataFrame:
    by = question.study.role("by")
    warn(found.warnings)
    return polars_table(found, question.schema, {column.key: str(column.name) for column in by})


def _step(frame: _Frame, question: Question) -> pl.DataFrame:
    return _as_table(off_the_pool(partial(_answer, frame, question)), question)


def _streamed_step(frame: pl.LazyFrame, question: Question, _stub: object) -> pl.DataFrame:
    return _step(frame, question)


def _narrowed(frame: pl.LazyFrame, study: Study) -> tuple[pl.LazyFrame, Study]:
    """Only the columns that the study names, or that its expressions read."""
    expressions = [column.source for column in study.inputs if column.computed]
    if any(each.meta.has_multiple_outputs() for each in expressions):
        # A selector may pick by place or by type, so it must see the whole frame.
        inputs = tuple(replace(column, source=pl.col(column.key)) for column in study.inputs)
        return _columns(frame, study), replace(study, inputs=inputs)
    used = {column.source for column in study.inputs if not column.computed}
    used.update(*(each.meta.root_names() for each in expressions))
    places = [place for place, name in enumerate(frame.collect_schema()) if name in used]
    return frame.select(pl.nth(places)), study


@table_for.register
def _lazy(frame: pl.LazyFrame, question: Question) -> pl.LazyFrame:
    """One pure step, around the function that an eager frame runs."""
    study = question.study
    dtypes = rows_from(_columns(frame, study), study).plan.collect_schema()
    keys = {str(column.name): dtypes[column.key] for column in study.role("by")}
    inner = dtypes[study.inner[-1].key] if study.inner else None
    if study.resolution is None:
        source, study = _narrowed(frame, study)
        step = partial(_step, question=replace(question, study=study))
    else:  # a streamed source is read in several passes, so the plan starts from a stub
        source, step = pl.LazyFrame({"streamed": [True]}), partial(_streamed_step, frame, question)
    # Without these flags a later filter, select or head would change the rows analysed.
    return source.map_batches(
        step,
        schema=keys | polars_schema(question.schema, inner),
        predicate_pushdown=False,
        projection_pushdown=False,
        slice_pushdown=False,
    )


@read_columns.register(pl.DataFrame)
@read_columns.register(pl.LazyFrame)
def _read_columns(frame: _Frame, study: Study) -> pl.DataFrame:
    columns = _columns(frame, study)
    return columns.collect() if isinstance(columns, pl.LazyFrame) else columns


@with_answers.register(pl.DataFrame)
@with_answers.register(pl.LazyFrame)
def _with_answers(frame: _Frame, form: Form, name: str) -> _Frame:
    names: list[str] = frame.collect_schema().names()
    study = study_of_rule(form)
    refuse_if_taken(name, names)
    _columns(frame.clear(), study)  # for its checks
    inputs = {column.key: pl.nth(names.index(column.source)) for column in study.inputs}
    plan = with_last_column(frame.with_columns(**inputs), study, form, name)
    if isinstance(frame, pl.LazyFrame):
        return plan.select(pl.nth([*range(len(names)), -1]))
    return frame.with_columns(collect_in_order(plan.select(pl.nth(-1)), form))
