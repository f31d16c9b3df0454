"""Colours and markers: those of each series, and the neutral ones that suit the background."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb, to_rgba
from matplotlib.typing import ColorType

_DASHES = ("-", "-.", ":")
_MARKERS = ("o", "s", "^", "v", "P", "X", "*", "p")
_HATCHES = ("", "///", "...")
_LUMINANCE = np.array([0.299, 0.587, 0.114])

AS_TYPED: dict[str, Any] = {"parse_math": False, "usetex": False}
"""Otherwise `$100 - $200` would be set as mathematics."""


class Look(NamedTuple):
    """How one series is drawn. It is the `number`-th of the `among` series on its Axes."""

    colour: ColorType
    dashes: str
    marker: str
    hatch: str
    number: int
    among: int

    @property
    def offset(self) -> float:
        """Its place beside the others, in a slot from -0.5 to 0.5."""
        return (self.number + 0.5) / self.among - 0.5


def looks_after(earlier: Sequence[Look], colours: Sequence[ColorType]) -> list[Look]:
    """A look for each colour. One that is in use already gets other dashes and hatching."""
    looks, among = list(earlier), len(earlier) + len(colours)
    for number, colour in enumerate(colours, len(earlier)):
        turn = sum(to_rgba(each.colour) == to_rgba(colour) for each in looks) % len(_DASHES)
        marker = _MARKERS[number % len(_MARKERS)]
        looks.append(Look(colour, _DASHES[turn], marker, _HATCHES[turn], number, among))
    return looks[len(earlier) :]


def next_colour(ax: Axes) -> ColorType:
    """Advance the Axes' own colour cycle, which matplotlib exposes only by drawing a line."""
    (probe,) = ax.plot([], [])
    probe.remove()
    return probe.get_color()


class Neutrals(NamedTuple):
    """Shades from the background of an Axes to the black or white that shows on it."""

    background: str
    faint: str
    muted: str
    ink: str

    @classmethod
    def of(cls, ax: Axes) -> "Neutrals":
        # What lies behind a transparent figure is unknown, but the style's text is legible on it.
        background = 1 - np.array(to_rgb(ax.xaxis.label.get_color()))
        for patch in (ax.figure.patch, ax.patch):
            *colour, alpha = to_rgba(patch.get_facecolor())
            background += alpha * (np.array(colour) - background)
        is_dark = background @ _LUMINANCE < 0.5
        shares = (0, 0.16 if is_dark else 0.07, 0.67, 1)
        mixes = (background + share * (float(is_dark) - background) for share in shares)
        return cls(*(to_hex(tuple(mix.clip(0, 1))) for mix in mixes))
