"""`monitor`: `policy` in each period, with an interim analysis after each.

The trial holds only the people selected, and its segments are the periods of each `by` segment.
A period's row reads only that period and earlier ones.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, Table, safe_divide
from uplift_frames._core.estimate import Estimate
from uplift_frames._core.intervals import FEW_EVENTS
from uplift_frames._core.sums import observed_term
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError, shown
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import measure
from uplift_frames._inference.pooled import Between, covariances_between, effective_sizes
from uplift_frames._methods.money import INCREMENTAL
from uplift_frames._methods.monitor.sequential import (
    InterimAnalyses,
    critical_values,
    interim_analyses,
)
from uplift_frames._methods.policy.api import Policy, study_and_policy
from uplift_frames._methods.policy.overlap import require_arms_in_groups
from uplift_frames._methods.policy.small_groups import widened, worst_cases
from uplift_frames._methods.policy.strata import Strata
from uplift_frames._rule import Rule
from uplift_frames._rules.forms import Targeting
from uplift_frames._run.method import method
from uplift_frames._run.metric import (
    ESTIMATE,
    STD_ERROR,
    InnerKey,
    OptionalInnerKey,
    Question,
    typed,
)
from uplift_frames._study import arguments as valid
from uplift_frames._study.columns import InnerLimit, InputColumn
from uplift_frames._study.keywords import Name, PolicyArguments
from uplift_frames._trial.trial import CheckOptions, Needs, Trial

_LONGEST_HORIZON = 400
_FEW_ROWS = 200
"""Smaller periods take Student's critical values: this far into the tail, noise in the variance
matters, though it does not in an ordinary interval."""


@method
def monitor(
    rule: Rule | Name | None = None,
    *,
    time: Name,
    value: float | Name | None = None,
    cost: float | Name | Mapping[Any, float | Name] | None = None,
    incurred: Name | None = None,
    horizon: int = 52,
    cumulative: bool | None = None,
    **study: Unpack[PolicyArguments],
) -> Question:
    """Sequential test of a live rule, with alarms that stay valid when checked after every period.

    The gain is per person selected: profit with `value`, and otherwise the effect. Over a whole
    `horizon`, each of the two alarms goes off falsely with a chance of (1 - `level`)/2 at most, in
    each segment and outcome. Without `value`, further outcomes serve as guardrails. A row depends
    only on its period and earlier ones, so leave out periods whose outcomes are not yet complete.
    If the same people recur, name them in `cluster`. `within`, `fold` and `level=None` are refused.

    Args:
        rule: A `Rule` of thresholds or of arms, or a yes/no column. Only the selected rows are
            analysed: with arms, those given any treatment. With no rule, all rows are. Only with a
            `Rule` can the checks see a control group whose share varies with the score.
        time: The column of periods: numbers, dates, times, pandas periods, ordered categories, or
            text that begins with the year, such as "2026/03/09", "2026-W11" or "2026Q1".
        value: The worth of one unit of outcome: a number, or a column.
        cost: The cost of treating a person, known beforehand in both arms: a number, or a column.
            For a rule of arms, a dict from arm to either. If neither it nor `incurred` is given,
            they are those that the `Rule` was chosen with.
        incurred: A column of money spent because of what happened, as recorded in both arms.
        horizon: The most periods that will be watched, up to 400. Fix it before the first interim
            analysis.
        cumulative: True if `Totals` are running totals, which are summed within segment, period
            and arm, and then differenced; False if they are each period's own. With None, totals
            that only grow are refused as ambiguous.

    Returns:
        `period, status, running, running_low, running_high, loss_since, drop_since, n, share,
        total, std_error, estimate, conf_low, conf_high`. `share` is the share of the period's
        people whom the rule selected, and `total` the period's gain summed over those `n`.
        `estimate` is the period's own gain, and `running` the gain over all periods so far, whose
        bounds hold at all interim analyses together. `loss_since` is the period from which the gain
        has been below 0, and `drop_since` that from which it has been lower than before; each is
        null without an alarm. `status` is the first that applies of "loss", "drop", "gain"
        (`running_low` is above 0), "negative" (`running_high` is below 0) and "unclear". A period
        that a warning names adds nothing to the running figures.

    Examples:
        >>> log = uplift_frames.datasets.make_campaign(60_000, seed=1)
        >>> log = log.with_columns(week=pl.int_range(pl.len()) % 6 + 1)
        >>> rule = uplift_frames.Rule("score", threshold=0.04)
        >>> watch = log.uplift.monitor(rule, time="week", value=40, cost=1.5, horizon=26)
        >>> watch["status"][-1]
        'gain'
    """
    horizon = valid.count("horizon", horizon, _LONGEST_HORIZON)
    if time is None:
        raise UpliftError("time= needs a column of periods.")
    if not isinstance(cumulative, bool | np.bool_ | None):
        raise UpliftError(f"cumulative must be True, False or None, not {shown(cumulative)}.")
    columns = {"rule": rule, "time": time}
    checked, each_period = study_and_policy("monitor", study, columns, value, cost, incurred)
    if checked.level is None:
        raise UpliftError("monitor needs a level for its alarms; leave out level=None.")
    _require_one_fixed_rule(checked.role("rule"))
    if cumulative and not checked.has("count"):
        raise UpliftError(
            "cumulative=True says that rows hold totals to date, so it needs outcome=Totals(...). "
            "With a row for each person, leave it out."
        )

    too_many = (
        f"and horizon={horizon} allows {horizon} periods. Monitor the later ones in a new call or, "
        "if these are timestamps, truncate them to days or weeks. Raising horizon= changes the "
        "earlier rows, and is valid only before the first interim analysis."
    )
    limit = InnerLimit(horizon, too_many)
    checked = checked.amended("rule", filters=True).amended("time", inner_limit=limit)
    checked = replace(checked, independent=True, cumulative=cumulative)
    watch = Monitor(each_period, horizon)
    return Question(checked, watch, checks=CheckOptions(horizon=horizon, by_group=True))


def _require_one_fixed_rule(inputs: list[InputColumn]) -> None:
    if len(inputs) > 1:
        raise UpliftError(f"monitor takes one rule, not {len(inputs)}; call it for each.")
    for form in (column.rule for column in inputs if column.rule):
        if isinstance(form, Targeting) and form.has_share:
            raise UpliftError(
                "monitor does not take a share rule, since a log no longer shows whom it selected. "
                "Record rule.apply's column when people are selected, and pass that column."
            )


@dataclass(frozen=True)
class _Periods:
    """Each array has one value per segment."""

    people: Floats
    gain: Floats
    upper_variance: Floats
    """The variance at which Wald's upper limit would be that of the period's own interval."""
    inverse_sizes: Floats
    """1/n1 + 1/n0, by which a difference of means turns a person's variance into its own."""
    few_events: Flags
    dof: Floats
    counted: Flags
    """Whether the period has both arms and no warning."""


