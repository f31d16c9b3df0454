"""The running gain of a live rule and its two alarms, as a pure function of the periods' gains.

Period p has N_p people and the gain g_p. A window s..t has the gain sum N_p g_p / sum N_p.
All arrays of windows are [t, s], and row t reads no period after t.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.variance.intervals import quantile
from uplift_frames._core.variance.looks import Multipliers

_ROUNDING = 1e-12
"""Of a gain, relative. Gains that are known exactly must not raise an alarm by their last digit."""


class Looks(NamedTuple):
    """What a look after each period shows. An alarm is the place of its first period, or -1."""

    running: Floats
    low: Floats
    high: Floats
    loss_since: Index
    drop_since: Index


def look_after_each(
    people: Floats,
    gain: Floats,
    covariances: Sequence[Floats],
    freedom: Floats,
    multipliers: Multipliers,
) -> Looks:
    """`covariances` are of the gains, [period, period]. Each z takes the largest that they give."""
    size, total = _in_windows(people), _in_windows(people * gain)
    since, before = total / size, _before(total) / _before(size)
    each = [_variances(covariance * np.outer(people, people), size) for covariance in covariances]
    variance, change_variance = np.max(each, axis=0) + (_ROUNDING * since) ** 2

    # A window's degrees of freedom: the periods' harmonic mean, by their parts of its variance.
    part = people**2 * np.diagonal(covariances[0])
    window_freedom = np.nan_to_num(_in_windows(part) / _in_windows(part / freedom), nan=np.inf)
    window_freedom[window_freedom > 1e12] = np.inf
    change_freedom = np.minimum(window_freedom, _before(window_freedom))

    running = since[:, 0]
    margin = _with_freedom(multipliers.running, window_freedom[:, 0]) * np.sqrt(variance[:, 0])
    return Looks(
        running,
        running - margin,
        running + margin,
        _alarm(since / np.sqrt(variance), multipliers.loss, window_freedom),
        _alarm((since - before) / np.sqrt(change_variance), multipliers.drop, change_freedom),
    )


def _in_windows(values: Floats) -> Floats:
    """The sum over each window, and 0 where s > t."""
    sums: Floats = np.tril(np.broadcast_to(values[:, None], (len(values),) * 2)).cumsum(axis=0)
    return sums


def _before(windows: Floats) -> Floats:
    """[s]: the value of the window of all the periods before s. The first period has none."""
    return np.append(np.nan, windows[:-1, 0])


def _variances(covariance: Floats, size: Floats) -> Floats:
    """[2, t, s]: of each window's gain, and of that less the gain before it.

    `covariance` is of the periods' totals, N_p g_p.
    """
    # from_s[t, s] is the covariance of period t with the periods s..t-1.
    from_s = np.tril(covariance, -1)[:, ::-1].cumsum(axis=1)[:, ::-1]
    within = _in_windows(np.diagonal(covariance)) + 2 * from_s.cumsum(axis=0)
    with_before = np.tril(from_s[:, :1] - from_s).cumsum(axis=0)
    own = within / size**2
    change = own + _before(own) - 2 * with_before / (size * _before(size))
    return np.array([own, change]).clip(min=0)


def _with_freedom(multiplier: float, freedom: Floats) -> Floats:
    """Student's multiplier with the same tail as this normal one."""
    from scipy.special import ndtr

    return -quantile(float(ndtr(-multiplier)), freedom)


def _alarm(z: Floats, multiplier: float, freedom: Floats) -> Index:
    """At each look, the start of the window with the lowest z, if that is too low for chance."""
    looks, z = np.arange(len(z)), np.where(np.isnan(z), 0.0, z)
    start = z.argmin(axis=1)
    return np.where(z[looks, start] < -_with_freedom(multiplier, freedom[looks, start]), start, -1)
