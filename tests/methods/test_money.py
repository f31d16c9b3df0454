"""Costs and values that differ between people, their guards, and the error of a threshold."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests import oracle
from tests.trials import assert_same, design_of, simulate
from uplift_frames import Effects, Totals, UpliftError, UpliftWarning, datasets


@pytest.mark.parametrize("design", [(), ("weight", "propensity"), ("cluster",)], ids=str)
def test_cutoffs_error_is_that_of_its_threshold(eager, design):
    few = "cluster" in design
    data = simulate(400, *design, ties=True, binary=False, clusters=25)
    row = eager.cutoff(data, value=1, cost="cost", **design_of(data)).row(0, named=True)

    def per_person(d):
        chosen, weight = d["score"] >= row["threshold"], oracle.weights(d)
        return (oracle.gain(d, "uplift", chosen) - weight @ (chosen * d["cost"])) / weight.sum()

    error = (oracle.jackknife_error if few else oracle.finite_difference_error)(data, per_person)
    assert 0 < row["share"] < 1
    assert row["std_error"] == pytest.approx(error * oracle.weights(data).sum(), rel=1e-6)


def test_a_depth_that_pays_is_told_from_nobody(eager):
    data = simulate(60_000) | {"trial": np.arange(60_000) % 60}
    table = eager.cutoff(data, value=5, cost=1, by="trial")
    assert 0 < table["pays"].mean() < 1
    assert table.filter("pays")["share_low"].min() > 0


def coupons(n=600, *design, **options):
    data, rng = simulate(n, *design, **options), np.random.default_rng(1)
    data["worth"] = rng.uniform(3, 9, n)
    data["paid"] = (data["outcome"] > 0) * (0.1 + 2 * data["treatment"]) * rng.random(n)
    return data


MONEY = {"value": "worth", "cost": "cost", "incurred": "paid"}


def spent_on_the_treated(control_cost=0.0):
    treatment = np.arange(1_000) < 500
    outcome = np.arange(1_000) % 500 < np.where(treatment, 200, 100)
    spent = np.where(treatment, 4.0, control_cost)
    return {"score": np.ones(1_000), "treatment": treatment, "outcome": outcome, "spent": spent}


@pytest.mark.either_client
def test_money_spent_on_the_treated_counts_for_everyone_targeted(any_adapter):
    data = spent_on_the_treated()
    row = any_adapter.profit(data, value=15, incurred="spent", points=1).row(1, named=True)
    assert (row["total_cost"], row["estimate"]) == pytest.approx((4_000, -1_000))
    with pytest.raises(UpliftError, match=r"'spent' \(cost\) is 0 or missing .* incurred="):
        any_adapter.cutoff(data, value=15, cost="spent")


@pytest.mark.parametrize("missing", ["raise", "drop"])
@pytest.mark.parametrize("method", ["profit", "cutoff", "policy"])
def test_a_cost_that_controls_lack_points_to_incurred(eager, method, missing):
    with pytest.raises(UpliftError, match="incurred="):
        eager.run(method, spent_on_the_treated(np.nan), value=15, cost="spent", missing=missing)


def test_a_value_that_responding_controls_lack_is_refused(eager):
    data = coupons()
    data["worth"] *= data["treatment"] | (data["outcome"] == 0)
    with pytest.raises(UpliftError, match="every control who responded"):
        eager.profit(data, value="worth")
    data["outcome"] *= data["treatment"]
    assert eager.profit(data, value="worth")["estimate"][-1] > 0


@pytest.mark.parametrize("column", ["worth", "paid"])
def test_money_known_for_responders_alone_is_not_dropped(eager, column):
    data = coupons()
    data[column] = np.where(data["outcome"], data[column], np.nan)
    with pytest.raises(UpliftError, match=f"'{column}' .* did not respond. Fill them with 0"):
        eager.cutoff(data, missing="drop", **MONEY)


@pytest.mark.parametrize("design", [(), ("weight", "propensity"), ("cluster",)], ids=str)
def test_costs_that_differ_between_the_arms_warn(eager, design):
    data = coupons(3_000, *design)
    for method in ("profit", "policy"):
        with pytest.warns(UpliftWarning, match="'paid' .* money .* null.*incurred="):
            eager.run(method, data, value=5, cost="paid", by="group", **design_of(data))


def test_costs_that_differ_by_design_or_by_chance_do_not_warn(eager, recwarn):
    data = simulate(20_000, "propensity", "cluster")
    eager.profit(data, value=5, cost="propensity", **design_of(data))
    data = simulate(20_000, "cluster")
    data["cost"] = np.random.default_rng(0).lognormal(size=300)[data["cluster"]]
    eager.profit(data, value=5, cost="cost", cluster="cluster", by="group")
    rare = {"cost": 1.0 + (np.arange(20_000) % 50 == 49), "treatment": np.arange(20_000) >= 49}
    eager.profit(data | rare, value=5, cost="cost", points=1)
    eager.profit(data | {"cost": np.full(20_000, 0.1)}, value=5, cost="cost")
    assert not [warning for warning in recwarn if "beyond chance" in str(warning.message)]


@pytest.mark.parametrize("design", [(), ("weight", "propensity")], ids=str)
def test_profit_with_incurred_and_a_value_column_matches_finite_differences(eager, design):
    data = coupons(200, *design)
    data["score"] = 1.0 * (data["score"] > 0.8) + (data["score"] > 0.2)

    def per_person(d):
        net = d | {"outcome": d["worth"] * d["outcome"] - d["paid"]}
        return oracle.profit(net, 0.5, 1) / oracle.weights(d).sum()

    row = eager.profit(data, points=2, **MONEY, **design_of(data)).row(1, named=True)
    size, top = oracle.weights(data).sum(), oracle.top(data, 0.5)
    spent = oracle.gain(data | {"outcome": data["paid"]}, "uplift", top)
    assert row["total_cost"] == pytest.approx(spent + oracle.weights(data) @ (top * data["cost"]))
    assert row["estimate"] == pytest.approx(size * per_person(data))
    assert row["std_error"] == pytest.approx(
        size * oracle.finite_difference_error(data, per_person)
    )


@pytest.mark.parametrize("options", [{}, {"adjust": "covariate"}, {"cluster": "cluster"}], ids=str)
def test_incurred_is_a_loss_of_outcome(eager, options):
    data = coupons(2_000, "cluster")
    net = data | {"outcome": data["worth"] * data["outcome"] - data["paid"]}
    for method in ("profit", "cutoff"):
        tables = (
            eager.run(method, data, points=10, **MONEY, **options),
            eager.run(method, net, points=10, value=1, cost="cost", **options),
        )
        assert_same(*(table.select("share", "estimate", "std_error") for table in tables), 1e-6)


def test_a_budget_counts_incurred_money_at_each_grid_depth(eager):
    data = coupons(2_000)
    # A rebate at the bottom of the ranking makes the cost fall again.
    data["paid"] = data["treatment"] * np.where(data["score"] > 0.5, 1.0, -0.9)
    curve = eager.profit(data, value=20, incurred="paid", points=10)
    row = eager.cutoff(data, value=20, incurred="paid", points=10, budget=300).row(0, named=True)
    assert curve["total_cost"].max() > 900
    best = curve.filter(pl.col("total_cost") <= 300).sort("estimate").row(-1, named=True)
    assert best["share"] > 0.5
    assert (row["share"], row["total_cost"]) == pytest.approx((best["share"], best["total_cost"]))


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("profit", MONEY),
        ("cutoff", MONEY),
        ("plan", {"n": 900, "score": ["score", "other"], "reference": "other"}),
    ],
)
def test_totals_equal_a_row_for_each_person(eager, method, options):
    data = coupons(600, ties=True) | {"people": np.arange(600) % 4}
    expanded = oracle.take(data, np.arange(600).repeat(data["people"]))
    totals = eager.run(method, data, outcome=Totals(count="people", each="outcome"), **options)
    assert_same(totals, eager.run(method, expanded, **options), 1e-6)


def test_sums_and_squares_say_whether_it_pays(adapter):
    people = pl.DataFrame(coupons(2_000, ties=True, binary=False))
    totals = people.group_by("score", "treatment").agg(
        n=pl.len(), total=pl.sum("outcome"), squares=(pl.col("outcome") ** 2).sum()
    )
    outcome = Totals(count="n", sum="total", squares="squares")
    table = adapter.cutoff(totals, outcome=outcome, value=1, cost=1)
    assert table["pays"].item() is True
    exact, lows = adapter.cutoff(people, value=1, cost=1), ["conf_low", "gain_low"]
    assert_same(table.drop(lows), exact.drop(lows), 1e-6)
    # The band reads each arm's number of buyers, which the totals give only roughly.
    assert_same(table.select(lows), exact.select(lows), 0.02)


def test_effects_are_summed_down_to_the_threshold(eager):
    data = coupons(2_000, ties=True, binary=False)
    effects = {"outcome": Effects(pl.col("outcome") - 2)}
    row = eager.cutoff(data, value="worth", **effects).row(0, named=True)
    gain = (data["score"] >= row["threshold"]) * data["worth"] * (data["outcome"] - 2)
    assert (row["naive"], row["std_error"]) == pytest.approx((gain.sum(), 2_000 * stats.sem(gain)))
    plan = eager.plan(data, "at_k", k=1, n=50, **effects).row(0, named=True)
    assert plan["std_error"] == pytest.approx(data["outcome"].std() / np.sqrt(50))
    assert plan["treated_share"] is None


def test_a_deployments_log_is_searched_above_its_gap_only(adapter):
    full, money = datasets.make_campaign(120_000), {"value": 40, "cost": 1.5}
    log = full.filter((pl.col("treatment") == 0) | (pl.col("score") >= 0.04))
    live = (log["score"] >= 0.04).mean()
    with pytest.warns(UpliftWarning, match="do not overlap"):
        best = adapter.cutoff(log, **money).row(0, named=True)
    assert 0.039 < best["threshold"] < 0.05
    assert best["treat_all"] is None
    assert best["share_high"] < live + 0.001
    with pytest.warns(UpliftWarning, match="do not overlap"):
        curve = adapter.profit(log, points=10, **money)
    for column in ("incremental", "estimate", "conf_low"):
        assert curve[column].is_null().equals(curve["share"] > live)
    assert curve["random"].is_null().all()


def test_profit_on_spend_takes_the_interval_of_the_curve(eager):
    data = datasets.make_campaign(3_000).with_columns(outcome="spend")
    bounds = pl.col("estimate", "conf_low", "conf_high")
    curve = eager.curve(data, "uplift", points=5).select(bounds * 2).to_numpy()
    np.testing.assert_allclose(eager.profit(data, value=2, points=5).select(bounds)[1:], curve[1:])


@pytest.mark.parametrize("method", ["profit", "policy"])
def test_a_constant_value_column_is_that_number_on_spend(eager, method):
    data = datasets.make_campaign(3_000).with_columns(outcome="spend")
    options = {"cost": 1} | ({"points": 5} if method == "profit" else {"threshold": 0.05})
    assert_same(*(eager.run(method, data, value=v, **options) for v in (pl.lit(0.3), 0.3)))


def test_a_rebate_on_spend_has_the_interval_of_a_lower_margin(eager):
    data = datasets.make_campaign(3_000).with_columns(outcome="spend", paid=0.1 * pl.col("spend"))
    rebated = eager.profit(data, value=0.3, incurred="paid", points=5)
    lower = eager.profit(data, value=0.2, points=5)
    assert_same(rebated.drop("total_cost"), lower.drop("total_cost"))


def test_folds_are_ranked_apart_and_double_the_variance(eager):
    data = coupons(3_000)
    within, fold = (eager.profit(data, **MONEY, **{how: "group"}) for how in ("within", "fold"))
    np.testing.assert_allclose(fold["std_error"][10:], np.sqrt(2) * within["std_error"][10:])
    best = eager.cutoff(data, value=20, cost=4, fold="group").row(0, named=True)
    assert best["threshold"] is None
    assert 0 < best["share"] < 1


def test_money_may_be_expressions(eager):
    data = coupons()
    computed = {role: pl.col(name) * 1 for role, name in MONEY.items()}
    assert_same(eager.cutoff(data, **computed), eager.cutoff(data, **MONEY))


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("profit", {"value": None}, "value must be a number"),
        ("profit", {"value": "covariate"}, "negative value"),
        ("profit", {"value": 1, "incurred": 4}, "pass cost="),
        ("profit", {"value": 1, "outcome": ["outcome", "paid"]}, "profit takes one outcome"),
        ("cutoff", {"value": 1, "outcome": ["outcome", "paid"]}, "cutoff takes one outcome"),
        ("cutoff", MONEY | {"outcome": Effects("outcome")}, "incurred= needs a treated"),
        ("cutoff", MONEY | {"outcome": Totals(count="group", successes="outcome")}, "each="),
        ("plan", {"n": 9, "treated_share": 0.5, "outcome": Effects("outcome")}, "treated_share="),
        ("plan", {"n": 9, "fold": "group"}, "does not take fold="),
    ],
)
def test_errors(eager, method, options, message):
    with pytest.raises(UpliftError, match=message):
        eager.run(method, coupons(), **options)


def test_incurred_that_only_the_treated_non_responders_lack_is_refused(eager):
    paid = pl.when(pl.col("treatment") == 0).then(0.0).when(pl.col("outcome") == 1).then(5.0)
    with pytest.raises(UpliftError, match="did not respond"):
        eager.cutoff(simulate(), value=40, incurred=paid, missing="drop")
