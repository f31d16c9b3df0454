"""How deep to target, and whether it pays."""

from collections.abc import Mapping
from typing import Any, Unpack

from uplift_frames._api.method import method
from uplift_frames._core.estimands.money import Prices
from uplift_frames._core.tables.cutoff import Cutoff
from uplift_frames._core.tables.profit import Profit
from uplift_frames._request import arguments as valid
from uplift_frames._request.arms import is_amount
from uplift_frames._request.question import Question
from uplift_frames._request.study import Name, Study, StudyArguments, make_study


@method
def profit(
    *,
    value: float,
    cost: float | Name,
    population: float | None = None,
    points: int = 100,
    **study: Unpack[StudyArguments],
) -> Question:
    """The profit from treating down to each depth. To choose a depth, use `cutoff`.

    Args:
        value: The worth of one unit of outcome.
        cost: The cost per person treated: a number, or a column.
        population: The size of the campaign. People and money are scaled from the trial to it;
            with `by`, each segment gets its share.
        points: Give the origin and this many even shares.

    Returns:
        `model, share, n, threshold, incremental, total_cost, estimate, std_error, conf_low,
        conf_high, random`. `estimate` is `value * incremental - total_cost`. It is null at a
        depth that lacks an arm.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.profit(value=40, cost=1.5, points=2)["total_cost"].to_list()
        [0.0, 15000.0, 30000.0]
    """
    checked, money = _money(study, value, cost, population)
    return Question(checked, Profit(*money, valid.count("points", points, valid.MOST_POINTS)))


@method
def cutoff(
    *,
    value: float,
    cost: float | Name,
    budget: float | None = None,
    population: float | None = None,
    points: int = 100,
    **study: Unpack[StudyArguments],
) -> Question:
    """The most profitable depth, with its profit corrected for having picked the peak.

    The candidates are nobody, the grid of depths, and the depth at which the budget runs out,
    each moved to the edge of a tie. If the corrected profit is not above 0, the answer is nobody.

    Args:
        value: The worth of one unit of outcome.
        cost: The cost per person treated: a number, or a column.
        budget: The most to spend, on the campaign's scale. With `by`, in each segment.
        population: The size of the campaign, as in `profit`.
        points: The number of even shares to consider.

    Returns:
        `model, share, n, threshold, incremental, total_cost, naive, estimate, std_error,
        conf_low, conf_high, treat_all, pays, share_low, share_high`. `score >= threshold` selects
        exactly the rows counted. `naive` is the uncorrected peak, and `treat_all` the profit from
        treating everyone. `pays` says that the simultaneous lower limit is above 0. The depths
        that cannot be told from the best lie between `share_low` and `share_high`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> best = df.uplift.cutoff(value=40, cost=1.5)
        >>> best["pays"].item(), best["estimate"].item() < best["naive"].item()
        (True, True)
    """
    checked, money = _money(study, value, cost, population)
    points = valid.count("points", points, valid.MOST_JOINT_POINTS, " in cutoff")
    budget = None if budget is None else valid.amount("budget", budget)
    return Question(checked, Cutoff(*money, points, budget))


def _money(
    arguments: Mapping[str, Any], value: float, cost: object, population: float | None
) -> tuple[Study, tuple[Prices, float | None]]:
    study = make_study(arguments, cost=None if is_amount(cost) else cost)
    price = valid.amount("cost", cost) if is_amount(cost) else "cost"
    if population is not None:
        population = valid.amount("population", population, positive=True)
    return study, (Prices(valid.amount("value", value), price), population)
