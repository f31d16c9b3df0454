"""The forest plot of `across`: a section for each column, with a row for each group."""

from typing import Any

import numpy as np
import polars as pl

from uplift_frames._plots.look import AS_TYPED
from uplift_frames._plots.numbers import percent
from uplift_frames._plots.panel import Panel
from uplift_frames._plots.slices import METRICS
from uplift_frames._plots.subject import MISSING

_ROOM = 0.6
_RING: dict[str, Any] = {"fillstyle": "none", "markersize": 11, "markeredgewidth": 1}


def with_every_group(table: pl.DataFrame) -> pl.DataFrame:
    """Panels share their rows, so each gets a `line` for every group, with or without numbers.

    Lines count from the top, and one is left free above each section for the column's name.
    """
    section = pl.col("column").cast(pl.Enum(table["column"].unique(maintain_order=True)))
    groups = table.select("column", "place", "label").unique().sort(section, "place")
    groups = groups.with_columns(line=pl.int_range(pl.len()) + pl.col("column").rle_id() + 1)
    series = table.select(pl.col("^(segment|outcome|arm|model|metric|share|binary)$"))
    series = series.unique(maintain_order=True)
    return series.join(groups, how="cross", maintain_order="left_right").join(
        table,
        on=[*series.columns, "column", "place", "label"],
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )


def across(panel: Panel, table: pl.DataFrame) -> None:
    ax, level = panel.ax, panel.subject.level or 0.0
    lines = _name_rows(panel, table)
    for name, style, rows in panel.series(table):
        places = lines[rows["line"].to_numpy()]
        panel.name(panel.points(places, rows, style, _ROOM, sideways=True), name)
        differs = (rows["p_adjusted"] < 1 - level).fill_null(False).to_numpy()
        x, y = rows["estimate"].to_numpy()[differs], places[differs] + _ROOM * style.offset
        (rings,) = ax.plot(x, y, "o", color=panel.neutral.ink, **_RING)
        panel.keep_in_slots([rings], places[differs], _ROOM, sideways=True)
        panel.explain(rings, f"Differs from the others (adjusted p < {1 - level:.3g})")
    panel.zero_line(vertical=True)

    metric, share = table.select("metric", "share").row(0)
    if metric in ("effect", "at_k"):
        panel.effect_axis(ax.xaxis)
        top = "" if metric == "effect" else f"the top {percent(share)} of "
        panel.title(f"{panel.effect} in {top}each subgroup")
    else:
        panel.axis(ax.xaxis, f"{METRICS[metric]} for {panel.outcome}")
        panel.title(f"{METRICS[metric]} in each subgroup")


def _name_rows(panel: Panel, table: pl.DataFrame) -> np.ndarray:
    """Each section begins with a shaded line, which holds the test that its groups are alike.

    Returns the place of each `line` on the Axes, where earlier calls may have put rows.
    """
    ax, history, keys = panel.ax, panel.history, list[tuple[str, ...]]()
    sections = table.partition_by("column", maintain_order=True)
    for section in sections:
        column, labels = section["column"][0], section.unique("line").sort("line")["label"]
        keys += [(column,), *((column, label) for label in labels.fill_null(MISSING))]
    places = history.place(keys)
    for section in sections:
        _heading(panel, places[section["line"][0] - 1], _heterogeneity(panel, section))

    names, column = [], ""
    for key in history.names:
        column = key[0] if len(key) == 1 else column
        # A group that a later call adds to an earlier section stands under another heading.
        names.append(key[-1] if key[0] == column else ": ".join(key))
    panel.row_axis(names)
    ax.grid(False, axis="y")
    for key, tick in zip(history.names, ax.yaxis.get_major_ticks(), strict=False):
        tick.label1.set_fontweight("bold" if len(key) == 1 else "normal")
        tick.tick1line.set_visible(len(key) > 1)
    return places


def _heading(panel: Panel, place: float, tests: list[tuple[str, str]]) -> None:
    ax, every = panel.ax, panel.history.tests.setdefault(place, [])
    if not every:
        ax.axhspan(place - 0.4, place + 0.4, color=panel.neutral.faint, linewidth=0, zorder=2.5)
        ax.text(0.01, place, "", gid=f"heading-{place}")
    every += tests
    said = [f"{test} ({name})" if len(every) > 1 else test for test, name in every]
    text = next(each for each in ax.texts if each.get_gid() == f"heading-{place}")
    text.set_text(f"Heterogeneity: {', '.join(said)}")
    text.set(transform=ax.get_yaxis_transform(), color=panel.neutral.ink, clip_on=True, **AS_TYPED)
    text.set(fontsize="small", va="center")


def _heterogeneity(panel: Panel, section: pl.DataFrame) -> list[tuple[str, str]]:
    """For each series, the p-value of the test that all the section's groups are alike."""
    tests = []
    for name, _, rows in panel.series(section):
        p = rows.select(pl.max("p_any")).item()
        test = "no test" if p is None else "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
        tests.append((test, name))
    return tests
