"""Sample ratio mismatch: the arms' shares differ from the propensity, overall or by decile."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uplift_frames._checks.balance import Failure, Test
from uplift_frames._core.arrays import Flags, Floats, safe_divide
from uplift_frames._core.cuts import cut_at_shares, even_shares
from uplift_frames._core.diagnostics import Finding, findings_in
from uplift_frames._ranking.rank import unranked
from uplift_frames._trial.trial import Needs, Row, Trial

_HARMLESS = 0.05
"""A cross-fitted propensity is noisy, which a large trial detects though it does little harm. So
the share found must also miss the propensity by this much more than chance, on average over its
deciles."""
_STEPS = 200
"""Equal ranges of the propensity, from which its deciles are put together."""


def propensity_tests(trial: Trial, arms: Sequence[int | None]) -> list[Test]:
    """For each arm: its share, and its share along the logit of its propensity."""

    def both(overall: Test) -> list[Test]:
        def logit(row: Row) -> Any:
            return row.log(overall.propensity(row) / (1.0 - overall.propensity(row)))

        return [overall, overall._replace(covariate=logit)]

    level = trial.check_level / 3 / len(arms)  # the third test is along the ranking
    return [test for arm in arms for test in both(Test(None, level, arm))]


def mismatches(trial: Trial, test: Test, failure: Failure) -> tuple[Finding, ...]:
    """The findings of a failed test, with the share expected and the share found."""
    sums, usable = _in_deciles(trial, test)
    # The segments that passed are summed as one extra segment.
    others = sums[..., ~failure.segments].sum(axis=-1, keepdims=True)
    sums, failed = (
        np.concatenate([sums, others], axis=-1),
        np.append(failure.segments, failure.pooled),
    )
    size, found, expected, rows = sums if test.covariate else sums.sum(axis=1, keepdims=True)
    miss = np.abs(found - expected)
    if test.covariate:
        # A decile of n rows misses by up to 0.4 / sqrt(n) on average, even if its chance is right.
        by_chance = 0.4 * np.sqrt(len(rows) / rows.sum(axis=0))
        failed &= miss.sum(axis=0) > (_HARMLESS + by_chance) * size.sum(axis=0)
    who = "treated" if test.arm is None else f"in arm {trial.arms[test.arm]!r}"

    def reason(s: int) -> str:
        worst = (miss[:, s].argmax(), s)
        return (
            f"{'in one of its deciles ' if test.covariate else ''}it expects "
            f"{safe_divide(expected, size)[worst]:.1%} to be {who}, "
            f"and {safe_divide(found, size)[worst]:.1%} are"
        )

    alone = findings_in("propensity", failed[:-1] & usable, reason)
    rest = usable & ~failed[:-1] & failed[-1]
    together = f"over the segments together, {reason(-1)}"
    return alone + findings_in("propensity", rest, lambda _: together, pooled=True)


def _in_deciles(trial: Trial, test: Test) -> tuple[Floats, Flags]:
    """[sum, decile, segment]: the weight in all, in the arm and expected in it; the rows.

    Also which segments have both arms, as the others have a warning of their own.
    """
    edges = even_shares(_STEPS)[1:-1]
    tally = unranked(
        trial,
        Needs(False, counts=("dN", "expected")),
        "propensity",
        (lambda row: row.place_among(test.propensity(row), edges), _STEPS),
        lambda row: {"d": test.in_arm(row), "chance": test.propensity(row)},
    )
    above = cut_at_shares(tally, even_shares(10)).sums
    names = ("N", "dN", "expected", "rows")
    through = np.array([above[name].reshape(trial.segments, -1).T for name in names])
    return np.diff(through, axis=1), tally.has_both_arms
