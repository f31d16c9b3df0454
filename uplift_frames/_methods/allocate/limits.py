"""The confidence interval of an allocation's gain, read as a sum of the arms' means.

Each treated arm counts among those who get it at the budget, and the control group among all who
get any arm. So the gain takes the score limits, or the degrees of freedom, of a slice.
"""

from collections.abc import Iterator

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.estimate import Slice
from uplift_frames._core.score_intervals import Mean
from uplift_frames._core.sums import TERMS, Sums, Term, score_limit_terms
from uplift_frames._inference.covariance import Covariance
from uplift_frames._inference.small_samples import warn_of_no_scale, without_scale
from uplift_frames._inference.sum_of_means import interval_of_means
from uplift_frames._methods.allocate.upgrades import Offers
from uplift_frames._trial.trial import Trial

_FACTORS = {"w": "w", "raw": "raw", "y": "outcome", "hit": "responded"}
_FACTORS |= {sign: sign for sign in ("positive", "negative")}


def _on_upgrades(term: Term, arm: int, among: str) -> Term:
    """The trial's term for one arm, among everyone ("first") or those moved to an arm."""
    factors = [_FACTORS[name] for name in term if name in _FACTORS]
    return (among, f"given{arm}", *factors, *(f"seen{arm}" for name in term if name == "ipw"))


def limit_terms(trial: Trial) -> Iterator[Term]:
    """The further sums that `interval_of_gain` reads at the cuts."""
    design = trial.design
    terms = score_limit_terms(design)
    if not (design.binary or design.zero_inflated):  # no score limits are taken
        terms = {term for term in terms if {"y", "raw", "hit"}.isdisjoint(term)}
    if not design.binary:  # for each arm's own variance
        terms |= {
            design.simplify(TERMS[f"Y{arm}"] + factor)
            for arm in "tc"
            for factor in ((), TERMS[arm.upper()], TERMS[f"Y{arm}"])
        }
    for arm in range(len(trial.arms)):
        for among in ("first", f"moved{arm}"):
            yield from (_on_upgrades(term, arm, among) for term in terms)


def _means(trial: Trial, offers: Offers, cuts: Cuts) -> list[Mean]:
    def of_arm(sums: Sums, arm: int, *, everyone: bool = False) -> Sums:
        """The sums of that arm as the treated one, beside those of the control group."""

        def read(term: Term) -> Floats:
            own = 0 if "c" in term else arm
            if everyone:
                return sums.term(_on_upgrades(term, own, "first"))
            found = sums.term(_on_upgrades(term, own, f"moved{own}"))
            return found if own else -found

        return Sums(trial.design, read)

    slopes = offers.scales[:, cuts.segment] / cuts.total["people"]
    order = trial.distribution.order_of(cuts.segment)
    return [
        Mean(
            "t" if arm else "c",
            slope if arm else -slope,
            of_arm(cuts.sums, max(arm, 1)),
            of_arm(Slice(cuts).squared, max(arm, 1)),
            of_arm(cuts.total, max(arm, 1), everyone=True),
            order,
        )
        for arm, slope in enumerate(slopes)
    ]


def interval_of_gain(
    trial: Trial, offers: Offers, gain: Floats, errors: Covariance, cuts: Cuts
) -> Table:
    """The gain's standard error and confidence interval. `cuts` must have the `limit_terms`."""
    segment = cuts.segment
    columns = interval_of_means(trial, segment, gain, errors, _means(trial, offers, cuts))
    rate = offers.means.mean(axis=0)
    null = without_scale(trial, rate, 1 - rate)[segment] & (cuts.sums["cost0"] > 0)
    warn_of_no_scale(trial, segment, null & np.isfinite(gain))
    return {name: null_unless(~null, values) for name, values in columns.items()}
