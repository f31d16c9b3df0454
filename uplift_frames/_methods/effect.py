"""`effect`: the average treatment effect, as in a plain A/B test."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Unpack

import numpy as np

from uplift_frames._core.arrays import Floats, Table
from uplift_frames._core.cuts import cut_at_end
from uplift_frames._core.estimate import Estimate, Slice
from uplift_frames._core.intervals import p_value
from uplift_frames._core.means import DIFFERENCE, Contrast
from uplift_frames._core.tally import Tally
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import Measurement, measure
from uplift_frames._methods.at_k import with_contrast
from uplift_frames._ranking.rank import unranked
from uplift_frames._run.method import method
from uplift_frames._run.metric import ARMS, ESTIMATE, STD_ERROR, Question, arms, typed
from uplift_frames._study.keywords import StudyArguments
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs, Trial


@method
def effect(*, relative: bool = False, **study: Unpack[StudyArguments]) -> Question:
    """The average treatment effect (ATE) of an A/B test, with its confidence interval and p-value.

    It is the treated people's mean outcome less the control group's, and equals `at_k(1)`. It needs
    no score, and takes every kind of outcome including `Ratio`. For CUPED, pass the pre-period
    outcome as `adjust`. Given a `score`, it checks that the treatment rate does not vary with it.

    Args:
        relative: Give the effect as relative lift, `mean_treated / mean_control - 1`.

    Returns:
        `n, n_treated, n_control, mean_treated, mean_control, std_error, p_value, estimate,
        conf_low, conf_high`. The p-value is two-sided, and is under `1 - level` exactly when the
        confidence interval excludes 0.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign().select("treatment", "outcome")
        >>> round(df.uplift.effect()["estimate"].item(), 3)
        0.027
    """
    checked = make_study(study, score=None, ratios=True)
    checked.refuse("effect", "it ranks nobody", "within", "fold")
    checked, contrast = with_contrast(checked, relative)
    return Question(checked, Effect(contrast))


@dataclass(frozen=True)
class Effect:
    contrast: Contrast = DIFFERENCE

    metric = "effect"
    columns = typed("n") | ARMS | STD_ERROR | typed("p_value", uncertain=True) | ESTIMATE

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, self.contrast.features)

    def measure(self, trial: Trial, tally: Tally) -> Measurement:
        def statistic(other: Tally) -> list[Estimate]:
            return [Slice(cut_at_end(other, np.arange(other.segments))).effect(self.contrast)]

        return measure(trial, tally, statistic)

    def parts(self, trial: Trial) -> Iterator[Table]:
        tally = unranked(trial, self.needs(trial.level is not None), "effect")
        measured, total = self.measure(trial, tally), tally.total
        table: Table = {"segment": measured.segment, "n": total["N"], "estimate": measured.value}
        if trial.level is not None:
            intervals = Intervals(trial, measured)
            table |= (bounds := intervals.of())
            table["p_value"] = self._p_value(measured.value, bounds, intervals)
        yield table | arms(total, total)

    def _p_value(self, estimate: Floats, bounds: Table, intervals: Intervals) -> Floats:
        """Wald's test, with the error that the bound on the side of 0 implies."""
        low, high = (np.asarray(bounds[end]) for end in ("conf_low", "conf_high"))
        near = np.where(estimate > 0, low, high)
        if self.contrast.relative:
            estimate, near = np.log1p(estimate), np.log1p(near)
        error = np.abs(estimate - near) / intervals.critical_value()
        return p_value(estimate, error, intervals.dof())
