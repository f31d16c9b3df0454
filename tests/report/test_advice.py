"""The advice is that of `choose`, is stated in full, adds up, and is withheld where it must be."""

import base64

import duckdb
import numpy as np
import polars as pl
import pytest

from tests.report.pages import Page, assert_shows, number, numbers, sentence, story
from uplift_frames import Rule, UpliftWarning

pytestmark = pytest.mark.any_version

GOOD = pl.DataFrame(story(lambda score: 0.6 * score - 0.2))
DRIFTING = pl.DataFrame(story(lambda score: 0.2, chance=lambda score: 0.2 + 0.6 * score))
MONEY = {"value": 10, "cost": 1}


def page_of(report):
    return Page(report._repr_html_())


def selected(frame, condition):
    """How many rows a database selects by that condition."""
    ranks = "rank() OVER (ORDER BY score DESC) - 1 AS higher, count(*) OVER () AS n, "
    ranks += "count(*) OVER (PARTITION BY score) AS equal"
    return duckdb.sql(
        f"SELECT count(*) FROM (SELECT *, {ranks} FROM frame) WHERE {condition}"
    ).fetchall()[0][0]


@pytest.mark.usefixtures("quiet", "_no_pictures")
@pytest.mark.parametrize(
    "score",
    [
        pl.col("score"),
        0.123456 + pl.col("score") * 1e-7,
        (pl.col("score") * 7).floor().truediv(3).cast(pl.Float32),
        (pl.col("score") * 1e12).cast(pl.Int64),
    ],
    ids=["distinct", "narrow", "ties", "integers"],
)
def test_the_rule_as_printed_selects_the_people_counted(score, tmp_path):
    frame = GOOD.with_columns(score.alias('tree "v2"'))
    report = frame.uplift.report(score='tree "v2"', **MONEY)
    page, counted = page_of(report), number(sentence(report, "That is"))
    (condition,) = page.code
    assert 0 < selected(frame, condition) == counted < len(frame)
    assert f"is {condition.rpartition(' ')[2]} or more" in page.text
    (link,) = (each["href"] for _, each in page.tags if each.get("download"))
    (tmp_path / "rule.json").write_bytes(base64.b64decode(link.partition(",")[2]))
    assert Rule.load(tmp_path / "rule.json") == report.rule
    assert report.rule.apply(frame)["treat"].sum() == counted


@pytest.mark.usefixtures("_no_pictures")
def test_with_folds_the_rule_is_a_share_and_says_why():
    report = GOOD.uplift.report(fold="group", **MONEY)
    page = page_of(report)
    assert "a share because each fold" in page.text
    in_folds = sum(selected(fold, page.code[0]) for fold in GOOD.partition_by("group"))
    assert in_folds == number(sentence(report, "That is"))


def test_one_choice_and_one_profit_stand_in_every_sentence_table_and_plot():
    options = {"score": ["noise", "twin", "score"], "population": 90_000, "budget": 30_000} | MONEY
    report, rule = GOOD.uplift.report(**options), GOOD.uplift.choose(**options)
    assert report.rule == rule
    page, profit = page_of(report), (rule.profit, 95, rule.profit_low, rule.profit_high)
    assert_shows(sentence(report, f'by "{rule.model}", for a'), 100 * rule.share, *profit)
    (mark,) = (text for text in page.drawn("Profit") if "profit " in text)
    assert_shows(mark, 100 * rule.share, rule.profit)
    worth, cost, seen, optimism, net = (number(row[1]) for row in page.table("How the profit"))
    assert (worth + cost, seen + optimism, net) == (seen, net, round(rule.profit))
    assert optimism < 0
    assert_shows(sentence(report, "Sums are for"), 90_000, 10, 1, 30_000)
    # The curve has the table's basis: its axis reaches the extra outcome that the table counts.
    ticks = [number(text) for text in page.drawn("Uplift") if text.replace(",", "").isdigit()]
    assert 1 < max(ticks) / rule.segments[0]["incremental"] * 1.2 < 2.4


@pytest.mark.usefixtures("_no_pictures")
@pytest.mark.parametrize(
    ("effect", "budget", "baseline", "verdict"),
    [
        (lambda score: 0.6 * score - 0.1, None, "treating everybody", "is significant"),
        (lambda score: 0.25 * score, None, "treating everybody", "is not significant"),
        (
            lambda score: 0.6 * score - 0.1,
            1_000,
            "a random pick of the same cost",
            "is significant",
        ),
    ],
)
def test_the_advice_says_what_the_model_adds_to_the_baseline(effect, budget, baseline, verdict):
    report = pl.DataFrame(story(effect)).uplift.report(budget=budget, **MONEY)
    rule, said = report.rule, sentence(report, "The model adds")
    without = round(rule.profit) - round(rule.gain)
    assert_shows(said, rule.gain, 95, rule.gain_low, rule.gain_high, without)
    assert said.endswith(f"expected from {baseline}. That gain {verdict}.")
    assert (rule.gain_low > 0) == (verdict == "is significant")


def test_a_share_lies_inside_its_own_range():
    """The budget runs out at a third, where fewer digits would end the range at 33%."""
    frame = pl.DataFrame(story(lambda score: 0.2 * score + 0.1, seed=3))
    report = frame.uplift.report(budget=2_000, **MONEY)
    _, (high, _) = numbers(sentence(report, "may lie anywhere"))
    assert number(sentence(report, "Treat the top")) == high == 33.3


