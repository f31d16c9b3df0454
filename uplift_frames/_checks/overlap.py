"""The overlap check: find *one-arm ranges* of a ranking, such as a deployment's log has.

There are three steps, and a sound trial pays only for the first:

1. `Outline` pools the tally into about 64 cells. Runs of cells with one arm are the `suspects`.
2. `long_runs` splits each suspect's end cells into tie groups, to find its true ends.
3. `find_one_arm_ranges` keeps the runs that are too long for chance, counting the units that were
assigned.
"""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, even_parts, runs, safe_divide, sum_by
from uplift_frames._core.diagnostics import OneArmRanges
from uplift_frames._core.sums import Sums
from uplift_frames._core.tally import Chunk, Tally
from uplift_frames._inference.rowwise import clusters_in_cells
from uplift_frames._trial.trial import Trial

_LEAST_SHARE = 0.05
"""A one-arm range holds more than this share of its segment's weight."""
_CELLS, _WIDEST_CELL, _FINER = 64, 0.02, 16
"""A one-arm range is over twice as wide as a cell, so it holds a whole one."""
_MIXED = 0.75
"""If each arm occurs in more than this share of clusters, over half hold both."""
_BEYOND_CHANCE, _BEYOND_SHUFFLING = np.log(1e9), np.log(1e8)
"""A run's surprise is -ln of its chance. A one-arm range's exceeds both; see `_surprise`."""
_CELL_ENDS = np.arange(1, _CELLS + 1)[:, None]


class Runs(NamedTuple):
    """Run i is tie groups `first[i]` up to `stop[i]`. All its rows are `treated[i]`, or none is."""

    segment: Index
    first: Index
    stop: Index
    treated: Flags

    def take(self, chosen: Flags) -> Runs:
        return Runs(*(part[chosen] for part in self))  # type: ignore[arg-type]

    def sums(self, tally: Tally) -> Sums:
        return tally.through(self.stop - 1) - tally.before(self.first, self.segment)


def is_plainly_mixed(tally: Tally) -> bool:
    """A shortcut: whether the outline would have both arms in every cell. False if unsure."""
    if not tally.one_person_each:
        return False
    sizes = tally.starts[1:] - tally.starts[:-1]
    rows = _CELL_ENDS * sizes // _CELLS  # through each cell: (cells, segments)
    treated = tally.through(tally.starts[:-1] + rows - 1)["rows_t"]
    arms = np.array([treated, rows - treated])
    arms[:, 1:] -= arms[:, :-1].copy()
    return bool(sizes.min() >= _CELLS and arms.min() > 0)


