"""The peak of noisy profit curves, corrected for having been picked."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table
from uplift_frames._core.cuts import ROUNDING
from uplift_frames._core.variance.draws import normal_draws, optimism_of_peak, simultaneous_critical
from uplift_frames._core.variance.intervals import critical


class Candidates(NamedTuple):
    """The points of one profit curve in one segment, such as a model's depths."""

    table: Table
    """Each one's `estimate` and `share`, and any other columns to be read at the choice."""
    covariance: Floats
    """[candidate, candidate], of the estimates."""
    widening: Floats
    """For `pays`, a factor of 1 or more on the error. Null where the normal law cannot be used."""


def after_nobody(columns: Sequence[Floats]) -> Floats:
    """The curves' values end to end, after a 0 for treating nobody, as the draws have them."""
    return np.concatenate([[0.0], *columns])


def best_curve(curves: Sequence[Candidates]) -> int:
    """The first with the highest peak. Curves that end at everybody differ there by rounding."""
    peaks = np.array([curve.table["estimate"].max() for curve in curves])
    size = max(np.abs(curve.table["estimate"]).max() for curve in curves)
    return int(np.argmax(peaks >= peaks.max() - 1_000 * ROUNDING * size))


def choose_peak(
    curves: Sequence[Candidates], noise: Floats, level: float | None, degrees: float
) -> dict[str, float | bool]:
    """Pick the highest profit on any of the curves, or nobody, whose profit is exactly 0.

    `noise` is [draw, candidate], from the joint law of the errors: a column of zeros for nobody,
    then each curve's. The answer has `naive`, the range of shares on the best curve and, unless
    nobody is chosen, that curve's columns at the choice, with an interval and `pays`.
    """
    best = best_curve(curves)
    table, covariance, widening = curves[best]
    # On the best curve alone, place 0 is nobody too.
    profit, share = after_nobody([table["estimate"]]), after_nobody([table["share"]])
    peak = int(profit.argmax())
    optimism = optimism_of_peak(noise, after_nobody([each.table["estimate"] for each in curves]))
    chosen = peak if profit[peak] > optimism else 0

    choice: dict[str, float | bool] = {"naive": profit[peak]}
    if chosen:
        choice |= {name: values[chosen - 1] for name, values in table.items()}
        choice["estimate"] = profit[chosen] - optimism
    if level is None:
        return choice

    # The range is about one curve, so it takes the draws that the curve would have alone.
    own = normal_draws(covariance, zeros=1) if curves[1:] else noise
    as_good = _as_good_as_peak(profit, np.pad(covariance, (1, 0)), own, level, degrees)
    as_good[chosen] = True
    if chosen:
        error = np.sqrt(max(covariance[chosen - 1, chosen - 1], 0.0))
        margin = float(critical(level, np.array([degrees]))[0]) * error
        # The band is no narrower than the interval, so it is needed only past that.
        strength = profit[chosen] / widening[chosen - 1]
        choice["pays"] = bool(
            strength > margin and strength > _band(curves, noise, level, degrees) * error
        )
        low, high = choice["estimate"] - margin, choice["estimate"] + margin
        choice |= {"std_error": error, "conf_low": low, "conf_high": high}
        as_good[0] &= not choice["pays"]  # a depth that pays has been told from nobody
    return choice | {"share_low": share[as_good].min(), "share_high": share[as_good].max()}


def variances(curves: Sequence[Candidates]) -> Floats:
    return after_nobody([np.diag(each.covariance) for each in curves]).clip(min=0)


def _band(curves: Sequence[Candidates], noise: Floats, level: float, degrees: float) -> float:
    """The multiplier that covers every candidate at once."""
    normal = np.isfinite(after_nobody([each.widening for each in curves]))
    return simultaneous_critical(noise, np.sqrt(variances(curves)) * normal, level, degrees)


def _as_good_as_peak(
    profit: Floats, covariance: Floats, noise: Floats, level: float, degrees: float
) -> Flags:
    """Whose gap to the peak lies within a simultaneous band of the gaps."""
    variance, peak = np.diag(covariance).clip(min=0), int(profit.argmax())
    error = np.sqrt((variance + variance[peak] - 2 * covariance[peak]).clip(min=0))
    multiplier = simultaneous_critical(noise, error, level, degrees, less=peak)
    as_good: Flags = profit[peak] - profit <= multiplier * error
    return as_good