def test_a_ranking_by_profit_is_named_and_its_mark_explained():
    frame = GOOD.with_columns(worth=40 * pl.col("noise") ** 3)
    report = frame.uplift.report(value="worth", cost=1, rank_by="profit")
    assert "by predicted return on cost" in sentence(report, "Treat the top")
    page = page_of(report)
    assert "lies off the curves" in page.text
    assert selected(frame, page.code[0]) == number(sentence(report, "That is"))


def test_a_model_with_a_lower_qini_is_advised_with_the_reason():
    data = story(lambda score: 0.5 * score - 0.3 + 0.25 * (score > 0.9), n=20_000)
    sharp = np.where(data["score"] > 0.9, 2, data["noise"]) + data["noise"]
    frame = pl.DataFrame(
        data | {"sharp": sharp, "broad": data["score"].clip(max=0.6) + data["noise"] / 1e3}
    )
    report = frame.uplift.report(score=["broad", "sharp"], **MONEY)
    assert report.rule.model == "sharp"
    assert '"broad" has the highest Qini coefficient' in sentence(report, '"sharp" earns more')


def test_an_expression_gets_advice_but_no_rule():
    report = GOOD.uplift.report(score=-pl.col("backwards"), **MONEY)
    assert "Treat the top" in str(report)
    assert "whose value of the expression" in str(report)
    assert report.rule is None
    assert GOOD.uplift.report().rule is None


def test_those_to_be_treated_are_profiled():
    report = GOOD.uplift.report(score=["noise", "score"], profile="twin", **MONEY)
    means = report.rule.apply(GOOD).group_by("treat").agg(pl.col("twin").mean()).sort("treat")
    assert_shows(sentence(report, "differs from"), 100 * report.rule.share, *means["twin"][::-1])


@pytest.mark.parametrize(
    ("frame", "options"), [(DRIFTING, {}), (GOOD, {"propensity": 0.4})], ids=["drift", "propensity"]
)
def test_no_verdict_means_no_advice_anywhere_and_is_explained_once(frame, options):
    with pytest.warns(UpliftWarning) as caught:
        report = frame.uplift.report(score=["score", "twin"], profile="noise", **options, **MONEY)
    page = page_of(report)
    assert report.rule is None
    assert str(report).startswith("No verdict, and no advice")
    everything = f"{report} {page.text} {[image['alt'] for image in page.images]}".lower()
    assert not any(word in everything for word in ("profit", "treat the", "pay", "selects"))
    assert page.text.count("For the analyst") == len(caught) == 1
    assert page.text.count(str(caught[0].message)) == 1
    assert "p = 0)" not in page.text
    assert str(caught[0].message) in str(report)


@pytest.mark.usefixtures("_no_pictures")
def test_a_warning_of_no_known_kind_still_shows():
    frame = GOOD.with_columns(shop=pl.col("group").replace_strict({0: "north", 1: "North"}))
    with pytest.warns(UpliftWarning) as caught:
        page = page_of(frame.uplift.report(within="shop"))
    assert f"For the analyst: {caught[0].message}" in page.text


def test_a_choice_that_may_not_pay_is_called_advice_nowhere():
    report = GOOD.uplift.report(value=10, cost=4.2)
    page = page_of(report)
    assert (report.rule.share > 0, report.rule.pays) == (True, False)
    assert "not shown to pay" in page.text
    assert not any(words in page.text for words in ("Treat the", "to treat the"))
    assert any(text.startswith("Best tried") for text in page.drawn("Profit"))


@pytest.mark.usefixtures("quiet", "_no_pictures")
def test_segments_lead_with_one_table_whose_rules_select_its_people_and_whose_sums_add_up():
    effects = {"east": lambda s: 0.6 * s - 0.2, "north": lambda s: 0.3 * s, "west": lambda s: -0.1}
    frame = pl.concat(
        pl.DataFrame(story(effect, 4_000, seed)).with_columns(region=pl.lit(name))
        for seed, (name, effect) in enumerate(effects.items())
    )
    options = {"score": ["twin", "score"], "by": "region", "budget": 4_500} | MONEY
    report = frame.uplift.report(**options)
    page, rule = page_of(report), report.rule
    assert rule == frame.uplift.choose(**options)
    _, east, north, west, parts, optimism, total = page.tables[0]
    for row, condition in zip((east, north), page.code, strict=True):
        assert selected(frame.filter(region=row[0]), condition) == number(row[3])
    assert west[2] == "nobody"
    for row in (east, north, total):
        _, low, _ = (each for each, _ in numbers(row[5]))
        assert row[6] == ("yes" if low > 0 else "no")
    assert number(east[5]) + number(north[5]) == number(parts[5])
    assert number(parts[5]) + number(optimism[5]) == number(total[5])
    assert_shows(total[5], rule.profit, rule.profit_low, rule.profit_high)
    assert "a budget of 4,500, divided among the segments by their size" in page.text
    links = [each["href"][1:] for tag, each in page.tags if tag == "a" and "download" not in each]
    assert links == [each["id"] for _, each in page.tags if each.get("class") == "section segment"]


@pytest.mark.usefixtures("quiet", "_no_pictures")
def test_one_drifting_segment_withholds_its_own_advice_and_the_total():
    frame = pl.concat([GOOD.with_columns(group=0), DRIFTING.with_columns(group=1)])
    report = frame.uplift.report(by="group", **MONEY)
    page = page_of(report)
    _, sound, drifting = page.tables[0]
    assert report.rule is None
    assert sound[2].startswith("top")
    assert drifting[2] == "no advice"
    assert not list(numbers(" ".join(drifting[1:])))
    assert len(page.code) == 1
    assert "rule.json" not in page.html
