"""Lays out the panels of a figure."""

import math
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

from uplift_frames._errors import UpliftError, counted
from uplift_frames._plots import forest
from uplift_frames._plots.kinds import KINDS
from uplift_frames._plots.panel import AS_TYPED, GREY, Panel
from uplift_frames._plots.subject import Subject, Tables

_TALLEST = 40.0


class _Place(NamedTuple):
    kind: str
    segment: int | None
    """None for all of them."""
    outcome: str


def draw(kind: str, tables: Tables, subject: Subject, ax: Any) -> Any:
    """One figure, with a panel for each segment and outcome."""
    if kind == "across":
        tables = {kind: forest.with_every_group(tables[kind])}
    places = _places(kind, subject)
    kinds, outcomes = len({place.kind for place in places}), len(subject.outcomes)
    by_segment = places[0].segment is not None
    # A row holds the panels of one segment, or the four of one overview.
    row = kinds if kinds > 1 else outcomes if by_segment and 1 < outcomes <= 4 else None
    row = row if len(places) > kinds else None
    height = _height_for_rows(kind, tables, places[0])
    axes = _new_axes(len(places), row, height) if ax is None else _given_axes(ax, len(places))
    _fill(axes, places, tables, subject, own_figure=ax is None)
    for target, place in zip(axes, places, strict=True):
        names = (
            []
            if place.segment is None or not subject.split
            else [subject.split.titles[place.segment]]
        )
        names += [place.outcome] * (outcomes > 1)
        if names:
            if ax is None and kinds == 1 and target.get_title():
                target.figure.suptitle(target.get_title(), **AS_TYPED)
            lines = [target.get_title()] * (kinds > 1) + ["; ".join(names)]
            target.set_title("\n".join(lines), **AS_TYPED)
    return axes if by_segment or len(places) > 1 else axes[0]


def draw_alone(kind: str, tables: Tables, subject: Subject, ax: Any, text_size: float) -> None:
    """One segment's tables, on a figure of their own, which grows to hold the legend beneath."""
    panel = Panel(ax, subject, subject.outcomes[0], _is_binary(tables))
    _draw_panel(kind, panel, tables)
    panel.legend_beneath(text_size)


def _draw_panel(kind: str, panel: Panel, tables: Tables) -> None:
    (module, function), table = KINDS[kind].draws.split("."), KINDS[kind].table
    fill = getattr(import_module(f"uplift_frames._plots.{module}"), function)
    fill(panel, tables if table is None else tables[table])


def _places(kind: str, subject: Subject) -> list[_Place]:
    split = None if KINDS[kind].side_by_side else subject.split
    segments: Sequence[int | None] = range(len(split.keys)) if split else [None]
    kinds = KINDS[kind].panels or (kind,)
    return [_Place(k, s, o) for s in segments for o in subject.outcomes for k in kinds]


def _fill(
    axes: Any,
    places: Sequence[_Place],
    tables: Tables,
    subject: Subject,
    *,
    own_figure: bool,
) -> None:
    alike: dict[tuple[str, str], list[Panel]] = {}
    for target, place in zip(axes, places, strict=True):
        own = {name: _rows_of(table, place) for name, table in tables.items()}
        panel = Panel(target, subject, place.outcome, _is_binary(own))
        if not any(_has_numbers(table) for table in own.values()):
            target.text(
                0.5, 0.5, "No estimate", color=GREY, ha="center", transform=target.transAxes
            )
            target.set(xticks=[], yticks=[])
        else:
            _draw_panel(place.kind, panel, own)
            alike.setdefault((place.kind, place.outcome), []).append(panel)
    for (kind, _), panels in alike.items():
        named = panels if KINDS[kind].own_legends else panels[:1]
        _share_scales([panel.ax for panel in panels], max(p.legend() for p in named), own_figure)


def _is_binary(tables: Tables) -> bool:
    return any("binary" in table and table["binary"].all() for table in tables.values())


def _has_numbers(table: pl.DataFrame) -> bool:
    drawn = next(name for name in ("estimate", "top", "std_error") if name in table)
    return table[drawn].count() > 0


def _height_for_rows(kind: str, tables: Tables, first: _Place) -> float:
    """In inches, for the kinds that give each row of their table a line."""
    if not KINDS[kind].lists_rows:
        return 0.0
    rows = _rows_of(tables[kind], first)
    lines = len(rows) if kind == "compare" else len(rows) / rows["model"].n_unique()
    lines += rows["column"].n_unique() + 2 if kind == "across" else 0  # headings, and the legend
    return min(1.6 + max(0.22 * lines, 0.11 * len(rows)), _TALLEST)


def _rows_of(table: pl.DataFrame, place: _Place) -> pl.DataFrame:
    wanted = {"segment": place.segment, "outcome": place.outcome}
    return table.filter(True, **{n: v for n, v in wanted.items() if v is not None and n in table})


def _share_scales(axes: Sequence[Axes], headroom: float, link: bool) -> None:
    """Give all the same limits, with that share of the height left clear at the top."""
    x, y = np.array([ax.get_xlim() for ax in axes]), np.array([ax.get_ylim() for ax in axes])
    bottom, top = (y.max(), y.min()) if axes[0].yaxis_inverted() else (y.min(), y.max())
    for ax in axes:
        # auto=None lets whatever is drawn on these axes later still widen them.
        ax.set_xlim(x.min(), x.max(), auto=None)
        ax.set_ylim(bottom, bottom + (top - bottom) / (1 - headroom), auto=None)
    for ax in axes[1:] if link else ():
        ax.sharex(axes[0])
        ax.sharey(axes[0])


def _new_axes(count: int, row: int | None, least_height: float) -> np.ndarray:
    import matplotlib.pyplot as plt

    row = row or (count if count <= 3 else math.ceil(math.sqrt(count)))
    down = math.ceil(count / row)
    width, height = (7.0, 4.5) if count == 1 else (5.2, 4.1)
    size = (width * row, max(height, least_height) * down)
    figure = plt.figure(figsize=size, layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1))
    return np.array([figure.add_subplot(down, row, place + 1) for place in range(count)])


def _given_axes(ax: Any, count: int) -> np.ndarray:
    axes = np.array(ax, dtype=object).ravel()
    if len(axes) < count or not all(isinstance(each, Axes) for each in axes):
        raise UpliftError(
            f"This plot has {counted(count, 'panel')}, so ax= needs as many matplotlib Axes; "
            "or leave it out."
        )
    return axes[:count]
