"""`lower_is_better`: a churn trial gives the numbers of its mirror image as retention."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.calls import calls, designs
from tests.trials import assert_same, design_of, simulate
from uplift_frames import Effects, Ratio, Rule, Totals, UpliftError, UpliftWarning

BOUNDS = ["estimate", "std_error", "conf_low", "conf_high"]


def as_churn(data, *, binary=True):
    flipped = {name: -data[name] for name in ("score", "other")}
    return data | flipped | {"outcome": int(binary) - data["outcome"]}


def on_the_scale_of_churn(table, call, binary):
    turned = {name: int(binary) - pl.col(name) for name in ("mean_treated", "mean_control")}
    turned |= {"score_min": -pl.col("score_max"), "score_max": -pl.col("score_min")}
    if not isinstance(call.options.get("cost"), dict):  # with arms, the threshold is a price
        turned["threshold"] = -pl.col("threshold")
    return table.with_columns(**{name: each for name, each in turned.items() if name in table})


@calls("churn")
@pytest.mark.usefixtures("quiet")
@pytest.mark.either_client
@pytest.mark.in_turn("any_adapter", "binary")
@pytest.mark.parametrize("binary", [True, False])
def test_every_method_gives_the_mirror_images_numbers(any_adapter, eager, call, binary):
    data = simulate(900, binary=binary)
    expected = on_the_scale_of_churn(call(eager, data), call, binary)
    if "threshold" in call.options:
        call = replace(call, options=call.options | {"threshold": -call.options["threshold"]})
    if "rule" in call.options:
        rule = Rule("score", threshold=-call.options["rule"].threshold, lower_is_better=True)
        call = replace(call, options=call.options | {"rule": rule})
    found = call(any_adapter, as_churn(data, binary=binary), lower_is_better=True)
    if call.method == "policy":  # a relative effect has another base
        found, expected = (each.filter(pl.col("term") != "lift") for each in (found, expected))
    assert_same(
        found.select(pl.exclude("detail")), expected.select(pl.exclude("detail")), 1e-7, 1e-7
    )


@designs()
def test_a_relative_effect_is_the_share_of_churn_that_is_avoided(design):
    data = as_churn(simulate(900, *design))
    frame, study = pl.DataFrame(data), design_of(data)
    lowest = frame.uplift.at_k(0.5, score=-pl.col("score"), relative=True, **study).row(
        0, named=True
    )
    top = frame.uplift.at_k(0.5, relative=True, lower_is_better=True, **study).row(0, named=True)
    assert top["estimate"] == pytest.approx(1 - top["mean_treated"] / top["mean_control"])
    assert (top["conf_low"], top["conf_high"]) == pytest.approx(
        (-lowest["conf_high"], -lowest["conf_low"])
    )
    assert top["advantage_low"] == pytest.approx(-lowest["advantage_high"])
    everyone = frame.uplift.effect(relative=True, lower_is_better=True, **study)
    lift = frame.uplift.policy(lower_is_better=True, **study).filter(term="lift")
    assert everyone["estimate"].item() > 0
    assert_same(lift[BOUNDS], everyone[BOUNDS])


def test_perfect_uses_one_less_the_outcome():
    data = simulate()
    found = pl.DataFrame(as_churn(data)).uplift.qini(normalize="perfect", lower_is_better=True)
    assert_same(found, pl.DataFrame(data).uplift.qini(normalize="perfect"))


def test_the_outcome_keeps_its_kind():
    people = pl.DataFrame(as_churn(simulate(900, ties=True)))
    expected = people.uplift.at_k(0.5, lower_is_better=True)
    totals = people.group_by("score", "treatment").agg(n=pl.len(), left=pl.sum("outcome"))
    assert_same(
        totals.uplift.at_k(0.5, outcome=Totals("n", successes="left"), lower_is_better=True),
        expected,
    )
    for outcome in (Ratio("outcome", "cost"), Effects("covariate")):
        up, down = (people.uplift.effect(outcome=outcome, lower_is_better=b) for b in (False, True))
        assert down["estimate", "conf_low"].row(0) == pytest.approx(
            (-up["estimate"].item(), -up["conf_high"].item())
        )
        assert_same(down["mean_treated", "mean_control"], up["mean_treated", "mean_control"])


def test_a_rule_remembers_its_direction_and_is_not_contradicted():
    frame = pl.DataFrame(as_churn(simulate()))
    rule = Rule("score", threshold=-0.5, lower_is_better=True)
    told = frame.uplift.policy(threshold=-0.5, lower_is_better=True)
    assert_same(frame.uplift.policy(rule)[BOUNDS], told[BOUNDS])
    with pytest.raises(UpliftError, match=r"made with lower_is_better=True.*the same direction"):
        frame.uplift.policy(rule, lower_is_better=False)
    with pytest.raises(UpliftError, match="made with lower_is_better=False"):
        frame.uplift(lower_is_better=True).monitor(Rule("score", threshold=-0.5), time="week")


def test_a_warning_gives_scores_on_the_users_scale():
    data = as_churn(simulate(4_000))
    data["treatment"] = data["treatment"] * (data["score"] < -0.5)
    with pytest.warns(UpliftWarning, match=r"scores from -0\.\d+ to -0\.000"):
        pl.DataFrame(data).uplift.qini(lower_is_better=True)


def test_integer_scores_that_a_float_cannot_hold_are_refused():
    data = simulate() | {"score": 2**53 + np.arange(600)}
    with pytest.raises(UpliftError, match="too large to negate"):
        pl.DataFrame(data).uplift.qini(lower_is_better=True)


@pytest.mark.parametrize(
    "options",
    [
        {"cost": 1.8},
        {"cost": 1.8, "by": "channel"},
        {"cost": 1.8, "fold": "week"},
        {"cost": "cost", "value": 5, "rank_by": "profit"},
        {"score": {1: "score"}, "cost": {1: 1.8}},
    ],
    ids=["threshold", "by", "fold", "profit", "arms"],
)
def test_the_rule_selects_the_same_people_also_after_saving_and_in_sql(options, tmp_path):
    import duckdb

    data, options = simulate(6_000), {"value": 9} | options
    retention, churn = pl.DataFrame(data), pl.DataFrame(as_churn(data))
    expected = retention.uplift.choose(**options).apply(retention)["treat"]
    assert 0.1 < expected.mean() < 0.9
    churn.uplift.choose(lower_is_better=True, **options).save(tmp_path / "rule.json")
    rule = Rule.load(tmp_path / "rule.json")
    assert rule.apply(churn)["treat"].equals(expected)
    numbered = churn.with_row_index()
    found = (
        duckdb.connect()
        .register("churn", numbered)
        .sql(f"SELECT {rule.sql()} FROM churn ORDER BY index")
    )
    assert [answer for (answer,) in found.fetchall()] == expected.to_list()
    with pytest.warns(UpliftWarning, match="rows that it was chosen on"):
        churn.uplift.policy(rule)


@pytest.mark.parametrize("design", [{}, {"weight": "cost"}, {"adjust": "covariate"}])
@pytest.mark.parametrize("rate", [0.004, 0.2])
def test_a_column_of_values_prices_what_was_lost_and_not_what_was_kept(design, rate):
    """Avoiding a loss mirrors causing a gain, so swapping the arms gives the same profit."""
    data, random = simulate(3_000), np.random.default_rng(0)
    frame = pl.DataFrame(data).with_columns(
        outcome=random.random(3_000) < rate, worth=random.lognormal(3, 1, 3_000)
    )
    swapped = frame.with_columns(treatment=1 - pl.col("treatment"))
    expected = swapped.uplift.policy(value="worth", **design).filter(term="profit")[BOUNDS]
    for value in ("worth", pl.col("worth") * pl.col("outcome")):
        found = frame.uplift.policy(value=value, lower_is_better=True, **design)
        assert_same(found.filter(term="profit")[BOUNDS], expected)


@pytest.mark.parametrize(("rate", "is_enough"), [(0.008, False), (0.1, True)])
@pytest.mark.usefixtures("quiet")
def test_a_verdict_and_a_band_need_enough_people_who_left(rate, is_enough):
    """Those who stayed are many, but they say no more than the non-responders of a rare outcome."""
    data, random = simulate(1_500), np.random.default_rng(0)
    left = random.random(1_500) < rate * np.where(data["treatment"], 0.4, 1)
    churn = pl.DataFrame(data | {"outcome": left}).uplift(lower_is_better=True)
    assert (churn.cutoff(value=100, cost=0.01)["conf_low"].item() is not None) == is_enough
    band = churn.curve(points=5, band="simultaneous")
    assert (band["conf_low"][-1] is not None) == is_enough
