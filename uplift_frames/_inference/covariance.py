"""The covariance of estimates, in closed form or by the cluster jackknife."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, null_unless, runs
from uplift_frames._core.influence import Influence, gram_by_tie, joint_gram, prefix_products
from uplift_frames._core.tally import Tally
from uplift_frames._inference.clusters import cluster_gram, cluster_joint_gram
from uplift_frames._inference.jackknife import FEW_CLUSTERS, jackknifed, tallies_without_one_cluster
from uplift_frames._inference.measure import Measurement
from uplift_frames._inference.rowwise import InRows, gram_matrix, in_rows
from uplift_frames._inference.small_samples import Allowance, PairedAllowance, allowance_of
from uplift_frames._trial.trial import Trial

PLENTY = 30
"""A number of clusters in an arm, or of degrees of freedom, past which more hardly matter."""


def dof(trial: Trial) -> Floats:
    """Each segment's degrees of freedom. An arm's noise shows only among its own clusters."""
    found = np.full(trial.segments, np.inf)
    if trial.design.clustered:
        clusters, fewer = trial.clusters
        arms = np.array([fewer, np.maximum(clusters - fewer, fewer)]).clip(min=2)
        welch = (1 / arms).sum(axis=0) ** 2 / (1 / (arms**2 * (arms - 1))).sum(axis=0)
        is_thin = (fewer < PLENTY) & (welch < (clusters - 1) * 2 / 3)
        found = np.where(is_thin, welch, clusters - 1)
    left = trial.distribution.residual_dof
    return found if left is None else np.minimum(found, left.clip(min=1))


@dataclass(frozen=True)
class Covariance:
    """`matrix[a, b, i]` is the covariance of value i of Estimate a with value i of Estimate b."""

    matrix: Floats
    dof: Floats
    """Degrees of freedom; infinite without clusters."""
    allowance: Allowance | None = None

    def for_bounds(self, a: int, b: int | None = None) -> tuple[Floats, Floats]:
        """The error and the dof for the bounds and the p-value of estimate a, or of a less b."""
        error = self.std_error(a) if b is None else self.difference_error(a, b)
        if self.allowance is None:
            return error, self.dof
        return self.allowance.widened(
            error, self.dof, lambda m: m[a, a] if b is None else m[a, a] + m[b, b] - 2 * m[a, b]
        )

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
    inflation: Floats | None = None
    """The factor on the variance for what covariate adjustment has fitted of the noise."""

    def covariance(
        self,
        segment: Index,
        size: int,
        gram: Callable[[], Floats],
        changes: Callable[[], Iterable[Floats]],
    ) -> Floats:
        """[a, b, place]: the covariance of `size` estimates, by the route of each place's segment.

        Args:
            gram: Gives the Gram matrices of the influences, for the closed form.
            changes: Gives [a, place] for each cluster in turn: how far the estimates move when
                it is left out.
        """
        count, closed, few = self.size[segment], self.closed[segment], self.few[segment]
        matrix = np.full((size, size, len(segment)), np.nan)
        if closed.any():
            matrix = gram() * null_unless(closed, count / (count - 1))
        if few.any():
            own = (np.where(turn < count, each, 0.0) for turn, each in enumerate(changes()))
            matrix = np.where(few, jackknifed(own, count), matrix)
        return matrix if self.inflation is None else matrix * self.inflation[segment]

    def joint_covariance(
        self,
        segment: int,
        size: int,
        gram: Callable[[], Floats],
        changes: Callable[[], Floats],
    ) -> Floats:
        """`covariance` for one segment: `gram` is [a, b] and `changes` is [cluster, a]."""
        return self.covariance(
            np.array([segment]), size, lambda: gram()[..., None], lambda: changes()[..., None]
        )[..., 0]


def units_of(trial: Trial, rows: Floats, usable: Flags) -> Units:
    overfit, left, inflation = trial.distribution.overfit, trial.distribution.residual_dof, None
    if overfit is not None and left is not None:
        inflation = null_unless(left >= 1, 1 / (1 - overfit) ** 2)
        trial.warnings.caution(
            "Some confidence intervals are null: {}. Use fewer columns in adjust=.",
            usable & (left < 1),
            lambda s: f"the covariates fit all {rows[s]:,.0f} rows exactly",
            kind="no_answer",
        )
    if not trial.design.clustered:
        return Units(rows, usable, np.zeros_like(usable), inflation)
    clusters, in_arm = trial.clusters
    trial.warnings.caution(
        "Some confidence intervals are null: {}. More clusters are needed.",
        in_arm == 1,
        lambda s: (
            f"an arm has only 1 of the {clusters[s]:,.0f} clusters"
            if clusters[s] > 1
            else "the rows come from only 1 cluster"
        ),
        kind="clusters",
    )
    usable, few = usable & (in_arm > 1), clusters < FEW_CLUSTERS
    return Units(clusters, usable & ~few, usable & few, inflation)


def units_in(trial: Trial, tally: Tally) -> Units:
    return units_of(trial, tally.total["rows"], tally.has_both_arms)


def covariance_of(trial: Trial, measured: Measurement, gram: Floats | None = None) -> Covariance:
    """The covariance of a measurement's lists of estimates, position by position.

    `gram` is their influences' Gram matrix, if the caller has a more precise one.
    """
    units = units_in(trial, measured.tally)

    def summed() -> Floats:
        if gram is not None:
            return gram
        influences = [estimate.influence() for estimate in measured.estimates]
        return influence_gram(trial, influences, units.closed)

    values = [estimate.value for estimate in measured.estimates]
    return _of_estimates(trial, units, measured.segment, values, summed, [measured])


class Pairing:
    """The joint covariance of several models' estimates, whose tallies are added one at a time."""

    def __init__(self, trial: Trial, *, alone: bool = False) -> None:
        """A tally that is `alone` needs no second pass over the rows."""
        self.values: list[Floats] = []
        self._trial, self._alone = trial, alone
        self._rows: list[InRows] = []
        self._repeated: list[Measurement] = []
        self._allowance = PairedAllowance(trial)

    def add(self, measured: Measurement) -> None:
        self.values.append(measured.value)
        if self._alone:
            self._repeated.append(measured)
        elif self._trial.level is not None:
            self._units = units_in(self._trial, measured.tally)
            if self._units.closed.any():
                self._rows.append(in_rows(self._trial, measured.estimates[0].influence()))
            self._allowance.add(measured.tally, measured.estimates[0])
            if self._units.few.any():
                self._repeated.append(measured)

    def gram(self) -> Floats:
        return gram_matrix(self._trial, self._rows)

    def covariance(self) -> Covariance:
        trial, segment = self._trial, np.arange(self._trial.segments)
        if self._alone:
            (measured,) = self._repeated
            allowance = allowance_of(trial, measured.tally, measured.estimates[0])
            return replace(covariance_of(trial, measured), allowance=allowance)
        found = _of_estimates(trial, self._units, segment, self.values, self.gram, self._repeated)
        return replace(found, allowance=self._allowance.found())


def _of_estimates(
    trial: Trial,
    units: Units,
    segment: Index,
    values: Sequence[Floats],
    gram: Callable[[], Floats],
    repeated: Sequence[Measurement],
) -> Covariance:
    matrix = units.covariance(
        segment, len(values), gram, lambda: _jackknife_changes(trial, repeated, units.few)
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
    gram = np.empty((len(influences), len(influences), len(first.segment)))
    for a, b in combinations_with_replacement(range(len(influences)), 2):
        gram[a, b] = gram[b, a] = prefix_products(influences[a], influences[b])
    return gram


def joint_covariances(
    trial: Trial, measured: Measurement, jackknife: Callable[[slice], Floats] | None = None
) -> Iterator[tuple[int, slice, Floats]]:
    """For each segment: its range of the first estimates, and their full covariance matrix.

    `jackknife` gives [cluster, estimate] for such a range, if the caller has a faster way to find
    how the estimates move as each cluster is left out.
    """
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
            lambda: jackknife(part) if jackknife else changes()[:, part],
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
