"""Plots that hold every segment in one panel."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.axes import Axes

from tests.plots.drawn import dots, legend, line, ticks
from tests.trials import simulate
from uplift_frames import UpliftError, UpliftWarning

DATA = simulate(900)
DAYS = [date(2024, 1, 1), date(2024, 1, 11), date(2024, 2, 10)]


def keyed(keys):
    return DATA | {"key": pl.Series(keys).gather(DATA["group"])}


def joins(ax):
    """The x of each line that runs from segment to segment."""
    solid = [each for each in ax.lines if each.get_linestyle() == "-"]
    return [each.get_xdata() for each in solid if each.get_transform() is ax.transData]


def test_at_k_draws_each_depth_with_its_interval(eager):
    ax, table = eager.frame(DATA).uplift.plot("at_k", k=[0.2, 0.5]), eager.at_k(DATA, [0.2, 0.5])
    points, whiskers = dots(ax, "score")
    np.testing.assert_allclose(points[:, 1], table["estimate"])
    np.testing.assert_allclose(whiskers[:, :, 1], table.select("conf_low", "conf_high"))
    np.testing.assert_allclose(line(ax, "Average treatment effect")[1], table["overall"])
    assert ticks(ax.xaxis) == ["top 20%", "top 50%"]


def test_text_segments_stand_side_by_side_unjoined(eager):
    data = keyed(["$a$", "_b", "c"])
    ax = eager.frame(data).uplift.plot("at_k", n=[100, 200], by="key")
    assert isinstance(ax, Axes)
    assert ticks(ax.xaxis) == ["$a$", "_b", "c"]
    assert legend(ax) == ["score, top 100", "score, top 200", "Average treatment effect"]
    np.testing.assert_allclose(
        dots(ax, "score, top 200")[0][:, 1], eager.at_k(data, n=200, by="key")["estimate"]
    )
    assert not joins(ax)


@pytest.mark.parametrize("keys", [[0, 10, 40], DAYS])
def test_numbers_and_dates_are_joined_and_keep_their_distances(eager, keys):
    ax = eager.frame(keyed(keys)).uplift.plot("at_k", k=0.5, by="key")
    (x,) = joins(ax)
    np.testing.assert_allclose(np.diff(x), [10, 30])
    assert ticks(ax.xaxis) == [str(key) for key in keys]


@pytest.mark.parametrize(
    "convert",
    [
        pd.to_datetime,
        lambda days: pd.to_datetime(days).dt.tz_localize("Asia/Tokyo"),
        lambda days: pd.to_datetime(days).dt.to_period("D"),
        lambda days: days,
        lambda days: pd.to_datetime(days).dt.day_of_year.astype("Int64"),
    ],
)
def test_pandas_own_dates_and_numbers_are_joined_too(convert):
    frame = pd.DataFrame(DATA).assign(key=convert(pd.Series(DAYS)[DATA["group"]]).array)
    (x,) = joins(frame.uplift.plot("at_k", k=0.5, by="key"))
    np.testing.assert_allclose(np.diff(x), [10, 30])


@pytest.mark.parametrize(
    ("options", "term"),
    [
        ({"threshold": 0.5}, "effect"),
        ({"threshold": 0.5, "value": 5, "cost": 1}, "profit"),
        ({"assign": "pick"}, "incremental"),
    ],
)
def test_policy_follows_its_main_term_across_segments(eager, options, term):
    data = keyed(DAYS) | {"pick": (DATA["score"] > 0.5).astype(int)}
    ax = eager.frame(data).uplift.plot("policy", by="key", **options)
    table = eager.policy(data, by="key", **options).filter(term=term)
    points, whiskers = dots(ax, table["rule"][0])
    np.testing.assert_allclose(points[:, 1], table["estimate"])
    np.testing.assert_allclose(whiskers[:, :, 1], table.select("conf_low", "conf_high"))
    assert len(joins(ax)) == 1


def test_policy_draws_any_term_that_it_has_and_refuses_another(eager):
    rules = {"high": pl.col("score") > 0.5, "odd": pl.col("group") == 1}
    options, plot = {"rule": rules, "reference": pl.col("other") > 1}, eager.frame(DATA).uplift.plot
    table = eager.policy(DATA, value=5, cost=1, **options)
    for (term,), rows in table.group_by("term"):
        ax = plot("policy", term=term, value=5, cost=1, **options)
        np.testing.assert_allclose(dots(ax, "Estimate")[0][:, 1], rows["estimate"])
        assert ticks(ax.xaxis) == ["high", "odd"]
    with pytest.raises(UpliftError, match="term='profit' is not one of 'share', "):
        plot("policy", term="profit", **options)


def test_a_missing_key_is_shown_but_not_joined(eager):
    ax = eager.frame(keyed([1, 2, None])).uplift.plot("at_k", k=0.5, by="key")
    assert ticks(ax.xaxis) == ["1", "2", "(missing)"]
    np.testing.assert_allclose(joins(ax), [[1, 2]])


def test_a_segment_without_an_estimate_breaks_the_line(eager):
    data = DATA | {"treatment": DATA["treatment"] * (DATA["group"] != 1)}
    with pytest.warns(UpliftWarning, match="group=1"):
        ax = eager.frame(data).uplift.plot("at_k", k=0.5, by="group")
    assert np.isnan(ax.lines[1].get_ydata()).tolist() == [False, True, False]
