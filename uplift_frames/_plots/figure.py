"""Lays out the panels of a figure."""

import math
from collections.abc import Sequence
from importlib import import_module
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine
from matplotlib.lines import Line2D

from uplift_frames._errors import UpliftError, counted
from uplift_frames._plots import forest, legend
from uplift_frames._plots.history import History
from uplift_frames._plots.kinds import KINDS
from uplift_frames._plots.look import AS_TYPED
from uplift_frames._plots.options import Appearance
from uplift_frames._plots.panel import Panel
from uplift_frames._plots.series import with_series
from uplift_frames._plots.subject import Subject, Tables

_TALLEST = 40.0
_PANEL_SCALE = 0.85
"""The size of one among several panels, against the style's size of a figure."""


class _Place(NamedTuple):
    kind: str
    segment: int | None
    """None for all of them, as for `arm`."""
    outcome: str
    arm: str | None


def draw(kind: str, tables: Tables, subject: Subject, ax: Any, appearance: Appearance) -> Any:
    """One figure, with a panel for each segment and outcome, and where needed each arm."""
    if kind == "across":
        tables = {kind: forest.with_every_group(tables[kind])}
    tables, series = with_series(tables, subject, KINDS[kind].naming)
    places = _places(kind, tables, subject)
    # Options are refused before anything is drawn.
    labels, colours = appearance.labels(series), appearance.colours(series)
    titles = appearance.panel_titles(len(places))
    if ax is None:
        axes = _new_axes(places, _height_for_rows(kind, tables, places[0]), appearance.inches())
    else:
        axes = _given_axes(ax, len(places), appearance.inches())

    panels, alike = [], dict[tuple[str, str], list[Panel]]()
    for target, place in zip(axes, places, strict=True):
        own = {name: _rows_of(table, place) for name, table in tables.items()}
        panel = Panel(target, subject, place.outcome, _is_binary(own), list(labels), colours)
        panels.append(panel)
        is_biased = _fill(panel, place, own)
        group = alike.setdefault((place.kind, place.outcome), [])
        has_legend = KINDS[place.kind].own_legends or is_biased or not group
        if panel.history.entries:
            group.append(panel)
            if appearance.legend and (has_legend or target.get_legend()):
                legend.along_the_top(panel)
    for group in filter(None, alike.values()):
        _share_scales(group, link=ax is None)
    _set_titles(panels, places, titles, appearance.title, own_figure=ax is None)
    return axes if places[0].segment is not None or len(places) > 1 else axes[0]


def draw_alone(
    kind: str, tables: Tables, subject: Subject, ax: Any, text_size: float, colours: Sequence[str]
) -> None:
    """One segment's tables, on a figure of their own, which grows to hold the legend beneath."""
    tables, series = with_series(tables, subject, KINDS[kind].naming)
    names, colours = [each.name for each in series], list(islice(cycle(colours), len(series)))
    panel = Panel(ax, subject, subject.outcomes[0], _is_binary(tables), names, colours)
    _draw_panel(kind, panel, tables)
    ax.set_title(panel.heading.replace("\n", " "), **AS_TYPED)
    legend.beneath(panel, text_size)


def _draw_panel(kind: str, panel: Panel, tables: Tables) -> None:
    (module, function), table = KINDS[kind].draws.split("."), KINDS[kind].table
    fill = getattr(import_module(f"uplift_frames._plots.{module}"), function)
    fill(panel, tables if table is None else tables[table])


def _places(kind: str, tables: Tables, subject: Subject) -> list[_Place]:
    split = None if KINDS[kind].side_by_side else subject.split
    segments: Sequence[int | None] = range(len(split.keys)) if split else [None]
    first = next(iter(tables.values()))
    arms = first["arm"].unique(maintain_order=True).to_list() if subject.arm_panels else [None]
    kinds = KINDS[kind].panels or (kind,)
    return [
        _Place(k, s, o, a) for s in segments for o in subject.outcomes for a in arms for k in kinds
    ]


def _fill(panel: Panel, place: _Place, tables: Tables) -> bool:
    """Draw the panel, and say what it lacks. Returns whether it has a note on bias."""
    kind, subject = KINDS[place.kind], panel.subject
    table = tables[kind.table or (place.kind if place.kind in tables else "profit")]
    table = table.filter(pl.col("share") > 0) if "identified" in table else table
    known = _known(table, subject)
    is_biased = place.kind != "balance" and subject.is_biased(place.segment, place.arm)
    why = ", as it would be biased" if is_biased and not subject.keeps_biased else ""
    lacking = set(table["series"]) - set(table.filter(known)["series"])
    for number in lacking:
        arm = table.filter(series=number)["arm"][0] if "arm" in table else None
        panel.labels[number] += (
            f": no estimate{why if subject.is_biased(place.segment, arm) else ''}"
        )

    if known.any():
        _remove_notice(panel.ax)
        if panel.history.limits:  # the earlier call may have fixed them
            panel.ax.set_autoscale_on(True)
        _draw_panel(place.kind, panel, tables)
    elif panel.history.entries or panel.ax.has_data():
        for number in sorted(lacking):
            panel.name(Line2D([], [], color=panel.looks[number].colour), panel.labels[number])
    else:
        _notice(panel, "No estimate" + (f"{why}.\nThe warning gives the cause." if why else ""))
    if is_biased and subject.keeps_biased:
        panel.note("Biased: the arms are not comparable")
    elif is_biased and subject.means:
        panel.note("The arms are not comparable, so their difference is biased")
    elif is_biased and not lacking and not known.all():
        panel.note("Estimates that would be biased are left out")
    return is_biased


