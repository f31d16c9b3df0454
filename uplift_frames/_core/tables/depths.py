"""The depths of one model's ranking that are candidates for a rule, with their profits."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from uplift_frames._core.arrays import Floats, Index, Table, null_unless
from uplift_frames._core.cuts import (
    ROUNDING,
    Cuts,
    cut_after,
    cut_at_mass,
    cut_at_shares,
    even_shares,
)
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands.money import OUTCOME, REVENUE, Outcome, Prices
from uplift_frames._core.estimands.peak import Candidates
from uplift_frames._core.guards.people import is_known
from uplift_frames._core.measure import Measurement, measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.slices import People, Slice
from uplift_frames._core.tables.profit import AT_DEPTH, at_depths, scale_to, treat_all
from uplift_frames._core.tally import Tally, has_both_arms
from uplift_frames._core.variance.arms import ArmVariances, band_widening
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.covariance import Covariance, joint_covariances
from uplift_frames._core.variance.freedom import freedom
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.knots import knots_of
from uplift_frames._errors import UpliftError


@dataclass(frozen=True)
class Search:
    """What `cutoff` and `choose` are asked: the prices, and which depths to try."""

    prices: Prices
    population: float | None
    points: int
    budget: float | None = None

    @property
    def needs(self) -> Needs:
        """The correction needs the covariance of the depths, whatever the level."""
        counts = (*self.prices.counts, "hits_t", "hits_c", *self.moments[0])
        return Needs(True, self.prices.profit.features, counts, cuts=self.cuts)

    @property
    def moments(self) -> tuple[Outcome, Outcome]:
        """The squares and the sums of what brings the money in."""
        if self.prices.value is None:
            return ("revenue_squares_t", "revenue_squares_c"), REVENUE
        return ("YYt", "YYc"), OUTCOME

    def cuts(self, tally: Tally) -> list[Cuts]:
        """The grid and, if costs only rise with depth, the depth at which the budget runs out."""
        (name, price), grid = self.prices.spending, [cut_at_shares(tally, even_shares(self.points))]
        if self.budget is None or price == 0 or self.prices.incurred:
            return grid
        # Just past the budget, so that the cut follows any free rows at its edge.
        bought = self.budget / (price * scale_to(self.population, tally))
        reach = bought + 3 * ROUNDING * tally.total[name]
        return [*grid, cut_at_mass(tally, np.arange(tally.segments), reach, name)]

    def candidates(self, tally: Tally) -> Cuts:
        """Edges that a filter can select, with both arms, above any gap and within the budget."""
        grid, *limit = self.cuts(tally)
        edges = [(grid.segment, grid.block - (grid.fraction < 0.5))]
        edges += [(cuts.segment, cuts.block - back) for cuts in limit for back in (0, 1)]
        blocks = np.unique(np.concatenate([b[b >= tally.starts[segment]] for segment, b in edges]))
        cuts = cut_after(tally, tally.segment_of(blocks), blocks)
        budget = np.inf if self.budget is None else self.budget * (1 + ROUNDING)
        affordable = at_depths(cuts, self.prices, self.population)["total_cost"] <= budget
        known = is_known(tally, cuts.segment, People.of(Slice(cuts))) & has_both_arms(cuts.sums)
        return cuts.take(np.flatnonzero(affordable & known))

    def estimate(self, cuts: Cuts, tally: Tally) -> Estimate:
        """What is deployed is a threshold, so the share that it selects is random."""
        return self.prices.profit.above(_at_same_scores(cuts, tally), fixed_share=False)

    def measure(self, data: TrialData, cuts: Cuts) -> Measurement:
        return measure(data, cuts.tally, lambda other: [self.estimate(cuts, other)])


class Depths:
    """One model's candidates in every segment. A candidate's `place` counts through them all.

    With `rivals`, the number of other models in the same choice, it keeps only a few sums for
    each candidate and lets the ranking go, so that 200 models fit in memory.
    """

    def __init__(self, data: TrialData, search: Search, tally: Tally, rivals: int = 0) -> None:
        _refuse_long_integers(tally)
        self._data, self._search, self._rivals = data, search, rivals
        self.name, self.flaws, self.integers = tally.name, tally.flaws, tally.scores.integers
        self.has_both_arms = tally.has_both_arms
        self.people: Floats = tally.total["N"] * scale_to(search.population, tally)
        self.treat_all = treat_all(tally, search.prices, search.population)
        self.everyone = ArmVariances.of(tally.total, *search.moments)

        cuts = search.candidates(tally)
        self.table = at_depths(cuts, search.prices, search.population) | _edges(cuts)
        self.table["place"] = np.arange(len(cuts))
        self.arms = ArmVariances.of(cuts.sums, *search.moments)
        self._widening = band_widening(cuts.sums, self.arms)
        self.lost = np.zeros(tally.segments, dtype=bool)
        """The segments in which no candidate has an error. It is known after `curves`."""
        if rivals:
            influence = search.estimate(cuts, tally).influence()
            self.knots = knots_of(influence, self.table["lowest"], rivals + 1)

        self._cuts = _on_their_own(cuts) if rivals else cuts
        source = cuts if data.design.clustered else self._cuts
        found = joint_covariances(data, search.measure(data, source)) if len(cuts) else iter(())
        # Clusters are found through the ranking, so their covariances cannot wait.
        self._covariances = iter(list(found)) if rivals and data.design.clustered else found

    def curves(self) -> Iterator[Candidates | None]:
        """Each segment's candidates in turn, or None. It can be read once."""
        sizes = np.bincount(self._cuts.segment, minlength=len(self.people))
        for number, size in enumerate(sizes):
            if not size:
                yield None
                continue
            _, part, covariance = next(self._covariances)
            known = np.flatnonzero(np.isfinite(np.diag(covariance)))
            self.lost[number] = not len(known)
            here = {
                name: self.table[name][part][known] for name in (*AT_DEPTH, "estimate", "place")
            }
            covariance = covariance[np.ix_(known, known)] * self.people[number] ** 2
            yield Candidates(here, covariance, self._widening[part][known]) if len(known) else None

    def margins(self, places: Index, std_error: Floats) -> tuple[Floats, Floats]:
        """From these candidates' profits down to their lower limits, and up to their upper ones."""
        data, cuts = self._data, self._cuts.take(places)
        if self._rivals and data.design.clustered:  # the slice's own clusters must be counted
            ranked = data.ranked(data.models.index(self.name))
            cuts = cut_at_mass(ranked, cuts.segment, cuts.mass)
        measured, people = self._search.measure(data, cuts), self.people[cuts.segment]
        errors = Covariance((std_error / people)[None, None] ** 2, freedom(data)[cuts.segment])
        bounds = Intervals(data, measured, covariance=errors).of()
        low, high = ((bounds[end] - measured.value) * people for end in ("conf_low", "conf_high"))
        return -low, high


