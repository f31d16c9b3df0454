"""Reports of a plain A/B test, of several treatments, and of an outcome to reduce."""

import polars as pl
import pytest

from tests.report.pages import Page, assert_shows, number, numbers, sentence, story, trial_of_arms
from tests.report.test_advice import selected
from uplift_frames import Ratio, Rule, UpliftError, UpliftWarning

pytestmark = pytest.mark.any_version

MONEY = {"value": 10, "cost": 1}
PLAIN = pl.DataFrame(story(lambda score: 0.2)).drop("score")
OFFERS = trial_of_arms(0)
ARMS = {"control": "none", "arms": ["mail", "call"]}
SCORES = {"score": {"mail": "mail", "call": "call"}}


def interval(table, scale=1):
    estimate, low, high = (scale * each for each in table.select("estimate", "^conf_.*$").row(0))
    return estimate, 95, low, high


def test_with_no_score_the_verdict_is_on_the_average_effect():
    report, effect = PLAIN.uplift.report(profile="noise"), PLAIN.uplift.effect()
    first, second = str(report).splitlines()
    assert first.startswith('On average, treatment raises "outcome"')
    assert_shows(first, *interval(effect, 100))
    assert_shows(second, 100 * effect["mean_treated"][0], 100 * effect["mean_control"][0])
    page = Page(report._repr_html_())
    assert_shows(page.table("About the people")[1][1], PLAIN["noise"].mean())
    assert not any(word in page.text for word in ("Qini", "ranking", "None"))
    assert report.rule is None


@pytest.mark.either_client
def test_every_adapter_reports_alike_with_no_score_and_with_arms(any_adapter):
    data = {name: column.to_numpy() for name, column in OFFERS.to_dict().items()}
    for options in ({}, SCORES):
        found = any_adapter.frame(data).uplift.report(**ARMS, **options, **MONEY)
        assert str(found) == str(OFFERS.uplift.report(**ARMS, **options, **MONEY))


@pytest.mark.parametrize(("cost", "share"), [(1, 1), (3, 0)])
def test_with_no_score_the_rule_is_everybody_or_nobody(cost, share, tmp_path):
    report = PLAIN.uplift.report(value=10, cost=cost)
    profit = PLAIN.uplift.policy(value=10, cost=cost).filter(term="profit")
    if share:
        assert_shows(sentence(report, "Treat everybody, for a profit"), *interval(profit))
    else:
        assert "Treat nobody" in str(report)
        assert number(sentence(report, "would lose")) == -round(profit["estimate"][0])
    report.rule.save(tmp_path / "rule.json")
    assert Rule.load(tmp_path / "rule.json").apply(PLAIN)["treat"].mean() == share
    assert report.rule.model is None
    assert "model" not in str(report)


def test_with_no_score_a_budget_that_is_too_small_buys_a_random_pick():
    report = PLAIN.uplift.report(budget=1_500, **MONEY)
    profit = PLAIN.uplift.policy(**MONEY).filter(term="profit")
    assert_shows(sentence(report, "A random pick"), 1_500, *interval(profit, 1_500 / 6_000))
    assert report.rule is None


def test_with_no_score_each_segment_is_treated_or_not():
    frame = pl.concat(
        [
            PLAIN.with_columns(group=0),
            pl.DataFrame(story(lambda s: 0, seed=8)).drop("score").with_columns(group=1),
        ]
    )
    report = frame.uplift.report(by="group", **MONEY)
    _, helped, unmoved, *_ = Page(report._repr_html_()).table("The segments")
    assert (helped[1:3], unmoved[1:3]) == (
        ['raises "outcome"', "everybody"],
        ["no significant effect", "nobody"],
    )
    assert report.rule.apply(frame)["treat"].equals(frame["group"] == 0)


def test_one_significant_segment_among_many_could_be_chance():
    frame = pl.DataFrame(story(lambda score: 0, seed=8)).drop("score")
    frame = frame.with_columns(shop=pl.int_range(pl.len()) % 30)
    significant = frame.uplift.effect(by="shop").filter(pl.col("p_value") < 0.05)
    said = str(frame.uplift.report(by="shop"))
    assert said.count("It could be chance, since this is one of 30") == len(significant) > 0


