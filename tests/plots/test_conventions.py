"""Plots follow the conventions of `DataFrame.plot`: its options, the style, and repeated calls."""

import io
import pickle
from itertools import pairwise

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_hex, to_rgb

from tests.calls import BOTH
from tests.plots.drawn import dots, legend, line, ticks
from tests.trials import simulate
from uplift_frames import UpliftError

FRAME = pl.DataFrame(simulate(900))
plot = FRAME.uplift.plot
MONEY = {"value": 5, "cost": 1}
KINDS = {kind: {} for kind in ("uplift", "qini", "rate", "bins", "balance", "calibration")} | {
    "at_k": {"k": 0.5, "by": "group"},
    "compare": BOTH,
    "profit": MONEY | {"budget": 200},
    "cost": MONEY | {"budget": 200},
    "allocate": {"score": {1: "score"}, "cost": {1: 1}, "points": 5},
    "policy": {"threshold": 0.5},
    "across": {"columns": "group"},
    "monitor": {"time": "channel"},
    "plan": {"n": [1_000, 2_000]},
    "profile": {"columns": "other"},
}


def colours(ax):
    """Those of the legend's series, by label."""
    found = {}
    for each in ax.get_legend_handles_labels()[0]:
        mark = each[0] if isinstance(each, tuple) else each
        colour = mark.get_facecolor() if hasattr(mark, "get_facecolor") else mark.get_color()
        found[str(each.get_label()).split(" (")[0]] = to_hex(colour)
    return found


@pytest.mark.parametrize("kind", KINDS)
def test_a_second_call_takes_the_next_colour_and_repeats_no_entry(kind):
    with plt.style.context(["dark_background", {"axes.prop_cycle": plt.cycler(color="rcy")}]):
        ax = plot(kind, label="first", title="$a_$", **KINDS[kind])
        FRAME.head(700).uplift.plot(kind, label="second", ax=ax, **KINDS[kind])
    ax.figure.savefig(io.BytesIO(), dpi=20)
    assert (colours(ax)["first"], colours(ax)["second"]) == (to_hex("r"), to_hex("c"))
    entries = [text.split(" (")[0] for text in legend(ax) if not text.startswith("Chosen")]
    assert {"first", "second"} <= set(entries)
    assert len(set(entries)) == len(entries)
    assert ax.get_title() == "$a_$"
    texts = [*ax.texts, *ax.get_legend().get_texts()]
    assert all(max(to_rgb(each.get_color())) > 0.6 for each in (*ax.lines, *texts))
    assert all(min(to_rgb(each.get_facecolor())) < 0.3 for each in ax.patches)


def test_a_second_call_moves_bars_and_whiskers_to_where_one_call_puts_them():
    twice, once = (
        plot("bins", bins=3, score="other", ax=plot("bins", bins=3)),
        plot("bins", bins=3, **BOTH),
    )
    for one, other in zip(twice.patches, once.patches, strict=True):
        np.testing.assert_allclose(one.get_bbox().extents, other.get_bbox().extents)
    for one, other in zip(twice.collections, once.collections, strict=True):
        np.testing.assert_allclose(one.get_segments(), other.get_segments())
    bars = sorted(twice.patches, key=lambda bar: bar.get_x())
    assert all(a.get_x() + a.get_width() <= b.get_x() + 1e-9 for a, b in pairwise(bars))
    assert legend(twice) == legend(once)
    np.testing.assert_allclose(twice.get_ylim(), once.get_ylim())


def test_a_second_call_keeps_the_names_of_the_first_calls_marks():
    ax = plot("at_k", k=[0.5, 0.8], label="b", ax=plot("at_k", k=[0.2, 0.5], label="a"))
    assert ticks(ax.xaxis) == ["top 20%", "top 50%", "top 80%"]
    np.testing.assert_allclose(dots(ax, "a")[0][:, 0], [-0.15, 0.85])
    np.testing.assert_allclose(dots(ax, "b")[1][:, 0, 0], [1.15, 2.15])
    ax = plot("across", columns="group", ax=plot("across", columns="channel"))
    assert ticks(ax.yaxis) == ["channel", "0", "1", "group", "0", "1", "2"]
    with pytest.raises(UpliftError, match="already shows other periods"):
        plot("monitor", time=(pl.col("group") + 5), ax=plot("monitor", time="group"))


def test_baselines_that_differ_take_the_colours_of_their_curves():
    ax = FRAME.head(500).uplift.plot("qini", color="blue", ax=plot("qini", color="red"))
    assert [each.get_color() for each in ax.lines if each.get_linestyle() == "--"] == [
        "red",
        "blue",
    ]
    ax = plot("qini", score="other", ax=plot("qini"))
    assert sum(each.get_linestyle() == "--" for each in ax.lines) == 1


