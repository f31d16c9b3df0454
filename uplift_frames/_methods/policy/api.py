"""`policy`: off-policy evaluation of a rule fixed beforehand."""

from __future__ import annotations

import enum
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from uplift_frames._core.arrays import Flags, Table, null_unless
from uplift_frames._core.estimate import Estimate
from uplift_frames._core.means import Contrast
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError, listed, nearest
from uplift_frames._inference.intervals import Intervals, interval
from uplift_frames._inference.measure import measure
from uplift_frames._methods.money import (
    INCREMENTAL,
    Amount,
    Prices,
    money_columns,
    people,
    prices_of,
    scale_to,
)
from uplift_frames._methods.policy.best_arm import over_best_arm
from uplift_frames._methods.policy.checks import RuleChecks
from uplift_frames._methods.policy.overlap import require_arms_in_groups
from uplift_frames._methods.policy.recorded import costs_to_use, explaining_absence
from uplift_frames._methods.policy.small_groups import widened, widened_ratio, worst_cases
from uplift_frames._methods.policy.strata import FixedRule, Strata, layout, strata_shape, summed
from uplift_frames._methods.policy.views import views_of
from uplift_frames._ranking.rank import unranked
from uplift_frames._rule import Rule, exact_threshold
from uplift_frames._rules.forms import Allocation
from uplift_frames._run.method import method
from uplift_frames._run.metric import INTERVAL, Question, rescaled, typed
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import by_arm, is_amount, label_key, of_listed_arms, study_of_arms
from uplift_frames._study.columns import entries
from uplift_frames._study.keywords import Name, NamedColumns, PolicyArguments
from uplift_frames._study.study import Study, make_study
from uplift_frames._trial.direction import as_reduction
from uplift_frames._trial.trial import CheckOptions, Needs, Row, Trial

MOST_STRATA = 2_000_000
_TERMS = (
    *("share", "effect", "lift", "incremental", "total_cost", "profit"),
    *("roi", "cost_per_incremental", "vs_everybody", "vs_best_arm", "vs_random", "vs_reference"),
)
_RATIOS = {"roi": ("profit", "total_cost"), "cost_per_incremental": ("total_cost", "incremental")}
_NO_THRESHOLD = (
    "A threshold of None or NaN selects nobody. With fold= or within=, cutoff gives no threshold "
    "even where it treats many. To confirm a choice, take a Rule from choose and pass it as rule=."
)


class _Absent(enum.Enum):
    """None is a threshold too: the one that selects nobody."""

    ABSENT = enum.auto()

    def __repr__(self) -> str:
        return "<not given>"


@method
def policy(
    rule: Rule | NamedColumns | None = None,
    *,
    threshold: float | Mapping[Any, float | None] | _Absent | None = _Absent.ABSENT,
    assign: Name | None = None,
    reference: Rule | Name | None = None,
    value: float | Name | None = None,
    cost: float | Name | Mapping[Any, float | Name] | None = None,
    incurred: Name | None = None,
    population: float | None = None,
    **study: Unpack[PolicyArguments],
) -> Question:
    """Policy evaluation: what a fixed rule earns, against everybody, random and another rule.

    Give at most one of `rule`, `threshold` and `assign`; with none, the rule is to treat everybody.
    The rows must be a test set, on which the rule was not chosen. `within` and `fold` are refused.

    Args:
        rule: A `Rule` or a yes/no column, or a list or dict of them. A `Rule` of arms acts as
            `assign`. Rows for which a `Rule` has no answer are missing values.
        threshold: The rule `score >= threshold` (`<=` with `lower_is_better`) for each model: a
            number, or a dict from model to number. None or NaN selects nobody, with a warning.
        assign: A column with the label of the arm that each person is to get, where the control's
            means no treatment. `cost` then maps each treated arm, and `propensity` every arm.
        reference: The rule to beat: a `Rule` or a yes/no column, or with `assign` one of arms.
        value: The worth of one unit of outcome: a number, or a column.
        cost: The cost of treating a person, known beforehand in both arms: a number, or a column.
            If neither it nor `incurred` is given, they are those that the `Rule` was chosen with.
        incurred: A column of money spent because of what happened, as recorded in both arms.
        population: The size of the campaign, as in `profit`.

    Returns:
        `rule, term, std_error, estimate, conf_low, conf_high`. The terms are `share`; `effect` and
        `lift` among the selected; `incremental`, from applying the rule to everyone in the frame;
        with `value`, `total_cost`, `profit`, `roi` and `cost_per_incremental`; and the gains
        `vs_everybody`, `vs_random` and `vs_reference`, in profit if there is a `value` and
        otherwise in outcome. A rule of arms has no `effect` or `lift`, and in place of
        `vs_everybody` has `vs_best_arm`, its gain over the best single arm for everybody.

    Examples:
        >>> fresh = uplift_frames.datasets.make_campaign(seed=1)
        >>> table = fresh.uplift.policy(threshold=0.04, value=40, cost=1.5)
        >>> table.filter(term="vs_everybody")["conf_low"].item() > 0
        True
    """
    ranks = threshold is not _Absent.ABSENT
    if (rule is not None) + ranks + (assign is not None) > 1:
        raise UpliftError("rule=, threshold= and assign= each give the rule; pass one of them.")
    if rule is not None and isinstance(rule, list | tuple | Mapping) and not rule:
        raise UpliftError("rule is empty; give at least one column.")
    columns = {"rule": rule, "assign": assign, "reference": reference}
    checked, metric = study_and_policy(
        "policy", study, columns, value, cost, incurred, threshold, population
    )
    return Question(checked, metric, checks=CheckOptions(by_group=True))


