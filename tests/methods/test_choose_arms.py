"""`choose` with several arms, against the rule applied to the rows."""

import numpy as np
import polars as pl
import pytest

import uplift_frames
from tests import oracle
from tests.calls import COLUMNS
from tests.trials import ARMS, COSTS, SCORES, several_arms
from uplift_frames import Rule, Totals, UpliftError, UpliftWarning
from uplift_frames._methods.choose import prices

OFFER = {"score": SCORES, "cost": COSTS, "value": 3}


def trial(n=1_200, effect=1.0):
    """Each arm's effect is its score, times `effect`."""
    data = several_arms(n)
    for arm, name in SCORES.items():
        data["outcome"] += effect * data[name] * (data["treatment"] == arm)
    return data


def arms_at(data, threshold, cost=COSTS):
    """Each row's arm, counted from 1, and the costs as [arm, row]."""
    zeros = np.zeros(len(data["w"]))
    costs = np.array([zeros, *(zeros + data.get(each, each) for each in cost.values())])
    return (np.array([zeros, *map(data.get, SCORES.values())]) - threshold * costs).argmax(0), costs


def profits(data, arm, costs, weight):
    """Each row's doubly robust profit under those arms."""
    gains = oracle.gains_of_arms(data, ["control", *ARMS], weight)
    return (OFFER["value"] * gains - costs)[arm, np.arange(len(arm))]


@pytest.mark.parametrize("options", [{}, {"budget": 200}, {"resolution": 64, "weight": "w"}])
def test_the_rule_gives_the_arms_that_were_counted(adapter, options):
    data = trial()
    rule = adapter.frame(data).uplift.choose(**OFFER, **options)
    (row,), weight = rule.segments, data["w"] if "weight" in options else np.ones(1_200)
    arm, costs = arms_at(data, rule.threshold)
    applied = adapter.table(rule.apply(adapter.frame(data)))["treat"]
    assert applied.to_list() == np.array(["control", *ARMS])[arm].tolist()
    assert row["naive"] == pytest.approx(profits(data, arm, costs, weight) @ weight)
    assert row["total_cost"] == pytest.approx(np.choose(arm, costs) @ weight)
    assert row["total_cost"] <= options.get("budget", np.inf)
    assert rule.share == pytest.approx(np.average(arm > 0, weights=weight))
    assert 0 < rule.profit_low < rule.profit < row["naive"]
    assert rule.pays
    assert list(row) == COLUMNS["cutoff"].split()
    assert len(repr(rule.threshold)) <= 8


@pytest.mark.parametrize("budget", range(100, 1_300, 170))
def test_no_price_parts_returns_that_differ_by_rounding_alone(eager, budget):
    data, cost = trial(), {"a": 1, "b": 2, "c": 3}
    data |= {name: data[name].round(1) for name in SCORES.values()}
    rule = eager.frame(data).uplift.choose(score=SCORES, cost=cost, value=50, budget=budget)
    spent = rule.apply(eager.frame(data))["treat"].replace_strict(cost, default=0).sum()
    assert 0 < spent == rule.segments[0]["total_cost"] <= budget


@pytest.mark.parametrize("size", [1, 4, 100])
def test_the_candidates_vary_together_as_their_people_or_clusters_do(eager, monkeypatch, size):
    data, seen, contest = trial(), [], prices.Contest
    data["unit"], weight = np.arange(1_200) // size, data["w"]
    monkeypatch.setattr(prices, "Contest", lambda *a: seen.extend(a[0]) or contest(*a))
    study = {"weight": "w", "cluster": "unit" if size > 1 else None}
    eager.frame(data).uplift.choose(points=4, **OFFER, **study)
    ((table, covariance, _),) = seen
    budgets = table["total_cost"][: -len(ARMS)]
    bought = eager.allocate(data, score=SCORES, cost=COSTS, budget=budgets, weight="w")
    rules = [arms_at(data, each) for each in bought["threshold"]]
    rules += [(np.full(1_200, arm + 1), rules[0][1]) for arm in range(len(ARMS))]

    def each_row(weights):
        return np.array([profits(data, *rule, weights) for rule in rules])

    units = np.unique(data["unit"])
    if size == 100:
        left = (weight * (data["unit"] != unit) for unit in units)
        means = [np.average(each_row(each), 1, each) for each in left]
        expected = np.cov(means, rowvar=False, ddof=0) * (len(units) - 1) * weight.sum() ** 2
    else:
        centred = each_row(weight) - np.average(each_row(weight), 1, weight)[:, None]
        expected = np.cov([np.bincount(data["unit"], f * weight) for f in centred]) * len(units)
    np.testing.assert_allclose(covariance, expected)


def test_totals_choose_as_their_people_do(eager):
    frame = pl.DataFrame(trial(500)).with_columns(count=1 + (pl.int_range(500) % 5 == 0))
    people = frame[np.arange(500).repeat(frame["count"])]
    (row,) = frame.uplift.choose(outcome=Totals(count="count", each="outcome"), **OFFER).segments
    assert row == pytest.approx(people.uplift.choose(**OFFER).segments[0])


