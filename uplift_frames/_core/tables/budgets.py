"""The table of `allocate`: what each budget buys among several arms."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, Table, null_unless
from uplift_frames._core.cuts import Cuts, even_shares
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands import allocation
from uplift_frames._core.guards.errors import warn_of_few_responders
from uplift_frames._core.measure import measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import Column, Columns, typed
from uplift_frames._core.tables.columns import INTERVAL, rescaled
from uplift_frames._core.tally import Tally
from uplift_frames._core.upgrades import Offers
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.covariance import units_of
from uplift_frames._core.variance.upgrades import PERSON_TERMS, covariance_at_budgets

_PROFIT = {"profit": "estimate", "profit_low": "conf_low", "profit_high": "conf_high"}
"""Each column of the profit, and that of the gain from which it follows."""


class Market(NamedTuple):
    """What a trial shows before any upgrade is ranked. Arrays have a value for each segment."""

    offers: Offers
    rows: Floats
    people: Floats
    """The rows' weight."""
    usable: Flags
    """It has every arm, and no gap along any arm's score."""
    biased: Flags
    """As in `Flaws`, for any arm."""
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

    def market(self, data: TrialData) -> Market:
        """This runs the guards: along each arm's score, for that arm and the control."""
        prices = [self.prices[arm] for arm in data.arms[1:]]
        offers, rows, people = allocation.offers_in(data, prices)
        labels, absent = ["control", *map(repr, self.arms)], np.isnan(offers.means)
        data.findings.refuse(
            absent.sum(axis=0) > 0,
            lambda s: (
                f"column {data.name('treatment')} has no rows left in arm "
                f"{labels[absent[:, s].argmax()]}; every arm needs some"
            ),
        )
        flaws = [data.flaws(name) for name in data.models]
        usable = np.all([*~absent, *(each.whole for each in flaws)], axis=0)
        biased = np.any([each.biased for each in flaws], axis=0)
        scale = 1.0 if self.population is None else self.population / people.sum()
        return Market(offers, rows, people, usable, biased, scale)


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
        path = typed("budget total_cost threshold") | INTERVAL | typed("random")
        profit = {new: INTERVAL[old] for new, old in _PROFIT.items() if self.value is not None}
        return path | profit | dict.fromkeys(self._shares, Column(float, uncertain=False))

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, data: TrialData) -> Iterator[Table]:
        market = self.menu.market(data)
        size = self.points + 1 if self.budgets is None else len(self.budgets)
        segment = np.arange(data.segments).repeat(size)
        table = self._by_scores(data, market, segment)
        table["random"] = _by_means(data, market, segment, table["budget"])
        if self.value is not None:  # the money spent is fixed, so only the gain is uncertain
            found = {new: table[old] for new, old in _PROFIT.items() if old in table}
            table |= {name: self.value * gain - table["total_cost"] for name, gain in found.items()}
        given = {} if self.budgets is None else {"budget": table["budget"]}
        table = {name: null_unless(market.usable[segment], each) for name, each in table.items()}
        yield table | given | {"segment": segment}

    def _by_scores(self, data: TrialData, market: Market, segment: Index) -> Table:
        scale, arms = market.scale, range(1, len(data.arms))

        def budgets_in(tally: Tally) -> Floats:
            if self.budgets is None:
                return np.outer(tally.total["cost0"] * scale, even_shares(self.points)).ravel()
            return np.tile(self.budgets, data.segments)

        def cuts_in(tally: Tally) -> list[Cuts]:
            return [allocation.cut_at_budgets(tally, segment, budgets_in(tally) / scale)]

        upgrades = data.upgrades(market.offers, allocation.path_needs(cuts_in))
        budgets, (cuts,) = budgets_in(upgrades.tally), cuts_in(upgrades.tally)
        by_person = data.level is not None and not data.design.clustered
        terms = [*map(allocation.moved, arms), *PERSON_TERMS * by_person]
        detailed = allocation.with_terms(upgrades.data, cuts, terms)

        gain = allocation.gain_within(cuts, budgets / scale).only(market.usable[segment])
        table: Table = {"estimate": gain.value}
        if data.level is not None:
            warn_of_few_responders(data, market.usable)
            units = units_of(data, market.rows, market.usable)
            errors = covariance_at_budgets(data, upgrades, units, gain, budgets / scale, detailed)
            measured = measure(data, upgrades.tally, lambda _: [gain])
            table |= Intervals(data, measured, covariance=errors).of()
        table = rescaled(table, cuts.total["people"] * scale)
        table |= zip(self._shares, (allocation.share_of(detailed, a) for a in arms), strict=True)
        return table | {
            "budget": budgets,
            "total_cost": np.minimum(budgets, cuts.total["cost0"] * scale),
            "threshold": allocation.thresholds(cuts),
        }


def _by_means(data: TrialData, market: Market, segment: Index, budgets: Floats) -> Floats:
    """What the budgets buy when everybody's scores are the arms' overall effects."""

    def cuts_in(tally: Tally) -> list[Cuts]:
        return [allocation.cut_at_budgets(tally, segment, budgets / market.scale)]

    needs = Needs(False, ("Yt", "cost0"), cuts=cuts_in)
    (cuts,) = cuts_in(data.upgrades(replace(market.offers, by_means=True), needs).tally)
    return cuts.sums["Yt"] * market.scale
