"""The joint covariance of the profits at several prices, and of giving one arm to everybody.

The prices divide the upgrades into cells. A person's influence on any of these profits is linear in
a few numbers: their profit in each cell, their profit from each arm, and their weight. So one Gram
matrix of those numbers, over people or clusters, gives every covariance.
"""

from collections.abc import Sequence

import numpy as np

from uplift_frames._backends.base import Backend, Expr, Named
from uplift_frames._core.arrays import Floats
from uplift_frames._core.cuts import Cuts, cut_after
from uplift_frames._inference.covariance import Units
from uplift_frames._methods.allocate.allocation import edges_around
from uplift_frames._methods.allocate.upgrades import (
    RETURN_ON_COST,
    Offers,
    Upgrades,
    gain,
    steps_side_by_side,
)
from uplift_frames._methods.allocate.variance import arm_means, refitted_gain, without_one_cluster
from uplift_frames._trial.trial import Trial


def costs_of_arms(rows: Backend, offers: Offers) -> list[Expr]:
    return [rows.col(p) if isinstance(p, str) else rows.lit(float(p)) for p in offers.prices]


def covariance_at_prices(
    trial: Trial,
    offers: Offers,
    upgrades: Upgrades,
    units: Units,
    value: float,
    cuts: Cuts,
    profits: Floats,
) -> Floats:
    """[a, b], of these `profits` per person in one segment: at each cut, and then of each arm."""

    def products() -> Floats:
        gram = _gram(trial, offers, upgrades, value, cuts.tally.scores.lowest(cuts.tie))
        # [profit, number]: a price buys all the cells above it, and every profit is centred.
        slopes = np.column_stack([np.eye(len(profits)), -profits])
        slopes[: len(cuts), : len(cuts)] = np.tri(len(cuts))
        found: Floats = slopes @ gram @ slopes.T / cuts.tally.total["people"][0] ** 2
        return found

    def changes() -> Floats:
        edges, found = edges_around(cuts.tally, cuts.tie), []
        replicates = without_one_cluster(trial, upgrades, units.few, edges)
        for replicate, costs in zip(replicates, _mean_costs_without(trial, offers), strict=True):
            same = cut_after(replicate, cuts.segment, np.searchsorted(edges, cuts.tie))
            spent, means = same.sums["cost0"] / same.total["people"], arm_means(trial, replicate)
            gains = np.append(refitted_gain(trial, same), means[1:, 0] - means[0, 0])
            found.append(value * gains - np.append(spent, costs))
        return np.array(found) - profits

    return trial.design.inflation * units.joint_covariance(0, len(profits), products, changes)


def _weights(trial: Trial, rows: Backend) -> tuple[Expr, Expr]:
    """A person's weight, and the number of people in the row."""
    one = rows.real(~rows.is_null(rows.col("arm")))
    weight = rows.col("w") if trial.design.weighted else one
    return weight, rows.col("frequency") if trial.design.has_frequencies else one


def _mean_costs_without(trial: Trial, offers: Offers) -> Floats:
    """[cluster, arm]: the cost per person once that cluster is left out."""
    weight, people = _weights(trial, trial.rows)
    amounts = [1.0, *costs_of_arms(trial.rows, offers)]
    sums = {f"sum{place}": weight * people * each for place, each in enumerate(amounts)}
    table = trial.rows.aggregate(["cluster"], sums=sums).collect().sort("cluster")
    own = table[[*sums]].to_numpy()
    left: Floats = own.sum(axis=0) - own
    return left[:, 1:] / left[:, :1]


def _gram(trial: Trial, offers: Offers, upgrades: Upgrades, value: float, lows: Floats) -> Floats:
    """The Gram matrix of each cell's profit, each arm's profit and the weight.

    `lows` are the cells' lowest returns on cost.
    """
    rows, variants = steps_side_by_side(trial, offers)
    col, (weight, people) = rows.col, _weights(trial, rows)
    whole = {}
    for arm, cost in enumerate(costs_of_arms(rows, offers), start=1):
        effect = float(offers.means[arm, 0] - offers.means[0, 0])
        whole[f"whole{arm}"] = weight * (value * gain(rows, arm, effect) - cost)
    whole["whole0"] = weight
    rows, in_cells = rows.with_columns(whole | {"people": people}), []
    for step, (kept, factors) in enumerate(variants):
        name = f"cell_{step}"
        rows = rows.with_columns({name: rows.place_among(-factors[RETURN_ON_COST.key], -lows)})
        profit = weight * (value * factors["y"] - factors["cost0"]) * people
        in_cells.append((kept & (col(name) < len(lows)), {"segment": col(name), "z": profit}))
    if trial.design.clustered:
        return _over_clusters(rows, in_cells, [*whole], len(lows))

    sums = {name: col("z") * col(name) for name in whole}
    table = rows.stacked([*whole], in_cells).aggregate(["segment"], sums=sums).collect()
    mixed = np.zeros((len(lows), len(whole)))
    mixed[table["segment"].to_numpy()] = table[[*whole]].to_numpy()
    rooted = {name: col(name) * col("people") ** 0.5 for name in whole}
    (of_arms,) = rows.with_columns(rooted).select(["segment", *whole]).gram_matrices([*whole], 1)
    of_cells = upgrades.pair_sums(lows, {"y": value, "cost0": -1.0})
    return np.block([[of_cells, mixed], [mixed.T, of_arms]])


def _over_clusters(
    rows: Backend, in_cells: Sequence[tuple[Expr, Named]], whole: Sequence[str], cells: int
) -> Floats:
    """`_gram` over clusters. Each number is given a segment of its own, for `gram_between`."""
    first = in_cells[0][1]["segment"] * 0  # so that all the numbers have one type
    further = [
        (rows.lit(True), {"segment": first + number, "z": rows.col(name) * rows.col("people")})
        for number, name in enumerate(whole, start=cells)
    ]
    stacked = rows.stacked(["cluster"], [*in_cells, *further])
    sums = stacked.aggregate(["segment", "cluster"], sums={"z": rows.col("z")})
    (grams,) = sums.gram_between(["z"], [slice(0, cells + len(whole))])
    gram: Floats = grams[0]
    return gram
