"""Coverage of `policy` and `profit` on a rare binary outcome with a small control group.

python -m tests.simulations.rare
"""

import argparse
from dataclasses import dataclass

import numpy as np
import polars as pl

from tests.simulations.coverage import simulate
from tests.simulations.tables import coverage_cell, print_columns
from tests.simulations.worlds import covers

VALUE = 40


@dataclass(frozen=True)
class RareWorld:
    """Treatment multiplies the chance of a sale by 1 + 2 lift x score, and scores are uniform."""

    rows: int
    rate: float
    holdout: float
    lift: float

    def draw(self, rng, replications, arms=1):
        score, arm, draw = rng.random((3, replications * self.rows))
        treatment = arm > self.holdout
        outcome = draw < self.rate * (1 + 2 * self.lift * score * treatment)
        replication = np.arange(replications).repeat(self.rows)
        columns = {"score": score, "treatment": treatment, "outcome": outcome}
        return pl.DataFrame(columns | {"replication": replication})

    def profit(self, share):
        """From treating the top share, at no cost."""
        return VALUE * self.rows * self.rate * self.lift * (1 - (1 - share) ** 2)


def money(world, frame):
    trial, found = frame.uplift(by="replication"), {}
    terms = trial.policy(threshold=0.6, value=VALUE)
    curve = trial.profit(value=VALUE, points=10).filter(pl.col("share") > 0)
    own, everybody = world.profit(0.4), world.profit(1)
    for name, table, truth in (
        ("`policy`, profit", terms.filter(term="profit"), own),
        ("`policy`, vs_everybody", terms.filter(term="vs_everybody"), own - everybody),
        ("`policy`, vs_random", terms.filter(term="vs_random"), own - 0.4 * everybody),
        ("`policy` for everybody", trial.policy(value=VALUE).filter(term="profit"), everybody),
        ("`profit`, top 10%", curve.filter(share=0.1), world.profit(0.1)),
        ("`profit`, all depths", curve, world.profit(curve["share"].to_numpy())),
    ):
        found[name] = covers(table, truth) if world.lift else table["conf_low"].to_numpy() > 0
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=1_000)
    replications = parser.parse_args().replications
    sizes = [(1_000, 0.01, 0.05), (1_000, 0.01, 0.1), (2_000, 0.05, 0.05), (2_000, 0.05, 0.1)]
    labels = [f"{n:,}, {rate:.0%}, {controls:.0%}" for n, rate, controls in sizes]
    for title, lift, cell in (("Covers", 0.5, coverage_cell), ("False gain", 0.0, "{:.1f}".format)):
        columns = [simulate(money, RareWorld(*size, lift), replications) for size in sizes]
        print_columns(title, dict(zip(labels, columns, strict=True)), cell)


if __name__ == "__main__":
    main()
