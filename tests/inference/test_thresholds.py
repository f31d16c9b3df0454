"""Each documented threshold between two kinds of interval, on both of its sides."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests.trials import simulate

Z = stats.norm.ppf(0.975)


def two_arms(treated, control):
    """From each arm's outcomes."""
    arm = np.repeat([1, 0], [len(treated), len(control)])
    return pl.DataFrame({"score": 0.0, "treatment": arm, "outcome": np.append(treated, control)})


def responses(responders, people=400):
    return (np.arange(people) < responders).astype(int)


def is_wald(row, critical_value=Z):
    margin = critical_value * row["std_error"]
    wald = (row["estimate"] - margin, row["estimate"] + margin)
    return (row["conf_low"], row["conf_high"]) == pytest.approx(wald, rel=1e-9)


@pytest.mark.parametrize(
    ("responders", "wald"), [(29, False), (30, True), (370, True), (371, False)]
)
@pytest.mark.parametrize("weight", [None, pl.lit(2.0)], ids=["plain", "weighted"])
def test_under_30_events_in_an_arm_take_score_limits(responders, wald, weight):
    frame = two_arms(responses(150), responses(responders))
    assert is_wald(frame.uplift.at_k(1, weight=weight).row(0, named=True)) == wald


@pytest.mark.parametrize(("buyers", "delta_method"), [(49, False), (50, True)])
def test_under_50_buyers_in_an_arm_give_a_lift_score_limits(buyers, delta_method):
    frame = two_arms(8.0 * responses(90), 8.0 * responses(buyers))
    row = frame.uplift.at_k(1, relative=True).row(0, named=True)
    ratio = 1 + row["estimate"]
    high = ratio * np.exp(Z * row["std_error"] / ratio) - 1
    assert (row["conf_high"] == pytest.approx(high, rel=1e-9)) == delta_method


@pytest.mark.parametrize(("clusters", "jackknifed"), [(199, True), (200, False)])
def test_under_200_clusters_take_the_jackknife(clusters, jackknifed):
    frame = pl.DataFrame(simulate(3_000, "cluster", clusters=clusters, binary=False))
    assert frame["cluster"].n_unique() == clusters
    arm, y, cluster = (frame[name].to_numpy() for name in ("treatment", "outcome", "cluster"))
    without = [
        y[(cluster != each) & (arm == 1)].mean() - y[(cluster != each) & (arm == 0)].mean()
        for each in range(clusters)
    ]
    error = frame.uplift.at_k(1, cluster="cluster")["std_error"].item()
    assert (error == pytest.approx(np.std(without) * np.sqrt(clusters - 1), rel=1e-9)) == jackknifed


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize(("responders", "banded"), [(9, False), (10, True)])
def test_under_10_responders_in_an_arm_have_no_simultaneous_band(responders, banded):
    frame = two_arms(responses(150), responses(responders))
    end = frame.uplift.curve(points=1, band="simultaneous")["conf_low"][-1]
    assert (end is not None) is banded
