"""Several treatments under one budget."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, Unpack

import numpy as np

from uplift_frames._api.decisions import people
from uplift_frames._api.method import method
from uplift_frames._core.tables.budgets import Budgets
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.arms import by_arm, label_key, study_of_arms
from uplift_frames._request.question import Question
from uplift_frames._request.roles import FINITE, Limit
from uplift_frames._request.slots import unbound
from uplift_frames._request.study import AllocationArguments, Name

_POINTS = 100
_ABOVE_ZERO = Limit(operator.le, 0, "value", " of 0 or less; costs must be above 0")


@method
def allocate(
    *,
    cost: Mapping[Any, float | Name],
    budget: float | Sequence[float] | None = None,
    points: int = _POINTS,
    population: float | None = None,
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

    Returns:
        `budget, total_cost, threshold, estimate, std_error, conf_low, conf_high, random`, and
        `share_<arm>` for each arm. `estimate` is the extra outcome. To deploy the policy, give
        each person the arm with the largest positive `score - threshold * cost`. `threshold` is
        null where the budget ends inside a tie. `random` is the gain when everyone's scores are
        the arms' overall effects; it still favours people who cost less.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> plan = df.uplift.allocate(score={1: "score"}, cost={1: 2.0}, budget=8000)
        >>> round(plan["share_1"].item(), 3)
        0.2
    """
    scores = by_arm("score", unbound(study.get("score")), "{'e-mail': 'email_score'}")
    costs = by_arm("cost", cost, "{'e-mail': 0.1}")
    limits = {"score": (FINITE,), "cost": (_ABOVE_ZERO,)}
    checked, prices = study_of_arms(study, costs, limits, {}, positive=True)
    checked.require_arms("allocate")
    checked.require_one_outcome("allocate")
    checked.refuse("allocate", "it ranks by return on cost over everyone", "within", "fold")
    if "sum" in checked.forms:
        raise UpliftError("allocate needs Totals with successes= or each=, not sum= and squares=.")
    scored, priced = ({label_key(arm): arm for arm in each} for each in (scores, cost))
    for has, lacks, name in ((scored, priced, "cost"), (priced, scored, "score")):
        for key in has.keys() - lacks.keys():
            raise UpliftError(f"The arm {has[key]!r} has no {name}; add it to {name}=.")
    if checked.treated and (unused := scored.keys() - set(map(label_key, checked.treated))):
        raise UpliftError(f"The arm {scored[min(unused)]!r} has a score but is not in treated=.")
    if checked.resolution is not None:
        raise UpliftError("allocate needs every row at once; pass resolution=None.")
    if budget is not None and points != _POINTS:
        raise UpliftError(
            "points= spaces the budgets when none is given; leave out one of the two."
        )
    budgets = None
    if budget is not None:
        budgets = np.array([valid.amount("budget", b) for b in valid.several("budget", budget)])
    points = valid.count("points", points, valid.MOST_POINTS)
    return Question(checked, Budgets(list(scores), prices, budgets, points, people(population)))
