"""`policy(rule)` gives the numbers of the column that `apply` adds, and guards along its score."""

import math
from itertools import cycle

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.conftest import LOCAL, Adapter
from tests.rules.cases import ALL, NONE, at, by_profit, expected, of_arms, segmented, top
from uplift_frames import Rule, Totals, UpliftError, UpliftWarning

MONEY = {"value": 9, "cost": 0.3}
BY_REGION = segmented(["region"], {"a": at(0.6), "b": at(0.3, "other"), "c": ALL, "d": NONE})
FORMS = {
    "threshold": Rule("score", threshold=0.6),
    "everybody": Rule("absent", threshold=-math.inf),
    "share": Rule("score", share=0.3),
    "segments": BY_REGION,
    "shares": segmented(["week"], {0: top(0.3), 1: top(0.5, "other")}, within=["region"]),
    "lowest": Rule("score", threshold=0.4, lower_is_better=True),
    "lowest share by profit": segmented(
        [], {(): by_profit(top(0.3), 9, "price")}, within=["week"], lower_is_better=True
    ),
}
ARMS = of_arms(0.3, ("mail", "score", 1), ("call", "other", "price"))


def trial(rows=4_000, chance=lambda columns: 0.5):
    random = np.random.default_rng(0)
    columns = {
        "score": random.random(rows).round(2),
        "other": random.random(rows),
        "region": random.choice(list("abcd"), rows),
        "week": random.integers(2, size=rows),
        "price": random.uniform(1, 3, rows),
        "count": random.integers(1, 4, size=rows),
    }
    columns["chance"] = chance(columns) + np.zeros(rows)
    columns["treatment"] = (random.random(rows) < columns["chance"]).astype(int)
    columns["outcome"] = (random.random(rows) < 0.3 + 0.2 * columns["treatment"]).astype(int)
    return pl.DataFrame(columns)


def test_an_unknown_key_is_named_with_its_column(adapter):
    data = trial(400).with_columns(pl.col("region").replace("a", "A"))
    with pytest.raises(UpliftError, match=r"column 'region' was not in its trial: 'A'\. Its keys"):
        adapter.policy(data, rule=BY_REGION)


def test_a_capped_rule_can_be_tested(eager):
    data = trial()
    rule = Rule("other", share=1).for_audience(data, n=1_000)
    column = eager.policy(rule.apply(data), rule="treat", **MONEY)
    assert estimates(eager.policy(data, rule=rule, **MONEY)) == pytest.approx(estimates(column))


def estimates(table):
    return dict(table.select("term", "estimate").iter_rows())


def null_terms(table):
    return {term for term, estimate in estimates(table).items() if estimate is None}


@pytest.mark.parametrize(("name", "kind"), list(zip(FORMS, cycle(LOCAL))))
def test_a_rule_has_the_numbers_of_its_column(name, kind):
    data, rule, adapter = trial(), FORMS[name], Adapter(kind)
    study = {"by": "week", "lower_is_better": "lowest" in name}  # which only a rule remembers
    by_column = adapter.policy(rule.apply(data, "rule"), "rule", **study, **MONEY)
    assert_frame_equal(adapter.policy(data, rule, by="week", **MONEY), by_column)


@pytest.mark.either_client
@pytest.mark.parametrize("name", ["shares"])
def test_on_spark_too(spark_adapter, name):
    data = trial(1_000)
    assert_frame_equal(spark_adapter.policy(data, FORMS[name]), data.uplift.policy(FORMS[name]))


def test_rules_go_in_a_dict_and_as_the_reference(eager):
    data, rules = trial(), {"x": FORMS["share"], "y": BY_REGION}
    columns = data.pipe(rules["x"].apply, "x").pipe(rules["y"].apply, "y")
    columns = FORMS["threshold"].apply(columns, "old")
    found = eager.policy(columns, rules | {"z": "old"}, reference=FORMS["threshold"])
    assert_frame_equal(
        found, eager.policy(columns, {"x": "x", "y": "y", "z": "old"}, reference="old")
    )
    with pytest.raises(UpliftError, match="Name each in a dict"):
        eager.policy(data, list(rules.values()))
    with pytest.raises(UpliftError, match="score= takes a column, not a Rule"):
        eager.qini(data, score=BY_REGION)


