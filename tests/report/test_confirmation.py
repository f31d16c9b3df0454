"""Given a rule, the page chooses nothing, and its numbers are those of `policy`."""

import math
import re

import numpy as np
import polars as pl
import pytest

from tests.report.pages import Page, assert_shows, number, sentence, story
from tests.scans import counted_scan
from uplift_frames import Rule, UpliftWarning

pytestmark = pytest.mark.any_version

MONEY = {"value": 10, "cost": 1}
TRIAL, HELD_OUT = (pl.DataFrame(story(lambda s: 0.6 * s - 0.2, n, n)) for n in (6_000, 4_000))


def terms(table):
    rows = table.select("term", "estimate", "conf_low", "conf_high").rows()
    return {term: values for term, *values in rows}


def with_level(values):
    return values[0], 95, *values[1:]


@pytest.fixture(scope="module")
def chosen():
    return TRIAL.uplift.choose(score=["noise", "score"], **MONEY)


@pytest.mark.parametrize("options", [{}, {"fold": "group"}, {"by": "group"}], ids=str)
def test_a_rule_of_each_form_earns_what_policy_says(options):
    rule = TRIAL.uplift.choose(**options, **MONEY)
    money = MONEY | {"population": 50_000}
    report = HELD_OUT.uplift.report(rule=rule, profile="twin", **money)
    found = terms(HELD_OUT.uplift.policy(rule, **money))
    assert report.rule is rule
    assert_shows(str(report).splitlines()[0], *with_level(found["profit"]))
    share = found["share"][0]
    assert_shows(
        sentence(report, "It selects"), 50_000 * share, 100 * share, found["total_cost"][0]
    )
    assert_shows(sentence(report, "everybody"), *with_level(found["vs_everybody"]))
    assert_shows(sentence(report, "random"), *with_level(found["vs_random"]))
    each = with_level([value / 50_000 for value in found["profit"]])
    assert_shows(sentence(report, "Per person"), *each, rule.profit / len(TRIAL))
    means = rule.apply(HELD_OUT).group_by("treat").agg(pl.col("twin").mean()).sort("treat")
    assert_shows(sentence(report, "differs from"), *means["twin"][::-1])


def test_the_page_states_the_rule_and_its_sums_add_up(chosen):
    page = Page(HELD_OUT.uplift.report(rule=chosen, **MONEY)._repr_html_())
    assert page.code == [f"score >= {chosen.threshold!r}"]
    assert "NaN above every number" in page.text
    worth, cost, profit = (number(row[1]) for row in page.table("How the profit"))
    assert worth + cost == profit
    found = terms(HELD_OUT.uplift.policy(chosen, **MONEY))
    gains = " ".join(gain for _, gain in page.table("Against other")[1:])
    assert_shows(gains, *found["profit"], *found["vs_everybody"], *found["vs_random"])
    assert {"Nobody", "Everybody", "At random"} <= set(page.drawn("The rule's gain"))


@pytest.mark.either_client
def test_every_adapter_confirms_alike(any_adapter, chosen):
    options = {"rule": chosen, "profile": "twin"} | MONEY
    data = {name: column.to_numpy() for name, column in HELD_OUT.to_dict().items()}
    assert str(any_adapter.frame(data).uplift.report(**options)) == str(
        HELD_OUT.uplift.report(**options)
    )


def test_the_rules_score_and_a_bound_one_are_read_once(chosen):
    frame, reads = counted_scan(HELD_OUT.to_dict())
    frame.uplift(score="noise").report(rule=chosen, **MONEY)
    assert [sorted(columns) for columns in reads] == [["noise", "outcome", "score", "treatment"]]


def test_a_rule_that_fails_is_not_replaced_by_a_better_one(chosen):
    report = str(
        HELD_OUT.with_columns(score=1 - pl.col("score")).uplift.report(rule=chosen, **MONEY)
    )
    assert report.startswith("The rule does not pay: it loses")
    assert "falls short of" in report
    assert "less than was expected" in report
    assert "Treat the" not in report


@pytest.mark.parametrize("by", [None, "group"])
def test_the_rows_that_chose_a_rule_do_not_confirm_it(by):
    rule = TRIAL.uplift.choose(by=by, **MONEY)
    with pytest.warns(UpliftWarning, match="chosen on"):
        report = str(TRIAL.uplift.report(rule=rule, by=by, population=70_000, **MONEY))
    assert "This is no confirmation" in report
    assert "pays" not in report


def test_other_prices_than_those_of_the_choice_are_named(chosen):
    report = HELD_OUT.uplift.report(rule=chosen, value=20, cost=1)
    assert_shows(sentence(report, "differ in their prices"), 10, 1)
    assert "than was expected" not in str(report)


