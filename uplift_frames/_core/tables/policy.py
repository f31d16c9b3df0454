"""The table of `policy`: what a rule that was fixed beforehand earns, term by term."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Flags, Table, null_unless
from uplift_frames._core.data import Row, TrialData
from uplift_frames._core.estimands import gains
from uplift_frames._core.estimands.money import INCREMENTAL, Amount, Prices
from uplift_frames._core.estimands.strata import Strata, layout, strata_shape, summed
from uplift_frames._core.guards.rules import depth_of, guard_rule
from uplift_frames._core.guards.strata import (
    require_arms_in_groups,
    warn_of_uneven_arms,
)
from uplift_frames._core.measure import measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import typed
from uplift_frames._core.slices import EVERYONE
from uplift_frames._core.sums import MOST_ARMS
from uplift_frames._core.tables.columns import INTERVAL, rescaled
from uplift_frames._core.tables.profit import scale_to
from uplift_frames._core.tally import Tally
from uplift_frames._core.thresholds import float32_twin, reaches
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._errors import UpliftError

MOST_STRATA = 2_000_000

_TERMS = (
    *("share", "effect", "lift", "incremental", "total_cost", "profit"),
    *("roi", "cost_per_incremental", "vs_everybody", "vs_random", "vs_reference"),
)
_RATIOS = {"roi": ("profit", "total_cost"), "cost_per_incremental": ("total_cost", "incremental")}
_NO_THRESHOLD = (
    "A threshold of None or NaN selects nobody. With fold= or within=, cutoff gives no threshold "
    "even where it treats many. To confirm a choice, take a Rule from choose and pass it as rule=."
)
_NOT_TOTALS = ("share", "effect", "lift", *_RATIOS)


@dataclass(frozen=True)
class FixedRule:
    name: str
    factor: str | None = None
    """Holds the arm that each row is given, or its score. None treats everybody."""
    threshold: float | None = None
    """On the score. NaN selects nobody."""

    def gives(self, row: Row) -> Any:
        """Each row's arm."""
        if self.factor is None:
            return row.when(row["t"] >= 0, 1, 0)
        if self.threshold is None:
            return row.arm(self.factor)
        if np.isnan(self.threshold):
            return row.when(row["t"] < 0, 1, 0)
        selected = reaches(row[self.factor], self.threshold, float32_twin(self.threshold))
        return row.when(selected, 1, 0)


