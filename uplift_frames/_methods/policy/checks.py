"""The checks for bias in a fixed rule's terms.

Each term compares the arms inside one or more groups: the selected and the rest, or the people
given each arm, and those whom the reference treats. So the groups may differ in their treatment
rates, and a term is null only if one of its own groups fails. Each check runs on all the rows
first, which is all that sound data pays for. Where it fails, it is repeated in each group.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import product
from typing import Any

import numpy as np

from uplift_frames._checks.messages import warn_of
from uplift_frames._checks.ranking import GLANCE, inspect_ranking, lacks_overlap, score_factor
from uplift_frames._checks.treatment_rate import reads_rows, uneven_groups
from uplift_frames._checks.trial import check_trial
from uplift_frames._core.arrays import Flags, Floats
from uplift_frames._core.diagnostics import Diagnostics, Finding, OneArmRanges
from uplift_frames._core.sums import Sums
from uplift_frames._methods.policy.overlap import group_names
from uplift_frames._methods.policy.own_rows import own_rows
from uplift_frames._methods.policy.rates import rates_differ
from uplift_frames._methods.policy.strata import FixedRule, Strata
from uplift_frames._methods.policy.views import View
from uplift_frames._trial.trial import Row, Trial


@dataclass
class _Group:
    """The people to whom a rule, or its reference, gives one arm."""

    rule: FixedRule
    arm: int
    name: str
    strata: Flags
    testable: Flags
    """The segments in which it has both arms. A lack of one has a warning of its own."""
    findings: list[Finding] = field(default_factory=list)

    def holds(self, row: Row) -> Any:
        return self.rule.gives(row) == self.arm

    @property
    def unfaulted(self) -> Flags:
        """The segments in which it is still to be tested."""
        faulted = [each.segment for each in self.findings if each.kind != "costs"]
        return self.testable & ~np.isin(np.arange(len(self.testable)), faulted)

    def add(self, findings: Iterable[Finding], where: Flags | bool = True) -> None:
        """Keep the findings of the first check that it fails in each segment."""
        wanted = self.unfaulted & where
        among = f"among the people {self.name}, " if self.rule.factor else ""
        self.findings += [
            each._replace(evidence=among + each.evidence)
            for each in findings
            if wanted[each.segment]
        ]


class RuleChecks:
    """Runs the checks of one rule, and says which of its terms they leave known."""

    def __init__(
        self, trial: Trial, rule: FixedRule, strata: Strata, views: Sequence[View], *, assigns: bool
    ) -> None:
        self._trial, self._rule, self._strata, self._views = trial, rule, strata, views
        layout, names = strata.layout, group_names(trial, repr(rule.name), assigns)
        self._own = []
        for arm, name in enumerate(names):
            sums = strata.sums(chosen := layout.given == arm)
            both_arms = (sums["rows_t"] > 0) & (sums["rows_c"] > 0)
            self._own.append(_Group(rule, arm, name, chosen, both_arms))
        names, other = group_names(trial, "the reference", assigns), FixedRule("", "reference0")
        self._reference = [
            _Group(other, arm, names[arm], layout.reference == arm, strata.reference_is_known())
            for arm in (layout.arms if layout.reference.any() else ())
        ]
        self._groups = [*self._own, *self._reference]
        rules = len(trial.study.role("rule", "assign") or trial.models) or 1
        self._tests = rules * len(self._groups)
        """A test that every group takes, even in a sound trial, shares its level among them."""

    def run(self) -> tuple[Strata, Flags]:
        """The strata with their diagnostics, and the segments in which `vs_reference` is known."""
        trial = self._trial
        for groups, strata in ((self._own, self._strata), (self._reference, None)):
            found = own_rows(trial, groups[0].rule.factor, strata) if groups else ()
            for group in groups:
                group.findings += found
        # Overlap comes first, since a lack of it would fail each later check under a wrong name.
        for view in self._views:
            self._check_overlap(view)
        self._check_balance()
        for view in self._views:
            self._check_along(view)
        if trial.study.has("strata"):
            self._check_against_strata()
        elif not (trial.design.effects or trial.design.propensity):
            self._check_against_reference()
        if findings := self._to_tell():
            warn_of(trial, findings)
        tally = self._strata.tally.with_diagnostics(self._diagnostics())
        known = np.ones(trial.segments, dtype=bool)
        for group in self._reference:
            known &= ~self._is_void(group, priced=True)
        return replace(self._strata, tally=tally), known

    @property
    def has_overlap(self) -> Flags:
        """The segments in which no warning has told of a lack of overlap."""
        return ~Diagnostics(self._trial.segments, (*self._to_tell(),)).has("no_overlap", "strata")

    def _check_overlap(self, view: View) -> None:
        """A group lacks overlap if it has anyone in a one-armed range of the score that was cut.

        A few sound people may lie in another score's one-armed range by chance, so that takes a
        test.
        """
        is_own = view.cut_by == self._rule.factor
        groups = self._groups if is_own else self._reference if view.cut_by == "reference0" else []
        if view.cut_by is None or not groups or view.diagnostics.whole.all():
            return

        def counts(row: Row) -> dict[str, Any]:
            inside = lacks_overlap(row, score_factor(view.trial, view.name), view.diagnostics)
            return {f"group{n}": inside & group.holds(row) for n, group in enumerate(groups)}

        totals = view.trial.totals(counts)
        for number, group in enumerate(groups):
            inside = totals[f"group{number}"] > 0
            ranges = (
                f for f in view.diagnostics.findings if f.kind == "no_overlap" and inside[f.segment]
            )
            group.findings += view.in_call(ranges)

    @cached_property
    def _rates_differ(self) -> Flags:
        """The segments in which the rule's groups have different treatment rates."""
        trial, found = self._trial, np.zeros(self._trial.segments, dtype=bool)
        for group, arm in product(self._own, self._strata.layout.arms):
            sides, limit = (group.strata, ~group.strata), trial.check_level / trial.tests
            found |= rates_differ(trial, self._strata, sides, arm, limit, ~found)[0]
        return found

    def _trace(
        self,
        findings: Sequence[Finding],
        repeat: Callable[[_Group, Floats], Sequence[Finding]],
        apart: Flags,
        laxer: float,
    ) -> None:
        """Give each group the findings that apply to it, of those in all the rows.

        Groups whose rates lie `apart` make the arms differ overall in anything, so there the
        findings prove nothing, and each group is tested afresh. Elsewhere the bias is real: a
        group must pass at a `laxer` level, and what is traced to no group applies to them all.
        `repeat` tests one group, and divides its level by a number for each segment.
        """
        kinds = {(each.kind, each.segment) for each in findings}
        failed = np.isin(np.arange(len(apart)), [each.segment for each in findings])
        lacking = np.isin(
            np.arange(len(apart)), [f.segment for f in findings if f.kind == "no_overlap"]
        )
        afresh, traced = apart | lacking, set()
        for group in (each for each in self._groups if (failed & each.unfaulted).any()):
            found = repeat(group, np.where(afresh, len(self._groups), 1 / laxer))
            group.add(
                (f for f in found if afresh[f.segment] or (f.kind, f.segment) in kinds), failed
            )
            traced |= {(each.kind, each.segment) for each in found if not each.pooled}
        untraced = [f for f in findings if not (afresh[f.segment] or (f.kind, f.segment) in traced)]
        for group in self._groups:
            wanted = group.unfaulted | ~group.testable
            group.findings += [each for each in untraced if wanted[each.segment]]

    def _check_balance(self) -> None:
        trial = self._trial
        for group in self._groups:
            group.findings += [each for each in trial.findings if each.kind == "strata"]
        if not (findings := [each for each in trial.findings if each.kind != "strata"]):
            return
        apart = self._rates_differ | _has_unscored_controls(trial)

        def repeat(group: _Group, tests: Floats) -> Sequence[Finding]:
            shared = replace(trial, family_sizes=trial.tests * tests)
            return check_trial(shared.only(group.holds, unplaced=~apart))

        self._trace(findings, repeat, apart, laxer=1_000)

    def _check_along(self, view: View) -> None:
        def repeat(group: _Group, tests: Floats) -> Sequence[Finding]:
            shared = replace(view.trial, family_sizes=view.trial.tests * tests[view.outer])
            found = view.in_call(inspect_ranking(shared.only(group.holds), view.name).findings)
            is_cut = view.cut_by is not None and view.cut_by == group.rule.factor
            if is_cut or not self._trial.study.keep_biased:
                return found
            # A group that only reaches into another score's one-armed range has a biased estimate,
            # which biased="keep" can show.
            return [f._replace(kind="rate_varies") if f.kind == "no_overlap" else f for f in found]

        if findings := view.in_call(view.diagnostics.findings):
            self._trace(findings, repeat, self._rates_differ, laxer=100)
        if view.describe is not None and not view.trial.study.has("propensity"):
            self._check_segments(view, view.describe, self._own)
            self._check_segments(view, view.describe, self._reference)

    def _check_against_strata(self) -> None:
        """Test that the treatment rate in each stratum does not also depend on the rule."""
        trial = self._trial
        shared = replace(trial, family_sizes=trial.tests * self._tests)
        for group in self._groups:
            own = shared.only(group.holds) if reads_rows(trial.design) else shared
            sums, segment = self._strata.sums(group.strata), self._strata.segment
            group.add(uneven_groups(own, sums, segment, lambda _: "all"))

    def _check_segments(
        self, view: View, describe: Callable[[int], str], groups: Sequence[_Group]
    ) -> None:
        """Each group pools a `Rule`'s segments, so they must have one treatment rate in it."""
        if not groups:
            return
        parts = replace(view.trial, family_sizes=view.trial.tests * self._tests)
        design, arms = parts.design, len(self._own)
        rows = parts.rows.with_columns({"given": groups[0].rule.gives(Row(parts.rows, design))})
        sums = rows.sum_by_number("given", arms, GLANCE.terms(design), design, parts.segments)
        for group in groups:
            total = Sums(design, partial(lambda arm, term: sums[term][arm::arms], group.arm))
            own = parts.only(group.holds) if reads_rows(design) else parts
            group.add(uneven_groups(own, total, view.outer, describe))

    def _check_against_reference(self) -> None:
        """Test for one treatment rate in the parts into which the two rules split each other."""
        trial, arms = self._trial, self._strata.layout.arms
        pairs = list(product(self._own, self._reference))
        pairs += [(other, own) for own, other in pairs]
        for (group, other), arm in product(pairs, arms):
            limit = trial.check_level / (trial.tests * self._tests * len(self._own) * len(arms))
            sides = (group.strata & other.strata, group.strata & ~other.strata)
            differs, (inside, outside) = rates_differ(
                trial, self._strata, sides, arm, limit, group.unfaulted
            )
            what = "treated" if len(arms) == 1 else f"in arm {trial.arms[arm]!r}"
            group.add(
                Finding(
                    "groups",
                    s,
                    f"{inside[s]:.1%} of those {other.name} are {what}, and {outside[s]:.1%} of "
                    "the others",
                )
                for s in np.flatnonzero(differs).tolist()
            )

    def _to_tell(self) -> list[Finding]:
        """The findings to warn of. Where the rule's groups fail, the reference's are left out."""
        own = [each for group in self._own for each in group.findings]
        told = {each.segment for each in own if each.kind != "costs"}
        others = [f for group in self._reference for f in group.findings if f.segment not in told]
        return list(dict.fromkeys([*own, *others]))

    def _is_void(self, group: _Group, *, priced: bool) -> Flags:
        """The segments in which the group has people, and its terms are null."""
        if not group.findings:
            return np.zeros(self._trial.segments, dtype=bool)
        found = Diagnostics(self._trial.segments, (*group.findings,), self._trial.study.keep_biased)
        void = found.nulled | found.has("no_overlap") | (found.unpriced & priced)
        return void & (self._strata.sums(group.strata)["rows"] > 0)

    def _diagnostics(self) -> Diagnostics:
        """Mark each group whose terms are null as a range without overlap in the strata's tally."""
        ranges, costs = [], []
        for group in self._own:
            rows = self._strata.given[group.arm]
            start = np.zeros(self._trial.segments) if rows.start is None else rows.start.mass
            # The rest enter only the comparisons, which are in money if there is a cost.
            void = self._is_void(group, priced=group.arm == 0)
            ranges += [(s, start[s], rows.end.mass[s]) for s in np.flatnonzero(void)]
            costs += [each for each in group.findings if each.kind == "costs" and group.arm]
        where = (
            OneArmRanges(*map(np.array, zip(*sorted(ranges), strict=True)))
            if ranges
            else OneArmRanges()
        )
        return Diagnostics(self._trial.segments, (*costs,), self._trial.study.keep_biased, where)


def _has_unscored_controls(trial: Trial) -> Flags:
    """In `monitor`, the segments whose rows without an answer are all controls.

    It reads only the selected, and these rows are then the rest: a live rule treats none of them.
    """
    if trial.before_drop is None or not any(each.filters for each in trial.study.inputs):
        return np.zeros(trial.segments, dtype=bool)
    found = replace(trial, rows=trial.before_drop).totals(
        lambda row: {"all": row["unplaced"], "treated": row["unplaced"] * row["t"]}
    )
    only_controls: Flags = (found["all"] > 0) & (found["treated"] == 0)
    return only_controls
