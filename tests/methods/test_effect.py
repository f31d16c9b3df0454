"""`effect`, and the other calls that need no score."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.calls import designs
from tests.trials import assert_same, design_of, hillstrom, simulate, voter_mailing
from uplift_frames import Ratio, UpliftWarning

SHARED = "n n_treated n_control mean_treated mean_control estimate std_error conf_low conf_high"


def regression(treated, outcome, cluster=None):
    """The slope of least squares, and its sandwich error with Stata's small-sample factor."""
    x = np.column_stack([np.ones(len(treated)), treated])
    bread = np.linalg.inv(x.T @ x)
    slopes = bread @ x.T @ outcome
    unit = np.arange(len(x)) if cluster is None else np.unique(cluster, return_inverse=True)[1]
    scores = np.array([np.bincount(unit, each * (outcome - x @ slopes)) for each in x.T])
    units = unit.max() + 1
    factor = units / (units - 1) * (len(x) - 1) / (len(x) - 2)
    return slopes[1], np.sqrt(factor * (bread @ scores @ scores.T @ bread)[1, 1])


@designs()
@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize(
    "outcome", ["outcome", "cost", Ratio("outcome", "cost")], ids=["binary", "graded", "ratio"]
)
def test_it_equals_at_k_of_everyone(design, relative, outcome):
    data = simulate(900, *design)
    frame, study = pl.DataFrame(data), design_of(data) | {"relative": relative, "outcome": outcome}
    found = frame.drop("score").uplift.effect(**study)
    assert_same(found[SHARED.split()], frame.uplift.at_k(1, **study)[SHARED.split()])


@pytest.mark.parametrize("outcome", ["visit", "conversion", "spend"])
def test_on_hillstrom_it_matches_a_regression_with_robust_errors(outcome):
    arms, frame = ["Mens E-Mail", "Womens E-Mail"], hillstrom()
    table = frame.uplift.effect(treatment="segment", arms=arms, outcome=outcome)
    for arm, *found in table["arm", "estimate", "std_error"].rows():
        rows = frame.filter(pl.col("segment").is_in([arm, "No E-Mail"]))
        expected = regression((rows["segment"] == arm).to_numpy(), rows[outcome].to_numpy())
        assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("cluster", [None, "hh_id"])
def test_on_the_voter_mailing_it_matches_a_regression(cluster):
    arm = pl.col("treatment").str.strip_chars()
    rows = voter_mailing().filter(arm.is_in(["Neighbors", "Control"]))
    found = rows.uplift.effect(outcome="voted", cluster=cluster).row(0, named=True)
    treated, voted = rows.select(arm == "Neighbors", pl.col("voted") == "Yes").to_numpy().T
    expected = regression(treated, voted.astype(float), cluster and rows[cluster].to_numpy())
    assert (found["estimate"], found["std_error"]) == pytest.approx(expected, rel=1e-4)


def test_on_ample_data_the_p_value_is_walds():
    row = pl.DataFrame(simulate(800)).uplift.effect().row(0, named=True)
    assert row["p_value"] == pytest.approx(2 * stats.norm.sf(row["estimate"] / row["std_error"]))


@pytest.mark.parametrize("relative", [False, True])
def test_the_p_value_agrees_with_a_score_interval(relative):
    rng, trial = np.random.default_rng(0), np.arange(60_000) // 200
    treated = rng.random(len(trial)) < 0.7
    spend = (rng.random(len(trial)) < 0.15 + 0.12 * treated) * rng.lognormal(size=len(trial))
    frame = pl.DataFrame({"treatment": treated, "outcome": spend, "trial": trial})
    table = frame.uplift.effect(by="trial", relative=relative)
    excludes_zero = (table["conf_low"] > 0) | (table["conf_high"] < 0)
    assert 0 < excludes_zero.mean() < 1
    assert excludes_zero.equals(table["p_value"] < 0.05)


def test_only_a_score_that_is_given_is_checked():
    frame = pl.DataFrame(simulate(4_000))
    frame = frame.with_columns(treatment=pl.col("cost") - 0.5 < pl.col("score"))
    assert frame.uplift.effect()["estimate"].item() is not None
    with pytest.warns(UpliftWarning, match="varies with the score"):
        assert frame.uplift(score="score").effect()["estimate"].item() is None


def test_check_needs_no_score_and_says_that_the_split_is_unknown(adapter):
    frame = pl.DataFrame(simulate(2_000)).drop("score")
    table = adapter.check(frame)
    assert table["model"].null_count() == len(table)
    assert "planned split is unknown" in table.filter(check="sample_ratio")["detail"].item()
    tested = adapter.check(frame, propensity=0.6)
    assert "sample_ratio" not in tested["check"]
    assert tested.filter(check="propensity")["status"].item() == "warn"


def test_the_plan_for_an_effect_is_the_textbooks(adapter):
    frame = pl.DataFrame(simulate(2_000)).drop("score")
    variances = frame.group_by("treatment").agg(pl.col("outcome").var(ddof=0))["outcome"].sum()
    expected = 2 * variances * ((stats.norm.ppf(0.975) + stats.norm.ppf(0.8)) / 0.02) ** 2
    found = adapter.plan(frame, "effect", effect=0.02, treated_share=0.5)
    assert found["n"].item() == pytest.approx(expected, rel=0.01)
