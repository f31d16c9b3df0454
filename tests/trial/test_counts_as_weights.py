"""Counts from a GROUP BY are refused as `weight`, and whole sampling weights are not."""

import numpy as np
import polars as pl
import pytest

from uplift_frames import UpliftError
from uplift_frames.datasets import make_campaign


@pytest.mark.in_turn("adapter")
@pytest.mark.parametrize("outcome", ["outcome", "spend"])
@pytest.mark.parametrize("digits", [0, 1, 2, 4])
def test_counts_are_refused(adapter, outcome, digits):
    people = make_campaign().with_columns(pl.col("score").round(digits) + 0.0)
    cells = people.group_by("score", "treatment", outcome).len()
    with pytest.raises(UpliftError, match=r"counts of people.*Totals\(count='len', each="):
        adapter.at_k(cells, 1, outcome=outcome, weight="len")


def surveys(rng, n):
    normal, bands, arms = rng.normal(size=n), rng.integers(10, size=n), rng.random(n) < 0.5
    return {
        "continuous": (bands, arms, normal),
        "rounded": (bands, arms, normal.round(2)),
        "binary": (bands, arms, normal > 1),
        "zero-inflated": (bands, arms, np.exp(normal) * (rng.random(n) < 0.2)),
        "pairs matched on the score": (np.arange(n) // 2, np.arange(n) % 2, normal > 0),
        "few ties": (rng.integers(5 * n, size=n), arms, normal > 0),
    }


@pytest.mark.parametrize("n", [100, 300, 2000])
def test_surveys_with_whole_weights_are_analysed_as_any_other(n):
    rng = np.random.default_rng(n)
    for score, arm, outcome in surveys(rng, n).values():
        frame = pl.DataFrame({"score": score, "treatment": arm, "outcome": outcome})
        frame = frame.with_columns(w=rng.integers(5, 500, n))
        found, scaled = (frame.uplift.at_k(1, weight=w) for w in ("w", pl.col("w") / 7.5))
        assert found["std_error"].item() == pytest.approx(scaled["std_error"].item())