def test_a_rule_of_arms_acts_as_assign(adapter):
    arm = np.random.default_rng(1).choice(["none", "mail", "call"], 4_000)
    data, other = trial().with_columns(treatment=arm), of_arms(0.5, ("mail", "other", 1))
    options = {"value": 9, "cost": {"mail": 1, "call": "price"}}
    columns = other.apply(ARMS.apply(data, "rule"), "old")
    by_column = adapter.policy(columns, assign="rule", reference="old", **options)
    assert_frame_equal(adapter.policy(data, ARMS, reference=other, **options), by_column)
    assert_frame_equal(adapter.policy(columns, assign=ARMS, reference="old", **options), by_column)
    assert_frame_equal(
        adapter.policy(data, ARMS), adapter.policy(columns, assign="rule", control="none")
    )


@pytest.mark.parametrize(
    "arguments",
    [
        {"rule": ARMS, "reference": BY_REGION},
        {"rule": "column", "reference": ARMS},
        {"threshold": 0.1, "reference": ARMS},
        {"rule": {"x": ARMS, "y": BY_REGION}},
        {"assign": BY_REGION},
    ],
    ids=range(5),
)
def test_a_rule_of_arms_is_set_only_against_its_kind(eager, arguments):
    with pytest.raises(UpliftError, match="only with another"):
        eager.policy(trial(100), **arguments)


def test_rows_with_no_answer_are_missing_values(eager):
    data = trial().with_columns(pl.col("region").replace("d", "e"))
    with pytest.raises(UpliftError, match="column 'region' was not in its trial: 'e'"):
        eager.policy(data, BY_REGION)
    known = eager.policy(data.filter(pl.col("region") != "e"), BY_REGION)
    assert_frame_equal(eager.policy(data, BY_REGION, missing="drop"), known)


def test_a_share_is_of_the_whole_frame_before_rows_are_left_out(eager):
    data = trial().with_columns(outcome=pl.when(pl.col("score") < 0.9).then("outcome"))
    by_column = eager.policy(FORMS["share"].apply(data, "rule"), "rule", missing="drop")
    assert_frame_equal(eager.policy(data, FORMS["share"], missing="drop"), by_column)


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize("resolution", [None, 8])
@pytest.mark.parametrize("name", ["share", "shares"])
def test_a_share_counts_weights_and_the_people_of_totals(eager, name, resolution):
    """High scores stand for more people, so that counting rows would select others."""
    count = pl.col("count") + 9 * (pl.col("score") > 0.8)
    score = (pl.col("score") - 0.5).replace({0.5: math.inf, -0.5: -math.inf})
    data = trial(150).with_columns(count=count, weight=count / 10, score=score)
    data = pl.concat([data, data.with_columns(treatment=1 - pl.col("treatment"))])
    data = data.with_columns(rule=pl.Series(expected(FORMS[name], data, data["count"])))
    assert (data["rule"] != FORMS[name].apply(data)["treat"]).any()
    for people in ({"weight": "weight"}, {"outcome": Totals("count", each="outcome")}):
        found = eager.policy(data, FORMS[name], resolution=resolution, **people)
        assert_frame_equal(found, eager.policy(data, "rule", **people))


def test_plot_draws_a_rule():
    axes = trial().uplift.plot("policy", rule={"chosen": BY_REGION, "top": FORMS["share"]})
    assert [label.get_text() for label in axes.get_xticklabels()] == ["chosen", "top"]
    plt.close(axes.figure)


