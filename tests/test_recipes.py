"""Each recipe, run from the manual's own text on data whose truth is known."""

import ast
import os
import re
import subprocess
import sys
from datetime import date
from types import SimpleNamespace

import duckdb
import numpy as np
import polars as pl
import pytest

import uplift_frames
from tests.trials import ROOT, assert_same
from uplift_frames import Effects, UpliftError
from uplift_frames.datasets import make_campaign

PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
SECTIONS = dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", PAGE, re.M | re.S))
ROWS = 80_000


def code(heading):
    return re.findall(r"^```python\n(.*?)^```", SECTIONS[heading], re.M | re.S)[-1]


def run(heading, names):
    """The value of the recipe's last line. `names` gains what the lines before it define."""
    names |= {"pl": pl, "uplift_frames": uplift_frames, "date": date}
    *steps, last = ast.parse(code(heading)).body
    exec(compile(ast.Module(steps, []), heading, "exec"), names)
    return eval(ast.unparse(last), names)


def effects_of(kind, model):
    """By the formula in the table of doubly robust scores."""
    (row,) = (line for line in PAGE.splitlines() if line.startswith("|") and f"`{kind}`" in line)
    return eval(row.split("|")[-2].strip(" `"), {"model": model})


def assert_near(table, truth, within):
    """The estimate is within three errors of the truth, and that is narrow enough to matter."""
    reach = 1.5 * (table["conf_high"].item() - table["conf_low"].item()) / 2
    assert abs(table["estimate"].item() - truth) < reach < within


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def mailing(rng):
    """Two in five open the mail. They buy more anyway, and the mail adds 0.1 to their chance."""
    assigned, opens = rng.random((2, ROWS)) < [[0.5], [0.4]]
    outcome = rng.random(ROWS) < np.where(opens, 0.3 + 0.1 * assigned, 0.05)
    return pl.DataFrame({"assigned": assigned, "received": assigned & opens, "outcome": outcome})


def test_the_arm_assigned_gives_the_campaigns_profit(mailing):
    truth = ROWS * (40 * 0.4 * 0.1 - 0.5)
    found = run("The arm assigned, not the arm received", {"mailing": mailing})
    assert_near(found.filter(term="profit"), truth, truth / 2)
    wrong = mailing.uplift.policy(treatment="received", value=40, cost=0.5)
    assert wrong.filter(term="profit")["conf_low"].item() > 5 * truth


def test_the_effect_on_compliers_is_the_ratio_of_the_two_effects(mailing):
    found = run("The effect on compliers", {"mailing": mailing})
    assert_near(found, 0.1, 0.03)
    means = mailing.group_by("assigned").mean().sort("assigned").select(pl.all().cast(float).diff())
    assert found["estimate"].item() == pytest.approx(means["outcome"][1] / means["received"][1])


def test_lower_is_better_finds_those_whose_churn_falls_most(rng):
    change, treatment = -0.2 * rng.random(ROWS), rng.random(ROWS) < 0.5
    churned = rng.random(ROWS) < 0.3 + change * treatment
    churn = pl.DataFrame({"treatment": treatment, "churned": churned, "churn_change": change})
    found = run("An outcome where lower is better", {"churn": churn.cast({"churned": int})})
    assert_near(found, 0.18, 0.03)


def test_churn_at_a_fixed_horizon_is_the_gain_in_survival(rng):
    treatment, start = rng.random(ROWS) < 0.5, pl.lit(date(2026, 1, 1))
    entered = rng.integers(0, 180, ROWS)
    left = entered + np.ceil(rng.exponential(np.where(treatment, 300, 100))).astype(int)
    customers = pl.DataFrame({"score": rng.random(ROWS), "treatment": treatment}).with_columns(
        entered=start + pl.duration(days=pl.Series(entered)),
        left=pl.when(pl.Series(left <= 180)).then(start + pl.duration(days=pl.Series(left))),
    )
    found = run("Churn at a fixed horizon", {"customers": customers})
    assert_near(found, np.exp(-90 / 300) - np.exp(-90 / 100), 0.05)


