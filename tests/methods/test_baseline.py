"""`choose` and `cutoff`: a model must beat the baseline, within one budget, by score or profit."""

from itertools import permutations

import numpy as np
import polars as pl
import pytest

from uplift_frames import UpliftError, UpliftWarning
from uplift_frames._core.draws import normal_draws
from uplift_frames._methods.choose.contest import HURDLE, Candidates, Contest

MONEY = {"value": 10, "cost": 1, "points": 20}
MODELS = ["score", "a", "b"]


def trial(effect, rows=8_000, seed=0):
    """Treating breaks even at an effect of 0.1. The columns `a` and `b` are noise."""
    rng = np.random.default_rng(seed)
    frame = pl.DataFrame({name: rng.random(rows) for name in (*MODELS, "chance")})
    return frame.with_columns(
        treatment=rng.random(rows) < 0.5,
        side=np.arange(rows) % 4 == 0,
        worth=10 * rng.lognormal(-0.5, 1, rows),
        fee=rng.choice([0, 1, 2.0], rows),
    ).with_columns(outcome=pl.col("chance") < 0.2 + pl.col("treatment") * effect)


def earned(frame):
    means = frame.group_by("treatment").agg(pl.mean("outcome")).sort("treatment")["outcome"]
    return len(frame) * (10 * (means[1] - means[0]) - 1)


SLOPE = 0.6 * pl.col("score") - 0.1


def test_useless_models_mostly_give_way_to_everybody():
    frames = [trial(0.2, 4_000, seed) for seed in range(10)]
    rules = [frame.uplift.choose(score=MODELS, **MONEY) for frame in frames]
    simple = [(rule, frame) for rule, frame in zip(rules, frames, strict=True) if rule.share == 1]
    assert len(simple) >= 7
    for rule, frame in simple:
        assert (rule.baseline, rule.gain, rule.gain_low, rule.gain_high) == ("everybody", 0, 0, 0)
        assert rule.profit == pytest.approx(earned(frame), rel=1e-3)
        alone = frame.uplift.policy(value=10, cost=1).filter(term="profit")
        assert rule.profit_low == pytest.approx(alone["conf_low"].item(), rel=0.01)


@pytest.mark.parametrize(("shift", "baseline"), [(0, "everybody"), (-0.15, "nobody")])
def test_a_real_signal_gains_over_the_baseline(shift, baseline):
    frame = trial(SLOPE + shift, 30_000)
    rule = frame.uplift.choose(score=MODELS, **MONEY)
    assert (rule.model, rule.baseline) == ("score", baseline)
    assert rule.gain == pytest.approx(rule.profit - max(earned(frame), 0))
    true_gain = 30_000 * 3 * (1 / 3 if baseline == "everybody" else 5 / 12) ** 2
    assert 0 < rule.gain_low < true_gain < rule.gain_high


@pytest.mark.parametrize(("factor", "treats"), [(0.99, False), (1.01, True)])
def test_a_peak_must_clear_its_optimism_by_the_hurdle(factor, treats):
    """With one candidate of standard error 1, the optimism at x is the normal density there."""
    grid = np.linspace(0, 1, 10_001)
    edge = grid[np.argmax(grid > HURDLE * np.exp(-(grid**2) / 2) / np.sqrt(2 * np.pi))]
    table = {"estimate": np.array([edge * factor**3]), "fits": np.array([True])}
    contest = Contest([Candidates(table, np.eye(1), [])], normal_draws(np.eye(1), zeros=1))
    assert table["estimate"] > contest.optimism()
    assert bool(contest.with_models.column) == treats


def test_under_a_budget_the_gain_is_over_a_random_pick_of_the_same_cost():
    frame = trial(SLOPE)
    rule = frame.uplift.choose(score=MODELS, budget=2_000, **MONEY)
    assert (rule.baseline, rule.share) == ("random", 0.25)
    assert rule.gain == pytest.approx(rule.profit - earned(frame) / 4, rel=0.01)
    assert rule.gain_low > 0
    useless = frame.uplift.choose(score="a", budget=2_000, **MONEY)
    assert useless.share > 0
    assert useless.gain_low < 0 < useless.gain_high


def test_pays_is_a_lower_bound_above_zero_which_allows_for_all_the_models():
    frame = trial(0.3 * pl.col("score") - 0.05, 24_000).with_columns(part=pl.int_range(24_000) % 12)
    alone = frame.uplift.cutoff(by="part", **MONEY)
    among = frame.uplift.cutoff(score=MODELS, by="part", **MONEY).filter(model="score")
    assert set(alone["pays"]) == {True, False}
    for table in (alone, among):
        assert table["pays"].equals((table["conf_low"] > 0).fill_null(False))
    assert among["estimate"].equals(alone["estimate"])
    cut = (alone["gain"] > 0) & alone["conf_low"].is_not_null()
    assert (among["conf_low"] < alone["conf_low"]).filter(cut).all()


