"""What the guards found in one ranking: gaps, and segments whose effects are biased."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index

_SLACK = 1e-9
"""Two rankings of the same rows add their weights in different orders."""


@dataclass(frozen=True)
class Flaws:
    """Gap i runs from `start[i]` to `end[i]`, in weight from the top of `segment[i]`."""

    biased: Flags
    """Per segment: the arms are not comparable, so numbers are shown but no verdict is given."""
    segment: Index = field(default_factory=lambda: np.arange(0))
    start: Floats = field(default_factory=lambda: np.zeros(0))
    end: Floats = field(default_factory=lambda: np.zeros(0))
    sound_depth: Floats | None = None
    """Per segment, the weight above the first row of any gap's run. None without gaps."""
    explained: Flags | bool = False
    """Per segment: a warning has named why the arms differ, so no later guard need guess."""
    reasons: Mapping[int, str] = field(default_factory=dict)
    """By segment, what the test that made it `biased` saw."""

    def with_bias(self, where: Flags, reason: Callable[[int], str]) -> "Flaws":
        reasons = {s: reason(s) for s in np.flatnonzero(where).tolist()}
        return replace(self, biased=self.biased | where, reasons=reasons | dict(self.reasons))

    @property
    def whole(self) -> Flags:
        """The segments that have no gap."""
        return ~np.bincount(self.segment, minlength=len(self.biased)).astype(bool)

    def clear(self, segment: Index, end: Floats, start: Floats | float = 0.0) -> Flags:
        """Which slices, given in weight from the top of their segments, meet no gap."""
        clear = np.ones(len(segment), dtype=bool)
        # All segments' first gaps are tried at once, then their second gaps, and so on.
        turn = np.arange(len(self.segment)) - np.searchsorted(self.segment, self.segment)
        for nth in (turn == number for number in range(turn.max(initial=-1) + 1)):
            top, bottom = np.full((2, len(self.biased)), np.inf)
            top[self.segment[nth]], bottom[self.segment[nth]] = self.start[nth], self.end[nth]
            above, below = (
                end <= top[segment] * (1 + _SLACK),
                start >= bottom[segment] * (1 - _SLACK),
            )
            clear &= above | below
        return clear
