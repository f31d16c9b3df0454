"""What every public function shares: the study arguments, in its signature and its help."""

import inspect
from collections.abc import Callable, Collection, Iterable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from uplift_frames._errors import nearest
from uplift_frames._study import DEFAULTS

P = ParamSpec("P")
R = TypeVar("R")

STUDY_HELP = """
Study arguments:
    score: Column, or list of columns with one model each. The highest score ranks first.
    treatment: Column of arms.
    outcome: Column that is binary or any finite number. Higher is better.
    control, treated: Arm labels, unless the arms are 0/1, yes/no or true/false. `treated` may
        be a list, which is pooled. Other arms are left out.
    by: Column or list. Each segment is ranked on its own.
    missing: "raise", or "drop" to leave out incomplete rows.
    level: Confidence level. None leaves out all uncertainty.
    weight: Column of sampling weights.
    propensity: Column with each row's known chance of treatment.
    cluster: Column naming the unit that was randomised.
    adjust: Column or list of pre-treatment covariates that cut variance.
    resolution: Pool scores into about this many cells, for bounded memory.
"""

STUDY_PARAMETERS = [
    inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)
    for name, default in DEFAULTS.items()
]


def check_keywords(caller: str, given: Iterable[str], known: Collection[str]) -> None:
    for keyword in given:
        if keyword not in known:
            hint = nearest(keyword, known)
            raise TypeError(f"{caller} got an unexpected keyword argument {keyword!r}.{hint}")


def method(function: Callable[P, R]) -> Callable[P, R]:
    """Spell out `**study` for `help`, and refuse the keywords that it would swallow."""
    signature = inspect.signature(function)
    own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
    options = [p for p in signature.parameters.values() if p.name == "options"]
    known = [parameter.name for parameter in (*own, *STUDY_PARAMETERS)]

    @wraps(function)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        if not options:
            check_keywords(f"{function.__name__}()", keywords, known)
        return function(*arguments, **keywords)

    public: Any = checked
    public.__signature__ = signature.replace(parameters=[*own, *STUDY_PARAMETERS, *options])
    public.__doc__ = f"{inspect.getdoc(function)}\n{STUDY_HELP}"
    public.__module__ = "uplift_frames"
    return checked
