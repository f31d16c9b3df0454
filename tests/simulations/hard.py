"""Coverage where large-sample intervals fail: small arms, rare events and few clusters.

python -m tests.simulations.hard
"""

import argparse
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from tests.benchmarks.measuring import print_header, print_row
from tests.simulations.tables import coverage_cell
from uplift_frames import Effects, Ratio, Totals, UpliftWarning

DESIGNS = {
    "plain": {},
    "weight": {"weight": "weight"},
    "propensity": {"propensity": "chance"},
    "cluster": {"cluster": "household"},
    "adjust": {"adjust": "x0"},
    "fold": {"fold": "fold"},
}


def normal(rng, score):
    return rng.normal(size=len(score))


def skewed(rng, score):
    return rng.lognormal(0, 1, len(score))


def responses(rate):
    return lambda rng, score: rng.random(len(score)) < rate


def spend(rng, score):
    return (rng.random(len(score)) < 0.02) * rng.lognormal(3, 0.8, len(score))


def with_refunds(rng, score):
    return spend(rng, score) * np.where(rng.random(len(score)) < 0.1, -1, 1)


def of_stores(rng, score):
    """Stores of 10 people differ most in their high scores, as an area does."""
    return rng.normal(size=len(score) // 10).repeat(10) * 4 * score + normal(rng, score)


def top(share, **options):
    return lambda df, study: df.uplift.at_k(share, **options, **study)


def area(metric):
    return lambda df, study: getattr(df.uplift, metric)(**study)


def compare(df, study):
    return df.uplift.compare(score=["score", "other"], **study)


def slope(df, study):
    return df.uplift.calibration(**study).filter(term="slope")


def profit(df, study):
    return df.uplift.policy(threshold=0.5, value=1, **study).filter(term="profit")


def allocate(df, study):
    if "propensity" in study:
        df = df.with_columns(untreated=1 - pl.col("chance"))
        study = study | {"propensity": {False: "untreated", True: "chance"}}
    return df.uplift.allocate(score={True: "score"}, cost={True: 1}, budget=300, **study)


def from_sums(df, study):
    keys = {"trial", "treatment", *study.values()} - {"weight", "x0"}
    y, df = pl.col("outcome"), df.with_columns(score=0.0)
    sums = df.group_by("score", *sorted(keys)).agg(n=pl.len(), sum=y.sum(), squares=(y * y).sum())
    return sums.uplift.at_k(1, outcome=Totals("n", sum="sum", squares="squares"), **study)


def from_effects(df, study):
    """The lognormal outcome, less its mean, stands for skewed doubly robust scores."""
    df = df.with_columns(effect=pl.col("outcome") - np.exp(0.5))
    return df.uplift.at_k(1, outcome=Effects("effect"), **study)


def order_value(df, study):
    orders = (pl.col("other") < 0.1).cast(float)
    df = df.with_columns(orders=orders, spend=orders * pl.col("outcome"))
    return df.uplift.at_k(1, outcome=Ratio("spend", "orders"), **study)


@dataclass(frozen=True)
class Case:
    """The treatment does nothing, so every true value is 0."""

    outcome: Callable
    rows: int
    controls: int
    call: Callable
    without: tuple[str, ...] = ()
    """The designs that do not apply."""
    study: dict = field(default_factory=dict)

    def draw(self, rng, trials):
        size, row = trials * self.rows, np.arange(trials * self.rows)
        score, place = rng.random(size), row % self.rows
        columns = {
            "trial": row // self.rows,
            "score": score,
            "other": rng.random(size),
            "treatment": place >= self.controls,
            "outcome": self.outcome(rng, score),
            "weight": rng.uniform(0.5, 2, size),
            "chance": np.full(size, 1 - self.controls / self.rows),
            "household": place // 2,
            "store": place // 10,
            "fold": place % 2,
        }
        covariates = {
            f"x{i}": rng.normal(size=size) for i in range(len(self.study.get("adjust", "x")))
        }
        return pl.DataFrame(columns | covariates)

    def coverage(self, design, trials, seed=0):
        """The percentage of intervals that hold 0, and that of trials which give none."""
        frame = self.draw(np.random.default_rng(seed), trials)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UpliftWarning)
            table = self.call(frame, {"by": "trial"} | DESIGNS[design] | self.study)
        held = (table["conf_low"] <= 0) & (table["conf_high"] >= 0)
        return 100 * held.mean(), 100 * held.null_count() / len(held)


