"""Segments that an inner key, such as the period, makes inside the caller's own `by` segments."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Index, Table, runs


class InnerKey:
    """The kind of a result column that holds values of the inner key, in that key's own dtype.

    The core fills it with numbers of segments, whose keys the host looks up.
    """


class OptionalInnerKey(InnerKey):
    """The same, with -1 for null. pandas needs another dtype for integers that may be null."""


@dataclass(frozen=True)
class Nesting:
    """Segments are in the order of `by`, and then of the inner key. Arrays have one entry each."""

    name: str
    """Of the inner column, as results show it."""
    outer: Index
    """The number of the `by` segment that each lies in."""
    place: Index
    """The rank of its inner key among all of that column's values, from 0. Null is last."""
    labels: Sequence[str | None]
    """Its inner key, as text."""

    @property
    def siblings(self) -> list[slice]:
        """The segments inside each `by` segment."""
        return [stretch for _, stretch in runs(self.outer)]

    @property
    def outer_so_far(self) -> Index:
        """How many `by` segments have appeared by each segment's own place."""
        firsts = np.sort(self.place[[stretch.start for stretch in self.siblings]])
        return np.searchsorted(firsts, self.place, side="right")


class Combining(ABC):
    """A result whose parts depend on each other, as tests over several inner columns do."""

    @abstractmethod
    def combined(self, parts: list[Table]) -> list[Table]:
        """The parts of every inner column and outcome, whose `segment` is now that of `by`."""
