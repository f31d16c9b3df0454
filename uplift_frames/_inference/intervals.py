"""The one place that chooses an interval, from what an estimate is and whom it rests on.

    rests on            outcome                            interval
    everyone            any                                Wald's
    slices              binary, few events in an arm       score limits (Newcombe's for an effect)
    slices              zero-inflated                      score limits
    slices              any other                          Wald's

Wald's bounds allow for small arms and few responders, as `small_samples.py` describes, and are
null where the outcome shows no noise.

A lift takes the same on the logarithmic scale, and a ratio of two estimates takes Fieller's. With
clusters, or a `Ratio` in which few rows have a denominator, the critical value is Student's, with
the thinnest slice's degrees of freedom. With folds, score limits only ever widen Wald's, since the
doubling of the variance is an allowance that they do not model.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, Table, null_unless
from uplift_frames._core.cuts import cut_at_end
from uplift_frames._core.estimate import Arms, Estimate, Slice
from uplift_frames._core.intervals import (
    FEW_EVENTS,
    critical,
    fieller,
    log_wald,
    newcombe,
    p_value,
    smoothed_advantage,
    wald,
)
from uplift_frames._core.means import mean_gradient
from uplift_frames._core.score_intervals import (
    fewest_buyers,
    fewest_events,
    means_of,
    means_of_ratio,
    score_distances,
)
from uplift_frames._core.sums import TERMS
from uplift_frames._inference.clusters import cluster_gram
from uplift_frames._inference.covariance import PLENTY, Covariance, covariance_of, dof, units_in
from uplift_frames._inference.measure import Measurement
from uplift_frames._inference.small_samples import allowance_of, arm_sizes, warn_of_null_bounds
from uplift_frames._trial.trial import Trial

_FEW_BUYERS = 50
"""With more buyers in each arm of a slice, a lift takes the delta method."""
_TIP = 0.0499
"""The share at the top of a curve where null standard errors raise no warning."""
_ENDS = ("conf_low", "conf_high")
_PLENTY_FOR_RATIOS = 100
"""Order values are skewed, so their variance takes more rows to settle."""
_FEW_DENOMINATORS = 5
_PRECISION, _PRECISION_OF_OWN_SUMS = 1e-13, 1e-17
"""A variance below this fraction of a slice's cumulative squares is rounding error."""


class _Choice(NamedTuple):
    """Which estimates take Newcombe's interval, and which score limits. The rest take Wald's."""

    newcombe: Flags
    score: Flags


def _choose(
    trial: Trial, estimate: Estimate, method: str, is_rare: Callable[[Arms], Flags]
) -> _Choice:
    design, none = trial.design, np.zeros(len(estimate.segment), dtype=bool)
    if method == "newcombe":
        return _Choice(~none, none)
    if method == "wald" or not estimate.people.slices:
        return _Choice(none, none)
    first = estimate.people.slices[0]
    distribution = first.treated.end.tally.distribution
    zero_inflated = distribution.is_zero_inflated(estimate.segment)
    if estimate.kind == "lift":
        return _Choice(
            none,
            zero_inflated & (fewest_buyers(first) < _FEW_BUYERS) if zero_inflated.any() else none,
        )
    binary = distribution.is_binary(estimate.segment) | design.binary
    if not binary.any():
        return _Choice(none, zero_inflated)
    few = none.copy()
    for arms in estimate.people.slices:
        few |= is_rare(arms) & binary
    is_plain_effect = estimate.kind == "effect" and design.plain
    return _Choice(few, zero_inflated) if is_plain_effect else _Choice(none, few | zero_inflated)


def interval(trial: Trial, measured: Measurement) -> Table:
    """`estimate` and, with a level, `std_error`, `conf_low` and `conf_high`."""
    columns = {"estimate": measured.value}
    return columns if trial.level is None else columns | Intervals(trial, measured).of()


