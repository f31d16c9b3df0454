"""Given a rule, the page chooses nothing, and its numbers are those of `policy`."""

import math
import re

import numpy as np
import polars as pl
import pytest

from tests.report.pages import Page, assert_shows, number, sentence, story, trial_of_arms
from tests.scans import counted_scan
from uplift_frames import Rule, UpliftWarning

pytestmark = pytest.mark.any_version

BEST_ARM = "Over giving everybody the best single treatment"
MONEY = {"value": 10, "cost": 1}
TRIAL, HELD_OUT = (pl.DataFrame(story(lambda s: 0.6 * s - 0.2, n, n)) for n in (6_000, 4_000))


def terms(table):
    rows = table.select("term", "estimate", "conf_low", "conf_high").rows()
    return {term: values for term, *values in rows}


def with_level(values):
    return values[0], 95, *values[1:]


def promise_of(rule):
    return rule.profit, rule.profit_low, rule.profit_high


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
    promised = [each * 50_000 / len(TRIAL) for each in promise_of(rule)]
    assert_shows(str(report).splitlines()[0], *with_level(found["profit"]), promised[0])
    share = found["share"][0]
    assert_shows(
        sentence(report, "It selects"), 50_000 * share, 100 * share, found["total_cost"][0]
    )
    assert_shows(sentence(report, "everybody"), *with_level(found["vs_everybody"]))
    assert_shows(sentence(report, "random"), *with_level(found["vs_random"]))
    assert_shows(sentence(report, "it promised"), *with_level(promised), 100 * rule.share)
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
    assert "Gain over treating everybody" in " ".join(page.drawn("The rule's gain"))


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


@pytest.mark.parametrize(
    ("effect", "people", "headline", "tone"),
    [
        (lambda s: 0.6 * s - 0.2, 6_000, "The rule held up: it earns", "good"),
        (lambda s: 0.15, 40_000, "The rule fell short: it earns", "unsure"),
        (lambda s: 0.13, 6_000, "The rule fell short: its profit is", "unsure"),
        (lambda s: 0.0, 6_000, "The rule failed: it loses", "bad"),
        (lambda s: 0.6 * s - 0.2, 200, "The test is inconclusive", "unsure"),
        (lambda s: 0.3, 6_000, "But treating everybody would earn more.", "unsure"),
    ],
)
def test_the_headline_says_how_the_rule_fared(chosen, effect, people, headline, tone, monkeypatch):
    monkeypatch.setattr("uplift_frames._report.pictures.of_rule", lambda _: [])
    report = pl.DataFrame(story(effect, people, seed=5)).uplift.report(rule=chosen)
    assert headline in str(report).splitlines()[0]
    assert "Treat the" not in str(report)
    boxes = (each.get("class", "") for _, each in Page(report._repr_html_()).tags)
    assert next(each for each in boxes if each.startswith("finding")) == f"finding {tone}"


@pytest.mark.parametrize(("cost", "is_over"), [(0.9, False), (1.1, True)])
def test_a_cost_above_the_scaled_budget_is_a_caution(cost, is_over):
    rule = TRIAL.uplift.choose(budget=1_200, **MONEY)
    report = HELD_OUT.uplift.report(rule=rule, cost=cost, population=60_000)
    assert ("above its budget of 12,000" in str(report).partition("Read with care")[2]) == is_over


@pytest.mark.parametrize("by", [None, "group"])
def test_the_rows_that_chose_a_rule_do_not_confirm_it(by):
    rule = TRIAL.uplift.choose(by=by, **MONEY)
    with pytest.warns(UpliftWarning, match="chosen on"):
        report = str(TRIAL.uplift.report(rule=rule, by=by, population=70_000, **MONEY))
    assert "This is no confirmation" in report
    assert "pays" not in report


