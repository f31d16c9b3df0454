"""`strata`: each stratum's observed shares of the arms serve as propensities."""

import numpy as np
import polars as pl
import pytest

from tests.calls import calls
from tests.checks.nulls import claims, with_one_warning
from tests.trials import assert_same, simulate
from uplift_frames import Totals, UpliftError

EFFECT = 0.05


def trial(design, rows=20_000):
    """The chance of treatment and the baseline both depend on `stratum`."""
    rng = np.random.default_rng(0)
    score = rng.random(rows)
    stratum = (score * 3).astype(int) if design == "score bands" else rng.integers(3, size=rows)
    treatment = rng.random(rows) < np.array([0.15, 0.5, 0.8])[stratum]
    outcome = rng.random(rows) < 0.1 + 0.2 * stratum + EFFECT * treatment
    columns = {"score": score, "stratum": stratum, "treatment": treatment, "outcome": outcome}
    return pl.DataFrame(columns).with_columns(half=pl.int_range(rows) % 2, weight=0.5 + score)


def observed(*keys, arm=1, weight=None):
    weight = pl.lit(1.0) + pl.int_range(pl.len()) * 0 if weight is None else pl.col(weight)
    return (weight * (pl.col("treatment") == arm)).sum().over(keys) / weight.sum().over(keys)


@pytest.mark.either_client
@pytest.mark.parametrize("design", ["ramp-up", "score bands"])
def test_the_true_effect_is_recovered(any_adapter, design):
    frame = trial(design)
    means = frame.group_by("treatment").agg(pl.mean("outcome")).sort("treatment")["outcome"]
    assert means[1] - means[0] > 3 * EFFECT
    row = any_adapter.at_k(frame, 1, strata="stratum").row(0, named=True)
    assert row["conf_low"] < EFFECT < row["conf_high"] < 2 * EFFECT
    effect = (
        pl.col("outcome").filter("treatment").mean()
        - pl.col("outcome").filter(~pl.col("treatment")).mean()
    )
    within = frame.group_by("stratum").agg(effect * pl.len() / len(frame))
    assert row["estimate"] == pytest.approx(within["outcome"].sum())


@calls("strata")
@pytest.mark.usefixtures("quiet")
def test_strata_equal_their_observed_shares_as_propensity(eager, call):
    frame = pl.DataFrame(simulate(2_000, "weight"))
    if "propensity" in call.refuses:
        with pytest.raises(UpliftError, match="strata="):
            call(eager, frame, strata="channel")
        return
    study = {"weight": "weight"} | ({} if "by" in call.refuses else {"by": "group"})
    keys = ["channel", *["group"] * ("by" in study), *["week"] * (call.method == "monitor")]
    if call.method == "monitor":  # it reads only the selected
        frame = frame.filter(pl.col("score") >= 0.1)
    if call.method == "across":  # each of its groups is a segment
        keys = [*keys, "week"]
        study["columns"] = "week"
    frame = frame.with_columns(share=observed(*keys, weight="weight"))
    found = call(eager, frame, strata="channel", **study)
    if call.method == "check":  # observed shares cannot test the sample ratio, and it says so
        found = found.filter(pl.col("check") != "sample_ratio")
    assert_same(found, call(eager, frame, propensity="share", **study), 1e-6)


def test_each_of_several_arms_has_its_own_share(eager):
    frame = trial("ramp-up", 6_000)
    second = pl.int_range(pl.len()) // 2 % (2 + pl.col("stratum")) == 0
    frame = frame.with_columns(treatment=pl.col("treatment") * (1 + second), other="weight")
    frame = frame.with_columns(**{f"p{arm}": observed("stratum", arm=arm) for arm in range(3)})
    frame = frame.with_columns(given=(pl.col("score") * 3).cast(pl.Int64))
    for method, options in (
        ("policy", {"assign": "given"}),
        ("allocate", {"score": {1: "score", 2: "other"}, "cost": {1: 1, 2: 2}, "points": 3}),
    ):
        given = eager.run(method, frame, propensity={a: f"p{a}" for a in range(3)}, **options)
        assert_same(eager.run(method, frame, strata="stratum", **options), given)


def test_totals_expressions_and_lists_of_columns_agree(eager):
    frame = trial("ramp-up", 6_000).with_columns(pl.col("score").round(1))
    strata = {"strata": ["stratum", "half"]}
    people = eager.at_k(frame, 0.3, **strata)
    totals = frame.group_by(pl.exclude("weight")).len()
    assert_same(eager.at_k(totals, 0.3, outcome=Totals("len", each="outcome"), **strata), people)
    found = frame.select(pl.col("score").uplift.at_k(0.3, **strata)).item()
    assert found == pytest.approx(people["estimate"].item())


@pytest.mark.parametrize("biased", ["null", "keep"])
def test_a_stratum_that_lacks_an_arm_is_refused_or_nulls_its_segment(eager, biased):
    everyone = (pl.col("stratum") == 2) & (pl.col("half") == 1)
    frame = trial("ramp-up", 6_000).with_columns(pl.col("treatment") | everyone)
    study, named = {"strata": "stratum", "biased": biased}, "stratum=2 has no controls"
    with pytest.raises(UpliftError, match=named):
        eager.qini(frame.filter(half=1), **study)
    for ask, key, split in (
        (eager.qini, "half", {"by": "half"}),
        (eager.policy, "half", {"by": "half", "threshold": 0.5}),
        (eager.monitor, "period", {"time": "half"}),
    ):
        table = with_one_warning(ask, frame, match=f"half=1.*{named}", **split, **study)
        lacking = table.filter(pl.col(key) == 1).drop(key)
        assert "estimate" not in claims(lacking)
        assert "estimate" in claims(table.filter(pl.col(key) == 0))


def test_strata_that_miss_what_set_the_chances_are_caught(eager):
    bands, waves = trial("score bands"), trial("ramp-up")
    for ask, frame, options in (
        (eager.qini, bands, {}),
        (eager.qini, waves, {"within": "stratum"}),
        (eager.policy, waves, {"rule": pl.col("stratum") == 2}),
    ):
        table = with_one_warning(ask, frame, strata="half", match="people's strata", **options)
        assert not claims(table)


def test_the_number_of_strata_is_limited(eager, monkeypatch):
    frame = trial("ramp-up", 2_000)
    monkeypatch.setattr("uplift_frames._trial.strata.MOST_STRATA", 6)
    assert eager.qini(frame, strata="stratum", by="half")["estimate"].null_count() == 0
    monkeypatch.setattr("uplift_frames._trial.strata.MOST_STRATA", 5)
    with pytest.raises(UpliftError, match=r"up to 5 strata.*'stratum'.*propensity="):
        eager.qini(frame, strata="stratum", by="half")


def test_strata_and_propensity_do_not_go_together(eager):
    with pytest.raises(UpliftError, match="pass one of them"):
        eager.qini(trial("ramp-up", 100), strata="stratum", propensity=0.5)
