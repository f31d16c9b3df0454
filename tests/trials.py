"""Small simulated trials, and the real ones where they are present."""

import os
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("UPLIFT_FRAMES_DATA", ROOT.parent / "shared" / "data"))
DESIGN = ("weight", "propensity", "cluster")
ARMS = ("a", "b", "c")
SCORES, COSTS = ({arm: f"{what}_{arm}" for arm in ARMS} for what in ("score", "cost"))
WOMENS_EMAIL = {
    "treatment": "segment",
    "treated": "Womens E-Mail",
    "control": "No E-Mail",
    "outcome": "visit",
}


def simulate(n=600, *design, seed=0, ties=False, binary=True, clusters=300):
    """`design` names the columns to add, from weight, propensity and cluster."""
    rng = np.random.default_rng(seed)
    merit, covariate = rng.random(n), rng.standard_normal(n)
    cluster = rng.integers(clusters, size=n) if "cluster" in design else np.arange(n)
    chance = rng.uniform(0.25, 0.75, n)[cluster] if "propensity" in design else np.full(n, 0.45)
    treatment = (rng.random(n)[cluster] < chance).astype(int)
    level = (
        0.25 + 0.1 * np.tanh(covariate) + 0.15 * rng.random(n)[cluster] + 0.4 * treatment * merit
    )
    outcome = (rng.random(n) < level).astype(int) if binary else level * 5 + rng.standard_normal(n)
    scores = {"score": merit, "other": merit + rng.random(n)}
    data = {name: np.floor(score * 7) / 7 if ties else score for name, score in scores.items()}
    data |= {"treatment": treatment, "outcome": outcome, "covariate": covariate}
    data |= {"cost": rng.uniform(0.5, 1.5, n), "group": rng.integers(3, size=n)}
    extra = {"weight": rng.uniform(0.3, 2.5, n), "propensity": chance, "cluster": cluster}
    data |= {"week": rng.integers(3, size=n), "channel": rng.integers(2, size=n)}
    return data | {name: extra[name] for name in design}


def several_arms(n, seed=0):
    rng = np.random.default_rng(seed)
    data = {"treatment": np.resize(["control", *ARMS], n), "outcome": rng.standard_normal(n)}
    data |= {name: rng.standard_normal(n) for name in SCORES.values()}
    return (
        data
        | {name: rng.uniform(0.2, 2, n) for name in COSTS.values()}
        | {"w": rng.uniform(0.5, 2, n)}
    )


def design_of(data):
    return {name: name for name in DESIGN if name in data}


def data_file(name):
    if not (DATA / name).exists():
        pytest.skip(f"{name} is absent; UPLIFT_FRAMES_DATA names its folder")
    return DATA / name


@cache
def hillstrom():
    trial = pl.read_csv(data_file("hillstrom.csv"), infer_schema_length=None)
    return trial.hstack(pl.read_parquet(data_file("hillstrom_scores.parquet")))


@cache
def voter_mailing():
    return pl.read_csv(data_file("voter_mailing.csv.gz"), infer_schema_length=None)


def assert_same(left, right, rel_tol=1e-9, abs_tol=1e-10):
    from polars.testing import assert_frame_equal

    assert_frame_equal(left, right, rel_tol=rel_tol, abs_tol=abs_tol)
