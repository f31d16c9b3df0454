"""A live rule, period by period."""

import numpy as np
import polars as pl

from uplift_frames._plots.numbers import percent
from uplift_frames._plots.panel import GREY, Panel, look
from uplift_frames._plots.side_by_side import MOST_DATES, name_keys

_RUNNING, _LOSS, _DROP = look(0), look(1), look(4)
_FEW_PERIODS = 60
"""With more, the periods' marks are drawn smaller, so that they do not hide the running gain."""


def monitor(panel: Panel, table: pl.DataFrame) -> None:
    """Periods are evenly spaced, at their `place` among those of all segments."""
    periods, ax = panel.subject.periods, panel.ax
    assert periods is not None
    _own_gains(panel, table)
    x, running, low, high = table.select("place", "running", "running_low", "running_high")
    (line,) = ax.plot(x, running, color=_RUNNING.colour, linewidth=2, zorder=3)
    panel.name(line, "All periods so far")
    band = ax.fill_between(x, low, high, color=_RUNNING.colour, alpha=0.18, linewidth=0)
    panel.name(band, f"Its {percent(panel.subject.level or 0)} bounds, at every look")
    ax.axhline(0, color="black", linewidth=0.9)
    _alarms(panel, table)

    places = np.arange(len(periods.keys), dtype=float)
    ax.set_xlim(-0.5, len(places) - 0.5)
    ax.grid(False, axis="x")
    name_keys(panel, places, periods, MOST_DATES)
    if panel.subject.priced:
        panel.label(ax.yaxis, "Profit per person selected")
    else:
        panel.effect_axis(ax.yaxis)
    panel.title(f"{'Profit' if panel.subject.priced else 'Effect'} among those selected, by period")


def _own_gains(panel: Panel, table: pl.DataFrame) -> None:
    size = 1.0 if len(table) <= _FEW_PERIODS else 0.5
    for counted, marker, label in ((True, "o", "One period"), (False, "x", "Left out, as warned")):
        rows = table.filter(pl.col("estimate").is_not_null(), counted=counted)
        if len(rows):
            marks = panel.ax.errorbar(
                rows["place"].to_numpy(),
                rows["estimate"].to_numpy(),
                panel.errors(rows),
                color=GREY,
                marker=marker,
                linestyle="none",
                markersize=size * (4 if counted else 7),
                elinewidth=size * 0.8,
            )
            panel.name(marks, label)


def _alarms(panel: Panel, table: pl.DataFrame) -> None:
    """A mark along the foot at each look with an alarm on, and a dotted line back to the last
    one's `since`."""
    foot = panel.ax.get_xaxis_transform()
    for name, style, marker, height in (("loss", _LOSS, "v", 0.025), ("drop", _DROP, "s", 0.065)):
        rows = table.filter(pl.col(f"{name}_since").is_not_null())
        if not len(rows):
            continue
        (marks,) = panel.ax.plot(
            rows["place"],
            [height] * len(rows),
            color=style.colour,
            marker=marker,
            linestyle="none",
            markersize=5,
            transform=foot,
        )
        start = table["place"].filter(table["period"] == rows[f"{name}_since"].tail(1)).item()
        panel.ax.hlines(
            height, start - 0.5, rows["place"][-1], style.colour, "dotted", transform=foot
        )
        assert panel.subject.periods is not None
        panel.name(
            marks, f"{name.capitalize()} alarm, since {panel.subject.periods.keys[start][0]}"
        )
        panel.ax.margins(y=0.22)  # room for the marks beneath the data
