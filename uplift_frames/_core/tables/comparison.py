"""Paired differences between models ranked on the same rows."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uplift_frames._core.arrays import Floats, Table
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands import gains
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import typed
from uplift_frames._core.tables.areas import Area
from uplift_frames._core.tables.calibration import SquaredError, scores_tally
from uplift_frames._core.tables.columns import INTERVAL
from uplift_frames._core.tables.top import Top
from uplift_frames._core.variance.chooser import paired_interval
from uplift_frames._core.variance.covariance import Covariance, Pairing
from uplift_frames._core.variance.intervals import holm, p_value

Pairs = Sequence[tuple[int, int]]


def pairs_of(models: int, reference: int | None = None) -> Pairs:
    """(model, reference): against the one reference, or against every earlier model."""
    if reference is not None:
        return [(model, reference) for model in range(models) if model != reference]
    return [(model, earlier) for model in range(models) for earlier in range(model)]


def differences(
    values: Sequence[Floats], noise: Floats, pairs: Pairs, errors: Covariance | None
) -> Table:
    """Arrays [segment, pair]: the estimate and, given errors, its std_error and p_value."""
    estimate = np.column_stack([values[a] - values[b] for a, b in pairs])
    estimate[np.abs(estimate) <= noise[:, None]] = 0.0
    if errors is None:
        return {"estimate": estimate}
    error = np.column_stack([errors.difference_error(*pair) for pair in pairs])
    p_values = p_value(estimate, error, errors.freedom[:, None])
    return {"estimate": estimate, "std_error": error, "p_value": p_values}


@dataclass(frozen=True)
class Comparison:
    metric: Area | Top | SquaredError
    pairs: Pairs

    columns = (
        typed("model reference", str)
        | INTERVAL
        | typed("p_value p_adjusted", uncertain=True)
        | typed("metric", str)
        | typed("share")
    )

    def needs(self, uncertain: bool) -> Needs:
        return replace(self.metric.needs(uncertain), paired=True, span=None, slices=False)

    def parts(self, data: TrialData) -> list[Table]:
        metric, level, segments = self.metric, data.level, data.segments
        shares = list(metric.depths) if isinstance(metric, Top) else [np.nan]
        variants = [Top(np.array([k])) if isinstance(metric, Top) else metric for k in shares]
        pairings = [Pairing(data) for _ in shares]

        def add(model: int) -> Floats:
            unranked = isinstance(metric, SquaredError)
            tally = scores_tally(data, model) if unranked else data.ranked(model)
            for variant, pairing in zip(variants, pairings, strict=True):
                pairing.add(variant.measure(data, tally))
            return gains.rounding_noise(tally.total) * (not unranked)

        noise, *_ = map(add, range(len(data.models)))
        parts = [
            differences(
                each.values, noise, self.pairs, None if level is None else each.covariance()
            )
            for each in pairings
        ]
        columns = {name: np.stack([p[name] for p in parts], axis=2).ravel() for name in parts[0]}
        segment = np.repeat(np.arange(segments), len(self.pairs) * len(shares))
        if level is not None:
            columns |= paired_interval(data, segment, columns["estimate"], columns["std_error"])
            columns["p_adjusted"] = holm(columns["p_value"].reshape(segments, -1)).ravel()
        names = np.array(data.models, dtype=object)
        model, reference = np.tile(np.repeat(self.pairs, len(shares), axis=0), (segments, 1)).T
        labels = {"model": names[model], "reference": names[reference], "metric": metric.metric}
        share = np.tile(shares, segments * len(self.pairs))
        return [{"segment": segment, "share": share} | labels | columns]
