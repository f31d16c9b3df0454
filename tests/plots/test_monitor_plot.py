"""The plot of `monitor`."""

import io

import numpy as np
import polars as pl
import pytest
from matplotlib.collections import PolyCollection

from tests.methods.test_monitor import MONEY, spoilt, weekly
from tests.plots.drawn import dots, legend, line, ticks
from uplift_frames import Rule, UpliftWarning

LOG = weekly([0.3, 0.3, 0.0, 0.0], 3000).with_columns(side=pl.col("person") % 2)


@pytest.mark.in_turn("adapter")
def test_it_draws_the_periods_the_running_bounds_and_the_alarms(adapter):
    log = LOG.with_columns(pl.date(2026, pl.col("week"), 1).alias("$month$"))
    ax = adapter.frame(log).uplift.plot("monitor", time="$month$", **MONEY)
    table = log.uplift.monitor(time="$month$", **MONEY)
    ax.figure.savefig(io.BytesIO(), dpi=30)
    points, whiskers = dots(ax, "One period")
    np.testing.assert_allclose(points[:, 1], table["estimate"])
    np.testing.assert_allclose(whiskers[:, :, 1], table.select("conf_low", "conf_high"))
    np.testing.assert_allclose(line(ax, "All periods so far")[1], table["running"])
    (band,) = (each for each in ax.collections if isinstance(each, PolyCollection))
    heights = np.unique(band.get_paths()[0].vertices[:, 1])
    np.testing.assert_allclose(heights, np.unique(table.select("running_low", "running_high")))
    assert line(ax, "Loss alarm, since 2026-03-01")[0].tolist() == [2, 3]
    assert ticks(ax.xaxis) == [f"2026-0{month}-01" for month in (1, 2, 3, 4)]
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("$month$", "Profit per person selected")


def test_segments_share_their_periods_and_name_their_own_alarms():
    log = LOG.filter((pl.col("side") == 0) | (pl.col("week") != 3))
    first, second = log.uplift.plot("monitor", time="week", by="side")
    assert dots(second, "One period")[0][:, 0].tolist() == [0, 1, 3]
    assert [legend(ax)[-2] for ax in (first, second)] == [f"Drop alarm, since {w}" for w in (3, 4)]
    assert "percentage points" in first.get_ylabel().replace("\n", " ")


def test_a_period_that_is_left_out_is_marked():
    log, rule = spoilt(weekly([0.3, 0.3, 0.1, 0.0, 0.0]), "varies"), Rule("score", threshold=0.3)
    with pytest.warns(UpliftWarning, match="varies with the score"):
        ax = log.uplift.plot("monitor", rule=rule, time="week", biased="keep")
    assert dots(ax, "Left out, as warned")[0][:, 0].tolist() == [2]


def test_the_status_negative_has_its_own_mark():
    log = weekly([0.12] * 8, 3000)
    table = log.uplift.monitor(time="week", **MONEY)
    negative = (table["status"] == "negative").arg_true().to_list()
    assert negative
    ax = log.uplift.plot("monitor", time="week", **MONEY)
    assert line(ax, "Significantly below 0 so far")[0].tolist() == negative


def test_each_outcome_has_a_panel_with_its_own_alarms():
    options = {
        "time": "week",
        "outcome": {"sales": "outcome", "steady": pl.col("treatment") + pl.col("score")},
    }
    axes, table = LOG.uplift.plot("monitor", **options), LOG.uplift.monitor(**options)
    assert [ax.get_title() for ax in axes] == ["sales", "steady"]
    for ax in axes:
        running = table.filter(outcome=ax.get_title())["running"]
        np.testing.assert_allclose(line(ax, "All periods so far")[1], running)
    assert [any("alarm" in text for text in legend(ax)) for ax in axes] == [True, False]
