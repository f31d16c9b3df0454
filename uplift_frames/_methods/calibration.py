"""`calibration`: whether scores match the effects in size. Gamma is a row's pseudo-outcome."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Unpack

import numpy as np

from uplift_frames._checks.models import diagnostics_along
from uplift_frames._core import gains
from uplift_frames._core.arrays import Floats, Table, null_unless, safe_divide
from uplift_frames._core.estimate import EVERYONE, Estimate, overall_effect
from uplift_frames._core.influence import Influence, added, scaled
from uplift_frames._core.sums import Z
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError
from uplift_frames._inference.intervals import interval
from uplift_frames._inference.measure import Measurement, is_known, measure
from uplift_frames._ranking.rank import unranked
from uplift_frames._run.method import method
from uplift_frames._run.metric import INTERVAL, Question, typed
from uplift_frames._study.keywords import StudyArguments
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs, Row, Trial

_LARGEST_SCORE = 1e60


@method
def calibration(**study: Unpack[StudyArguments]) -> Question:
    """Calibration of predicted treatment effects (CATE): whether the scores are right in size.

    The curves and their areas depend only on the order of the scores.

    Returns:
        `model, term, std_error, estimate, conf_low, conf_high`, with two terms. `slope` is the rise
        in the effect per unit of score: 1 is calibrated, and below 1 the scores are too spread out.
        `bias` is the mean score less the overall effect.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.calibration()["term"].to_list()
        ['slope', 'bias']
    """
    return Question(make_study(study), Calibration())


_SUMS = (*Z, *(f"d{name}" for name in Z), "ddN")


@dataclass(frozen=True)
class Calibration:
    columns = typed("model term", str) | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, trial: Trial) -> Iterator[Table]:
        for model, name in enumerate(trial.models):
            slope, bias = measure_calibration(trial, model, uncertain=trial.level is not None)
            _explain_nulls(trial, slope, bias)
            for term, measured in (("slope", slope), ("bias", bias)):
                labels = {"segment": measured.segment, "model": name, "term": term}
                yield labels | interval(trial, measured)


@dataclass(frozen=True)
class SquaredError:
    """The mean of (s - Gamma)^2, less the square of Gamma, which cancels between models."""

    metric = "mse"

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def measure(self, trial: Trial, tally: Tally) -> Measurement:
        return measure(trial, tally, lambda other: [_loss(other).only(other.has_both_arms)])


def scores_tally(trial: Trial, model: int) -> Tally:
    """Unranked sums in which the factor `d` is the raw score."""
    name, score = trial.models[model], f"score{model}"
    ends = trial.totals(lambda row: {}, lambda row: {"score": row[score]})
    if max(-ends["low_score"].min(), ends["high_score"].max()) > _LARGEST_SCORE:
        raise UpliftError(
            f"column {name!r} holds infinite scores, which have no squared error; clip them."
        )
    tally = unranked(trial, Needs(False, _SUMS), name, factors=lambda row: {"d": row[score]})
    return tally.with_diagnostics(diagnostics_along(trial, name))


def _loss(tally: Tally) -> Estimate:
    total, segment = tally.total, np.arange(tally.segments)
    loss = {f"d{name}": -2 * value for name, value in gains.pseudo_outcome(total).items()}
    loss["ddN"] = np.ones(tally.segments)
    value = total.dot(loss) / total["N"]
    everywhere = scaled(loss | {"N": -value}, 1 / total["N"])
    return Estimate(segment, value, lambda: Influence(tally, segment, everywhere))


def measure_calibration(trial: Trial, model: int, *, uncertain: bool) -> list[Measurement]:
    """The slope and the bias. The slope is null for a constant score; both for an infinite one."""
    name, needs = trial.models[model], Needs(uncertain, _SUMS, slices=False)
    for_bias = for_slope = _standardised(trial, f"score{model}", needs, name)
    if trial.design.grouped:
        for_slope = _standardised(trial, f"centred{model}", needs, name)
    return [
        measure(trial, for_slope[0], lambda other: [_slope(other, for_slope[2])]),
        measure(trial, for_bias[0], lambda other: [_bias(other, *for_bias[1:])]),
    ]


def _standardised(
    trial: Trial, score: str, needs: Needs, name: str
) -> tuple[Tally, Floats, Floats]:
    """Sums with d = (score - centre) / scale, and each segment's centre and scale."""
    sums = {"score": f"w*{score}"} | ({"weight": "w"} if trial.design.weighted else {})
    found = trial.totals(
        lambda row: {name: row[product] for name, product in sums.items()},
        lambda row: {"score": row[score]},
    )
    low, high = found["low_score"], found["high_score"]
    scale = high - low
    centre = (found["score"] / found.get("weight", found["rows"])).clip(low, high)
    finite = np.isfinite(scale) & np.isfinite(centre)
    centre, scale = null_unless(finite, centre), null_unless(finite, scale)

    def centred(row: Row) -> dict[str, Any]:
        unit = row.per_segment(np.nan_to_num(safe_divide(1.0, scale)))
        d = (row[score] - row.per_segment(np.nan_to_num(centre))) * unit
        return {"d": d if finite.all() else row.when(unit > 0, d, 0.0)}

    tally = unranked(trial, needs, name, factors=centred)
    return tally.with_diagnostics(diagnostics_along(trial, name)), centre, scale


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
    return mean - overall_effect(tally, segment)


def _explain_nulls(trial: Trial, slope: Measurement, bias: Measurement) -> None:
    name, where = slope.tally.name, " in each group" if trial.design.grouped else ""
    usable = is_known(slope.tally, slope.segment, EVERYONE)
    trial.warnings.refuse(
        usable & np.isnan(bias.value),
        lambda _: f"column {name!r} holds infinite scores, which have no mean; clip or drop them",
    )
    trial.warnings.caution(
        "The calibration slope is null: {}. A slope needs scores that vary.",
        np.isnan(slope.value) & np.isfinite(bias.value),
        lambda _: f"column {name!r} holds one score only{where}",
        kind="one_score",
    )
