"""Simulated trials whose true curves are known, by quadrature over the population."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from tests import oracle

ORDER_VALUE, ORDER_SPREAD = 100.0, 1.0
"""Spend is a rare purchase times a lognormal order with this mean and log-scale."""
EVERY = ("weight", "propensity", "cluster", "adjust")


def covers(table, truth, low="conf_low", high="conf_high"):
    """1 or 0 for each row; NaN where no interval was given."""
    low, high = table[low].to_numpy(), table[high].to_numpy()
    return np.where(np.isnan(low), np.nan, (low <= truth) & (truth <= high))


@dataclass(frozen=True)
class World:
    outcome: str = "rare"
    treated: float = 0.3
    ties: bool = False
    design: tuple[str, ...] = ()
    clusters: int = 1_000
    rows: int = 20_000
    flat: bool = False
    """Everyone has the same effect."""

    @property
    def label(self):
        design = [f"{self.clusters:,} clusters" if d == "cluster" else d for d in self.design]
        return ", ".join([self.outcome, f"{self.treated:g}", *["tied"] * self.ties, *design])

    @property
    def study(self):
        return {name: name for name in self.design} | {"by": "replication"}

    @property
    def unit(self):
        """The size of the overall effect."""
        return 0.015 * {"rare": 1.0, "spend": ORDER_VALUE, "continuous": 15.0}[self.outcome]

    def effect(self, merit):
        return self.unit * (np.ones_like(merit) if self.flat else 2 * merit)

    def score(self, merit):
        return self.unit * 2 * ((np.floor(merit * 8) + 0.5) / 8 if self.ties else merit)

    def chance(self, high):
        """With propensities, a stratum with a high baseline is treated more often."""
        step = 0.5 * min(self.treated, 1 - self.treated) * ("propensity" in self.design)
        return self.treated + step * (2 * high - 1)

    def draw(self, rng, replications, arms=1):
        """With two `arms`, the second helps most where the first helps least."""
        shape = (replications, self.rows)
        clustered = "cluster" in self.design
        unit = rng.integers(self.clusters, size=shape) if clustered else None

        def per_unit():
            if not clustered:
                return rng.random(shape)
            return np.take_along_axis(rng.random((replications, self.clusters)), unit, axis=1)

        # In a cluster, about half of the members share its merit, give or take a little.
        near = (per_unit() + 0.1 * rng.random(shape)) % 1
        merit = np.where(rng.random(shape) < 0.5, near, rng.random(shape))
        high, prognosis = per_unit() < 0.5, rng.random(shape)
        treatment = (per_unit() < self.chance(high)) * (1 + (per_unit() * arms).astype(int))
        baseline = 0.005 + 0.01 * high + 0.01 * per_unit() + 0.01 * prognosis  # 0.02 on average
        effect = np.choose(treatment, [0.0, self.effect(merit), 1.5 * self.effect(1 - merit)])
        if self.outcome == "continuous":
            outcome = 100 * baseline + effect + rng.standard_normal(shape)
        else:
            outcome = 1.0 * (rng.random(shape) < baseline + 0.015 * effect / self.unit)
        if self.outcome == "spend":
            outcome *= ORDER_VALUE * rng.lognormal(-(ORDER_SPREAD**2) / 2, ORDER_SPREAD, shape)
        misjudged = rng.random(shape) < 0.5
        columns = {
            "replication": np.arange(replications).repeat(self.rows),
            "score": self.score(merit),
            "other": (merit + 0.5 * misjudged) % 1,
            "treatment": treatment,
            "outcome": outcome,
            "weight": np.where(rng.random(shape) < 0.5, 0.5, 1.5),
            "propensity": self.chance(high),
            "adjust": prognosis,
        } | ({"cluster": unit} if clustered else {})
        return pl.DataFrame({name: np.ravel(values) for name, values in columns.items()})

    @cached_property
    def merits(self):
        return 1 - (np.arange(40_000) + 0.5) / 40_000

    def truth(self, model="score"):
        merit = self.merits
        if model == "other":
            return Truth((self.effect(merit) + self.effect((merit + 0.5) % 1)) / 2)
        return Truth(self.effect(merit) if self.flat else self.score(merit))

    def perfect(self, kind):
        """The perfect area per person, from the population's eight kinds of row."""
        high, treatment, outcome = np.indices((2, 2, 2)).reshape(3, -1)
        rate, chance = 0.015 + 0.01 * high + self.unit * treatment, self.chance(high)
        weight = np.where(treatment, chance, 1 - chance) * np.where(outcome, rate, 1 - rate)
        data = {"treatment": treatment, "outcome": outcome, "weight": weight}
        data |= {"propensity": chance} if "propensity" in self.design else {}
        return oracle.area(data | {"score": oracle.perfect_score(data, kind)}, kind)


class Truth:
    """From the mean effect at evenly spaced depths, top first."""

    def __init__(self, effects):
        self.depths = np.arange(len(effects) + 1) / len(effects)
        self.gains = np.append(0, effects.cumsum()) / len(effects)
        self.overall = self.gains[-1]
        self.area = (self.gains[1:] + self.gains[:-1]).mean() / 2 - self.overall / 2
        self.autoc = (self.gains[1:] / self.depths[1:]).mean() - self.overall

    def gain(self, share):
        return np.interp(share, self.depths, self.gains)

    def rate(self, share):
        return self.gain(share) / share
