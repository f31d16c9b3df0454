"""Balance tests: is a pre-treatment covariate alike in the arms?

Row i has weight w, t = 1 if it is in the arm tested, and the chance e of that: its propensity, or
else the arm's share of the segment. For a covariate x, centred in its segment,

    S = sum of x r,    where r = w (t - e)

has mean 0 in a sound trial. Its variance is taken as the largest of three, since each alone is
too small in some design:

    by chance    sum over units of (sum of x w sqrt(e (1 - e)))^2
    as seen      sum over units of (sum of x r)^2                      which bounds z in a small arm
    by arm       sum of x^2 w e (1 - e) ((1 - e) w1 + e w0)            for a downsampled arm

Units are clusters, or else people. w1 and w0 are each arm's sum of w^2 over its sum of w.
Arrays are [test, segment].
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, safe_divide
from uplift_frames._core.intervals import p_value
from uplift_frames._trial.trial import Row, Trial

Covariate = Callable[[Row], Any]


class Test(NamedTuple):
    covariate: Covariate | None
    """None tests the arm's share against the propensity."""
    level: Floats | float
    """The significance level, over all segments."""
    arm: int | None = None
    """None stands for all treated arms."""

    def in_arm(self, row: Row) -> Any:
        return row["t"] if self.arm is None else row.when(row.arm("arm") == self.arm, 1.0, 0.0)

    def propensity(self, row: Row) -> Any:
        return row["chance" if self.arm is None else f"chance{self.arm}"]


class Failure(NamedTuple):
    segments: Flags
    """Those that fail on their own."""
    pooled: bool
    """Whether the others fail when added up, as many small segments may."""

    def __bool__(self) -> bool:
        return self.pooled or bool(self.segments.any())


def failures(
    trial: Trial, tests: Sequence[Test], *, pool: bool = False, shares: Floats | None = None
) -> list[Failure]:
    """Run the tests, in two passes over the rows, and a third where one looks like failing.

    With `pool`, half of each level goes to the segments added up. `shares` replaces the chance e.
    """
    if not tests:
        return []
    pool &= trial.segments > 1
    sums = _Sums(trial, tests, shares)
    level = np.array([np.broadcast_to(test.level, trial.segments) for test in tests]) / (1 + pool)

    def judged(variance: Floats, *, correlated: bool) -> list[Failure]:
        alone = _chance(sums.statistic, variance) < level / trial.tests
        errors = np.sqrt(variance) * ~alone
        # A cluster may lie in several segments, whose errors then add up at worst.
        error = errors.sum(axis=1) if correlated else np.linalg.norm(errors, axis=1)
        pooled = _chance((sums.statistic * ~alone).sum(axis=1), error**2) < level[:, 0]
        return [
            Failure(each, bool(pool and both)) for each, both in zip(alone, pooled, strict=True)
        ]

    found = judged(sums.by_chance, correlated=False)
    return (
        judged(sums.largest_variance(), correlated=trial.design.clustered) if any(found) else found
    )


def _chance(statistic: Floats, variance: Floats) -> Floats:
    return p_value(statistic * (variance > 0), np.sqrt(variance), np.array(np.inf))


class _Sums:
    def __init__(self, trial: Trial, tests: Sequence[Test], shares: Floats | None) -> None:
        self._trial, self._tests = trial, tests
        covariates = list(dict.fromkeys(test.covariate for test in tests if test.covariate))
        arms = {test.arm: test for test in tests}

        def weighted(row: Row) -> dict[str, Any]:
            sums = {f"x{i}": row["w"] * covariate(row) for i, covariate in enumerate(covariates)}
            sums |= {f"arm{arm}": row["w"] * test.in_arm(row) for arm, test in arms.items()}
            return sums | {"N": row["w"]}

        found = trial.totals(
            weighted, lambda row: {f"x{i}": x(row) for i, x in enumerate(covariates)}
        )
        # Held within the range, so that a constant covariate is centred to exactly 0.
        self._means = {
            covariate: safe_divide(found[f"x{i}"], found["N"]).clip(
                found[f"low_x{i}"], found[f"high_x{i}"]
            )
            for i, covariate in enumerate(covariates)
        }
        self._shares = {
            arm: safe_divide(found[f"arm{arm}"], found["N"]).clip(0, 1)
            if shares is None
            else shares
            for arm in arms
        }
        self.statistic, self.by_chance = self._summed(
            lambda x, w, t, e: [x * w * (t - e), x * x * w * w * e * (1.0 - e)]
        )

    def largest_variance(self) -> Floats:
        found = self._summed(
            lambda x, w, t, e: [x * w * (t - e), x * w * (e * (1.0 - e)) ** 0.5], squared=True
        )
        if self._trial.design.weighted:
            treated, control, *weights = self._summed(
                lambda x, w, t, e: [
                    *(x * x * w * e * (1.0 - e) * part for part in (1.0 - e, e)),
                    *(arm * power for arm in (t, 1.0 - t) for power in (w * w, w)),
                ]
            )
            found.append(treated * safe_divide(*weights[:2]) + control * safe_divide(*weights[2:]))
        largest: Floats = np.max([self.by_chance, *found], axis=0)
        return largest

    def _summed(self, formulas: Callable[..., list[Any]], *, squared: bool = False) -> list[Floats]:
        """Each of the formulas of (x, w, t, e), summed for every test."""

        def of_row(row: Row) -> dict[str, Any]:
            known, columns = self._trial.design.propensity, {}
            for number, test in enumerate(self._tests):
                x = (
                    test.covariate(row) - row.per_segment(self._means[test.covariate])
                    if test.covariate
                    else 1.0
                )
                e = test.propensity(row) if known else row.per_segment(self._shares[test.arm])
                for place, each in enumerate(formulas(x, row["w"], test.in_arm(row), e)):
                    columns[f"f{place}_{number}"] = each
            return columns

        found, tests = self._trial.totals(of_row, squared=squared), range(len(self._tests))
        places = range(sum(name.startswith("f") for name in found) // len(tests))
        return [np.array([found[f"f{place}_{number}"] for number in tests]) for place in places]


def arm_means(trial: Trial, test: Test) -> Floats:
    """[arm, segment]: the covariate's mean in the arm tested and in the rest, weighted like y.

    One more column follows the segments: their mean, weighted by precision, so that segments with
    different treatment rates create no spurious difference.
    """

    def sums(row: Row) -> dict[str, Any]:
        assert test.covariate is not None
        arms = (test.in_arm(row), 1.0 - test.in_arm(row))
        weights = {f"n{i}": row["w*ipw"] * arm for i, arm in enumerate(arms)}
        return weights | {
            f"x{name}": weight * test.covariate(row) for name, weight in weights.items()
        }

    found = trial.totals(sums)
    means = np.array([safe_divide(found[f"xn{i}"], found[f"n{i}"]) for i in (0, 1)])
    precision = safe_divide(found["n0"] * found["n1"], found["n0"] + found["n1"])
    return np.column_stack([means, means @ precision / precision.sum()])
