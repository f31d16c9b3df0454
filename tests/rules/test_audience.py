"""`for_audience` keeps the share and never exceeds a cap; `apply` notices another scale."""

import json
import math
from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from tests.rules.cases import (
    ALL,
    NONE,
    ODD,
    RULES,
    SCORES,
    at,
    by_profit,
    frame,
    of_arms,
    segmented,
    top,
)
from tests.rules.test_apply import in_duckdb, native
from uplift_frames import Rule, UpliftError
from uplift_frames._rules.forms import Allocation, Record, rows_of
from uplift_frames.datasets import make_campaign

ROWS = 600
RANDOM = np.random.default_rng(0)
PEOPLE = pl.DataFrame(
    {
        "id": range(ROWS),
        "score": RANDOM.normal(size=ROWS),
        "other": RANDOM.normal(size=ROWS),
        "worth": RANDOM.lognormal(size=ROWS),
        "cost": RANDOM.choice([0.5, 1.0, 3.0], ROWS),
        "region": RANDOM.choice(["a", "b", "c"], ROWS),
        "week": RANDOM.integers(4, size=ROWS),
    }
)
RESCALED = PEOPLE.with_columns(pl.col("score", "other").exp() * 100 + 5)


def spent(rule, table):
    rows = rule.apply(table.lazy()).collect().to_dicts()
    costs = {arm.label: arm.cost for arm in getattr(rule._form, "arms", ())} | {True: "cost"}
    paid = [(row, costs.get(row["treat"], 0)) for row in rows]
    return math.fsum(row.get(cost, cost) for row, cost in paid)


def treated(rule, table):
    answers = rule.apply(table.lazy()).collect()["treat"]
    return answers if answers.dtype == pl.Boolean else answers != rule._form.control


def chosen(rule, **more):
    """The rule, with the record that it would have if it had been chosen on `PEOPLE`."""
    form, rows = rule._form, rows_of(rule._form)
    for row in rows:
        own = PEOPLE.filter(region=row["region"]) if "region" in row else PEOPLE
        n = treated(rule, own).sum()
        row |= {"share": n / len(own), "n": n, "total_cost": spent(rule, own), "estimate": 2.0 * n}
    n, cost = sum(row["n"] for row in rows), None if isinstance(form, Allocation) else "cost"
    expected = {"share": n / ROWS, "profit": 2.0 * n, "profit_low": n, "profit_high": 3.0 * n}
    record = Record(
        value=40, cost=cost, level=0.95, people=ROWS, pays=True, segments=rows, **expected
    )
    return Rule._chosen(form, replace(record, **more))


FORMS = {
    "threshold": Rule("score", threshold=0.3),
    "share": Rule("score", share=0.37),
    "by": segmented(["region"], {"a": at(0.1), "b": at(-0.5, "other"), "c": NONE}),
    "by with everybody": segmented(["region"], {"a": at(0.1), "b": ALL, "c": at(1.0)}),
    "within": segmented([], {(): top(0.3)}, ["week"]),
    "by and within": segmented(["region"], {"a": top(0.2), "b": top(0.7), "c": ALL}, ["week"]),
    "lowest": Rule("score", threshold=-0.4, lower_is_better=True),
    "lowest within": segmented([], {(): top(0.3)}, ["week"], lower_is_better=True),
    "by profit": segmented([], {(): by_profit(at(0.2), "worth", "cost")}),
    "arms": of_arms(0.4, ("a", "score", 1.0), ("b", "other", "cost")),
    "lowest arms": of_arms(0.4, ("a", "score", 1.0), ("b", "other", 2.0), lower_is_better=True),
}
FORMS = {name: chosen(rule) for name, rule in FORMS.items()}
ARMS = ["arms", "lowest arms"]


@pytest.mark.parametrize("name", [name for name in FORMS if name not in (*ARMS, "by profit")])
def test_the_same_people_are_treated_after_an_increasing_transformation(adapter, name):
    rule = FORMS[name]
    new = rule.for_audience(native(adapter, RESCALED))
    assert new.apply(RESCALED)["treat"].equals(treated(rule, PEOPLE))
    assert new.apply(RESCALED[:1])["treat"][0] == treated(rule, PEOPLE)[0]
    assert None not in [row["threshold"] for row in new.segments]
    assert (new.share, new.profit) == pytest.approx((rule.share, rule.profit))


