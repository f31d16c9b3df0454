"""False alarms, coverage and power of `monitor`, over whole runs with a look after every period.

python -m tests.simulations.monitor [part of a world's name]

Each run is a `by` segment. Unless a world says otherwise, the rule just breaks even in every
period, which is the worst case for both alarms.
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl

from tests.benchmarks.measuring import print_header, print_row
from tests.simulations.tables import coverage_cell
from uplift_frames import Totals, UpliftWarning, monitor

PERIODS = 26
SEASON = np.sin(np.arange(PERIODS) * 2 * np.pi / 13)
HALF_WAY = np.arange(PERIODS) >= PERIODS // 2
_ROWS_AT_ONCE = 1_500_000


@dataclass(frozen=True)
class World:
    """Each number is one for all periods, or an array with one for each."""

    people: object = 2_000
    holdout: object = 0.5
    baseline: object = 0.1
    effect: object = 0.0375
    break_even: float = 0.0375
    spend: bool = False
    """Buyers spend a lognormal amount with mean 50 and sigma 1."""
    lasting: int = 0
    """The people recur, in this many clusters that keep their arm and their habits."""
    uneven: bool = False
    """The clusters' sizes are lognormal, with sigma 1."""
    clustered: bool = True
    runs: int = 2_000

    def each_period(self, name):
        return np.broadcast_to(getattr(self, name), PERIODS)

    @property
    def order(self):
        return 50.0 if self.spend else 1.0

    def log(self, rng, runs):
        """People with the same outcome in the same arm share a row of `Totals`."""
        if self.lasting:
            return self._of_clusters(rng, runs)
        people = self.each_period("people").astype(int)
        held = rng.binomial(people, self.each_period("holdout"), (runs, PERIODS))
        count = np.stack([held, people - held], axis=-1)
        chance = self.each_period("baseline")[:, None] + np.outer(
            self.each_period("effect"), [0, 1]
        )
        buyers = rng.binomial(count, chance).ravel()
        keys = dict(zip(("run", "week", "treatment"), np.indices(count.shape), strict=True))
        cells = pl.DataFrame({name: each.ravel() for name, each in keys.items()})
        others = cells.with_columns(count=count.ravel() - buyers, each=pl.lit(0.0))
        if not self.spend:
            return pl.concat([others, cells.with_columns(count=buyers, each=pl.lit(1.0))])
        amounts = self.order * rng.lognormal(-0.5, 1, buyers.sum())
        bought = cells[np.arange(len(cells)).repeat(buyers)]
        return pl.concat([others, bought.with_columns(count=pl.lit(1, pl.Int64), each=amounts)])

    def _of_clusters(self, rng, runs):
        shape, size = (runs, PERIODS, self.lasting), self.people // self.lasting
        treated = np.arange(self.lasting) >= round(self.holdout * self.lasting)
        # A person's own chance of buying varies far more than a store's.
        habit = rng.beta(0.5, 4.5, shape[::2]) if size == 1 else rng.gamma(16, 1 / 160, shape[::2])
        chance = habit[:, None] * self.baseline / 0.1
        if self.uneven:
            size = np.ceil(size * rng.lognormal(-0.5, 1, (runs, 1, self.lasting))).astype(int)
        buyers = rng.binomial(
            size, (chance + np.outer(self.each_period("effect"), treated)).clip(max=1)
        )
        keys = dict(zip(("run", "week", "cluster"), np.indices(shape), strict=True))
        cells = pl.DataFrame({name: each.ravel() for name, each in keys.items()})
        cells = cells.with_columns(treatment=np.broadcast_to(treated, shape).ravel())
        outcomes = ((size - buyers, 0.0), (buyers, 1.0))
        rows = [cells.with_columns(count=n.ravel(), each=pl.lit(y)) for n, y in outcomes]
        return pl.concat(rows).filter(pl.col("count") > 0)

    @property
    def rows_in_a_run(self):
        buyers = self.each_period("people") @ (
            self.each_period("baseline") + self.each_period("effect")
        )
        return PERIODS * (4 + self.lasting) + buyers * self.spend

    def watch(self, rng, runs):
        """A row for each run: whether each alarm ever went off, and the bounds always held."""
        table = monitor(
            self.log(rng, runs),
            time="week",
            value=1,
            cost=self.break_even * self.order,
            horizon=PERIODS,
            cumulative=False,
            by="run",
            outcome=Totals(count="count", each="each"),
            cluster="cluster" if self.lasting and self.clustered else None,
        )
        people = self.each_period("people")
        gain = (self.each_period("effect") - self.break_even) * self.order
        truth = pl.lit(pl.Series((people * gain).cumsum() / people.cumsum())).gather("period")
        missed = (pl.col("running_low") > truth) | (pl.col("running_high") < truth)
        return (
            table.with_columns(missed=missed)
            .group_by("run")
            .agg(
                loss=pl.col("loss_since").is_not_null().any(),
                drop=pl.col("drop_since").is_not_null().any(),
                held=~pl.col("missed").any(),
                weekly=(pl.col("conf_high") < 0).any(),
            )
        )


