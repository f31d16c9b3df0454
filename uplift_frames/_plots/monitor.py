"""A live rule, period by period."""

import polars as pl

from uplift_frames._errors import UpliftError
from uplift_frames._plots.look import Look
from uplift_frames._plots.panel import Panel
from uplift_frames._plots.side_by_side import MOST_DATES, name_keys

_FEW_PERIODS = 60
"""With more, the periods' marks are drawn smaller, so that they do not hide the running gain."""
_ROOM = 0.5
_FOOT, _ROW = 0.025, 0.04
"""The height of the lowest row of marks, and of each row, as shares of the panel's."""


def monitor(panel: Panel, table: pl.DataFrame) -> None:
    """Periods are evenly spaced, at their `place` among those of all segments."""
    periods, ax = panel.subject.periods, panel.ax
    assert periods is not None
    names, earlier = [name for (name,) in periods.keys], panel.history.names
    if any(one != other for one, other in zip(names, earlier, strict=False)):
        raise UpliftError(
            "ax= already shows other periods, so the two calls cannot share its x axis. "
            "Draw on another Axes."
        )
    panel.history.place(names)
    for name, style, rows in panel.series(table):
        _own_gains(panel, rows, style)
        x, running, low, high = rows.select("place", "running", "running_low", "running_high")
        (line,) = ax.plot(x, running, style.dashes, color=style.colour, linewidth=2, zorder=3)
        panel.name(line, name)
        ax.fill_between(x, low, high, color=style.colour, alpha=0.2, linewidth=0)
        _alarms(panel, rows, style, names)
    panel.note(f"Shaded: {panel.level} sequential bounds so far")
    panel.zero_line()

    ax.set_xlim(-0.5, len(panel.history.names) - 0.5)
    name_keys(panel, periods, MOST_DATES)
    if panel.subject.priced:
        panel.axis(ax.yaxis, "Profit per person selected")
    else:
        panel.effect_axis(ax.yaxis)
    panel.title(
        f"{'Profit' if panel.subject.priced else panel.effect} among those selected, by period"
    )


def _own_gains(panel: Panel, table: pl.DataFrame, style: Look) -> None:
    size = 1.0 if len(table) <= _FEW_PERIODS else 0.5
    for counted, marker, label in ((True, "o", "One period"), (False, "x", "Left out, as warned")):
        rows = table.filter(pl.col("estimate").is_not_null(), counted=counted)
        if len(rows):
            marks = panel.points(
                rows["place"].to_numpy(),
                rows,
                style,
                _ROOM,
                marker=marker,
                markersize=size * (4 if counted else 7),
                elinewidth=size * 0.8,
                alpha=0.65,
            )
            panel.explain(marks, label)


def _alarms(panel: Panel, table: pl.DataFrame, style: Look, periods: list[str]) -> None:
    """A mark along the foot at each period with an alarm on, or with the status "negative".

    A dotted line runs back to the last alarm's `since`.
    """
    ax, foot = panel.ax, panel.ax.get_xaxis_transform()
    lowest = _FOOT + 2 * _ROW * style.number
    kinds = (
        ("loss", pl.col("loss_since").is_not_null(), "v", lowest),
        ("drop", pl.col("drop_since").is_not_null(), "s", lowest + _ROW),
        ("negative", pl.col("status") == "negative", "v", lowest),
    )
    for name, is_on, marker, height in kinds:
        if (rows := table.filter(is_on)).is_empty():
            continue
        (marks,) = ax.plot(
            rows["place"], [height] * len(rows), marker, transform=foot, color=style.colour
        )
        marks.set(markersize=6, markeredgewidth=0.8)
        if name == "negative":
            marks.set_fillstyle("none")
            panel.explain(marks, "Significantly below 0 so far")
        else:
            marks.set_markeredgecolor(panel.neutral.ink)
            start = table["place"].filter(table["period"] == rows[f"{name}_since"].tail(1)).item()
            end = rows["place"][-1]
            ax.hlines(height, start - 0.5, end, [style.colour], "dotted", transform=foot)
            panel.name(marks, f"{name.capitalize()} alarm, since {periods[start]}")
        ax.margins(y=0.22 + 3 * _ROW * style.number)  # room for the marks beneath the data
