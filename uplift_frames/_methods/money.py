"""Revenue and cost of treating a set of people, for the methods that take prices."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from uplift_frames._core import gains
from uplift_frames._core.arrays import Flags, Floats, null_unless, safe_divide
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.estimate import NOBODY, Estimate, People, Slice
from uplift_frames._core.influence import Influence, added, scaled
from uplift_frames._core.means import mean_gradient
from uplift_frames._core.sums import Coefficients, Sums, Z
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError, shown
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import is_amount
from uplift_frames._study.columns import LOWER_IS_BETTER
from uplift_frames._study.study import Study

Outcome = tuple[str, str]
"""The names of an outcome's sums over the treated and the controls."""

OUTCOME: Outcome = ("Yt", "Yc")
REVENUE: Outcome = ("revenue_t", "revenue_c")
PAID: Outcome = ("paid_t", "paid_c")


@dataclass(frozen=True)
class Amount:
    """A priced sum of total effects, N (m1 - m0), and of sums known for everyone."""

    effects: Mapping[Outcome, float] = field(default_factory=dict)
    known: Mapping[str, float] = field(default_factory=dict)

    def __sub__(self, other: Amount) -> Amount:
        """The operands must share no sum."""
        return Amount(
            {**self.effects, **{outcome: -price for outcome, price in other.effects.items()}},
            {**self.known, **{name: -price for name, price in other.known.items()}},
        )

    @property
    def features(self) -> tuple[str, ...]:
        outcomes = (name for outcome in self.effects for name in outcome)
        return tuple(dict.fromkeys((*Z, *outcomes, *self.known)))

    def rests_on(self, treated: People) -> People:
        """What this amount needs of the people who are treated: their effect, or their costs."""
        priced = any(name.startswith("cost") for name in self.known)
        return replace(treated if self.effects else NOBODY, priced=priced)

    def total(self, people: Sums, treated: Sums) -> Floats:
        """`treated` holds those of the people who were in the arm to be given.

        Treating nobody does exactly nothing; an effect on anybody needs both arms.
        """
        total = people["N"] * self._effect(people, treated)
        if self.effects:
            total = null_unless(is_known(people, treated), total)
        return sum((price * people[name] for name, price in self.known.items()), total) + 0.0

    def gradient(self, people: Sums, treated: Sums) -> tuple[Coefficients, Coefficients]:
        """With respect to the sums of `people`, and to those of `treated`."""
        size = people["N"]
        of_people = {name: np.full(len(size), price) for name, price in self.known.items()}
        of_people = added(of_people, {"N": self._effect(people, treated)})
        of_treated: Coefficients = {}
        for (one, zero), price in self.effects.items():
            of_treated = added(of_treated, scaled(mean_gradient(treated, one, "T"), price * size))
            of_people = added(of_people, scaled(mean_gradient(people, zero, "C"), -price * size))
        return of_people, of_treated

    def _effect(self, people: Sums, treated: Sums) -> Floats:
        effects = (
            price
            * (safe_divide(treated[one], treated["T"]) - safe_divide(people[zero], people["C"]))
            for (one, zero), price in self.effects.items()
        )
        return sum(effects, np.zeros(len(people["N"])))

    def above(self, cuts: Cuts, *, fixed_share: bool) -> Estimate:
        """The amount per person in the segment, from treating down to a fixed share or score."""
        sums, size = cuts.sums, cuts.total["N"]
        value = self.total(sums, sums) / size

        def influence() -> Influence:
            gradient = added(*self.gradient(sums, sums))
            if fixed_share:
                return gains.at_share_per_person(cuts, value, gradient)
            own = Influence(cuts.tally, cuts.segment, {"N": -value}, ((cuts, gradient),))
            return own.times(1 / size)

        return Estimate(cuts.segment, value, influence, self.rests_on(People.of(Slice(cuts))))


def is_known(people: Sums, treated: Sums) -> Flags:
    """Whether the set is empty or has both arms. Row counts are used, as they are exact."""
    known: Flags = (people["rows"] == 0) | ((treated["rows_t"] > 0) & (people["rows_c"] > 0))
    return known


INCREMENTAL = Amount({OUTCOME: 1.0})


@dataclass(frozen=True)
class Prices:
    value: float | None
    """The worth of a unit of outcome; None where each row has its own."""
    cost: float | str
    """Per person treated: an amount, or the sum of each row's own."""
    incurred: bool = False

    @property
    def spending(self) -> tuple[str, float]:
        """The sum that `cost` is spent on, and the price of one unit of it."""
        return (self.cost, 1.0) if isinstance(self.cost, str) else ("N", self.cost)

    @property
    def counts(self) -> tuple[str, ...]:
        """The extra sums that a score interval needs."""
        paid = ("paid_by_y_t", "paid_by_y_c", "YYt", "YYc") if self.incurred else ()
        return (*paid, "value") if self.value is None else paid

    @property
    def total_cost(self) -> Amount:
        return Amount({PAID: 1.0} if self.incurred else {}, dict([self.spending]))

    @property
    def revenue(self) -> Amount:
        return Amount({REVENUE: 1.0} if self.value is None else {OUTCOME: self.value})

    @property
    def profit(self) -> Amount:
        return self.revenue - self.total_cost


def money_columns(value: object, cost: object, incurred: object) -> dict[str, Any]:
    """The money arguments that are columns."""
    if incurred is not None and is_amount(incurred):
        raise UpliftError(
            f"incurred= takes a column of the money spent on each row, not {shown(incurred)}. "
            "For an amount per person treated, pass cost=."
        )
    given = {"value": value, "cost": cost, "incurred": incurred}
    return {role: each for role, each in given.items() if not is_amount(each)}


def prices_of(caller: str, study: Study, value: object, cost: object) -> Prices:
    study.require_one_outcome(caller)
    return Prices(
        worth(value) if is_amount(value) else None,
        valid.price("cost", cost) if is_amount(cost) else "cost0",
        study.has("incurred"),
    )


def worth(value: object) -> float:
    result = valid.number("value", value)
    if result < 0:
        raise UpliftError(f"value must be at least 0, not {result:g}. {LOWER_IS_BETTER}.")
    return valid.within_range("value", result)


def people(population: object) -> float | None:
    if population is None:
        return None
    return valid.within_range("population", valid.amount("population", population, positive=True))


def scale_to(population: float | None, tally: Tally) -> float:
    """People in the campaign per person in the trial, over all segments together."""
    return 1.0 if population is None else population / float(tally.total["N"].sum())
