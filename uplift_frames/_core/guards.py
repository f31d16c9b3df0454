"""Signs that a number would mislead: a missing arm, a late second arm, a drifting treated share."""

from collections.abc import Iterator, Sequence

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.evidence import Evidence
from uplift_frames._core.sums import Coefficients, Sums
from uplift_frames._core.tally import Chunk, Tally, has_both_arms
from uplift_frames._core.variance.influence import Influence
from uplift_frames._core.variance.intervals import p_value
from uplift_frames._core.variance.spread import freedom, influence_products
from uplift_frames._errors import UpliftError

DRIFT_P_VALUE = 0.001
_LATE_ARM_SHARE, _EARLY_BLOCKS = 0.05, 32
_LONG_TALLY, _DRIFT_CELLS = 2**20, 256
_PRECISION, _LIGHTEST = 1e-13, 1e-60


def arm_counts(treated: float, control: float) -> str:
    def count(number: float) -> str:
        return f"{number:,.6g}" if 0 < number < 1000 else f"{number:,.0f}" if number else "no"

    return f"{count(treated)} treated, {count(control)} control" if treated + control else "no rows"


def require_both_arms(evidence: Evidence, tally: Tally) -> None:
    total = tally.total
    lightest = np.minimum(total["Nt"], total["Nc"])
    if ((lightest > 0) & (lightest < _LIGHTEST)).any():
        raise UpliftError(
            f"column {evidence.name('weight')} has weights too close to 0 to square, in a whole "
            "arm; multiply them by a large constant, which changes no estimate per person."
        )
    if tally.design.effects:
        evidence.findings.refuse(~tally.has_both_arms, lambda _: "there are no rows to analyse")
        return
    treatment = evidence.name("treatment")
    evidence.findings.refuse(
        ~tally.has_both_arms,
        lambda s: (
            f"column {treatment} has {arm_counts(total['rows_t'][s], total['rows_c'][s])} among "
            "the rows analysed; an effect needs both arms, so check the filters and "
            "control= / treated="
        ),
    )


def warn_of_late_arm(evidence: Evidence, tally: Tally) -> None:
    """Until both arms have appeared, the curve takes the empty arm's mean as 0."""
    early = tally.through(np.minimum(tally.starts[:-1] + _EARLY_BLOCKS, tally.starts[1:] - 1))
    if (has_both_arms(early) & (early["N"] <= _LATE_ARM_SHARE * tally.total["N"])).all():
        return
    segment = np.arange(tally.segments)
    share = tally.before(tally.first_block(segment, has_both_arms), segment)["N"] / tally.total["N"]
    evidence.findings.caution(
        "One arm is missing from the top of the ranking: {}. The area takes that arm's mean as 0 "
        "there. Check that the score does not depend on the treatment, or use more rows.",
        tally.has_both_arms & (share > _LATE_ARM_SHARE),
        lambda s: f"the top {share[s]:.1%} by {tally.name!r} lies before both arms have appeared",
    )


def drift_p_value(evidence: Evidence, tally: Tally) -> Floats:
    """The rank-sum test of the arms: do the treated sit higher in the ranking than the controls?

    The statistic is the difference of mean mid-ranks, each arm weighted as in the estimates.
    """
    total, design = tally.total, tally.design
    difference, rank_variance = np.zeros(tally.segments), np.zeros(tally.segments)

    def ranks(chunk: Chunk) -> Floats:
        return (chunk.through["N"] + chunk.before["N"]) / chunk.spread(2 * total["N"]) - 0.5

    def contrast(chunk: Chunk, rank: Floats) -> Coefficients:
        return {"T": rank / chunk.spread(total["T"]), "C": -rank / chunk.spread(total["C"])}

    def blockwise() -> Iterator[tuple[Chunk, Coefficients]]:
        return ((chunk, contrast(chunk, ranks(chunk))) for chunk in tally.chunks(backwards=True))

    for chunk in tally.chunks():
        within, rank = chunk.within, ranks(chunk)
        chunk.reduce_into(difference, within.dot(contrast(chunk, rank)))
        chunk.reduce_into(rank_variance, within["N"] * rank**2)
    if design.weighted or design.propensity or design.clustered:
        influence = Influence(tally, np.arange(tally.segments), {}, (), blockwise)
        variance = influence_products(evidence, [influence], tally.has_both_arms)[0, 0]
    else:
        variance = rank_variance / (total["N"] - 1) * (1 / total["T"] + 1 / total["C"])
    return p_value(difference, np.sqrt(variance), freedom(evidence))


def warn_of_drift(evidence: Evidence, tally: Tally) -> Flags:
    """A Qini curve counts treated people, so a falling treated share bends it up by itself."""
    if tally.design.propensity:
        return np.zeros(tally.segments, dtype=bool)
    tested = tally
    if len(tally) > _LONG_TALLY and not tally.design.clustered:
        # Ranks in a few hundred groups test as well as exact ones, for much less work.
        tested = tally.pooled(tally.coarse_edges(np.full(tally.segments, _DRIFT_CELLS)))
    p_values = drift_p_value(evidence, tested)
    drifts = tally.has_both_arms & (p_values < DRIFT_P_VALUE)
    evidence.findings.caution(
        "The treated share drifts along the ranking: {}. That bends a Qini curve by itself. "
        "Pass propensity= if the chance of treatment differed between people, or use auuc.",
        drifts,
        lambda s: f"p = {p_values[s]:.1g} for {tally.name!r}",
    )
    return drifts


def warn_of_lost_errors(evidence: Evidence, segment: Index, value: Floats, error: Floats) -> None:
    evidence.findings.caution(
        "Some standard errors are null: {}. More clusters are needed.",
        np.isfinite(value) & np.isnan(error) & evidence.design.clustered,
        lambda _: "leaving out a single cluster leaves no estimate",
        segment,
    )


def warn_of_no_spread(
    evidence: Evidence,
    tally: Tally,
    segment: Index,
    error: Floats,
    slices: Sequence[Sums],
    through: Sums,
) -> None:
    """An error of 0, or one lost in the rounding of the squares summed `through` the slice.

    `slices` has the sums of both arms, or of the treated and then of the controls.
    """
    design, total = evidence.design, tally.total
    treated, control = 1 / slices[0]["T"], 1 / slices[-1]["C"]
    if design.clustered:
        squares = (slices[0]["Yt"] * treated) ** 2 + (slices[-1]["Yc"] * control) ** 2
        floor = _PRECISION**2 * squares
    else:
        centre = 0.0 if through.centre is None else through.centre
        means = {"Yt": treated, "T": -centre * treated, "Yc": control, "C": -centre * control}
        floor = _PRECISION * through.products(means, means)
    evidence.findings.caution(
        "Some intervals are too narrow to trust: {}. Use larger slices, and check the outcome "
        "for placeholders such as 9999999999.",
        (error**2 <= floor) & ((total["Yt"] != 0) | (total["Yc"] != 0))[segment],
        lambda _: (
            f"column {evidence.name('outcome')} does not vary within the arms of a slice, or by "
            "too little beside its largest values"
        ),
        segment,
    )


def warn_of_zero_denominator(
    evidence: Evidence, tally: Tally, normalize: str, value: Floats
) -> None:
    what = "overall effect" if normalize == "final" else "perfect area"
    evidence.findings.caution(
        f"normalize={normalize!r} gives null: {{}}. Use normalize='per_person'.",
        tally.has_both_arms & (value == 0),
        lambda _: f"its denominator, the {what}, is 0",
    )
