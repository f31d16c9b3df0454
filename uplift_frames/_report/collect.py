"""Puts a report's questions to the frame, and makes its `Contents` of the answers."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

import polars as pl

from uplift_frames._errors import Message, UpliftError, warn
from uplift_frames._methods.choose.api import rule_from, unnamed_columns
from uplift_frames._methods.choose.arms import rule_of_arms
from uplift_frames._plots.gather import Gathered, gather, gather_arms
from uplift_frames._plots.numbers import places_for, plain_number
from uplift_frames._plots.subject import Split, Tables
from uplift_frames._report import questions as ask
from uplift_frames._report.contents import Contents, ShownRule, Terms, Warned
from uplift_frames._report.questions import Questions, Request
from uplift_frames._report.totals import total_of_terms
from uplift_frames._rule import Rule
from uplift_frames._rules.forms import Allocation, Record, Targeting
from uplift_frames._run.arms import for_each_arm
from uplift_frames._run.dispatch import AnyFrame, ask_now
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import is_amount, label_key
from uplift_frames._study.columns import RuleInput
from uplift_frames._study.study import EachArmError, Study
from uplift_frames._version import VERSION

_TOTALS = ("estimate", "conf_low", "conf_high", "total_cost")


def collect(frame: AnyFrame, request: Request, title: str | None) -> Contents:
    if request.rule is not None:
        contents = _of_rule(frame, request)
    elif request.study.get("arms") is None:
        contents = _of_treatment(frame, request)
    else:
        contents = _of_arms(frame, request)
    warn(each.text for each in contents.warnings)
    return contents if title is None else replace(contents, title=title)


def _of_rule(frame: AnyFrame, request: Request) -> Contents:
    try:
        questions = ask.of_rule(request)
    except EachArmError:
        raise UpliftError(
            "A rule that says yes or no is tested on one treatment. Name it in treated=, and pass "
            "arms=None."
        ) from None
    study, found = questions["policy"].study, gather(frame, questions, valid.MOST_PANELS)
    total = total_of_terms(found.tables["policy"], dependent=study.has("cluster"))
    contents = _contents(request, study, found._replace(tables={**found.tables, "total": total}))
    return replace(contents, rule=_shown(request.rule) if isinstance(request.rule, Rule) else None)


def _of_treatment(frame: AnyFrame, request: Request) -> Contents:
    questions = ask.of_treatment(request, cost=request.money["cost"], **request.study)
    found = gather(frame, _ready(request, questions), valid.MOST_PANELS)
    contents = _contents(request, questions["headcount"].study, found)
    if (choice := questions.get("choice")) is None:
        return contents
    (chosen,) = (part for part in found.answer.parts if part["table"] == "choice")
    rule, unnamed = rule_from(choice, chosen, found.answer.segments), unnamed_columns(choice)
    shown = _shown(rule if request.has_score else _without_models(rule))
    expressions = [str(column.name) for column in unnamed if column.role == "score"]
    return replace(
        contents, rule=shown._replace(usable=None, expressions=expressions) if unnamed else shown
    )


def _of_arms(frame: AnyFrame, request: Request) -> Contents:
    """Each arm is read as one more segment. The advice weighs them together, in its own reading."""
    choice = None if request.money["value"] is None else ask.of_arms(request)
    # Each arm's own comparison leaves out the other arms' people, so it is scaled afterwards.
    unscaled = request._replace(money={**request.money, "population": None})
    by_arm = for_each_arm(
        partial(ask.of_treatment, unscaled), {**request.study, "cost": request.money["cost"]}
    )
    ready = {arm: _ready(request, questions) for arm, questions in by_arm.items()}
    found = gather_arms(frame, ready, max(valid.MOST_PANELS // len(ready), 1))
    study = next(iter(by_arm.values()))["headcount"].study
    if choice is None:
        return _arms_as_segments(_contents(request, study, found))
    answer = ask_now(frame, choice if request.has_score else ask.with_constant_scores(choice))
    rule = rule_of_arms(choice, answer)
    # Arms may drop different incomplete rows, so the advice says how large the campaign is.
    people = cast(Record, rule._record).people
    contents = _arms_as_segments(_contents(request, study, found, choice.study, people))
    return _with_advice_on_arms(frame, request, contents, rule, answer.warnings)


def _with_advice_on_arms(
    frame: AnyFrame, request: Request, contents: Contents, rule: Rule, warnings: Sequence[str]
) -> Contents:
    form, record = cast(Allocation, rule._form), cast(Record, rule._record)
    tables = {"headcount": contents.tables["headcount"].head(1)}
    if record.share:
        questions = ask.of_advised_arms(request, rule, {arm.label: arm.cost for arm in form.arms})
        tables = dict(gather(frame, questions, 1).tables)
    tables["headcount"] = _with_campaign(tables["headcount"], record.people)

    told = {each.kind for each in contents.warnings}
    own = [each._replace(segments=()) for each in map(_warned, warnings)]
    whole = replace(contents, tables=tables, subject=replace(contents.subject, split=None))
    return replace(
        contents,
        warnings=[*contents.warnings, *(each for each in own if each.kind not in told)],
        campaign=replace(whole, warnings=own, rule=_shown(rule)),
    )


def _ready(request: Request, questions: Questions) -> Questions:
    """The questions as they are put. A profile of those chosen stands in for the choice."""
    if "selected" in questions:
        selected = replace(questions["selected"], checks=questions["choice"].checks)
        questions = {"selected": selected} | {
            name: each for name, each in questions.items() if name not in ("choice", "selected")
        }
    if request.has_score:
        return questions
    return {name: ask.with_constant_scores(each) for name, each in questions.items()}


def _shown(rule: Rule) -> ShownRule:
    return ShownRule(rule._form, rule._record, rule)


def _without_models(rule: Rule) -> Rule:
    """The rule of a trial with no score, which must not name the constant that stood in for one."""
    form, record = cast(Targeting, rule._form), rule._record
    assert record is not None
    return Rule._chosen(
        replace(form, selections=[replace(each, model=None) for each in form.selections]),
        replace(record, segments=[{**row, "model": None} for row in record.segments]),
    )


def _contents(
    request: Request,
    study: Study,
    found: Gathered,
    priced: Study | None = None,
    people: float | None = None,
) -> Contents:
    """With arms, `priced` holds all their columns of cost, and `people` are in the campaign."""
    terms = None if request.money["value"] is None else _terms(priced or study, request)
    counts = _with_campaign(
        found.tables["headcount"], people or (terms.population if terms else None)
    )
    tables = {**found.tables, "headcount": counts}
    kind = "Uplift review" if request.has_score else "A/B test"
    return Contents(
        title=f"{kind if request.rule is None else 'Test of a rule'}: {found.subject.outcomes[0]}",
        tables=tables,
        subject=found.subject,
        level=cast(float, study.level),
        warnings=[_warned(each) for each in found.answer.warnings],
        settings=_settings(request, study, terms, tables),
        terms=terms,
        money_places=_money_places(tables),
        version=VERSION,
    )


def _with_campaign(counts: pl.DataFrame, population: float | None) -> pl.DataFrame:
    """Adds the people in each row's `by_segment`: in the `trial`, and in the `campaign`.

    With arms a segment has a row for each, and all those rows count the same control group.
    """
    people = pl.col("n").first() + pl.col("n_treated").slice(1).sum()
    counts = counts.with_columns(by_segment="segment", trial=people.over("segment"))
    everyone = float(counts.unique("segment")["trial"].sum())
    return counts.with_columns(campaign=pl.col("trial") * ((population or everyone) / everyone))


def _arms_as_segments(contents: Contents) -> Contents:
    """Numbers the pairs of a segment and an arm, and puts the arms' profits on one scale."""
    pairs = contents.tables["headcount"].sort("segment", maintain_order=True)
    pairs = pairs.select(
        "segment", "arm", place=pl.int_range(pl.len()), scale=pl.col("campaign") / pl.col("n")
    )

    def renumbered(name: str, table: pl.DataFrame) -> pl.DataFrame:
        table = table.join(pairs, on=["segment", "arm"], maintain_order="left")
        if name == "profit":
            table = table.with_columns(pl.col(_TOTALS) * pl.col("scale"))
        return table.with_columns(segment="place").drop("arm", "place", "scale")

    def of_pairs(warning: Warned) -> Warned:
        own = pairs.filter(pl.col("segment").is_in(list(warning.segments)) | (not warning.segments))
        own = own if warning.arm is None else own.filter(arm=warning.arm)
        return warning._replace(segments=own["place"].to_list() if len(own) < len(pairs) else ())

    split = contents.subject.split or Split([], [[]])
    keys = [[*split.keys[segment], arm] for segment, arm in pairs.select("segment", "arm").rows()]
    tables = {name: renumbered(name, table) for name, table in contents.tables.items()}
    return replace(
        contents,
        tables=tables,
        subject=replace(contents.subject, split=Split([*split.names, "treatment"], keys)),
        warnings=[of_pairs(each) for each in contents.warnings],
        money_places=_money_places(tables),
        arms=pairs["arm"].unique(maintain_order=True).to_list(),
    )


