"""`df.uplift`: binds study arguments, and forwards to the public functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn

import pandas as pd
import polars as pl

import uplift_frames._run.pandas
import uplift_frames._run.polars  # noqa: F401
from uplift_frames._binding import MONEY, arguments_for
from uplift_frames._expressions import UpliftExpressions
from uplift_frames._run.guesses import BY_KEYWORD, no_such_method
from uplift_frames._run.method import STUDY_HELP, STUDY_PARAMETERS, check_keywords
from uplift_frames._study.columns import DEFAULTS

_NOT_THE_COLUMN = 'df.uplift is the accessor of uplift_frames. For a column, write df["uplift"].'
_BINARY = "add sub mul truediv floordiv mod pow and or xor"
_OTHERS = "eq ne lt le gt ge neg abs invert round len iter getitem setitem contains array"
_SELF = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Uplift:
    """Evaluate uplift models on this frame.

    Call a method, as in `df.uplift.at_k(0.2, score="model_a")`, or bind the study arguments once
    with `trial = df.uplift(score="model_a")`. A method's own arguments override the bound ones.
    """

    def __init__(self, frame: Any, bound: Mapping[str, Any] | None = None) -> None:
        self._frame, self._bound = frame, dict(bound or {})

    def __call__(self, *by_position: NoReturn, **study: Any) -> Uplift:
        if by_position:
            raise TypeError(f"uplift() takes no argument by position. {BY_KEYWORD}")
        check_keywords("uplift()", study, [*DEFAULTS, *MONEY])
        # Copied, so that changing a list later does not change what was bound.
        copies = {name: v.copy() if isinstance(v, list | dict) else v for name, v in study.items()}
        return Uplift(self._frame, self._bound | copies)

    if not TYPE_CHECKING:  # type checkers would accept any name

        def __getattr__(self, name: str) -> NoReturn:
            raise no_such_method("df.uplift", name, _methods())

    def __repr__(self) -> str:
        shown = {name: DEFAULTS[name] for name in ("score", "treatment", "outcome")} | self._bound
        kind = type(self._frame)
        return (
            f"<uplift on a {kind.__module__.partition('.')[0]} {kind.__name__}: "
            f"{', '.join(f'{name}={value!r}' for name, value in shown.items())}>\n"
            f"Methods: {', '.join(_methods())}"
        )


def _methods() -> list[str]:
    return [name for name in vars(Uplift) if not name.startswith("_")]


_bind: Any = Uplift.__call__
_bind.__signature__ = inspect.Signature(
    [
        _SELF,
        *STUDY_PARAMETERS,
        *(
            inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY, default=v)
            for n, v in MONEY.items()
        ),
    ]
)
_bind.__doc__ = f"""Bind the study arguments and the prices once, for every method.

It returns an accessor, as in `trial = df.uplift(score="model_a", value=40, cost=1.5)`. A method's
own arguments override the bound ones, and it ignores a bound one that cannot affect its answer.

Args:
    value: The worth of one unit of outcome: a number, or a column.
    cost: The cost of treating a person, known beforehand in both arms: a number, or a column.
        With several treatments, a dict from arm to either.
    incurred: A column of money spent because of what happened, such as a coupon redeemed.
    budget: The most to spend, on the campaign's scale.
    population: The size of the campaign, to which people and money are scaled from the trial.
{STUDY_HELP}"""


class _InPlaceOfColumn(Uplift):
    """The accessor where a column is named `uplift`. It refuses column operations."""

    __hash__ = Uplift.__hash__

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"There is no method {name!r}: {_NOT_THE_COLUMN}")


def _refuse(*_: object, **__: object) -> NoReturn:
    raise TypeError(_NOT_THE_COLUMN)


for _name in (*_BINARY.split(), *(f"r{name}" for name in _BINARY.split()), *_OTHERS.split()):
    setattr(_InPlaceOfColumn, f"__{_name}__", _refuse)


class ColumnAware:
    """`.uplift` on pandas and Spark, where an attribute is also a way to name a column."""

    def __get__(self, frame: Any, owner: object = None) -> Any:
        if frame is None:
            return Uplift
        return (_InPlaceOfColumn if "uplift" in frame.columns else Uplift)(frame)

    __set__ = _refuse


class _Uncached:
    """`.uplift` on polars, whose own descriptor stores the namespace on the frame.

    That would be a cycle, and keep a deleted frame in memory until the garbage collector runs.
    """

    def __init__(self, namespace: type) -> None:
        self._namespace = namespace

    def __get__(self, instance: Any, owner: object = None) -> Any:
        return self._namespace if instance is None else self._namespace(instance)


def register(functions: Iterable[Callable[..., Any]]) -> None:
    """Put `.uplift` on pandas and polars objects. Running it again changes nothing."""
    pd.DataFrame.uplift = ColumnAware()  # type: ignore[attr-defined]
    for owner, decorator, namespace in (
        (pl.DataFrame, pl.api.register_dataframe_namespace, Uplift),
        (pl.LazyFrame, pl.api.register_lazyframe_namespace, Uplift),
        (pl.Expr, pl.api.register_expr_namespace, UpliftExpressions),
    ):
        if getattr(owner, "uplift", None) is not namespace:
            decorator("uplift")(namespace)
            owner.uplift = _Uncached(namespace)  # type: ignore[union-attr]
    for function in functions:
        setattr(Uplift, function.__name__, _forwarding(function))


def _forwarding(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def forward(self: Uplift, *arguments: Any, **keywords: Any) -> Any:
        if self._bound:
            keywords = arguments_for(function, self._frame, self._bound, arguments, keywords)
        return function(self._frame, *arguments, **keywords)

    signature = inspect.signature(function)
    _, *parameters = signature.parameters.values()
    forward.__signature__ = signature.replace(parameters=[_SELF, *parameters])  # type: ignore[attr-defined]
    return forward
