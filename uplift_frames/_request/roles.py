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
    return (value <= bound) | (value >= 1)


def _vanishes(value: Any, bound: float) -> Any:
    return (value > 0) & (value < bound)


def _not_whole(value: Any, unit: float) -> Any:
    return value % unit != 0


def _not_yes_or_no(value: Any, yes: float) -> Any:
    return (value != 0) & (value != yes)


FINITE = Limit(
    exceeds,
    LARGEST,
    "infinite value",
    f" (or beyond {LARGEST:g}); cap them, or filter those rows out",
)
_UNSIGNED = (FINITE, Limit(operator.lt, 0, "negative value", "; a {role} must be at least 0"))
LOWER_IS_BETTER = (
    "For an outcome that loses money, such as churn, negate the outcome and keep the value "
    "positive: see 'An outcome where lower is better' in the manual's recipes"
)
_WORTH = Limit(operator.lt, 0, "negative value", f"; it must be at least 0. {LOWER_IS_BETTER}")
_VANISHING = Limit(_vanishes, 1 / LARGEST, "value", " too close to 0 to divide by; scale it up")
_NO_CHANCE = "leave out people who had no chance of being in one of the arms"
_CHANCE = (
    Limit(_no_chance, 0, "value", f" outside (0, 1); {_NO_CHANCE}"),
    Limit(operator.lt, 1 / LARGEST, "value", f" too close to 0 to divide by; {_NO_CHANCE}"),
)
TALLIED = (
    FINITE,
    Limit(operator.lt, 0, "negative value", "; a number of people must be at least 0"),
    Limit(_not_whole, 1, "value", " with a fraction; it counts people, so pass no mean or rate"),
)
_YES_OR_NO = (Limit(_not_yes_or_no, 1, "value", " other than 0 and 1; a {role} says yes or no"),)


@dataclass(frozen=True)
class Role:
    help: str = ""
    """Empty for a column that only some methods take, and describe themselves."""
    default: object = None
    holds: Literal["setting", "numbers", "answers", "traits", "labels", "keys"] = "numbers"
    """A setting is no column. Answers are numbers, or yes and no as text. Traits are numbers or
    categories. Labels name arms. Keys are only matched."""
    several: bool = False
    named: bool = False
    """Results show its columns' names, so a dict may give them."""
    nullable: bool = False
    inner: bool = False
    """Each of its columns in turn splits the segments of `by` further."""
    limits: tuple[Limit, ...] = (FINITE,)


ROLES = {
    "score": Role(
        "Column, or list or dict of them with one model each. The highest score ranks first.",
        "score",
        several=True,
        named=True,
        limits=(),
    ),
    "treatment": Role("Column of arms.", "treatment", "labels"),
    "outcome": Role(
        "Column that is binary or any finite number, `Totals`, `Effects` or `Ratio`. Higher is "
        "better. A list or dict of them adds the column `outcome` to the result.",
        "outcome",
        "answers",
        several=True,
        named=True,
    ),
    "control": Role(
        "The control's label, unless arms are 0/1, yes/no or true/false.", None, "setting"
    ),
    "treated": Role("A label, or a list that is pooled. Other arms are left out.", None, "setting"),
    "by": Role(
        "Column, list or dict. Each segment is ranked on its own.",
        holds="keys",
        several=True,
        named=True,
        nullable=True,
    ),
    "within": Role(
        "Column or list. Rank inside each group, and then pool the groups.",
        holds="keys",
        several=True,
        nullable=True,
    ),
    "fold": Role(
        "Column naming the cross-validation fold whose model scored the row. As `within`, with "
        "wider errors.",
        holds="keys",
        nullable=True,
    ),
    "missing": Role('"raise", or "drop" to leave out incomplete rows.', "raise", "setting"),
    "level": Role("Confidence level. None leaves out all uncertainty.", 0.95, "setting"),
    "weight": Role("Column of sampling weights.", limits=_UNSIGNED),
    "propensity": Role(
        "Column with each row's known chance of treatment, or one number: the planned split.",
        limits=_CHANCE,
    ),
    "cluster": Role("Column naming the unit that was randomised.", holds="keys"),
    "adjust": Role(
        "Column or list of pre-treatment covariates that cut variance: numbers or categories.",
        holds="traits",
        several=True,
    ),
    "resolution": Role("Pool scores into about this many cells, to bound memory.", None, "setting"),
    "count": Role(limits=TALLIED),
    "squares": Role(limits=_UNSIGNED),
    "denominator": Role(holds="answers", limits=(*_UNSIGNED, _VANISHING)),
    "cost": Role(limits=_UNSIGNED),
    "value": Role(limits=(FINITE, _WORTH)),
    "incurred": Role(),
    "rule": Role(holds="answers", several=True, named=True, limits=_YES_OR_NO),
    "assign": Role(holds="labels"),
    "reference": Role(holds="answers", limits=_YES_OR_NO),
    "time": Role(holds="keys", inner=True),
    "across": Role(holds="keys", several=True, named=True, nullable=True, inner=True),
    "rule_score": Role(nullable=True, limits=()),
    "rule_key": Role(holds="keys", nullable=True),
    "profile": Role(holds="traits", several=True, named=True, nullable=True),
}

DEFAULTS: dict[str, Any] = {name: role.default for name, role in ROLES.items() if role.help}
"""The study arguments."""