def test_a_ranking_by_profit_keeps_its_share():
    rule = FORMS["by profit"]
    assert treated(rule.for_audience(RESCALED), RESCALED).mean() == rule.share


@pytest.mark.parametrize("name", ARMS)
def test_a_rule_of_arms_keeps_its_cost_per_person(adapter, name):
    rule, larger = FORMS[name], pl.concat([PEOPLE] * 2).with_columns(pl.col("score", "other") * 50)
    new = rule.for_audience(native(adapter, larger))
    assert new.apply(larger)["treat"].to_list() == rule.apply(PEOPLE)["treat"].to_list() * 2
    assert new.profit == 2 * rule.profit
    bent = PEOPLE.with_columns(pl.col("score", "other") ** 3)
    assert spent(rule.for_audience(bent), bent) == pytest.approx(spent(rule, PEOPLE), abs=1.5)


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("digits", [0, 9], ids=["ties", "no ties"])
def test_a_cap_is_filled_and_never_exceeded(name, digits):
    rule, table = FORMS[name], PEOPLE.with_columns(pl.col("score", "other").round(digits))
    for cap in (0, 77):
        by_count, by_cost = rule.for_audience(table, n=cap), rule.for_audience(table, budget=cap)
        assert (cap if digits else 0) <= treated(by_count, table).sum() <= cap
        assert (cap - 3 if digits else 0) <= spent(by_cost, table) <= cap
        assert by_count.share == treated(by_count, table).mean()
        assert (by_count.profit, by_cost.pays) == (None, None)
    assert in_duckdb(by_cost, table) == by_cost.apply(table)["treat"].to_list()


