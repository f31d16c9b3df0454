"""One model's candidate depths, with their profits and variances.

A small arm that happens to lack responders shows a low mean and a low variance, so a search for
the best slice finds it. Each correction for that is a ratio to the usual variance of a difference
of means, v1/n1 + v0/n0, and so can scale the design's actual variance.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from uplift_frames._checks.models import ranked
from uplift_frames._core.arrays import Flags, Floats, Index, Table, null_unless, safe_divide
from uplift_frames._core.cuts import (
    ROUNDING,
    Cuts,
    cut_after,
    cut_at_mass,
    cut_at_shares,
    even_shares,
)
from uplift_frames._core.estimate import Estimate, People, Slice
from uplift_frames._core.intervals import FEW_FOR_BAND
from uplift_frames._core.sums import TERMS, Sums
from uplift_frames._core.tally import Tally, has_both_arms
from uplift_frames._errors import UpliftError
from uplift_frames._inference.covariance import joint_covariances, units_in
from uplift_frames._inference.jackknife import sums_without_one_cluster
from uplift_frames._inference.measure import Measurement, is_known, measure
from uplift_frames._inference.pooled import effective_sizes
from uplift_frames._methods.choose.contest import EVERYBODY, Candidates
from uplift_frames._methods.choose.joint_draws import knots_of
from uplift_frames._methods.money import OUTCOME, REVENUE, Outcome, Prices, scale_to
from uplift_frames._methods.profit import AT_DEPTH, at_depths, treat_all
from uplift_frames._trial.trial import Needs, Trial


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

    def budgets(self, tally: Tally) -> Floats:
        """Each segment's part of the campaign's budget, in proportion to its size."""
        sizes = tally.total["N"]
        return (
            np.full(len(sizes), np.inf)
            if self.budget is None
            else self.budget * (sizes / sizes.sum())
        )

    def cuts(self, tally: Tally) -> list[Cuts]:
        """The grid and, if costs only rise with depth, the depth at which the budget runs out."""
        (name, price), grid = self.prices.spending, [cut_at_shares(tally, even_shares(self.points))]
        if self.budget is None or price == 0 or self.prices.incurred:
            return grid
        # Just past the budget, so that the cut follows any free rows at its edge.
        bought = self.budgets(tally) / (price * scale_to(self.population, tally))
        reach = bought + 3 * ROUNDING * tally.total[name]
        return [*grid, cut_at_mass(tally, np.arange(tally.segments), reach, name)]

    def candidates(self, tally: Tally) -> Cuts:
        """Cuts between tie groups, with both arms, above any lack of overlap and within budget.

        Everybody is kept whatever it costs, since a random pick earns a part of its profit.
        """
        grid, *limit = self.cuts(tally)
        edges = [(grid.segment, grid.tie - (grid.fraction < 0.5))]
        edges += [(cuts.segment, cuts.tie - back) for cuts in limit for back in (0, 1)]
        ties = np.unique(np.concatenate([b[b >= tally.starts[segment]] for segment, b in edges]))
        cuts = cut_after(tally, tally.segment_of(ties), ties)
        cost = at_depths(cuts, self.prices, self.population)["total_cost"]
        affordable = self.fits(cuts, cost) | (np.isfinite(cost) & _is_everybody(cuts))
        known = is_known(tally, cuts.segment, People.of(Slice(cuts))) & has_both_arms(cuts.sums)
        return cuts.take(np.flatnonzero(affordable & known))

    def fits(self, cuts: Cuts, cost: Floats) -> Flags:
        return cost <= self.budgets(cuts.tally)[cuts.segment] * (1 + ROUNDING)

    def estimate(self, cuts: Cuts, tally: Tally) -> Estimate:
        """What is deployed is a threshold, so the share that it selects is random."""
        return self.prices.profit.above(_at_same_scores(cuts, tally), fixed_share=False)

    def measure(self, trial: Trial, cuts: Cuts) -> Measurement:
        return measure(trial, cuts.tally, lambda other: [self.estimate(cuts, other)])

    def covariances(self, trial: Trial, cuts: Cuts) -> Iterator[tuple[int, slice, Floats]]:
        """As `joint_covariances`, of the profits per person."""
        measured = self.measure(trial, cuts)
        few = units_in(trial, cuts.tally).few
        replicates = cache(lambda: sums_without_one_cluster(trial, cuts, few))

        def jackknife(part: slice) -> Floats:
            above, total = replicates()(part)
            profits = self.prices.profit.total(above, above) / total["N"]
            # A slice inside a single cluster has no error, though it earns an exact 0 without it.
            profits = null_unless(above["rows"] > 0, profits)
            changes: Floats = profits.reshape(-1, part.stop - part.start) - measured.value[part]
            return changes

        return joint_covariances(trial, measured, jackknife)


class Depths:
    """One model's candidates in every segment. A candidate's `place` counts through them all.

    With `rivals`, the number of other models in the same choice, it keeps only a few sums for
    each candidate and lets the ranking go, so that 200 models fit in memory.
    """

    def __init__(self, trial: Trial, search: Search, tally: Tally, rivals: int = 0) -> None:
        _refuse_long_integers(tally)
        self._trial, self._search, self._rivals = trial, search, rivals
        self.name, self.diagnostics = tally.name, tally.diagnostics
        self.integers = tally.scores.integers
        self.has_both_arms = tally.has_both_arms
        self.people: Floats = tally.total["N"] * scale_to(search.population, tally)
        self.treat_all = treat_all(tally, search.prices, search.population)
        self.budgets, self.score_range = search.budgets(tally), _score_range(tally)
        self.everyone = ArmVariances.of(tally.total, *search.moments)

        cuts = search.candidates(tally)
        self.table = at_depths(cuts, search.prices, search.population) | _edges(cuts)
        self.table["place"] = np.arange(len(cuts))
        self.arms = ArmVariances.of(cuts.sums, *search.moments)
        self.table["fits"] = search.fits(cuts, self.table["total_cost"])
        self.table["widening"] = band_widening(cuts.sums, self.arms)
        rest = cuts.total - cuts.sums  # the gain over everybody is what treating them would lose
        self.table["gain_widening"] = band_widening(rest, ArmVariances.of(rest, *search.moments))
        self.lost = np.zeros(tally.segments, dtype=bool)
        """The segments in which no candidate has an error. It is known after `curves`."""
        if rivals:
            influence = search.estimate(cuts, tally).influence()
            self.knots = knots_of(influence, self.table["lowest"], self.table["fits"], rivals + 1)

        self._cuts = _on_their_own(cuts) if rivals else cuts
        source = cuts if trial.design.clustered else self._cuts
        found = search.covariances(trial, source) if len(cuts) else iter(())
        # Clusters' sums need the ranking, which is about to be dropped, so compute them at once.
        self._covariances = iter(list(found)) if rivals and trial.design.clustered else found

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
            names = (*AT_DEPTH, "estimate", "place", "fits", "widening", "gain_widening")
            here = {name: self.table[name][part][known] for name in names}
            covariance = covariance[np.ix_(known, known)] * self.people[number] ** 2
            has_everybody = np.isnan(self.table["left_out"][here["place"]]).any()
            baselines = [EVERYBODY] if has_everybody else []
            yield Candidates(here, covariance, baselines) if len(known) else None

    def measure_at(self, places: Index) -> Measurement:
        """These candidates' profits, per person."""
        trial, cuts = self._trial, self._cuts.take(places)
        if self._rivals and trial.design.clustered:  # the slice's own clusters must be counted
            tally = ranked(trial, trial.models.index(self.name))
            cuts = cut_at_mass(tally, cuts.segment, cuts.mass)
        return self._search.measure(trial, cuts)


