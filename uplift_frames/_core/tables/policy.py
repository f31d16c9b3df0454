"""The table of `policy`: what a rule that was fixed beforehand earns, term by term."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Floats, Table, null_unless
from uplift_frames._core.estimands.money import INCREMENTAL, Amount, Prices
from uplift_frames._core.estimands.rules import Cells, cell_shape, layout, only_where, summed
from uplift_frames._core.evidence import Evidence, Needs, Row
from uplift_frames._core.guards import warn_of_lost_errors
from uplift_frames._core.money_guards import (
    require_arms_in_groups,
    warn_of_uneven_arms,
    warn_of_uneven_costs,
)
from uplift_frames._core.result import typed
from uplift_frames._core.sums import MOST_ARMS
from uplift_frames._core.tables.columns import INTERVAL, rescaled
from uplift_frames._core.tables.profit import scale_to
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.intervals import (
    critical,
    fieller,
    has_few_events,
    log_wald,
    newcombe,
    wald,
)
from uplift_frames._core.variance.spread import Measurement, Spread, spread
from uplift_frames._errors import UpliftError

MOST_CELLS = 2_000_000

_TERMS = (
    *("share", "effect", "lift", "incremental", "total_cost", "profit"),
    *("roi", "cost_per_incremental", "vs_everybody", "vs_random", "vs_reference"),
)
_RATIOS = {"roi": ("profit", "total_cost"), "cost_per_incremental": ("total_cost", "incremental")}
_NOT_TOTALS = ("share", "effect", "lift", *_RATIOS)


@dataclass(frozen=True)
class Rule:
    name: str
    factor: str | None = None
    """Holds the arm that each row is given, or its score. None treats everybody."""
    threshold: float | None = None
    """On the score. NaN selects nobody."""

    def gives(self, row: Row, arm: int) -> Any:
        if self.factor is None:
            return row["t"] >= 0
        if self.threshold is None:
            return row[self.factor] == arm
        return row["t"] < 0 if np.isnan(self.threshold) else row[self.factor] >= self.threshold


@dataclass(frozen=True)
class Policy:
    rules: Sequence[Rule]
    assigns: bool
    """The rule names an arm for each person, where otherwise it says yes or no."""
    has_reference: bool
    prices: Prices | None
    costs: Mapping[str, float | str]
    """By arm, in place of the cost in `prices`."""
    population: float | None

    columns = typed("rule term", str) | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        """Of a ranking, which only the guards of a threshold read."""
        return Needs(False)

    def parts(self, evidence: Evidence) -> Iterator[Table]:
        prices = [
            replace(self.prices, cost=self.costs.get(arm, self.prices.cost))
            for arm in evidence.arms[1:]
            if self.prices
        ]
        warn_of_uneven_costs(evidence)
        for rule in self.rules:
            cells = self._cells(evidence, rule, prices)
            require_arms_in_groups(evidence, cells, self.assigns)
            if rule.threshold is None or self.has_reference:
                warn_of_uneven_arms(evidence, cells, self.assigns, len(self.rules))
            for term, columns in self._terms(evidence, cells, prices):
                yield {"segment": cells.segment, "rule": rule.name, "term": term} | columns

    def _cells(self, evidence: Evidence, rule: Rule, prices: Sequence[Prices]) -> Cells:
        arms, references, own = shape = cell_shape(len(evidence.arms), self.has_reference)
        size = arms * references * own
        if arms > MOST_ARMS or size * evidence.segments > MOST_CELLS:
            raise UpliftError(
                f"policy takes {MOST_ARMS} arms and {MOST_CELLS:,} cells at most, and here are "
                f"{arms} arms, with {size:,} cells in each of {evidence.segments:,} segments. "
                "List fewer arms in treated=, or use fewer segments."
            )

        def cell(row: Row) -> Any:
            steps = []
            for arm in range(1, arms):
                steps.append(row.when(rule.gives(row, arm), arm * references * own, 0))
                if references > 1:
                    steps.append(row.when(row["reference0"] == arm, arm * own, 0))
                if own > 1:
                    steps.append(row.when(row["arm"] == arm, arm, 0))
            return sum(steps[1:], steps[0])

        amounts = [INCREMENTAL, *(each.profit for each in prices)]
        features = [name for amount in amounts for name in amount.features]
        features += ["raw_c"] * (evidence.design.adjusted and not self.assigns)
        needs = Needs(evidence.level is not None, tuple(dict.fromkeys(features)))
        tally = evidence.unranked(lambda _: {}, needs, rule.name, (cell, size))
        return Cells(tally, layout(shape))

    def _estimates(self, cells: Cells, prices: Sequence[Prices]) -> dict[str, Estimate]:
        """Per person in the segment, but for `effect` and `lift`."""
        given, arms = cells.layout.given, cells.layout.arms
        outcome: Sequence[Amount] = [INCREMENTAL] * len(arms)
        found = {
            "share": summed(map(cells.share, arms)),
            "incremental": cells.earned(outcome, given),
        }
        aims, gain = outcome, found["incremental"]
        if prices:
            aims = [each.profit for each in prices]
            found["total_cost"] = cells.earned([each.total_cost for each in prices], given)
            found["profit"] = gain = cells.earned(aims, given)
        found["vs_random"] = gain.minus(cells.at_random(aims))
        if self.has_reference:
            other = cells.earned(aims, cells.layout.reference)
            found["vs_reference"] = only_where(cells.reference_is_known(), gain.minus(other))
        if not self.assigns:
            found["effect"] = found["incremental"].divided_by(found["share"])
            found["vs_everybody"] = cells.over_everybody(aims[0])
        if not (self.assigns or cells.tally.design.effects):
            # Adjustment shifts both means by the selected's covariates, so m0 is taken as observed.
            base = cells.mean("raw_c" if cells.tally.design.adjusted else "Yc", "C", given == 1)
            lift = found["effect"].divided_by(base)
            found["lift"] = only_where((base.value > 0) & (lift.value > -1), lift)
        usable = cells.tally.has_both_arms
        return {t: e if t == "share" else only_where(usable, e) for t, e in found.items()}

    def _terms(
        self, evidence: Evidence, cells: Cells, prices: Sequence[Prices]
    ) -> Iterator[tuple[str, Table]]:
        def statistic(tally: Tally) -> list[Estimate]:
            return list(self._estimates(replace(cells, tally=tally), prices).values())

        found = self._estimates(cells, prices)
        tables: dict[str, Table] = {term: {"estimate": e.value + 0.0} for term, e in found.items()}
        for term, (top, bottom) in _RATIOS.items() if prices else ():
            divisor = null_unless(found[bottom].value != 0, found[bottom].value)
            tables[term] = {"estimate": found[top].value / divisor + 0.0}
        if evidence.level is not None:
            errors = spread(evidence, Measurement(cells.tally, statistic, list(found.values())))
            multiplier = critical(evidence.level, errors.freedom)
            for term, table in tables.items():
                table |= _interval(term, found, errors, multiplier)
                warn_of_lost_errors(evidence, cells.segment, table["estimate"], table["std_error"])
            if "effect" in tables:
                tables["effect"] |= _for_few_events(cells, tables["effect"], multiplier)
        people = cells.tally.total["N"] * scale_to(self.population, cells.tally)
        for term in (term for term in _TERMS if term in tables):
            yield term, tables[term] if term in _NOT_TOTALS else rescaled(tables[term], people)


def _interval(
    term: str, found: Mapping[str, Estimate], errors: Spread, multiplier: Floats
) -> Table:
    place = list(found).index
    if term in _RATIOS:
        top, bottom = (found[name].value for name in _RATIOS[term])
        pair = [place(name) for name in _RATIOS[term]]
        covariance = errors.covariance[np.ix_(pair, pair)]
        return fieller(top * np.sign(bottom), np.abs(bottom), covariance, multiplier)
    value, error = found[term].value + 0.0, errors.std_error(place(term))
    columns = wald(value, error, multiplier)
    return columns | log_wald(value, error, multiplier) if term == "lift" else columns


def _for_few_events(cells: Cells, columns: Table, multiplier: Floats) -> Table:
    sums = cells.sums(cells.layout.given == 1)
    few = has_few_events(sums, sums) & np.isfinite(columns["std_error"])
    bounds = zip(("conf_low", "conf_high"), newcombe(sums, sums, multiplier), strict=True)
    return {name: np.where(few, bound, columns[name]) for name, bound in bounds}
