"""The table of a curve."""

import operator
from dataclasses import dataclass
from functools import reduce

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts, cut_after_every_block, cut_at_shares, even_shares
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands import gains
from uplift_frames._core.guards.areas import warn_of_zero_denominator
from uplift_frames._core.guards.people import is_known
from uplift_frames._core.measure import Measurement, measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.tables.columns import ARMS, INTERVAL, MODEL, arms, filled, rescaled
from uplift_frames._core.tally import Tally, has_both_arms
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.covariance import joint_covariances
from uplift_frames._core.variance.draws import normal_draws, simultaneous_critical
from uplift_frames._core.variance.freedom import freedom
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.intervals import FEW_FOR_BAND


@dataclass(frozen=True)
class Curve(PerModel):
    gain: gains.Gain | None
    """None for the rate curve."""
    normalize: str
    points: int | None
    simultaneous: bool
    exact_up_to: int = 0
    """Give every distinct score in place of `points`, if no segment has more than this many."""

    columns = (
        MODEL
        | typed("share n threshold")
        | ARMS
        | INTERVAL
        | typed("random")
        | typed("identified", bool)
        | typed("kind normalize", str)
    )

    def needs(self, uncertain: bool) -> Needs:
        counts = ("hits_t", "hits_c") * self.simultaneous
        return Needs(uncertain, counts=counts, cuts=self.grid)

    def grid(self, tally: Tally) -> list[Cuts]:
        return [] if self.points is None else [cut_at_shares(tally, even_shares(self.points))]

    def table(self, data: TrialData, tally: Tally) -> Table:
        everyone = cut_at_shares(tally, np.ones(1))
        parts = self._measure(data, everyone).estimates
        if self.normalize == "final":
            warn_of_zero_denominator(data, tally, "final", parts[1].value)
        end = self._scaled(everyone, {"estimate": _ratio(parts)})["estimate"]

        if self.points is None or np.diff(tally.starts).max() <= self.exact_up_to:
            table = self._every_block(data, tally, end)
        else:
            table = self._rows(data, self.grid(tally)[0], end)
            table["share"] = np.tile(even_shares(self.points), tally.segments)
        return table | {"kind": self.gain or "rate", "normalize": self.normalize}

    def _every_block(self, data: TrialData, tally: Tally, end: Floats) -> Table:
        def batch(start: int, stop: int) -> Table:
            return self._rows(data, cut_after_every_block(tally, start, stop), end)

        # Cluster sums are fetched once for all cuts; otherwise batches keep memory flat.
        rows, whole = len(tally) + tally.segments, tally.design.clustered and bool(data.level)
        return batch(0, rows) if whole else filled(batch, rows, tally.threads)

    def _estimates(self, cuts: Cuts) -> list[Estimate]:
        """The curve per person and, for `final`, its denominator."""
        if self.gain is None:
            return [gains.rate(cuts)]
        height = gains.height(self.gain, cuts)
        if self.normalize == "final":
            return [height, gains.final_height(self.gain, cuts.tally, cuts.segment)]
        per_person = self.normalize == "per_person"
        return [gains.per_person(self.gain, cuts.tally, height) if per_person else height]

    def _measure(self, data: TrialData, cuts: Cuts) -> Measurement:
        return measure(
            data, cuts.tally, lambda tally: self._estimates(cuts.on(tally)), required=False
        )

    def _scaled(self, cuts: Cuts, columns: Table) -> Table:
        counts_people = self.gain is not None and self.normalize == "none"
        scale = cuts.tally.total["N"] if counts_people else np.ones(cuts.tally.segments)
        return rescaled(columns, null_unless(cuts.tally.has_both_arms, scale)[cuts.segment])

    def _rows(self, data: TrialData, cuts: Cuts, end: Floats) -> Table:
        measured = self._measure(data, cuts)
        people = reduce(operator.or_, (each.people for each in measured.estimates))
        identified = has_both_arms(cuts.sums) & is_known(cuts.tally, cuts.segment, people)
        columns = {"estimate": _ratio(measured.estimates)}
        if data.level is not None:
            band = self._band(data, cuts, measured, data.level) if self.simultaneous else None
            intervals = Intervals(data, measured, curve=True, band=band)
            bounds = intervals.of_ratio(0, 1) if self.normalize == "final" else intervals.of()
            columns |= {name: null_unless(identified, values) for name, values in bounds.items()}
        return {
            "segment": cuts.segment.astype(np.int32),  # there may be a row for every person
            "share": cuts.share,
            "n": cuts.mass,
            "threshold": cuts.threshold(),
            **arms(cuts.sums, cuts.sums),
            **self._scaled(cuts, columns),
            "random": end[cuts.segment] * (cuts.share if self.gain else 1.0) + 0.0,
            "identified": identified,
        }

    def _band(self, data: TrialData, cuts: Cuts, measured: Measurement, level: float) -> Floats:
        """The simultaneous multiplier. Null at points with too few non-zero outcomes."""

        def one(estimates: list[Estimate]) -> list[Estimate]:
            curve, *denominator = estimates
            return [curve.divided_by(denominator[0]) if denominator else curve]

        drawn = Measurement(
            cuts.tally, lambda t: one(measured.statistic(t)), one(measured.estimates)
        )
        multiplier, degrees = np.full(len(cuts), np.nan), freedom(data)
        enough = np.minimum(cuts.sums["hits_t"], cuts.sums["hits_c"]) >= FEW_FOR_BAND
        known = enough & np.isfinite(measured.value)
        for number, part, covariance in joint_covariances(data, drawn):
            kept = np.flatnonzero(known[part] & np.isfinite(np.diag(covariance)))
            if len(kept):
                covariance = covariance[np.ix_(kept, kept)]
                scale = np.sqrt(np.diag(covariance).clip(min=0))
                draws = normal_draws(covariance)
                multiplier[part][kept] = simultaneous_critical(draws, scale, level, degrees[number])
        data.findings.caution(
            "The simultaneous band is null throughout: {}. Use band='pointwise'.",
            cuts.tally.has_both_arms & ~enough.reshape(cuts.tally.segments, -1)[:, -1],
            lambda _: f"an arm has fewer than {FEW_FOR_BAND} non-zero outcomes",
        )
        return multiplier


def _ratio(estimates: list[Estimate]) -> Floats:
    top, *bottom = (estimate.value for estimate in estimates)
    return top / null_unless(bottom[0] > 0, bottom[0]) if bottom else top
