"""Tables with a row per bin of the ranking: its effect, and its treated share."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_shares
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands import gains
from uplift_frames._core.measure import guarded, measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.slices import NOBODY, Slice
from uplift_frames._core.tables.columns import ARMS, INTERVAL, MODEL, arms
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.chooser import Intervals, interval
from uplift_frames._core.variance.influence import Estimate, inside

_PLACES = MODEL | typed("bin", int) | typed("share_from share_to")


_DIGITS_KEPT = 1e-7
"""A bin's variance below this part of the squares summed through it is too small to subtract."""


@dataclass(frozen=True)
class Bins(PerModel):
    shares: Floats
    """The edges, rising."""
    contrast: gains.Contrast = gains.DIFFERENCE

    columns = _PLACES | typed("score_min score_max n") | ARMS | typed("predicted") | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, self.contrast.features, cuts=partial(_edges, self.shares))

    def table(self, data: TrialData, tally: Tally) -> Table:
        rows = Slice(*_edges(self.shares, tally))

        def statistic(other: Tally) -> list[Estimate]:
            return [gains.effect_in(rows.on(other), self.contrast)]

        measured = measure(data, tally, statistic, required=False)
        table = _places(self.shares, rows) | _scores(data, rows) | arms(rows.sums, rows.sums)
        if data.level is not None:
            table |= Intervals(data, measured, products=self._exact_squares(data, rows)).of()
        overall = gains.overall_effect(tally, measured.segment, self.contrast)  # a plot's baseline
        return table | {"estimate": measured.value, "overall": guarded(tally, overall)}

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


@dataclass(frozen=True)
class Balance(PerModel):
    """The treated share of each bin, weighted as in the estimates."""

    shares: Floats

    columns = _PLACES | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, cuts=partial(_edges, self.shares), slices=False, diagnostic=True)

    def table(self, data: TrialData, tally: Tally) -> Table:
        rows = Slice(*_edges(self.shares, tally))
        measured = measure(data, tally, lambda other: [_treated_share(rows.on(other))])
        total = rows.end.total
        overall = total["T"] / (total["T"] + total["C"])
        return _places(self.shares, rows) | interval(data, measured) | {"overall": overall}


def _treated_share(rows: Slice) -> Estimate:
    size = rows.sums["T"] + rows.sums["C"]
    share = rows.sums["T"] / size
    gradient = {"T": (1 - share) / size, "C": -share / size}
    return Estimate(rows.end.segment, share, lambda: inside(rows, gradient), NOBODY)


def _edges(shares: Floats, tally: Tally) -> list[Cuts]:
    """The end and the start of every bin."""
    cuts = cut_at_shares(tally, shares)
    place = np.arange(len(cuts)).reshape(tally.segments, -1)
    return [cuts.take(place[:, 1:].ravel()), cuts.take(place[:, :-1].ravel())]


def _places(shares: Floats, rows: Slice) -> Table:
    assert rows.start is not None
    number = np.tile(np.arange(1, len(shares)), rows.end.tally.segments)
    return {
        "segment": rows.end.segment,
        "bin": number,
        "share_from": shares[number - 1],
        "share_to": shares[number],
        "n": rows.end.mass - rows.start.mass,
    }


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