def study_and_policy(
    caller: str,
    study: Mapping[str, Any],
    columns: Mapping[str, Any],
    value: object,
    cost: Any,
    incurred: Any,
    threshold: object = _Absent.ABSENT,
    population: object = None,
) -> tuple[Study, Policy]:
    """For a method that evaluates fixed rules. `columns` holds them, and its other columns."""
    rule, assign, reference = map(columns.get, ("rule", "assign", "reference"))
    assigns = _gives_arms(rule, assign, reference)
    recorded = ("cost", "incurred") if cost is None and incurred is None else ()
    cost, incurred = costs_to_use([rule, assign, reference], value, cost, incurred, study)
    free = is_amount(cost) and valid.amount("cost", cost) == 0
    if value is None and (incurred is not None or not free):
        raise UpliftError("cost= and incurred= need value=, the worth of one unit of outcome.")

    ranks = threshold is not _Absent.ABSENT
    columns = {**columns, **({} if ranks else {"score": None})}
    if assigns:
        cost = of_listed_arms("cost", cost, study.get("arms"))
        mapped, cost = {} if free else by_arm("cost", cost, "{'e-mail': 0.1}"), 0
    columns |= money_columns(value, cost, incurred)
    checked, costs = (
        _study_of_arms(study, mapped, columns) if assigns else (make_study(study, **columns), {})
    )
    checked = explaining_absence(checked, *recorded)
    checked.refuse(caller, "a fixed rule ranks nobody", "within", "fold")
    prices = None if value is None else prices_of(f"{caller} with value=", checked, value, cost)
    rules = _thresholds(threshold, checked) if ranks else fixed_rules(checked)
    compares = reference is not None
    metric = Policy(rules, assigns, compares, prices, costs, people(population))
    return checked, metric


def fixed_rules(study: Study) -> list[FixedRule]:
    """The rules from `rule=` or `assign=`; by default, treat everybody."""
    inputs = study.role("rule", "assign")
    return [FixedRule(str(each.name), each.key) for each in inputs] or [FixedRule("everybody")]


def _gives_arms(rule: object, assign: object, reference: object) -> bool:
    """Whether the rules name an arm for each person. All in one call are of the same kind."""

    def of_arms(each: object) -> bool:
        return isinstance(each, Rule) and isinstance(each._form, Allocation)

    kinds = {of_arms(each) for _, each in entries("rule", rule)} or {assign is not None}
    kinds |= {of_arms(each) for each in (assign, reference) if isinstance(each, Rule)}
    if len(kinds) > 1:
        raise UpliftError(
            "A rule that assigns arms can be compared only with another that does: a Rule of arms, "
            "or a column of arms as assign= or reference=. Pass a rule that says yes or no as "
            "rule=, in a call of its own."
        )
    return kinds.pop()


