"""The checks for overlap, and for a treatment rate that varies with the score."""

import warnings
from functools import cache, partial

import numpy as np
import polars as pl
import pytest

import uplift_frames
from tests.calls import calls
from tests.checks import nulls
from tests.trials import assert_same, simulate
from uplift_frames import Totals, UpliftWarning
from uplift_frames.compat import sklift

GAP = r"do not overlap.* no treated rows .* 'score', with scores from -0\.1\d+ to 0\.0(39|4)"
LOGGED = (pl.col("treatment") == 0) | (pl.col("score") >= 0.04)


@cache
def campaign(n=20_000):
    return uplift_frames.datasets.make_campaign(n).rename({"weak_score": "other"})


def log(n=20_000):
    return campaign(n).filter(LOGGED)


with_one_warning = partial(nulls.with_one_warning, match=GAP)


def trial(treatment, score=None, **more):
    n = len(treatment)
    score = -np.arange(n, dtype=float) if score is None else score
    outcome = np.random.default_rng(1).standard_normal(n)
    return {"score": score, "treatment": treatment, "outcome": outcome} | more


def coins(n, chance=0.5, seed=0):
    return np.random.default_rng(seed).random(n) < chance


@pytest.mark.parametrize("method", ["qini", "auuc", "autoc", "calibration"])
def test_what_needs_everyone_is_null(eager, method):
    table = with_one_warning(eager.run, method, log())
    assert table["estimate"].is_null().all()
    assert table["conf_low"].is_null().all()


@pytest.mark.parametrize("metric", ["qini", "mse"])
def test_comparisons_are_null(eager, metric):
    scores = {"score": "score", "twice": 2 * pl.col("score")}
    assert with_one_warning(eager.compare, log(), metric, score=scores)["estimate"].item() is None


@pytest.mark.either_client
def test_a_cut_at_the_deployed_threshold_keeps_its_answer(any_adapter, eager):
    above = log().filter(pl.col("score") >= 0.04)
    table = with_one_warning(any_adapter.at_k, log(), n=[len(above), len(above) + 60, len(log())])
    assert table["estimate"].to_list() == [
        pytest.approx(eager.at_k(above, 1)["estimate"][0]),
        None,
        None,
    ]
    assert table["conf_low"].is_null().to_list() == [False, True, True]
    assert table.select("overall", "advantage", "advantage_low").null_count().row(0) == (3, 3, 3)


def test_curves_stop_at_the_gap(eager):
    table = with_one_warning(eager.curve, log(), points=10, band="simultaneous")
    assert table["identified"].to_list() == [False, *[True] * 6, *[False] * 4]
    assert table["estimate"].is_null().to_list() == [False] * 7 + [True] * 4
    assert table["conf_low"].is_null().to_list() == (~table["identified"]).to_list()
    assert table["random"].is_null().all()
    whole = with_one_warning(eager.curve, log(), "qini", points=4, ratio="global")
    assert whole["estimate"].is_null().all()


def test_only_the_bins_that_overlap_a_gap_are_null(eager):
    treatment = coins(10_000)
    treatment[:1_000], treatment[4_000:5_500] = True, False
    table = with_one_warning(
        eager.bins, trial(treatment), match="no controls .*; there are no treated"
    )
    assert table["estimate"].is_null().arg_true().to_list() == [0, 4, 5]


def test_summary_withholds_its_verdict_and_check_reports_the_gap(eager):
    assert with_one_warning(eager.summary, log())["verdict"].item().startswith("no verdict")
    checks = {row["check"]: row for row in eager.check(log()).iter_rows(named=True)}
    below = (log()["score"] < 0.04).mean()
    assert list(checks)[-1] == "overlap"
    assert checks["overlap"]["status"] == "warn"
    assert checks["overlap"]["value"] == pytest.approx(below, abs=0.005)
    assert checks["treated_share_drift"]["status"] == "ok"


def test_allocate_is_null_where_an_arm_has_a_gap(eager):
    table = with_one_warning(eager.allocate, log(), score={1: "score"}, cost={1: 1}, budget=500)
    assert table["estimate"].item() is None


def test_one_segments_gap_leaves_the_others_alone(eager):
    frame = campaign().filter(LOGGED | (pl.col("segment") != "new"))
    table = with_one_warning(eager.qini, frame, by="segment", match="in segment segment='new'")
    assert_same(table.head(2), eager.qini(campaign(), by="segment").head(2))
    assert table["estimate"][2] is None


@pytest.mark.parametrize("share", [0.048, 0.052])
@pytest.mark.parametrize("resolution", [None, 4, 300])
@pytest.mark.parametrize("method", ["qini", "at_k", "calibration"])
def test_every_path_gives_the_same_verdict_at_five_percent(eager, method, resolution, share):
    n = 320_000  # enough for the fast paths
    treatment = coins(n)
    treatment[int(0.5 * n) - int(share * n / 2) : int(0.5 * n) + int(share * n / 2)] = False
    options = {"k": 0.9} if method == "at_k" else {}
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        table = eager.run(method, trial(treatment), resolution=resolution, level=None, **options)
    (warning,) = caught  # a run too short for a gap is still an uneven treated share
    assert table["estimate"][0] is None
    assert ("do not overlap" in str(warning.message)) == (share > 0.05)