class Outline:
    """A tally pooled into narrow cells: cell j is tie groups `edges[j]` up to `edges[j + 1]`."""

    def __init__(self, tally: Tally, edges: Index) -> None:
        self.tally, self.edges, self.pooled = tally, edges, tally.pooled(edges)
        self.cells = Chunk(self.pooled, 0, len(self.pooled))
        self.within = self.cells.within

    @classmethod
    def of(cls, tally: Tally) -> Outline:
        outline = cls(tally, tally.coarse_edges(np.full(tally.segments, _CELLS)))
        while len(wide := outline.wide) and len(wide := wide[np.diff(outline.edges)[wide] > 1]):
            outline = outline.parted(wide, _FINER)
        return outline

    @cached_property
    def wide(self) -> Index:
        """The cells that hold too much of their segment to rule out a one-arm range."""
        return np.flatnonzero(
            self.within["N"] > self.cells.broadcast(_WIDEST_CELL * self.tally.total["N"])
        )

    @property
    def may_lack_overlap(self) -> bool:
        """Whether a wide cell pools several scores."""
        scores = self.tally.scores
        if scores.highest_keys is None:
            return False
        ties = self.edges[self.wide]
        return bool((scores.highest(ties) != scores.lowest(ties)).any())

    def parted(self, cells: Index, most: int) -> Outline:
        """Split each cell into at most `most` runs of tie groups."""
        firsts = even_parts(self.edges[cells], np.diff(self.edges)[cells], most)
        return Outline(self.tally, np.sort(np.append(np.delete(self.edges, cells), firsts)))

    def _one_arm_runs(self) -> Runs:
        """Every run of cells that holds one arm only. `first` and `stop` count cells here."""
        # 1 for a cell of treated rows, -1 for one of controls, and 0 for a mixed one.
        arm = (self.within["rows_c"] == 0).view(np.int8) - (self.within["rows_t"] == 0).view(
            np.int8
        )
        opens = np.append(True, arm[1:] != arm[:-1])
        opens[self.cells.openers] = True
        first = np.flatnonzero(opens)
        pure, stop = arm[first] != 0, np.append(first[1:], len(arm))
        first, stop = first[pure], stop[pure]
        return Runs(self.pooled.segment_of(first), first, stop, arm[first] > 0)

    @cached_property
    def suspects(self) -> Runs:
        """Runs of cells that could be one-arm ranges, each widened by the cell on either side."""
        found, starts = self._one_arm_runs(), self.pooled.starts
        if not len(found.first):
            return found
        widest = found._replace(
            first=np.maximum(found.first - 1, starts[found.segment]),
            stop=np.minimum(found.stop + 1, starts[found.segment + 1]),
        )
        sums, total = widest.sums(self.pooled), self.pooled.total.take(found.segment)
        own = np.where(found.treated, total["rows_t"], total["rows_c"])
        elsewhere = safe_divide((own - sums["rows"]).clip(min=0), total["rows"] - sums["rows"])
        unlikely = -sums["rows"] * np.log(elsewhere) > _BEYOND_SHUFFLING
        usable = self.pooled.has_both_arms[found.segment]
        return widest.take(usable & unlikely & (sums["N"] > _LEAST_SHARE * total["N"]))

    def long_runs(self) -> Runs:
        """The suspects' exact runs, in tie groups, if they hold enough weight."""
        suspects = self.suspects
        ends = np.union1d(suspects.first, suspects.stop - 1)
        finer = self.parted(ends, len(self.tally))
        found = finer._one_arm_runs()
        found = found._replace(first=finer.edges[found.first], stop=finer.edges[found.stop])
        long = found.sums(self.tally)["N"] > _LEAST_SHARE * self.tally.total["N"][found.segment]
        return found.take(long & np.isin(found.segment, suspects.segment))


def find_one_arm_ranges(trial: Trial, outline: Outline) -> tuple[Runs, OneArmRanges]:
    """The runs that are one-arm ranges, and the weight above the start and the end of each.

    A one-arm range begins, and ends, where the run has become too long for chance, some 30 rows in.
    A cut at a deployment's own threshold thus keeps its answer.
    """
    tally, found = outline.tally, outline.long_runs()
    surprise, shuffled = _surprise(trial, tally, found)
    unlikely = (surprise > _BEYOND_CHANCE) & (shuffled > _BEYOND_SHUFFLING)
    ranges, margin = found.take(unlikely), _BEYOND_CHANCE / surprise[unlikely]
    if tally.design.clustered and unlikely.any():
        margin = np.minimum(margin, _rows_until_clusters(trial, tally, ranges, margin))

    axis = "surprise" if tally.design.propensity else "rows"
    above, length = tally.before(ranges.first, ranges.segment)[axis], ranges.sums(tally)[axis]
    first, last = (
        tally.first_tie(ranges.segment, lambda sums, part=part: sums[axis] > above + part * length)  # type: ignore[misc]
        for part in (margin, np.maximum(margin, 1 - margin))
    )
    first = np.where(ranges.first == tally.starts[ranges.segment], ranges.first, first)
    at_bottom = ranges.stop == tally.starts[ranges.segment + 1]
    last = np.where(at_bottom, ranges.stop - 1, np.minimum(last, ranges.stop - 1))
    start, end = tally.before(first, ranges.segment)["N"], tally.through(last)["N"]
    scores = tally.scores.highest(first), tally.scores.lowest(last)
    return ranges, OneArmRanges(ranges.segment, start, end, *scores)


