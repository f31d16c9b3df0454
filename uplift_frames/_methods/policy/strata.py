"""What a fixed rule earns, from sums in the strata that the rule, its reference and the arms make.

Arm 0 is the control. A yes/no rule gives arm 0 or 1. Strata are ordered by the arm given, with the
control last, so the selected are the top of the tally, as they are in a threshold's ranking.
"""

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.cuts import cut_after
from uplift_frames._core.estimate import NOBODY, Estimate, People, Slice
from uplift_frames._core.influence import Influence, added, scaled
from uplift_frames._core.sums import Coefficients, Sums, Term
from uplift_frames._core.tally import Chunk, Tally
from uplift_frames._methods.money import Amount, is_known
from uplift_frames._rules.thresholds import float32_twin, reaches
from uplift_frames._trial.trial import Row

SMALL_GROUP = 0.05
"""Of the people whom a rule of arms treats. A smaller group of the rule may lack an arm."""


@dataclass(frozen=True)
class FixedRule:
    name: str
    factor: str | None = None
    """Holds the arm that each row is given, or its score. None treats everybody."""
    threshold: float | None = None
    """NaN selects nobody."""

    def gives(self, row: Row) -> Any:
        if self.factor is None:
            return row.when(row["t"] >= 0, 1, 0)
        if self.threshold is None:
            return row.arm(self.factor)
        if np.isnan(self.threshold):
            return row.when(row["t"] < 0, 1, 0)
        selected = reaches(row[self.factor], self.threshold, float32_twin(self.threshold))
        return row.when(selected, 1, 0)


@dataclass(frozen=True)
class Layout:
    """For each stratum: the arm that the rule gives, the reference gives, and its rows had."""

    given: Index
    reference: Index
    own: Index
    """All 1 with one treated arm, since the sums already keep the controls apart."""

    def __len__(self) -> int:
        return len(self.given)

    @cached_property
    def arms(self) -> range:
        """The treated arms."""
        return range(1, int(self.given.max()) + 1)


def strata_shape(arms: int, has_reference: bool) -> tuple[int, int, int]:
    return arms, arms if has_reference else 1, arms if arms > 2 else 1


def layout(shape: tuple[int, int, int]) -> Layout:
    given, reference, own = np.indices(shape).reshape(3, -1)
    return Layout(shape[0] - 1 - given, reference, own if shape[2] > 1 else own + 1)


