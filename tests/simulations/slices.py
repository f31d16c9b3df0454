"""Slices of spend one by one, and the estimates that are not differences of means."""

import numpy as np
import polars as pl
from scipy import stats

from tests.simulations.worlds import EVERY, ORDER_VALUE, World, covers

_Z = 1.959964


def spend(world, frame):
    trial, truth, found, widths = frame.uplift(**world.study), world.truth(), {}, {}

    def pointwise(name, table, expected):
        found[name] = covers(table, expected)
        width = (table["conf_high"] - table["conf_low"]) / (2 * _Z * table["std_error"])
        widths[name] = width.to_numpy()

    tops = trial.at_k([0.02, 0.05, 0.2, 1]).partition_by("share", as_dict=True)
    for (share,), table in tops.items():
        pointwise(f"at_k({share:g})", table, truth.rate(share))
        if share < 1:
            gained = truth.rate(share) - truth.overall
            found[f"advantage({share:g})"] = covers(
                table, gained, "advantage_low", "advantage_high"
            )
    pointwise("by_group(0.05)", trial.at_k(0.05, strategy="by_group"), truth.rate(0.05))
    table = trial.bins()
    pointwise("bins", table, 10 * (truth.gain(table["share_to"]) - truth.gain(table["share_from"])))
    found |= {"first bin": found["bins"][::10], "last bin": found["bins"][9::10]}
    table = trial.curve("qini", points=20, normalize="per_person").filter(pl.col("share") > 0)
    pointwise("qini curve", table, truth.gain(table["share"]))
    found["qini curve at 5%"] = found["qini curve"][::20]
    table = trial.profit(value=1 / world.unit, cost=0.5, points=20).filter(pl.col("share") > 0)
    share = table["share"].to_numpy()
    pointwise(
        "profit", table, (truth.gain(share) / world.unit / share - 0.5) * table["n"].to_numpy()
    )
    found["profit at 5%"] = found["profit"][::20]
    for kind in ("qini", "rate"):
        options = {"points": 20} | ({} if kind == "rate" else {"normalize": "per_person"})
        table = trial.curve(kind, band="simultaneous", **options)
        expected = (truth.rate if kind == "rate" else truth.gain)(table["share"].to_numpy() + 1e-12)
        found[f"{kind} band"] = np.fmin.reduce(covers(table, expected).reshape(-1, 21), axis=1)
    widths = {"all": np.concatenate(list(widths.values())), "bins": widths["bins"]}
    return found | {f"width of {name}": [np.nanmedian(each)] for name, each in widths.items()}


def thin(world, frame):
    """Slices with few responders or few clusters, and what the plain interval would cover."""
    trial, truth, found = frame.uplift(**world.study), world.truth(), {}
    for (share,), table in (
        trial.at_k([0.01, 0.05, 0.2]).partition_by("share", as_dict=True).items()
    ):
        found[f"at_k({share})"] = covers(table, truth.rate(share))
        if share == 0.01:
            gained = truth.rate(share) - truth.overall
            found["advantage(0.01)"] = covers(table, gained, "advantage_low", "advantage_high")
            freedom = world.clusters - 1 if "cluster" in world.design else np.inf
            margin = stats.t.ppf(0.975, freedom) * pl.col("std_error")
            plain = table.select(low=pl.col("estimate") - margin, high=pl.col("estimate") + margin)
            without = covers(plain, truth.rate(share), "low", "high")
    table = trial.bins()
    effects = 10 * (truth.gain(table["share_to"]) - truth.gain(table["share_from"]))
    return found | {"bins": covers(table, effects), "at_k(0.01), uncorrected": without}


def contrasts(world, frame):
    trial, truth = frame.uplift(**world.study), world.truth()
    baseline = {"rare": 0.02, "spend": 0.02 * ORDER_VALUE, "continuous": 2.0}[world.outcome]
    top, table = trial.at_k(0.2, relative=True), trial.bins(4, relative=True)
    effects = 4 * (truth.gain(table["share_to"]) - truth.gain(table["share_from"]))
    gained = (truth.rate(0.2) - truth.overall) / baseline
    half = {"score": "score", "half": pl.col("score") / 2}
    return {
        "relative at_k(0.2)": covers(top, truth.rate(0.2) / baseline),
        "relative advantage": covers(top, gained, "advantage_low", "advantage_high"),
        "relative bins(4)": covers(table, effects / baseline),
        "mse": covers(
            trial.compare("mse", score=half), (world.score(world.merits) ** 2).mean() / 4
        ),
    }


SPEND = [World("spend", share, ties) for share in (0.3, 0.85) for ties in (False, True)]
SPEND += [World("spend", design=(name,)) for name in ("weight", "propensity", "adjust")]
SPEND += [World("spend", 0.3, True, design) for design in (("cluster",), EVERY)]
CONTRASTS = [World(o, share) for o in ("rare", "spend", "continuous") for share in (0.3, 0.85)]
CONTRASTS += [World("rare", design=EVERY), World("continuous", design=EVERY)]
THIN = [World("rare", 0.3, design=(name,)) for name in ("weight", "propensity")]
THIN += [World("rare", 0.85, design=(name,)) for name in ("weight", "adjust", "cluster")]
THIN += [
    World(outcome, share, True, ("cluster",), clusters, rows=4_000)
    for outcome, share, clusters in (
        ("continuous", 0.5, 12),
        ("continuous", 0.3, 30),
        ("continuous", 0.15, 100),
        ("continuous", 0.1, 300),
        ("spend", 0.3, 30),
    )
]
