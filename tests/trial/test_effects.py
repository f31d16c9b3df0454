"""Rows that hold their own effect."""

import numpy as np
import polars as pl
import pytest

from tests import grf_values, oracle
from tests.calls import calls, designs
from tests.trials import assert_same, design_of, simulate
from uplift_frames import Effects, UpliftError

EFFECTS = Effects("effect")
ARMS = ["n_treated", "n_control", "mean_treated", "mean_control"]


def effects(*design, ties=False):
    data = simulate(1_200, *design, ties=ties, binary=False)
    return data | {"effect": data["outcome"] - 2 + data["score"]}


def without_arms(data):
    return {name: values for name, values in data.items() if name not in ("treatment", "outcome")}


@pytest.mark.parametrize("name", grf_values.DATA)
@pytest.mark.parametrize(
    ("method", "target", "close"), [("qini", "QINI", 1e-4), ("autoc", "AUTOC", 1e-3)]
)
def test_areas_match_grf(eager, name, method, target, close):
    data, (estimate, error) = grf_values.DATA[name](), grf_values.GRF[name][target]
    table = eager.run(method, data, outcome=EFFECTS, **design_of(data))
    assert table["estimate"].item() == pytest.approx(estimate, abs=close)
    assert table["std_error"].item() == pytest.approx(error, rel=0.05)


@calls("effects")
@pytest.mark.parametrize("ties", [False, True])
def test_estimates_equal_a_trial_that_sees_everyone_in_both_arms(eager, call, ties):
    data = effects("weight", ties=ties)
    frame = pl.DataFrame(without_arms(data)).with_columns(pl.col("weight") / 2)
    arms = [frame.with_columns(treatment=t, outcome=t * pl.col("effect")) for t in (0, 1)]
    study = {"weight": "weight", "level": None}
    found = call(eager, without_arms(data), outcome=EFFECTS, **study)
    expected = call(eager, pl.concat(arms), **study)
    columns = [name for name in ("estimate", "qini", "at_k", "overall") if name in found]
    assert_same(found[columns], expected[columns])


def _top(data):
    return oracle.mean(data["effect"], oracle.weights(data) * oracle.top(data, 0.5))


def _slope(data):
    return np.polyfit(data["score"], data["effect"], 1, w=np.sqrt(oracle.weights(data)))[0]


def _squared_error(data):
    gap = (data["other"] - data["effect"]) ** 2 - (data["score"] - data["effect"]) ** 2
    return oracle.mean(gap, oracle.weights(data))


@designs([("weight",), ("weight", "cluster")])
@pytest.mark.parametrize(
    ("method", "options", "statistic"),
    [
        ("at_k", {"k": 0.5}, _top),
        ("autoc", {}, lambda data: oracle.autoc(data, data["effect"])),
        ("calibration", {}, _slope),
        ("compare", {"metric": "mse", "score": ["score", "other"]}, _squared_error),
    ],
)
def test_estimates_and_errors_match_brute_force(eager, design, method, options, statistic):
    data = effects(*design, ties=True)
    row = eager.run(method, data, outcome=EFFECTS, **options, **design_of(data)).row(0, named=True)
    assert row["estimate"] == pytest.approx(statistic(data))
    assert row["std_error"] == pytest.approx(oracle.finite_difference_error(data, statistic), 1e-3)


@pytest.mark.either_client
@pytest.mark.parametrize("kind", ["uplift", "qini"])
def test_both_curves_are_the_running_sum_on_every_adapter(any_adapter, kind):
    data = without_arms(effects())
    table = any_adapter.curve(data, kind, outcome=EFFECTS)
    running = data["effect"][np.argsort(-data["score"])].cumsum()
    np.testing.assert_allclose(table["estimate"], np.append(0, running), atol=1e-9)
    assert table[ARMS].null_count().row(0) == (len(table),) * 4


def test_a_known_constant_effect_has_no_error_and_raises_no_warning(eager):
    table = eager.at_k({"score": np.arange(50), "effect": np.ones(50)}, 0.2, outcome=EFFECTS)
    assert table.select("estimate", "std_error").row(0) == pytest.approx((1, 0), abs=1e-7)


def test_check_leaves_out_what_needs_arms(eager):
    table = eager.check(without_arms(effects()), outcome=EFFECTS)
    assert table["check"].to_list() == ["ties", "outcome_concentration", "detectable_effect"]


def test_cutoff_stops_where_the_effect_falls_below_the_cost(eager):
    score = np.linspace(0, 1, 1_000)
    table = eager.cutoff({"score": score, "effect": score}, value=2, cost=1, outcome=EFFECTS)
    assert table.select("share", "pays").row(0) == (0.5, True)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("qini", {"propensity": "cost"}),
        ("qini", {"adjust": "covariate"}),
        ("qini", {"control": 0}),
        ("qini", {"treatment": "group"}),
        ("qini", {"normalize": "perfect"}),
        ("at_k", {"k": 0.2, "strategy": "by_group"}),
        ("at_k", {"k": 0.2, "relative": True}),
        ("bins", {"relative": True}),
        ("allocate", {"score": {1: "score"}, "cost": {1: 1}}),
    ],
)
def test_what_needs_arms_is_refused(eager, method, options):
    with pytest.raises(UpliftError, match="Effects"):
        eager.run(method, effects(), outcome=EFFECTS, **options)
