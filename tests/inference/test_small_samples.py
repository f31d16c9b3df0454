"""Intervals where the large-sample formulas fail."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.simulations import hard
from tests.simulations.bounds import outside
from tests.trials import assert_same
from uplift_frames import Effects, Totals, UpliftWarning

ENDS = ["conf_low", "conf_high"]
Z = stats.norm.ppf(0.975)


def two_arms(treated, control, **columns):
    """Everyone has the same score, unless one is given."""
    outcome = np.concatenate([treated, control])
    treatment = np.arange(len(outcome)) < len(treated)
    return pl.DataFrame({"score": 0.0, "treatment": treatment, "outcome": outcome} | columns)


def margin(table):
    return (table["conf_high"] - table["estimate"]).item()


def drawn(outcome, rows=600, controls=120):
    frame = hard.Case(outcome, rows, controls, None).draw(np.random.default_rng(1), 1)
    return frame.with_columns(cost=1.0)


@pytest.mark.parametrize("size", [5, 99])
def test_a_small_arm_that_varies_most_has_welchs_interval(size):
    rng = np.random.default_rng(0)
    treated, control = rng.normal(size=300), rng.normal(0, 9, size)
    found = two_arms(treated, control).uplift.at_k(1)[ENDS].row(0)
    welch = stats.ttest_ind(treated, control, equal_var=False).confidence_interval()
    assert found == pytest.approx(welch, abs=0.002 * (welch.high - welch.low))


def test_arms_of_100_people_have_walds_interval():
    table = two_arms(*np.random.default_rng(0).normal(size=(2, 100))).uplift.at_k(1)
    assert margin(table) == pytest.approx(Z * table["std_error"].item())


def test_a_small_arm_has_at_least_the_pooled_variance():
    rng = np.random.default_rng(0)
    treated, control = rng.normal(0, 3, 300), rng.normal(size=29)
    pooled = (299 * treated.var(ddof=1) + 28 * control.var(ddof=1)) / 327
    parts = np.array([treated.var(ddof=1) / 300, pooled / 29])
    degrees = parts.sum() ** 2 / (parts**2 / [299, 28]).sum()
    expected = stats.t.ppf(0.975, degrees) * parts.sum() ** 0.5
    assert margin(two_arms(treated, control).uplift.at_k(1)) == pytest.approx(expected, rel=2e-3)


@pytest.mark.parametrize(("outliers", "need"), [(400, 0), (150, 0.4), (80, 0.9), (30, 1)])
def test_a_skewed_outcome_takes_the_pooled_variance_by_degrees(outliers, need):
    """The controls lack the large values. Adding a constant changes nothing."""
    row = np.arange(900)
    treated, control = row % 2 + 50.0 * (row < outliers) + 2, row[:100] % 2 + 2.0
    skew = stats.skew(np.r_[treated, control]) * (1 / 100**2 - 1 / 900**2) / (1 / 90) ** 1.5
    share = np.clip((skew - 0.1) / 0.2, 0, 1)
    assert share == pytest.approx(need, abs=0.1)
    pooled = (900 * treated.var() + 100 * control.var()) / 998
    own = treated.var() / 900 + control.var() / 100
    safe = np.array([treated.var() / 899, pooled / 100])
    variance = own + share * (safe.sum() - own)
    degrees = variance**2 / max(share * (safe**2 / [899, 99]).sum(), 1e-9)
    expected = stats.t.ppf(0.975, degrees) * np.sqrt(variance)
    found = [margin(two_arms(treated + c, control + c).uplift.at_k(1)) for c in (0, 1e9)]
    assert found == pytest.approx([expected] * 2, rel=1e-3)


@pytest.mark.parametrize(("outliers", "is_skewed"), [(40, False), (5, True)])
def test_skewed_effects_take_johnsons_correction_on_both_sides(outliers, is_skewed):
    effects = 50.0 * (np.arange(100) < outliers) + np.arange(100) % 2
    table = pl.DataFrame({"effect": effects}).uplift.effect(outcome=Effects("effect"))
    shift = is_skewed * stats.skew(effects) / 10 * (2 * Z**2 + 1) / 6
    assert margin(table) == pytest.approx((Z + shift) * stats.sem(effects), rel=0.02)


@pytest.mark.parametrize("call", ["at_k(1)", "allocate"])
def test_a_skewed_outcome_with_100_controls_is_covered(call):
    found = hard.CASES[f"Lognormal, 100 controls: `{call}`"].coverage("plain", 1_000)[0]
    assert not outside({"lognormal": found}, 95, 1_000, only="low")


@pytest.mark.either_client
def test_an_area_without_responders_has_the_variance_of_one_event_in_each_arm(any_adapter):
    row = np.arange(1_000)
    data = {"score": row // 10, "treatment": row % 2, "outcome": row < 0}
    one_model = Z * np.sqrt((1 / 500**2 + 1 / 500**2) / 12)
    # A row at depth u counts in the area with the weight 1/2 - u, whose variance is 1/12.
    assert margin(any_adapter.auuc(data)) == pytest.approx(one_model, rel=0.02)
    opposite = data | {"other": -data["score"]}
    found = any_adapter.compare(opposite, "auuc", score=["score", "other"])
    assert margin(found) == pytest.approx(2 * one_model, rel=0.02)


@pytest.mark.parametrize(("responders", "widened"), [(29, True), (30, False)])
def test_the_pseudo_event_stops_at_30_responders(responders, widened):
    arm, score = np.arange(500) < responders, np.random.default_rng(0).random(1_000)
    table = two_arms(arm, arm, score=score).uplift.auuc()
    assert (margin(table) > 1.001 * Z * table["std_error"].item()) == widened


CALLS = {
    "at_k": hard.top(0.3),
    "bins": lambda df, study: df.uplift.bins(3, **study),
    "curve": lambda df, study: df.uplift.curve("rate", points=4, **study).tail(4),
    "policy": hard.profit,
    "allocate": hard.allocate,
    "qini": hard.area("qini"),
    "compare": hard.compare,
    "slope": hard.slope,
}


@pytest.mark.parametrize("design", ["plain", "weight", "propensity", "cluster", "adjust"])
@pytest.mark.parametrize("outcome", [hard.with_refunds, hard.skewed, hard.responses(0.05)])
def test_negating_the_outcome_mirrors_the_interval(outcome, design):
    # Both arms share the top score, so that no convention for an empty arm applies.
    frame = drawn(outcome).with_columns(pl.col("score", "other").round(1))
    y = pl.col("outcome")
    negated = frame.with_columns(~y if frame.schema["outcome"] == pl.Boolean else -y)
    for name, call in CALLS.items():
        own, other = (call(each, hard.DESIGNS[design]) for each in (frame, negated))
        mirrored = -other[["conf_high", "estimate", "conf_low"]].to_numpy()
        found = own[["conf_low", "estimate", "conf_high"]].to_numpy()
        np.testing.assert_allclose(found, mirrored, rtol=1e-7, atol=1e-9, err_msg=name)


@pytest.mark.either_client
def test_a_refund_of_one_cent_hardly_moves_the_interval(any_adapter):
    data = {name: each.to_numpy() for name, each in drawn(hard.spend).to_dict().items()}
    refunded = data | {"outcome": data["outcome"] - 0.01 * (np.arange(600) == 599)}
    for method, options in [("at_k", {"k": 1}), ("allocate", ALLOCATION)]:
        plain, found = (any_adapter.run(method, each, **options) for each in (data, refunded))
        assert_same(found[ENDS], plain[ENDS], rel_tol=0.01)


ALLOCATION = {"score": {True: "score"}, "cost": {True: 1}, "budget": 300}


def test_sums_of_equal_orders_have_the_interval_and_the_plan_of_their_people():
    frame = two_arms(20.0 * (np.arange(2_000) < 150), 20.0 * (np.arange(1_000) < 35))
    y = pl.col("outcome")
    sums = frame.group_by("score", "treatment").agg(n=pl.len(), sum=y.sum(), squares=(y * y).sum())
    totals = sums.uplift(outcome=Totals("n", sum="sum", squares="squares"))
    assert_same(totals.at_k(1), frame.uplift.at_k(1))
    assert_same(totals.plan("at_k", k=1, n=500), frame.uplift.plan("at_k", k=1, n=500))


@pytest.mark.parametrize("dtype", [float, int])
def test_an_outcome_that_has_only_been_zero_has_null_bounds(dtype):
    frame = drawn(lambda _, score: np.zeros(len(score), dtype))
    for name, call in CALLS.items():
        with pytest.warns(UpliftWarning, match="one value only.*make it Boolean"):
            assert call(frame, {})["conf_low"].is_null().all(), name


def test_a_period_without_sales_takes_their_size_from_earlier_periods():
    sales = 50.0 * (np.arange(300) < 6)
    weeks = [(0 * sales, 0 * sales), (sales, sales), (0 * sales, 0 * sales)]
    log = pl.concat(two_arms(*arms, week=week) for week, arms in enumerate(weeks))
    with pytest.warns(UpliftWarning, match="one value only"):
        table = log.uplift.monitor(time="week", value=1, cost=0.3)
    assert table["status"].to_list() == ["unclear"] * 3
    assert table["conf_high"][0] is None
    assert margin(table[2]) == pytest.approx(50 * Z**2 / (300 + Z**2))  # Wilson's, for 0 of 300


@pytest.mark.parametrize("people", [60, 2_000])
def test_a_covariate_that_explains_every_response_leaves_a_width(people):
    before = np.arange(people // 2) % 10 < 3
    table = two_arms(before, before, before=np.tile(before, 2)).uplift.at_k(1, adjust="before")
    assert margin(table) >= Z**2 / (people / 2 + Z**2)


@pytest.mark.parametrize(("rows", "factor"), [(100, 100 / 98), (202, 1)])
def test_covariates_multiply_the_error_from_one_in_a_hundred_rows(rows, factor):
    frame = drawn(hard.normal, rows, rows // 2)
    x = frame.select("x0", "other").to_numpy()
    slopes = np.linalg.lstsq(np.c_[x, frame["treatment"], np.ones(rows)], frame["outcome"])[0][:2]
    by_hand = frame.with_columns(pl.col("outcome") - x @ slopes).uplift.at_k(1)
    found = frame.uplift.at_k(1, adjust=["x0", "other"])
    assert found["std_error"].item() == pytest.approx(factor * by_hand["std_error"].item())


def test_covariates_of_whole_clusters_count_against_the_clusters():
    frame = drawn(hard.normal, 200, 100).with_columns(pl.col("x0").first().over("store"))
    slope = np.linalg.lstsq(np.c_[frame["x0", "treatment"], np.ones(200)], frame["outcome"])[0][0]
    by_hand = frame.with_columns(pl.col("outcome") - slope * pl.col("x0"))
    plain = by_hand.uplift.at_k(1, cluster="store")["std_error"].item()
    found = frame.uplift.at_k(1, cluster="store", adjust="x0")["std_error"].item()
    assert found == pytest.approx(plain * 20 / 19)


def test_covariates_that_fit_every_row_leave_no_interval():
    with pytest.warns(UpliftWarning, match="intervals are null.*fit all 4 rows exactly"):
        table = drawn(hard.normal, 4, 2).uplift.at_k(1, adjust=["x0", "other"])
    assert table["conf_low"].item() is None


@pytest.mark.parametrize(("events", "has_own_variance"), [(19, False), (30, True)])
def test_subgroups_with_ample_events_take_their_own_variances(events, has_own_variance):
    group = two_arms(np.arange(9_000) < 1_500, np.arange(1_000) < events)
    table = pl.concat(group.with_columns(group=g) for g in (0, 1)).uplift.across("group")
    own = Z * np.sqrt(2) * table["std_error"][0]
    assert (table["difference_high"][0] < 1.01 * own) == has_own_variance


def test_the_hard_cases_cover():
    names = [name for name in hard.CASES if hard.CASES[name].rows <= 400]
    found = {name: hard.CASES[name].coverage("plain", 150)[0] for name in names}
    assert not outside(found, 95, 150, only="low")


def test_every_coverage_under_93_is_in_bold():
    """A table, or a column of one, holds coverages unless its heading is among these."""
    page = (Path(__file__).parents[2] / "docs" / "coverage.md").read_text("utf-8")
    others = "World|Models|Sound trial|Design|Unsound trial|Outcome|Trial|False gain|Treated share"
    coverages = "Holds|Where it treats|Running bounds held"
    labels = "Rows|Most nulls"
    seen = 0
    for table in re.findall(r"(?m)(?:^\|.*\n)+", page):
        head, _, *rows = ([c.strip() for c in line.split("|")[1:-1]] for line in table.splitlines())
        chosen = [bool(re.match(coverages, name)) for name in head]
        if not any(chosen) and not re.fullmatch(others, head[0]) and "`pays`" not in head:
            chosen = [False, *(not re.fullmatch(labels, name) for name in head[1:])]
        for row in rows:
            for cell in (c for c, is_one in zip(row, chosen, strict=True) if is_one and c):
                seen += 1
                assert cell.startswith("**") == (float(cell.strip("*")) < 93), row
    assert seen > 500
