"""Panels with one mark per bin, or per pair of models."""

import numpy as np
import polars as pl

from uplift_frames._plots.numbers import MINUS, percent
from uplift_frames._plots.panel import GREY, Look, Panel, look

_RANK_AXIS = "Place in the ranking, highest scores first"
METRICS = {
    "qini": "Qini",
    "auuc": "AUUC",
    "autoc": "AUTOC",
    "at_k": "uplift@k",
    "advantage": "advantage",
    "mse": "mean squared error",
}


def _side_by_side(rows: pl.DataFrame, style: Look) -> tuple[np.ndarray, np.ndarray]:
    """Where one model's marks go within each bin, and how wide they may be."""
    start, end = rows["share_from"].to_numpy(), rows["share_to"].to_numpy()
    room = 0.8 * (end - start)
    return (start + end) / 2 + style.offset * room, room / style.among


def bins(panel: Panel, table: pl.DataFrame) -> None:
    for name, style, rows in panel.series(table):
        rows = rows.drop_nulls("estimate")
        x, width = _side_by_side(rows, style)
        bars = panel.ax.bar(
            x,
            rows["estimate"].to_numpy(),
            width,
            yerr=panel.errors(rows),
            color=style.colour,
            hatch=style.hatch,
            error_kw={"elinewidth": 0.9, "ecolor": "#222222"},
        )
        if len(rows):
            panel.name(bars, name)
    panel.baseline([0, 1], [table["overall"][0]] * 2, "Overall effect")
    panel.shade_unknown(table.drop_nulls("estimate")["share_to"], table["share_to"][-1])
    panel.share_axis(_RANK_AXIS)
    panel.effect_axis(panel.ax.yaxis, relative=panel.subject.relative)
    panel.title("Effect in each slice of the ranking")


def balance(panel: Panel, table: pl.DataFrame) -> None:
    for name, style, rows in panel.series(table):
        panel.points(_side_by_side(rows, style)[0], rows, style, name)
    panel.baseline([0, 1], [table["overall"][0]] * 2, "Overall share")
    panel.ticks(panel.ax.yaxis, as_percent=True)
    panel.ax.margins(y=0.15)
    panel.share_axis(_RANK_AXIS)
    weighted = ", weighted by propensity" * panel.subject.by_propensity
    panel.label(panel.ax.yaxis, f"Treated share{weighted}")
    panel.title("Balance of the arms")


def calibration(panel: Panel, table: pl.DataFrame) -> None:
    table = table.with_columns(pl.when(pl.col("predicted").is_finite()).then("predicted"))
    for name, style, rows in panel.series(table):
        panel.points(rows["predicted"].to_numpy(), rows, style, name)
    ends = panel.ax.get_xlim()
    panel.baseline(ends, ends, "Calibrated")
    panel.ax.set_xlim(ends)
    panel.ticks(panel.ax.xaxis, as_percent=panel.binary)
    panel.label(panel.ax.xaxis, "Predicted effect: mean score in the bin")
    panel.effect_axis(panel.ax.yaxis, "Observed effect on")
    panel.title("Calibration")


def comparison(panel: Panel, table: pl.DataFrame) -> None:
    labels = [
        f"{model} {MINUS} {reference}" + ("" if share is None else f", top {percent(share)}")
        for model, reference, share in table.select("model", "reference", "share").iter_rows()
    ]
    panel.points(np.arange(len(table)), table, look(), "Paired difference", sideways=True)
    panel.name(panel.ax.axvline(0, color=GREY, linestyle="--", linewidth=1.1), "No difference")
    panel.row_axis(labels)
    if (metric := table["metric"][0]) == "at_k":
        panel.effect_axis(panel.ax.xaxis, "Difference in the effect on")
    else:
        unit = "; below 0 is better" if metric == "mse" else ", per person"
        panel.ticks(panel.ax.xaxis)
        panel.label(panel.ax.xaxis, f"Difference in {METRICS[metric]} for {panel.outcome}{unit}")
    panel.title("Models compared")
