"""Panels about the people in a trial: who is picked, and how many the next trial needs."""

import polars as pl
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from uplift_frames._plots.numbers import percent, plain_number
from uplift_frames._plots.panel import Panel
from uplift_frames._plots.series import plan_axes
from uplift_frames._plots.slices import METRICS
from uplift_frames._plots.subject import covariate_name

_LOG_FROM = 20
_ROOM = 0.6


def profile(panel: Panel, table: pl.DataFrame) -> None:
    ax = panel.ax
    for name, style, rows in panel.series(table):
        places = panel.history.place([covariate_name(row) for row in rows.iter_rows(named=True)])
        y, difference = places + _ROOM * style.offset, rows.select(estimate="standardized")
        stems = ax.hlines(y, 0, difference["estimate"].to_numpy(), [style.colour], linewidth=1)
        panel.name(panel.points(places, difference, style, _ROOM, sideways=True), name)
        imbalance = rows["imbalance"].to_numpy()
        (ticks,) = ax.plot(imbalance, y, "|", color=panel.neutral.ink, markeredgewidth=1, zorder=3)
        panel.keep_in_slots([stems, ticks], places, _ROOM, sideways=True)
        if rows["imbalance"].count():
            panel.explain(ticks, "Treated less control, in the top")
    panel.zero_line(vertical=True)
    panel.row_axis(panel.history.names)
    panel.axis(ax.xaxis, "Standardized mean difference, top less the rest")
    panel.title(f"Who is in the top {percent(table['share'][0])}")


def plan(panel: Panel, table: pl.DataFrame) -> None:
    x, found = plan_axes(table, panel.subject)
    for name, style, rows in panel.series(table):
        rows = rows.sort(x)
        panel.line(rows[x], rows.select(estimate=found), style, name)
    metric = table["metric"][0]
    paired = "" if table["reference"][0] is None else "difference in "
    detected = f"Minimum detectable {paired}{METRICS[metric]} for {panel.outcome}"
    for axis, column in ((panel.ax.xaxis, x), (panel.ax.yaxis, found)):
        if column == "n":
            panel.axis(axis, "Sample size")
        elif column == "treated_share":
            panel.axis(axis, "Share treated", percent)
        elif metric in ("at_k", "advantage", "effect"):
            panel.effect_axis(axis, detected)
        else:
            panel.axis(axis, detected)
    sizes = table["n"].drop_nulls().to_numpy()
    if x == "n" and sizes.max() >= _LOG_FROM * sizes.min():
        panel.ax.set_xscale("log")
        panel.ax.xaxis.set_major_locator(LogLocator(numticks=6))
        panel.ax.xaxis.set_major_formatter(FuncFormatter(plain_number))
        panel.ax.xaxis.set_minor_formatter(NullFormatter())
    panel.ax.set_ylim(bottom=0)
    given = "n" if found == "effect" else "effect"
    fixed = "" if x == given else f", {given} = {plain_number(table[given][0])}"
    panel.title(f"Power analysis at {percent(table['power'][0])} power{fixed}")
