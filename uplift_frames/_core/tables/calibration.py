"""Whether scores are right as effect sizes, not only as a ranking."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless, over
from uplift_frames._core.data import Row, TrialData
from uplift_frames._core.estimands import gains
from uplift_frames._core.measure import Measurement, measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import typed
from uplift_frames._core.sums import Z
from uplift_frames._core.tables.columns import INTERVAL
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.chooser import interval
from uplift_frames._core.variance.influence import Estimate, Influence, added, scaled
from uplift_frames._errors import UpliftError

_SUMS = (*Z, *(f"d{name}" for name in Z), "ddN")
_LARGEST_SCORE = 1e60


@dataclass(frozen=True)
class Calibration:
    columns = typed("model term", str) | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, data: TrialData) -> Iterator[Table]:
        for model, name in enumerate(data.models):
            slope, bias = measure_calibration(data, model, uncertain=data.level is not None)
            _explain_nulls(data, slope, bias)
            for term, measured in (("slope", slope), ("bias", bias)):
                labels = {"segment": measured.segment, "model": name, "term": term}
                yield labels | interval(data, measured)


@dataclass(frozen=True)
class SquaredError:
    """The mean of (s - Gamma)^2, less the square of Gamma, which cancels between models."""

    metric = "mse"

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def measure(self, data: TrialData, tally: Tally) -> Measurement:
        return measure(data, tally, lambda other: [_loss(other).only(other.has_both_arms)])


def scores_tally(data: TrialData, model: int) -> Tally:
    """With `d` the score itself."""
    name, score = data.models[model], f"score{model}"
    ends = data.totals(lambda row: {}, lambda row: {"score": row[score]})
    if max(-ends["low_score"].min(), ends["high_score"].max()) > _LARGEST_SCORE:
        raise UpliftError(
            f"column {name!r} holds infinite scores, which have no squared error; clip them."
        )
    return data.unranked(lambda row: {"d": row[score]}, Needs(False, _SUMS), name, along=name)


def _loss(tally: Tally) -> Estimate:
    total, segment = tally.total, np.arange(tally.segments)
    loss = {f"d{name}": -2 * value for name, value in gains.pseudo_outcome(total).items()}
    loss["ddN"] = np.ones(tally.segments)
    value = total.dot(loss) / total["N"]
    everywhere = scaled(loss | {"N": -value}, 1 / total["N"])
    return Estimate(segment, value, lambda: Influence(tally, segment, everywhere))


def measure_calibration(data: TrialData, model: int, *, uncertain: bool) -> list[Measurement]:
    """The slope and the bias. The slope is null for a constant score; both for an infinite one."""
    name, needs = data.models[model], Needs(uncertain, _SUMS, slices=False)
    for_bias = for_slope = _standardised(data, f"score{model}", needs, name)
    if data.design.grouped:
        for_slope = _standardised(data, f"centred{model}", needs, name)
    return [
        measure(data, for_slope[0], lambda other: [_slope(other, for_slope[2])]),
        measure(data, for_bias[0], lambda other: [_bias(other, *for_bias[1:])]),
    ]


def _standardised(
    data: TrialData, score: str, needs: Needs, name: str
) -> tuple[Tally, Floats, Floats]:
    """Sums with d = (score - centre) / scale, and each segment's centre and scale."""
    found = data.totals(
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

    return data.unranked(centred, needs, name, along=name), centre, scale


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


def _explain_nulls(data: TrialData, slope: Measurement, bias: Measurement) -> None:
    name = slope.tally.name
    usable = slope.tally.has_both_arms & slope.tally.flaws.whole
    data.findings.refuse(
        usable & np.isnan(bias.value),
        lambda _: f"column {name!r} holds infinite scores, which have no mean; clip or drop them",
    )
    data.findings.caution(
        "The calibration slope is null: {}.",
        np.isnan(slope.value) & np.isfinite(bias.value),
        lambda _: f"column {name!r} holds one score only" + " in each group" * data.design.grouped,
        kind="one_score",
    )