def test_a_priced_guardrail_stops_where_the_harm_outweighs_the_sales(rng):
    """Mailing earns 40 * 0.1 - 0.5 in both halves, and in the lower loses 60 * 0.1 as well."""
    top, treatment = np.arange(ROWS) % 2, rng.random(ROWS) < 0.5
    outcome, left = rng.random((2, ROWS)) < [
        0.1 + 0.1 * treatment,
        0.02 + 0.1 * treatment * ~(top > 0),
    ]
    columns = {"score": top, "treatment": treatment, "outcome": outcome, "unsubscribed": left}
    found = run("A guardrail with a price", {"mailed": pl.DataFrame(columns)})
    assert found["share"].item() == 0.5
    assert_near(found, 3.5 * ROWS / 2, 0.8 * ROWS / 2)


def test_the_formulas_for_other_tools_give_effects(rng):
    """On arrays laid out as the tools' are. tests/simulations/tools.py runs the tools."""
    score, noise = rng.random(ROWS), rng.normal(size=(ROWS, 2, 1))
    effect = 2 * score[:, None, None] + noise
    compliance = np.full_like(effect, 0.4)
    fitted = {
        "DoubleMLIRM": {"psi_elements": {"psi_a": -np.ones_like(effect), "psi_b": effect}},
        "DoubleMLIIVM": {"psi_elements": {"psi_a": -compliance, "psi_b": compliance * effect}},
        "DRTester": {"dr_val_": effect.mean(axis=1)},
    }
    for kind, arrays in fitted.items():
        df = pl.DataFrame({"score": score, "dr": effects_of(kind, SimpleNamespace(**arrays))})
        assert_near(df.uplift.at_k(0.2, outcome=Effects("dr")), 1.8, 0.03)


def test_judging_a_doubly_robust_score_by_itself_shows_a_gain_where_there_is_none(rng):
    df = pl.DataFrame({"dr": rng.normal(size=1_000)})
    assert df.uplift.qini(score="dr", outcome=Effects("dr"))["p_value"].item() < 1e-9


def test_folds_on_different_scales_are_ranked_as_one():
    fold = pl.int_range(pl.len()) % 5
    clean = make_campaign(4_000).with_columns(fold=fold)
    shifted = clean.with_columns(pl.col("score", "weak_score") + fold)
    found = run("Cross-validated scores", {"scored": shifted})["qini"]
    expected = clean.uplift.qini(score=["score", "weak_score"])["estimate"]
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_strata_undo_an_uneven_control_group(rng):
    score, wave = rng.random(ROWS), rng.integers(0, 3, ROWS)
    band = score > 0.5
    treatment = rng.random(ROWS) < np.where(band, 0.9, 0.3 + 0.2 * wave)
    outcome = rng.random(ROWS) < 0.1 + 0.3 * band + 0.1 * wave + 0.2 * score * treatment
    columns = {"score": score, "treatment": treatment, "outcome": outcome}
    log = pl.DataFrame(columns | {"wave": wave, "band": band})
    # With an effect of 0.2 times a uniform score, the area is that of 0.1 * k * (1 - k).
    assert_near(
        run("Waves or score bands with their own control groups", {"log": log}), 0.1 / 6, 0.008
    )


def from_warehouse(people):
    """The recipe's names, from a database whose table `trial` holds these people."""
    names = {"warehouse": duckdb.connect(config={"threads": 1})}
    names["warehouse"].register("trial", people.to_arrow())
    return names


@pytest.mark.parametrize(
    ("scale", "shift", "dtype"), [(1e-6, 0, pl.Float64), (1, 500, pl.Float32), (1e4, 0, pl.Int32)]
)
def test_a_threshold_from_the_warehouse_selects_the_same_people(scale, shift, dtype):
    people = make_campaign().with_columns(
        (pl.col("score") * scale + shift).cast(dtype),
        spend=(pl.col("spend") * 1_000).cast(pl.Int32),  # its square overflows
    )
    names = from_warehouse(people)
    found = run("Totals from a warehouse", names)
    exact = people.uplift.at_k(0.2, outcome=["outcome", "spend"])
    assert ((found["estimate"] - exact["estimate"]).abs() < 0.2 * exact["std_error"]).all()
    np.testing.assert_allclose(found["std_error"], exact["std_error"], rtol=0.01)
    assert len(names["totals"]) < len(people) / 10

    best = names["totals"].uplift.cutoff(outcome=names["orders"], value=40, cost=1.5)
    assert (people["score"] >= best["threshold"].item()).sum() == best["n"].item()


