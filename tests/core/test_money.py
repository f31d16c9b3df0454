"""Costs and values that differ between people, their guards, and the error of a threshold."""

import numpy as np
import pytest

from tests import oracle
from tests.trials import design_of, simulate


@pytest.mark.parametrize("design", [(), ("weight", "propensity"), ("cluster",)], ids=str)
def test_cutoffs_error_is_that_of_its_threshold(eager, design):
    few = "cluster" in design
    data = simulate(400, *design, ties=True, binary=False, clusters=25)
    row = eager.cutoff(data, value=1, cost="cost", **design_of(data)).row(0, named=True)

    def per_person(d):
        chosen, weight = d["score"] >= row["threshold"], oracle.weights(d)
        return (oracle.gain(d, "uplift", chosen) - weight @ (chosen * d["cost"])) / weight.sum()

    error = (oracle.jackknife_error if few else oracle.finite_difference_error)(data, per_person)
    assert 0 < row["share"] < 1
    assert row["std_error"] == pytest.approx(error * oracle.weights(data).sum(), rel=1e-6)


def test_a_depth_that_pays_is_told_from_nobody(eager):
    data = simulate(60_000) | {"trial": np.arange(60_000) % 60}
    table = eager.cutoff(data, value=5, cost=1, by="trial")
    assert 0 < table["pays"].mean() < 1
    assert table.filter("pays")["share_low"].min() > 0
