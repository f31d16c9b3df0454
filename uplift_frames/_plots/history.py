"""What earlier calls drew on an Axes, so that another call can add to it."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.container import BarContainer
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType

from uplift_frames._plots.look import Look


class Entry(NamedTuple):
    """A line of the legend. A `shared` one explains a mark that any series may have."""

    artist: Any
    label: str
    shared: bool


class Reference(NamedTuple):
    """A line that some series are read against, and their colour if it is one series' own."""

    artist: Any
    values: np.ndarray
    colour: ColorType


class Slotted(NamedTuple):
    """Marks that share slots with other series. Each mark's slot begins at its `starts`."""

    artist: Any
    starts: np.ndarray
    sideways: bool


class History(Artist):
    """It is an invisible artist, so that it is cleared, copied and freed with its Axes."""

    def __init__(self) -> None:
        super().__init__()
        self.set(visible=False, in_layout=False)
        self.looks: list[Look] = []
        self.entries: list[Entry] = []
        self.notes: dict[str, None] = {}
        """The lines above the legend's entries."""
        self.references: dict[str, list[Reference]] = {}
        self.slotted: list[Slotted] = []
        self.categories: dict[tuple[Any, int], float] = {}
        """Where each name stands on an axis of names. The number tells equal names apart."""
        self.tests: dict[float, list[tuple[str, str]]] = {}
        """At each heading of a forest plot, the result and the name of each series' test."""
        self.titles: dict[str, None] = {}
        self.title = ""
        """The title that the last call made up, which another call may replace."""
        self.limits: list[tuple[float, float]] = []
        """The range of y that each call needs, without the room for the legend."""
        self.headroom = 0.0

    @classmethod
    def of(cls, ax: Axes) -> "History":
        history = next((each for each in ax.artists if isinstance(each, cls)), None)
        if history is None:
            ax.add_artist(history := cls())
        return history

    def add(self, looks: Sequence[Look]) -> None:
        """Make room for more series, by squeezing the earlier ones to the start of their slots."""
        kept = len(self.looks) / max(len(self.looks) + len(looks), 1)
        for slotted in self.slotted:
            _squeeze(slotted, kept)
        self.looks += looks

    def place(self, names: Sequence[Hashable], at: Iterable[float] | None = None) -> np.ndarray:
        """Each name's position: where it was before, or else `at`, or else the next free one."""
        seen, found = Counter[Hashable](), []
        for name, given in zip(names, [None] * len(names) if at is None else at, strict=True):
            seen[name] += 1
            position = len(self.categories) if given is None else given
            found.append(self.categories.setdefault((name, seen[name]), position))
        return np.array(found, dtype=float)

    @property
    def names(self) -> list[Any]:
        """Those that were placed, in the order of their arrival."""
        return [name for name, _ in self.categories]


def _squeeze(slotted: Slotted, kept: float) -> None:
    artist, starts, axis = slotted.artist, slotted.starts, int(slotted.sideways)
    if isinstance(artist, BarContainer):
        for bar, start in zip(artist, starts, strict=True):
            bar.set(x=start + kept * (bar.get_x() - start), width=kept * bar.get_width())
    elif isinstance(artist, Line2D):
        points = np.array(artist.get_xydata())
        points[:, axis] = starts + kept * (points[:, axis] - starts)
        artist.set_data(*points.T)
    else:
        segments = [path.vertices.copy() for path in artist.get_paths()]
        for segment, start in zip(segments, starts, strict=True):
            segment[:, axis] = start + kept * (segment[:, axis] - start)
        artist.set_segments(segments)
