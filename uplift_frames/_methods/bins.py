"""`bins`: the treatment effect in each bin of the ranking, and the balance plot's table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Unpack

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_shares, even_shares
from uplift_frames._core.estimate import NOBODY, Estimate, Slice, overall_effect
from uplift_frames._core.means import DIFFERENCE, Contrast
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError, listed
from uplift_frames._inference.intervals import Intervals, interval
from uplift_frames._inference.measure import measure, with_nulls
from uplift_frames._inference.rowwise import sums_in_cells
from uplift_frames._methods.at_k import with_contrast
from uplift_frames._run.method import method
from uplift_frames._run.metric import ARMS, INTERVAL, MODEL, PerModel, Question, arms, typed
from uplift_frames._study import arguments as valid
from uplift_frames._study.keywords import StudyArguments
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs, Trial

_DIGITS_KEPT = 1e-7
"""Below this fraction of the cumulative squares, a bin's variance is lost to cancellation."""


@method
def bins(
    bins: int | Sequence[float] = 10, *, relative: bool = False, **study: Unpack[StudyArguments]
) -> Question:
    """The decile table: the treatment effect in each bin of the ranking, by default ten.

    Args:
        bins: How many equal slices, or their edges as rising shares, such as `[0, 0.05, 0.2, 1]`.
            Bin 1 holds the highest scores.
        relative: Give the estimate and its confidence interval as relative lift, `mean_treated /
            mean_control - 1`.

    Returns:
        `model, bin, share_from, share_to, score_min, score_max, n, n_treated, n_control,
        mean_treated, mean_control, predicted, std_error, estimate, conf_low, conf_high`.
        `predicted` is the mean score. A bin that lacks an arm has a null estimate.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.bins(4)["share_to"].to_list()
        [0.25, 0.5, 0.75, 1.0]
    """
    checked, contrast = with_contrast(make_study(study, ratios=True), relative)
    return Question(checked, Bins(_edges(bins), contrast))


def _edges(bins: object) -> Floats:
    if not isinstance(bins, list | tuple) and np.ndim(bins) == 0:  # type: ignore[arg-type]
        return even_shares(valid.count("bins", bins, valid.MOST_BINS))
    edges = np.array([valid.number("An edge in bins", each) for each in valid.as_list(bins)])
    if not 2 <= len(edges) <= valid.MOST_BINS + 1:
        raise UpliftError(
            f"bins takes from 2 to {valid.MOST_BINS + 1:,} edges, not {len(edges):,}."
        )
    if edges[0] < 0 or edges[-1] > 1 or (np.diff(edges) <= 0).any():
        raise UpliftError(
            "The edges in bins are shares that rise from 0 to 1, such as [0, 0.05, 0.2, 1]; not "
            f"{listed([f'{edge:g}' for edge in edges])}."
        )
    return edges


_PLACES = MODEL | typed("bin", int) | typed("share_from share_to")


@dataclass(frozen=True)
class Bins(PerModel):
    shares: Floats
    """The bins' edges."""
    contrast: Contrast = DIFFERENCE

    columns = _PLACES | typed("score_min score_max n") | ARMS | typed("predicted") | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, self.contrast.features, cuts=partial(_cuts_at, self.shares))

    def table(self, trial: Trial, tally: Tally) -> Table:
        rows = Slice(*_cuts_at(self.shares, tally))

        def statistic(other: Tally) -> list[Estimate]:
            return [rows.on(other).effect(self.contrast)]

        measured = measure(trial, tally, statistic, required=False)
        table = _places(self.shares, rows) | _scores(trial, rows) | arms(rows.sums, rows.sums)
        if trial.level is not None:
            table |= Intervals(trial, measured, gram=self._exact_squares(trial, rows)).of()
        overall = overall_effect(tally, measured.segment, self.contrast)  # a plot's baseline
        return table | {"estimate": measured.value, "overall": with_nulls(tally, overall)}

    def _exact_squares(self, trial: Trial, rows: Slice) -> Floats | None:
        """Sum each bin's squares directly if an outlier swamps the cumulative ones; else None."""
        design = trial.design
        if design.clustered or design.counts_responders:
            return None
        gradient = self.contrast.gradient(rows.sums)
        own, through = (each.products(gradient, gradient) for each in (rows.squared, rows.end.sums))
        if not (own < _DIGITS_KEPT * through).any():
            return None
        cells = sums_in_cells(
            trial,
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
        return Needs(uncertain, cuts=partial(_cuts_at, self.shares), slices=False, diagnostic=True)

    def table(self, trial: Trial, tally: Tally) -> Table:
        rows = Slice(*_cuts_at(self.shares, tally))
        measured = measure(trial, tally, lambda other: [_treated_share(rows.on(other))])
        total = rows.end.total
        overall = total["T"] / (total["T"] + total["C"])
        return _places(self.shares, rows) | interval(trial, measured) | {"overall": overall}


def _treated_share(rows: Slice) -> Estimate:
    size = rows.sums["T"] + rows.sums["C"]
    share = rows.sums["T"] / size
    gradient = {"T": (1 - share) / size, "C": -share / size}
    return Estimate(rows.end.segment, share, lambda: rows.influence(gradient), NOBODY)


def _cuts_at(shares: Floats, tally: Tally) -> list[Cuts]:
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


def _scores(trial: Trial, rows: Slice) -> Table:
    """Sum scores per bin: a running sum would carry an infinite one into every later bin."""
    top, bottom = rows.start, rows.end
    assert top is not None
    tally, size = top.tally, bottom.mass - top.mass
    if tally.design.grouped:  # the tally knows only the ranks
        term = tally.design.simplify(("w", f"score{trial.models.index(tally.name)}"))
        summed = rows.from_cells(sums_in_cells(trial, tally, rows.cell_edges(), [term]))
        null = np.full(len(size), np.nan)
        return {"score_min": null, "score_max": null, "predicted": summed.term(term) / size}
    scores = tally.scores
    last = bottom.tie
    first = np.minimum(top.tie + (top.fraction == 1), last)
    taken_before = np.where(first == top.tie, top.fraction, 0.0)

    weighted = np.zeros(len(tally) + 1)
    for chunk in tally.chunks():
        weighted[chunk.ties] = chunk.within["N"] * scores.mean(chunk.ties)
    inner = np.add.reduceat(weighted, np.column_stack([first + 1, last]).ravel())[::2]
    whole = (1 - taken_before) * weighted[first] + np.where(first + 1 < last, inner, 0.0)
    mean = (whole + bottom.fraction * weighted[last]) / size
    lowest, highest = scores.lowest(last), scores.highest(first)
    predicted = np.where(first == last, scores.mean(last), mean.clip(lowest, highest))
    columns = {"score_min": lowest, "score_max": highest, "predicted": predicted}
    return {name: null_unless(size > 0, values) for name, values in columns.items()}
