"""From what an argument holds (names, expressions, lists, dicts) to the columns in use."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Integral, Real
from operator import length_hint
from typing import Any

import numpy as np
import polars as pl

from uplift_frames._errors import UpliftError, listed, shown
from uplift_frames._request import arguments as valid
from uplift_frames._request.outcomes import Effects, Ratio, Totals, form_of
from uplift_frames._request.roles import ROLES, Limit
from uplift_frames._rules.forms import Allocation, Form, HasForm

_MOST_COLUMNS = 10_000
"""A longer list is taken to hold the values of a column, and not names."""
NOT_VALUES = " To use values from outside the frame, add them to it as a column, and pass its name."


@dataclass(frozen=True)
class Slot:
    """A column in use. Engines know it as `key`, so no name of the user's is ever a pattern."""

    role: str
    place: int
    name: Hashable
    """As results show it."""
    source: Any = field(default=None, compare=False)
    """The column's name in the frame, or the host's expression."""
    arm: object = None
    """The arm's label, where the role maps arms to columns."""
    limits: tuple[Limit, ...] = ()
    holds: str = "numbers"
    constant: float | None = None
    """One number for every row. `source` is then a polars literal, which other hosts replace."""
    keyed: bool = False
    """Its name is a key of the user's dict."""
    rule: Form | None = field(default=None, compare=False)
    """A `Rule`, whose answers replace the constant that the host puts in this column."""

    @property
    def key(self) -> str:
        return f"{self.role}{self.place}"

    @property
    def computed(self) -> bool:
        return type(self.source) is not str and is_expression(self.source)

    @property
    def column(self) -> Hashable:
        """As messages show it."""
        return self.name if self.computed or self.source is None else self.source

    def __str__(self) -> str:
        if self.rule is not None:
            return f"the column of answers from {shown(self.name)}"
        if self.constant is not None:
            return f"{self.role}={self.constant:g}"
        return f"column {shown(self.column)}" + f" ({self.role})" * (self.column != self.role)


class RuleInput(Slot):
    """A column that a rule reads. `apply` keeps it beside the user's, hence the unlikely key."""

    @property
    def key(self) -> str:
        return f"_uplift_{super().key}"

    def __str__(self) -> str:
        return f"column {shown(self.name)}, which the rule reads,"


def rule_inputs(forms: Sequence[Form]) -> list[Slot]:
    """Each column that these rules read, once."""
    read = {
        "rule_score": [name for form in forms for name in form.scores],
        "rule_key": [name for form in forms for name in form.groups],
    }
    return [
        RuleInput(role, place, name, name, holds=ROLES[role].holds)
        for role, names in read.items()
        for place, name in enumerate(dict.fromkeys(names))
    ]


@dataclass(frozen=True)
class Bound:
    """A score or outcome from `df.uplift(...)`, which a method that has no use for it may skip."""

    value: Any


def unbound(value: Any) -> Any:
    return value.value if isinstance(value, Bound) else value


def is_expression(value: object) -> bool:
    of_pandas_or_spark = type(value).__name__ in ("Expression", "Column")
    return isinstance(value, pl.Expr) or of_pandas_or_spark or callable(value)


def is_several(role: str, value: object) -> bool:
    """A tuple as the outcome is the name of a column with several header rows."""
    lists = (list, Mapping) if role == "outcome" else (list, tuple, Mapping)
    is_list = isinstance(value, lists) or type(value).__name__ in ("Index", "ndarray")
    return is_list and ROLES[role].several


def slot(role: str, place: int, source: object, name: Hashable = None, **more: Any) -> Slot:
    if isinstance(source, Totals | Effects | Ratio):
        raise UpliftError(f"{type(source).__name__} is a kind of outcome=, not of {role}=.")
    if isinstance(source, HasForm):
        return _slot_of_rule(role, place, source._form, name)
    is_name = isinstance(source, Hashable) and type(source).__name__ != "Series"
    if source is None or not (is_expression(source) or is_name):
        is_list = isinstance(source, list) and not ROLES[role].several
        raise UpliftError(
            f"{role}= takes a column's name or an expression, not a {type(source).__name__}. "
            f"{'Pass one column. ' * is_list}Add the values to the frame first."
        )
    more = {"limits": ROLES[role].limits, "holds": ROLES[role].holds} | more
    is_fraction = isinstance(source, Real | Decimal) and not isinstance(source, Integral)
    if role == "propensity" and is_fraction:  # a whole number may be the name of a column
        chance = _chance(source)
        return Slot(role, place, chance, pl.lit(chance), constant=chance, **more)
    return Slot(role, place, _name(role, source) if name is None else name, source, **more)