def test_a_null_outcome_in_the_warehouse_is_missing_and_not_a_non_buyer():
    known = pl.int_range(pl.len()) % 3 > 0
    people = make_campaign().with_columns(pl.when(known).then(pl.col("outcome", "spend")))
    names = from_warehouse(people)
    with pytest.raises(UpliftError, match="missing value"):
        run("Totals from a warehouse", names)
    found = names["totals"].uplift.policy(outcome=names["orders"], missing="drop")
    assert_same(found, people.drop_nulls().uplift.policy())


def test_a_plan_without_a_pilot_has_the_textbook_size(rng):
    """With no effect, the Qini area's variance is v / (12 n p (1 - p))."""
    history = pl.DataFrame({"score": rng.random(ROWS), "outcome": rng.random(ROWS) < 0.2})
    found, share = run("Planning without a pilot", {"history": history}), np.array([0.5, 0.9])
    expected = (2.8016 / 0.005) ** 2 * 0.2 * 0.8 / (12 * share * (1 - share))
    np.testing.assert_allclose(found["n"], expected, rtol=0.03)


def test_time_windows_are_the_weeks():
    days = pl.int_range(pl.len()) % 14
    daily = make_campaign(4_000).with_columns(day=date(2026, 1, 5) + pl.duration(days=days))
    weeks = [daily.filter(days // 7 == week).uplift.qini()["estimate"].item() for week in (0, 1)]
    np.testing.assert_allclose(run("Time windows", {"daily": daily})["estimate"], weeks)


def test_a_filter_after_a_lazy_call_changes_no_number():
    df = make_campaign()
    assert_same(run("Lazy and typed pipelines", {"df": df}), df.uplift.qini(by="segment"))


def test_named_arms_leave_other_arms_out():
    df = make_campaign(4_000)
    named = df.with_columns(arm=pl.col("treatment").replace_strict({0: "No E-Mail", 1: "Offer"}))
    arms = pl.concat([named, named.with_columns(arm=pl.lit("Call"))])
    assert_same(run("Named arms", {"arms": arms}), df.uplift.qini())


def test_a_process_pool_gives_the_numbers_of_one_process(tmp_path):
    (script := tmp_path / "pool.py").write_text(code("Process pools"))
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output([sys.executable, script], env=environment, timeout=300)
    expected = [make_campaign(seed=seed).uplift.qini()["estimate"].item() for seed in range(4)]
    np.testing.assert_allclose(ast.literal_eval(printed.decode()), expected)


def test_the_scorer_passes_each_fold_its_own_treatment():
    import sklearn
    from sklearn.linear_model import LinearRegression

    names, df = {"uplift_frames": uplift_frames}, make_campaign(2_000)
    exec(code("Tuning in scikit-learn"), names)
    features, outcome = df.select("score").to_numpy(), df["outcome"].to_numpy()
    model = LinearRegression().fit(features, df["score"])
    with sklearn.config_context(enable_metadata_routing=True):
        found = names["scorer"](model, features, outcome, treatment=df["treatment"])
    assert found == pytest.approx(df.uplift.qini()["estimate"].item())


def test_lightgbm_stops_at_the_best_qini_of_the_validation_set():
    names = {"df": make_campaign(), "uplift_frames": uplift_frames}
    for block in re.findall(
        r"^```python\n(.*?)^```", SECTIONS["Early stopping in LightGBM"], re.M | re.S
    ):
        exec(block, names)
    booster, valid = names["booster"], names["valid"]
    assert 0 < booster.best_iteration < 400
    scored = names["df"].filter(valid).with_columns(score=booster.predict(names["features"][valid]))
    qini = scored.uplift.qini()
    assert booster.best_score["valid_0"]["qini"] == pytest.approx(qini["estimate"].item())
    assert qini["conf_low"].item() > 0
