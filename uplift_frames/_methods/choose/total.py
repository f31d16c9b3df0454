"""The campaign's profit and gain over all its segments.

Segments' corrected profits must not be added up: each keeps a little optimism, which grows faster
with their number than the error does. `parts_of_total` gives each segment a part without optimism.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Floats, Index, safe_divide
from uplift_frames._core.cuts import cut_after
from uplift_frames._core.draws import redrawn_peaks
from uplift_frames._core.intervals import critical
from uplift_frames._inference.covariance import dof
from uplift_frames._inference.pooled import correlations
from uplift_frames._methods.choose.candidates import ArmVariances, Depths, Search
from uplift_frames._methods.choose.contest import Contest
from uplift_frames._methods.choose.rankings import own_score
from uplift_frames._ranking.rank import unranked
from uplift_frames._trial.trial import Row, Trial

_BLUR = 0.5
"""The noise `a` that is added for choosing, in standard errors. See `parts_of_total`."""
_INFLATION = 1 + _BLUR**2
"""The factor by which that noise inflates a variance."""
_AMOUNTS = ("profit", "baseline", "gain")
"""The profit with models, the profit without them, and the gain."""
CAMPAIGN = ("estimate", "conf_low", "conf_high", "gain", "gain_low", "gain_high")


def with_variance(noise: Floats, variance: Floats) -> Floats:
    """Draws [draw, candidate], rescaled to exactly these mean squares.

    All segments share the same standard normals, so a chance error in their variance would add up.
    """
    return noise * np.sqrt(safe_divide(variance, _mean_squares(noise)))


def _mean_squares(noise: Floats) -> Floats:
    squares: Floats = np.einsum("ij,ij->j", noise, noise)
    return squares / len(noise)


def parts_of_total(contest: Contest, variance: Floats) -> dict[str, tuple[float, float]]:
    """One segment's part in each of `_AMOUNTS`, and the mean variance of what it rests on.

    With X the profits and E a draw of their errors, X + aE and X - E/a are independent, as two
    halves of a trial would be. Each draw chooses by the first, as the contest would, and is judged
    by the second, in which that choice has no optimism.
    """
    noise, profit, fitting = contest.noise, contest.profit, contest.fitting
    draw, sign = np.tile(np.arange(len(noise)), 2), np.repeat([1.0, -1.0], len(noise))

    def blurred(column: Index | int, optimism: float) -> Floats:
        """The corrected profit that each draw sees."""
        seen: Floats = profit[column] + _BLUR * sign * noise[draw, column]
        return seen - optimism * float(np.sqrt(_INFLATION))

    def judged(column: Index) -> Floats:
        found: Floats = profit[column] - sign * noise[draw, column] / _BLUR
        return found

    simple = fitting[redrawn_peaks(noise[:, fitting], profit[fitting] / _BLUR)[0]]
    to_beat = blurred(simple, contest.optimism(fitting)).clip(min=0)
    simple = np.where(to_beat > 0, simple, 0)
    peak, _ = redrawn_peaks(noise, contest.affordable / _BLUR)
    wins = contest.needs_model[peak] & (blurred(peak, contest.optimism()) > to_beat)
    chosen, reference = np.where(wins, peak, simple), simple
    for column in contest.over_budget:
        reference = np.where(blurred(column, contest.optimism([0, column])) > 0, column, reference)

    gain, gain_variance = np.zeros((2, len(draw)))
    for column in np.unique(reference[wins]).tolist():
        these = wins & (reference == column)
        gain += these * (judged(chosen) - contest.fractions(column)[chosen] * judged(reference))
        gain_variance += these * _variance_of_gains(contest, variance, column)[chosen]
    return {
        "profit": (judged(chosen).mean(), variance[chosen].mean()),
        "baseline": (judged(simple).mean(), variance[simple].mean()),
        "gain": (gain.mean(), gain_variance.mean()),
    }


def _variance_of_gains(contest: Contest, variance: Floats, baseline: int) -> Floats:
    """The variance of each column's gain over this baseline, given the columns' own variances."""
    noise, fractions = contest.noise, contest.fractions(baseline)
    own, shared = _mean_squares(noise), noise[:, baseline] @ noise / len(noise)
    drawn: Floats = own - 2 * fractions * shared + fractions**2 * own[baseline]
    scaled: Floats = drawn.clip(min=0) * safe_divide(variance, own).clip(min=1)
    return scaled


class Total:
    """Accumulates the total segment by segment, as the draws are too many to keep."""

    def __init__(self, trial: Trial, search: Search, models: Sequence[Depths]) -> None:
        self._trial, self._search, self._models = trial, search, models
        self._parts = {name: np.zeros(trial.segments) for name in _AMOUNTS}
        self._variances = {name: np.zeros(trial.segments) for name in _AMOUNTS}
        self._model, self._lowest = np.full(trial.segments, -1), np.zeros(trial.segments)
        self._any_model = self._any_baseline = False
        everyone = models[0].everyone.take(models[0].has_both_arms)
        pooled = everyone.pooled.sum()
        self._rho = max(everyone.control.sum() / pooled, 1.0) if pooled > 0 else 1.0
        """How much noisier the controls are than both arms pooled, in all segments together."""

    def add(self, contest: Contest) -> None:
        segment, places = contest.segment, [curve.table["place"] for curve in contest.curves]
        each = [self._models[m].arms.take(at) for m, at in zip(contest.models, places, strict=True)]
        arms = ArmVariances(*map(np.concatenate, zip(*each, strict=True)))
        # Controls without responders understate the noise, and so the optimism. In the draws,
        # their variance is moved halfway to the pooled one.
        control = (arms.control + self._rho * arms.pooled) / 2
        drawn = contest.variance * np.append(0.0, arms.ratio(arms.treated, control))
        redrawn = replace(contest, noise=with_variance(contest.noise, drawn))
        variance = contest.variance * np.append(0.0, arms.pooling)

        pick, simple = contest.with_models, contest.without_models
        picked = {"profit": variance[pick.column], "baseline": variance[simple.column], "gain": 0.0}
        if pick.reference is not None:
            picked["gain"] = _variance_of_gains(redrawn, variance, pick.reference)[pick.column]
        for name, (part, mean_variance) in parts_of_total(redrawn, variance).items():
            self._parts[name][segment] = part
            self._variances[name][segment] = _INFLATION * max(mean_variance, picked[name])
        self._any_model |= pick.reference is not None
        self._any_baseline |= simple.column > 0

        self._model[segment] = model = contest.models[contest.best]
        place = places[contest.best][max(contest.place(pick.column or contest.peak), 1) - 1]
        self._lowest[segment] = self._models[model].table["lowest"][place]

    @property
    def uses_models(self) -> bool:
        """Whether the segments' models beat their baselines, and nobody, in the whole campaign."""
        profit, baseline = (self._parts[name].sum() for name in ("profit", "baseline"))
        return self._any_model and bool(profit > max(baseline, 0.0))

    @property
    def treats(self) -> bool:
        """The baselines are no second chance for a campaign that loses with the models."""
        profit, baseline = (self._parts[name].sum() for name in ("profit", "baseline"))
        return self.uses_models or (self._any_baseline and bool(min(profit, baseline) > 0))

    def columns(self, has_baseline: bool) -> dict[str, Any]:
        """The columns in `CAMPAIGN`. If every baseline is nobody, the gain is the profit."""
        if not self.treats:
            return dict.fromkeys(CAMPAIGN, 0.0)
        lowest = self._lowest if self.uses_models else np.full(len(self._lowest), -np.inf)
        between = self._correlations(lowest) if self._trial.design.clustered else None
        profit = self._interval("profit" if self.uses_models else "baseline", between)
        gain: Sequence[float] = (0.0, 0.0, 0.0)
        if self.uses_models:
            estimate, low, high = self._interval("gain", between) if has_baseline else profit
            gain = estimate, min(low, profit[1]), high  # nobody may be the better baseline
        return dict(zip(CAMPAIGN, (*profit, *gain), strict=True))

    def _interval(self, name: str, between: Floats | None) -> tuple[float, float, float]:
        trial, estimate, variance = self._trial, self._parts[name].sum(), self._variances[name]
        assert trial.level is not None
        total, degrees = variance.sum(), np.full(1, np.inf)
        if between is not None:
            # The correlations are those of the profits, so they may only widen a gain's interval.
            correlated = np.sqrt(variance) @ between @ np.sqrt(variance)
            total = max(correlated, total if name == "gain" else 0.0)
            degrees = safe_divide(dof(trial) @ variance, variance.sum(keepdims=True)).clip(min=1)
        margin = critical(trial.level, degrees)[0] * np.sqrt(total)
        return estimate, estimate - margin, estimate + margin

    def _correlations(self, lowest: Floats) -> Floats:
        """[segment, segment]: how shared clusters correlate the profits above these scores."""
        trial = self._trial

        def stratum(row: Row) -> Any:
            score = own_score(trial, row, self._model)
            return row.when(score >= row.per_segment(lowest), 0, 1)

        tally = unranked(trial, self._search.needs, "the rule", (stratum, 2))
        above = cut_after(tally, np.arange(trial.segments), tally.starts[:-1])
        ((_, found),) = correlations(trial, [self._search.estimate(above, tally).influence()])
        matrix: Floats = found[0]
        return matrix
