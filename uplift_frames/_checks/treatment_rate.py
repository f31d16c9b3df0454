"""Tests that the treatment rate does not vary with the score, or between pooled groups.

`RankSum` finds a steady trend, and `RatesAlong` any other shape. `uneven_groups` compares the
groups of `within` and `fold`, which every slice mixes, so that no ranking shows a difference.
"""

from collections.abc import Callable
from functools import reduce
from math import prod
from typing import Any, NamedTuple

import numpy as np

from uplift_frames._checks.balance import Test, failures
from uplift_frames._core.arrays import Flags, Floats, Index, safe_divide, sum_by
from uplift_frames._core.cuts import cut_at_mass
from uplift_frames._core.diagnostics import Finding, findings_in
from uplift_frames._core.influence import Influence
from uplift_frames._core.intervals import p_value
from uplift_frames._core.sums import TERMS, Coefficients, Design, Sums
from uplift_frames._core.tally import Chunk, Tally
from uplift_frames._inference.covariance import dof, influence_gram
from uplift_frames._trial.trial import Row, Trial

_FEWEST_EXPECTED = 5
"""With fewer expected rows in an arm, G is not chi-square."""


class RankSum:
    """The difference of the arms' mean mid-ranks, each weighted as in the estimates.

    With `depth`, only that weight at the top of each segment counts. It ends at a tie group's edge.
    """

    def __init__(self, tally: Tally, depth: Floats | None = None) -> None:
        self.tally, self._depth, self._segment = tally, depth, np.arange(tally.segments)
        self.top = tally.total if depth is None else cut_at_mass(tally, self._segment, depth).sums
        self.difference = self._summed(lambda c, rank: c.within.dot(self._contrast(c, rank)))

    def _ranks(self, chunk: Chunk) -> Floats:
        """Each tie group's mid-rank, from -1/2 at the top to 1/2. It is 0 below the depth."""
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

    def variance(self, trial: Trial | None, *, shuffled: bool) -> Floats:
        """The difference's variance per segment; cluster-robust only if given `trial`."""
        form = self._either_arm if shuffled else self._contrast
        if trial is None:
            return self._summed(lambda c, rank: c.within.products(k := form(c, rank), k))

        def by_tie(chunk: Chunk, factor: Floats) -> Coefficients:
            return form(chunk, self._ranks(chunk) * chunk.broadcast(factor))

        influence = Influence(self.tally, self._segment, {}, (), by_tie)
        found: Floats = influence_gram(trial, [influence], self.tally.has_both_arms)[0, 0]
        return found


def trend_p_value(trial: Trial, tally: Tally, depth: Floats | None) -> Floats:
    test, design = RankSum(tally, depth), tally.design
    if design.weighted or design.propensity or design.clustered:
        variance = test.variance(trial, shuffled=False)
    else:
        variance = test.variance(None, shuffled=True) * test.top["N"] / (test.top["N"] - 1)
    return p_value(test.difference, np.sqrt(variance), dof(trial))


def cautious_p_value(trial: Trial, tally: Tally, depth: Floats | None) -> Floats:
    """The rank-sum test, kept valid at the tiny levels that thousands of segments need."""
    test, design = RankSum(tally, depth), tally.design
    if design.clustered:
        units = trial.clusters[0]
    else:  # Kish's effective number of rows
        everyone = dict.fromkeys("TC", np.ones(1))
        units = test.top["N"] ** 2 / test.top.products(everyone, everyone)
    clusters = trial if design.clustered else None
    variance = test.variance(clusters, shuffled=True)
    if design.weighted or design.clustered:
        variance = np.maximum(variance, test.variance(clusters, shuffled=False))
    size = _as_normal(np.abs(test.difference) / np.sqrt(variance), test, units)
    return p_value(size, np.ones(len(size)), dof(trial))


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


