"""The forms of a rule, and the record of how it was chosen. They are plain data."""

import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, TypeAlias

from uplift_frames._errors import UpliftError
from uplift_frames._rules.values import KeyType, comparable, key_type

MOST_SEGMENTS = 1_000


def is_amount(amount: object) -> bool:
    """A number is an amount per person. Anything else names a column."""
    return isinstance(amount, int | float)


@dataclass(frozen=True)
class ByProfit:
    """Ranks people by `score * value / cost`. Each of the two is an amount or a column's name."""

    value: float | Hashable
    cost: float | Hashable

    @property
    def columns(self) -> list[Hashable]:
        return [each for each in (self.value, self.cost) if not is_amount(each)]


@dataclass(frozen=True)
class Selection:
    """Whom a rule treats in one segment."""

    kind: Literal["nobody", "everybody", "threshold", "share"]
    model: str | None = None
    """As results name it. Nobody and everybody may keep the name of the model that led there."""
    score: Hashable = None
    """The column that is read. Nobody and everybody read none."""
    number: float = math.nan
    """The threshold on the user's scale, or the cut that a share's mid-ranks must lie under."""
    key: tuple[Hashable, ...] = ()
    """The segment's value in each `by` column."""
    by_profit: ByProfit | None = None
    """With this, the threshold or share is on the return on cost instead of the score."""

    @property
    def ranks(self) -> bool:
        return self.kind in ("threshold", "share")

    @property
    def columns(self) -> list[Hashable]:
        """The columns of numbers that are read."""
        if not self.ranks:
            return []
        return [self.score, *(self.by_profit.columns if self.by_profit else ())]


@dataclass(frozen=True)
class Targeting:
    """A rule that says yes or no: one selection, or one for each segment of the `by` columns."""

    selections: Sequence[Selection]
    by: Sequence[Hashable] = ()
    within: Sequence[Hashable] = ()
    """Columns inside whose groups a share is taken."""
    lower_is_better: bool = False
    """Whether the lowest scores are treated first."""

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
        return list(dict.fromkeys(name for each in self.selections for name in each.columns))

    @property
    def thresholds(self) -> list[float | None]:
        """Each segment's, on the user's scale. A share has none."""
        beyond = -math.inf if self.lower_is_better else math.inf
        ends = {"nobody": beyond, "everybody": -beyond, "share": None}
        return [ends.get(each.kind, each.number) for each in self.selections]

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
        return is_amount(self.cost)


@dataclass(frozen=True)
class Allocation:
    """A rule that gives each person the arm with the largest positive `score - price * cost`."""

    arms: Sequence[Arm]
    control: Hashable
    price: float
    """`inf` for the rule that treats nobody, and `-inf` for one arm for everybody."""
    lower_is_better: bool = False
    """Whether the margin is `-score - price * cost`."""
    everybody: Hashable = None
    """The label of the arm that everybody gets, where the price is `-inf`."""
    allows_zero_cost: bool = True
    """In format 1, a row with a cost of 0 had no answer."""

    def __post_init__(self) -> None:
        if not self.arms or len(set(self.labels)) <= len(self.arms):
            raise UpliftError("A rule of arms needs arms with their own labels.")
        if self.everybody is None:
            if not self.price >= 0:
                raise UpliftError("A rule of arms needs a price of 0 or more.")
        elif self.price != -math.inf or self.everybody not in [arm.label for arm in self.arms]:
            raise UpliftError("The arm for everybody must be one of the arms, at a price of -inf.")

    @property
    def scores(self) -> list[Hashable]:
        """The columns of numbers that are read."""
        costs = [arm.cost for arm in self.arms if not arm.has_fixed_cost]
        columns = [*(arm.score for arm in self.arms), *costs]
        return [] if math.isinf(self.price) else list(dict.fromkeys(columns))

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

    __slots__ = ("_form", "_record")
    _form: Form
    _record: "Record | None"


SEGMENT_COLUMNS = (
    *("model", "share", "n", "threshold", "incremental", "total_cost", "naive", "estimate"),
    *("std_error", "conf_low", "conf_high", "treat_all", "pays", "share_low", "share_high"),
    *("baseline", "gain", "gain_low", "gain_high"),
)
"""The columns of `cutoff`, which a record keeps for each segment."""
AMOUNTS = ("profit", "profit_low", "profit_high", "optimism", "gain", "gain_low", "gain_high")
"""The fields of a record that are expected amounts of money."""


@dataclass(frozen=True)
class Record:
    """What `choose` was asked, and what it expected. It has no say in whom the rule treats.

    People and money are on the campaign's scale, over all segments.
    """

    _: KW_ONLY
    origin: Literal["choose", "for_audience", "edit"] = "choose"
    """What last set the rule's thresholds."""
    value: float | str | None = None
    """A number, or the name of its column. None if the rule was first made by hand."""
    cost: float | str | None = None
    """Likewise, and None for arms, which have their own."""
    incurred: str | None = None
    budget: float | None = None
    budget_per_segment: bool = False
    """In format 1, each segment had the whole `budget`."""
    population: float | None = None
    level: float | None = None
    models: int = 1
    """How many were candidates."""
    people: float
    """Everyone in the campaign, treated or not."""
    share: float | None
    profit: float | None = None
    profit_low: float | None = None
    profit_high: float | None = None
    optimism: float | None = None
    """What was taken off the best candidate's profit, to correct for the winner's curse."""
    pays: bool | None = None
    baseline: str | None = None
    """The best rule that needs no model: "nobody", "everybody", "random" or an arm's label.
    With `by` it is None, since each segment has its own."""
    gain: float | None = None
    """The profit beyond the baseline's."""
    gain_low: float | None = None
    gain_high: float | None = None
    trial_totals: Mapping[str, float] | None = None
    """Sums over the trial, by which the rule recognises the rows that it was chosen on."""
    score_range: Sequence[tuple[float, float] | None] | None = None
    """The lowest and highest score seen, on the user's scale: for each selection, of what it ranks
    by in its own segment; or for each arm, of its score. None where no score is read."""
    segments: Sequence[Mapping[str, Any]]
    """A row for each segment: its `by` columns, and then those of `cutoff`."""

    def without_expectations(self, form: Form) -> "Record":
        """The prices and the trial's totals, for a rule that treats other people than it did."""
        unknown: dict[str, Any] = dict.fromkeys(
            (*AMOUNTS, "share", "pays", "baseline", "score_range")
        )
        return replace(self, origin="edit", segments=rows_of(form), **unknown)


def rows_of(form: Form) -> list[dict[str, Any]]:
    """A row for each segment, with what the form alone says."""
    unknown = dict.fromkeys(SEGMENT_COLUMNS)
    if isinstance(form, Allocation):
        share = None if form.scores else float(form.everybody is not None)
        return [unknown | {"share": share, "threshold": form.price}]
    rows = []
    for each, threshold in zip(form.selections, form.thresholds, strict=True):
        shares = {"nobody": 0.0, "everybody": 1.0, "share": each.number}
        known = {"model": each.model, "share": shares.get(each.kind), "threshold": threshold}
        keys = dict(zip(map(str, form.by), each.key, strict=True))
        rows.append(keys | unknown | known | keys)  # in format 1, a key may be called "gain"
    return rows
