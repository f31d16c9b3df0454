"""Measures what `choose` claims for the best of many models, and `summary`'s verdict on them.

python -m tests.simulations.choose [--replications N]
"""

import argparse
import warnings
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl
from scipy.special import ndtr, ndtri

from tests.benchmarks.measuring import print_header, print_row
from tests.simulations.tables import coverage_cell
from tests.simulations.worlds import ORDER_SPREAD, ORDER_VALUE
from uplift_frames._checks.models import ranked
from uplift_frames._methods.choose.api import choice_question
from uplift_frames._methods.choose.candidates import Depths
from uplift_frames._methods.choose.choice import Choice
from uplift_frames._methods.choose.cutoff import best_depths, contests, segment_row
from uplift_frames._run.dispatch import ask_now

FOLDS, NOISE_FEATURES = 5, 3
SKILL = 0.7
"""Each model's correlation with merit. Two models then have a correlation of about 0.5."""
_SCORES = np.linspace(6, -6, 2_401)
_VALUES_IN_BATCH = 2_000_000


@dataclass(frozen=True)
class Market:
    """Money is counted in mean effects. With merit standard normal, a person's effect is twice
    the normal distribution function of it where some "gain", and otherwise the same for all."""

    profit: str
    """Some "gain", all break "even", or all "lose" a quarter."""
    outcome: str = "binary"
    holdout: float = 0.5
    models: int = 1
    rows: int = 10_000
    segments: int = 1
    folded: bool = False
    baseline: float = 0.05
    lift: float = 0.04
    points: int = 100

    @cached_property
    def names(self):
        return [f"model{number}" for number in range(self.models)]

    @property
    def money(self):
        unit = self.lift * (ORDER_VALUE if self.outcome == "spend" else 1)
        return {
            "value": 1 / unit,
            "cost": 1.25 if self.profit == "lose" else 1,
            "points": self.points,
        }

    def draw(self, rng):
        """A trial, and each model's correlation with merit in each fold."""
        size = self.rows * self.segments
        merit, treated = rng.standard_normal(size), rng.random(size) > self.holdout
        effect = self.lift * (2 * ndtr(merit) if self.profit == "gain" else 1)
        outcome = 1.0 * (rng.random(size) < self.baseline + treated * effect)
        if self.outcome == "spend":
            outcome *= ORDER_VALUE * rng.lognormal(-(ORDER_SPREAD**2) / 2, ORDER_SPREAD, size)
        columns = {"treatment": treated, "outcome": outcome, "fold": np.arange(size) % FOLDS}
        columns["segment"], skills = np.arange(size) // self.rows, []
        for name in self.names:
            score = SKILL * merit + np.sqrt(1 - SKILL**2) * rng.standard_normal(size)
            columns[name], skill = self._fit(rng, score, columns) if self.folded else (score, [1])
            skills.append(SKILL * np.array(skill))
        return pl.DataFrame(columns), skills

    def _fit(self, rng, signal, columns):
        """Out-of-fold least squares of the transformed outcome, on the signal and on noise."""
        x = np.column_stack([signal, rng.standard_normal((len(signal), NOISE_FEATURES))])
        centred = columns["outcome"] - columns["outcome"].mean()
        y = centred * np.where(columns["treatment"], 1 / (1 - self.holdout), -1 / self.holdout)
        score, skills = np.empty(len(y)), []
        for own in (slice(fold, None, FOLDS) for fold in range(FOLDS)):
            slopes = np.linalg.solve(x.T @ x - x[own].T @ x[own], x.T @ y - x[own].T @ y[own])
            score[own] = x[own] @ slopes
            skills.append(slopes[0] / np.linalg.norm(slopes))
        return score, skills

    def earned(self, skills, threshold):
        """The true profit on a segment's number of new people, from standard normal scores."""
        middles, people = (_SCORES[1:] + _SCORES[:-1]) / 2, -np.diff(ndtr(_SCORES))
        effect = np.mean([2 * ndtr(r * middles / np.sqrt(2 - r**2)) for r in skills], axis=0)
        each = (effect if self.profit == "gain" else 1) - self.money["cost"]
        return self.rows * np.interp(-threshold, -_SCORES, np.append(0, np.cumsum(each * people)))


