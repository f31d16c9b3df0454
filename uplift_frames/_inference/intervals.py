"""The one place that chooses an interval, from what an estimate is and whom it rests on.

    rests on            outcome                            interval
    everyone            any                                Wald's
    slices              binary, few events in an arm       score limits (Newcombe's for an effect)
    slices              zero-inflated                      score limits
    slices              any other                          Wald's

A lift takes the same on the logarithmic scale, and a ratio of two estimates takes Fieller's. With
clusters, or a `Ratio` in which few rows have a denominator, the critical value is Student's, with
the thinnest slice's degrees of freedom. With folds, score limits only ever widen Wald's, since the
doubling of the variance is an allowance that they do not model.
"""

from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, Table, null_unless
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
from uplift_frames._core.score_intervals import (
    fewest_buyers,
    fewest_events,
    means_of,
    means_of_ratio,
    score_distances,
)
from uplift_frames._core.sums import TERMS
from uplift_frames._inference.clusters import cluster_gram
from uplift_frames._inference.covariance import Covariance, covariance_of, dof, units_in
from uplift_frames._inference.measure import Measurement
from uplift_frames._trial.trial import Trial

_FEW_BUYERS = 50
"""With more buyers in each arm of a slice, the delta method serves for a lift."""
_TIP = 0.0499
"""The share at the top of a curve where null standard errors raise no warning."""
_ENDS = ("conf_low", "conf_high")
_PLENTY = 30
"""Clusters in an arm, or degrees of freedom. Past this, more hardly narrow an interval."""
_PLENTY_FOR_RATIOS = 100
"""Order values are skewed, so their variance takes more rows to settle."""
_PRECISION, _PRECISION_OF_OWN_SUMS = 1e-13, 1e-17
"""A variance below this fraction of a slice's cumulative squares is rounding error."""
_FEW_DENOMINATORS = 5
MANY_ROWS = 50
"""An outcome is rare in an arm that has this many rows, and few responders."""


class _Choice(NamedTuple):
    """Which estimates take Newcombe's interval, and which score limits. The rest take Wald's."""

    newcombe: Flags
    score: Flags


def _choose(trial: Trial, estimate: Estimate, method: str) -> _Choice:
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
        few |= (fewest_events(arms) < FEW_EVENTS) & arms.present & binary
    is_plain_effect = estimate.kind == "effect" and design.plain
    return _Choice(few, zero_inflated) if is_plain_effect else _Choice(none, few | zero_inflated)


def interval(trial: Trial, measured: Measurement) -> Table:
    """`estimate` and, with a level, `std_error`, `conf_low` and `conf_high`."""
    columns = {"estimate": measured.value}
    return columns if trial.level is None else columns | Intervals(trial, measured).of()


def paired_interval(trial: Trial, segment: Index, value: Floats, error: Floats) -> Table:
    """Wald intervals, for estimates from several rankings, which share no slice."""
    assert trial.level is not None
    warn_of_lost_errors(trial, segment, value, error)
    return wald(value, error, critical(trial.level, dof(trial)[segment]))


