"""Lays out the panels of a figure."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.layout_engine import ConstrainedLayoutEngine

from uplift_frames._errors import UpliftError, counted
from uplift_frames._plots import curves, slices
from uplift_frames._plots.curves import Tables
from uplift_frames._plots.panel import AS_TYPED, GREY, Panel, Wording

_DRAW: dict[str, Callable[[Panel, Tables], None]] = {
    "uplift": lambda panel, tables: curves.gain(panel, tables["uplift"]),
    "qini": lambda panel, tables: curves.gain(panel, tables["qini"]),
    "rate": lambda panel, tables: curves.rate(panel, tables["rate"]),
    "bins": lambda panel, tables: slices.bins(panel, tables["bins"]),
    "balance": lambda panel, tables: slices.balance(panel, tables["bins"]),
    "calibration": lambda panel, tables: slices.calibration(panel, tables["bins"]),
    "compare": lambda panel, tables: slices.comparison(panel, tables["compare"]),
    "profit": curves.profit,
    "allocate": lambda panel, tables: curves.budgets(panel, tables["allocate"]),
}
_OVERVIEW = ("qini", "rate", "bins", "calibration")


def draw(kind: str, tables: Tables, titles: Sequence[str] | None, wording: Wording, ax: Any) -> Any:
    """`titles` names the segments, which the tables number in their column `segment`."""
    kinds = _OVERVIEW if kind == "overview" else (kind,)
    panels = [(segment, each) for segment in range(len(titles or [""])) for each in kinds]
    across = len(kinds) if titles and len(kinds) > 1 else None
    axes = _new_axes(len(panels), across) if ax is None else _given_axes(ax, len(panels))
    named: set[str] = set()
    for target, (segment, each) in zip(axes, panels, strict=True):
        own = {name: table.filter(pl.col("segment") == segment) for name, table in tables.items()}
        panel = Panel(target, wording)
        if all(table["estimate"].is_null().all() for table in own.values()):
            target.text(
                0.5, 0.5, "No estimate", color=GREY, ha="center", transform=target.transAxes
            )
            target.set(xticks=[], yticks=[])
        else:
            _DRAW[each](panel, own)
            if each not in named or each == "profit":  # whose legend holds each segment's choice
                panel.legend()
            named.add(each)
        if titles:
            title = f"{target.get_title()}\n" * (len(kinds) > 1) + titles[segment]
            if ax is None and len(kinds) == 1 and target.get_title():
                target.figure.suptitle(target.get_title())
            target.set_title(title, **AS_TYPED)
    return axes if titles or len(kinds) > 1 else axes[0]


def _new_axes(count: int, across: int | None) -> np.ndarray:
    import matplotlib.pyplot as plt

    across = across or (count if count <= 3 else math.ceil(math.sqrt(count)))
    down = math.ceil(count / across)
    size = (7.0, 4.5) if count == 1 else (5.2 * across, 4.1 * down)
    figure = plt.figure(figsize=size, layout=ConstrainedLayoutEngine(h_pad=0.1, w_pad=0.1))
    return np.array([figure.add_subplot(down, across, place + 1) for place in range(count)])


def _given_axes(ax: Any, count: int) -> np.ndarray:
    axes = np.array(ax, dtype=object).ravel()
    if len(axes) < count or not all(isinstance(each, Axes) for each in axes):
        raise UpliftError(
            f"This plot has {counted(count, 'panel')}, so ax= needs as many matplotlib Axes; "
            "or leave it out."
        )
    return axes[:count]
