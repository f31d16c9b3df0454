"""What a report asks of a frame: the questions of the methods whose numbers it shows."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias, cast

import polars as pl

from uplift_frames._errors import UpliftError
from uplift_frames._methods.at_k import at_k
from uplift_frames._methods.bins import bins
from uplift_frames._methods.check import TrialChecks, check
from uplift_frames._methods.choose.api import choice_question, unnamed_columns
from uplift_frames._methods.choose.arms import price_question
from uplift_frames._methods.choose.choice import Choice
from uplift_frames._methods.curve import curve
from uplift_frames._methods.effect import effect
from uplift_frames._methods.policy.api import Policy, policy
from uplift_frames._methods.policy.recorded import explaining_absence
from uplift_frames._methods.profile import Profile, ProfileOfChoice, ProfileOfRule, profile
from uplift_frames._methods.profit import profit
from uplift_frames._methods.summary import summary
from uplift_frames._report.totals import GivenArms, Headcount, ProfileOfArms
from uplift_frames._rule import Rule
from uplift_frames._rules.forms import Allocation
from uplift_frames._run.metric import Question
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import label_key, maps_arms
from uplift_frames._study.columns import DEFAULTS, InputColumn, entries
from uplift_frames._study.keywords import Name, NamedColumns
from uplift_frames._study.study import Study, make_study, shapes_rows

Questions: TypeAlias = dict[str, Question]
"""By the names of their tables. They share the first one's study."""

_POINTS, _FIFTHS = 100, 5


class Request(NamedTuple):
    """The arguments of `report`, with the prices that a rule supplies filled in."""

    k: float
    money: Mapping[str, Any]
    """`value`, `cost`, `incurred` and `population`."""
    budget: float | None
    rank_by: str
    profile: NamedColumns | None
    rule: Rule | Name | None
    recorded: list[str]
    """The prices that came from the rule."""
    study: Mapping[str, Any]

    @property
    def has_score(self) -> bool:
        return self.study.get("score", DEFAULTS["score"]) is not None


def of_treatment(request: Request, *, cost: object, **study: Any) -> Questions:
    """Of one treatment against the control group: its effect or its models, and its profit.

    With `arms`, this is asked for each arm, and the choice is left to `of_arms`.
    """
    if request.has_score:
        questions = _of_models(request, study)
    else:
        questions = _of_effect(request, study)
        study = {**study, "score": DEFAULTS["score"]}
    if request.money["value"] is not None:
        money = {**request.money, "cost": cost}
        questions["profit"] = profit.question(**money, **study)
        if study.get("arms") is None:
            options = {"budget": request.budget, "rank_by": request.rank_by}
            questions = {"choice": choice_question(**money, **options, **study), **questions}
    if "choice" in questions and request.has_score and request.profile is not None:
        # The profile of those chosen makes the choice, and passes it on.
        choice = cast(Choice, questions["choice"].metric)
        questions["selected"] = replace(
            questions["choice"], metric=ProfileOfChoice(choice, choice.rankings)
        )
    return _with_headcount(questions)


def _of_models(request: Request, study: Mapping[str, Any]) -> Questions:
    k = request.k
    questions = {
        "summary": summary.question(k, **study),
        "at_k": at_k.question([k] if k == 1 else [k, 1], **study),
        # Unlike the Qini curve, this counts everyone targeted as treated, as profit does.
        "uplift": curve.question("uplift", points=_POINTS, **study),
        "bins": bins.question(_FIFTHS, **study),
        "check": check.question(**study),
    }
    if request.profile is not None:
        unused = ["level", "adjust"] + ["outcome"] * (not shapes_rows(study.get("outcome")))
        own: Any = {name: given for name, given in study.items() if name not in unused}
        questions["profile"] = profile.question(request.profile, k, **own)
    return questions


def _of_effect(request: Request, study: Mapping[str, Any]) -> Questions:
    """The study names a score, which `with_constant_scores` replaces before the frame is read."""
    overall = effect.question(**study)
    checked = make_study({**study, "score": DEFAULTS["score"]}, ratios=True)
    questions = {"effect": replace(overall, study=checked)}
    if "ratio" not in checked.forms:  # `check` takes no ratio
        questions["check"] = Question(checked, TrialChecks())
    if request.profile is not None:
        questions["profile"] = Question(_with_profile(checked, request.profile), Profile(1.0))
    return questions


