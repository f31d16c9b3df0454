"""Tables with a row per bin of the ranking: its effect, and its treated share."""

from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_at_shares, even_shares
from uplift_frames._core.estimands import gains
from uplift_frames._core.evidence import Evidence, Needs
from uplift_frames._core.guards import warn_of_no_spread
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.sums import Coefficients, Sums
from uplift_frames._core.tables.columns import ARMS, INTERVAL, MODEL, arms, wald_interval
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.influence import Estimate, Influence, scaled
from uplift_frames._core.variance.intervals import critical, has_few_events, with_newcombe
from uplift_frames._core.variance.spread import freedom, measure

_PLACES = MODEL | typed("bin", int) | typed("share_from share_to")


@dataclass(frozen=True)
class Bins(PerModel):
    count: int

    columns = _PLACES | typed("score_min score_max n") | ARMS | typed("predicted") | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, cuts=self.edges)

    def edges(self, tally: Tally) -> list[Cuts]:
        """The top and the bottom of every bin."""
        cuts = cut_at_shares(tally, even_shares(self.count))
        place = np.arange(len(cuts)).reshape(tally.segments, -1)
        return [cuts.take(place[:, :-1].ravel()), cuts.take(place[:, 1:].ravel())]

    def table(self, evidence: Evidence, tally: Tally) -> Table:
        top, bottom = self.edges(tally)

        def statistic(other: Tally) -> list[Estimate]:
            start, end = top.on(other), bottom.on(other)
            sums = end.sums - start.sums
            return [_between(start, end, gains.effect(sums, sums), gains.effect_gradient(sums))]

        sums, interval = bottom.sums - top.sums, wald_interval(evidence, measure(tally, statistic))
        if evidence.level is not None:
            multiplier = critical(evidence.level, freedom(evidence)[top.segment])
            few = has_few_events(sums, sums)
            interval = with_newcombe(interval, few, multiplier, [bottom], top)
            wald_error = null_unless(~few, interval["std_error"])
            warn_of_no_spread(evidence, tally, top.segment, wald_error, [sums], bottom.sums)
        interval["overall"] = gains.effect(top.total, top.total)  # a plot's baseline
        return self._places(top, bottom) | _scores(top, bottom) | arms(sums, sums) | interval

    def _places(self, top: Cuts, bottom: Cuts) -> Table:
        number = np.tile(np.arange(1, self.count + 1), top.tally.segments)
        return {
            "segment": top.segment,
            "bin": number,
            "share_from": (number - 1) / self.count,
            "share_to": number / self.count,
            "n": bottom.mass - top.mass,
        }


@dataclass(frozen=True)
class Balance(Bins):
    """The treated share of each bin, weighted as in the estimates."""

    columns = _PLACES | INTERVAL

    def table(self, evidence: Evidence, tally: Tally) -> Table:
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

        interval = wald_interval(evidence, measure(tally, statistic))
        return self._places(top, bottom) | interval | {"overall": share(top.total)}


def _between(start: Cuts, end: Cuts, value: Floats, gradient: Coefficients) -> Estimate:
    prefixes = ((end, gradient), (start, scaled(gradient, -1.0)))
    return Estimate(end.segment, value, lambda: Influence(end.tally, end.segment, {}, prefixes))


def _scores(top: Cuts, bottom: Cuts) -> Table:
    """Summed bin by bin: a running sum would carry one infinite score into every later bin."""
    tally, size = top.tally, bottom.mass - top.mass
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
