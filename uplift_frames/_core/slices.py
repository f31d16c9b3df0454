"""The rows between two cuts, and the people on whom an estimate rests."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, over
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.sums import Sums, Term
from uplift_frames._core.tally import Tally


@dataclass(frozen=True, eq=False)
class Slice:
    """Each row counts by the fraction phi of it that lies below `start` and above `end`."""

    end: Cuts
    start: Cuts | None = None

    def on(self, tally: Tally) -> Slice:
        """The same shares of another tally, as `Cuts.on`."""
        if tally is self.end.tally:
            return self
        return Slice(self.end.on(tally), None if self.start is None else self.start.on(tally))

    def take(self, index: Index) -> Slice:
        return Slice(self.end.take(index), None if self.start is None else self.start.take(index))

    @cached_property
    def sums(self) -> Sums:
        return self.end.sums if self.start is None else self.end.sums - self.start.sums

    @cached_property
    def squared(self) -> Sums:
        """The sums with phi^2 in place of phi, as a variance needs them."""
        end, start = self.end, self.start

        def unshared(cuts: Cuts, term: Term, other: Cuts) -> Floats:
            """In a block that is cut, phi (1 - phi) of its sum: what phi^2 lacks of phi."""
            part: Floats = cuts.fraction * (1 - other.fraction) * cuts.within_block.term(term)
            return part

        def read(term: Term) -> Floats:
            squares = self.sums.term(term) - unshared(end, term, end)
            if start is None:
                return squares
            in_one_block = 2 * unshared(start, term, end) * (start.block == end.block)
            squares += in_one_block - unshared(start, term, start)
            return squares

        return self.sums.alike(read)

    @property
    def effective(self) -> Sums:
        """Unweighted sums, rescaled to Kish's size (sum phi)^2 / sum phi^2 in each arm.

        A fraction phi of every row in a tie has the mean, and the precision, of the whole tie.
        """
        sums = self.sums
        treated, control = (over(sums[arm], self.squared[arm]) for arm in "TC")
        return sums.alike(lambda term: sums.term(term) * (treated if "t" in term else control))

    def cell_edges(self) -> Index:
        """Block numbers that set apart every block with a cut in it."""
        assert self.start is not None
        blocks = np.concatenate([self.start.block, self.end.block])
        return np.unique(np.concatenate([self.end.tally.starts, blocks, blocks + 1]))

    def from_cells(self, cells: Sums, power: int = 1) -> Sums:
        """`sums`, or `squared`, added up from the cells' own sums, free of the rows above."""
        start, end, edges = self.start, self.end, self.cell_edges()
        assert start is not None
        first, last = (np.searchsorted(edges, cuts.block) for cuts in (start, end))
        head = np.where(first == last, 0.0, 1 - start.fraction) ** power
        tail = (end.fraction - np.where(first == last, start.fraction, 0.0)) ** power

        def read(term: Term) -> Floats:
            own = cells.term(term)
            # Neighbouring slices share their cuts, so at most one cell lies between the two.
            inner = np.where(last - first > 1, own[last - 1], 0.0)
            ends = (
                np.where(part > 0, part * own[at], 0.0)
                for part, at in ((head, first), (tail, last))
            )
            return sum(ends, inner)

        return end.sums.alike(read)


class Arms(NamedTuple):
    """The slice whose treated rows are read, and the one whose controls are. Mostly the same."""

    treated: Slice
    control: Slice

    @property
    def segment(self) -> Index:
        return self.treated.end.segment

    @property
    def counts(self) -> tuple[Floats, Floats]:
        """Of rows, which unlike sums of weights are never left just above 0 by rounding.

        Of a ratio, only the rows whose denominator is above 0 are counted.
        """
        return self.treated.sums["counted_t"], self.control.sums["counted_c"]

    @property
    def present(self) -> Flags:
        treated, control = self.counts
        return (treated > 0) & (control > 0)

    def take(self, index: Index) -> Arms:
        treated = self.treated.take(index)
        return Arms(treated, treated if self.control is self.treated else self.control.take(index))


@dataclass(frozen=True)
class People:
    """Those whose effect an estimate uses. The guards and the kind of interval follow from it."""

    slices: tuple[Arms, ...] = ()
    everyone: bool = False
    """The whole segment, beside any slices."""

    @classmethod
    def of(cls, rows: Slice) -> People:
        return cls((Arms(rows, rows),))

    def __or__(self, other: People) -> People:
        slices = tuple(dict.fromkeys(self.slices + other.slices))
        return People(slices, self.everyone or other.everyone)


EVERYONE = People(everyone=True)
NOBODY = People()
"""For a count or a known cost, which compares no arms."""
