"""Profit by depth."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_shares, even_shares
from uplift_frames._core.estimands.money import INCREMENTAL, Amount, Prices
from uplift_frames._core.evidence import Evidence, Needs
from uplift_frames._core.money_guards import warn_of_uneven_costs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.tables.columns import INTERVAL, MODEL
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.intervals import critical, wald
from uplift_frames._core.variance.spread import Measurement, measure, spread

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
        return Needs(uncertain, self.prices.profit.features, cuts=self.cuts)

    def _estimate(self, cuts: Cuts, tally: Tally) -> Estimate:
        return self.prices.profit.above(cuts.on(tally), fixed_share=True)

    def _measure(self, cuts: Cuts) -> Measurement:
        def statistic(tally: Tally) -> list[Estimate]:
            profit = self._estimate(cuts, tally)
            usable = tally.has_both_arms[cuts.segment]
            return [replace(profit, value=null_unless(usable, profit.value))]

        return measure(cuts.tally, statistic)

    def _depths(self, cuts: Cuts) -> Table:
        """What treating down to each cut does, on the campaign's scale."""
        (name, price), scale = self.prices.spending, scale_to(self.population, cuts.tally)

        def effect(amount: Amount) -> Floats:
            total = Amount(amount.effects).total(cuts.sums, cuts.sums) * scale
            return null_unless(cuts.tally.has_both_arms[cuts.segment], total)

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

    def _treat_all(self, tally: Tally) -> Floats:
        return self._depths(cut_at_shares(tally, np.ones(1)))["estimate"]  # type: ignore[no-any-return]

    def cuts(self, tally: Tally) -> list[Cuts]:
        return [cut_at_shares(tally, even_shares(self.points))]

    def parts(self, evidence: Evidence) -> Iterator[Table]:
        warn_of_uneven_costs(evidence)
        return super().parts(evidence)

    def table(self, evidence: Evidence, tally: Tally) -> Table:
        cuts = self.cuts(tally)[0]
        table = self._depths(cuts)
        if evidence.level is not None:
            errors = spread(evidence, self._measure(cuts))
            error = errors.std_error() * cuts.total["N"] * scale_to(self.population, tally)
            table |= wald(table["estimate"], error, critical(evidence.level, errors.freedom))
        return table | {
            "share": np.tile(even_shares(self.points), tally.segments),
            "random": self._treat_all(tally)[cuts.segment] * cuts.share + 0.0,
        }
