"""What the bounds of a Wald interval allow for, beyond the large-sample standard error.

A small arm of a continuous outcome has a noisy variance, which is often too low. It takes
Bessel's correction, Welch's degrees of freedom, and at least the pooled variance.
The more skewed the outcome, the larger the arms that need this.
An arm with few responders may show no variance at all. Where no score limits apply, as in an area,
it gains the variance of one pseudo-event, which is equally likely to fall on any of its rows.

Arrays that begin with an arm have the treated first.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, null_unless, safe_divide
from uplift_frames._core.estimate import Estimate
from uplift_frames._core.influence import Influence, added, gram_by_tie, prefix_products
from uplift_frames._core.intervals import FEW_EVENTS
from uplift_frames._core.score_intervals import Mean, means_of, over_parts
from uplift_frames._core.sums import TERMS, Coefficients, Sums
from uplift_frames._core.tally import Tally
from uplift_frames._inference.clusters import cluster_gram
from uplift_frames._inference.jackknife import FEW_CLUSTERS, FEW_CLUSTERS_IN_ARM
from uplift_frames._inference.rowwise import InRows, gram_matrix, in_rows
from uplift_frames._trial.trial import Trial

SMALL_ARM = 100
"""From this many people, an arm needs no allowance unless the outcome is skewed."""
_SKEWED = (0.1, 0.3)
"""Between these skewnesses of an estimate, larger arms go from no allowance to all of it.

Halfway is Cochran's rule, by which a mean is near enough normal from n = 25 g^2.
"""
_JOHNSON = (2 * 1.96**2 + 1) / (6 * 1.96)
"""A slice of `Effects` has no second arm to pool with. Both its bounds move out as far as Johnson's
correction moves one at the 95% level: by this part of the margin for each unit of skewness."""
_SIZE_OF = {"Yt": "T", "Yc": "C", "dYt": "dT", "dYc": "dC"}

Pick: TypeAlias = Callable[[Floats], Floats]
"""From a matrix [a, b, place], the variance of one estimate or of a difference of two."""


@dataclass(frozen=True)
class Allowance:
    """For one or more estimates in each place. The matrices are [a, b, place]."""

    null: Flags
    """Where the outcome shows nothing of its own noise."""
    sizes: Floats | None = None
    """[arm, place]: effective sizes. They are 0 for an arm that needs no allowance."""
    by_arm: Sequence[Floats] = ()
    """Each arm's part of the covariance."""
    events: Floats | None = None
    """The covariance that the pseudo-events add."""
    scale: Floats | float = 1.0
    """The factor on the error; see `thin_arm_factor` and `_JOHNSON`."""
    need: Floats | float = 1.0
    """How much of the allowance for small arms applies, from 0 to 1."""

    def widened(
        self, error: Floats, dof: Floats, pick: Pick = lambda matrix: matrix[0, 0]
    ) -> tuple[Floats, Floats]:
        """The error and the degrees of freedom that bounds and p-values take."""
        if self.events is not None:
            error = np.sqrt(error**2 + pick(self.events).clip(min=0))
        if self.sizes is not None and len(self.by_arm):
            sizes, spare = self.sizes, (self.sizes - 1).clip(min=1)
            own = np.array([pick(each) for each in self.by_arm]).clip(0, error**2) * (sizes > 0)
            pooled = (own * sizes**2).sum(axis=0) / (sizes - 1).clip(min=0).sum(axis=0).clip(min=1)
            is_small = (sizes < SMALL_ARM) | (sizes < sizes.max(axis=0))
            least = safe_divide(pooled * is_small, sizes)
            safe = np.maximum(own * np.maximum(sizes / spare, 1), least)
            error = np.sqrt(error**2 + self.need * (safe - own).sum(axis=0))
            noise = self.need * (safe**2 / spare).sum(axis=0)
            dof = np.fmin(dof, (error**4 / noise).clip(min=1))
        return null_unless(~self.null, error * self.scale), dof


def thin_arm_factor(trial: Trial) -> Floats:
    """Per segment, k / (k - 1): the closed form understates the error of an arm of k clusters.

    Slices make up for that by their degrees of freedom, and the jackknife has no need to.
    """
    if not trial.design.clustered:
        return np.ones(trial.segments)
    clusters, in_arm = trial.clusters
    is_thin = (clusters >= FEW_CLUSTERS) & (in_arm < FEW_CLUSTERS_IN_ARM) & (in_arm > 1)
    return np.where(is_thin, in_arm / (in_arm - 1), 1.0)