def test_the_users_own_lines_keep_their_colour_and_entry_until_the_axes_is_cleared():
    ax = plt.subplots()[1]
    ax.plot([0, 1], [0, 1], label="mine")
    plot("rate", ax=ax)
    assert legend(ax)[:2] == ["mine", "score"]
    assert colours(ax)["score"] == to_hex("C1")
    assert legend(plot("rate", ax=ax))[:3] == ["mine", "score", "score"]
    assert legend(pickle.loads(pickle.dumps(ax))) == legend(ax)
    ax.clear()
    assert legend(plot("rate", ax=ax)) == ["score", "Average treatment effect"]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"color": ["red", (0, 0, 1)], "label": ["A", "B"]}, {"A": "red", "B": "blue"}),
        ({"color": {"other": "k"}, "label": {"score": "A"}}, {"A": "C0", "other": "k"}),
        ({"color": (1, 0, 0), "label": "test"}, {"test: score": "red", "test: other": "red"}),
    ],
)
def test_color_and_label_hold_for_each_model_in_every_panel(options, expected):
    axes = plot("qini", by="channel", **BOTH, **options)
    for ax in axes:
        assert {name: colours(ax)[name] for name in expected} == {
            name: to_hex(colour) for name, colour in expected.items()
        }
        first, second = ax.lines[:2]
        assert (first.get_color(), first.get_linestyle()) != (
            second.get_color(),
            second.get_linestyle(),
        )


def test_title_figsize_and_legend():
    axes = plot("qini", by="channel", title="$All{$", figsize=(9, 3), legend=False)
    axes[0].figure.savefig(io.BytesIO(), dpi=20)
    assert axes[0].figure.get_suptitle() == "$All{$"
    assert [ax.get_title() for ax in axes] == ["channel: 0", "channel: 1"]
    assert axes[0].figure.get_size_inches().tolist() == [9, 3]
    assert not any(ax.get_legend() for ax in axes)
    assert [ax.get_title() for ax in plot(by="channel", title=["a", "b"])] == ["a", "b"]
    assert plot(ax=plt.subplots()[1], figsize=(4, 2)).figure.get_size_inches().tolist() == [4, 2]
    with plt.rc_context({"figure.figsize": (5, 6)}):
        assert plot().figure.get_size_inches().tolist() == [5, 6]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"color": "bleu"}, "'bleu', which is not a matplotlib colour"),
        ({"color": []}, "color is empty"),
        ({"color": {"scor": "red"}}, "names 'scor'.* Did you mean 'score'"),
        ({"label": ["a", "b", "c"]}, "3 labels, and the plot draws 2 series: 'score', 'other'"),
        ({"label": [["a"], "b"]}, "takes text for each series"),
        ({"title": ["a", "b"]}, "2 titles, and the plot has 1 panel"),
        ({"title": 3}, "title= takes text"),
        ({"figsize": 8}, "a width and a height in inches"),
        ({"figsize": (0, 4)}, "above 0"),
        ({"figsize": (201, 4)}, "at most 200"),
        ({"legend": "upper left"}, "legend= is True or False"),
        ({"means": "yes"}, "means= is True or False"),
        ({"means": True, "relative": True}, "leave out one"),
    ],
)
def test_bad_options_are_refused_and_leave_no_figure(options, message):
    with pytest.raises(UpliftError, match=message):
        plot("bins", **BOTH, **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize(
    ("kind", "area", "options"),
    [
        ("qini", "qini", {"ratio": "global"}),
        ("qini", "qini", {"adjust": "covariate", "fold": "group"}),
        ("uplift", "auuc", {"resolution": 16}),
    ],
)
def test_each_panels_legend_gives_each_models_area(kind, area, options):
    options = options | BOTH | {"by": "channel"}
    axes, table = plot(kind, points=4, **options), getattr(FRAME.uplift, area)(**options)
    shown = [text.replace("\N{MINUS SIGN}", "-") for ax in axes for text in legend(ax)[:2]]
    name = {"qini": "Qini", "auuc": "AUUC"}[area]
    assert shown == [f"{m} ({name} = {x:.3g})" for m, x in table.select("model", "estimate").rows()]


def test_means_are_the_two_arms_rates_in_each_bin():
    ax = plot("bins", bins=3, means=True)
    ranked = FRAME.sort("score", descending=True).with_columns(bin=pl.int_range(900) // 300)
    rates = ranked.group_by("treatment", "bin").agg(pl.mean("outcome"))
    rates = rates.sort("treatment", "bin", descending=[True, False])["outcome"]
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], rates, atol=0.01)
    assert legend(ax) == ["score: treated", "score: control"]
    assert (ax.get_ylabel(), ax.yaxis.get_major_formatter()(0.25)) == ("Rate of outcome", "25%")


def test_no_axis_in_percentage_points_has_a_percent_sign():
    calibration, forest = plot("calibration"), plot("across", columns="group")
    for axis in (calibration.xaxis, calibration.yaxis, forest.xaxis):
        assert axis.get_label_text().split()[-2:] == ["percentage", "points"]
        assert axis.get_major_formatter()(0.25) == "25"


def test_a_rate_curve_stays_in_view_after_a_second_call():
    ax = plot("rate", outcome=100 * pl.col("outcome"))
    plot("rate", score="other", ax=ax)
    assert ax.get_ylim()[1] > line(ax, "score")[1, 100:].max()
