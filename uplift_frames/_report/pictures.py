"""The plots of the page, as images that lie inside it."""

import base64
import io
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import matplotlib.style

from uplift_frames._plots.figure import draw_apart
from uplift_frames._plots.subject import Subject, Tables

_CAPTIONS = {
    "qini": "What is gained by treating down the ranking. The further a curve lies above the "
    "dashed line, the more its model adds to picking people at random.",
    "bins": "A useful model has its largest effects on the left. The whiskers show how unsure "
    "each bar is; among so many, one may clear zero by luck.",
    "profit": "The profit from treating down to each depth. A diamond marks the best one, at "
    "the profit to expect from it.",
}
_INCHES = (4.9, 3.7)
_STYLE = {
    "svg.fonttype": "none",  # the browser sets the text, so any script is readable
    "svg.hashsalt": "uplift_frames",  # the same numbers give the same file
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 11,
    "axes.titleweight": "bold",
}


class Picture(NamedTuple):
    svg_in_base64: str
    title: str
    caption: str


def pictures(tables: Tables, subject: Subject) -> list[tuple[Picture, ...]]:
    """Those of each segment."""
    kinds = [kind for kind in _CAPTIONS if kind in tables]
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        drawn = [list(_drawn(kind, tables, subject)) for kind in kinds]
    return [tuple(each for each in own if each.title) for own in zip(*drawn, strict=True)]


def _drawn(kind: str, tables: Tables, subject: Subject) -> Iterator[Picture]:
    """A panel with no estimate has no title."""
    own = {name: tables[name] for name in (kind, *["cutoff"] * (kind == "profit"))}
    for figure in draw_apart(kind, own, subject, _INCHES):
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
        title = figure.axes[0].get_title()
        yield Picture(base64.b64encode(svg.getvalue()).decode(), title, _CAPTIONS[kind])
