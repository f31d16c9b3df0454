"""One panel: the marks, axes and words that all kinds of plot share."""

import textwrap
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke
from matplotlib.ticker import FuncFormatter, MaxNLocator

from uplift_frames._plots.history import Entry, History, Reference, Slotted
from uplift_frames._plots.look import AS_TYPED, Look, Neutrals, looks_after, next_colour
from uplift_frames._plots.numbers import percent, percentage_points, plain_number
from uplift_frames._plots.subject import Subject

_MOST_BANDS = 2
"""More bands than this blend into grey, so whiskers at a few points stand in for them."""
_MARKS = 5
RANDOM = "Random targeting"


@dataclass
class Panel:
    ax: Axes
    subject: Subject
    outcome: str
    binary: bool
    labels: list[str]
    colours: Sequence[Any]
    """There is a label and a colour for each series. None takes the next of the Axes' cycle."""

    def __post_init__(self) -> None:
        self.history, self.neutral = History.of(self.ax), Neutrals.of(self.ax)
        colours = [next_colour(self.ax) if each is None else each for each in self.colours]
        self.looks = looks_after(self.history.looks, colours)
        self.history.add(self.looks)
        self.heading = ""

    def series(self, table: pl.DataFrame) -> Iterator[tuple[str, Look, pl.DataFrame]]:
        for rows in table.partition_by("series", maintain_order=True):
            yield self.labels[rows["series"][0]], self.looks[rows["series"][0]], rows

    def name(self, artist: Any, label: str) -> None:
        """Give a series its own entry in the legend."""
        artist.set_label(label)
        self.history.entries.append(Entry(artist, label, shared=False))

    def explain(self, artist: Any, label: str, handle: Any = None) -> None:
        """Say in the legend what a kind of mark means, unless it says so already."""
        if not any(entry.shared and entry.label == label for entry in self.history.entries):
            artist.set_label(label)
            self.history.entries.append(Entry(handle or artist, label, shared=True))

    def note(self, text: str) -> None:
        self.history.notes[text] = None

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
            marker=style.marker if few or style.among > 1 else "",
            markevery=marked.tolist(),
            markersize=4,
            markeredgewidth=1,
        )
        self.name(line, label)
        if "conf_low" not in rows.columns or rows.is_empty():
            return
        low, high = (_finite(rows[name]) for name in ("conf_low", "conf_high"))
        reach = "simultaneous" if self.subject.simultaneous else "pointwise"
        if len(self.looks) <= _MOST_BANDS:
            self.ax.fill_between(xs, low, high, color=style.colour, alpha=0.2, linewidth=0)
        else:
            self.ax.vlines(xs[marked], low[marked], high[marked], color=style.colour, linewidth=1)
        drawn = "Shaded" if len(self.looks) <= _MOST_BANDS else "Whiskers"
        if np.isfinite(low).any():
            self.note(f"{drawn}: {self.level} {reach} confidence band")
        elif rows["conf_low"].count():
            self.note("An unbounded confidence band is not drawn")

    def points(
        self,
        places: np.ndarray,
        rows: pl.DataFrame,
        style: Look,
        room: float | np.ndarray = 0.0,
        *,
        sideways: bool = False,
        **marks: Any,
    ) -> Any:
        """Estimates with whiskers, beside those of other series in slots of the width `room`.

        With `sideways`, the places run down the y axis.
        """
        values, errors, at = (
            _finite(rows["estimate"]),
            self.errors(rows),
            places + style.offset * room,
        )
        usual: dict[str, Any] = {
            "color": style.colour,
            "marker": style.marker,
            "markersize": 5,
            "elinewidth": 1,
        }
        drawn = self.ax.errorbar(
            *((values, at, None, errors) if sideways else (at, values, errors, None)),
            linestyle="none",
            markeredgewidth=1,
            capsize=0,
            **(usual | marks),
        )
        self.keep_in_slots(drawn.get_children(), places, room, sideways=sideways)
        return drawn

    def bars(
        self,
        places: np.ndarray,
        rows: pl.DataFrame,
        style: Look,
        room: np.ndarray,
        *,
        half: int = 0,
        pale: bool = False,
    ) -> Any:
        """Like `points`. A `half` of -1 or 1 takes the left or right half of the series' width."""
        width = room / style.among
        bars = self.ax.bar(
            places + style.offset * room + half * width / 4,
            rows["estimate"].to_numpy(),
            width / 2 if half else width,
            yerr=self.errors(rows),
            facecolor=to_rgba(style.colour, 0.35 if pale else None),
            edgecolor=self.neutral.ink if style.hatch else "none",
            linewidth=0,
            hatch=style.hatch,
            error_kw={"elinewidth": 0.9, "ecolor": self.neutral.ink, "capsize": 0},
        )
        whiskers = bars.errorbar.lines[2] if bars.errorbar else ()
        halo = withStroke(linewidth=2.2, foreground=self.neutral.background, alpha=0.7)
        for each in whiskers:  # so that they show on a bar of any colour
            each.set_path_effects([halo])
        self.keep_in_slots([bars, *whiskers], places, room)
        return bars

    def keep_in_slots(
        self,
        artists: Sequence[Any],
        places: np.ndarray,
        room: float | np.ndarray,
        *,
        sideways: bool = False,
    ) -> None:
        """Let a later call move these marks aside, in their slots around `places`."""
        if np.any(room):
            self.history.slotted += [Slotted(each, places - room / 2, sideways) for each in artists]

    def errors(self, rows: pl.DataFrame) -> np.ndarray | None:
        """The distances from each estimate to its bounds."""
        if "conf_low" not in rows.columns or rows.is_empty():
            return None
        spans = (rows["estimate"] - rows["conf_low"], rows["conf_high"] - rows["estimate"])
        self.note(f"Whiskers: {self.level} confidence interval")
        if any(span.is_infinite().any() for span in spans):
            self.note("An unbounded interval has no whisker")
        return np.array([_finite(span) for span in spans]).clip(min=0)

    def baselines(
        self,
        table: pl.DataFrame,
        label: str,
        ends: Callable[[pl.DataFrame], tuple[Any, Any]],
        dashes: str = "--",
    ) -> None:
        """A dashed line for each series to be read against. `ends` gives its x and y.

        A line is left out if nothing but its origin is known.
        """
        lines = [
            (style, np.array(ends(rows), dtype=float)) for _, style, rows in self.series(table)
        ]
        lines = [(style, xy) for style, xy in lines if np.isfinite(xy[1, 1:]).any()]
        for style, xy in lines:
            is_common = sum(_same(xy, other) for _, other in lines) > 1
            self._baseline(xy, label, self.neutral.muted if is_common else style.colour, dashes)

    def _baseline(self, xy: np.ndarray, label: str, colour: Any, dashes: str) -> None:
        """One that all series share is neutral. Where they differ, each has its series' colour."""
        drawn = self.history.references.setdefault(label, [])
        if any(_same(xy, each.values) for each in drawn):
            return
        stroke: dict[str, Any] = {
            "color": self.neutral.muted,
            "linestyle": dashes,
            "linewidth": 1.1,
        }
        (line,) = self.ax.plot(*xy, marker="", **stroke)
        self.explain(line, label, Line2D([], [], marker="", **stroke))
        drawn.append(Reference(line, xy, colour))
        for each in drawn if len(drawn) > 1 else ():
            each.artist.set_color(each.colour)

    def zero_line(self, label: str = "", *, vertical: bool = False) -> None:
        draw = self.ax.axvline if vertical else self.ax.axhline
        line = draw(0, color=self.neutral.muted, linewidth=0.9, linestyle="-")
        if label:
            self.explain(line, label)

    def shade_unknown(self, known: pl.Series, end: float = 1.0) -> None:
        """The depths past the last of these shares, at which no model has an estimate."""
        if (last := max(known, default=0.0)) < end:
            span = self.ax.axvspan(last, end, color=self.neutral.faint, linewidth=0, zorder=0)
            self.explain(span, "No estimate")

    def ticks(self, axis: Axis, formatter: Callable[..., str] = plain_number) -> None:
        bins = 5 if axis is self.ax.xaxis else 7
        axis.set_major_locator(MaxNLocator(bins, steps=[1, 2, 5, 10]))
        axis.set_major_formatter(FuncFormatter(formatter))

    def axis(self, axis: Axis, text: str, formatter: Callable[..., str] = plain_number) -> None:
        self.ticks(axis, formatter)
        self.label(axis, text)

    def effect_axis(self, axis: Axis, what: str = "", *, relative: bool = False) -> None:
        """For a difference in the mean outcome, or with `relative` a ratio less 1."""
        what = what or f"{self.effect_on.capitalize()} {self.outcome}"
        if relative:
            self.axis(axis, f"{what}, relative to control", percent)
        elif self.outcome in self.subject.ratios:
            self.axis(axis, what)
        elif self.binary:
            self.axis(axis, f"{what}, percentage points", percentage_points)
        else:
            self.axis(axis, f"{what}, per person")

    def share_axis(self, what: str = "Share targeted") -> None:
        self.ax.set_xlim(0, 1)
        self.axis(self.ax.xaxis, f"{what}, {self.best_scores} first", percent)

    def row_axis(self, labels: Sequence[str]) -> None:
        """One row for each label, from the top down."""
        self.ax.set_yticks(range(len(labels)), [_wrapped(t, 32) for t in labels], **AS_TYPED)
        self.ax.set_ylim(len(labels) - 0.4, -0.6)

    def label(self, axis: Axis, text: str) -> None:
        room = self.size[axis is self.ax.yaxis] / (0.54 * float(axis.label.get_fontsize()))
        if self.ax.yaxis_inverted():  # the rows' names will take part of the width
            room *= 0.7
        axis.set_label_text(_wrapped(text, max(int(room), 20)), **AS_TYPED)

    def title(self, text: str) -> None:
        """The figure decides whether it goes above this panel or above all."""
        room = self.size[0] / (0.5 * float(self.ax.title.get_fontsize()))
        self.heading = _wrapped(text, max(int(room), 30))

    @property
    def effect_on(self) -> str:
        """The words before the outcome's name in a label."""
        return "reduction in" if self.subject.lower_is_better else "treatment effect on"

    @property
    def effect(self) -> str:
        """The opening words of a title, which may stand above the panels of several outcomes."""
        if not self.subject.lower_is_better:
            return "Treatment effect"
        outcome = self.outcome if len(self.subject.outcomes) == 1 else "each outcome"
        return f"How much treatment lowers {outcome}"

    def gained(self, *, capital: bool = True) -> str:
        """What treatment brings about, as a count."""
        if self.subject.lower_is_better:
            return f"{'Avoided' if capital else 'avoided'} {self.outcome}"
        return f"{'Incremental' if capital else 'incremental'} {self.outcome}"

    @property
    def average(self) -> str:
        return "Average reduction" if self.subject.lower_is_better else "Average treatment effect"

    @property
    def best_scores(self) -> str:
        return "lowest scores" if self.subject.lower_is_better else "highest scores"

    @property
    def level(self) -> str:
        return percent(self.subject.level or 0)

    @property
    def letters_across(self) -> float:
        return self.size[0] / (0.65 * FontProperties().get_size_in_points())

    @property
    def size(self) -> tuple[float, float]:
        """In points."""
        width, height = np.array(self.ax.bbox.size) * 72 / self.ax.figure.dpi
        return width, height


def _wrapped(text: str, width: int) -> str:
    """A unit goes on a line of its own, where that is enough."""
    if len(text) <= width:
        return text
    what, _, unit = text.rpartition(", ")
    if what and max(len(what) + 1, len(unit)) <= width:
        return f"{what},\n{unit}"
    return textwrap.fill(text, width, break_long_words=False)


def _same(one: np.ndarray, other: np.ndarray) -> bool:
    return one.shape == other.shape and np.allclose(one, other, atol=0, equal_nan=True)


def _spread_out(x: np.ndarray, style: Look) -> np.ndarray:
    """A few points along a line, staggered against those of the other lines."""
    targets = x.min() + np.ptp(x) * (np.arange(_MARKS) + 0.5 + 0.8 * style.offset) / _MARKS
    return np.unique([np.abs(x - target).argmin() for target in targets])


def _finite(values: pl.Series) -> np.ndarray:
    array = values.to_numpy()
    return np.where(np.isfinite(array), array, np.nan)