def paired_interval(
    trial: Trial, value: Floats, errors: Covariance, a: int, b: int | None = None
) -> Table:
    """Wald's interval and `p_value` in each segment, for one ranking's estimate or a less b."""
    assert trial.level is not None
    plain = errors.std_error(a) if b is None else errors.difference_error(a, b)
    warn_of_lost_errors(trial, np.arange(trial.segments), value, plain)
    error, degrees = errors.for_bounds(a, b)
    return wald(value, error, critical(trial.level, degrees)) | {
        "std_error": null_unless(np.isfinite(error), plain),
        "p_value": p_value(value, error, degrees),
    }


class Intervals:
    """The intervals of a measurement's estimates, which are named by their places in it.

    Args:
        method: "auto", or the "wald" or "newcombe" that a caller insists on.
        curve: The estimates are the points of a curve, the first of which rest on a few rows.
        band: A simultaneous critical value, used where it exceeds the pointwise one.
        gram: The influences' Gram matrix, if the caller has a more precise one.
        covariance: The estimates' covariance, if the caller has it already.
    """

    def __init__(
        self,
        trial: Trial,
        measured: Measurement,
        *,
        method: str = "auto",
        curve: bool = False,
        band: Floats | None = None,
        gram: Floats | None = None,
        covariance: Covariance | None = None,
    ) -> None:
        self._trial, self._tally, self._estimates = trial, measured.tally, measured.estimates
        self._method, self._curve, self._band = method, curve, band
        self._own_sums = gram is not None
        self.covariance = covariance or covariance_of(trial, measured, gram)
        self._dofs: dict[Arms, Floats] = {}
        self._critical_values: dict[int, Floats] = {}
        self._is_rare = cache(lambda arms: (fewest_events(arms) < FEW_EVENTS) & arms.present)
        self._choices: dict[int, _Choice] = {}
        self._widened: dict[int, tuple[Floats, Floats]] = {}

    def of(self, which: int = 0) -> Table:
        """`std_error`, `conf_low` and `conf_high`."""
        estimate, error = self._estimates[which], self.covariance.std_error(which)
        self._warn_of_lost_errors(estimate, estimate.value, error)
        widened, _ = self._for_bounds(which)
        bounds = self._bounds(estimate, widened, self.critical_value(which), self._choice(which))
        return bounds | {"std_error": null_unless(np.isfinite(widened), error)}

    def p_value(self, which: int = 0) -> Floats:
        """Wald's two-sided test against 0."""
        return p_value(self._estimates[which].value, *self._for_bounds(which))

    def of_ratio(self, top: int, bottom: int) -> Table:
        """Fieller's interval, in which the noisier estimate keeps its own score limits."""
        above, below = self._estimates[top], self._estimates[bottom]
        sign, critical_value = np.sign(below.value), self.critical_value(top)
        matrix = self.covariance.matrix[np.ix_([top, bottom], [top, bottom])]
        unwidened = fieller(above.value * sign, below.value * sign, matrix, critical_value)
        # The whole matrix is widened as the dividend is, which keeps an exact ratio exact.
        widened, _ = self._for_bounds(top)
        matrix *= np.where(matrix[0, 0] > 0, widened**2 / matrix[0, 0], 1 + 0 * widened)
        columns = fieller(above.value * sign, below.value * sign, matrix, critical_value)
        columns["std_error"] = null_unless(np.isfinite(widened), unwidened["std_error"])
        ratio = above.value / null_unless(below.value != 0, below.value)
        self._warn_of_lost_errors(above, ratio, unwidened["std_error"])
        if below.people.everyone:  # a curve and its last point share most of their noise
            return columns
        top_error, bottom_error = (self.covariance.std_error(each) for each in (top, bottom))
        top_is_noisier = top_error * np.abs(below.value) >= bottom_error * np.abs(above.value)
        # A noisy divisor counts with the distance to its limit on the side of 0.
        own = self.of(bottom)
        to_zero = np.where(sign > 0, below.value - own["conf_low"], own["conf_high"] - below.value)
        needed = (to_zero / critical_value) ** 2
        # A divisor that may be 0 leaves no bound, unless there is nothing to divide.
        top_is_noisier &= (to_zero < np.abs(below.value)) | (above.value == 0)
        matrix[1, 1] = np.where(top_is_noisier, matrix[1, 1], np.fmax(matrix[1, 1], needed))
        bounds = fieller(above.value * sign, below.value * sign, matrix, critical_value)
        # A noisy dividend moves each bound as far as its own limit lies from Wald's.
        own, plain = self.of(top), wald(above.value, widened, critical_value)
        per_unit = np.where(top_is_noisier & (sign > 0), 1 / below.value, 0.0)
        low, high = (bounds[end] + (own[end] - plain[end]) * per_unit for end in _ENDS)
        # Where the two terms move as one, that could carry a bound past the ratio itself.
        return columns | {"conf_low": np.minimum(low, ratio), "conf_high": np.maximum(high, ratio)}

    def of_advantage(self, top: int, overall: int, advantage: Floats) -> tuple[Floats, Floats]:
        """The bounds of the top's effect, or lift, less that of everyone."""
        own = self._estimates[top]
        (arms,) = own.people.slices
        assert self._trial.level is not None
        share, degrees = arms.treated.end.share, self._dof_of_clusters(top)
        if self._trial.design.ratio:
            # Satterthwaite: the top's few rows give only the part 1 - k of this variance.
            degrees = np.fmin(degrees / (1 - share) ** 2, self.covariance.dof)
        is_part = (share != 1) | (arms.control.end.share != 1)
        error = self.covariance.difference_error(top, overall) * is_part
        difference = own - self._estimates[overall]
        if self._method == "auto" and not self._trial.design.binary:
            # The smaller of the top and the rest gives most of the noise.
            rest = arm_sizes(self._tally, self._estimates[overall]) * (1 - share)
            sizes = np.minimum(arm_sizes(self._tally, own), rest.clip(min=1))
            if self._trial.design.ratio:  # its degrees of freedom already allow for all but these
                sizes *= sizes.min(axis=0) < _FEW_DENOMINATORS
            allowance = allowance_of(self._trial, self._tally, difference, sizes)
            error, degrees = allowance.widened(error, degrees)
        error = null_unless(np.isfinite(self._for_bounds(top)[0]), error)
        critical_value = critical(self._trial.level, degrees)
        choice = self._choice(top)
        bounds = wald(advantage, error, critical_value)
        if choice.newcombe.any():
            few = choice.newcombe & np.isfinite(error) & (fewest_events(arms) < FEW_EVENTS)
            bounds = _where(few, wald(*smoothed_advantage(arms), critical_value), bounds)
        if (scored := choice.score & is_part).any():
            if own.kind == "lift":  # nearly all its noise is the top's, so it is as skewed
                of_top, scale = self.of(top), error / self.covariance.std_error(top)
                limits = {end: advantage + (of_top[end] - own.value) * scale for end in _ENDS}
            else:
                limits = self._bounds(
                    difference, error, critical_value, _Choice(np.zeros_like(scored), scored)
                )
            bounds = _where(scored, limits, bounds)
        return np.minimum(bounds["conf_low"], advantage), np.maximum(bounds["conf_high"], advantage)

    def critical_value(self, which: int = 0) -> Floats:
        assert self._trial.level is not None
        if which not in self._critical_values:
            pointwise = critical(self._trial.level, self.dof(which))
            self._critical_values[which] = (
                pointwise if self._band is None else np.maximum(self._band, pointwise)
            )
        return self._critical_values[which]

    def dof(self, which: int = 0) -> Floats:
        return self._for_bounds(which)[1]

    def _for_bounds(self, which: int) -> tuple[Floats, Floats]:
        """The error and the degrees of freedom, with the allowance for small samples."""
        if which not in self._widened:
            estimate, error = self._estimates[which], self.covariance.std_error(which)
            degrees = self._dof_of_clusters(which)
            if self._method == "auto":
                allowance = allowance_of(self._trial, self._tally, estimate)
                constant = self._is_constant(estimate, error) & ~allowance.null
                error, degrees = allowance.widened(null_unless(~constant, error), degrees)
            self._widened[which] = error, degrees
        return self._widened[which]

    def _is_constant(self, estimate: Estimate, error: Floats) -> Flags:
        """Where a continuous outcome shows no noise, which no number of people makes certain."""
        trial, slices, tally = self._trial, estimate.people.slices, self._tally
        suspect = ~tally.distribution.is_sparse(trial.design, estimate.segment) & np.isfinite(error)
        # A known effect may well be constant.
        if trial.design.effects or not (suspect.any() and (slices or estimate.people.everyone)):
            return np.zeros_like(suspect)
        if not slices:
            everyone = Slice(cut_at_end(tally, estimate.segment))
            slices = (Arms(everyone, everyone),)
        if not (trial.design.clustered or self._own_sums):
            flat = [_lacks_noise(arms) for arms in slices]
        elif estimate.kind == "other":
            return np.zeros_like(suspect)
        else:
            (arms,) = slices
            if estimate.kind == "lift":  # back on the outcome's own scale
                error = error * arms.control.sums["raw_c"] / arms.control.sums["Dc"]
            flat = [_lacks_noise(arms, error)]
        present = np.array([arms.present for arms in slices])
        constant: Flags = suspect & present.any(axis=0) & (flat | ~present).all(axis=0)
        # A curve's first points have one person in each arm, so only its last point is warned of.
        deep = slices[0].treated.end.share == 1 if self._curve else True
        warn_of_null_bounds(
            trial,
            estimate.segment,
            constant & deep & (tally.distribution.order_of(estimate.segment) != 0),
            "does not vary within the arms of a slice, or by too little beside its largest "
            "values; use larger slices, and check it for placeholders such as 9999999999",
        )
        return constant

    def _dof_of_clusters(self, which: int) -> Floats:
        found = self.covariance.dof
        may_be_thin = self._trial.design.clustered or self._trial.design.ratio
        for arms in self._estimates[which].people.slices if may_be_thin else ():
            if arms not in self._dofs:
                _, closed, few, _ = units_in(self._trial, self._tally)
                self._dofs[arms] = dof_of_slice(self._trial, arms, closed | few, closed)
            found = np.minimum(found, self._dofs[arms])
        return found

    def _choice(self, which: int) -> _Choice:
        if which not in self._choices:
            self._choices[which] = _choose(
                self._trial, self._estimates[which], self._method, self._is_rare
            )
        return self._choices[which]

    def _bounds(self, estimate: Estimate, error: Floats, z: Floats, choice: _Choice) -> Table:
        value = estimate.value + 0.0
        columns = (log_wald if estimate.kind == "lift" else wald)(value, error, z)
        low, high = columns["conf_low"], columns["conf_high"]
        if len(at := np.flatnonzero(choice.newcombe & np.isfinite(low))):
            treated, control, _ = estimate.people.slices[0].take(at)
            low[at], high[at] = newcombe(treated.effective, control.effective, z[at])
        if not len(at := np.flatnonzero(choice.score)):
            return columns
        if estimate.kind == "lift":
            means, ratio = means_of_ratio(estimate.people.slices[0].take(at)), 1 + value[at]
            down, up = score_distances(means, error[at] / ratio, z[at], logarithms=True)
            lower, upper = ratio * np.exp(-down) - 1, ratio * np.exp(up) - 1
        else:
            influence = estimate.influence()
            if influence.by_tie or len(at) == len(value):
                down, up = (each[at] for each in score_distances(means_of(influence), error, z))
            else:  # only a long curve's first points need them
                down, up = score_distances(means_of(influence.take(at)), error[at], z[at])
            lower, upper = value[at] - down, value[at] + up
        if self._trial.design.folded:
            lower, upper = np.minimum(lower, low[at]), np.maximum(upper, high[at])
        low[at], high[at] = lower, upper
        return columns

    def _warn_of_lost_errors(self, estimate: Estimate, value: Floats, error: Floats) -> None:
        if self._trial.design.clustered:
            for arms in estimate.people.slices if self._curve else ():
                value = null_unless(arms.treated.end.share > _TIP, value)
            warn_of_lost_errors(self._trial, estimate.segment, value, error)