def rare(baseline, effect, **more):
    return World(baseline=baseline, effect=effect, break_even=effect, **more)


TENFOLD = np.where(np.arange(PERIODS) % 3 == 2, 10, 1)
SEASONS = {"holdout": 0.125 + 0.075 * SEASON, "baseline": 0.1 - 0.06 * SEASON}
FALL = np.where(HALF_WAY, 0.025, 0.06)
WORLDS = {
    "Even arms, 20,000 a period": World(20_000),
    "5% controls, 20,000": World(20_000, 0.05),
    "5% controls, 1,000": World(1_000, 0.05),
    "0.5% base rate, 5% controls": rare(0.005, 0.002, holdout=0.05),
    "No control buys": rare(0, 0.005),
    "Spend, 2% base rate": rare(0.02, 0.01, spend=True),
    "Spend, 0.2% base rate": rare(0.002, 0.002, spend=True),
    "Seasons, 5,000": World(5_000, **SEASONS),
    "Periods of 400 and 4,000, spend": rare(0.01, 0.01, people=400 * TENFOLD, spend=True),
    "16 people, who all spend": World(16, baseline=1, effect=0, break_even=0, spend=True),
    "A roll-out from 2,000 to 60,000": World(np.geomspace(2_000, 60_000, PERIODS).round()),
    "Lasting controls, 100 people of 1,000": World(1_000, 0.1, lasting=1_000, runs=200),
    "The same without `cluster`": World(1_000, 0.1, lasting=1_000, runs=200, clustered=False),
    "Lasting controls, 6 uneven stores of 30": World(
        15_000, 0.2, lasting=30, uneven=True, runs=200
    ),
    "Harm from the start": World(baseline=0.004, effect=-0.003, break_even=0),
    "A fall half-way": World(20_000, 0.05, effect=FALL),
}


def rates(world, runs, seed=0):
    rng, step = np.random.default_rng(seed), max(int(_ROWS_AT_ONCE / world.rows_in_a_run), 1)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UpliftWarning)
        batches = [world.watch(rng, min(step, runs - done)) for done in range(0, runs, step)]
    return pl.concat(batches).drop("run").mean().row(0, named=True)


def main(part=""):
    print_header(
        "World",
        "Runs",
        "Loss alarm",
        "Drop alarm",
        "Running bounds held",
        "Ordinary interval's alarm",
    )
    for name, world in WORLDS.items():
        if part in name:
            loss, drop, held, weekly = (100 * each for each in rates(world, world.runs).values())
            print_row(
                name,
                f"{world.runs:,}",
                f"{loss:.1f}",
                f"{drop:.1f}",
                coverage_cell(held),
                f"{weekly:.1f}",
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
