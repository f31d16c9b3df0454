"""Allowances for a small arm that happens to lack buyers, in the slices above many cuts.

Such an arm shows both a low mean and a low variance, so its slice looks both good and sure, and a
search for the best slice finds it. Each allowance is a ratio to the usual variance of a difference
of means, v1/n1 + v0/n0, and so applies to the variance that the design really has.
"""

from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Floats, null_unless, over
from uplift_frames._core.sums import TERMS, Sums
from uplift_frames._core.variance.intervals import FEW_FOR_BAND
from uplift_frames._core.variance.pooled import effective_sizes


class ArmVariances(NamedTuple):
    """Each arm's variance per person, about its own mean, and its effective size."""

    treated: Floats
    control: Floats
    n1: Floats
    n0: Floats

    @classmethod
    def of(cls, sums: Sums, squares: tuple[str, str], totals: tuple[str, str]) -> "ArmVariances":
        """`squares` and `totals` name the outcome's sums over the treated and the controls."""
        treated, control = (
            over(sums[square], sums[size]) - over(sums.term(TERMS[total]), sums[size]) ** 2
            for square, total, size in zip(squares, totals, "TC", strict=True)
        )
        return cls(treated.clip(min=0), control.clip(min=0), *effective_sizes(sums))

    def take(self, index: np.ndarray) -> "ArmVariances":
        return ArmVariances(*(values[index] for values in self))

    @property
    def pooled(self) -> Floats:
        return over(self.n1 * self.treated + self.n0 * self.control, self.n1 + self.n0)

    def ratio(self, treated: Floats, control: Floats) -> Floats:
        """The variance of the difference with these variances per person, over its own."""
        own = self.treated / self.n1 + self.control / self.n0
        return np.where(own > 0, (treated / self.n1 + control / self.n0) / own, 1.0)

    @property
    def pooling(self) -> Floats:
        """The factor on the variance from pooling the arms, where that makes it larger."""
        return np.maximum(self.ratio(self.pooled, self.pooled), 1.0)


def band_widening(sums: Sums, arms: ArmVariances) -> Floats:
    """The factor on the error in a simultaneous band; null where events are too few for one.

    It is the largest of 1, the error with the arms pooled, and the error with the variance per
    responder pooled. The last allows for an arm that has its share of buyers but no big one.
    """
    n1, n0, hits1, hits0 = (sums[name] for name in ("rows_t", "rows_c", "hits_t", "hits_c"))
    per_responder = over(n1 * arms.treated + n0 * arms.control, hits1 + hits0)
    by_responders = per_responder * (hits1 / n1**2 + hits0 / n0**2)
    factor = np.maximum(over(by_responders, arms.treated / n1 + arms.control / n0), arms.pooling)
    # The events that the smaller arm would have if treatment did nothing. Unlike a count in each
    # arm, this admits an outcome that controls can hardly reach.
    expected = (hits1 + hits0) * (np.minimum(n1, n0) / sums["rows"])
    return null_unless(expected >= FEW_FOR_BAND, np.sqrt(factor))
