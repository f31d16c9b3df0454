"""What grf 2.6.1 (R 4.5.3) returns for four data sets in which each row holds its own effect.

Each set was written to CSV with 17 significant digits and given to this call, for `target` "AUTOC"
and "QINI". A column that a set lacks is NULL in R.

    set.seed(1)
    rank_average_treatment_effect.fit(
        d$effect, d$score, target = target, R = 2000,
        sample.weights = d$weight, clusters = d$cluster
    )

The standard errors come from 2,000 half-samples, so each is itself uncertain by about 1.6%.
"""

import numpy as np

ROWS, CLUSTERS = 5_000, 250


def _draw(seed):
    """Uniform draws only: they are the least likely to change between NumPy versions."""
    rng = np.random.default_rng(seed)
    score, noise = rng.random(ROWS), rng.random((3, ROWS)).sum(axis=0) - 1.5
    return rng, {"score": score, "effect": 2 * score**2 - 0.3 + 4 * noise}


def distinct():
    return _draw(1)[1]


def tied():
    """Seven scores, in blocks that shrink towards the top."""
    data = _draw(2)[1]
    return data | {"score": np.floor(7 * data["score"] ** 2)}


def weighted():
    """Weights rise with the score, so ignoring them changes the areas."""
    rng, data = _draw(3)
    return data | {"weight": 0.2 + 3 * data["score"] * rng.random(ROWS)}


def clustered():
    """A cluster shares part of its score and of its effect, so ignoring it shrinks the errors."""
    rng, data = _draw(4)
    cluster = (CLUSTERS * rng.random(ROWS)).astype(np.int64)
    place, shock = rng.random((2, CLUSTERS))[:, cluster]
    score, effect = data["score"] + place, data["effect"] + 4 * (shock - 0.5)
    return {"score": score, "effect": effect, "cluster": cluster}


DATA = {"distinct": distinct, "tied": tied, "weighted": weighted, "clustered": clustered}

GRF = {
    "distinct": {"AUTOC": (0.530901325168, 0.0296909), "QINI": (0.166437733758, 0.00818925)},
    "tied": {"AUTOC": (0.493573882311, 0.0265889), "QINI": (0.151912664312, 0.00796228)},
    "weighted": {"AUTOC": (0.484107637134, 0.0402684), "QINI": (0.152327857458, 0.0100091)},
    "clustered": {"AUTOC": (0.372008899594, 0.0644157), "QINI": (0.108900576027, 0.0190455)},
}
"""The estimate and its standard error, by data set and target."""
