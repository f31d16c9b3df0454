"""`choose`: the choice, its luck, the rule's number, and the total over segments."""

import math
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.calls import designs
from tests.simulations.choose import Market
from tests.trials import design_of, simulate
from uplift_frames import Totals, UpliftError, UpliftWarning
from uplift_frames._core.draws import normal_draws
from uplift_frames._methods.choose.contest import Candidates, Contest
from uplift_frames._methods.choose.total import parts_of_total, with_variance

MONEY, BOTH = {"value": 9, "cost": 1.5, "points": 20}, ["other", "score"]
TRIAL = pl.DataFrame(simulate(3_000))


def step(scores, top, rows=200):
    """A trial with no noise, in which treatment helps the `top` highest scores and harms others."""
    helped = np.repeat(np.arange(len(scores)) < top, rows)
    treatment = np.arange(len(helped)) % 2 == 1
    score = pl.Series(scores).gather(np.arange(len(scores)).repeat(rows))
    return pl.DataFrame({"score": score, "treatment": treatment, "outcome": treatment == helped})


@designs()
def test_one_model_has_the_rows_and_numbers_of_cutoff(design):
    trial = pl.DataFrame(data := simulate(900, *design))
    options = MONEY | design_of(data) | {"budget": 9_000, "population": 10_000}
    rule, row = trial.uplift.choose(**options), trial.uplift.cutoff(**options).row(0, named=True)
    assert rule.segments == [row | {"threshold": rule.threshold}]
    assert rule.apply(trial)["treat"].equals(trial["score"] >= row["threshold"])
    totals = (rule.share, rule.profit, rule.profit_low, rule.profit_high, rule.pays)
    names = ("share", "estimate", "conf_low", "conf_high", "pays")
    assert totals == pytest.approx(tuple(row[name] for name in names))


@pytest.mark.parametrize("clusters", [None, 20, 600])
def test_copies_of_a_model_add_no_luck_and_rivals_do(clusters):
    data = simulate(1_500, *["cluster"] * bool(clusters), clusters=clusters)
    rng = np.random.default_rng(1)
    copies = {f"twin{n}": data["score"] * (n + 2) for n in range(4)}
    rivals = {f"rival{n}": data["score"] + 0.3 * rng.random(1_500) for n in range(4)}
    trial = pl.DataFrame(data | copies | rivals).uplift(**design_of(data))
    alone, has_frequencies, rivalled = (
        trial.choose(score=["score", *others], **MONEY).segments[0]
        for others in ([], copies, rivals)
    )
    luck = [row["naive"] - row["estimate"] for row in (alone, has_frequencies, rivalled)]
    assert luck[1] == pytest.approx(luck[0], rel=0.08)
    assert luck[2] > 1.2 * luck[0]
    for name in ("model", "share", "threshold", "naive", "std_error", "pays", "share_low"):
        assert has_frequencies[name] == pytest.approx(alone[name])
    for row in (alone, has_frequencies):
        row["reach"] = row["estimate"] - row["conf_low"]
    assert has_frequencies["reach"] == pytest.approx(alone["reach"], rel=0.03)  # a simulated band


def test_the_winner_is_the_highest_of_cutoffs_peaks():
    rule = TRIAL.uplift.choose(score={"weak": "other", "strong": "score"}, **MONEY)
    best = TRIAL.uplift.cutoff(score=BOTH, **MONEY).sort("naive").row(-1, named=True)
    assert (rule.model, best["model"]) == ("strong", "score")
    assert (rule.share, rule.segments[0]["naive"]) == (best["share"], best["naive"])
    assert rule.profit < best["estimate"]


@pytest.mark.parametrize(
    ("scores", "threshold"),
    [
        ([0.9, 0.4731, 0.4412, 0.1], 0.46),
        (np.array([0.9, 0.04, 0.03999, 0.01], np.float32), 0.039995),
        ([90, 47, 40, 1], 47),
        ([2.0, 0.123, -math.inf], 0.123),
        ([2.0, np.nextafter(1, 2), 1.0], np.nextafter(1, 2)),
    ],
)
def test_the_threshold_is_short_and_selects_the_rows_counted(scores, threshold):
    trial = step(scores, top=2)
    rule = trial.uplift.choose(value=1)
    assert rule.threshold == threshold
    assert rule.apply(trial)["treat"].sum() == rule.segments[0]["n"] == 400


def test_a_float32_twin_among_the_scores_is_left_out_or_named():
    twin = float(np.float32(0.04))
    trial = step([0.04 + 2e-9, twin + 1e-12, twin, 0.01], top=1)
    assert trial.uplift.choose(value=1).apply(trial)["treat"].sum() == 200
    with pytest.warns(UpliftWarning, match="more people than were counted"):
        step([0.04, twin, 0.01], top=1).uplift.choose(value=1)


