"""`choose`: from a trial to a deployable `Rule`."""

from collections.abc import Callable, Mapping
from typing import Any, Unpack, cast

import numpy as np

from uplift_frames._core.arrays import Table
from uplift_frames._errors import BIAS, UpliftError, warn
from uplift_frames._methods.choose.arms import price_question, rule_of_arms
from uplift_frames._methods.choose.choice import MOST_MODELS, Choice
from uplift_frames._methods.choose.cutoff import NEEDS_LEVEL, search_of
from uplift_frames._methods.money import money_columns, prices_of
from uplift_frames._rule import Rule
from uplift_frames._rules.forms import Record, Selection, Targeting
from uplift_frames._run.dispatch import AnyFrame, ask_now
from uplift_frames._run.execute import Answer
from uplift_frames._run.method import check_keywords, own_parameters, publish
from uplift_frames._run.metric import Question
from uplift_frames._study.columns import DEFAULTS, InputColumn
from uplift_frames._study.keywords import ChoiceArguments, Name
from uplift_frames._study.study import Study, make_study, unbiased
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
    **study: Unpack[ChoiceArguments],
) -> Rule:
    """The most profitable model and depth as a `Rule`, with the profit corrected for picking both.

    The candidates are those of `cutoff`, for up to 200 models at once. The rule is a threshold on
    one model's score, or everybody, or nobody. With `fold` or `within` it is a share of a ranking.
    With `by`, each of up to 1,000 segments has its own model and depth, and all get nobody unless
    their total profit is above 0.

    With `cost` as a mapping of arms, the rule gives each person an arm. `score`, `cost` and
    `propensity` are then as in `allocate`, and `value` is a number. The rule is the price on
    `allocate`'s path that earns most, among `points` even budgets up to `budget` or the most that
    is worth spending. It takes no `by`, `incurred`, `within` or `fold`.

    It takes one outcome and needs a `level`. A rule reads columns by name, so `score`, `by`,
    `within` and an arm's `cost` cannot be expressions.

    Args:
        value, cost, incurred, budget, population, points: As in `cutoff`.

    Returns:
        A `Rule`, computed now. Print it, confirm it on other rows with `policy`, and `apply` it.
        Its `pays` allows for every candidate.
        Biased data is refused; with `by`, a biased segment gets nobody.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> rule = df.uplift.choose(score=["weak_score", "score"], value=40, cost=1.5)
        >>> rule.model, rule.pays
        ('score', True)
    """
    check_keywords("choose()", study, [*own_parameters(choose), *DEFAULTS])
    study = unbiased("choose", study)
    has_arms = isinstance(cost, Mapping)
    ask: Callable[..., Question] = price_question if has_arms else choice_question
    question = ask(
        value=value,
        cost=cost,
        incurred=incurred,
        budget=budget,
        population=population,
        points=points,
        **study,
    )
    if unnamed := unnamed_columns(question.study):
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
    if models * search.points > _MOST_CANDIDATES:
        raise UpliftError(
            f"With {models} models, points must be {_MOST_CANDIDATES // models:,} at most, not "
            f"{search.points:,}."
        )
    return Question(checked, Choice(search))


def unnamed_columns(study: Study) -> list[InputColumn]:
    """The expressions among the columns that a rule would have to read."""
    roles = ("score", "cost") if study.separate_arms else ("score", "by", "within")
    return [column for column in study.role(*roles) if column.computed]


def rule_from(question: Question, table: Table, segments: Segments) -> Rule:
    """`table` is the one part of the answer to a `choice_question`.

    With `unnamed_columns` the rule can describe the choice, but must not be applied.
    """
    study, search = question.study, cast(Choice, question.metric).search
    by, scores = study.role("by"), study.role("score")
    selections, rows = [], []
    for number, key in enumerate(segments.as_given()):
        kind, winner = table["kind"][number], scores[table["winner"][number]]
        score = winner.label if kind in ("threshold", "share") else None
        selections.append(Selection(kind, str(winner.name), score, table["number"][number], key))
        keys = {str(column.name): each for column, each in zip(by, key, strict=True)}
        rows.append(keys | {name: table[name][number] for name in Choice.columns})

    def column(role: str) -> Any:
        return str(study.role(role)[0].label) if study.has(role) else None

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
        segments=rows,
    )
    names = ([each.label for each in study.role(role)] for role in ("by", "within"))
    return Rule._chosen(Targeting(selections, *names), record)


def _refuse_if_biased(question: Question, answer: Answer) -> None:
    causes = [each for each in answer.warnings if getattr(each, "kind", "") in BIAS]
    if causes and not question.study.has("by") and np.isnan(answer.parts[0]["share"]).all():
        raise UpliftError(f"No rule can be chosen from these rows. {causes[0]}")


def _with_its_effect(warning: str) -> str:
    effects: dict[str, str] = dict.fromkeys(("no_answer", *BIAS), " The rule treats nobody there.")
    return warning + effects.get(getattr(warning, "kind", ""), "")


publish(choose)
