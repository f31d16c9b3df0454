"""The arms' mean outcomes, and their difference or ratio, as functions of some rows' sums.

m1 = Yt / T is the mean of the treated, and m0 = Yc / C that of the control group.
"""

from typing import Literal, NamedTuple

import numpy as np

from uplift_frames._core.arrays import Floats, null_unless, safe_divide
from uplift_frames._core.influence import added, scaled
from uplift_frames._core.sums import Coefficients, Sums, Z


def arm_mean(sums: Sums, outcome: Literal["Y", "raw_"], arm: str) -> Floats:
    """An arm's mean per person, or per unit of a ratio's denominator; null if empty."""
    divisor = sums[f"D{arm}"]
    present = divisor > 0
    if sums.design.ratio:  # a difference of running sums may be left just above 0 by rounding
        present &= sums[f"counted_{arm}"] > 0
    return null_unless(present, sums[outcome + arm] / divisor)


def effect(treated: Sums, control: Sums) -> Floats:
    """m1 - m0; null where an arm is empty."""
    one, zero = arm_mean(treated, "Y", "t"), arm_mean(control, "Y", "c")
    return one - zero


def mean_gradient(sums: Sums, outcome: str, weight: str) -> Coefficients:
    per_weight = safe_divide(1.0, sums[weight])
    return {weight: -sums[outcome] * per_weight * per_weight, outcome: per_weight}


def effect_gradient(sums: Sums) -> Coefficients:
    return DIFFERENCE.gradient(sums)


def lift(treated: Sums, control: Sums) -> Floats:
    """m1 / m0 - 1; null unless both means are above 0.

    Adjustment shifts both means of a slice by its covariates, so the effect is set against the
    controls' mean as observed.
    """
    base = arm_mean(control, "raw_", "c")
    ratio = effect(treated, control) / base
    return null_unless((treated["raw_t"] > 0) & (base > 0) & (ratio > -1), ratio)


class Contrast(NamedTuple):
    """How the arms' means are compared: m1 - m0, or m1 / m0 - 1."""

    relative: bool = False

    @property
    def kind(self) -> Literal["effect", "lift"]:
        return "lift" if self.relative else "effect"

    @property
    def features(self) -> tuple[str, ...]:
        return (*Z, "Dt", "Dc", "raw_c") if self.relative else (*Z, "Dt", "Dc")

    def value(self, treated: Sums, control: Sums) -> Floats:
        return (lift if self.relative else effect)(treated, control)

    def gradients(self, treated: Sums, control: Sums) -> tuple[Coefficients, Coefficients]:
        of_treated, of_control = control.design.divisors
        one = mean_gradient(treated, "Yt", of_treated)
        zero = mean_gradient(control, "Yc", of_control)
        if not self.relative:
            return one, scaled(zero, -1.0)
        per_base = safe_divide(control[of_control], control["raw_c"])
        base = mean_gradient(control, "raw_c" if control.design.adjusted else "Yc", of_control)
        ratio = np.nan_to_num(effect(treated, control)) * per_base
        return scaled(one, per_base), scaled(added(zero, scaled(base, ratio)), -per_base)

    def gradient(self, sums: Sums) -> Coefficients:
        return added(*self.gradients(sums, sums))


DIFFERENCE = Contrast()


def rounding_noise(total: Sums) -> Floats:
    """Per-person differences below this are rounding error."""
    means: Floats = np.abs(total["Yt"] / total["Dt"]) + np.abs(total["Yc"] / total["Dc"])
    return 1e-14 * means


def without_noise(values: Floats, total: Sums) -> Floats:
    return np.where(np.abs(values) <= rounding_noise(total), 0.0, values)
