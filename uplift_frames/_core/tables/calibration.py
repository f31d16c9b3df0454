"""Whether scores are right as effect sizes, not only as a ranking."""

import numpy as np

from uplift_frames._core import gains
from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.evidence import Evidence
from uplift_frames._core.influence import Estimate, Influence, added, scaled
from uplift_frames._core.sums import Z
from uplift_frames._core.tables.columns import wald_interval
from uplift_frames._core.tally import Tally
from uplift_frames._core.uncertainty import Measurement, measure

_SUMS = (*Z, *(f"d{name}" for name in Z), "ddN")


def measure_calibration(evidence: Evidence, model: int, *, uncertain: bool) -> list[Measurement]:
    """The slope and the bias. The slope is null for a constant score; both for an infinite one."""
    tally, centre, scale = evidence.score_moments(model, _SUMS, uncertain=uncertain)
    return [
        measure(tally, lambda other: [_slope(other, scale)]),
        measure(tally, lambda other: [_bias(other, centre, scale)]),
    ]


def _slope(tally: Tally, scale: Floats) -> Estimate:
    """Weighted least squares of Gamma on d = (score - centre) / scale, with a sandwich error."""
    total, segment = tally.total, np.arange(tally.segments)
    pseudo = gains.pseudo_outcome(total)
    pseudo_by_score = {f"d{name}": value for name, value in pseudo.items()}
    mean_score, mean_pseudo = total["dN"] / total["N"], total.dot(pseudo) / total["N"]
    squares = total["ddN"] - mean_score * total["dN"]
    slope = (total.dot(pseudo_by_score) - mean_pseudo * total["dN"]) / squares
    intercept = mean_pseudo - slope * mean_score

    def influence() -> Influence:
        # f = w (d - mean d)(Gamma - intercept - slope d) / squares
        residual = added(pseudo, {"N": -intercept, "dN": -slope})
        residual_by_score = added(pseudo_by_score, {"dN": -intercept, "ddN": -slope})
        everywhere = added(residual_by_score, scaled(residual, -mean_score))
        return Influence(tally, segment, everywhere).times(1 / (squares * scale))

    defined = tally.has_both_arms & (scale > 0) & (squares > 0)
    return Estimate(segment, null_unless(defined, slope / scale), influence)


def _bias(tally: Tally, centre: Floats, scale: Floats) -> Estimate:
    segment = np.arange(tally.segments)
    offset = gains.share_of_total(tally, segment, "dN")
    mean = Estimate(segment, centre + scale * offset.value, lambda: offset.influence().times(scale))
    return mean.minus(gains.overall_effect(tally, segment))


def calibration_tables(evidence: Evidence, model: int, level: float | None) -> list[Table]:
    slope, bias = measure_calibration(evidence, model, uncertain=level is not None)
    usable, name = slope.tally.has_both_arms, slope.tally.name
    evidence.findings.refuse(
        usable & np.isnan(bias.value),
        lambda _: f"column {name!r} holds infinite scores, which have no mean; clip or drop them",
    )
    evidence.findings.caution(
        "The calibration slope is null: {}.",
        np.isnan(slope.value) & np.isfinite(bias.value),
        lambda _: f"column {name!r} holds one score only",
    )
    return [
        {"segment": measured.segment, "model": name, "term": term}
        | wald_interval(evidence, measured, level)
        for term, measured in (("slope", slope), ("bias", bias))
    ]
