"""The delete-one-cluster jackknife, for trials with too few clusters for the closed form."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, running_sums, sum_by
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.sums import Sums, Term
from uplift_frames._core.tally import Tally
from uplift_frames._inference.rowwise import cluster_sums
from uplift_frames._trial.trial import Trial

FEW_CLUSTERS = 200
"""Segments with fewer clusters are jackknifed, since the closed form understates their error."""
FEW_CLUSTERS_IN_ARM = 20
_FEWEST_CELLS, _MOST_CELLS = 256, 2**15


def jackknifed(changes: Iterable[Floats], count: Floats) -> Floats:
    """The covariance [a, b, estimate] over `count` clusters.

    `changes` has one array [a, estimate] for each cluster: how the estimates move without it.
    """
    if len(count) == 1:  # all the changes fit in memory, and one matrix product is faster
        stacked = np.array(list(changes))[: int(count[0]), :, 0]
        stacked -= stacked.mean(axis=0)
        return np.asarray((stacked.T @ stacked)[..., None] * (count - 1) / count)
    first: Any = 0.0
    second: Any = 0.0
    for change in changes:
        first, second = first + change, second + change[:, None] * change[None]
    covariance: Floats = (second - first[:, None] * first[None] / count) * (count - 1) / count
    return covariance


def _affordable_edges(trial: Trial, tally: Tally, few: Flags) -> Index:
    """Pooling a long ranking bounds the work, and moves the error very little.

    Strata have no order, so they are not pooled.
    """
    affordable = trial.rows.entry_limit // int(trial.clusters[0][few].sum())
    cells = len(tally) if tally.scored is None else np.clip(affordable, _FEWEST_CELLS, _MOST_CELLS)
    return tally.coarse_edges(np.where(few, cells, 1))


def sums_without_one_cluster(
    trial: Trial, cuts: Cuts, few: Flags
) -> Callable[[slice], tuple[Sums, Sums]]:
    """For cuts that stay at the same scores, between tie groups: all the replicates at once.

    Given the range of one segment's cuts, it gives the sums above them and those of the whole
    segment, each as [cluster left out, cut], flattened.
    """
    tally = cuts.tally
    edges = np.union1d(tally.starts, cuts.tie + 1)
    entries, starts = cluster_sums(trial, tally, edges, few), np.searchsorted(edges, tally.starts)

    def in_segment(part: slice) -> tuple[Sums, Sums]:
        segment = cuts.segment[part.start]
        own = slice(*np.searchsorted(entries.segment, [segment, segment + 1]))
        cluster, first = entries.cluster[own] - entries.cluster[own.start], starts[segment]
        cells = np.searchsorted(edges, cuts.tie[part] + 1) - 1 - first

        @cache
        def left(term: Term) -> Floats:
            """[cluster, cell]: the running sums of all the other clusters."""
            running = np.zeros((cluster[-1] + 1, starts[segment + 1] - first))
            running[cluster, entries.cell[own] - first] = entries.sums.term(term)[own]
            running = running.cumsum(axis=1)
            return np.asarray(running.sum(axis=0) - running)

        like = cuts.take(np.tile(np.arange(part.start, part.stop), cluster[-1] + 1)).total
        return (
            like.alike(lambda term: left(term)[:, cells].ravel()),
            like.alike(lambda term: left(term)[:, -1].repeat(len(cells))),
        )

    return in_segment


def tallies_without_one_cluster(
    trial: Trial,
    tally: Tally,
    few: Flags,
    edges: Index | None = None,
    terms: Sequence[Term] | None = None,
) -> Iterator[Tally]:
    """The r-th tally lacks the r-th cluster of each segment in `few`. Other segments are empty.

    The tie groups between neighbouring `edges` are pooled. `terms` replace the tally's features.
    """
    edges = _affordable_edges(trial, tally, few) if edges is None else edges
    entries = cluster_sums(trial, tally, edges, few, terms)
    starts = np.searchsorted(edges, tally.starts)
    first_entry = np.searchsorted(entries.segment, entries.segment)
    # An entry's turn is its cluster's number within its segment.
    turn = entries.cluster - entries.cluster[first_entry]
    order = np.argsort(turn, kind="stable")
    bounds = np.searchsorted(turn[order], np.arange(turn.max() + 2))

    terms = entries.terms
    values = {term: entries.sums.term(term) for term in terms}
    per_cell = {term: sum_by(entries.cell, values[term], len(edges) - 1) for term in terms}
    for start, stop in pairwise(bounds):
        gone, cumulative = order[start:stop], {}
        for term in terms:
            left = per_cell[term].copy()
            left[entries.cell[gone]] -= values[term][gone]
            cumulative[term] = running_sums(left, starts)
        yield Tally(tally.design, starts, cumulative, distribution=tally.distribution)
