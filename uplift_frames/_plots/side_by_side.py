"""Panels that set all the segments side by side."""

import math
from typing import Any

import numpy as np
import polars as pl
from matplotlib.dates import date2num

from uplift_frames._plots.numbers import percent, plain_number
from uplift_frames._plots.panel import AS_TYPED, GREY, Panel
from uplift_frames._plots.subject import Split

_MOST_NAMES, MOST_DATES = 40, 12
_SLANTED: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}


def at_k(panel: Panel, table: pl.DataFrame) -> None:
    table = table.with_columns(place=pl.int_range(pl.len()).over("segment", "model"))
    depths = [
        f"top {plain_number(n) if panel.subject.n_given else percent(share)}"
        for n, share in table.unique("place", maintain_order=True).select("n", "share").rows()
    ]
    if (split := panel.subject.split) is None:
        _dots(panel, table, "model", Split(["Highest scores"], [[name] for name in depths]))
        panel.baseline(panel.ax.get_xlim(), [table["overall"][0]] * 2, "Overall effect")
        panel.title("Effect among those targeted")
    else:
        label = pl.col("model")
        if len(depths) > 1:
            label += ", " + pl.lit(pl.Series(depths)).gather(pl.col("place"))
        x = _dots(panel, table.with_columns(label, place="segment"), "model", split)
        overall = table.unique("segment", maintain_order=True)["overall"].to_numpy()
        if np.isfinite(overall).any():
            half = 0.4 * _step(x)
            lines = panel.ax.hlines(overall, x - half, x + half, GREY, "dashed", linewidth=1.1)
            panel.name(lines, "Overall effect")
        panel.title(f"Effect in the {depths[0] if len(depths) == 1 else 'top'} of each segment")
    panel.effect_axis(panel.ax.yaxis, relative=panel.subject.relative)


def policy(panel: Panel, table: pl.DataFrame) -> None:
    if (split := panel.subject.split) is None:
        rows = table.with_columns(place=pl.int_range(pl.len()), rule=pl.lit("Estimate"))
        _dots(panel, rows, "rule", Split(["Rule"], [[name] for name in table["rule"]]))
    else:
        _dots(panel, table.with_columns(place="segment"), "rule", split)
    term, extra = table["term"][0], f"Extra {panel.outcome}"
    gain = "Extra profit" if panel.subject.priced else extra
    title, label = {
        "share": ("Share selected", "Share of people"),
        "effect": ("Effect among those selected", ""),
        "lift": ("Lift among those selected", ""),
        "incremental": ("Gain from the rule", f"{extra}, total"),
        "total_cost": ("Cost of the rule", "Total cost"),
        "profit": ("Profit from the rule", f"Profit from extra {panel.outcome}, after cost"),
        "roi": ("Return on cost", "Profit over total cost"),
        "cost_per_incremental": ("Cost of the gain", f"Cost per extra {panel.outcome}"),
        "vs_everybody": ("Gain over treating everybody", f"{gain}, total"),
        "vs_random": ("Gain over a random choice", f"{gain}, total"),
        "vs_reference": ("Gain over the reference rule", f"{gain}, total"),
    }[term]
    if label:
        panel.ticks(panel.ax.yaxis, as_percent=term in ("share", "roi"))
        panel.label(panel.ax.yaxis, label)
    else:
        panel.effect_axis(panel.ax.yaxis, relative=term == "lift")
    panel.title(title)


def _dots(panel: Panel, table: pl.DataFrame, key: str, split: Split) -> np.ndarray:
    """A dot at each row's `place` among the keys. Returns where those are on the x axis."""
    x, joined = _positions(split)
    step = _step(x)
    for name, style, rows in panel.series(table, key):
        place = rows["place"].to_numpy()
        own = x[place] + style.offset * step * (0.25 if joined.any() else 0.6)
        panel.points(own, rows, style, name)
        if (on_line := joined[place]).any():
            heights = rows["estimate"].to_numpy()[on_line]
            panel.ax.plot(own[on_line], heights, color=style.colour, linestyle=style.dashes)
    panel.ax.axhline(0, color="black", linewidth=0.9)
    panel.ax.set_xlim(x.min() - step / 2, x.max() + step / 2)
    panel.ax.grid(False, axis="x")
    name_keys(panel, x, split, MOST_DATES if joined.any() else _MOST_NAMES)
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


def name_keys(panel: Panel, x: np.ndarray, split: Split, most: int) -> None:
    """As many keys as there is room for, slanted if they would touch."""
    room, shown = np.ptp(x) / most, [0]
    for place in range(1, len(x)):
        if abs(x[place] - x[shown[-1]]) >= room:
            shown.append(place)
    labels = [", ".join(split.keys[place]) for place in shown]
    closest = np.abs(np.diff(x[shown])).min(initial=math.inf) / (np.ptp(x) + _step(x))
    crowded = max(map(len, labels)) > closest * panel.letters_across
    panel.ax.set_xticks(x[shown], labels, **(AS_TYPED | _SLANTED if crowded else AS_TYPED))
    panel.label(panel.ax.xaxis, ", ".join(split.names))
