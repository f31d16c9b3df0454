"""The checks for bias in a fixed rule's terms.

The rule's groups are the selected and the rest, or the people given each arm. No term pools two
groups except `vs_reference`, so their treatment rates may differ. A check therefore runs on all
the rows first, and where it fails, it is repeated in each group to see which are at fault.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from uplift_frames._checks.messages import warn_of
from uplift_frames._checks.ranking import GLANCE, in_gaps, inspect_ranking, score_factor
from uplift_frames._checks.treatment_rate import uneven_groups
from uplift_frames._checks.trial import check_trial
from uplift_frames._core.arrays import Flags, Floats, Index, safe_divide, sum_by
from uplift_frames._core.diagnostics import Diagnostics, Finding, Gaps
from uplift_frames._core.intervals import p_value
from uplift_frames._core.sums import PLAIN, Sums
from uplift_frames._inference.covariance import influence_gram
from uplift_frames._methods.policy.overlap import group_names
from uplift_frames._methods.policy.own_rows import own_rows
from uplift_frames._methods.policy.strata import FixedRule, Strata
from uplift_frames._rules.forms import Targeting
from uplift_frames._rules.sentences import segment_name
from uplift_frames._study.columns import InputColumn
from uplift_frames._trial.rules import ranking_columns
from uplift_frames._trial.segments import Segments
from uplift_frames._trial.trial import Row, Trial


class _View(NamedTuple):
    """The trial as one score ranks it, perhaps split further by the segments of a `Rule`."""

    trial: Trial
    name: str
    outer: Index
    """For each of its segments, the call's own segment."""
    describe: Callable[[int], str] | None = None
    """Names a rule's segment."""
    is_cut: bool = True
    """The rule or its reference cuts this score, so whole groups lie on one side of a gap."""

    def in_call(self, findings: Iterable[Finding], among: str = "") -> list[Finding]:
        """The findings under the call's own segments."""

        def moved(each: Finding) -> Finding:
            part = f"in the rule's segment {self.describe(each.segment)}, " if self.describe else ""
            segment = int(self.outer[each.segment])
            return each._replace(segment=segment, evidence=f"{part}{among}{each.evidence}")

        return list(map(moved, findings))


