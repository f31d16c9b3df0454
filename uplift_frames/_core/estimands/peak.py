"""The peak of a noisy profit curve, corrected for having been picked."""

import numpy as np

from uplift_frames._core.arrays import Floats, Table
from uplift_frames._core.variance.draws import normal_draws, optimism_of_peak, simultaneous_critical
from uplift_frames._core.variance.intervals import critical


def choose_peak(
    depths: Table, covariance: Floats, widening: Floats, level: float | None, degrees: float
) -> dict[str, float | bool]:
    """Pick the peak of one segment's profits. Place 0 is nobody, whose profit is exactly 0."""
    profit, share = np.append(0.0, depths["estimate"]), np.append(0.0, depths["share"])
    noise = normal_draws(covariance, zeros=1)
    covariance = np.pad(covariance, (1, 0))
    variance, peak = np.diag(covariance).clip(min=0), int(profit.argmax())
    optimism = optimism_of_peak(noise, profit)
    chosen = peak if profit[peak] > optimism else 0

    choice: dict[str, float | bool] = {"naive": profit[peak]}
    if chosen:
        choice |= {name: values[chosen - 1] for name, values in depths.items()}
        choice["estimate"] = profit[chosen] - optimism
    if level is None:
        return choice

    gap_error = np.sqrt((variance + variance[peak] - 2 * covariance[peak]).clip(min=0))
    gap_multiplier = simultaneous_critical(noise, gap_error, level, degrees, less=peak)
    as_good = profit[peak] - profit <= gap_multiplier * gap_error
    as_good[chosen] = True
    if chosen:
        error, band = np.sqrt(variance), np.append(False, np.isfinite(widening))
        margin = float(critical(level, np.array([degrees]))[0]) * error[chosen]
        # The band is no narrower than the interval, so it is needed only past that.
        strength = profit[chosen] / widening[chosen - 1]
        choice["pays"] = bool(
            strength > margin
            and strength
            > simultaneous_critical(noise, error * band, level, degrees) * error[chosen]
        )
        low, high = choice["estimate"] - margin, choice["estimate"] + margin
        choice |= {"std_error": error[chosen], "conf_low": low, "conf_high": high}
        as_good[0] &= not choice["pays"]  # a depth that pays has been told from nobody
    return choice | {"share_low": share[as_good].min(), "share_high": share[as_good].max()}
