"""What can distort an area: an arm that appears late, an outcome far from 0, a divisor of 0."""

from dataclasses import replace

import numpy as np

from uplift_frames._core.arrays import Floats
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands.areas import area
from uplift_frames._core.estimands.gains import Gain, per_person
from uplift_frames._core.sums import PLAIN, TERMS
from uplift_frames._core.tally import Tally, has_both_arms

_LATE_ARM_SHARE, _EARLY_BLOCKS = 0.05, 32
_OUTCOME_OF_ONE = (("Yt", "T"), ("Yc", "C"))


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
        tally.has_both_arms & (share > _LATE_ARM_SHARE) & tally.flaws.whole,
        lambda s: f"the top {share[s]:.1%} by {tally.name!r} lies before both arms have appeared",
        kind="gap",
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
        (np.abs(moved) > error / 4) & tally.flaws.whole,
        lambda s: (
            f"column {data.name('outcome')} has mean {mean[s]:.6g}, which moves the area of "
            f"{tally.name!r} by {moved[s]:.3g}"
        ),
    )


def warn_of_zero_denominator(data: TrialData, tally: Tally, normalize: str, value: Floats) -> None:
    what = "overall effect" if normalize == "final" else "perfect area"
    data.findings.caution(
        f"normalize={normalize!r} gives null: {{}}. Use normalize='per_person'.",
        tally.has_both_arms & (value == 0),
        lambda _: f"its denominator, the {what}, is 0",
    )
