"""`compare`: paired differences between models."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, Unpack

import numpy as np

from uplift_frames._checks.models import ranked
from uplift_frames._core.arrays import Floats, Table, runs
from uplift_frames._core.intervals import holm
from uplift_frames._core.means import rounding_noise
from uplift_frames._errors import UpliftError
from uplift_frames._inference.covariance import Covariance, Pairing
from uplift_frames._inference.intervals import paired_interval
from uplift_frames._methods.at_k import Top
from uplift_frames._methods.calibration import SquaredError, scores_tally
from uplift_frames._methods.qini import Area
from uplift_frames._run.method import method
from uplift_frames._run.metric import ESTIMATE, STD_ERROR, Combining, Question, typed
from uplift_frames._study import arguments as valid
from uplift_frames._study.keywords import StudyArguments
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs, Trial

_METRICS: dict[str, Area | SquaredError] = {
    "qini": Area("qini"),
    "auuc": Area("uplift"),
    "autoc": Area("autoc"),
    "mse": SquaredError(),
}


@method
def compare(
    metric: Literal["qini", "auuc", "autoc", "at_k", "mse"] = "qini",
    *,
    k: float | Sequence[float] | None = None,
    reference: Hashable | None = None,
    **study: Unpack[StudyArguments],
) -> Question:
    """Compare models: paired tests of the difference in Qini coefficient, AUUC or uplift@k.

    Each estimate is `model` minus `reference`, per person. Both are measured on the same rows, so
    this has more power than comparing two confidence intervals.

    Args:
        metric: "qini", "auuc", "autoc", "at_k", or "mse": the scores' mean squared error as
            predictions of the effect, for which below 0 is better.
        k: For "at_k", a share or a list of them.
        reference: The name of one of the models. Without it, each model is set against every
            earlier one.

    Returns:
        `model, reference, metric, share, std_error, p_value, p_adjusted, estimate, conf_low,
        conf_high`. `p_adjusted` is Holm's adjustment over the rows of a segment.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> paired = df.uplift.compare(score=["score", "weak_score"])
        >>> paired["model"].item(), paired["conf_high"].item() < 0
        ('weak_score', True)
    """
    checked = make_study(study)
    valid.choice("metric", metric, *_METRICS, "at_k")
    if len(checked.models) < 2:
        raise UpliftError("compare needs two models or more; pass score= a list of columns.")
    base = None if reference is None else checked.model_number("reference", reference)
    if (metric == "at_k") == (k is None):
        raise UpliftError("metric='at_k' and k= go together: pass both, or neither.")
    pairs = pairs_of(len(checked.models), base)
    measured = _METRICS.get(metric) or Top(np.array(valid.shares(k)))
    return Question(checked, Comparison(measured, pairs))


Pairs = Sequence[tuple[int, int]]


def pairs_of(models: int, reference: int | None = None) -> Pairs:
    """(model, reference): against the one reference, or against every earlier model."""
    if reference is not None:
        return [(model, reference) for model in range(models) if model != reference]
    return [(model, earlier) for model in range(models) for earlier in range(model)]


def differences(
    trial: Trial, values: Sequence[Floats], noise: Floats, pairs: Pairs, errors: Covariance | None
) -> Table:
    """Arrays [segment, pair]: the estimate and, given errors, its interval and p_value."""
    estimate = np.column_stack([values[a] - values[b] for a, b in pairs])
    estimate[np.abs(estimate) <= noise[:, None]] = 0.0
    if errors is None:
        return {"estimate": estimate}
    each = [
        paired_interval(trial, own, errors, *pair)
        for own, pair in zip(estimate.T, pairs, strict=True)
    ]
    columns = {name: np.column_stack([own[name] for own in each]) for name in each[0]}
    return {"estimate": estimate} | columns


@dataclass(frozen=True)
class Comparison(Combining):
    metric: Area | Top | SquaredError
    pairs: Pairs

    columns = (
        typed("model reference metric", str)
        | typed("share")
        | STD_ERROR
        | typed("p_value p_adjusted", uncertain=True)
        | ESTIMATE
    )

    def needs(self, uncertain: bool) -> Needs:
        return replace(self.metric.needs(uncertain), paired=True, span=None, slices=False)

    def parts(self, trial: Trial) -> list[Table]:
        metric, level, segments = self.metric, trial.level, trial.segments
        shares = list(metric.depths) if isinstance(metric, Top) else [np.nan]
        variants = [Top(np.array([k])) if isinstance(metric, Top) else metric for k in shares]
        pairings = [Pairing(trial) for _ in shares]

        def add(model: int) -> Floats:
            is_error = isinstance(metric, SquaredError)
            tally = scores_tally(trial, model) if is_error else ranked(trial, model)
            for variant, pairing in zip(variants, pairings, strict=True):
                pairing.add(variant.measure(trial, tally))
            return rounding_noise(tally.total) * (not is_error)

        noise, *_ = map(add, range(len(trial.models)))
        parts = [
            differences(
                trial, each.values, noise, self.pairs, None if level is None else each.covariance()
            )
            for each in pairings
        ]
        columns = {name: np.stack([p[name] for p in parts], axis=2).ravel() for name in parts[0]}
        segment = np.repeat(np.arange(segments), len(self.pairs) * len(shares))
        if level is not None:
            columns["p_adjusted"] = holm(columns["p_value"].reshape(segments, -1)).ravel()
        names = np.array(trial.models, dtype=object)
        model, reference = np.tile(np.repeat(self.pairs, len(shares), axis=0), (segments, 1)).T
        labels = {"model": names[model], "reference": names[reference], "metric": metric.metric}
        share = np.tile(shares, segments * len(self.pairs))
        return [{"segment": segment, "share": share} | labels | columns]

    def combined(self, parts: list[Table]) -> list[Table]:
        """With `arms`, Holm's adjustment is over the rows of all of them."""
        if "arm" not in parts[0] or "p_value" not in parts[0]:
            return parts
        families = (list(family) for _, family in groupby(parts, lambda part: part["outcome"]))
        return [part for family in families for part in with_holm(family)]


def with_holm(parts: list[Table]) -> list[Table]:
    """Add `p_adjusted`, by Holm's method over these parts, in each segment.

    A part may say which of its rows are `counted`. Any other repeats the test of the row before.
    """
    segment, p_values = (
        np.concatenate([part[name] for part in parts]) for name in ("segment", "p_value")
    )
    counted = np.concatenate([part.get("counted", np.isfinite(part["p_value"])) for part in parts])
    adjusted: Floats = np.full(len(segment), np.nan)
    tests = np.flatnonzero(counted)
    tests = tests[np.argsort(segment[tests], kind="stable")]
    for _, at in runs(segment[tests]):
        adjusted[tests[at]] = holm(p_values[None, tests[at]])[0]
    latest = np.maximum.accumulate(np.where(counted, np.arange(len(segment)), 0))
    adjusted = np.where(np.isnan(p_values), np.nan, adjusted[latest])
    pieces = np.split(adjusted, np.cumsum([len(part["segment"]) for part in parts])[:-1])
    return [part | {"p_adjusted": piece} for part, piece in zip(parts, pieces, strict=True)]
