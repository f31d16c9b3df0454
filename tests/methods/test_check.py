"""`check`, `summary` and the warnings that guard a conclusion."""

import numpy as np
import pytest
from scipy import stats

from tests.trials import simulate
from uplift_frames import UpliftError, UpliftWarning


def findings(table):
    return {row["check"]: row for row in table.iter_rows(named=True)}


def drifting(n=4_000):
    rng = np.random.default_rng(0)
    score = rng.random(n)
    chance = 0.15 + 0.5 * score
    return {
        "score": score,
        "chance": chance,
        "treatment": rng.random(n) < chance,
        "outcome": rng.random(n) < 0.3,
    }


def test_a_sound_trial_passes_every_check(adapter):
    data = simulate(3_000, "propensity", "cluster")
    table = adapter.check(data, propensity="propensity", cluster="cluster")
    assert table["check"].to_list() == [
        "responders",
        "treated_share_drift",
        "ties",
        "outcome_concentration",
        "detectable_effect",
        "clusters",
        "propensity",
        "overlap",
    ]
    assert set(table["status"]) == {"ok"}
    found = findings(table)
    assert found["clusters"]["value"] == len(set(data["cluster"]))
    assert found["propensity"]["value"] == pytest.approx(
        0.5 - np.abs(data["propensity"] - 0.5).max()
    )


@pytest.mark.parametrize(
    ("check", "change", "study"),
    [
        ("responders", lambda d: {"outcome": d["outcome"] * (d["cost"] < 0.55)}, {}),
        ("treated_share_drift", lambda d: {"score": d["score"] + 0.2 * d["treatment"]}, {}),
        ("ties", lambda d: {"score": d["score"].clip(0.3)}, {}),
        (
            "outcome_concentration",
            lambda d: {"outcome": d["outcome"] * np.exp(3 * d["covariate"])},
            {},
        ),
        ("detectable_effect", lambda d: {"outcome": d["cost"]}, {}),
        (
            "clusters",
            lambda d: {"id": np.arange(3_000) % 6 * 2 + d["treatment"]},
            {"cluster": "id"},
        ),
        (
            "propensity",
            lambda d: {"p": np.where(d["cost"] < 0.51, 0.995, 0.45)},
            {"propensity": "p"},
        ),
    ],
)
def test_each_fault_trips_its_check(adapter, check, change, study):
    data = simulate(3_000)
    found = findings(adapter.check(data | change(data), **study))[check]
    assert found["status"] == "warn"
    assert "; " in found["detail"]


@pytest.mark.parametrize("ties", [False, True])
def test_the_values_of_checks(adapter, ties):
    data = simulate(800, ties=ties)
    found, treated = findings(adapter.check(data)), data["treatment"] == 1
    rank_sum = stats.mannwhitneyu(
        data["score"][treated], data["score"][~treated], use_continuity=False
    )
    assert found["treated_share_drift"]["value"] == pytest.approx(rank_sum.pvalue)
    largest = np.unique(data["score"], return_counts=True)[1].max()
    assert found["ties"]["value"] == pytest.approx(largest / 800 * ties)
    assert (
        found["responders"]["value"] == np.bincount(2 * data["treatment"] + data["outcome"]).min()
    )
    error = np.hypot(*(stats.sem(data["outcome"][arm]) for arm in (treated, ~treated)))
    assert found["detectable_effect"]["value"] == pytest.approx(2.8016 * error, rel=0.005)


@pytest.mark.parametrize(
    ("method", "options"), [("qini", {"level": None}), ("curve", {"kind": "qini"}), ("summary", {})]
)
def test_drift_warns_unless_propensities_explain_it(adapter, method, options):
    with pytest.warns(UpliftWarning, match="varies with the score.*propensity=") as caught:
        table = adapter.run(method, drifting(), **options)
    assert len(caught) == 1
    assert method != "summary" or table["verdict"].item().startswith("no verdict")
    adapter.run(method, drifting(), propensity="chance", **options)


def test_drift_is_seen_in_a_long_tally(eager):
    with pytest.warns(UpliftWarning, match="varies with the score"):
        eager.qini(drifting(100_000))


def test_households_that_share_a_score_are_not_taken_for_drift(adapter):
    data = {name: values.repeat(40) for name, values in simulate(300, seed=1).items()}
    data["home"] = np.arange(300).repeat(40)
    with pytest.warns(UpliftWarning, match="varies with the score"):
        adapter.qini(data)
    assert adapter.qini(data, cluster="home")["std_error"].item() > 0


def test_summary_sorts_models_and_agrees_with_the_other_methods(adapter):
    data = simulate(3_000)
    data |= {
        "close": data["score"] + data["cost"] / 50,
        "noise": data["cost"],
        "upside_down": -data["score"],
    }
    models = ["noise", "upside_down", "score", "close"][1 if adapter.session else 0 :]
    table = adapter.summary(data, 0.3, score=models)
    verdicts = dict(table.select("model", "verdict").rows())
    assert verdicts["upside_down"] == "worse than random; behind the best"
    assert (
        "noise" not in models
        or verdicts["noise"] == "not significantly different from random; behind the best"
    )
    assert table["verdict"].to_list()[:2] == [
        "better than random; has the highest Qini",
        "better than random; not significantly behind the best",
    ]
    if adapter.session:
        return
    ranked = {"score": table["model"].to_list()}
    assert table["qini"].is_sorted(descending=True)
    np.testing.assert_allclose(table["qini_low"], adapter.qini(data, **ranked)["conf_low"])
    np.testing.assert_allclose(table["at_k_high"], adapter.at_k(data, 0.3, **ranked)["conf_high"])
    np.testing.assert_allclose(table["slope"], adapter.calibration(data, **ranked)["estimate"][::2])
    pairs = adapter.compare(data, **ranked).filter(reference=ranked["score"][0])
    np.testing.assert_allclose(table["behind_best"], [0, *-pairs["estimate"]])
    np.testing.assert_allclose(table["p_behind_best"], [1, *pairs["p_adjusted"]])


def test_calibration_of_constant_and_infinite_scores(adapter):
    data = simulate(300)
    with pytest.warns(UpliftWarning, match="one score only"):
        table = adapter.calibration(data | {"score": np.full(300, 0.1)})
    assert table["estimate"].is_null().to_list() == [True, False]
    data["score"][0] = np.inf
    with pytest.raises(UpliftError, match="infinite scores"):
        adapter.calibration(data)
    assert adapter.summary(data)["slope"].item() is None
    assert adapter.bins(data, 3)["predicted"].is_finite().to_list() == [False, True, True]
