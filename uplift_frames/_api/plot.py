"""Pictures of the tables."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal, NamedTuple, cast, get_args

import polars as pl

from uplift_frames._api.allocate import allocate
from uplift_frames._api.curves import curve
from uplift_frames._api.decisions import cutoff, profit
from uplift_frames._api.depth import bins
from uplift_frames._api.method import Method, check_keywords, own_parameters, publish
from uplift_frames._api.models import compare
from uplift_frames._core.tables.bins import Balance, Bins
from uplift_frames._core.tables.curves import Curve
from uplift_frames._core.tables.profit import Profit
from uplift_frames._errors import warn
from uplift_frames._hosts.dispatch import AnyFrame, ask_now
from uplift_frames._hosts.tables import polars_table
from uplift_frames._request import arguments as valid
from uplift_frames._request.question import Question
from uplift_frames._request.roles import DEFAULTS

_GRID, _EXACT_UP_TO = 200, 2_000
_OVERVIEW_PANELS = 4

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
    return {"bins": replace(question, result=Balance(cast(Bins, question.result).count))}


def _profit(budget: float | None = None, **options: Any) -> dict[str, Question]:
    line = profit.question(**options)
    options["points"] = min(cast(Profit, line.result).points, valid.MOST_JOINT_POINTS)
    return {
        "profit": line,
        "cutoff": cutoff.question(budget=budget, **options),
    }


def _overview(**options: Any) -> dict[str, Question]:
    parts = (_KINDS[kind] for kind in ("qini", "rate", "bins"))
    return {
        name: question
        for own, ask in parts
        for name, question in ask(
            **{n: v for n, v in options.items() if n in own or n in DEFAULTS}
        ).items()
    }


_BINNED = own_parameters(bins)
_KINDS = {
    **{kind: _curve(kind) for kind in get_args(Literal["uplift", "qini", "rate"])},
    "bins": _as_method(bins),
    "balance": _Kind(_BINNED, _balance),
    "calibration": _as_method(bins),
    "compare": _as_method(compare),
    "profit": _Kind(own_parameters(cutoff), _profit),
    "allocate": _as_method(allocate),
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
        "bins",
        "balance",
        "calibration",
        "compare",
        "profit",
        "allocate",
        "overview",
    ] = "uplift",
    *,
    ax: Any = None,
    **options: Any,
) -> Any:
    """Draw a method's numbers, with a panel for each segment. A LazyFrame is collected.

    Args:
        kind: "uplift", "qini" and "rate" take the options of `curve`; without `points` they draw
            every distinct score up to 2,000, and past that a grid of 200. "bins", "balance" (the
            treated share) and "calibration" take `bins`. "compare" and "allocate" take those
            methods' options, and "profit" those of `cutoff`. "overview" shows Qini, uplift@k,
            bins and calibration, and takes `points`, `band` and `bins`.
        ax: A matplotlib Axes to draw on, or one for each panel.

    Returns:
        The Axes, or an array of them with `by` or "overview". There are 36 panels at most.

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

    most = valid.MOST_PANELS // (_OVERVIEW_PANELS if kind == "overview" else 1)
    tables: dict[str, pl.DataFrame] = {}
    warnings: dict[str, None] = {}
    for name, question in questions(**options).items():
        answer = ask_now(frame, replace(question, most_segments=most))
        warnings |= dict.fromkeys(answer.warnings)
        baseline = {"overall": float} if name == "bins" else {}
        tables[name] = polars_table(answer, {"segment": int} | question.schema | baseline, {})
    warn(warnings)

    from uplift_frames._plots.figure import draw
    from uplift_frames._plots.panel import Wording

    segments, checked = answer.segments, question.study
    titles = [segments.title(number) for number in range(len(segments))] if segments.slots else None
    wording = Wording(
        outcome=str(checked.role("outcome")[0].name),
        level=checked.level,
        simultaneous=options.get("band") == "simultaneous",
        by_propensity=checked.has("propensity"),
        given_grid=options.get("points") is not None,
    )
    return draw(kind, tables, titles, wording, ax)


publish(plot)