def log_of(rule, data):
    """Only the selected could be treated."""
    return rule.apply(data).with_columns(treatment=pl.col("treatment") * pl.col("treat"))


@pytest.mark.parametrize("name", ["threshold", "segments", "shares"])
def test_a_deployment_s_log_keeps_the_rule_s_own_terms(eager, name):
    log = log_of(FORMS[name], trial())
    with pytest.warns(UpliftWarning, match="do not overlap") as caught:
        found = eager.policy(log, FORMS[name], **MONEY)
    assert null_terms(found) == {"vs_everybody", "vs_random"}
    assert len(caught) == 1
    alone = estimates(eager.policy(log.filter("treat"), **MONEY))
    assert estimates(found)["profit"] == pytest.approx(alone["profit"])


def in_b(columns, low, high):
    return (columns["region"] == "b") & (low <= columns["other"]) & (columns["other"] < high)


@pytest.mark.parametrize("resolution", [None, 64])
def test_a_gap_among_the_selected_of_one_segment_nulls_what_needs_them(eager, resolution):
    data = trial(8_000, lambda c: np.where(in_b(c, 0.8, 1) & (c["week"] == 1), 1.0, 0.5))
    with pytest.warns(UpliftWarning, match="overlap.*week=1.*region='b', there are no controls"):
        found = eager.policy(data, BY_REGION, by="week", resolution=resolution)
    assert null_terms(found.filter(week=0)) == set()
    assert null_terms(found.filter(week=1)) == set(found["term"]) - {"share", "vs_everybody"}


def test_a_gap_that_only_the_reference_reaches_nulls_the_comparisons(eager):
    data = trial(8_000, lambda c: np.where(in_b(c, 0.0, 0.2), 0.0, 0.5))
    shallow, deep = (
        segmented(["region"], dict.fromkeys("abcd", at(t, "other"))) for t in (0.5, 0.1)
    )
    for reference, more in ((shallow, set()), (deep, {"vs_reference"})):
        with pytest.warns(UpliftWarning, match="do not overlap"):
            found = eager.policy(data, BY_REGION, reference=reference)
        assert null_terms(found) == {"vs_everybody", "vs_random"} | more


def test_drift_is_seen_inside_one_segment_and_along_the_reference(eager):
    data = trial(8_000, lambda c: np.where(c["region"] == "b", 0.2 + 0.6 * c["other"], 0.5))
    for arguments in ({"rule": BY_REGION}, {"rule": FORMS["everybody"], "reference": BY_REGION}):
        with pytest.warns(UpliftWarning, match="varies with the score.*segment region='b'"):
            assert "incremental" in null_terms(eager.policy(data, **arguments))
    eager.policy(data, BY_REGION, propensity="chance")


@pytest.mark.parametrize(
    "design", [{}, {"cluster": pl.int_range(pl.len())}], ids=["rows", "clusters"]
)
def test_unequal_holdouts_between_segments_are_seen_where_a_column_hides_them(eager, design):
    data = trial(chance=lambda c: np.where(np.isin(c["region"], ["a", "b"]), 0.3, 0.7))
    rule = segmented(["region"], dict.fromkeys("abcd", at(0.5)))
    eager.policy(rule.apply(data), "treat", **design)
    with pytest.warns(UpliftWarning, match="differs between groups.*region='a'.*or by="):
        eager.policy(data, rule, **design)
    eager.policy(data, rule, by="region", **design)
    eager.policy(data, rule, propensity="chance", **design)


def test_monitor_leaves_out_the_period_in_which_the_segments_differ(eager):
    data = trial(chance=lambda c: np.where((c["region"] == "c") & (c["week"] == 1), 0.9, 0.5))
    with pytest.warns(UpliftWarning, match="differs between groups.*week=1.* region="):
        found = eager.monitor(data, BY_REGION, time="week")
    assert found["running"].to_list() == pytest.approx([found["estimate"][0]] * 2)
