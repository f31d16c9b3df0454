"""Whether the data can carry a conclusion. Each check gives a value and one sentence."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless
from uplift_frames._core.evidence import Evidence
from uplift_frames._core.gains import overall_effect
from uplift_frames._core.guards import DRIFT_P_VALUE, drift_p_value
from uplift_frames._core.intervals import critical, quantile
from uplift_frames._core.jackknife import FEW_CLUSTERS, FEW_CLUSTERS_IN_ARM
from uplift_frames._core.tally import Tally
from uplift_frames._core.uncertainty import measure, spread

FEW_RESPONDERS = 100
FEW_EFFECTIVE_ROWS = 100
LARGE_TIE = 0.1
EXTREME_PROPENSITY = 0.02
POWER = 0.8


class Check(NamedTuple):
    name: str
    value: Floats
    warns: Flags
    found: Callable[[int], str]
    remedy: str


def check_tables(evidence: Evidence, level: float | None) -> Iterator[Table]:
    first = evidence.tallies[0]
    design, usable = first.design, first.has_both_arms
    later = [_concentration(evidence)]
    later += [_detectable_effect(evidence, first, level)] if level is not None else []
    later += [_clusters(evidence)] if design.clustered else []
    later += [_propensity(evidence)] if design.propensity else []
    for tally in evidence.tallies:
        for check in (_responders(tally), _drift(evidence, tally), _ties(tally), *later):
            details = [
                f"{check.found(s)}{'; ' + check.remedy if check.warns[s] else ''}."
                if usable[s]
                else "This segment lacks an arm; merge it with another or leave it out."
                for s in range(tally.segments)
            ]
            yield {
                "segment": np.arange(tally.segments),
                "model": tally.name,
                "check": check.name,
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
    )


def _drift(evidence: Evidence, tally: Tally) -> Check:
    p_values = drift_p_value(evidence, tally)
    drifts, weighted = p_values < DRIFT_P_VALUE, tally.design.propensity
    return Check(
        "treated_share_drift",
        p_values,
        drifts,
        lambda s: (
            f"The treated share{', weighted by propensity,' * weighted} "
            f"{'drifts' if drifts[s] else 'shows no drift'} along the ranking "
            f"(p = {p_values[s]:.2g})"
        ),
        "check that the propensities are the ones used to assign treatment"
        if weighted
        else "that bends a Qini curve by itself, so pass propensity= or use auuc",
    )


def _ties(tally: Tally) -> Check:
    largest, single = np.zeros(tally.segments), tally.scores.single()
    for chunk in tally.chunks():
        tied = single[chunk.blocks] & (chunk.within["rows"] > 1)
        chunk.fold(largest, chunk.within["N"] * tied, np.maximum)
    share = largest / tally.total["N"]
    return Check(
        "ties",
        share,
        share > LARGE_TIE,
        lambda s: (
            f"The largest tie holds {share[s]:.1%} of the ranking" if share[s] else "No scores tie"
        ),
        "a cut inside it picks people at random, so cut at its edge or use a finer score",
    )


def _concentration(evidence: Evidence) -> Check:
    """Kish's effective number of rows, applied to each row's part of the variance."""
    squares, fourth_powers = evidence.outcome_moments()
    effective = squares**2 / fourth_powers
    return Check(
        "outcome_concentration",
        effective,
        (effective < FEW_EFFECTIVE_ROWS) & (not evidence.design.binary),
        lambda s: (
            f"The outcome's variance rests on about {effective[s]:,.0f} rows"
            if squares[s]
            else "The outcome never varies"
        ),
        "intervals for small slices will be too narrow, so cap the outcome or confirm with a "
        "binary one",
    )


def _detectable_effect(evidence: Evidence, tally: Tally, level: float) -> Check:
    overall = measure(tally, lambda other: [overall_effect(other, np.arange(other.segments))])
    errors = spread(evidence, overall)
    multiplier = critical(level, errors.freedom) + quantile(POWER, errors.freedom)
    smallest = multiplier * errors.std_error()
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


def _clusters(evidence: Evidence) -> Check:
    clusters, in_arm = evidence.clusters, np.minimum(*evidence.clusters_by_arm())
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


def _propensity(evidence: Evidence) -> Check:
    extreme, closest = evidence.propensity_extremes(EXTREME_PROPENSITY)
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
