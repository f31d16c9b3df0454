"""What a rule that was fixed beforehand earns."""

import enum
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

import pandas as pd

from uplift_frames._api.decisions import money_columns, people, prices_of
from uplift_frames._api.method import method
from uplift_frames._api.rule import Rule, exact_threshold
from uplift_frames._core.tables.policy import FixedRule, Policy
from uplift_frames._errors import UpliftError, listed, nearest
from uplift_frames._request import arguments as valid
from uplift_frames._request.arms import by_arm, is_amount, label_key, study_of_arms
from uplift_frames._request.keywords import Name, NamedColumns, PolicyArguments
from uplift_frames._request.question import Question
from uplift_frames._request.slots import entries
from uplift_frames._request.study import Study, make_study
from uplift_frames._rules.forms import Allocation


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
    cost: float | Name | Mapping[Any, float | Name] = 0,
    incurred: Name | None = None,
    population: float | None = None,
    **study: Unpack[PolicyArguments],
) -> Question:
    """What a fixed rule earns, and its gain over everybody, over random and over another rule.

    Give at most one of `rule`, `threshold` and `assign`; with none, the rule is to treat everybody.
    It must not have been chosen on these rows. `within` and `fold` are refused.

    Args:
        rule: A `Rule` or a yes/no column, or a list or dict of them. A `Rule` of arms acts as
            `assign`. Rows for which a `Rule` has no answer are missing values.
        threshold: The rule `score >= threshold` for each model: a number, or a dict from model to
            number. None or NaN selects nobody, with a warning.
        assign: A column with the label of the arm that each person is to get, where the control's
            means no treatment. `cost` then maps each treated arm, and `propensity` every arm.
        reference: The rule to beat: a `Rule` or a yes/no column, or with `assign` one of arms.
        value: The worth of one unit of outcome: a number, or a column.
        cost: The cost of treating a person, known beforehand in both arms: a number, or a column.
        incurred: A column of money spent because of what happened, as recorded in both arms.
        population: The size of the campaign, as in `profit`.

    Returns:
        `rule, term, estimate, std_error, conf_low, conf_high`. The terms are `share`; `effect` and
        `lift` among the selected; `incremental`, from applying the rule to everyone in the frame;
        with `value`, `total_cost`, `profit`, `roi` and `cost_per_incremental`; and the gains
        `vs_everybody`, `vs_random` and `vs_reference`, in profit if there is a `value` and
        otherwise in outcome. `assign` has no `effect`, `lift` or `vs_everybody`.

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
    assigns = _gives_arms(rule, assign, reference)
    free = is_amount(cost) and valid.amount("cost", cost) == 0
    if value is None and (incurred is not None or not free):
        raise UpliftError("cost= and incurred= need value=, the worth of one unit of outcome.")

    columns: dict[str, Any] = {"rule": rule, "assign": assign, "reference": reference}
    columns |= {} if ranks else {"score": None}
    if assigns:
        mapped, cost = {} if free else by_arm("cost", cost, "{'e-mail': 0.1}"), 0
    columns |= money_columns(value, cost, incurred)
    checked, costs = (
        _study_of_arms(study, mapped, columns) if assigns else (make_study(study, **columns), {})
    )
    checked.refuse("policy", "a fixed rule ranks nobody", "within", "fold")
    prices = None if value is None else prices_of("policy with value=", checked, value, cost)
    rules = _thresholds(threshold, checked) if ranks else fixed_rules(checked)
    compares = reference is not None
    return Question(checked, Policy(rules, assigns, compares, prices, costs, people(population)))


def fixed_rules(study: Study) -> list[FixedRule]:
    """Those that `rule=` or `assign=` gave. With neither, the rule is to treat everybody."""
    slots = study.role("rule", "assign")
    return [FixedRule(str(slot.name), slot.key) for slot in slots] or [FixedRule("everybody")]


def _gives_arms(rule: object, assign: object, reference: object) -> bool:
    """Whether the rules name an arm for each person. All in one call are of the same kind."""

    def of_arms(each: object) -> bool:
        return isinstance(each, Rule) and isinstance(each._form, Allocation)

    kinds = {of_arms(each) for _, each in entries("rule", rule)} or {assign is not None}
    kinds |= {of_arms(each) for each in (assign, reference) if isinstance(each, Rule)}
    if len(kinds) > 1:
        raise UpliftError(
            "A rule that gives arms is set only against another that does: a Rule of arms, or a "
            "column of arms as assign= or reference=. Pass a rule that says yes or no as rule=, "
            "in a call of its own."
        )
    return kinds.pop()


def _study_of_arms(
    arguments: Mapping[str, Any], costs: Mapping[object, object], columns: Mapping[str, Any]
) -> tuple[Study, dict[str, float | str]]:
    study, amounts = study_of_arms(arguments, costs, {}, columns, positive=False)
    study.require_arms("A rule of arms")
    treated = set(map(label_key, study.treated))
    for arm in (arm for arm in costs if treated and label_key(arm) not in treated):
        raise UpliftError(f"The arm {arm!r} has a cost but is not in treated=.")
    controls = [slot.rule.control for slot in study.slots if isinstance(slot.rule, Allocation)]
    control = controls[0] if controls and study.control is None else study.control
    return replace(study, priced=tuple(costs), control=control), amounts


def _thresholds(threshold: object, study: Study) -> list[FixedRule]:
    slots = study.role("score")
    names = [slot.name for slot in slots]
    given = threshold if isinstance(threshold, Mapping) else dict.fromkeys(names, threshold)
    given = {str(name): value for name, value in given.items()}
    for name in (name for name in given if name not in study.models):
        raise UpliftError(
            f"threshold= names {name!r}, which is not among the models in score=: "
            f"{listed([repr(model) for model in study.models])}.{nearest(name, study.models)}"
        )
    for name in (name for name in study.models if name not in given):
        raise UpliftError(f"threshold= lacks the model {name!r}; add it, or take it from score=.")
    return [FixedRule(str(slot.name), slot.key, _score(given[str(slot.name)])) for slot in slots]


def _score(value: object) -> float:
    """Exactly as given, since it may be a row's own score. Missing is NaN."""
    if value is None or value is pd.NA:
        return math.nan
    if isinstance(value, bool) or not is_amount(value):
        raise UpliftError(
            f"threshold must be a number, or a dict from model to number, not a "
            f"{type(value).__name__}. From cutoff's table, take best['threshold'].item(). Pass a "
            "Rule as rule=."
        )
    return exact_threshold(value)
