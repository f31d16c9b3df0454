"""Signs that the arms differ in what should be alike: their costs, or their shares of a rule."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, over
from uplift_frames._core.data import Row, TrialData
from uplift_frames._core.estimands.gains import mean_gradient
from uplift_frames._core.estimands.strata import Strata
from uplift_frames._core.guards.drift import DRIFT_P_VALUE
from uplift_frames._core.guards.misc import arm_counts
from uplift_frames._core.needs import Needs
from uplift_frames._core.variance.covariance import influence_products
from uplift_frames._core.variance.influence import Influence, scaled
from uplift_frames._core.variance.intervals import p_value

_COST_P_VALUE = 1e-6
_ROUNDING = 1e-9


def warn_of_uneven_costs(data: TrialData) -> None:
    if not data.design.effects:
        for factor, column in data.names("cost").items():
            _warn_of_uneven_cost(data, factor, column)


def _warn_of_uneven_cost(data: TrialData, factor: str, column: str) -> None:
    """A cost that is known before the treatment has the same mean in both arms.

    One test for the call, of the segments' differences added up. A small arm that happens to lack
    dear people shows a low variance too, so the variance is at least that of the arms pooled.
    """

    def factors(row: Row) -> dict[str, Any]:
        """d is 1 / sqrt(e (1 - e)), where the chances e are known."""
        own = 1.0 / row["ipw"]
        d = (own * (1.0 - own)) ** -0.5 if data.design.propensity else own
        return {"cost0": row[factor], "d": d}

    needs = Needs(True, ("T", "C", "cost_t", "cost_c", "dN", "dcost"))
    tally = data.unranked(factors, needs, column)
    total, usable, segment = tally.total, tally.has_both_arms, np.arange(tally.segments)
    means = over(total["cost_t"], total["T"]), over(total["cost_c"], total["C"])
    weight = over(total["Nt"] * total["Nc"], total["N"])
    treated, control = (float(weight @ each / weight.sum()) for each in means)
    if not abs(treated - control) > _ROUNDING * treated:
        return
    seen = mean_gradient(total, "cost_t", "T") | scaled(mean_gradient(total, "cost_c", "C"), -1.0)
    mean = over(total["cost_t"] + total["cost_c"], total["T"] + total["C"])
    size = total["N"] if data.design.propensity else np.sqrt(total["Nt"] * total["Nc"])
    pooled = {"dcost": over(1.0, size), "dN": over(-mean, size)}
    influences = [Influence(tally, segment, each) for each in (seen, pooled)]
    variances = np.diagonal(influence_products(data, influences, usable)).max(axis=1)
    errors = weight / weight.sum() * np.sqrt(variances.clip(min=0))
    # A cluster may lie in several segments, whose errors then add up at worst.
    error = errors.sum() if data.design.clustered else np.linalg.norm(errors)
    if _chance(np.array(treated - control), np.array(error**2)) < _COST_P_VALUE:
        data.findings.note(
            f"Column {column} (cost) averages {treated:.4g} for the treated and {control:.4g} for "
            "the controls, which is beyond chance. cost= is what treating a person would cost, "
            "known beforehand in both arms; pass money spent because of what happened as "
            "incurred=. If this cost was known beforehand, the arms hold different people, as in a "
            "deployment's log."
        )


def _chance(difference: Floats, variance: Floats) -> Floats:
    return p_value(difference, np.sqrt(variance), np.array(np.inf))


def _groups(data: TrialData, rule: str, assigns: bool) -> list[str]:
    """What a rule says of each of its groups."""
    verbs = [f"given {arm!r}" for arm in data.arms] if assigns else ["left out", "selected"]
    return [f"{verb} by {rule}" for verb in verbs]


def require_arms_in_groups(data: TrialData, strata: Strata, assigns: bool, untold: Flags) -> None:
    """The rule's own terms need each arm among those given it; the comparisons need more."""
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
    answered &= untold
    complete = answered.copy()
    for given, arm in product((0, *layout.arms), layout.arms):
        lacking = strata.lacks_arm(layout.given == given, arm) & (strata.share(arm).value > 0)
        findings.caution(
            "The comparisons that need an effect on other people are null: {}. That is so in a "
            "deployment's log, where the rule's own terms hold if all whom it selects could be "
            "treated. To compare, keep each arm in each group.",
            answered & lacking,
            describe(given, arm),
        )
        complete &= ~lacking
    if layout.reference.any():
        findings.caution(
            "vs_reference is null: {}.",
            complete & ~strata.reference_is_known(),
            lambda _: f"the people whom {data.name('reference')} would treat lack an arm",
        )


def warn_of_uneven_arms(
    data: TrialData, strata: Strata, assigns: bool, rules: int, untold: Flags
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
    groups = np.arange(len(layout)) * len(labels) // len(layout)
    tests = list(product(range(len(labels)), layout.arms))
    limit = DRIFT_P_VALUE / (len(tests) * data.segments * rules)
    for number, arm in tests:
        sides = (tested & (groups == number), tested & (groups != number))
        differs, shares = _differs(data, strata, sides, arm, limit, untold)
        untold = untold & ~differs
        what = "treated" if len(layout.arms) == 1 else f"in arm {data.arms[arm]!r}"
        data.findings.caution(
            "The treated share differs between the groups of a rule: {}. An effect that pools "
            "unequal holdouts is biased; pass propensity= with each row's chance of treatment.",
            differs,
            lambda s, label=labels[number], shares=shares, what=what: (  # type: ignore[misc]
                f"{shares[0][s]:.1%} of the people {label} are {what}, and "
                f"{shares[1][s]:.1%} of the others"
            ),
        )


def _differs(
    data: TrialData, strata: Strata, sides: Sequence[Flags], arm: int, limit: float, open_: Flags
) -> tuple[Flags, list[Floats]]:
    """By the larger of the variance seen and the one that chance alone would give.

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
    differs = open_ & (_chance(gap.value, variance) < limit)
    if differs.any() and (data.design.clustered or data.design.weighted):
        influences = [gap.influence(), strata.influence(*contrast)]
        variances = np.diagonal(influence_products(data, influences, differs))
        differs &= _chance(gap.value, variances.max(axis=1)) < limit
    return differs, shares
