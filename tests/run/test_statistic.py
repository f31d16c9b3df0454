"""A metric that is written in the obvious way has the right estimate and the right interval."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.trials import assert_same, design_of, simulate
from uplift_frames import UpliftError
from uplift_frames._run.statistic import metric

Z = stats.norm.ppf(0.975)
BOUNDS = ["estimate", "std_error", "conf_low", "conf_high"]


@metric
def treated_rate(ranking, k=0.2):
    """The treated response rate in the top k."""
    return ranking.top(k).mean("treated")


@metric
def difference_of_means(ranking, k):
    """Uplift@k, from its definition."""
    top = ranking.top(k)
    return top.mean("treated") - top.mean("control")


@metric
def effect_at_top(ranking, k):
    """Uplift@k."""
    return ranking.top(k).effect()


@metric
def effect_at_bottom(ranking):
    """The effect in the lowest fifth."""
    return ranking.between(0.8, 1).effect()


def treated_in_top(frame, k):
    return frame.top_k(int(len(frame) * k), by="score").filter(treatment=1)


@pytest.mark.parametrize("adjust", [None, "covariate"])
def test_the_treated_rate_is_the_observed_one_with_a_binomial_interval(adjust):
    frame = pl.DataFrame(simulate(4_000))
    seen = treated_in_top(frame, 0.2)["outcome"]
    rate, error, low, high = treated_rate(frame, adjust=adjust)[BOUNDS].row(0)
    assert rate == pytest.approx(seen.mean())
    assert error == pytest.approx(np.sqrt(rate * (1 - rate) / len(seen)), rel=0.02)
    assert (low, high) == pytest.approx((rate - Z * error, rate + Z * error))
    assert_same(treated_rate(frame, adjust=adjust), treated_rate(frame))


@pytest.mark.parametrize("adjust", [None, "covariate"])
def test_with_no_responders_the_treated_rate_has_wilsons_interval(adjust):
    frame = pl.DataFrame(simulate(1_000))
    frame = frame.with_columns(outcome=pl.col("outcome") * (pl.col("score") < 0.6))
    wilson = stats.binomtest(0, len(treated_in_top(frame, 0.2))).proportion_ci(method="wilson")
    found = treated_rate(frame, adjust=adjust)["estimate", "conf_low", "conf_high"].row(0)
    assert found == pytest.approx((0, 0, wilson.high), abs=1e-9)


@pytest.mark.parametrize("clusters", [80, 400])
def test_with_clusters_the_treated_rate_has_the_error_of_a_jackknife(clusters):
    frame = pl.DataFrame(simulate(6_000, "cluster", clusters=clusters))
    frame = frame.with_columns(pl.col("outcome").first().over("cluster"))  # they act as one
    top = treated_in_top(frame, 0.5)
    without = [top.filter(pl.col("cluster") != each)["outcome"].mean() for each in range(clusters)]
    rate, error, _, high = treated_rate(frame, 0.5, cluster="cluster")[BOUNDS].row(0)
    assert rate == pytest.approx(treated_in_top(frame, 0.5)["outcome"].mean())
    assert error == pytest.approx(np.std(without) * np.sqrt(clusters - 1), rel=0.03)
    assert (high - rate) / error == pytest.approx(stats.t.ppf(0.975, clusters - 1), rel=0.02)


def test_the_treated_rate_needs_no_controls_in_its_slice():
    frame = pl.DataFrame(
        {"score": range(8), "treatment": [0, 1] * 3 + [1, 1], "outcome": [0, 1] * 4}
    )
    assert treated_rate(frame, 0.25)["estimate"].item() == 0.5


@pytest.mark.parametrize("design", [(), ("weight", "propensity"), ("cluster",)])
def test_the_definitions_equal_the_methods(adapter, design):
    data = simulate(3_000, *design, clusters=120)
    frame, study = adapter.frame(data), design_of(data) | {"by": "channel"}
    at_k = adapter.at_k(data, 0.4, **study)[BOUNDS]
    for written in (difference_of_means, effect_at_top):
        assert_same(adapter.table(written(frame, 0.4, **study))[BOUNDS], at_k)
    last_bin = adapter.bins(data, [0.8, 1], **study)[BOUNDS]
    assert_same(adapter.table(effect_at_bottom(frame, **study))[BOUNDS], last_bin)


def test_a_pooled_ranking_stays_exact_where_the_statistic_cuts_it():
    frame = pl.DataFrame(simulate(5_000))
    pooled = treated_rate(frame, 0.37, resolution=8)["estimate"].item()
    assert pooled == pytest.approx(treated_in_top(frame, 0.37)["outcome"].mean())


def test_a_percentage_in_place_of_a_share_is_refused():
    with pytest.raises(UpliftError, match=r"For 20% pass k=0\.2"):
        treated_rate(pl.DataFrame(simulate()), 20)
