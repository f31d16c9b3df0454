"""The covariance of estimates, in closed form or by the cluster jackknife."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, null_unless, runs
from uplift_frames._core.influence import Influence, gram_by_tie, joint_gram, prefix_products
from uplift_frames._core.tally import Tally
from uplift_frames._inference.clusters import cluster_gram, cluster_joint_gram
from uplift_frames._inference.jackknife import (
    FEW_CLUSTERS,
    jackknifed,
    tallies_without_one_cluster,
    warn_of_thin_arm,
)
from uplift_frames._inference.measure import Measurement
from uplift_frames._inference.rowwise import InRows, gram_matrix, in_rows
from uplift_frames._trial.trial import Trial


def dof(trial: Trial) -> Floats:
    clustered = trial.design.clustered
    return trial.clusters[0] - 1 if clustered else np.full(trial.segments, np.inf)


@dataclass(frozen=True)
class Covariance:
    """`matrix[a, b, i]` is the covariance of value i of Estimate a with value i of Estimate b."""

    matrix: Floats
    dof: Floats
    """Degrees of freedom; infinite without clusters."""

    def std_error(self, which: int = 0) -> Floats:
        return _root(self.matrix[which, which])

    def difference_error(self, a: int, b: int) -> Floats:
        covariance = self.matrix
        return _root(covariance[a, a] + covariance[b, b] - 2 * covariance[a, b])


def _root(variance: Floats) -> Floats:
    return np.sqrt(np.maximum(variance, 0.0))


class Units(NamedTuple):
    """Per segment: its number of independent units, and which kind of variance it takes."""

    size: Floats
    closed: Flags
    """Takes the closed form, from the influences."""
    few: Flags
    """Takes the jackknife. A segment with neither has no variance."""

    def covariance(
        self,
        segment: Index,
        size: int,
        products: Callable[[], Floats],
        changes: Callable[[], Iterable[Floats]],
    ) -> Floats:
        """[a, b, place]: the covariance of `size` estimates, by the route of each place's segment.

        Args:
            products: Gives the Gram matrices of the influences, for the closed form.
            changes: Gives [a, place] for each cluster in turn: how far the estimates move when
                it is left out.
        """
        count, closed, few = self.size[segment], self.closed[segment], self.few[segment]
        matrix = np.full((size, size, len(segment)), np.nan)
        if closed.any():
            matrix = products() * null_unless(closed, count / (count - 1))
        if few.any():
            own = (np.where(turn < count, each, 0.0) for turn, each in enumerate(changes()))
            matrix = np.where(few, jackknifed(own, count), matrix)
        return matrix

    def joint_covariance(
        self,
        segment: int,
        size: int,
        products: Callable[[], Floats],
        changes: Callable[[], Floats],
    ) -> Floats:
        """`covariance` for one segment: `products` is [a, b] and `changes` is [cluster, a]."""
        return self.covariance(
            np.array([segment]), size, lambda: products()[..., None], lambda: changes()[..., None]
        )[..., 0]


def units_of(trial: Trial, rows: Floats, usable: Flags) -> Units:
    if not trial.design.clustered:
        return Units(rows, usable, np.zeros_like(usable))
    clusters, in_arm = trial.clusters
    warn_of_thin_arm(trial.warnings, clusters, in_arm)
    usable, few = usable & (in_arm > 1), clusters < FEW_CLUSTERS
    return Units(clusters, usable & ~few, usable & few)


def units_in(trial: Trial, tally: Tally) -> Units:
    return units_of(trial, tally.total["rows"], tally.has_both_arms)


def covariance_of(
    trial: Trial, measured: Measurement, products: Floats | None = None
) -> Covariance:
    """The covariance of a measurement's lists of estimates, position by position.

    `products` is their influences' Gram matrix, if the caller has a more precise one.
    """
    units = units_in(trial, measured.tally)

    def summed() -> Floats:
        if products is not None:
            return products
        influences = [estimate.influence() for estimate in measured.estimates]
        return influence_gram(trial, influences, units.closed)

    values = [estimate.value for estimate in measured.estimates]
    return _of_estimates(trial, units, measured.segment, values, summed, [measured])


class Pairing:
    """One estimate per segment from each of several tallies, which need not be held at once."""

    def __init__(self, trial: Trial, *, alone: bool = False) -> None:
        """A tally that is `alone` needs no second pass over the rows."""
        self.values: list[Floats] = []
        self._trial, self._alone = trial, alone
        self._rows: list[InRows] = []
        self._repeated: list[Measurement] = []

    def add(self, measured: Measurement) -> None:
        self.values.append(measured.value)
        if self._alone:
            self._repeated.append(measured)
        elif self._trial.level is not None:
            self._units = units_in(self._trial, measured.tally)
            if self._units.closed.any():
                self._rows.append(in_rows(self._trial, measured.estimates[0].influence()))
            self._repeated += [measured] * bool(self._units.few.any())

    def products(self) -> Floats:
        return gram_matrix(self._trial, self._rows)

    def covariance(self) -> Covariance:
        trial, segment = self._trial, np.arange(self._trial.segments)
        if self._alone:
            return covariance_of(trial, self._repeated[0])
        return _of_estimates(
            trial, self._units, segment, self.values, self.products, self._repeated
        )


def _of_estimates(
    trial: Trial,
    units: Units,
    segment: Index,
    values: Sequence[Floats],
    products: Callable[[], Floats],
    repeated: Sequence[Measurement],
) -> Covariance:
    matrix = units.covariance(
        segment, len(values), products, lambda: _jackknife_changes(trial, repeated, units.few)
    )
    defined = np.isfinite(values)
    if not defined.all():
        matrix[~(defined[:, None] & defined[None])] = np.nan
    return Covariance(matrix * trial.design.inflation, dof(trial)[segment])


def influence_gram(trial: Trial, influences: Sequence[Influence], segments: Flags) -> Floats:
    """[a, b, estimate]: the sum of f^a f^b over independent units."""
    first, design = influences[0], trial.design
    by_tie = any(influence.by_tie for influence in influences)
    at_cuts = not by_tie and any(influence.prefixes for influence in influences)
    if design.clustered and not at_cuts:
        return gram_matrix(trial, [in_rows(trial, each) for each in influences])
    if design.clustered:
        return cluster_gram(trial, influences, segments)
    if not at_cuts:
        return gram_by_tie(influences)
    products = np.empty((len(influences), len(influences), len(first.segment)))
    for a, b in combinations_with_replacement(range(len(influences)), 2):
        products[a, b] = products[b, a] = prefix_products(influences[a], influences[b])
    return products


def joint_covariances(trial: Trial, measured: Measurement) -> Iterator[tuple[int, slice, Floats]]:
    """For each segment: its range of the first estimates, and their full covariance matrix."""
    units, influence = units_in(trial, measured.tally), measured.estimates[0].influence()
    by_cluster = cache(lambda: cluster_joint_gram(trial, influence, units.closed))
    by_rows = cache(lambda: joint_gram(influence))
    changes = cache(
        lambda: np.array([c[0] for c in _jackknife_changes(trial, [measured], units.few)])
    )

    def covariance(number: int, part: slice) -> Floats:
        return trial.design.inflation * units.joint_covariance(
            number,
            part.stop - part.start,
            lambda: by_cluster()[number] if trial.design.clustered else by_rows()(part),
            lambda: changes()[:, part],
        )

    for number, part in runs(measured.segment):
        if measured.tally.has_both_arms[number]:
            yield number, part, covariance(number, part)


def _jackknife_changes(
    trial: Trial, measurements: Sequence[Measurement], few: Flags
) -> Iterator[Floats]:
    """[list, estimate]: how the estimates move as each cluster in turn is left out."""
    full = np.array([estimate.value for each in measurements for estimate in each.estimates])
    replicates = (tallies_without_one_cluster(trial, each.tally, few) for each in measurements)
    for tallies in zip(*replicates, strict=True):
        pairs = zip(measurements, tallies, strict=True)
        values = np.array([e.value for each, tally in pairs for e in each.statistic(tally)])
        yield values - full
