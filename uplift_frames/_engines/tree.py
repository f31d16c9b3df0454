"""A radix tree over order keys. `_ranking/cells.py` grows it, and `Rows` sums and labels by it.

A *node* is a range of keys with a `shift`; the first nodes are the segments. Its *leaves* are the
sets of its rows that share a `prefix`, which is `key >> shift`. Opening a leaf makes it a node with
a smaller shift. So leaves keep the order of the scores, and never split a tie.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import polars as pl

from uplift_frames._core.arrays import Flags, Index
from uplift_frames._engines.finder import Finder


class Opening(NamedTuple):
    """What one pass does to the leaves. Each array is (leaves,)."""

    opened: Flags
    fully: Flags
    """Opened down to single keys, which are far more than its rows."""
    node: Index
    """The node that an opened leaf becomes."""
    shift: Index


@dataclass(frozen=True, eq=False)
class KeyTree:
    score: str
    """The column whose order keys are split."""
    segments: int
    first_shift: int
    leaves: pl.DataFrame = field(default_factory=pl.DataFrame)
    """Sorted by segment and key, with the columns that `Rows.sum_leaves` gives."""
    levels: tuple[pl.DataFrame, ...] = ()
    """One `level` for each opening so far."""

    @property
    def nodes(self) -> int:
        return self.segments + sum(map(len, self.levels))

    def level(self, opening: Opening) -> pl.DataFrame:
        """For each opened leaf: its `node` and `prefix`, its `child` node and `child_shift`."""
        children = {"child": opening.node, "child_shift": opening.shift}
        return self.leaves.select("node", "prefix", **children).filter(opening.opened)

    def ranges(self) -> tuple[Index, Index, Index]:
        """Each leaf's segment, and the first and last key that its rows have."""
        segment, first, last = self.leaves["segment", "first_key", "last_key"]
        return segment.to_numpy(), first.to_numpy(), last.to_numpy()

    @cached_property
    def finder(self) -> Finder:
        return Finder(*self.ranges(), self.segments)