def test_a_population_scales_the_money_and_not_the_price(eager):
    choose = eager.frame(trial()).uplift.choose
    small, large = choose(budget=300, **OFFER), choose(budget=3_000, population=12_000, **OFFER)
    assert large.threshold == small.threshold
    assert large.profit_low == pytest.approx(10 * small.profit_low)


def test_a_rule_that_buys_every_upgrade_has_a_price_of_0(eager):
    rule = eager.frame(trial(effect=1e3)).uplift.choose(points=5, **OFFER)
    assert rule.threshold == 0


@pytest.mark.parametrize(
    ("changes", "options"),
    [
        ({}, {"value": 0.01}),
        ({}, {"budget": 0}),
        (dict.fromkeys(SCORES.values(), -np.ones(1_200)), {}),
    ],
)
def test_nobody_is_treated_where_nothing_earns(eager, changes, options):
    frame = eager.frame(trial(effect=0) | changes)
    rule = frame.uplift.choose(**OFFER | options)
    assert (rule.threshold, rule.share, rule.profit, rule.pays) == (np.inf, 0, 0, False)
    assert set(rule.apply(frame)["treat"]) == {"control"}


def test_a_small_holdout_without_buyers_makes_nothing_sure(eager):
    arm = np.where(np.arange(2_000) < 60, 0, 1 + np.arange(2_000) % 2)
    data = {"treatment": arm, "outcome": (np.arange(2_000) % 50 > 47), "s": np.ones(2_000)}
    data["outcome"] &= arm > 0
    rule = eager.frame(data).uplift.choose(score={1: "s", 2: "s"}, cost={1: 1, 2: 2}, value=60)
    assert rule.profit - 2 * rule.segments[0]["std_error"] > 0
    assert (rule.profit_low, rule.pays) == (None, False)


def test_an_uneven_rate_in_one_arm_is_refused(eager):
    data = trial(8_000)
    kept = (data["treatment"] != "b") | (data["score_b"] < 0) | (data["w"] < 1)
    with pytest.raises(UpliftError, match="varies with the score"):
        pl.DataFrame(data).filter(kept).uplift.choose(**OFFER)


def test_a_sample_ratio_mismatch_is_refused(eager):
    choose = eager.frame(trial(4_000)).uplift.choose
    even = dict.fromkeys(["control", *ARMS], 0.25)
    assert choose(propensity=even, **OFFER).pays
    with pytest.raises(UpliftError, match="sample ratio mismatch"):
        choose(propensity=even | {"a": 0.15, "b": 0.35}, **OFFER)


def test_a_gap_leaves_a_rule_for_nobody_with_no_estimate(eager):
    frame = pl.DataFrame(trial(4_000)).filter(
        (pl.col("treatment") != "b") | (pl.col("score_b") < 0)
    )
    with pytest.warns(UpliftWarning) as caught:
        rule = frame.uplift.choose(**OFFER)
    assert any("do not overlap" in str(each.message) for each in caught)
    assert (rule.threshold, rule.profit, rule.pays) == (np.inf, None, False)


@pytest.mark.parametrize(
    ("held", "typed", "expected"),
    [
        (["No Mail", "Letter"], "letter", {"No Mail", "letter"}),
        ([0.0, 1.0], 1, {0, 1}),
        ([0, 1], "1", {"0", "1"}),
    ],
)
def test_labels_are_as_typed_and_the_controls_is_the_trials(
    adapter, tmp_path, held, typed, expected
):
    data = trial()
    frame = adapter.frame(data | {"treatment": np.where(data["treatment"] == "a", *held[::-1])})
    rule = frame.uplift.choose(score={typed: "score_a"}, cost={typed: 1}, value=3)
    assert set(adapter.table(rule.apply(frame))["treat"]) == expected
    rule.save(tmp_path / "rule.json")
    assert Rule.load(tmp_path / "rule.json") == rule


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": "treatment"}, "takes no by="),
        ({"incurred": "w"}, "takes no incurred="),
        ({"value": "w"}, "value= is one number"),
        ({"level": None}, "needs a level"),
        ({"within": "w"}, "within"),
        ({"score": "score_a"}, "maps each arm"),
        ({"score": SCORES | {"a": -pl.col("score_a")}}, "no expression as score="),
        ({"cost": COSTS | {"a": pl.col("w")}}, "no expression as cost="),
        ({"points": 5_000}, "points"),
    ],
)
def test_what_a_rule_of_arms_refuses(options, message):
    with pytest.raises(UpliftError, match=message):
        uplift_frames.choose(pl.DataFrame(trial(40)), **OFFER | options)


@pytest.mark.either_client
def test_spark_chooses_as_polars_does(spark_adapter, eager):
    arms = {"score": {"a": "score_a", "b": "score_b"}, "cost": {"a": 1, "b": "cost_b"}}
    options = OFFER | arms | {"treated": ["a", "b"], "points": 5, "resolution": 4_096}
    found, expected = (h.frame(trial(500)).uplift.choose(**options) for h in (spark_adapter, eager))
    assert found.segments[0] == pytest.approx(expected.segments[0])
