"""Estimates and names, as the report writes them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from uplift_frames._plots.numbers import fixed, percent, places_for, places_within, rounded

Row: TypeAlias = Mapping[str, Any]

NO_ESTIMATE = "no estimate"
_MOST_NAMED = 4


@dataclass(frozen=True)
class Amount:
    """An estimate and its interval, rounded to what the interval's width leaves meaningful."""

    estimate: float | None
    low: float | None
    high: float | None

    @classmethod
    def of(cls, row: Row, name: str = "estimate", scale: float = 1.0) -> "Amount":
        stem = "conf" if name == "estimate" else name
        values = (row[name], row[f"{stem}_low"], row[f"{stem}_high"])
        return cls(*(None if value is None else value * scale for value in values))

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval is on that side of 0, and otherwise 0."""
        if self.low is None or self.high is None:
            return 0
        return (self.low > 0) - (self.high < 0)

    @property
    def value(self) -> str:
        return NO_ESTIMATE if self.estimate is None else fixed(self.estimate, self._places)

    @property
    def bounds(self) -> str:
        if self.low is None or self.high is None:
            return ""
        return f"{self._bound(self.low)} to {self._bound(self.high)}"

    def _bound(self, bound: float) -> str:
        """One that is near 0 gets more places, since its sign is what matters."""
        places = self._places
        if bound and not round(bound, places):
            places = min(places_for(bound, 1), places + 3)
        return fixed(bound, places)

    def interval(self, level: float) -> str:
        return f"({percent(level)} interval {self.bounds})" if self.bounds else "(no interval)"

    def __neg__(self) -> "Amount":
        values = (self.estimate, self.high, self.low)
        return Amount(*(None if value is None else -value for value in values))

    @property
    def _places(self) -> int:
        return places_within(self.estimate or 0, self.low, self.high)


def quoted(name: str) -> str:
    return f'"{name}"'


def joined(items: Sequence[str]) -> str:
    if len(items) > _MOST_NAMED:
        items = [*items[: _MOST_NAMED - 1], f"{len(items) - _MOST_NAMED + 1} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def people(count: float | None) -> str:
    return "" if count is None else fixed(count, 0)


def plain(value: float | None) -> str:
    return "" if value is None else rounded(value)
