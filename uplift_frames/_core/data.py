"""What the core asks of an engine."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.findings import Findings
from uplift_frames._core.flaws import Flaws
from uplift_frames._core.needs import Needs
from uplift_frames._core.nesting import Nesting
from uplift_frames._core.sums import Design, Sums, Term
from uplift_frames._core.tally import Tally
from uplift_frames._core.upgrades import Offers
from uplift_frames._core.variance.influence import Influence
from uplift_frames._core.variance.knots import Knots


class Row(Protocol):
    """Any row, for writing a formula that an engine then works out for all of them."""

    def __getitem__(self, product: str) -> Any:
        """A factor such as `score0`, or a product such as `w*ipw`, as a float, for one person."""

    def arm(self, factor: str) -> Any:
        """The row's own `arm`, or the one that a rule gives it, as an integer. Control is 0."""

    def per_segment(self, values: Floats) -> Any: ...

    def when(self, condition: Any, then: Any, otherwise: Any) -> Any: ...

    def log(self, values: Any) -> Any: ...

    def place_among(self, values: Any, edges: Floats) -> Any:
        """How many of the rising `edges` lie below each value, as an integer."""


Formulas: TypeAlias = Callable[[Row], Mapping[str, Any]]
Stratifier: TypeAlias = tuple[Callable[[Row], Any], int]
"""The number of a row's stratum, as an integer from 0, and how many strata there are."""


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


@dataclass(frozen=True)
class Upgrades:
    """A trial whose rows are the upgrades of `upgrades.py`, ranked by their return on cost."""

    data: "TrialData"
    tally: Tally
    pair_sums: Callable[[Floats, Mapping[str, float]], Floats]
    """From the cells' lowest returns, falling, and a slope for some factors: [cell, cell], the sum
    of z z' over all pairs of one person's upgrades, where z = w (slopes . factors)."""


class RuleSegments(NamedTuple):
    """A trial split further by the segments of a `Rule`."""

    data: "TrialData"
    """Its one model, in `score0`, is the score that the rule reads. `selected` is a factor."""
    outer: Index
    """For each of its segments, the call's own segment. They are in order."""
    sides: Sequence[tuple["TrialData", Sums]]
    """Only those left out, and only the selected, with their sums. Empty without `by`."""


class TrialData(Protocol):
    """A checked trial: the tally of each ranking, and second looks at its rows."""

    design: Design
    findings: Findings
    level: float | None
    segments: int
    nesting: Nesting | None
    """How the segments lie in those of `by`, where a method has added an inner key."""
    tests: Floats
    """For each segment, among how many segments a guard shares its level."""
    models: list[str]
    arms: list[str]
    """The label of the control, then of each treated arm, in its one spelling."""
    entry_limit: int
    """About how many sums per cluster and cell may be asked for."""

    def name(self, role: str) -> str:
        """That role's column, as messages quote it."""

    def names(self, role: str) -> dict[str, str]:
        """All of that role's columns, by the factor that holds each."""

    def ranked(self, model: int) -> Tally:
        """One model's tally. The guards have looked along it, and left their `flaws` on it."""

    def flaws(self, name: str) -> Flaws:
        """Those flaws alone, for a result that reads no ranking of its own."""

    def upgrades(self, offers: Offers, needs: Needs) -> "Upgrades":
        """For a trial of several arms, with a score for each."""

    def rule_segments(self, factor: str, selected: Callable[[Row], Any]) -> RuleSegments | None:
        """Of the `Rule` whose answers that factor holds. None if it has no score or segments."""

    def sums_in_cells(self, tally: Tally, edges: Index, terms: Sequence[Term]) -> Sums:
        """Each cell's own sums, where cell j pools blocks `edges[j]` to `edges[j + 1]`."""

    def clusters_in_cells(self, tally: Tally, edges: Index, spans: Index) -> tuple[Floats, Floats]:
        """How many clusters with treated rows, and with controls, each such cell is the first of
        its span to hold."""

    def totals(
        self, sums: Formulas, ends: Formulas | None = None, *, squared: bool = False
    ) -> dict[str, Floats]:
        """Per segment: `rows` and each of `sums` over people; `low_` and `high_` of each `ends`.

        With `squared`, each person's value, or each cluster's total, is squared before the sum.
        """

    def unranked(
        self,
        factors: Formulas,
        needs: Needs,
        name: str,
        strata: Stratifier | None = None,
        *,
        along: str | None = None,
    ) -> Tally:
        """A block for each segment, or for each of its `strata`. Terms may use further `factors`.

        It carries the flaws of the model that `along` names.
        """

    def traits(
        self, tally: Tally, of_blocks: Mapping[str, Floats], weights: Formulas
    ) -> Iterator[TraitSums]:
        """The `weights` may use the value that a row's block has in `of_blocks`."""

    def in_rows(self, influence: Influence) -> object:
        """f = K . z for every row, in a form that `products` takes."""

    def products(self, influences: Sequence[Any]) -> Floats:
        """[a, b, segment]: the sum of f^a f^b over rows or clusters."""

    def products_between(
        self, estimates: Sequence[Sequence[Any]], sets: Sequence[slice]
    ) -> Iterator[Floats]:
        """For each set of segments, [estimate, s, t]: the sum of f_s f_t over the clusters.

        Each estimate's f is the sum of several from `in_rows`. The sets cover all segments.
        """

    def knot_products(self, knots: Sequence[Knots]) -> Floats:
        """[segment, a, b]: the same sums for every pair of knots, through each model's in turn."""

    @property
    def clusters(self) -> tuple[Floats, Floats]:
        """Per segment, the number of clusters in all, and in the arm that has fewest."""

    def cluster_sums(
        self, tally: Tally, edges: Index, segments: Flags, terms: Sequence[Term] | None = None
    ) -> ClusterSums:
        """Sums in the chosen segments, where cell j pools blocks `edges[j]` to `edges[j + 1]`."""

    def cluster_stand_ins(self, tally: Tally, edges: Index, segments: Flags) -> ClusterSums:
        """Those sums, or fewer made-up clusters that have the same sums of products."""
