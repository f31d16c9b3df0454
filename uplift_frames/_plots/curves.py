"""Panels whose x axis is a depth or a budget."""

from collections.abc import Mapping

import polars as pl
from matplotlib.ticker import FuncFormatter

from uplift_frames._plots.panel import GREY, Look, Panel, look, plain_number

Tables = Mapping[str, pl.DataFrame]

_TITLES = {
    "uplift": "Uplift curve",
    "qini": "Qini curve",
    "qini_global": "Qini curve, global ratio",
}
_NOISY_TOP = 0.05
_VISIBLE_GAP = 0.02
_BOUNDS = pl.col("^conf_.*$")


def gain(panel: Panel, table: pl.DataFrame) -> None:
    for name, style, rows in panel.models(table):
        drawn = rows.filter("identified")
        # Where the first step is one large tie, the curve runs straight up from the origin.
        if _opens_with_a_gap(rows):
            drawn = rows.with_columns(pl.when(pl.col("share") > 0).then(_BOUNDS).otherwise(0.0))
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
        # Throughout a tie at the top, the rate is that of the whole tie.
        if _opens_with_a_gap(rows) and not panel.wording.given_grid:
            drawn = pl.concat([drawn.head(1).with_columns(share=0.0), drawn])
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


def _opens_with_a_gap(rows: pl.DataFrame) -> bool:
    """Whether the first step from the origin is identified, and wide enough to see."""
    return len(rows) > 1 and bool(rows["identified"][1] and rows["share"][1] > _VISIBLE_GAP)


def profit(panel: Panel, tables: Tables) -> None:
    for name, style, rows in panel.models(tables["profit"]):
        drawn = rows.drop_nulls("estimate")
        panel.line(drawn["share"], drawn, style, name)
    panel.baseline([0, 1], [0, tables["profit"]["random"][-1]], "Random targeting")
    for _, style, choice in panel.models(tables["cutoff"].drop_nulls("share")):
        _mark_choice(panel, style, *choice.select("share", "estimate").row(0))
    panel.name(panel.ax.axhline(0, color="black", linewidth=0.9), "Break-even")
    panel.share_axis()
    panel.label("Profit by depth", "Profit, in the units of value and cost")
    panel.reserve_legend(columns=2)  # each model beside its choice


def _mark_choice(panel: Panel, style: Look, share: float, corrected: float) -> None:
    panel.ax.vlines(share, 0, corrected, color=style.colour, linewidth=1, linestyle=":")
    diamond = {"marker": "D", "markersize": 8, "markeredgecolor": "white", "linestyle": "none"}
    (mark,) = panel.ax.plot(share, corrected, color=style.colour, zorder=4, clip_on=False)
    mark.set(**diamond)
    amount = plain_number(round(corrected, 0 if corrected >= 100 else 2))
    chosen = f"top {100 * share:.3g}%, {amount} corrected" if share else "nobody"
    panel.name(mark, f"Chosen: {chosen}")


def budgets(panel: Panel, table: pl.DataFrame) -> None:
    table = table.sort("budget")
    panel.line(table["budget"], table, look(0), "Arms chosen by score and cost")
    panel.baseline(table["budget"].to_numpy(), table["random"].to_numpy(), "No targeting by score")
    if len(table) == 1:
        panel.ax.plot(table["budget"], table["random"], marker="o", color=GREY, markersize=4)
    panel.ax.set_xlim(left=0)
    panel.ax.xaxis.set_major_formatter(FuncFormatter(plain_number))
    panel.ax.set_xlabel("Budget, in the units of cost")
    panel.label("Gain by budget", f"Extra {panel.wording.outcome}, total")
