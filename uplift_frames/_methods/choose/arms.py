"""`choose` with several treatments: from a trial to a rule that gives each person an arm."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from uplift_frames._errors import UpliftError
from uplift_frames._methods.allocate.api import study_and_menu
from uplift_frames._methods.choose.cutoff import NEEDS_LEVEL
from uplift_frames._methods.choose.prices import BestPrice
from uplift_frames._methods.money import worth
from uplift_frames._rule import Rule
from uplift_frames._rules.forms import Allocation, Arm, Record
from uplift_frames._run.execute import Answer
from uplift_frames._run.metric import Question
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import is_amount, label_key


def price_question(
    *,
    value: object,
    cost: Mapping[Any, Any],
    incurred: object,
    budget: object,
    population: float | None,
    points: object,
    rank_by: object = "score",
    **study: Any,
) -> Question:
    """What `choose` asks of a frame with several arms."""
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
    valid.choice("rank_by", rank_by, "score", "profit")
    if isinstance(scores := study.get("score"), Mapping):
        # The draws and the ties follow the arms' order, which must not be that of the listing.
        study["score"] = {arm: scores[arm] for arm in sorted(scores, key=label_key)}
    checked, menu = study_and_menu("choose with several arms", study, cost, population)
    checked.require_level(NEEDS_LEVEL)
    if checked.has("by"):
        raise UpliftError(
            "With several arms, one threshold applies to everyone, so choose takes no by=. Leave "
            "it out, "
            "or call choose on each segment's rows."
        )
    points = valid.count("points", points, valid.MOST_JOINT_POINTS, " in choose")
    budget = None if budget is None else valid.amount("budget", budget)
    return Question(checked, BestPrice(menu, worth(value), budget, points))


def rule_of_arms(question: Question, answer: Answer) -> Rule:
    """Build the rule from the answer to a `price_question` on named columns."""
    study, asked, (table,) = question.study, question.metric, answer.parts
    assert isinstance(asked, BestPrice)
    assert study.level is not None
    row = {name: values[0] for name, values in table.items()}
    price = row["threshold"] if row["share"] > 0 else math.inf
    columns = {column.key: column.source for column in study.role("cost")}
    arms = []
    for column in study.role("score"):
        cost = asked.menu.prices[label_key(column.arm)]
        arms.append(
            Arm(column.arm, column.source, columns[cost] if isinstance(cost, str) else cost)
        )
    ranges = [*row["score_range"].values()]
    if study.lower_is_better:  # they were found on the mirror image
        ranges = [(0.0 - highest, 0.0 - lowest) for lowest, highest in ranges]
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
        optimism=row["naive"] - row["estimate"],
        pays=row["pays"],
        baseline=row["baseline"],
        gain=row["gain"],
        gain_low=row["gain_low"],
        gain_high=row["gain_high"],
        trial_totals=row["trial_totals"],
        score_range=ranges if math.isfinite(price) else None,
        segments=[{name: row[name] for name in asked.columns} | {"threshold": price}],
    )
    everybody = arms[row["arm"] - 1].label if row["arm"] else None
    form = Allocation(
        arms,
        _like(arms, answer.control),
        price,
        everybody=everybody,
        lower_is_better=study.lower_is_better,
    )
    return Rule._chosen(form, record)


def _like(arms: Sequence[Arm], control: Hashable) -> Hashable:
    """A column of 0, 1 and 2 may be stored as floats, which must not turn the labels into text."""
    are_integers = all(type(arm.label) is int for arm in arms)
    is_whole = isinstance(control, float) and control.is_integer()
    return int(control) if are_integers and is_whole else control  # type: ignore[call-overload]
