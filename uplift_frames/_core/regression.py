"""The regression behind covariate adjustment (CUPED)."""

import numpy as np

from uplift_frames._core.arrays import Floats, Index, chunks, safe_divide

_VALUES_AT_A_TIME = 2**22


def within_arm_slopes(gram: Floats, x: Index, y: Index, arms: Index) -> tuple[Floats, Floats]:
    """[segment, covariate, outcome]: least squares of each y on x, centred within arms.

    Beside the slopes is each segment's rank: the number of them that the data determine.
    `gram[segment]` holds the weighted sums of products of some columns, among which are the
    covariates, the outcomes and a dummy for each arm. Constant or repeated covariates cost nothing.
    """
    step = max(_VALUES_AT_A_TIME // gram.shape[1] ** 2, 1)
    slopes, ranks = zip(
        *(_fit(gram[at], x, y, arms) for at in chunks(len(gram), step)), strict=True
    )
    return np.concatenate(slopes), np.concatenate(ranks)


def _fit(gram: Floats, x: Index, y: Index, arms: Index) -> tuple[Floats, Floats]:
    both = np.concatenate([x, y])
    sums = gram[:, arms[:, None], both]  # [segment, arm, column]
    means = sums[..., : len(x)] * safe_divide(1.0, gram[:, arms, arms])[..., None]
    within = gram[:, x[:, None], both] - means.swapaxes(1, 2) @ sums
    # Scaled to a unit diagonal, one absolute bound tells rounding noise from real variation.
    scale = safe_divide(1.0, np.sqrt(gram[:, x, x]))[..., None]
    within *= scale
    values, vectors = np.linalg.eigh(within[..., : len(x)] * scale.swapaxes(1, 2))
    along = vectors.swapaxes(1, 2) @ within[..., len(x) :]
    along *= safe_divide(1.0, np.where(values > 1e-10, values, 0.0))[..., None]
    return vectors @ along * scale, (values > 1e-10).sum(axis=1).astype(np.float64)
