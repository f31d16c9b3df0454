"""Cross-validated scores. The truth is what each fold's model does for new people, averaged."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from scipy.special import ndtri
from scipy.stats import qmc
from sklearn.tree import DecisionTreeRegressor

from tests.simulations.worlds import Truth, covers

FOLDS, FEATURES = 5, 3
MODELS = {"score": np.eye(FEATURES), "other": np.array([[0.7, 0, 0.7], [0, 1, 0]]).T}
"""What each model sees: all the features, or the first mixed with noise."""


@cache
def new_people():
    return ndtri(qmc.Sobol(FEATURES, seed=0).random_base2(12))


def linear(x, y):
    slopes = np.linalg.lstsq(np.column_stack([x, np.ones(len(x))]), y, rcond=None)[0]
    return lambda new: new @ slopes[:-1] + slopes[-1]


def tree(x, y):
    return DecisionTreeRegressor(max_depth=5, min_samples_leaf=25, random_state=0).fit(x, y).predict


@dataclass(frozen=True)
class FoldWorld:
    learner: str
    heterogeneity: float
    """The standard deviation of the effect, in units of the noise."""
    rows: int = 2_000

    @property
    def label(self):
        return f"{self.learner}, {self.heterogeneity:g}"

    def effect(self, x):
        return 0.1 + self.heterogeneity * x[:, 0]

    def draw(self, rng, replications, arms=1):
        """Each row also carries its replication's true values."""
        return pl.concat(self._one(rng).with_columns(replication=r) for r in range(replications))

    def _one(self, rng):
        x, treatment = rng.standard_normal((self.rows, FEATURES)), rng.random(self.rows) < 0.5
        outcome = 0.5 * x[:, 1] + treatment * self.effect(x) + rng.standard_normal(self.rows)
        fold, fit = np.arange(self.rows) % FOLDS, {"linear": linear, "tree": tree}[self.learner]
        columns = {"fold": fold, "treatment": treatment, "outcome": outcome}
        for name, seen in MODELS.items():
            columns[name], achieved = np.empty(self.rows), []
            for number in range(FOLDS):
                arms = [(fold != number) & (treatment == arm) for arm in (1, 0)]
                one, zero = (fit(x[rows] @ seen, outcome[rows]) for rows in arms)
                scored = np.concatenate([x[fold == number], new_people()]) @ seen
                own, new = np.split(one(scored) - zero(scored), [self.rows // FOLDS])
                columns[name][fold == number] = own
                achieved.append(self._achieved(new))
            area, autoc, top, covariance, variance, bias = np.mean(achieved, axis=0)
            truths = {"area": area, "autoc": autoc, "top": top, "bias": bias}
            truths["slope"] = covariance / variance
            columns |= {f"{name} {key}": np.full(self.rows, v) for key, v in truths.items()}
        return pl.DataFrame(columns)

    def _achieved(self, score):
        effect = self.effect(new_people())
        _, tie, sizes = np.unique(-score, return_inverse=True, return_counts=True)
        truth = Truth((np.bincount(tie, effect) / sizes).repeat(sizes))
        moments = np.cov(score, effect)[0]
        return truth.area, truth.autoc, truth.rate(0.2), *moments[::-1], (score - effect).mean()


def folded(world, frame):
    true = frame.group_by("replication", maintain_order=True).first().to_dict()
    true = {name: column.to_numpy() for name, column in true.items()}
    trial = frame.uplift(by="replication", fold="fold")
    both, top = trial(score=list(MODELS)), trial.at_k(0.2)
    terms = trial.calibration().partition_by("term")
    return {
        "qini": covers(trial.qini(), true["score area"]),
        "auuc": covers(trial.auuc(), true["score area"]),
        "autoc": covers(trial.autoc(), true["score autoc"]),
        "at_k(0.2)": covers(top, true["score top"]),
        "advantage": covers(top, true["score top"] - 0.1, "advantage_low", "advantage_high"),
        "compare": covers(both.compare(), true["other area"] - true["score area"]),
        "compare, at_k": covers(both.compare("at_k", k=0.2), true["other top"] - true["score top"]),
        "slope": covers(terms[0], true["score slope"]),
        "bias": covers(terms[1], true["score bias"]),
        "qini without fold=": covers(trial.qini(fold=None), true["score area"]),
    }


WORLDS = [FoldWorld("linear", 0), FoldWorld("linear", 0.5), FoldWorld("tree", 0.1)]
