"""The frozen, checked description of a trial's columns."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict

from uplift_frames._errors import UpliftError, listed, nearest
from uplift_frames._request import arguments as valid
from uplift_frames._request.roles import DEFAULTS, ROLES, Limit

Name: TypeAlias = Hashable
Names: TypeAlias = Name | Sequence[Name]

_MOST_CELLS = 2**24


class TrialArguments(TypedDict, total=False):
    """The study arguments that mean the same in every method."""

    treatment: Name
    outcome: Name
    control: object
    treated: object
    by: Names | None
    missing: Literal["raise", "drop"]
    level: float | None
    weight: Name | None
    cluster: Name | None
    adjust: Names | None


class StudyArguments(TrialArguments, total=False):
    score: Names
    propensity: Name | None
    resolution: int | None


class AllocationArguments(TrialArguments, total=False):
    score: Mapping[Any, Name]
    propensity: Mapping[Any, Name] | None


@dataclass(frozen=True)
class Slot:
    """A column in use. Engines know it as `key`, so no name of the user's is ever a pattern."""

    role: str
    place: int
    name: Name
    arm: object = None
    """The arm's label, where the role maps arms to columns."""
    limits: tuple[Limit, ...] = ()

    @property
    def key(self) -> str:
        return f"{self.role}{self.place}"

    @property
    def holds(self) -> str:
        return ROLES[self.role].holds

    def __str__(self) -> str:
        return f"column {self.name!r}" + f" ({self.role})" * (self.name != self.role)


@dataclass(frozen=True)
class Study:
    slots: tuple[Slot, ...]
    control: object
    treated: tuple[object, ...]
    drop_missing: bool
    level: float | None
    resolution: int | None
    separate_arms: bool = False
    """Each treated arm stands on its own, where otherwise they are pooled."""

    def role(self, role: str) -> list[Slot]:
        return [slot for slot in self.slots if slot.role == role]

    def has(self, role: str) -> bool:
        return bool(self.role(role))

    @property
    def models(self) -> list[str]:
        return [str(slot.name) for slot in self.role("score")]

    def check_columns(self, columns: Sequence[Name]) -> None:
        for slot in self.slots:
            if slot.name not in columns:
                names = listed([repr(column) for column in columns], most=12)
                hint = nearest(slot.name, columns) or f" It has {names or 'no columns'}."
                raise UpliftError(
                    f"The frame has no column {slot.name!r} to use as {slot.role}=.{hint}"
                )
            if columns.count(slot.name) > 1:
                raise UpliftError(
                    f"The frame has {columns.count(slot.name)} columns named {slot.name!r}; "
                    "rename or drop all but one."
                )


def make_study(
    arguments: Mapping[str, Any],
    *,
    by_arm: Mapping[str, tuple[Limit, ...]] | None = None,
    **columns: object,
) -> Study:
    """`columns` are the method's own. Roles in `by_arm` map arms to columns, with more limits."""
    given: dict[str, Any] = {**DEFAULTS, **arguments, **columns}
    by_arm = by_arm or {}
    valid.choice("missing", given["missing"], "raise", "drop")
    level, resolution = given["level"], given["resolution"]
    if level is not None and not 0 < (level := valid.number("level", level)) < 1:
        raise UpliftError(
            f"level must lie between 0 and 1, such as 0.95, or be None; not {level:g}."
        )
    if resolution is not None:
        resolution = valid.count("resolution", resolution, _MOST_CELLS)
    if len(valid.as_list(given["control"])) > 1 or isinstance(given["control"], list):
        raise UpliftError(f"control= takes one label, not {given['control']!r}.")
    treated = [] if given["treated"] is None else valid.several("treated", given["treated"])

    slots: list[Slot] = []
    for name, role in ROLES.items():
        if name in by_arm and given[name] is not None:
            slots += [
                Slot(name, place, _column(name, column), arm, (*by_arm[name], *role.limits))
                for place, (arm, column) in enumerate(given[name].items())
            ]
        elif role.holds != "setting":
            names = _names(name, given.get(name))
            slots += [Slot(name, i, each, limits=role.limits) for i, each in enumerate(names)]
    after = {slot.name for slot in slots if slot.role in ("treatment", "outcome")}
    if any(slot.name in after for slot in slots if slot.role == "adjust"):
        raise UpliftError(
            "adjust= takes columns from before the treatment, not the arm or outcome."
        )
    drop = given["missing"] == "drop"
    return Study(
        tuple(slots), given["control"], tuple(treated), drop, level, resolution, bool(by_arm)
    )


def _column(role: str, value: object) -> Name:
    if not isinstance(value, Hashable) or type(value).__name__ in ("Expr", "Column", "Series"):
        raise UpliftError(
            f"{role}= takes a column's name, not a {type(value).__name__}. "
            "Add the values to the frame first."
        )
    return value


def _names(role: str, value: object) -> list[Name]:
    if isinstance(value, Mapping):
        raise UpliftError(f"{role}= maps arms to columns only in allocate; here it names a column.")
    is_list = isinstance(value, list | tuple) or type(value).__name__ in ("Index", "ndarray")
    is_list &= ROLES[role].several
    values = valid.as_list(value) if is_list or value is None else [value]
    names = [_column(role, v.item() if hasattr(v, "item") and is_list else v) for v in values]
    if not names and ROLES[role].default:
        raise UpliftError(f"{role}= needs a column.")
    if len(set(names)) < len(names):
        raise UpliftError(f"{role}= names a column twice: {names}.")
    return names
