"""Checks of a fixed rule: each of its strata needs every arm, in the same shares.

A `Rule`, unlike a yes/no column, is also checked along its score in each of its own segments,
and for treatment rates that differ between them.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from uplift_frames._backends.base import Expr
from uplift_frames._checks.ranking import GLANCE, diagnostics_along
from uplift_frames._checks.treatment_rate import LEVEL, uneven_groups
from uplift_frames._core.arrays import Flags, Floats, Index, safe_divide, sum_by
from uplift_frames._core.intervals import p_value
from uplift_frames._core.sums import PLAIN, Sums
from uplift_frames._core.tally import Diagnostics
from uplift_frames._inference.covariance import influence_gram
from uplift_frames._methods.policy.strata import Strata
from uplift_frames._ranking.rank import arm_counts
from uplift_frames._rules.forms import Targeting
from uplift_frames._rules.sentences import segment_name
from uplift_frames._study.columns import InputColumn
from uplift_frames._trial.rules import ranking_columns
from uplift_frames._trial.segments import Segments
from uplift_frames._trial.trial import Needs, Row, Trial

_SIDES = ("those left out", "the selected")


class RuleSegments(NamedTuple):
    """A trial split further by the segments of a `Rule`."""

    trial: Trial
    """Its one model, in `score0`, is the score that the rule reads. `selected` is a factor."""
    outer: Index
    """For each of its segments, the call's own segment. They are in order."""
    sides: Sequence[tuple[Trial, Sums]]
    """Only those left out, and only the selected, with their sums. Empty without `by`."""


def _chance(difference: Floats, variance: Floats) -> Floats:
    return p_value(difference, np.sqrt(variance), np.array(np.inf))


def _groups(trial: Trial, rule: str, assigns: bool) -> list[str]:
    verbs = [f"given {arm!r}" for arm in trial.arms] if assigns else ["left out", "selected"]
    return [f"{verb} by {rule}" for verb in verbs]


def require_arms_in_groups(trial: Trial, strata: Strata, assigns: bool, unwarned: Flags) -> None:
    """Refuse a rule whose own people lack an arm. Warn where only its comparisons lack one.

    The warning is given only in the segments that are still `unwarned`.
    """
    layout, warnings, answered = strata.layout, trial.warnings, strata.tally.has_both_arms
    labels = _groups(trial, repr(strata.tally.name), assigns)

    def describe(given: int, arm: int) -> Callable[[int], str]:
        group = layout.given == given
        treated, control = (
            strata.sums(strata.in_arm(group, arm))["rows_t"],
            strata.sums(group)["rows_c"],
        )
        which = f" for arm {trial.arms[arm]!r}" if assigns else ""
        return lambda s: (
            f"the people {labels[given]} have {arm_counts(treated[s], control[s])}{which}"
        )

    for arm in layout.arms:
        lacking, found = strata.lacks_arm(layout.given == arm, arm), describe(arm, arm)
        warnings.refuse(
            answered & lacking,
            lambda s, found=found: f"{found(s)}; an effect needs both arms, so widen the rule",  # type: ignore[misc]
        )
        answered &= ~lacking
    answered &= unwarned
    complete = answered.copy()
    for given, arm in product((0, *layout.arms), layout.arms):
        lacking = strata.lacks_arm(layout.given == given, arm) & (strata.share(arm).value > 0)
        warnings.caution(
            "The comparisons that need an effect on other people are null: {}. That is so in a "
            "deployment's log, where the rule's own terms hold if all whom it selects could be "
            "treated. To compare, keep each arm in each group.",
            answered & lacking,
            describe(given, arm),
            kind="gap",
        )
        complete &= ~lacking
    if layout.reference.any():
        warnings.caution(
            "vs_reference is null: {}.",
            complete & ~strata.reference_is_known(),
            lambda _: f"the people whom {trial.name('reference')} would treat lack an arm",
        )


