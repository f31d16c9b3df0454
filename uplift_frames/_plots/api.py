"""`plot`: draw a method's table."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import polars as pl

from uplift_frames._errors import UpliftError, counted, warn
from uplift_frames._plots.gather import gather_arms
from uplift_frames._plots.kinds import KINDS
from uplift_frames._plots.options import Appearance
from uplift_frames._plots.subject import Split
from uplift_frames._run.arms import for_each_arm
from uplift_frames._run.dispatch import AnyFrame
from uplift_frames._run.guesses import METHODS
from uplift_frames._run.method import check_keywords, publish
from uplift_frames._study import arguments as valid
from uplift_frames._study.columns import DEFAULTS
from uplift_frames._study.study import Study
from uplift_frames._trial.segments import as_text

_MOST_IN_A_PANEL = 400


def _one_term(table: pl.DataFrame, term: object) -> pl.DataFrame:
    """Keep one term of `policy`. Which exist depends on the other options."""
    terms = table["term"].unique(maintain_order=True).to_list()
    if term is None:
        term = next(name for name in ("profit", "effect", "incremental") if name in terms)
    valid.choice("term", term, *terms)
    return table.filter(term=term)


def _with_periods(table: pl.DataFrame, study: Study) -> tuple[pl.DataFrame, Split]:
    """Each arm numbers its own periods, so `place` is set afresh among those of all arms."""
    periods = table.group_by("period", maintain_order=True).agg(pl.max("place"))
    periods = periods.sort("place", maintain_order=True).with_columns(place=pl.int_range(pl.len()))
    table = table.drop("place").join(periods, on="period", maintain_order="left")
    return table, Split([str(study.inner[0].name)], [[as_text(each)] for each in periods["period"]])


def plot(
    frame: AnyFrame,
    kind: str = "uplift",
    *,
    ax: Any = None,
    color: Any = None,
    label: str | Sequence[str] | Mapping[Any, str] | None = None,
    title: str | Sequence[str] | None = None,
    figsize: tuple[float, float] | None = None,
    legend: bool = True,
    **options: Any,
) -> Any:
    """Plot a Qini curve, uplift curve, decile chart or any other method's result, with matplotlib.

    Each segment and outcome has a panel, and a LazyFrame is collected.

    With `arms`, each arm has a line or bar; it has a panel of its own if it has several models.

    Args:
        kind: "uplift", "qini" and "rate" take the options of `curve`; without `points` they draw
            every distinct score up to 2,000, and past that a grid of 200. The legends of the first
            two give each model's `auuc()` or `qini()`, per person. "at_k", "bins", "compare",
            "across", "monitor", "allocate", "plan" and "profile" take those methods' options, and
            "bins" also `means=True`, to show each arm's mean outcome in place of the difference.
            "balance" (the treatment rate) and "calibration" take `bins`. "profit" and "cost" (the
            incremental outcome against its cost) take those of `cutoff`. "policy" takes that
            method's, and the `term` to draw: by default "profit" with `value`, and otherwise
            "effect" ("incremental" with `assign`). "overview" shows Qini, uplift@k, bins and
            calibration, and takes `points`, `band` and `bins`.
        ax: A matplotlib Axes to draw on, or one for each panel. A second call on the same Axes
            takes the next colours, and adds to the legend.
        color: A colour, a list of colours, or a dict from models or arms to colours. By default
            the colours are those of the active matplotlib style.
        label: The name in the legend. For several models or arms, a list or a dict of names, or
            one text to put before each name.
        title: The title; with several panels, that of the figure, or a list with one for each.
        figsize: The figure's width and height, in inches.
        legend: Whether to draw the legend.

    Returns:
        The Axes, or an array of them with `by`, several outcomes or "overview". There are 36
        panels at most. "at_k" and "policy" hold up to 400 segments in one panel.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> ax = df.uplift.plot("qini", score=["score", "weak_score"])
        >>> ax.figure.savefig("qini.png")
    """
    if isinstance(kind, str) and kind in METHODS:
        raise UpliftError(f"There is no plot {kind!r}. {METHODS[kind]}")
    valid.choice("kind", kind, *KINDS)
    own, appearance = KINDS[kind].options, Appearance(color, label, title, figsize, legend)
    check_keywords(f"plot({kind!r})", options, [*own, *DEFAULTS, "ax", *vars(appearance)])
    for name, parameter in own.items():
        if parameter.default is parameter.empty and name not in options:
            raise TypeError(f"plot({kind!r}) needs {name}=.")
    appearance.check()

    by_arm = for_each_arm(KINDS[kind].questions, options)
    studies = [next(iter(questions.values())).study for questions in by_arm.values()]
    # An arm is a series, unless it has several models, which are then the series of its panel.
    has_series = not KINDS[kind].pairs_models and any(len(each.models) > 1 for each in studies)
    arm_panels = None not in by_arm and has_series
    most = _most_segments(kind, studies[0], len(by_arm) if arm_panels else 1)
    tables, subject, answer = gather_arms(frame, by_arm, most)
    if kind == "policy":
        tables = {kind: _one_term(tables[kind], options.get("term"))}
    if kind == "monitor":
        table, periods = _with_periods(tables[kind], studies[0])
        tables, subject = {kind: table}, replace(subject, periods=periods)
    warn(answer.warnings)

    from uplift_frames._plots.figure import draw

    budget = options.get("budget") if "cutoff" in tables else None
    subject = replace(
        subject,
        simultaneous=options.get("band") == "simultaneous",
        given_grid=options.get("points") is not None,
        relative=bool(options.get("relative")),
        means=bool(options.get("means")),
        arm_panels=arm_panels,
        n_given=options.get("n") is not None,
        priced=options.get("value") is not None,
        budget=None if budget is None else valid.amount("budget", budget),
    )
    return draw(kind, tables, subject, ax, appearance)


def _most_segments(kind: str, study: Study, arms: int) -> int:
    """`arms` is the number of those that have panels of their own."""
    outcomes = len(study.role("outcome"))
    panels = max(outcomes, 1) * arms * max(len(KINDS[kind].panels), 1)
    if panels > valid.MOST_PANELS:
        many = counted(outcomes, "outcome") + (f" and {arms} arms" if arms > 1 else "")
        raise UpliftError(
            f"{many} would need {panels} panels, and a plot has {valid.MOST_PANELS} at most; "
            "draw fewer at a time."
        )
    return _MOST_IN_A_PANEL if KINDS[kind].side_by_side else valid.MOST_PANELS // panels


publish(plot)
