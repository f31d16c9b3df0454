"""The checks for arms that are not comparable: rates, propensities, covariates, dropped rows."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import chi2, chi2_contingency

from tests.calls import calls
from tests.checks.nulls import assert_withheld, said, with_one_warning
from tests.simulations import sound
from tests.trials import simulate
from uplift_frames import Totals

ROWS = 4_000


def data(chance=0.5, rows=ROWS, seed=7):
    """The catalogue's columns, with arms drawn by `chance`, a number or a function of them."""
    frame, rng = pl.DataFrame(simulate(rows)), np.random.default_rng(seed)
    frame = frame.with_columns(chance=chance, coin=rng.random(rows), luck=rng.random(rows))
    return frame.with_columns(treatment=(pl.col("coin") < pl.col("chance")).cast(pl.Int64))


RANK = pl.col("score").rank() / pl.len()
BOTH_ENDS = pl.when((RANK - 0.5).abs() > 0.35).then(0.9).otherwise(0.5)


@calls("drift")
def test_every_method_is_null_with_a_control_group_that_is_smaller_at_both_ends(eager, call):
    causes = r"varies with the score.*propensity=.*fitted on these rows.*cluster="
    assert_withheld(call, eager, data(BOTH_ENDS).with_columns(other="score"), causes)


def test_check_keeps_the_rank_sum_p_value_and_summary_gives_no_verdict(eager):
    row = eager.check(data(BOTH_ENDS)).filter(check="treated_share_drift").row(0, named=True)
    assert (row["status"], row["value"] > 0.01) == ("warn", True)
    table = with_one_warning(
        eager.summary, data(BOTH_ENDS), match=r"it is [789]\d\.\d% from \d+% to"
    )
    assert table["verdict"].item().startswith("no verdict")


@pytest.mark.parametrize("extra", range(32, 56, 4))
def test_the_shape_of_a_drift_is_judged_by_the_g_test(eager, extra):
    """Alternating arms, with `extra` more treated rows in each of two cells that balance."""
    treatment = np.arange(ROWS) % 2 == 0
    for start in (201, 3_201):
        treatment[start : start + 600 : 2][np.linspace(0, 299, extra).astype(int)] = True
    cells = np.split(treatment, [40, 200, 800, 1_600, 2_400, 3_200, 3_800, 3_960])
    table = [[cell.sum(), (~cell).sum()] for cell in cells]
    g = chi2_contingency(table, lambda_="log-likelihood").statistic
    frame = data().with_columns(treatment=treatment, score=-np.arange(ROWS))
    assert len(said(eager.qini, frame)) == (chi2.sf(g, 8) < 0.00005)


@pytest.mark.parametrize("extra", [0.0, 0.009, 0.012, 0.015, 0.03])
def test_every_ranking_path_gives_the_same_verdict(eager, extra):
    rng, n = np.random.default_rng(0), 300_000
    score = rng.random(n)
    treatment = rng.random(n) < 0.5 + extra * (np.abs(score - 0.5) > 0.3)
    frame = {"score": score, "treatment": treatment, "outcome": rng.random(n) < 0.3}
    verdicts = {
        len(said(eager.run, method, frame, level=None, **options))
        for method, options in (("qini", {}), ("at_k", {"k": 0.2}), ("qini", {"resolution": 100}))
    }
    assert len(verdicts) == 1
    assert extra not in (0.0, 0.03) or verdicts == {extra > 0}


def test_with_clusters_an_uneven_shape_counts_them(eager):
    frame = data(BOTH_ENDS).with_row_index("person")
    (message,) = said(eager.qini, frame, cluster="person")
    assert "varies with the score" in message
    assert "cluster=" not in message
    store = (RANK * 39.99).cast(pl.Int64)
    stores = frame.with_columns(store=store, treatment=pl.first("treatment").over(store))
    assert "cluster=" in " ".join(said(eager.qini, stores))
    assert not [
        m for m in said(eager.qini, stores, cluster="store") if "varies with the score" in m
    ]


@pytest.mark.parametrize("role", ["within", "fold"])
def test_groups_with_unequal_holdouts_warn_with_clusters_too(eager, role):
    frame = data(0.5 + 0.4 * pl.col("channel")).with_row_index("person")
    options = {role: "channel", "cluster": "person"}
    table = with_one_warning(eager.summary, frame, match="differs between groups", **options)
    assert table["verdict"].item().startswith("no verdict")


def test_groups_that_differ_by_the_luck_of_their_stores_do_not_warn(eager):
    store = np.arange(ROWS) % 40
    frame = data().with_columns(
        store=store, market=store // 20, treatment=store % 20 < 8 + 4 * (store // 20)
    )
    assert "differs between" in " ".join(said(eager.at_k, frame, 1, within="market"))
    assert not said(eager.at_k, frame, 1, within="market", cluster="store")


RECEIVED = pl.when(treatment=1).then("chance").otherwise(1 - pl.col("chance"))


@calls("row order")
def test_every_method_is_null_with_a_sample_ratio_mismatch(eager, call):
    if "propensity" in call.refuses or call.method == "check":
        pytest.skip("it takes no single propensity, or reports it in a row")
    frame = data(0.3 + 0.5 * pl.col("channel"))
    assert_withheld(call, eager, frame, "mismatch.*flip it for the controls", propensity=RECEIVED)


@pytest.mark.either_client
def test_rows_lost_from_one_arm_are_told_with_both_shares(any_adapter):
    frame = data().with_columns(treatment=pl.int_range(ROWS) % 9 < 4).head(3_600)
    shares = r"expects 50\.0% to be treated, and 44\.4% are.*lost from one arm"
    with_one_warning(any_adapter.policy, frame, propensity=0.5, match=shares)


