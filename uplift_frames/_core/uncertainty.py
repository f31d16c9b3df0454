"""The covariance of estimates, by whichever route the design calls for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, null_unless, runs
from uplift_frames._core.clusters import cluster_joint_products, cluster_products
from uplift_frames._core.evidence import Evidence
from uplift_frames._core.influence import Estimate, Influence, Statistic
from uplift_frames._core.jackknife import (
    FEW_CLUSTERS,
    tallies_without_one_cluster,
    warn_of_thin_arm,
)
from uplift_frames._core.moments import blockwise_products, prefix_products
from uplift_frames._core.tally import Tally


@dataclass(frozen=True)
class Spread:
    """How several lists of estimates vary together: `covariance[a, b, estimate]`."""

    covariance: Floats
    freedom: Floats
    """Degrees of freedom; infinite without clusters."""

    def std_error(self, which: int = 0) -> Floats:
        return _root(self.covariance[which, which])

    def difference_error(self, a: int, b: int) -> Floats:
        covariance = self.covariance
        return _root(covariance[a, a] + covariance[b, b] - 2 * covariance[a, b])


def _root(variance: Floats) -> Floats:
    return np.sqrt(np.maximum(variance, 0.0))


@dataclass(frozen=True)
class Measurement:
    """A statistic, and the estimates that it gives on a tally."""

    tally: Tally
    statistic: Statistic
    estimates: list[Estimate]

    @property
    def value(self) -> Floats:
        return self.estimates[0].value

    @property
    def segment(self) -> Index:
        return self.estimates[0].segment


def measure(tally: Tally, statistic: Statistic) -> Measurement:
    return Measurement(tally, statistic, statistic(tally))


def freedom(evidence: Evidence, tally: Tally) -> Floats:
    return evidence.clusters - 1 if tally.design.clustered else np.full(tally.segments, np.inf)


def _units(evidence: Evidence, tally: Tally) -> tuple[Floats, Flags, Flags]:
    """The independent units of each segment, and whether it takes the closed form or jackknife."""
    usable = tally.has_both_arms
    if not tally.design.clustered:
        return tally.total["rows"], usable, np.zeros_like(usable)
    units, in_arm = evidence.clusters, np.minimum(*evidence.clusters_by_arm())
    warn_of_thin_arm(evidence.findings, units, in_arm)
    usable, few = usable & (in_arm > 1), units < FEW_CLUSTERS
    return units, usable & ~few, usable & few


def spread(evidence: Evidence, *measurements: Measurement) -> Spread:
    """The covariance of all estimates of all the measurements, position by position."""
    estimates = [estimate for each in measurements for estimate in each.estimates]
    tally, segment = measurements[0].tally, measurements[0].segment
    units, closed, few = _units(evidence, tally)
    covariance = np.full((len(estimates), len(estimates), len(segment)), np.nan)
    if closed.any():
        products = influence_products(evidence, [e.influence() for e in estimates], closed)
        covariance = products * null_unless(closed, units / (units - 1))[segment]
    if few.any():
        first, second = np.zeros(covariance.shape[1:]), np.zeros(covariance.shape)
        for change in _jackknife_changes(evidence, measurements, few):
            first += change
            second += change[:, None] * change[None]
        count = units[segment]
        jackknifed = (second - first[:, None] * first[None] / count) * (count - 1) / count
        covariance = np.where(few[segment], jackknifed, covariance)
    defined = np.isfinite([estimate.value for estimate in estimates])
    if not defined.all():
        covariance[~(defined[:, None] & defined[None])] = np.nan
    return Spread(covariance, freedom(evidence, tally)[segment])


def influence_products(
    evidence: Evidence, influences: Sequence[Influence], segments: Flags
) -> Floats:
    """[a, b, estimate]: the sum of f^a f^b over independent units."""
    first, design = influences[0], evidence.design
    paired = any(influence.tally is not first.tally for influence in influences)
    at_cuts = any(influence.prefixes for influence in influences)
    if paired or (design.clustered and not at_cuts):
        return evidence.products([(i.tally, design.centred(i.per_block())) for i in influences])
    if design.clustered:
        return cluster_products(evidence, influences, segments)
    if not at_cuts:
        return blockwise_products(influences)
    products = np.empty((len(influences), len(influences), len(first.segment)))
    for a, b in combinations_with_replacement(range(len(influences)), 2):
        products[a, b] = products[b, a] = prefix_products(influences[a], influences[b])
    return products


def joint_covariances(
    evidence: Evidence, measured: Measurement
) -> Iterator[tuple[int, slice, Floats]]:
    """For each segment: its stretch of the first estimates, and their full covariance matrix."""
    units, closed, few = _units(evidence, measured.tally)
    influence = measured.estimates[0].influence()
    by_cluster = evidence.design.clustered and closed.any()
    clustered = cluster_joint_products(evidence, influence, closed) if by_cluster else {}
    changes = np.empty((0, len(measured.value)))
    if few.any():
        changes = np.array([c[0] for c in _jackknife_changes(evidence, [measured], few)])
    for number, part in runs(measured.segment):
        count, size = units[number], part.stop - part.start
        if few[number]:
            centred = changes[: int(count), part] - changes[: int(count), part].mean(axis=0)
            yield number, part, centred.T @ centred * (count - 1) / count
        elif number in clustered:
            yield number, part, clustered[number] * count / (count - 1)
        elif closed[number]:
            rows, columns = np.triu_indices(size)
            here, products = influence.take(part), np.empty((size, size))
            products[rows, columns] = prefix_products(here.take(rows), here.take(columns))
            products[columns, rows] = products[rows, columns]
            yield number, part, products * count / (count - 1)
        elif measured.tally.has_both_arms[number]:
            yield number, part, np.full((size, size), np.nan)


def _jackknife_changes(
    evidence: Evidence, measurements: Sequence[Measurement], few: Flags
) -> Iterator[Floats]:
    """[list, estimate]: how the estimates move as each cluster in turn is left out."""
    full = np.array([estimate.value for each in measurements for estimate in each.estimates])
    clusters = np.where(few, evidence.clusters, 0)[measurements[0].segment]
    replicates = (tallies_without_one_cluster(evidence, each.tally, few) for each in measurements)
    for turn, tallies in enumerate(zip(*replicates, strict=True)):
        pairs = zip(measurements, tallies, strict=True)
        values = np.array([e.value for each, tally in pairs for e in each.statistic(tally)])
        yield np.where(turn < clusters, values - full, 0.0)
