"""The two ways to put a question to a frame. Each host registers its frame types here."""

from functools import singledispatch
from typing import Any, Protocol, TypeVar

from uplift_frames._request.question import Question
from uplift_frames._run.executor import Answer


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
