"""A validated trial, which every layer above reads, and what a method asks of it."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from uplift_frames._backends.base import Backend, Expr, Named, per_segment
from uplift_frames._core.arrays import Flags, Floats, running_sums
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.diagnostics import Diagnostics, Finding
from uplift_frames._core.sums import PLAIN, Design, Distribution, Term, Z, score_limit_terms
from uplift_frames._core.tally import Tally
from uplift_frames._errors import Warnings
from uplift_frames._study.study import Study
from uplift_frames._trial.segments import Nesting, Segments


@dataclass(frozen=True)
class Needs:
    """What a tally must hold. Smaller needs allow faster paths."""

    variance: bool
    """Standard errors are wanted, so the Gram matrix of the `features` is summed too."""
    features: tuple[str, ...] = Z
    """The sums on which the estimates and their influence rest."""
    counts: tuple[str, ...] = ()
    """Further sums that are only read."""
    paired: bool = False
    """Models are compared row by row."""
    cuts: Callable[[Tally], Sequence[Cuts]] | None = None
    """Where the ranking must stay exact when it is pooled."""
    span: Callable[[Floats], tuple[Floats, Floats]] | None = None
    """Maps segment sizes to the range of shares in which the order matters."""
    located: bool = False
    """Each row's tie group is needed, whatever the design."""
    slices: bool = True
    """Intervals may be given for slices, whose score limits need sums of their own."""
    diagnostic: bool = False
    """The metric itself reports the diagnostics, so they raise no warning."""

    def terms(self, design: Design) -> list[Term]:
        squared: tuple[str, ...] = ()
        if self.variance and not design.clustered:
            squared = self.features
        elif design.weighted or design.propensity or design.ratio:
            squared = ("T", "C", "Dt", "Dc")  # for the treatment rate test, and effective sizes
        counts = (*self.counts, "surprise", "expected") if design.propensity else self.counts
        terms = design.terms((*self.features, *counts), squared)
        if design.weighted and design.propensity:  # for the test of the treatment rate
            terms = sorted({*terms, *design.terms(squared=("Nt", "Nc"))})
        if self.variance and self.slices and design.takes_score_limits:
            return sorted({*terms, *score_limit_terms(design)})
        return terms

    def revisits_rows(self, design: Design) -> bool:
        return self.located or design.clustered or (self.paired and self.variance)


class CheckOptions(NamedTuple):
    enabled: bool = True
    nulls: bool = True
    """Estimates are null where there is no overlap. If false, that only warns."""
    tests: int | None = None
    """How many tests share one significance level, if not this call's own."""
    horizon: int | None = None
    """The level is shared by this many periods, however few of them the frame holds yet."""
    splits: int = 1
    """The level is also shared by this many ways of splitting the same rows."""

    by_group: bool = False
    """The metric checks a rule's groups apart, and so warns of the trial's findings itself."""
    profile: bool = False
    """The profiled columns are tested for balance."""

    @property
    def pools(self) -> bool:
        """Segments are also tested together, unless each must not depend on the others."""
        return self.tests is None and self.horizon is None


REPEATED_CHECKS = CheckOptions(tests=1_000)
"""For a question that is asked an unknown number of times: of groups, or in a tuning loop."""


class Row:
    """Stands for any row, in a formula that a backend then evaluates for all of them.

    `rows` gains a column for each constant that the formula asks for.
    """

    def __init__(self, rows: Backend, design: Design) -> None:
        self.rows, self._design, self._constants = rows, design, 0

    def __getitem__(self, product: str) -> Expr:
        """A factor such as `score0`, or a product such as `w*ipw`, as a float, for one person."""
        term = replace(self._design, has_frequencies=False).simplify(tuple(product.split("*")))
        # Polars would sum a bare constant once, not once for each row.
        values = (
            self.rows.term(term, self._design) if term else ~self.rows.is_null(self.rows.col("t"))
        )
        return self.rows.real(values)

    def arm(self, factor: str) -> Expr:
        """The row's own `arm`, or the one that a rule gives it, as an integer. Control is 0."""
        return self.rows.col(factor)

    def per_segment(self, values: Floats) -> Expr:
        self._constants += 1
        self.rows = self.rows.lookup("segment", {f"constant{self._constants}": values})
        return self.rows.col(f"constant{self._constants}")

    def when(self, condition: Expr, then: Expr, otherwise: Expr) -> Expr:
        return self.rows.when(condition, then, otherwise)

    def log(self, values: Expr) -> Expr:
        return self.rows.log(values)

    def place_among(self, values: Expr, edges: Floats) -> Expr:
        """How many of the rising `edges` lie below each value, as an integer."""
        return self.rows.place_among(values, edges)


