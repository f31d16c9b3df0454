"""Measures how often intervals cover the truth, and prints the tables in docs/coverage.md.

python -m tests.simulations.coverage [--only TABLE ...] [--columns COLUMN ...] [--replications N]
"""

import argparse
import warnings
import zlib
from collections import defaultdict

import numpy as np
import polars as pl

import uplift_frames
from tests.simulations import folds
from tests.simulations.tables import print_columns
from tests.simulations.worlds import EVERY, ORDER_VALUE, World, covers

DESIGNS = [
    World("rare", 0.3, rows=10_000),
    World("rare", 0.85, ties=True, rows=10_000),
    World("spend", 0.3, ties=True, rows=10_000),
    World("spend", 0.85, rows=10_000),
    World("continuous", 0.85, rows=4_000),
    World("continuous", design=EVERY, rows=4_000),
]
FEW_CLUSTERS = [
    World(outcome, share, True, ("cluster",), clusters, rows=2_000)
    for outcome, share, clusters in (
        ("continuous", 0.5, 12),
        ("continuous", 0.3, 30),
        ("continuous", 0.15, 100),
        ("continuous", 0.1, 300),
        ("spend", 0.3, 30),
    )
]
SEVERAL_TREATMENTS = [
    World("rare", 0.85, rows=10_000),
    World("spend", 0.85, rows=10_000),
    World("continuous", 0.85, rows=2_000),
    World("continuous", 0.65, design=("cluster",), clusters=30, rows=2_000),
    World("continuous", 0.65, design=EVERY, rows=2_000),
]
_BATCH = 100


def intervals(world, frame):
    trial, truth, other = frame.uplift(**world.study), world.truth(), world.truth("other")
    found = {
        "qini": covers(trial.qini(), truth.area),
        "auuc": covers(trial.auuc(), truth.area),
        "qini, final": covers(trial.qini(normalize="final"), truth.area / truth.overall),
        "autoc": covers(trial.autoc(), truth.autoc),
    }
    table = trial.qini(ratio="global", normalize="none")
    treated = table["n"].to_numpy() * (1 if "propensity" in world.design else world.treated)
    found["qini, global, none"] = covers(table, truth.area * treated)
    if world.outcome == "rare":
        for method, kind in (("qini", "qini"), ("auuc", "uplift")):
            table = getattr(trial, method)(normalize="perfect")
            found[f"{method}, perfect"] = covers(table, truth.area / world.perfect(kind))

    for share, table in trial.at_k([0.05, 0.2]).partition_by("share", as_dict=True).items():
        found[f"at_k({share[0]})"] = covers(table, truth.rate(share[0]))
    advantage = truth.rate(0.2) - truth.overall
    found["advantage"] = covers(table, advantage, "advantage_low", "advantage_high")
    found["by_group"] = covers(trial.at_k(0.2, strategy="by_group"), truth.rate(0.2))
    table = trial.bins()
    effects = 10 * (truth.gain(table["share_to"]) - truth.gain(table["share_from"]))
    found["bins"] = covers(table, effects)

    table = trial.curve(points=10, normalize="per_person").filter(pl.col("share") > 0)
    found["curve, pointwise"] = covers(table, truth.gain(table["share"]))
    table = trial.curve("qini", points=20, normalize="per_person", band="simultaneous")
    points = covers(table, truth.gain(table["share"])).reshape(-1, 21)
    found["curve, simultaneous"] = np.fmin.reduce(points, axis=1)

    both = trial(score=["score", "other"])
    found["compare"] = covers(both.compare(), other.area - truth.area)
    found["compare, at_k"] = covers(both.compare("at_k", k=0.2), other.rate(0.2) - truth.rate(0.2))
    terms = covers(trial.calibration(), np.tile([1.0, 0.0], len(found["qini"])))
    found["slope"], found["bias"] = terms[::2], terms[1::2]
    table = trial.profit(value=1 / world.unit, cost="adjust", points=5).filter(pl.col("share") > 0)
    people = (table["n"] / table["share"]).to_numpy()
    earned = truth.gain(table["share"]) / world.unit - table["share"].to_numpy() / 2
    found["profit"] = covers(table, earned * people)
    return found


def contrasts(world, frame):
    trial, truth = frame.uplift(**world.study), world.truth()
    baseline = {"rare": 0.02, "spend": 0.02 * ORDER_VALUE, "continuous": 2.0}[world.outcome]
    top = trial.at_k(0.2, relative=True)
    gained = (truth.rate(0.2) - truth.overall) / baseline
    mse = trial.compare("mse", score={"score": "score", "half": pl.col("score") / 2})
    return {
        "effect": covers(trial.effect(), truth.overall),
        "relative at_k(0.2)": covers(top, truth.rate(0.2) / baseline),
        "relative advantage": covers(top, gained, "advantage_low", "advantage_high"),
        "compare, mse": covers(mse, (world.score(world.merits) ** 2).mean() / 4),
    }


