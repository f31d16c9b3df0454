"""Tables with a row per bin of the ranking: its effect, and its treated share."""

from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_shares
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands import gains
from uplift_frames._core.guards.misc import (
    warn_of_lost_errors,
    warn_of_no_baseline,
    warn_of_no_variation,
)
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.slices import Slice
from uplift_frames._core.sums import Coefficients, Sums
from uplift_frames._core.tables.columns import ARMS, INTERVAL, MODEL, arms, wald_interval
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.covariance import Measurement, covariance_of, measure
from uplift_frames._core.variance.influence import Estimate, Influence, scaled
from uplift_frames._core.variance.intervals import (
    critical,
    has_few_events,
    log_wald,
    wald,
    with_newcombe,
)
from uplift_frames._core.variance.spend import Part, is_sparse, with_spend_lift, with_spend_limits

_PLACES = MODEL | typed("bin", int) | typed("share_from share_to")


_DIGITS_KEPT, _PLACEHOLDER = 1e-7, 1e-17
"""Of the squares summed through a bin: its own variance is too small to subtract, or suspect."""


@dataclass(frozen=True)
class Bins(PerModel):
    shares: Floats
    """The edges, rising."""
    contrast: gains.Contrast = gains.DIFFERENCE

    columns = _PLACES | typed("score_min score_max n") | ARMS | typed("predicted") | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, self.contrast.features, cuts=self.edges, slices=True)

    def edges(self, tally: Tally) -> list[Cuts]:
        """The top and the bottom of every bin."""
        cuts = cut_at_shares(tally, self.shares)
        place = np.arange(len(cuts)).reshape(tally.segments, -1)
        return [cuts.take(place[:, :-1].ravel()), cuts.take(place[:, 1:].ravel())]

    def table(self, data: TrialData, tally: Tally) -> Table:
        (top, bottom), contrast = self.edges(tally), self.contrast
        rows, flaws = Slice(bottom, top), data.flaws(tally.name)
        clear = flaws.clear(top.segment, bottom.mass, top.mass)

        def statistic(other: Tally) -> list[Estimate]:
            start, end = top.on(other), bottom.on(other)
            sums = end.sums - start.sums
            value = contrast.value(sums, sums)
            return [_between(start, end, value, contrast.gradient(sums)).only(clear)]

        measured = measure(tally, statistic)
        table = self._places(top, bottom) | _scores(data, rows) | arms(rows.sums, rows.sums)
        if contrast.relative:
            effect = null_unless(clear, gains.effect(rows.sums, rows.sums))
            warn_of_no_baseline(data, top.segment, effect, measured.value)
        if data.level is not None:
            table |= self._bounds(data, rows, measured, data.level)
        overall = null_unless(flaws.whole[top.segment], contrast.value(top.total, top.total))
        return table | {"estimate": measured.value, "overall": overall}  # a plot's baseline

    def _bounds(self, data: TrialData, rows: Slice, measured: Measurement, level: float) -> Table:
        tally, segment, sums, value = measured.tally, measured.segment, rows.sums, measured.value
        exact = self._exact_squares(data, rows)
        errors = covariance_of(data, measured, exact)
        error, multiplier = errors.std_error(), critical(level, errors.freedom)
        warn_of_lost_errors(data, segment, value, error)
        if self.contrast.relative:
            bounds = with_spend_lift(log_wald(value, error, multiplier), value, multiplier, [rows])
            error = error * sums["raw_c"] / sums["C"]
        else:
            few, sparse = has_few_events(sums, sums), is_sparse([rows])
            bounds = with_newcombe(wald(value, error, multiplier), few, multiplier, [rows])
            if sparse.any():
                parts = [Part(rows, gains.effect_gradient(sums))]
                bounds = with_spend_limits(bounds, value, multiplier, parts, sparse)
            error = null_unless(~few & ~sparse, error)
        precision = {} if exact is None else {"precision": _PLACEHOLDER}
        warn_of_no_variation(data, tally, segment, error, [sums], rows.end.sums, **precision)
        return bounds

    def _exact_squares(self, data: TrialData, rows: Slice) -> Floats | None:
        """A huge value swamps the running squares of every later bin, so each is summed afresh."""
        design = data.design
        if design.clustered or design.counts_responders:
            return None
        gradient = self.contrast.gradient(rows.sums)
        own, through = (each.products(gradient, gradient) for each in (rows.squared, rows.end.sums))
        if not (own < _DIGITS_KEPT * through).any():
            return None
        cells = data.sums_in_cells(
            rows.end.tally,
            rows.cell_edges(),
            design.terms(self.contrast.features, self.contrast.features),
        )
        gradient = self.contrast.gradient(rows.from_cells(cells))
        return rows.from_cells(cells, 2).products(gradient, gradient)[None, None]

    def _places(self, top: Cuts, bottom: Cuts) -> Table:
        number = np.tile(np.arange(1, len(self.shares)), top.tally.segments)
        return {
            "segment": top.segment,
            "bin": number,
            "share_from": self.shares[number - 1],
            "share_to": self.shares[number],
            "n": bottom.mass - top.mass,
        }


