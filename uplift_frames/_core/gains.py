"""The three gain curves, and the estimates that are read at cuts.

z_i     row i's part of the sums (N, T, C, Yt, Yc), and w_i its weight
S, P    those sums over any rows, and over the rows above a cut; m1 = Yt / T and m0 = Yc / C
W, T_B  the whole segment's N and T; g_B is a curve's last point
g, D    a curve as a function of the sums, and its gradient
f_i     row i's influence; phi_i is the part of the row that lies above the cut
zbar    z per unit of weight among the rows around the cut
"""

from typing import Literal, TypeAlias

import numpy as np

from uplift_frames._core.arrays import Floats, Index, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_end
from uplift_frames._core.estimate import EVERYONE, NOBODY, Estimate, People, Slice
from uplift_frames._core.influence import Influence, added, at_fixed_share, scaled
from uplift_frames._core.means import effect, effect_gradient, without_noise
from uplift_frames._core.sums import Coefficients, Sums
from uplift_frames._core.tally import Tally, has_both_arms

Gain: TypeAlias = Literal["uplift", "qini", "qini_global"]


def takes_empty_arm_as_zero(kind: Gain, tally: Tally) -> Floats:
    """Per segment, 1 where an arm that has not yet appeared has mean 0, as is published.

    That suits a binary or zero-inflated outcome. Any other's area would depend on where its 0 lies,
    so its gain is 0 until both arms have appeared. The global ratio needs neither arm's mean.
    """
    always = tally.distribution.published or kind == "qini_global"
    sparse = tally.distribution.is_sparse(tally.design, np.arange(tally.segments))
    return (sparse | always).astype(np.float64)


def _counted(values: Coefficients, sums: Sums, as_zero: Floats | None) -> Coefficients:
    if as_zero is None or as_zero.all():
        return values
    treated, controls = sums["rows_t"], sums["rows_c"]
    if treated.min(initial=1.0) > 0 and controls.min(initial=1.0) > 0:
        return values
    return scaled(values, np.maximum((treated > 0) & (controls > 0), as_zero))


def gain(kind: Gain, sums: Sums, overall_ratio: Floats, as_zero: Floats | None = None) -> Floats:
    """g(S). `as_zero` is from `takes_empty_arm_as_zero`, where an arm may be empty."""
    return _counted({"g": _gain(kind, sums, overall_ratio)}, sums, as_zero)["g"]


def _gain(kind: Gain, sums: Sums, overall_ratio: Floats) -> Floats:
    if kind == "uplift":
        return sums["N"] * (sums.per("Yt", "T") - sums.per("Yc", "C"))
    return sums["Yt"] - (sums.per("T", "C") if kind == "qini" else overall_ratio) * sums["Yc"]


def gain_gradient(
    kind: Gain,
    sums: Sums,
    overall_ratio: Floats,
    as_zero: Floats | None = None,
    factor: Floats | None = None,
) -> Coefficients:
    """D, the gradient of g(S) with the overall ratio held fixed, times any `factor`."""
    factor = np.ones(sums["Yt"].shape) if factor is None else factor
    return _counted(_gain_gradient(kind, sums, overall_ratio, factor), sums, as_zero)


def _gain_gradient(kind: Gain, sums: Sums, overall_ratio: Floats, factor: Floats) -> Coefficients:
    if kind == "qini_global":
        return {"Yt": factor, "Yc": -overall_ratio * factor}
    mean_control = sums.per("Yc", "C")
    if kind == "qini":
        ratio, negative = sums.per("T", "C"), -factor
        by_controls = mean_control * ratio * factor
        return {
            "T": mean_control * negative,
            "C": by_controls,
            "Yt": factor,
            "Yc": ratio * negative,
        }
    effect = sums.per("Yt", "T") - mean_control
    return {"N": effect * factor, **scaled(effect_gradient(sums), sums["N"] * factor)}


def arm_ratio(total: Sums) -> Floats:
    return total["T"] / total["C"]


def arm_ratio_gradient(total: Sums) -> Coefficients:
    return {"T": 1 / total["C"], "C": -arm_ratio(total) / total["C"]}


def share_of_total(tally: Tally, segment: Index, name: str) -> Estimate:
    """The segment's sum `name` per person, such as T_B / W."""
    total = tally.total_of(segment)
    value = total[name] / total["N"]
    return Estimate(
        segment,
        value,
        lambda: Influence(
            tally, segment, added({name: 1 / total["N"]}, {"N": -value / total["N"]})
        ),
        NOBODY,
    )


def at_share_per_person(cuts: Cuts, value: Floats, gradient: Coefficients) -> Influence:
    """The influence of g(P) / W, given that value and the gradient of g."""
    influence = at_fixed_share(cuts, gradient)
    influence = influence.plus(Influence(cuts.tally, cuts.segment, {"N": -value}))
    return influence.times(1 / cuts.total["N"])


def height(kind: Gain, cuts: Cuts) -> Estimate:
    """g(P) / W: the curve at each cut, per person in the whole segment."""
    sums, total = cuts.sums, cuts.total
    ratio = arm_ratio(cuts.tally.total)[cuts.segment]
    as_zero = takes_empty_arm_as_zero(kind, cuts.tally)[cuts.segment]
    value = gain(kind, sums, ratio, as_zero) / total["N"]

    def influence() -> Influence:
        own = at_share_per_person(cuts, value, gain_gradient(kind, sums, ratio, as_zero))
        if kind != "qini_global":
            return own
        through_ratio = scaled(arm_ratio_gradient(total), -sums["Yc"] / total["N"])
        return own.plus(Influence(cuts.tally, cuts.segment, through_ratio))

    people = People.of(Slice(cuts)) | (EVERYONE if kind == "qini_global" else NOBODY)
    return Estimate(cuts.segment, value, influence, people)


def final_height(kind: Gain, tally: Tally, segment: Index) -> Estimate:
    """|g_B| / W. Both Qini curves end at the same height, so the prefix form serves for both."""
    total = cut_at_end(tally, segment).sums
    kind = "uplift" if kind == "uplift" else "qini"
    signed = without_noise(gain(kind, total, arm_ratio(total)) / total["N"], total)
    signed = null_unless(has_both_arms(total), signed)

    def influence() -> Influence:
        gradient = added(gain_gradient(kind, total, arm_ratio(total)), {"N": -signed})
        return Influence(tally, segment, scaled(gradient, np.sign(signed) / total["N"]))

    return Estimate(segment, np.abs(signed), influence)


def per_person(kind: Gain, tally: Tally, estimate: Estimate) -> Estimate:
    """A Qini curve counts treated people, so it is divided by T_B instead of W."""
    if kind == "uplift":
        return estimate
    return estimate / share_of_total(tally, estimate.segment, "T")


def pseudo_outcome(total: Sums) -> Coefficients:
    """G with G . z_i = w_i Gamma_i, where Gamma = (y - m)(t - e) / (e (1 - e)).

    Written out, Gamma = m1 - m0 + t (y - m1) / e - (1 - t)(y - m0) / (1 - e). With propensities
    z holds the 1/e already; without, e is the observed treated share.
    """
    gradient = effect_gradient(total)
    treated, control = (total["T"], total["C"]) if total.design.propensity else (total["N"],) * 2
    scale = {"T": treated, "Yt": treated, "C": control, "Yc": control}
    return {"N": effect(total, total)} | {name: gradient[name] * scale[name] for name in gradient}
