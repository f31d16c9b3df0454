"""Turns the builder of a question into a public function of a frame."""

import inspect
import textwrap
from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import Any, ParamSpec, Protocol, cast

import polars as pl

from uplift_frames._run.arms import for_each_arm, joined
from uplift_frames._run.dispatch import Frame, table_for
from uplift_frames._run.guesses import BY_KEYWORD, keyword_hint
from uplift_frames._run.metric import Question
from uplift_frames._study.columns import DEFAULTS, ROLES

_LAST = ("relative",)
"""Options that follow the study arguments in a signature."""

P = ParamSpec("P")

STUDY_HELP = "\nStudy arguments:\n" + "".join(
    textwrap.fill(
        f"{name}: {ROLES[name].help}", 96, initial_indent=" " * 4, subsequent_indent=" " * 8
    )
    + "\n"
    for name in DEFAULTS
)
STUDY_PARAMETERS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
    for name, default in DEFAULTS.items()
]
_FRAME = inspect.Parameter("frame", inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Method(Protocol[P]):
    __name__: str
    score_is_optional: bool
    """On a frame with no column `score`, a call that names none is a call without one."""

    def __call__(self, frame: Frame, *args: P.args, **kwargs: P.kwargs) -> Frame: ...

    def __hash__(self) -> int: ...

    def question(self, *args: P.args, **kwargs: P.kwargs) -> Question:
        """What a call with these arguments would ask of a frame."""


def check_keywords(caller: str, given: Iterable[str], known: Collection[str]) -> None:
    for keyword in given:
        if keyword not in known:
            hint = keyword_hint(keyword, known)
            raise TypeError(f"{caller} got an unexpected keyword argument {keyword!r}.{hint}")


def own_parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The parameters other than the frame and study arguments."""
    parameters = inspect.signature(function).parameters.items()
    return {n: p for n, p in parameters if n not in (*DEFAULTS, "frame", "study", "options")}


def publish(function: Callable[..., Any], source: Callable[..., Any] | None = None) -> Any:
    """Spell out the study arguments in the signature and the help."""
    source, public = source or function, cast(Any, function)
    own = list(own_parameters(source).values())
    options = [p for p in inspect.signature(source).parameters.values() if p.name == "options"]
    first, last = ([p for p in own if (p.name in _LAST) == late] for late in (False, True))
    parameters = [_FRAME, *first, *STUDY_PARAMETERS, *last, *options]
    public.__signature__ = inspect.Signature(parameters)
    public.__doc__ = f"{inspect.getdoc(source)}\n{STUDY_HELP}"
    public.__name__ = public.__qualname__ = source.__name__
    public.__module__ = "uplift_frames"
    return public


def column_names(frame: Any) -> list[Any]:
    return list(
        frame.collect_schema() if isinstance(frame, pl.LazyFrame) else getattr(frame, "columns", ())
    )


def default_score(frame: Any) -> dict[str, Any]:
    """`score=None`, if the frame lacks the column that `score` names by default."""
    return {} if DEFAULTS["score"] in column_names(frame) else {"score": None}


def method(builder: Callable[P, Question]) -> Method[P]:
    """The result is a table of the frame's own kind. Unknown keywords are refused."""
    known = [*own_parameters(builder), *DEFAULTS]
    positional = [n for n, p in own_parameters(builder).items() if p.kind is not p.KEYWORD_ONLY]

    def function(frame: Any, *arguments: Any, **keywords: Any) -> Any:
        if len(arguments) > len(positional):
            takes = f"only {', '.join(positional)}" if positional else "no option"
            raise TypeError(f"{builder.__name__}() takes {takes} by position. {BY_KEYWORD}")
        check_keywords(f"{builder.__name__}()", keywords, known)
        if "score" not in keywords and public.score_is_optional:
            keywords |= default_score(frame)
        if keywords.get("arms") is None:
            return table_for(frame, builder(*arguments, **keywords))
        return table_for(frame, joined(for_each_arm(partial(builder, *arguments), keywords)))

    public = publish(function, builder)
    public.question, public.score_is_optional = builder, False
    return cast(Method[P], public)
