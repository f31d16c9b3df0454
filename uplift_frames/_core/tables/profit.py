"""Profit by depth."""

from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless
from uplift_frames._core.cuts import (
    Cuts,
    cut_at_shares,
    even_shares,
)
from uplift_frames._core.estimands import gains
from uplift_frames._core.evidence import Evidence, Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.sums import Z
from uplift_frames._core.tables.columns import INTERVAL, MODEL
from uplift_frames._core.tally import Tally, has_both_arms
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.intervals import (
    critical,
    wald,
)
from uplift_frames._core.variance.spread import (
    Measurement,
    measure,
    spread,
)

AT_DEPTH = typed("share n threshold incremental total_cost")


@dataclass(frozen=True)
class Profit(PerModel):
    value: float
    cost: float | None
    """Per person treated; None when each row has its own."""
    population: float | None
    points: int

    columns = MODEL | AT_DEPTH | INTERVAL | typed("random")

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, (*Z, "cost") if self.cost is None else Z, cuts=self.cuts)

    @property
    def _spending(self) -> tuple[str, float]:
        """The sum that money is spent on, and the price of one unit of it."""
        return ("cost", 1.0) if self.cost is None else ("N", self.cost)

    def _scale(self, tally: Tally) -> float:
        """People in the campaign per person in the trial, over all segments together."""
        return 1.0 if self.population is None else self.population / float(tally.total["N"].sum())

    def _measure(self, cuts: Cuts) -> Measurement:
        def statistic(tally: Tally) -> list[Estimate]:
            here, (name, price) = cuts.on(tally), self._spending
            revenue = gains.height("uplift", here).times(self.value)
            profit = revenue.minus(gains.spending(here, name).times(price))
            return [
                Estimate(here.segment, null_unless(_known(here), profit.value), profit.influence)
            ]

        return measure(cuts.tally, statistic)

    def _depths(self, cuts: Cuts) -> Table:
        """What treating down to each cut does, on the campaign's scale."""
        (name, price), scale = self._spending, self._scale(cuts.tally)
        incremental = gains.gain("uplift", cuts.sums, gains.arm_ratio(cuts.total)) * scale
        incremental = null_unless(_known(cuts), incremental)
        total_cost = (cuts.mass if name == "N" else cuts.sums[name]) * price * scale
        return {
            "segment": cuts.segment,
            "share": cuts.share,
            "n": cuts.mass * scale,
            "threshold": cuts.threshold(),
            "incremental": incremental,
            "total_cost": total_cost,
            "estimate": self.value * incremental - total_cost,
        }

    def _treat_all(self, tally: Tally) -> Floats:
        return self._depths(cut_at_shares(tally, np.ones(1)))["estimate"]  # type: ignore[no-any-return]

    def cuts(self, tally: Tally) -> list[Cuts]:
        return [cut_at_shares(tally, even_shares(self.points))]

    def table(self, evidence: Evidence, tally: Tally) -> Table:
        cuts = self.cuts(tally)[0]
        table = self._depths(cuts)
        if evidence.level is not None:
            errors = spread(evidence, self._measure(cuts))
            error = errors.std_error() * cuts.total["N"] * self._scale(tally)
            table |= wald(table["estimate"], error, critical(evidence.level, errors.freedom))
        return table | {
            "share": np.tile(even_shares(self.points), tally.segments),
            "random": self._treat_all(tally)[cuts.segment] * cuts.share + 0.0,
        }


def _known(cuts: Cuts) -> Flags:
    """Treating nobody earns exactly 0; any other depth needs both arms."""
    nobody: Flags = cuts.mass == 0
    return cuts.tally.has_both_arms[cuts.segment] & (has_both_arms(cuts.sums) | nobody)