def _refuse_long_integers(tally: Tally) -> None:
    ends = [tally.scores.highest(tally.starts[:-1]), tally.scores.lowest(tally.starts[1:] - 1)]
    if not tally.scores.fit_float(np.concatenate(ends)).all():
        raise UpliftError(
            f"column {tally.name!r} holds integers from 2**53 up, which a Float64 threshold "
            "cannot tell apart. Pass their ranks as the score."
        )


def _edges(cuts: Cuts) -> Table:
    """The `lowest` score that each cut selects, and the highest `left_out`: null for everybody."""
    tally = cuts.tally
    following = np.minimum(cuts.block + 1, tally.starts[cuts.segment + 1] - 1)
    left_out = null_unless(following > cuts.block, tally.scores.highest(following))
    return {"lowest": tally.scores.lowest(cuts.block), "left_out": left_out}


def _on_their_own(cuts: Cuts) -> Cuts:
    """The same cuts, on a tally that has one block from each to the next."""
    edges = np.union1d(cuts.tally.starts, cuts.block + 1)
    return cut_after(
        cuts.tally.pooled(edges), cuts.segment, np.searchsorted(edges, cuts.block + 1) - 1
    )


def _at_same_scores(cuts: Cuts, tally: Tally) -> Cuts:
    """The same places in the ranking, on a jackknife's tally, whose blocks may be pooled."""
    if tally is cuts.tally:
        return cuts
    pooled = cuts.tally.pooled(cuts.tally.coarse_edges(np.diff(tally.starts)))
    moved = replace(cut_at_mass(pooled, cuts.segment, cuts.mass), tally=tally)
    return replace(moved, mass=moved.sums["N"])
