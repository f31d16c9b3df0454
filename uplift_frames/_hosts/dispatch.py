"""The two ways to put a question to a frame. Each host registers its frame types here."""

from collections.abc import Callable
from functools import singledispatch
from typing import Any, Protocol, TypeVar

from uplift_frames._question import Question
from uplift_frames._tally.pipeline import Answer


class AnyFrame(Protocol):
    """A pandas DataFrame, a polars DataFrame or LazyFrame, or a Spark DataFrame."""

    @property
    def columns(self) -> Any: ...


Frame = TypeVar("Frame", bound=AnyFrame)


@singledispatch
def ask_now(frame: object, question: Question) -> Answer:
    """The answer in the core's own arrays, running a lazy frame if need be."""
    hint = "; for Spark, import uplift_frames.spark first" * ("pyspark" in type(frame).__module__)
    raise TypeError(f"Expected a pandas or polars frame, not {type(frame).__name__}{hint}.")


@singledispatch
def table_for(frame: object, question: Question) -> object:
    return ask_now(frame, question)


def ask(frame: Frame, question: Question) -> Frame:
    """The answer as a table of the frame's own kind."""
    return table_for(frame, question)  # type: ignore[return-value]


class _NoFrame:
    """Stands in for a frame, to have a public function check its arguments and do no more."""


@table_for.register
def _unanswered(frame: _NoFrame, question: Question) -> Question:
    return question


def question_of(function: Callable[..., Any], **arguments: Any) -> Question:
    return function(_NoFrame(), **arguments)  # type: ignore[no-any-return]
