"""Sample ratio mismatch: the arms' shares differ from the propensity, overall or by decile."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from uplift_frames._checks.balance import Failure, Test
from uplift_frames._checks.treatment_rate import LEVEL
from uplift_frames._core.arrays import Flags, Floats, safe_divide
from uplift_frames._core.cuts import cut_at_shares, even_shares
from uplift_frames._core.tally import Diagnostics
from uplift_frames._errors import Warnings
from uplift_frames._ranking.rank import unranked
from uplift_frames._trial.trial import Needs, Row, Trial

CAUSES = (
    "propensity= is each row's chance of being treated. If it holds the chance of the arm "
    "received, as a bandit's log does, flip it for the controls, to 1 - p. Other causes are rows "
    "lost from one arm, other arms left out, and a badly fitted propensity"
)
_HARMLESS = 0.05
"""A cross-fitted propensity is noisy, which a large trial detects though it does little harm. So
the share found must also miss the propensity by this much, on average over its deciles."""
_STEPS = 200
"""Equal ranges of the propensity, from which its deciles are put together."""

PROPENSITY_LEVEL = LEVEL / 3
"""Each of three tests' level: overall, along the propensity, and along the ranking."""
_TEMPLATE = f"The arms contradict the propensity: {{}}. That biases every effect. {CAUSES}."


def propensity_tests(arms: Sequence[int | None]) -> list[Test]:
    """For each arm: its share, and its share along the logit of its propensity."""

    def both(overall: Test) -> list[Test]:
        def logit(row: Row) -> Any:
            return row.log(overall.propensity(row) / (1.0 - overall.propensity(row)))

        return [overall, overall._replace(covariate=logit)]

    return [test for arm in arms for test in both(Test(None, PROPENSITY_LEVEL / len(arms), arm))]


def warn_of_mismatch(
    warnings: Warnings, diagnostics: Diagnostics, where: Flags, reason: Callable[[int], str]
) -> Diagnostics:
    """Warn at most once per segment."""
    warnings.caution(
        _TEMPLATE,
        where & ~diagnostics.biased & ~np.asarray(diagnostics.explained),
        reason,
        kind="propensity",
    )
    return diagnostics.with_bias(where, reason)


def with_mismatch(
    trial: Trial, warnings: Warnings, diagnostics: Diagnostics, test: Test, failure: Failure
) -> Diagnostics:
    """Warn of a failed test, with the share expected and the share found."""
    sums, usable = _in_deciles(trial, test)
    # The segments that passed are summed as one extra segment.
    others = sums[..., ~failure.segments].sum(axis=-1, keepdims=True)
    sums, failed = (
        np.concatenate([sums, others], axis=-1),
        np.append(failure.segments, failure.pooled),
    )
    size, found, expected = sums if test.covariate else sums.sum(axis=1, keepdims=True)
    miss = np.abs(found - expected)
    if test.covariate:
        failed &= miss.sum(axis=0) > _HARMLESS * size.sum(axis=0)
    who = "treated" if test.arm is None else f"in arm {trial.arms[test.arm]!r}"

    def reason(s: int) -> str:
        worst = (miss[:, s].argmax(), s)
        return (
            f"{'in one of its deciles ' if test.covariate else ''}it expects "
            f"{safe_divide(expected, size)[worst]:.1%} to be {who}, "
            f"and {safe_divide(found, size)[worst]:.1%} are"
        )

    diagnostics = warn_of_mismatch(warnings, diagnostics, failed[:-1] & usable, reason)
    if not failed[-1]:
        return diagnostics
    pooled = f"over the segments together, {reason(-1)}"
    if not (diagnostics.biased.any() or np.any(diagnostics.explained)):
        warnings.note(_TEMPLATE.replace("{}", pooled), kind="propensity")
    return diagnostics.with_bias(usable, lambda _: pooled)


def _in_deciles(trial: Trial, test: Test) -> tuple[Floats, Flags]:
    """[sum, decile, segment]: the weight in all, in the arm, and expected in it.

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
    through = np.array(
        [above[name].reshape(trial.segments, -1).T for name in ("N", "dN", "expected")]
    )
    return np.diff(through, axis=1), tally.has_both_arms
