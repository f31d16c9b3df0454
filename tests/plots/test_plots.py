"""Plots draw their method's numbers, and leave text and settings alone."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.axes import Axes

from tests.plots.drawn import entry, legend, line
from tests.trials import simulate
from uplift_frames import UpliftError, UpliftWarning

DATA = simulate(900)
BOTH = {"score": ["score", "other"]}
MONEY = {"value": 5, "cost": 1}
KINDS = dict.fromkeys(
    ("uplift", "qini", "rate", "bins", "balance", "calibration", "compare", "overview"), BOTH
)
KINDS |= dict.fromkeys(("profit", "cost"), MONEY)
KINDS |= {"at_k": {"k": 0.5}, "allocate": {"score": {1: "score"}, "cost": {1: 1}}}


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("adapter", ["pandas"], indirect=True)  # so also on the lowest matplotlib
def test_every_kind_renders_with_labels_and_leaves_the_style_alone(adapter, kind):
    plt.figure()  # settles the backend, which is itself a setting
    before = dict(plt.rcParams)
    axes = np.ravel(adapter.frame(DATA).uplift.plot(kind, **KINDS[kind]))
    axes[0].figure.savefig(io.BytesIO(), dpi=30)
    assert len(axes) == (4 if kind == "overview" else 1)
    assert all(ax.get_title() and ax.get_xlabel() and legend(ax) for ax in axes)
    assert dict(plt.rcParams) == before


@pytest.mark.parametrize("kind", ["uplift", "qini", "rate"])
@pytest.mark.in_turn("adapter")
def test_curves_draw_identified_points_a_band_and_the_right_baseline(adapter, kind):
    ax, table = (
        adapter.frame(DATA).uplift.plot(kind, **BOTH),
        adapter.curve(DATA, kind, score="other"),
    )
    assert isinstance(ax, Axes)
    np.testing.assert_allclose(
        line(ax, "other"), table.filter("identified").select("share", "estimate").to_numpy().T
    )
    end = table["estimate"][-1]
    np.testing.assert_allclose(
        line(ax, legend(ax)[-1]), [[0, 1], [end if kind == "rate" else 0, end]]
    )
    assert [text.split()[0] for text in legend(ax)[:2]] == ["score", "other"]
    assert len(ax.collections) == 2
    assert ax.xaxis.get_major_formatter()(0.25) == "25%"
    assert not adapter.frame(DATA).uplift.plot(kind, level=None).collections


@pytest.mark.in_turn("adapter")
def test_a_long_ranking_is_drawn_on_a_grid(adapter):
    assert line(adapter.frame(simulate(9_000)).uplift.plot(), "score").shape[1] <= 201


@pytest.mark.in_turn("adapter")
def test_bins_balance_calibration_and_compare_draw_their_tables(adapter):
    plot, table = adapter.frame(DATA).uplift.plot, adapter.bins(DATA, 4)
    bars = plot("bins", bins=4)
    np.testing.assert_allclose([bar.get_height() for bar in bars.patches], table["estimate"])
    whiskers = np.array(bars.collections[0].get_segments())[:, :, 1]
    np.testing.assert_allclose(whiskers, table.select("conf_low", "conf_high"))
    np.testing.assert_allclose(
        line(bars, "Average treatment effect")[1], adapter.at_k(DATA, 1)["estimate"].item()
    )
    np.testing.assert_allclose(
        plot("balance", bins=4).lines[0].get_ydata().astype(float), table["n_treated"] / table["n"]
    )
    calibration = plot("calibration", bins=4)
    np.testing.assert_allclose(
        calibration.lines[0].get_xydata(), table.select("predicted", "estimate")
    )
    np.testing.assert_array_equal(*line(calibration, "Perfect calibration"))
    np.testing.assert_allclose(
        plot("compare", **BOTH).lines[0].get_xydata()[:, 0],
        adapter.compare(DATA, **BOTH)["estimate"],
    )


@pytest.mark.in_turn("adapter")
def test_profit_marks_the_chosen_depth_and_break_even(adapter):
    ax = adapter.frame(DATA).uplift.plot("profit", value=5, cost=1, budget=200)
    choice = adapter.cutoff(DATA, value=5, cost=1, budget=200)
    np.testing.assert_allclose(entry(ax, "Chosen"), choice.select("share", "estimate"))
    assert any(list(each.get_ydata()) == [0, 0] for each in ax.lines)


@pytest.mark.parametrize("kind", ["qini", "bins", "compare"])
@pytest.mark.in_turn("adapter")
def test_names_appear_as_typed(adapter, kind):
    band = np.array(["2) $100 - $200", r"$\broken{$", "_low"])[DATA["group"]]
    data = DATA | {
        "band": band,
        "_model": DATA["score"],
        r"$\oops$": DATA["other"],
        r"$\y$": DATA["outcome"],
    }
    axes = adapter.frame(data).uplift.plot(
        kind, by="band", score=["_model", r"$\oops$"], outcome=r"$\y$"
    )
    axes[0].figure.savefig(io.BytesIO(), dpi=30)  # mathematics this broken would not render
    assert [ax.get_title() for ax in axes] == [f"band: {name}" for name in sorted(set(band))]
    names = [text.split()[0] for text in legend(axes[0])[:2]]
    assert kind == "compare" or names == ["_model", r"$\oops$"]


@pytest.mark.in_turn("adapter")
def test_given_axes_are_used(adapter):
    figure, axes = plt.subplots(1, 4)
    plot = adapter.frame(DATA).uplift.plot
    assert plot(ax=axes[3]) is axes[3]
    assert list(plot(by="group", ax=axes[:3])) == list(axes[:3])
    assert plt.get_fignums() == [figure.number]
    with pytest.raises(UpliftError, match="3 panels"):
        plot(by="group", ax=axes[0])


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("balance", "at_k")])
def test_a_segment_without_an_estimate_gets_a_panel_that_says_so(eager, kind):
    data = DATA | {"treatment": DATA["treatment"] * (DATA["group"] > 0)}
    with pytest.warns(UpliftWarning, match="group=0") as caught:
        axes = eager.frame(data).uplift.plot(kind, by="group", **KINDS[kind])
    assert len(caught) == 1
    assert axes[0].texts[0].get_text() == "No estimate"
    assert axes[-1].lines


def test_faults_leave_no_figure(adapter):
    plot = adapter.frame(DATA | {"many": np.arange(900) % 37}).uplift.plot
    with pytest.raises(UpliftError, match=r"37 segments.* 36 at most"):
        plot(by="many")
    with pytest.raises(UpliftError, match="Did you mean 'qini'"):
        plot("Qini")
    with pytest.raises(TypeError, match="'bins'"):
        plot("qini", bins=3)
    with pytest.raises(TypeError, match="needs value="):
        plot("profit")
    assert not plt.get_fignums()
