"""How deep to target, and whether it pays."""

from collections.abc import Mapping
from decimal import Decimal
from numbers import Real
from typing import Any, Unpack

from uplift_frames import _arguments as check
from uplift_frames._api.method import method
from uplift_frames._core.sums import Z
from uplift_frames._core.tables.columns import INTERVAL
from uplift_frames._core.tables.profit import Campaign
from uplift_frames._hosts.dispatch import Frame, ask
from uplift_frames._question import Needs, Question, per_model
from uplift_frames._study import Name, Study, StudyArguments, column_name, make_study

_DEPTH = ("model", "share", "n", "threshold", "incremental", "total_cost")


@method
def profit(
    frame: Frame,
    *,
    value: float,
    cost: float | Name,
    population: float | None = None,
    points: int = 100,
    **study: Unpack[StudyArguments],
) -> Frame:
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
    return ask(frame, profit_question(study, value, cost, population, points))


@method
def cutoff(
    frame: Frame,
    *,
    value: float,
    cost: float | Name,
    budget: float | None = None,
    population: float | None = None,
    points: int = 100,
    **study: Unpack[StudyArguments],
) -> Frame:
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
    return ask(frame, cutoff_question(study, value, cost, population, points, budget))


def is_amount(cost: object) -> bool:
    """A cost that is a number is an amount, even where columns are named by numbers."""
    return cost is None or isinstance(cost, Real | Decimal)


def profit_question(
    arguments: Mapping[str, Any],
    value: float,
    cost: object,
    population: float | None = None,
    points: int = 100,
) -> Question:
    points = check.count("points", points, check.MOST_POINTS)
    study, campaign, features = _campaign(arguments, value, cost, population, points, None)
    needs = Needs(study.level is not None, features=features, cuts=campaign.cuts)
    return Question(study, (*_DEPTH, *INTERVAL, "random"), needs, per_model(campaign.profit_table))


def cutoff_question(
    arguments: Mapping[str, Any],
    value: float,
    cost: object,
    population: float | None = None,
    points: int = 100,
    budget: float | None = None,
) -> Question:
    points = check.count("points", points, check.MOST_JOINT_POINTS, " in cutoff")
    study, campaign, features = _campaign(arguments, value, cost, population, points, budget)
    return Question(
        study,
        (*_DEPTH, "naive", *INTERVAL, "treat_all", "pays", "share_low", "share_high"),
        # The correction needs the covariance of the depths, whatever the level.
        Needs(
            True, features=features, counts=("hits_t", "hits_c", "YYt", "YYc"), cuts=campaign.cuts
        ),
        per_model(campaign.cutoff_table),
        uncertain=("share_low", "share_high"),
    )


def _campaign(
    arguments: Mapping[str, Any],
    value: float,
    cost: object,
    population: float | None,
    points: int,
    budget: float | None,
) -> tuple[Study, Campaign, tuple[str, ...]]:
    study = make_study(arguments, [] if is_amount(cost) else [column_name("cost", cost)])
    campaign = Campaign(
        value=check.amount("value", value),
        cost=check.amount("cost", cost) if is_amount(cost) else None,
        population=None
        if population is None
        else check.amount("population", population, positive=True),
        points=points,
        level=study.level,
        budget=None if budget is None else check.amount("budget", budget),
    )
    return study, campaign, Z if is_amount(cost) else (*Z, "cost")