def allowance_of(
    trial: Trial, tally: Tally, estimate: Estimate, sizes: Floats | None = None
) -> Allowance:
    """`sizes` replaces the effective sizes of the arms on which the estimate rests."""
    people, segment = estimate.people, estimate.segment
    if not (people.slices or people.everyone):
        return Allowance(np.zeros(len(segment), dtype=bool))
    found = Allowance(_unmeasured(trial, tally, estimate))
    if not people.slices:
        found = replace(found, scale=thin_arm_factor(trial)[segment])
    if not people.slices and (events := _pseudo_events(tally, estimate)) is not None:
        clustered = trial.design.clustered
        squares = (
            _over_rows(trial, [in_rows(trial, events)]) if clustered else _squares(trial, events)
        )
        found = replace(found, events=squares)
    if not _is_continuous(tally, estimate).any():
        return found
    sizes = arm_sizes(tally, estimate) if sizes is None else sizes
    need = _need(tally, segment, sizes)
    if tally.design.effects and people.slices:
        skew = _skew(tally, segment, sizes)
        found = replace(found, scale=1 + _JOHNSON * skew * np.interp(skew, _SKEWED, (0.0, 1.0)))
    sizes = np.where(need > 0, sizes, 0.0)
    if not len(at := np.flatnonzero(need)):
        return found
    influence, by_arm = estimate.influence(), np.zeros((2, 1, 1, len(segment)))
    for own, arm in zip(by_arm, "tc", strict=True):
        if influence.by_tie or not influence.prefixes:
            own[:] = _squares(trial, _in_arm(influence, arm))
        else:  # only a long curve's first points need it
            own[..., at] = _squares(trial, _in_arm(influence.take(at), arm))
    return replace(found, sizes=sizes, by_arm=list(by_arm * trial.design.inflation), need=need)


def allowance_of_means(trial: Trial, segment: Index, means: Sequence[Mean]) -> Allowance:
    """For a sum of means whose residuals are about each arm's overall mean."""
    found = Allowance(np.zeros(len(segment), dtype=bool), scale=thin_arm_factor(trial)[segment])
    sizes = _sizes_of_means(means, segment)
    if not (need := _need(trial, segment, sizes)).any():
        return found
    by_arm = np.zeros((2, 1, 1, len(segment)))
    for mean in means:
        outcome, size, slope = f"Y{mean.arm}", mean.arm.upper(), np.nan_to_num(mean.slope)
        residual = {outcome: slope, size: -slope * mean.total.per(outcome, size)}
        by_arm["tc".index(mean.arm)] += mean.squared.products(residual, residual)
    sizes = np.where(need > 0, sizes, 0.0)
    return replace(found, sizes=sizes, by_arm=list(by_arm * trial.design.inflation), need=need)


class PairedAllowance:
    """The allowance for one estimate per segment from each of several tallies."""

    def __init__(self, trial: Trial) -> None:
        self._trial = trial
        self._events: list[InRows | None] = []
        self._by_arm: tuple[list[InRows], list[InRows]] = ([], [])

    def add(self, tally: Tally, estimate: Estimate) -> None:
        trial, events = self._trial, _pseudo_events(tally, estimate)
        self._null = _unmeasured(trial, tally, estimate)
        self._events.append(None if events is None else in_rows(trial, events))
        # A top share's expected sizes, unlike its own, are the same in every ranking.
        share = estimate.people.slices[0].treated.end.share if estimate.people.slices else 1.0
        sizes = _sizes_in(tally.total) * np.round(share, 9)
        self._need = _need(tally, estimate.segment, sizes)
        self._sizes = np.where(self._need > 0, sizes, 0.0)
        if self._sizes.any():
            for own, arm in zip(self._by_arm, "tc", strict=True):
                own.append(in_rows(trial, _in_arm(estimate.influence(), arm)))

    def found(self) -> Allowance:
        trial, count, events = self._trial, len(self._events), None
        if places := [place for place, each in enumerate(self._events) if each]:
            events = np.zeros((count, count, trial.segments))
            events[np.ix_(places, places)] = _over_rows(trial, [*filter(None, self._events)])
        by_arm = [gram_matrix(trial, own) * trial.design.inflation for own in self._by_arm if own]
        return Allowance(
            self._null, self._sizes, by_arm, events, thin_arm_factor(trial), self._need
        )