def cutoff(world, frame):
    """The value of an outcome makes treating everyone break even."""
    table = frame.uplift.cutoff(value=1 / world.unit, cost=1, **world.study)
    if world.flat:
        return {"said to pay": table["pays"].to_numpy()}

    def earned(share):
        return (world.truth().gain(share) / world.unit - share) * world.rows

    peaks = frame.uplift.profit(value=1 / world.unit, cost=1, level=None, **world.study)
    peak = peaks.group_by("replication", maintain_order=True).agg(
        pl.col("share", "estimate").get(pl.col("estimate").arg_max())
    )
    share = table["share"].to_numpy()
    return {
        "peak overstates by": (peak["estimate"].to_numpy() - earned(peak["share"].to_numpy()))
        / earned(0.5),
        "corrected overstates by": (table["estimate"].to_numpy() - earned(share)) / earned(0.5),
        "interval covers": covers(table, earned(share)),
        "range holds the best depth": covers(table, 0.5, "share_low", "share_high"),
    }


def depths(world, frame):
    found = cutoff(world, frame)
    return {name: found[name] for name in ("interval covers", "range holds the best depth")}


def allocation(world, frame):
    chance = pl.col("propensity")
    frame = frame.with_columns(
        second=1.5 * (2 * world.unit - pl.col("score")), p0=1 - chance, p=chance / 2
    )
    chances = {"propensity": {0: "p0", 1: "p", 2: "p"}} if "propensity" in world.design else {}
    table = frame.uplift.allocate(
        score={1: "score", 2: "second"},
        cost={1: 1.0, 2: 2.0},
        budget=[0.2 * world.rows, 0.8 * world.rows],
        **world.study | chances,
    )
    # The best policy for each price of money traces out the true path.
    merit = world.merits[::20]
    effects = np.array([0 * merit, world.effect(merit), 1.5 * world.effect(1 - merit)])
    prices = np.linspace(2 * world.unit, 0, 500)[:, None, None]
    arm = (effects - prices * np.arange(3)[:, None]).argmax(axis=1)
    path = arm.mean(axis=1), np.take_along_axis(effects, arm, axis=0).mean(axis=1)
    weight = pl.col("weight").sum() if "weight" in world.design else pl.len()
    people = (
        frame.group_by("replication", maintain_order=True).agg(n=weight)["n"].to_numpy().repeat(2)
    )
    found = covers(table, people * np.interp(table["budget"].to_numpy() / people, *path))
    return {"small budget": found[::2], "large budget": found[1::2]}


def few_clusters(world, frame):
    truth, trial = world.truth(), frame.uplift(**world.study)
    found = {"auuc": covers(trial.auuc(), truth.area)}
    for (share,), table in trial.at_k([0.05, 0.2, 1]).partition_by("share", as_dict=True).items():
        found[f"at_k({share:g})"] = covers(table, truth.rate(share))
    table = trial.bins()
    effects = 10 * (truth.gain(table["share_to"]) - truth.gain(table["share_from"]))
    return found | {"bins": covers(table, effects)}


def simulate(measure, world, replications, arms=1, batch=_BATCH):
    """The mean of each thing that `measure` reports, in percent."""
    rng, results = np.random.default_rng(zlib.crc32(repr(world).encode())), defaultdict(list)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", uplift_frames.UpliftWarning)
        for done in range(0, replications, batch):
            count = min(batch, replications - done)
            frame = world.draw(rng, count, 2 if measure is allocation else arms)
            for name, values in measure(world, frame).items():
                results[name].append(values)
    return {name: 100 * np.nanmean(np.concatenate(parts)) for name, parts in results.items()}


TABLES = {
    "designs": (lambda *trial: intervals(*trial) | contrasts(*trial), DESIGNS),
    "clusters": (few_clusters, FEW_CLUSTERS),
    "folds": (folds.folded, folds.WORLDS),
    "depths": (depths, [DESIGNS[0], *DESIGNS[3:5]]),
    "allocate": (allocation, SEVERAL_TREATMENTS),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--columns", nargs="+", type=int, help="of each table, counted from 0")
    options = parser.parse_args()
    for title in options.only:
        measure, worlds = TABLES[title]
        worlds = [worlds[column] for column in options.columns or range(len(worlds))]
        print_columns(title, {w.label: simulate(measure, w, options.replications) for w in worlds})


if __name__ == "__main__":
    main()
