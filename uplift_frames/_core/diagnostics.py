"""What the checks found: bias, and ranges of a ranking that have no overlap."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index

_SLACK = 1e-9
"""Two rankings of the same rows add their weights in different orders."""


class Finding(NamedTuple):
    """One failed check, in one segment. `_checks/messages.py` lists the kinds."""

    kind: str
    segment: int
    evidence: str
    pooled: bool = False
    """The segment failed only together with the others."""


def findings_in(
    kind: str, where: Flags, evidence: Callable[[int], str], *, pooled: bool = False
) -> tuple[Finding, ...]:
    return tuple(Finding(kind, s, evidence(s), pooled) for s in np.flatnonzero(where).tolist())


class OneArmRanges(NamedTuple):
    """Ranges of a ranking that hold only one arm, and so have no overlap.

    Range i runs from `start[i]` to `end[i]`, in weight from the top of `segment[i]`.
    """

    segment: Index = np.arange(0)
    start: Floats = np.zeros(0)
    end: Floats = np.zeros(0)
    highest: Floats = np.zeros(0)
    lowest: Floats = np.zeros(0)
    """The scores at the range's two ends, where the tally has scores."""

    def turns(self) -> Iterator[OneArmRanges]:
        """All segments' first ranges, then their second ranges, and so on."""
        turn = np.arange(len(self.segment)) - np.searchsorted(self.segment, self.segment)
        for number in range(turn.max(initial=-1) + 1):
            yield OneArmRanges(*(each[turn == number] if len(each) else each for each in self))  # type: ignore[arg-type]

    def spread(self, values: Floats, segments: int, otherwise: float) -> Floats:
        """One value for each segment, from those of one turn's ranges."""
        found = np.full(segments, otherwise)
        found[self.segment] = values
        return found


@dataclass(frozen=True)
class Diagnostics:
    """The checks' results for one tally. They decide which of its estimates are null."""

    segments: int
    findings: tuple[Finding, ...] = ()
    keep: bool = False
    """Biased estimates are returned all the same, as `biased="keep"` asks."""
    one_arm_ranges: OneArmRanges = field(default_factory=OneArmRanges)
    sound_depth: Floats | None = None
    """Per segment, the weight above the first one-arm range's rows. None if there is none."""

    def plus(self, findings: Iterable[Finding]) -> Diagnostics:
        return replace(self, findings=(*self.findings, *findings))

    def evidence(self, *kinds: str) -> dict[int, str]:
        """By segment, that of the first finding of these kinds."""
        return {f.segment: f.evidence for f in reversed(self.findings) if f.kind in kinds}

    def has(self, *kinds: str) -> Flags:
        return self._segments_of(each for each in self.findings if each.kind in kinds)

    @cached_property
    def biased(self) -> Flags:
        """The segments whose arms are not comparable."""
        return self._segments_of(f for f in self.findings if f.kind not in ("no_overlap", "costs"))

    @cached_property
    def nulled(self) -> Flags:
        """The segments in which no estimate that compares the arms is given."""
        return self.has("strata") if self.keep else self.biased

    @cached_property
    def unpriced(self) -> Flags:
        """The segments in which no amount of money is given."""
        return self.has() if self.keep else self.has("costs")

    @property
    def whole(self) -> Flags:
        """The segments that have no one-arm range."""
        return ~np.bincount(self.one_arm_ranges.segment, minlength=self.segments).astype(bool)

    def clear(self, segment: Index, end: Floats, start: Floats | float = 0.0) -> Flags:
        """Which slices, given in weight from the top of their segments, meet no one-arm range."""
        clear = np.ones(len(segment), dtype=bool)
        for ranges in self.one_arm_ranges.turns():
            top, bottom = (
                ranges.spread(at, self.segments, np.inf) for at in (ranges.start, ranges.end)
            )
            clear &= (end <= top[segment] * (1 + _SLACK)) | (
                start >= bottom[segment] * (1 - _SLACK)
            )
        return clear

    def _segments_of(self, findings: Iterable[Finding]) -> Flags:
        found = np.zeros(self.segments, dtype=bool)
        found[[each.segment for each in findings]] = True
        return found
