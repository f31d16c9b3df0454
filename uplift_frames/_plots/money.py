"""Panels that set what is gained against what is spent."""

from collections.abc import Mapping
from typing import Any

import polars as pl

from uplift_frames._plots.numbers import fixed, places_within, plain_number, rounded_percent
from uplift_frames._plots.panel import GREY, Panel, look
from uplift_frames._plots.subject import Tables

_DIAMOND: dict[str, Any] = {
    "marker": "D",
    "markersize": 7,
    "markeredgecolor": "black",
    "linestyle": "none",
}
_LIMIT: dict[str, Any] = {"linestyle": "-.", "linewidth": 1.2}


def profit(panel: Panel, tables: Tables) -> None:
    table = tables["profit"]
    for name, style, rows in panel.series(table):
        drawn = rows.drop_nulls("estimate")
        panel.line(drawn["share"], drawn, style, name)
    if table["random"][-1] is not None:
        panel.baseline([0, 1], [0, table["random"][-1]], "Random targeting")
    _mark_choices(panel, tables, "share", "estimate")
    panel.ax.axhline(0, color="black", linewidth=0.9, label="Break-even")
    if panel.subject.budget is not None:
        _mark_budget(panel, table, panel.subject.budget)
    panel.shade_unknown(table.drop_nulls("estimate")["share"])
    panel.share_axis()
    panel.label(panel.ax.yaxis, f"Profit from extra {panel.outcome}, after cost")
    panel.title("Profit by depth")


def cost(panel: Panel, tables: Tables) -> None:
    """`incremental` has the same depths as `profit`, and the interval of the extra outcome."""
    table = tables["incremental"].with_columns(tables["profit"]["total_cost"])
    for name, style, rows in panel.series(table):
        drawn = rows.drop_nulls(["estimate", "total_cost"])
        panel.line(drawn["total_cost"], drawn, style, name)
    end = table.row(-1, named=True)
    if end["estimate"] is not None:
        panel.baseline([0, end["total_cost"]], [0, end["estimate"]], "Random targeting")
    _mark_choices(panel, tables, "total_cost", "incremental")
    if (budget := panel.subject.budget) is not None:
        line = panel.ax.axvline(budget, color=GREY, **_LIMIT)
        panel.name(line, f"Budget of {plain_number(budget)}")
    _spending_axes(panel, "Total cost")
    panel.title("Gain by cost")


def budgets(panel: Panel, table: pl.DataFrame) -> None:
    table = table.sort("budget")
    if "profit" in table.columns:
        _profit_by_budget(panel, table)
        return
    panel.line(table["budget"], table, look(), "Arms chosen by score and cost")
    panel.baseline(table["budget"].to_numpy(), table["random"], "No targeting by score")
    if len(table) == 1:
        panel.ax.plot(table["budget"], table["random"], marker="o", color=GREY, markersize=4)
    panel.ax.set_xlim(left=0)
    _spending_axes(panel, "Budget, in the units of cost")
    panel.title("Gain by budget")


def _profit_by_budget(panel: Panel, table: pl.DataFrame) -> None:
    names = {"profit": "estimate", "profit_low": "conf_low", "profit_high": "conf_high"}
    profits = table.select(**{new: old for old, new in names.items() if old in table.columns})
    panel.line(table["budget"], profits, look(), "Arms chosen by score and cost")
    panel.ax.axhline(0, color="black", linewidth=0.9, label="Break-even")
    panel.ax.set_xlim(left=0)
    _spending_axes(panel, "Budget, in the units of cost")
    panel.label(panel.ax.yaxis, f"Profit from extra {panel.outcome}, after cost")
    panel.title("Profit by budget")


def _spending_axes(panel: Panel, x: str) -> None:
    panel.ticks(panel.ax.xaxis)
    panel.label(panel.ax.xaxis, x)
    panel.label(panel.ax.yaxis, f"Extra {panel.outcome}, total")


def _mark_choices(panel: Panel, tables: Tables, x: str, y: str) -> None:
    """Each in its model's colour. A choice may bring its own `label`."""
    styles = {model: style for model, style, _ in panel.series(tables["profit"])}
    for choice in tables["cutoff"].drop_nulls("share").iter_rows(named=True):
        style = styles[choice["model"]]
        panel.ax.vlines(choice[x], 0, choice[y], color=style.colour, linewidth=1, linestyle=":")
        (mark,) = panel.ax.plot(choice[x], choice[y], color=style.colour, zorder=4, clip_on=False)
        mark.set(**_DIAMOND)
        panel.name(mark, choice.get("label") or _chosen(choice))


def _chosen(choice: Mapping[str, Any]) -> str:
    if not choice["share"]:
        return "Chosen: nobody"
    places = places_within(choice["estimate"], choice.get("conf_low"), choice.get("conf_high"))
    return f"Chosen: {rounded_percent(choice['share'])}, profit {fixed(choice['estimate'], places)}"


def _mark_budget(panel: Panel, table: pl.DataFrame, budget: float) -> None:
    """One line if it runs out at the same depth for every model, else one in each colour."""
    depths = [(style, _runs_out(rows, budget)) for _, style, rows in panel.series(table)]
    label = f"Budget of {plain_number(budget)}"
    if len({depth if depth is None else round(depth, 9) for _, depth in depths}) == 1:
        depths = [(depths[0][0]._replace(colour=GREY), depths[0][1])]
    lines = [panel.ax.axvline(d, color=s.colour, **_LIMIT) for s, d in depths if d is not None]
    if lines:
        panel.name(lines[0], f"{label} runs out")
    else:
        panel.name(panel.ax.plot([], [], linestyle="none")[0], f"{label} is not reached")


def _runs_out(rows: pl.DataFrame, budget: float) -> float | None:
    """Where the drawn cost passes the budget for the last time, as it need not always rise."""
    shares, costs = rows.drop_nulls("total_cost").select("share", "total_cost").to_numpy().T
    fits = (costs <= budget).nonzero()[0]
    if not len(fits) or (last := fits[-1]) == len(costs) - 1:
        return None
    part = (budget - costs[last]) / (costs[last + 1] - costs[last])
    return float(shares[last] + part * (shares[last + 1] - shares[last]))
