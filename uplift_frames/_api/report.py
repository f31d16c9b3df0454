"""The answer, for someone who will not read a table."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.metadata import version
from typing import Any, Unpack

from uplift_frames._api.curves import curve
from uplift_frames._api.decisions import cutoff, profit
from uplift_frames._api.depth import at_k, bins
from uplift_frames._api.diagnostics import check
from uplift_frames._api.gather import gather
from uplift_frames._api.method import check_keywords, own_parameters, publish
from uplift_frames._api.models import summary
from uplift_frames._api.profile import profile
from uplift_frames._errors import UpliftError, warn
from uplift_frames._hosts.dispatch import AnyFrame
from uplift_frames._plots.numbers import plain_number
from uplift_frames._report.report import Contents, Report
from uplift_frames._request import arguments as valid
from uplift_frames._request.arms import is_amount
from uplift_frames._request.question import Question
from uplift_frames._request.roles import DEFAULTS
from uplift_frames._request.slots import Bound, unbound
from uplift_frames._request.study import Name, NamedColumns, StudyArguments

_POINTS, _FIFTHS = 100, 5


def report(
    frame: AnyFrame,
    *,
    k: float = 0.2,
    value: float | Name | None = None,
    cost: float | Name = 0,
    incurred: Name | None = None,
    budget: float | None = None,
    population: float | None = None,
    profile: NamedColumns | None = None,
    title: str | None = None,
    **study: Unpack[StudyArguments],
) -> Report:
    """The findings in plain sentences, and as one page that can be mailed.

    The page gives the answer, then every warning and failed check, then plots and tables, then
    the method. Its numbers are those of `summary`, `at_k`, `bins`, `curve`, `profit`, `cutoff`
    and `profile`, on the rows that are complete for all of them. With `by` it has a section for
    each segment, up to 36. It takes one outcome, and needs a `level`.

    Args:
        k: The share at the top of the ranking that is described.
        value: The worth of one unit of outcome. With it, the report says how many to treat.
        cost, incurred, budget, population: As in `cutoff`. They need `value`.
        profile: Columns by which to describe the people in the top `k`, as in `profile`.
        title: The heading of the page.

    Returns:
        A `Report`, whose numbers are computed now. Print it, or call its `save(path)`.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> review = df.uplift.report(value=40, cost=1.5)
        >>> str(review).splitlines()[0]
        'The model "score" ranks people better than random targeting.'
        >>> review.save("review.html")
    """
    check_keywords("report()", study, [*own_parameters(report), *DEFAULTS])
    if not isinstance(title, str | None):
        raise UpliftError(f"title must be text, not {title!r}.")
    given = {"value": value, "cost": cost, "incurred": incurred}
    given |= {"budget": budget, "population": population}
    questions = _ranking(k, study) | _money(given, study)
    if profile is not None:
        questions["profile"] = _profile(profile, k, study)
    checked = questions["summary"].study
    if checked.level is None:
        raise UpliftError(
            "A report says how sure its findings are, so it needs a level such as 0.95, not None."
        )
    checked.require_one_outcome("report")

    tables, subject, answer = gather(frame, questions, valid.MOST_PANELS)
    warnings = answer.warnings
    warn(warnings)
    subject = replace(subject, budget=None if budget is None else valid.amount("budget", budget))
    title = f"Uplift review: {subject.outcomes[0]}" if title is None else title
    settings = _settings(questions, given if value is not None else {})
    installed = version("uplift-frames")
    return Report(Contents(title, tables, subject, checked.level, warnings, settings, installed))


def _ranking(k: float, study: StudyArguments) -> dict[str, Question]:
    first = summary.question(k, **study)
    return {
        "summary": first,
        "at_k": at_k.question([k] if k == 1 else [k, 1], **study),
        # Segments differ in size, and share one scale.
        "qini": curve.question(
            "qini",
            points=_POINTS,
            normalize="per_person" if first.study.has("by") else "none",
            **study,
        ),
        "bins": bins.question(_FIFTHS, **study),
        "check": check.question(**study),
    }


def _money(given: Mapping[str, Any], study: StudyArguments) -> dict[str, Question]:
    if given["value"] is not None:
        unlimited = {name: setting for name, setting in given.items() if name != "budget"}
        return {
            "profit": profit.question(**unlimited, **study),
            "cutoff": cutoff.question(**given, **study),
        }
    for name, setting in given.items():
        if setting is not None and not (name == "cost" and is_amount(setting) and setting == 0):
            raise UpliftError(f"{name}= needs value=, the worth of one unit of outcome.")
    return {}


def _profile(columns: NamedColumns, k: float, study: StudyArguments) -> Question:
    """Without the arguments that only the report's other tables use."""
    unused = ("outcome", "level", "adjust")
    own: Any = {name: given for name, given in study.items() if name not in unused}
    return profile.question(columns, k, outcome=Bound(unbound(study.get("outcome"))), **own)


def _settings(questions: Mapping[str, Question], money: Mapping[str, Any]) -> dict[str, str]:
    """What an analyst would need to make the same numbers again."""
    study = questions.get("cutoff", questions["summary"]).study
    named = {slot.role: [each.name for each in study.role(slot.role)] for slot in study.slots}
    named["treated"] = list(study.treated)
    named["control"] = [] if study.control is None else [study.control]
    named["missing"] = ["drop"] * study.drop_missing
    settings = {name: ", ".join(map(str, values)) for name, values in named.items() if values}
    for name, amount in {**money, "resolution": study.resolution}.items():
        if amount is not None and name not in settings:
            settings[name] = plain_number(valid.number(name, amount))
    return settings


publish(report)
