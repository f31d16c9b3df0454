"""Panels with one mark per bin, or per pair of models."""

import numpy as np
import polars as pl
from matplotlib.patches import Patch

from uplift_frames._plots.numbers import MINUS, percent
from uplift_frames._plots.panel import Panel

_RANK_AXIS = "Place in the ranking"
METRICS = {
    "qini": "Qini coefficient",
    "auuc": "AUUC",
    "autoc": "AUTOC",
    "at_k": "uplift@k",
    "advantage": "advantage",
    "effect": "treatment effect",
    "mse": "mean squared error",
}


def _slots(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each bin, and the width that the series share in it."""
    start, end = rows["share_from"].to_numpy(), rows["share_to"].to_numpy()
    return (start + end) / 2, 0.8 * (end - start)


def _overall(rows: pl.DataFrame) -> tuple[list[int], list[float]]:
    return [0, 1], [rows["overall"][0]] * 2


def bins(panel: Panel, table: pl.DataFrame) -> None:
    if panel.subject.means:
        _means(panel, table)
        return
    for name, style, rows in panel.series(table):
        rows = rows.drop_nulls("estimate")
        x, room = _slots(rows)
        bars = panel.bars(x, rows, style, room) if len(rows) else Patch(color=style.colour)
        panel.name(bars, name)
    panel.baselines(table, panel.average, _overall)
    panel.shade_unknown(table.drop_nulls("estimate")["share_to"], table["share_to"][-1])
    panel.share_axis(_RANK_AXIS)
    panel.effect_axis(panel.ax.yaxis, relative=panel.subject.relative)
    panel.title(f"{panel.effect} in each bin")


def _means(panel: Panel, table: pl.DataFrame) -> None:
    """A solid bar for the treated, and a pale one for their control group."""
    for name, style, rows in panel.series(table):
        for arm, half in (("treated", -1), ("control", 1)):
            if len(known := rows.drop_nulls(f"mean_{arm}")):
                (x, room), means = _slots(known), known.select(estimate=f"mean_{arm}")
                bars = panel.bars(x, means, style, room, half=half, pale=arm == "control")
                panel.name(bars, f"{name}: {arm}")
    panel.share_axis(_RANK_AXIS)
    if panel.outcome in panel.subject.ratios:
        panel.axis(panel.ax.yaxis, panel.outcome)
    elif panel.binary:
        panel.axis(panel.ax.yaxis, f"Rate of {panel.outcome}", percent)
    else:
        panel.axis(panel.ax.yaxis, f"Mean {panel.outcome}")
    panel.title("Treated and control in each bin")


def balance(panel: Panel, table: pl.DataFrame) -> None:
    for name, style, rows in panel.series(table):
        x, room = _slots(rows)
        panel.name(panel.points(x, rows, style, room), name)
    panel.baselines(table, "Overall treatment rate", _overall)
    panel.ax.margins(y=0.15)
    panel.share_axis(_RANK_AXIS)
    weighted = ", weighted by propensity" if panel.subject.by_propensity else ""
    panel.axis(panel.ax.yaxis, f"Treatment rate{weighted}", percent)
    panel.title("Balance of the arms")


def calibration(panel: Panel, table: pl.DataFrame) -> None:
    table = table.with_columns(pl.when(pl.col("predicted").is_finite()).then("predicted"))
    for name, style, rows in panel.series(table):
        panel.name(panel.points(rows["predicted"].to_numpy(), rows, style), name)
    # There is one diagonal, which spans the points of every call.
    ax, label = panel.ax, "Perfect calibration"
    if not any(line.get_label() == label for line in ax.lines):
        panel.explain(ax.plot([], [], "--", color=panel.neutral.muted, linewidth=1.1)[0], label)
    ends = ax.get_xlim()
    next(line for line in ax.lines if line.get_label() == label).set_data(ends, ends)
    ax.update_datalim([(end, end) for end in ends], updatex=False)
    ax.autoscale_view(scalex=False)
    predicted = "reduction" if panel.subject.lower_is_better else "treatment effect"
    panel.effect_axis(ax.xaxis, f"Predicted {predicted}")
    panel.effect_axis(ax.yaxis, f"Observed {panel.effect_on} {panel.outcome}")
    panel.title("Calibration")


def comparison(panel: Panel, table: pl.DataFrame) -> None:
    for name, style, rows in panel.series(table):
        pairs = [
            f"{model} {MINUS} {reference}" + ("" if share is None else f", top {percent(share)}")
            for model, reference, share in rows.select("model", "reference", "share").iter_rows()
        ]
        panel.name(panel.points(panel.history.place(pairs), rows, style, 0.6, sideways=True), name)
    panel.zero_line("No difference", vertical=True)
    panel.row_axis(panel.history.names)
    if (metric := table["metric"][0]) == "at_k":
        panel.effect_axis(panel.ax.xaxis, f"Difference in the {panel.effect_on} {panel.outcome}")
    else:
        unit = "; below 0 is better" if metric == "mse" else ""
        panel.axis(panel.ax.xaxis, f"Difference in {METRICS[metric]} for {panel.outcome}{unit}")
    panel.title("Models compared")
