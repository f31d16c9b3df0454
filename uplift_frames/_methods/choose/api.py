"""`choose`: from a trial to a deployable `Rule`."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Unpack, cast

import numpy as np

from uplift_frames._core.arrays import Table
from uplift_frames._errors import BIAS, UpliftError, warn
from uplift_frames._methods.choose.arms import price_question, rule_of_arms
from uplift_frames._methods.choose.choice import MOST_MODELS, Choice
from uplift_frames._methods.choose.cutoff import NEEDS_LEVEL, search_of
from uplift_frames._methods.money import money_columns, prices_of
from uplift_frames._rule import Rule
from uplift_frames._rules.forms import ByProfit, Record, Selection, Targeting
from uplift_frames._run.dispatch import AnyFrame, ask_now
from uplift_frames._run.execute import Answer
from uplift_frames._run.method import check_keywords, own_parameters, publish
from uplift_frames._run.metric import Question
from uplift_frames._study import arguments as valid
from uplift_frames._study.columns import DEFAULTS, FINITE, InputColumn
from uplift_frames._study.keywords import ChoiceArguments, Name
from uplift_frames._study.study import make_study, refuse_kept_bias
from uplift_frames._trial.segments import Segments

_MOST_CANDIDATES = 50_000
"""The limit on models times points, since each draw holds them all."""


def choose(
    frame: AnyFrame,
    *,
    value: float | Name,
    cost: float | Name | Mapping[Any, float | Name] = 0,
    incurred: Name | None = None,
    budget: float | None = None,
    population: float | None = None,
    points: int = 100,
    rank_by: Literal["score", "profit"] = "score",
    **study: Unpack[ChoiceArguments],
) -> Rule:
    """Choose whom to treat: the most profitable model and cutoff, as a `Rule` to deploy.

    Its profit is corrected for the winner's curse of picking both on the same rows.

    The candidates are those of `cutoff`, for up to 200 models at once. The rule is a threshold on
    one model's score if that beats the baseline, which needs no model, after both are corrected
    for the winner's curse. Otherwise it is the baseline: everybody, or nobody. With `fold` or
    `within`, a share of the ranking replaces the threshold. With `by`, each of up to 1,000 segments
    has its own model and depth. Their total must pass the same test, or else all get their
    baselines, or nobody.

    With `arms`, or `cost` as a dict, the rule gives each person an arm. `score`, `cost` and
    `propensity` are then as in `allocate`, and `value` is a number. The rule is the price on
    `allocate`'s path that earns most, among `points` even budgets up to `budget` or the most that
    is worth spending. Its baseline is the best single arm for everybody, or nobody. It takes no
    `by`, `incurred` or `within`.

    It takes one outcome and needs a `level`. A rule reads columns by name, so `score`, `by`,
    `within` and an arm's `cost` cannot be expressions.

    Args:
        value, cost, incurred, budget, population, points: As in `cutoff`.
        rank_by: With "profit", each model also competes ranked by `score * value / cost`, or by
            `score * value` where the cost is 0. The rule then reads the columns of `value` and
            `cost`, which must be known before treatment. A rule of arms always weighs costs.

    Returns:
        A `Rule`, computed now. Print it, confirm it on a test set with `policy`, and `apply` it.
        Its `pays` and `gain_low` allow for every candidate.
        Biased data is refused; with `by`, a biased segment gets nobody.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> rule = df.uplift.choose(score=["weak_score", "score"], value=40, cost=1.5)
        >>> rule.model, rule.pays
        ('score', True)
    """
    check_keywords("choose()", study, [*own_parameters(choose), *DEFAULTS])
    refuse_kept_bias("choose", study)
    has_arms = isinstance(cost, Mapping) or study.get("arms") is not None
    ask: Callable[..., Question] = price_question if has_arms else choice_question
    question = ask(
        value=value,
        cost=cost,
        incurred=incurred,
        budget=budget,
        population=population,
        points=points,
        rank_by=rank_by,
        **study,
    )
    if unnamed := unnamed_columns(question):
        raise UpliftError(
            f"A rule reads columns by name, so choose takes no expression as {unnamed[0].role}=. "
            "Add it to the frame as a column, and pass that name."
        )
    answer = ask_now(frame, question)
    _refuse_if_biased(question, answer)
    warn(map(_with_its_effect, answer.warnings))
    if has_arms:
        return rule_of_arms(question, answer)
    return rule_from(question, answer.parts[0], answer.segments)


def choice_question(
    *,
    value: object,
    cost: object = 0,
    incurred: object = None,
    budget: object = None,
    population: object = None,
    points: object = 100,
    rank_by: object = "score",
    **study: Any,
) -> Question:
    """What `choose` asks of a frame. Unlike `choose`, it takes expressions for every column."""
    checked = make_study(study, **money_columns(value, cost, incurred))
    prices = prices_of("choose", checked, value, cost)
    search, models = search_of("choose", prices, budget, population, points), len(checked.models)
    checked.require_level(NEEDS_LEVEL)
    if models > MOST_MODELS:
        raise UpliftError(
            f"choose takes up to {MOST_MODELS} models, not {models:,}. Narrow them down on other "
            "rows first."
        )
    valid.choice("rank_by", rank_by, "score", "profit")
    by_profit = rank_by == "profit" and checked.has("value", "cost")  # else the two rank alike
    if (most := _MOST_CANDIDATES // (models * (1 + by_profit))) < search.points:
        raise UpliftError(
            f"With {models} models, points must be {most:,} at most, not {search.points:,}."
        )
    if by_profit:
        checked = checked.amended("score", limits=(FINITE,))
    return Question(checked, Choice(search, by_profit))


def unnamed_columns(question: Question) -> list[InputColumn]:
    """The expressions among the columns that a rule would have to read."""
    study, asked = question.study, question.metric
    roles = ["score", "cost"] if study.separate_arms else ["score", "by", "within"]
    roles += ["value", "cost"] if isinstance(asked, Choice) and asked.by_profit else []
    return [column for column in study.role(*roles) if column.computed]


def rule_from(question: Question, table: Table, segments: Segments) -> Rule:
    """`table` is the one part of the answer to a `choice_question`.

    With `unnamed_columns` the rule can describe the choice, but must not be applied.
    """
    study, search = question.study, cast(Choice, question.metric).search
    by, scores = study.role("by"), study.role("score")
    value, cost = (
        study.role(role)[0].label if study.has(role) else getattr(search.prices, role)
        for role in ("value", "cost")
    )
    selections, rows, ranges = [], [], []
    for number, key in enumerate(segments.as_given()):
        kind, winner = table["kind"][number], scores[table["winner"][number] % len(scores)]
        ranks = kind in ("threshold", "share")
        by_profit = ByProfit(value, cost) if ranks and table["by_profit"][number] else None
        score, cut = winner.label if ranks else None, table["number"][number]
        seen = table["lowest_score"][number], table["highest_score"][number]
        if study.lower_is_better and kind == "threshold":  # they were found on the mirror image
            cut, seen = 0.0 - cut, (0.0 - seen[1], 0.0 - seen[0])
        selections.append(Selection(kind, str(winner.name), score, cut, key, by_profit))
        ranges.append(seen if kind == "threshold" else None)
        keys = {str(column.name): each for column, each in zip(by, key, strict=True)}
        rows.append(keys | {name: table[name][number] for name in Choice.columns})

    def column(role: str) -> Any:
        """`policy` reads the recorded columns, so an expression must not pass for one."""
        found = (f"{c.label} (an expression)" if c.computed else c.label for c in study.role(role))
        return next(map(str, found), None)

    campaign: Mapping[str, Any] = {
        name.removeprefix("campaign_"): values[0]
        for name, values in table.items()
        if name.startswith("campaign_")
    }
    record = Record(
        value=column("value") if search.prices.value is None else search.prices.value,
        cost=column("cost") or search.prices.cost,
        incurred=column("incurred"),
        budget=search.budget,
        population=search.population,
        level=cast(float, study.level),
        models=len(scores),
        people=campaign["people"],
        share=campaign["share"],
        profit=campaign["estimate"],
        profit_low=campaign["conf_low"],
        profit_high=campaign["conf_high"],
        optimism=np.maximum(campaign["naive"] - campaign["estimate"], 0.0),
        pays=campaign["pays"],
        baseline=None if by else table["baseline"][0],
        gain=campaign["gain"],
        gain_low=campaign["gain_low"],
        gain_high=campaign["gain_high"],
        trial_totals=campaign["trial_totals"],
        score_range=ranges,
        segments=rows,
    )
    splits, within = ([each.label for each in study.role(role)] for role in ("by", "within"))
    return Rule._chosen(
        Targeting(selections, splits, within, lower_is_better=study.lower_is_better), record
    )


def _refuse_if_biased(question: Question, answer: Answer) -> None:
    causes = [each for each in answer.warnings if getattr(each, "kind", "") in BIAS]
    if causes and not question.study.has("by") and np.isnan(answer.parts[0]["share"]).all():
        raise UpliftError(f"No rule can be chosen from these rows. {causes[0]}")


def _with_its_effect(warning: str) -> str:
    effects: dict[str, str] = dict.fromkeys(("no_answer", *BIAS), " The rule treats nobody there.")
    return warning + effects.get(getattr(warning, "kind", ""), "")


publish(choose)
