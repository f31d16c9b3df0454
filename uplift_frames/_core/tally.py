"""The tally: cumulative sums down a ranking, one entry per block of equal scores."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from uplift_frames._core.arrays import CHUNK, Flags, Floats, Index
from uplift_frames._core.sums import Centre, Design, Sums, Term


class Keys(Protocol):
    """An array of order keys, or anything that looks them up as an array would."""

    def __len__(self) -> int: ...

    def __getitem__(self, blocks: Index | slice, /) -> Index: ...


@dataclass(frozen=True)
class Scores:
    """The scores of each block. A pooled cell has a range of them; an exact block has one."""

    lowest_keys: Keys
    decode: Callable[[Index], Floats]
    integers: bool = False
    highest_keys: Index | None = None
    means: Floats | None = None

    def lowest(self, blocks: Index | slice) -> Floats:
        return self.decode(self.lowest_keys[blocks])

    def highest(self, blocks: Index | slice) -> Floats:
        keys = self.lowest_keys if self.highest_keys is None else self.highest_keys
        return self.decode(keys[blocks])

    def mean(self, blocks: Index | slice) -> Floats:
        return self.lowest(blocks) if self.means is None else self.means[blocks]

    def single(self) -> Flags:
        """Which blocks hold one score only."""
        if self.highest_keys is None:
            return np.ones(len(self.lowest_keys), dtype=bool)
        same: Flags = self.highest_keys == self.lowest_keys[:]
        return same

    def fit_float(self, scores: Floats) -> Flags:
        """Past 2**53, neighbouring integers share one float."""
        return np.abs(scores) < 2.0**53 if self.integers else np.ones(len(scores), dtype=bool)


@dataclass(frozen=True, eq=False)
class Tally:
    """Segment s has blocks `starts[s]` to `starts[s + 1]`, highest score first, at least one."""

    design: Design
    starts: Index
    cumulative: Mapping[Term, NDArray[Any]]
    name: str = ""
    """The model that was ranked, as results and messages call it."""
    scored: Scores | None = None
    threads: int = 1
    """How many may work on its chunks at once."""
    origin: Any = None
    """The engine's own note of how rows map to these blocks."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def segments(self) -> int:
        return len(self.starts) - 1

    @property
    def scores(self) -> Scores:
        assert self.scored is not None
        return self.scored

    @cached_property
    def total(self) -> Sums:
        return self.through(self.starts[1:] - 1)

    @property
    def has_both_arms(self) -> Flags:
        return has_both_arms(self.total)

    def through(self, blocks: Index | slice) -> Sums:
        """Sums from the top of the segment to the end of each block."""
        cumulative = self.cumulative  # not `self`: a cycle would keep a large tally alive
        return Sums(
            self.design,
            lambda term: np.asarray(cumulative[term][blocks], np.float64),
            self.centre_at(blocks),
        )

    def centre_at(self, blocks: Index | slice) -> Centre:
        if self.design.centres is None:
            return None
        numbers = np.arange(*blocks.indices(len(self))) if isinstance(blocks, slice) else blocks
        return self.design.centre_of(self.segment_of(numbers))

    def before(self, blocks: Index, segment: Index) -> Sums:
        """Sums from the top of the segment to the start of each block."""
        first = blocks == self.starts[segment]
        return Sums(
            self.design,
            lambda term: np.where(first, 0.0, self.cumulative[term][blocks - 1]),
            self.design.centre_of(segment),
        )

    def first_block(self, segment: Index, reached: Callable[[Sums], Flags]) -> Index:
        """By bisection, the first block through which `reached` holds, or else the last."""
        low, high = self.starts[segment], self.starts[segment + 1] - 1
        for _ in range(int((high - low).max(initial=0)).bit_length()):
            middle = (low + high) >> 1
            found = reached(self.through(middle))
            low, high = np.where(found, low, middle + (low < high)), np.where(found, middle, high)
        return low

    def segment_of(self, blocks: Index) -> Index:
        return np.searchsorted(self.starts, blocks, side="right") - 1

    def chunks(self, *, backwards: bool = False) -> Iterator[Chunk]:
        starts = range(0, len(self), CHUNK)
        for start in reversed(starts) if backwards else starts:
            yield Chunk(self, start, min(start + CHUNK, len(self)))

    def coarse_edges(self, cells: Index) -> Index:
        """Block numbers that part each segment into at most `cells` runs of blocks."""
        sizes = np.diff(self.starts)
        cells = np.minimum(cells, sizes)
        segment = np.repeat(np.arange(self.segments), cells)
        position = np.arange(len(segment)) - np.repeat(np.cumsum(cells) - cells, cells)
        return np.append(
            self.starts[segment] + position * sizes[segment] // cells[segment], len(self)
        )

    def pooled(self, edges: Index) -> Tally:
        """The tally in which the blocks between neighbouring edges are one."""
        cumulative = {term: sums[edges[1:] - 1] for term, sums in self.cumulative.items()}
        starts = np.searchsorted(edges, self.starts)
        return replace(self, starts=starts, cumulative=cumulative, scored=None, origin=None)