def arm_sizes(tally: Tally, estimate: Estimate) -> Floats:
    """[arm, place]: Kish's size of each arm that the estimate reads, and 0 for any other."""
    slices = estimate.people.slices
    if not slices:
        return _sizes_in(tally.total.take(estimate.segment))
    if len(slices) > 1:
        sizes = _sizes_of_means(means_of(estimate.influence()), estimate.segment)
    else:
        sizes = np.zeros((2, len(estimate.segment)))
        for rows, arm in slices[0].sides:
            sizes["tc".index(arm)] = _size(rows.sums, rows.squared, arm)
    sizes[1] *= not tally.design.effects
    return sizes


def _sizes_of_means(means: Sequence[Mean], segment: Index) -> Floats:
    parts = ([mean for mean in means if mean.arm == arm] for arm in "tc")
    return np.array([_size_of_sum(each) * np.ones(len(segment)) for each in parts])


def _size_of_sum(means: Sequence[Mean]) -> Floats:
    """Satterthwaite's degrees of freedom plus 1, for a sum of means whose people vary alike."""
    total, noise = np.zeros(1), np.zeros(1)
    for mean in means:
        divisor = mean.sums.design.divisors[mean.arm == "c"]
        part = np.nan_to_num(mean.slope) ** 2 * mean.squared.term(TERMS[divisor] * 2)
        spare = (_size(mean.sums, mean.squared, mean.arm) - 1).clip(min=1)
        total, noise = total + over_parts(part), noise + over_parts(part**2 / spare)
    return np.where(total > 0, 1 + safe_divide(total**2, noise), 0.0)


def _size(sums: Sums, squared: Sums, arm: str) -> Floats:
    divisor = sums.design.divisors[arm == "c"]
    size = safe_divide(sums[divisor] ** 2, squared.term(TERMS[divisor] * 2))
    return size.round(9)  # so that rounding moves no whole number across a threshold


def _sizes_in(sums: Sums) -> Floats:
    treated, control = (_size(sums, sums, arm) for arm in "tc")
    return np.array([treated, control * (not sums.design.effects)])


def _need(source: Trial | Tally, segment: Index, sizes: Floats) -> Floats:
    """See `Allowance.need`."""
    is_small = ((sizes > 0) & (sizes < SMALL_ARM)).any(axis=0)
    need = np.fmax(is_small, np.interp(_skew(source, segment, sizes), _SKEWED, (0.0, 1.0)))
    return np.where(source.distribution.is_sparse(source.design, segment), 0.0, need)


def _skew(source: Trial | Tally, segment: Index, sizes: Floats) -> Floats:
    """The absolute skewness of a difference of means, if both arms have the outcome's skewness g:

        |g (1/n1^2 - 1/n0^2)| / (1/n1 + 1/n0)^1.5

    So arms of equal size cancel each other's skewness.
    """
    if (skewness := source.distribution.skewness) is None:
        return np.zeros(len(segment))
    one, zero = safe_divide(np.ones_like(sizes), sizes)
    skew: Floats = np.abs(skewness[segment] * safe_divide(one**2 - zero**2, (one + zero) ** 1.5))
    return skew


def _is_continuous(tally: Tally, estimate: Estimate) -> Flags:
    return ~tally.distribution.is_sparse(tally.design, estimate.segment)


def without_scale(trial: Trial, ones: Floats, zeros: Floats) -> Flags:
    """The segments whose outcome is not Boolean, and has only ever been 0, or only 1.

    `ones` and `zeros` are each segment's weights of the two answers, if the outcome is binary.
    """
    design, orders = trial.design, trial.distribution.orders
    if design.boolean or design.effects:
        return np.zeros(trial.segments, dtype=bool)
    if orders is not None:
        return ~orders.astype(bool)
    ones, zeros = (trial.so_far(np.nan_to_num(each)) for each in (ones, zeros))
    one_value: Flags = np.minimum(ones, zeros) <= 1e-12 * (ones + zeros)
    return one_value


