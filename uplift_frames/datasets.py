"""Simulated data to try things on."""

import sys
from typing import Literal, overload

import numpy as np
import pandas as pd
import polars as pl

from uplift_frames._study import arguments as valid

__all__ = ["make_campaign"]


@overload
def make_campaign(
    n: int = ..., *, seed: int = ..., frame: Literal["polars"] = ...
) -> pl.DataFrame: ...
@overload
def make_campaign(n: int = ..., *, seed: int = ..., frame: Literal["pandas"]) -> pd.DataFrame: ...
def make_campaign(
    n: int = 20_000, *, seed: int = 0, frame: Literal["polars", "pandas"] = "polars"
) -> pl.DataFrame | pd.DataFrame:
    """A simulated A/B test of a mailing that persuades some customers and puts a few off.

    Args:
        n: The number of customers. Each is treated with chance one half.
        seed: The same seed gives the same rows.
        frame: "polars" or "pandas".

    Returns:
        `treatment` (0 or 1), `outcome` (bought: 0 or 1), `spend`, `score` (a good, calibrated
        model of the effect on `outcome`), `weak_score` (a noisy and overconfident one),
        `segment`, and `true_effect`, which no real trial would have.

    Examples:
        >>> uplift_frames.datasets.make_campaign(1_000).shape
        (1000, 7)
    """
    valid.choice("frame", frame, "polars", "pandas")
    n = valid.count("n", n, sys.maxsize)
    rng = np.random.default_rng(seed)
    segment = rng.choice(3, n, p=[0.25, 0.35, 0.4])
    score = np.array([0.05, 0.01, 0.04])[segment] + 0.05 * rng.standard_normal(n)
    baseline = np.array([0.12, 0.22, 0.16])[segment]
    true_effect = np.maximum(score + 0.015 * rng.standard_normal(n), -baseline)
    treatment = rng.integers(0, 2, n)
    outcome = (rng.random(n) < baseline + treatment * true_effect).astype(np.int64)
    columns = {
        "treatment": treatment,
        "outcome": outcome,
        "spend": np.round(outcome * rng.lognormal(3.5, 0.6, n), 2),
        "score": score,
        "weak_score": 0.02 + 0.5 * score + 0.05 * rng.standard_normal(n),
        "segment": np.array(["lapsed", "loyal", "new"])[segment],
        "true_effect": true_effect,
    }
    return pl.DataFrame(columns) if frame == "polars" else pd.DataFrame(columns)
