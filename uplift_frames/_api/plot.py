"""Pictures of the tables."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Literal

import polars as pl

from uplift_frames import _arguments as check
from uplift_frames._api.allocate import allocate_question
from uplift_frames._api.curves import curve_question
from uplift_frames._api.decisions import cutoff_question, profit_question
from uplift_frames._api.depth import bins_question
from uplift_frames._api.method import check_keywords, method
from uplift_frames._api.models import compare_question
from uplift_frames._errors import warn
from uplift_frames._hosts.dispatch import AnyFrame, ask_now
from uplift_frames._hosts.tables import polars_table
from uplift_frames._question import Question
from uplift_frames._study import DEFAULTS, make_study

_GRID, _EXACT_UP_TO = 200, 2_000
_OVERVIEW_PANELS = 4

Questions = Callable[..., dict[str, Question]]
"""From the study arguments and a kind's own options, the tables that it draws."""


def _curve(kind: str) -> Questions:
    def questions(
        study: Mapping[str, Any],
        ratio: str = "prefix",
        normalize: str = "none",
        points: int | None = None,
        band: str = "pointwise",
    ) -> dict[str, Question]:
        exact_up_to = _EXACT_UP_TO if points is None and band == "pointwise" else 0
        points = _GRID if points is None else points
        return {
            kind: curve_question(
                make_study(study), kind, ratio, normalize, points, band, exact_up_to
            )
        }

    return questions


def _binned(kind: str) -> Questions:
    def questions(study: Mapping[str, Any], bins: int = 10) -> dict[str, Question]:
        question = bins_question(make_study(study), bins, balance=kind == "balance")
        return {"bins": replace(question, columns=(*question.columns, "overall"))}

    return questions


def _compare(
    study: Mapping[str, Any], metric: str = "qini", k: object = None, reference: Any = None
) -> dict[str, Question]:
    return {"compare": compare_question(make_study(study), metric, k, reference)}


def _profit(
    study: Mapping[str, Any],
    value: float,
    cost: object,
    budget: float | None = None,
    population: float | None = None,
    points: int = 100,
) -> dict[str, Question]:
    profit = profit_question(study, value, cost, population, points)
    points = min(points, check.MOST_JOINT_POINTS)
    return {
        "profit": profit,
        "cutoff": cutoff_question(study, value, cost, population, points, budget),
    }


def _allocate(
    study: Mapping[str, Any], cost: object, budget: object = None, points: int = 100
) -> dict[str, Question]:
    return {"allocate": allocate_question(study, cost, budget, points)}


def _overview(
    study: Mapping[str, Any], points: int | None = None, band: str = "pointwise", bins: int = 10
) -> dict[str, Question]:
    curves = (_curve(kind)(study, points=points, band=band) for kind in ("qini", "rate"))
    return next(curves) | next(curves) | _binned("bins")(study, bins)


_KINDS: dict[str, Questions] = {
    **{kind: _curve(kind) for kind in ("uplift", "qini", "rate")},
    **{kind: _binned(kind) for kind in ("bins", "balance", "calibration")},
    "compare": _compare,
    "profit": _profit,
    "allocate": _allocate,
    "overview": _overview,
}


@method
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
    check.choice("kind", kind, *_KINDS)
    study = {name: options.pop(name) for name in DEFAULTS if name in options}
    _, *own = inspect.signature(_KINDS[kind]).parameters.values()
    check_keywords(f"plot({kind!r})", options, [*(p.name for p in own), *DEFAULTS, "ax"])
    for parameter in own:
        if parameter.default is parameter.empty and parameter.name not in options:
            raise TypeError(f"plot({kind!r}) needs {parameter.name}=.")

    most = check.MOST_PANELS // (_OVERVIEW_PANELS if kind == "overview" else 1)
    tables: dict[str, pl.DataFrame] = {}
    warnings: dict[str, None] = {}
    for name, question in _KINDS[kind](study, **options).items():
        answer = ask_now(frame, replace(question, most_segments=most))
        warnings |= dict.fromkeys(answer.warnings)
        numbered = replace(
            question, columns=("segment", *question.columns), study=_unsplit(question)
        )
        tables[name] = polars_table(answer, numbered, {}).cast({"segment": pl.Int64})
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


def _unsplit(question: Question) -> Any:
    """Panels go by segment number, so the `by` columns are not needed and cannot clash."""
    study = question.study
    return replace(study, slots=tuple(slot for slot in study.slots if slot.role != "by"))
