"""The winner's curse: the optimism of the peak of noisy profit curves, and its correction.

Segments' corrected profits must not be added up: each keeps a little optimism, which grows faster
with their number than the error does. `part_of_total` gives each a part that has none.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, safe_divide
from uplift_frames._core.cuts import ROUNDING
from uplift_frames._core.draws import (
    normal_draws,
    optimism_of_peak,
    redrawn_peaks,
    simultaneous_critical,
)
from uplift_frames._core.intervals import critical
from uplift_frames._inference.covariance import Covariance, dof
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import Measurement
from uplift_frames._trial.trial import Trial

_BLUR = 0.5
"""a: the noise added for choosing, in standard errors. Less would leave more in the judging."""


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
    """The first curve with the highest peak, allowing for rounding where curves end alike."""
    peaks = np.array([curve.table["estimate"].max() for curve in curves])
    size = max(np.abs(curve.table["estimate"]).max() for curve in curves)
    return int(np.argmax(peaks >= peaks.max() - 1_000 * ROUNDING * size))


def choose_peak(
    curves: Sequence[Candidates], noise: Floats, level: float | None, degrees: float
) -> dict[str, float | bool]:
    """Pick the highest profit on any of the curves, or nobody, whose profit is exactly 0.

    `noise` is [draw, candidate], from the joint law of the errors: a column of zeros for nobody,
    then each curve's. The answer has `naive`, the range of shares on the best curve and, unless
    nobody is chosen, that curve's columns at the choice, with its `std_error` and `pays`.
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
        choice["std_error"] = error
        as_good[0] &= not choice["pays"]  # paying means significantly above nobody
    return choice | {"share_low": share[as_good].min(), "share_high": share[as_good].max()}


def variances(curves: Sequence[Candidates]) -> Floats:
    return after_nobody([np.diag(each.covariance) for each in curves]).clip(min=0)


def _band(curves: Sequence[Candidates], noise: Floats, level: float, degrees: float) -> float:
    """The critical value that covers every candidate at once."""
    normal = np.isfinite(after_nobody([each.widening for each in curves]))
    return simultaneous_critical(noise, np.sqrt(variances(curves)) * normal, level, degrees)


def _as_good_as_peak(
    profit: Floats, covariance: Floats, noise: Floats, level: float, degrees: float
) -> Flags:
    """Which candidates are not significantly below the peak, by a simultaneous band."""
    variance, peak = np.diag(covariance).clip(min=0), int(profit.argmax())
    error = np.sqrt((variance + variance[peak] - 2 * covariance[peak]).clip(min=0))
    critical_value = simultaneous_critical(noise, error, level, degrees, less=peak)
    as_good: Flags = profit[peak] - profit <= critical_value * error
    return as_good


INFLATION = 1 + _BLUR**2
"""The factor by which the noise of `_BLUR` inflates a variance."""


def with_variance(noise: Floats, variance: Floats) -> Floats:
    """Draws [draw, candidate], rescaled to exactly these mean squares.

    All segments share the same standard normals, so a chance error in their variance would add up.
    """
    return noise * np.sqrt(safe_divide(variance * len(noise), np.einsum("ij,ij->j", noise, noise)))


def part_of_total(profit: Floats, noise: Floats, variance: Floats) -> tuple[float, float]:
    """One segment's part, and the mean variance of the candidates that it rests on.

    Each array has a place for every candidate, and place 0 is nobody. With X the profits and E a
    draw of their errors, X + aE and X - E/a are independent, as two halves of a trial would be.
    Each draw chooses by the first, as `choose_peak` would, and is judged by the second, in which
    that choice has no optimism.
    """
    hurdle = optimism_of_peak(noise, profit) * np.sqrt(INFLATION)
    peak, there = redrawn_peaks(noise, profit / _BLUR)
    treats = profit[peak] + _BLUR * there > hurdle
    judged = profit[peak] - there / _BLUR
    return float(np.mean(judged * treats)), float(np.mean(variance[peak] * treats))


def with_limits(trial: Trial, choice: Table, own: Measurement, scale: Floats | float) -> Table:
    """The bounds of corrected profits, and whether they pay.

    A corrected profit keeps the distances to the limits of the chosen slice's `own` profit, which
    `scale` takes to the campaign's size. So it has a score interval if that slice has.
    """
    variance = (choice["std_error"] / scale)[None, None] ** 2
    bounds = Intervals(trial, own, covariance=Covariance(variance, dof(trial)[own.segment])).of()
    down, up = ((bounds[end] - own.value) * scale for end in ("conf_low", "conf_high"))
    return {
        "conf_low": choice["estimate"] + down,
        "conf_high": choice["estimate"] + up,
        "pays": choice["pays"] & (choice["naive"] > -down),
    }
