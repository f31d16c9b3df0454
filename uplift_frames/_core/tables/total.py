"""The total profit over segments that each had their own choice, with its interval."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Floats, Index, Table, over
from uplift_frames._core.cuts import cut_after
from uplift_frames._core.data import Row, TrialData
from uplift_frames._core.estimands.campaign import INFLATION, part_of_total, with_variance
from uplift_frames._core.estimands.peak import after_nobody, best_curve, variances
from uplift_frames._core.tables.cutoff import Contest
from uplift_frames._core.tables.depths import Depths, Search
from uplift_frames._core.variance.arms import ArmVariances
from uplift_frames._core.variance.between import correlations
from uplift_frames._core.variance.freedom import freedom
from uplift_frames._core.variance.intervals import critical


class Total:
    """Takes each segment's part as its contest goes by, since the draws are too many to keep."""

    def __init__(self, data: TrialData, search: Search, models: Sequence[Depths]) -> None:
        self._data, self._search, self._models = data, search, models
        self._profit, self._variance, self._at_peak, self._lowest = np.zeros((4, data.segments))
        self._model = np.full(data.segments, -1)
        everyone = models[0].everyone.take(models[0].has_both_arms)
        pooled = everyone.pooled.sum()
        self._rho = max(everyone.control.sum() / pooled, 1.0) if pooled > 0 else 1.0
        """How much noisier the controls are than both arms pooled, in all segments together."""

    def adding(self, contests: Iterable[Contest]) -> Iterator[Contest]:
        for contest in contests:
            self._add(contest)
            yield contest

    def _add(self, contest: Contest) -> None:
        segment, numbers, curves, noise = contest
        places = [curve.table["place"] for curve in curves]
        each = [self._models[m].arms.take(at) for m, at in zip(numbers, places, strict=True)]
        arms = ArmVariances(*map(np.concatenate, zip(*each, strict=True)))
        # Controls who lack buyers show too little noise, and so too little luck. In the draws,
        # their variance is moved half of the way to that of both arms.
        control = (arms.control + self._rho * arms.pooled) / 2
        own = variances(curves)
        noise = with_variance(noise, own * after_nobody([arms.ratio(arms.treated, control)]))
        variance = own * after_nobody([arms.pooling])
        profit = after_nobody([curve.table["estimate"] for curve in curves])
        self._profit[segment], self._variance[segment] = part_of_total(profit, noise, variance)
        self._at_peak[segment] = variance[profit.argmax()]

        best = best_curve(curves)
        place = places[best][curves[best].table["estimate"].argmax()]
        self._model[segment] = numbers[best]
        self._lowest[segment] = self._models[numbers[best]].table["lowest"][place]

    def of(self, table: Table) -> dict[str, Any]:
        """The interval and `pays`, given the segments' choices. All 0 unless it is above 0."""
        data, treats, profit = self._data, table["place"] >= 0, self._profit.sum()
        assert data.level is not None
        if not (treats.any() and profit > 0):
            nothing = dict.fromkeys(("estimate", "std_error", "conf_low", "conf_high"), 0.0)
            return nothing | {"pays": None if data.design.summarised else False}
        variance = INFLATION * np.maximum(self._variance, self._at_peak * treats)
        error, degrees = np.sqrt(variance.sum()), np.full(1, np.inf)
        if data.design.clustered:
            error = np.sqrt(max(np.sqrt(variance) @ self._correlations() @ np.sqrt(variance), 0.0))
            degrees = over(freedom(data) @ variance, variance.sum(keepdims=True)).clip(min=1)
        margin = critical(data.level, degrees)[0] * error
        pays = None if data.design.summarised else bool(profit > margin)
        return {
            "estimate": profit,
            "std_error": error,
            "conf_low": profit - margin,
            "conf_high": profit + margin,
            "pays": False if (table["biased"] & treats).any() else pays,
        }

    def _correlations(self) -> Floats:
        """[segment, segment], of the profits at their peaks, through shared clusters."""
        data = self._data

        def stratum(row: Row) -> Any:
            """0 above the segment's peak, and 1 below it."""
            score = own_score(data, row, self._model)
            return row.when(score >= row.per_segment(self._lowest), 0, 1)

        tally = data.unranked(lambda _: {}, self._search.needs, "the rule", (stratum, 2))
        above = cut_after(tally, np.arange(data.segments), tally.starts[:-1])
        ((_, found),) = correlations(data, [self._search.estimate(above, tally).influence()])
        matrix: Floats = found[0]
        return matrix


def own_score(data: TrialData, row: Row, model: Index) -> Any:
    """A row's score, or its rank in its group, under the model that its segment has."""
    factor = "rank" if data.design.grouped else "score"
    number = row.per_segment(model.astype(np.float64))
    score = row[f"{factor}0"]
    for other in np.unique(model[model > 0]).tolist():
        score = row.when(number == other, row[f"{factor}{other}"], score)
    return score
