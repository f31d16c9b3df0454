"""Slices of a ranking, and the estimates that are read from them.

An `Estimate` carries its influence and the people on whom it rests through any arithmetic. Its
standard error, its kind of confidence interval and its nulls all follow from those two.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, null_unless, safe_divide
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.influence import Influence, added, at_fixed_share, scaled
from uplift_frames._core.means import DIFFERENCE, Contrast, arm_mean, mean_gradient
from uplift_frames._core.sums import Coefficients, Sums, Term
from uplift_frames._core.tally import Tally


@dataclass(frozen=True, eq=False)
class Slice:
    """Each row counts by the fraction phi of it that lies below `start` and above `end`."""

    end: Cuts
    start: Cuts | None = None
    at_quantile: bool = field(default=False, kw_only=True)
    """The slice is a top share of the sample, so the score at its end is itself an estimate."""

    def mean(self, arm: Literal["treated", "control"]) -> Estimate:
        """The arm's mean outcome as observed, also where effects are adjusted for covariates."""
        side = {"treated": "t", "control": "c"}[arm]
        design = self.sums.design
        outcome = f"raw_{side}" if design.adjusted else f"Y{side}"
        divisor = design.divisors[side == "c"]
        return Estimate(
            self.end.segment,
            arm_mean(self.sums, "raw_", side),
            lambda: self.influence(mean_gradient(self.sums, outcome, divisor)),
            People((Arms(self, self, side),)),
        )

    def effect(self, contrast: Contrast = DIFFERENCE, controls: Slice | None = None) -> Estimate:
        """The treatment effect. The `controls` may come from another slice."""
        other = controls or self

        def influence() -> Influence:
            one, zero = contrast.gradients(self.sums, other.sums)
            if other is self:
                return self.influence(added(one, zero))
            return self.influence(one).plus(other.influence(zero))

        value, people = contrast.value(self.sums, other.sums), People((Arms(self, other),))
        return Estimate(self.end.segment, value, influence, people, contrast.kind)

    def influence(self, gradient: Coefficients) -> Influence:
        """The influence of a function of the slice's sums, from that function's gradient."""
        if self.at_quantile:
            return at_fixed_share(self.end, gradient)
        # The slice holds the rows above its end, less those above its start.
        prefixes = [(self.end, gradient)]
        if self.start is not None:
            prefixes.append((self.start, scaled(gradient, -1.0)))
        return Influence(self.end.tally, self.end.segment, {}, tuple(prefixes))

    def on(self, tally: Tally) -> Slice:
        """The slice at the same shares of another tally."""
        if tally is self.end.tally:
            return self
        start = None if self.start is None else self.start.on(tally)
        return Slice(self.end.on(tally), start, at_quantile=self.at_quantile)

    def take(self, index: Index) -> Slice:
        start = None if self.start is None else self.start.take(index)
        return Slice(self.end.take(index), start, at_quantile=self.at_quantile)

    @cached_property
    def sums(self) -> Sums:
        return self.end.sums if self.start is None else self.end.sums - self.start.sums

    @cached_property
    def squared(self) -> Sums:
        """The sums with phi^2 in place of phi, as a variance needs them."""
        end, start = self.end, self.start

        def unshared(cuts: Cuts, term: Term, other: Cuts) -> Floats:
            """phi - phi^2, times the cut tie group's sum."""
            part: Floats = cuts.fraction * (1 - other.fraction) * cuts.within_tie.term(term)
            return part

        def read(term: Term) -> Floats:
            squares = self.sums.term(term) - unshared(end, term, end)
            if start is None:
                return squares
            in_one_tie = 2 * unshared(start, term, end) * (start.tie == end.tie)
            squares += in_one_tie - unshared(start, term, start)
            return squares

        return self.sums.alike(read)

    @property
    def effective(self) -> Sums:
        """Unweighted sums, rescaled to Kish's size (sum phi)^2 / sum phi^2 in each arm.

        A fraction phi of every row in a tie has the mean, and the precision, of the whole tie.
        """
        sums = self.sums
        treated, control = (safe_divide(sums[arm], self.squared[arm]) for arm in "TC")
        return sums.alike(lambda term: sums.term(term) * (treated if "t" in term else control))

    def cell_edges(self) -> Index:
        """Cell edges that isolate every tie group that holds a cut."""
        assert self.start is not None
        ties = np.concatenate([self.start.tie, self.end.tie])
        return np.unique(np.concatenate([self.end.tally.starts, ties, ties + 1]))

    def from_cells(self, cells: Sums, power: int = 1) -> Sums:
        """`sums`, or `squared`, added up from the cells' own sums, free of the rows above."""
        start, end, edges = self.start, self.end, self.cell_edges()
        assert start is not None
        first, last = (np.searchsorted(edges, cuts.tie) for cuts in (start, end))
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


