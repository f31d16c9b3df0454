"""How often the intervals of a `Ratio` hold. It prints the table in docs/coverage.md.

python -m tests.simulations.ratios [REPLICATIONS] [WORLD...]
"""

import sys
import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl

from tests.simulations.tables import coverage_cell
from uplift_frames import Ratio, UpliftWarning

_ROWS_AT_A_TIME = 500_000


@dataclass(frozen=True)
class World:
    """The score is uniform, and treatment multiplies the ratio by 1 + 0.3 score."""

    rows: int = 2_000
    units: float = 0.5
    """Orders, or views, per person. Treatment adds a fifth."""
    skew: float = 0.6
    """The standard deviation of the logarithm of a person's order value."""
    clicks: float = 0.0
    """The chance that a control's view is clicked, in place of order values."""
    treated: float = 0.5
    design: str = ""
    clusters: int = 0

    def draw(self, rng, replications):
        size = self.rows * replications
        each = self.clusters or self.rows
        unit = np.arange(size) // self.rows * each + np.arange(size) % each
        score, chance = rng.random(size), np.full(size, self.treated)
        if self.design == "propensity":
            chance = 0.2 + 0.6 * score
        treatment = rng.random(size)[unit] < chance
        units = rng.poisson(self.units * (1 + 0.2 * treatment) * rng.gamma(2, 0.5, size))
        taste = rng.lognormal(-(self.skew**2) / 2, self.skew, size)[unit] * (
            1 + 0.3 * score * treatment
        )
        total = rng.gamma(8 * units, taste / 8)
        if self.clicks:
            total = rng.binomial(units, np.minimum(self.clicks * taste, 1))
        columns = {"score": score, "treatment": treatment, "total": total, "units": units}
        columns |= {"weight": rng.uniform(0.3, 2.5, size), "propensity": chance, "cluster": unit}
        return pl.DataFrame(columns | {"trial": np.arange(size) // self.rows})

    def covered(self, frame):
        design = {self.design: self.design} if self.design else {}
        trial = frame.uplift(outcome=Ratio("total", "units"), by="trial", **design)
        base, found = self.clicks or 1.0, {}

        def holds(table, truth, low="conf_low", high="conf_high"):
            return ((table[low] <= truth) & (table[high] >= truth)).drop_nulls().to_numpy()

        for (k,), table in trial.at_k([0.2, 1]).partition_by("share", as_dict=True).items():
            found[f"at_k({k:g})"] = holds(table, base * 0.3 * (1 - k / 2))
            if k < 1:
                found["advantage"] = holds(table, base * 0.12, "advantage_low", "advantage_high")
        found["relative"] = holds(trial.at_k(0.2, relative=True), 0.27)
        table = trial.bins(5)
        middle = (table["share_from"] + table["share_to"]) / 2
        return found | {"bins(5)": holds(table, base * 0.3 * (1 - middle))}


WORLDS = {
    "Order value": World(),
    "5% order": World(units=0.05),
    "10% controls": World(treated=0.9),
    "Uneven orders": World(skew=1.0),
    "Uneven orders, 10% controls": World(skew=1.0, treated=0.9),
    "Clicks per view": World(units=20, clicks=0.1),
    "Rare clicks, 10% controls": World(units=5, clicks=0.02, treated=0.9),
    "Weights": World(design="weight"),
    "Propensities": World(design="propensity"),
    "400 clusters": World(design="cluster", clusters=400),
    "40 clusters": World(design="cluster", clusters=40),
}


def coverage(world, replications, seed=0):
    rng, batch = np.random.default_rng(seed), _ROWS_AT_A_TIME // world.rows
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UpliftWarning)
        parts = [
            world.covered(world.draw(rng, min(batch, replications - done)))
            for done in range(0, replications, batch)
        ]
    return {name: 100 * np.concatenate([p[name] for p in parts]).mean() for name in parts[0]}


if __name__ == "__main__":
    for place, name in enumerate(sys.argv[2:] or WORLDS):
        found = coverage(WORLDS[name], int(sys.argv[1]) if sys.argv[1:] else 1_000)
        if not place:
            print("| World |", " | ".join(found), "|\n|" + " --- |" * (len(found) + 1))
        print(f"| {name} |", " | ".join(map(coverage_cell, found.values())), "|", flush=True)
