"""The sentences say what the data support, and no more."""

import numpy as np
import polars as pl
import pytest

from tests.report.pages import Page, assert_shows, numbers, sentence, story
from uplift_frames import Effects, Totals, UpliftWarning, datasets

GOOD = story(lambda score: 0.6 * score - 0.2)
NOTHING = story(lambda score: 0, seed=8)
HARMFUL = story(lambda score: 0.3 * score - 0.45)


def text(data, **options):
    return str(pl.DataFrame(data).uplift.report(**options))


def test_a_good_model_gets_its_effects_and_its_depth_as_the_methods_give_them(eager):
    money = {"value": 10, "cost": 1, "population": 50_000}
    report = text(GOOD, k=0.3, **money)
    assert report.startswith('The model "score" ranks people better than random targeting.\n')
    for words, k in (("In the top", 0.3), ("Across everyone", 1)):
        estimate, low, high = eager.at_k(GOOD, k).select("estimate", "^conf.*$").row(0)
        expected = [*[30] * (k < 1), 100 * estimate, 95, 100 * low, 100 * high]
        assert_shows(sentence(report, words), *expected)
    best = eager.cutoff(GOOD, **money).row(0, named=True)
    earned = (best["estimate"], 95, best["conf_low"], best["conf_high"])
    assert_shows(sentence(report, "Treat the top"), 100 * best["share"], *earned)
    assert_shows(sentence(report, "That is"), best["n"], best["total_cost"])
    assert "Read with care" not in report


def test_a_trial_with_no_effect_claims_nothing():
    report = text(NOTHING, value=10, cost=1)
    assert '"score" is not significantly different from random targeting.' in report
    assert "Treat nobody: no cutoff is expected to earn a profit" in report
    assert "Treating everybody would lose" in report
    assert report.count("is not significantly different from zero") == 2
    assert not any(word in report for word in ("better", "raises", "lowers", "Treat the"))
    assert "small beside this trial's noise" in report
    assert report.isascii()


def test_a_backwards_model_is_called_worse_than_random(eager):
    report = text(GOOD, score="backwards")
    assert "ranks people worse than random" in report
    estimate, low, high = eager.at_k(GOOD, 0.2, score="backwards").select("estimate", "^conf.*$")
    assert_shows(
        sentence(report, "lowers"), 20, -100 * estimate[0], 95, -100 * high[0], -100 * low[0]
    )


def test_a_profit_that_may_be_chance_is_not_recommended(eager):
    money = {"value": 10, "cost": 4.2}
    choice = eager.cutoff(GOOD, **money)
    assert choice["share"].item() > 0
    assert not choice["pays"].item()
    report = text(GOOD, **money)
    assert "The campaign may not pay." in report
    assert "A loss cannot be ruled out" in report
    assert "Treat the" not in report


def test_beating_random_while_harming_everyone_is_said_plainly():
    lines = text(HARMFUL, value=10).splitlines()
    assert "better than random" in lines[0]
    assert lines[1].startswith("The treatment harms every group")
    assert "harmed least" in lines[2]
    assert "Treat nobody" in lines[3]


def test_harm_to_some_and_no_gain_to_any_is_not_called_harm_to_all():
    report = text(story(lambda score: -0.3 * (score < 0.5)))
    assert 'not shown to raise "outcome" in any fifth' in report
    assert "harms every group" not in report


def test_a_gain_for_everyone_is_not_credited_to_the_ranking():
    report = text(story(lambda score: 0.2, seed=1), value=10, cost=0.5)
    assert "is not significantly different from random" in report
    assert "Treat everybody, for a profit of" in report


def test_each_rival_is_set_against_the_best_and_against_random():
    report = text(GOOD, score=["backwards", "noise", "score", "twin"])
    best, other = ("score", "twin") if report.startswith('The model "score"') else ("twin", "score")
    assert f'ahead of "noise" and "backwards", but too close to "{other}"' in report
    assert (
        f'"{other}" also beats random; "noise" is not significantly different from random; '
        '"backwards" is worse than random.' in report
    )
    assert f'top 20% by "{best}"' in report


def test_the_best_of_many_useless_models_or_segments_is_not_taken_at_face_value(eager):
    rng = np.random.default_rng(2)
    models = {f"m{number}": rng.random(6_000) for number in range(30)}
    assert eager.summary(NOTHING | models, score=list(models))["p_value"][0] < 0.05
    assert text(NOTHING | models, score=list(models)).startswith("No model is shown to rank")
    shops = NOTHING | {"shop": np.arange(6_000) % 20}
    assert "among 20 rankings tested, it could be chance" in text(shops, by="shop", score="noise")
    assert "chance" not in text(GOOD, score=["score", "noise"], by="group")


def test_drift_withholds_every_claim_until_the_propensity_is_given():
    data = story(lambda score: 0.6 * score - 0.2, chance=lambda score: 0.3 + 0.4 * score)
    with pytest.warns(UpliftWarning, match="varies with the score"):
        report = text(data, score=["score", "noise"], value=10, cost=1)
    assert report.startswith("No verdict")
    assert not any(word in report for word in ("than random", "profit", "raises"))
    assert "strata=" in report
    assert "better than random" in text(data | {"p": 0.3 + 0.4 * data["score"]}, propensity="p")


