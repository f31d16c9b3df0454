"""Every study argument, and every part that a column can play, declared once."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

LARGEST = 1e60
"""Beyond this, the fourth powers in a variance could overflow."""


class Limit(NamedTuple):
    """A value is refused where `breaks(value, bound)`."""

    breaks: Callable[[Any, float], Any]
    bound: float
    noun: str
    remedy: str


def exceeds(value: Any, bound: float) -> Any:
    return (value > bound) | (value < -bound)


def _no_chance(value: Any, bound: float) -> Any:
    return (value < bound) | (value >= 1)


FINITE = Limit(
    exceeds,
    LARGEST,
    "infinite value",
    f" (or beyond {LARGEST:g}); cap them, or filter those rows out",
)
_UNSIGNED = (FINITE, Limit(operator.lt, 0, "negative value", "; a {role} must be at least 0"))
_CHANCE = Limit(
    _no_chance,
    1 / LARGEST,
    "value",
    " outside (0, 1); leave out people who had no chance of being in one of the arms",
)


@dataclass(frozen=True)
class Role:
    help: str = ""
    """Empty for a column that only some methods take, and describe themselves."""
    default: object = None
    holds: Literal["setting", "numbers", "answers", "labels", "keys"] = "numbers"
    """A setting is no column. Answers are numbers, or yes and no as text. Keys are only matched."""
    several: bool = False
    nullable: bool = False
    limits: tuple[Limit, ...] = (FINITE,)


ROLES = {
    "score": Role(
        "Column, or list of columns with one model each. The highest score ranks first.",
        "score",
        several=True,
        limits=(),
    ),
    "treatment": Role("Column of arms.", "treatment", "labels"),
    "outcome": Role(
        "Column that is binary or any finite number. Higher is better.", "outcome", "answers"
    ),
    "control": Role(
        "The control's label, unless arms are 0/1, yes/no or true/false.", None, "setting"
    ),
    "treated": Role("A label, or a list that is pooled. Other arms are left out.", None, "setting"),
    "by": Role(
        "Column or list. Each segment is ranked on its own.",
        holds="keys",
        several=True,
        nullable=True,
    ),
    "missing": Role('"raise", or "drop" to leave out incomplete rows.', "raise", "setting"),
    "level": Role("Confidence level. None leaves out all uncertainty.", 0.95, "setting"),
    "weight": Role("Column of sampling weights.", limits=_UNSIGNED),
    "propensity": Role("Column with each row's known chance of treatment.", limits=(_CHANCE,)),
    "cluster": Role("Column naming the unit that was randomised.", holds="keys"),
    "adjust": Role("Column or list of pre-treatment covariates that cut variance.", several=True),
    "resolution": Role("Pool scores into about this many cells, to bound memory.", None, "setting"),
    "cost": Role(limits=_UNSIGNED),
}

DEFAULTS: dict[str, Any] = {name: role.default for name, role in ROLES.items() if role.help}
"""The study arguments."""