Formulas: TypeAlias = Callable[[Row], Mapping[str, Any]]
Stratifier: TypeAlias = tuple[Callable[[Row], Any], int]
"""The number of a row's stratum, as an integer from 0, and how many strata there are."""


@dataclass(frozen=True)
class Trial:
    """The rows of one outcome, with what is known of their design.

    `rows` has `segment`, the scores, `t`, `y`, and those of the other factors that apply.
    """

    study: Study
    rows: Backend
    count: int
    """An upper bound on the number of rows."""
    design: Design
    split: Segments
    """The keys of the segments."""
    warnings: Warnings
    arms: list[str]
    """The label of the control, then of each treated arm, in its one spelling."""
    groups: Segments | None = None
    """With `within` or `fold`, the keys that the column `group` numbers."""
    columns: tuple[str, ...] = ()
    distribution: Distribution = PLAIN
    before_drop: Backend | None = None
    """If rows were dropped: all those whose arm and design are known, with `dropped` marked."""
    before_placing: "Trial | None" = None
    """Like `before_drop`, for rows that lack an inner key; split by `by` alone."""
    findings: tuple[Finding, ...] = ()
    """What the checks have found before any ranking."""
    diagnosed_together: Mapping[str, Diagnostics] | None = None
    """Each model's diagnostics, where a failure has had them all checked beforehand."""
    control: Hashable = None
    """The control's label as the column holds it, where labels were read."""

    unmirrored: "Callable[[], Trial] | None" = None
    """With `lower_is_better`, builds the trial again with its outcome as observed."""
    needs: Needs = Needs(False)
    """What the call's metric asks of each tally."""
    checks: CheckOptions = CheckOptions()  # noqa: RUF009 (immutable)
    family_sizes: Floats | None = None
    """Replaces `tests`, in a trial that was split further for one check."""
    kept_tallies: dict[int, Tally] | None = None
    """Each model's tally so far, where several metrics share the rankings."""

    @cached_property
    def segments(self) -> int:
        return len(self.split)

    @cached_property
    def models(self) -> list[str]:
        return self.study.models

    @property
    def level(self) -> float | None:
        return self.study.level

    @property
    def verdict_level(self) -> float:
        """The level at which a verdict is given: with `arms`, Bonferroni's for them all."""
        assert self.level is not None
        return (
            self.level
            if len(self.study.family) < 2
            else 1 - (1 - self.level) / len(self.study.family)
        )

    @property
    def nesting(self) -> Nesting | None:
        """How the segments lie in those of `by`, where a method has added an inner key."""
        return self.split.nesting

    @cached_property
    def tests(self) -> Floats:
        """For each segment, the number of tests among which a check shares its level."""
        if self.family_sizes is not None:
            return self.family_sizes
        if self.nesting and self.checks.horizon:
            each = self.checks.horizon * self.checks.splits
            return self.nesting.outer_so_far.astype(np.float64) * each
        tests = self.checks.tests or self.segments * self.checks.splits
        return np.full(self.segments, float(tests))

    @cached_property
    def diagnosed(self) -> dict[str, Diagnostics]:
        """What the checks have found so far along each model's ranking."""
        return dict(self.diagnosed_together or {})

    @cached_property
    def diagnostics(self) -> Diagnostics:
        return Diagnostics(self.segments, self.findings, self.study.keep_biased)

    @property
    def check_level(self) -> float:
        """The chance that one family of checks fails in a sound call.

        A false alarm costs the caller their answer, unless the checks are only reported.
        """
        return 0.001 if self.needs.diagnostic else 0.0001

    def only(self, condition: Callable[[Row], Expr], unplaced: Flags | None = None) -> "Trial":
        """The trial of some rows, for a check.

        A row that was dropped for want of a score or a rule's answer belongs to no subset. It
        counts all the same in the segments that `unplaced` flags.
        """
        before_drop = self.before_drop
        if before_drop is not None and not self.design.grouped:  # dropped rows have no ranks
            row = Row(before_drop, self.design)
            counts = row.per_segment(
                np.zeros(self.segments) if unplaced is None else unplaced.astype(np.float64)
            )
            kept = row.when(before_drop.col("unplaced"), counts > 0, condition(row))
            before_drop = row.rows.filter(kept)
        kept = condition(row := Row(self.rows, self.design))
        rows = row.rows.filter(kept).materialize(self._all_columns)
        return replace(self, rows=rows, before_drop=before_drop, findings=())

    @property
    def _all_columns(self) -> list[str]:
        ranks = [f"rank{number}" for number in range(len(self.models))]
        return [*self.columns, *(ranks if self.design.grouped else ())]

    def name(self, role: str) -> str:
        """The column in that role, as messages quote it."""
        return repr(self.study.role(role)[0].label)

    def so_far(self, sums: Floats) -> Floats:
        """Each period's sums with those of earlier periods; a subgroup's with its siblings'."""
        if (nesting := self.nesting) is None:
            return sums
        if not self.study.has("time"):
            return np.bincount(nesting.outer, sums)[nesting.outer].astype(np.float64)
        return running_sums(sums, np.array([0, *(at.stop for at in nesting.siblings)]))

    def names(self, role: str) -> dict[str, str]:
        """All the columns in that role, by the factor that holds each."""
        return {column.key: repr(column.label) for column in self.study.role(role)}

    def totals(
        self, sums: Formulas, ends: Formulas | None = None, *, squared: bool = False
    ) -> dict[str, Floats]:
        """Per segment: `rows` and each of `sums` over people; `low_` and `high_` of each `ends`.

        With `squared`, each person's value, or each cluster's total, is squared before the sum.
        """
        row = Row(self.rows, self.design)
        summed, ranged = sums(row), ends(row) if ends else {}
        summed = {name: row.rows.real(values) for name, values in summed.items()}
        if squared and not self.design.clustered:
            summed = {name: values * values for name, values in summed.items()}
        if self.design.has_frequencies:
            frequency = row.rows.col("frequency")
            summed = {name: values * frequency for name, values in summed.items()}
            summed["people"] = frequency
        if squared and self.design.clustered:
            row.rows = row.rows.aggregate(["segment", "cluster"], sums=summed)
            summed = {name: row.rows.col(name) * row.rows.col(name) for name in summed}
        found = self._by_segment(
            row.rows,
            sums=summed,
            lows={f"low_{name}": values for name, values in ranged.items()},
            highs={f"high_{name}": values for name, values in ranged.items()},
        )
        return found | {"rows": found.get("people", found["rows"])}

    @cached_property
    def clusters(self) -> tuple[Floats, Floats]:
        """Per segment, the number of clusters in all, and in the arm that has fewest."""
        rows = self.rows
        arm = rows.col("arm") if self.study.separate_arms else rows.real(rows.col("t"))
        numbers = range(self.design.effects, len(self.arms))
        arms = {f"arm{number}": arm == number for number in numbers}
        clusters = rows.aggregate(["segment", "cluster"], counts=arms)
        found = self._by_segment(clusters, counts={name: rows.col(name) > 0 for name in arms})
        return found["rows"], np.min([found[name] for name in arms], axis=0)

    def _by_segment(self, rows: Backend, **columns: Named) -> dict[str, Floats]:
        return per_segment(rows.aggregate(["segment"], **columns).collect(), self.segments)
