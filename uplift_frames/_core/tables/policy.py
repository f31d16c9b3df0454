"""The table of `policy`: what a rule that was fixed beforehand earns, term by term."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table, null_unless
from uplift_frames._core.cuts import ROUNDING
from uplift_frames._core.data import Row, TrialData
from uplift_frames._core.estimands.money import INCREMENTAL, Amount, Prices, on_outcome
from uplift_frames._core.estimands.strata import Strata, layout, strata_shape, summed
from uplift_frames._core.guards.misc import warn_of_lost_errors, warn_of_no_variation
from uplift_frames._core.guards.strata import (
    require_arms_in_groups,
    warn_of_uneven_arms,
    warn_of_uneven_costs,
)
from uplift_frames._core.needs import Needs
from uplift_frames._core.result import typed
from uplift_frames._core.sums import MOST_ARMS
from uplift_frames._core.tables.columns import INTERVAL, rescaled
from uplift_frames._core.tables.profit import scale_to
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.covariance import Covariance, Measurement, covariance_of
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.intervals import (
    critical,
    fieller,
    has_few_events,
    log_wald,
    wald,
    with_newcombe,
)
from uplift_frames._core.variance.spend import (
    Part,
    is_sparse,
    is_spend,
    with_spend_lift,
    with_spend_limits,
)
from uplift_frames._errors import UpliftError

MOST_STRATA = 2_000_000

_TERMS = (
    *("share", "effect", "lift", "incremental", "total_cost", "profit"),
    *("roi", "cost_per_incremental", "vs_everybody", "vs_random", "vs_reference"),
)
_RATIOS = {"roi": ("profit", "total_cost"), "cost_per_incremental": ("total_cost", "incremental")}
_LINEAR_IN_SPEND = {"effect", "incremental", "total_cost", "profit", "vs_everybody", "vs_random"}
_NOT_TOTALS = ("share", "effect", "lift", *_RATIOS)


@dataclass(frozen=True)
class Rule:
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
        score, narrow = row[self.factor], float(np.float32(self.threshold))
        selected = score >= self.threshold
        # A float32 0.04 is a little under 0.04, and counts as equal, as its frame would have it.
        if narrow < self.threshold and narrow % 1 > 0:
            selected = selected | (score == narrow)
        return row.when(selected, 1, 0)


class _Clear(NamedTuple):
    """The segments in which these people lie clear of any gap in a threshold's ranking."""

    selected: Flags
    everyone: Flags
    reference: Flags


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
        """No ranking is read."""
        return Needs(False)

    def parts(self, data: TrialData) -> Iterator[Table]:
        prices = [
            replace(self.prices, cost=self.costs.get(arm, self.prices.cost))
            for arm in data.arms[1:]
            if self.prices
        ]
        warn_of_uneven_costs(data)
        for rule in self.rules:
            strata = self._strata(data, rule, prices)
            clear = self._guard(data, rule, strata)
            for term, columns in self._terms(data, strata, prices, clear):
                yield {"segment": strata.segment, "rule": rule.name, "term": term} | columns

    def _guard(self, data: TrialData, rule: Rule, strata: Strata) -> _Clear:
        """What the look along a threshold's score has warned of is not told again."""
        untold = np.ones(data.segments, dtype=bool)
        clear = _Clear(untold, untold, untold)
        if rule.threshold is not None:
            flaws = data.flaws(rule.name)
            selected = flaws.clear(strata.segment, strata.sums(strata.layout.given == 1)["N"])
            clear = _Clear(selected, flaws.whole, selected)
            if self.has_reference and not flaws.whole.all():
                deepest = flaws.clear(strata.segment, _depth_of_reference(data, rule))
                clear = clear._replace(reference=selected & deepest)
            untold = flaws.whole & ~flaws.drifts & self.has_reference
        require_arms_in_groups(data, strata, self.assigns, clear.everyone)
        if untold.any():
            warn_of_uneven_arms(data, strata, self.assigns, len(self.rules), untold)
        return clear

    def _strata(self, data: TrialData, rule: Rule, prices: Sequence[Prices]) -> Strata:
        arms, references, own = shape = strata_shape(len(data.arms), self.has_reference)
        size = arms * references * own
        if arms > MOST_ARMS or size * data.segments > MOST_STRATA:
            raise UpliftError(
                f"policy takes {MOST_ARMS} arms and {MOST_STRATA:,} cells at most, and here are "
                f"{arms} arms, with {size:,} cells in each of {data.segments:,} segments. "
                "List fewer arms in treated=, or use fewer segments."
            )

        def stratum(row: Row) -> Any:
            number = rule.gives(row)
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
            slices=not self.assigns,
        )
        tally = data.unranked(lambda _: {}, needs, rule.name, (stratum, size))
        return Strata(tally, layout(shape))

    def _estimates(
        self, strata: Strata, prices: Sequence[Prices], clear: _Clear
    ) -> dict[str, Estimate]:
        """Per person in the segment, but for `effect` and `lift`."""
        given, arms = strata.layout.given, strata.layout.arms
        outcome: Sequence[Amount] = [INCREMENTAL] * len(arms)
        found = {
            "share": summed(map(strata.share, arms)),
            "incremental": strata.earned(outcome, given),
        }
        aims, gain = outcome, found["incremental"]
        if prices:
            aims = [each.profit for each in prices]
            found["total_cost"] = strata.earned([each.total_cost for each in prices], given)
            found["profit"] = gain = strata.earned(aims, given)
        found["vs_random"] = gain.minus(strata.at_random(aims))
        if self.has_reference:
            other = strata.earned(aims, strata.layout.reference)
            found["vs_reference"] = gain.minus(other).only(strata.reference_is_known())
        if not self.assigns:
            found["effect"] = found["incremental"].divided_by(found["share"])
            found["vs_everybody"] = strata.over_everybody(aims[0])
        if not (self.assigns or strata.tally.design.effects):
            # Adjustment shifts both means by the selected's covariates, so m0 is taken as observed.
            base = strata.mean("raw_c" if strata.tally.design.adjusted else "Yc", "C", given == 1)
            lift = found["effect"].divided_by(base)
            found["lift"] = lift.only((base.value > 0) & (lift.value > -1 + ROUNDING))
        known = dict.fromkeys(found, clear.selected) | {"vs_reference": clear.reference}
        known |= dict.fromkeys(("vs_everybody", "vs_random"), clear.everyone)
        if not any(each.incurred for each in prices):
            known["total_cost"] = np.ones(len(strata.segment), dtype=bool)
        usable = strata.tally.has_both_arms
        return {t: e if t == "share" else e.only(usable & known[t]) for t, e in found.items()}

    def _terms(
        self, data: TrialData, strata: Strata, prices: Sequence[Prices], clear: _Clear
    ) -> Iterator[tuple[str, Table]]:
        def statistic(tally: Tally) -> list[Estimate]:
            return list(self._estimates(replace(strata, tally=tally), prices, clear).values())

        found = self._estimates(strata, prices, clear)
        tables: dict[str, Table] = {term: {"estimate": e.value + 0.0} for term, e in found.items()}
        for term, (top, bottom) in _RATIOS.items() if prices else ():
            divisor = null_unless(found[bottom].value != 0, found[bottom].value)
            tables[term] = {"estimate": found[top].value / divisor + 0.0}
        if data.level is not None:
            errors = covariance_of(data, Measurement(strata.tally, statistic, list(found.values())))
            multiplier = critical(data.level, errors.freedom)
            for term, table in tables.items():
                table |= _interval(term, found, errors, multiplier)
                warn_of_lost_errors(data, strata.segment, table["estimate"], table["std_error"])
            if not self.assigns:
                tables |= _for_few_buyers(data, strata, found, tables, multiplier)
        people = strata.tally.total["N"] * scale_to(self.population, strata.tally)
        for term in (term for term in _TERMS if term in tables):
            yield term, tables[term] if term in _NOT_TOTALS else rescaled(tables[term], people)


