"""`within` and `fold` pool groups, whose treated shares must be alike.

Every slice mixes the groups, so no look along the ranking would show a difference.
"""

from collections.abc import Callable

import numpy as np

from uplift_frames._core.arrays import Flags, Index, sum_by
from uplift_frames._core.data import TrialData
from uplift_frames._core.guards.balance import Test, failures
from uplift_frames._core.guards.drift import LEVEL
from uplift_frames._core.guards.shares import Counts
from uplift_frames._core.sums import Sums


def uneven_groups(
    groups: TrialData, total: Sums, segment: Index, describe: Callable[[int], str]
) -> Flags:
    """Which groups differ from their `segment`. `groups` has them in the place of segments."""
    if total.design.propensity or total.design.effects:
        return np.zeros(len(segment), dtype=bool)
    whole = Sums(
        total.design, lambda term: sum_by(segment, total.term(term), len(segment))[segment]
    )
    own, pooled = total["Nt"] / total["N"], whole["Nt"] / whole["N"]
    # Chernoff's bound: however small the group, each tail's chance is under exp(-G / 2).
    uneven = Counts.of(total, whole).deviance(pooled) / 2 > np.log(2 * groups.tests / LEVEL)
    if total.design.clustered and uneven.any():
        uneven &= failures(groups, [Test(None, LEVEL)], shares=pooled)[0].segments
    groups.findings.caution(
        "The treated share differs between the groups that are pooled: {}. That biases every "
        "effect. Pass propensity= with each row's chance of treatment, or by= the column that "
        "sets it, and leave out any group that lacks an arm.",
        uneven,
        lambda g: f"it is {own[g]:.1%} in {describe(g)}, against {pooled[g]:.1%} in all",
        kind="drift",
    )
    return uneven
