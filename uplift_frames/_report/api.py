"""`report`: a written review of models or of a rule."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Unpack, cast

import polars as pl

from uplift_frames._errors import Message, UpliftError, shown, warn
from uplift_frames._files import write_file
from uplift_frames._methods.at_k import at_k
from uplift_frames._methods.bins import bins
from uplift_frames._methods.check import TrialChecks, check
from uplift_frames._methods.choose.api import choice_question, rule_from, unnamed_columns
from uplift_frames._methods.choose.choice import Choice
from uplift_frames._methods.curve import curve
from uplift_frames._methods.policy.api import Policy, policy
from uplift_frames._methods.policy.recorded import costs_to_use, explaining_absence
from uplift_frames._methods.profile import ProfileOfChoice, ProfileOfRule, profile
from uplift_frames._methods.profit import profit
from uplift_frames._methods.summary import summary
from uplift_frames._plots.gather import gather
from uplift_frames._plots.numbers import plain_number
from uplift_frames._report.contents import Contents, ShownRule, Terms, Warned
from uplift_frames._report.render import Page
from uplift_frames._report.totals import GivenArms, Headcount, interval_of_sum
from uplift_frames._rule import Rule
from uplift_frames._rules.forms import Allocation
from uplift_frames._run.dispatch import AnyFrame
from uplift_frames._run.execute import Answer
from uplift_frames._run.method import check_keywords, own_parameters, publish
from uplift_frames._run.metric import Question
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import is_amount, label_key
from uplift_frames._study.columns import DEFAULTS, Bound, RuleInput, entries, unbound
from uplift_frames._study.keywords import Name, NamedColumns, StudyArguments
from uplift_frames._study.study import Study, make_study, unbiased
from uplift_frames._version import VERSION

_POINTS, _FIFTHS = 100, 5
_SUMS = ("incremental", "total_cost", "profit", "vs_everybody", "vs_random")
_OTHER_FORMATS = (".pdf", ".png", ".jpg", ".svg", ".docx", ".pptx", ".xlsx", ".csv", ".md", ".txt")


class _Default(float):
    """Marks the default `k`, as opposed to one passed."""


_TOP = _Default(0.2)


def report(
    frame: AnyFrame,
    *,
    k: float = _TOP,
    value: float | Name | None = None,
    cost: float | Name | Mapping[Any, float | Name] | None = None,
    incurred: Name | None = None,
    budget: float | None = None,
    population: float | None = None,
    rank_by: Literal["score", "profit"] = "score",
    profile: NamedColumns | None = None,
    title: str | None = None,
    rule: Rule | Name | None = None,
    **study: Unpack[StudyArguments],
) -> Report:
    """The findings in plain sentences, and as one page that can be sent as an attachment.

    Without `rule` it judges the models, by `summary`, `at_k`, `bins` and `curve`, and with `value`
    gives the advice of `choose`. With `rule` it chooses nothing, and says what that rule earns on
    these rows, by `policy`. The page gives the answer, then what each warning and failed check
    means, then the rule in full, the plots and tables, and the method.

    All its numbers come from the rows that are complete for all of them. With `by` it has a section
    for each segment, up to 36. It takes one outcome, and needs a `level`.

    Args:
        k: The share at the top of the ranking whose effect is given.
        value: The worth of one unit of outcome. With it, the report says whom to treat.
        cost, incurred, budget, population: As in `choose`, or with `rule` as in `policy`. They
            need `value`.
        rank_by: As in `choose`. It needs `value`, and does not go with `rule`.
        profile: Columns by which to describe those to be treated, as in `profile`. Where no part
            of the ranking is advised, they describe the top `k`.
        title: The heading of the page.
        rule: A `Rule` or a yes/no column, fixed without these rows. A `Rule` from `choose` brings
            its own `value` and costs, unless they are given. It takes no `k` or `budget`.

    Returns:
        A `Report`, whose numbers are computed now. Print it, or call its `save(path)`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> review = df.uplift.report(value=40, cost=1.5)
        >>> str(review).splitlines()[0]
        'The model "score" ranks people better than random targeting.'
        >>> fresh = uplift_frames.datasets.make_campaign(seed=1)
        >>> fresh.uplift.report(rule=review.rule).save("decision.html")
    """
    check_keywords("report()", study, [*own_parameters(report), *DEFAULTS])
    study = unbiased("report", study)
    if not isinstance(title, str | None):
        raise UpliftError(f"title must be text, not {shown(title)}.")
    recorded = (
        ["cost", "incurred"] if rule is not None and cost is None and incurred is None else []
    )
    if value is None and isinstance(rule, Rule) and rule._record:
        value, recorded = rule._record.value, [*recorded, "value"]
    cost, incurred = costs_to_use([rule], value, cost, incurred, study)
    money = {"value": value, "cost": cost, "incurred": incurred, "population": population}
    ranking = None if rank_by == "score" else rank_by
    if value is None:
        _refuse_without_value(money | {"budget": budget, "rank_by": ranking, "rule": rule})
    if unbound(study.get("level", DEFAULTS["level"])) is None:
        raise UpliftError(
            "A report says how sure its findings are, so it needs a level such as 0.95, not None."
        )
    # Checked first, as the methods beneath would refuse it in their own names.
    if (outcomes := len(entries("outcome", unbound(study.get("outcome"))))) > 1:
        raise UpliftError(f"report takes one outcome, not {outcomes}; call it for each.")
    if rule is None:
        questions = _of_models(k, money, {"budget": budget, "rank_by": rank_by}, profile, study)
    else:
        _refuse_with_rule(rule, k, budget=budget, rank_by=ranking)
        questions = _of_rule(rule, money, profile, study, recorded)
    choice = questions.get("choice")
    checked = (choice or next(iter(questions.values()))).study
    questions["headcount"] = Question(checked, Headcount())
    if choice and profile is not None:
        asked = cast(Choice, choice.metric)
        del questions["choice"]  # the profile of those chosen makes the choice, and passes it on
        questions["selected"] = Question(checked, ProfileOfChoice(asked, asked.rankings))

    name, first = next(iter(questions.items()))  # its options serve them all
    questions[name] = replace(first, checks=first.checks._replace(profile=True))
    tables, subject, answer = gather(frame, questions, valid.MOST_PANELS)
    warn(answer.warnings)
    stated = usable = None
    if choice:
        usable, stated = _advice(choice, answer)
    elif isinstance(rule, Rule):
        usable, stated = rule, ShownRule(rule._form, rule._record, rule._text)
    if rule is not None:
        tables = {**tables, "total": _total(tables["policy"], checked)}
    terms = None if value is None else _terms(checked, money, budget)
    kind = "Test of a rule" if "policy" in tables else "Uplift review"
    contents = Contents(
        title=f"{kind}: {subject.outcomes[0]}" if title is None else title,
        tables=tables,
        subject=subject,
        level=cast(float, checked.level),
        warnings=[_warned(each) for each in answer.warnings],
        settings=_settings(checked, terms),
        terms=terms,
        rule=stated,
        version=VERSION,
    )
    page = Page(contents)
    return Report(page, usable if page.outline.offers_rule else None)


def _refuse_without_value(given: Mapping[str, object]) -> None:
    for name, setting in given.items():
        if setting is not None and not (name == "cost" and is_amount(setting) and setting == 0):
            raise UpliftError(f"{name}= needs value=, the worth of one unit of outcome.")


def _refuse_with_rule(rule: object, k: float, **of_choice: object) -> None:
    if isinstance(rule, list | tuple | Mapping):
        raise UpliftError("A report tests one rule. To compare several, pass them to policy.")
    for name, given in {"k": None if k is _TOP else k, **of_choice}.items():
        if given is not None:
            raise UpliftError(
                f"report does not take {name}= with rule=: the rule already says whom to treat."
            )


def _of_models(
    k: float,
    money: Mapping[str, Any],
    of_choice: Mapping[str, Any],
    columns: NamedColumns | None,
    study: StudyArguments,
) -> dict[str, Question]:
    questions = {
        "summary": summary.question(k, **study),
        "at_k": at_k.question([k] if k == 1 else [k, 1], **study),
        # Unlike the Qini curve, this counts everyone targeted as treated, as profit does.
        "uplift": curve.question("uplift", points=_POINTS, **study),
        "bins": bins.question(_FIFTHS, **study),
        "check": check.question(**study),
    }
    if money["value"] is not None:
        questions["profit"] = profit.question(**money, **study)
        questions["choice"] = choice_question(**money, **of_choice, **study)
    if columns is not None:
        unused = ("outcome", "level", "adjust")  # only the other tables take these
        own: Any = {name: given for name, given in study.items() if name not in unused}
        outcome = Bound(unbound(study.get("outcome")))
        questions["profile"] = profile.question(columns, k, outcome=outcome, **own)
    return questions


def _of_rule(
    rule: Rule | Name,
    money: Mapping[str, Any],
    columns: NamedColumns | None,
    study: Any,
    recorded: list[str],
) -> dict[str, Question]:
    earnings = policy.question(rule, **money, **study)
    earnings = replace(earnings, study=explaining_absence(earnings.study, *recorded))
    (answers,) = earnings.study.role("rule", "assign")
    questions = {"policy": earnings, "check": Question(earnings.study, TrialChecks())}
    if cast(Policy, earnings.metric).assigns:
        questions["arms"] = Question(
            earnings.study, GivenArms(answers.key, _labels(earnings.study))
        )
    if columns is not None:
        described = make_study({}, score=None, profile=columns).role("profile")
        if not described:
            raise UpliftError("profile needs a column to describe, or a list of them.")
        with_columns = replace(earnings.study, inputs=(*earnings.study.inputs, *described))
        questions["selected"] = Question(with_columns, ProfileOfRule(answers.key))
    return questions


def _labels(study: Study) -> dict[str, str]:
    """One label for each arm: the rule's own, or else the call's."""
    forms = [column.rule for column in study.inputs if isinstance(column.rule, Allocation)]
    typed = [*study.named_arms, study.control, *(label for form in forms for label in form.labels)]
    return {label_key(label): str(label) for label in typed}


def _advice(choice: Question, answer: Answer) -> tuple[Rule | None, ShownRule]:
    """The rule, unless it would read an expression, and what the page says of it."""
    (chosen,) = (part for part in answer.parts if part["table"] == "choice")
    rule, unnamed = rule_from(choice, chosen, answer.segments), unnamed_columns(choice)
    expressions = [str(column.name) for column in unnamed if column.role == "score"]
    saved = None if unnamed else rule._text
    stated = ShownRule(rule._form, rule._record, saved, expressions)
    return None if unnamed else rule, stated


def _total(earnings: pl.DataFrame, study: Study) -> pl.DataFrame:
    """The terms of `policy` that add up, over the segments that have a profit, if any has."""
    known = earnings.filter(term="profit").drop_nulls("estimate")["segment"].to_list()
    earnings = earnings.filter(pl.col("segment").is_in(known)) if known else earnings
    terms = earnings.filter(pl.col("term").is_in(_SUMS)).partition_by("term", as_dict=True)
    return pl.DataFrame(
        [
            {"term": term} | interval_of_sum(rows.to_dicts(), dependent=study.has("cluster"))
            for (term,), rows in terms.items()
        ]
    )


def _warned(text: str) -> Warned:
    message = text if isinstance(text, Message) else Message(text)
    return Warned(str(text), message.kind, message.segments)


def _terms(study: Study, money: Mapping[str, Any], budget: float | None) -> Terms:
    columns = {role: iter(study.role(role)) for role in ("value", "cost", "incurred")}

    def price(role: str, given: object) -> Any:
        """A number, or the name of the role's next column."""
        if given is None or is_amount(given):
            return None if given is None else valid.number(role, given)
        if isinstance(given, Mapping):
            labels = _labels(study)
            return {labels[label_key(arm)]: price(role, each) for arm, each in given.items()}
        return str(next(columns[role]).label)

    given = {**money, "budget": budget}
    return Terms(**{name: price(name, each) for name, each in given.items()})


