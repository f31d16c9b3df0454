"""`choose` with several treatments: from a trial to a rule that gives each person an arm."""

import math
import operator
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Floats, Index, Table
from uplift_frames._core.cuts import ROUNDING, Cuts, cut_after, even_shares
from uplift_frames._core.draws import normal_draws
from uplift_frames._core.estimate import Slice
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError
from uplift_frames._inference.covariance import dof, units_of
from uplift_frames._inference.measure import measure
from uplift_frames._methods.allocate import allocation
from uplift_frames._methods.allocate.api import Market, Menu, study_and_menu
from uplift_frames._methods.allocate.upgrades import Offers, ranked_upgrades
from uplift_frames._methods.allocate.variance import PERSON_TERMS, covariance_at_prices
from uplift_frames._methods.choose.candidates import ArmVariances, band_widening
from uplift_frames._methods.choose.cutoff import NEEDS_LEVEL, Cutoff
from uplift_frames._methods.choose.optimism import Candidates, choose_peak, with_limits
from uplift_frames._methods.money import OUTCOME, worth
from uplift_frames._ranking.rank import unranked
from uplift_frames._rule import Rule
from uplift_frames._rules.forms import Allocation, Arm, Record
from uplift_frames._rules.thresholds import short_number
from uplift_frames._run.execute import Answer
from uplift_frames._run.metric import Question
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import is_amount, label_key
from uplift_frames._trial.trial import Needs, Row, Trial

_NARROWEST = 1e-9
"""Returns on cost that are closer than this, relative to their size, count as tied. A rule works
out `score - price * cost`, whose rounding could put them in the other order."""
_SQUARES = ("YYt", "YYc")
_OF_NOBODY = "share n incremental total_cost naive estimate std_error conf_low conf_high"
_OF_NOBODY += " share_low share_high"


def price_question(
    *,
    value: object,
    cost: Mapping[Any, Any],
    incurred: object,
    budget: object,
    population: float | None,
    points: object,
    **study: Any,
) -> Question:
    """What `choose` asks of a frame when `cost` maps arms."""
    if incurred is not None:
        raise UpliftError(
            "With several arms, choose ranks by costs that are known beforehand, so it takes no "
            "incurred=. Put each arm's expected cost in cost=."
        )
    if not is_amount(value):
        raise UpliftError(
            "With several arms, value= is one number. If outcomes differ in worth, pass the money "
            "as the outcome, with scores that predict it, and value=1."
        )
    checked, menu = study_and_menu("choose with several arms", study, cost, population)
    checked.require_level(NEEDS_LEVEL)
    if checked.has("by"):
        raise UpliftError(
            "With several arms, one price serves everyone, so choose takes no by=. Leave it out, "
            "or call choose on each segment's rows."
        )
    points = valid.count("points", points, valid.MOST_JOINT_POINTS, " in choose")
    budget = None if budget is None else valid.amount("budget", budget)
    return Question(checked, BestPrice(menu, worth(value), budget, points))


def rule_of_arms(question: Question, answer: Answer) -> Rule:
    """Build the rule from the answer to a `price_question` on named columns."""
    study, asked, (table,) = question.study, question.metric, answer.parts
    assert isinstance(asked, BestPrice)
    assert study.level is not None
    row = {name: values[0] for name, values in table.items()}
    price = row["threshold"] if row["share"] > 0 else math.inf
    columns = {column.key: column.source for column in study.role("cost")}
    arms = []
    for column in study.role("score"):
        cost = asked.menu.prices[label_key(column.arm)]
        arms.append(
            Arm(column.arm, column.source, columns[cost] if isinstance(cost, str) else cost)
        )
    record = Record(
        value=asked.value,
        cost=None,
        budget=asked.budget,
        population=asked.menu.population,
        level=study.level,
        people=row["people"],
        share=row["share"],
        profit=row["estimate"],
        profit_low=row["conf_low"],
        profit_high=row["conf_high"],
        optimism=row["naive"] - row["estimate"],
        pays=row["pays"],
        segments=[{name: row[name] for name in asked.columns} | {"threshold": price}],
    )
    return Rule._chosen(Allocation(arms, _like(arms, answer.control), price), record)


def _like(arms: Sequence[Arm], control: Hashable) -> Hashable:
    """A column of 0, 1 and 2 may be stored as floats, which must not turn the labels into text."""
    are_integers = all(type(arm.label) is int for arm in arms)
    is_whole = isinstance(control, float) and control.is_integer()
    return int(control) if are_integers and is_whole else control  # type: ignore[call-overload]


_FIRST = np.zeros(1, dtype=np.intp)
"""The one segment, and its first stratum."""


