"""Whether the data can carry a conclusion. Each check gives a value and one sentence."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless, over, sum_by
from uplift_frames._core.data import Row, TrialData
from uplift_frames._core.estimands.gains import overall_effect
from uplift_frames._core.flaws import Flaws
from uplift_frames._core.guards.drift import LEVEL, drift_p_value
from uplift_frames._core.guards.ranking import GAP_REMEDY, in_words
from uplift_frames._core.measure import measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import typed
from uplift_frames._core.slices import NOBODY
from uplift_frames._core.sums import Sums
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.covariance import covariance_of
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.intervals import critical, quantile
from uplift_frames._core.variance.jackknife import FEW_CLUSTERS, FEW_CLUSTERS_IN_ARM

FEW_RESPONDERS = 100
FEW_EFFECTIVE_ROWS = 100
LARGE_TIE = 0.1
EXTREME_PROPENSITY = 0.02
POWER = 0.8
CONTRADICTED = (
    "that biases every effect, so give each row's chance of being treated, and keep all rows"
)


class Check(NamedTuple):
    name: str
    value: Floats
    warns: Flags
    found: Callable[[int], str]
    remedy: str | Callable[[int], str]
    needs_rows: bool = False
    """It cannot be had from sums and squares."""

    def remedy_in(self, segment: int) -> str:
        return self.remedy if isinstance(self.remedy, str) else self.remedy(segment)


@dataclass(frozen=True)
class Checks:
    columns = typed("model check status", str) | typed("value") | typed("detail", str)

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, counts=("hits_t", "hits_c"), slices=False, diagnostic=True)

    def parts(self, data: TrialData) -> Iterator[Table]:
        of_trial: list[Check] = []
        extremes: Check | None = None
        for model in range(len(data.models)):
            tally = data.ranked(model)
            of_trial = of_trial or list(_trial_checks(data, tally))
            checks = [_ties(tally), *of_trial]
            if data.design.propensity:
                extremes = extremes or _extreme_propensities(data)
                checks.append(_propensity(extremes, tally.flaws))
            if not data.design.effects:
                checks = [_responders(tally), _drift(data, tally), *checks]
                checks.append(_overlap(data, tally))
            yield from (_rows(tally, check) for check in checks)


@dataclass(frozen=True)
class TrialChecks(Checks):
    """Those that read no score."""

    def parts(self, data: TrialData) -> Iterator[Table]:
        tally = data.unranked(lambda _: {}, self.needs(data.level is not None), "")
        checks = [] if data.design.effects else [_responders(tally)]
        checks += _trial_checks(data, tally)
        if data.design.propensity:
            checks.append(_propensity(_extreme_propensities(data), tally.flaws))
        return (_rows(tally, check) for check in checks)


def _trial_checks(data: TrialData, tally: Tally) -> Iterator[Check]:
    yield _concentration(data, tally.total)
    if data.level is not None:
        yield _detectable_effect(data, tally, data.level)
    if tally.design.clustered:
        yield _clusters(data)


def _rows(tally: Tally, check: Check) -> Table:
    usable = tally.has_both_arms
    labels = {"segment": np.arange(tally.segments), "model": tally.name, "check": check.name}
    if check.needs_rows and tally.design.summarised:
        unknown = "Sums and squares do not show this; it needs Totals with each=."
        status = np.full(tally.segments, None)
        return labels | {"status": status, "value": check.value * np.nan, "detail": unknown}
    details = [
        f"{check.found(s)}{'; ' + check.remedy_in(s) if check.warns[s] else ''}."
        if usable[s]
        else "This segment lacks an arm; merge it with another or leave it out."
        for s in range(tally.segments)
    ]
    return labels | {
        "status": np.where(check.warns | ~usable, "warn", "ok").astype(object),
        "value": null_unless(usable, check.value),
        "detail": np.array(details, dtype=object),
    }


def _responders(tally: Tally) -> Check:
    total = tally.total
    counts = [total["hits_t"], total["hits_c"]]
    if tally.design.binary:
        counts += [total["rows_t"] - total["hits_t"], total["rows_c"] - total["hits_c"]]
    kinds = ("treated responders", "control responders")
    kinds += ("treated non-responders", "control non-responders")  # type: ignore[assignment]
    fewest, which = np.min(counts, axis=0), np.argmin(counts, axis=0)
    return Check(
        "responders",
        fewest,
        fewest < FEW_RESPONDERS,
        lambda s: f"The rarest group is the {fewest[s]:,.0f} {kinds[which[s]]}",
        "slices will be noisy, so use fewer bins, a larger k, a commoner outcome or more rows",
        needs_rows=True,
    )


def _drift(data: TrialData, tally: Tally) -> Check:
    depth = tally.flaws.sound_depth
    from_top = depth is not None and not depth.all()
    if depth is not None:  # above any gap, unless the ranking begins with one
        depth = np.where(depth > 0, depth, tally.total["N"])
    p_values = drift_p_value(data, tally, depth)
    steady, weighted, flaws = p_values < LEVEL, tally.design.propensity, tally.flaws
    drifts = steady | (flaws.biased & (not weighted))

    def found(s: int) -> str:
        if drifts[s] and not steady[s]:
            return f"The treated share is uneven, though it shows no trend: {flaws.reasons[s]}"
        if not np.isfinite(p_values[s]):
            return "There are too few rows above the gap to test for drift"
        return (
            f"The treated share{', weighted by propensity,' * weighted} "
            f"{'drifts' if drifts[s] else 'shows no drift'} along the ranking "
            f"(p {in_words(p_values[s], 2)})"
        )

    return Check(
        "treated_share_drift",
        p_values,
        drifts,
        found,
        "a gap at its top does that by itself, so deal with the gap first"
        if from_top and tally.segments == 1
        else "check that the propensities are the ones used to assign treatment"
        if weighted
        else "that biases whatever pools people along it, so pass propensity=",
    )


def _overlap(data: TrialData, tally: Tally) -> Check:
    flaws = tally.flaws
    share = sum_by(flaws.segment, flaws.end - flaws.start, tally.segments) / tally.total["N"]
    return Check(
        "overlap",
        share,
        ~flaws.whole,
        lambda s: (
            f"One arm is missing from {share[s]:.1%} of the ranking"
            if share[s]
            else "Both arms occur all along the ranking"
        ),
        f"whatever needs those people is null, so {GAP_REMEDY}",
    )


def largest_tie(tally: Tally) -> Floats:
    """As a share of each segment's weight."""
    largest, single = np.zeros(tally.segments), tally.scores.single()
    for chunk in tally.chunks():
        tied = single[chunk.blocks] & (chunk.within["rows"] > 1)
        chunk.reduce_into(largest, chunk.within["N"] * tied, np.maximum)
    return largest / tally.total["N"]