STORES, MANY = {"cluster": "store"}, {"adjust": [f"x{i}" for i in range(19)]}
CASES = {
    "Spend with refunds, 100 controls: `at_k(1)`": Case(with_refunds, 1_000, 100, top(1)),
    "Negated spend, 100 controls: `policy`": Case(
        lambda *a: -spend(*a), 1_000, 100, profit, ("fold",)
    ),
    "Normal, 4 controls: `at_k(1)`": Case(normal, 100, 4, top(1)),
    "Lognormal, 10 controls: `at_k(1)`": Case(skewed, 100, 10, top(1)),
    "Lognormal, 40 controls: `at_k(1)`": Case(skewed, 400, 40, top(1)),
    "Lognormal, 100 controls: `at_k(1)`": Case(skewed, 1_000, 100, top(1)),
    "Lognormal, 300 controls: `at_k(1)`": Case(skewed, 2_000, 300, top(1)),
    "Lognormal, 100 controls: `allocate`": Case(skewed, 1_000, 100, allocate, ("fold",)),
    "Lognormal `Effects`: `at_k(1)`": Case(skewed, 100, 0, from_effects, ("propensity", "adjust")),
    "Lognormal, 20 controls: `policy`": Case(skewed, 200, 20, profit, ("fold",)),
    "Normal, 6 controls: `auuc`": Case(normal, 100, 6, area("auuc")),
    "Normal, 6 controls: `compare`": Case(normal, 100, 6, compare),
    "Lognormal order value, 6 control buyers: `at_k(1)`": Case(
        skewed, 600, 60, order_value, ("adjust",)
    ),
    "1% respond, 100 controls: `auuc`": Case(responses(0.01), 1_000, 100, area("auuc")),
    "1% respond, 100 controls: `autoc`": Case(responses(0.01), 1_000, 100, area("autoc")),
    "1% respond, 100 controls: `compare`": Case(responses(0.01), 1_000, 100, compare),
    "1% respond, 100 controls: slope": Case(responses(0.01), 1_000, 100, slope),
    "1% respond, 100 controls: `allocate`": Case(responses(0.01), 1_000, 100, allocate, ("fold",)),
    "Spend, 100 controls: `qini`": Case(spend, 1_000, 100, area("qini")),
    "Spend, 100 controls: `allocate`": Case(spend, 1_000, 100, allocate, ("fold",)),
    "Spend as sums and squares, 100 controls: `at_k(1)`": Case(
        spend, 1_000, 100, from_sums, ("weight", "adjust")
    ),
    "3 of 210 stores are controls: `auuc`": Case(
        of_stores, 2_100, 30, area("auuc"), ("cluster",), STORES
    ),
    "3 of 30 stores are controls: `auuc`": Case(
        of_stores, 300, 30, area("auuc"), ("cluster",), STORES
    ),
    "19 covariates, 50 controls: `at_k(1)`": Case(normal, 100, 50, top(1), ("adjust",), MANY),
    "19 covariates, 40 controls: `at_k(1)`": Case(normal, 400, 40, top(1), ("adjust",), MANY),
    "Normal about 100, 20 controls: `auuc`": Case(
        lambda *a: 100 + normal(*a), 200, 20, area("auuc")
    ),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--only", default="", help="a word in the names of the cases to run")
    arguments = parser.parse_args()
    print_header("Case", "Rows", *DESIGNS, "Most nulls")
    for name, case in CASES.items():
        if arguments.only not in name:
            continue
        designs = [design for design in DESIGNS if design not in case.without]
        found = {design: case.coverage(design, arguments.replications) for design in designs}
        cells = [coverage_cell(found[design][0]) if design in found else "" for design in DESIGNS]
        print_row(name, f"{case.rows:,}", *cells, f"{max(n for _, n in found.values()):.1f}")


if __name__ == "__main__":
    main()