class Intervals:
    """The intervals of a measurement's estimates, which are named by their places in it.

    Args:
        method: "auto", or the "wald" or "newcombe" that a caller insists on.
        curve: The estimates are the points of a curve, the first of which rest on a few rows.
        band: A simultaneous critical value, used where it exceeds the pointwise one.
        products: The influences' Gram matrix, if the caller has a more precise one.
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
        products: Floats | None = None,
        covariance: Covariance | None = None,
    ) -> None:
        self._trial, self._tally, self._estimates = trial, measured.tally, measured.estimates
        self._method, self._curve, self._band = method, curve, band
        self._own_sums = products is not None
        self.covariance = covariance or covariance_of(trial, measured, products)
        self._dofs: dict[Arms, Floats] = {}
        self._critical_values: dict[int, Floats] = {}
        self._choices: dict[int, _Choice] = {}

    def of(self, which: int = 0) -> Table:
        """`std_error`, `conf_low` and `conf_high`."""
        estimate, error = self._estimates[which], self.covariance.std_error(which)
        choice = self._choice(which)
        self._warn(estimate, error, choice)
        return self._bounds(estimate, error, self.critical_value(which), choice)

    def p_value(self, which: int = 0) -> Floats:
        """Wald's two-sided test against 0."""
        error = self.covariance.std_error(which)
        return p_value(self._estimates[which].value, error, self.dof(which))

    def of_ratio(self, top: int, bottom: int) -> Table:
        """Fieller's interval, in which the noisier estimate keeps its own score limits."""
        above, below = self._estimates[top], self._estimates[bottom]
        sign, critical_value = np.sign(below.value), self.critical_value(top)
        matrix = self.covariance.matrix[np.ix_([top, bottom], [top, bottom])]
        columns = fieller(above.value * sign, below.value * sign, matrix, critical_value)
        ratio = above.value / null_unless(below.value != 0, below.value)
        self._warn_of_lost_errors(above, ratio, columns["std_error"])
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
        own, plain = self.of(top), wald(above.value, top_error, critical_value)
        per_unit = np.where(top_is_noisier & (sign > 0), 1 / below.value, 0.0)
        low, high = (bounds[end] + (own[end] - plain[end]) * per_unit for end in _ENDS)
        # Where the two terms move as one, that could carry a bound past the ratio itself.
        return columns | {"conf_low": np.minimum(low, ratio), "conf_high": np.maximum(high, ratio)}

    def of_advantage(self, top: int, overall: int, advantage: Floats) -> tuple[Floats, Floats]:
        """The bounds of the top's effect, or lift, less that of everyone."""
        own, critical_value = self._estimates[top], self.critical_value(top)
        (arms,) = own.people.slices
        if self._trial.design.ratio:
            # Satterthwaite: the top's few rows give only the part 1 - k of this variance.
            assert self._trial.level is not None
            degrees = self.dof(top) / (1 - arms.treated.end.share) ** 2
            critical_value = critical(self._trial.level, np.fmin(degrees, self.covariance.dof))
        is_part = (arms.treated.end.share != 1) | (arms.control.end.share != 1)
        error = self.covariance.difference_error(top, overall) * is_part
        choice = self._choice(top)
        bounds = wald(advantage, error, critical_value)
        if choice.newcombe.any():
            few = choice.newcombe & (fewest_events(arms) < FEW_EVENTS)
            bounds = _where(few, wald(*smoothed_advantage(arms), critical_value), bounds)
        if (scored := choice.score & is_part).any():
            if own.kind == "lift":  # nearly all its noise is the top's, so it is as skewed
                of_top, scale = self.of(top), error / self.covariance.std_error(top)
                limits = {end: advantage + (of_top[end] - own.value) * scale for end in _ENDS}
            else:
                difference = own - self._estimates[overall]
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
        found = self.covariance.dof
        may_be_thin = self._trial.design.clustered or self._trial.design.ratio
        for arms in self._estimates[which].people.slices if may_be_thin else ():
            if arms not in self._dofs:
                _, closed, few = units_in(self._trial, self._tally)
                self._dofs[arms] = dof_of_slice(self._trial, arms, closed | few, closed)
            found = np.minimum(found, self._dofs[arms])
        return found

    def _choice(self, which: int) -> _Choice:
        if which not in self._choices:
            self._choices[which] = _choose(self._trial, self._estimates[which], self._method)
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

    def _warn(self, estimate: Estimate, error: Floats, choice: _Choice) -> None:
        self._warn_of_lost_errors(estimate, estimate.value, error)
        if estimate.kind == "other" or self._curve or not estimate.people.slices:
            return
        (arms,) = estimate.people.slices
        if self._trial.design.ratio:
            warn_of_few_denominators(self._trial, arms, error)
        if self._trial.design.summarised:
            warn_of_sums_of_zero(self._trial, arms, error)
        if estimate.kind == "lift":  # back on the outcome's own scale
            error = error * arms.control.sums["raw_c"] / arms.control.sums["Dc"]
        else:
            error = null_unless(~(choice.newcombe | choice.score), error)
        warn_of_no_variation(self._trial, arms, error, own_sums=self._own_sums)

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
    usual = dof(trial)[segment]
    named = [(rows, trial.design.divisors[arm == "c"]) for rows, arm in arms.sides]
    sizes = np.array([rows.sums[name] for rows, name in named])  # [arm, slice]
    thin = usable[segment] & (sizes > 0).all(axis=0)
    if not trial.design.ratio:
        # The fewest clusters that a slice can hold, if it takes each of them whole.
        fewest = (sizes / [total[name] for _, name in named]).min(axis=0) * trial.clusters[1][
            segment
        ]
        thin &= fewest < _PLENTY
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
    plenty = _PLENTY_FOR_RATIOS if trial.design.ratio else _PLENTY
    return np.where(thin & (welch < np.minimum(usual / 2, plenty)), welch, usual)


