"""Panels whose x axis is a depth or a budget."""

from collections.abc import Mapping

import polars as pl
from matplotlib.ticker import FuncFormatter

from uplift_frames._plots.panel import GREY, Panel, look, plain_number

Tables = Mapping[str, pl.DataFrame]

_TITLES = {
    "uplift": "Uplift curve",
    "qini": "Qini curve",
    "qini_global": "Qini curve, global ratio",
}
_NOISY_TOP = 0.05
_VISIBLE_GAP = 0.02


def gain(panel: Panel, table: pl.DataFrame) -> None:
    for name, style, rows in panel.models(table):
        drawn = rows.filter("identified")
        # Where the first step is one large tie, the curve runs straight up from the origin.
        if len(drawn) == len(rows) - 1 and drawn["share"][0] > _VISIBLE_GAP:
            drawn = rows
        panel.line(drawn["share"], drawn, style, name)
    last, outcome = table.row(-1, named=True), panel.wording.outcome
    panel.baseline([0, 1], [0, last["random"]], "Random targeting")
    who = "everyone targeted" if last["kind"] == "uplift" else "the trial's treated"
    units = {
        "none": f"Extra {outcome}, total over {who}",
        "per_person": f"Extra {outcome} per person in the population",
        "final": f"Extra {outcome}, relative to treating everyone",
    }
    panel.share_axis()
    panel.label(_TITLES[last["kind"]], units[last["normalize"]])


def rate(panel: Panel, table: pl.DataFrame) -> None:
    for name, style, rows in panel.models(table):
        drawn = rows.filter("identified")
        panel.line(drawn["share"], drawn, style, name)
    panel.baseline([0, 1], [table["random"][-1]] * 2, "Overall effect")
    panel.share_axis()
    panel.label("Uplift@k", f"Extra {panel.wording.outcome} per person targeted")
    # The first few rows swing wildly, and would flatten the rest of the picture.
    steady = table.filter(pl.col("share") >= _NOISY_TOP).select(pl.col("^(estimate|conf_.*)$"))
    values = pl.concat(steady.get_columns()).drop_nulls().to_list()
    low, high = min([0.0, *values]), max([0.0, *values])
    if high > low:
        panel.ax.set_ylim(low - 0.1 * (high - low), high + 0.25 * (high - low))


def profit(panel: Panel, tables: Tables) -> None:
    choices = panel.models(tables["cutoff"])
    for (name, style, rows), (_, _, choice) in zip(
        panel.models(tables["profit"]), choices, strict=True
    ):
        drawn = rows.drop_nulls("estimate")
        panel.line(drawn["share"], drawn, style, name)
        share, corrected = choice.select("share", "estimate").row(0)
        if share is None:
            continue
        panel.ax.axvline(share, color=style.colour, linewidth=0.8, linestyle=":")
        (mark,) = panel.ax.plot(
            share,
            corrected,
            marker="D",
            color=style.colour,
            markeredgecolor="white",
            linestyle="none",
            markersize=8,
            zorder=4,
            clip_on=False,
        )
        amount = plain_number(round(corrected, 0 if corrected >= 100 else 2))
        panel.name(
            mark,
            f"Chosen: top {share:.0%}, corrected profit {amount}" if share else "Chosen: nobody",
        )
    panel.baseline([0, 1], [0, tables["profit"]["random"][-1]], "Random targeting")
    panel.name(panel.ax.axhline(0, color="black", linewidth=0.9), "Break-even")
    panel.share_axis()
    panel.label("Profit by depth", "Profit, in the units of value and cost")


def allocation(panel: Panel, table: pl.DataFrame) -> None:
    table = table.sort("budget")
    panel.line(table["budget"], table, look(0), "Arms chosen by score and cost")
    panel.baseline(table["budget"].to_numpy(), table["random"].to_numpy(), "No targeting")
    if len(table) == 1:
        panel.ax.plot(table["budget"], table["random"], marker="o", color=GREY, markersize=4)
    panel.ax.set_xlim(left=0)
    panel.ax.xaxis.set_major_formatter(FuncFormatter(plain_number))
    panel.ax.set_xlabel("Budget, in the units of cost")
    panel.label("Gain by budget", f"Extra {panel.wording.outcome}, total")
