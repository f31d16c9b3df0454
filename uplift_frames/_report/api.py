"""`report`: a written review of models or of a rule."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Unpack

from uplift_frames._errors import UpliftError, shown
from uplift_frames._files import write_file
from uplift_frames._methods.policy.recorded import costs_to_use
from uplift_frames._report.collect import collect
from uplift_frames._report.questions import Request
from uplift_frames._report.render import Page
from uplift_frames._rule import Rule
from uplift_frames._run.dispatch import AnyFrame
from uplift_frames._run.method import check_keywords, default_score, own_parameters, publish
from uplift_frames._study.arms import is_amount
from uplift_frames._study.columns import DEFAULTS, entries
from uplift_frames._study.keywords import Name, NamedColumns, StudyArguments
from uplift_frames._study.study import refuse_kept_bias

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
    gives the advice of `choose`. With no score it gives the average treatment effect, and with
    `value` says whether treating everybody pays. With `arms` it does so for each treatment, and
    advises which to give to whom. With `rule` it chooses nothing, and says by `policy` whether that
    rule held up, fell short or failed on these rows. The page gives the answer, then what each
    warning and failed check means, then the rule in full, the plots and tables, and the method.

    All its numbers come from the rows that are complete for all of them. It has a section for each
    segment of `by` and each arm, up to 36. It takes one outcome, and needs a `level`.

    Args:
        k: The share at the top of the ranking whose effect is given.
        value: The worth of one unit of outcome. With it, the report says whom to treat.
        cost, incurred, budget, population: As in `choose`, or with `rule` as in `policy`. They
            need `value`. With `arms`, `cost` is the same for all of them, or maps each.
        rank_by: As in `choose`. It needs `value`, and does not go with `rule`.
        profile: Columns by which to describe those to be treated, as in `profile`. Where no part
            of the ranking is advised, they describe the top `k`. All are tested for balance.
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
    refuse_kept_bias("report", study)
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
    if study.get("level", DEFAULTS["level"]) is None:
        raise UpliftError(
            "A report says how sure its findings are, so it needs a level such as 0.95, not None."
        )
    # Checked first, as the methods beneath would refuse it in their own names.
    if (outcomes := len(entries("outcome", study.get("outcome")))) > 1:
        raise UpliftError(f"report takes one outcome, not {outcomes}; call it for each.")
    if rule is None:
        arguments = _of_trial(frame, study, cost, k=None if k is _TOP else k, rank_by=ranking)
    else:
        _refuse_with_rule(rule, k, budget=budget, rank_by=ranking)
        arguments = dict(study)
    request = Request(k, money, budget, rank_by, profile, rule, recorded, arguments)
    return Report(Page(collect(frame, request, title)))


def _of_trial(
    frame: AnyFrame, study: Mapping[str, Any], cost: object, **of_ranking: object
) -> dict[str, Any]:
    """The study arguments, with the score and the arms that the call implies."""
    arguments = dict(study)
    groups = [study.get(name) for name in ("within", "fold")]
    # An option of a ranking shows that a score was meant, so its absence must be an error.
    if "score" not in study and all(each is None for each in (*groups, *of_ranking.values())):
        arguments |= default_score(frame)
    if arguments.get("score", DEFAULTS["score"]) is None:
        if name := next((name for name, each in of_ranking.items() if each is not None), None):
            raise UpliftError(f"{name}= is about a ranking, so it needs a score=.")
        arguments |= {"within": None, "fold": None}
    if isinstance(cost, Mapping) and study.get("arms") is None:  # as in `choose`
        treated = study.get("treated")
        arguments |= {"arms": list(cost) if treated is None else treated, "treated": None}
    return arguments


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


publish(report)


class Report:
    """What `report` found. Print it for a few sentences; a notebook shows the whole page.

    Attributes:
        rule: The `Rule` that is advised, or the one given. It is None without `value`, where any
            advice is withheld, for a yes/no column, if the rule would read an expression, and if
            the advice is a random pick.
    """

    __module__ = "uplift_frames"

    def __init__(self, page: Page) -> None:
        self._page = page

    @property
    def rule(self) -> Rule | None:
        return self._page.outline.usable_rule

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
