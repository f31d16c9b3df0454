"""Dispatch on the frame's type, which each adapter registers, and helpers for adapters."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import singledispatch
from typing import Any, Protocol, TypeVar

import polars as pl

from uplift_frames._errors import UpliftError
from uplift_frames._rules.forms import Form
from uplift_frames._run.execute import Answer
from uplift_frames._run.metric import Question
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study

_LONGEST_CAUSE = 300


class AnyFrame(Protocol):
    """A pandas DataFrame, a polars DataFrame or LazyFrame, or a Spark DataFrame."""

    @property
    def columns(self) -> Any: ...


Frame = TypeVar("Frame", bound=AnyFrame)


@singledispatch
def ask_now(frame: object, question: Question) -> Answer:
    """The answer in the core's own arrays, running a lazy frame if need be."""
    raise _not_a_frame(frame)


@singledispatch
def with_answers(frame: object, form: Form, name: str) -> object:
    """The frame with one more column, which holds a rule's answers."""
    raise _not_a_frame(frame)


@singledispatch
def read_columns(frame: object, study: Study) -> pl.DataFrame:
    """The columns that a rule reads, in memory and named by their keys."""
    raise _not_a_frame(frame)


def refuse_if_taken(name: str, columns: Collection[object]) -> None:
    if name in columns:
        raise UpliftError(
            f"The frame already has a column {name!r}. Drop it, or pass another name= to apply."
        )


def _not_a_frame(frame: object) -> TypeError:
    hint = "; for Spark, import uplift_frames.spark first"
    hint = hint if "pyspark" in type(frame).__module__ else ""
    return TypeError(f"Expected a pandas or polars frame, not {type(frame).__name__}{hint}.")


@singledispatch
def table_for(frame: object, question: Question) -> object:
    return ask_now(frame, question)


def computed(
    study: Study,
    is_native: Callable[[object], bool],
    native: str,
    literal: Callable[[float], object] | None = None,
) -> list[InputColumn]:
    """The inputs that are expressions, which must be of the frame's own library.

    Outside polars, `literal` makes the expression for a constant.
    """
    inputs = [
        replace(each, source=literal(each.constant)) if literal and each.constant else each
        for each in study.inputs
        if each.computed
    ]
    if column := next((each for each in inputs if not is_native(each.source)), None):
        kind = type(column.source)
        raise UpliftError(
            f"On this frame {column.role}= takes a column's name or {native}, not "
            f"{kind.__module__.partition('.')[0]}'s {kind.__name__}."
        )
    return inputs


@contextmanager
def evaluating(column: InputColumn) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error).strip().partition("\n")[0]
        cause = cause[:_LONGEST_CAUSE] + "..." if len(cause) > _LONGEST_CAUSE else cause
        kind = "" if isinstance(error, UpliftError) else f"{type(error).__name__}: "
        raise UpliftError(
            f"The expression for {column} must give one column with a value for every row. "
            f"It failed with {kind}{cause}"
        ) from error


@contextmanager
def blaming(
    inputs: list[InputColumn], errors: type[Exception], evaluate: Callable[[InputColumn], object]
) -> Iterator[None]:
    """If a lazy plan fails as it runs, try its expressions one at a time."""
    try:
        yield
    except errors:
        for column in inputs:
            with evaluating(column):
                evaluate(column)
        raise
