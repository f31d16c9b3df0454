"""Measures what `choose` claims for a rule of several arms.

python -m tests.simulations.arms [--replications N] [--rows ROW ...]
"""

import argparse
import warnings
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl
from scipy.special import ndtr

import uplift_frames
from tests.simulations.worlds import ORDER_SPREAD, ORDER_VALUE

SIZES = np.array([1.0, 1.5, 2.0])
"""Of each arm's mean effect, in units of `LIFT`. At break-even these are also the costs."""
BASELINE, LIFT, SKILL = 0.05, 0.03, 0.7
POPULATION = 100_000


@dataclass(frozen=True)
class Offers:
    """Three arms, each with its own merit, and a score whose correlation with it is `SKILL`."""

    profit: str
    """Some "gain", all break "even", or all "lose" a quarter."""
    outcome: str = "binary"
    holdout: float = 0.25
    rows: int = 10_000

    @property
    def costs(self):
        return SIZES * (1.25 if self.profit == "lose" else 1)

    @property
    def unit(self):
        return LIFT * (ORDER_VALUE if self.outcome == "spend" else 1)

    def people(self, rng, size):
        """[row, arm]: the effects in money, and the scores."""
        merit, noise = rng.standard_normal((2, size, len(SIZES)))
        effects = SIZES * (2 * ndtr(merit) if self.profit == "gain" else np.ones_like(merit))
        return effects, self.unit * SIZES * 2 * ndtr(SKILL * merit + np.sqrt(1 - SKILL**2) * noise)

    @cached_property
    def population(self):
        return self.people(np.random.default_rng(1), POPULATION)

    def earned(self, price):
        """The true profit of a price, on as many new people as the trial has."""
        effects, scores = self.population
        margins = scores - price * self.costs
        best = margins.argmax(axis=1), np.arange(POPULATION)
        return self.rows * np.mean((effects - self.costs).T[best] * (margins.T[best] > 0))

    def choose(self, rng):
        effects, scores = self.people(rng, self.rows)
        arm = (rng.random(self.rows) > self.holdout) * rng.integers(1, len(SIZES) + 1, self.rows)
        chance = BASELINE + LIFT * (arm > 0) * effects[np.arange(self.rows), arm - 1]
        outcome = 1.0 * (rng.random(self.rows) < chance)
        if self.outcome == "spend":
            outcome *= ORDER_VALUE * rng.lognormal(-(ORDER_SPREAD**2) / 2, ORDER_SPREAD, self.rows)
        names = {number: f"score{number}" for number in range(1, len(SIZES) + 1)}
        frame = pl.DataFrame(scores, list(names.values()))
        return uplift_frames.choose(
            frame.with_columns(treatment=arm, outcome=outcome),
            score=names,
            cost=dict(enumerate(self.costs, 1)),
            value=1 / self.unit,
        )


def simulate(world, replications):
    """Percentages of trials. A rule for nobody earns the 0 that it claims."""
    rng, found = np.random.default_rng(0), []
    for _ in range(replications):
        rule = world.choose(rng)
        truth = world.earned(rule.threshold) if rule.share else 0.0
        found.append([rule.profit_low <= truth <= rule.profit_high, rule.share > 0, rule.pays])
    holds, treats, pays = np.array(found).T
    shares = {"holds": holds, "if treating": holds[treats], "treats": treats, "pays": pays}
    return {name: 100 * flags.mean() for name, flags in shares.items() if len(flags)}


WORLDS = [
    Offers(*each) for each in product(("gain", "even", "lose"), ("binary", "spend"), (0.25, 0.1))
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=400)
    parser.add_argument("--rows", nargs="+", type=int, help="of the table, counted from 0")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for world in [WORLDS[row] for row in options.rows or range(len(WORLDS))]:
        figures = (f"{name} {x:.1f}" for name, x in simulate(world, options.replications).items())
        label = f"{world.profit}, {world.outcome}, {world.holdout:g}"
        print(f"| {label} | {' | '.join(figures)} |", flush=True)


if __name__ == "__main__":
    main()
