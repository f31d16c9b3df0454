"""The best model and depth in each segment, as a rule, and the campaign's total profit."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uplift_frames._checks.models import ranked
from uplift_frames._core.arrays import Flags, Floats, Index, Table, safe_divide
from uplift_frames._core.cuts import cut_after
from uplift_frames._core.intervals import critical
from uplift_frames._errors import UpliftError
from uplift_frames._inference.covariance import dof
from uplift_frames._inference.pooled import correlations
from uplift_frames._methods.choose.candidates import ArmVariances, Depths, Search
from uplift_frames._methods.choose.cutoff import Contest, Cutoff, best_depths, contests
from uplift_frames._methods.choose.optimism import (
    INFLATION,
    after_nobody,
    best_curve,
    part_of_total,
    variances,
    with_variance,
)
from uplift_frames._ranking.rank import unranked
from uplift_frames._rules.thresholds import float32_twin, short_number, short_threshold
from uplift_frames._run.metric import INTERVAL
from uplift_frames._trial.trial import Needs, Row, Trial

MOST_MODELS, MOST_SEGMENTS = 200, 1_000
_MOST_CURVES = 20_000
"""The limit on models times segments. Each curve takes milliseconds, and its knots memory."""
_SUMMED = ("n", "incremental", "total_cost")


@dataclass(frozen=True)
class Choice:
    """Beside `cutoff`'s columns, its part has each segment's rule as `kind` and `number`, and the
    totals over all segments in `campaign_` columns, the same in every row."""

    search: Search

    columns = Cutoff.columns

    def needs(self, uncertain: bool) -> Needs:
        return self.search.needs

    def parts(self, trial: Trial) -> list[Table]:
        _refuse_too_many(trial)
        search, rivals = self.search, len(trial.models) - 1
        models = [Depths(trial, search, ranked(trial, m), rivals) for m in range(rivals + 1)]
        if trial.segments == 1:
            table = best_depths(trial, search, models, contests(trial, models))
            campaign = {name: table[name][0] for name in (*INTERVAL, "pays")}
        else:
            total = Total(trial, search, models)
            table = best_depths(trial, search, models, total.adding(contests(trial, models)))
            campaign = total.of(table)
            if not campaign["estimate"] > 0:
                _treat_nobody(table)
        campaign |= _sums(table, models[0].people.sum())
        table |= {f"campaign_{n}": np.full(trial.segments, v) for n, v in campaign.items()}
        table["model"] = np.array(trial.models, dtype=object)[table["winner"]]
        return [table | _rules(trial, models, table)]


def _refuse_too_many(trial: Trial) -> None:
    if trial.segments > MOST_SEGMENTS:
        raise UpliftError(
            f"by= gives {trial.segments:,} segments, and a rule has {MOST_SEGMENTS:,} at most. "
            "Merge the small ones, or give the model that column and leave out by=."
        )
    if trial.segments * len(trial.models) > _MOST_CURVES:
        raise UpliftError(
            f"{len(trial.models)} models in each of {trial.segments:,} segments are "
            f"{trial.segments * len(trial.models):,} rankings, and choose takes {_MOST_CURVES:,} "
            "at most. Pass fewer models, or merge segments."
        )


def _treat_nobody(table: Table) -> None:
    treats = table["place"] >= 0
    for name in ("share", *_SUMMED, *INTERVAL, "share_low"):
        table[name][treats] = 0.0
    table["place"][treats] = -1
    table["pays"][table["pays"].astype(bool)] = False


def _sums(table: Table, people: float) -> dict[str, Any]:
    """`naive` is what the rule seems to earn; for nobody, what the best rule seemed to."""
    treats = table["place"] >= 0
    sums = {name: table[name][treats].sum() for name in _SUMMED}
    naive = np.nansum(table["naive"][treats] if treats.any() else table["naive"])
    return sums | {"people": people, "share": sums["n"] / people, "naive": naive}


def _rules(trial: Trial, models: Sequence[Depths], table: Table) -> Table:
    """Each segment's `kind` of rule, its `number` (a threshold or a cut), and its `threshold`."""
    treats = table["place"] >= 0
    lowest, left_out = np.full((2, trial.segments), np.nan)
    for segment in np.flatnonzero(treats):
        own, place = models[table["winner"][segment]].table, table["place"][segment]
        lowest[segment], left_out[segment] = own["lowest"][place], own["left_out"][place]
    ranks, number = ~np.isnan(left_out), np.full(trial.segments, np.nan)
    if trial.design.grouped:  # the ranks count from the bottom, and a rule's from the top
        for segment in np.flatnonzero(ranks):
            last, first_out = 1 - lowest[segment], 1 - left_out[segment]
            number[segment] = short_number(last, first_out) or first_out
    else:
        whole = np.array([each.integers for each in models])[table["winner"]]
        number = _thresholds(trial, table, lowest, left_out, whole)
    kind = np.where(ranks, "share" if trial.design.grouped else "threshold", "everybody")
    short = np.where(ranks, np.nan if trial.design.grouped else number, -np.inf)
    return {
        "kind": np.where(treats, kind, "nobody").astype(object),
        "number": number,
        "threshold": np.where(treats, short, np.inf),
    }


