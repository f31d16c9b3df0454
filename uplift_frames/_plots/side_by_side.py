"""Panels that set all the segments side by side."""

import math
from typing import Any

import numpy as np
import polars as pl
from matplotlib.dates import date2num

from uplift_frames._plots.look import AS_TYPED
from uplift_frames._plots.numbers import percent, plain_number
from uplift_frames._plots.panel import Panel
from uplift_frames._plots.series import depth_number, depths
from uplift_frames._plots.subject import Split

_MOST_NAMES, MOST_DATES = 40, 12
_SLANTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


def at_k(panel: Panel, table: pl.DataFrame) -> None:
    names = depths(table, panel.subject)
    if (split := panel.subject.split) is None:
        along = Split([panel.best_scores.capitalize()], [[name] for name in names])
        _dots(panel, table.with_columns(place=depth_number(table)), along)
        ends = panel.ax.get_xlim()
        panel.baselines(table, panel.average, lambda rows: (ends, [rows["overall"][0]] * 2))
        panel.title(f"{panel.effect} among those targeted")
    else:
        x = _dots(panel, table.with_columns(place="segment"), split)
        # Each segment has its own dash, and a NaN breaks the line between two of them.
        dash = 0.4 * _step(x) * np.array([-1, 1, np.nan])

        def dashes(rows: pl.DataFrame) -> tuple[np.ndarray, np.ndarray]:
            middles = x[rows["segment"].to_numpy(), None]
            return (middles + dash).ravel(), rows["overall"].to_numpy().repeat(len(dash))

        panel.baselines(table, panel.average, dashes)
        top = names[0] if len(names) == 1 else "top"
        panel.title(f"{panel.effect} in the {top} of each segment")
    panel.effect_axis(panel.ax.yaxis, relative=panel.subject.relative)


def policy(panel: Panel, table: pl.DataFrame) -> None:
    if (split := panel.subject.split) is None:
        rules = table["rule"].unique(maintain_order=True)
        place = pl.col("rule").replace_strict(rules, range(len(rules)))
        _dots(panel, table.with_columns(place=place), Split(["Rule"], [[name] for name in rules]))
    else:
        _dots(panel, table.with_columns(place="segment"), split)
    term, gained = table["term"][0], panel.gained(capital=False)
    gain = "Extra profit, total" if panel.subject.priced else f"{panel.gained()}, total"
    relative = "Relative reduction" if panel.subject.lower_is_better else "Relative lift"
    title, label = {
        "share": ("Share selected", "Share of people"),
        "effect": (f"{panel.effect} among those selected", ""),
        "lift": (f"{relative} among those selected", ""),
        "incremental": ("Gain from the rule", f"{panel.gained()}, total"),
        "total_cost": ("Cost of the rule", "Total cost"),
        "profit": ("Profit from the rule", f"Profit from {gained}, after cost"),
        "roi": ("Return on investment", "Profit over total cost"),
        "cost_per_incremental": ("Cost of the gain", f"Cost per {gained}"),
        "vs_everybody": ("Gain over treating everybody", gain),
        "vs_random": ("Gain over random targeting", gain),
        "vs_reference": ("Gain over the reference rule", gain),
        "vs_best_arm": ("Gain over the best arm for everybody", gain),
    }[term]
    if label:
        panel.axis(panel.ax.yaxis, label, percent if term in ("share", "roi") else plain_number)
    else:
        panel.effect_axis(panel.ax.yaxis, relative=term == "lift")
    panel.title(title)


def _dots(panel: Panel, table: pl.DataFrame, split: Split) -> np.ndarray:
    """A dot at each row's `place` among the keys. Returns where those are on the x axis."""
    x, joined = _positions(split)
    x = panel.history.place([", ".join(key) for key in split.keys], x if joined.any() else None)
    every = np.array(list(panel.history.categories.values()), dtype=float)
    step = _step(every)
    room = step * (0.25 if joined.any() else 0.6)
    for name, style, rows in panel.series(table):
        place = rows["place"].to_numpy()
        panel.name(panel.points(x[place], rows, style, room), name)
        if (on_line := joined[place]).any():
            at, heights = x[place][on_line], rows["estimate"].to_numpy()[on_line]
            stroke: dict[str, Any] = {"color": style.colour, "linestyle": style.dashes}
            line = panel.ax.plot(at + style.offset * room, heights, marker="", **stroke)
            panel.keep_in_slots(line, at, room)
    panel.zero_line()
    panel.ax.set_xlim(every.min() - step / 2, every.max() + step / 2)
    name_keys(panel, split, MOST_DATES if joined.any() else _MOST_NAMES)
    return x


def _positions(split: Split) -> tuple[np.ndarray, np.ndarray]:
    """Each key's x, and whether it lies on a scale. A missing key stands apart, at the end."""
    if split.places is None or not split.places.is_not_null().any():
        return np.arange(len(split.keys), dtype=float), np.zeros(len(split.keys), dtype=bool)
    known = split.places.drop_nulls()
    x = date2num(known.to_numpy()) if known.dtype.is_temporal() else known.to_numpy()  # type: ignore[no-untyped-call]
    apart = [x.max() + max(_step(x), np.ptp(x) / 10)] * split.places.null_count()
    return np.append(x, apart), split.places.is_not_null().to_numpy()


def _step(x: np.ndarray) -> float:
    return float(np.median(np.diff(np.sort(x)))) if len(x) > 1 else 1.0


def name_keys(panel: Panel, split: Split, most: int) -> None:
    """As many of the keys on the x axis as there is room for, slanted if they would touch."""
    placed = sorted((at, name) for (name, _), at in panel.history.categories.items())
    x = np.array([at for at, _ in placed], dtype=float)
    panel.ax.grid(False, axis="x")
    room, shown = np.ptp(x) / most, [0]
    for place in range(1, len(x)):
        if abs(x[place] - x[shown[-1]]) >= room:
            shown.append(place)
    labels = [placed[place][1] for place in shown]
    closest = np.abs(np.diff(x[shown])).min(initial=math.inf) / (np.ptp(x) + _step(x))
    crowded = max(map(len, labels)) > closest * panel.letters_across
    panel.ax.set_xticks(x[shown], labels, **(AS_TYPED | _SLANTED if crowded else AS_TYPED))
    panel.label(panel.ax.xaxis, ", ".join(split.names))