def _known(table: pl.DataFrame, subject: Subject) -> pl.Series:
    """Which rows have a number to draw."""
    if "identified" in table:
        return table["identified"]
    if "total_cost" in table and "share" in table:  # treating nobody earns 0, whatever the data
        return table["estimate"].is_not_null() & (table["share"] > 0)
    names = ("mean_treated",) if subject.means else ("estimate", "top", "std_error")
    return table[next(name for name in names if name in table)].is_not_null()


def _notice(panel: Panel, text: str) -> None:
    _remove_notice(ax := panel.ax)
    centred: dict[str, Any] = {"ha": "center", "va": "center", "transform": ax.transAxes}
    ax.text(0.5, 0.5, text, color=panel.neutral.muted, gid="no-estimate", **centred)
    ax.set(xticks=[], yticks=[])


def _remove_notice(ax: Axes) -> None:
    for text in [each for each in ax.texts if each.get_gid() == "no-estimate"]:
        text.remove()


def _set_titles(
    panels: Sequence[Panel],
    places: Sequence[_Place],
    given: Sequence[str] | None,
    title: object,
    *,
    own_figure: bool,
) -> None:
    """A heading that all panels share goes above the figure, and each panel says which it is."""
    subject, figure = panels[0].subject, panels[0].ax.figure
    is_mixed = len({place.kind for place in places}) > 1
    for number, (panel, place) in enumerate(zip(panels, places, strict=True)):
        names = []
        if place.segment is not None and subject.split:
            names.append(subject.split.titles[place.segment])
        names += [place.outcome] if len(subject.outcomes) > 1 else []
        names += [] if place.arm is None else [f"arm: {place.arm}"]
        history, ax = panel.history, panel.ax
        if names:
            history.titles["; ".join(names)] = None
            if own_figure and not is_mixed and panel.heading:
                figure.suptitle(panel.heading.replace("\n", " "), **AS_TYPED)
        lines = [panel.heading if is_mixed or not names else "", " / ".join(history.titles)]
        if given:
            ax.set_title(given[number], **AS_TYPED)
        elif ax.get_title() in ("", history.title) and any(lines):  # the user's own title stays
            history.title = "\n".join(filter(None, lines))
            ax.set_title(history.title, **AS_TYPED)
    if isinstance(title, str) and not given:
        figure.suptitle(title, **AS_TYPED)


def _is_binary(tables: Tables) -> bool:
    return any("binary" in table and table["binary"].all() for table in tables.values())


def _height_for_rows(kind: str, tables: Tables, first: _Place) -> float:
    """In inches, for the kinds that give each row of their table a line."""
    if not KINDS[kind].lists_rows:
        return 0.0
    rows = _rows_of(tables[kind], first)
    lines = len(rows) / rows["series"].n_unique()
    lines += rows["column"].n_unique() + 2 if kind == "across" else 0  # headings, and the legend
    return min(1.6 + max(0.22 * lines, 0.11 * len(rows)), _TALLEST)


def _rows_of(table: pl.DataFrame, place: _Place) -> pl.DataFrame:
    wanted = {"segment": place.segment, "outcome": place.outcome, "arm": place.arm}
    return table.filter(True, **{n: v for n, v in wanted.items() if v is not None and n in table})


def _share_scales(panels: Sequence[Panel], link: bool) -> None:
    """Give all the same limits, which hold every call's data and leave room for the legends."""
    axes = [panel.ax for panel in panels]
    for panel in panels:
        if panel.heading:  # it drew something
            panel.history.limits.append(panel.ax.get_ylim())
    linked = {each for ax in axes for each in ax.get_shared_y_axes().get_siblings(ax)}
    histories = [History.of(ax) for ax in linked]
    x = np.array([ax.get_xlim() for ax in axes])
    y = np.array([each for history in histories for each in history.limits] or axes[0].get_ylim())
    bottom, top = (y.max(), y.min()) if axes[0].yaxis_inverted() else (y.min(), y.max())
    headroom = max(history.headroom for history in histories)
    for ax in axes:
        # auto=None lets whatever is drawn on these axes later still widen them.
        ax.set_xlim(x.min(), x.max(), auto=None)
        ax.set_ylim(bottom, bottom + (top - bottom) / (1 - headroom), auto=None)
    for ax in axes[1:] if link else ():
        ax.sharex(axes[0])
        ax.sharey(axes[0])


def _new_axes(
    places: Sequence[_Place], least_height: float, inches: tuple[float, float] | None
) -> np.ndarray:
    import matplotlib.pyplot as plt

    count, kinds = len(places), len({place.kind for place in places})
    in_segment = sum(place.segment == places[0].segment for place in places)
    # A row holds the four panels of one overview, or those of one segment.
    if 1 < kinds < count:
        row = kinds
    elif 1 < in_segment <= 4 and in_segment < count:
        row = in_segment
    else:
        row = count if count <= 3 else math.ceil(math.sqrt(count))
    down = math.ceil(count / row)
    width, height = np.array(plt.rcParams["figure.figsize"]) * (1 if count == 1 else _PANEL_SCALE)
    size = inches or (width * row, max(height, least_height) * down)
    figure = plt.figure(figsize=size, layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1))
    return np.array([figure.add_subplot(down, row, place + 1) for place in range(count)])


def _given_axes(ax: Any, count: int, inches: tuple[float, float] | None) -> np.ndarray:
    axes = np.array(ax, dtype=object).ravel()
    if len(axes) < count or not all(isinstance(each, Axes) for each in axes):
        raise UpliftError(
            f"This plot has {counted(count, 'panel')}, so ax= needs as many matplotlib Axes; "
            "or leave it out."
        )
    if inches:
        axes[0].figure.figure.set_size_inches(inches)  # the second `figure` leaves a subfigure
    return axes[:count]