@pytest.mark.parametrize(("responders", "has_bound"), [(19, False), (20, True)])
def test_too_few_responders_leave_no_lower_bound(responders, has_bound):
    number = np.arange(2_000)
    frame = pl.DataFrame(
        {"score": 1.0, "treatment": number < 1_000, "outcome": number < responders}
    )
    rule = frame.uplift.choose(value=1)
    assert (rule.share, rule.profit_low is not None, rule.pays) == (1, has_bound, has_bound)


@pytest.mark.parametrize("effect", [SLOPE, 0.2])
@pytest.mark.parametrize("by", [None, "side"])
def test_the_order_of_the_models_does_not_matter(effect, by):
    frame = trial(effect, 2_000)
    first, *others = (
        frame.uplift.choose(score=list(order), by=by, **MONEY)
        for order in list(permutations(MODELS))[::2]
    )
    for other in others:
        assert other.profit == pytest.approx(first.profit)
        assert other.segments == [pytest.approx(row) for row in first.segments]


def test_each_segment_has_its_own_baseline_and_the_campaign_one_gain():
    frame = trial(pl.when("side").then(0.3).otherwise(SLOPE - 0.15), 24_000)
    rule = frame.uplift.choose(by="side", **MONEY)
    cut, whole = rule.segments
    assert (cut["baseline"], whole["baseline"], whole["share"]) == ("nobody", "everybody", 1)
    assert 0 < rule.gain_low < 18_000 * 3 * (5 / 12) ** 2 < rule.gain_high
    assert rule.pays == (rule.profit_low > 0)
    with pytest.raises(UpliftError, match="segments"):
        _ = rule.baseline


def test_segments_whose_models_gain_nothing_in_total_get_their_baselines():
    frame = trial(0.2, 40_000).with_columns(part=pl.int_range(40_000) % 20)
    assert (frame.uplift.cutoff(by="part", **MONEY)["gain"] > 0).any()
    rule = frame.uplift.choose(by="part", **MONEY)
    assert (rule.share, rule.gain, rule.gain_low, rule.gain_high) == (1, 0, 0, 0)
    assert rule.profit == pytest.approx(earned(frame), rel=0.05)


def test_a_budget_is_divided_among_the_segments_by_their_size():
    frame, options = trial(SLOPE), MONEY | {"by": "side", "budget": 1_000, "points": 1}
    assert frame.uplift.cutoff(**options)["total_cost"].to_list() == [750, 250]
    assert frame.uplift.choose(**options).apply(frame)["treat"].sum() == 1_000


@pytest.mark.parametrize("options", [{}, {"by": "side"}, {"within": "side"}, {"resolution": 256}])
def test_ranking_by_profit_selects_by_the_return_on_cost(adapter, options):
    frame = trial(0.2 * pl.col("score"), 20_000)
    given = adapter.frame({name: frame[name].to_numpy() for name in frame.columns})
    money = {"value": "worth", "cost": 1.0, "points": 20} | options
    plain, rule = (given.uplift.choose(rank_by=each, **money) for each in ("score", "profit"))
    assert rule.profit > 1.1 * plain.profit
    treats = adapter.table(rule.apply(given))["treat"]
    assert treats.mean() == pytest.approx(rule.share)
    if not options:
        assert treats.equals(frame["score"] * frame["worth"] >= rule.threshold)


def test_a_cost_of_zero_ranks_by_the_worth_alone_and_the_report_says_so():
    frame = trial(0.3 * pl.col("score") - 0.03, 20_000)
    money = {"value": "worth", "cost": "fee", "rank_by": "profit"}
    review = frame.uplift.report(profile="worth", **money)
    assert review.rule == frame.uplift.choose(**money)
    returns = frame["score"] * frame["worth"] / frame["fee"].replace(0, 1)
    assert review.rule.apply(frame)["treat"].equals(returns >= review.rule.threshold)
    assert "score * worth / fee" in review._repr_html_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rank_by": "roi", "value": 1}, "rank_by"),
        ({"rank_by": "profit", "value": pl.col("worth") * 2}, "no expression as value="),
    ],
)
def test_what_rank_by_refuses(options, message):
    with pytest.raises(UpliftError, match=message):
        trial(0.2, 100).uplift.choose(**options)


def test_a_rule_knows_its_own_rows_and_its_scores_range():
    frame = trial(SLOPE)
    rule = frame.uplift.choose(**MONEY)
    assert list(rule._record.score_range) == [(frame["score"].min(), frame["score"].max())]
    assert rule._record.trial_totals["people"] == len(frame)
    with pytest.warns(UpliftWarning, match="chosen on"):
        assert frame.uplift.policy(rule, value=10).filter(term="profit")["estimate"].item() is None


@pytest.mark.either_client
def test_spark_ranks_by_profit_as_polars_does(spark_adapter, eager):
    frame = trial(0.4 * pl.col("score") - 0.1, 1_000)
    data = {name: frame[name].to_numpy() for name in frame.columns}
    options = {"value": "worth", "cost": "fee", "rank_by": "profit", "points": 5}
    found, expected = (
        each.frame(data).uplift.choose(resolution=4_096, **options)
        for each in (spark_adapter, eager)
    )
    assert found.segments[0] == pytest.approx(expected.segments[0])
