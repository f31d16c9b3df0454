"""The frozen, checked description of a trial's columns."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypedDict

from uplift_frames import _arguments as check
from uplift_frames._errors import UpliftError, listed, nearest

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


DEFAULTS: dict[str, Any] = {
    "score": "score",
    "treatment": "treatment",
    "outcome": "outcome",
    "control": None,
    "treated": None,
    "by": None,
    "missing": "raise",
    "level": 0.95,
    "weight": None,
    "propensity": None,
    "cluster": None,
    "adjust": None,
    "resolution": None,
}


@dataclass(frozen=True)
class Slot:
    """A column in use. Engines know it as `key`, so no name of the user's is ever a pattern."""

    role: str
    place: int
    name: Name

    @property
    def key(self) -> str:
        return f"{self.role}{self.place}"

    @property
    def is_identifier(self) -> bool:
        return self.role in ("by", "cluster")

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
    arms: tuple[object, ...] = ()
    """Only in `allocate`: the arms that have a score, in the order of the score slots."""
    propensity_arms: tuple[object, ...] = ()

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


def make_study(arguments: Mapping[str, Any], costs: Iterable[Name] = ()) -> Study:
    given = DEFAULTS | dict(arguments)
    check.choice("missing", given["missing"], "raise", "drop")
    level, resolution = given["level"], given["resolution"]
    if level is not None and not 0 < (level := check.number("level", level)) < 1:
        raise UpliftError(
            f"level must lie between 0 and 1, such as 0.95, or be None; not {level:g}."
        )
    if resolution is not None:
        resolution = check.count("resolution", resolution, _MOST_CELLS)
    if len(check.as_list(given["control"])) > 1 or isinstance(given["control"], list):
        raise UpliftError(f"control= takes one label, not {given['control']!r}.")
    treated = [] if given["treated"] is None else check.several("treated", given["treated"])

    roles = ("score", "treatment", "outcome", "by", "weight", "propensity", "cluster", "adjust")
    names = {role: _names(role, given[role]) for role in roles} | {"cost": list(costs)}
    if names["outcome"][0] in names["adjust"] or names["treatment"][0] in names["adjust"]:
        raise UpliftError(
            "adjust= takes columns from before the treatment, not the arm or outcome."
        )
    return Study(
        tuple(Slot(role, i, name) for role in names for i, name in enumerate(names[role])),
        control=given["control"],
        treated=tuple(treated),
        drop_missing=given["missing"] == "drop",
        level=level,
        resolution=resolution,
    )


def column_name(role: str, value: object) -> Name:
    if not isinstance(value, Hashable) or type(value).__name__ in ("Expr", "Column", "Series"):
        raise UpliftError(
            f"{role}= takes a column's name, not a {type(value).__name__}. "
            "Add the values to the frame first."
        )
    return value


def _names(role: str, value: object) -> list[Name]:
    if isinstance(value, Mapping):
        raise UpliftError(f"{role}= maps arms to columns only in allocate; here it names a column.")
    takes_several = role in ("score", "by", "adjust")
    is_list = isinstance(value, list | tuple) or type(value).__name__ in ("Index", "ndarray")
    is_list &= takes_several
    values = check.as_list(value) if is_list or value is None else [value]
    names = [column_name(role, v.item() if hasattr(v, "item") and is_list else v) for v in values]
    if not names and role in ("score", "treatment", "outcome"):
        raise UpliftError(f"{role}= needs a column.")
    if len(set(names)) < len(names):
        raise UpliftError(f"{role}= names a column twice: {names}.")
    return names
