"""Several treatments under one budget."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from uplift_frames import _arguments as check
from uplift_frames._api.decisions import is_amount
from uplift_frames._api.method import method
from uplift_frames._core.tables.columns import INTERVAL
from uplift_frames._errors import UpliftError
from uplift_frames._hosts.dispatch import Frame, ask
from uplift_frames._question import Needs, Question
from uplift_frames._study import AllocationArguments, Name, Slot, column_name, make_study
from uplift_frames._tally.allocation import allocation_tables, share_columns
from uplift_frames._tally.labels import label_key

_POINTS = 100


@method
def allocate(
    frame: Frame,
    *,
    cost: Mapping[Any, float | Name],
    budget: float | Sequence[float] | None = None,
    points: int = 100,
    **study: Unpack[AllocationArguments],
) -> Frame:
    """The most extra outcome that a budget buys when each person can get one of several arms.

    Here `score` maps each treated arm to the column with its predicted effect, and `propensity`,
    if given, maps every arm to a column, control included. Every arm in the data needs a score,
    unless `treated` lists the ones to use.

    Args:
        cost: Maps each treated arm to its cost per person: a number above 0, or a column.
        budget: Total money for the rows analysed, or a list. With `by`, in each segment.
        points: Without `budget`, give the origin and this many even budgets up to the largest
            that is worth spending.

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
    return ask(frame, allocate_question(study, cost, budget, points))


def allocate_question(
    arguments: Mapping[str, Any], cost: object, budget: object = None, points: int = _POINTS
) -> Question:
    scores = _by_arm("score", arguments.get("score"), "{'e-mail': 'email_score'}")
    costs = _by_arm("cost", cost, "{'e-mail': 0.1}")
    chances = arguments.get("propensity")
    chances = (
        {} if chances is None else _by_arm("propensity", chances, "{'none': 'p0', 'e-mail': 'p1'}")
    )
    for has, lacks, name in ((scores, costs, "cost"), (costs, scores, "score")):
        for key in has.keys() - lacks.keys():
            raise UpliftError(f"The arm {has[key][0]!r} has no {name}; add it to {name}=.")
    if arguments.get("resolution") is not None:
        raise UpliftError("allocate needs every row at once; pass resolution=None.")
    if budget is not None and points != _POINTS:
        raise UpliftError(
            "points= spaces the budgets when none is given; leave out one of the two."
        )
    points = check.count("points", points, check.MOST_POINTS)
    budgets = (
        None
        if budget is None
        else np.array([check.amount("budget", b) for b in check.several("budget", budget)])
    )

    study = make_study({**arguments, "score": "score", "propensity": None})
    if study.treated and (unused := scores.keys() - {label_key(label) for label in study.treated}):
        raise UpliftError(f"The arm {scores[min(unused)][0]!r} has a score but is not in treated=.")
    prices: list[float | Slot] = [
        check.amount(f"The cost of {label!r}", price, positive=True)
        if is_amount(price)
        else Slot("cost", place, column_name("cost", price))
        for place, (label, price) in enumerate(costs[key] for key in scores)
    ]
    slots = [
        slot for slot in (*study.slots, *prices) if isinstance(slot, Slot) and slot.role != "score"
    ]
    for role, mapping in (("score", scores), ("propensity", chances)):
        slots += [
            Slot(role, i, column_name(role, name)) for i, (_, name) in enumerate(mapping.values())
        ]
    study = replace(
        study,
        slots=tuple(slots),
        arms=tuple(label for label, _ in scores.values()),
        propensity_arms=tuple(label for label, _ in chances.values()),
    )
    return Question(
        study,
        ("budget", "total_cost", "threshold", *INTERVAL, "random", *share_columns(study.arms)),
        Needs(study.level is not None, ranking=False),
        lambda evidence: allocation_tables(evidence.trial, prices, budgets, points),
    )


def _by_arm(name: str, mapping: object, example: str) -> dict[str, tuple[object, object]]:
    """The label as typed and its value, under the label's one spelling."""
    if not isinstance(mapping, Mapping) or not mapping:
        raise UpliftError(f"In allocate, {name}= maps each arm's label, as in {name}={example}.")
    entries = {label_key(label): (label, value) for label, value in mapping.items()}
    if len(entries) < len(mapping):
        raise UpliftError(f"{name}= names one arm twice: {list(mapping)}.")
    return entries