class Counts(NamedTuple):
    """Both arrays are [arm, ...], treated first, over any sets of rows."""

    weight: Floats
    each: Floats
    """The weight that counts as one row: sum w^2 / sum w, as in Kish's effective size."""

    @classmethod
    def of(cls, sums: Sums, whole: Sums) -> "Counts":
        """A set may lack an arm's heavy rows by chance, so `each` is at least its `whole`'s."""
        weight = np.array([sums["Nt"], sums["Nc"]])
        if not sums.design.weighted:
            return cls(weight, np.ones(1))

        def each(of: Sums) -> Floats:
            return np.array([safe_divide(of.term(TERMS[arm] * 2), of[arm]) for arm in ("Nt", "Nc")])

        return cls(weight, np.maximum(each(sums), each(whole)))

    def expected(self, share: Floats) -> Floats:
        """The effective rows in each arm, if that share of the weight were treated."""
        odds = np.array([share, 1 - share]) / self.each
        return odds * ((self.weight / self.each).sum(axis=0) / odds.sum(axis=0))  # type: ignore[no-any-return]

    def deviance(self, share: Floats) -> Floats:
        """G = 2 sum O ln(O / E) over the two arms of each set."""
        from scipy.special import rel_entr

        deviance: Floats = 2 * rel_entr(self.weight / self.each, self.expected(share)).sum(axis=0)
        return deviance


def g_test(counts: Counts, shares: Floats, *, fitted: bool) -> tuple[Floats, Floats, Flags]:
    """Test the cells of each segment together. `shares` is [cell, segment].

    If they were `fitted` to these rows, they are fitted again to the cells that are large enough.
    Returns each segment's p-value, each cell's part of G, and which cells were tested.
    """
    from scipy.special import chdtrc

    expected = counts.expected(shares)
    tested = expected.min(axis=0) >= _FEWEST_EXPECTED
    if fitted and not tested.all():
        treated, control = (counts.weight * tested).sum(axis=1)
        shares = np.broadcast_to(treated / (treated + control), shares.shape)
    # Williams's correction: in small cells, G runs a little above its degrees of freedom.
    williams = 1 + ((1 / expected).sum(axis=0) - 1 / expected.sum(axis=0)) / 6
    parts = np.where(tested, counts.deviance(shares) / williams, 0.0)
    dof = tested.sum(axis=0) - fitted
    return np.where(dof > 0, chdtrc(dof, parts.sum(axis=0).clip(min=0)), 1.0), parts, tested


_EDGES = np.array([0, 0.01, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.99, 1])


def is_plainly_even(tally: Tally, level: Floats, margin: float) -> bool:
    """A shortcut: whether both tests of `RatesAlong` pass by that margin in z. False if unsure.

    Over all the cells, G bounds the G of those tested, and Pearson's X^2 bounds the trend's z^2.
    """
    from scipy.special import ndtr, rel_entr

    if not tally.one_person_each or tally.design.propensity:
        return False
    rows = (_EDGES[1:, None] * tally.total["rows"] + 0.5).astype(np.intp)  # through each cell
    treated = tally.through(tally.starts[:-1] + rows - 1)["rows_t"]
    found = np.array([treated, rows - treated])  # [arm, cell, segment]
    shares = found[:, -1:] / rows[-1]
    found[:, 1:] -= found[:, :-1].copy()
    expected = shares * (found[0] + found[1])
    g = 2 * rel_entr(found, expected).sum(axis=(0, 1))
    size = np.sqrt(np.maximum(g, ((found - expected) ** 2 / expected).sum(axis=(0, 1))))
    return bool(((2 * ndtr(-size - margin) >= level) & (rows[0] > 0)).all())


