"""`profit`: the profit curve along the ranking."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_shares, even_shares
from uplift_frames._core.estimate import Estimate, People, Slice
from uplift_frames._core.tally import Tally
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import is_known, measure
from uplift_frames._methods.money import (
    INCREMENTAL,
    Amount,
    Prices,
    money_columns,
    people,
    prices_of,
    scale_to,
)
from uplift_frames._run.method import method
from uplift_frames._run.metric import INTERVAL, MODEL, PerModel, Question, rescaled, typed
from uplift_frames._study import arguments as valid
from uplift_frames._study.keywords import Name, StudyArguments
from uplift_frames._study.study import Study, make_study
from uplift_frames._trial.trial import Needs, Trial


@method
def profit(
    *,
    value: float | Name,
    cost: float | Name = 0,
    incurred: Name | None = None,
    population: float | None = None,
    points: int = 100,
    **study: Unpack[StudyArguments],
) -> Question:
    """The profit curve: the profit from treating down to each depth. To choose one, use `cutoff`.

    Args:
        value: The worth of one unit of outcome: a number, or a column.
        cost: The cost of treating a person, known beforehand in both arms: a number, or a column.
        incurred: A column of money spent because of what happened, such as a coupon redeemed,
            as recorded in both arms.
        population: The size of the campaign. People and money are scaled from the trial to it;
            with `by`, each segment gets its share.
        points: Give the origin and this many even shares.

    Returns:
        `model, share, n, threshold, incremental, total_cost, random, std_error, estimate, conf_low,
        conf_high`. `total_cost` is the `cost` of those targeted plus the extra `incurred`, and
        `estimate` is the worth of the extra outcome less that. It is null at a depth that lacks an
        arm.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.profit(value=40, cost=1.5, points=2)["total_cost"].to_list()
        [0.0, 15000.0, 30000.0]
    """
    checked, prices = study_and_prices("profit", study, value, cost, incurred)
    points = valid.count("points", points, valid.MOST_POINTS)
    return Question(checked, Profit(prices, people(population), points))


def study_and_prices(
    caller: str, arguments: Mapping[str, Any], value: object, cost: object, incurred: object
) -> tuple[Study, Prices]:
    study = make_study(arguments, **money_columns(value, cost, incurred))
    return study, prices_of(caller, study, value, cost)


AT_DEPTH = typed("share n threshold incremental total_cost")


def at_depths(cuts: Cuts, prices: Prices, population: float | None) -> Table:
    """What treating down to each cut does, on the campaign's scale."""
    (name, price), scale = prices.spending, scale_to(population, cuts.tally)
    known = is_known(cuts.tally, cuts.segment, People.of(Slice(cuts)))

    def effect(amount: Amount) -> Floats:
        return null_unless(known, Amount(amount.effects).total(cuts.sums, cuts.sums) * scale)

    total_cost = (cuts.mass if name == "N" else cuts.sums[name]) * price * scale
    if name != "N":
        total_cost = null_unless(~cuts.tally.diagnostics.unpriced[cuts.segment], total_cost)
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
    profit: Floats = at_depths(cut_at_shares(tally, np.ones(1)), prices, population)["estimate"]
    return profit


@dataclass(frozen=True)
class Profit(PerModel):
    prices: Prices
    population: float | None
    points: int

    columns = MODEL | AT_DEPTH | typed("random") | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        features, counts = self.prices.profit.features, self.prices.counts
        return Needs(uncertain, features, counts, cuts=self.cuts)

    def cuts(self, tally: Tally) -> list[Cuts]:
        return [cut_at_shares(tally, even_shares(self.points))]

    def table(self, trial: Trial, tally: Tally) -> Table:
        (cuts,) = self.cuts(tally)
        table = at_depths(cuts, self.prices, self.population)

        def statistic(other: Tally) -> list[Estimate]:
            return [self.prices.profit.above(cuts.on(other), fixed_share=True)]

        if trial.level is not None:
            measured = measure(trial, tally, statistic, required=False)
            people = cuts.total["N"] * scale_to(self.population, tally)
            table |= rescaled(Intervals(trial, measured, curve=True).of(), people)
        everyone = treat_all(tally, self.prices, self.population)[cuts.segment]
        return table | {
            "share": np.tile(even_shares(self.points), tally.segments),
            "random": everyone * cuts.share + 0.0,
        }