@dataclass(frozen=True)
class Monitor:
    policy: Policy
    """With one rule, which selects everyone in the trial."""
    horizon: int

    columns = (
        typed("period", InnerKey)
        | typed("status", str)
        | typed("running running_low running_high")
        | typed("loss_since drop_since", OptionalInnerKey)
        | typed("n share total")
        | STD_ERROR
        | ESTIMATE
    )

    def needs(self, uncertain: bool) -> Needs:
        return self.policy.needs(uncertain)

    def parts(self, trial: Trial) -> Iterator[Table]:
        assert trial.nesting is not None
        (rule,), prices = self.policy.rules, self.policy.prices_by_arm(trial)
        strata, _ = self.policy.checks_of(trial, rule, prices).run()
        if self.policy.assigns:  # a log need not compare the arms, so nothing else is warned of
            require_arms_in_groups(trial, strata, True, np.zeros(trial.segments, dtype=bool))
        amounts = [each.profit for each in prices] or [INCREMENTAL] * len(strata.layout.arms)

        def statistic(tally: Tally) -> list[Estimate]:
            here = Strata(tally, strata.layout)
            if prices or self.policy.assigns:
                return [here.earned(amounts, here.layout.given)]
            return [here.given[1].effect()]

        measured = measure(trial, strata.tally, statistic, required=False)
        total = strata.tally.total
        intervals, gain = Intervals(trial, measured), measured.value + 0.0
        own = {"estimate": gain} | intervals.of()
        if self.policy.assigns and (slack := worst_cases(trial, strata, prices)):
            own = widened(own, slack["profit" if prices else "incremental"])
        treated, control = effective_sizes(total)
        rows = np.maximum(treated if trial.design.effects else treated + control, 2)
        periods = _Periods(
            total["N"],
            gain,
            ((own["conf_high"] - gain) / intervals.critical_value()) ** 2,
            safe_divide(1.0, treated) + safe_divide(1.0, control),
            _has_few_events(strata.tally),
            np.minimum(intervals.covariance.dof, np.where(rows < _FEW_ROWS, rows - 1, np.inf)),
            np.isfinite(own["std_error"]) & ~trial.warnings.names(trial.segments),
        )
        each_set = covariances_between(trial, measured.estimates[0].influence(), own["std_error"])
        analyses = [
            self._interim_analyses(periods, between, trial.verdict_level) for between in each_set
        ]
        running, low, high, loss, drop = map(np.concatenate, zip(*analyses, strict=True))
        status = np.select(
            [loss >= 0, drop >= 0, low > 0, high < 0],
            ["loss", "drop", "gain", "negative"],
            "unclear",
        )
        share = _share_selected(trial)
        yield own | {
            "segment": strata.segment,
            "period": strata.segment,
            "n": periods.people,
            "share": share,
            "total": np.where(share == 0, 0.0, gain * periods.people),
            "running": running,
            "running_low": low,
            "running_high": high,
            "loss_since": loss,
            "drop_since": drop,
            "status": status.astype(object),
            "place": trial.nesting.place,
            "counted": periods.counted,
        }

    def _interim_analyses(
        self, periods: _Periods, between: Between, level: float
    ) -> InterimAnalyses:
        """Analyse one `by` segment. A period that is not counted repeats the result before it."""
        counted = periods.counted[between.segments]
        if not counted.any():
            nulls, none = np.full(len(counted), np.nan), np.full(len(counted), -1)
            return InterimAnalyses(nulls, nulls, nulls, none, none)
        at, pairs = np.flatnonzero(counted) + between.segments.start, np.ix_(counted, counted)
        own, pooled = between.own[pairs], between.pooled[pairs]
        np.fill_diagonal(own, np.maximum(own.diagonal(), _least_variance(periods, at, pooled)))
        found = interim_analyses(
            periods.people[at],
            periods.gain[at],
            [own, pooled],
            periods.dof[at],
            critical_values(self.horizon, level),
        )
        # Before the first counted period this is -1, and so picks the null at the end.
        latest, segment = counted.cumsum() - 1, np.append(at, -1)
        running, low, high = (np.append(values, np.nan)[latest] for values in found[:3])
        loss, drop = (segment[np.append(since, -1)[latest]] for since in found[3:])
        return InterimAnalyses(running, low, high, loss, drop)


