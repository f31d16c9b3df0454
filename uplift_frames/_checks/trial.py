"""The checks that need no ranking. The executor runs them once, for every method."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from uplift_frames._checks.balance import Failure, Test, arm_means, failures
from uplift_frames._checks.sample_ratio import propensity_tests, with_mismatch
from uplift_frames._core.arrays import Flags, Floats
from uplift_frames._core.tally import Diagnostics
from uplift_frames._errors import Trouble, Warnings
from uplift_frames._trial.trial import Trial

_LEVEL = 1e-6
"""The level for tests of costs, covariates and dropped rows."""
_DROPPED = (
    "missing='drop' leaves out a different share of each arm: {}. The rows that remain are not "
    "comparable, which biases every effect. Fill in what is missing, such as 0 for those who "
    "bought nothing. For a mean per order or per visit, pass outcome=Ratio(numerator, denominator)."
)
_COVARIATE = (
    "The arms differ in what adjust= subtracts, beyond chance: {}. A covariate may have been "
    "measured after treatment, and then takes the effect away with it. Adjust only for columns "
    "from before the treatment."
)
_COST = (
    "The arms differ in their cost: {}, which is beyond chance. cost= is what treating a person "
    "would cost, known beforehand in both arms; pass money spent because of what happened as "
    "incurred=. If this cost was known beforehand, the arms hold different people, as in a "
    "deployment's log."
)


def check_trial(
    trial: Trial, before_drop: Trial | None, warnings: Warnings, *, pool: bool
) -> Diagnostics:
    """Test what must be alike in the arms. Every tally of the trial starts from the result.

    Args:
        before_drop: The trial with its incomplete rows, if it had any; `dropped` marks them.
        warnings: Receives any sample ratio mismatch.
        pool: Whether the segments are also tested together.
    """
    diagnostics, design = Diagnostics(np.zeros(trial.segments, dtype=bool)), trial.design
    if design.effects:
        return diagnostics
    if before_drop is not None:
        diagnostics = replace(diagnostics, explained=check_dropped(before_drop, pool=pool))

    costs = {column: Test(itemgetter(key), _LEVEL) for key, column in trial.names("cost").items()}
    covariates = _of_each_arm(trial, "explained") if design.adjusted else []
    propensities = propensity_tests(_arms(trial)) if design.propensity else []
    if not (tests := [*propensities, *covariates, *costs.values()]):
        return diagnostics
    failed = dict(_failed(tests, failures(trial, tests, pool=pool)))
    for test in (test for test in propensities if test in failed):
        diagnostics = with_mismatch(trial, warnings, diagnostics, test, failed[test])
    if first := next((test for test in covariates if test in failed), None):
        _warn(trial, first, failed[first], _COVARIATE, "covariate", "{:+.3g} for {}".format)
    for column, test in (each for each in costs.items() if each[1] in failed):
        lead = f"column {column} (cost) averages "
        _warn(trial, test, failed[test], _COST, "costs", "{:.4g} for {}".format, lead)
    return diagnostics


def check_dropped(before_drop: Trial, *, pool: bool) -> Flags | bool:
    """The segments whose arms lost different shares of their rows."""
    tests = _of_each_arm(before_drop, "dropped")
    for test, failure in _failed(tests, failures(before_drop, tests, pool=pool)):
        _warn(before_drop, test, failure, _DROPPED, "dropped", "{:.1%} of {}".format)
        return failure.segments | failure.pooled
    return False


def _arms(trial: Trial) -> Sequence[int | None]:
    return range(len(trial.arms)) if len(trial.arms) > 2 else [None]


def _of_each_arm(trial: Trial, factor: str) -> list[Test]:
    arms = _arms(trial)
    return [Test(itemgetter(factor), _LEVEL / len(arms), arm) for arm in arms]


def _failed(tests: Sequence[Test], found: Sequence[Failure]) -> list[tuple[Test, Failure]]:
    return [(test, failure) for test, failure in zip(tests, found, strict=True) if failure]


def _warn(
    trial: Trial,
    test: Test,
    failure: Failure,
    template: str,
    kind: Trouble,
    words: Callable[[Floats, str], str],
    lead: str = "",
) -> None:
    """Warn with both sides' means, formatted by `words`."""
    sides = ["the treated", "the controls"]
    if test.arm is not None:
        sides = [f"arm {trial.arms[test.arm]!r}", "the other arms"]
    means = arm_means(trial, test)

    def explain(s: int) -> str:
        return lead + " and ".join(map(words, means[:, s], sides))

    if failure.pooled:
        trial.warnings.note(template.replace("{}", explain(-1)), kind=kind)
    else:
        trial.warnings.caution(template, failure.segments, explain, kind=kind)