def test_a_deployments_log_gets_no_verdict_and_claims_only_above_the_gap():
    data = story(lambda score: 0.6 * score - 0.2, chance=lambda score: 0.5 * (score > 0.5))
    with pytest.warns(UpliftWarning):
        report = text(data, score=["twin", "noise", "score"], k=0.3, value=10, cost=1)
    assert report.startswith("No verdict: part of the ranking")
    assert "lacks either treated people or controls" in report
    assert "Only the cutoffs above it" in report
    assert next(numbers(sentence(report, "Treat the top")))[0] <= 51
    assert "treatment raises" in sentence(report, "In the top 30%")
    assert not any(word in report for word in ("random", "every", "noise"))


def test_a_gap_with_drift_above_it_leaves_no_claim():
    data = story(lambda score: 0.3, chance=lambda score: (1.8 * score - 0.85) * (score > 0.5))
    with pytest.warns(UpliftWarning):
        report = text(data, value=10, cost=1)
    assert report.startswith("No verdict")
    assert not any(word in report for word in ("raises", "profit"))


def test_models_that_rank_alike_are_not_told_apart():
    report = text(GOOD | {"double": 2 * GOOD["score"]}, score=["score", "double"])
    assert 'too close to "double"' in report


def test_each_segment_gets_its_own_findings_and_an_empty_one_gets_none():
    parts = {"good": GOOD, "none": NOTHING, "one arm": GOOD | {"treatment": 1}}
    frame = pl.concat(
        (pl.DataFrame(data).with_columns(market=pl.lit(name)) for name, data in parts.items()),
        how="vertical_relaxed",
    )
    with pytest.warns(UpliftWarning, match="one arm"):
        good, none, empty, care = text(frame, by="market", value=10, cost=1).split("\n\n")
    assert good.startswith('market: good\n  The model "score" ranks people better')
    assert none.startswith('market: none\n  The model "score" is not sig')
    assert empty == "market: one arm\n  No verdict: these rows are too few, or lack an arm."
    assert "too few people stand behind them. This concerns market: one arm." in care


def test_an_amount_is_per_person_and_a_level_is_named():
    report = text(GOOD | {"spend": 2_000 * GOOD["outcome"]}, outcome="spend", level=0.9, k=1)
    assert "per person (90% confidence interval" in sentence(report, "Across everyone")
    assert "percentage" not in report
    assert "top" not in report


def test_totals_read_as_their_people_do_and_effects_need_no_arms():
    rows = pl.DataFrame(GOOD).with_columns(pl.col("score").round(2))
    totals = rows.group_by("score", "treatment").agg(n=pl.len(), outcome=pl.col("outcome").sum())
    counted = Totals(count="n", successes="outcome")
    assert text(totals, outcome=counted, value=10, cost=1) == text(rows, value=10, cost=1)
    truth = {"score": GOOD["score"], "gain": GOOD["score"] + GOOD["noise"]}
    assert "better than random" in text(truth, outcome=Effects("gain"), value=1, cost=1)


def test_a_gap_at_the_top_is_not_called_drift(quiet):
    frame = datasets.make_campaign()
    frame = frame.filter((pl.col("treatment") == 1) | (pl.col("score") < 0.08))
    said = str(frame.uplift.report(value=40, cost=1.5))
    assert said.startswith("No verdict: part of the ranking lacks")
    assert "changes along" not in said
    assert "treat nobody" not in said


def test_a_constant_score_is_not_sent_to_a_larger_trial(quiet):
    report = text(GOOD | {"score": np.ones(6_000)}, profile="noise")
    assert report.startswith('The model "score" gives everyone the same score')
    assert not any(words in report for words in ("larger trial", "top 20%", "share one score"))


@pytest.mark.usefixtures("_no_pictures")
def test_an_outcome_that_never_varies_gets_no_interval_of_no_width(quiet):
    report = pl.DataFrame(GOOD | {"outcome": np.zeros(6_000)}).uplift.report(value=10, cost=1)
    assert str(report).startswith('No verdict: "outcome" is the same for everyone.')
    assert " 0 to 0" not in Page(report._repr_html_()).text


def test_means_get_the_digits_that_tell_them_apart_and_yes_or_no_is_a_share():
    top = GOOD["score"] > np.quantile(GOOD["score"], 0.8)
    traits = {"joined": 2020 + GOOD["score"] / 2, "app": top.astype(int)}
    traits["plan"] = np.where(top, "", "paid")
    said = sentence(text(GOOD | traits, profile=list(traits)), "differs from the rest")
    assert "app (100% against 0%)" in said
    assert "plan (100% empty or missing against 0%)" in said
    means = said.partition("joined")[2]
    assert_shows(means, traits["joined"][top].mean(), traits["joined"][~top].mean())
    assert len({value for value, _ in numbers(means)}) == 2
