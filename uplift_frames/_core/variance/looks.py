"""Multipliers that keep their level though one looks after every period of a horizon.

Each is a quantile of a statistic's extreme over all the looks, in draws of independent periods.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_Draws = NDArray[np.float32]
"""[period or window, draw]. Single precision halves the time, and is ample for a quantile."""

_SEED = 19_540_601
_WINDOWS_DRAWN, _FEWEST_DRAWS, _MOST_DRAWS = 2**25, 2_000, 20_000
_DRAWS_AT_ONCE = 500
_FEWEST_IN_TAIL = 10
_GROWTH = 30
"""The running bounds allow for a roll-out in which periods grow by this factor over the horizon.
Its looks are less alike than those of equal periods, so it needs the larger multiplier."""


class Multipliers(NamedTuple):
    running: float
    """The running bounds miss at some look with a chance of 1 - level."""
    loss: float
    drop: float
    """Each alarm goes off falsely at some look with a chance of (1 - level) / 2."""


@lru_cache(maxsize=32)
def multipliers(horizon: int, level: float) -> Multipliers:
    count = int(np.clip(_WINDOWS_DRAWN // horizon**2, _FEWEST_DRAWS, _MOST_DRAWS))
    generator, batches = np.random.default_rng(_SEED), []
    for _ in range(count // _DRAWS_AT_ONCE):
        noise = generator.standard_normal((horizon, _DRAWS_AT_ONCE), dtype=np.float32)
        batches.append([_extremes(each(noise)) for each in (_running, _losses, _drops)])
    running, loss, drop = np.concatenate(batches, axis=-1)
    tail, windows = (1 - level) / 2, horizon * (horizon + 1) // 2
    return Multipliers(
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