class RatesAlong:
    """A G-test of the treatment rate in ranges of the ranking. Arrays are [cell, segment].

    With `depth`, only that weight at the top of each segment is read.
    """

    def __init__(self, tally: Tally, depth: Floats | None) -> None:
        self.tally, shape = tally, (len(_EDGES), tally.segments)
        segment = np.arange(len(_EDGES) * tally.segments) % tally.segments
        masses = (_EDGES[:, None] * (tally.total["N"] if depth is None else depth)).ravel()
        cuts = cut_at_mass(tally, segment, masses)
        # Each edge moves to the nearer end of its tie group, so that a tie lies in one cell.
        self._edges: Index = (cuts.tie + (cuts.fraction >= 0.5)).reshape(shape)
        self._above = above = tally.before(self._edges, segment.reshape(shape))
        self._cells = cells = Sums(tally.design, lambda t: above.term(t)[1:] - above.term(t)[:-1])
        whole = above.take(slice(-1, None))
        fitted = not tally.design.propensity
        expected = whole["Nt"] / whole["N"] if fitted else cells["expected"] / cells["N"]
        self._expected = np.full(cells["N"].shape, expected)
        counts = Counts.of(cells, whole)
        self.p_value, self._parts, self._tested = g_test(counts, self._expected, fitted=fitted)

    def trend(self) -> Floats:
        """The size of the rank-sum test's z, with each row at the mid-rank of its cell."""
        cells, above = self._cells, self._above["N"]
        rank = (above[1:] + above[:-1]) / (2 * above[-1]) - 0.5
        treated, control = self._above["Nt"][-1], self._above["Nc"][-1]
        difference = (rank * (cells["Nt"] / treated - cells["Nc"] / control)).sum(axis=0)
        squares = cells.term(TERMS["Nt"] * 2) + cells.term(TERMS["Nc"] * 2)
        size: Floats = np.abs(difference) / np.sqrt(
            (rank**2 * squares).sum(axis=0) / (treated * control)
        )
        return size

    def confirmed(self, trial: Trial, score: str, level: float) -> Flags:
        """Whether some cell also fails a balance test, which counts clusters and any weights.

        Clusters tie the cells together, so each is tested alone, at its share of the level.
        """
        scores, edges = self.tally.scores, self._edges
        # An empty cell gets a range that holds no score.
        last, first = np.maximum(edges[1:] - 1, 0), np.minimum(edges[:-1], len(self.tally) - 1)
        lowest = np.where(self._tested, scores.lowest(last.ravel()).reshape(last.shape), np.inf)
        highest = np.where(self._tested, scores.highest(first.ravel()).reshape(last.shape), -np.inf)

        def test(low: Floats, high: Floats) -> Test:
            def inside(row: Row) -> Any:
                within = (row[score] >= row.per_segment(low)) & (
                    row[score] <= row.per_segment(high)
                )
                return row.when(within, 1.0, 0.0)

            return Test(inside, level / len(lowest))

        found = failures(trial, list(map(test, lowest, highest)))
        return reduce(np.logical_or, (each.segments for each in found))

    def worst(self, segment: int) -> tuple[str, float, float]:
        """The cell that departs most: where it lies, its treatment rate, and the one expected."""
        cell = int(self._parts[:, segment].argmax())
        top, bottom = self._above["N"][[cell, cell + 1], segment] / self.tally.total["N"][segment]
        found = self._cells["Nt"][cell, segment] / self._cells["N"][cell, segment]
        return (
            f"from {top:.0%} to {bottom:.0%} of the way down",
            found,
            self._expected[cell, segment],
        )


def uneven_groups(
    groups: Trial, total: Sums, segment: Index, describe: Callable[[int], str]
) -> tuple[Finding, ...]:
    """The groups whose treatment rate differs from that of their `segment`, which is the one named.

    `groups` has them in the place of segments. With `strata`, a group's rate must be that of its
    people's strata. A `propensity` may differ between groups, and has its own tests.
    """
    design = total.design
    if groups.study.has("propensity") or design.effects:
        return ()
    whole = Sums(design, lambda term: sum_by(segment, total.term(term), segment.max() + 1)[segment])
    own, level = total["Nt"] / total["N"], groups.check_level
    expected = total["expected"] / total["N"] if design.propensity else whole["Nt"] / whole["N"]
    # Chernoff's bound: however small the group, each tail's chance is under exp(-G / 2).
    uneven = Counts.of(total, whole).deviance(expected) / 2 > np.log(2 * groups.tests / level)
    if reads_rows(design) and uneven.any():
        uneven &= failures(groups, [Test(None, level)], shares=expected)[0].segments
    others = "its people's strata" if design.propensity else "all"
    found = findings_in(
        "groups",
        uneven,
        lambda g: f"it is {own[g]:.1%} in {describe(g)}, against {expected[g]:.1%} in {others}",
    )
    return tuple(each._replace(segment=int(segment[each.segment])) for each in found)


def reads_rows(design: Design) -> bool:
    """Whether a G-test that fails must be confirmed by a balance test, which reads the rows."""
    return design.clustered or (design.weighted and design.propensity)