def _interval(
    term: str, found: Mapping[str, Estimate], errors: Covariance, multiplier: Floats
) -> Table:
    place = list(found).index
    if term in _RATIOS:
        top, bottom = (found[name].value for name in _RATIOS[term])
        pair = [place(name) for name in _RATIOS[term]]
        covariance = errors.matrix[np.ix_(pair, pair)]
        return fieller(top * np.sign(bottom), np.abs(bottom), covariance, multiplier)
    value, error = found[term].value + 0.0, errors.std_error(place(term))
    columns = wald(value, error, multiplier)
    return columns | log_wald(value, error, multiplier) if term == "lift" else columns


def _for_few_buyers(
    data: TrialData,
    strata: Strata,
    found: Mapping[str, Estimate],
    tables: Mapping[str, Table],
    multiplier: Floats,
) -> dict[str, Table]:
    """The bounds that `at_k` would give: Newcombe's for few responders, and those for spend."""
    (rest, rows), tally = strata.groups, strata.tally
    few, spend = has_few_events(rows.sums, rows.sums), is_spend(tally, strata.segment)
    sparse = is_sparse([rows])
    wald_error = null_unless(~few & ~sparse, tables["effect"]["std_error"])
    warn_of_no_variation(data, tally, strata.segment, wald_error, [rows.sums], tally.total)
    bounded = {"effect": with_newcombe(tables["effect"], few, multiplier, [rows])}
    terms = found.keys() & _LINEAR_IN_SPEND if spend.any() else {"effect"}
    for term in terms if sparse.any() else ():
        slopes, parts = found[term].influence().per_block(), []
        for group in (rest, rows):
            own = {name: each[group.end.block] for name, each in slopes.items()}
            parts.append(Part(group, on_outcome(own, tally.total)))
        bounded[term] = with_spend_limits(
            tables[term], found[term].value, multiplier, parts, sparse
        )
    if "lift" in found:
        bounded["lift"] = with_spend_lift(tables["lift"], found["lift"].value, multiplier, [rows])
    if "profit" in bounded:  # roi moves with the profit's bounds
        cost = np.where(spend & (found["total_cost"].value > 0), found["total_cost"].value, np.inf)
        bounded["roi"] = tables["roi"] | {
            end: tables["roi"][end] + (bounded["profit"][end] - tables["profit"][end]) / cost
            for end in ("conf_low", "conf_high")
        }
    return bounded


def _depth_of_reference(data: TrialData, rule: Rule) -> Floats:
    """The weight down to the lowest score that the reference selects."""
    assert rule.factor is not None
    score = rule.factor
    lowest = data.totals(
        lambda _: {}, lambda row: {"score": row.when(row["reference0"] == 1, row[score], np.inf)}
    )["low_score"]
    return data.totals(
        lambda row: {"depth": row.when(row[score] >= row.per_segment(lowest), row["w"], 0.0)}
    )["depth"]