@dataclass(frozen=True)
class Balance(Bins):
    """The treated share of each bin, weighted as in the estimates."""

    columns = _PLACES | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, cuts=self.edges, diagnostic=True)

    def table(self, data: TrialData, tally: Tally) -> Table:
        top, bottom = self.edges(tally)

        def share(sums: Sums) -> Floats:
            return sums["T"] / (sums["T"] + sums["C"])

        def statistic(other: Tally) -> list[Estimate]:
            start, end = top.on(other), bottom.on(other)
            sums = end.sums - start.sums
            gradient = scaled(
                {"T": 1 - share(sums), "C": -share(sums)}, 1 / (sums["T"] + sums["C"])
            )
            return [_between(start, end, share(sums), gradient)]

        interval = wald_interval(data, measure(tally, statistic))
        return self._places(top, bottom) | interval | {"overall": share(top.total)}


def _between(start: Cuts, end: Cuts, value: Floats, gradient: Coefficients) -> Estimate:
    prefixes = ((end, gradient), (start, scaled(gradient, -1.0)))
    return Estimate(end.segment, value, lambda: Influence(end.tally, end.segment, {}, prefixes))


def _scores(data: TrialData, rows: Slice) -> Table:
    """Summed bin by bin: a running sum would carry one infinite score into every later bin."""
    top, bottom = rows.start, rows.end
    assert top is not None
    tally, size = top.tally, bottom.mass - top.mass
    if tally.design.grouped:  # the tally knows only the ranks
        term = tally.design.simplify(("w", f"score{data.models.index(tally.name)}"))
        summed = rows.from_cells(data.sums_in_cells(tally, rows.cell_edges(), [term]))
        null = np.full(len(size), np.nan)
        return {"score_min": null, "score_max": null, "predicted": summed.term(term) / size}
    scores = tally.scores
    last = bottom.block
    first = np.minimum(top.block + (top.fraction == 1), last)
    taken_before = np.where(first == top.block, top.fraction, 0.0)

    weighted = np.zeros(len(tally) + 1)
    for chunk in tally.chunks():
        weighted[chunk.blocks] = chunk.within["N"] * scores.mean(chunk.blocks)
    inner = np.add.reduceat(weighted, np.column_stack([first + 1, last]).ravel())[::2]
    whole = (1 - taken_before) * weighted[first] + np.where(first + 1 < last, inner, 0.0)
    mean = (whole + bottom.fraction * weighted[last]) / size
    lowest, highest = scores.lowest(last), scores.highest(first)
    predicted = np.where(first == last, scores.mean(last), mean.clip(lowest, highest))
    columns = {"score_min": lowest, "score_max": highest, "predicted": predicted}
    return {name: null_unless(size > 0, values) for name, values in columns.items()}