@pytest.mark.parametrize(
    ("chance", "given", "where"),
    [
        (0.5, 0.3 + 0.4 * pl.col("channel"), "in one of its deciles it expects"),
        (pl.when(RANK > 0.5).then(0.6).otherwise(0.4), 0.5, "of the way down 'score' it expects"),
    ],
)
def test_a_propensity_may_be_right_overall_and_wrong_in_its_parts(eager, chance, given, where):
    table = with_one_warning(eager.summary, data(chance), propensity=given, match=where)
    assert table["verdict"].item() == "no verdict: the arms are not comparable"
    row = eager.check(data(chance), propensity=given).filter(check="propensity").row(0, named=True)
    assert row["status"] == "warn"
    assert where in row["detail"]


def test_noise_in_a_fitted_propensity_is_no_contradiction(eager):
    frame = data(rows=60_000)
    assert not said(eager.at_k, frame, 1, propensity=0.45 + 0.1 * pl.col("luck"))
    assert said(eager.at_k, frame, 1, propensity=0.35 + 0.3 * pl.col("luck"))


def test_segments_too_small_to_show_a_contradiction_show_it_together(eager):
    frame = data(0.44).with_columns(shop=pl.int_range(ROWS) % 50)
    with_one_warning(eager.at_k, frame, 1, by="shop", propensity=0.5, match="segments together")


def test_one_segments_contradiction_leaves_the_others_their_verdicts(eager):
    frame = data(0.5 + 0.2 * pl.col("channel"))
    table = with_one_warning(eager.summary, frame, by="channel", propensity=0.5, match="channel=1")
    assert table["verdict"].str.starts_with("no verdict").to_list() == [False, True]


def test_each_of_several_arms_is_held_to_its_own_chance(eager):
    arm = (pl.col("coin") > 0.4).cast(pl.Int64) + (pl.col("coin") > 0.8)
    frame = data().with_columns(treatment=arm)
    frame = frame.with_columns(give=pl.col("week"))
    for method, options in (
        ("policy", {"assign": "give"}),
        ("allocate", {"score": {1: "score", 2: "other"}, "cost": {1: 1, 2: 2}, "budget": 500}),
    ):
        assert not said(eager.run, method, frame, propensity={0: 0.4, 1: 0.4, 2: 0.2}, **options)
        wrong = {0: 0.4, 1: 0.3, 2: 0.3}
        with_one_warning(eager.run, method, frame, propensity=wrong, match="in arm '1'", **options)


def moved():
    visits = pl.col("luck") + 0.1 * pl.col("treatment")
    return data().with_columns(visits=visits, outcome=pl.col("coin") * 99 % 1 < visits / 2)


@calls("row order")
def test_every_method_is_null_with_a_covariate_that_the_treatment_moved(eager, call):
    if "adjust" in call.refuses:
        pytest.skip("it takes no adjustment")
    assert_withheld(call, eager, moved(), "after treatment.*strata=", adjust="visits")


def without_some_treated():
    lost = pl.col("luck") < 0.1 + 0.2 * pl.col("treatment")
    return data().with_columns(score=pl.when(~lost).then("score"), lost=lost)


@calls("row order")
def test_every_method_is_null_with_rows_dropped_unevenly(eager, call):
    frame = without_some_treated()
    frame = frame.with_columns(outcome=pl.when(~pl.col("lost")).then("outcome"))
    assert_withheld(call, eager, frame, "different share", missing="drop")


@pytest.mark.either_client
def test_the_warning_of_dropped_rows_gives_both_shares(any_adapter):
    frame = without_some_treated()
    control, treated = (frame.filter(treatment=arm)["lost"].mean() for arm in (0, 1))
    shares = f"{treated:.1%} of the treated and {control:.1%} of the controls.*Ratio"
    with_one_warning(any_adapter.at_k, frame, 1, missing="drop", match=shares)


def test_dropping_the_non_buyers_is_not_blamed_on_the_propensity(eager):
    frame = data(rows=20_000).with_columns(
        bought=pl.col("luck") < 0.1 + 0.3 * RANK * pl.col("treatment")
    )
    basket = pl.when("bought").then("cost")
    table = with_one_warning(eager.summary, frame, outcome=basket, missing="drop", match="Ratio")
    assert table["verdict"].item().startswith("no verdict")


def test_totals_are_dropped_as_their_people_are(eager):
    totals = without_some_treated().group_by(pl.col("score") > 0.5, "treatment", "outcome").len()
    outcome = Totals(count="len", each="outcome")
    with_one_warning(
        eager.at_k, totals, 1, outcome=outcome, missing="drop", match="different share"
    )


def test_rows_that_lack_their_design_take_no_part_in_the_test(eager):
    frame = without_some_treated().with_columns(
        weight=pl.when(~pl.col("lost")).then(1.5).when(pl.col("luck") < 0.05).then(-1.0)
    )
    assert not said(eager.at_k, frame, 1, weight="weight", missing="drop")


@pytest.mark.parametrize("name", sound.SOUND)
def test_sound_trials_of_many_designs_raise_no_alarm(name):
    assert sound.false_alarms(name, 0.9, 2) == 0


@pytest.mark.parametrize("draw", sound.UNSOUND)
def test_each_unsound_trial_is_caught(draw):
    assert sound.percent("", draw, 2, sound.UNSOUND[draw]) == 100


def test_a_propensity_that_was_cross_fitted_on_few_rows_is_no_mismatch():
    assert sound.false_alarms("cross-fitted propensities", 0.5, 40) == 0
