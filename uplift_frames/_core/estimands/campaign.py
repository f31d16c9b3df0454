"""The profit of a whole campaign, in which each segment's rule was picked on its own.

The segments' corrected profits must not be added up. Each keeps a little luck, and over many
segments that adds up faster than their errors do. So each segment gives a part that has none.
"""

import numpy as np

from uplift_frames._core.arrays import Floats, over
from uplift_frames._core.variance.draws import optimism_of_peak, redrawn_peaks

_BLUR = 0.5
"""a: the noise added for choosing, in standard errors. Less would leave more in the judging."""
INFLATION = 1 + _BLUR**2
"""Of the variance of whatever is seen through that noise."""


def with_variance(noise: Floats, variance: Floats) -> Floats:
    """Draws [draw, candidate], rescaled to exactly these mean squares.

    All segments share the same standard normals, so a chance error in their variance would add up.
    """
    return noise * np.sqrt(over(variance * len(noise), np.einsum("ij,ij->j", noise, noise)))


def part_of_total(profit: Floats, noise: Floats, variance: Floats) -> tuple[float, float]:
    """One segment's part, and the mean variance of the candidates that it rests on.

    Each array has a place for every candidate, and place 0 is nobody. With X the profits and E a
    draw of their errors, X + aE and X - E/a are independent, as two halves of a trial would be.
    Each draw chooses by the first, as `choose_peak` would, and is judged by the second, in which
    that choice has no luck.
    """
    hurdle = optimism_of_peak(noise, profit) * np.sqrt(INFLATION)
    peak, there = redrawn_peaks(noise, profit / _BLUR)
    treats = profit[peak] + _BLUR * there > hurdle
    judged = profit[peak] - there / _BLUR
    return float(np.mean(judged * treats)), float(np.mean(variance[peak] * treats))
