"""The treated share along a ranking, read in nine cells that are finest at its two ends."""

from functools import reduce
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.cuts import cut_at_mass
from uplift_frames._core.data import Row, TrialData
from uplift_frames._core.guards.balance import Test, failures
from uplift_frames._core.guards.shares import Counts, g_test
from uplift_frames._core.sums import TERMS, Sums
from uplift_frames._core.tally import Tally

_EDGES = np.array([0, 0.01, 0.05, 0.2, 0.4, 0.6, 0.8, 0.95, 0.99, 1])


class SharesAlong:
    """The G-test of the cells. Arrays are [cell, segment].

    With `depth`, only that weight at the top of each segment is read.
    """

    def __init__(self, tally: Tally, depth: Floats | None) -> None:
        self.tally, shape = tally, (len(_EDGES), tally.segments)
        segment = np.arange(len(_EDGES) * tally.segments) % tally.segments
        masses = (_EDGES[:, None] * (tally.total["N"] if depth is None else depth)).ravel()
        cuts = cut_at_mass(tally, segment, masses)
        # Each edge moves to the nearer end of its block, so that a tie lies in one cell.
        self._edges: Index = (cuts.block + (cuts.fraction >= 0.5)).reshape(shape)
        self._above = above = tally.before(self._edges, segment.reshape(shape))
        self._cells = cells = Sums(tally.design, lambda t: above.term(t)[1:] - above.term(t)[:-1])
        whole = above.take(slice(-1, None))
        fitted = not tally.design.propensity
        expected = whole["Nt"] / whole["N"] if fitted else cells["expected"] / cells["N"]
        self._expected = np.full(cells["N"].shape, expected)
        counts = Counts.of(cells, whole)
        self.p_value, self._parts, self._tested = g_test(counts, self._expected, fitted=fitted)

    def trend(self) -> Floats:
        """The size of the rank-sum test's z, with each row at the mid-rank of its cell."""
        cells, above = self._cells, self._above["N"]
        rank = (above[1:] + above[:-1]) / (2 * above[-1]) - 0.5
        treated, control = self._above["Nt"][-1], self._above["Nc"][-1]
        difference = (rank * (cells["Nt"] / treated - cells["Nc"] / control)).sum(axis=0)
        squares = cells.term(TERMS["Nt"] * 2) + cells.term(TERMS["Nc"] * 2)
        size: Floats = np.abs(difference) / np.sqrt(
            (rank**2 * squares).sum(axis=0) / (treated * control)
        )
        return size

    def confirmed(self, data: TrialData, score: str, level: float) -> Flags:
        """Whether some cell also fails a balance test, which counts clusters and any weights.

        Clusters tie the cells together, so each is tested alone, at its share of the level.
        """
        scores, edges = self.tally.scores, self._edges
        # An empty cell gets a range that holds no score.
        last, first = np.maximum(edges[1:] - 1, 0), np.minimum(edges[:-1], len(self.tally) - 1)
        lowest = np.where(self._tested, scores.lowest(last.ravel()).reshape(last.shape), np.inf)
        highest = np.where(self._tested, scores.highest(first.ravel()).reshape(last.shape), -np.inf)

        def test(low: Floats, high: Floats) -> Test:
            def inside(row: Row) -> Any:
                within = (row[score] >= row.per_segment(low)) & (
                    row[score] <= row.per_segment(high)
                )
                return row.when(within, 1.0, 0.0)

            return Test(inside, level / len(lowest))

        found = failures(data, list(map(test, lowest, highest)))
        return reduce(np.logical_or, (each.segments for each in found))

    def worst(self, segment: int) -> tuple[str, float, float]:
        """The cell that departs most: where it lies, its treated share, and the one expected."""
        cell = int(self._parts[:, segment].argmax())
        top, bottom = self._above["N"][[cell, cell + 1], segment] / self.tally.total["N"][segment]
        found = self._cells["Nt"][cell, segment] / self._cells["N"][cell, segment]
        return (
            f"from {top:.0%} to {bottom:.0%} of the way down",
            found,
            self._expected[cell, segment],
        )