def _ties(tally: Tally) -> Check:
    share = largest_tie(tally)
    return Check(
        "ties",
        share,
        share > LARGE_TIE,
        lambda s: (
            f"The largest tie holds {share[s]:.1%} of the ranking" if share[s] else "No scores tie"
        ),
        "a cut inside it picks people at random, so cut at its edge or use a finer score",
    )


def _concentration(data: TrialData, total: Sums) -> Check:
    """Kish's effective number of rows, applied to each row's part of the variance."""
    unit = over(1.0, total["T"] + total["C"] * (not data.design.effects))
    mean = (total["raw_t"] + total["raw_c"]) * unit

    def powers(row: Row) -> dict[str, Any]:
        x = row["w*ipw"] * row.per_segment(unit) * (row["raw"] - row.per_segment(mean))
        return {"second": x * x, "fourth": x * x * (x * x)}

    found = data.totals(powers)
    squares, effective = found["second"], found["second"] ** 2 / found["fourth"]
    return Check(
        "outcome_concentration",
        effective,
        (effective < FEW_EFFECTIVE_ROWS) & (not data.design.binary),
        lambda s: (
            f"The outcome's variance rests on about {effective[s]:,.0f} rows"
            if squares[s]
            else "The outcome never varies"
        ),
        "intervals for small slices will be rough, so cap the outcome or confirm with a binary one",
        needs_rows=True,
    )


def _detectable_effect(data: TrialData, tally: Tally, level: float) -> Check:
    def statistic(other: Tally) -> list[Estimate]:
        """Unguarded, since the overlap has a row of its own."""
        return [replace(overall_effect(other, np.arange(other.segments)), people=NOBODY)]

    overall = measure(data, tally, statistic)
    errors = covariance_of(data, overall)
    multiplier = critical(level, errors.freedom) + quantile(POWER, errors.freedom)
    smallest = multiplier * errors.std_error() / np.sqrt(data.design.inflation)  # no scores
    return Check(
        "detectable_effect",
        smallest,
        ~(np.abs(overall.value) > smallest),
        lambda s: (
            f"The trial detects an overall effect of {smallest[s]:.3g} with {POWER:.0%} power, "
            f"and the effect seen is {overall.value[s]:.3g}"
            if smallest[s] > 0
            else "The trial is too small or too uniform to estimate its own noise"
        ),
        "differences along the ranking are harder still to see, so add rows or pass adjust=",
    )


def _clusters(data: TrialData) -> Check:
    clusters, in_arm = data.clusters
    return Check(
        "clusters",
        clusters,
        in_arm < FEW_CLUSTERS_IN_ARM,
        lambda s: (
            f"There are {clusters[s]:,.0f} clusters, {in_arm[s]:,.0f} in the smaller arm"
            + ", so errors come from the jackknife" * bool(clusters[s] < FEW_CLUSTERS)
        ),
        "intervals are only approximate, so randomise more clusters",
    )


def _propensity(extremes: Check, flaws: Flaws) -> Check:
    """A contradiction is the graver fault, so it is the one told."""

    def found(s: int) -> str:
        if not flaws.biased[s]:
            return extremes.found(s)
        return f"The arms contradict the propensity, as {flaws.reasons[s]}"

    def remedy(s: int) -> str:
        return CONTRADICTED if flaws.biased[s] else extremes.remedy_in(s)

    return extremes._replace(warns=extremes.warns | flaws.biased, found=found, remedy=remedy)


def _extreme_propensities(data: TrialData) -> Check:
    def distance(row: Row) -> Any:
        own = 1.0 / row["ipw"]
        return row.when(own < 0.5, own, 1.0 - own)

    found = data.totals(
        lambda row: {"extreme": distance(row) < EXTREME_PROPENSITY * (1 - 1e-9)},
        lambda row: {"distance": distance(row)},
    )
    extreme, closest = found["extreme"], found["low_distance"]
    return Check(
        "propensity",
        closest,
        extreme > 0,
        lambda s: (
            f"The propensity comes within {closest[s]:.2g} of 0 or 1, and {extreme[s]:,.0f} rows "
            f"are within {EXTREME_PROPENSITY}"
        ),
        "they can dominate every estimate, so leave out people who could hardly be in one arm",
    )
