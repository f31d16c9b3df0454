"""What the core asks of an engine, and how it reports what it finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.sums import Coefficients, Design, Sums, Term
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError, listed


@dataclass(frozen=True)
class ClusterSums:
    """Sums per cluster and cell, sorted by segment, cluster and cell. Clusters count from 0."""

    segment: Index
    cluster: Index
    cell: Index
    sums: Sums
    terms: Sequence[Term]


@dataclass
class Findings:
    """Gathers what went wrong in which segments, so that each kind of trouble warns once."""

    describe: Callable[[int], str] | None
    """Names a segment. None when the frame is not split."""
    _details: dict[str, dict[str, None]] = field(default_factory=dict)

    def refuse(
        self, where: Flags, explain: Callable[[int], str], segment: Index | None = None
    ) -> None:
        """There is no answer: an error for a whole frame, null and a warning for a segment."""
        if self.describe is None and where.any():
            raise UpliftError(explain(int(where.argmax())) + ".")
        self.caution("Some results are null: {}.", where, explain, segment)

    def caution(
        self,
        template: str,
        where: Flags,
        explain: Callable[[int], str],
        segment: Index | None = None,
    ) -> None:
        """Warn with `template`, whose `{}` lists the places in `where`."""
        for place in np.flatnonzero(where).tolist():
            number = place if segment is None else int(segment[place])
            detail = explain(place)
            if self.describe:
                detail = f"in segment {self.describe(number)}, {detail}"
            self._details.setdefault(template, {})[detail] = None

    def note(self, message: str) -> None:
        self._details[message.replace("{}", "{ }")] = {}

    def messages(self) -> list[str]:
        return [
            template.replace("{}", listed(list(details), most=3, separator="; "))
            for template, details in self._details.items()
        ]


class Evidence(Protocol):
    """A checked trial: its tallies, and the few sums that need another look at the rows."""

    design: Design
    tallies: list[Tally]
    findings: Findings
    outcome: str
    """The outcome column, as messages quote it."""
    entry_limit: int
    """About how many sums per cluster and cell may be asked for."""

    @property
    def clusters(self) -> Floats:
        """The number of clusters in each segment."""

    def cluster_sums(self, tally: Tally, edges: Index, segments: Flags) -> ClusterSums:
        """Sums in the chosen segments, where cell j pools blocks `edges[j]` to `edges[j + 1]`."""

    def cluster_stand_ins(self, tally: Tally, edges: Index, segments: Flags) -> ClusterSums:
        """Those sums, or fewer made-up clusters that have the same sums of products."""

    def products(self, influences: Sequence[tuple[Tally, Coefficients]]) -> Floats:
        """[a, b, segment]: the sum of f^a f^b over rows or clusters, given K for every block."""

    def score_moments(
        self, model: int, names: Sequence[str], *, uncertain: bool
    ) -> tuple[Tally, Floats, Floats]:
        """One block per segment, with d = (score - mean) / range; then that mean and range."""

    def outcome_moments(self) -> tuple[Floats, Floats]:
        """Per segment, the sums of x^2 and x^4, for x = w ipw (raw - its mean) on any one scale."""

    def propensity_extremes(self, bound: float) -> tuple[Floats, Floats]:
        """Per segment, the rows within `bound` of 0 or 1, and the closest distance."""

    def clusters_by_arm(self) -> tuple[Floats, Floats]:
        """Per segment, the clusters that hold a treated row, and a control."""
