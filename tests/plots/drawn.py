"""Reads back what is drawn on an Axes."""

import numpy as np


def line(ax, label):
    """The label may go on with an area, in brackets."""
    (found,) = (
        each for each in ax.lines if label in (each.get_label(), each.get_label().split(" (")[0])
    )
    return np.array(found.get_data(), dtype=float)


def entry(ax, start):
    """The points of the one line whose label begins so."""
    (found,) = (each for each in ax.lines if each.get_label().startswith(start))
    return found.get_xydata()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def dots(ax, label):
    """The points of a series, and the two ends of each one's whisker."""
    (found,) = (each for each in ax.containers if each.get_label() == label)
    marks, _, whiskers = found
    return marks.get_xydata(), np.array(whiskers[0].get_segments())


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]
