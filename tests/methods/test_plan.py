"""`plan`."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests import oracle
from tests.trials import assert_same, design_of, simulate
from uplift_frames import UpliftError, UpliftWarning

BOTH = ["score", "other"]
MULTIPLIER = stats.norm.ppf(0.975) + stats.norm.ppf(0.8)
METRICS = {
    "qini": lambda d: oracle.area(d, "qini"),
    "auuc": lambda d: oracle.area(d, "uplift"),
    "at_k": lambda d: oracle.at_k(d, 0.5),
    "advantage": lambda d: oracle.at_k(d, 0.5) - oracle.effect(d),
}


def planned_error(data, statistic, rows, treated_share, step=1e-5):
    """From each unit's finite difference, summed in squares over each arm."""
    unit, variance = data.get("cluster", np.arange(len(data["score"]))), 0.0
    for arm, share in ((1, treated_share), (0, 1 - treated_share)):
        inside = data["treatment"] == arm
        moves = [
            statistic(data | {"weight": 1 + step * (unit == one)})
            - statistic(data | {"weight": 1 - step * (unit == one)})
            for one in np.unique(unit[inside])
        ]
        variance += inside.sum() * np.sum(np.square(moves)) / (2 * step) ** 2 / (rows * share)
    return np.sqrt(variance)


@pytest.mark.parametrize("design", [(), ("cluster",)], ids=str)
@pytest.mark.parametrize("reference", [None, "other"])
@pytest.mark.parametrize("metric", METRICS)
def test_each_arms_variance_matches_finite_differences(eager, metric, reference, design):
    data = simulate(100, *design, ties=True, binary=False, clusters=80)
    # Two wide ties, so that the cut's own noise is read inside one block.
    data |= {name: 1.0 * (data[name] > np.quantile(data[name], 0.15)) for name in BOTH}

    def statistic(d):
        return METRICS[metric](d) - (METRICS[metric](d | {"score": d["other"]}) if reference else 0)

    options = {"k": 0.5 if metric in ("at_k", "advantage") else None, **design_of(data)}
    table = eager.plan(
        data, metric, n=5_000, treated_share=0.9, score=BOTH, reference=reference, **options
    )
    expected = planned_error(data, statistic, 5_000, 0.9)
    assert table["std_error"][0] == pytest.approx(expected, rel=1e-5)
    assert table["effect"][0] == pytest.approx(MULTIPLIER * expected, rel=1e-5)
    assert table["reference"].to_list() == ([reference] if reference else [None, None])


def test_a_trial_like_the_pilot_has_the_pilots_error(adapter):
    data = simulate(2_000)
    for planned, seen in (
        (adapter.plan(data, n=2_000), adapter.qini(data)),
        (
            adapter.plan(data, "at_k", k=0.3, n=2_000, score=BOTH, reference="score"),
            adapter.compare(data, "at_k", k=0.3, score=BOTH),
        ),
    ):
        assert planned["treated_share"].item() == pytest.approx(data["treatment"].mean())
        assert planned["std_error"].item() == pytest.approx(seen["std_error"].item(), rel=1e-3)


def test_what_the_arms_of_a_cluster_share_cancels(eager):
    data = simulate(4_000, binary=False) | {"cluster": np.arange(4_000) % 250}
    data["outcome"] += 3 * np.sin(data["cluster"])
    planned = eager.plan(data, "at_k", k=1, n=4_000, cluster="cluster")["std_error"].item()
    seen = eager.at_k(data, 1, cluster="cluster")["std_error"].item()
    assert planned == pytest.approx(seen * np.sqrt(249 / 250))


def test_the_whole_ranking_needs_the_textbook_size_for_two_proportions(eager):
    data = {"score": np.zeros(2_000), "treatment": np.arange(2_000) % 2}
    data["outcome"] = np.arange(2_000) < 200 + 100 * data["treatment"]
    size = eager.plan(data, "at_k", k=1, effect=0.05)["n"].item()
    assert size == np.ceil(2 * (0.1 * 0.9 + 0.15 * 0.85) * (MULTIPLIER / 0.05) ** 2)