@dataclass(frozen=True)
class Policy:
    rules: Sequence[FixedRule]
    assigns: bool
    """The rule names an arm for each person, where otherwise it says yes or no."""
    has_reference: bool
    prices: Prices | None
    costs: Mapping[str, float | str]
    """By arm, in place of the cost in `prices`."""
    population: float | None

    columns = typed("rule term", str) | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        """No ranking is read."""
        return Needs(False)

    def parts(self, data: TrialData) -> Iterator[Table]:
        prices = [
            replace(self.prices, cost=self.costs.get(arm, self.prices.cost))
            for arm in data.arms[1:]
            if self.prices
        ]
        for rule in self.rules:
            if rule.threshold is not None and np.isnan(rule.threshold):
                data.findings.note(_NO_THRESHOLD)
            strata, clear = self.guarded_strata(data, rule, prices)
            self._guard(data, rule, strata)
            for term, columns in self._terms(data, strata, prices, clear):
                yield {"segment": strata.segment, "rule": rule.name, "term": term} | columns

    def guarded_strata(
        self, data: TrialData, rule: FixedRule, prices: Sequence[Prices]
    ) -> tuple[Strata, Flags]:
        """With the flaws along every score in use; and where the reference's people meet no gap."""
        strata = self._strata(data, rule, prices)
        flaws, selected = strata.tally.flaws, strata.sums(strata.layout.given > 0)["N"]
        clear = flaws.whole
        if self.has_reference and rule.factor and not clear.all():  # along a threshold's score
            clear = flaws.clear(strata.segment, depth_of(data, rule.factor, "reference0"))
        for factor in filter(None, (rule.factor, "reference0")):
            # A deployment's log has its own gap, and would seem to drift along any other score.
            if flaws.whole.all():
                flaws, also = guard_rule(data, factor, rule.gives, selected, flaws)
                clear = clear & also
        return replace(strata, tally=strata.tally.with_flaws(flaws)), clear

    def _guard(self, data: TrialData, rule: FixedRule, strata: Strata) -> None:
        """Where the guards along a score have warned, these say nothing more."""
        flaws = strata.tally.flaws
        require_arms_in_groups(data, strata, self.assigns, flaws.whole)
        # The drift test already sets a threshold's two groups against each other.
        unwarned = flaws.whole & ~flaws.biased & (rule.threshold is None or self.has_reference)
        if unwarned.any():
            warn_of_uneven_arms(data, strata, self.assigns, len(self.rules), unwarned)

    def _strata(self, data: TrialData, rule: FixedRule, prices: Sequence[Prices]) -> Strata:
        arms, references, own = shape = strata_shape(len(data.arms), self.has_reference)
        size = arms * references * own
        if arms > MOST_ARMS or size * data.segments > MOST_STRATA:
            raise UpliftError(
                f"policy takes {MOST_ARMS} arms and {MOST_STRATA:,} cells at most, and here are "
                f"{arms} arms, with {size:,} cells in each of {data.segments:,} segments. "
                "List fewer arms in treated=, or use fewer segments."
            )

        def stratum(row: Row) -> Any:
            number = arms - 1 - rule.gives(row)
            for factor, count in (("reference0", references), ("arm", own)):
                number = number * count + row.arm(factor) if count > 1 else number
            return number

        amounts = [INCREMENTAL, *(each.profit for each in prices)]
        features = [name for amount in amounts for name in amount.features]
        features += ["raw_c"] * (data.design.adjusted and not self.assigns)
        needs = Needs(
            data.level is not None,
            tuple(dict.fromkeys(features)),
            prices[0].counts if prices else (),
        )
        along = None if rule.threshold is None else rule.name
        tally = data.unranked(lambda _: {}, needs, rule.name, (stratum, size), along=along)
        return Strata(tally, layout(shape))

    def _estimates(self, strata: Strata, prices: Sequence[Prices]) -> dict[str, Estimate]:
        """Each term but the ratios. They are per person in the segment, but `effect` and `lift`."""
        given, arms = strata.layout.given, strata.layout.arms
        outcome: Sequence[Amount] = [INCREMENTAL] * len(arms)
        found = {
            "share": summed(map(strata.share, arms)),
            "incremental": strata.earned(outcome, given),
        }
        # The comparisons are in profit if there are prices, and otherwise in outcome.
        aims, gain = outcome, found["incremental"]
        if prices:
            aims = [each.profit for each in prices]
            spent = strata.earned([each.total_cost for each in prices], given)
            found["total_cost"] = spent.only(strata.tally.has_both_arms)
            found["profit"] = gain = strata.earned(aims, given)
        found["vs_random"] = gain.minus(strata.at_random(aims))
        if self.has_reference:
            other = strata.earned(aims, strata.layout.reference)
            found["vs_reference"] = gain.minus(other).only(strata.reference_is_known())
        if not self.assigns:
            found["effect"] = gains.effect_in(strata.given[1])
            over_all = strata.over_everybody(aims[0])
            found["vs_everybody"] = replace(over_all, people=over_all.people | EVERYONE)
            if not strata.tally.design.effects:
                found["lift"] = gains.effect_in(strata.given[1], gains.Contrast(relative=True))
        return found

    def _terms(
        self, data: TrialData, strata: Strata, prices: Sequence[Prices], clear: Flags
    ) -> Iterator[tuple[str, Table]]:
        """Each term's columns, on the campaign's scale."""
        tally, first = strata.tally, self._estimates(strata, prices)

        def statistic(other: Tally) -> list[Estimate]:
            here = (
                first if other is tally else self._estimates(Strata(other, strata.layout), prices)
            )
            return [e.only(clear) if term == "vs_reference" else e for term, e in here.items()]

        measured, place = measure(data, tally, statistic, required=False), list(first).index
        values = {term: measured.estimates[place(term)].value + 0.0 for term in first}
        ratios = _RATIOS if prices else {}
        for term, (top, bottom) in ratios.items():
            values[term] = values[top] / null_unless(values[bottom] != 0, values[bottom]) + 0.0
        intervals = None if data.level is None else Intervals(data, measured)
        people = tally.total["N"] * scale_to(self.population, tally)
        for term in (term for term in _TERMS if term in values):
            table = {"estimate": values[term]}
            if intervals and term in ratios:
                table |= intervals.of_ratio(*map(place, ratios[term]))
            elif intervals:
                table |= intervals.of(place(term))
            yield term, table if term in _NOT_TOTALS else rescaled(table, people)
