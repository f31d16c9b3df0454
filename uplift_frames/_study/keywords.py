"""The types of the study arguments, as each kind of method takes them."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeAlias, TypedDict

from uplift_frames._study.outcomes import Effects, Ratio, Totals


class _Expression(Protocol):
    """A polars, pandas or Spark expression."""

    def __invert__(self) -> Any: ...


Name: TypeAlias = Hashable | _Expression | Callable[[Any], Any]
"""A column: its name, or an expression of the frame's own library."""
Names: TypeAlias = Name | Sequence[Name]
NamedColumns: TypeAlias = Names | Mapping[str, Name]
_Outcome: TypeAlias = Name | Totals | Effects | Ratio


class TrialArguments(TypedDict, total=False):
    """The study arguments that mean the same in every method."""

    treatment: Name
    outcome: _Outcome | Sequence[_Outcome] | Mapping[str, _Outcome]
    control: object
    treated: object
    arms: Sequence[object] | None
    lower_is_better: bool
    by: NamedColumns | None
    missing: Literal["raise", "drop"]
    level: float | None
    weight: Name | None
    strata: Names | None
    cluster: Name | None
    biased: Literal["null", "keep"]
    adjust: Names | None


class StudyArguments(TrialArguments, total=False):
    score: NamedColumns | Mapping[Any, Names] | None
    propensity: Name | float | Mapping[Any, Name | float] | None
    within: Names | None
    fold: Name | None
    resolution: int | None


class AllocationArguments(TrialArguments, total=False):
    score: Mapping[Any, Name]
    propensity: Mapping[Any, Name | float] | None
    fold: Name | None
    resolution: int | None


class ChoiceArguments(TrialArguments, total=False):
    score: NamedColumns | Mapping[Any, Name]
    propensity: Name | float | Mapping[Any, Name | float] | None
    within: Names | None
    fold: Name | None
    resolution: int | None


class PolicyArguments(TrialArguments, total=False):
    score: NamedColumns
    propensity: Name | float | Mapping[Any, Name | float] | None
    resolution: int | None