def warn_of_uneven_arms(
    trial: Trial, strata: Strata, assigns: bool, rules: int, unwarned: Flags
) -> None:
    """Test whether each group of the rule and reference has the others' share of each arm.

    A group of the rule that lacks an arm has had its own warning, and is left out.
    """
    layout, design = strata.layout, trial.design
    if design.propensity or design.effects:
        return
    tested = np.zeros((trial.segments, len(layout)), dtype=bool)
    for given in (0, *layout.arms):
        group = layout.given == given
        lacking = np.any([strata.lacks_arm(group, arm) for arm in layout.arms], axis=0)
        tested |= group & ~lacking[:, None]
    labels = _groups(trial, repr(strata.tally.name), assigns)
    if layout.reference.any():
        others = _groups(trial, "the reference", assigns)
        labels = [f"{label} and {other}" for label, other in product(labels, others)]
    groups = layout.given * (layout.reference.max() + 1) + layout.reference
    tests = list(product(range(len(labels)), layout.arms))
    limit = LEVEL / (len(tests) * trial.tests * rules)
    for number, arm in tests:
        sides = (tested & (groups == number), tested & (groups != number))
        differs, shares = _differs(trial, strata, sides, arm, limit, unwarned)
        unwarned = unwarned & ~differs
        what = "treated" if len(layout.arms) == 1 else f"in arm {trial.arms[arm]!r}"
        trial.warnings.caution(
            "The treated share differs between the groups of a rule: {}. An effect that pools "
            "unequal holdouts is biased; pass propensity= with each row's chance of treatment.",
            differs,
            lambda s, label=labels[number], shares=shares, what=what: (  # type: ignore[misc]
                f"{shares[0][s]:.1%} of the people {label} are {what}, and "
                f"{shares[1][s]:.1%} of the others"
            ),
            kind="drift",
        )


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


def depth_of(trial: Trial, score: str, flag: str) -> Floats:
    """In each segment, the weight down to the lowest score among the rows with that flag."""
    lowest = trial.totals(
        lambda _: {}, lambda row: {"score": row.when(row[flag] == 1, row[score], np.inf)}
    )["low_score"]
    return trial.totals(
        lambda row: {"depth": row.when(row[score] >= row.per_segment(lowest), row["w"], 0.0)}
    )["depth"]


def check_rule(
    trial: Trial,
    factor: str,
    gives: Callable[[Row], Any],
    selected: Floats,
    diagnostics: Diagnostics,
) -> tuple[Diagnostics, Flags]:
    """Check along the score of the `Rule` whose answers are in `factor`, if it has one.

    Args:
        gives: Each row's answer from the rule being judged, of which that may be the reference.
        selected: The weight that it selects in each segment.
        diagnostics: Those of its strata, selected first. So far they all have overlap.

    Returns:
        The updated diagnostics, and where the reference's people have overlap.
    """
    parts = None if trial.design.effects else rule_segments(trial, factor, gives)
    if parts is None:
        return diagnostics, np.ones(trial.segments, dtype=bool)

    def in_any(flags: Flags) -> Flags:
        return sum_by(parts.outer, flags.astype(float), trial.segments) > 0

    def meets_gap(flag: str) -> Flags:
        if found.whole.all():
            return ~found.whole
        return ~found.clear(np.arange(len(parts.outer)), depth_of(parts.trial, "score0", flag))

    found = diagnostics_along(parts.trial, parts.trial.models[0])
    has_gap, selected_in_gap = in_any(~found.whole), meets_gap("selected")
    # In a log, the left out of every segment lack an arm, though only some fail the check.
    warned = (found.biased | has_gap[parts.outer], found.biased | selected_in_gap)
    biased = in_any(found.biased | _uneven(parts, warned))
    diagnostics = diagnostics.with_bias(
        biased, lambda _: "it differs along the rule's score or segments"
    )

    # Among strata, overlap fails either in the selected, or in all that come after them.
    gaps = np.flatnonzero(has_gap)
    start, end = (selected * ~in_any(selected_in_gap))[gaps], np.full(len(gaps), np.inf)
    in_gap = selected_in_gap | (bool(trial.names("reference")) and meets_gap("reference0"))
    return replace(diagnostics, segment=gaps, start=start, end=end), ~in_any(in_gap)