def _where(chosen: Flags, these: Table, others: Table) -> Table:
    return {end: np.where(chosen, these[end], others[end]) for end in _ENDS}


def dof_of_slice(trial: Trial, arms: Arms, usable: Flags, closed: Flags) -> Floats:
    """Welch's degrees of freedom per slice, where far below the segment's (clusters or ratios).

    A score that sorts stores leaves few of them in a slice, however many the trial has. With n_g
    the weight of cluster g in one arm of the slice, that arm counts as k = (sum n_g)^2 / sum n_g^2
    clusters, and its mean has a variance in proportion to 1/k. For a ratio, n_g is the cluster's
    denominator, and without clusters the row's, so that only those who have one count.
    """
    segment, total = arms.segment, arms.treated.end.total
    usual = trial.clusters[0][segment] - 1 if trial.design.clustered else dof(trial)[segment]
    named = [(rows, trial.design.divisors[arm == "c"]) for rows, arm in arms.sides]
    sizes = np.array([rows.sums[name] for rows, name in named])  # [arm, slice]
    thin = usable[segment] & (sizes > 0).all(axis=0)
    if not trial.design.ratio:
        # The fewest clusters that a slice can hold, if it takes each of them whole.
        fewest = (sizes / [total[name] for _, name in named]).min(axis=0) * trial.clusters[1][
            segment
        ]
        thin &= fewest < PLENTY
    elif not trial.design.clustered:  # score limits already allow for few rows
        thin &= ~arms.treated.end.tally.distribution.is_zero_inflated(segment)
    if not thin.any():
        return usual
    if trial.design.clustered:
        counts = [
            Slice(rows.end, rows.start).influence({name: np.ones(len(segment))})
            for rows, name in named
        ]
        squares = np.diagonal(cluster_gram(trial, counts, usable)).T
    else:
        squares = np.array([rows.squared.term(TERMS[name] * 2) for rows, name in named])
    variance = squares / sizes**2  # 1/k
    each = (1 / variance - 1).clip(min=1)
    welch = variance.sum(axis=0) ** 2 / (variance**2 / each).sum(axis=0)
    # The closed form understates each variance by about 1/k, which halving makes up for.
    welch = np.where(closed[segment], np.maximum(welch / 2, 1), welch)
    plenty = _PLENTY_FOR_RATIOS if trial.design.ratio else PLENTY
    return np.where(thin & (welch < np.minimum(usual / 2, plenty)), welch, usual)


