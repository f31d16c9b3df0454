"""The table of `monitor`: `policy` in each period, and what a look after each one shows.

The trial holds only the people selected, and its segments are the periods of each `by` segment.
Whatever is read here for a period comes from that period and earlier ones.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, Table, over
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands.alarms import Looks, look_after_each
from uplift_frames._core.estimands.gains import effect_in
from uplift_frames._core.estimands.strata import Strata
from uplift_frames._core.measure import measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.nesting import InnerKey, OptionalInnerKey
from uplift_frames._core.result import typed
from uplift_frames._core.sums import spend_term
from uplift_frames._core.tables.columns import INTERVAL
from uplift_frames._core.tables.policy import Policy
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.between import Between, covariances_between
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.intervals import FEW_EVENTS
from uplift_frames._core.variance.looks import multipliers
from uplift_frames._core.variance.pooled import effective_sizes

_FEW_ROWS = 200
"""A period with fewer takes Student's multipliers. This far out in the tail, the noise in its
variance matters, though it does not in an ordinary interval."""


@dataclass(frozen=True)
class _Periods:
    """Each array has one value per segment."""

    people: Floats
    gain: Floats
    upper_variance: Floats
    """The variance at which Wald's upper limit would be that of the period's own interval."""
    inverse_sizes: Floats
    """1/n1 + 1/n0, by which a difference of means turns a person's variance into its own."""
    few_buyers: Flags
    freedom: Floats
    counted: Flags
    """It has both arms, and no warning names it."""


@dataclass(frozen=True)
class Monitor:
    policy: Policy
    """With one rule, which selects everyone in the trial."""
    horizon: int

    columns = (
        typed("period", InnerKey)
        | typed("n")
        | INTERVAL
        | typed("running running_low running_high")
        | typed("loss_since drop_since", OptionalInnerKey)
        | typed("status", str)
    )

    def needs(self, uncertain: bool) -> Needs:
        return self.policy.needs(uncertain)

    def parts(self, data: TrialData) -> Iterator[Table]:
        assert data.level is not None
        assert data.nesting is not None
        (rule,), prices = self.policy.rules, self.policy.prices
        strata, _ = self.policy.guarded_strata(data, rule, [prices] if prices else [])

        def statistic(tally: Tally) -> list[Estimate]:
            here = Strata(tally, strata.layout)
            gain = here.earned([prices.profit], here.layout.given) if prices else None
            return [gain or effect_in(here.given[1])]

        measured, total = measure(data, strata.tally, statistic, required=False), strata.tally.total
        intervals, gain = Intervals(data, measured), measured.value + 0.0
        own = {"estimate": gain} | intervals.of()
        treated, control = effective_sizes(total)
        rows = np.maximum(treated if data.design.effects else treated + control, 2)
        periods = _Periods(
            total["N"],
            gain,
            ((own["conf_high"] - gain) / intervals.multiplier()) ** 2,
            over(1.0, treated) + over(1.0, control),
            _has_few_buyers(strata.tally),
            np.minimum(intervals.covariance.freedom, np.where(rows < _FEW_ROWS, rows - 1, np.inf)),
            np.isfinite(own["std_error"]) & ~data.findings.names(data.segments),
        )
        each_set = covariances_between(data, measured.estimates[0].influence(), own["std_error"])
        looks = [self._looks(periods, between, data.level) for between in each_set]
        running, low, high, loss, drop = map(np.concatenate, zip(*looks, strict=True))
        status = np.select([loss >= 0, drop >= 0, low > 0], ["loss", "drop", "gain"], "unclear")
        yield own | {
            "segment": strata.segment,
            "period": strata.segment,
            "n": periods.people,
            "running": running,
            "running_low": low,
            "running_high": high,
            "loss_since": loss,
            "drop_since": drop,
            "status": status.astype(object),
            "place": data.nesting.place,
            "counted": periods.counted,
        }

    def _looks(self, periods: _Periods, between: Between, level: float) -> Looks:
        """For one `by` segment. A period that is not counted repeats the look before it."""
        counted = periods.counted[between.segments]
        if not counted.any():
            nulls, none = np.full(len(counted), np.nan), np.full(len(counted), -1)
            return Looks(nulls, nulls, nulls, none, none)
        at, pairs = np.flatnonzero(counted) + between.segments.start, np.ix_(counted, counted)
        own, pooled = between.own[pairs], between.pooled[pairs]
        np.fill_diagonal(own, np.maximum(own.diagonal(), _least_variance(periods, at, pooled)))
        found = look_after_each(
            periods.people[at],
            periods.gain[at],
            [own, pooled],
            periods.freedom[at],
            multipliers(self.horizon, level),
        )
        # Before the first counted period this is -1, and so picks the null at the end.
        latest, segment = counted.cumsum() - 1, np.append(at, -1)
        running, low, high = (np.append(values, np.nan)[latest] for values in found[:3])
        loss, drop = (segment[np.append(since, -1)[latest]] for since in found[3:])
        return Looks(running, low, high, loss, drop)


def _has_few_buyers(tally: Tally) -> Flags:
    """In both arms together, of an outcome that is binary or like spend."""
    design, distribution, segment = tally.design, tally.distribution, np.arange(tally.segments)
    sparse = distribution.is_spend(segment) | distribution.is_binary(segment) | design.binary
    if not sparse.any():
        return sparse
    hits, squares = (
        np.sum([tally.total.term(spend_term(design, arm, power, "hit")) for arm in "tc"], axis=0)
        for power in (1, 2)
    )
    return sparse & (over(hits**2, squares) < FEW_EVENTS)


def _least_variance(periods: _Periods, at: Index, pooled: Floats) -> Floats:
    """A period that happens to lack buyers, or big ones, shows a loss and looks sure of it.

    Pooling the arms is no help when both lack them. So a period's variance is at least what its
    own upper limit implies and, with few buyers, what a person's variance so far would give it.
    """
    people, inverse_sizes = periods.people[at], periods.inverse_sizes[at]
    per_person = (people * pooled.diagonal() / inverse_sizes).cumsum() / people.cumsum()
    borrowed = np.where(periods.few_buyers[at], per_person * inverse_sizes, 0.0)
    least: Floats = np.fmax(periods.upper_variance[at], borrowed)
    return least
