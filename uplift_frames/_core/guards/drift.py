"""The rank-sum test of the arms: do the treated sit higher in the ranking than the controls?

It finds a treated share that changes steadily. `along.py` has the test for any other shape.
"""

from collections.abc import Callable
from math import prod

import numpy as np

from uplift_frames._core.arrays import Floats
from uplift_frames._core.cuts import cut_at_mass
from uplift_frames._core.data import TrialData
from uplift_frames._core.sums import Coefficients
from uplift_frames._core.tally import Chunk, Tally
from uplift_frames._core.variance.covariance import influence_products
from uplift_frames._core.variance.freedom import freedom
from uplift_frames._core.variance.influence import Influence
from uplift_frames._core.variance.intervals import p_value

LEVEL = 0.001
"""The chance that a sound call is told that its treated share varies along a ranking."""


class RankSum:
    """The difference of the arms' mean mid-ranks, each weighted as in the estimates.

    With `depth`, only that weight at the top of each segment counts. It ends at a block's edge.
    """

    def __init__(self, tally: Tally, depth: Floats | None = None) -> None:
        self.tally, self._depth, self._segment = tally, depth, np.arange(tally.segments)
        self.top = tally.total if depth is None else cut_at_mass(tally, self._segment, depth).sums
        self.difference = self._summed(lambda c, rank: c.within.dot(self._contrast(c, rank)))

    def _ranks(self, chunk: Chunk) -> Floats:
        """Each block's mid-rank, from -1/2 at the top to 1/2. It is 0 below the depth."""
        rank = (chunk.through["N"] + chunk.before["N"]) / chunk.broadcast(2 * self.top["N"]) - 0.5
        return rank if self._depth is None else np.where(rank < 0.5, rank, 0.0)

    def _summed(self, values: Callable[[Chunk, Floats], Floats]) -> Floats:
        return self.tally.summed(lambda chunk: values(chunk, self._ranks(chunk)))

    def _contrast(self, chunk: Chunk, rank: Floats) -> Coefficients:
        return {
            "T": rank / chunk.broadcast(self.top["T"]),
            "C": -rank / chunk.broadcast(self.top["C"]),
        }

    def _either_arm(self, chunk: Chunk, rank: Floats) -> Coefficients:
        """Coefficients whose squares sum to the variance if the arms were shuffled.

        That variance uses the ranks of all rows, so a small arm cannot understate it.
        """
        return dict.fromkeys("TC", rank / chunk.broadcast(np.sqrt(self.top["T"] * self.top["C"])))

    def moment(self, power: int) -> Floats:
        return (
            self._summed(lambda c, rank: prod([rank] * power, start=c.within["N"])) / self.top["N"]
        )

    def variance(self, data: TrialData | None, *, shuffled: bool) -> Floats:
        """Of the difference, per segment. Given `data`, it counts clusters; otherwise rows."""
        form = self._either_arm if shuffled else self._contrast
        if data is None:
            return self._summed(lambda c, rank: c.within.products(k := form(c, rank), k))

        def blockwise(chunk: Chunk, factor: Floats) -> Coefficients:
            return form(chunk, self._ranks(chunk) * chunk.broadcast(factor))

        influence = Influence(self.tally, self._segment, {}, (), blockwise)
        found: Floats = influence_products(data, [influence], self.tally.has_both_arms)[0, 0]
        return found


def drift_p_value(data: TrialData, tally: Tally, depth: Floats | None) -> Floats:
    test, design = RankSum(tally, depth), tally.design
    if design.weighted or design.propensity or design.clustered:
        variance = test.variance(data, shuffled=False)
    else:
        variance = test.variance(None, shuffled=True) * test.top["N"] / (test.top["N"] - 1)
    return p_value(test.difference, np.sqrt(variance), freedom(data))


def cautious_p_value(data: TrialData, tally: Tally, depth: Floats | None) -> Floats:
    """The same test, kept valid in the far tail, where thousands of segments put its level."""
    test, design = RankSum(tally, depth), tally.design
    if design.clustered:
        units = data.clusters[0]
    else:  # Kish's effective number of rows
        everyone = dict.fromkeys("TC", np.ones(1))
        units = test.top["N"] ** 2 / test.top.products(everyone, everyone)
    clusters = data if design.clustered else None
    variance = test.variance(clusters, shuffled=True)
    if design.weighted or design.clustered:
        variance = np.maximum(variance, test.variance(clusters, shuffled=False))
    size = _as_normal(np.abs(test.difference) / np.sqrt(variance), test, units)
    return p_value(size, np.ones(len(size)), freedom(data))


def _as_normal(size: Floats, test: RankSum, units: Floats) -> Floats:
    """The normal deviate with the same tail. A small arm in a small tie is a Poisson count.

    With b the statistic's skew, or the root of its excess kurtosis, z^2 = 2 h(z b) / b^2, where
    h(u) = (1 + u) ln(1 + u) - u. Distinct scores have b = 0, and keep their z.
    """
    share, second = test.top["T"] / test.top["N"], test.moment(2)
    lopsided = units * share * (1 - share)
    skew = (test.moment(3) * (1 - 2 * share)) ** 2 / second**3
    tails = (test.moment(4) / second**2 - 3).clip(min=0) * (1 - 6 * share * (1 - share))
    u = size * np.sqrt(np.maximum(skew, tails) / lopsided) + 1e-4
    return size * np.sqrt(2 * ((1 + u) * np.log1p(u) - u)) / u  # type: ignore[no-any-return]