def test_a_column_and_a_rule_made_by_hand_expect_nothing():
    by_hand = HELD_OUT.uplift.report(rule=Rule("score", threshold=0.5), **MONEY)
    column = HELD_OUT.with_columns(mailed=pl.col("score") >= 0.5).uplift.report(
        rule="mailed", **MONEY
    )
    assert str(column) == str(by_hand)
    assert "expected" not in str(by_hand)
    assert column.rule is None


def test_nobody_and_everybody_are_not_set_against_themselves():
    nobody, everybody = (
        str(HELD_OUT.uplift.report(rule=Rule("score", threshold=end), **MONEY))
        for end in (math.inf, -math.inf)
    )
    assert nobody.startswith("The rule selects nobody")
    assert "treating everybody" in nobody
    assert not any(word in nobody + everybody for word in ("random", "0 to 0"))
    assert "treating everybody" not in everybody


def test_drift_withholds_the_verdict_on_a_rule(chosen):
    frame = pl.DataFrame(story(lambda score: 0.2, chance=lambda score: 0.2 + 0.6 * score))
    with pytest.warns(UpliftWarning, match="varies with the score"):
        report = frame.uplift.report(rule=chosen, **MONEY)
    page = Page(report._repr_html_())
    assert str(report).startswith("No verdict")
    assert (page.images, page.tables) == ([], [])


@pytest.mark.parametrize("cluster", [None, "shop"])
def test_the_total_over_segments_is_their_sum(chosen, cluster):
    frame = HELD_OUT.with_columns(shop=pl.int_range(pl.len()) // 4)
    options = {"by": "group", "cluster": cluster} | MONEY
    parts = frame.uplift.policy(chosen, **options).filter(term="profit")
    margins = (parts["conf_high"] - parts["estimate"]).to_numpy()
    total, margin = parts["estimate"].sum(), margins.sum() if cluster else np.hypot(*margins)
    report = str(frame.uplift.report(rule=chosen, **options)).partition("All segments\n")[2]
    assert_shows(report.splitlines()[0], total, 95, total - margin, total + margin)


def test_a_segment_that_lacks_an_arm_is_left_out_of_the_total(chosen):
    frame = HELD_OUT.with_columns(treatment=pl.col("treatment") * pl.col("group"))
    with pytest.warns(UpliftWarning, match="group=0"):
        report = str(frame.uplift.report(rule=chosen, by="group", **MONEY))
    whole = terms(frame.filter(group=1).uplift.policy(chosen, **MONEY))["profit"]
    assert_shows(report.partition("All segments\n")[2].splitlines()[0], *with_level(whole))
    assert_shows(sentence(report, "leaves out"), len(frame.filter(group=0)), 1)


def of_arms(seed, labels=("none", "mail", "call")):
    rng = np.random.default_rng(seed)
    arm, (mail, call) = rng.integers(3, size=6_000), 0.4 * rng.random((2, 6_000))
    bought = rng.random(6_000) < 0.2 + np.choose(arm, [0, mail, call])
    given, fee = np.array(labels)[arm], 1 + rng.random(6_000)
    return pl.DataFrame(
        {"treatment": given, "outcome": bought, "mail": mail, "call": call, "fee": fee}
    )


def test_a_rule_of_arms_keeps_its_labels_and_knows_the_costs_it_was_chosen_at():
    trial, held_out = (of_arms(seed, ["No offer", "Mail", "SMS"]) for seed in (0, 1))
    rule = trial.uplift.choose(
        score={"Mail": "mail", "SMS": "call"},
        value=10,
        cost={"Mail": 1, "SMS": "fee"},
        control="No offer",
    )
    same = str(held_out.uplift.report(rule=rule, value=10, cost={"sms": "fee", "mail": 1}))
    assert all(f'"{label}" to ' in same for label in ("Mail", "SMS", "No offer"))
    assert "differ in their prices" not in same
    for cost in (0, {"Mail": 2, "SMS": "fee"}):
        other = str(held_out.uplift.report(rule=rule, value=10, cost=cost))
        assert re.search('differ in their prices: .* 1 for "Mail" or the amount in "fee"', other)


def test_a_rule_of_arms_shows_each_arms_share():
    money = {"value": 10, "cost": {"mail": 1, "call": "fee"}, "control": "none"}
    rule, held_out = (
        of_arms(0).uplift.choose(score={"mail": "mail", "call": "call"}, **money),
        of_arms(1),
    )
    page = Page(held_out.uplift.report(rule=rule, **money)._repr_html_())
    given = dict(rule.apply(held_out)["treat"].value_counts().rows())
    assert {arm: number(n) for arm, _, n in page.table("Who gets")[1:]} == given
    assert page.code == [f"call - {rule.threshold!r} * fee", f"mail - {rule.threshold!r} * 1"]
    assert '1 for "mail" or the amount in "fee" for "call"' in page.text
    assert_shows(
        page.table("How the profit")[-1][1], *terms(held_out.uplift.policy(rule, **money))["profit"]
    )