def _share_selected(trial: Trial) -> Floats:
    assert trial.nesting is not None
    if trial.nesting.census is None:
        return np.ones(trial.segments)
    selected, everyone = trial.nesting.census.T
    _warn_of_collapse(trial, selected)
    known = (selected >= 0) & (everyone >= selected * (1 - 1e-9))  # weights carry rounding
    if not known.all():
        columns = " or ".join(map(str, trial.study.role("weight", "count")))
        trial.warnings.note(
            f"The share is null at {trial.split.describe(int(known.argmin()))}, since {columns} "
            "does not say how many people were not selected. Fill it in for those rows too."
        )
    return np.where(known, np.minimum(selected / everyone, 1), np.nan)


def _warn_of_collapse(trial: Trial, selected: Floats) -> None:
    """A segment in which the rule has never selected anyone is taken to be so by design."""
    assert trial.nesting is not None
    started = np.concatenate([selected[at].cumsum() > 0 for at in trial.nesting.siblings])
    trial.warnings.caution(
        "The rule has stopped selecting people: {}. Check whether its scores are missing, or have "
        "moved to another scale.",
        started & (selected == 0),
        lambda _: "it selects nobody",
    )


def _has_few_events(tally: Tally) -> Flags:
    """Whether a binary or zero-inflated outcome has few events in both arms together."""
    design, distribution, segment = tally.design, tally.distribution, np.arange(tally.segments)
    sparse = (
        distribution.is_zero_inflated(segment) | distribution.is_binary(segment) | design.binary
    )
    if not sparse.any():
        return sparse
    hits, squares = (
        np.sum([tally.total.term(observed_term(design, arm, power, "hit")) for arm in "tc"], axis=0)
        for power in (1, 2)
    )
    return sparse & (safe_divide(hits**2, squares) < FEW_EVENTS)


def _least_variance(periods: _Periods, at: Index, pooled: Floats) -> Floats:
    """A floor on each period's variance, as one that lacks events would show a precise loss.

    Pooling the arms is no help when both lack events. So a period's variance is at least what its
    own upper limit implies and, with few events, what a person's variance so far would give it.
    """
    people, inverse_sizes = periods.people[at], periods.inverse_sizes[at]
    per_person = (people * pooled.diagonal() / inverse_sizes).cumsum() / people.cumsum()
    borrowed = np.where(periods.few_events[at], per_person * inverse_sizes, 0.0)
    least: Floats = np.fmax(periods.upper_variance[at], borrowed)
    return least