def warn_of_lost_errors(trial: Trial, segment: Index, value: Floats, error: Floats) -> None:
    trial.warnings.caution(
        "Some standard errors are null: {}. More clusters are needed.",
        np.isfinite(value) & np.isnan(error) & trial.design.clustered,
        lambda _: "leaving out a single cluster leaves no estimate",
        segment,
        kind="clusters",
    )


def warn_of_few_denominators(trial: Trial, arms: Arms, error: Floats) -> None:
    """A ratio's noise shows only among the rows that have a denominator."""
    fewest = np.minimum(*arms.counts)
    trial.warnings.caution(
        "Some intervals are too narrow to trust: {}. Use larger slices.",
        np.isfinite(error) & (fewest < _FEW_DENOMINATORS),
        lambda _: (
            f"an arm of a slice has under {_FEW_DENOMINATORS} rows in which column "
            f"{trial.name('denominator')} is above 0"
        ),
        arms.segment,
        kind="narrow",
    )


def warn_of_sums_of_zero(trial: Trial, arms: Arms, error: Floats) -> None:
    """`Totals` of sums have no score limits, so an arm in which nobody bought shows no noise."""
    silent = [
        (rows.sums[f"Y{arm}"] == 0) & (rows.sums[f"rows_{arm}"] >= MANY_ROWS)
        for rows, arm in ((arms.treated, "t"), (arms.control, "c"))
    ]
    trial.warnings.caution(
        "Some intervals are too narrow to trust: {}. Totals with successes= or each= allow for so "
        "rare an outcome.",
        np.isfinite(error) & np.any(silent, axis=0),
        lambda _: f"column {trial.name('outcome')} sums to 0 in an arm of a slice",
        arms.segment,
        kind="narrow",
    )


def warn_of_no_variation(trial: Trial, arms: Arms, error: Floats, *, own_sums: bool) -> None:
    """Warn if a standard error is 0, or is lost in the running sums' rounding.

    With `own_sums`, the slice was summed afresh, and only a far smaller error is suspect.
    """
    if trial.design.effects:  # a known effect may well be constant
        return
    treated, control, through = arms.treated.sums, arms.control.sums, arms.treated.end.sums
    per_treated, per_control, total = 1 / treated["Dt"], 1 / control["Dc"], arms.treated.end.total
    if trial.design.clustered:
        squares = (treated["Yt"] * per_treated) ** 2 + (control["Yc"] * per_control) ** 2
        floor = _PRECISION**2 * squares
    else:
        centre = 0.0 if through.centre is None else through.centre
        means = {"Yt": per_treated, "T": -centre * per_treated}
        means |= {"Yc": per_control, "C": -centre * per_control}
        floor = (_PRECISION_OF_OWN_SUMS if own_sums else _PRECISION) * through.products(
            means, means
        )
    trial.warnings.caution(
        "Some intervals are too narrow to trust: {}. Use larger slices, and check the outcome "
        "for placeholders such as 9999999999.",
        (error**2 <= floor) & ((total["Yt"] != 0) | (total["Yc"] != 0)),
        lambda _: (
            f"column {trial.name('outcome')} does not vary within the arms of a slice, or by "
            "too little beside its largest values"
        ),
        arms.segment,
        kind="narrow",
    )
