"""Cuts through a ranking. One inside a tie group takes the same fraction of each of its rows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from uplift_frames._core.arrays import Floats, Index, null_unless, safe_divide
from uplift_frames._core.sums import Sums, Term
from uplift_frames._core.tally import Tally

ROUNDING = 1e-12
"""Sums of floats this close, relative to their total, are the same amount."""


@dataclass(frozen=True, eq=False)
class Cuts:
    """Places in a ranking. Every array is (cuts,).

    A cut takes all the tie groups above `tie`, and `fraction` of that one. What it takes adds up to
    `mass` of the sum named `axis`, which is the weight unless the cut follows an arm or a cost.
    """

    tally: Tally
    segment: Index
    tie: Index
    fraction: Floats
    mass: Floats
    axis: str = "N"

    def __len__(self) -> int:
        return len(self.tie)

    @property
    def whole(self) -> bool:
        return not np.count_nonzero(self.fraction != 1)

    @cached_property
    def sums(self) -> Sums:
        through = self.tally.through(self.tie)
        if self.whole:
            return through
        whole = self.fraction == 1
        before, fraction = self.tally.before(self.tie, self.segment), self.fraction

        def read(term: Term) -> Floats:
            low, high = before.term(term), through.term(term)
            return np.where(whole, high, low + fraction * (high - low))

        return through.alike(read)

    @cached_property
    def total(self) -> Sums:
        return self.tally.total_of(self.segment)

    @cached_property
    def within_tie(self) -> Sums:
        return self.tally.through(self.tie) - self.tally.before(self.tie, self.segment)

    @cached_property
    def share(self) -> Floats:
        return self.mass / self.total[self.axis]

    @property
    def depth(self) -> Floats:
        """The weight above each cut, whatever the axis."""
        return self.mass if self.axis == "N" else self.sums["N"]

    def take(self, index: Index | slice) -> Cuts:
        parts = (self.segment, self.tie, self.fraction, self.mass)
        segment, tie, fraction, mass = (part[index] for part in parts)
        return Cuts(self.tally, segment, tie, fraction, mass, self.axis)  # type: ignore[arg-type]

    def on(self, tally: Tally) -> Cuts:
        """Cut another tally, such as a jackknife replicate, at the same shares."""
        if tally is self.tally:
            return self
        mass = np.nan_to_num(self.share) * tally.total[self.axis][self.segment]
        return cut_at_mass(tally, self.segment, mass, self.axis)

    def threshold(self) -> Floats:
        """The lowest score reached; null where filtering by it would select other people."""
        lowest = self.tally.scores.lowest(self.tie)
        selects = self.fraction == 1
        if self.tally.design.weighted:
            selects |= (self.fraction > 0) & (self.within_tie["rows"] == 1)
        selects &= (self.mass > 0) & (not self.tally.design.grouped)
        return null_unless(selects & self.tally.scores.fit_float(lowest), lowest)

    def local_mean(self, names: Sequence[str]) -> dict[str, Floats]:
        """zbar: the sums per unit of mass around each cut.

        The window reaches h = min(2/sqrt(n), k/2, (1-k)/2) either way, or spans the cut's tie group
        if that is wider.
        """
        reach = window(self.total["rows"], self.share) * self.total["N"]
        own = ~(self.within_tie["N"] < 2 * reach)

        # The windows' tops and then their bottoms, found in one search.
        count, mass = len(self), np.concatenate([self.mass - reach, self.mass + reach])
        edges = cut_at_mass(self.tally, np.concatenate([self.segment, self.segment]), mass)
        if own.any():
            edges.tie.reshape(2, count)[:, own] = self.tie[own]
            edges.fraction.reshape(2, count)[:, own] = [[0.0], [1.0]]
        sums = edges.sums
        around = self.total.alike(lambda term: sums[term][count:] - sums[term][:count])
        return {name: safe_divide(around[name], around["N"]) for name in names}


def window(rows: Floats, share: Floats) -> Floats:
    reach = np.minimum(2 / np.sqrt(rows), np.minimum(share, 1 - share) / 2)
    return np.where(np.isnan(reach), 0.0, reach)


def cut_at_mass(tally: Tally, segment: Index, mass: Floats, axis: str = "N") -> Cuts:
    """Cuts that take `mass` of their segments."""
    total = tally.total[axis][segment]
    mass, slack = np.minimum(mass, total), ROUNDING * total
    if axis == "N" and tally.one_person_each:  # depth equals row number: no search
        high = np.maximum(np.ceil(np.fmin(mass - slack, total)), 1.0)
        low = high - 1
        tie = tally.starts[segment] + low.astype(np.intp)
    else:
        sought = np.where((mass == total) & (axis == "N"), np.inf, mass - slack)
        tie = tally.first_tie(segment, lambda sums: sums[axis] >= sought)
        low, high = tally.before(tie, segment)[axis], tally.through(tie)[axis]
    fraction = np.where(
        (high <= mass + slack) & (mass > 0), 1.0, safe_divide(mass - low, high - low)
    )
    return Cuts(tally, segment, tie, fraction, mass, axis)


def cut_at_shares(tally: Tally, shares: Floats, axis: str = "N") -> Cuts:
    """Every share in every segment. Unweighted, a share k takes floor(k N) whole rows."""
    segment = np.arange(tally.segments).repeat(len(shares))
    mass = (tally.total[axis][:, None] * shares).ravel()
    if not tally.design.weighted:
        mass = np.floor(mass * (1 + 1e-14))  # 0.29 * 100 is 28.999999999999996
    return cut_at_mass(tally, segment, mass, axis)


def cut_at_sizes(tally: Tally, sizes: Floats, axis: str = "N") -> Cuts:
    segment = np.repeat(np.arange(tally.segments), len(sizes))
    return cut_at_mass(tally, segment, np.tile(sizes, tally.segments), axis)


def even_shares(points: int) -> Floats:
    """The origin and `points` even steps."""
    return np.arange(points + 1) / points


def cut_after(tally: Tally, segment: Index, tie: Index) -> Cuts:
    return Cuts(tally, segment, tie, np.ones(len(tie)), tally.through(tie)["N"])


def cut_at_end(tally: Tally, segment: Index) -> Cuts:
    return cut_after(tally, segment, tally.starts[segment + 1] - 1)


def cut_after_every_tie(tally: Tally, start: int, stop: int) -> Cuts:
    """A range of all cuts: each segment's origin, then the end of every tie group."""
    origins = tally.starts + np.arange(tally.segments + 1)
    first, last = np.searchsorted(origins, [start, stop - 1], side="right") - 1
    edges = origins[first : last + 2]
    segment = np.arange(first, last + 1).repeat(np.diff(edges.clip(start, stop)))
    tie = np.arange(start - 1, stop - 1) - segment
    at_origin = edges[:-1][edges[:-1] >= start] - start
    tie[at_origin] += 1
    fraction = np.ones(stop - start)
    fraction[at_origin] = 0.0
    return Cuts(tally, segment, tie, fraction, tally.through(tie)["N"] * fraction)
