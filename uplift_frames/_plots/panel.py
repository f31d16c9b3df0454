"""One panel, and the look that all panels share."""

import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend
from matplotlib.ticker import FuncFormatter, MaxNLocator

from uplift_frames._plots.numbers import percent, plain_number
from uplift_frames._plots.subject import Subject

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("-", "-.", ":")
_MARKERS = ("o", "s", "^", "v", "P", "X", "*", "p")
_HATCHES = ("", "///", "...")
GREY = "#555555"
_MOST_BANDS = 2
"""More bands than this blend into grey, so whiskers at a few points stand in for them."""
_MARKS = 5
_HANDLE, _LETTER, _WIDE_LETTER = 3.2, 0.55, 0.62
"""Widths in a legend, in units of its font size."""

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Otherwise `$100 - $200` would be set as mathematics."""


class Look(NamedTuple):
    colour: str
    dashes: str
    marker: str
    hatch: str
    number: int
    among: int

    @property
    def offset(self) -> float:
        """Its place beside the others, in a slot from -0.5 to 0.5."""
        return (self.number + 0.5) / self.among - 0.5


def look(number: int = 0, among: int = 1) -> Look:
    turn, colour = divmod(number, len(_COLOURS))
    marker = _MARKERS[number % len(_MARKERS)]
    return Look(_COLOURS[colour], _DASHES[turn % 3], marker, _HATCHES[turn % 3], number, among)


@dataclass
class Panel:
    ax: Axes
    subject: Subject
    outcome: str
    binary: bool

    def __post_init__(self) -> None:
        self._entries: list[tuple[Artist, str]] = []
        self._interval = ""
        self.ax.grid(True, color="#E6E6E6", linewidth=0.6)
        self.ax.set_axisbelow(True)
        self.ax.spines[["top", "right"]].set_visible(False)
        self.ticks(self.ax.yaxis)

    def series(
        self, table: pl.DataFrame, key: str = "model"
    ) -> Iterator[tuple[str, Look, pl.DataFrame]]:
        parts = table.partition_by(key, maintain_order=True)
        for number, rows in enumerate(parts):
            yield rows[key][0], look(number, len(parts)), rows

    def name(self, artist: Any, label: str) -> None:
        artist.set_label(label)
        self._entries.append((artist, label))

    def line(self, x: pl.Series, rows: pl.DataFrame, style: Look, label: str) -> None:
        """An estimate with its band. Few points are all marked, so none is taken for a curve."""
        xs, few = x.to_numpy(), len(rows) <= 12
        marked = np.arange(len(xs)) if few else _spread_out(xs, style)
        (line,) = self.ax.plot(
            xs,
            rows["estimate"].to_numpy(),
            color=style.colour,
            linestyle=style.dashes,
            linewidth=1.8,
            marker=style.marker if few or style.among > 1 else None,
            markevery=marked.tolist(),
            markersize=4,
        )
        self.name(line, label)
        if "conf_low" not in rows.columns:
            return
        low, high = (_finite(rows[name]) for name in ("conf_low", "conf_high"))
        kind = f"{self._level} {'simultaneous' if self.subject.simultaneous else 'pointwise'} band"
        if style.among <= _MOST_BANDS:
            self.ax.fill_between(xs, low, high, color=style.colour, alpha=0.16, linewidth=0)
            drawn = f"Shaded: {kind}"
        else:
            self.ax.vlines(xs[marked], low[marked], high[marked], color=style.colour, linewidth=1)
            drawn = f"Whiskers: {kind}"
        self._interval = (
            drawn if np.isfinite(low).any() else self._interval or "The band is unbounded"
        )

    def points(
        self, places: Any, rows: pl.DataFrame, style: Look, label: str, *, sideways: bool = False
    ) -> None:
        """Estimates with whiskers. With `sideways`, the places run down the y axis."""
        values, errors = _finite(rows["estimate"]), self.errors(rows)
        marks = self.ax.errorbar(
            *((values, places, None, errors) if sideways else (places, values, errors, None)),
            color=style.colour,
            marker=style.marker,
            linestyle="none",
            markersize=5,
            elinewidth=1,
        )
        self.name(marks, label)

    def errors(self, rows: pl.DataFrame) -> np.ndarray | None:
        """The distances from each estimate to its bounds."""
        if "conf_low" not in rows.columns:
            return None
        spans = (rows["estimate"] - rows["conf_low"], rows["conf_high"] - rows["estimate"])
        unbounded = any(span.is_infinite().any() for span in spans) or "none" in self._interval
        self._interval = f"Whiskers: {self._level} interval" + ", none if unbounded" * unbounded
        return np.array([_finite(span) for span in spans]).clip(min=0)

    def baseline(self, x: Any, y: Any, label: str) -> None:
        if np.isfinite(heights := np.array(y, dtype=float)).any():
            (line,) = self.ax.plot(x, heights, color=GREY, linestyle="--", linewidth=1.1)
            self.name(line, label)

    def shade_unknown(self, known: pl.Series, end: float = 1.0) -> None:
        """The depths past the last of these shares, at which no model has an estimate."""
        if (last := max(known, default=0.0)) < end:
            span = self.ax.axvspan(last, end, color="#F0F0F0", linewidth=0, zorder=0)
            self.name(span, "No estimate")

    def ticks(self, axis: Axis, *, as_percent: bool = False) -> None:
        bins = 5 if axis is self.ax.xaxis else 7
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(percent if as_percent else plain_number))

    def effect_axis(self, axis: Axis, what: str = "Effect on", *, relative: bool = False) -> None:
        """For a difference in the mean outcome, or with `relative` a ratio less 1."""
        unit = ", percentage points" if self.binary else ", per person"
        unit = "" if self.outcome in self.subject.ratios else unit
        self.ticks(axis, as_percent=relative or self.binary)
        unit = ", relative to control" if relative else unit
        self.label(axis, f"{what} {self.outcome}{unit}")

    def share_axis(self, label: str = "Share targeted, highest scores first") -> None:
        self.ax.set_xlim(0, 1)
        self.ticks(self.ax.xaxis, as_percent=True)
        self.label(self.ax.xaxis, label)

    def row_axis(self, labels: Sequence[str]) -> None:
        """One row for each label, from the top down."""
        self.ax.set_yticks(range(len(labels)), [_wrapped(t, 32) for t in labels], **AS_TYPED)
        self.ax.set_ylim(len(labels) - 0.4, -0.6)

    def label(self, axis: Axis, text: str) -> None:
        room = self._size[axis is self.ax.yaxis] / (0.54 * float(axis.label.get_fontsize()))
        axis.set_label_text(_wrapped(text, max(int(room), 20)), **AS_TYPED)

    def title(self, text: str) -> None:
        self.ax.set_title(text, **AS_TYPED)

    def legend(self) -> float:
        """Put it along the top. Returns the share of the panel's height to keep clear for it."""
        if not self._entries:
            return 0.0
        size, (width, height) = FontProperties(size="small").get_size_in_points(), self._size
        labels = [label for _, label in self._entries]
        legend, needed = self._legend(self.ax, "upper left", labels, size, width)
        legend.set_in_layout(False)
        return float(min(needed / height, 0.6))

    def legend_beneath(self, size: float) -> None:
        """Lengthen the figure to hold it, so that no number or length of names hides the data."""
        figure: Any = self.ax.figure
        width, height = figure.get_size_inches() * 72
        letters = int((width / size - _HANDLE) / _WIDE_LETTER)
        labels = [textwrap.fill(label, letters) for _, label in self._entries]
        _, needed = self._legend(figure, "outside lower left", labels, size, width)
        figure.set_size_inches(width / 72, (height + needed) / 72)

    def _legend(
        self, owner: Any, place: str, labels: Sequence[str], size: float, width: float
    ) -> tuple[Legend, float]:
        """The legend and its height. All sizes are in points."""
        columns = _columns_that_fit(labels, width / size)
        # Labels are set afterwards, as matplotlib may hide those that begin with an underscore.
        legend = owner.legend(
            [artist for artist, _ in self._entries],
            ["-"] * len(labels),
            title=self._interval or None,
            fontsize=size,
            title_fontsize=size,
            edgecolor="none",
            framealpha=0.9,
            alignment="left",
            loc=place,
            ncols=columns,
            columnspacing=1.0,
            handlelength=1.7,
            handletextpad=0.5,
            borderaxespad=0.2,
            labelspacing=0.35,
        )
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set(text=label, **AS_TYPED)
        lines = sum(label.count("\n") + 1 for label in labels)
        return legend, (1.45 * (-(-lines // columns) + bool(self._interval)) + 0.6) * size

    @property
    def letters_across(self) -> float:
        return self._size[0] / (0.65 * FontProperties().get_size_in_points())

    @property
    def _size(self) -> tuple[float, float]:
        """In points."""
        width, height = np.array(self.ax.bbox.size) * 72 / self.ax.figure.dpi
        return width, height

    @property
    def _level(self) -> str:
        return percent(self.subject.level or 0)


def _wrapped(text: str, width: int) -> str:
    return text if len(text) <= width else textwrap.fill(text, width, break_long_words=False)


def _columns_that_fit(labels: Sequence[str], ems: float) -> int:
    widths = np.array([_HANDLE + _LETTER * len(label) for label in labels])
    fitting = (
        columns
        for columns in range(len(labels), 1, -1)
        if sum(part.max() for part in np.array_split(widths, columns)) <= ems
    )
    return next(fitting, 1)


def _spread_out(x: np.ndarray, style: Look) -> np.ndarray:
    """A few points along a line, staggered against those of the other lines."""
    targets = x.min() + np.ptp(x) * (np.arange(_MARKS) + 0.5 + 0.8 * style.offset) / _MARKS
    return np.unique([np.abs(x - target).argmin() for target in targets])


def _finite(values: pl.Series) -> np.ndarray:
    array = values.to_numpy()
    return np.where(np.isfinite(array), array, np.nan)
