"""Tests whether an arm's share differs between two sets of a fixed rule's strata."""

from collections.abc import Sequence

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, safe_divide
from uplift_frames._core.intervals import p_value
from uplift_frames._inference.covariance import influence_gram
from uplift_frames._methods.policy.strata import Strata
from uplift_frames._trial.trial import Trial


def rates_differ(
    trial: Trial,
    strata: Strata,
    sides: Sequence[Flags],
    arm: int,
    limit: Floats,
    where: Flags,
) -> tuple[Flags, list[Floats]]:
    """Per segment: whether the arm's share differs between two sets of strata, and both shares.

    The test takes the larger of the variance seen and the one that chance alone would give.
    The latter takes the largest p (1 - p) between the two shares, which keeps a small group's
    test from rejecting too often.
    """
    one, other = (
        strata.total("T", strata.in_arm(side, arm)) / strata.total("N", side) for side in sides
    )
    shares, difference = [one.value, other.value], one - other
    nearest_half = np.clip(0.5, np.minimum(*shares), np.maximum(*shares))
    bernoulli = nearest_half * (1 - nearest_half)
    contrast, variance = [], np.zeros(trial.segments)
    for side, sign in zip(sides, (1.0, -1.0), strict=True):
        sums = strata.sums(side)
        each = safe_divide(sign, sums["N"])
        variance += bernoulli * sums.products({"T": each, "C": each}, {"T": each, "C": each})
        contrast.append((side, {"N": each * np.sqrt(bernoulli)}))
    differs = where & (_chance(difference.value, variance) < limit)
    if differs.any() and (trial.design.clustered or trial.design.weighted):
        influences = [difference.influence(), strata.influence(*contrast)]
        variances = np.diagonal(influence_gram(trial, influences, differs))
        differs &= _chance(difference.value, variances.max(axis=1)) < limit
    return differs, shares


def _chance(difference: Floats, variance: Floats) -> Floats:
    return p_value(difference, np.sqrt(variance), np.array(np.inf))
