"""From what an argument holds (names, expressions, lists, dicts) to the columns in use."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.outcomes import Effects, Totals, form_of
from uplift_frames._request.roles import ROLES, Limit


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

    @property
    def key(self) -> str:
        return f"{self.role}{self.place}"

    @property
    def computed(self) -> bool:
        return is_expression(self.source)

    @property
    def column(self) -> Hashable:
        """As messages show it."""
        return self.name if self.computed or self.source is None else self.source

    def __str__(self) -> str:
        return f"column {self.column!r}" + f" ({self.role})" * (self.column != self.role)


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
    listed = isinstance(value, lists) or type(value).__name__ in ("Index", "ndarray")
    return listed and ROLES[role].several


def slot(role: str, place: int, source: object, name: Hashable = None, **more: Any) -> Slot:
    if isinstance(source, Totals | Effects):
        raise UpliftError(f"{type(source).__name__} is a kind of outcome=, not of {role}=.")
    is_name = isinstance(source, Hashable) and type(source).__name__ != "Series"
    if source is None or not (is_expression(source) or is_name):
        raise UpliftError(
            f"{role}= takes a column's name or an expression, not a {type(source).__name__}. "
            "Add the values to the frame first."
        )
    more = {"limits": ROLES[role].limits, "holds": ROLES[role].holds} | more
    return Slot(role, place, _name(role, source) if name is None else name, source, **more)


def _name(role: str, source: Any) -> Any:
    if isinstance(source, pl.Expr):
        name = source.meta.output_name(raise_if_undetermined=False)
        return role if name in (None, "literal") else name
    return role if is_expression(source) else source


def entries(role: str, value: object) -> list[tuple[Hashable, Any]]:
    """Each thing that an argument lists, with its name where a dict gives one."""
    if isinstance(value, Mapping):
        if not ROLES[role].named:
            raise UpliftError(
                f"{role}= maps arms to columns only in allocate, and in policy with assign=; "
                "here it names a column."
            )
        return list(value.items())
    if value is None or not is_several(role, value):
        return [] if value is None else [(None, value)]
    return [(None, v.item() if type(v).__module__ == "numpy" else v) for v in valid.as_list(value)]


def slots_of(role: str, value: object) -> list[Slot]:
    slots = [
        slot(role, place, form_of(each)[1] if role == "outcome" else each, name)
        for place, (name, each) in enumerate(entries(role, value))
    ]
    # Expressions may share a name that no result shows.
    names = [str(each.name) for each in slots if ROLES[role].named or not each.computed]
    if len(set(names)) < len(names):
        way_out = f" Name each in a dict, as in {role}={{'a': ..., 'b': ...}}."
        computed = any(each.computed for each in slots) and ROLES[role].named
        raise UpliftError(f"{role}= names a column twice: {names}.{way_out * computed}")
    return slots
