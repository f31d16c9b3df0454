"""Every result takes the same kind of interval for the same people."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import binomtest

from tests.trials import ROOT
from uplift_frames import Totals, UpliftWarning

ENDS = ["conf_low", "conf_high"]


def people(*cells):
    """From cells of (treated, people, buyers), with a random score."""
    sizes = [size for _, size, _ in cells]
    return pl.DataFrame(
        {
            "score": np.random.default_rng(0).random(sum(sizes)),
            "treatment": np.repeat([arm for arm, _, _ in cells], sizes),
            "outcome": np.concatenate([np.arange(size) < buyers for _, size, buyers in cells]),
        }
    )


def newcombe(treated, control):
    """From SciPy's Wilson intervals."""
    one, zero = (binomtest(k, n) for _, n, k in (treated, control))
    (low1, high1), (low0, high0) = (each.proportion_ci(method="wilson") for each in (one, zero))
    p1, p0 = one.statistic, zero.statistic
    return p1 - p0 + np.array([-np.hypot(p1 - low1, high0 - p0), np.hypot(high1 - p1, p0 - low0)])


@pytest.mark.parametrize(
    "cells",
    [((1, 900, 9), (0, 100, 0)), ((1, 100, 0), (0, 100, 0)), ((1, 500, 495), (0, 60, 60))],
    ids=["no control bought", "nobody bought", "every control bought"],
)
def test_money_on_a_rare_outcome_has_the_limits_of_the_effect(eager, cells):
    frame = people(*cells)
    sales = pytest.approx(newcombe(*cells) * len(frame), rel=2e-3)
    terms = eager.policy(frame, value=40)
    assert terms.filter(term="incremental")[ENDS].row(0) == sales
    assert np.divide(terms.filter(term="profit")[ENDS].row(0), 40) == sales
    assert np.divide(eager.profit(frame, value=40, points=2)[ENDS].row(-1), 40) == sales
    assert eager.curve(frame, points=2)[ENDS].row(-1) == sales
    assigned = eager.policy(frame, assign=pl.lit(1)).filter(term="incremental")
    assert assigned[ENDS].row(0) == sales


@pytest.mark.parametrize("design", [{}, {"propensity": 0.9}, {"weight": 1 + pl.col("score")}])
def test_without_costs_the_profit_holds_0_whenever_the_effect_does(eager, design):
    rng, shape = np.random.default_rng(1), 200 * 1_000
    frame = {"score": rng.random(shape), "treatment": rng.random(shape) < 0.9}
    frame |= {"outcome": rng.random(shape) < 0.03, "trial": np.arange(shape) // 1_000}
    table = eager.policy(frame, threshold=0.5, value=40, by="trial", **design)
    effect, profit = (table.filter(term=term)["conf_low"] > 0 for term in ("effect", "profit"))
    assert not (profit & ~effect).any()
    assert profit.mean() < 0.04


def test_the_cost_of_a_sale_is_unbounded_while_there_may_be_none(eager):
    table = eager.policy(people((1, 900, 9), (0, 100, 0)), value=40, cost=0.1)
    assert table.filter(term="cost_per_incremental")[ENDS].row(0) == (-np.inf, np.inf)
    low, profit = (table.filter(term=term)["conf_low"].item() for term in ("roi", "profit"))
    assert low == pytest.approx(profit / 100)


def stores():
    store = np.arange(4_000) // 100
    outcome = np.random.default_rng(3).normal(5, size=4_000)
    return {"store": store, "score": -store, "treatment": store % 2, "outcome": outcome}


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("curve", {"points": 20}),
        ("curve", {"kind": "qini", "points": 20}),
        ("profit", {"value": 1, "points": 20}),
    ],
)
def test_a_point_with_one_store_in_each_arm_has_no_error_and_says_so(eager, method, options):
    with pytest.warns(UpliftWarning, match="standard errors are null"):
        table = eager.run(method, stores(), cluster="store", **options)
    assert table["std_error"].is_null().to_list()[1:4] == [True, False, False]


