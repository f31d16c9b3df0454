"""The regression behind covariate adjustment (CUPED)."""

import numpy as np

from uplift_frames._core.arrays import Floats, safe_divide


def within_arm_slopes(moments: Floats, *, weighted_by_propensity: bool) -> tuple[Floats, Floats]:
    """[segment, covariate]: least squares of y on x, centred within arms, with weights 1/p^2.

    Beside the slopes is each segment's rank: the number of them that the data determine.
    `moments[segment, arm]` holds the weighted sums of products of (1, x..., y). If their weights
    lack 1/p^2, then p is the arm's observed share. Constant or repeated covariates cost nothing.
    """
    size, sums = moments[:, :, 0, 0], moments[:, :, 0, 1:]
    explained = sums[..., :, None] * sums[..., None, :] * safe_divide(1.0, size)[..., None, None]
    arm_weight = np.ones_like(size) if weighted_by_propensity else safe_divide(1.0, size) ** 2
    within = np.einsum("sa,saij->sij", arm_weight, moments[:, :, 1:, 1:] - explained)
    scale = safe_divide(
        1.0, np.sqrt(np.einsum("sa,saii->si", arm_weight, moments[:, :, 1:-1, 1:-1]))
    )
    # Scaled to a unit diagonal, one absolute bound tells rounding noise from real variation.
    values, vectors = np.linalg.eigh(within[:, :-1, :-1] * scale[:, :, None] * scale[:, None, :])
    along = np.einsum("sij,si->sj", vectors, within[:, :-1, -1] * scale)
    solution = np.einsum(
        "sij,sj->si", vectors, along * safe_divide(1.0, np.where(values > 1e-10, values, 0.0))
    )
    return solution * scale, (values > 1e-10).sum(axis=1).astype(np.float64)
