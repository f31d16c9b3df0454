"""Pictures of the tables."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, cast, get_args

import polars as pl

from uplift_frames._errors import UpliftError, warn
from uplift_frames._methods.across.api import across
from uplift_frames._methods.allocate.api import allocate
from uplift_frames._methods.at_k import at_k
from uplift_frames._methods.bins import Balance, Bins, bins
from uplift_frames._methods.choose.cutoff import cutoff
from uplift_frames._methods.compare import compare
from uplift_frames._methods.curve import Curve, curve
from uplift_frames._methods.money import Prices
from uplift_frames._methods.monitor.api import monitor
from uplift_frames._methods.plan import plan
from uplift_frames._methods.policy.api import policy
from uplift_frames._methods.profile import profile
from uplift_frames._methods.profit import Profit, profit
from uplift_frames._plots.gather import gather
from uplift_frames._plots.subject import OVERVIEW, SIDE_BY_SIDE, Split
from uplift_frames._run.dispatch import AnyFrame
from uplift_frames._run.method import Method, check_keywords, own_parameters, publish
from uplift_frames._run.metric import Question
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import is_amount
from uplift_frames._study.columns import DEFAULTS
from uplift_frames._trial.segments import as_text

_GRID, _EXACT_UP_TO = 200, 2_000
_MOST_IN_A_PANEL = 400

_Asking = Callable[..., dict[str, Question]]


class _Kind(NamedTuple):
    options: Mapping[str, inspect.Parameter]
    questions: _Asking
    """From the options and the study arguments, the tables that it draws."""


def _as_method(function: Method[...]) -> _Kind:
    return _Kind(own_parameters(function), lambda **o: {function.__name__: function.question(**o)})


def _curve(kind: Literal["uplift", "qini", "rate"]) -> _Kind:
    def questions(points: int | None = None, **options: Any) -> dict[str, Question]:
        question = curve.question(kind, points=_GRID if points is None else points, **options)
        if points is None and options.get("band") != "simultaneous":
            exact = replace(cast(Curve, question.result), exact_up_to=_EXACT_UP_TO)
            question = replace(question, result=exact)
        return {kind: question}

    return _Kind({n: p for n, p in own_parameters(curve).items() if n != "kind"}, questions)


def _balance(**options: Any) -> dict[str, Question]:
    question = bins.question(**options)
    question.study.refuse_ratios()
    question.study.require_arms("plot('balance')")
    return {"bins": replace(question, result=Balance(cast(Bins, question.result).shares))}


def _calibration(**options: Any) -> dict[str, Question]:
    question = bins.question(**options)
    question.study.refuse_ratios()
    return {"bins": question}


def _profit(budget: float | None = None, **options: Any) -> dict[str, Question]:
    line = profit.question(**options)
    options["points"] = min(cast(Profit, line.result).points, valid.MOST_JOINT_POINTS)
    return {
        "profit": line,
        "cutoff": cutoff.question(budget=budget, **options),
    }


def _cost(**options: Any) -> dict[str, Question]:
    questions = _profit(**options)
    if is_amount(price := options.get("cost", 0)) and not price and options.get("incurred") is None:
        raise UpliftError("plot('cost') needs something spent; pass cost= or incurred=.")
    line = questions["profit"]
    # What is earned when a unit is worth 1 and nothing is spent is the extra outcome itself.
    alone = replace(cast(Profit, line.result), prices=Prices(1.0, 0.0))
    return questions | {"incremental": replace(line, result=alone)}


def _policy(term: object = None, **options: Any) -> dict[str, Question]:
    return {"policy": policy.question(**options)}


def _one_term(table: pl.DataFrame, term: object) -> pl.DataFrame:
    """Which terms there are depends on the other options."""
    terms = table["term"].unique(maintain_order=True).to_list()
    if term is None:
        term = next(name for name in ("profit", "effect", "incremental") if name in terms)
    valid.choice("term", term, *terms)
    return table.filter(term=term)


def _periods(table: pl.DataFrame, question: Question) -> Split:
    periods = table.unique("place").sort("place")["period"]
    return Split([str(question.study.inner[0].name)], [[as_text(each)] for each in periods])


def _overview(**options: Any) -> dict[str, Question]:
    parts = (_KINDS[kind] for kind in ("qini", "rate", "bins"))
    return {
        name: question
        for own, ask in parts
        for name, question in ask(
            **{n: v for n, v in options.items() if n in own or n in DEFAULTS}
        ).items()
    }


_BINNED = {"bins": own_parameters(bins)["bins"]}
_KINDS = {
    **{kind: _curve(kind) for kind in get_args(Literal["uplift", "qini", "rate"])},
    "at_k": _as_method(at_k),
    "bins": _as_method(bins),
    "balance": _Kind(_BINNED, _balance),
    "calibration": _Kind(_BINNED, _calibration),
    "compare": _as_method(compare),
    "profit": _Kind(own_parameters(cutoff), _profit),
    "cost": _Kind(own_parameters(cutoff), _cost),
    "allocate": _as_method(allocate),
    "policy": _Kind(own_parameters(policy) | own_parameters(_policy), _policy),
    "across": _as_method(across),
    "monitor": _as_method(monitor),
    "plan": _as_method(plan),
    "profile": _as_method(profile),
    "overview": _Kind(
        {n: own_parameters(curve)[n] for n in ("points", "band")} | _BINNED, _overview
    ),
}


def plot(
    frame: AnyFrame,
    kind: Literal[
        "uplift",
        "qini",
        "rate",
        "at_k",
        "bins",
        "balance",
        "calibration",
        "compare",
        "profit",
        "cost",
        "allocate",
        "policy",
        "across",
        "monitor",
        "plan",
        "profile",
        "overview",
    ] = "uplift",
    *,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw a method's numbers, with a panel for each segment and outcome. A LazyFrame is collected.

    Args:
        kind: "uplift", "qini" and "rate" take the options of `curve`; without `points` they draw
            every distinct score up to 2,000, and past that a grid of 200. "at_k", "bins",
            "compare", "across", "monitor", "allocate", "plan" and "profile" take those methods'
            options. "balance" (the treated share) and "calibration" take `bins`. "profit" and
            "cost" (the extra outcome against its cost) take those of `cutoff`. "policy" takes that
            method's, and the `term` to draw: by default "profit" with `value`, and otherwise
            "effect" ("incremental" with `assign`). "overview" shows Qini, uplift@k, bins and
            calibration, and takes `points`, `band` and `bins`.
        ax: A matplotlib Axes to draw on, or one for each panel.

    Returns:
        The Axes, or an array of them with `by`, several outcomes or "overview". There are 36
        panels at most. "at_k" and "policy" hold up to 400 segments in one panel.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> ax = df.uplift.plot("qini", score=["score", "weak_score"])
        >>> ax.figure.savefig("qini.png")
    """
    valid.choice("kind", kind, *_KINDS)
    own, questions = _KINDS[kind]
    check_keywords(f"plot({kind!r})", options, [*own, *DEFAULTS, "ax"])
    for name, parameter in own.items():
        if parameter.default is parameter.empty and name not in options:
            raise TypeError(f"plot({kind!r}) needs {name}=.")

    asked = questions(**options)
    tables, subject, answer = gather(frame, asked, _most_segments(kind, asked))
    if kind == "policy":
        tables = {kind: _one_term(tables[kind], options.get("term"))}
    if kind == "monitor":
        subject = replace(subject, periods=_periods(tables[kind], asked[kind]))
    warn(answer.warnings)

    from uplift_frames._plots.figure import draw

    budget = options.get("budget") if "cutoff" in asked else None
    subject = replace(
        subject,
        simultaneous=options.get("band") == "simultaneous",
        given_grid=options.get("points") is not None,
        relative=bool(options.get("relative")),
        n_given=options.get("n") is not None,
        priced=options.get("value") is not None,
        budget=None if budget is None else valid.amount("budget", budget),
    )
    return draw(kind, tables, subject, ax)


def _most_segments(kind: str, questions: Mapping[str, Question]) -> int:
    outcomes = len(next(iter(questions.values())).study.role("outcome"))
    panels = max(outcomes, 1) * (len(OVERVIEW) if kind == "overview" else 1)
    if panels > valid.MOST_PANELS:
        raise UpliftError(
            f"{outcomes} outcomes would need {panels} panels, and a plot has "
            f"{valid.MOST_PANELS} at most; draw fewer at a time."
        )
    return _MOST_IN_A_PANEL if kind in SIDE_BY_SIDE else valid.MOST_PANELS // panels


publish(plot)
