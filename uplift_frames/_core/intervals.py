"""Formulas for confidence intervals and p-values. `_inference/intervals.py` picks one."""

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.estimate import Arms
from uplift_frames._core.sums import Sums

FEW_EVENTS = 30
"""Below this many responders, or non-responders, in an arm, a Wald interval covers too little."""
FEW_FOR_BAND = 10
"""Below this many non-zero outcomes in an arm, a point is left out of a simultaneous band."""


def quantile(probability: Floats | float, dof: Floats) -> Floats:
    """Student's t quantile, which is the normal one where `dof` is infinite."""
    from scipy.special import ndtri, stdtrit

    result = np.full(dof.shape, ndtri(probability))
    finite = np.isfinite(dof)
    if np.ndim(probability):
        result[finite] = stdtrit(dof[finite], np.asarray(probability)[finite])
    elif finite.any():
        distinct, which = np.unique(dof[finite], return_inverse=True)
        result[finite] = stdtrit(distinct, probability)[which]
    return result


def critical(level: float, dof: Floats) -> Floats:
    return quantile((1 + level) / 2, dof)


def p_value(estimate: Floats, std_error: Floats, dof: Floats) -> Floats:
    """Two-sided. An estimate of exactly 0 gives 1, also when its error is 0."""
    from scipy.special import ndtr, stdtr

    size = np.where((estimate == 0) & (std_error == 0), 0.0, np.abs(estimate / std_error))
    tail: Floats = np.where(np.isfinite(dof), stdtr(dof, -size), ndtr(-size))
    return 2 * tail


def holm(p_values: Floats) -> Floats:
    """Holm's step-down adjustment along each row."""
    order = np.argsort(p_values, axis=1)
    steps = np.take_along_axis(p_values, order, axis=1) * np.arange(p_values.shape[1], 0, -1)
    adjusted = np.empty_like(p_values)
    np.put_along_axis(adjusted, order, np.maximum.accumulate(steps, axis=1).clip(max=1), axis=1)
    return adjusted


def wald(estimate: Floats, std_error: Floats, critical_value: Floats) -> Table:
    margin = critical_value * std_error
    return {"std_error": std_error, "conf_low": estimate - margin, "conf_high": estimate + margin}


def log_wald(lift: Floats, std_error: Floats, critical_value: Floats) -> Table:
    """Wald bounds for a lift, computed on ln(1 + lift)."""
    factor = np.exp(critical_value * std_error / (1 + lift))
    low, high = (1 + lift) / factor - 1, (1 + lift) * factor - 1
    return {"std_error": std_error, "conf_low": low, "conf_high": high}


def fieller(top: Floats, bottom: Floats, covariance: Floats, critical_value: Floats) -> Table:
    """For r = A/E with E > 0: the set {r : (A - rE)^2 <= z^2 Var(A - rE)}.

    It is unbounded when E is not significantly different from 0. With r = A/E + x it reads
    (E^2 - z^2 V_E) x^2 + 2 z^2 C x - z^2 V <= 0, where V = Var(A - rE) and C = Cov(A - rE, E).
    """
    ratio, square = top / null_unless(bottom > 0, bottom), critical_value**2
    cross = covariance[0, 1] - ratio * covariance[1, 1]
    variance = np.maximum(covariance[0, 0] - ratio * (covariance[0, 1] + cross), 0.0)
    lead = bottom**2 - square * covariance[1, 1]
    reach = np.sqrt(np.maximum((square * cross) ** 2 + lead * square * variance, 0.0))
    unbounded = (lead <= 0) & np.isfinite(variance)
    return {
        "std_error": np.sqrt(variance) / bottom,
        "conf_low": np.where(unbounded, -np.inf, ratio - (square * cross + reach) / lead),
        "conf_high": np.where(unbounded, np.inf, ratio - (square * cross - reach) / lead),
    }


def wilson(successes: Floats, trials: Floats, critical_value: Floats) -> tuple[Floats, Floats]:
    square = critical_value**2
    middle = (successes + square / 2) / (trials + square)
    radicand = np.maximum(successes * (trials - successes), 0.0) / trials + square / 4
    margin = critical_value * np.sqrt(radicand) / (trials + square)
    return middle - margin, middle + margin


def newcombe(treated: Sums, control: Sums, critical_value: Floats) -> tuple[Floats, Floats]:
    """Newcombe's hybrid score interval for a difference of two proportions."""
    p1, p0 = treated["Yt"] / treated["T"], control["Yc"] / control["C"]
    low1, high1 = wilson(treated["Yt"], treated["T"], critical_value)
    low0, high0 = wilson(control["Yc"], control["C"], critical_value)
    return p1 - p0 - np.hypot(p1 - low1, high0 - p0), p1 - p0 + np.hypot(high1 - p1, p0 - low0)


def smoothed_advantage(arms: Arms) -> tuple[Floats, Floats]:
    """(1 - k)(top - rest) and its error, with half a success and half a failure in each mean."""

    def mean(sums: Sums, outcome: str, count: str) -> tuple[Floats, Floats]:
        rate = (sums[outcome] + 0.5) / (sums[count] + 1)
        return rate, rate * (1 - rate) / (sums[count] + 1)

    def arm(cuts: Cuts, outcome: str, count: str) -> tuple[Floats, Floats]:
        top, rest = (mean(sums, outcome, count) for sums in (cuts.sums, cuts.total - cuts.sums))
        return (1 - cuts.share) * (top[0] - rest[0]), (1 - cuts.share) ** 2 * (top[1] + rest[1])

    one, zero = arm(arms.treated.end, "Yt", "T"), arm(arms.control.end, "Yc", "C")
    return one[0] - zero[0], np.sqrt(one[1] + zero[1])