def test_everybody_and_nobody_need_no_score():
    new = pl.DataFrame({"score": [-5.0, None]})
    for top, threshold in ((3, -math.inf), (0, math.inf)):
        rule = step([0.3, 0.2, 0.1], top).uplift.choose(value=1)
        assert (rule.threshold, rule.share) == (threshold, top / 3)
        assert rule.apply(new)["treat"].to_list() == [bool(top)] * 2
    assert (rule.profit, rule.profit_low, rule.profit_high, rule.pays) == (0, 0, 0, False)


@pytest.mark.parametrize("by", [None, "channel"])
def test_within_gives_a_share_of_each_group_and_fold_one_of_all(by):
    trial = TRIAL.with_columns(pl.col(BOTH) + pl.col("group"))
    within = trial.uplift.choose(score=BOTH, within="group", by=by, **MONEY)
    assert within.apply(trial)["treat"].mean() == pytest.approx(within.share)
    folded = trial.uplift.choose(score=BOTH, fold="group", by=by, **MONEY)
    assert folded.share == within.share
    assert folded.profit_low < within.profit_low
    treats = folded.apply(TRIAL.drop("group"))["treat"]
    assert treats.mean() == pytest.approx(folded.share, abs=0.002)


def test_each_segment_has_its_own_model_and_the_choice_it_would_have_alone():
    flipped = pl.col("channel") == 1
    trial = TRIAL.with_columns(
        a=pl.when(flipped).then("covariate").otherwise("score"),
        b=pl.when(flipped).then("score").otherwise("covariate"),
    )
    rule = trial.uplift.choose(score=["a", "b"], by="channel", **MONEY)
    assert [row["model"] for row in rule.segments] == ["a", "b"]
    for row in rule.segments:
        alone = trial.filter(channel=row.pop("channel")).uplift.choose(score=["a", "b"], **MONEY)
        assert row == pytest.approx(alone.segments[0])
    assert rule.apply(trial)["treat"].mean() == pytest.approx(rule.share)
    assert 0 < rule.profit_low < rule.profit < sum(row["naive"] for row in rule.segments)


@np.errstate(invalid="ignore")
def test_a_part_of_the_total_has_no_luck():
    """Twenty depths that all break even, with the errors of a random walk."""
    rng, depths = np.random.default_rng(0), np.arange(21.0)
    covariance = np.minimum.outer(depths[1:], depths[1:])
    noise = with_variance(normal_draws(covariance, zeros=1)[:300], depths)
    curves, found = rng.standard_normal((1_000, 20)).cumsum(axis=1), []
    for profits in curves:
        curve = Candidates({"estimate": profits, "fits": np.ones(20, bool)}, covariance, ["all"])
        found.append([part for part, _ in parts_of_total(Contest([curve], noise), depths).values()])
    assert curves.max(axis=1).mean() > 2.5
    assert (np.abs(np.mean(found, axis=0)) < 3 * np.std(found, axis=0) / np.sqrt(len(found))).all()


def test_segments_that_win_only_by_luck_get_nobody():
    market = Market("lose", rows=400, segments=20)
    trial, _ = market.draw(np.random.default_rng(0))
    options = market.money | {"cost": 2, "score": "model0", "by": "segment", "points": 10}
    assert trial.uplift.cutoff(**options)["estimate"].sum() > 0
    rule = trial.uplift.choose(**options)
    assert (rule.share, rule.profit, rule.profit_high, rule.pays) == (0, 0, 0, False)
    assert {(row["n"], row["estimate"], row["pays"]) for row in rule.segments} == {(0, 0, False)}


def test_the_total_allows_for_clusters_that_span_segments():
    """Two copies of a trial have twice its error if they are the same people, and not root two."""
    trial = pl.DataFrame(simulate(1_500, "cluster", clusters=700))

    def margin(shift):
        copy = trial.with_columns(pl.col("cluster") + shift, side=1)
        both = pl.concat([trial.with_columns(side=0), copy])
        rule = both.uplift.choose(score=BOTH, by="side", cluster="cluster", **MONEY)
        return rule.profit - rule.profit_low

    assert margin(0) / margin(1_000) == pytest.approx(np.sqrt(2))


def test_a_segment_without_an_arm_gets_nobody():
    trial = TRIAL.filter((pl.col("group") != 1) | (pl.col("treatment") == 1))
    with pytest.warns(UpliftWarning, match="group=1.*treats nobody there"):
        rule = trial.uplift.choose(score=BOTH, by="group", **MONEY)
    treats = rule.apply(trial).group_by("group").agg(pl.col("treat").any()).sort("group")
    assert treats["treat"].to_list() == [True, False, True]
    assert (rule.segments[1]["estimate"], rule.pays) == (None, True)