@dataclass(frozen=True)
class BestPrice:
    """One row of `cutoff`'s columns, whose `threshold` is the price; and all the `people`."""

    menu: Menu
    value: float
    budget: float | None
    points: int

    columns = Cutoff.columns

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, trial: Trial) -> Iterator[Table]:
        market = self.menu.market(trial)
        choice = self._choose(trial, market) if market.usable[0] else None
        row: dict[str, Any] = dict.fromkeys(self.columns, np.nan) | {"model": None, "pays": False}
        if choice is not None:
            row |= dict.fromkeys(_OF_NOBODY.split(), 0.0) | choice
        row |= {"segment": 0, "people": market.people[0] * market.scale}
        yield {name: np.array([value]) for name, value in row.items()}

    def _budgets(self, tally: Tally, scale: float) -> Floats:
        most = min(tally.total["cost0"][0], np.inf if self.budget is None else self.budget / scale)
        budgets: Floats = most * even_shares(self.points)[1:]
        return budgets

    def _choose(self, trial: Trial, market: Market) -> dict[str, Any] | None:
        """The choice as `choose_peak` gives it. None if no candidate has an error."""
        scale, arms = market.scale, range(len(trial.arms))

        def grid(tally: Tally) -> list[Cuts]:
            budgets = self._budgets(tally, scale)
            return [allocation.cut_at_budgets(tally, _FIRST.repeat(len(budgets)), budgets)]

        upgrades = ranked_upgrades(trial, market.offers, allocation.path_needs(grid))
        ties = _nearest_edges(upgrades.tally, self._budgets(upgrades.tally, scale))
        if not len(ties):
            return {}
        cuts = cut_after(upgrades.tally, _FIRST.repeat(len(ties)), ties)
        terms = [allocation.moved(0), *map(allocation.observed, arms)]
        terms += PERSON_TERMS * (not trial.design.clustered)
        detailed = allocation.with_terms(upgrades.trial, cuts, terms)
        if not len(kept := np.flatnonzero(allocation.has_both_arms(detailed, len(arms)))):
            return {}
        cuts, detailed = cuts.take(kept), detailed.take(kept)

        people, units = market.people[0] * scale, units_of(trial, market.rows, market.usable)
        covariance = covariance_at_prices(trial, upgrades, units, self.value, cuts, detailed)
        if np.isnan(covariance).any():
            trial.warnings.refuse(
                market.usable,
                lambda _: (
                    "leaving out a single cluster leaves out an arm; more clusters are needed"
                ),
            )
            return None
        treated = -detailed.sums.term(allocation.moved(0)) * scale
        table = {"share": np.minimum(treated / people, 1.0), "n": treated}
        table |= {"incremental": cuts.sums["Yt"] * scale, "total_cost": cuts.sums["cost0"] * scale}
        table["estimate"] = self.value * table["incremental"] - table["total_cost"]
        if self.budget is not None:
            table["total_cost"] = np.minimum(table["total_cost"], self.budget)  # rounding only
        peak = int(table["estimate"].argmax())
        price = _short_price(cuts.tally, cuts.tie[[peak]])
        return self._at_peak(trial, market.offers, table, covariance * people**2, price)

    def _at_peak(
        self, trial: Trial, offers: Offers, table: Table, covariance: Floats, price: float
    ) -> dict[str, Any]:
        """The peak is judged as a slice: those who got the rule's own arm, against the controls."""
        compared = _compared_at(trial, offers, price)
        variances = ArmVariances.of(compared.sums, _SQUARES, OUTCOME)
        widening = band_widening(compared.sums, variances)
        curve = Candidates(table, covariance, widening.repeat(len(covariance)))
        degrees = dof(trial)
        noise = normal_draws(covariance, zeros=1)
        choice: dict[str, Any] = choose_peak([curve], noise, trial.level, degrees[0])
        if "estimate" not in choice:
            return choice

        own = measure(trial, compared.tally, lambda _: [Slice(compared).effect() * self.value])
        chosen = {name: np.array([value]) for name, value in choice.items()}
        limits = with_limits(trial, chosen, own, choice["n"])
        return choice | {name: each.item() for name, each in limits.items()} | {"threshold": price}


def _nearest_edges(tally: Tally, budgets: Floats) -> Index:
    """The tie groups nearest the budgets, and within the last, after which a price can cut."""
    ties = np.flatnonzero(tally.through(slice(None))["cost0"] <= budgets[-1] * (1 + ROUNDING))
    below, lowest = allocation.returns_around(tally, ties)
    typical = np.median(lowest) if len(ties) else 0.0
    ties = ties[lowest - below > _NARROWEST * np.maximum(lowest, typical)]
    costs = np.append(0.0, tally.through(ties)["cost0"])  # place 0 is nobody
    nearest = np.unique(np.searchsorted((costs[:-1] + costs[1:]) / 2, budgets, side="right"))
    return ties[nearest[nearest > 0] - 1]


def _short_price(tally: Tally, tie: Index) -> float:
    """A short price for the cut: 0 if it buys every upgrade, so lower new scores get theirs."""
    (below,), (lowest,) = allocation.returns_around(tally, tie)
    return (short_number(below, lowest) or 0.0) if below > 0 else 0.0


def _compared_at(trial: Trial, offers: Offers, price: float) -> Cuts:
    """Of the people whom this price gives an arm: the controls, and those who got that arm."""

    def stratum(row: Row) -> Any:
        costs = (row[each] if isinstance(each, str) else each for each in offers.prices)
        margins = [row[f"score{a}"] - price * cost for a, cost in enumerate(costs)]
        arm = row.arm("arm")
        compared = [(arm == 0) & reduce(operator.or_, (margin > 0 for margin in margins))]
        for number, margin in enumerate(margins, start=1):
            best = (margin >= other for other in margins if other is not margin)
            compared.append(reduce(operator.and_, best, (arm == number) & (margin > 0)))
        return row.when(reduce(operator.or_, compared), 0, 1)

    needs = Needs(True, counts=("hits_t", "hits_c", *_SQUARES))
    return cut_after(unranked(trial, needs, "rule", (stratum, 2)), _FIRST, _FIRST)
