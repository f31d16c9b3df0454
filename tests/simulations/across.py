"""Measures how often `across` finds a difference where there is none, and its power.

python -m tests.simulations.across
"""

import argparse
import warnings
import zlib
from dataclasses import dataclass

import numpy as np
import polars as pl

import uplift_frames
from tests.benchmarks.measuring import print_header, print_row

METRICS = {"effect": {}, "at_k": {"k": 0.3}, "qini": {}, "auuc": {}}
_ROWS_AT_A_TIME = 1_000_000


@dataclass(frozen=True)
class Trial:
    """Every group has the same effect at each score, but its own baseline."""

    outcome: str = "binary"
    """Binary, spend, normal, or order value: a `Ratio` of spend to purchases."""
    sizes: tuple[int, ...] = (300,) * 6
    holdout: float = 0.5
    rate: float = 0.05
    """The controls' mean chance of a purchase. The effect is half of it, on average."""
    clusters: int = 0
    nested: bool = False
    """Each cluster lies in one group. Otherwise it spans them all."""
    skewed: bool = False
    """A tenth of the clusters hold nearly half of the people."""
    weighted: bool = False
    gap: float = 0.0
    """How much larger the first group's effect is, as a multiple of the others'."""

    @property
    def label(self):
        low, high = min(self.sizes), max(self.sizes)
        sizes = f"{low:,}" if low == high else f"{low:,} to {high:,}"
        parts = [self.outcome + f" {self.rate:.0%}" * (self.outcome != "normal")]
        parts += [f"{len(self.sizes)} groups of {sizes}", f"{self.holdout:.0%} controls"]
        if self.clusters:
            place = "inside" if self.nested else "across"
            parts.append(f"{self.clusters:,} {'unequal ' * self.skewed}clusters {place} groups")
        return ", ".join(parts + ["weights and propensities"] * self.weighted)

    @property
    def study(self):
        roles = ["cluster"] * bool(self.clusters) + ["weight", "propensity"] * self.weighted
        study = {role: role for role in roles} | {"by": "replication"}
        if self.outcome == "order value":
            study["outcome"] = uplift_frames.Ratio("outcome", pl.col("outcome") > 0)
        return study

    @property
    def metrics(self):
        return list(METRICS)[: 2 if self.outcome == "order value" else None]

    def draw(self, rng, replications):
        count = len(self.sizes)
        shape = (replications, sum(self.sizes))
        group = np.broadcast_to(np.arange(count).repeat(self.sizes), shape)
        cluster = rng.integers(max(self.clusters, 1), size=shape)
        if self.skewed:
            cluster = (self.clusters * rng.random(shape) ** 3).astype(int)
        if self.nested:
            cluster = cluster % (self.clusters // count) * count + group

        def of_unit():
            if not self.clusters:
                return rng.random(shape)
            return np.take_along_axis(rng.random((replications, self.clusters)), cluster, axis=1)

        chance = 1 - self.holdout * (0.5 + of_unit() if self.weighted else np.ones(shape))
        treatment, score = of_unit() < chance, rng.random(shape)
        baseline = np.linspace(0.5, 1.5, count)[group] * (0.5 + of_unit())
        mean = baseline + treatment * score * (1 + self.gap * (group == 0))
        if self.outcome == "normal":  # the treated vary less, so pooling the arms understates
            outcome = 2 * mean + rng.standard_normal(shape) * np.where(treatment, 1, 1.5)
        else:
            outcome = rng.random(shape) < self.rate * mean
        if self.outcome in ("spend", "order value"):
            outcome = outcome * rng.lognormal(4, 1, shape)
        if self.outcome == "order value":
            outcome = outcome * (1 + 0.2 * treatment)
        columns = {
            "replication": np.arange(replications).repeat(shape[1]),
            "group": group,
            "score": score,
            "treatment": treatment,
            "outcome": outcome,
            "cluster": cluster,
            "weight": np.where(rng.random(shape) < 0.5, 0.5, 2),
            "propensity": chance,
        }
        return pl.DataFrame({name: np.ravel(values) for name, values in columns.items()})

    def frames(self, replications):
        rng = np.random.default_rng(zlib.crc32(repr(self).encode()))
        batch = max(_ROWS_AT_A_TIME // sum(self.sizes), 1)
        for done in range(0, replications, batch):
            yield self.draw(rng, min(batch, replications - done))


def findings(trial, replications, metrics):
    """For each metric, how often `p_any` and the smallest `p_adjusted` are under 0.05, in percent.

    Trials without the test are left out.
    """
    found = {metric: [] for metric in metrics}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", uplift_frames.UpliftWarning)
        for frame in trial.frames(replications):
            for metric in metrics:
                table = frame.uplift.across("group", metric, **METRICS[metric], **trial.study)
                smallest = table.group_by("replication").agg(pl.min("p_any", "p_adjusted"))
                found[metric].append(smallest.select(pl.col("p_any", "p_adjusted") < 0.05))
    return {m: (100 * pl.concat(parts).mean()).row(0) for m, parts in found.items()}


UNEVEN = (20, 50, 100, 300, 1_000, 3_000)
NULL = [
    Trial(sizes=(2_000,) * 3, rate=0.2),
    Trial(sizes=(2_000,) * 2, holdout=0.1, rate=0.2),
    Trial(sizes=UNEVEN, holdout=0.05),
    Trial(sizes=(100,) * 50),
    Trial(sizes=(600,) * 6, holdout=0.2, weighted=True),
    Trial("spend", (1_000,) * 6),
    Trial("spend", UNEVEN, 0.1),
    Trial("order value", UNEVEN, rate=0.2),
    Trial("normal", (20,) * 50),
    Trial("normal", UNEVEN, 0.1),
    Trial("normal", (200,) * 6, clusters=20),
    Trial("normal", (200,) * 6, clusters=60, nested=True),
]
ALTERNATIVES = [
    Trial("normal", (1_000,) * 4, gap=0.25),
    Trial("spend", (5_000,) * 4, rate=0.1, gap=1.2),
    Trial("normal", (1_000,) * 4, clusters=200, gap=0.3),
    Trial(sizes=(5_000,) * 4, holdout=0.1, rate=0.1, gap=1.0),
]


def regression_p_value(frame, clustered):
    """Wald's test of the interactions in outcome ~ group * treatment, with robust errors."""
    from scipy.stats import chi2

    groups = frame["group"].to_dummies().to_numpy().astype(float)
    treated, outcome = (frame[name].to_numpy().astype(float) for name in ("treatment", "outcome"))
    terms = np.column_stack([groups, treated, groups[:, 1:] * treated[:, None]])
    bread = np.linalg.inv(terms.T @ terms)
    slopes = bread @ terms.T @ outcome
    scores = terms * (outcome - terms @ slopes)[:, None]
    if clustered:
        scores = np.column_stack([np.bincount(frame["cluster"], each) for each in scores.T])
    tested = slice(groups.shape[1] + 1, None)
    covariance = (bread @ scores.T @ scores @ bread)[tested, tested]
    wald = slopes[tested] @ np.linalg.solve(covariance, slopes[tested])
    return chi2.sf(wald, len(covariance))


def beside_regression(trial, replications):
    """[2, replication]: `p_any`, and the regression's p-value."""
    ours, theirs = [], []
    for frame in trial.frames(replications):
        table = frame.uplift.across("group", **trial.study)
        ours += table.unique("replication", maintain_order=True)["p_any"].to_list()
        parts = frame.partition_by("replication")
        theirs += [regression_p_value(part, trial.clusters) for part in parts]
    return np.array([ours, theirs])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--null", nargs="*", type=int, default=range(len(NULL)))
    parser.add_argument("--power", nargs="*", type=int, default=range(len(ALTERNATIVES)))
    options = parser.parse_args()
    print_header("Trial", *METRICS)
    for trial in (NULL[number] for number in options.null):
        found = findings(trial, options.replications, trial.metrics)
        cells = {metric: f"{joint:.1f}, {holm:.1f}" for metric, (joint, holm) in found.items()}
        print_row(trial.label, *(cells.get(metric, "") for metric in METRICS))
    print_header(
        "Trial", "Power of `p_any`", "Of the regression", "Mean gap between their p-values"
    )
    for trial in (ALTERNATIVES[number] for number in options.power):
        p_values = beside_regression(trial, options.replications)
        powers = (f"{100 * power:.1f}" for power in (p_values < 0.05).mean(axis=1))
        print_row(trial.label, *powers, f"{np.abs(p_values[0] - p_values[1]).mean():.4f}")


if __name__ == "__main__":
    main()
