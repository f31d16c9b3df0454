"""`arms=` gives the numbers of one call for each arm, with verdicts that allow for them all."""

import numpy as np
import polars as pl
import pytest

from tests.calls import calls
from tests.simulations.bounds import bounds
from tests.trials import assert_same, simulate
from uplift_frames import UpliftError, UpliftWarning

ARMS = ["Letter", "call"]
SCORES = {"Letter": "a", "call": "b"}


def campaign(n=3_000, seed=0, effect=0.4, arms=("none", *ARMS)):
    rng = np.random.default_rng(seed)
    a, b, arm = rng.random(n), rng.random(n), rng.choice(arms, n)
    rate = 0.3 + effect * (a * (arm == "Letter") + b * (arm == "call") / 2)
    data = {"a": a, "b": b, "treatment": arm, "outcome": rng.random(n) < rate}
    return pl.DataFrame(
        data | {"region": rng.choice(["x", "y"], n), "week": rng.integers(3, size=n)}
    )


def one_by_one(frame, method, per_arm, **options):
    tables = [
        getattr(frame.uplift, method)(
            treated=arm, control="none", **per_arm(arm), **options
        ).with_columns(arm=pl.lit(arm))
        for arm in ARMS
    ]
    return pl.concat(tables)


@pytest.mark.either_client
def test_each_arm_is_judged_by_its_own_score_and_cost(any_adapter):
    frame, costs = campaign(), {"Letter": 0.5, "call": "b"}
    options = {"value": 4, "points": 3, "by": "region"}
    found = any_adapter.profit(frame, arms=ARMS, score=SCORES, cost=costs, **options)
    assert found.columns[:3] == ["region", "model", "arm"]
    expected = one_by_one(
        frame, "profit", lambda a: {"score": SCORES[a], "cost": costs[a]}, **options
    )
    assert_same(found, expected.sort("region", maintain_order=True).select(found.columns))


def test_a_score_may_be_missing_for_the_other_arms(adapter):
    frame = campaign().with_columns(a=pl.when(pl.col("treatment") != "call").then("a"))
    found = adapter.qini(frame, arms=ARMS, score=SCORES)
    assert_same(
        found, one_by_one(frame, "qini", lambda a: {"score": SCORES[a]}).select(found.columns)
    )


def test_the_arm_follows_the_outcome(adapter):
    frame = campaign().with_columns(spend=pl.col("outcome") * pl.col("a"))
    found = adapter.effect(frame, arms=ARMS, outcome=["outcome", "spend"])
    assert found[:, :2].rows() == [(y, arm) for y in ("outcome", "spend") for arm in ARMS]


def test_propensities_are_those_of_the_arm_against_the_control():
    frame = campaign(arms=("none", "none", *ARMS)).with_columns(half=0.5, quarter=0.25)
    chances = {"none": "half", "Letter": "quarter", "call": "quarter"}
    found = frame.uplift.auuc(arms=ARMS, score="a", propensity=chances)
    expected = one_by_one(frame, "auuc", lambda _: {}, score="a", propensity=1 / 3)
    assert_same(found, expected.select(found.columns))


def test_a_segment_that_holds_one_arm_only_keeps_its_place(adapter):
    only_calls = (pl.col("treatment") == "call") & (pl.col("a") < 0.1)
    frame = campaign().with_columns(
        region=pl.when(only_calls).then(pl.lit("a")).otherwise("region")
    )
    with pytest.warns(UpliftWarning, match="For arm 'call'.*region='a'"):
        found = adapter.effect(frame, arms=ARMS, by="region")
    assert found["region", "arm"].rows() == [("a", "call"), *((r, a) for r in "xy" for a in ARMS)]
    assert found["estimate"].is_null().to_list() == [True, *[False] * 4]


def test_each_arm_keeps_its_own_periods(adapter):
    frame = campaign().filter((pl.col("week") > 0) | (pl.col("treatment") == "call"))
    with pytest.warns(UpliftWarning, match="For arm 'call'"):
        found = adapter.monitor(frame, time="week", arms=ARMS)
    assert found["arm", "period"].rows() == [
        ("Letter", 1),
        ("Letter", 2),
        *(("call", w) for w in range(3)),
    ]