class _EachAlone(Choice):
    """A choice in every segment, with no total, so that a segment can stand for a whole trial."""

    def parts(self, data):
        numbers = range(len(data.models))
        models = [Depths(data, self.search, ranked(data, m), len(numbers) - 1) for m in numbers]
        rows = [segment_row(data, each, each.with_models) for each in contests(data, models)]
        return [best_depths(data, self.search, models, rows)]


def _batches(market, replications):
    rng, size = np.random.default_rng(0), max(_VALUES_IN_BATCH // (market.rows * market.models), 1)
    for start in range(0, replications, min(size, 100)):
        drawn = [market.draw(rng) for _ in range(min(size, 100, replications - start))]
        frames = (frame.with_columns(segment=number) for number, (frame, _) in enumerate(drawn))
        yield pl.concat(frames), [skills for _, skills in drawn]


def one_rule(market, replications):
    """Percentages of trials; and the mean overstatements, in standard errors of the rule."""
    fold = {"fold": "fold"} if market.folded else {}
    question = choice_question(score=market.names, by="segment", **fold, **market.money)
    question, found = replace(question, metric=_EachAlone(question.metric.search)), []
    for frame, skills in _batches(market, replications):
        (table,) = ask_now(frame, question).parts
        cut = -ndtri(table["share"]) if market.folded else table["threshold"]
        cut = np.where(table["share"] == 1, -np.inf, np.where(table["share"] == 0, np.inf, cut))
        each = zip(skills, table["winner"], cut, strict=True)
        truth = [market.earned(own[winner], threshold) for own, winner, threshold in each]
        columns = ("share", "naive", "estimate", "std_error", "conf_low", "conf_high", "pays")
        found.append(pl.DataFrame({name: table[name] for name in columns} | {"truth": truth}))
    treats, truth = pl.col("share") > 0, pl.col("truth")
    holds = truth.is_between(pl.col("conf_low").fill_nan(-np.inf), "conf_high")
    optimism = ((pl.col("naive", "estimate") - truth) / pl.col("std_error")).filter(treats).mean()
    figures = {"holds": holds.or_(~treats), "if treating": holds.filter(treats), "treats": treats}
    figures["pays"] = pl.col("pays")
    percentages = {name: 100 * flags.mean() for name, flags in figures.items()}
    return pl.concat(found).select(optimism, **percentages).row(0, named=True)


def verdicts(market, replications):
    """How often any model is called better than random, and how often one's own p-value says so."""
    own = (pl.col("p_value") < 0.05) & (pl.col("qini") > 0)
    found = [
        frame.uplift.summary(score=market.names, by="segment")
        .group_by("segment")
        .agg(pl.col("verdict").str.starts_with("better").any(), own.any())
        for frame, _ in _batches(market, replications)
    ]
    return pl.concat(found).select(pl.col("verdict", "p_value").mean() * 100).row(0, named=True)


RULES = [
    *(Market(profit, "binary", 0.5) for profit in ("gain", "even", "lose")),
    *(
        Market(profit, outcome, 0.1)
        for outcome in ("binary", "spend")
        for profit in ("gain", "even")
    ),
    Market("lose", "binary", 0.1),
    *(Market(profit, "binary", 0.1, models=5, points=25) for profit in ("gain", "even")),
    Market("gain", models=20, points=25),
    Market("even", models=5, folded=True, points=25),
]
_WORLDS = {"gain": "Some gain", "even": "All break even", "lose": "All lose"}


def _label(market):
    models = f"{market.models}{', `fold`' * market.folded}"
    return models, _WORLDS[market.profit], market.outcome, f"{market.holdout:.0%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=200)
    replications = parser.parse_args().replications
    warnings.simplefilter("ignore")
    keys = "Models", "World", "Outcome", "Controls"
    holds = "Holds the rule's true profit", "Where it treats someone"
    print_header(
        *keys, *holds, "Treats someone", "`pays`", "`naive` overstates by", "Corrected, by"
    )
    for market in RULES:
        found = one_rule(market, replications)
        held = (coverage_cell(found[name]) for name in ("holds", "if treating"))
        others = (f"{found[name]:.1f}" for name in ("treats", "pays", "naive", "estimate"))
        print_row(*_label(market), *held, *others)
    print_header(*keys, "By `summary`'s verdict", "By its own `p_value`")
    for market in (Market("even", o, h, 20, 4_000) for o, h in (("binary", 0.5), ("spend", 0.1))):
        print_row(*_label(market), *(f"{x:.1f}" for x in verdicts(market, replications).values()))


if __name__ == "__main__":
    main()
