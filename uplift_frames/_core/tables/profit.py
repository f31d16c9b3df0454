"""Profit by depth."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_shares, even_shares
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands.money import INCREMENTAL, Amount, Prices, on_outcome
from uplift_frames._core.flaws import Flaws
from uplift_frames._core.guards.strata import warn_of_uneven_costs
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.slices import Slice
from uplift_frames._core.tables.columns import INTERVAL, MODEL
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.covariance import Measurement, covariance_of, measure
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.intervals import critical, wald
from uplift_frames._core.variance.spend import Part, is_spend, with_spend_limits

AT_DEPTH = typed("share n threshold incremental total_cost")


def scale_to(population: float | None, tally: Tally) -> float:
    """People in the campaign per person in the trial, over all segments together."""
    return 1.0 if population is None else population / float(tally.total["N"].sum())


@dataclass(frozen=True)
class Profit(PerModel):
    prices: Prices
    population: float | None
    points: int

    columns = MODEL | AT_DEPTH | INTERVAL | typed("random")

    def needs(self, uncertain: bool) -> Needs:
        features, counts = self.prices.profit.features, self.prices.counts
        return Needs(uncertain, features, counts, cuts=self.cuts, slices=True)

    def _estimate(self, cuts: Cuts, tally: Tally) -> Estimate:
        return self.prices.profit.above(cuts.on(tally), fixed_share=True)

    def _measure(self, cuts: Cuts, flaws: Flaws) -> Measurement:
        clear = flaws.above(cuts)

        def statistic(tally: Tally) -> list[Estimate]:
            return [self._estimate(cuts, tally).only(tally.has_both_arms[cuts.segment] & clear)]

        return measure(cuts.tally, statistic)

    def _depths(self, cuts: Cuts, flaws: Flaws) -> Table:
        """What treating down to each cut does, on the campaign's scale."""
        (name, price), scale = self.prices.spending, scale_to(self.population, cuts.tally)

        def effect(amount: Amount) -> Floats:
            total = Amount(amount.effects).total(cuts.sums, cuts.sums) * scale
            return null_unless(cuts.tally.has_both_arms[cuts.segment] & flaws.above(cuts), total)

        total_cost = (cuts.mass if name == "N" else cuts.sums[name]) * price * scale
        if self.prices.incurred:
            total_cost += effect(self.prices.total_cost)
        return {
            "segment": cuts.segment,
            "share": cuts.share,
            "n": cuts.mass * scale,
            "threshold": cuts.threshold(),
            "incremental": effect(INCREMENTAL),
            "total_cost": total_cost,
            "estimate": effect(self.prices.revenue) - total_cost,
        }

    def _on_spend(self, table: Table, cuts: Cuts, multiplier: Floats) -> Table:
        """The profits at these cuts, with spend's limits in place of Wald's where they apply."""
        if not (spend := is_spend(cuts.tally, cuts.segment)).any():
            return table
        people = cuts.total["N"] * scale_to(self.population, cuts.tally)
        ((_, slopes),) = self._estimate(cuts, cuts.tally).influence().times(people).prefixes
        parts = [Part(Slice(cuts), on_outcome(slopes, cuts.total))]
        return with_spend_limits(table, table["estimate"], multiplier, parts, spend)

    def _treat_all(self, tally: Tally, flaws: Flaws) -> Floats:
        return self._depths(cut_at_shares(tally, np.ones(1)), flaws)["estimate"]  # type: ignore[no-any-return]

    def cuts(self, tally: Tally) -> list[Cuts]:
        return [cut_at_shares(tally, even_shares(self.points))]

    def parts(self, data: TrialData) -> Iterator[Table]:
        warn_of_uneven_costs(data)
        return super().parts(data)

    def table(self, data: TrialData, tally: Tally) -> Table:
        cuts, flaws = self.cuts(tally)[0], data.flaws(tally.name)
        table = self._depths(cuts, flaws)
        if data.level is not None:
            measured = self._measure(cuts, flaws)
            errors = covariance_of(data, measured)
            people = cuts.total["N"] * scale_to(self.population, tally)
            multiplier = critical(data.level, errors.freedom)
            table |= wald(table["estimate"], errors.std_error() * people, multiplier)
            table = self._on_spend(table, cuts, multiplier)
        return table | {
            "share": np.tile(even_shares(self.points), tally.segments),
            "random": self._treat_all(tally, flaws)[cuts.segment] * cuts.share + 0.0,
        }
