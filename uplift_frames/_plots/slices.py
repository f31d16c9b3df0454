"""Panels with one mark per bin, or per pair of models."""

import numpy as np
import polars as pl
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from uplift_frames._plots.panel import AS_TYPED, GREY, Panel, look, plain_number

_RANK_AXIS = "Place in the ranking, highest scores first"
_METRICS = {"qini": "Qini", "auuc": "AUUC", "autoc": "AUTOC", "at_k": "uplift@k"}


def _side_by_side(table: pl.DataFrame, rows: pl.DataFrame, number: int) -> tuple[np.ndarray, float]:
    """Where one model's marks go within each bin, and how wide they may be."""
    span = 1 / table["bin"].n_unique()
    width = 0.8 * span / table["model"].n_unique()
    return rows["share_from"].to_numpy() + 0.1 * span + width * (number + 0.5), width


def bins(panel: Panel, table: pl.DataFrame) -> None:
    for number, (name, style, rows) in enumerate(panel.models(table)):
        rows = rows.drop_nulls("estimate")
        x, width = _side_by_side(table, rows, number)
        bars = panel.ax.bar(
            x,
            rows["estimate"].to_numpy(),
            width,
            yerr=panel.errors(rows),
            color=style.colour,
            hatch=style.hatch,
            error_kw={"elinewidth": 0.9, "ecolor": "#222222"},
        )
        panel.name(bars, name)
    panel.baseline([0, 1], [table["overall"][0]] * 2, "Overall effect")
    panel.share_axis(_RANK_AXIS)
    panel.label("Effect by bin", f"Extra {panel.wording.outcome} per person")


def balance(panel: Panel, table: pl.DataFrame) -> None:
    for number, (name, style, rows) in enumerate(panel.models(table)):
        marks = panel.ax.errorbar(
            _side_by_side(table, rows, number)[0],
            rows["estimate"].to_numpy(),
            panel.errors(rows),
            color=style.colour,
            marker=style.marker,
            linestyle="none",
            markersize=5,
            elinewidth=1,
        )
        panel.name(marks, name)
    panel.baseline([0, 1], [table["overall"][0]] * 2, "Overall share")
    panel.ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    panel.ax.margins(y=0.3)
    panel.share_axis(_RANK_AXIS)
    weighted = ", weighted by propensity" * panel.wording.by_propensity
    panel.label("Balance of the arms", f"Treated share{weighted}")


def calibration(panel: Panel, table: pl.DataFrame) -> None:
    table = table.with_columns(pl.when(pl.col("predicted").is_finite()).then("predicted"))
    for name, style, rows in panel.models(table):
        marks = panel.ax.errorbar(
            rows["predicted"].to_numpy(),
            rows["estimate"].to_numpy(),
            panel.errors(rows),
            color=style.colour,
            marker=style.marker,
            linestyle="none",
            markersize=5,
            elinewidth=1,
        )
        panel.name(marks, name)
    ends = panel.ax.get_xlim()
    panel.baseline(ends, ends, "Calibrated")
    panel.ax.set_xlim(ends)
    panel.ax.xaxis.set_major_locator(MaxNLocator(6))
    panel.ax.xaxis.set_major_formatter(FuncFormatter(plain_number))
    panel.ax.set_xlabel("Predicted effect: mean score in the bin")
    panel.label("Calibration", f"Observed extra {panel.wording.outcome} per person")


def comparison(panel: Panel, table: pl.DataFrame) -> None:
    labels = [
        f"{model} \N{MINUS SIGN} {reference}" + ("" if share is None else f", top {100 * share:g}%")
        for model, reference, share in table.select("model", "reference", "share").iter_rows()
    ]
    places = np.arange(len(table))
    marks = panel.ax.errorbar(
        table["estimate"].to_numpy(),
        places,
        xerr=panel.errors(table),
        color=look(0).colour,
        marker="o",
        linestyle="none",
        capsize=3,
    )
    panel.name(marks, "Paired difference")
    panel.name(panel.ax.axvline(0, color=GREY, linestyle="--", linewidth=1.1), "No difference")
    panel.ax.set_yticks(places, labels, **AS_TYPED)
    panel.ax.set_ylim(len(table) - 0.5, -0.6 - 0.3 * len(table))  # room for the legend
    panel.ax.xaxis.set_major_locator(MaxNLocator(5))
    panel.ax.xaxis.set_major_formatter(FuncFormatter(plain_number))
    metric, outcome = _METRICS[table["metric"][0]], panel.wording.outcome
    panel.ax.set_xlabel(f"Difference in {metric}, {outcome} per person", **AS_TYPED)
    panel.label("Models compared", "")