def _thresholds(
    trial: Trial, table: Table, lowest: Floats, left_out: Floats, whole: Flags
) -> Floats:
    """Short numbers that select exactly the trial's own rows.

    A threshold also selects its Float32 twin, a hair below it. Where the gap is so narrow that the
    twin lies past the highest score left out, the rows are searched for that score.
    """

    def shortest(also_left_out: Floats) -> tuple[Floats, Floats]:
        number, twin = np.full((2, trial.segments), np.nan)
        for s in np.flatnonzero(~np.isnan(left_out)):
            scores = [left_out[s], np.fmin(left_out[s], also_left_out[s])]
            number[s] = short_threshold(lowest[s], scores, whole=whole[s])
            twin[s] = float32_twin(number[s]) or np.nan
        return number, twin

    number, twin = shortest(left_out)
    if not (suspect := twin <= left_out).any():
        return number

    def twins(row: Row) -> dict[str, Any]:
        sought = row.per_segment(np.where(suspect, twin, 0.0))
        return {"twins": row.when(own_score(trial, row, table["winner"]) == sought, 1.0, 0.0)}

    found = trial.totals(twins)["twins"] * suspect
    number, still = shortest(np.where(found > 0, twin, np.nan))
    trial.warnings.caution(
        "The rule selects more people than were counted: {}. Cast all scores to one type, or "
        "round them.",
        (found > 0) & (still == twin),
        lambda s: (
            f"{table['model'][s]!r} holds both {lowest[s]!s} and {twin[s]!s}, which are one "
            "number in Float32, so no threshold parts them"
        ),
    )
    return number


class Total:
    """Accumulates the total profit segment by segment, as the draws are too many to keep."""

    def __init__(self, trial: Trial, search: Search, models: Sequence[Depths]) -> None:
        self._trial, self._search, self._models = trial, search, models
        self._profit, self._variance, self._at_peak, self._lowest = np.zeros((4, trial.segments))
        self._model = np.full(trial.segments, -1)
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
        # Controls without responders understate the noise, and so the optimism. In the draws,
        # their variance is moved halfway to the pooled one.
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
        trial, treats, profit = self._trial, table["place"] >= 0, self._profit.sum()
        assert trial.level is not None
        if not (treats.any() and profit > 0):
            nothing = dict.fromkeys(("estimate", "std_error", "conf_low", "conf_high"), 0.0)
            return nothing | {"pays": None if trial.design.summarised else False}
        variance = INFLATION * np.maximum(self._variance, self._at_peak * treats)
        error, degrees = np.sqrt(variance.sum()), np.full(1, np.inf)
        if trial.design.clustered:
            error = np.sqrt(max(np.sqrt(variance) @ self._correlations() @ np.sqrt(variance), 0.0))
            degrees = safe_divide(dof(trial) @ variance, variance.sum(keepdims=True)).clip(min=1)
        margin = critical(trial.level, degrees)[0] * error
        pays = None if trial.design.summarised else bool(profit > margin)
        return {
            "estimate": profit,
            "std_error": error,
            "conf_low": profit - margin,
            "conf_high": profit + margin,
            "pays": pays,
        }

    def _correlations(self) -> Floats:
        """[segment, segment]: how shared clusters correlate the peak profits."""
        trial = self._trial

        def stratum(row: Row) -> Any:
            """0 above the segment's peak, and 1 below it."""
            score = own_score(trial, row, self._model)
            return row.when(score >= row.per_segment(self._lowest), 0, 1)

        tally = unranked(trial, self._search.needs, "the rule", (stratum, 2))
        above = cut_after(tally, np.arange(trial.segments), tally.starts[:-1])
        ((_, found),) = correlations(trial, [self._search.estimate(above, tally).influence()])
        matrix: Floats = found[0]
        return matrix


def own_score(trial: Trial, row: Row, model: Index) -> Any:
    """A row's score, or its rank in its group, under the model that its segment has."""
    factor = "rank" if trial.design.grouped else "score"
    number = row.per_segment(model.astype(np.float64))
    score = row[f"{factor}0"]
    for other in np.unique(model[model > 0]).tolist():
        score = row.when(number == other, row[f"{factor}{other}"], score)
    return score
