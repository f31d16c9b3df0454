"""Draws from the joint law of several estimates, and the simultaneous limits that they give."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from uplift_frames._core.arrays import CHUNK, Floats, stretches
from uplift_frames._core.variance.intervals import quantile

_PAIRS, _SEED = 2_000, 20_110_101
_ROWS_AT_ONCE = 128


@lru_cache(maxsize=1)
def _standard_normals(rows: int) -> Floats:
    """Fixed, so that results repeat. A row is the same however many follow it."""
    return np.random.default_rng(_SEED).standard_normal((rows, _PAIRS))


def normal_draws(covariance: Floats, zeros: int = 0) -> Floats:
    """[draw, estimate] from N(0, covariance), after that many columns of `zeros`.

    Each draw also stands for its opposite, so that a linear mean is exactly 0.
    The symmetric root Q sqrt(L) Q' is stable under rounding noise, unlike Q sqrt(L).
    """
    scale = np.sqrt(np.maximum(np.diag(covariance), 0.0))
    divisor = np.where(scale > 0, scale, np.inf)
    values, vectors = np.linalg.eigh(covariance / np.outer(divisor, divisor))
    root = (vectors * np.sqrt(np.where(values > 1e-10, values, 0.0))) @ vectors.T
    normals = _standard_normals(_ROWS_AT_ONCE * (len(scale) // _ROWS_AT_ONCE + 1))
    draws: Floats = normals[: len(scale)].T @ np.hstack(
        [np.zeros((len(root), zeros)), root * scale]
    )
    return draws


def _in_cache(draws: Floats, of_each: Callable[[Floats], Floats]) -> Floats:
    parts = stretches(len(draws), CHUNK // 2 // draws.shape[1] + 1)
    return np.concatenate([of_each(draws[part]) for part in parts])


def optimism_of_peak(draws: Floats, values: Floats) -> float:
    """The noise that the highest of the redrawn values has on its side, on average."""

    def noise_at_peaks(noise: Floats) -> Floats:
        each = np.arange(len(noise))
        peak, opposite = (values + noise).argmax(axis=1), (values - noise).argmax(axis=1)
        both: Floats = noise[each, peak] - noise[each, opposite]
        return both

    return max(float(_in_cache(draws, noise_at_peaks).mean()) / 2, 0.0)


def simultaneous_critical(
    draws: Floats, scale: Floats, level: float, freedom: float, less: int | None = None
) -> float:
    """The multiplier that covers all columns at once: a quantile of max |draw| / scale.

    A column whose scale is about 0 is left out. The column `less` is first taken off all.
    """
    from scipy.special import ndtr

    per_scale = 1 / np.where(scale > 1e-6 * scale.max(initial=0.0), scale, np.inf)

    def largest(noise: Floats) -> Floats:
        sizes = noise.copy() if less is None else noise - noise[:, less, None]
        sizes *= per_scale
        places = np.abs(sizes, out=sizes).argmax(axis=1)  # faster than max, along short rows
        found: Floats = sizes[np.arange(len(sizes)), places]
        return found

    limit = np.quantile(_in_cache(draws, largest).repeat(2), level)
    return float(quantile(max(float(ndtr(limit)), (1 + level) / 2), np.array([freedom]))[0])