def _is_everybody(cuts: Cuts) -> Flags:
    is_last: Flags = cuts.tie + 1 == cuts.tally.starts[cuts.segment + 1]
    return is_last


def _score_range(tally: Tally) -> Floats:
    """[end, segment]: the lowest score, and the highest."""
    scores, starts = tally.scores, tally.starts
    return np.array([scores.lowest(starts[1:] - 1), scores.highest(starts[:-1])])


def _refuse_long_integers(tally: Tally) -> None:
    if not tally.scores.fit_float(_score_range(tally).ravel()).all():
        raise UpliftError(
            f"column {tally.name!r} holds integers from 2**53 up, which a Float64 threshold "
            "cannot tell apart. Pass their ranks as the score."
        )


def _edges(cuts: Cuts) -> Table:
    """The `lowest` score that each cut selects, and the highest `left_out`: null for everybody."""
    tally = cuts.tally
    following = np.minimum(cuts.tie + 1, tally.starts[cuts.segment + 1] - 1)
    left_out = null_unless(following > cuts.tie, tally.scores.highest(following))
    return {"lowest": tally.scores.lowest(cuts.tie), "left_out": left_out}


def _on_their_own(cuts: Cuts) -> Cuts:
    """Move the cuts to a small tally, with one cell from each to the next."""
    edges = np.union1d(cuts.tally.starts, cuts.tie + 1)
    return cut_after(
        cuts.tally.pooled(edges), cuts.segment, np.searchsorted(edges, cuts.tie + 1) - 1
    )


