"""`curve`: the uplift, Qini and rate curves."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Literal, Unpack

import numpy as np

from uplift_frames._core import gains
from uplift_frames._core.arrays import CHUNK, Floats, Table, chunks, null_unless
from uplift_frames._core.cuts import Cuts, cut_after_every_tie, cut_at_shares, even_shares
from uplift_frames._core.draws import normal_draws, simultaneous_critical
from uplift_frames._core.estimate import Estimate, top_slice
from uplift_frames._core.gains import Gain
from uplift_frames._core.intervals import FEW_FOR_BAND
from uplift_frames._core.tally import Tally, has_both_arms
from uplift_frames._core.threads import for_each
from uplift_frames._errors import UpliftError
from uplift_frames._inference.covariance import dof, joint_covariances
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import Measurement, is_known, measure
from uplift_frames._methods.qini import qini_gain, warn_of_zero_denominator
from uplift_frames._run.method import method
from uplift_frames._run.metric import (
    ARMS,
    ESTIMATE,
    MODEL,
    STD_ERROR,
    PerModel,
    Question,
    arms,
    rescaled,
    typed,
)
from uplift_frames._study import arguments as valid
from uplift_frames._study.keywords import StudyArguments
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs, Trial


@method
def curve(
    kind: Literal["uplift", "qini", "rate"] = "uplift",
    *,
    ratio: Literal["prefix", "global"] = "prefix",
    normalize: Literal["none", "per_person", "final"] = "none",
    points: int | None = None,
    band: Literal["pointwise", "simultaneous"] = "pointwise",
    **study: Unpack[StudyArguments],
) -> Question:
    """The uplift curve or Qini curve: the cumulative gain at each depth, with a confidence band.

    Args:
        kind: "uplift" counts the extra outcome had everyone above the cut been treated, "qini"
            the extra outcome among those who were, and "rate" is uplift@k at every depth.
        ratio: For Qini, scale the controls by the treated-to-control ratio of the "prefix"
            above the cut, or by the "global" one.
        normalize: "none", "per_person", or "final" to divide by the size of the last point.
        points: Give the origin and this many even shares, in place of every distinct score.
        band: "simultaneous" bounds hold at all points together. It needs `points`.

    Returns:
        `model, share, n, threshold, n_treated, n_control, mean_treated, mean_control, kind,
        normalize, identified, std_error, random, estimate, conf_low, conf_high`. `random` is what
        random targeting expects. While an arm is still empty, `identified` is false, the bounds are
        null and `estimate` takes that arm's mean as 0 (for "rate" it is null).

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.curve("qini", points=4)["n"].to_list()
        [0.0, 5000.0, 10000.0, 15000.0, 20000.0]
    """
    checked = make_study(study)
    valid.choice("kind", kind, "uplift", "qini", "rate")
    valid.choice("normalize", normalize, "none", "per_person", "final")
    valid.choice("band", band, "pointwise", "simultaneous")
    qini, simultaneous = qini_gain(ratio), band == "simultaneous"
    if ratio != "prefix" and kind != "qini":
        raise UpliftError(
            f"ratio={ratio!r} belongs to the Qini curve; pass kind='qini' or leave it out."
        )
    if kind == "rate" and normalize != "none":
        raise UpliftError(
            f"The rate curve is per person already; leave out normalize={normalize!r}."
        )
    if simultaneous and (points is None or checked.level is None):
        needed = "points=, such as points=100" if points is None else "a level, not level=None"
        raise UpliftError(f"band='simultaneous' needs {needed}.")
    if points is not None:
        most = valid.MOST_JOINT_POINTS if simultaneous else valid.MOST_POINTS
        where = " with a simultaneous band" if simultaneous else ""
        points = valid.count("points", points, most, where)

    gain: Gain | None = qini if kind == "qini" else "uplift" if kind == "uplift" else None
    return Question(checked, Curve(gain, normalize, points, simultaneous))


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
        | typed("kind normalize", str)
        | typed("identified", bool)
        | STD_ERROR
        | typed("random")
        | ESTIMATE
    )

    def needs(self, uncertain: bool) -> Needs:
        counts = ("hits_t", "hits_c") if self.simultaneous else ()
        return Needs(uncertain, counts=counts, cuts=self.grid)

    def grid(self, tally: Tally) -> list[Cuts]:
        return [] if self.points is None else [cut_at_shares(tally, even_shares(self.points))]

    def table(self, trial: Trial, tally: Tally) -> Table:
        everyone = cut_at_shares(tally, np.ones(1))
        parts = self._measure(trial, everyone).estimates
        if self.normalize == "final":
            warn_of_zero_denominator(trial, tally, "final", parts[1].value)
        end = self._scaled(everyone, {"estimate": _ratio(parts)})["estimate"]

        if self.points is None or np.diff(tally.starts).max() <= self.exact_up_to:
            table = self._every_tie(trial, tally, end)
        else:
            table = self._rows(trial, self.grid(tally)[0], end)
            table["share"] = np.tile(even_shares(self.points), tally.segments)
        return table | {"kind": self.gain or "rate", "normalize": self.normalize}

    def _every_tie(self, trial: Trial, tally: Tally, end: Floats) -> Table:
        def batch(start: int, stop: int) -> Table:
            return self._rows(trial, cut_after_every_tie(tally, start, stop), end)

        # Cluster sums are fetched once for all cuts; otherwise batches keep memory flat.
        rows, whole = len(tally) + tally.segments, tally.design.clustered and bool(trial.level)
        return batch(0, rows) if whole else filled(batch, rows, tally.threads)

    def _estimates(self, cuts: Cuts) -> list[Estimate]:
        """The curve per person and, for `final`, its denominator."""
        if self.gain is None:
            return [top_slice(cuts).effect()]
        height = gains.height(self.gain, cuts)
        if self.normalize == "final":
            return [height, gains.final_height(self.gain, cuts.tally, cuts.segment)]
        per_person = self.normalize == "per_person"
        return [gains.per_person(self.gain, cuts.tally, height) if per_person else height]

    def _measure(self, trial: Trial, cuts: Cuts) -> Measurement:
        return measure(
            trial, cuts.tally, lambda tally: self._estimates(cuts.on(tally)), required=False
        )

    def _scaled(self, cuts: Cuts, columns: Table) -> Table:
        counts_people = self.gain is not None and self.normalize == "none"
        scale = cuts.tally.total["N"] if counts_people else np.ones(cuts.tally.segments)
        return rescaled(columns, null_unless(cuts.tally.has_both_arms, scale)[cuts.segment])

    def _rows(self, trial: Trial, cuts: Cuts, end: Floats) -> Table:
        measured = self._measure(trial, cuts)
        people = reduce(operator.or_, (each.people for each in measured.estimates))
        identified = has_both_arms(cuts.sums) & is_known(cuts.tally, cuts.segment, people)
        columns = {"estimate": _ratio(measured.estimates)}
        if trial.level is not None:
            band = self._band(trial, cuts, measured, trial.level) if self.simultaneous else None
            intervals = Intervals(trial, measured, curve=True, band=band)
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

    def _band(self, trial: Trial, cuts: Cuts, measured: Measurement, level: float) -> Floats:
        """The band's critical value, or null at points with too few events."""

        def one(estimates: list[Estimate]) -> list[Estimate]:
            curve, *denominator = estimates
            return [curve / denominator[0] if denominator else curve]

        drawn = Measurement(
            cuts.tally, lambda t: one(measured.statistic(t)), one(measured.estimates)
        )
        critical_value, degrees = np.full(len(cuts), np.nan), dof(trial)
        events = [cuts.sums[f"hits_{arm}"] for arm in "tc"]
        if trial.design.binary:  # either answer may be the rare one
            events += [cuts.sums[f"rows_{arm}"] - cuts.sums[f"hits_{arm}"] for arm in "tc"]
        enough = np.min(events, axis=0) >= FEW_FOR_BAND
        known = enough & np.isfinite(measured.value)
        for number, part, covariance in joint_covariances(trial, drawn):
            kept = np.flatnonzero(known[part] & np.isfinite(np.diag(covariance)))
            if len(kept):
                covariance = covariance[np.ix_(kept, kept)]
                scale = np.sqrt(np.diag(covariance).clip(min=0))
                draws = normal_draws(covariance)
                critical_value[part][kept] = simultaneous_critical(
                    draws, scale, level, degrees[number]
                )
        rare = "responders or non-responders" if trial.design.binary else "non-zero outcomes"
        trial.warnings.caution(
            "The simultaneous band is null throughout: {}. Use band='pointwise'.",
            cuts.tally.has_both_arms & ~enough.reshape(cuts.tally.segments, -1)[:, -1],
            lambda _: f"an arm has fewer than {FEW_FOR_BAND} {rare}",
        )
        return critical_value


def _ratio(estimates: list[Estimate]) -> Floats:
    top, *bottom = (estimate.value for estimate in estimates)
    return top / null_unless(bottom[0] > 0, bottom[0]) if bottom else top


def filled(batch: Callable[[int, int], Table], rows: int, threads: int) -> Table:
    """One table from `batch(start, stop)` of its rows, without holding all the batches."""
    first = batch(0, min(CHUNK, rows))
    if rows <= CHUNK:
        return first
    table = {name: np.empty(rows, dtype=values.dtype) for name, values in first.items()}

    def fill(at: slice) -> None:
        for name, values in (batch(at.start, at.stop) if at.start else first).items():
            table[name][at] = values

    for_each(fill, chunks(rows, CHUNK), threads)
    return table