class RuleChecks:
    """Runs the checks of one rule, and says which of its terms they leave known."""

    def __init__(
        self, trial: Trial, rule: FixedRule, strata: Strata, *, assigns: bool, rules: int
    ) -> None:
        self._trial, self._rule, self._strata = trial, rule, strata
        self._names = group_names(trial, repr(rule.name), assigns)
        self._given, self._assigns = strata.layout.given, assigns
        self._limit = trial.check_level / (trial.tests * rules)
        self._found: dict[int, list[Finding]] = {group: [] for group in (0, *strata.layout.arms)}
        self._notes: list[Finding] = []
        """Findings that belong to no group: gaps, and whatever biases `vs_reference` alone."""
        self._reference_in_gap = np.zeros(trial.segments, dtype=bool)

    def run(self) -> tuple[Strata, Flags]:
        """The strata with their diagnostics, and the segments in which `vs_reference` is known."""
        trial = self._trial
        for group in self._found.values():
            group += own_rows(trial, self._rule.factor, self._strata)
        if not trial.design.effects and trial.checks.enabled:
            self._check_balance()
            for view in _views(trial, self._rule):
                self._check_along(view)
            if self._strata.layout.reference.any() and not trial.design.propensity:
                self._check_reference()
        self._notes += own_rows(trial, "reference0", None)
        by_group = {
            g: Diagnostics(trial.segments, (*f,), trial.study.keep_biased)
            for g, f in self._found.items()
        }
        if findings := [*self._notes, *(f for each in self._found.values() for f in each)]:
            warn_of(trial, list(dict.fromkeys(findings)))
        tally = self._strata.tally.with_diagnostics(self._diagnostics(by_group))
        return replace(self._strata, tally=tally), self._reference_is_known(by_group)

    def _has_both_arms(self, group: int) -> Flags:
        """A group that lacks an arm has no effect to bias, and has a warning of its own."""
        sums = self._strata.sums(self._given == group)
        return (sums["rows_t"] > 0) & (sums["rows_c"] > 0)

    def _in_group(self, trial: Trial, group: int) -> Trial:
        return trial.only(lambda row: self._rule.gives(row) == group)

    def _add(self, group: int, findings: Iterable[Finding], where: Flags | None = None) -> None:
        """A group keeps its first finding in each segment."""
        wanted = self._has_both_arms(group) & (True if where is None else where)
        wanted[[each.segment for each in self._found[group] if each.kind != "costs"]] = False
        self._found[group] += [each for each in findings if wanted[each.segment]]

    def _check_balance(self) -> None:
        """Groups with different treatment rates make the arms differ in any covariate overall."""
        trial, strata = self._trial, self._strata
        if not trial.findings:
            return
        apart = np.zeros(trial.segments, dtype=bool)
        for group, arm in product(self._found, strata.layout.arms):
            sides = (self._given == group, self._given != group)
            apart |= _differs(trial, strata, sides, arm, self._limit, ~apart)[0]
        apart &= ~trial.diagnostics.has("strata")
        for group in self._found:
            self._found[group] += [each for each in trial.findings if not apart[each.segment]]
            if (apart & self._has_both_arms(group)).any():
                self._add(group, check_trial(self._in_group(trial, group)), apart)

    def _check_along(self, view: _View) -> None:
        found = inspect_ranking(view.trial, view.name)
        if view.is_cut and not found.whole.all() and not self._notes:
            self._place_gaps(view, found)
        failed = np.isin(np.arange(self._trial.segments), view.outer[found.biased | ~found.whole])
        for group, name in zip(self._found, self._names, strict=True):
            among = f"among the people {name}, " if self._rule.factor else ""
            if (failed & self._has_both_arms(group)).any():
                again = inspect_ranking(self._in_group(view.trial, group), view.name)
                self._add(group, view.in_call(again.findings, among), failed)
        if view.describe is not None:
            self._check_segments(view, view.describe)

    def _place_gaps(self, view: _View, found: Diagnostics) -> None:
        """Find which groups have people inside the gaps, and whether the reference has."""
        gaps, score = (
            view.in_call(f for f in found.findings if f.kind == "gap"),
            score_factor(view.trial, view.name),
        )

        def counts(row: Row) -> dict[str, Any]:
            inside = in_gaps(row, score, found)
            people = {f"group{g}": self._rule.gives(row) == g for g in self._found}
            if self._trial.names("reference"):
                people["reference"] = row.arm("reference0") > 0
            return {name: inside & each for name, each in people.items()}

        totals = {
            n: sum_by(view.outer, v, self._trial.segments) > 0
            for n, v in view.trial.totals(counts).items()
        }
        self._notes += gaps
        self._reference_in_gap |= totals.get("reference", False)
        for group, own in self._found.items():
            own += [each for each in gaps if totals[f"group{group}"][each.segment]]

    def _check_segments(self, view: _View, describe: Callable[[int], str]) -> None:
        """Each group pools the rule's segments, so they must have one treatment rate in it."""
        parts, design = view.trial, view.trial.design
        groups = len(self._found)
        rows = parts.rows.with_columns({"given": self._rule.gives(Row(parts.rows, design))})
        sums = rows.sum_by_number("given", groups, GLANCE.terms(design), design, parts.segments)
        for group, name in zip(self._found, self._names, strict=True):
            total = Sums(design, lambda term, g=group: sums[term][g::groups])  # type: ignore[misc]
            found = uneven_groups(self._in_group(parts, group), total, view.outer, describe)
            self._add(
                group,
                [f._replace(evidence=f"among the people {name}, {f.evidence}") for f in found],
            )

    def _check_reference(self) -> None:
        """Inside a group, the reference must not change the rate. Between groups, it pools them."""
        layout, strata = self._strata.layout, self._strata
        others = group_names(self._trial, "the reference", self._assigns)
        complete = np.array([self._has_both_arms(group) for group in self._found]).T[:, self._given]
        reached = [
            strata.sums((self._given == g) & (layout.reference > 0))["rows"] > 0
            for g in self._found
        ]
        spans = np.sum(reached, axis=0) > 1
        for group, name in zip(self._found, self._names, strict=True):
            inside = self._given == group
            self._notes += self._compare(complete & inside, complete & ~inside, name, spans)
            for arm in layout.arms:
                treats = layout.reference == arm
                who = f"{name} and {others[arm]}"
                self._add(
                    group,
                    self._compare(inside & treats, inside & ~treats, who, ~np.zeros_like(spans)),
                )
            spans[[each.segment for each in self._notes if each.kind == "groups"]] = False

    def _compare(self, one: Flags, other: Flags, who: str, where: Flags) -> Iterator[Finding]:
        arms = self._strata.layout.arms
        limit = self._limit / (len(self._found) ** 2 * len(arms))
        for arm in arms:
            differs, (own, rest) = _differs(
                self._trial, self._strata, (one, other), arm, limit, where
            )
            what = "treated" if len(arms) == 1 else f"in arm {self._trial.arms[arm]!r}"
            for s in np.flatnonzero(differs).tolist():
                evidence = (
                    f"{own[s]:.1%} of the people {who} are {what}, and {rest[s]:.1%} of the others"
                )
                yield Finding("groups", s, evidence)
            where = where & ~differs

    def _diagnostics(self, by_group: Mapping[int, Diagnostics]) -> Diagnostics:
        """A group whose terms are null is a gap in the tally of the strata."""
        gaps, costs = [], []
        for group, rows in self._strata.given.items():  # in the order of the tally
            found = by_group[group]
            # The cost of the rest enters only the terms that are about them.
            void = found.nulled | found.has("gap") | (found.unpriced & (group == 0))
            start = np.zeros(len(void)) if rows.start is None else rows.start.mass
            gaps += [
                (s, start[s], rows.end.mass[s])
                for s in np.flatnonzero(void & (rows.sums["rows"] > 0))
            ]
            costs += [each for each in found.findings if each.kind == "costs" and group]
        where = Gaps(*map(np.array, zip(*sorted(gaps), strict=True))) if gaps else Gaps()
        return Diagnostics(self._trial.segments, (*costs,), self._trial.study.keep_biased, where)

    def _reference_is_known(self, by_group: Mapping[int, Diagnostics]) -> Flags:
        notes = Diagnostics(self._trial.segments, (*self._notes,), self._trial.study.keep_biased)
        known = ~notes.nulled & ~self._reference_in_gap
        placed = set(self._notes)
        for group, found in by_group.items():
            treats = self._strata.sums((self._given == group) & (self._strata.layout.reference > 0))
            others = Diagnostics(
                found.segments, tuple(f for f in found.findings if f not in placed)
            )
            known &= (treats["rows"] == 0) | ~(found.nulled | found.unpriced | others.has("gap"))
        return known

    @property
    def without_gaps(self) -> Flags:
        """The segments in which no warning has told of a lack of overlap."""
        found = (*self._notes, *(each for group in self._found.values() for each in group))
        return ~Diagnostics(self._trial.segments, found).has("gap", "strata")


