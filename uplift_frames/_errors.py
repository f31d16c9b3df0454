"""Exceptions, the collection of warnings, and helpers that word messages."""

import inspect
import reprlib
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from difflib import get_close_matches
from typing import Literal, TypeAlias

import numpy as np

from uplift_frames._core.arrays import Flags, Index

_BETWEEN = ("uplift_frames", "functools", "polars.", "pandas.")
"""Modules that may stand between the caller and a warning."""
_ONE_SLIP_IN_FOUR = 0.75
_BRIEF = reprlib.Repr()
_BRIEF.maxlevel, _BRIEF.maxstring, _BRIEF.maxother = 2, 100, 100


class UpliftError(ValueError):
    """The data or the arguments cannot give a right answer. The message names the remedy."""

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


Trouble: TypeAlias = Literal[
    "rate_varies",  # the treatment rate varies with the score, or between pooled groups
    "no_overlap",  # no overlap: a range of a ranking, or a rule's group, lacks an arm
    "propensity",  # sample ratio mismatch
    "covariate",  # the arms differ in what `adjust` subtracts
    "dropped",  # the arms lost different shares of their rows
    "costs",  # the arms differ in a cost that should be known beforehand
    "own_rows",  # a rule is tested on the rows that it was chosen on
    "clusters",  # too few for an interval
    "one_score",  # a model gives everyone the same score
    "no_answer",  # too few rows for some result, which is null
    "other",
]
"""The kind of a warning, by which a report says what it means for the decision."""

BIAS: tuple[Trouble, ...] = (
    "rate_varies",
    "propensity",
    "covariate",
    "dropped",
    "costs",
    "own_rows",
)
"""The kinds of warning that make estimates null because they would be biased."""


class Message(str):
    """A warning's text, which also knows its kind and the segments that it is about."""

    kind: Trouble = "other"
    segments: frozenset[int] = frozenset()
    """Those of `by`. Empty if it is about the whole frame."""

    arm: str | None = None
    """With `arms`, the one that it is about; None if it is about all."""


@dataclass
class _Found:
    kind: Trouble
    details: dict[str, None] = field(default_factory=dict)
    segments: set[int] = field(default_factory=set)


@dataclass
class Warnings:
    """Gathers what went wrong in which segments, so that each kind of problem warns once."""

    describe: Callable[[int], str] | None
    """Names a segment. None when the frame is not split."""
    _found: dict[str, _Found] = field(default_factory=dict)
    _named: set[int] = field(default_factory=set)
    outer: Index | None = None
    """Where an inner key splits the segments of `by` further, the one that each lies in."""

    def refuse(
        self, where: Flags, explain: Callable[[int], str], segment: Index | None = None
    ) -> None:
        """There is no answer: an error for a whole frame, null and a warning for a segment."""
        if not np.count_nonzero(where):
            return
        if self.describe is None:
            raise UpliftError(explain(int(where.argmax())) + ".")
        self.caution("Some results are null: {}.", where, explain, segment, kind="no_answer")

    def caution(
        self,
        template: str,
        where: Flags,
        explain: Callable[[int], str],
        segment: Index | None = None,
        *,
        kind: Trouble = "other",
    ) -> None:
        """Warn with `template`, whose `{}` lists the places in `where`."""
        for place in np.flatnonzero(where).tolist() if np.count_nonzero(where) else ():
            number = place if segment is None else int(segment[place])
            found, detail = self._found.setdefault(template, _Found(kind)), explain(place)
            if self.describe:
                detail = f"in segment {self.describe(number)}, {detail}"
                found.segments.add(number if self.outer is None else int(self.outer[number]))
                self._named.add(number)
            found.details[detail] = None

    def note(self, message: str, *, kind: Trouble = "other") -> None:
        self._found[message.replace("{}", "{ }")] = _Found(kind)

    @contextmanager
    def undone_by(self, error: type[Exception]) -> Iterator[None]:
        """Forget the warnings of an attempt that ends in that error."""
        before = deepcopy(self._found) if self._found else {}
        try:
            yield
        except error:
            self._found.clear()
            self._found.update(before)
            raise

    def branch(self) -> "Warnings":
        """For one of several outcomes. It adds to these warnings, but `names` sees no sibling's."""
        return Warnings(self.describe, self._found, set(self._named), self.outer)

    def names(self, segments: int) -> Flags:
        """For each of that many segments, whether a warning so far is about it."""
        return np.isin(np.arange(segments), list(self._named))

    def messages(self) -> list[str]:
        return [_message(template, found) for template, found in self._found.items()]


def _message(template: str, found: _Found) -> Message:
    message = Message(template.replace("{}", listed(list(found.details), most=3, separator="; ")))
    message.kind, message.segments = found.kind, frozenset(found.segments)
    return message
