"""What a look along one ranking found: the stretches that lack an arm, and a drifting share."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.cuts import Cuts

_SLACK = 1e-9
"""Two rankings of the same rows add their weights in different orders."""


@dataclass(frozen=True)
class Flaws:
    """Gap i runs from `start[i]` to `end[i]`, in weight from the top of `segment[i]`."""

    drifts: Flags
    segment: Index = field(default_factory=lambda: np.arange(0))
    start: Floats = field(default_factory=lambda: np.zeros(0))
    end: Floats = field(default_factory=lambda: np.zeros(0))
    sound_depth: Floats | None = None
    """Per segment, the weight above the first row of any gap's run. None without gaps."""

    @property
    def whole(self) -> Flags:
        """The segments that have no gap."""
        return ~np.bincount(self.segment, minlength=len(self.drifts)).astype(bool)

    def clear(self, segment: Index, end: Floats, start: Floats | float = 0.0) -> Flags:
        """Which stretches, in weight from the top of their segments, need nobody in a gap."""
        clear = np.ones(len(segment), dtype=bool)
        turn = np.arange(len(self.segment)) - np.searchsorted(self.segment, self.segment)
        for nth in (turn == number for number in range(turn.max(initial=-1) + 1)):
            top, bottom = np.full((2, len(self.drifts)), np.inf)
            top[self.segment[nth]], bottom[self.segment[nth]] = self.start[nth], self.end[nth]
            clear &= (end <= top[segment] * (1 + _SLACK)) | (
                start >= bottom[segment] * (1 - _SLACK)
            )
        return clear

    def above(self, cuts: Cuts) -> Flags:
        """Which cuts stop short of every gap. An arm's own top is a share of all its rows."""
        if cuts.axis in ("Nt", "Nc"):
            return self.whole.take(cuts.segment)
        return self.clear(cuts.segment, cuts.mass if cuts.axis == "N" else cuts.sums["N"])