def test_the_promise_is_repriced(chosen):
    report = HELD_OUT.uplift.report(rule=chosen, value=20, cost=3)
    treated = chosen.share * len(TRIAL)
    outcomes = [(profit + 1 * treated) / 10 for profit in promise_of(chosen)]
    promised = [(20 * each - 3 * treated) * len(HELD_OUT) / len(TRIAL) for each in outcomes]
    assert_shows(sentence(report, "it promised"), *with_level(promised), 100 * chosen.share)
    assert_shows(sentence(report, "repriced"), 10, 1)


def test_a_promise_that_cannot_be_repriced_is_not_compared(chosen):
    report = HELD_OUT.with_columns(worth=20 * pl.col("noise")).uplift.report(
        rule=chosen, value="worth"
    )
    assert str(report).startswith("The rule pays")
    assert_shows(sentence(report, "cannot be compared"), 10, 1)


def test_a_capped_rule_and_an_edited_one_promise_nothing(chosen, tmp_path):
    chosen.save(path := tmp_path / "rule.json")
    path.write_text(path.read_text().replace(repr(chosen.threshold), "0.7", 1))
    for rule, change in (
        (chosen.for_audience(HELD_OUT, n=500), "audience"),
        (Rule.load(path), "edited"),
    ):
        report = HELD_OUT.uplift.report(rule=rule)
        assert str(report).startswith("The rule pays")
        assert change in sentence(report, "no promise to keep")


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
    promised = chosen.profit * len(frame) / len(TRIAL)
    assert_shows(report.splitlines()[0], total, 95, total - margin, total + margin, promised)


def test_a_segment_that_lacks_an_arm_is_left_out_of_the_total(chosen):
    frame = HELD_OUT.with_columns(treatment=pl.col("treatment") * pl.col("group"))
    with pytest.warns(UpliftWarning, match="group=0"):
        report = str(frame.uplift.report(rule=chosen, by="group", **MONEY))
    whole = terms(frame.filter(group=1).uplift.policy(chosen, **MONEY))["profit"]
    assert_shows(report.partition("All segments\n")[2].splitlines()[0], *with_level(whole))
    assert_shows(sentence(report, "leaves out"), len(frame.filter(group=0)), 1)


def test_a_rule_of_arms_keeps_its_labels_and_knows_the_costs_it_was_chosen_at():
    trial, held_out = (trial_of_arms(seed, ["No offer", "Mail", "SMS"]) for seed in (0, 1))
    rule = trial.uplift.choose(
        score={"Mail": "mail", "SMS": "call"},
        value=10,
        cost={"Mail": 1, "SMS": "fee"},
        control="No offer",
    )
    same = str(held_out.uplift.report(rule=rule, value=10, cost={"sms": "fee", "mail": 1}))
    assert all(f'"{label}" to ' in same for label in ("Mail", "SMS", "No offer"))
    assert "repriced" not in same
    for cost in (0, {"Mail": 2, "SMS": "fee"}):
        other = str(held_out.uplift.report(rule=rule, value=10, cost=cost))
        assert re.search('repriced: .* 1 for "Mail" or the amount in "fee"', other)


def test_a_rule_of_arms_shows_each_arms_share():
    money = {"value": 10, "cost": {"mail": 1, "call": "fee"}, "control": "none"}
    rule, held_out = (
        trial_of_arms(0).uplift.choose(score={"mail": "mail", "call": "call"}, **money),
        trial_of_arms(1),
    )
    page = Page(held_out.uplift.report(rule=rule, **money)._repr_html_())
    given = dict(rule.apply(held_out)["treat"].value_counts().rows())
    assert {arm: number(n) for arm, _, n in page.table("Who gets")[1:]} == given
    assert page.code == [f"call - {rule.threshold!r} * fee", f"mail - {rule.threshold!r} * 1"]
    assert '1 for "mail" or the amount in "fee" for "call"' in page.text
    found = terms(held_out.uplift.policy(rule, **money))
    assert_shows(page.table("How the profit")[-1][1], *found["profit"])
    assert_shows(dict(page.table("Against other"))[BEST_ARM], *found["vs_best_arm"])
