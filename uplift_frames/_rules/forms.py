"""The forms of a rule, and the record of how it was chosen. They are plain data."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal, TypeAlias

from uplift_frames._errors import UpliftError
from uplift_frames._rules.values import KeyType, comparable, key_type

MOST_SEGMENTS = 1_000


@dataclass(frozen=True)
class Selection:
    """Whom a rule treats in one segment."""

    kind: Literal["nobody", "everybody", "threshold", "share"]
    model: str | None = None
    """As results name it. Nobody and everybody may keep the name of the model that led there."""
    score: Hashable = None
    """The column that is read. Nobody and everybody read none."""
    number: float = math.nan
    """The threshold, or the cut that a share's mid-ranks must lie under."""
    key: tuple[Hashable, ...] = ()
    """The segment's value in each `by` column."""

    @property
    def ranks(self) -> bool:
        return self.kind in ("threshold", "share")

    @property
    def threshold(self) -> float | None:
        ends = {"nobody": math.inf, "everybody": -math.inf, "share": None}
        return ends.get(self.kind, self.number)


@dataclass(frozen=True)
class Targeting:
    """A rule that says yes or no: one selection, or one for each segment of the `by` columns."""

    selections: Sequence[Selection]
    by: Sequence[Hashable] = ()
    within: Sequence[Hashable] = ()
    """Columns inside whose groups a share is taken."""

    def __post_init__(self) -> None:
        if not 1 <= len(self.selections) <= MOST_SEGMENTS:
            raise UpliftError(
                f"A rule has 1 to {MOST_SEGMENTS:,} segments, not {len(self.selections):,}."
            )
        if any(len(each.key) != len(self.by) for each in self.selections):
            raise UpliftError("Each segment of a rule needs one key for each column of `by`.")
        if len(set(self.keys())) < len(self.selections):
            raise UpliftError("Two segments of the rule have the same key.")

    @property
    def has_share(self) -> bool:
        return any(each.kind == "share" for each in self.selections)

    @property
    def scores(self) -> list[Hashable]:
        """The columns of numbers that are read."""
        return list(dict.fromkeys(each.score for each in self.selections if each.ranks))

    @property
    def groups(self) -> list[Hashable]:
        """The columns of keys that are read."""
        return list(dict.fromkeys([*self.by, *(self.within if self.has_share else ())]))

    def key_types(self) -> list[KeyType | None]:
        return [key_type(keys) for keys in zip(*(s.key for s in self.selections), strict=True)]

    def keys(self) -> list[tuple[Any, ...]]:
        """Each segment's key, in the form in which it is matched."""
        types = self.key_types()
        return [tuple(map(comparable, each.key, types)) for each in self.selections]


@dataclass(frozen=True)
class Arm:
    label: Hashable
    score: Hashable
    """The column with the arm's predicted effect."""
    cost: float | Hashable
    """A number is an amount per person. Anything else names a column."""

    @property
    def has_fixed_cost(self) -> bool:
        return isinstance(self.cost, int | float)


@dataclass(frozen=True)
class Allocation:
    """A rule that gives each person the arm with the largest positive `score - price * cost`."""

    arms: Sequence[Arm]
    control: Hashable
    price: float
    """Infinite for the rule that treats nobody."""

    @property
    def scores(self) -> list[Hashable]:
        """The columns of numbers that are read."""
        costs = [arm.cost for arm in self.arms if not arm.has_fixed_cost]
        columns = [*(arm.score for arm in self.arms), *costs]
        return [] if self.price == math.inf else list(dict.fromkeys(columns))

    @property
    def groups(self) -> list[Hashable]:
        return []

    @property
    def labels(self) -> list[Hashable]:
        """The control's, then each arm's. A column holds one type, so mixed types become text."""
        labels = [self.control, *(arm.label for arm in self.arms)]
        return labels if len(set(map(type, labels))) == 1 else [*map(str, labels)]


Form: TypeAlias = Targeting | Allocation


class HasForm:
    """What the layers below the public `Rule` know of it."""

    __slots__ = ("_form",)
    _form: Form


@dataclass(frozen=True)
class Record:
    """What `choose` was asked, and what it expected. It has no say in whom the rule treats.

    People and money are on the campaign's scale, over all segments.
    """

    _: KW_ONLY
    value: float | str
    """A number, or the name of its column. Likewise `cost`, which is None for arms."""
    cost: float | str | None
    incurred: str | None = None
    budget: float | None = None
    population: float | None = None
    level: float
    models: int = 1
    """How many were candidates."""
    people: float
    """Everyone in the campaign, treated or not."""
    share: float | None
    profit: float | None
    profit_low: float | None
    profit_high: float | None
    luck: float | None
    """What was taken off the best candidate's profit for its having been picked."""
    pays: bool | None
    segments: Sequence[Mapping[str, Any]]
    """A row for each segment: its `by` columns, and then those of `cutoff`."""


SEGMENT_COLUMNS = (
    *("model", "share", "n", "threshold", "incremental", "total_cost", "naive", "estimate"),
    *("std_error", "conf_low", "conf_high", "treat_all", "pays", "share_low", "share_high"),
)
"""The columns of `cutoff`, which a record keeps for each segment."""