def _views(trial: Trial, rule: FixedRule) -> Iterator[_View]:
    """Along the scores that the rule and its reference read, and then along any that were given."""
    same = np.arange(trial.segments)
    if rule.threshold is not None:
        yield _View(trial, rule.name, same)
    rules = [column for column in trial.study.inputs if column.rule is not None]
    read: set[Hashable] = set()
    for column in (each for each in rules if each.key in (rule.factor, "reference0")):
        if isinstance(form := column.rule, Targeting) and (form.by or form.scores):
            read.update(() if form.by or form.within else form.scores)
            yield _along_rule(trial, column, form, len(rules))
    if not trial.study.ranks:
        scored = replace(trial, study=replace(trial.study, ranks=True, separate_arms=False))
        for column in (each for each in trial.study.role("score") if each.label not in read):
            yield _View(scored, str(column.name), same, is_cut=False)


def _along_rule(trial: Trial, column: InputColumn, form: Targeting, rules: int) -> _View:
    score, part = ranking_columns(column.key)
    name = str(form.scores[0] if len(form.scores) == 1 else column.name)
    name += " less its cut" if form.within and form.has_share else ""
    others = (each for each in trial.study.inputs if each.role != "score")
    own = InputColumn("score", 0, name, stored_as=score)
    study = replace(trial.study, inputs=(own, *others), ranks=True)
    parts = replace(
        trial,
        study=study,
        rows=trial.rows.with_kinds({score: "real"}),
        findings=(),
        before_drop=None,
    )
    if not form.by:
        return _View(
            replace(parts, family_sizes=trial.tests * rules), name, np.arange(trial.segments)
        )
    keys = ["segment", part]
    pairs = parts.rows.aggregate(keys).collect().select(keys).sort(keys)
    rows = parts.rows.join(pairs.with_row_index("pair"), keys)
    rows = rows.with_columns({"segment": rows.col("pair")}).materialize(trial.columns)
    outer, number = (pairs[key].cast(pl.Int64).to_numpy() for key in keys)
    # All the call's rules share one level, and so do the tests along and between segments.
    tests = (trial.tests * np.bincount(outer, minlength=trial.segments))[outer] * rules * 3
    parts = replace(
        parts, rows=rows, split=Segments([column], pairs), distribution=PLAIN, family_sizes=tests
    )
    return _View(parts, name, outer, lambda s: segment_name(form, form.selections[number[s]]))


def _differs(
    trial: Trial,
    strata: Strata,
    sides: Sequence[Flags],
    arm: int,
    limit: Floats,
    unwarned: Flags,
) -> tuple[Flags, list[Floats]]:
    """Per segment: whether the arm's share differs between two sets of strata, and both shares.

    The test takes the larger of the variance seen and the one that chance alone would give.
    The latter takes the largest p (1 - p) between the two shares, which keeps a small group's
    test from rejecting too often.
    """
    one, other = (
        strata.total("T", strata.in_arm(side, arm)) / strata.total("N", side) for side in sides
    )
    shares, gap = [one.value, other.value], one - other
    nearest_half = np.clip(0.5, np.minimum(*shares), np.maximum(*shares))
    bernoulli = nearest_half * (1 - nearest_half)
    contrast, variance = [], np.zeros(trial.segments)
    for side, sign in zip(sides, (1.0, -1.0), strict=True):
        sums = strata.sums(side)
        each = safe_divide(sign, sums["N"])
        variance += bernoulli * sums.products({"T": each, "C": each}, {"T": each, "C": each})
        contrast.append((side, {"N": each * np.sqrt(bernoulli)}))
    differs = unwarned & (_chance(gap.value, variance) < limit)
    if differs.any() and (trial.design.clustered or trial.design.weighted):
        influences = [gap.influence(), strata.influence(*contrast)]
        variances = np.diagonal(influence_gram(trial, influences, differs))
        differs &= _chance(gap.value, variances.max(axis=1)) < limit
    return differs, shares


def _chance(difference: Floats, variance: Floats) -> Floats:
    return p_value(difference, np.sqrt(variance), np.array(np.inf))