def _at_same_scores(cuts: Cuts, tally: Tally) -> Cuts:
    """Move the cuts to a jackknife's tally, whose tie groups may be pooled."""
    if tally is cuts.tally:
        return cuts
    pooled = cuts.tally.pooled(cuts.tally.coarse_edges(np.diff(tally.starts)))
    moved = replace(cut_at_mass(pooled, cuts.segment, cuts.mass), tally=tally)
    return replace(moved, mass=moved.sums["N"])


class ArmVariances(NamedTuple):
    """Each arm's variance per person, about its own mean, and its effective size."""

    treated: Floats
    control: Floats
    n1: Floats
    n0: Floats

    @classmethod
    def of(cls, sums: Sums, squares: tuple[str, str], totals: tuple[str, str]) -> "ArmVariances":
        """`squares` and `totals` name the outcome's sums over the treated and the controls."""
        treated, control = (
            safe_divide(sums[square], sums[size])
            - safe_divide(sums.term(TERMS[total]), sums[size]) ** 2
            for square, total, size in zip(squares, totals, "TC", strict=True)
        )
        return cls(treated.clip(min=0), control.clip(min=0), *effective_sizes(sums))

    def take(self, index: np.ndarray) -> "ArmVariances":
        return ArmVariances(*(values[index] for values in self))

    @property
    def pooled(self) -> Floats:
        return safe_divide(self.n1 * self.treated + self.n0 * self.control, self.n1 + self.n0)

    def ratio(self, treated: Floats, control: Floats) -> Floats:
        """The variance of the difference with these variances per person, over its own."""
        own = self.treated / self.n1 + self.control / self.n0
        return np.where(own > 0, (treated / self.n1 + control / self.n0) / own, 1.0)

    @property
    def pooling(self) -> Floats:
        """The factor on the variance from pooling the arms, where that makes it larger."""
        return np.maximum(self.ratio(self.pooled, self.pooled), 1.0)


def band_widening(sums: Sums, arms: ArmVariances) -> Floats:
    """The factor on the error in a simultaneous band; null where events are too few for one.

    It is the largest of 1, the error with the arms pooled, and the error with the variance per
    responder pooled. The last allows for an arm that has its share of responders but no big one.
    """
    n1, n0, hits1, hits0 = (sums[name] for name in ("rows_t", "rows_c", "hits_t", "hits_c"))
    if sums.design.binary:  # the events are the rarer answer, as those who churn are
        is_common = hits1 + hits0 > sums["rows"] / 2
        hits1, hits0 = np.where(is_common, (n1 - hits1, n0 - hits0), (hits1, hits0))
    per_responder = safe_divide(n1 * arms.treated + n0 * arms.control, hits1 + hits0)
    by_responders = per_responder * (hits1 / n1**2 + hits0 / n0**2)
    factor = np.maximum(
        safe_divide(by_responders, arms.treated / n1 + arms.control / n0), arms.pooling
    )
    # The events that the smaller arm would have if treatment did nothing. Unlike a count in each
    # arm, this admits an outcome that controls can hardly reach.
    expected = (hits1 + hits0) * (np.minimum(n1, n0) / sums["rows"])
    return null_unless(expected >= FEW_FOR_BAND, np.sqrt(factor))
