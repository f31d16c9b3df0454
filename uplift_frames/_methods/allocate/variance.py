"""Covariances at cuts through the upgrades, where one person's upgrades are correlated.

With clusters that needs no care, since a cluster holds all of its people's upgrades.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.estimate import Estimate, Slice
from uplift_frames._core.influence import Influence
from uplift_frames._core.sums import TERMS, Term
from uplift_frames._core.tally import Tally
from uplift_frames._inference.clusters import cluster_gram
from uplift_frames._inference.covariance import Covariance, Units, dof
from uplift_frames._inference.jackknife import tallies_without_one_cluster
from uplift_frames._methods.allocate.allocation import cut_at_budgets, edges_around, moved
from uplift_frames._methods.allocate.upgrades import Upgrades
from uplift_frames._trial.trial import Trial

_FACTORS = {"Yt": ("y", "y_before"), "cost0": ("cost0", "cost_before")}
"""For each sum: an upgrade's own factor, and that of its person's earlier upgrades."""
_BUDGET_TERMS = [TERMS["cost0"], TERMS["people"]]

PERSON_TERMS: list[Term] = [
    *(("w", "w", own) for own in ("first", "y", "cost0")),
    *(
        ("w", "w", own, other)
        for own in ("y", "cost0")
        for pair in _FACTORS.values()
        for other in pair
    ),
]
"""Without clusters, the `detailed` cuts below need these terms."""


def covariance_at_budgets(
    trial: Trial, upgrades: Upgrades, units: Units, gain: Estimate, budgets: Floats, detailed: Cuts
) -> Covariance:
    """The variance of the gain per person at each budget."""
    segment, influence = gain.segment, gain.influence()

    def gram() -> Floats:
        if trial.design.clustered:
            return cluster_gram(upgrades.trial, [influence], units.closed)
        return _gram_of_people(influence, detailed)[None, None]

    def changes() -> Iterator[Floats]:
        for each in _gains_without_one_cluster(trial, upgrades, segment, budgets, units.few):
            yield (each - gain.value)[None]

    matrix = units.covariance(segment, 1, gram, changes) * trial.design.inflation
    return Covariance(matrix, dof(trial)[segment])


def _weighted_sum(influence: Influence, detailed: Cuts) -> Floats:
    """The sum over people of w^2 x, with x as in `_gram_of_people`."""
    ((_, above),) = influence.prefixes
    parts = [
        above[name] * detailed.sums.term(("w", "w", own)) for name, (own, _) in _FACTORS.items()
    ]
    total: Floats = np.sum(parts, axis=0)
    return total


def _gram_of_people(influence: Influence, detailed: Cuts) -> Floats:
    """The sum over people of f^2.

    A person has f = w (x + e), where x sums z = K . (gain, cost) over their upgrades above the
    cut. An upgrade of which phi is bought adds phi^2 z^2 + 2 phi z Z to x^2, where Z is x so far.
    So the sum of x^2 is itself a cumulative sum down the ranking, and needs no row per person.
    """
    ((_, above),), e = influence.prefixes, influence.everywhere["people"]
    by_phi, by_phi_squared = detailed.sums, Slice(detailed).squared
    total = e**2 * detailed.total.term(("w", "w", "first"))
    total += 2 * e * _weighted_sum(influence, detailed)
    for (a, (own, _)), (b, (other, earlier)) in product(_FACTORS.items(), repeat=2):
        square = by_phi_squared.term(("w", "w", own, other))
        total += above[a] * above[b] * (square + 2 * by_phi.term(("w", "w", own, earlier)))
    return total


def _refit_terms(arm: int) -> list[Term]:
    """The people moved to an arm; then its size and outcomes, among everyone and among those."""
    sizes = [("w", "first", f"seen{arm}"), (*moved(arm), f"seen{arm}")]
    return [moved(arm), *(term for size in sizes for term in (size, (*size, "outcome")))]


def arm_means(trial: Trial, tally: Tally) -> Floats:
    """[arm, segment]: the mean outcomes in a jackknife's tally."""
    terms = map(_refit_terms, range(len(trial.arms)))
    return np.array([tally.total.term(y) / tally.total.term(size) for _, size, y, *_ in terms])


def refitted_gain(trial: Trial, cuts: Cuts) -> Floats:
    """The gain per person, with the arms' means and chances worked out again from the tally."""
    people, gain = cuts.total["people"], np.zeros(len(cuts))
    for arm in range(len(trial.arms)):
        given, size, outcomes, size_given, outcomes_given = _refit_terms(arm)
        mean = cuts.total.term(outcomes) / cuts.total.term(size)
        scale = 1.0 if trial.design.propensity else people / cuts.total.term(size)
        residuals = cuts.sums.term(outcomes_given) - mean * cuts.sums.term(size_given)
        gain += mean * cuts.sums.term(given) + scale * residuals
    return gain / people


def without_one_cluster(
    trial: Trial, upgrades: Upgrades, few: Flags, edges: Index | None
) -> Iterator[Tally]:
    """The jackknife's tallies, with the terms that `refitted_gain` reads."""
    terms = [term for arm in range(len(trial.arms)) for term in _refit_terms(arm)]
    terms += [TERMS["N"], *_BUDGET_TERMS]
    return tallies_without_one_cluster(upgrades.trial, upgrades.tally, few, edges, terms)


def _gains_without_one_cluster(
    trial: Trial, upgrades: Upgrades, segment: Index, budgets: Floats, few: Flags
) -> Iterator[Floats]:
    """The gain per person as each cluster in turn is left out, at the same budget per person."""
    tally, edges = upgrades.tally, None
    per_person = budgets / tally.total["people"][segment]

    def cut(replicate: Tally) -> Cuts:
        return cut_at_budgets(replicate, segment, per_person * replicate.total["people"][segment])

    if tally.scores.highest_keys is None:
        # The costs alone show where the cuts move to. The many other terms are needed only there.
        every = np.arange(len(tally) + 1)
        costs = tallies_without_one_cluster(upgrades.trial, tally, few, every, _BUDGET_TERMS)
        edges = edges_around(tally, np.concatenate([cut(each).tie for each in costs]))
    for replicate in without_one_cluster(trial, upgrades, few, edges):
        yield refitted_gain(trial, cut(replicate))
