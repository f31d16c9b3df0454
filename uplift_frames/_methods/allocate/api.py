"""`allocate`: the gain from several treatments at each budget."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np

from uplift_frames._checks.models import diagnostics_along
from uplift_frames._core.arrays import Flags, Floats, Index, Table, null_unless
from uplift_frames._core.cuts import Cuts, even_shares
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError
from uplift_frames._inference.covariance import units_of
from uplift_frames._methods.allocate import allocation
from uplift_frames._methods.allocate.limits import interval_of_gain, limit_terms
from uplift_frames._methods.allocate.upgrades import Offers, ranked_upgrades
from uplift_frames._methods.allocate.variance import PERSON_TERMS, covariance_at_budgets
from uplift_frames._methods.money import people, worth
from uplift_frames._run.method import method
from uplift_frames._run.metric import INTERVAL, Column, Columns, Question, rescaled, typed
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import by_arm, label_key, of_listed_arms, study_of_arms
from uplift_frames._study.columns import FINITE
from uplift_frames._study.keywords import AllocationArguments, Name
from uplift_frames._study.study import Study
from uplift_frames._trial.trial import Needs, Trial

_POINTS = 100
_PROFIT = {"profit": "estimate", "profit_low": "conf_low", "profit_high": "conf_high"}
"""Maps each profit column to the gain column that it follows from."""


@method
def allocate(
    *,
    cost: Mapping[Any, float | Name],
    budget: float | Sequence[float] | None = None,
    points: int = _POINTS,
    population: float | None = None,
    value: float | None = None,
    **study: Unpack[AllocationArguments],
) -> Question:
    """Budget allocation among several treatments: the gain at each budget (multi-arm Qini curve).

    Each person gets one arm at most. `score` maps each treated arm to the column with its predicted
    treatment effect (CATE), and `propensity`, if given, maps every arm to a column, control
    included. Every arm in the data needs a score, unless `treated` lists the ones to use. With
    `fold`, the folds' scores must share one scale, and the standard errors allow for the
    cross-validation.

    Args:
        cost: Maps each treated arm to its cost per person: a number, or a column. Whoever
            has a positive score for an arm that costs 0 gets an arm at any budget.
        budget: Total money for the rows analysed, or a list. With `by`, in each segment.
        points: Without `budget`, give the origin and this many even budgets up to the largest
            that is worth spending.
        population: The size of the campaign. Money and gains are scaled from the trial to it,
            and `budget` is on that scale.
        value: What one unit of the outcome is worth, as a number. It adds the profit, which the
            plot then draws. To pick the budget that earns most, use `choose`.

    Returns:
        `budget, total_cost, threshold`, `share_<arm>` for each arm, and `random, std_error,
        estimate, conf_low, conf_high`. `estimate` is the extra outcome. To deploy the policy, give
        each person the arm with the largest positive `score - threshold * cost`. `threshold` is
        null where the budget ends inside a tie. `random` is the gain when everyone's scores are the
        arms' overall effects; it still favours people who cost less. With `value`, `profit,
        profit_low, profit_high` come before `random`: `value` times the gain, less `total_cost`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> plan = df.uplift.allocate(score={1: "score"}, cost={1: 2.0}, budget=8000)
        >>> round(plan["share_1"].item(), 3)
        0.2
    """
    checked, menu = study_and_menu("allocate", study, cost, population)
    if budget is not None and points != _POINTS:
        raise UpliftError(
            "points= spaces the budgets when none is given; leave out one of the two."
        )
    budgets = None
    if budget is not None:
        budgets = np.array([valid.amount("budget", b) for b in valid.several("budget", budget)])
    points = valid.count("points", points, valid.MOST_POINTS)
    value = None if value is None else worth(value)
    return Question(checked, Budgets(menu, budgets, points, value))


def study_and_menu(
    caller: str, study: Mapping[str, Any], cost: Mapping[Any, Any], population: float | None
) -> tuple[Study, Menu]:
    cost = of_listed_arms("cost", cost, study.get("arms"))
    study = {**study, "score": of_listed_arms("score", study.get("score"), study.get("arms"))}
    scores = by_arm("score", study.get("score"), "{'e-mail': 'email_score'}")
    costs = by_arm("cost", cost, "{'e-mail': 0.1}")
    limits = {"score": (FINITE,)}
    checked, prices = study_of_arms(study, costs, limits, {})
    checked.require_arms(caller)
    checked.require_one_outcome(caller)
    checked.refuse(caller, "it ranks by return on cost over everyone", "within")
    if "sum" in checked.forms:
        raise UpliftError(f"{caller} needs Totals with successes= or each=, not sum= and squares=.")
    scored, priced = ({label_key(arm): arm for arm in each} for each in (scores, cost))
    for has, lacks, name in ((scored, priced, "cost"), (priced, scored, "score")):
        if keys := has.keys() - lacks.keys():
            raise UpliftError(f"The arm {has[keys.pop()]!r} has no {name}; add it to {name}=.")
    if checked.treated and (unused := scored.keys() - set(map(label_key, checked.treated))):
        raise UpliftError(f"The arm {scored[min(unused)]!r} has a score but is not in treated=.")
    return checked, Menu(list(scores), prices, people(population))


class Market(NamedTuple):
    """What a trial shows before any upgrade is ranked. Arrays have a value for each segment."""

    offers: Offers
    rows: Floats
    people: Floats
    """The rows' weight."""
    usable: Flags
    """Whether every arm is present, with overlap along each arm's score."""
    scale: float
    """People in the campaign per person in the trial."""


@dataclass(frozen=True)
class Menu:
    """The arms of a campaign, and their costs."""

    arms: Sequence[object]
    """The labels as typed, in the order of the scores."""
    prices: Mapping[str, float | str]
    """By arm: an amount, or the factor that holds each row's."""
    population: float | None

    def market(self, trial: Trial) -> Market:
        """Check each arm against the control, along that arm's score."""
        prices = [self.prices[arm] for arm in trial.arms[1:]]
        offers, rows, people = allocation.offers_in(trial, prices)
        labels, absent = ["control", *map(repr, self.arms)], np.isnan(offers.means)
        trial.warnings.refuse(
            absent.sum(axis=0) > 0,
            lambda s: (
                f"column {trial.name('treatment')} has no rows left in arm "
                f"{labels[absent[:, s].argmax()]}; every arm needs some"
            ),
        )
        if trial.design.grouped:  # a price reads the scores themselves, not their ranks in folds
            trial = replace(trial, design=replace(trial.design, grouped=False))
        diagnostics = [diagnostics_along(trial, name) for name in trial.models]
        usable = np.all(
            [*~absent, *(each.whole & ~each.nulled & ~each.unpriced for each in diagnostics)],
            axis=0,
        )
        scale = 1.0 if self.population is None else self.population / people.sum()
        return Market(offers, rows, people, usable, scale)


@dataclass(frozen=True)
class Budgets:
    menu: Menu
    budgets: Floats | None
    points: int
    value: float | None

    @property
    def _shares(self) -> list[str]:
        return [f"share_{arm}" for arm in self.menu.arms]

    @property
    def columns(self) -> Columns:
        path = typed("budget total_cost threshold") | dict.fromkeys(
            self._shares, Column(float, False)
        )
        profit = {new: INTERVAL[old] for new, old in _PROFIT.items() if self.value is not None}
        return path | profit | typed("random") | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, trial: Trial) -> Iterator[Table]:
        market = self.menu.market(trial)
        size = self.points + 1 if self.budgets is None else len(self.budgets)
        segment = np.arange(trial.segments).repeat(size)
        table = self._by_scores(trial, market, segment)
        table["random"] = _by_means(trial, market, segment, table["budget"])
        if self.value is not None:  # the money spent is fixed, so only the gain is uncertain
            found = {new: table[old] for new, old in _PROFIT.items() if old in table}
            table |= {name: self.value * gain - table["total_cost"] for name, gain in found.items()}
        given = {} if self.budgets is None else {"budget": table["budget"]}
        table = {name: null_unless(market.usable[segment], each) for name, each in table.items()}
        yield table | given | {"segment": segment}

    def _by_scores(self, trial: Trial, market: Market, segment: Index) -> Table:
        scale, arms = market.scale, range(1, len(trial.arms))

        def budgets_in(tally: Tally) -> Floats:
            if self.budgets is None:
                return np.outer(tally.total["cost0"] * scale, even_shares(self.points)).ravel()
            return np.tile(self.budgets, trial.segments)

        def cuts_in(tally: Tally) -> list[Cuts]:
            return [allocation.cut_at_budgets(tally, segment, budgets_in(tally) / scale)]

        upgrades = ranked_upgrades(trial, market.offers, allocation.path_needs(cuts_in))
        budgets, (cuts,) = budgets_in(upgrades.tally), cuts_in(upgrades.tally)
        by_person = trial.level is not None and not trial.design.clustered
        terms = list(map(allocation.moved, arms))
        if by_person:
            terms += PERSON_TERMS
        if trial.level is not None:
            terms += limit_terms(trial)
        detailed = allocation.with_terms(upgrades.trial, cuts, terms)

        gain = allocation.gain_within(cuts, budgets / scale).only(market.usable[segment])
        table: Table = {"estimate": gain.value}
        if trial.level is not None:
            units = units_of(trial, market.rows, market.usable)
            errors = covariance_at_budgets(trial, upgrades, units, gain, budgets / scale, detailed)
            table |= interval_of_gain(trial, market.offers, gain.value, errors, detailed)
        table = rescaled(table, cuts.total["people"] * scale)
        table |= zip(self._shares, (allocation.share_of(detailed, a) for a in arms), strict=True)
        return table | {
            "budget": budgets,
            "total_cost": np.minimum(budgets, cuts.total["cost0"] * scale),
            "threshold": allocation.thresholds(cuts),
        }


def _by_means(trial: Trial, market: Market, segment: Index, budgets: Floats) -> Floats:
    """What the budgets buy when everybody's scores are the arms' overall effects."""

    def cuts_in(tally: Tally) -> list[Cuts]:
        return [allocation.cut_at_budgets(tally, segment, budgets / market.scale)]

    needs = Needs(False, ("Yt", "cost0"), cuts=cuts_in)
    (cuts,) = cuts_in(ranked_upgrades(trial, replace(market.offers, by_means=True), needs).tally)
    return cuts.sums["Yt"] * market.scale
