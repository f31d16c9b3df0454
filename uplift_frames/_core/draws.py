"""Joint normal draws of estimates, for simultaneous intervals and the winner's curse."""

from functools import lru_cache

import numpy as np

from uplift_frames._core.arrays import Floats, Index, safe_divide
from uplift_frames._core.intervals import quantile

PAIRS = 2_000
_SEED = 20_110_101
_ROWS_AT_ONCE = 128


@lru_cache(maxsize=1)
def _stored_normals(rows: int) -> Floats:
    """Seeded, so that results repeat. A row is the same however many follow it."""
    return np.random.default_rng(_SEED).standard_normal((rows, PAIRS))


def standard_normals(rows: int, pairs: int = PAIRS) -> Floats:
    """[row, draw], the same at every call. Each draw also stands for its opposite."""
    stored = _stored_normals(_ROWS_AT_ONCE * (rows * pairs // PAIRS // _ROWS_AT_ONCE + 1))
    return stored.ravel()[: rows * pairs].reshape(rows, pairs)


def correlation_of(covariance: Floats) -> tuple[Floats, Floats]:
    """The correlations, which are 0 for an estimate with no variance, and the standard errors."""
    scale = np.sqrt(np.maximum(np.diag(covariance), 0.0))
    divisor = np.where(scale > 0, scale, np.inf)
    return covariance / np.outer(divisor, divisor), scale


def symmetric_root(correlation: Floats, *, inverse: bool = False) -> Floats:
    """Q sqrt(L) Q', which is stable under rounding noise, unlike Q sqrt(L)."""
    values, vectors = np.linalg.eigh(correlation)
    roots = np.sqrt(np.where(values > 1e-10, values, 0.0))
    root: Floats = (vectors * (safe_divide(1.0, roots) if inverse else roots)) @ vectors.T
    return root


def normal_draws(covariance: Floats, zeros: int = 0) -> Floats:
    """[draw, estimate] from N(0, covariance), after that many columns of `zeros`.

    Each draw also stands for its opposite, so that a linear mean is exactly 0.
    """
    correlation, scale = correlation_of(covariance)
    root = np.hstack([np.zeros((len(scale), zeros)), symmetric_root(correlation) * scale])
    draws: Floats = standard_normals(len(scale)).T @ root
    return draws


def redrawn_peaks(draws: Floats, values: Floats) -> tuple[Index, Floats]:
    """For each draw and each opposite: where `values` plus it peaks, and its noise there."""
    each, redrawn = np.arange(len(draws)), values + draws
    peak, opposite = redrawn.argmax(axis=1), np.subtract(values, draws, out=redrawn).argmax(axis=1)
    return np.append(peak, opposite), np.append(draws[each, peak], -draws[each, opposite])


def optimism_of_peak(draws: Floats, values: Floats) -> float:
    """The winner's curse: the mean noise in the highest redrawn value."""
    noise, opposite = redrawn_peaks(draws, values)[1].reshape(2, -1)
    return max(float((noise + opposite).mean()) / 2, 0.0)


def simultaneous_critical(
    draws: Floats, scale: Floats, level: float, dof: float, less: int | None = None
) -> float:
    """A quantile of max |draw| / scale.

    A column whose scale is about 0 is left out. The column `less` is first subtracted from all.
    """
    from scipy.special import ndtr

    sizes = draws.copy() if less is None else draws - draws[:, less, None]
    sizes *= 1 / np.where(scale > 1e-6 * scale.max(initial=0.0), scale, np.inf)
    places = np.abs(sizes, out=sizes).argmax(axis=1)  # faster than max, along short rows
    largest = np.sort(sizes[np.arange(len(sizes)), places]).repeat(2)
    limit = np.interp(level * (len(largest) - 1), np.arange(len(largest)), largest)  # a quantile
    return float(quantile(max(float(ndtr(limit)), (1 + level) / 2), np.array([dof]))[0])