def test_a_ratio_is_not_said_to_be_per_person():
    ratio = Ratio("outcome", "visits")
    frame = PLAIN.with_columns(visits=1 + pl.col("group"))
    first = str(frame.uplift.report(outcome=ratio)).splitlines()[0]
    assert_shows(first, *interval(frame.uplift.effect(outcome=ratio)))
    assert "per person" not in first


@pytest.mark.parametrize("options", [{"k": 0.3}, {"fold": "group"}])
def test_an_option_of_a_ranking_shows_that_a_score_was_forgotten(options):
    with pytest.raises(UpliftError, match="no column 'score'"):
        PLAIN.uplift.report(**options)


def test_biased_data_with_no_score_gets_no_verdict():
    with pytest.warns(UpliftWarning, match="propensity"):
        report = PLAIN.uplift.report(propensity=0.4, **MONEY)
    assert str(report).startswith("No verdict, and no advice")
    assert report.rule is None


@pytest.mark.usefixtures("_no_pictures")
@pytest.mark.parametrize("cost", [1.5, {"mail": 0, "call": "fee"}], ids=str)
def test_the_advice_on_arms_is_that_of_choose(cost):
    options = {"value": 10, "fold": "group", "population": 60_000} | ARMS | SCORES
    report = OFFERS.uplift.report(cost=cost, profile=["mail", "call"], **options)
    costs = cost if isinstance(cost, dict) else dict.fromkeys(ARMS["arms"], cost)
    rule, page = OFFERS.uplift.choose(cost=costs, **options), Page(report._repr_html_())
    assert report.rule == rule
    advice, gain = sentence(report, "Give each person"), sentence(report, "The model adds")
    assert_shows(advice, rule.profit, 95, rule.profit_low, rule.profit_high)
    assert_shows(
        gain, rule.gain, 95, rule.gain_low, rule.gain_high, round(rule.profit) - round(rule.gain)
    )
    assert f'giving everybody "{rule.baseline}"' in gain
    given = rule.apply(OFFERS)
    shown = {arm: number(n) for arm, _, n in page.table("Who gets")[1:] if number(n)}
    assert shown == {arm: 10 * n for arm, n in given["treat"].value_counts().rows()}
    mailed = given.filter(treat="mail")["mail"].mean()
    assert_shows(page.table('About the group that gets "mail"')[1][1], mailed)
    assert "Based on 6,000 people" in page.text


@pytest.mark.usefixtures("_no_pictures")
def test_each_arm_is_judged_by_its_own_score_and_priced_for_the_whole_campaign():
    frame = OFFERS.with_columns(call="fee")
    report = frame.uplift.report(**ARMS, **SCORES, **MONEY)
    _, mail, call = Page(report._repr_html_()).table("The treatments")
    assert (mail[1], call[1]) == ("better than random", "not significantly different from random")
    alone = frame.uplift.policy(control="none", treated="mail", population=6_000, **MONEY)
    estimate, _, *bounds = interval(alone.filter(term="profit"))
    assert_shows(mail[-1], estimate, *bounds)


@pytest.mark.usefixtures("_no_pictures")
def test_arms_that_drop_different_rows_are_priced_for_one_campaign():
    frame = OFFERS.with_columns(mail=pl.when(pl.col("fee") > 1.1).then("mail"))
    report = frame.uplift.report(missing="drop", budget=1_000, **ARMS, **SCORES, **MONEY)
    people = f"{frame['mail'].count():,}"
    assert str(report).count(f"to all {people} people, which costs {people} and so is over") == 2
    assert f"a campaign of {people} people" in str(report)


@pytest.mark.parametrize("by", [None, "group"])
def test_a_rule_of_arms_is_tested_at_one_cost_for_all_and_against_the_best_arm(by):
    rule = trial_of_arms(1).uplift.report(**ARMS, **SCORES, **MONEY).rule
    said = str(OFFERS.uplift(**ARMS, **MONEY).report(rule=rule, by=by)).split("All segments")[-1]
    assert "The rule held up" in said
    assert "best single treatment" in said
    assert "repriced" not in said


def test_with_no_score_the_best_arm_goes_to_everybody(tmp_path):
    report = OFFERS.uplift.report(value=10, cost={"mail": 1.5, "call": 0}, control="none")
    assert 'Both treatments raise "outcome"' in str(report)
    assert 'Give everybody "call", for a profit' in str(report)
    report.rule.save(tmp_path / "rule.json")
    assert set(Rule.load(tmp_path / "rule.json").apply(OFFERS)["treat"]) == {"call"}


