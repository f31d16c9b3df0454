"""Draws from the joint law of several estimates, and the simultaneous limits that they give."""

from functools import lru_cache

import numpy as np

from uplift_frames._core.arrays import Floats
from uplift_frames._core.variance.intervals import quantile

_DRAWS, _SEED = 4_000, 20_110_101


@lru_cache(maxsize=1)
def _standard_normals(size: int) -> Floats:
    """Fixed draws in opposite pairs, so that results repeat and a linear mean is exactly 0."""
    half = np.random.default_rng(_SEED).standard_normal((size, _DRAWS // 2)).T
    return np.concatenate([half, -half])


def normal_draws(covariance: Floats) -> Floats:
    """[draw, estimate] from N(0, covariance).

    The symmetric root Q sqrt(L) Q' is stable under rounding noise, unlike Q sqrt(L).
    """
    scale = np.sqrt(np.maximum(np.diag(covariance), 0.0))
    divisor = np.where(scale > 0, scale, np.inf)
    values, vectors = np.linalg.eigh(covariance / np.outer(divisor, divisor))
    root = (vectors * np.sqrt(np.where(values > 1e-10, values, 0.0))) @ vectors.T
    draws: Floats = _standard_normals(len(scale)) @ root * scale
    return draws


def simultaneous_critical(draws: Floats, scale: Floats, level: float, freedom: float) -> float:
    """The multiplier that covers all columns at once: a quantile of max |draw| / scale."""
    from scipy.special import ndtr

    varying = scale > 1e-6 * scale.max(initial=0.0)
    largest = np.abs(draws[:, varying] / scale[varying]).max(axis=1, initial=0.0)
    tail = max(float(ndtr(np.quantile(largest, level))), (1 + level) / 2)
    return float(quantile(tail, np.array([freedom]))[0])