@pytest.mark.parametrize(("run", "is_gap"), [(29, False), (31, True)])
def test_a_gap_is_a_run_whose_chance_is_under_one_in_a_billion(eager, run, is_gap):
    evenly = np.tile([False, True], 100)
    treatment = np.concatenate([evenly, [False], np.ones(run, bool), evenly, [False, True, True]])
    assert (eager.check(trial(treatment))["status"][-1] == "warn") == is_gap


def test_a_run_that_its_propensities_explain_is_no_gap(eager):
    chance = np.where(np.arange(2_000) < 200, 0.995, 0.5)
    data = trial(coins(2_000) | (chance > 0.9), chance=chance, even=np.full(2_000, 0.5))
    assert eager.check(data, propensity="chance")["status"][-1] == "ok"
    assert eager.check(data, propensity="even")["status"][-1] == "warn"


@pytest.mark.parametrize("cluster", [None, "store"])
def test_whole_stores_count_once(eager, cluster):
    def overlap(stores):
        store = np.arange(len(stores)).repeat(50)
        data = trial(stores[store], score=-store, store=store)
        return eager.check(data, cluster=cluster)["status"][-1]

    assert overlap(np.append(np.ones(8, bool), coins(60))) == "ok"
    assert overlap(np.append(np.ones(80, bool), coins(300))) == "warn"


def test_totals_have_the_gap_of_their_people(eager):
    totals = log().group_by(pl.col("score") // 0.01, "treatment", "outcome").len()
    outcome = Totals(count="len", each="outcome")
    table = with_one_warning(eager.at_k, totals, [0.2, 1], outcome=outcome, match="do not overlap")
    assert table["estimate"].is_null().to_list() == [False, True]


def test_compat_only_warns():
    arrays = [log()[name].to_numpy() for name in ("outcome", "score", "treatment")]
    with pytest.warns(UpliftWarning) as caught:
        assert np.isfinite(sklift.qini_auc_score(*arrays))
    assert "is unreliable" in str(caught[0].message)
    assert np.isfinite(sklift.perfect_qini_curve(arrays[0], arrays[2])[1]).all()


def uneven_holdout(n=20_000):
    rng = np.random.default_rng(0)
    score = rng.random(n)
    chance = np.select([score > 0.5, score > 0.2], [0.9, 0.5], 0.3)
    data = {"score": score, "other": score + rng.random(n), "chance": chance}
    return data | {"treatment": rng.random(n) < chance, "outcome": rng.random(n) < 0.1 + score / 2}


@calls("drift")
def test_every_method_is_null_with_an_uneven_rate_until_given_propensities(eager, call):
    data = simulate(20_000) | uneven_holdout()
    message = r"varies with the score(?!.*auuc).*propensity="
    nulls.assert_withheld(call, eager, data, message)
    if "propensity" not in call.refuses:
        call(eager, data, propensity="chance")


def test_the_fast_path_and_the_expressions_warn_of_drift(eager):
    with_one_warning(eager.at_k, uneven_holdout(320_000), 0.2, match="varies with the score")
    frame = pl.DataFrame(uneven_holdout())
    with_one_warning(frame.select, pl.col("score").uplift.auuc(), match="varies with the score")


@pytest.mark.parametrize("treated", [0.5, 0.95])
@pytest.mark.parametrize("ties", [False, True])
def test_thousands_of_sound_segments_raise_no_warning(eager, treated, ties):
    n = 3_000 * 200
    score = np.random.default_rng(2).random(n)
    data = trial(coins(n, treated), score > 0.95 if ties else score, shop=np.arange(n) % 3_000)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        eager.at_k(data, 1, by="shop", level=None)
    assert not [
        w
        for w in caught
        if "varies with the score" in str(w.message) or "overlap" in str(w.message)
    ]


@pytest.mark.parametrize(("clusters", "whole"), [(10, False), (40, False), (120, True)])
def test_clusters_that_lie_all_along_the_ranking_neither_hide_a_gap_nor_delay_it(
    eager, clusters, whole
):
    store = pl.int_range(pl.len()) % (clusters // 2) * 2 + (
        pl.col("treatment") if whole else pl.int_range(pl.len()) // 7 % 2
    )
    top = (log()["score"] >= 0.04).mean()
    table = with_one_warning(eager.at_k, log(), [top, top + 0.01], cluster=store)
    assert table["estimate"].is_null().to_list() == [False, True]


def test_no_depth_is_chosen_below_a_gap_at_the_top(eager):
    frame = campaign().filter((pl.col("treatment") == 1) | (pl.col("score") < 0.08))
    table = with_one_warning(eager.cutoff, frame, value=40, cost=1.5, match="no controls")
    assert table.select("share", "estimate", "pays").row(0) == (None, None, False)
