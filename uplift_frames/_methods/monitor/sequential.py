"""Sequential tests of a live rule's running gain, and its two alarms.

Each critical value is a simulated quantile of a statistic's extreme over all interim analyses,
with independent periods.

Period p has N_p people and the gain g_p. A window s..t has the gain sum N_p g_p / sum N_p.
All arrays of windows are [t, s], and row t reads no period after t.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.intervals import quantile

_SEED = 19_540_601
_WINDOWS_DRAWN, _FEWEST_DRAWS, _MOST_DRAWS = 2**25, 2_000, 20_000
_DRAWS_AT_ONCE = 500
_FEWEST_IN_TAIL = 10
_GROWTH = 30
"""The running bounds allow for a roll-out in which periods grow by this factor over the horizon.
Its analyses are less correlated than with equal periods, so its critical value is larger."""
_ROUNDING = 1e-12
"""A gain's least relative error, so that rounding in an exact gain raises no alarm."""

_Draws = NDArray[np.float32]
"""[period or window, draw]. Single precision halves the time, and is ample for a quantile."""


class CriticalValues(NamedTuple):
    running: float
    """The running bounds ever miss with a chance of 1 - level."""
    loss: float
    drop: float
    """Each alarm ever goes off falsely with a chance of (1 - level) / 2."""


@lru_cache(maxsize=32)
def critical_values(horizon: int, level: float) -> CriticalValues:
    count = int(np.clip(_WINDOWS_DRAWN // horizon**2, _FEWEST_DRAWS, _MOST_DRAWS))
    generator, batches = np.random.default_rng(_SEED), []
    for _ in range(count // _DRAWS_AT_ONCE):
        noise = generator.standard_normal((horizon, _DRAWS_AT_ONCE), dtype=np.float32)
        batches.append([_extremes(each(noise)) for each in (_running, _losses, _drops)])
    running, loss, drop = np.concatenate(batches, axis=-1)
    tail, windows = (1 - level) / 2, horizon * (horizon + 1) // 2
    return CriticalValues(
        _quantile(running.max(axis=0), 2 * tail, tail, horizon),
        # A draw also stands for its opposite, so both of its extremes serve a one-sided alarm.
        _quantile(loss.ravel(), tail, tail, windows),
        _quantile(drop.ravel(), tail, tail, max(windows - horizon, 1)),
    )


def _running(noise: _Draws) -> Iterator[_Draws]:
    sizes = np.geomspace(1, _GROWTH, len(noise), dtype=np.float32)[:, None]
    yield (noise * np.sqrt(sizes)).cumsum(axis=0) / np.sqrt(sizes.cumsum(axis=0))


def _losses(noise: _Draws) -> Iterator[_Draws]:
    """The z of each window's mean, a width at a time."""
    sums = np.concatenate([np.zeros_like(noise[:1]), noise.cumsum(axis=0)])
    for width in range(1, len(sums)):
        windows = sums[width:] - sums[:-width]
        yield np.array([windows.min(axis=0), windows.max(axis=0)]) * np.float32(width**-0.5)


def _drops(noise: _Draws) -> Iterator[_Draws]:
    """The z of each window's mean less the mean before it, a width at a time.

    With M[t] the mean of the first t periods, and a of them before the window, that is
    (M[t] - M[a]) sqrt(a t / (t - a)).
    """
    periods = np.arange(1, len(noise) + 1, dtype=np.float32)[:, None]
    means = noise.cumsum(axis=0) / periods
    for width in range(1, len(means)):
        z = means[width:] - means[:-width]
        z *= np.sqrt(periods[width:] * periods[:-width] / width)
        yield z


def _extremes(statistics: Iterable[_Draws]) -> _Draws:
    """[2, draw]: how far the highest lies above 0, and the lowest below."""
    found = np.full((2, _DRAWS_AT_ONCE), -np.inf, dtype=np.float32)
    for z in statistics:
        np.maximum(found, [z.max(axis=0), -z.min(axis=0)], out=found)
    return found


def _quantile(extremes: _Draws, chance: float, tail: float, tests: int) -> float:
    """What `extremes` exceed with that chance, held between one test's limit and Bonferroni's.

    Bonferroni's also serves at a level so high that the draws cannot show it.
    """
    from scipy.special import ndtri

    single, bonferroni = -ndtri([tail, tail / tests])
    if tests == 1 or chance * len(extremes) < _FEWEST_IN_TAIL:
        return float(bonferroni)
    return float(np.clip(np.quantile(extremes, 1 - chance), single, bonferroni))


class InterimAnalyses(NamedTuple):
    """The result after each period. An alarm is the index of its first period, or -1."""

    running: Floats
    low: Floats
    high: Floats
    loss_since: Index
    drop_since: Index


def interim_analyses(
    people: Floats,
    gain: Floats,
    covariances: Sequence[Floats],
    dof: Floats,
    critical_values: CriticalValues,
) -> InterimAnalyses:
    """`covariances` are of the gains, [period, period]. Each z takes the largest that they give."""
    size, total = _in_windows(people), _in_windows(people * gain)
    since, before = total / size, _before(total) / _before(size)
    each = [_variances(covariance * np.outer(people, people), size) for covariance in covariances]
    variance, change_variance = np.max(each, axis=0) + (_ROUNDING * since) ** 2

    # A window's degrees of freedom: the periods' harmonic mean, by their parts of its variance.
    part = people**2 * np.diagonal(covariances[0])
    window_dof = np.nan_to_num(_in_windows(part) / _in_windows(part / dof), nan=np.inf)
    window_dof[window_dof > 1e12] = np.inf
    change_dof = np.minimum(window_dof, _before(window_dof))

    running = since[:, 0]
    margin = _with_dof(critical_values.running, window_dof[:, 0]) * np.sqrt(variance[:, 0])
    return InterimAnalyses(
        running,
        running - margin,
        running + margin,
        _alarm(since / np.sqrt(variance), critical_values.loss, window_dof),
        _alarm((since - before) / np.sqrt(change_variance), critical_values.drop, change_dof),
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


def _with_dof(critical_value: float, dof: Floats) -> Floats:
    """Student's critical value with the same tail as this normal one."""
    from scipy.special import ndtr

    return -quantile(float(ndtr(-critical_value)), dof)


def _alarm(z: Floats, critical_value: float, dof: Floats) -> Index:
    """After each period, the start of the window with the lowest z if significant, else -1."""
    analyses, z = np.arange(len(z)), np.where(np.isnan(z), 0.0, z)
    start = z.argmin(axis=1)
    return np.where(
        z[analyses, start] < -_with_dof(critical_value, dof[analyses, start]), start, -1
    )
