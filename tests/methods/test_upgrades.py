"""An allocation's upgrades: their errors against the formula on the rows, and on every path."""

import numpy as np
import polars as pl
import pytest

from tests import oracle
from tests.trials import COSTS, SCORES, assert_same, several_arms
from uplift_frames import UpliftWarning

ERRORS = ["std_error", "conf_low", "conf_high"]


@pytest.mark.parametrize("clustered", [False, True])
def test_a_persons_upgrades_vary_together(eager, clustered):
    data = several_arms(900)
    units = np.arange(900) // (3 if clustered else 1)
    table = eager.allocate(
        data | {"unit": units},
        score=SCORES,
        cost=COSTS,
        budget=1e6,
        weight="w",
        cluster="unit" if clustered else None,
    )
    best = np.argmax([np.zeros(900), *(data[name] for name in SCORES.values())], axis=0)
    gain = oracle.gains_of_arms(data, ["control", *SCORES], data["w"])[best, np.arange(900)]
    influence = np.bincount(units, data["w"] * (gain - np.average(gain, weights=data["w"])))
    assert table["estimate"].item() == pytest.approx(gain @ data["w"])
    assert table["std_error"].item() == pytest.approx(
        np.sqrt(len(influence)) * influence.std(ddof=1)
    )


def test_equally_good_steps_are_bought_as_one(eager):
    data = several_arms(400)
    data |= {"score_a": np.ceil(data["w"] * 2), "score_b": np.ceil(data["w"] * 2) * 2}
    data["score_c"] = -data["w"]
    options = {"score": SCORES, "cost": {"a": 1, "b": 2, "c": 1}, "budget": [100, 333]}
    through_a = eager.allocate(data, **options)
    straight = eager.allocate(data | {"score_a": -data["w"]}, **options)
    assert_same(through_a.drop(ERRORS), straight.drop(ERRORS))
    # Only the window of the margin differs, since it counts steps.
    np.testing.assert_allclose(through_a["std_error"], straight["std_error"], rtol=0.01)


def test_returns_are_exact_quotients_where_everyone_takes_the_same_steps(eager):
    data = several_arms(40)
    data |= {"score_a": np.full(40, 2.0), "score_b": 2 + data["w"], "score_c": np.zeros(40)}
    cost, budgets = {"a": 1, "b": 4, "c": 9}, 41 + 3 * np.arange(40)
    table = eager.allocate(data, score=SCORES, cost=cost, budget=budgets)
    assert table["threshold"].to_list() == sorted((data["score_b"] - 2) / 3, reverse=True)


def test_scores_may_be_constants(eager):
    scores = {arm: pl.lit(1.0 + place) for place, arm in enumerate(SCORES)}
    table = eager.allocate(
        several_arms(40), score=scores, cost={"a": 1, "b": 4, "c": 5}, budget=120
    )
    assert table.select("share_a", "share_b", "share_c").row(0) == (0.5, 0, 0.5)


def test_a_long_hull_is_walked_to_its_end(eager):
    arms = range(1, 14)
    data = {"treatment": np.arange(140) % 14, "outcome": np.arange(140.0)}
    data |= {f"s{arm}": np.full(140, np.sqrt(arm)) for arm in arms}
    options = {"score": {arm: f"s{arm}" for arm in arms}, "cost": {arm: arm for arm in arms}}
    table = eager.allocate(data, budget=[140 * 7, 140 * 13], level=None, **options)
    assert table.select("share_7", "share_13").rows() == [(1, 0), (0, 1)]


@pytest.mark.parametrize(
    ("design", "tolerance"),
    [
        ({"weight": "w", "by": "half"}, 0.01),
        ({"cluster": "many"}, 0.01),
        ({"cluster": "few"}, 0.05),
    ],
)
def test_pooling_moves_only_the_errors(eager, design, tolerance):
    row = np.arange(20_000)
    data = several_arms(20_000) | {"half": row < 9_000, "many": row // 8, "few": row // 1_000}
    options = {"score": SCORES, "cost": COSTS, "points": 10, **design}
    exact, pooled = (eager.allocate(data, resolution=each, **options) for each in (None, 4_096))
    assert_same(pooled.drop(ERRORS), exact.drop(ERRORS))
    np.testing.assert_allclose(pooled["std_error"], exact["std_error"], rtol=tolerance)


def test_the_profit_is_the_gains_worth_less_the_money_spent(adapter):
    options = {"score": SCORES, "cost": COSTS, "budget": [0, 50, 1e6], "population": 1_000}
    plain = adapter.allocate(several_arms(200), **options)
    priced = adapter.allocate(several_arms(200), value=7, **options)
    names = {"profit": "estimate", "profit_low": "conf_low", "profit_high": "conf_high"}
    expected = plain.select(
        **{new: 7 * pl.col(old) - pl.col("total_cost") for new, old in names.items()}
    )
    assert priced.columns[-8:-4] == [*names, "random"]
    assert_same(priced.select(*names), expected)
    assert_same(priced.drop(*names), plain)


def test_each_arm_is_guarded_along_its_own_score(eager):
    data = several_arms(8_000)
    kept = (data["treatment"] != "b") | (data["score_b"] < 0) | (data["w"] < 1)
    with pytest.warns(UpliftWarning, match="varies with the score.*score_b"):
        eager.allocate(pl.DataFrame(data).filter(kept), score=SCORES, cost=COSTS, budget=10)


def test_a_text_covariate_adjusts_as_its_indicators_do(adapter):
    data = several_arms(200)
    data |= {"kind": np.where(data["w"] > 1, "big", "small"), "big": data["w"] > 1}
    options = {"score": SCORES, "cost": COSTS, "budget": 40}
    assert_same(
        adapter.allocate(data, adjust="kind", **options),
        adapter.allocate(data, adjust="big", **options),
    )


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize(("arms", "tied"), [(3, True), (9, True), (20, False)])
def test_walking_the_hull_in_numpy_gives_the_steps_of_the_expressions(monkeypatch, arms, tied):
    rng, labels = np.random.default_rng(0), range(1, arms + 1)
    data = {"treatment": np.arange(800) % (arms + 1), "outcome": rng.normal(size=800)}
    for arm in labels:  # tied costs include 0, and the others make hulls of every arm
        cost = rng.integers(4, size=800) if tied else np.full(800, arm)
        score = rng.integers(-1, 5, 800) if tied else np.sqrt(cost) * (data["outcome"] + 1)
        data |= {f"cost{arm}": cost, f"score{arm}": score}
    columns = {name: {arm: f"{name}{arm}" for arm in labels} for name in ("score", "cost")}
    trial = pl.DataFrame(data).uplift(control=0, **columns)
    in_numpy = trial.allocate(points=10)
    for faster in ("hull_edges", "with_hull"):
        monkeypatch.delattr(f"uplift_frames._backends.polars.PolarsBackend.{faster}")
        assert_same(in_numpy, trial.allocate(points=10))
