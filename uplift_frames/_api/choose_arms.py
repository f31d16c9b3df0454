"""`choose` with several treatments: from a trial to a rule that gives each person an arm."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from uplift_frames._api.allocate import study_and_menu
from uplift_frames._api.decisions import require_level, worth
from uplift_frames._api.rule import Rule
from uplift_frames._core.tables.price import BestPrice
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.arms import is_amount, label_key
from uplift_frames._request.question import Question
from uplift_frames._rules.forms import Allocation, Arm, Record
from uplift_frames._run.executor import Answer


def price_question(
    *,
    value: object,
    cost: Mapping[Any, Any],
    incurred: object,
    budget: object,
    population: float | None,
    points: object,
    **study: Any,
) -> Question:
    """What `choose` asks of a frame when `cost` maps arms."""
    if incurred is not None:
        raise UpliftError(
            "With several arms, choose ranks by costs that are known beforehand, so it takes no "
            "incurred=. Put each arm's expected cost in cost=."
        )
    if not is_amount(value):
        raise UpliftError(
            "With several arms, value= is one number. If outcomes differ in worth, pass the money "
            "as the outcome, with scores that predict it, and value=1."
        )
    checked, menu = study_and_menu("choose with several arms", study, cost, population)
    require_level(checked)
    if checked.has("by"):
        raise UpliftError(
            "With several arms, one price serves everyone, so choose takes no by=. Leave it out, "
            "or call choose on each segment's rows."
        )
    points = valid.count("points", points, valid.MOST_JOINT_POINTS, " in choose")
    budget = None if budget is None else valid.amount("budget", budget)
    return Question(checked, BestPrice(menu, worth(value), budget, points))


def rule_of_arms(question: Question, answer: Answer) -> Rule:
    """From the answer to a `price_question` whose scores and costs are named columns."""
    study, asked, (table,) = question.study, question.result, answer.parts
    assert isinstance(asked, BestPrice)
    assert study.level is not None
    row = {name: values[0] for name, values in table.items()}
    price = row["threshold"] if row["share"] > 0 else math.inf
    columns = {slot.key: slot.source for slot in study.role("cost")}
    arms = []
    for slot in study.role("score"):
        cost = asked.menu.prices[label_key(slot.arm)]
        arms.append(Arm(slot.arm, slot.source, columns[cost] if isinstance(cost, str) else cost))
    record = Record(
        value=asked.value,
        cost=None,
        budget=asked.budget,
        population=asked.menu.population,
        level=study.level,
        people=row["people"],
        share=row["share"],
        profit=row["estimate"],
        profit_low=row["conf_low"],
        profit_high=row["conf_high"],
        luck=row["naive"] - row["estimate"],
        pays=row["pays"],
        segments=[{name: row[name] for name in asked.columns} | {"threshold": price}],
    )
    return Rule._chosen(Allocation(arms, _like(arms, answer.control), price), record)


def _like(arms: Sequence[Arm], control: Hashable) -> Hashable:
    """A column of 0, 1 and 2 may be stored as floats, which must not turn the labels into text."""
    are_integers = all(type(arm.label) is int for arm in arms)
    is_whole = isinstance(control, float) and control.is_integer()
    return int(control) if are_integers and is_whole else control  # type: ignore[call-overload]
