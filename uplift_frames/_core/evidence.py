"""What the core asks of an engine, and how it reports what it finds."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeAlias

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.sums import Design, Sums, Term, Z, spend_terms
from uplift_frames._core.survey import Survey
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.influence import Influence
from uplift_frames._errors import UpliftError, listed


@dataclass(frozen=True)
class Needs:
    """What a tally must hold. The less is needed, the faster the path an engine may take."""

    variance: bool
    features: tuple[str, ...] = Z
    """The sums on which the estimates and their influence rest."""
    counts: tuple[str, ...] = ()
    """Further sums that are only read."""
    paired: bool = False
    """Models are set against each other, row by row."""
    cuts: Callable[[Tally], Sequence[Cuts]] | None = None
    """Where the ranking must stay exact when it is pooled."""
    span: Callable[[Floats], tuple[Floats, Floats]] | None = None
    """From each segment's rows, the shares between which alone the order is read, if any."""
    located: bool = False
    """Each row's block is wanted, whatever the design."""
    slices: bool = False
    """Intervals are given for slices, so spend needs sums of its own."""
    diagnostic: bool = False
    """The result itself reports gaps and drift, so they raise no warning."""

    def terms(self, design: Design) -> list[Term]:
        squared: tuple[str, ...] = ()
        if self.variance and not design.clustered:
            squared = self.features
        elif design.weighted or design.propensity:
            squared = ("T", "C")  # for the drift test
        counts = (*self.counts, *["surprise"] * design.propensity)
        terms = design.terms((*self.features, *counts), squared)
        if self.variance and self.slices and design.takes_score_limits:
            return sorted({*terms, *spend_terms(design)})
        return terms

    def revisits_rows(self, design: Design) -> bool:
        return self.located or design.clustered or (self.paired and self.variance)


class Row(Protocol):
    """Any row, for writing a formula that an engine then works out for all of them."""

    def __getitem__(self, product: str) -> Any:
        """A factor such as `score0`, or a product such as `w*ipw`, as a float, for one person."""

    def arm(self, factor: str) -> Any:
        """The row's own `arm`, or the one that a rule gives it, as an integer. Control is 0."""

    def per_segment(self, values: Floats) -> Any: ...

    def when(self, condition: Any, then: Any, otherwise: Any) -> Any: ...


Formulas: TypeAlias = Callable[[Row], Mapping[str, Any]]
CellOf: TypeAlias = tuple[Callable[[Row], Any], int]
"""The number of a row's cell, as an integer from 0, and how many cells there are."""


@dataclass(frozen=True)
class ClusterSums:
    """Sums per cluster and cell, sorted by segment, cluster and cell. Clusters count from 0."""

    segment: Index
    cluster: Index
    cell: Index
    sums: Sums
    terms: Sequence[Term]


@dataclass(frozen=True)
class TraitSums:
    """For each weight and segment, the sums of 1, x and x^2 over the rows that have a value.

    x is a profiled column less its `centre`, or the flag of one of its categories.
    """

    column: str
    label: str | None
    holds: str
    """Numbers, flags or categories."""
    known: Mapping[str, Floats]
    sums: Mapping[str, Floats]
    squares: Mapping[str, Floats]
    centre: Floats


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
    """A checked trial: the tally of each ranking, and second looks at its rows."""

    design: Design
    findings: Findings
    level: float | None
    segments: int
    models: list[str]
    arms: list[str]
    """The label of the control, then of each treated arm, in its one spelling."""
    entry_limit: int
    """About how many sums per cluster and cell may be asked for."""

    def name(self, role: str) -> str:
        """That role's column, as messages quote it."""

    def names(self, role: str) -> dict[str, str]:
        """All of that role's columns, by the factor that holds each."""

    def ranked(self, model: int) -> Tally: ...

    def survey(self, name: str) -> Survey:
        """That model's gaps and drift, of which it warns. It ranks if nothing else has."""

    def against_control(self, arm: int) -> "Evidence":
        """The trial of one treated arm, numbered from 1, and the control."""

    def sums_in_cells(self, tally: Tally, edges: Index, terms: Sequence[Term]) -> Sums:
        """Each cell's own sums, where cell j pools blocks `edges[j]` to `edges[j + 1]`."""

    def clusters_in_cells(self, tally: Tally, edges: Index, spans: Index) -> tuple[Floats, Floats]:
        """How many clusters with treated rows, and with controls, each such cell is the first of
        its span to hold."""

    def totals(self, sums: Formulas, ends: Formulas | None = None) -> dict[str, Floats]:
        """Per segment: `rows` and each of `sums` over people; `low_` and `high_` of each `ends`."""

    def unranked(
        self, factors: Formulas, needs: Needs, name: str, cells: CellOf | None = None
    ) -> Tally:
        """A block for each segment, or for each of its `cells`. Terms may use further `factors`."""

    def traits(
        self, tally: Tally, of_blocks: Mapping[str, Floats], weights: Formulas
    ) -> Iterator[TraitSums]:
        """The `weights` may use the value that a row's block has in `of_blocks`."""

    def in_rows(self, influence: Influence) -> object:
        """f = K . z for every row, in a form that `products` takes."""

    def products(self, influences: Sequence[Any]) -> Floats:
        """[a, b, segment]: the sum of f^a f^b over rows or clusters."""

    @property
    def clusters(self) -> tuple[Floats, Floats]:
        """Per segment, the number of clusters in all, and in the arm that has fewest."""

    def cluster_sums(self, tally: Tally, edges: Index, segments: Flags) -> ClusterSums:
        """Sums in the chosen segments, where cell j pools blocks `edges[j]` to `edges[j + 1]`."""

    def cluster_stand_ins(self, tally: Tally, edges: Index, segments: Flags) -> ClusterSums:
        """Those sums, or fewer made-up clusters that have the same sums of products."""

    def rows_by_segment(self) -> Iterator[dict[str, Floats]]:
        """The factors themselves, for a result that cannot be had from sums."""

    def accumulate(
        self, key: Floats, columns: dict[str, Floats]
    ) -> tuple[Floats, dict[str, Floats]]:
        """The distinct keys, highest first, and each column's running sum through them."""