def with_constant_scores(question: Question) -> Question:
    """A trial with no score is one in which all people tie.

    The only candidates of `choose` are then its baselines: nobody, everybody, or one arm for all.
    """
    return replace(
        question, study=question.study.amended("score", source=pl.lit(1.0), constant=1.0)
    )


def of_arms(request: Request) -> Question:
    """Which arm to give to whom. One rule serves all the segments, so they become strata."""
    study, cost = _without_segments(request.study), request.money["cost"]
    arms = valid.several("arms", study["arms"])

    def for_each(name: str, given: object) -> dict[Any, Any]:
        own = maps_arms(name, given, arms)
        return {arm: own[label_key(arm)] if own else given for arm in arms}

    if not request.has_score:
        study["score"] = dict.fromkeys(arms, DEFAULTS["score"])
    elif maps_arms("score", study.get("score"), arms):
        study["score"] = for_each("score", study["score"])
    else:
        raise UpliftError(
            "To say which arm to give to whom, a report needs each arm's predicted effect, as in "
            f"score={{{arms[0]!r}: 'its_score', ...}}. With score=None it picks one arm for "
            "everybody, and without value= it only judges the rankings."
        )
    money = {**request.money, "cost": for_each("cost", cost)}
    question = price_question(**money, budget=request.budget, points=_POINTS, **study)
    if unnamed := unnamed_columns(question):
        raise UpliftError(
            "A rule of arms reads columns by name, so this report takes no expression as "
            f"{unnamed[0].role}=. Add it to the frame as a column, and pass that name."
        )
    return question


def of_advised_arms(request: Request, rule: Rule, cost: object) -> Questions:
    """Who gets which arm from the rule that is advised. Its profit here would be too high."""
    study = _without_segments(request.study) | {"score": None, "fold": None}
    asked = request._replace(rule=rule, money={**request.money, "cost": cost}, study=study)
    return {name: each for name, each in of_rule(asked).items() if name not in ("policy", "check")}


def _without_segments(study: Mapping[str, Any]) -> dict[str, Any]:
    keys = [column for role in ("by", "strata") for _, column in entries(role, study.get(role))]
    is_pooled = study.get("by") is not None and study.get("propensity") is None
    return {**study, "by": None} | ({"strata": keys} if is_pooled else {})


def of_rule(request: Request) -> Questions:
    earnings = policy.question(request.rule, **request.money, **request.study)
    study = explaining_absence(earnings.study, *request.recorded)
    (answers,) = study.role("rule", "assign")
    questions = {"policy": replace(earnings, study=study), "check": Question(study, TrialChecks())}
    given = GivenArms(answers.key, labels_of(study))
    if assigns := cast(Policy, earnings.metric).assigns:
        questions["arms"] = Question(study, given)
    if request.profile is not None:
        described = ProfileOfArms(given) if assigns else ProfileOfRule(answers.key)
        questions["selected"] = Question(_with_profile(study, request.profile), described)
    return _with_headcount(questions)


def labels_of(study: Study) -> dict[str, str]:
    """One label for each arm: the rule's own, or else the call's."""
    forms = [column.rule for column in study.inputs if isinstance(column.rule, Allocation)]
    typed = [*study.named_arms, study.control, *(label for form in forms for label in form.labels)]
    return {label_key(label): str(label) for label in typed}


def _with_profile(study: Study, columns: NamedColumns) -> Study:
    described: list[InputColumn] = make_study({}, score=None, profile=columns).role("profile")
    if not described:
        raise UpliftError("profile needs a column to describe, or a list of them.")
    return replace(study, inputs=(*study.inputs, *described))


def _with_headcount(questions: Questions) -> Questions:
    """The first question's checks serve them all, and cover the columns that are profiled."""
    name, first = next(iter(questions.items()))
    first = replace(first, checks=first.checks._replace(profile=True))
    return questions | {name: first, "headcount": Question(first.study, Headcount())}