def warn_of_lost_errors(trial: Trial, segment: Index, value: Floats, error: Floats) -> None:
    trial.warnings.caution(
        "Some standard errors are null: {}. More clusters are needed.",
        np.isfinite(value) & np.isnan(error) & trial.design.clustered,
        lambda _: "leaving out a single cluster leaves no estimate",
        segment,
        kind="clusters",
    )


def _lacks_noise(arms: Arms, error: Floats | None = None) -> Flags:
    """Whether the variance of a slice's means is 0, or is lost in the running sums' rounding.

    `error` is a standard error from clusters, or from sums taken afresh, which are more precise.
    """
    variance = floor = np.zeros(len(arms.segment))
    for rows, arm in arms.sides:
        through, outcome = rows.end.sums, f"Y{arm}"
        divisor = through.design.divisors[arm == "c"]
        gradient = mean_gradient(rows.sums, outcome, divisor)
        if through.design.clustered:
            floor = floor + (_PRECISION * rows.sums[outcome] * gradient[outcome]) ** 2
            continue
        centre = 0.0 if through.centre is None else through.centre
        mean = {outcome: gradient[outcome], divisor: -centre * gradient[outcome]}
        precision = _PRECISION if error is None else _PRECISION_OF_OWN_SUMS
        floor = floor + precision * through.products(mean, mean)
        floor = floor + np.spacing(centre) ** 2  # deviations from the centre are rounded as it is
        if error is None:
            variance = variance + rows.squared.products(gradient, gradient)
    return (variance if error is None else error**2) <= floor
