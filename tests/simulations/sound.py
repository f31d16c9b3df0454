"""Sound trials of many kinds, on which no guard should fire."""

import re
import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl

GUARDS = {"gap": "has a gap", "drift": "drifts along", "any guard": "gap|drifts|far from 0|counts"}


@dataclass(frozen=True)
class SoundWorld:
    kind: str
    treated: float
    rows: int = 4_000

    @property
    def label(self):
        return f"{self.kind}, {self.treated:g}"

    def draw(self, rng, replications, arms=1):
        """A call for each, since the guards share their level within a call."""
        return [self._one(rng) for _ in range(replications)]

    def _one(self, rng):
        score, kind, study = rng.random(self.rows), self.kind, {}
        store = rng.integers(100, size=self.rows) if "stores" in kind else np.arange(self.rows)
        score = {"few scores": np.floor(4 * score**3), "rare score": score > 0.97}.get(kind, score)[
            store
        ]
        chance = np.full(self.rows, self.treated)
        if kind == "propensities":
            chance, study = np.where(score > 0.5, 0.99, self.treated), {"propensity": "chance"}
        treatment = rng.random(self.rows)[store] < chance
        outcome = rng.random(self.rows) < 0.05 + 0.1 * score / score.max(initial=1) * treatment
        frame = pl.DataFrame({"score": score, "treatment": treatment, "outcome": outcome})
        frame = frame.with_columns(chance=chance, store=store, shop=np.arange(self.rows) % 100)
        if kind == "thinned":
            frame = frame.with_columns(weight=np.where(outcome, 1, 10))
            frame, study = (
                frame.filter(outcome | (rng.random(self.rows) < 0.1)),
                {"weight": "weight"},
            )
        study |= {"stores": {"cluster": "store"}, "small segments": {"by": "shop"}}.get(kind, {})
        return frame.uplift(level=None, **study)


def alarms(world, trials):
    raised = []
    for trial in trials:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                trial.at_k(1)
            except ValueError:  # chance left one arm empty
                continue
        raised.append(" ".join(str(warning.message) for warning in caught))
    return {
        name: np.array([bool(re.search(pattern, text)) for text in raised], dtype=float)
        for name, pattern in GUARDS.items()
    }


KINDS = ("plain", "propensities", "stores", "few scores", "rare score", "thinned", "small segments")
WORLDS = [SoundWorld(kind, treated) for kind in KINDS for treated in (0.5, 0.95)]
