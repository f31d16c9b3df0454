"""Signs that a number would mislead: a missing or late arm, an offset, an error that is lost."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands.areas import area
from uplift_frames._core.estimands.gains import Gain, per_person
from uplift_frames._core.sums import PLAIN, TERMS, Sums
from uplift_frames._core.tally import Tally, has_both_arms
from uplift_frames._errors import UpliftError

_LATE_ARM_SHARE, _EARLY_BLOCKS = 0.05, 32
_OUTCOME_OF_ONE = (("Yt", "T"), ("Yc", "C"))
_PRECISION, _LIGHTEST = 1e-13, 1e-60


def arm_counts(treated: float, control: float) -> str:
    def count(number: float) -> str:
        return f"{number:,.6g}" if 0 < number < 1000 else f"{number:,.0f}" if number else "no"

    return f"{count(treated)} treated, {count(control)} control" if treated + control else "no rows"


def refuse_light_weights(data: TrialData, tally: Tally) -> None:
    if not tally.design.weighted:
        return
    lightest = np.minimum(tally.total["Nt"], tally.total["Nc"])
    if ((lightest > 0) & (lightest < _LIGHTEST)).any():
        raise UpliftError(
            f"column {data.name('weight')} has weights too close to 0 to square, in a whole "
            "arm; multiply them by a large constant, which changes no estimate per person."
        )


def require_both_arms(data: TrialData, tally: Tally) -> None:
    total = tally.total
    refuse_light_weights(data, tally)
    if tally.design.effects:
        data.findings.refuse(~tally.has_both_arms, lambda _: "there are no rows to analyse")
        return
    treatment = data.name("treatment")
    data.findings.refuse(
        ~tally.has_both_arms,
        lambda s: (
            f"column {treatment} has {arm_counts(total['rows_t'][s], total['rows_c'][s])} among "
            "the rows analysed; an effect needs both arms, so check the filters and "
            "control= / treated="
        ),
    )


def warn_of_late_arm(data: TrialData, tally: Tally) -> None:
    """Until both arms have appeared, the curve takes the empty arm's mean as 0."""
    early = tally.through(np.minimum(tally.starts[:-1] + _EARLY_BLOCKS, tally.starts[1:] - 1))
    if (has_both_arms(early) & (early["N"] <= _LATE_ARM_SHARE * tally.total["N"])).all():
        return
    segment = np.arange(tally.segments)
    share = tally.before(tally.first_block(segment, has_both_arms), segment)["N"] / tally.total["N"]
    data.findings.caution(
        "One arm is missing from the top of the ranking: {}. The area takes that arm's mean as 0 "
        "there. Check that the score does not depend on the treatment, or use more rows.",
        tally.has_both_arms & (share > _LATE_ARM_SHARE) & data.flaws(tally.name).whole,
        lambda s: f"the top {share[s]:.1%} by {tally.name!r} lies before both arms have appeared",
    )


def warn_of_offset(data: TrialData, tally: Tally, kind: Gain) -> None:
    """Taking an empty arm's mean as 0 moves an area by the outcome's mean times that of y = 1."""
    design, total = tally.design, tally.total
    if tally.distribution.offset is None or kind == "qini_global":
        return
    mean, deviation = tally.distribution.offset
    ones = {design.simplify(TERMS[y]): design.simplify(TERMS[n]) for y, n in _OUTCOME_OF_ONE}
    cumulative = {**tally.cumulative, **{y: tally.cumulative[n] for y, n in ones.items()}}
    constant = replace(tally, distribution=PLAIN, cumulative=cumulative)
    moved = mean * per_person(kind, constant, area(kind, constant)).value
    # The error of an area over pure noise, which needs no variance and is free of the offset.
    error = deviation * np.sqrt((1 / total["rows_t"] + 1 / total["rows_c"]) / 12)
    data.findings.caution(
        "The outcome lies far from 0: {}. Until both arms have appeared, an area takes the empty "
        "arm's mean as 0. Centre the outcome, by subtracting its mean.",
        (np.abs(moved) > error / 4) & data.flaws(tally.name).whole,
        lambda s: (
            f"column {data.name('outcome')} has mean {mean[s]:.6g}, which moves the area of "
            f"{tally.name!r} by {moved[s]:.3g}"
        ),
    )


def warn_of_no_baseline(data: TrialData, segment: Index, effect: Floats, lift: Floats) -> None:
    data.findings.caution(
        "Some relative effects are null: {}. Use larger slices, or the difference of the means.",
        np.isfinite(effect) & np.isnan(lift),
        lambda _: f"an arm's mean of column {data.name('outcome')} is not above 0",
        segment,
    )


def warn_of_lost_errors(data: TrialData, segment: Index, value: Floats, error: Floats) -> None:
    data.findings.caution(
        "Some standard errors are null: {}. More clusters are needed.",
        np.isfinite(value) & np.isnan(error) & data.design.clustered,
        lambda _: "leaving out a single cluster leaves no estimate",
        segment,
    )


def warn_of_no_variation(
    data: TrialData,
    tally: Tally,
    segment: Index,
    error: Floats,
    slices: Sequence[Sums],
    through: Sums,
    precision: float = _PRECISION,
) -> None:
    """An error of 0, or one lost in the rounding of the squares summed `through` the slice.

    `slices` has the sums of both arms, or of the treated and then of the controls.
    """
    design, total = data.design, tally.total
    if design.effects:  # a known effect may well be constant
        return
    treated, control = 1 / slices[0]["T"], 1 / slices[-1]["C"]
    if design.clustered:
        squares = (slices[0]["Yt"] * treated) ** 2 + (slices[-1]["Yc"] * control) ** 2
        floor = _PRECISION**2 * squares
    else:
        centre = 0.0 if through.centre is None else through.centre
        means = {"Yt": treated, "T": -centre * treated, "Yc": control, "C": -centre * control}
        floor = precision * through.products(means, means)
    data.findings.caution(
        "Some intervals are too narrow to trust: {}. Use larger slices, and check the outcome "
        "for placeholders such as 9999999999.",
        (error**2 <= floor) & ((total["Yt"] != 0) | (total["Yc"] != 0))[segment],
        lambda _: (
            f"column {data.name('outcome')} does not vary within the arms of a slice, or by "
            "too little beside its largest values"
        ),
        segment,
    )


def warn_of_zero_denominator(data: TrialData, tally: Tally, normalize: str, value: Floats) -> None:
    what = "overall effect" if normalize == "final" else "perfect area"
    data.findings.caution(
        f"normalize={normalize!r} gives null: {{}}. Use normalize='per_person'.",
        tally.has_both_arms & (value == 0),
        lambda _: f"its denominator, the {what}, is 0",
    )
