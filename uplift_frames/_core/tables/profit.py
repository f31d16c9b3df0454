"""Profit by depth."""

from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_shares, even_shares
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands.money import INCREMENTAL, Amount, Prices
from uplift_frames._core.guards.people import is_known
from uplift_frames._core.measure import measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.slices import People, Slice
from uplift_frames._core.tables.columns import INTERVAL, MODEL, rescaled
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.influence import Estimate

AT_DEPTH = typed("share n threshold incremental total_cost")


def scale_to(population: float | None, tally: Tally) -> float:
    """People in the campaign per person in the trial, over all segments together."""
    return 1.0 if population is None else population / float(tally.total["N"].sum())


def at_depths(cuts: Cuts, prices: Prices, population: float | None) -> Table:
    """What treating down to each cut does, on the campaign's scale."""
    (name, price), scale = prices.spending, scale_to(population, cuts.tally)
    known = is_known(cuts.tally, cuts.segment, People.of(Slice(cuts)))

    def effect(amount: Amount) -> Floats:
        return null_unless(known, Amount(amount.effects).total(cuts.sums, cuts.sums) * scale)

    total_cost = (cuts.mass if name == "N" else cuts.sums[name]) * price * scale
    if prices.incurred:
        total_cost += effect(prices.total_cost)
    return {
        "segment": cuts.segment,
        "share": cuts.share,
        "n": cuts.mass * scale,
        "threshold": cuts.threshold(),
        "incremental": effect(INCREMENTAL),
        "total_cost": total_cost,
        "estimate": effect(prices.revenue) - total_cost,
    }


def treat_all(tally: Tally, prices: Prices, population: float | None) -> Floats:
    """Each segment's profit from treating everyone."""
    profit: Floats = at_depths(cut_at_shares(tally, np.ones(1)), prices, population)["estimate"]
    return profit


@dataclass(frozen=True)
class Profit(PerModel):
    prices: Prices
    population: float | None
    points: int

    columns = MODEL | AT_DEPTH | INTERVAL | typed("random")

    def needs(self, uncertain: bool) -> Needs:
        features, counts = self.prices.profit.features, self.prices.counts
        return Needs(uncertain, features, counts, cuts=self.cuts)

    def cuts(self, tally: Tally) -> list[Cuts]:
        return [cut_at_shares(tally, even_shares(self.points))]

    def table(self, data: TrialData, tally: Tally) -> Table:
        (cuts,) = self.cuts(tally)
        table = at_depths(cuts, self.prices, self.population)

        def statistic(other: Tally) -> list[Estimate]:
            return [self.prices.profit.above(cuts.on(other), fixed_share=True)]

        if data.level is not None:
            measured = measure(data, tally, statistic, required=False)
            people = cuts.total["N"] * scale_to(self.population, tally)
            table |= rescaled(Intervals(data, measured, curve=True).of(), people)
        everyone = treat_all(tally, self.prices, self.population)[cuts.segment]
        return table | {
            "share": np.tile(even_shares(self.points), tally.segments),
            "random": everyone * cuts.share + 0.0,
        }
