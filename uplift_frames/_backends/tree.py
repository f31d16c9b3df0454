"""A radix tree over order keys. `_ranking/pool.py` grows it; `Backend` sums and labels by it.

A *node* is a range of keys with a `shift`; the first nodes are the segments. Its *leaves* are the
sets of its rows that share a `prefix`, which is `key >> shift`. Opening a leaf makes it a node with
a smaller shift. So leaves keep the order of the scores, and never split a tie.

`Finder` looks up a key's leaf, mostly in one step. Its own nodes, at first one per segment, each
cover a run of leaves and divide their keys into equal *buckets*: `(key >> shift) + base`. A table
holds each bucket's one leaf, or else `~n`, where n is a finer node over the several that it meets.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Flags, Index

_SPARE_BITS = 2
"""A node has about 2**2 buckets for each of its leaves, so that most buckets meet one only."""
_FIRST_BITS = 16
"""The first nodes share 2**16 buckets at least, since floats crowd into a few of the exponents."""


class Finder:
    """The arguments are (leaves,), sorted by segment and key.

    Each leaf must hold all the keys in its segment that share some leading bits. A bucket then
    lies inside one leaf or holds whole leaves, and never straddles two.
    """

    def __init__(self, segment: Index, first_key: Index, last_key: Index, segments: int) -> None:
        # The nodes of one depth at a time: the first leaf of each, and how many it covers.
        starts = np.searchsorted(segment, np.arange(segments + 1))
        begin = starts[:-1].clip(max=len(segment) - 1)  # an empty segment borrows a leaf
        count, nodes, buckets = np.diff(starts).clip(min=1), segments, 0
        depths: list[tuple[Index, Index, Index]] = []
        while len(begin):
            # 1. Divide each node into buckets, which are numbered on from the last node's. (nodes,)
            low, high = first_key[begin], last_key[begin + count - 1]
            fewest = 0 if depths else _FIRST_BITS - (segments - 1).bit_length()
            bucket_bits = (np.frexp(count)[1] + _SPARE_BITS).clip(min=fewest)
            key_bits = np.frexp((high - low).view(np.uint64))[1]
            shift = (key_bits - bucket_bits).clip(min=0).astype(np.int64)
            sizes = (high >> shift) - (low >> shift) + 1
            base = buckets + sizes.cumsum() - sizes - (low >> shift)

            # 2. The first and last bucket of every leaf that these nodes cover. (leaves covered,)
            node = np.repeat(np.arange(len(begin)), count)
            leaf = np.arange(len(node)) + (begin - count.cumsum() + count)[node]
            first, last = (base[node] + (key[leaf] >> shift[node]) for key in (first_key, last_key))

            # 3. The first leaf that each bucket meets, and how many it meets. (buckets,)
            bucket = np.arange(buckets, buckets + sizes.sum())
            met = np.searchsorted(last, bucket)
            table, count = leaf[met], np.searchsorted(first, bucket, side="right") - met

            # 4. A bucket that meets several leaves becomes a node of the next depth.
            crowded = np.flatnonzero(count > 1)
            begin, count = table[crowded], count[crowded]
            table[crowded] = ~np.arange(nodes, nodes + len(crowded))
            depths.append((shift, base, table.astype(np.int32)))
            nodes, buckets = nodes + len(crowded), buckets + len(table)
        self._shift, self._base, self._table = map(np.concatenate, zip(*depths, strict=True))
        self._depth = len(depths)

    def __call__(self, keys: Index, segment: Index | None = None) -> Index:
        """Each key's leaf, (rows,). A key that lies in no leaf gets an arbitrary one."""
        found = self._descend(keys, 0 if segment is None else segment, self._depth)
        return found.clip(min=0, out=found) if self._depth > 1 else found

    def _descend(self, keys: Index, node: Index | int, depth: int) -> Index:
        bucket = keys >> self._shift.take(node, mode="clip")
        bucket += self._base.take(node, mode="clip")
        found: Index = self._table.take(bucket, mode="clip")
        if depth > 1 and len(deeper := np.flatnonzero(found < 0)):
            nodes = (~found.take(deeper)).astype(np.intp)
            found[deeper] = self._descend(keys.take(deeper), nodes, depth - 1)
        return found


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
    """Sorted by segment and key, with the columns that `Backend.sum_leaves` gives."""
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