def has_both_arms(sums: Sums) -> Flags:
    return (sums["T"] > 0) & (sums["C"] > 0)


class Chunk:
    """A run of blocks small enough for the cache. It may begin or end inside a segment."""

    def __init__(self, tally: Tally, start: int, stop: int) -> None:
        self.tally, self.blocks = tally, slice(start, stop)
        first, last = tally.segment_of(np.array([start, stop - 1])).tolist()
        self.segments = slice(first, last + 1)
        edges = tally.starts[first : last + 2] - start
        self.openers = edges[:-1][edges[:-1] >= 0]
        self.closers = edges[1:][edges[1:] <= stop - start] - 1
        self._edges = edges.clip(0, stop - start)
        self.through = tally.through(self.blocks)

    @property
    def before(self) -> Sums:
        """Sums through the previous block; 0 at the top of a segment."""

        def read(term: Term) -> Floats:
            edge = self.tally.cumulative[term][self.blocks.start - 1]
            shifted = np.concatenate([[edge], self.through.term(term)[:-1]])
            shifted[self.openers] = 0.0
            return shifted

        return self.through.alike(read)

    @property
    def after(self) -> Sums:
        """Sums through the next block; the total at the bottom of a segment."""

        def read(term: Term) -> Floats:
            edge = self.tally.cumulative[term][self.blocks.stop % len(self.tally)]
            shifted = np.concatenate([self.through.term(term)[1:], [edge]])
            shifted[self.closers] = self.through.term(term)[self.closers]
            return shifted

        return self.through.alike(read)

    @property
    def within(self) -> Sums:
        return self.through - self.before

    def neighbours(self, name: str) -> Floats:
        """The sum within each block and the next."""
        start, stop = self.blocks.start, self.blocks.stop
        wider = self.tally.through(slice(max(start - 1, 0), stop + 1))[name]
        padded = np.concatenate([[0.0] * (start == 0), wider, [0.0] * (stop == len(self.tally))])
        sums: Floats = padded[2:] - padded[:-2]
        sums[self.openers] = padded[2:][self.openers]
        above = np.where(np.isin(self.closers, self.openers), 0.0, padded[self.closers])
        sums[self.closers] = padded[1:][self.closers] - above
        return sums

    def spread(self, per_segment: Floats) -> Floats:
        """Each block's value of something that is constant in a segment."""
        values = per_segment[self.segments]
        return values if len(values) == 1 else np.repeat(values, np.diff(self._edges))

    def reduce_into(self, into: Floats, values: Floats, how: np.ufunc = np.add) -> None:
        """Add, or otherwise combine, one value per block into one value per segment."""
        into[self.segments] = how(into[self.segments], how.reduceat(values, self._edges[:-1]))

    def tail_sums(self, values: Floats, carried: Floats) -> Floats:
        """Sums from each block to its segment's end. `carried` links chunks taken backwards."""
        sums = np.empty_like(values)
        for start, stop in pairwise(self._edges.tolist()):
            values[start:stop][::-1].cumsum(out=sums[start:stop][::-1])
        sums += self.spread(carried)
        carried[self.segments] = sums[self._edges[:-1]]
        return sums
