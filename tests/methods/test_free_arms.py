"""Several arms: the best one for everybody, arms that cost nothing, and folds."""

import numpy as np
import polars as pl
import pytest

SCORES = {"A": "a", "B": "b"}


def trial(effects, rows=12_000, seed=0):
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({name: rng.uniform(-0.1, 0.3, rows) for name in "ab"}).with_columns(
        treatment=rng.choice(["control", "A", "B"], rows),
        chance=rng.random(rows),
        fold=np.arange(rows) % 3,
        fee=rng.choice([0, 2.0], rows),
    )
    effect = sum((pl.col("treatment") == arm) * each for arm, each in effects.items())
    return frame.with_columns(outcome=pl.col("chance") < 0.2 + effect)


FLAT, REAL = trial({"A": 0.1, "B": 0.2}), trial({"A": pl.col("a"), "B": pl.col("b")})


def test_useless_scores_give_the_best_arm_to_everybody():
    rule = FLAT.uplift.choose(score=SCORES, cost={"A": 0.5, "B": 0.5}, value=10)
    assert (rule.baseline, rule.model, rule.threshold, rule.gain) == ("B", None, -np.inf, 0)
    assert set(rule.apply(FLAT.drop("a", "b"))["treat"]) == {"B"}
    means = dict(FLAT.group_by("treatment").agg(pl.mean("outcome")).rows())
    profit = len(FLAT) * (10 * (means["B"] - means["control"]) - 0.5)
    assert rule.profit == pytest.approx(profit, rel=1e-3)
    assert rule.pays


def test_real_scores_gain_over_the_best_arm_in_any_order():
    cost = {"A": 0.2, "B": 0.6}
    rule = REAL.uplift.choose(score=SCORES, cost=cost, value=10)
    truth = np.maximum(10 * REAL["a"] - 0.2, 10 * REAL["b"] - 0.6).clip(0).sum() - 0.8 * len(REAL)
    assert rule.baseline == "A"
    assert 0 < rule.gain_low < truth < rule.gain_high
    backwards = {"score": {"B": "b", "A": "a"}, "cost": {"B": 0.6, "A": 0.2}}
    assert REAL.uplift.choose(value=10, **backwards) == rule


def test_an_arm_over_budget_is_a_random_baseline_unless_a_cheaper_one_earns_more():
    def baseline(cost):
        return FLAT.uplift.choose(score=SCORES, cost=cost, value=10, budget=2_400).baseline

    assert baseline({"A": 0.5, "B": 0.5}) == "random"
    assert baseline({"A": 0.1, "B": 1.5}) == "A"


@pytest.mark.parametrize("cost", [{"A": 0, "B": 2}, {"A": 0, "B": 0}, {"A": "fee", "B": 1}])
@pytest.mark.parametrize("resolution", [None, 512])
def test_free_arms_are_given_at_any_budget(cost, resolution):
    options = {"score": SCORES, "cost": cost, "resolution": resolution}
    costs = [REAL[c].to_numpy() if isinstance(c, str) else c for c in cost.values()]

    def given(price):
        margins = [REAL[name].to_numpy() - price * c for name, c in zip("ab", costs, strict=True)]
        return np.array([np.zeros(len(REAL)), *margins]).argmax(axis=0)

    for row in REAL.uplift.allocate(budget=[0, 2_000], **options).rows(named=True):
        shares = np.bincount(given(row["threshold"]), minlength=3)[1:] / len(REAL)
        assert shares == pytest.approx([row["share_A"], row["share_B"]], abs=2e-4)
        truth = np.choose(given(row["threshold"]), [0, REAL["a"], REAL["b"]]).sum()
        assert abs(row["estimate"] - truth) < 3 * row["std_error"] < truth
    for budget in (0, None):
        rule = REAL.uplift.choose(value=10, budget=budget, **options)
        arms = given(rule.threshold)
        assert (rule.apply(REAL)["treat"] == pl.Series(["control", "A", "B"])[arms]).all()
        assert rule.share == pytest.approx(np.mean(arms > 0))
        assert rule.segments[0]["total_cost"] == pytest.approx(np.choose(arms, [0, *costs]).sum())


def test_folds_double_the_variance_and_the_rule_is_still_a_price():
    options = {"score": SCORES, "cost": {"A": 0.2, "B": 0.6}, "value": 10}
    plain, folded = (REAL.uplift.allocate(budget=1_000, fold=f, **options) for f in (None, "fold"))
    assert folded["estimate"].item() == plain["estimate"].item()
    assert folded["std_error"].item() == pytest.approx(np.sqrt(2) * plain["std_error"].item())
    plain, folded = (REAL.uplift.choose(fold=f, **options) for f in (None, "fold"))
    assert folded.apply(REAL.drop("fold"))["treat"].equals(plain.apply(REAL)["treat"])
    errors = [rule.segments[0]["std_error"] for rule in (plain, folded)]
    assert errors[1] == pytest.approx(np.sqrt(2) * errors[0])


@pytest.mark.either_client
def test_spark_takes_a_free_arm_with_clusters_as_polars_does(spark_adapter, eager):
    data = {name: REAL[name][:900].to_numpy() for name in REAL.columns}
    data["home"] = np.arange(900) // 3
    options = {"score": SCORES, "cost": {"A": 0, "B": 1}, "value": 10, "cluster": "home"}
    found, expected = (
        each.frame(data).uplift.choose(points=4, resolution=4_096, **options)
        for each in (spark_adapter, eager)
    )
    assert found.segments[0] == pytest.approx(expected.segments[0])