@pytest.mark.parametrize("share", [0.2, 0.95])
def test_a_trial_with_few_responders_is_sized_for_the_pooled_test(eager, share):
    data = {"score": np.zeros(20_000), "treatment": np.arange(20_000) % 2}
    data["outcome"] = np.arange(20_000) < 400 + 600 * data["treatment"]
    pooled = (share * 0.05 * 0.95 + (1 - share) * 0.02 * 0.98) / (share * (1 - share))
    own = 0.05 * 0.95 / share + 0.02 * 0.98 / (1 - share)
    reach = stats.norm.ppf(0.975) * np.sqrt(pooled) + stats.norm.ppf(0.8) * np.sqrt(own)
    size = eager.plan(data, "at_k", k=1, effect=0.03, treated_share=share)["n"].item()
    assert size == np.ceil((reach / 0.03) ** 2)
    effect = eager.plan(data, "at_k", k=1, n=size, treated_share=share)["effect"].item()
    assert effect == pytest.approx(0.03, rel=1e-3)


def test_n_is_the_smallest_size_that_detects_the_effect(eager):
    data, options = simulate(2_000), {"power": 0.9, "level": 0.99}
    size = eager.plan(data, effect=-0.01, **options)["n"].item()
    smaller, enough = eager.plan(data, n=[size - 1, size], **options)["effect"]
    assert smaller > 0.01 >= enough


def test_lists_and_segments_give_the_rows_of_separate_calls(eager):
    data, lists = simulate(3_000), {"k": [0.2, 0.5], "treated_share": [0.5, 0.9], "n": [100, 900]}
    separate = [
        eager.plan(oracle.take(data, data["group"] == g), "advantage", k=k, treated_share=p, n=n)
        for g in range(3)
        for k in lists["k"]
        for p in lists["treated_share"]
        for n in lists["n"]
    ]
    table = eager.plan(data, "advantage", by="group", **lists)
    assert_same(table.drop("group"), pl.concat(separate))


def test_adjustment_shrinks_the_trial(eager):
    data = simulate(2_000, binary=False)
    data["outcome"] += 3 * data["covariate"]
    plain, adjusted = (eager.plan(data, effect=0.1, adjust=a)["n"][0] for a in (None, "covariate"))
    assert adjusted < plain / 5


def test_a_small_pilot_warns(eager):
    data = simulate(2_000)
    data["outcome"] = (data["treatment"] == 1) & (data["outcome"] == 1) | (np.arange(2_000) < 9)
    with pytest.warns(UpliftWarning, match=r"control arm has \d responders"):
        eager.plan(data, n=1_000)
    with pytest.warns(UpliftWarning, match=r"an arm has \d+ clusters"):
        eager.plan(simulate(2_000, "cluster", clusters=20), n=1_000, cluster="cluster")


def test_a_metric_without_noise_gives_no_size(eager):
    data = simulate(2_000)
    data["other"] = 2 * data["score"]
    with pytest.warns(UpliftWarning, match="no variance"):
        table = eager.plan(data, effect=0.01, score=BOTH, reference="score")
    assert table["n"].item() is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n": None}, "Give one of"),
        ({"effect": 0.1}, "Give one of"),
        ({"n": None, "effect": [0.1, 0]}, "effect=0"),
        ({"n": 0.5}, "whole number"),
        ({"n": []}, "n is empty"),
        ({"power": 80}, "power=0.8"),
        ({"treated_share": 1}, "between 0 and 1"),
        ({"k": 0.2}, "pass both"),
        ({"metric": "at_k"}, "pass both"),
        ({"metric": "advantage", "k": 1}, "always 0"),
        ({"metric": "autoc"}, "not one of"),
        ({"reference": "scores"}, "Did you mean 'score'"),
        ({"reference": "score"}, "another model"),
        ({"weight": "cost"}, "does not take weight"),
        ({"propensity": "cost"}, "does not take propensity"),
        ({"level": None}, "level of the test"),
    ],
)
def test_errors(eager, options, message):
    with pytest.raises(UpliftError, match=message):
        eager.plan(simulate(), **{"n": 1_000} | options)


def test_an_effect_typed_in_percentage_points_is_refused_where_no_rate_could_have_it():
    pilot = pl.DataFrame({"treatment": [0, 1] * 500, "outcome": [0, 0, 0, 1, 1] * 200})
    with pytest.raises(UpliftError, match=r"For 1 percentage point pass effect=0\.01"):
        pilot.uplift.plan("effect", effect=[0.02, 1])
    assert pilot.uplift.plan("effect", effect=0.99)["n"].item() > 0
    assert pilot.uplift.plan("effect", effect=1, outcome=30 * pl.col("outcome"))["n"].item() > 0