@pytest.mark.parametrize(
    ("method", "options"), [("compare", {"score": ["a", "b"]}), ("across", {"columns": "region"})]
)
def test_adjusted_p_values_allow_for_all_the_arms(method, options):
    found = getattr(campaign().uplift, method)(arms=ARMS, **options).unique("arm").sort("p_value")
    low, high = found["p_value"]
    assert found["p_adjusted"].to_list() == pytest.approx(
        [min(2 * low, 1), min(max(2 * low, high), 1)]
    )


def test_three_useless_arms_seldom_get_a_verdict():
    trials, arms = 400, ["Letter", "call", "text"]
    frame = campaign(800 * trials, effect=0, arms=("none", *arms))
    frame = frame.with_columns(trial=pl.int_range(pl.len()) % trials)
    table = frame.uplift.summary(arms=arms, score="a", by="trial")
    wrong = table.filter(pl.col("verdict").str.contains("better|worse"))["trial"].n_unique()
    assert 0 < 100 * wrong / trials <= bounds(5, trials)[1]
    assert table.filter(pl.col("p_value") < 0.05)["trial"].n_unique() / trials > 0.09


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arms": ["Leter", "call"]}, "'Leter' is not in .*Did you mean 'Letter'"),
        ({"score": {"Letter": "a"}}, "score= maps arms, and lacks 'call'. Add it"),
        ({"treated": "call"}, "arms= compares each arm.*pass one of them"),
        ({"arms": ["call", " CALL"]}, "names one arm twice"),
        ({"arms": []}, "arms is empty"),
        ({"arms": ["none", "call"], "control": "none"}, "given as control and treated"),
        ({"propensity": 0.5}, "propensity= maps each arm's label"),
    ],
)
def test_bad_input_names_the_cause_and_the_remedy(options, message):
    with pytest.raises(UpliftError, match=message):
        campaign().uplift.qini(**{"arms": ARMS, "score": "a"} | options)


OF_VERDICTS = (
    "^(verdict|p_adjusted|p_behind_best|pays|status|running_.*|.*_since|share_low|share_high)$"
)


@calls("arms")
@pytest.mark.usefixtures("quiet")
@pytest.mark.either_client
@pytest.mark.in_turn("any_adapter")
def test_every_method_gives_the_numbers_of_one_call_for_each_arm(any_adapter, eager, call):
    data = simulate(1_500)
    data["treatment"] = data["treatment"] * (1 + np.arange(1_500) % 2)
    found = call(any_adapter, data, arms=[2, 1])
    expected = pl.concat(
        call(eager, data, treated=arm).with_columns(arm=pl.lit(str(arm))) for arm in (2, 1)
    )
    same = pl.exclude(OF_VERDICTS, *(["^(conf|gain)_.*$"] if call.method == "cutoff" else []))
    found = found.sort("arm", descending=True, maintain_order=True)
    assert_same(found.select(same), expected.select(found.columns).select(same), 1e-7, 1e-7)


def test_choose_and_allocate_take_the_listed_arms_together():
    frame = campaign(9_000, arms=("none", "text", *ARMS))
    trial = frame.uplift(arms=ARMS, control="none", score=SCORES | {"text": "a"}, value=9, cost=1)
    spelt_out = {"treated": ARMS, "control": "none", "score": SCORES, "value": 9}
    costs = dict.fromkeys(ARMS, 1)
    assert trial.choose() == frame.uplift.choose(cost=costs, **spelt_out)
    assert_same(trial.allocate(), frame.uplift.allocate(cost=costs, **spelt_out))
    fresh = campaign(9_000, seed=1)
    tested = fresh.uplift(arms=ARMS, value=9, cost=1).policy(trial.choose())
    assert_same(tested, fresh.uplift.policy(trial.choose(), value=9, cost=costs))
    with pytest.raises(UpliftError, match="cost= maps arms, and lacks 'call'"):
        trial.choose(cost={"Letter": 1})
