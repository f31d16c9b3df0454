"""`qini`, `auuc` and `autoc`: areas that score the whole ranking."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, Unpack

import numpy as np

from uplift_frames._core import areas, gains
from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.estimate import Estimate
from uplift_frames._core.gains import Gain
from uplift_frames._core.sums import Z
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import Measurement, measure
from uplift_frames._run.method import method
from uplift_frames._run.metric import (
    ESTIMATE,
    MODEL,
    STD_ERROR,
    PerModel,
    Question,
    rescaled,
    typed,
)
from uplift_frames._study import arguments as valid
from uplift_frames._study.keywords import StudyArguments
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs, Trial


@method
def qini(
    *,
    ratio: Literal["prefix", "global"] = "prefix",
    normalize: Literal["per_person", "none", "final", "perfect"] = "per_person",
    **study: Unpack[StudyArguments],
) -> Question:
    """The Qini coefficient, with its confidence interval. Above 0 beats random targeting.

    It is the area between the Qini curve and its diagonal.

    Args:
        ratio: Scale the controls by the treated-to-control ratio of the "prefix" above each
            cut, or by the "global" one.
        normalize: Divide by the number treated ("per_person"), by nothing ("none"), by the size
            of the curve's last point ("final"), or by the area of a ranking that knows the
            outcomes ("perfect", for binary outcomes, as scikit-uplift does).

    Returns:
        `model, n, metric, normalize, std_error, p_value, estimate, conf_low, conf_high`. The
        p-value is two-sided, against random targeting.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.qini()["conf_low"].item() > 0
        True
    """
    return _question(study, Area(qini_gain(ratio), normalize))


@method
def auuc(
    *,
    normalize: Literal["per_person", "none", "final", "perfect"] = "per_person",
    **study: Unpack[StudyArguments],
) -> Question:
    """The area under the uplift curve (AUUC), less its diagonal's, with a confidence interval.

    Args:
        normalize: As in `qini`, but "per_person" divides by the number of people.

    Returns:
        The columns of `qini`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.auuc(by="segment")["segment"].to_list()
        ['lapsed', 'loyal', 'new']
    """
    return _question(study, Area("uplift", normalize))


@method
def autoc(**study: Unpack[StudyArguments]) -> Question:
    """AUTOC, the area under the targeting operator characteristic, with a confidence interval.

    It is the mean over all k of uplift@k less the overall effect, and so weighs the very top of the
    ranking most. That makes it noisier, so prefer `qini` unless only a small group is expected to
    benefit.

    Returns:
        The columns of `qini`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.autoc()["metric"].item()
        'autoc'
    """
    return _question(study, Area("autoc"))


def _question(arguments: StudyArguments, area: Area) -> Question:
    study = make_study(arguments)
    valid.choice("normalize", area.normalize, "per_person", "none", "final", "perfect")
    if area.normalize == "perfect":
        study.require_arms("normalize='perfect'")
    if area.normalize == "perfect" and study.has("adjust"):
        raise UpliftError(
            "normalize='perfect' needs a binary outcome, and adjust= makes it continuous. "
            "Leave out one of the two."
        )
    return Question(study, area)


@dataclass(frozen=True)
class Area(PerModel):
    gain: gains.Gain | Literal["autoc"]
    normalize: str = "per_person"

    columns = (
        MODEL
        | typed("n")
        | typed("metric normalize", str)
        | STD_ERROR
        | typed("p_value", uncertain=True)
        | ESTIMATE
    )

    @property
    def metric(self) -> str:
        return "auuc" if self.gain == "uplift" else self.gain

    def needs(self, uncertain: bool) -> Needs:
        features = (*Z, *areas.PERFECT_SUMS) if self.normalize == "perfect" else Z
        return Needs(uncertain, features, slices=False)

    def measure(self, trial: Trial, tally: Tally) -> Measurement:
        """The area per person or as a ratio; for `final`, its two parts."""
        if self.normalize == "perfect" and not tally.design.binary:
            raise UpliftError(
                f"normalize='perfect' needs a binary outcome, and column "
                f"{trial.name('outcome')} holds other values than 0 and 1. "
                "Use normalize='per_person'."
            )
        measured = measure(trial, tally, self._estimates)
        is_finite = np.isfinite(measured.value).all()
        if self.normalize == "perfect" and self.gain != "autoc" and not is_finite:
            perfect = areas.perfect_area(self.gain, tally).value
            warn_of_zero_denominator(trial, tally, "perfect", perfect)
        return measured

    def _estimates(self, tally: Tally) -> list[Estimate]:
        if self.gain == "autoc":
            return [areas.autoc(tally)]
        area = areas.area(self.gain, tally)
        if self.normalize == "final":
            return [area, gains.final_height(self.gain, tally, area.segment)]
        if self.normalize == "perfect":
            return [area / areas.perfect_area(self.gain, tally)]
        return [
            gains.per_person(self.gain, tally, area) if self.normalize == "per_person" else area
        ]

    def table(self, trial: Trial, tally: Tally) -> Table:
        measured = self.measure(trial, tally)
        top, *bottom = (estimate.value for estimate in measured.estimates)
        if bottom:
            warn_of_zero_denominator(trial, tally, "final", bottom[0])
        estimate = top / bottom[0] if bottom else top
        columns = {"estimate": null_unless(np.isfinite(estimate), estimate)}
        if trial.level is not None:
            intervals = Intervals(trial, measured)
            columns |= intervals.of_ratio(0, 1) if bottom else intervals.of()
            # For `final` this tests the area itself, and so agrees with Fieller's bounds.
            columns["p_value"] = null_unless(np.isfinite(estimate), intervals.p_value())
        if self.normalize == "none":
            columns = rescaled(columns, tally.total["N"])
        return {
            "segment": measured.segment,
            "n": tally.total["N"],
            **columns,
            "metric": self.metric,
            "normalize": self.normalize,
        }


def warn_of_zero_denominator(trial: Trial, tally: Tally, normalize: str, value: Floats) -> None:
    what = "overall effect" if normalize == "final" else "perfect area"
    trial.warnings.caution(
        f"normalize={normalize!r} gives null: {{}}. Use normalize='per_person'.",
        tally.has_both_arms & (value == 0),
        lambda _: f"its denominator, the {what}, is 0",
    )


def qini_gain(ratio: str) -> Gain:
    valid.choice("ratio", ratio, "prefix", "global")
    return "qini" if ratio == "prefix" else "qini_global"