def _settings(study: Study, terms: Terms | None) -> dict[str, str]:
    """The arguments needed to reproduce the numbers."""
    roles = [s.role for s in study.inputs if s.rule is None and not isinstance(s, RuleInput)]
    named = {role: [each.name for each in study.role(role)] for role in roles}
    named["treated"] = list(study.treated)
    named["control"] = [] if study.control is None else [study.control]
    named["missing"] = ["drop"] * study.drop_missing
    settings = {name: ", ".join(map(str, values)) for name, values in named.items() if values}
    for name, amount in {
        **(terms._asdict() if terms else {}),
        "resolution": study.resolution,
    }.items():
        if isinstance(amount, int | float):
            settings[name] = plain_number(amount)
    return settings


publish(report)


class Report:
    """What `report` found. Print it for a few sentences; a notebook shows the whole page.

    Attributes:
        rule: The `Rule` that is advised, or the one given. It is None without `value`, where any
            advice is withheld, for a yes/no column, and if the rule would read an expression.
    """

    __module__ = "uplift_frames"

    def __init__(self, page: Page, rule: Rule | None) -> None:
        self._page, self._rule = page, rule

    @property
    def rule(self) -> Rule | None:
        return self._rule

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page as one HTML file, with no scripts and nothing to fetch.

        A file that is already there is replaced, or left whole if the writing fails.
        """
        target = Path(path)
        if target.suffix.lower() in _OTHER_FORMATS:
            raise UpliftError(
                f"A report is saved as HTML, not {target.suffix}; name it {target.stem}.html. "
                "For a PDF, print that from a browser."
            )
        write_file(path, self._page.html(whole=True).encode(), "review.html")

    def __repr__(self) -> str:
        return self._page.text()

    def _repr_html_(self) -> str:
        return self._page.html(whole=False)
