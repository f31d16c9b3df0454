"""Panels that set what is gained against what is spent."""

from collections.abc import Mapping
from typing import Any

import polars as pl
from matplotlib.lines import Line2D

from uplift_frames._plots.numbers import (
    fixed,
    places_within,
    plain_number,
    rounded,
    rounded_percent,
)
from uplift_frames._plots.panel import RANDOM, Panel
from uplift_frames._plots.subject import Tables

_DIAMOND: dict[str, Any] = {
    "marker": "D",
    "markersize": 7,
    "markeredgewidth": 1,
    "linestyle": "none",
}
_EVERYBODY = "Treating everybody"
_OVER = {"everybody": "treating everybody", "random": "a random pick"}
_MOST_IN_FULL = 2
_LIMIT: dict[str, Any] = {"linestyle": "-.", "linewidth": 1.2}


def profit(panel: Panel, tables: Tables) -> None:
    table = tables["profit"]
    _abridge_choices(panel, tables["cutoff"])
    for name, style, rows in panel.series(table):
        drawn = rows.drop_nulls("estimate")
        panel.line(drawn["share"], drawn, style, name)
    panel.baselines(table, RANDOM, lambda rows: ([0, 1], [0, rows["random"][-1]]))
    panel.baselines(table, _EVERYBODY, lambda rows: ([0, 1], [rows["estimate"][-1]] * 2), ":")
    _mark_choices(panel, tables, "share", "estimate")
    panel.zero_line()
    if (budget := _budget(panel, tables)) is not None:
        _mark_budget(panel, table, budget)
    panel.shade_unknown(table.drop_nulls("estimate")["share"])
    panel.share_axis()
    _profit_axis(panel)
    panel.title("Profit by depth")


def cost(panel: Panel, tables: Tables) -> None:
    """`incremental` has the depths of `profit`, and the interval of the incremental outcome."""
    table = tables["incremental"].with_columns(tables["profit"]["total_cost"])
    _abridge_choices(panel, tables["cutoff"])
    for name, style, rows in panel.series(table):
        drawn = rows.drop_nulls(["estimate", "total_cost"])
        panel.line(drawn["total_cost"], drawn, style, name)
    panel.baselines(
        table, RANDOM, lambda rows: ([0, rows["total_cost"][-1]], [0, rows["estimate"][-1]])
    )
    _mark_choices(panel, tables, "total_cost", "incremental")
    if (budget := _budget(panel, tables)) is not None:
        line = panel.ax.axvline(budget, color=panel.neutral.muted, **_LIMIT)
        panel.explain(line, _budget_label(panel, budget))
    _spending_axes(panel, "Total cost")
    panel.title("Gain by cost")


def budgets(panel: Panel, table: pl.DataFrame) -> None:
    ((name, style, table),) = panel.series(table.sort("budget"))
    if priced := "profit" in table.columns:
        names = {"profit": "estimate", "profit_low": "conf_low", "profit_high": "conf_high"}
        profits = table.select(**{new: old for old, new in names.items() if old in table.columns})
        panel.line(table["budget"], profits, style, name)
        panel.zero_line()
    else:
        panel.line(table["budget"], table, style, name)
        panel.baselines(table, RANDOM, lambda rows: (rows["budget"], rows["random"]))
        if len(table) == 1:
            (dot,) = panel.ax.plot(table["budget"], table["random"], "o", color=panel.neutral.muted)
            panel.explain(dot, RANDOM)
    panel.ax.set_xlim(left=0)
    _spending_axes(panel, "Budget, in the units of cost")
    if priced:
        _profit_axis(panel)
    panel.title("Profit by budget" if priced else "Gain by budget")


def _spending_axes(panel: Panel, x: str) -> None:
    panel.axis(panel.ax.xaxis, x)
    panel.axis(panel.ax.yaxis, f"{panel.gained()}, total")


def _profit_axis(panel: Panel) -> None:
    panel.axis(panel.ax.yaxis, f"Profit from {panel.gained(capital=False)}, after cost")