def _study_of_arms(
    arguments: Mapping[str, Any], costs: Mapping[object, object], columns: Mapping[str, Any]
) -> tuple[Study, dict[str, float | str]]:
    study, amounts = study_of_arms(arguments, costs, {}, columns)
    study.require_arms("A rule of arms")
    treated = set(map(label_key, study.treated))
    if unused := [arm for arm in costs if treated and label_key(arm) not in treated]:
        raise UpliftError(f"The arm {unused[0]!r} has a cost but is not in treated=.")
    controls = [
        column.rule.control for column in study.inputs if isinstance(column.rule, Allocation)
    ]
    control = controls[0] if controls and study.control is None else study.control
    return replace(study, named_arms=tuple(costs), control=control), amounts


def _thresholds(threshold: object, study: Study) -> list[FixedRule]:
    inputs = study.role("score")
    names, sign = [column.name for column in inputs], -1.0 if study.lower_is_better else 1.0
    given = threshold if isinstance(threshold, Mapping) else dict.fromkeys(names, threshold)
    given = {str(name): value for name, value in given.items()}
    if (name := next((each for each in given if each not in study.models), None)) is not None:
        raise UpliftError(
            f"threshold= names {name!r}, which is not among the models in score=: "
            f"{listed([repr(model) for model in study.models])}.{nearest(name, study.models)}"
        )
    if (name := next((each for each in study.models if each not in given), None)) is not None:
        raise UpliftError(f"threshold= lacks the model {name!r}; add it, or take it from score=.")
    return [
        FixedRule(str(column.name), column.key, sign * _score(given[str(column.name)]))
        for column in inputs
    ]


def _score(value: object) -> float:
    """Keep a threshold exact, since it may be a row's own score. Missing is NaN."""
    if value is None or value is pd.NA:
        return math.nan
    if isinstance(value, bool) or not is_amount(value):
        raise UpliftError(
            f"threshold must be a number, or a dict from model to number, not a "
            f"{type(value).__name__}. From cutoff's table, take best['threshold'].item(). Pass a "
            "Rule as rule=."
        )
    return exact_threshold(value)