@pytest.mark.usefixtures("_no_pictures")
def test_with_segments_one_rule_of_arms_serves_them_all():
    options = {"value": 10, "cost": {"mail": 1, "call": 1}} | ARMS | SCORES
    report = OFFERS.uplift.report(by="group", **options)
    assert report.rule == OFFERS.uplift.choose(strata="group", **options)
    rows = Page(report._repr_html_()).table("The treatments")[1:]
    assert [row[0] for row in rows] == ["0, mail", "0, call", "1, mail", "1, call"]


@pytest.mark.usefixtures("_no_pictures")
def test_one_biased_arm_withholds_its_own_verdict_and_the_advice():
    frame = OFFERS.filter((pl.col("treatment") != "call") | (pl.col("fee") > 1.5))
    with pytest.warns(UpliftWarning, match="For arm 'call'"):
        report = frame.uplift.report(profile="fee", **ARMS, **SCORES, **MONEY)
    mail, call, both = str(report).split("\n\n")
    assert "better than random" in mail
    assert "No verdict" in call
    assert "No advice" in both
    assert "This concerns treatment: call." in both
    assert report.rule is None
    assert "rule.json" not in report._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": ["mail", "call"]}, "each arm's predicted effect"),
        ({"score": {"mail": pl.col("mail"), "call": "call"}}, "no expression as score="),
        ({"rule": Rule("mail", threshold=0.2)}, "one treatment"),
        ({"score": None, "k": 0.3}, "needs a score="),
    ],
)
def test_what_cannot_advise_on_arms_is_refused(options, message):
    with pytest.raises(UpliftError, match=message):
        OFFERS.uplift.report(**ARMS, **MONEY, **options)


def as_churn(frame):
    return frame.with_columns(outcome=1 - pl.col("outcome"), score=-pl.col("score"))


KEPT, FRESH = (pl.DataFrame(story(lambda s: 0.6 * s - 0.2, seed=seed)) for seed in (0, 1))


def test_churn_reads_as_its_mirror_image_does_with_the_words_turned_round():
    churn = as_churn(KEPT)
    report, mirror = churn.uplift.report(lower_is_better=True, **MONEY), KEPT.uplift.report(**MONEY)
    page = Page(report._repr_html_())
    sizes = [[abs(each) for each, _ in numbers(str(one))] for one in (report, mirror)]
    assert sizes[0] == sizes[1]
    assert all(words in page.text for words in ('lowers "outcome"', "avoided", "or less"))
    assert not any(words in page.text for words in ("raises", "extra", "or more", "highest"))
    assert selected(churn, page.code[0]) == number(sentence(report, "That is"))


def test_a_rule_brings_its_direction_and_means_stay_as_observed():
    rule = as_churn(KEPT).uplift.choose(lower_is_better=True, **MONEY)
    said = str(as_churn(FRESH).uplift.report(rule=rule))
    assert said.startswith("The rule held up")
    assert 'lowers "outcome"' in said
    rates = as_churn(KEPT).group_by("treatment").agg(pl.mean("outcome")).sort("treatment")
    plain = as_churn(KEPT).uplift.report(score=None, lower_is_better=True)
    assert_shows(sentence(plain, "Its rate"), *100 * rates["outcome"][::-1])


def test_arms_that_all_work_are_not_listed_and_the_best_ones_wider_interval_is_explained():
    offers = pl.DataFrame(
        {"treatment": ["none"] * 500 + ["mail"] * 500 + ["call"] * 500}
    ).with_columns(outcome=pl.Series([1, 0, 0, 0, 0] * 100 + [1, 1, 1, 0, 0] * 200))
    text = str(offers.uplift.report(**ARMS, **MONEY))
    assert 'Both treatments raise "outcome".' in text
    assert "allows for picking the best of 2 treatments" in text
    idle = offers.with_columns(outcome=pl.Series([1, 0, 0, 0, 0] * 200 + [1, 1, 1, 0, 0] * 100))
    assert 'Of the 2 treatments, "call" raises' in str(idle.uplift.report(**ARMS))
