"""Relative effects, squared errors, bin edges, and a population in `allocate`."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest

from tests import oracle
from tests.calls import designs
from tests.trials import assert_same, design_of, simulate
from uplift_frames import UpliftError, UpliftWarning


def lift(data, member=1.0):
    weight = sum(oracle.arm_weights(data)) * member
    one, zero = (oracle.mean(data["outcome"], weight * (data["treatment"] == t)) for t in (1, 0))
    return one / zero - 1


@designs([("weight",), ("weight", "propensity", "cluster")])
def test_relative_effects_and_their_errors_match_brute_force(eager, design):
    data = simulate(1_200, *design, ties=True)
    row = eager.at_k(data, 0.5, relative=True, **design_of(data)).row(0, named=True)

    def top(each):
        return lift(each, oracle.top(each, 0.5))

    assert (row["estimate"], row["overall"]) == pytest.approx((top(data), lift(data)))
    assert row["advantage"] == pytest.approx(top(data) - lift(data))
    assert row["std_error"] == pytest.approx(oracle.finite_difference_error(data, top), 1e-3)
    margin = oracle.finite_difference_error(data, lambda each: top(each) - lift(each)) * 1.96
    assert row["advantage_high"] - row["advantage"] == pytest.approx(margin, 1e-2)


@pytest.mark.parametrize(
    ("method", "options"),
    [("at_k", {"k": 1}), ("at_k", {"k": 1, "strategy": "by_group"}), ("bins", {"bins": 1})],
)
def test_relative_bounds_are_katzs_for_a_risk_ratio(adapter, method, options):
    data = {"score": np.zeros(2_000), "treatment": np.arange(2_000) < 1_000}
    data["outcome"] = np.arange(2_000) % 1_000 < np.where(data["treatment"], 150, 100)
    row = adapter.run(method, data, relative=True, **options).row(0, named=True)
    margin = 1.959964 * np.sqrt(1 / 150 + 1 / 100 - 2 / 1_000)
    katz = [0.5, 1.5 * np.exp(-margin) - 1, 1.5 * np.exp(margin) - 1]
    assert [row["estimate"], row["conf_low"], row["conf_high"]] == pytest.approx(katz, abs=1e-3)


@pytest.mark.parametrize(
    ("method", "options"), [("at_k", {"k": [0.2, 1]}), ("bins", {"bins": [0, 0.2, 1]})]
)
def test_a_mean_of_zero_has_no_relative_effect(eager, method, options):
    data = simulate()
    data["outcome"] = data["outcome"] * ((data["score"] < 0.7) | (data["treatment"] == 1))
    with pytest.warns(UpliftWarning, match="not above 0"):
        table = eager.run(method, data, relative=True, **options)
    assert (
        table["estimate"].is_null().to_list()
        == table["conf_low"].is_null().to_list()
        == [True, False]
    )


@designs([("weight",), ("weight", "propensity", "cluster")])
def test_squared_error_matches_brute_force(adapter, design):
    data = simulate(600, *design, binary=False)
    pseudo = oracle.pseudo_outcomes(data)

    def gap(each):
        loss = (each["other"] - pseudo) ** 2 - (each["score"] - pseudo) ** 2
        return oracle.mean(loss, oracle.weights(each))

    row = adapter.compare(data, "mse", score=["score", "other"], **design_of(data)).row(
        0, named=True
    )
    assert (row["model"], row["metric"], row["estimate"]) == (
        "other",
        "mse",
        pytest.approx(gap(data)),
    )
    assert row["std_error"] == pytest.approx(oracle.finite_difference_error(data, gap), 1e-3)


@pytest.mark.either_client
def test_squared_error_tells_a_score_from_five_times_itself(any_adapter):
    data = simulate(3_000)
    data |= {"true": 0.4 * data["score"], "five": 2 * data["score"]}
    assert any_adapter.compare(data, "mse", score=["true", "five"])["conf_low"].item() > 0


def test_an_infinite_score_has_no_squared_error(eager):
    data = simulate()
    data["other"][0] = np.inf
    with pytest.raises(UpliftError, match=r"'other' holds infinite"):
        eager.compare(data, "mse", score=["score", "other"])


def test_bin_edges_give_the_slices_between_them(eager):
    data = simulate(2_000, ties=True)
    table = eager.bins(data, [0.05, 0.2, 1])
    tops = [oracle.top(data, share) for share in (0.05, 0.2, 1)]
    expected = [oracle.effect(data, below - above) for above, below in pairwise(tops)]
    np.testing.assert_allclose(table["estimate"], expected)
    assert table.select("bin", "share_from", "share_to").rows() == [(1, 0.05, 0.2), (2, 0.2, 1)]
    assert_same(eager.bins(data, np.linspace(0, 1, 5)), eager.bins(data, 4))


@pytest.mark.parametrize("edges", [[0.5], [0, 0.5, 0.5, 1], [1, 0], [0, 20, 100], [0, "a"]])
def test_edges_must_be_rising_shares(eager, edges):
    with pytest.raises(UpliftError, match="bins"):
        eager.bins(simulate(), edges)


def test_a_population_scales_an_allocation(eager):
    options = {"score": {1: "score"}, "cost": {1: "cost"}, "by": "group"}
    trial = eager.allocate(simulate(), budget=[20, 90], **options)
    campaign = eager.allocate(simulate(), budget=[200, 900], population=6_000, **options)
    assert_same(campaign, trial.with_columns(pl.exclude("group", "threshold", "share_1") * 10))


@pytest.mark.parametrize(("method", "options"), [("at_k", {"k": 0.5}), ("bins", {"bins": 2})])
def test_a_covariate_that_goes_with_the_score_leaves_the_base_alone(eager, method, options):
    rng = np.random.default_rng(0)
    x, treatment = rng.standard_normal(20_000), rng.random(20_000) < 0.5
    data = {"score": x, "x": x, "treatment": treatment}
    data["outcome"] = 5 + 2 * x + treatment + rng.standard_normal(20_000)
    row = eager.run(method, data, relative=True, adjust="x", **options).row(0, named=True)
    base = 5 + 2 * np.sqrt(2 / np.pi)
    effect = eager.run(method, data, adjust="x", **options)["estimate"][0]
    assert row["estimate"] == pytest.approx(effect / base, rel=0.01)
    # The treated's noise, the controls' noise (also in the base), and the base's covariate.
    variance = 1 + (1 + 1 / base) ** 2 + 4 * (1 - 2 / np.pi) / base**2
    assert row["std_error"] == pytest.approx(np.sqrt(variance / 5_000) / base, rel=0.03)
