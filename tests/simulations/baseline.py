"""Measures whether the rule from `choose` beats the simple alternatives, where the truth is known.

python -m tests.simulations.baseline [--replications N] [--rows ROW ...]
"""

import argparse
import warnings
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import ndtr

import uplift_frames
from tests.simulations.worlds import ORDER_SPREAD

VALUE, COST, RATE, SKILL = 40, 1.2, 0.1, 0.8
"""Treating a person breaks even at an effect of 3 points."""
HOUSEHOLD, SEGMENTS, POPULATION = 5, 3, 30_000
EFFECTS = {
    "all pay": lambda merit: np.full_like(merit, 1.6),
    "all break even": lambda merit: np.full_like(merit, 1.0),
    "all lose": lambda merit: np.full_like(merit, 0.75),
    "half pay": lambda merit: 2 * ndtr(merit),
    "most pay": lambda merit: 4 * ndtr(merit) - 0.5,
    "top 5% pay": lambda merit: np.where(merit > 1.645, 8.0, 0.5),
    "top 5% pay most": lambda merit: np.where(merit > 1.645, 8.0, 1.0),
}
"""A person's effect in multiples of the break-even effect, from their standard normal merit."""


@dataclass(frozen=True)
class World:
    """Each model's score is a noisy view of merit. With arms, each has its own merit and score,
    and each arm's effect is three quarters of the one before."""

    effect: str
    design: str = "plain"
    """Or "spend", "weights", "clusters", "segments", "10% control", "budget" or "values"."""
    models: int = 4
    arms: int = 1
    rank_by: str = "score"
    rows: int = 9_000

    def people(self, rng, size):
        """A frame, and [arm, person] the true effects."""
        merit = rng.standard_normal((self.arms, size))
        sizes = (COST / VALUE * 0.75 ** np.arange(self.arms))[:, None]
        noise = rng.standard_normal((self.arms if self.arms > 1 else self.models, size))
        scores = 2 * sizes * ndtr(SKILL * merit + np.sqrt(1 - SKILL**2) * noise)
        frame = pl.DataFrame({f"score{number}": each for number, each in enumerate(scores)})
        worth = rng.lognormal(-0.5, 1, size) if self.design == "values" else np.ones(size)
        frame = frame.with_columns(worth=VALUE * worth, segment=np.arange(size) % SEGMENTS)
        return frame, sizes * EFFECTS[self.effect](merit)

    def choose(self, rng):
        frame, effects = self.people(rng, self.rows)
        unit = np.arange(self.rows) // (HOUSEHOLD if self.design == "clusters" else 1)
        arm = rng.integers(0, self.arms + 1, self.rows)[unit]
        arm = 1 * (rng.random(self.rows) > 0.1) if self.design == "10% control" else arm
        rate = RATE * rng.uniform(0.2, 1.8, self.rows)[unit]
        chance = rate + (arm > 0) * effects[arm - 1, np.arange(self.rows)]
        outcome = 1.0 * (rng.random(self.rows) < chance)
        if self.design == "spend":
            outcome *= rng.lognormal(-(ORDER_SPREAD**2) / 2, ORDER_SPREAD, self.rows)
        weight = rng.uniform(0.2, 1.8, self.rows)
        frame = frame.with_columns(treatment=arm, outcome=outcome, unit=unit, weight=weight)
        scores = [name for name in frame.columns if name.startswith("score")]
        options = {"score": scores, "value": VALUE, "cost": COST, "population": POPULATION}
        options["points"] = 20
        if self.arms > 1:
            arms = dict(enumerate(scores, start=1))
            options |= {"score": arms, "cost": dict.fromkeys(arms, COST)}
        options |= {
            "weights": {"weight": "weight"},
            "clusters": {"cluster": "unit"},
            "segments": {"by": "segment"},
            "budget": {"budget": COST * POPULATION / 4},
            "values": {"value": "worth"},
        }.get(self.design, {})
        options |= {"rank_by": self.rank_by} if self.rank_by != "score" else {}
        return uplift_frames.choose(frame, **options)

    @cached_property
    def population(self):
        """New people, and [arm, person] the profits, with the control first."""
        frame, effects = self.people(np.random.default_rng(1), POPULATION)
        return frame, np.pad(effects * frame["worth"].to_numpy() - COST, ((1, 0), (0, 0)))

    def judged(self, rule):
        """The gain is over the truly best baseline or, under the budget, over a random pick."""
        frame, profits = self.population
        given = rule.apply(frame)["treat"].cast(pl.Int64).to_numpy()
        truth, best = profits[given, np.arange(POPULATION)].sum(), profits.sum(axis=1).max()
        gain = truth - best * (np.mean(given > 0) if self.design == "budget" else 1)
        low = -np.inf if rule.profit_low is None else rule.profit_low
        gain_low = rule.gain_low or 0.0
        flags = {
            "everybody": (given == 1).all(),
            "someone": given.any(),
            "pays": bool(rule.pays),
            "wrongly pays": bool(rule.pays) and truth < 1e-6,
            "holds": low - 1e-6 <= truth <= rule.profit_high + 1e-6,
            "gains": gain_low > 0,
            "wrongly gains": gain_low > 0 and gain < 1e-6,
        }
        return {"profit": truth} | {name: 100.0 * flag for name, flag in flags.items()}


def simulate(world, replications):
    """The mean true profit on 30,000 new people, and percentages of trials."""
    rng = np.random.default_rng(0)
    found = [world.judged(world.choose(rng)) for _ in range(replications)]
    return pl.DataFrame(found).mean().row(0, named=True)


WORLDS = [
    *(World(effect) for effect in EFFECTS),
    *(World("half pay", "values", rank_by=rank_by) for rank_by in ("score", "profit")),
    *(World(e, arms=3, rows=18_000) for e in ("all pay", "all lose", "half pay", "top 5% pay")),
    *(World(effect, "segments", 2, rows=27_000) for effect in ("all pay", "all lose", "half pay")),
    *(World(e, design) for design in ("weights", "clusters") for e in ("all pay", "half pay")),
    *(World("all pay", design) for design in ("spend", "budget")),
    *(World("all pay", models=models) for models in (1, 20)),
    *(World("all break even", design) for design in ("10% control", "weights", "clusters")),
    World("all break even", "segments", 2),
    World("all break even", arms=3, rows=18_000),
    World("all pay", "clusters", arms=3, rows=18_000),
    World("most pay", arms=3, rows=18_000),
]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=100)
    parser.add_argument("--rows", nargs="+", type=int, help="of the table, counted from 0")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for row in options.rows or range(len(WORLDS)):
        world = WORLDS[row]
        label = f"{world.effect}, {world.design}, {world.models}, {world.arms}, {world.rank_by}"
        found = simulate(world, options.replications)
        figures = " | ".join(f"{name} {value:.1f}" for name, value in found.items())
        print(f"| {row} | {label} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