def _unmeasured(trial: Trial, tally: Tally, estimate: Estimate) -> Flags:
    """Where the data hold no measure of the noise, with a warning that says why."""
    segment, known = estimate.segment, np.isfinite(estimate.value)
    total, slices = tally.total, estimate.people.slices
    ones = total["raw_t"] + total["raw_c"]
    null = without_scale(trial, ones, total["T"] + total["C"] - ones)[segment] & known
    if slices and null.any():  # treating nobody does exactly nothing
        null &= np.any([arms.present for arms in slices], axis=0)
    warn_of_no_scale(trial, segment, null)
    swamped = tally.distribution.swamped
    if swamped is not None and (trial.design.effects or estimate.kind == "other"):
        lost = swamped[segment] & known
        warn_of_null_bounds(trial, segment, lost, "varies too little beside its mean; subtract it")
        null |= lost
    return null


def warn_of_no_scale(trial: Trial, segment: Index, where: Flags) -> None:
    finding = (
        "has had one value only, so nothing shows how large a response is; if it records yes or "
        "no, make it Boolean"
    )
    warn_of_null_bounds(trial, segment, where, finding)


def warn_of_null_bounds(trial: Trial, segment: Index, where: Flags, finding: str) -> None:
    if where.any():
        trial.warnings.caution(
            "Some confidence intervals are null: {}.",
            np.bincount(segment[where], minlength=trial.segments) > 0,
            lambda _: f"column {trial.name('outcome')} {finding}",
            kind="no_answer",
        )


def _pseudo_events(tally: Tally, estimate: Estimate) -> Influence | None:
    """An influence whose sum of squares is the pseudo-events' variance; None if none is needed.

    An event of size phi on row i moves the estimate by phi a_i K_i, with K the slope on the
    outcome. The mean square of that over an arm's n rows is the sum of (phi a_i K_i / sqrt n)^2.
    """
    design, factors = tally.design, {}
    sparse = tally.distribution.is_sparse(design, estimate.segment) & np.isfinite(estimate.value)
    if not sparse.any():
        return None
    binary = tally.distribution.is_binary(estimate.segment) | design.binary
    slices = estimate.people.slices
    sums = slices[0].treated.sums if slices else tally.total.take(estimate.segment)
    for arm in "tc":
        hits, rows = sums[f"hits_{arm}"], sums[f"rows_{arm}"]
        few = sparse & (np.where(binary, np.minimum(hits, rows - hits), hits) < FEW_EVENTS)
        factors[arm] = safe_divide(few.astype(np.float64), np.sqrt(rows))
    if not np.any([*factors.values()]):
        return None
    order = tally.distribution.order_of(estimate.segment)

    def slopes(part: Coefficients, fit: Callable[[Floats], Floats]) -> Coefficients:
        on_outcome = {name: part[name] for name in _SIZE_OF if name in part}
        return {_SIZE_OF[n]: k * fit(order * factors[n[-1]]) for n, k in on_outcome.items()}

    return _mapped(estimate.influence(), slopes)


def _in_arm(influence: Influence, arm: str) -> Influence:
    return _mapped(influence, lambda part, _: {n: k for n, k in part.items() if arm in TERMS[n]})


def _mapped(
    influence: Influence,
    change: Callable[[Coefficients, Callable[[Floats], Floats]], Coefficients],
) -> Influence:
    """`change` takes a part, and a function that fits one value per estimate to that part."""
    whole, nothing = influence.by_tie, {"T": np.zeros(len(influence.segment))}
    return replace(
        influence,
        everywhere=added(nothing, change(influence.everywhere, np.asarray)),
        prefixes=tuple((cuts, change(part, np.asarray)) for cuts, part in influence.prefixes),
        by_tie=whole and (lambda chunk, factor: change(whole(chunk, factor), chunk.broadcast)),
    )


def _squares(trial: Trial, influence: Influence) -> Floats:
    """[1, 1, place]: the sum of f^2 over rows, or over clusters."""
    if trial.design.clustered and (influence.by_tie or not influence.prefixes):
        return gram_matrix(trial, [in_rows(trial, influence)])
    if trial.design.clustered:
        return cluster_gram(trial, [influence], influence.tally.has_both_arms)
    if influence.by_tie:
        return gram_by_tie([influence])
    return prefix_products(influence, influence)[None, None]


def _over_rows(trial: Trial, influences: Sequence[InRows]) -> Floats:
    """The Gram matrix over rows, whatever the clusters: a pseudo-event is one person's."""
    return gram_matrix(replace(trial, design=replace(trial.design, clustered=False)), influences)
