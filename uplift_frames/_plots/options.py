"""The options that `plot` shares with `DataFrame.plot`, and their validation."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uplift_frames._errors import UpliftError, counted, listed, nearest, shown
from uplift_frames._plots.series import Series
from uplift_frames._study import arguments as valid
from uplift_frames._trial.segments import as_text

_MOST_INCHES = 200


@dataclass(frozen=True)
class Appearance:
    color: Any = None
    label: Any = None
    title: Any = None
    figsize: Any = None
    legend: Any = True

    def check(self) -> None:
        """Refuse what is wrong whatever the data holds, before the data is read."""
        from matplotlib.colors import is_color_like

        if self.color is not None and not is_color_like(self.color):
            for colour in _values("color", self.color):
                if not is_color_like(colour):
                    raise UpliftError(
                        f"color= holds {shown(colour)}, which is not a matplotlib colour. Pass a "
                        "colour such as 'red', 'C1' or '#0072B2', or a list or dict of colours."
                    )
        if self.label is not None:
            for label in _values("label", self.label):
                if label is None or valid.as_list(label) != [label]:
                    raise UpliftError(f"label= takes text for each series, not {shown(label)}.")
        if self.title is not None and not all(
            isinstance(title, str) for title in valid.several("title", self.title)
        ):
            raise UpliftError(
                f"title= takes text, or a list with a text for each panel; not {shown(self.title)}."
            )
        if not isinstance(self.legend, bool | np.bool_):
            raise UpliftError(f"legend= is True or False, not {shown(self.legend)}.")
        self.inches()

    def inches(self) -> tuple[float, float] | None:
        if self.figsize is None:
            return None
        sides = [valid.number("Each side in figsize", side) for side in valid.as_list(self.figsize)]
        if len(sides) != 2 or not all(0 < side <= _MOST_INCHES for side in sides):
            raise UpliftError(
                f"figsize= is a width and a height in inches, above 0 and at most {_MOST_INCHES}, "
                f"such as (8, 5); not {shown(self.figsize)}."
            )
        return sides[0], sides[1]

    def colours(self, series: Sequence[Series]) -> list[Any]:
        """One for each series; None takes the next of the Axes' cycle. A short list repeats."""
        from matplotlib.colors import is_color_like

        if isinstance(self.color, Mapping):
            given = _by_key("color", self.color, series)
            return [given.get(each.key) for each in series]
        is_one = self.color is None or is_color_like(self.color)
        colours = [self.color] if is_one else valid.as_list(self.color)
        return [colours[number % len(colours)] for number in range(len(series))]

    def labels(self, series: Sequence[Series]) -> list[str]:
        """One for each series. A single text goes before the names of several."""
        if self.label is None:
            return [each.name for each in series]
        if isinstance(self.label, Mapping):
            given = _by_key("label", self.label, series)
            return [f"{given[s.key]}{s.detail}" if s.key in given else s.name for s in series]
        labels = [str(label) for label in valid.as_list(self.label)]
        if len(labels) == len(series):
            return labels
        if isinstance(self.label, str) or valid.as_list(self.label)[0] is self.label:
            return [f"{self.label}: {each.name}" for each in series]
        raise UpliftError(
            f"label= has {counted(len(labels), 'label')}, and the plot draws {len(series)} series: "
            f"{listed([repr(each.name) for each in series])}. Give one label for each, or a dict."
        )

    def panel_titles(self, panels: int) -> list[str] | None:
        """None unless the call gave each panel a title."""
        if self.title is None or (isinstance(self.title, str) and panels > 1):
            return None
        if len(titles := valid.as_list(self.title)) != panels:
            raise UpliftError(
                f"title= has {counted(len(titles), 'title')}, and the plot has "
                f"{counted(panels, 'panel')}. Give one for each, or one text for the whole figure."
            )
        return titles


def _values(option: str, given: object) -> list[Any]:
    return valid.several(option, given.values() if isinstance(given, Mapping) else given)


def _by_key(option: str, given: Mapping[Any, Any], series: Sequence[Series]) -> dict[str, Any]:
    keys = list(dict.fromkeys(each.key for each in series))
    for key in given:
        if as_text(key) not in keys:
            raise UpliftError(
                f"{option}= names {shown(key)}, which the plot does not draw. It draws "
                f"{listed([repr(each) for each in keys])}.{nearest(key, keys)}"
            )
    return {as_text(key): value for key, value in given.items()}