def test_all_segments_shrink_by_one_factor():
    rule = FORMS["by with everybody"]
    before = np.array([row["n"] for row in rule.segments])
    capped = rule.for_audience(PEOPLE, n=before.sum() // 2).apply(PEOPLE)
    after = capped.group_by("region").agg(pl.col("treat").sum()).sort("region")["treat"]
    assert after.to_numpy() == pytest.approx(before / 2, abs=1)


def test_a_cap_that_does_not_bind_changes_nothing():
    rule = FORMS["by"]
    assert rule.for_audience(PEOPLE, n=ROWS) == rule.for_audience(PEOPLE)
    assert rule.for_audience(PEOPLE, budget=1e6).profit == rule.profit


def test_a_budget_counts_a_fixed_cost_exactly_and_an_incurred_one_by_its_mean():
    everyone = Rule("score", share=1)
    fixed = chosen(everyone, cost=0.1).for_audience(PEOPLE, budget=30)
    assert treated(fixed, PEOPLE).sum() == 300
    incurred = chosen(everyone, cost=0.1, incurred="coupon").for_audience(PEOPLE, budget=30)
    assert treated(incurred, PEOPLE).sum() == 30 // PEOPLE["cost"].mean()


@pytest.mark.parametrize("name", [name for name, rule in RULES.items() if rule._form.scores])
def test_a_rule_by_hand_keeps_its_people_and_its_caps_on_awkward_rows(name):
    rule, table = RULES[name], frame()
    # No threshold parts 0.04 from its Float32 twin, so a cut between them leaves out a tie.
    table = table.filter(~pl.any_horizontal(pl.col("score", ODD).eq_missing(SCORES[1])))
    before, after = (each.apply(table)["treat"] for each in (rule, rule.for_audience(table)))
    assert after.filter(before.is_not_null()).equals(before.drop_nulls())
    if "arm" not in name:
        cap = before.sum() // 2
        assert treated(rule.for_audience(table, n=cap), table).sum() <= cap


def test_only_the_rows_that_the_rule_answers_are_counted():
    strangers = PEOPLE.with_columns(region=pl.lit("new"), score=99.0)
    unscored = PEOPLE.filter(region="a").with_columns(score=math.nan)
    table = pl.concat([PEOPLE, strangers, unscored])
    new = FORMS["by"].for_audience(table)
    assert new == FORMS["by"].for_audience(PEOPLE)
    assert new.apply(table)["treat"].null_count() == len(table) - ROWS


def test_no_profit_is_promised_where_ties_or_the_mix_of_segments_change_who_is_treated():
    assert FORMS["threshold"].for_audience(PEOPLE.with_columns(score=1.0)).profit is None
    for others, is_kept in ((140, True), (160, False)):  # 19% and 21% fewer treated per person
        table = pl.concat([PEOPLE, PEOPLE[:others].with_columns(region=pl.lit("c"))])
        assert (FORMS["by"].for_audience(table).profit is not None) == is_kept


def test_a_report_quotes_no_promise_for_a_rule_that_was_made_by_hand():
    trial = make_campaign(2_000)
    rule = Rule("score", share=0.3).for_audience(trial)
    report = trial.uplift.report(rule=rule, value=40, cost=1.5)
    assert report.rule is rule
    assert "chosen with" not in str(report)


def test_a_rule_that_reads_no_score_is_unchanged():
    assert RULES["one arm"].for_audience(PEOPLE) == RULES["one arm"]


@pytest.mark.parametrize(
    ("rule", "table", "caps", "message"),
    [
        (RULES["everybody"], PEOPLE, {"n": 5}, "reads no score"),
        (RULES["share"], PEOPLE, {"budget": 5}, "knows its cost"),
        (RULES["share"], PEOPLE, {"n": 0.5}, "must be whole"),
        (RULES["share"], PEOPLE, {"n": -1}, "at least 0"),
        (RULES["share"], PEOPLE.clear(), {}, "no answer for any row"),
        (FORMS["share"], PEOPLE.drop("cost"), {"budget": 5}, "no column 'cost'"),
        (FORMS["share"], PEOPLE.with_columns(cost=-1.0), {"budget": 5}, "'cost' is missing, neg"),
        (of_arms(1, ("a", "score", 0)), PEOPLE, {"n": 5}, "an arm that costs nothing"),
        (FORMS["within"], pl.DataFrame({"week": range(1_001), "score": 1}), {}, "1,001 groups"),
    ],
    ids=range(9),
)
def test_what_cannot_be_done_is_refused_with_the_cause(rule, table, caps, message):
    with pytest.raises(UpliftError, match=message):
        rule.for_audience(table, **caps)


@pytest.mark.either_client
def test_spark_gives_the_same_rule(spark_adapter):
    rule = FORMS["by and within"]
    on_spark = rule.for_audience(spark_adapter.frame(RESCALED), budget=90)
    assert on_spark == rule.for_audience(RESCALED, budget=90)


@pytest.mark.parametrize("name", ["threshold", "by", "lowest", "by profit", *ARMS])
def test_apply_refuses_scores_beyond_the_treated_end(name):
    rule, shift = FORMS[name].for_audience(PEOPLE), -1e3 if "lowest" in name else 1e3
    moved = PEOPLE.with_columns(pl.col("score", "other") + shift)
    for table in (moved, moved.to_pandas()):
        with pytest.raises(UpliftError, match=r"column 'score'.*for_audience"):
            rule.apply(table)
    assert treated(rule, moved).any()  # a lazy frame is not read
    away = rule.apply(PEOPLE.with_columns(pl.col("score", "other") - shift))
    assert away["treat"].n_unique() == 1


def test_the_check_of_scale_needs_200_rows_and_most_scores():
    rule = Rule("score", share=0.5).for_audience(pl.DataFrame({"score": [0.0, 1.0]}))

    def audience(beyond, inside):
        return pl.DataFrame({"score": [1.5] * beyond + [1.0] * inside})

    assert rule.apply(audience(199, 0))["treat"].all()
    assert rule.apply(audience(100, 100))["treat"].all()
    with pytest.raises(UpliftError, match="101 of 200 scores"):
        rule.apply(audience(101, 99))
    share = chosen(Rule("score", share=0.5), score_range=[(0.0, 1.0)])
    assert share.apply(RESCALED)["treat"].sum() == ROWS / 2


def test_an_edited_threshold_is_kept_and_not_checked(tmp_path):
    FORMS["threshold"].for_audience(PEOPLE).save(path := tmp_path / "rule.json")
    saved = json.loads(path.read_text())
    saved["segments"][0]["threshold"] = 300
    path.write_text(json.dumps(saved))
    assert Rule.load(path).apply(RESCALED)["treat"].equals(RESCALED["score"] >= 300)
    assert Rule.load(path).for_audience(RESCALED).threshold == 300
