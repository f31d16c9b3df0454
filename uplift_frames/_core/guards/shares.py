"""The G-test that several sets of rows each have their expected treated share."""

from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, over
from uplift_frames._core.sums import TERMS, Sums

_FEWEST_EXPECTED = 5
"""Rows of each arm. With fewer, G does not follow the chi-square law."""


class Counts(NamedTuple):
    """Both arrays are [arm, ...], treated first, over any sets of rows."""

    weight: Floats
    each: Floats
    """The weight that counts as one row: sum w^2 / sum w, as in Kish's effective size."""

    @classmethod
    def of(cls, sums: Sums, whole: Sums) -> "Counts":
        """A set may lack an arm's heavy rows by chance, so `each` is at least its `whole`'s."""
        weight = np.array([sums["Nt"], sums["Nc"]])
        if not sums.design.weighted:
            return cls(weight, np.ones(1))

        def each(of: Sums) -> Floats:
            return np.array([over(of.term(TERMS[arm] * 2), of[arm]) for arm in ("Nt", "Nc")])

        return cls(weight, np.maximum(each(sums), each(whole)))

    def expected(self, share: Floats) -> Floats:
        """The effective rows in each arm, if that share of the weight were treated."""
        odds = np.array([share, 1 - share]) / self.each
        return odds * ((self.weight / self.each).sum(axis=0) / odds.sum(axis=0))  # type: ignore[no-any-return]

    def deviance(self, share: Floats) -> Floats:
        """G = 2 sum O ln(O / E) over the two arms of each set."""
        from scipy.special import rel_entr

        deviance: Floats = 2 * rel_entr(self.weight / self.each, self.expected(share)).sum(axis=0)
        return deviance


def g_test(counts: Counts, shares: Floats, *, fitted: bool) -> tuple[Floats, Floats, Flags]:
    """Test the cells of each segment together. `shares` is [cell, segment].

    If they were `fitted` to these rows, they are fitted again to the cells that are large enough.
    Returns each segment's p-value, each cell's part of G, and which cells were tested.
    """
    from scipy.special import chdtrc

    expected = counts.expected(shares)
    tested = expected.min(axis=0) >= _FEWEST_EXPECTED
    if fitted and not tested.all():
        treated, control = (counts.weight * tested).sum(axis=1)
        shares = np.broadcast_to(treated / (treated + control), shares.shape)
    # Williams's correction: in small cells, G runs a little above its degrees of freedom.
    williams = 1 + ((1 / expected).sum(axis=0) - 1 / expected.sum(axis=0)) / 6
    parts = np.where(tested, counts.deviance(shares) / williams, 0.0)
    freedom = tested.sum(axis=0) - fitted
    return np.where(freedom > 0, chdtrc(freedom, parts.sum(axis=0).clip(min=0)), 1.0), parts, tested
