"""Plots can be shown as they are drawn."""

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from matplotlib.collections import PolyCollection

from tests.plots.drawn import legend, line
from tests.trials import simulate
from uplift_frames import UpliftWarning

DATA = simulate(900)
DATA |= {"bought": DATA["outcome"], "spend": 5_000 * DATA["outcome"] * DATA["cost"]}
MODELS = {f"model {n}": DATA["score"] + n * DATA["covariate"] / 9 for n in range(5)}


def test_an_effect_on_a_yes_no_outcome_is_in_points_and_any_other_in_its_own_units(eager):
    binary, money = (eager.frame(DATA).uplift.plot("bins", outcome=y) for y in ("bought", "spend"))
    assert binary.get_ylabel() == "Treatment effect on bought, percentage points"
    assert binary.yaxis.get_major_formatter()(-0.025) == "\N{MINUS SIGN}2.5"
    assert money.get_ylabel() == "Treatment effect on spend, per person"
    assert money.yaxis.get_major_formatter()(12_500) == "12,500"


@pytest.mark.parametrize("given", [False, True])
def test_segments_share_a_scale_that_holds_all_their_data(eager, given):
    data = DATA | {"spend": DATA["spend"] * (1 + 9 * DATA["group"])}
    ax = plt.subplots(1, 3)[1] if given else None
    axes = eager.frame(data).uplift.plot("qini", by="group", outcome="spend", ax=ax)
    ((low, high),) = {ax.get_ylim() for ax in axes}
    table = eager.curve(data, "qini", by="group", outcome="spend")
    assert low <= table["conf_low"].min() < table["conf_high"].max() <= high


def test_an_overview_shares_scales_between_segments_but_not_between_kinds(eager):
    data = DATA | {"half": DATA["group"] > 0}
    limits = [ax.get_ylim() for ax in eager.frame(data).uplift.plot("overview", by="half", bins=3)]
    assert limits[:4] == limits[4:]
    assert limits[0] != limits[1]


def test_many_models_get_their_own_marks_and_whiskers_in_place_of_bands(eager):
    ax = eager.frame(DATA | MODELS).uplift.plot("qini", score=list(MODELS), points=50)
    curves = ax.lines[: len(MODELS)]
    assert len({c.get_color() for c in curves}) == len({c.get_marker() for c in curves}) == 5
    assert not any(isinstance(each, PolyCollection) for each in ax.collections)
    whiskers = np.array([each.get_segments() for each in ax.collections])
    assert len(np.unique(whiskers[:, :, 0, 0])) == 25  # none hides another
    table = eager.curve(DATA | MODELS, "qini", score="model 3", points=50)
    marked = table.filter(pl.col("share").is_in(whiskers[3, :, 0, 0].tolist()))
    np.testing.assert_allclose(whiskers[3, :, :, 1], marked.select("conf_low", "conf_high"))


@pytest.mark.parametrize(("kind", "options"), [("qini", {}), ("profit", {"value": 5, "cost": 1})])
def test_the_legend_fits_the_panel_and_covers_no_curve(eager, kind, options):
    ax = eager.frame(DATA | MODELS).uplift.plot(kind, score=list(MODELS), **options)
    ax.figure.draw_without_rendering()
    box = ax.get_legend().get_window_extent().transformed(ax.transData.inverted())
    assert box.x1 <= 1
    assert box.y0 > max(each.get_ydata().max() for each in ax.lines[: len(MODELS)])


def test_relative_effects_are_in_percent_of_control_and_unequal_bins_keep_their_widths(eager):
    options, plot = {"outcome": "spend", "relative": True}, eager.frame(DATA).uplift.plot
    ax, table = (
        plot("bins", bins=[0, 0.2, 0.8], **options),
        eager.bins(DATA, [0, 0.2, 0.8], **options),
    )
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], table["estimate"])
    np.testing.assert_allclose([bar.get_width() / 0.8 for bar in ax.patches], [0.2, 0.6])
    overall = eager.at_k(DATA, 0.5, **options)["overall"].item()
    for each in (ax, plot("at_k", k=0.5, **options)):
        assert each.get_ylabel() == "Treatment effect on spend, relative to control"
        assert each.yaxis.get_major_formatter()(0.5) == "50%"
        np.testing.assert_allclose(line(each, "Average treatment effect")[1], overall)
    for kind in ("calibration", "balance", "overview"):
        with pytest.raises(TypeError, match="'relative'"):
            plot(kind, relative=True)


@pytest.mark.parametrize(
    ("kind", "options"), [("qini", {}), ("rate", {}), ("bins", {}), ("profit", {"value": 5})]
)
def test_a_gap_is_shaded_and_nothing_is_drawn_in_it(eager, kind, options):
    log = DATA | {"treatment": DATA["treatment"] * (DATA["score"] > 0.5)}
    with pytest.warns(UpliftWarning) as caught:
        ax = eager.frame(log).uplift.plot(kind, **options)
    assert len(caught) == 1
    assert legend(ax)[-1] == "No estimate"
    assert not {"Random targeting", "Average treatment effect"} & set(legend(ax))
    assert kind == "bins" or 0.4 < line(ax, "score")[0].max() < 0.6


@pytest.mark.parametrize("grouping", ["within", "fold"])
def test_curves_follow_a_ranking_inside_groups(eager, grouping):
    study = {grouping: "group", "points": 10}
    ax, table = eager.frame(DATA).uplift.plot("qini", **study), eager.curve(DATA, "qini", **study)
    np.testing.assert_allclose(line(ax, "score")[1, -10:], table["estimate"][1:])


def test_a_second_plot_on_the_same_axes_widens_them(eager):
    plot = eager.frame(DATA).uplift.plot
    ax = plot("qini", outcome="spend", ax=plot("qini"))
    assert ax.get_ylim()[1] > eager.curve(DATA, "qini", outcome="spend")["estimate"].max()
