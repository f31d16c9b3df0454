"""Guards for a fixed rule: each of its strata needs every arm, in the same shares."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, over
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands.strata import Strata
from uplift_frames._core.guards.drift import LEVEL
from uplift_frames._core.guards.people import arm_counts
from uplift_frames._core.variance.covariance import influence_products
from uplift_frames._core.variance.intervals import p_value


def _chance(difference: Floats, variance: Floats) -> Floats:
    return p_value(difference, np.sqrt(variance), np.array(np.inf))


def _groups(data: TrialData, rule: str, assigns: bool) -> list[str]:
    """What a rule says of each of its groups."""
    verbs = [f"given {arm!r}" for arm in data.arms] if assigns else ["left out", "selected"]
    return [f"{verb} by {rule}" for verb in verbs]


def require_arms_in_groups(data: TrialData, strata: Strata, assigns: bool, unwarned: Flags) -> None:
    """Refuse a rule whose own people lack an arm. Warn where only its comparisons lack one.

    The warning is given only in the segments that are still `unwarned`.
    """
    layout, findings, answered = strata.layout, data.findings, strata.tally.has_both_arms
    labels = _groups(data, repr(strata.tally.name), assigns)

    def describe(given: int, arm: int) -> Callable[[int], str]:
        group = layout.given == given
        treated, control = (
            strata.sums(strata.in_arm(group, arm))["rows_t"],
            strata.sums(group)["rows_c"],
        )
        which = f" for arm {data.arms[arm]!r}" * assigns
        return lambda s: (
            f"the people {labels[given]} have {arm_counts(treated[s], control[s])}{which}"
        )

    for arm in layout.arms:
        lacking, found = strata.lacks_arm(layout.given == arm, arm), describe(arm, arm)
        findings.refuse(
            answered & lacking,
            lambda s, found=found: f"{found(s)}; an effect needs both arms, so widen the rule",  # type: ignore[misc]
        )
        answered &= ~lacking
    answered &= unwarned
    complete = answered.copy()
    for given, arm in product((0, *layout.arms), layout.arms):
        lacking = strata.lacks_arm(layout.given == given, arm) & (strata.share(arm).value > 0)
        findings.caution(
            "The comparisons that need an effect on other people are null: {}. That is so in a "
            "deployment's log, where the rule's own terms hold if all whom it selects could be "
            "treated. To compare, keep each arm in each group.",
            answered & lacking,
            describe(given, arm),
            kind="gap",
        )
        complete &= ~lacking
    if layout.reference.any():
        findings.caution(
            "vs_reference is null: {}.",
            complete & ~strata.reference_is_known(),
            lambda _: f"the people whom {data.name('reference')} would treat lack an arm",
        )


def warn_of_uneven_arms(
    data: TrialData, strata: Strata, assigns: bool, rules: int, unwarned: Flags
) -> None:
    """Set each group of the rule and reference against the others: has it its share of each arm?

    A group of the rule that lacks an arm has had its own warning, and is left out.
    """
    layout, design = strata.layout, data.design
    if design.propensity or design.effects:
        return
    tested = np.zeros((data.segments, len(layout)), dtype=bool)
    for given in (0, *layout.arms):
        group = layout.given == given
        lacking = np.any([strata.lacks_arm(group, arm) for arm in layout.arms], axis=0)
        tested |= group & ~lacking[:, None]
    labels = _groups(data, repr(strata.tally.name), assigns)
    if layout.reference.any():
        others = _groups(data, "the reference", assigns)
        labels = [f"{label} and {other}" for label, other in product(labels, others)]
    groups = layout.given * (layout.reference.max() + 1) + layout.reference
    tests = list(product(range(len(labels)), layout.arms))
    limit = LEVEL / (len(tests) * data.tests * rules)
    for number, arm in tests:
        sides = (tested & (groups == number), tested & (groups != number))
        differs, shares = _differs(data, strata, sides, arm, limit, unwarned)
        unwarned = unwarned & ~differs
        what = "treated" if len(layout.arms) == 1 else f"in arm {data.arms[arm]!r}"
        data.findings.caution(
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
    data: TrialData,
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
        strata.total("T", strata.in_arm(side, arm)).divided_by(strata.total("N", side))
        for side in sides
    )
    shares, gap = [one.value, other.value], one.minus(other)
    nearest_half = np.clip(0.5, np.minimum(*shares), np.maximum(*shares))
    bernoulli = nearest_half * (1 - nearest_half)
    contrast, variance = [], np.zeros(data.segments)
    for side, sign in zip(sides, (1.0, -1.0), strict=True):
        sums = strata.sums(side)
        each = over(sign, sums["N"])
        variance += bernoulli * sums.products({"T": each, "C": each}, {"T": each, "C": each})
        contrast.append((side, {"N": each * np.sqrt(bernoulli)}))
    differs = unwarned & (_chance(gap.value, variance) < limit)
    if differs.any() and (data.design.clustered or data.design.weighted):
        influences = [gap.influence(), strata.influence(*contrast)]
        variances = np.diagonal(influence_products(data, influences, differs))
        differs &= _chance(gap.value, variances.max(axis=1)) < limit
    return differs, shares
