"""Several treatments under one budget."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from uplift_frames._api.decisions import people, worth
from uplift_frames._api.method import method
from uplift_frames._core.tables.budgets import Budgets, Menu
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.arms import by_arm, label_key, study_of_arms
from uplift_frames._request.keywords import AllocationArguments, Name
from uplift_frames._request.question import Question
from uplift_frames._request.roles import FINITE, Limit
from uplift_frames._request.slots import unbound
from uplift_frames._request.study import Study

_POINTS = 100
_ABOVE_ZERO = Limit(operator.le, 0, "value", " of 0 or less; costs must be above 0")


@method
def allocate(
    *,
    cost: Mapping[Any, float | Name],
    budget: float | Sequence[float] | None = None,
    points: int = _POINTS,
    population: float | None = None,
    value: float | None = None,
    **study: Unpack[AllocationArguments],
) -> Question:
    """The most extra outcome that a budget buys when each person can get one of several arms.

    Here `score` maps each treated arm to the column with its predicted effect, and `propensity`,
    if given, maps every arm to a column, control included. Every arm in the data needs a score,
    unless `treated` lists the ones to use.

    Args:
        cost: Maps each treated arm to its cost per person: a number above 0, or a column.
        budget: Total money for the rows analysed, or a list. With `by`, in each segment.
        points: Without `budget`, give the origin and this many even budgets up to the largest
            that is worth spending.
        population: The size of the campaign. Money and gains are scaled from the trial to it,
            and `budget` is on that scale.
        value: What one unit of the outcome is worth, as a number. It adds the profit, which the
            plot then draws. To pick the budget that earns most, use `choose`.

    Returns:
        `budget, total_cost, threshold, estimate, std_error, conf_low, conf_high, random`, and
        `share_<arm>` for each arm. `estimate` is the extra outcome. To deploy the policy, give
        each person the arm with the largest positive `score - threshold * cost`. `threshold` is
        null where the budget ends inside a tie. `random` is the gain when everyone's scores are
        the arms' overall effects; it still favours people who cost less. With `value`, `profit,
        profit_low, profit_high` follow `random`: `value` times the gain, less `total_cost`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> plan = df.uplift.allocate(score={1: "score"}, cost={1: 2.0}, budget=8000)
        >>> round(plan["share_1"].item(), 3)
        0.2
    """
    checked, menu = study_and_menu("allocate", study, cost, population)
    if budget is not None and points != _POINTS:
        raise UpliftError(
            "points= spaces the budgets when none is given; leave out one of the two."
        )
    budgets = None
    if budget is not None:
        budgets = np.array([valid.amount("budget", b) for b in valid.several("budget", budget)])
    points = valid.count("points", points, valid.MOST_POINTS)
    value = None if value is None else worth(value)
    return Question(checked, Budgets(menu, budgets, points, value))


def study_and_menu(
    caller: str, study: Mapping[str, Any], cost: Mapping[Any, Any], population: float | None
) -> tuple[Study, Menu]:
    """The checked arguments of a method that shares money among arms."""
    scores = by_arm("score", unbound(study.get("score")), "{'e-mail': 'email_score'}")
    costs = by_arm("cost", cost, "{'e-mail': 0.1}")
    limits = {"score": (FINITE,), "cost": (_ABOVE_ZERO,)}
    checked, prices = study_of_arms(study, costs, limits, {}, positive=True)
    checked.require_arms(caller)
    checked.require_one_outcome(caller)
    checked.refuse(caller, "it ranks by return on cost over everyone", "within", "fold")
    if "sum" in checked.forms:
        raise UpliftError(f"{caller} needs Totals with successes= or each=, not sum= and squares=.")
    scored, priced = ({label_key(arm): arm for arm in each} for each in (scores, cost))
    for has, lacks, name in ((scored, priced, "cost"), (priced, scored, "score")):
        for key in has.keys() - lacks.keys():
            raise UpliftError(f"The arm {has[key]!r} has no {name}; add it to {name}=.")
    if checked.treated and (unused := scored.keys() - set(map(label_key, checked.treated))):
        raise UpliftError(f"The arm {scored[min(unused)]!r} has a score but is not in treated=.")
    return checked, Menu(list(scores), prices, people(population))
