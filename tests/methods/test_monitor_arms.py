"""`monitor` on a rule of arms, and on several outcomes."""

import numpy as np
import polars as pl
import pytest

from uplift_frames import UpliftError, UpliftWarning

COST = {"call": 2.0, "letter": 0.5}


def people(rows, seed):
    rng = np.random.default_rng(seed)
    scores = {"call": rng.normal(0.1, 0.15, rows), "letter": rng.normal(0.02, 0.08, rows)}
    return pl.DataFrame(scores | {"week": rng.integers(4, size=rows), "u": rng.random(rows)})


def given(frame, treatment):
    effect = pl.coalesce(*(pl.when(treatment == arm).then(arm) for arm in COST), 0)
    return frame.with_columns(treatment=treatment, outcome=pl.col("u") < 0.4 + effect)


@pytest.fixture(scope="module")
def rule():
    arm = pl.lit(pl.Series(np.random.default_rng(5).choice(["none", *COST], 12_000)))
    trial = given(people(12_000, 0), arm)
    return trial.uplift.choose(score={a: a for a in COST}, cost=COST, control="none", value=15)


@pytest.fixture(scope="module")
def log(rule):
    """A fifth of those to whom the rule gives an arm are kept as a control group."""
    live = people(16_000, 1).pipe(rule.apply)
    live = live.with_columns(kept=np.random.default_rng(2).random(len(live)) < 0.2)
    return given(live, pl.when("kept").then(pl.lit("none")).otherwise("treat"))


@pytest.mark.parametrize("value", [15, None])
def test_the_gain_is_each_arms_own_over_those_whom_the_rule_gives_it(adapter, rule, log, value):
    watch = adapter.run(
        "monitor", log.to_dict(as_series=False), rule=rule, time="week", value=value
    )
    mean = (
        pl.col("outcome").filter(~pl.col("kept")).mean() - pl.col("outcome").filter("kept").mean()
    )
    groups = (
        log.filter(pl.col("treat") != "none").group_by("week", "treat").agg(pl.len(), gain=mean)
    )
    gain = (
        pl.col("gain") * value - pl.col("treat").replace_strict(COST) if value else pl.col("gain")
    )
    expected = groups.group_by("week").agg(n=pl.sum("len"), total=gain.dot("len")).sort("week")
    assert groups["treat"].n_unique() == 2
    assert watch["n"].to_list() == expected["n"].to_list()
    assert watch["total"].to_list() == pytest.approx(expected["total"].to_list())
    everyone = log["week"].value_counts().sort("week")["count"]
    assert watch["share"].to_list() == pytest.approx((expected["n"] / everyone).to_list())
    assert watch["status"][-1] == "gain"


def test_a_period_without_controls_for_one_arm_is_null_and_says_why(rule, log):
    lacking = log.filter(~((pl.col("week") == 2) & (pl.col("treat") == "letter") & pl.col("kept")))
    with pytest.warns(UpliftWarning, match="week"):
        watch = lacking.uplift.monitor(rule, time="week")
    assert watch["estimate"].is_null().to_list() == [False, False, True, False]


def test_a_guardrail_raises_its_own_alarm(rule, log):
    stays = pl.col("u") > pl.when(pl.col("treatment") == "none").then(0.05).otherwise(0.15)
    watch = log.uplift.monitor(rule, time="week", outcome={"sale": "outcome", "stays": stays})
    assert watch.filter(period=3).select("outcome", "status").rows() == [
        ("sale", "gain"),
        ("stays", "loss"),
    ]
    with pytest.raises(UpliftError, match="monitor with value="):
        log.uplift.monitor(rule, time="week", outcome=["outcome", "u"], value=15)


def test_one_outcomes_warning_leaves_the_period_counted_for_the_others(log):
    rare = (pl.col("week") > 0) * pl.col("u")  # 0 throughout the first period
    log = log.filter(pl.col("treat") == "call").with_columns(rare=rare)
    study = {"time": "week", "control": "none"}
    with pytest.warns(UpliftWarning):
        both = log.uplift.monitor(outcome=["rare", "outcome"], **study)
    alone = log.uplift.monitor(**study)
    assert both.filter(outcome="outcome")["running"].equals(alone["running"])


def test_the_log_of_one_arm_for_everybody_may_lack_the_other_bound_arms():
    arm = pl.lit(pl.Series(np.random.default_rng(5).choice(["none", *COST], 3_000)))
    study = {"arms": [*COST], "score": {a: a for a in COST}, "control": "none", "value": 15}
    trial = people(3_000, 0).with_columns(
        treatment=arm, outcome=pl.col("u") < pl.when(arm == "call").then(0.8).otherwise(0.2)
    )
    rule = trial.uplift(**study).choose(cost=COST)
    assert rule.baseline == "call"
    assert rule.model is None
    log = trial.filter(pl.col("treatment") != "letter")
    expected = log.uplift.monitor(time="week", control="none", value=15, cost=COST["call"])
    found = log.uplift(**study).monitor(rule, time="week")
    np.testing.assert_allclose(found["estimate"], expected["estimate"])
