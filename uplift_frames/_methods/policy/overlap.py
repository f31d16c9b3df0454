"""Each group of a fixed rule needs every arm, or else its effect is unknown."""

from collections.abc import Callable
from itertools import product

import numpy as np

from uplift_frames._core.arrays import Flags
from uplift_frames._methods.policy.strata import Strata
from uplift_frames._ranking.rank import arm_counts
from uplift_frames._trial.trial import Trial


def group_names(trial: Trial, rule: str, assigns: bool) -> list[str]:
    verbs = [f"given {arm!r}" for arm in trial.arms] if assigns else ["left out", "selected"]
    return [f"{verb} by {rule}" for verb in verbs]


def require_arms_in_groups(trial: Trial, strata: Strata, assigns: bool, unwarned: Flags) -> None:
    """Refuse a rule whose own people lack an arm. Warn where only its comparisons lack one.

    The warning is given only in the segments that are still `unwarned`.
    """
    layout, warnings, answered = strata.layout, trial.warnings, strata.tally.has_both_arms
    labels = group_names(trial, repr(strata.tally.name), assigns)

    lacking_by_arm = {arm: np.greater(*strata.by_group(arm)) for arm in layout.arms}

    def lacks(given: int, arm: int) -> Flags:
        """The group lacks the arm, and is too large for its effect to count as 0."""
        return lacking_by_arm[arm][given]  # type: ignore[no-any-return]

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
        lacking, found = lacks(arm, arm), describe(arm, arm)
        warnings.refuse(
            answered & lacking,
            lambda s, found=found: f"{found(s)}; an effect needs both arms, so widen the rule",  # type: ignore[misc]
        )
        answered &= ~lacking
    answered &= unwarned
    complete = answered.copy()
    for given, arm in product((0, *layout.arms), layout.arms):
        if not lacks(given, arm).any():
            continue
        lacking = lacks(given, arm) & (strata.share(arm).value > 0)
        warnings.caution(
            "The comparisons that need an effect on other people are null: {}. That is so in a "
            "deployment's log, where the rule's own terms hold if all whom it selects could be "
            "treated. To compare, keep each arm in each group.",
            answered & lacking,
            describe(given, arm),
            kind="no_overlap",
        )
        complete &= ~lacking
    if layout.reference.any():
        warnings.caution(
            "vs_reference is null: {}. Compare the rules on rows that have each arm in each group.",
            complete & ~strata.reference_is_known(),
            lambda _: f"the people whom {trial.name('reference')} would treat lack an arm",
        )