def _slot_of_rule(role: str, place: int, form: Form, name: Hashable) -> Slot:
    if role not in ("rule", "assign", "reference"):
        raise UpliftError(
            f"{role}= takes a column, not a Rule. Pass the rule to policy, or add its answers to "
            "the frame with rule.apply(df)."
        )
    holds = "labels" if isinstance(form, Allocation) else "answers"
    if name is None:
        name = "reference" if role == "reference" else "rule"
    return Slot(role, place, name, pl.lit(1.0), holds=holds, constant=1.0, rule=form)


def _chance(value: object) -> float:
    chance = valid.number("propensity", value)
    if not 0 < chance < 1:
        hint = f" For {chance:g}% pass propensity={chance / 100:g}." if 1 < chance < 100 else ""
        raise UpliftError(f"propensity must lie between 0 and 1, not {chance:g}.{hint}")
    return valid.within_range("propensity", chance)


def _name(role: str, source: Any) -> Any:
    if isinstance(source, pl.Expr):
        name = source.meta.output_name(raise_if_undetermined=False)
        return role if name in (None, "literal") else name
    return role if is_expression(source) else source


def entries(role: str, value: object) -> list[tuple[Hashable, Any]]:
    """Each thing that an argument lists, with its name where a dict gives one."""
    if isinstance(value, Mapping):
        if role in ("cost", "propensity"):
            raise UpliftError(
                f"{role}= maps arms to columns only in allocate and choose, and in policy with "
                "assign= or a rule of arms; here it names a column."
            )
        if not ROLES[role].named:
            takes = "a column or a list of them" if ROLES[role].several else "one column"
            raise UpliftError(f"{role}= takes {takes}, not a dict.")
        return list(value.items())
    if value is None or not is_several(role, value):
        return [] if value is None else [(None, value)]
    if (size := length_hint(value)) > _MOST_COLUMNS:
        raise UpliftError(f"{role}= takes names of columns, not {size:,} values.{NOT_VALUES}")
    return [(None, v.item() if isinstance(v, np.generic) else v) for v in valid.as_list(value)]


def _outcome_slot(place: int, outcome: object, name: Hashable) -> Slot:
    """Of a ratio, the numerator, which results name after both columns."""
    own = slot("outcome", place, form_of(outcome)[1], name)
    if name is not None or not isinstance(outcome, Ratio):
        return own
    return replace(own, name=f"{own.name} / {slot('denominator', place, outcome.denominator).name}")


def slots_of(role: str, value: object) -> list[Slot]:
    if value is None:
        return []
    if type(value) is str:  # the usual case, which needs none of the checks below
        return [Slot(role, 0, value, value, limits=ROLES[role].limits, holds=ROLES[role].holds)]
    keyed = isinstance(value, Mapping)
    slots = [
        _outcome_slot(place, each, name)
        if role == "outcome"
        else slot(role, place, each, name, keyed=keyed)
        for place, (name, each) in enumerate(entries(role, value))
    ]
    # Expressions may share a name that no result shows.
    names = [str(each.name) for each in slots if ROLES[role].named or not each.computed]
    if twice := [shown(name) for name, times in Counter(names).items() if times > 1]:
        way_out = " Name each in a dict, as in {'a': ..., 'b': ...}."
        if not (any(each.computed for each in slots) and ROLES[role].named):
            way_out = NOT_VALUES * (len(names) - len(set(names)) > 1 or not isinstance(value, list))
        raise UpliftError(f"{role}= names a column twice: {listed(twice, most=3)}.{way_out}")
    return slots
