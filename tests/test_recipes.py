"""The manual's recipes and advice, on pandas and polars data whose truth is known."""

import ast
import os
import re
import subprocess
import sys
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest

import uplift_frames
from tests.trials import ROOT, assert_same
from uplift_frames import Effects, UpliftError
from uplift_frames.datasets import make_campaign


def sections(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return dict(re.findall(r"^## ([^\n]+)\n(.*?)(?=^## |\Z)", text, re.M | re.S))


PAGE = (ROOT / "docs" / "recipes.md").read_text(encoding="utf-8")
SECTIONS = sections("recipes.md")
ROWS = 80_000


def blocks(text):
    return re.findall(r"^```python\n(.*?)^```", text, re.M | re.S)


def with_imports(names):
    exec(blocks(PAGE)[0], names)
    return names


@pytest.fixture(params=["pandas", "polars"])
def run(request):
    """Runs a recipe's blocks for one library, and gives the value of the last line in polars.

    The polars frames in `names` become that library's, and `names` gains what the recipe defines.
    """
    on_pandas = request.param == "pandas"
    other = "# polars" if on_pandas else "# pandas"

    def run(heading, names):
        if on_pandas:
            names |= {n: v.to_pandas() for n, v in names.items() if isinstance(v, pl.DataFrame)}
        code = "".join(block for block in blocks(SECTIONS[heading]) if not block.startswith(other))
        *steps, last = ast.parse(code).body
        exec(compile(ast.Module(steps, []), heading, "exec"), with_imports(names))
        result = eval(ast.unparse(last), names)
        assert isinstance(result, pd.DataFrame if on_pandas else pl.DataFrame)
        return in_polars(result)

    return run


def in_polars(table):
    return pl.from_pandas(table) if isinstance(table, pd.DataFrame) else table


def test_every_recipe_is_run_here():
    source = Path(__file__).read_text(encoding="utf-8")
    assert [heading for heading in SECTIONS if f'"{heading}"' not in source] == []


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
    found = mailing.uplift.policy(treatment="assigned", value=40, cost=0.5)
    assert_near(found.filter(term="profit"), truth, truth / 2)
    wrong = mailing.uplift.policy(treatment="received", value=40, cost=0.5)
    assert wrong.filter(term="profit")["conf_low"].item() > 5 * truth


def test_the_effect_on_compliers_is_the_ratio_of_the_two_effects(run, mailing):
    found = run("The effect on compliers", {"mailing": mailing})
    assert_near(found, 0.1, 0.03)
    means = mailing.group_by("assigned").mean().sort("assigned").select(pl.all().cast(float).diff())
    assert found["estimate"].item() == pytest.approx(means["outcome"][1] / means["received"][1])


def test_churn_at_a_fixed_horizon_is_the_gain_in_survival(run, rng):
    treatment, start = rng.random(ROWS) < 0.5, pl.lit(date(2026, 1, 1))
    entered = rng.integers(0, 180, ROWS)
    left = entered + np.ceil(rng.exponential(np.where(treatment, 300, 100))).astype(int)
    customers = pl.DataFrame({"score": rng.random(ROWS), "treatment": treatment}).with_columns(
        entered=start + pl.duration(days=pl.Series(entered)),
        left=pl.when(pl.Series(left <= 180)).then(start + pl.duration(days=pl.Series(left))),
    )
    found = run("Churn at a fixed horizon", {"customers": customers})
    assert_near(found, np.exp(-90 / 300) - np.exp(-90 / 100), 0.05)


def test_a_priced_guardrail_stops_where_the_harm_outweighs_the_sales(run, rng):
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


def test_the_formulas_for_other_tools_give_effects(run, rng):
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
        df = pl.DataFrame(
            {"score": score, "doubly_robust": effects_of(kind, SimpleNamespace(**arrays))}
        )
        assert_near(run("Doubly robust scores", {"df": df}), 1.8, 0.03)


def test_judging_a_doubly_robust_score_by_itself_shows_a_gain_where_there_is_none(rng):
    df = pl.DataFrame({"dr": rng.normal(size=1_000)})
    assert df.uplift.qini(score="dr", outcome=Effects("dr"))["p_value"].item() < 1e-9


def test_folds_on_different_scales_are_ranked_as_one():
    fold = pl.int_range(pl.len()) % 5
    clean = make_campaign(4_000).with_columns(fold=fold)
    shifted = clean.with_columns(pl.col("score", "weak_score") + fold)
    found = shifted.uplift.summary(score=["score", "weak_score"], fold="fold")["qini"]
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
    assert_near(log.uplift.auuc(strata=["wave", "band"]), 0.1 / 6, 0.008)


def from_warehouse(people):
    """The recipe's names, from a database whose table `trial` holds these people."""
    names = {"warehouse": duckdb.connect(config={"threads": 1})}
    names["warehouse"].register("trial", people.to_arrow())
    return names


@pytest.mark.parametrize(
    ("scale", "shift", "dtype"), [(1e-6, 0, pl.Float64), (1, 500, pl.Float32), (1e4, 0, pl.Int32)]
)
def test_a_threshold_from_the_warehouse_selects_the_same_people(run, scale, shift, dtype):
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


def test_a_null_outcome_in_the_warehouse_is_missing_and_not_a_non_buyer(run):
    known = pl.int_range(pl.len()) % 3 > 0
    people = make_campaign().with_columns(pl.when(known).then(pl.col("outcome", "spend")))
    names = from_warehouse(people)
    with pytest.raises(UpliftError, match="missing value"):
        run("Totals from a warehouse", names)
    found = names["totals"].uplift.policy(outcome=names["orders"], missing="drop")
    assert_same(in_polars(found), people.drop_nulls().uplift.policy())


def test_a_plan_without_a_pilot_has_the_textbook_size(run, rng):
    """With no effect, the Qini area's variance is v / (12 n p (1 - p))."""
    history = pl.DataFrame({"score": rng.random(ROWS), "outcome": rng.random(ROWS) < 0.2})
    found, share = run("Planning without a pilot", {"history": history}), np.array([0.5, 0.9])
    expected = (2.8016 / 0.005) ** 2 * 0.2 * 0.8 / (12 * share * (1 - share))
    np.testing.assert_allclose(found["n"], expected, rtol=0.03)


def test_time_windows_are_the_weeks(run):
    days = pl.int_range(pl.len()) % 14
    daily = make_campaign(4_000).with_columns(day=date(2026, 1, 5) + pl.duration(days=days))
    weeks = [daily.filter(days // 7 == week).uplift.qini()["estimate"].item() for week in (0, 1)]
    np.testing.assert_allclose(run("Time windows", {"daily": daily})["estimate"], weeks)


def test_a_typed_pipeline_gives_the_accessors_numbers(run):
    df = make_campaign()
    assert_same(run("Typed pipelines", {"df": df}), df.uplift.qini(by="segment"))


def test_winsorizing_caps_both_arms_at_one_percentile_of_the_buyers(run, rng):
    """Under 1% buy, so the same percentile of everyone would be 0."""
    treatment, buys = rng.random((2, ROWS)) < [[0.5], [0.008]]
    spend = buys * np.ceil(rng.lognormal(3, 2, ROWS)).astype(int)
    found = run("Winsorized spend", {"df": pl.DataFrame({"treatment": treatment, "spend": spend})})
    capped = np.minimum(spend, np.quantile(spend[buys], 0.99))
    expected = capped[treatment].mean() - capped[~treatment].mean()
    assert found["estimate"].item() == pytest.approx(expected)


def test_a_campaign_as_run_earns_the_effect_on_those_treated(rng):
    """The guide's call. A tenth are kept as a control group, and the mail adds 0.1."""
    treatment = rng.random(ROWS) < 0.9
    outcome = rng.random(ROWS) < 0.1 + 0.1 * treatment
    selected = pl.DataFrame({"treatment": treatment, "outcome": outcome})
    earned = selected.uplift.policy(value=40, cost=1.5, population=selected["treatment"].sum())
    assert earned.filter(term="total_cost")["estimate"].item() == pytest.approx(
        1.5 * treatment.sum()
    )
    assert_near(earned.filter(term="profit"), 2.5 * treatment.sum(), 0.5 * ROWS)


def test_inverse_propensity_weights_as_weight_double_the_profit():
    df = make_campaign().with_columns(inverse=2.0)
    plain = df.uplift.profit(value=40, cost=1, points=2, propensity=0.5)
    wrong = df.uplift.profit(value=40, cost=1, points=2, weight="inverse")
    np.testing.assert_allclose(wrong["estimate"], 2 * plain["estimate"])


def test_a_process_pool_gives_the_numbers_of_one_process(tmp_path):
    (script := tmp_path / "pool.py").write_text(blocks(sections("scale.md")["Process pools"])[0])
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    printed = subprocess.check_output([sys.executable, script], env=environment, timeout=300)
    expected = [make_campaign(seed=seed).uplift.qini()["estimate"].item() for seed in range(4)]
    np.testing.assert_allclose(ast.literal_eval(printed.decode()), expected)


def test_the_scorer_passes_each_fold_its_own_treatment():
    import sklearn
    from sklearn.linear_model import LinearRegression

    names, df = {"uplift_frames": uplift_frames}, make_campaign(2_000)
    exec(blocks(SECTIONS["Tuning in scikit-learn"])[0], names)
    features, outcome = df.select("score").to_numpy(), df["outcome"].to_numpy()
    model = LinearRegression().fit(features, df["score"])
    with sklearn.config_context(enable_metadata_routing=True):
        found = names["scorer"](model, features, outcome, treatment=df["treatment"])
    assert found == pytest.approx(df.uplift.qini()["estimate"].item())


def test_lightgbm_stops_at_the_best_qini_of_the_validation_set():
    df = make_campaign()
    features = np.column_stack([df["score"], np.random.default_rng(0).random((len(df), 3))])
    valid = np.arange(len(df)) % 2 == 1
    names = {name: df[name].to_numpy() for name in ("outcome", "treatment")}
    names |= {"features": features, "train": ~valid, "valid": valid}
    exec(blocks(SECTIONS["Early stopping in LightGBM"])[0], with_imports(names))
    booster = names["booster"]
    assert 0 < booster.best_iteration < 400
    scored = df.filter(valid).with_columns(score=booster.predict(features[valid]))
    qini = scored.uplift.qini()
    assert booster.best_score["valid_0"]["qini"] == pytest.approx(qini["estimate"].item())
    assert qini["conf_low"].item() > 0