def test_a_rule_that_selects_few_stores_has_their_degrees_of_freedom(eager):
    top = eager.at_k(stores(), 0.2, cluster="store")
    terms = eager.policy(stores(), threshold=-7, value=1, cluster="store")
    multiplier = (pl.col("conf_high") - pl.col("estimate")) / pl.col("std_error")
    found = terms.filter(pl.col("term").is_in(["effect", "profit"])).select(multiplier)
    # Four stores in each arm: Student's t with 6 degrees of freedom.
    assert [*top.select(multiplier).row(0), *found.to_series()] == pytest.approx([2.446912] * 3)


@pytest.mark.parametrize("formula", ["wald", "log_wald", "newcombe", "fieller", "score_distances"])
def test_no_method_applies_a_formula_for_bounds_itself(formula):
    paths = list((ROOT / "uplift_frames" / "_methods").rglob("*.py"))
    assert paths
    assert not [path.name for path in paths if f" {formula}(" in path.read_text("utf-8")]


@pytest.mark.parametrize("buyers", [0, 9])
def test_folds_keep_the_limits_of_a_holdout_without_buyers(buyers):
    cells = (1, 900, buyers), (0, 100, 0)
    frame = people(*cells).with_columns(
        fold=pl.int_range(pl.len()) % 5, spend=30 * pl.col("outcome")
    )
    low, high = newcombe(*cells)
    for outcome, order in [("outcome", 1), *[("spend", 30)] * bool(buyers)]:
        found = frame.uplift.at_k(1, fold="fold", outcome=outcome)[ENDS].row(0)
        assert found[0] / order == pytest.approx(low, rel=0.05)
        assert found[1] / order > 0.99 * high


def test_a_value_column_counts_at_its_mean_where_nobody_responded():
    cells = (1, 100, 0), (0, 100, 0)
    frame = people(*cells).with_columns(worth=30 + 20 * (pl.int_range(pl.len()) % 2), week=1)
    profit = frame.uplift.policy(value="worth").filter(term="profit")
    assert profit[ENDS].row(0) == pytest.approx(newcombe(*cells) * 40 * 200, rel=2e-3)
    assert frame.uplift.monitor(time="week", value="worth", cost=0.1)["status"].item() == "unclear"


@pytest.mark.parametrize(("buyers", "bounded"), [(9, False), (90, True)])
def test_the_cost_of_a_sale_lies_within_its_bounds_when_each_sale_costs_the_same(buyers, bounded):
    frame = people((1, 900, buyers), (0, 100, 0)).with_columns(coupon=3 * pl.col("outcome"))
    row = frame.uplift.policy(value=40, incurred="coupon").filter(term="cost_per_incremental")
    assert row["conf_low"].item() <= row["estimate"].item() <= row["conf_high"].item()
    assert np.isfinite(row["conf_high"].item()) == bounded


def test_groups_in_which_nobody_responded_may_still_differ():
    cells = (1, 100, 0), (0, 100, 0)
    frame = pl.concat([people(*cells).with_columns(group=group) for group in (0, 1)])
    difference = frame.uplift.across("group").select("difference_low", "difference_high").row(0)
    assert difference == pytest.approx(newcombe(*cells) * 2**0.5, rel=0.02)


def test_allocate_and_sums_take_the_limits_of_a_control_group_without_buyers():
    cells = (1, 900, 9), (0, 100, 0)
    frame = people(*cells)
    gain = frame.uplift.allocate(score={1: pl.lit(1.0)}, cost={1: 1.0}, budget=1_000)
    assert gain[ENDS].row(0) == pytest.approx(newcombe(*cells) * 1_000, rel=0.01)
    sums = frame.group_by("treatment").agg(n=pl.len(), s=pl.sum("outcome"))
    effect = sums.uplift.policy(outcome=Totals("n", sum="s", squares="s")).filter(term="effect")
    assert effect[ENDS].row(0) == pytest.approx(newcombe(*cells), rel=0.01)