@dataclass(frozen=True)
class Strata:
    """The same strata in every segment. Flags, [stratum] or [segment, stratum], choose some."""

    tally: Tally
    layout: Layout

    @cached_property
    def segment(self) -> Index:
        return np.arange(self.tally.segments)

    @cached_property
    def _within(self) -> Sums:
        """Each stratum's own sums, [segment, stratum]. A jackknife's skipped segments have one."""
        starts = self.tally.starts[:, None]
        through = self.tally.through(
            np.minimum(starts[:-1] + range(len(self.layout)), starts[1:] - 1)
        )
        return through.alike(lambda term: np.diff(through.term(term), prepend=0.0))

    def sums(self, chosen: Flags) -> Sums:
        def read(term: Term) -> Floats:
            return (self._within.term(term) * chosen).sum(axis=1)  # type: ignore[no-any-return]

        return self.tally.total.alike(read)

    def in_arm(self, chosen: Flags, arm: int) -> Flags:
        """The strata that hold the rows of a treated arm."""
        return chosen & (self.layout.own == arm)  # type: ignore[no-any-return]

    def influence(self, *parts: tuple[Flags, Coefficients]) -> Influence:
        """Each part's coefficients apply to the rows in its strata."""
        shape = (self.tally.segments, len(self.layout))
        ties = [(np.broadcast_to(strata, shape).ravel(), part) for strata, part in parts]

        def by_tie(chunk: Chunk, factor: Floats) -> Coefficients:
            masked = (
                {name: chunk.broadcast(v * factor) * chosen[chunk.ties] for name, v in part.items()}
                for chosen, part in ties
            )
            return reduce(added, masked)

        return Influence(self.tally, self.segment, {}, (), by_tie)

    def in_groups(self, chosen: Flags | bool = True) -> Sums:
        """The sums of these strata in each of the rule's groups, as (segments * groups,).

        Groups are in the order of the strata, so the control's is each segment's last.
        """
        groups, centre = len(self.layout.arms) + 1, self.tally.total.centre

        def read(term: Term) -> Floats:
            own = (self._within.term(term) * chosen).reshape(self.tally.segments * groups, -1)
            return own.sum(axis=1)  # type: ignore[no-any-return]

        return Sums(self.tally.design, read, None if centre is None else centre.repeat(groups))

    @cached_property
    def _groups(self) -> Sums:
        return self.in_groups()

    def by_group(self, arm: int) -> tuple[Flags, Flags]:
        """Whether each group lacks the arm, and whether it is `_unseen`: [arm given, segment]."""
        people, treated = self._groups, self.in_groups(self.layout.own == arm)
        found = np.array([~is_known(people, treated), self._unseen(people, treated)])
        lacks, unseen = found.reshape(2, self.tally.segments, -1).swapaxes(1, 2)[:, ::-1]
        return lacks, unseen

    def _amount(
        self, amount: Amount, people: Sums, treated: Sums
    ) -> tuple[Floats, Callable[[], tuple[Coefficients, Coefficients]]]:
        """`Amount.total` and `Amount.gradient`, in which an unseen effect counts as 0."""
        value, unseen = amount.total(people, treated), self._unseen(people, treated)
        if not unseen.any():
            return value, lambda: amount.gradient(people, treated)
        certain = Amount(known=amount.known)

        def gradient() -> tuple[Coefficients, Coefficients]:
            both = amount.gradient(people, treated), certain.gradient(people, treated)
            of_people, of_treated = (
                {name: np.where(unseen, known.get(name, 0.0), v) for name, v in part.items()}
                for part, known in zip(*both, strict=True)
            )
            return of_people, of_treated

        return np.where(unseen, certain.total(people, treated), value), gradient

    def per_person(self, amount: Amount, chosen: Flags, arm: int = 1) -> Estimate:
        """The amount from giving `arm` to these strata, per person in the segment."""
        in_arm, size = self.in_arm(chosen, arm), self.tally.total["N"]
        total, gradient = self._amount(amount, self.sums(chosen), self.sums(in_arm))
        value = total / size

        def influence() -> Influence:
            own = self.influence(*zip((chosen, in_arm), gradient(), strict=True))
            return replace(own, everywhere={"N": -value}).times(1 / size)

        return Estimate(self.segment, value, influence, amount.rests_on(self._people(chosen)))

    def _in_every_group(self, amount: Amount, arm: int) -> Estimate:
        """`per_person`, added up over the rule's groups, which are worked out together."""
        in_arm, size = self.layout.own == arm, self.tally.total["N"]
        totals, gradient = self._amount(amount, self._groups, self.in_groups(in_arm))
        value = totals.reshape(len(size), -1).sum(axis=1) / size

        def influence() -> Influence:
            each = len(self.layout) // (len(self.layout.arms) + 1)
            of_people, of_treated = (
                {name: v.repeat(each) for name, v in part.items()} for part in gradient()
            )
            ties = added(of_people, scaled(of_treated, np.tile(in_arm, len(size))))
            return self._from_table(ties, {"N": -value}).times(1 / size)

        return Estimate(self.segment, value, influence, amount.rests_on(self._everybody))

    def _from_table(self, ties: Coefficients, everywhere: Coefficients) -> Influence:
        def by_tie(chunk: Chunk, factor: Floats) -> Coefficients:
            return scaled({n: v[chunk.ties] for n, v in ties.items()}, chunk.broadcast(factor))

        return Influence(self.tally, self.segment, everywhere, (), by_tie)

    @cached_property
    def _everybody(self) -> People:
        return reduce(operator.or_, (People.of(self.given[a]) for a in (0, *self.layout.arms)))

    def total(self, name: str, chosen: Flags) -> Estimate:
        return self.per_person(Amount(known={name: 1.0}), chosen)

    def lacks_arm(self, chosen: Flags, arm: int) -> Flags:
        """Whether these strata have people, but lack either that arm or the control group."""
        return ~is_known(self.sums(chosen), self.sums(self.in_arm(chosen, arm)))

    def _unseen(self, people: Sums, treated: Sums) -> Flags:
        """Whether these people lack the arm, but are so small a part of a rule of several arms
        that their effect counts as 0. `small_groups.py` widens the intervals for that."""
        if len(self.layout.arms) == 1:
            return np.zeros(len(people["N"]), dtype=bool)
        whole = self._treated_by_rule.repeat(len(people["N"]) // self.tally.segments)
        is_small: Flags = people["N"] < SMALL_GROUP * whole
        return is_small & ~is_known(people, treated) if is_small.any() else is_small

    @cached_property
    def _treated_by_rule(self) -> Floats:
        return self.sums(self.layout.given > 0)["N"]

    @cached_property
    def given(self) -> dict[int, Slice]:
        """The people whom the rule gives each arm."""
        arms, starts, slices, start = (0, *self.layout.arms), self.tally.starts, {}, None
        for arm in reversed(arms):
            strata = int((self.layout.given >= arm).sum())
            # In a jackknife's tally, the segments that it skips have one tie group.
            end = cut_after(
                self.tally, self.segment, np.minimum(starts[:-1] + strata, starts[1:]) - 1
            )
            slices[arm], start = Slice(end, start), end
        return slices

    def _people(self, chosen: Flags) -> People:
        """The rule's group that these strata make up. Those of a reference cut across them."""
        first = int(self.layout.given[chosen.argmax()])
        is_group = (chosen == (self.layout.given == first)).all()
        return People.of(self.given[first]) if is_group else NOBODY

    def share(self, arm: int) -> Estimate:
        return self.total("N", self.layout.given == arm)

    def earned(self, amounts: Sequence[Amount], given: Index) -> Estimate:
        """The amount from following a rule, given one for each treated arm."""
        parts = (self.per_person(amounts[arm - 1], given == arm, arm) for arm in self.layout.arms)
        total = summed(parts)
        if len(self.layout.arms) == 1:
            return total
        # Each arm's comparison reads this influence, so its many parts are added up once.
        return replace(
            total, influence=cache(lambda: self._from_table(total.influence().per_tie(), {}))
        )

    def reference_is_known(self) -> Flags:
        """False where the reference treats people in a group that lacks the arm, as in a log."""
        known = np.ones(self.tally.segments, dtype=bool)
        for arm in self.layout.arms:
            treats = self.layout.reference == arm
            known &= ~self.lacks_arm(treats, arm)
            treated = self.in_groups(treats)["rows"].reshape(len(known), -1).T[::-1]
            known &= (~self.by_group(arm)[0] | (treated == 0)).all(axis=0)
        return known

    def over_everybody(self, amount: Amount) -> Estimate:
        """The selected are treated either way, so the gain is what the rest would have lost."""
        return -self.per_person(amount, self.layout.given == 0)

    def to_everybody(self, amounts: Sequence[Amount]) -> list[Estimate]:
        """The amount from giving each treated arm to everybody.

        It is added up over the rule's groups, so their control groups may differ in share.
        """
        return [self._in_every_group(amounts[arm - 1], arm) for arm in self.layout.arms]

    def at_random(self, to_everybody: Sequence[Estimate]) -> Estimate:
        """The amount from giving each arm at random to as many people as the rule does."""
        each = zip(map(self.share, self.layout.arms), to_everybody, strict=True)
        return summed(share * _zero_unless(share.value > 0, whole) for share, whole in each)


def summed(estimates: Iterable[Estimate]) -> Estimate:
    return reduce(operator.add, estimates)


def _zero_unless(needed: Flags, estimate: Estimate) -> Estimate:
    """An arm that nobody is given need not be known."""

    def influence() -> Influence:
        found = estimate.influence()
        everywhere = {name: np.where(needed, v, 0.0) for name, v in found.everywhere.items()}
        return replace(found, everywhere=everywhere)

    return replace(estimate, value=np.where(needed, estimate.value, 0.0), influence=influence)
