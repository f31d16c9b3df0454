"""Ordinary mistakes in a call: each gets the right number, a warning, or a short error."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.trials import assert_same
from uplift_frames import Totals, UpliftError, UpliftWarning
from uplift_frames.datasets import make_campaign

CAMPAIGN = make_campaign(n=2_000).with_row_index("id")
MODELS = {"score": ["score", "weak_score"]}
MONEY = {"value": 40, "cost": 1.5}


def refusal(method, **arguments):
    with pytest.raises(UpliftError) as caught:
        getattr(CAMPAIGN.uplift, method)(**arguments)
    assert len(str(caught.value)) < 400
    return str(caught.value)


@pytest.mark.either_client
def test_a_row_number_is_refused_as_a_fold(any_adapter):
    with pytest.raises(UpliftError, match=r"2,000 of 2,000 people are alone.*'id' \(fold\)"):
        any_adapter.qini(CAMPAIGN.cast({"id": pl.Int64}), fold="id")


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize("options", [{}, {"resolution": 64}, {"by": "segment"}])
def test_groups_are_refused_only_if_over_half_are_alone(options):
    def alone(people):
        return pl.when(pl.col("id") < people).then("id")

    assert len(CAMPAIGN.uplift.bins(2, within=alone(1_000), **options))
    assert "1,001 of 2,000" in refusal("bins", within=alone(1_001), **options)


@pytest.mark.usefixtures("quiet")
def test_people_alone_are_counted_through_totals():
    counts = CAMPAIGN.with_columns(n=pl.when(pl.col("id") < 1_500).then(1).otherwise(3))
    outcome = Totals("n", each="outcome")
    assert counts.uplift.qini(outcome=outcome, within="id")["n"].item() == 3_000
    with pytest.raises(UpliftError, match="1,500 of 2,997"):
        counts.head(-1).uplift.qini(outcome=outcome, within="id")


@pytest.mark.parametrize("lone", ["lapsed", "loyal", "new"])
def test_in_an_expression_only_the_group_of_lone_people_is_null(lone):
    fold = pl.when(segment=lone).then("id").otherwise(pl.col("id") % 2)
    df, qini = CAMPAIGN.with_columns(fold=fold), pl.col("score").uplift.qini(fold="fold")
    with pytest.warns(UpliftWarning, match="null") as said:
        found = dict(df.group_by("segment").agg(qini).rows())
    assert any("alone" in str(each.message) for each in said)
    others = df.filter(pl.col("segment") != lone).uplift.qini(fold="fold", by="segment")
    assert found.pop(lone) is None
    assert found == pytest.approx(dict(others.select("segment", "estimate").rows()))
    with pytest.warns(UpliftWarning, match="alone"):
        assert df.filter(segment=lone).select(qini).item() is None


def shuffled():
    return make_campaign(n=2_000, frame="pandas").sample(frac=1, random_state=0)


@pytest.mark.parametrize("kind", [pd.Series, pd.DataFrame])
@pytest.mark.parametrize("rows", [2_000, 900])
def test_a_callable_that_loses_the_index_is_refused(kind, rows):
    with pytest.raises(UpliftError, match=r"wrong rows.*return an array"):
        shuffled().head(rows).uplift.qini(score=lambda d: kind(d["score"].to_numpy()))


def test_values_that_are_meant_to_match_by_label_can_say_so():
    df = shuffled()
    found = df.uplift.qini(score=lambda d: d["score"].sort_index().reindex(d.index))
    pd.testing.assert_frame_equal(found, df.uplift.qini())


@pytest.mark.parametrize("index", ["segment", ["spend", "segment"]])
def test_a_column_in_the_index_gets_the_hint_of_reset_index(index):
    df = make_campaign(frame="pandas")
    rule = df.uplift.choose(by="segment", value=40, cost=1.5)
    for call in (
        lambda d: d.uplift.qini(by="segment"),
        rule.apply,
        lambda d: d.uplift.policy(rule),
    ):
        with pytest.raises(UpliftError, match=r"no column 'segment'.*reset_index"):
            call(df.set_index(index))
    with pytest.raises(UpliftError, match=r"no column 'region'(?!.*reset_index)"):
        df.set_index(index).uplift.qini(by="region")


@pytest.mark.parametrize(
    "score", [lambda d: d["score"].to_numpy(), lambda d: d["score"].sort_values()]
)
def test_an_array_or_a_series_with_its_labels_does_not_warn(score):
    pd.testing.assert_frame_equal(shuffled().uplift.qini(score=score), shuffled().uplift.qini())


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_a_callable_cannot_change_the_callers_frame():
    def meddle(d):
        d.loc[:, "outcome"] = 0
        del d["spend"]
        d["added"] = 1
        return d.pop("score")

    df = shuffled()
    found = df.uplift.qini(score={"a": meddle, "b": meddle})["estimate"]
    assert found.tolist() == 2 * df.uplift.qini()["estimate"].tolist()
    with pytest.raises(UpliftError, match="change to the frame's rows"):
        df.uplift.qini(score=lambda d: d.sort_values("score", inplace=True) or d["score"].values)
    pd.testing.assert_frame_equal(df, shuffled())


def test_arms_as_keys_of_the_scores_are_refused(adapter):
    arm = pl.when(treatment=0).then(pl.lit("none")).otherwise(pl.Series(["call", "mail"] * 1_000))
    df, arms = CAMPAIGN.with_columns(arm=arm), {"treatment": "arm", "control": "none"}
    scores = {"Call": "score", "mail": "weak_score"}
    with pytest.raises(UpliftError, match=r"labels of arms.*arms="):
        adapter.qini(df, score=scores, treated=["call", "mail"], **arms)
    adapter.qini(df, score=scores, treated="call", **arms)
    adapter.qini(df, score=scores | {"third": "id"}, treated=["call", "mail"], **arms)


@pytest.mark.parametrize("rows", [5, 2_000, 20_000])
@pytest.mark.parametrize("kind", [np.array, list])
@pytest.mark.parametrize(
    ("method", "role"),
    [("policy", "rule"), *(("qini", role) for role in ("score", "outcome", "by", "adjust"))],
)
def test_values_in_place_of_a_name_are_told_to_become_a_column(method, role, kind, rows):
    scores = np.random.default_rng(0).random(rows)
    for values in (scores, scores > 0.5):
        assert "add them to it as a column" in refusal(method, **{role: kind(values.tolist())})


@pytest.mark.parametrize(
    ("method", "name"),
    [
        *(("at_k", name) for name in ("strategy", "relative", "control", "level", "weight")),
        *(("qini", name) for name in ("normalize", "missing", "resolution", "treated")),
        ("summary", "k"),
        ("compare", "reference"),
    ],
)
def test_no_message_lists_a_long_argument(method, name):
    given = MODELS | ({"k": 0.2} if method == "at_k" else {})
    for long in (list(range(5_000)), np.arange(900) / 7, tuple(range(5_000)), "x" * 5_000):
        assert refusal(method, **given, **{name: long})


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("policy", {"assign": {"a": "treatment"}}, "assign= takes one column"),
        ("policy", {"assign": ["treatment", "outcome"]}, "one column"),
        ("qini", {"weight": {"a": "spend"}}, "weight= takes one column"),
        ("qini", {"adjust": {"a": "spend"}}, "a column or a list"),
        ("plan", MODELS | {"reference": pl.col("score"), "n": 100}, "name of one of the models"),
        ("compare", MODELS | {"reference": pl.col("score")}, "name of one of the models"),
        ("profit", {"value": 10**400}, "value is too large"),
        ("policy", {"threshold": 10**400}, "threshold is too large"),
        ("at_k", {"n": 10**400}, "n is too large"),
        ("cutoff", {"value": 1e160}, r"1e+60"),
        ("cutoff", {"value": 1e-200}, r"1e-60"),
        ("policy", {"value": 1, "cost": 1e160}, r"1e+60"),
        ("cutoff", MONEY | {"population": 1e200}, r"1e+60"),
        ("allocate", {"score": {1: "score"}, "cost": {1: 1e200}}, r"1e+60"),
        ("plan", {"effect": 1e-200}, r"1e-60"),
        ("profit", {"value": -40}, "lower_is_better=True"),
        ("report", {"value": -40}, "lower_is_better=True"),
        ("policy", {"value": -pl.col("spend")}, "lower_is_better=True"),
        ("at_k", {"k": 1, "score": "absent"}, "effect()"),
        ("at_k", {"k": 1, "score": None}, "effect()"),
        ("qini", {"propensity": 1.0}, "between 0 and 1"),
        ("qini", {"propensity": 50.0}, "propensity=0.5"),
        ("qini", {"propensity": 50}, "such as 0.5"),
        ("qini", {"propensity": np.nan}, "finite"),
    ],
)
def test_the_message_names_the_cause(method, arguments, message):
    assert message in refusal(method, **arguments)


def test_a_budget_may_be_as_large_as_any_float():
    assert_same(*(CAMPAIGN.uplift.cutoff(**MONEY, budget=ample) for ample in (1e300, 1e9)))


@pytest.mark.either_client
def test_a_number_as_the_propensity_is_that_column(any_adapter):
    df = CAMPAIGN.drop("id")
    expected = df.with_columns(p=0.5).uplift.at_k(0.3, propensity="p")
    assert_same(any_adapter.at_k(df, 0.3, propensity=0.5), expected)


def test_a_number_as_the_propensity_of_an_arm_or_in_an_expression():
    df, plan = CAMPAIGN.with_columns(p=0.5), {"score": {1: "score"}, "cost": {1: 1}, "budget": 500}
    assert_same(
        df.uplift.allocate(propensity={0: Decimal("0.5"), 1: np.float32(0.5)}, **plan),
        df.uplift.allocate(propensity={0: "p", 1: "p"}, **plan),
    )
    found = df.group_by("segment").agg(pl.col("score").uplift.qini(propensity=0.5)).sort("segment")
    expected = df.uplift.qini(propensity="p", by="segment")["estimate"]
    np.testing.assert_allclose(found["score"], expected)


@pytest.mark.parametrize("k", [0.2, 0.5, 0.7])
def test_no_plan_is_made_for_the_advantage_of_a_constant_score(k):
    ask = {"metric": "advantage", "k": k, "effect": 0.01}
    assert "is constant" in refusal("plan", score=pl.lit(1.0), **ask)
    assert "is constant" in refusal("plan", score=pl.col("id") % 2, within=pl.col("id") % 2, **ask)
    flat = pl.when(segment="new").then(1.0).otherwise("score")
    with pytest.warns(UpliftWarning, match="segment='new'.*is constant"):
        sizes = make_campaign().uplift.plan(score=flat, by="segment", **ask)["n"]
    assert sizes.is_null().to_list() == [False, False, True]


def test_a_constant_score_has_no_area_to_plan_for_but_serves_as_a_reference():
    scores = {"flat": pl.lit(1.0), "model": "score"}
    with pytest.warns(UpliftWarning, match="is constant"):
        flat, model = CAMPAIGN.uplift.plan(score=scores, effect=0.01)["n"]
    paired = CAMPAIGN.uplift.plan(score=scores, reference="flat", effect=0.01)["n"].item()
    assert flat is None
    assert paired == pytest.approx(model, rel=0.01)


def test_a_plan_from_sums_and_squares_is_that_of_their_people():
    df = CAMPAIGN.with_columns(n=1, squares=pl.col("spend") ** 2)
    ask, sums = {"k": 0.2, "effect": 2.0}, Totals("n", sum="spend", squares="squares")
    assert_same(*(df.uplift.plan("at_k", outcome=each, **ask) for each in (sums, "spend")))
    steady = df.with_columns(spend=pl.col("spend") + 50, squares=(pl.col("spend") + 50) ** 2)
    assert_same(*(steady.uplift.plan("at_k", outcome=each, **ask) for each in (sums, "spend")))
    # The areas take Wald's interval on rows too, so sums lose nothing.
    assert_same(*(df.uplift.plan(outcome=each, effect=0.5) for each in (sums, "spend")))


def test_the_stated_limits_are_themselves_accepted():
    unit = CAMPAIGN.uplift.cutoff(value=1, population=1)["estimate"].item()
    for size in (1e-60, 1e60):
        found = CAMPAIGN.uplift.cutoff(value=size, population=size)["estimate"].item()
        assert found / size**2 == pytest.approx(unit)
