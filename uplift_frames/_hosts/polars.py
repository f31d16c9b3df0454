"""Polars DataFrames and LazyFrames."""

import polars as pl

from uplift_frames._errors import UpliftError, warn
from uplift_frames._hosts.dispatch import ask_now, table_for
from uplift_frames._hosts.tables import polars_table, result_schema
from uplift_frames._question import Question
from uplift_frames._tally.pipeline import Answer, answer, plan
from uplift_frames._tally.polars_rows import PolarsRows, rows_from


def _rows(frame: pl.DataFrame | pl.LazyFrame, question: Question, *, read: bool) -> PolarsRows:
    study, schema = question.study, frame.collect_schema()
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
        return rows_from(pl.DataFrame({k: frame.to_series(p) for k, p in places.items()}), study)
    columns = frame.select(pl.nth(place).alias(key) for key, place in places.items())
    rows = rows_from(columns, study)  # a fault of the schema is raised before the frame is read
    return rows_from(columns.collect(), study) if read and not rows.streamed else rows


@ask_now.register(pl.DataFrame)
@ask_now.register(pl.LazyFrame)
def _answer(frame: pl.DataFrame | pl.LazyFrame, question: Question) -> Answer:
    return answer(_rows(frame, question, read=True), question)


def _present(found: Answer, question: Question) -> pl.DataFrame:
    warn(found.warnings)
    return polars_table(found, question, {s.key: str(s.name) for s in question.study.role("by")})


@table_for.register
def _eager(frame: pl.DataFrame, question: Question) -> pl.DataFrame:
    return _present(_answer(frame, question), question)


@table_for.register
def _lazy(frame: pl.LazyFrame, question: Question) -> pl.LazyFrame:
    rows = _rows(frame, question, read=False)
    dtypes = rows.plan.collect_schema()
    keys = {str(slot.name): dtypes[slot.key] for slot in question.study.role("by")}
    schema = pl.Schema(keys | result_schema(question))
    return plan(rows, question, lambda found: _present(found, question), schema)
