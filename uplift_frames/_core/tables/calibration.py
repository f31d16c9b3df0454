"""Whether scores are right as effect sizes, not only as a ranking."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless, over
from uplift_frames._core.estimands import gains
from uplift_frames._core.evidence import Evidence, Needs, Row
from uplift_frames._core.result import typed
from uplift_frames._core.sums import Z
from uplift_frames._core.tables.columns import INTERVAL, wald_interval
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.influence import Estimate, Influence, added, scaled
from uplift_frames._core.variance.spread import Measurement, measure

_SUMS = (*Z, *(f"d{name}" for name in Z), "ddN")


@dataclass(frozen=True)
class Calibration:
    columns = typed("model term", str) | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, evidence: Evidence) -> Iterator[Table]:
        for model, name in enumerate(evidence.models):
            slope, bias = measure_calibration(evidence, model, uncertain=evidence.level is not None)
            _explain_nulls(evidence, slope, bias)
            for term, measured in (("slope", slope), ("bias", bias)):
                labels = {"segment": measured.segment, "model": name, "term": term}
                yield labels | wald_interval(evidence, measured)


def measure_calibration(evidence: Evidence, model: int, *, uncertain: bool) -> list[Measurement]:
    """The slope and the bias. The slope is null for a constant score; both for an infinite one."""
    score = f"score{model}"
    found = evidence.totals(
        lambda row: {"score": row[f"w*{score}"], "weight": row["w"]},
        lambda row: {"score": row[score]},
    )
    low, high = found["low_score"], found["high_score"]
    scale = high - low
    centre = (found["score"] / found["weight"]).clip(low, high)
    finite = np.isfinite(scale) & np.isfinite(centre)
    centre, scale = null_unless(finite, centre), null_unless(finite, scale)

    def centred(row: Row) -> dict[str, Any]:
        unit = row.per_segment(np.nan_to_num(over(1.0, scale)))
        d = (row[score] - row.per_segment(np.nan_to_num(centre))) * unit
        return {"d": row.when(unit > 0, d, 0.0)}

    tally = evidence.unranked(centred, Needs(uncertain, _SUMS), evidence.models[model])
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


def _explain_nulls(evidence: Evidence, slope: Measurement, bias: Measurement) -> None:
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
