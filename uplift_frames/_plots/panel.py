"""One panel, and the look that all panels share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, PercentFormatter

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "-.", ":")
_MARKERS = ("o", "s", "^", "D", "v", "P", "X", "*")
_HATCHES = ("", "///", "...")
GREY = "#555555"

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Otherwise `$100 - $200` would be set as mathematics."""


@dataclass(frozen=True)
class Wording:
    outcome: str
    level: float | None
    simultaneous: bool
    by_propensity: bool
    given_grid: bool


class Look(NamedTuple):
    colour: str
    dashes: str
    marker: str
    hatch: str


def look(number: int) -> Look:
    turn, colour = divmod(number, len(_COLOURS))
    marker = _MARKERS[number % len(_MARKERS)]
    return Look(_COLOURS[colour], _DASHES[turn % 3], marker, _HATCHES[turn % 3])


class Panel:
    def __init__(self, ax: Axes, wording: Wording) -> None:
        self.ax, self.wording = ax, wording
        self._entries: list[tuple[Artist, str]] = []
        self._interval = ""
        self._placing: dict[str, Any] = {}
        ax.grid(True, color="#E6E6E6", linewidth=0.6)
        ax.set_axisbelow(True)
        ax.spines[["top", "right"]].set_visible(False)
        ax.yaxis.set_major_formatter(FuncFormatter(plain_number))

    def models(self, table: pl.DataFrame) -> Iterator[tuple[str, Look, pl.DataFrame]]:
        for number, rows in enumerate(table.partition_by("model", maintain_order=True)):
            yield rows["model"][0], look(number), rows

    def name(self, artist: Any, label: str) -> None:
        artist.set_label(label)
        self._entries.append((artist, label))

    def line(self, x: pl.Series, rows: pl.DataFrame, style: Look, label: str) -> None:
        """An estimate with its band. Few points are marked, so none is taken for a curve."""
        marker = style.marker if len(rows) <= 12 else None
        (line,) = self.ax.plot(
            x.to_numpy(),
            rows["estimate"].to_numpy(),
            color=style.colour,
            linestyle=style.dashes,
            linewidth=1.8,
            marker=marker,
            markersize=4,
        )
        self.name(line, label)
        if self.wording.level is not None:
            low, high = (_finite(rows[name]) for name in ("conf_low", "conf_high"))
            self.ax.fill_between(
                x.to_numpy(), low, high, color=style.colour, alpha=0.16, linewidth=0
            )
            kind = "simultaneous" if self.wording.simultaneous else "pointwise"
            drawn = np.isfinite(low).any()
            self._interval = (
                f"Shaded: {self._level} {kind} band" if drawn else "The band is unbounded"
            )

    def errors(self, rows: pl.DataFrame) -> np.ndarray | None:
        """The distances from each estimate to its bounds."""
        if self.wording.level is None:
            return None
        self._interval = f"Whiskers: {self._level} interval"
        spans = (rows["estimate"] - rows["conf_low"], rows["conf_high"] - rows["estimate"])
        return np.array([span.to_numpy() for span in spans]).clip(min=0)

    def baseline(self, x: Any, y: Any, label: str) -> None:
        (line,) = self.ax.plot(x, y, color=GREY, linestyle="--", linewidth=1.1)
        self.name(line, label)

    def share_axis(self, label: str = "Share targeted, highest scores first") -> None:
        self.ax.set_xlim(0, 1)
        self.ax.xaxis.set_major_formatter(PercentFormatter(1.0, decimals=0))
        self.ax.set_xlabel(label, **AS_TYPED)

    def label(self, title: str, y: str) -> None:
        self.ax.set_title(title, **AS_TYPED)
        self.ax.set_ylabel(y, **AS_TYPED)

    def reserve_legend(self, columns: int) -> None:
        """Clear a strip at the top, for a legend too large to find a free corner."""
        low, high = self.ax.get_ylim()
        rows = -(-len(self._entries) // columns) + 1
        self.ax.set_ylim(low, high + 0.07 * rows * (high - low))
        self._placing = {"loc": "upper left", "ncols": columns, "columnspacing": 1}

    def legend(self) -> None:
        if not self._entries:
            return
        # Labels are set afterwards, as matplotlib may hide those that begin with an underscore.
        handles = [artist for artist, _ in self._entries]
        legend = self.ax.legend(
            handles,
            ["-"] * len(handles),
            title=self._interval or None,
            fontsize="small",
            title_fontsize="small",
            frameon=False,  # a frame would hide the bands behind it
            alignment="left",
            **self._placing,
        )
        for text, (_, label) in zip(legend.get_texts(), self._entries, strict=True):
            text.set(text=label, **AS_TYPED)

    @property
    def _level(self) -> str:
        return f"{100 * (self.wording.level or 0):g}%"


def plain_number(value: float, _position: object = None) -> str:
    return "0" if abs(value) < 1e-15 else "\N{MINUS SIGN}" * int(value < 0) + f"{abs(value):,.10g}"


def _finite(values: pl.Series) -> np.ndarray:
    array = values.to_numpy()
    return np.where(np.isfinite(array), array, np.nan)
