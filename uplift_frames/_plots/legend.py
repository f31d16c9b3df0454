"""The legend of a panel, with the entries of every call that drew on it."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.legend import Legend

from uplift_frames._plots.history import Entry
from uplift_frames._plots.look import AS_TYPED
from uplift_frames._plots.panel import Panel

_HANDLE, _LETTER, _WIDE_LETTER = 3.2, 0.55, 0.62
"""Widths in a legend, in units of its font size."""
_MOST_HEADROOM = 0.6


def along_the_top(panel: Panel) -> None:
    """It also notes the share of the panel's height to keep clear for it."""
    own = [entry.artist for entry in panel.history.entries]
    users = [
        Entry(artist, label, shared=False)
        for artist, label in zip(*panel.ax.get_legend_handles_labels(), strict=True)
        if not any(artist is each for each in own) and not _is_shared(panel, label)
    ]
    if entries := users + panel.history.entries:
        size, (width, height) = FontProperties(size="small").get_size_in_points(), panel.size
        legend, needed = _legend(panel, panel.ax, "upper left", entries, size, width)
        legend.set_in_layout(False)
        panel.history.headroom = float(min(needed / height, _MOST_HEADROOM))


def beneath(panel: Panel, size: float) -> None:
    """Lengthen the figure to hold it, so that no number or length of names hides the data."""
    figure: Any = panel.ax.figure
    width, height = figure.get_size_inches() * 72
    _, needed = _legend(panel, figure, "outside lower left", panel.history.entries, size, width)
    figure.set_size_inches(width / 72, (height + needed) / 72)


def _is_shared(panel: Panel, label: str) -> bool:
    return any(entry.shared and entry.label == label for entry in panel.history.entries)


def _legend(
    panel: Panel, owner: Any, place: str, entries: Sequence[Entry], size: float, width: float
) -> tuple[Legend, float]:
    """The legend and its height. All sizes are in points."""
    entries = sorted(entries, key=lambda entry: entry.shared)
    letters = max(int((width / size - _HANDLE) / _WIDE_LETTER), 20)
    labels = [_wrapped(entry.label, letters) for entry in entries]
    notes = "\n".join(_wrapped(note, letters + 5) for note in panel.history.notes)
    columns = _columns_that_fit(labels, width / size)
    # Labels are set afterwards, as matplotlib may hide those that begin with an underscore.
    legend = owner.legend(
        [entry.artist for entry in entries],
        ["-"] * len(labels),
        title=notes or None,
        fontsize=size,
        title_fontsize=size,
        frameon=True,
        shadow=False,
        facecolor=panel.neutral.background,
        edgecolor="none",
        framealpha=0.9,
        alignment="left",
        loc=place,
        ncols=columns,
        numpoints=1,
        markerscale=1,
        columnspacing=1.0,
        handlelength=1.7,
        handleheight=0.7,
        handletextpad=0.5,
        borderpad=0.4,
        borderaxespad=0.2,
        labelspacing=0.35,
    )
    legend.get_title().set(color=panel.neutral.ink, multialignment="left", **AS_TYPED)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, color=panel.neutral.ink, **AS_TYPED)
    heights = np.array([label.count("\n") + 1 for label in labels])
    lines = max(part.sum() for part in np.array_split(heights, columns)) + len(notes.splitlines())
    return legend, (1.45 * lines + 0.6) * size


def _wrapped(text: str, letters: int) -> str:
    return "\n".join(textwrap.fill(line, letters) for line in text.splitlines())


def _columns_that_fit(labels: Sequence[str], ems: float) -> int:
    widths = np.array([_HANDLE + _LETTER * max(map(len, label.split("\n"))) for label in labels])
    fitting = (
        columns
        for columns in range(len(labels), 1, -1)
        if sum(part.max() for part in np.array_split(widths, columns)) <= ems
    )
    return next(fitting, 1)
