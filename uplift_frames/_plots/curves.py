"""Panels that follow the effect down the ranking."""

import polars as pl

from uplift_frames._plots.numbers import percent, plain_number, rounded
from uplift_frames._plots.panel import RANDOM, Panel
from uplift_frames._plots.subject import Tables

_TITLES = {
    "uplift": "Uplift curve",
    "qini": "Qini curve",
    "qini_global": "Qini curve, global ratio",
}
_NOISY_TOP = 0.05
_VISIBLE_STEP = 0.02
_BOUNDS = pl.col("^conf_.*$")


def gain(panel: Panel, tables: Tables) -> None:
    table = tables["qini" if "qini" in tables else "uplift"]
    areas = dict(tables["area"].select("series", "estimate").rows()) if "area" in tables else {}
    for name, style, rows in panel.series(table):
        if (area := areas.get(rows["series"][0])) is not None:
            name += f" ({'Qini' if 'qini' in tables else 'AUUC'} = {rounded(area)})"
        drawn = rows.filter("identified")
        # Where the first step is one large tie, the curve runs straight up from the origin.
        if _opens_with_a_step(rows):
            drawn = pl.concat([rows.head(1).with_columns(_BOUNDS.fill_null(0.0)), drawn])
        panel.line(drawn["share"], drawn, style, name)
    last, gained = table.row(-1, named=True), panel.gained()
    panel.baselines(table, RANDOM, lambda rows: ([0, 1], [0, rows["random"][-1]]))
    panel.shade_unknown(table.filter("identified")["share"])
    who = "those targeted" if last["kind"] == "uplift" else "the treated"
    units = {
        "none": f"{gained} among {who}",
        "per_person": f"{gained} per person in the population",
        "final": f"{gained}, relative to treating everyone",
    }
    formatter = percent if last["normalize"] == "final" else plain_number
    panel.axis(panel.ax.yaxis, units[last["normalize"]], formatter)
    panel.share_axis()
    panel.title(_TITLES[last["kind"]])


def rate(panel: Panel, table: pl.DataFrame) -> None:
    for name, style, rows in panel.series(table):
        drawn = rows.filter("identified")
        # Throughout a tie at the top, the rate is that of the whole tie.
        if _opens_with_a_step(rows) and not panel.subject.given_grid:
            drawn = pl.concat([drawn.head(1).with_columns(share=0.0), drawn])
        panel.line(drawn["share"], drawn, style, name)
    panel.baselines(table, panel.average, lambda rows: ([0, 1], [rows["random"][-1]] * 2))
    panel.shade_unknown(table.filter("identified")["share"])
    panel.share_axis()
    panel.effect_axis(panel.ax.yaxis)
    panel.title(f"{panel.effect} among those targeted")
    # The first few rows swing wildly, and would flatten the rest of the picture.
    steady = table.filter(pl.col("share") >= _NOISY_TOP).select(pl.col("^(estimate|conf_.*)$"))
    values = pl.concat(steady.get_columns()).drop_nulls().to_list()
    low, high = min([0.0, *values]), max([0.0, *values])
    if high > low:
        panel.ax.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))


def _opens_with_a_step(rows: pl.DataFrame) -> bool:
    """Whether the first step from the origin is identified, and wide enough to see."""
    return len(rows) > 1 and bool(rows["identified"][1] and rows["share"][1] > _VISIBLE_STEP)
