"""A figure as SVG, whatever matplotlib's global settings are, and without changing them.

Those settings belong to the user, whose other threads may be drawing. So the look is set on the
figure itself, and text is written here, where `savefig` would consult `svg.fonttype`.
"""

# mypy: allow-untyped-calls

import io
import re
import unicodedata
from itertools import count
from typing import Any

from matplotlib.axes import Axes
from matplotlib.backend_bases import FigureCanvasBase
from matplotlib.backends.backend_svg import RendererSVG
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.text import Text

from uplift_frames._report.wording import printable

TEXT_SIZE = 9.5
_INK, _POINTS_PER_INCH = "#1c2329", 72
_FONT, _FALLBACKS = "DejaVu Sans", "Verdana, Arial, sans-serif"
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


class _Renderer(RendererSVG):
    """Leaves text for the browser to set, so that any script is readable."""

    def __init__(self, file: io.StringIO, width: float = 1, height: float = 1) -> None:
        super().__init__(width, height, file, metadata=_NO_METADATA)

    def get_text_width_height_descent(self, s: str, prop: Any, ismath: Any) -> Any:
        """matplotlib's own font lacks most scripts, so others are measured by a stand-in."""
        letters = (
            c if c.isascii() else "W" if unicodedata.east_asian_width(c) in "WF" else "n"
            for c in printable(s)
        )
        return super().get_text_width_height_descent("".join(letters), prop, False)

    def draw_text(
        self,
        gc: Any,
        x: float,
        y: float,
        s: str,
        prop: Any,
        angle: float,
        ismath: Any = False,
        mtext: Any = None,
    ) -> None:
        # The reader's font may be narrower, so the text is held at the point that it aligns by.
        side = mtext.get_horizontalalignment() if mtext else "center" if angle else "left"
        anchor, part = {"left": ("start", 0), "center": ("middle", 0.5), "right": ("end", 1)}[side]
        shift = part * self.get_text_width_height_descent(s, prop, False)[0]
        font = f"{prop.get_weight()} {prop.get_size_in_points():g}px '{_FONT}', {_FALLBACKS}"
        self.writer.element(
            "text",
            printable(s),
            x=f"{shift:.2f}",
            transform=f"translate({x:.2f} {y:.2f}) rotate({-angle:g})",
            style=f"font: {font}; fill: {_INK}; text-anchor: {anchor}",
        )


class _Canvas(FigureCanvasBase):
    def get_renderer(self) -> _Renderer:
        """The one that the layout measures text with."""
        return _Renderer(io.StringIO())


def new_axes(inches: tuple[float, float]) -> Axes:
    """On a figure that pyplot never learns of."""
    figure = Figure(inches, _POINTS_PER_INCH, facecolor="white", layout="constrained")
    _Canvas(figure)
    ax = figure.add_subplot(facecolor="white")
    ax.spines[:].set_color(_INK)
    ax.spines[:].set_linewidth(0.8)
    ax.spines[["top", "right"]].set_visible(False)
    ax.tick_params(
        colors=_INK, labelsize=TEXT_SIZE, direction="out", length=3.5, width=0.8, pad=3.5
    )
    ax.grid(True, color="#E6E6E6", linewidth=0.6, linestyle="-", alpha=1)
    ax.set_axisbelow(True)
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set_fontsize(TEXT_SIZE)
    return ax


def as_svg(figure: Any) -> str:
    for text in figure.findobj(Text):
        text.set(usetex=False, fontfamily=_FONT)
    for line in figure.findobj(Line2D):
        line.set(solid_capstyle="projecting", dash_capstyle="butt")
    for legend in figure.legends:
        legend.set_frame_on(False)
    file = io.StringIO()
    renderer = _Renderer(file, *figure.bbox.size)
    figure.draw(renderer)
    renderer.finalize()
    return _with_steady_ids(file.getvalue())


def _with_steady_ids(svg: str) -> str:
    """matplotlib's are random, and the same numbers should give the same file."""
    numbers, ids = count(), dict[str, int]()
    return re.sub(
        r'(id="|href="#|url\(#)([a-z][0-9a-f]{10})\b',
        lambda found: f"{found[1]}part{ids.setdefault(found[2], next(numbers))}",
        svg,
    )
