"""`df.uplift`: binds study arguments, and forwards to the public functions."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from typing import Any

from uplift_frames._api.method import STUDY_HELP, STUDY_PARAMETERS, check_keywords
from uplift_frames._study import DEFAULTS

_SELF = inspect.Parameter("self", inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Uplift:
    """Evaluate uplift models on this frame.

    Call a method, as in `df.uplift.at_k(0.2, score="model_a")`, or bind the study arguments once
    with `trial = df.uplift(score="model_a")`. A method's own arguments override the bound ones.
    """

    def __init__(self, frame: Any, bound: Mapping[str, Any] | None = None) -> None:
        self._frame, self._bound = frame, dict(bound or {})

    def __call__(self, **study: Any) -> Uplift:
        check_keywords("uplift()", study, DEFAULTS)
        # Copied, so that changing a list later does not change what was bound.
        copies = {name: v.copy() if isinstance(v, list | dict) else v for name, v in study.items()}
        return Uplift(self._frame, self._bound | copies)

    def __repr__(self) -> str:
        shown = {name: DEFAULTS[name] for name in ("score", "treatment", "outcome")} | self._bound
        kind = type(self._frame)
        return (
            f"<uplift on a {kind.__module__.partition('.')[0]} {kind.__name__}: "
            f"{', '.join(f'{name}={value!r}' for name, value in shown.items())}>\n"
            f"Methods: {', '.join(name for name in vars(Uplift) if not name.startswith('_'))}"
        )


_bind: Any = Uplift.__call__
_bind.__signature__ = inspect.Signature([_SELF, *STUDY_PARAMETERS])
_bind.__doc__ = f"A new accessor that passes these study arguments to every method.\n{STUDY_HELP}"


def add_methods(functions: Iterable[Callable[..., Any]]) -> None:
    for function in functions:
        setattr(Uplift, function.__name__, _forwarding(function))


def _forwarding(function: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(function)
    def forward(self: Uplift, *arguments: Any, **keywords: Any) -> Any:
        return function(self._frame, *arguments, **(self._bound | keywords))

    signature = inspect.signature(function)
    _, *parameters = signature.parameters.values()
    forward.__signature__ = signature.replace(parameters=[_SELF, *parameters])  # type: ignore[attr-defined]
    return forward