def top_slice(cuts: Cuts) -> Slice:
    """The top share of the ranking, whose effect is uplift@k."""
    return Slice(cuts, at_quantile=True)


class Arms(NamedTuple):
    """The slices that supply the treated rows and the controls; usually the same one."""

    treated: Slice
    control: Slice
    read: str = "tc"
    """The arms that the estimate reads: both, or only "t" or "c"."""

    @property
    def sides(self) -> list[tuple[Slice, str]]:
        return [(self.treated if arm == "t" else self.control, arm) for arm in self.read]

    @property
    def segment(self) -> Index:
        return self.treated.end.segment

    @property
    def counts(self) -> tuple[Floats, Floats]:
        """Rows per arm. Unlike sums of weights, counts have no rounding error.

        For a ratio, only rows with a denominator above 0 count.
        """
        return self.treated.sums["counted_t"], self.control.sums["counted_c"]

    @property
    def present(self) -> Flags:
        return reduce(operator.and_, (rows.sums[f"counted_{arm}"] > 0 for rows, arm in self.sides))

    def take(self, index: Index) -> Arms:
        treated = self.treated.take(index)
        control = treated if self.control is self.treated else self.control.take(index)
        return Arms(treated, control, self.read)


@dataclass(frozen=True)
class People:
    """The rows that an estimate rests on. They decide its nulls and its kind of interval."""

    slices: tuple[Arms, ...] = ()
    everyone: bool = False
    """The whole segment, beside any slices."""

    priced: bool = False
    """The estimate reads a column of costs, which must be alike in the arms."""

    @classmethod
    def of(cls, rows: Slice) -> People:
        return cls((Arms(rows, rows),))

    def __or__(self, other: People) -> People:
        slices = tuple(dict.fromkeys(self.slices + other.slices))
        return People(slices, self.everyone or other.everyone, self.priced or other.priced)


EVERYONE = People(everyone=True)
NOBODY = People()
"""For a count or a known cost, which compares no arms."""


@dataclass(frozen=True)
class Estimate:
    """One quantity in several places, such as each segment or each cut. Arrays are (places,).

    Values are per person. The influence is computed lazily.
    """

    segment: Index
    value: Floats
    influence: Callable[[], Influence]
    people: People = EVERYONE
    """By default, a lack of overlap anywhere in the segment makes the value null."""
    kind: Literal["effect", "lift", "other"] = "other"
    """An effect is m1 - m0 of its people, and a lift is m1 / m0 - 1."""

    def only(self, where: Flags) -> Estimate:
        value = null_unless(where, self.value)
        return self if value is self.value else replace(self, value=value)

    def __add__(self, other: Estimate | float) -> Estimate:
        if not isinstance(other, Estimate):
            return self._with(self, self.value + other, self.influence)
        value = self.value + other.value
        return self._with(other, value, lambda: self.influence().plus(other.influence()))

    def __mul__(self, other: Estimate | float) -> Estimate:
        """The product rule: f = B f^A + A f^B."""
        if not isinstance(other, Estimate):
            factors = np.full(len(self.value), other)
            return self._with(self, self.value * other, lambda: self.influence().times(factors))

        def influence() -> Influence:
            return self.influence().times(other.value).plus(other.influence().times(self.value))

        return self._with(other, self.value * other.value, influence)

    def __truediv__(self, other: Estimate | float) -> Estimate:
        """The quotient rule: f = (f^A - (A/B) f^B) / B."""
        if not isinstance(other, Estimate):
            return self * (1 / other)
        ratio = self.value / other.value

        def influence() -> Influence:
            top = self.influence().times(1 / other.value)
            return top.plus(other.influence().times(-ratio / other.value))

        return self._with(other, ratio, influence)

    def __neg__(self) -> Estimate:
        return self * -1.0

    def __sub__(self, other: Estimate | float) -> Estimate:
        return self + -other

    def __rsub__(self, other: float) -> Estimate:
        return -self + other

    __radd__, __rmul__ = __add__, __mul__

    def _with(self, other: Estimate, value: Floats, influence: Callable[[], Influence]) -> Estimate:
        return Estimate(self.segment, value, influence, self.people | other.people)


Statistic: TypeAlias = Callable[[Tally], list[Estimate]]
"""Estimates as a function of the tally, so that a jackknife can repeat them."""


def overall_effect(tally: Tally, segment: Index, contrast: Contrast = DIFFERENCE) -> Estimate:
    total = tally.total_of(segment)
    value = contrast.value(total, total)
    return Estimate(
        segment,
        value,
        lambda: Influence(tally, segment, contrast.gradient(total)),
        EVERYONE,
        contrast.kind,
    )
