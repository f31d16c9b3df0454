"""Finds the range of keys that holds each row, several times faster than a search or a join."""

import numpy as np

from uplift_frames._core.arrays import Index

_SPARE_BITS = 2
"""A node has a few slots for each of its ranges, so that most slots meet one only."""


class Finder:
    """A radix table over ranges that are sorted by segment and key.

    Each range must be all the keys in its segment that share some leading bits. A slot then lies
    inside one range and names it, or holds several whole and is a node with finer slots.
    """

    def __init__(self, segment: Index, firsts: Index, lasts: Index, segments: int) -> None:
        starts = np.searchsorted(segment, np.arange(segments + 1))
        begin = starts[:-1].clip(max=len(segment) - 1)  # an empty segment borrows a range
        count, nodes, slots = np.diff(starts).clip(min=1), segments, 0
        levels: list[tuple[Index, Index, Index]] = []
        while len(begin):
            low, high = firsts[begin], lasts[begin + count - 1]
            bits = np.frexp((high - low).view(np.uint64))[1] - np.frexp(count)[1]
            shift = (bits - _SPARE_BITS).clip(min=0).astype(np.int64)
            sizes = (high >> shift) - (low >> shift) + 1
            base = slots + sizes.cumsum() - sizes - (low >> shift)

            node = np.repeat(np.arange(len(begin)), count)
            ranges = np.arange(len(node)) + (begin - count.cumsum() + count)[node]
            first, last = (base[node] + (keys[ranges] >> shift[node]) for keys in (firsts, lasts))
            each = np.arange(slots, slots + sizes.sum())
            met = np.searchsorted(last, each)
            count, table = np.searchsorted(first, each, side="right") - met, ranges[met]
            crowded = np.flatnonzero(count > 1)
            begin, count = table[crowded], count[crowded]
            table[crowded] = ~np.arange(nodes, nodes + len(crowded))
            levels.append((shift, base, table.astype(np.int32)))
            nodes, slots = nodes + len(crowded), slots + len(table)
        self._shift, self._base, self._table = map(np.concatenate, zip(*levels, strict=True))
        self._depth = len(levels)

    def __call__(self, keys: Index, segment: Index | None = None) -> Index:
        """Each key's range. A key that is in none gets any."""
        found = self._descend(keys, 0 if segment is None else segment, self._depth)
        return found.clip(min=0, out=found)

    def _descend(self, keys: Index, node: Index | int, depth: int) -> Index:
        slot = keys >> self._shift.take(node, mode="clip")
        slot += self._base.take(node, mode="clip")
        found: Index = self._table.take(slot, mode="clip")
        deeper = np.flatnonzero(found < 0)
        if len(deeper) and depth > 1:
            nodes = (~found.take(deeper)).astype(np.intp)
            found[deeper] = self._descend(keys.take(deeper), nodes, depth - 1)
        return found
