"""The one entry point for writing a metric as a function of a ranking.

docs/architecture.md has an example. The metric gets every study argument, backend, check and
kind of confidence interval, and writes none of them itself.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial, wraps
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Table
from uplift_frames._core.cuts import Cuts, cut_at_shares
from uplift_frames._core.estimate import Estimate, Slice, top_slice
from uplift_frames._core.means import DIFFERENCE
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError
from uplift_frames._inference.intervals import interval
from uplift_frames._inference.measure import measure
from uplift_frames._run.method import Method, method
from uplift_frames._run.metric import INTERVAL, MODEL, PerModel, Question
from uplift_frames._study import arguments as valid
from uplift_frames._study.columns import DEFAULTS
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs, Trial

__all__ = ["Estimate", "Ranking", "metric"]


@dataclass(frozen=True)
class Ranking:
    """One model's ranking, in all segments at once."""

    tally: Tally
    full: Tally
    """The tally of all rows. It differs from `tally` while a jackknife leaves out a cluster."""
    cuts: list[Cuts] = field(default_factory=list)
    """Every cut that has been asked for."""

    def top(self, k: float) -> Slice:
        """The share `k` of people with the highest scores."""
        (share,) = valid.shares(valid.number("k", k))
        return top_slice(self._cut(share))

    def between(self, start: float, end: float) -> Slice:
        """The people from the share `start` to the share `end`, counted from the top."""
        if not 0 <= start < end <= 1:
            raise UpliftError(
                f"A slice runs between rising shares from 0 to 1, not {start} to {end}."
            )
        return Slice(self._cut(end), self._cut(start))

    def everyone(self) -> Slice:
        return Slice(self._cut(1.0))

    def _cut(self, share: float) -> Cuts:
        self.cuts.append(cut_at_shares(self.full, np.array([share])).on(self.tally))
        return self.cuts[-1]


@dataclass(frozen=True)
class _OfRanking(PerModel):
    statistic: Callable[[Ranking], Estimate]

    columns = MODEL | INTERVAL

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, (*DIFFERENCE.features, "raw_t", "raw_c"), cuts=self._cuts)

    def _cuts(self, tally: Tally) -> list[Cuts]:
        """Where a pooled ranking must stay exact: wherever the statistic cuts it."""
        self.statistic(ranking := Ranking(tally, tally))
        return ranking.cuts

    def table(self, trial: Trial, tally: Tally) -> Table:
        measured = measure(trial, tally, lambda other: [self.statistic(Ranking(other, tally))])
        return {"segment": measured.segment} | interval(trial, measured)


def metric(statistic: Callable[..., Estimate]) -> Method[...]:
    """Make a public method of `statistic(ranking, ...)`, whose other parameters are its options.

    The result has the columns `model, std_error, estimate, conf_low, conf_high`.
    """
    signature = inspect.signature(statistic)
    _, *options = signature.parameters.values()
    signature = signature.replace(parameters=options)

    @wraps(statistic)
    def question(*arguments: Any, **keywords: Any) -> Question:
        study = {name: keywords.pop(name) for name in DEFAULTS if name in keywords}
        own = signature.bind(*arguments, **keywords).arguments
        return Question(make_study(study), _OfRanking(partial(statistic, **own)))

    question.__signature__ = signature  # type: ignore[attr-defined]
    return method(question)
