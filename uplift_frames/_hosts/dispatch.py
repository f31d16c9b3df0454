"""The two ways to put a question to a frame, and to apply a rule to it.

Each host registers its frame types here.
"""

from collections.abc import Collection
from functools import singledispatch
from typing import Any, Protocol, TypeVar

from uplift_frames._errors import UpliftError
from uplift_frames._request.question import Question
from uplift_frames._rules.forms import Form
from uplift_frames._run.executor import Answer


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


def refuse_if_taken(name: str, columns: Collection[object]) -> None:
    if name in columns:
        raise UpliftError(
            f"The frame already has a column {name!r}. Drop it, or pass another name= to apply."
        )


def _not_a_frame(frame: object) -> TypeError:
    hint = "; for Spark, import uplift_frames.spark first" * ("pyspark" in type(frame).__module__)
    return TypeError(f"Expected a pandas or polars frame, not {type(frame).__name__}{hint}.")


@singledispatch
def table_for(frame: object, question: Question) -> object:
    return ask_now(frame, question)