@pytest.mark.parametrize(
    "keys",
    [
        [3, 1, None],
        [date(2026, 1, day) for day in (1, 2, 3)],
        pd.period_range("2026", "2028", freq="Y"),
    ],
    ids=["integers", "dates", "periods"],
)
def test_keys_from_pandas_keep_their_values(keys):
    trial = pd.DataFrame(simulate(3_000))
    trial["key"] = pd.array(keys).take(trial["group"])
    rule = trial.uplift.choose(by=["key", "channel"], **MONEY)
    assert {row["key"] for row in rule.segments} == set(keys)
    assert rule.apply(trial)["treat"].mean() == pytest.approx(rule.share)


@pytest.mark.parametrize("flaw", ["varies with the score", "sample ratio mismatch"])
def test_nobody_is_chosen_where_the_arms_are_not_comparable(flaw):
    kept = (pl.col("treatment") == 1) | (pl.col("score") * pl.col("cost") < 0.6)
    trial, study = TRIAL.filter(kept | (pl.col("channel") == 0)), {}
    if flaw == "sample ratio mismatch":
        trial, study = TRIAL, {"propensity": 0.45 + 0.3 * pl.col("channel")}
    with pytest.raises(UpliftError, match=flaw):
        trial.filter(channel=1).uplift.choose(**study, **MONEY)
    with pytest.warns(UpliftWarning, match=f"{flaw}.*channel=1.*treats nobody there"):
        rule = trial.uplift.choose(by="channel", **study, **MONEY)
    assert set(rule.apply(trial).filter("treat")["channel"]) == {0}


def test_in_a_log_only_the_rankings_that_show_its_gap_compete():
    """Below the gap nobody was treated and nobody buys, so noise would seem to earn the most."""
    above = pl.col("score") > 0.5
    log = TRIAL.with_columns(pl.col("treatment", "outcome") * above, noise="cost")
    with pytest.warns(UpliftWarning, match="do not overlap"):
        table, rule = (
            getattr(log.uplift, method)(score=["noise", "score"], **MONEY)
            for method in ("cutoff", "choose")
        )
    assert table["naive"].is_null().to_list() == [True, False]
    assert (rule.model, rule.profit) == ("score", table["estimate"][1])


def test_a_small_holdout_that_lacks_buyers_does_not_pay():
    """3% of 3,600 treated bought, and 2 of 400 controls."""
    counts = pl.DataFrame({"score": 1.0, "treatment": [1, 0], "n": [3_600, 400], "sales": [108, 2]})
    trial = counts.uplift(outcome=Totals(count="n", successes="sales"))
    (row,) = trial.cutoff(value=100, cost=1).rows(named=True)
    pooled = 100 * 4_000 * np.sqrt(0.0275 * (1 - 0.0275) * (1 / 3_600 + 1 / 400))
    assert 3 * row["std_error"] < row["naive"] < 1.96 * pooled
    assert not row["pays"]
    assert trial.cutoff(value=100, cost=0.5)["pays"].item()


def test_a_verdict_against_random_allows_for_unlike_models_but_not_for_copies():
    rng = np.random.default_rng(2)
    noise = {f"noise{n}": rng.random(len(TRIAL)) for n in range(20)}
    trial = TRIAL.with_columns(**noise)
    table = trial.uplift.summary(score=list(noise))
    lucky = table.filter(pl.col("p_value") < 0.04)
    assert len(lucky)
    assert table["verdict"].str.starts_with("not significantly different from random").all()
    copies = {f"copy{n}": lucky["model"][0] for n in range(20)}
    assert trial.uplift.summary(score=copies)["verdict"].str.contains("than random").all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score": -pl.col("score")}, "no expression as score=. Add it"),
        ({"by": pl.col("group") > 0}, "no expression as by="),
        ({"within": pl.col("group") > 0}, "no expression as within="),
        ({"level": None}, "needs a level"),
        ({"outcome": ["outcome", "covariate"]}, "takes one outcome"),
        ({"score": dict.fromkeys(map(str, range(201)), "score")}, "up to 200 models"),
        ({"score": dict.fromkeys(map(str, range(51)), "score"), "points": 1_000}, "980 at most"),
        ({"by": "cost"}, "3,000 segments"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(UpliftError, match=message):
        TRIAL.uplift.choose(**MONEY | options)


def test_expressions_that_the_rule_does_not_read_are_taken():
    rule = TRIAL.uplift.choose(value=pl.col("cost") * 9, cost=1.5, fold=pl.col("group") > 0)
    assert rule.pays
