"""`policy`, `monitor` and `report` use the prices that a `Rule` was chosen with."""

import polars as pl
import pytest

from tests.methods.test_free_arms import FLAT, REAL, SCORES, trial
from uplift_frames import Rule, UpliftError
from uplift_frames.datasets import make_campaign

FIRST, FRESH = (
    make_campaign(6_000, seed=seed).with_columns(
        fee=1.5, paid=pl.col("outcome") * pl.col("treatment") * 2.0, week=pl.int_range(6_000) % 2
    )
    for seed in (0, 1)
)


@pytest.mark.parametrize("costs", [{"cost": 1.5}, {"cost": "fee", "incurred": "paid"}])
def test_a_value_alone_brings_the_rules_costs(costs):
    rule, test = FIRST.uplift.choose(value=40, **costs), FRESH.uplift
    assert test.policy(rule, value=50).equals(test.policy(rule, value=50, **costs))
    watched = test.monitor(rule, time="week", value=50)
    assert watched.equals(test.monitor(rule, time="week", value=50, **costs))
    assert str(test.report(rule=rule)) == str(test.report(rule=rule, value=40, **costs))
    assert "profit" not in test.policy(rule)["term"]


def test_a_cost_that_is_passed_or_bound_replaces_the_rules():
    rule = FIRST.uplift.choose(value=40, cost=1.5, incurred="paid")
    for table in (
        FRESH.uplift.policy(rule, value=40, cost=0),
        FRESH.uplift(value=40, cost=0).policy(rule),
    ):
        assert table.filter(term="total_cost")["estimate"].item() == 0


def test_a_rule_of_arms_brings_each_arms_cost():
    cost, fresh = {"A": 0.2, "B": "fee"}, trial({"A": 0.1, "B": 0.1}, seed=1)
    rule = REAL.uplift.choose(score=SCORES, cost=cost, value=10)
    assert fresh.uplift.policy(rule, value=5).equals(fresh.uplift.policy(rule, value=5, cost=cost))


def test_one_arm_for_everybody_is_tested_in_a_trial_of_that_arm_alone():
    rule = FLAT.uplift.choose(score=SCORES, cost={"A": 0.5, "B": 0.5}, value=10)
    fresh = trial({"B": 0.2}, seed=1).filter(pl.col("treatment") != "A")
    terms = dict(fresh.uplift.policy(rule, value=10).select("term", "estimate").rows())
    assert terms["total_cost"] == pytest.approx(0.5 * len(fresh))
    assert terms["vs_best_arm"] == pytest.approx(0, abs=1e-6)


def test_costs_that_cannot_be_used_are_refused():
    cheap, dear = (FIRST.uplift.choose(value=40, cost=cost) for cost in (1, "fee"))
    with pytest.raises(UpliftError, match=r"different costs: cost=1.0, and cost='fee'"):
        FRESH.uplift.policy({"cheap": cheap, "dear": dear}, value=40)
    for method in ("policy", "report"):
        with pytest.raises(UpliftError, match=r"no column 'fee'.*The rule was chosen with it"):
            getattr(FRESH.drop("fee").uplift, method)(rule=dear, value=40)
    doubled = FIRST.uplift.choose(value=40, cost=pl.col("fee") * 2)
    with pytest.raises(UpliftError, match="an expression"):
        FRESH.uplift.policy(doubled, value=40)
    with pytest.raises(UpliftError, match="needs value="):
        FRESH.uplift.report(rule=Rule("score", threshold=0.04))
