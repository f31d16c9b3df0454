"""Estimates and their influence: how much each row moves them.

Every influence is linear in the row's own sums, f_i = K . z_i, where K depends only on where the
row is ranked. So variances need sums per block or per cluster, and never the rows themselves.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_end
from uplift_frames._core.slices import EVERYONE, People, Slice
from uplift_frames._core.sums import Coefficients
from uplift_frames._core.tally import Chunk, Tally

Prefix: TypeAlias = tuple[Cuts, Coefficients]
Blockwise: TypeAlias = Callable[[Chunk, Floats], Coefficients]
"""A chunk's K, times a factor for each segment, which costs least where K is formed."""


def scaled(coefficients: Coefficients, factor: Floats | float) -> Coefficients:
    return {name: value * factor for name, value in coefficients.items()}


def added(left: Coefficients, right: Coefficients) -> Coefficients:
    return left | {name: left[name] + v if name in left else v for name, v in right.items()}


@dataclass(frozen=True, eq=False)
class Influence:
    """K for several estimates at once, as the sum of three parts.

    Each part maps the names of sums, such as "Yt", to one coefficient for each estimate.
    """

    tally: Tally
    segment: Index
    everywhere: Coefficients
    """Applies to every row of the segment."""
    prefixes: tuple[Prefix, ...] = ()
    """Each applies to the rows above its cut."""
    blockwise: Blockwise | None = None
    """Differs in every block. Only with one estimate per segment."""

    def times(self, factor: Floats) -> Influence:
        original = self.blockwise
        return replace(
            self,
            everywhere=scaled(self.everywhere, factor),
            prefixes=tuple((cuts, scaled(part, factor)) for cuts, part in self.prefixes),
            blockwise=original and (lambda chunk, more: original(chunk, factor * more)),
        )

    def plus(self, other: Influence) -> Influence:
        left, right = self.blockwise, other.blockwise

        def blockwise(chunk: Chunk, factor: Floats) -> Coefficients:
            assert left is not None
            assert right is not None
            return added(left(chunk, factor), right(chunk, factor))

        parts = dict(self.prefixes)
        for cuts, part in other.prefixes:
            parts[cuts] = added(parts.get(cuts, {}), part)
        return replace(
            self,
            everywhere=added(self.everywhere, other.everywhere),
            prefixes=tuple(parts.items()),
            blockwise=blockwise if left and right else left or right,
        )

    def take(self, index: Index | slice) -> Influence:
        def taken(coefficients: Coefficients) -> Coefficients:
            return {name: value[index] for name, value in coefficients.items()}

        prefixes = tuple((cuts.take(index), taken(part)) for cuts, part in self.prefixes)
        return Influence(self.tally, self.segment[index], taken(self.everywhere), prefixes)

    @cached_property
    def as_prefixes(self) -> list[Prefix]:
        whole = [(cut_at_end(self.tally, self.segment), self.everywhere)]
        return [*self.prefixes, *(whole if self.everywhere else [])]

    def at(self, chunk: Chunk) -> Coefficients:
        """All of K in a chunk of `Tally.upwards`, where there is one estimate per segment."""
        part = self.blockwise(chunk, np.ones(self.tally.segments)) if self.blockwise else {}
        part = added(part, {name: chunk.broadcast(v) for name, v in self.everywhere.items()})
        for cuts, above in self.prefixes:
            past = np.arange(chunk.blocks.start, chunk.blocks.stop)
            block = chunk.broadcast(cuts.block.astype(np.float64))
            member = (block - past + chunk.broadcast(cuts.fraction)).clip(0, 1)
            part = added(part, {name: member * chunk.broadcast(v) for name, v in above.items()})
        return part

    def per_block(self) -> Coefficients:
        whole: Coefficients = defaultdict(lambda: np.empty(len(self.tally)))
        for blocks, part in self.tally.upwards(lambda chunk: (chunk.blocks, self.at(chunk))):
            for name, value in part.items():
                whole[name][blocks] = value
        return dict(whole)


def inside(rows: Slice, coefficients: Coefficients) -> Influence:
    """K for the rows of a slice, and 0 outside: those above its end, less those above its start."""
    prefixes = [(rows.end, coefficients)]
    prefixes += [] if rows.start is None else [(rows.start, scaled(coefficients, -1.0))]
    return Influence(rows.end.tally, rows.end.segment, {}, tuple(prefixes))


@dataclass(frozen=True)
class Estimate:
    """One quantity in several places, such as each segment or each cut. Arrays are (places,).

    Values are per person. The influence is worked out only if uncertainty is asked for.
    """

    segment: Index
    value: Floats
    influence: Callable[[], Influence]
    people: People = EVERYONE
    """The default is the cautious one: a gap anywhere in the segment makes the value null."""
    kind: Literal["effect", "lift", "other"] = "other"
    """An effect is m1 - m0 of its people, and a lift is m1 / m0 - 1."""

    def only(self, where: Flags) -> Estimate:
        """Null elsewhere."""
        value = null_unless(where, self.value)
        return self if value is self.value else replace(self, value=value)

    def times(self, factor: float) -> Estimate:
        factors = np.full(len(self.value), factor)
        return self._with(self, self.value * factor, lambda: self.influence().times(factors))

    def plus(self, other: Estimate) -> Estimate:
        value = self.value + other.value
        return self._with(other, value, lambda: self.influence().plus(other.influence()))

    def minus(self, other: Estimate) -> Estimate:
        return self.plus(other.times(-1.0))

    def multiplied_by(self, other: Estimate) -> Estimate:
        """The product rule: f = B f^A + A f^B."""

        def influence() -> Influence:
            return self.influence().times(other.value).plus(other.influence().times(self.value))

        return self._with(other, self.value * other.value, influence)

    def divided_by(self, other: Estimate) -> Estimate:
        """The ratio rule: f = (f^A - (A/P) f^P) / P."""
        ratio = self.value / other.value

        def influence() -> Influence:
            top = self.influence().times(1 / other.value)
            return top.plus(other.influence().times(-ratio / other.value))

        return self._with(other, ratio, influence)

    def _with(self, other: Estimate, value: Floats, influence: Callable[[], Influence]) -> Estimate:
        """A function of two estimates rests on the people of both."""
        return Estimate(self.segment, value, influence, self.people | other.people)


Statistic: TypeAlias = Callable[[Tally], list[Estimate]]
"""Estimates as a function of the tally, so that a jackknife can repeat them."""