def _money_places(tables: Tables) -> int:
    """Whole units, unless the largest sum is under 100."""
    sums: Sequence[float] = ()
    if "policy" in tables:
        amounts = pl.col("term").is_in(["total_cost", "profit", "vs_everybody"])
        sums = tables["policy"].filter(amounts)["estimate"].drop_nulls().to_list()
    elif "profit" in tables:
        sums = tables["profit"]["estimate"].drop_nulls().to_list()
    return max(places_for(max(map(abs, sums), default=0.0), 3), 0)


def _warned(text: str) -> Warned:
    message = text if isinstance(text, Message) else Message(text)
    return Warned(message, message.kind, message.segments, message.arm)


def _terms(study: Study, request: Request) -> Terms:
    def price(role: str, given: object, arm: object = None) -> Any:
        """A number, or the name of the role's column."""
        if given is None or is_amount(given):
            return None if given is None else valid.number(role, given)
        if isinstance(given, Mapping):
            labels = ask.labels_of(study) | {label_key(a): str(a) for a in study.treated}
            named = [arm for arm in given if label_key(arm) in labels]
            return {labels[label_key(arm)]: price(role, given[arm], arm) for arm in named}
        own = (c for c in study.role(role) if arm is None or label_key(c.arm) == label_key(arm))
        return str(next(own).label)

    given = {**request.money, "budget": request.budget}
    return Terms(**{name: price(name, each) for name, each in given.items()})


def _settings(
    request: Request, study: Study, terms: Terms | None, tables: Tables
) -> dict[str, str]:
    """The arguments needed to reproduce the numbers."""
    roles = [s.role for s in study.inputs if s.rule is None and not isinstance(s, RuleInput)]
    named = {role: [each.name for each in study.role(role)] for role in roles}
    if request.rule is None:
        named["score"] = (
            list(dict.fromkeys(tables["summary"]["model"])) if request.has_score else []
        )
    if study.family:
        named |= {"arms": list(study.family), "cost": []}
    else:
        named["treated"] = list(study.treated)
    named["control"] = [] if study.control is None else [study.control]
    named["missing"] = ["drop"] * study.drop_missing
    named["lower_is_better"] = [True] * study.lower_is_better
    named["rank_by"] = [request.rank_by] * (request.rank_by != "score")
    settings = {name: ", ".join(map(str, values)) for name, values in named.items() if values}
    amounts = {**(terms._asdict() if terms else {}), "resolution": study.resolution}
    return settings | {n: plain_number(x) for n, x in amounts.items() if isinstance(x, int | float)}
