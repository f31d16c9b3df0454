"""The exception and the warning of this package, and how messages count and list things."""

import inspect
import reprlib
import warnings
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

_BETWEEN = ("uplift_frames", "functools", "polars.", "pandas.")
"""Modules that may stand between the caller and a warning."""
_ONE_SLIP_IN_FOUR = 0.75
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 2, 100, 100


class UpliftError(ValueError):
    """The data or the arguments cannot give a right answer. The message names the way out."""

    __module__ = "uplift_frames"


class TooLittleError(UpliftError):
    """The rows are sound, but an arm is missing from them, or there are none."""


class UpliftWarning(UserWarning):
    """The answer was computed, but part of it is null or should not be taken at face value."""

    __module__ = "uplift_frames"


def warn(messages: Iterable[str]) -> None:
    """Raise each message as a warning that points at the caller's line."""
    for message in messages:
        frame, depth = inspect.currentframe(), 1
        while frame and frame.f_globals.get("__name__", "").startswith(_BETWEEN):
            frame, depth = frame.f_back, depth + 1
        warnings.warn(message, UpliftWarning, stacklevel=depth)


def counted(number: float, noun: str) -> str:
    return f"{number:,.12g} {noun}{'' if number == 1 else 's'}"


def shown(value: object) -> str:
    """A user's value for a message: its repr, cut short if it is a long text, list or array."""
    return _BRIEF.repr(value)


def listed(items: Sequence[str], most: int = 8, separator: str = ", ") -> str:
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return separator.join(items[:most]) + rest


def nearest(name: object, known: Iterable[object]) -> str:
    """A sentence that suggests a known name which is misspelt or cut short here, or nothing."""
    folded = {str(candidate).strip().casefold(): candidate for candidate in known}
    typed = str(name).strip().casefold()
    longer = [candidate for candidate in folded if candidate.startswith(f"{typed}_")]
    match = get_close_matches(typed, folded, n=1, cutoff=_ONE_SLIP_IN_FOUR) or longer
    return f" Did you mean {folded[match[0]]!r}?" if len(match) == 1 else ""
