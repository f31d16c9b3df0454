"""`profit`, `cutoff` and `allocate`."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from scipy.optimize import linprog

from tests import oracle
from tests.trials import ARMS, COSTS, SCORES, assert_same, design_of, several_arms, simulate
from uplift_frames import UpliftError, UpliftWarning


@settings(max_examples=25)
@given(
    seed=st.integers(0, 999),
    ties=st.booleans(),
    weighted=st.booleans(),
    cost=st.sampled_from([0.1, 1.0, "cost"]),
    budget=st.sampled_from([None, 0, 30, 123.4]),
)
def test_the_threshold_selects_the_rows_counted_within_the_budget(
    eager, seed, ties, weighted, cost, budget
):
    data = simulate(500, *["weight"] * weighted, seed=seed, ties=ties)
    row = eager.cutoff(data, value=6, cost=cost, budget=budget, **design_of(data)).row(
        0, named=True
    )
    chosen = data["score"] >= (np.inf if row["threshold"] is None else row["threshold"])
    spent = (oracle.weights(data) * chosen * data.get(cost, cost)).sum()
    assert (row["n"], row["total_cost"]) == pytest.approx(
        (oracle.weights(data)[chosen].sum(), spent)
    )
    assert row["incremental"] == pytest.approx(oracle.gain(data, "uplift", chosen))
    assert budget is None or row["total_cost"] <= budget
    assert row["naive"] >= row["estimate"] >= 0
    assert (row["estimate"] > 0) == (row["share"] > 0)
    assert row["share_low"] <= row["share"] <= row["share_high"]


def test_the_naive_peak_is_the_best_edge_of_a_tie(any_adapter):
    data = simulate(3_000, ties=True)
    row = any_adapter.cutoff(data, value=5, cost=1).row(0, named=True)
    shares, heights = oracle.curve(data, "uplift")
    profits = 5 * heights - 3_000 * shares
    assert (row["share"], row["naive"], row["treat_all"]) == pytest.approx(
        (shares[profits.argmax()], profits.max(), profits[-1])
    )
    assert row["pays"]


def test_a_budget_between_grid_points_is_used_up(any_adapter):
    data = simulate(2_000)
    data["outcome"] = data["treatment"]
    row = any_adapter.cutoff(data, value=5, cost=0.1, budget=30.3, points=4).row(0, named=True)
    assert (row["n"], row["total_cost"], row["pays"]) == (303, 30.3, True)


def test_a_losing_campaign_treats_nobody(adapter):
    row = adapter.cutoff(simulate(2_000), value=1, cost=2).row(0, named=True)
    assert [row[name] for name in ("share", "n", "threshold", "estimate", "pays")] == [
        0,
        0,
        None,
        0,
        False,
    ]
    assert row["treat_all"] < 0


def test_population_scales_people_and_money_over_all_segments(adapter):
    data, options = simulate(900), {"value": 6, "by": "group"}
    amounts = "n|incremental|total_cost|naive|estimate|std_error|conf_.*|treat_all|random|gain.*"
    money = pl.col(f"^({amounts})$")
    for method, small, large in (("profit", {}, {}), ("cutoff", {"budget": 80}, {"budget": 800})):
        scaled = adapter.run(method, data, cost="cost", population=9_000, **large, **options)
        assert_same(
            scaled,
            adapter.run(method, data, cost="cost", **small, **options).with_columns(money * 10),
            1e-7,
        )


def test_profit_is_zero_for_nobody_and_null_without_both_arms(adapter):
    data = {"score": [4, 3, 2, 1], "treatment": [1, 0, 1, 0], "outcome": [1, 0, 0, 0]}
    table = adapter.profit(data, value=10, cost=1, points=4)
    assert table["estimate"].to_list() == [0, None, 18, 12, 16]
    assert table.select("std_error", "conf_low", "conf_high").row(0) == (0, 0, 0)
    assert table["random"].to_list() == [0, 4, 8, 12, 16]


def test_cutoff_refuses_integers_that_a_float_cannot_hold(any_adapter):
    data = simulate(100) | {"score": 2**60 + np.arange(100)}
    with pytest.raises(UpliftError, match=r"2\*\*53"):
        any_adapter.cutoff(data, value=5, cost=1)


def solved(data, scores, costs, weight, budget):
    """The best policy [arm, row] by a general solver, and its evaluation."""
    n = len(weight)
    limits = np.vstack([(costs * weight).ravel(), np.tile(np.eye(n), len(ARMS))])
    policy = linprog(-(scores * weight).ravel(), limits, [budget, *np.ones(n)]).x.reshape(-1, n)

    def evaluation(arm):
        inside = data["treatment"] == arm
        mean = oracle.mean(data["outcome"], weight * inside)
        return mean + inside * (data["outcome"] - mean) / oracle.mean(inside, weight)

    gains = np.array([evaluation(arm) - evaluation("control") for arm in ARMS])
    return policy, (policy * gains * weight).sum(), gains


@settings(max_examples=20)
@given(seed=st.integers(0, 999), budget=st.floats(0.1, 60), weighted=st.booleans())
def test_allocation_picks_the_policy_of_a_linear_programme(eager, seed, budget, weighted):
    data = several_arms(30, seed)
    scores, costs = (np.array([data[name] for name in names.values()]) for names in (SCORES, COSTS))
    weight = data["w"] if weighted else np.ones(30)
    policy, gain, gains = solved(data, scores, costs, weight, budget)
    table = eager.allocate(
        data, score=SCORES, cost=COSTS, budget=budget, weight="w" if weighted else None
    )
    row = table.row(0, named=True)
    assert (row["estimate"], row["total_cost"]) == pytest.approx(
        (gain, (policy * costs * weight).sum()), abs=1e-6
    )
    np.testing.assert_allclose(
        [row[f"share_{arm}"] for arm in ARMS], policy @ weight / weight.sum(), atol=1e-7
    )

    net = np.vstack([np.zeros(30), scores - row["threshold"] * costs])
    clear = np.diff(np.sort(net, axis=0), axis=0)[-1] > 1e-9  # all but the person at the margin
    np.testing.assert_allclose(
        np.eye(4)[net.argmax(axis=0)].T[1:, clear], policy[:, clear], atol=1e-7
    )
    overall = np.tile((gains @ weight / weight.sum())[:, None], 30)
    assert row["random"] == pytest.approx(solved(data, overall, costs, weight, budget)[1], abs=1e-6)


def test_allocation_pools_ties_and_spans_the_whole_path(adapter):
    data = several_arms(80) | {name: np.full(80, 1.0 + i) for i, name in enumerate(SCORES.values())}
    table = adapter.allocate(data, score=SCORES, cost={"a": 1, "b": 4, "c": 5}, points=10)
    assert table["budget"].to_list() == pytest.approx(np.linspace(0, 400, 11))
    assert table.select("share_a", "share_b", "share_c")[[0, 1, 6, 10]].rows() == [
        (0, 0, 0),
        pytest.approx((0.5, 0, 0)),
        pytest.approx((0.5, 0, 0.5)),
        pytest.approx((0, 0, 1)),
    ]


def test_an_allocations_threshold_selects_those_counted_or_is_null(adapter):
    data = simulate(300) | {"score": np.repeat([0.3, 0.1, 0.02], 100)}
    table = adapter.allocate(data, score={1: "score"}, cost={1: 3}, budget=[150, 300, 600, 900])
    inside_a_tie, *at_edges = table["threshold"]
    assert inside_a_tie is None
    assert [(data["score"] - price * 3 > 0).sum() for price in at_edges] == [100, 200, 300]


def test_a_small_arm_without_big_buyers_does_not_make_a_campaign_pay(adapter):
    # Had orders the same spread in both arms, 20 of 200 controls could easily miss the big ones.
    spend = np.concatenate([np.tile([0] * 90 + [10] * 9 + [900], 20), np.tile([0] * 9 + [10], 20)])
    data = {"score": np.zeros(2_200), "treatment": np.arange(2_200) < 2_000, "outcome": spend}
    row = adapter.cutoff(data, value=1, cost=1).row(0, named=True)
    pooled = stats.ttest_ind(spend[:2_000] - 1, spend[2_000:])
    assert row["estimate"] - 1.96 * row["std_error"] > 0 > row["conf_low"]
    assert pooled.pvalue > 0.05
    assert not row["pays"]


def test_allocation_spends_nothing_when_no_arm_is_expected_to_help(adapter):
    data = several_arms(40) | {name: -np.ones(40) for name in SCORES.values()}
    table = adapter.allocate(data, score=SCORES, cost=COSTS, budget=10)
    assert table.select("total_cost", "estimate", "std_error", "share_a").row(0) == (0, 0, 0, 0)


def test_allocation_rescales_propensities_to_the_arms_used(adapter):
    data = several_arms(80) | {"quarter": np.full(80, 0.25)}
    options = {"score": {"A ": "score_a"}, "cost": {"a": 1}, "treated": "a", "budget": 9}
    given = adapter.allocate(
        data, propensity=dict.fromkeys(["control", *ARMS], "quarter"), **options
    )
    assert_same(given, adapter.allocate(data, **options))


def test_allocation_jackknifes_few_clusters(eager):
    data = simulate(300, "weight", "cluster", clusters=12)
    size = data["weight"].sum()
    table = eager.allocate(
        data, score={1: "score"}, cost={1: 1}, budget=0.4 * size, **design_of(data)
    )
    expected = oracle.jackknife_error(
        data,
        lambda d: size * oracle.mean(oracle.pseudo_outcomes(d) * oracle.top(d, 0.4), d["weight"]),
    )
    assert table["std_error"].item() == pytest.approx(expected)


def test_a_segment_that_lacks_an_arm_has_no_allocation(adapter):
    data = several_arms(80)
    data["half"] = (np.arange(80) < 40) & (data["treatment"] != "b")
    with pytest.warns(UpliftWarning, match="half=True.*arm 'b'"):
        table = adapter.allocate(data, score=SCORES, cost=COSTS, budget=5, by="half")
    assert table["estimate"].is_null().to_list() == [False, True]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"cost": COSTS | {"a": -1}}, "cost of 'a' must be at least 0"),
        ({"cost": COSTS | {"a": np.inf}}, "must be finite"),
        ({"cost": COSTS | {"a": "score_a"}}, r"'score_a' \(cost\) has \d+ negative values"),
        ({"cost": {"a": 1, "b": 1}}, "'c' has no cost"),
        ({"score": {"a": "score_a"}}, "has no score"),
        (
            {"score": {"a": "score_a"}, "cost": {"a": 1}, "control": "control"},
            "'b' .* has no score",
        ),
        ({"score": SCORES | {"d": "w"}, "cost": COSTS | {"d": 1}}, "'d' is not in column"),
        ({"score": "score_a"}, "maps each arm"),
        ({"budget": [1, -1]}, "budget must be at least 0"),
        ({"budget": 1, "points": 5}, "leave out one"),
        ({"propensity": dict.fromkeys(ARMS, "p")}, "lacks 'control'"),
        ({"propensity": dict.fromkeys(["control", *ARMS], "p")}, "add up to more than 1"),
    ],
)
def test_allocation_errors(adapter, options, message):
    with pytest.raises(UpliftError, match=message):
        adapter.allocate(
            several_arms(40) | {"p": np.full(40, 0.3)}, **{"score": SCORES, "cost": COSTS} | options
        )