def _surprise(trial: Trial, tally: Tally, found: Runs) -> tuple[Floats, Floats]:
    """Two measures of how unlikely each run is, as -ln(probability): (runs,).

    The first takes r units in a row at their arm's share q outside the run, q^r, or else their own
    propensities. The second is the run's chance if the segment's arms were shuffled. It keeps a
    short segment from failing only because its few rows happen to sort by arm.
    """
    from scipy.special import gammaln

    edges = np.unique(np.concatenate([tally.starts, found.first, found.stop]))
    treated, control = _units(trial, tally, edges, found)
    segment, cell = tally.segment_of(edges[:-1]), np.searchsorted(edges, found.first)
    all_treated, all_control = (
        sum_by(segment, each, tally.segments)[found.segment] for each in (treated, control)
    )
    length, everyone = (treated + control)[cell], all_treated + all_control
    own = np.where(found.treated, all_treated, all_control)
    each = -np.log((own - length) / (everyone - length))
    if tally.design.propensity:
        each = found.sums(tally)["surprise"] / found.sums(tally)["rows"]

    def orders(size: Floats) -> Floats:
        return gammaln(size + 1) - gammaln(size - length + 1)  # type: ignore[no-any-return]

    return length * each, orders(everyone) - orders(own)


def _units(trial: Trial, tally: Tally, edges: Index, found: Runs) -> tuple[Floats, Floats]:
    """Count the units of assignment in each cell. Returns (treated, control), each (cells,).

    The units are clusters if those were assigned whole. Otherwise they are tie groups if no tie
    holds both arms, since a score may belong to a store that was assigned whole. Otherwise they are
    rows.
    """
    pooled = tally.pooled(edges)
    within = Chunk(pooled, 0, len(pooled)).within
    counts = np.array([within["rows_t"], within["rows_c"]])
    has_ties = tally.total["rows"] > np.diff(tally.starts)
    for segment, _ in runs(found.segment[has_ties[found.segment]]):
        ties = Chunk(tally, *tally.starts[segment : segment + 2])
        arms = np.array([ties.within[name] > 0 for name in ("rows_t", "rows_c")], dtype=float)
        one_score = tally.scores.highest(ties.ties) == tally.scores.lowest(ties.ties)
        if not (arms.all(axis=0) & one_score).any():  # whole stores may have been assigned
            units = np.where(one_score, arms, [ties.within["rows_t"], ties.within["rows_c"]])
            cells = slice(*pooled.starts[segment : segment + 2])
            counts[:, cells] = np.add.reduceat(units, edges[cells] - ties.ties.start, axis=1)
    if tally.design.clustered:
        # Clusters that mostly hold both arms were not assigned whole, and explain no run.
        everyone, in_arm = trial.clusters
        whole = (in_arm <= _MIXED * everyone)[tally.segment_of(edges[:-1])]
        clusters = clusters_in_cells(trial, tally, edges, np.arange(len(whole)))
        counts = np.where(whole, clusters, counts)
    return counts[0], counts[1]


def _rows_until_clusters(trial: Trial, tally: Tally, ranges: Runs, share: Floats) -> Floats:
    """For each range, the part of its rows that pass before `share` of its clusters appear.

    Clusters that lie all along the ranking appear within a few rows, so the range begins early.
    `ends` and `seen` are (ranges, steps), with steps that grow geometrically from the range's top.
    """
    steps = np.geomspace(1, ranges.stop - ranges.first, _CELLS).T.round().astype(np.intp)
    ends = ranges.first[:, None] + steps
    outer = np.unique(np.concatenate([tally.starts, ranges.first, ranges.stop]))
    edges = np.union1d(outer, ends)
    spans = np.searchsorted(outer, edges[:-1], side="right")
    seen = np.append(0.0, np.add(*clusters_in_cells(trial, tally, edges, spans)).cumsum())
    seen = seen[np.searchsorted(edges, ends)] - seen[np.searchsorted(edges, ranges.first), None]
    enough = ends[np.arange(len(ends)), (seen >= share[:, None] * seen[:, -1:]).argmax(axis=1)]
    above = tally.before(enough - 1, ranges.segment) - tally.before(ranges.first, ranges.segment)
    return above["rows"] / ranges.sums(tally)["rows"]