def _mark_choices(panel: Panel, tables: Tables, x: str, y: str) -> None:
    """Each in its model's colour. A choice may bring its own `label`."""
    for choice in tables["cutoff"].drop_nulls("share").iter_rows(named=True):
        style = panel.looks[choice["series"]]
        panel.ax.vlines(choice[x], 0, choice[y], color=style.colour, linewidth=1, linestyle=":")
        (mark,) = panel.ax.plot(choice[x], choice[y], color=style.colour, zorder=4, clip_on=False)
        mark.set(markeredgecolor=panel.neutral.ink, **_DIAMOND)
        if _is_abridged(panel, tables["cutoff"]):
            panel.explain(mark, "Chosen depth")
        else:
            panel.name(mark, choice.get("label") or _chosen(choice))


def _is_abridged(panel: Panel, choices: pl.DataFrame) -> bool:
    return len(panel.looks) > _MOST_IN_FULL and "label" not in choices


def _abridge_choices(panel: Panel, choices: pl.DataFrame) -> None:
    """Among many series, each one's choice follows its name, so that the legend stays short."""
    if not _is_abridged(panel, choices):
        return
    for choice in choices.drop_nulls("share").iter_rows(named=True):
        said = _depth_and_profit(choice)
        if 0 < choice["share"] < 1 and choice["baseline"] in _OVER:
            said += f" ({_gain(choice)} than {choice['baseline']})"
        panel.labels[choice["series"]] += f": {said}"


def _chosen(choice: Mapping[str, Any]) -> str:
    """The choice, its profit, and how it stands against treating everybody."""
    chosen = f"Chosen: {_depth_and_profit(choice)}"
    if not choice["share"] or choice["treat_all"] is None:
        return chosen
    if choice["share"] == 1:
        return f"{chosen}\nNo cutoff is shown to beat treating everybody"
    if choice["baseline"] not in _OVER:
        verdict = "is not shown to pay" if choice["treat_all"] > 0 else "does not pay"
        return f"{chosen}\nTreating everybody {verdict}"
    chosen += f"\n{_gain(choice)} than {_OVER[choice['baseline']]}"
    if choice.get("gain_low") is None or choice["gain"] < 0:
        return chosen
    return f"{chosen}, {'significant' if choice['gain_low'] > 0 else 'not significant'}"


def _depth_and_profit(choice: Mapping[str, Any]) -> str:
    if not choice["share"]:
        return "nobody"
    depth = "everybody" if choice["share"] == 1 else rounded_percent(choice["share"])
    places = places_within(choice["estimate"], choice.get("conf_low"), choice.get("conf_high"))
    return f"{depth}, profit {fixed(choice['estimate'], places)}"


def _gain(choice: Mapping[str, Any]) -> str:
    gain = choice["gain"]
    places = places_within(gain, choice.get("gain_low"), choice.get("gain_high"))
    return f"{fixed(abs(gain), places)} {'less' if gain < 0 else 'more'}"


def _budget(panel: Panel, tables: Tables) -> float | None:
    """With segments, each has its part of the campaign's budget."""
    if panel.subject.budget is None:
        return None
    return float(tables["cutoff"]["budget"][0])


def _budget_label(panel: Panel, budget: float) -> str:
    is_part = budget != panel.subject.budget
    return (
        f"Segment's budget of {rounded(budget, 4)}"
        if is_part
        else f"Budget of {plain_number(budget)}"
    )


def _mark_budget(panel: Panel, table: pl.DataFrame, budget: float) -> None:
    """One line if it runs out at the same depth for every model, else one in each colour."""
    depths = [(style, _runs_out(rows, budget)) for _, style, rows in panel.series(table)]
    label = _budget_label(panel, budget)
    if len({depth if depth is None else round(depth, 9) for _, depth in depths}) == 1:
        depths = [(depths[0][0]._replace(colour=panel.neutral.muted), depths[0][1])]
    lines = [panel.ax.axvline(d, color=s.colour, **_LIMIT) for s, d in depths if d is not None]
    if lines:
        panel.explain(lines[0], f"{label} runs out")
    else:
        panel.explain(Line2D([], [], linestyle="none"), f"{label} is not reached")


def _runs_out(rows: pl.DataFrame, budget: float) -> float | None:
    """Where the drawn cost passes the budget for the last time, as it need not always rise."""
    shares, costs = rows.drop_nulls("total_cost").select("share", "total_cost").to_numpy().T
    fits = (costs <= budget).nonzero()[0]
    if not len(fits) or (last := fits[-1]) == len(costs) - 1:
        return None
    part = (budget - costs[last]) / (costs[last + 1] - costs[last])
    return float(shares[last] + part * (shares[last + 1] - shares[last]))