_NOT_TOTALS = ("share", "effect", "lift", *_RATIOS)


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
        return Needs(False)

    def parts(self, trial: Trial) -> Iterator[Table]:
        prices = self.prices_by_arm(trial)
        views = views_of(trial)
        for rule in self.rules:
            if rule.threshold is not None and np.isnan(rule.threshold):
                trial.warnings.note(_NO_THRESHOLD)
            strata = self._strata(trial, rule, prices)
            checks = RuleChecks(trial, rule, strata, views, assigns=self.assigns)
            strata, clear = checks.run()
            require_arms_in_groups(trial, strata, self.assigns, checks.has_overlap)
            for term, columns in self._terms(trial, rule, strata, prices, clear):
                yield {"segment": strata.segment, "rule": rule.name, "term": term} | columns

    def prices_by_arm(self, trial: Trial) -> list[Prices]:
        """One for each treated arm; none without a `value`."""
        return [
            replace(self.prices, cost=self.costs.get(arm, self.prices.cost))
            for arm in trial.arms[1:]
            if self.prices
        ]

    def checks_of(self, trial: Trial, rule: FixedRule, prices: Sequence[Prices]) -> RuleChecks:
        strata = self._strata(trial, rule, prices)
        return RuleChecks(trial, rule, strata, views_of(trial), assigns=self.assigns)

    def _strata(self, trial: Trial, rule: FixedRule, prices: Sequence[Prices]) -> Strata:
        arms, references, own = shape = strata_shape(len(trial.arms), self.has_reference)
        size = arms * references * own
        if size * trial.segments > MOST_STRATA:
            raise UpliftError(
                f"policy takes {MOST_STRATA:,} cells at most, and here are "
                f"{arms} arms, with {size:,} cells in each of {trial.segments:,} segments. "
                "List fewer arms in treated=, or use fewer segments."
            )

        def stratum(row: Row) -> Any:
            number = arms - 1 - rule.gives(row)
            for factor, count in (("reference0", references), ("arm", own)):
                number = number * count + row.arm(factor) if count > 1 else number
            return number

        amounts = [INCREMENTAL, *(each.profit for each in prices)]
        features = [name for amount in amounts for name in amount.features]
        if trial.design.adjusted and not self.assigns:
            features.append("raw_c")
        needs = Needs(
            trial.level is not None,
            tuple(dict.fromkeys(features)),
            prices[0].counts if prices else (),
        )
        return Strata(unranked(trial, needs, rule.name, (stratum, size)), layout(shape))

    def _estimates(
        self, strata: Strata, prices: Sequence[Prices], mirrored: bool
    ) -> dict[str, Estimate]:
        """All terms but ratios; per person in the segment, except `effect` and `lift`."""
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
        to_everybody = strata.to_everybody(aims)
        found["vs_random"] = gain - strata.at_random(to_everybody)
        if self.assigns:
            found |= {f"vs_arm{a}": gain - each for a, each in zip(arms, to_everybody, strict=True)}
        if self.has_reference:
            other = strata.earned(aims, strata.layout.reference)
            found["vs_reference"] = (gain - other).only(strata.reference_is_known())
        if not self.assigns:
            found["effect"] = strata.given[1].effect()
            found["vs_everybody"] = strata.over_everybody(aims[0])
            if not (strata.tally.design.effects or mirrored):
                found["lift"] = strata.given[1].effect(Contrast(relative=True))
        return found

    def _terms(
        self, trial: Trial, rule: FixedRule, strata: Strata, prices: Sequence[Prices], clear: Flags
    ) -> Iterator[tuple[str, Table]]:
        """Each term's columns, on the campaign's scale."""
        tally, mirrored = strata.tally, trial.study.mirrors_outcome
        first = self._estimates(strata, prices, mirrored)

        def statistic(other: Tally) -> list[Estimate]:
            here = (
                first
                if other is tally
                else self._estimates(Strata(other, strata.layout), prices, mirrored)
            )
            return [e.only(clear) if term == "vs_reference" else e for term, e in here.items()]

        measured, place = measure(trial, tally, statistic, required=False), list(first).index
        values = {term: measured.estimates[place(term)].value + 0.0 for term in first}
        ratios = _RATIOS if prices else {}
        for term, (top, bottom) in ratios.items():
            values[term] = values[top] / null_unless(values[bottom] != 0, values[bottom]) + 0.0
        intervals = None if trial.level is None else Intervals(trial, measured)
        people = tally.total["N"] * scale_to(self.population, tally)
        slack = worst_cases(trial, strata, prices) if intervals else {}
        has_reduction = mirrored and not (self.assigns or trial.design.effects)
        for term in _TERMS:
            if term == "lift" and has_reduction:
                yield term, self._relative_reduction(trial, rule, strata)
            if term == "vs_best_arm" and self.assigns:
                places = [place(f"vs_arm{arm}") for arm in strata.layout.arms]
                table = over_best_arm(trial, strata, measured, places, intervals)
            elif term in values:
                table = {"estimate": values[term]}
            else:
                continue
            if intervals and term in ratios:
                top, bottom = ratios[term]
                table |= intervals.of_ratio(place(top), place(bottom))
                if slack:
                    table = widened_ratio(table, values[bottom], slack[top], slack[bottom])
            elif intervals:
                table |= intervals.of(place(term)) if term in values else {}
                table = widened(table, slack[term]) if term in slack else table
            yield term, table if term in _NOT_TOTALS else rescaled(table, people)

    def _relative_reduction(self, trial: Trial, rule: FixedRule, strata: Strata) -> Table:
        """`lift` with `lower_is_better`, which divides by the control group's mean as observed."""
        assert trial.unmirrored is not None
        observed, relative = trial.unmirrored(), Contrast(relative=True)
        tally = self._strata(observed, rule, ()).tally.with_diagnostics(strata.tally.diagnostics)

        def statistic(other: Tally) -> list[Estimate]:
            return [Strata(other, strata.layout).given[1].effect(relative)]

        return as_reduction(interval(observed, measure(observed, tally, statistic, required=False)))
