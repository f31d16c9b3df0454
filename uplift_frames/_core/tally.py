"""The tally: cumulative sums down a ranking, with its scores, diagnostics and chunks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from uplift_frames._core.arrays import CHUNK, Flags, Floats, Index, chunks, even_parts, sums_to_end
from uplift_frames._core.diagnostics import Diagnostics
from uplift_frames._core.sums import PLAIN, Centre, Coefficients, Design, Distribution, Sums, Term
from uplift_frames._core.threads import Relay, in_threads

_PROBES = 256


_Done = TypeVar("_Done")


class Keys(Protocol):
    """An array of order keys, or anything that looks them up as an array would."""

    def __len__(self) -> int: ...

    def __getitem__(self, ties: Index | slice, /) -> Index: ...


@dataclass(frozen=True)
class Scores:
    """Each tie group's score, or a pooled cell's range of scores."""

    lowest_keys: Keys
    decode: Callable[[Index], Floats]
    integers: bool = False
    highest_keys: Index | None = None
    means: Floats | None = None

    def lowest(self, ties: Index | slice) -> Floats:
        return self.decode(self.lowest_keys[ties])

    def highest(self, ties: Index | slice) -> Floats:
        keys = self.lowest_keys if self.highest_keys is None else self.highest_keys
        return self.decode(keys[ties])

    def mean(self, ties: Index | slice) -> Floats:
        return self.lowest(ties) if self.means is None else self.means[ties]

    def single(self) -> Flags:
        if self.highest_keys is None:
            return np.ones(len(self.lowest_keys), dtype=bool)
        same: Flags = self.highest_keys == self.lowest_keys[:]
        return same

    def fit_float(self, scores: Floats) -> Flags:
        """Past 2**53, neighbouring integers share one float."""
        return np.abs(scores) < 2.0**53 if self.integers else np.ones(len(scores), dtype=bool)


class Origin:
    """Maps tie groups back to rows. Implemented by `TieMap`."""


@dataclass(frozen=True, eq=False)
class Tally:
    """Segment s has tie groups `starts[s]` to `starts[s + 1]` (1 or more), highest score first."""

    design: Design
    starts: Index
    cumulative: Mapping[Term, NDArray[Any]]
    name: str = ""
    """The model that was ranked, as results and messages call it."""
    scored: Scores | None = None
    threads: int = 1
    distribution: Distribution = PLAIN
    origin: Origin | None = None
    """None once tie groups have been pooled or made up."""
    inspected: Diagnostics | None = None
    """The checks' diagnostics, if any were run."""

    def __len__(self) -> int:
        return int(self.starts[-1])

    @property
    def segments(self) -> int:
        return len(self.starts) - 1

    @property
    def scores(self) -> Scores:
        assert self.scored is not None
        return self.scored

    def with_diagnostics(self, diagnostics: Diagnostics | None) -> Tally:
        """A copy that, unlike one by `replace`, keeps the totals that have been read."""
        other = object.__new__(Tally)
        vars(other).update(vars(self), inspected=diagnostics)
        return other

    @property
    def diagnostics(self) -> Diagnostics:
        return self.inspected or Diagnostics(self.segments)

    @cached_property
    def total(self) -> Sums:
        return self.through(self.starts[1:] - 1)

    def total_of(self, segment: Index) -> Sums:
        return self.total if len(segment) == self.segments == 1 else self.total.take(segment)

    @cached_property
    def one_person_each(self) -> bool:
        """Whether every tie group is one row of weight 1."""
        if self.scored is None or self.design.weighted or self.design.has_frequencies:
            return False
        return not np.count_nonzero(self.total["rows"] != self.starts[1:] - self.starts[:-1])

    @property
    def has_both_arms(self) -> Flags:
        return has_both_arms(self.total)

    def through(self, ties: Index | slice) -> Sums:
        """Sums from the top of the segment to the end of each tie group."""
        cumulative = self.cumulative  # not `self`: a cycle would keep a large tally alive
        return Sums(
            self.design,
            lambda term: cumulative[term][ties].astype(np.float64, copy=False),
            self.centre_at(ties),
        )

    def centre_at(self, ties: Index | slice) -> Centre:
        if self.distribution.centres is None:
            return None
        numbers = np.arange(*ties.indices(len(self))) if isinstance(ties, slice) else ties
        return self.distribution.centre_of(self.segment_of(numbers))

    def before(self, ties: Index, segment: Index) -> Sums:
        """Sums from the top of the segment to the start of each tie group."""
        first, previous = ties == self.starts[segment], ties - 1
        return Sums(
            self.design,
            lambda term: np.where(first, 0.0, self.cumulative[term][previous]),
            self.distribution.centre_of(segment),
        )

    def first_tie(self, segment: Index, reached: Callable[[Sums], Flags]) -> Index:
        """The first tie group through which `reached` holds, or else the last.

        Each step tries evenly spaced tie groups: many while the searches are few, at least one.
        """
        low, high = self.starts[segment], self.starts[segment + 1] - 1
        parts = max(_PROBES // max(len(segment), 1), 2)
        steps = np.arange(1, parts)[:, None]
        while (width := high - low).any():
            probes = low + width * steps // parts
            found = reached(self.through(probes))
            high = np.where(found, probes, high).min(axis=0)
            low = np.minimum(np.where(found, low, probes + 1).max(axis=0), high)
        return low

    def segment_of(self, ties: Index) -> Index:
        return self.starts.searchsorted(ties, side="right") - 1

    def chunks(self) -> Iterator[Chunk]:
        return (Chunk(self, at.start, at.stop) for at in chunks(len(self), CHUNK))

    def upwards(self, work: Callable[[Chunk], _Done]) -> Iterator[_Done]:
        """`work` on each chunk from the last, on threads. A chunk stays in one core's cache."""

        def on(piece: tuple[slice, Relay]) -> _Done:
            with closing(piece[1]) as relay:
                return work(Chunk(self, piece[0].start, piece[0].stop, relay))

        parts = chunks(len(self), CHUNK)[::-1]
        relays = accumulate(parts[1:], lambda below, _: Relay(below), initial=Relay())
        return in_threads(on, zip(parts, relays, strict=True), self.threads)

    def summed(self, values: Callable[[Chunk], Floats]) -> Floats:
        """Per segment, the sum of one value for each tie group."""
        total = np.zeros(self.segments)
        for segments, sums in self.upwards(lambda c: (c.segments, c.sums(values(c)))):
            total[segments] += sums
        return total

    def coarse_edges(self, cells: Index) -> Index:
        """Edges that split each segment into at most `cells` runs of tie groups."""
        firsts = even_parts(self.starts[:-1], np.diff(self.starts), cells)
        return np.concatenate([firsts, self.starts[-1:]])

    def pooled(self, edges: Index) -> Tally:
        """Merge the tie groups between neighbouring edges."""
        lasts, starts = edges[1:] - 1, edges.searchsorted(self.starts)
        cumulative = {term: sums[lasts] for term, sums in self.cumulative.items()}
        return replace(self, starts=starts, cumulative=cumulative, scored=None, origin=None)


def has_both_arms(sums: Sums) -> Flags:
    return (sums["Dt"] > 0) & (sums["Dc"] > 0)


class _Window(Sums):
    """A view of wider sums, which are computed once for all their views."""

    _reads_rows = True


class Chunk:
    """A run of tie groups small enough for the cache. It may begin or end inside a segment.

    Its sums have one value per tie group. `openers` and `closers` index those that begin and
    end a segment.
    """

    def __init__(self, tally: Tally, start: int, stop: int, relay: Relay | None = None) -> None:
        self.tally, self.ties, self._relay = tally, slice(start, stop), relay
        first, last = tally.segment_of(np.array([start, stop - 1])).tolist()
        self.segments = slice(first, last + 1)
        edges = tally.starts[first : last + 2] - start
        self.openers = edges[int(edges[0] < 0) : -1]
        self.closers = edges[1 : len(edges) - int(edges[-1] > stop - start)] - 1
        edges[0], edges[-1] = 0, stop - start
        self._edges, centres, cumulative = edges, tally.distribution.centres, tally.cumulative

        def with_neighbours(term: Term) -> Floats:
            sums, wider = cumulative[term], np.empty(stop - start + 2)
            wider[0], wider[1:-1], wider[-1] = (
                sums[start - 1],
                sums[start:stop],
                sums[stop % len(sums)],
            )
            return wider

        self._centre = None if centres is None else self.broadcast(centres)
        self._wider = wider = Sums(tally.design, with_neighbours)
        self.through: Sums = self._window(lambda term: wider.term(term)[1:-1])

    def _window(self, read: Callable[[Term], Floats]) -> Sums:
        return _Window(self.tally.design, read, self._centre)

    @property
    def before(self) -> Sums:
        """Sums through the previous tie group; 0 at the top of a segment."""
        return self._window(lambda term: _except(self._wider.term(term)[:-2], self.openers, 0.0))

    @property
    def above(self) -> Sums:
        """Sums through the one tie group before the chunk, if that is in the same segment."""
        return self.tally.through(np.array([max(self.ties.start - 1, 0)]))

    def with_previous(self, values: Floats, above: Floats) -> Floats:
        """Each tie group's value plus its predecessor's, which is 0 at the top of a segment."""
        both = np.empty_like(values)
        both[:1] = values[:1] + above
        np.add(values[1:], values[:-1], out=both[1:])
        both[self.openers] = values[self.openers]
        return both

    @property
    def after(self) -> Sums:
        """Sums through the next tie group; the total at the bottom of a segment."""

        def read(term: Term) -> Floats:
            wider = self._wider.term(term)
            return _except(wider[2:], self.closers, wider[1:][self.closers])

        return self._window(read)

    @property
    def within(self) -> Sums:
        """Sums over each tie group alone."""

        def read(term: Term) -> Floats:
            if not term and self.tally.one_person_each:
                return np.broadcast_to(1.0, self.ties.stop - self.ties.start)
            wider = self._wider.term(term)
            own = wider[1:-1] - wider[:-2]
            own[self.openers] = wider[1:][self.openers]
            return own

        return self._window(read) if self.tally.one_person_each else self.through.alike(read)

    def weight_with_next(self) -> Floats:
        """The weight within each tie group and the next one of its segment."""
        if not self.tally.one_person_each:
            return self.after["N"] - self.before["N"]
        weights = np.full(self.ties.stop - self.ties.start, 2.0)
        weights[self.closers] = 1.0
        return weights

    def broadcast(self, per_segment: Floats) -> Floats:
        """Repeat each segment's value per tie group; a lone segment's is left to broadcast."""
        values = per_segment[self.segments]
        return values if len(values) == 1 else values.repeat(self._edges[1:] - self._edges[:-1])

    def sums(self, values: Floats, how: np.ufunc = np.add) -> Floats:
        """Reduce one value per tie group to one per segment."""
        return how.reduceat(values, self._edges[:-1])

    def reduce_into(self, into: Floats, values: Floats, how: np.ufunc = np.add) -> None:
        into[self.segments] = how(into[self.segments], self.sums(values, how))

    def tail_sums(self, steps: Coefficients) -> Coefficients:
        """Sums from each tie group to the end of its segment. Only within `Tally.upwards`."""
        assert self._relay is not None
        tails = dict(zip(steps, sums_to_end([*steps.values()], self._edges), strict=True))
        unfinished = slice(self.closers[-1] + 1 if len(self.closers) else 0, None)
        for name, carried in (self._relay.receive() or {}).items():
            tails[name][unfinished] += carried
        self._relay.send({name: sums[0] for name, sums in tails.items()})
        return tails


def _except(values: Floats, places: Index, instead: Floats | float) -> Floats:
    if len(places):
        values = values.copy()
        values[places] = instead
    return values
