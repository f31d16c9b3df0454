"""One segment's candidates, and the choice among them: a model must beat the baseline.

The baseline is the rule that would be chosen without any model: nobody, everybody, or one arm for
everybody. It is the best of few, and a model's peak is the best of many, so each is corrected for
its own winner's curse before the two are compared.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, Table, safe_divide
from uplift_frames._core.cuts import ROUNDING
from uplift_frames._core.draws import optimism_of_peak, redrawn_peaks

NOBODY, EVERYBODY, RANDOM = "nobody", "everybody", "random"
HURDLE = 1.05
"""A model's peak must exceed its optimism by this factor. A baseline gives a losing treatment a
second chance of being chosen, and this margin offsets that."""


class Candidates(NamedTuple):
    """The points of one profit curve in one segment, such as a model's depths, and then the
    baselines that treat someone."""

    table: Table
    """Each one's `estimate`, `share` and `total_cost`, and whether it `fits` the budget. Any other
    columns are read at the choice. Only a baseline may fail to fit."""
    covariance: Floats
    """[candidate, candidate], of the estimates."""
    baselines: Sequence[str]
    """The names of the last candidates, which need no model."""

    def __len__(self) -> int:
        return len(self.covariance)


class Pick(NamedTuple):
    """A candidate, by its column in the contest, with its corrected profit and gain."""

    column: int
    estimate: float
    baseline: str
    gain: float = 0.0
    reference: int | None = None
    """The column that a model's gain is measured against. None if the pick needs no model."""


@dataclass(frozen=True)
class Contest:
    """Arrays have a column for nobody, whose profit is exactly 0, and then each curve's."""

    curves: Sequence[Candidates]
    noise: Floats
    """[draw, column], from the joint law of the errors."""
    segment: int = 0
    models: Sequence[int] = (0,)
    """The number of each curve's model."""

    def column(self, name: str, nobody: Any = 0.0) -> Any:
        return np.concatenate([[nobody], *(curve.table[name] for curve in self.curves)])

    @cached_property
    def profit(self) -> Floats:
        return np.asarray(self.column("estimate"))

    @cached_property
    def variance(self) -> Floats:
        diagonals = (np.diag(curve.covariance) for curve in self.curves)
        return np.concatenate([np.zeros(1), *diagonals]).clip(min=0)

    @cached_property
    def affordable(self) -> Floats:
        """The profits, with -inf for a baseline that the budget does not allow."""
        return np.where(self.column("fits", True), self.profit, -np.inf)

    @cached_property
    def needs_model(self) -> Flags:
        flags = (np.arange(len(c)) < len(c) - len(c.baselines) for c in self.curves)
        return np.concatenate([np.zeros(1, dtype=bool), *flags])

    @cached_property
    def _starts(self) -> Index:
        return np.cumsum([1, *map(len, self.curves)])

    @cached_property
    def _rounding(self) -> float:
        return float(1_000 * ROUNDING * np.abs(self.profit).max())

    @cached_property
    def best(self) -> int:
        """The first curve with the highest peak, allowing for rounding where curves end alike."""
        peaks = np.maximum.reduceat(self.affordable, self._starts[:-1])
        return int(np.argmax(peaks >= peaks.max() - self._rounding))

    @cached_property
    def own(self) -> Index:
        """The columns of nobody and of the best curve. Its baselines stand for every curve's."""
        return np.append(0, np.arange(*self._starts[self.best : self.best + 2]))

    @cached_property
    def own_covariance(self) -> Floats:
        return np.pad(self.curves[self.best].covariance, (1, 0))

    @cached_property
    def peak(self) -> int:
        return int(self.own[self.affordable[self.own].argmax()])

    @cached_property
    def baselines(self) -> dict[int, str]:
        """By column."""
        columns = self.own[~self.needs_model[self.own]].tolist()
        return dict(zip(columns, (NOBODY, *self.curves[self.best].baselines), strict=True))

    @cached_property
    def fitting(self) -> Index:
        """The columns of the baselines that fit the budget."""
        return np.array([c for c in self.baselines if np.isfinite(self.affordable[c])])

    @property
    def over_budget(self) -> list[int]:
        return [column for column in self.baselines if column not in self.fitting]

    def place(self, column: int) -> int:
        """A column's place in `own`."""
        return int(np.searchsorted(self.own, column))

    def fractions(self, baseline: int) -> Floats:
        """How much of a baseline each candidate is set against.

        That is all of it, or if it does not fit the budget, a random pick of the same cost.
        """
        if baseline in self.fitting:
            return np.ones(len(self.profit))
        costs: Floats = self.column("total_cost")
        return safe_divide(costs, costs[baseline]).clip(0, 1)

    def optimism(self, columns: Index | list[int] | None = None) -> float:
        """The winner's curse of the best of these columns, or of all that are affordable."""
        if columns is None:
            return optimism_of_peak(self.noise, self.affordable)
        return optimism_of_peak(self.noise[:, columns], self.profit[columns])

    @cached_property
    def _optimism_of_baselines(self) -> float:
        return self.optimism(self.fitting)

    @cached_property
    def without_models(self) -> Pick:
        """The best baseline that fits, if its corrected profit is above 0; otherwise nobody."""
        column = int(self.fitting[self.profit[self.fitting].argmax()])
        estimate = self.profit[column] - self._optimism_of_baselines
        if estimate > 0:
            return Pick(column, estimate, self.baselines[column])
        return Pick(0, 0.0, RANDOM if self._profitable_but_over_budget else NOBODY)

    @cached_property
    def with_models(self) -> Pick:
        """The peak, if its corrected profit is above that of `without_models`."""
        peak, simple = self.peak, self.without_models
        ahead = self.profit[peak] > self.profit[self.fitting].max() + self._rounding
        if not (self.needs_model[peak] and ahead):
            return simple
        optimism = max(self.optimism(), self._optimism_of_baselines)
        estimate = self.profit[peak] - optimism
        if not (estimate > simple.estimate and self.profit[peak] > HURDLE * optimism):
            return simple
        at_random = {
            column: self.profit[column] * self.fractions(column)[peak]
            for column in self._profitable_but_over_budget
        }
        if at_random and (not simple.column or max(at_random.values()) > simple.estimate):
            other = max(at_random, key=lambda column: at_random[column])
            gain = estimate - at_random[other] + self._optimism_of_random(other)
            return Pick(peak, estimate, RANDOM, gain, other)
        return Pick(peak, estimate, simple.baseline, estimate - simple.estimate, simple.column)

    @cached_property
    def _profitable_but_over_budget(self) -> list[int]:
        return [c for c in self.over_budget if self.profit[c] > self.optimism([0, c])]

    def _optimism_of_random(self, baseline: int) -> float:
        """A random pick shares rows with the peak, and so shares some of its winner's curse."""
        peaks, _ = redrawn_peaks(self.noise, self.affordable)
        errors = np.append(self.noise[:, baseline], -self.noise[:, baseline])
        return float(np.mean(self.fractions(baseline)[peaks] * errors))
