"""Estimates, money and names, as the report writes them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

from uplift_frames._plots.numbers import fixed, percent, places_for, places_within
from uplift_frames._report.blocks import Entry

Row: TypeAlias = Mapping[str, Any]

NO_ESTIMATE = "no estimate"
_MOST_NAMED = 4
_ROUNDING = 1e-12
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Amount:
    """An estimate and its interval, rounded to what the interval's width leaves meaningful."""

    estimate: float | None
    low: float | None
    high: float | None
    given_places: int | None = None
    """For sums of money, which share their decimal places so that they add up."""

    @classmethod
    def of(cls, row: Row, name: str = "estimate", scale: float = 1.0) -> "Amount":
        stem = "conf" if name == "estimate" else name
        values = (row[name], row[f"{stem}_low"], row[f"{stem}_high"])
        estimate, low, high = (None if value is None else value * scale for value in values)
        if low is not None and high is not None and max(abs(low), abs(high)) < _ROUNDING * scale:
            return cls(0.0, 0.0, 0.0)
        return cls(estimate, low, high)

    @property
    def sign(self) -> int:
        """1 or -1 if the whole interval is on that side of 0, and otherwise 0."""
        if self.low is None or self.high is None:
            return 0
        return (self.low > 0) - (self.high < 0)

    @property
    def is_exact(self) -> bool:
        """Whether nothing varies, so that the interval has no width."""
        return self.low is not None and self.low == self.high

    @property
    def value(self) -> str:
        if self.estimate is None:
            return NO_ESTIMATE
        # Rounded to 0, an estimate would lie outside an interval that excludes 0.
        return self._bound(self.estimate) if self.sign else fixed(self.estimate, self.places)

    @property
    def bounds(self) -> str:
        if self.low is None or self.high is None or self.is_exact:
            return ""
        return f"{self._bound(self.low)} to {self._bound(self.high)}"

    def _bound(self, bound: float) -> str:
        """One that is near 0 gets more places, since its sign is what matters."""
        places = self.places
        if bound and not round(bound, places):
            places = min(places_for(bound, 1), places + 3)
        return fixed(bound, places)

    def said(self, level: float, unit: str = "") -> str:
        """As a sentence has it."""
        name = f"{percent(level)} confidence interval"
        interval = f"({name} {self.bounds})" if self.bounds else "(no confidence interval)"
        return " ".join(filter(None, [self.value, unit, "" if self.is_exact else interval]))

    @property
    def entry(self) -> Entry:
        return Entry(self.value, self.bounds)

    def __neg__(self) -> "Amount":
        estimate, low, high = (v and -v for v in (self.estimate, self.high, self.low))
        return replace(self, estimate=estimate, low=low, high=high)

    @property
    def places(self) -> int:
        if self.given_places is not None:
            return self.given_places
        return places_within(self.estimate or 0, self.low, self.high)


def quoted(name: object) -> str:
    return f'"{name}"'


def joined(items: Sequence[str]) -> str:
    if len(items) > _MOST_NAMED:
        items = [*items[: _MOST_NAMED - 1], f"{len(items) - _MOST_NAMED + 1} more"]
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else items[0]


def headcount(count: float) -> str:
    """Weights may add up to a fraction of a person."""
    return fixed(count, places_for(count, 2) if 0 < count < 0.95 else 0)


def people(count: float) -> str:
    return "1 person" if headcount(count) == "1" else f"{headcount(count)} people"


def printable(text: str) -> str:
    """Without the control characters that HTML and SVG do not allow."""
    return _UNPRINTABLE.sub("\N{REPLACEMENT CHARACTER}", text)
