"""The choice of a depth, and its profit corrected for having been picked."""

from dataclasses import dataclass, replace

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless, over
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
from uplift_frames._core.estimands.peak import choose_peak
from uplift_frames._core.guards.people import is_known
from uplift_frames._core.measure import Measurement, measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import PerModel, typed
from uplift_frames._core.slices import People, Slice
from uplift_frames._core.sums import TERMS
from uplift_frames._core.tables.columns import INTERVAL, MODEL
from uplift_frames._core.tables.profit import AT_DEPTH, at_depths, scale_to, treat_all
from uplift_frames._core.tally import Tally, has_both_arms
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.covariance import Covariance, joint_covariances
from uplift_frames._core.variance.freedom import freedom
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.intervals import FEW_FOR_BAND
from uplift_frames._errors import UpliftError

_OF_CHOICE = typed("naive") | INTERVAL
_AS_GOOD = typed("share_low share_high", uncertain=True)
_CHOSEN = AT_DEPTH | _OF_CHOICE | _AS_GOOD


@dataclass(frozen=True)
class Cutoff(PerModel):
    prices: Prices
    population: float | None
    points: int
    budget: float | None = None

    columns = (
        MODEL
        | AT_DEPTH
        | _OF_CHOICE
        | typed("treat_all")
        | typed("pays", bool, uncertain=True)
        | _AS_GOOD
    )

    def needs(self, uncertain: bool) -> Needs:
        """The correction needs the covariance of the depths, whatever the level."""
        counts = (*self.prices.counts, "hits_t", "hits_c", *self._moments[0])
        return Needs(True, self.prices.profit.features, counts, cuts=self.cuts, slices=True)

    @property
    def _moments(self) -> tuple[Outcome, Outcome]:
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

    def _estimate(self, cuts: Cuts, tally: Tally) -> Estimate:
        """What is deployed is a threshold, so the share that it selects is random."""
        return self.prices.profit.above(_at_same_scores(cuts, tally), fixed_share=False)

    def _measure(self, data: TrialData, cuts: Cuts) -> Measurement:
        return measure(data, cuts.tally, lambda other: [self._estimate(cuts, other)])

    def _candidates(self, tally: Tally) -> Cuts:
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

    def table(self, data: TrialData, tally: Tally) -> Table:
        ends = [tally.scores.highest(tally.starts[:-1]), tally.scores.lowest(tally.starts[1:] - 1)]
        if not tally.scores.fit_float(np.concatenate(ends)).all():
            raise UpliftError(
                f"column {tally.name!r} holds integers from 2**53 up, which a Float64 threshold "
                "cannot tell apart. Pass their ranks as the score."
            )
        nobody = null_unless(tally.has_both_arms, np.zeros(tally.segments))
        table: Table = {name: nobody.copy() for name in _CHOSEN}
        table["threshold"][:] = np.nan
        table["pays"] = np.zeros(tally.segments, dtype=bool)
        table["cut"] = np.full(tally.segments, -1)

        flaws = tally.flaws
        cuts, lost = self._candidates(tally), np.zeros(tally.segments, dtype=bool)
        depths = at_depths(cuts, self.prices, self.population) | {"cut": np.arange(len(cuts))}
        degrees = freedom(data)
        people = tally.total["N"] * scale_to(self.population, tally)
        widening = _band_widening(cuts, *self._moments)
        covariances = joint_covariances(data, self._measure(data, cuts)) if len(cuts) else ()
        for number, part, covariance in covariances:
            known = np.flatnonzero(np.isfinite(np.diag(covariance)))
            lost[number] = not len(known)
            if lost[number]:
                continue
            here = {name: depths[name][part][known] for name in (*AT_DEPTH, "estimate", "cut")}
            covariance = covariance[np.ix_(known, known)] * people[number] ** 2
            choice = choose_peak(
                here, covariance, widening[part][known], data.level, degrees[number]
            )
            for name, value in choice.items():
                table[name][number] = value
        if data.level is not None and (treats := table["cut"] >= 0).any():
            # The corrected profit keeps the distances to the limits of the chosen depth's own.
            chosen = self._measure(data, cuts.take(table["cut"][treats]))
            variance = (table["std_error"] / people)[treats] ** 2
            errors = Covariance(variance[None, None], degrees[treats])
            bounds = Intervals(data, chosen, covariance=errors).of()
            for end in ("conf_low", "conf_high"):
                distance = (bounds[end] - chosen.value) * people[treats]
                table[end][treats] = table["estimate"][treats] + distance
        data.findings.refuse(
            lost, lambda _: "leaving out a single cluster leaves one arm; more clusters are needed"
        )
        if flaws.sound_depth is not None:  # a ranking that begins with a gap has no depth to judge
            lost |= flaws.sound_depth == 0
        table |= {name: null_unless(~lost, table[name]) for name in _CHOSEN}
        if tally.design.summarised:  # the limit needs the number of buyers
            table["pays"] = np.full(tally.segments, None)
        if self.budget is not None:
            table["total_cost"] = np.minimum(table["total_cost"], self.budget)  # rounding only
        everyone = treat_all(tally, self.prices, self.population)
        return table | {"segment": np.arange(tally.segments), "treat_all": everyone}


def _at_same_scores(cuts: Cuts, tally: Tally) -> Cuts:
    """The same places in the ranking, on a jackknife's tally, whose blocks may be pooled."""
    if tally is cuts.tally:
        return cuts
    pooled = cuts.tally.pooled(cuts.tally.coarse_edges(np.diff(tally.starts)))
    moved = replace(cut_at_mass(pooled, cuts.segment, cuts.mass), tally=tally)
    return replace(moved, mass=moved.sums["N"])


def _has_enough_events(cuts: Cuts) -> Flags:
    """Whether the smaller arm would have enough non-zero outcomes if treatment did nothing.

    Unlike a count in each arm, this admits an outcome that controls can hardly reach.
    """
    sums = cuts.sums
    smaller = np.minimum(sums["rows_t"], sums["rows_c"]) / sums["rows"]
    return (sums["hits_t"] + sums["hits_c"]) * smaller >= FEW_FOR_BAND


def _band_widening(cuts: Cuts, squares: Outcome, totals: Outcome) -> Floats:
    """How much wider the error is with the variance per responder pooled; null if they are few.

    A small arm that happens to lack big buyers shows both a low mean and a low variance.
    """
    sums = cuts.sums
    treated, control = (
        sums[square] / sums[size] - (sums.term(TERMS[total]) / sums[size]) ** 2
        for square, total, size in zip(squares, totals, "TC", strict=True)
    )
    n1, n0, hits1, hits0 = (sums[name] for name in ("rows_t", "rows_c", "hits_t", "hits_c"))
    per_responder = over(n1 * treated + n0 * control, hits1 + hits0)
    pooled, usual = per_responder * (hits1 / n1**2 + hits0 / n0**2), treated / n1 + control / n0
    return null_unless(_has_enough_events(cuts), np.sqrt(np.maximum(over(pooled, usual), 1.0)))
