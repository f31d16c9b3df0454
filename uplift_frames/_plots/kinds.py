"""The one table of plot kinds: what each asks of the frame, and how it is drawn."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, cast

import numpy as np

from uplift_frames._core.arrays import Table
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError, shown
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
from uplift_frames._methods.qini import Area, auuc, qini
from uplift_frames._plots import series
from uplift_frames._run.method import Method, own_parameters
from uplift_frames._run.metric import MODEL, Question, typed
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import is_amount
from uplift_frames._study.columns import DEFAULTS
from uplift_frames._trial.trial import Needs, Trial

_GRID, _EXACT_UP_TO = 200, 2_000


class Kind(NamedTuple):
    options: Mapping[str, inspect.Parameter]
    questions: Callable[..., dict[str, Question]]
    """Builds a question for each table drawn, from the call's options."""
    draws: str = ""
    """The name of the function that fills a panel, so that matplotlib loads lazily."""
    table: str | None = None
    """The one table that this function takes. None gives it all of them."""
    panels: tuple[str, ...] = ()
    """The kinds that make up a figure of several."""
    side_by_side: bool = False
    """All segments share one panel."""
    own_legends: bool = False
    """Each segment's panel has a legend, which gives its own areas, choice or alarms."""
    lists_rows: bool = False
    """Each row of the table takes a line, so the figure grows with them."""
    pairs_models: bool = False
    """Several models make one series, so that arms need no panels of their own."""
    naming: series.Naming = series.by_model


def _as_method(function: Method[...], draws: str, **layout: Any) -> Kind:
    name = function.__name__
    return Kind(
        own_parameters(function), lambda **o: {name: function.question(**o)}, draws, name, **layout
    )


def _curve(kind: Literal["uplift", "qini", "rate"], draws: str) -> Kind:
    def questions(points: int | None = None, **options: Any) -> dict[str, Question]:
        question = curve.question(kind, points=_GRID if points is None else points, **options)
        if points is None and options.get("band") != "simultaneous":
            exact = replace(cast(Curve, question.metric), exact_up_to=_EXACT_UP_TO)
            question = replace(question, metric=exact)
        if kind == "rate":
            return {kind: question}
        study = {name: value for name, value in options.items() if name in DEFAULTS}
        ratio = options.get("ratio", "prefix")
        area = qini.question(ratio=ratio, **study) if kind == "qini" else auuc.question(**study)
        bare = _BareArea(cast(Area, area.metric).gain, ranks_alone=bool(area.study.resolution))
        return {kind: question, "area": replace(area, metric=bare)}

    own = {n: p for n, p in own_parameters(curve).items() if n != "kind"}
    if kind == "rate":
        return Kind(own, questions, draws, kind)
    return Kind(own, questions, draws, own_legends=True)


@dataclass(frozen=True)
class _BareArea(Area):
    """An area for a legend. Its confidence interval would cost a pass over any clusters."""

    ranks_alone: bool = False
    """With `resolution`, the curve's cuts would split cells, and so give another area."""

    columns = MODEL | typed("estimate")

    def needs(self, uncertain: bool) -> Needs:
        return super().needs(False)

    def parts(self, trial: Trial) -> Iterator[Table]:
        if self.ranks_alone:
            trial = replace(trial, kept_tallies=None, needs=self.needs(False))
        return super().parts(trial)

    def table(self, trial: Trial, tally: Tally) -> Table:
        return super().table(replace(trial, study=replace(trial.study, level=None)), tally)


def _bins(*, means: bool = False, **options: Any) -> dict[str, Question]:
    question = bins.question(**options)
    if not isinstance(means, bool | np.bool_):
        raise UpliftError(f"means= is True or False, not {shown(means)}.")
    if means:
        question.study.require_arms("means=True")
    if means and options.get("relative"):
        raise UpliftError(
            "means=True draws each arm's mean, and relative=True their ratio; leave out one."
        )
    return {"bins": question}


def _balance(**options: Any) -> dict[str, Question]:
    question = bins.question(**options)
    question.study.refuse_ratios()
    question.study.require_arms("plot('balance')")
    return {"bins": replace(question, metric=Balance(cast(Bins, question.metric).shares))}


def _calibration(**options: Any) -> dict[str, Question]:
    question = bins.question(**options)
    question.study.refuse_ratios()
    return {"bins": question}


def _profit(budget: float | None = None, **options: Any) -> dict[str, Question]:
    line = profit.question(**options)
    options["points"] = min(cast(Profit, line.metric).points, valid.MOST_JOINT_POINTS)
    return {
        "profit": line,
        "cutoff": cutoff.question(budget=budget, **options),
    }


def _cost(**options: Any) -> dict[str, Question]:
    questions = _profit(**options)
    if is_amount(price := options.get("cost", 0)) and not price and options.get("incurred") is None:
        whose = f" on arm {options['treated'][0]!r}" if options.get("arms") else ""
        raise UpliftError(f"plot('cost') needs something spent{whose}; pass cost= or incurred=.")
    line = questions["profit"]
    # What is earned when a unit is worth 1 and nothing is spent is the extra outcome itself.
    alone = replace(cast(Profit, line.metric), prices=Prices(1.0, 0.0))
    return questions | {"incremental": replace(line, metric=alone)}


def _policy(term: object = None, **options: Any) -> dict[str, Question]:
    return {"policy": policy.question(**options)}


def _overview(**options: Any) -> dict[str, Question]:
    questions: dict[str, Question] = {}
    for kind in (KINDS[name] for name in ("qini", "rate", "bins")):
        own = {n: v for n, v in options.items() if n in kind.options or n in DEFAULTS}
        questions |= kind.questions(**own)
    return questions


_BINNED = {"bins": own_parameters(bins)["bins"]}


KINDS = {
    "uplift": _curve("uplift", "curves.gain"),
    "qini": _curve("qini", "curves.gain"),
    "rate": _curve("rate", "curves.rate"),
    "at_k": _as_method(at_k, "side_by_side.at_k", side_by_side=True, naming=series.by_depth),
    "bins": Kind(own_parameters(bins) | own_parameters(_bins), _bins, "slices.bins", "bins"),
    "balance": Kind(_BINNED, _balance, "slices.balance", "bins"),
    "calibration": Kind(_BINNED, _calibration, "slices.calibration", "bins"),
    "compare": _as_method(
        compare,
        "slices.comparison",
        lists_rows=True,
        pairs_models=True,
        naming=series.single("Paired difference"),
    ),
    "profit": Kind(own_parameters(cutoff), _profit, "money.profit", own_legends=True),
    "cost": Kind(own_parameters(cutoff), _cost, "money.cost", own_legends=True),
    "allocate": _as_method(
        allocate, "money.budgets", naming=series.single("Arms chosen by score and cost")
    ),
    "policy": Kind(
        own_parameters(policy) | own_parameters(_policy),
        _policy,
        "side_by_side.policy",
        "policy",
        side_by_side=True,
        naming=series.by_rule,
    ),
    "across": _as_method(across, "forest.across", lists_rows=True),
    "monitor": _as_method(
        monitor, "monitor.monitor", own_legends=True, naming=series.single("All periods so far")
    ),
    "plan": _as_method(plan, "people.plan", naming=series.by_plan),
    "profile": _as_method(profile, "people.profile", lists_rows=True),
    "overview": Kind(
        {n: own_parameters(curve)[n] for n in ("points", "band")} | _BINNED,
        _overview,
        panels=("qini", "rate", "bins", "calibration"),
    ),
}
