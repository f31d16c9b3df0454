"""How deep to target, and whether it pays."""

from collections.abc import Mapping
from typing import Any, Unpack

from uplift_frames._api.method import method
from uplift_frames._core.estimands.money import Prices
from uplift_frames._core.tables.cutoff import Cutoff
from uplift_frames._core.tables.depths import Search
from uplift_frames._core.tables.profit import Profit
from uplift_frames._errors import UpliftError, shown
from uplift_frames._request import arguments as valid
from uplift_frames._request.arms import is_amount
from uplift_frames._request.keywords import Name, StudyArguments
from uplift_frames._request.question import Question
from uplift_frames._request.roles import LOWER_IS_BETTER
from uplift_frames._request.study import Study, make_study


@method
def profit(
    *,
    value: float | Name,
    cost: float | Name = 0,
    incurred: Name | None = None,
    population: float | None = None,
    points: int = 100,
    **study: Unpack[StudyArguments],
) -> Question:
    """The profit from treating down to each depth. To choose a depth, use `cutoff`.

    Args:
        value: The worth of one unit of outcome: a number, or a column.
        cost: The cost of treating a person, known beforehand in both arms: a number, or a column.
        incurred: A column of money spent because of what happened, such as a coupon redeemed,
            as recorded in both arms.
        population: The size of the campaign. People and money are scaled from the trial to it;
            with `by`, each segment gets its share.
        points: Give the origin and this many even shares.

    Returns:
        `model, share, n, threshold, incremental, total_cost, estimate, std_error, conf_low,
        conf_high, random`. `total_cost` is the `cost` of those targeted plus the extra `incurred`,
        and `estimate` is the worth of the extra outcome less that. It is null at a depth that
        lacks an arm.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.uplift.profit(value=40, cost=1.5, points=2)["total_cost"].to_list()
        [0.0, 15000.0, 30000.0]
    """
    checked, prices = _money("profit", study, value, cost, incurred)
    points = valid.count("points", points, valid.MOST_POINTS)
    return Question(checked, Profit(prices, people(population), points))


@method
def cutoff(
    *,
    value: float | Name,
    cost: float | Name = 0,
    incurred: Name | None = None,
    budget: float | None = None,
    population: float | None = None,
    points: int = 100,
    **study: Unpack[StudyArguments],
) -> Question:
    """The most profitable depth, with its profit corrected for having picked the peak.

    The candidates are nobody, the grid of depths, and the depth at which the budget runs out,
    each moved to the edge of a tie. With `incurred`, they are the grid depths whose `total_cost`
    fits the budget. If the corrected profit is not above 0, the answer is nobody. Each model gets
    a row of its own; to pick among models, or for a rule to deploy, use `choose`.

    Args:
        value: The worth of one unit of outcome: a number, or a column.
        cost: The cost of treating a person, known beforehand in both arms: a number, or a column.
        incurred: A column of money spent because of what happened, such as a coupon redeemed,
            as recorded in both arms.
        budget: The most to spend, on the campaign's scale. With `by`, in each segment.
        population: The size of the campaign, as in `profit`.
        points: The number of even shares to consider.

    Returns:
        `model, share, n, threshold, incremental, total_cost, naive, estimate, std_error,
        conf_low, conf_high, treat_all, pays, share_low, share_high`. `score >= threshold` selects
        exactly the rows counted. `naive` is the uncorrected peak, and `treat_all` the profit from
        treating everyone. `pays` says that the simultaneous lower limit is above 0; it is false
        where the treated share drifts or the propensity is contradicted. The depths that cannot
        be told from the best lie between `share_low` and `share_high`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> best = df.uplift.cutoff(value=40, cost=1.5)
        >>> best["pays"].item(), best["estimate"].item() < best["naive"].item()
        (True, True)
    """
    checked, prices = _money("cutoff", study, value, cost, incurred)
    return Question(checked, Cutoff(search_of("cutoff", prices, budget, population, points)))


def require_level(study: Study) -> None:
    if study.level is None:
        raise UpliftError(
            "A rule records how sure its profit is, so choose needs a level such as 0.95, not None."
        )


def search_of(
    caller: str, prices: Prices, budget: object, population: object, points: object
) -> Search:
    points = valid.count("points", points, valid.MOST_JOINT_POINTS, f" in {caller}")
    budget = None if budget is None else valid.amount("budget", budget)
    return Search(prices, people(population), points, budget)


def _money(
    caller: str, arguments: Mapping[str, Any], value: object, cost: object, incurred: object
) -> tuple[Study, Prices]:
    study = make_study(arguments, **money_columns(value, cost, incurred))
    return study, prices_of(caller, study, value, cost)


def money_columns(value: object, cost: object, incurred: object) -> dict[str, Any]:
    """Those that are columns, for `make_study`."""
    if incurred is not None and is_amount(incurred):
        raise UpliftError(
            f"incurred= takes a column of the money spent on each row, not {shown(incurred)}. "
            "For an amount per person treated, pass cost=."
        )
    given = {"value": value, "cost": cost, "incurred": incurred}
    return {role: each for role, each in given.items() if not is_amount(each)}


def prices_of(caller: str, study: Study, value: object, cost: object) -> Prices:
    study.require_one_outcome(caller)
    return Prices(
        worth(value) if is_amount(value) else None,
        valid.price("cost", cost) if is_amount(cost) else "cost0",
        study.has("incurred"),
    )


def worth(value: object) -> float:
    result = valid.number("value", value)
    if result < 0:
        raise UpliftError(f"value must be at least 0, not {result:g}. {LOWER_IS_BETTER}.")
    return valid.within_range("value", result)


def people(population: object) -> float | None:
    if population is None:
        return None
    return valid.within_range("population", valid.amount("population", population, positive=True))