def _uneven(parts: RuleSegments, warned: tuple[Flags, Flags]) -> Flags:
    """Which of the rule's segments differ from the others in their treated share.

    The left out and the selected are tested apart. In a deployment's log only the selected are
    ever treated, so whole segments rightly differ by how many they select.
    """
    uneven, alone = np.zeros(len(parts.outer), dtype=bool), -1 - np.arange(len(parts.outer))
    for (trial, total), skipped, people in zip(parts.sides, warned, _SIDES, strict=False):
        # A segment that has had its warning is compared only with itself.
        pools = np.unique(np.where(skipped, alone, parts.outer), return_inverse=True)[1]
        uneven |= uneven_groups(trial, total, pools, lambda _, people=people: people)  # type: ignore[misc]
    return uneven


def along_rule(
    trial: Trial, column: InputColumn, form: Targeting, selected: Expr
) -> tuple[Trial, Index]:
    """The trial split by the rule's segments, scored by `score0`; and each one's outer segment."""
    score, part = ranking_columns(column.key)
    rows = trial.rows.with_columns({"selected": selected, "score0": trial.rows.col(score)})
    rows = rows.with_kinds({"score0": "real"})
    name = str(form.scores[0] if len(form.scores) == 1 else column.name)
    name += " less its cut" if form.within and form.has_share else ""
    others = (each for each in trial.study.inputs if each.role != "score")
    study = replace(trial.study, inputs=(InputColumn("score", 0, name), *others))
    trial = replace(
        trial,
        study=study,
        rows=rows,
        columns=(*dict.fromkeys([*trial.columns, "selected", "score0"]),),
    )
    if not form.by:
        return trial, np.arange(trial.segments)

    keys = ["segment", part]
    pairs = rows.aggregate(keys).collect().select(keys).sort(keys)
    rows = rows.join(pairs.with_row_index("pair"), keys)
    rows = rows.with_columns({"segment": rows.col("pair")}).materialize(trial.columns)
    outer, own = (pairs[key].cast(pl.Int64).to_numpy() for key in keys)

    def describe(number: int) -> str:
        split = [trial.split.describe(int(outer[number]))] if trial.split.inputs else []
        return ", ".join([*split, segment_name(form, form.selections[own[number]])])

    explained = np.broadcast_to(
        trial.diagnostics.explained if trial.diagnostics else False, trial.segments
    )
    parts = replace(
        trial,
        rows=rows,
        split=Segments([column], pairs),
        warnings=trial.warnings.of_parts(describe, outer),
        distribution=PLAIN,
        diagnostics=Diagnostics(np.zeros(len(outer), dtype=bool), explained=explained[outer]),
    )
    return parts, outer


def sums_by_side(trial: Trial, needs: Needs) -> list[Sums]:
    """Each segment's sums over those left out, and over the selected."""
    design = trial.design
    sums = trial.rows.sum_by_number("selected", 2, needs.terms(design), design, trial.segments)
    return [Sums(design, lambda term, n=n: sums[term][n::2]) for n in (0, 1)]  # type: ignore[misc]


def rule_segments(trial: Trial, factor: str, selected: Callable[[Row], Any]) -> RuleSegments | None:
    """Split the trial by the `Rule` whose answers that factor holds, unless it reads nothing."""
    rules = [column for column in trial.study.inputs if column.rule is not None]
    column = next((column for column in rules if column.key == factor), None)
    if (
        column is None
        or not isinstance(form := column.rule, Targeting)
        or not (form.by or form.scores)
    ):
        return None
    parts, outer = along_rule(trial, column, form, selected(Row(trial.rows, trial.design)))
    # All the call's rules share one level, and so do the tests along and between.
    tests = (trial.tests * np.bincount(outer, minlength=trial.segments))[outer]
    parts, sides = replace(parts, family_sizes=tests * len(rules) * (3 if form.by else 1)), []
    for side, sums in enumerate(sums_by_side(parts, GLANCE) if form.by else ()):
        rows = parts.rows.filter(parts.rows.col("selected") == side)
        sides.append((replace(parts, rows=rows), sums))
    return RuleSegments(parts, outer, sides)
