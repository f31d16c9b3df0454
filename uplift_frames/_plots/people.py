"""Panels about the people in a trial: who is picked, and how many the next trial needs."""

from typing import Any

import numpy as np
import polars as pl
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from uplift_frames._plots.numbers import percent, plain_number, rounded_percent
from uplift_frames._plots.panel import GREY, Panel
from uplift_frames._plots.slices import METRICS
from uplift_frames._plots.subject import trait_name

_LOG_FROM = 20


def profile(panel: Panel, table: pl.DataFrame) -> None:
    for name, style, rows in panel.series(table):
        places = np.arange(len(rows)) + 0.6 * style.offset
        difference = rows.select(estimate="standardized")
        panel.ax.hlines(places, 0, difference["estimate"].to_numpy(), style.colour, linewidth=1)
        panel.points(places, difference, style, name, sideways=True)
        (ticks,) = panel.ax.plot(rows["imbalance"].to_numpy(), places, "|", color="black", zorder=3)
    if table["imbalance"].is_not_null().any():
        panel.name(ticks, "Treated less control, in the top")
    panel.ax.axvline(0, color=GREY, linewidth=0.9)
    panel.row_axis([trait_name(row) for row in rows.iter_rows(named=True)])
    panel.ticks(panel.ax.xaxis)
    panel.label(panel.ax.xaxis, "Top less the rest, in standard deviations")
    panel.title(f"Who is in the top {percent(table['share'][0])}")


def plan(panel: Panel, table: pl.DataFrame) -> None:
    """The answer against the sizes or effects given; against the treated share, if one was."""
    given, found = ("n", "effect") if panel.subject.n_given else ("effect", "n")
    x = (
        "treated_share"
        if table[given].n_unique() == 1 < table["treated_share"].n_unique()
        else given
    )
    names = [_planned(row, x) for row in table.iter_rows(named=True)]
    for name, style, rows in panel.series(table.with_columns(model=pl.Series(names))):
        rows = rows.sort(x)
        panel.line(rows[x], rows.select(estimate=found), style, name)
    for axis, column in ((panel.ax.xaxis, x), (panel.ax.yaxis, found)):
        metric, paired = table["metric"][0], table["reference"][0] is not None
        if column != "effect":
            panel.ticks(axis, as_percent=column == "treated_share")
            panel.label(axis, "People in the trial" if column == "n" else "Share treated")
        elif metric in ("at_k", "advantage"):
            panel.effect_axis(axis, f"{_detected(metric, paired)} for")
        else:
            panel.ticks(axis)
            panel.label(axis, f"{_detected(metric, paired)} for {panel.outcome}, per person")
    sizes = table["n"].drop_nulls().to_numpy()
    if x == "n" and sizes.max() >= _LOG_FROM * sizes.min():
        panel.ax.set_xscale("log")
        panel.ax.xaxis.set_major_locator(LogLocator(numticks=6))
        panel.ax.xaxis.set_major_formatter(FuncFormatter(plain_number))
        panel.ax.xaxis.set_minor_formatter(NullFormatter())
    panel.ax.set_ylim(bottom=0)
    fixed = f", {given} = {plain_number(table[given][0])}" * (x != given)
    panel.title(f"Trial size at {percent(table['power'][0])} power{fixed}")


def _detected(metric: str, paired: bool) -> str:
    return f"Detectable {'difference in ' * paired}{METRICS[metric]}"


def _planned(row: dict[str, Any], x: str) -> str:
    parts = [
        row["model"] if row["reference"] is None else f"{row['model']} against {row['reference']}"
    ]
    parts += [] if row["share"] is None else [f"top {percent(row['share'])}"]
    if x != "treated_share" and row["treated_share"] is not None:
        parts.append(f"{rounded_percent(row['treated_share'])} treated")
    return ", ".join(parts)
