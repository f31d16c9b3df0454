"""Cluster-robust Gram matrices (sums of f^a f^b) for estimates at cuts.

The backend sums each cluster's rows in cells: the tie groups that hold a cut, and the runs between
them. An *entry* is one cluster in one cell. A cluster's influence f_g is linear in its entries.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from itertools import product

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index, running_sums, runs, sum_by
from uplift_frames._core.cuts import Cuts
from uplift_frames._core.influence import Influence
from uplift_frames._core.sums import TERMS, Coefficients, centred
from uplift_frames._inference.rowwise import ClusterSums, cluster_stand_ins
from uplift_frames._trial.trial import Trial

_VALUES_AT_A_TIME = 2**21


def _entries(
    trial: Trial, influences: Sequence[Influence], segments: Flags
) -> tuple[ClusterSums, Index]:
    """The entries, and their cells' edges as tie group numbers."""
    tally = influences[0].tally
    ties = [cuts.tie for influence in influences for cuts, _ in influence.prefixes]
    is_edge = np.zeros(len(tally) + 1, dtype=bool)
    is_edge[np.concatenate([tally.starts, *ties, *(tie + 1 for tie in ties)])] = True
    edges = np.flatnonzero(is_edge)
    return cluster_stand_ins(trial, tally, edges, segments), edges


def _cell_of(cuts: Cuts, edges: Index) -> Index:
    return np.searchsorted(edges, cuts.tie, side="right") - 1


def cluster_gram(trial: Trial, influences: Sequence[Influence], segments: Flags) -> Floats:
    """[a, b, estimate]: for influences a and b, the sum over clusters of f^a f^b."""
    entries, edges = _entries(trial, influences, segments)
    segment = influences[0].segment
    all_cuts = {cuts for influence in influences for cuts, _ in influence.prefixes}
    if len(all_cuts) == 1:  # as along a curve, which may have a cut for every row
        cuts = all_cuts.pop()
        centre = cuts.tally.distribution.centre_of(segment)
        above = [centred(dict(i.prefixes).get(cuts, {}), centre) for i in influences]
        everywhere = [centred(i.everywhere, centre) for i in influences]
        values = {
            name: entries.sums.term(TERMS[name]) for part in above + everywhere for name in part
        }
        starts = np.searchsorted(edges, cuts.tally.starts)
        at = (segment, _cell_of(cuts, edges), cuts.fraction)
        return running_gram(entries.cluster, entries.cell, values, starts, at, above, everywhere)
    gram = np.zeros((len(influences), len(influences), len(segment)))
    for _, part, batch in _cluster_influences(entries, edges, influences):
        gram[:, :, part] += np.einsum("agq,bgq->abq", batch, batch)
    return gram


def cluster_joint_gram(trial: Trial, influence: Influence, segments: Flags) -> dict[int, Floats]:
    """For each segment, the sums for every pair of its estimates."""
    entries, edges = _entries(trial, [influence], segments)
    gram: dict[int, Floats] = {}
    for number, _, (batch,) in _cluster_influences(entries, edges, [influence]):
        gram[number] = gram.get(number, 0.0) + batch.T @ batch
    return gram


def running_gram(
    cluster: Index,
    cell: Index,
    values: Mapping[str, Floats],
    starts: Index,
    at: tuple[Index, Index, Floats],
    above: Sequence[Coefficients],
    everywhere: Sequence[Coefficients],
) -> Floats:
    """[a, b, cut] for f_g = above . Z_g(cut) + everywhere . Z_g(end), in time linear in the cuts.

    sum_g Z_g Z_g' grows by z z' + Z z' + z Z' when a cluster with sums Z so far meets a cell with
    sums z, so it is itself a cumulative sum down the ranking. `at` is each cut's segment, cell
    and fraction; entries are sorted by cluster and cell.
    """
    segment, cut_cell, fraction = at
    cells, gram = int(starts[-1]), np.zeros((len(above), len(above), len(segment)))
    if not len(cluster):
        return gram
    first = np.flatnonzero(np.diff(cluster, prepend=-1))
    sizes = np.diff(first, append=len(cluster))
    # For each entry: its cluster's sum over the cells above it, and over all cells.
    earlier, whole = {}, {}
    for name, value in values.items():
        so_far = np.concatenate([[0.0], value[:-1].cumsum()])
        earlier[name] = so_far - np.repeat(so_far[first], sizes)
        whole[name] = np.repeat(np.add.reduceat(value, first), sizes)

    @cache
    def above_both(i: str, j: str) -> Floats:
        """(cuts,): the sum over clusters of Z_i(cut) Z_j(cut)."""
        square = sum_by(cell, values[i] * values[j], cells)
        cross = sum_by(cell, earlier[i] * values[j] + values[i] * earlier[j], cells)
        untaken = (1 - fraction**2) * square[cut_cell] + (1 - fraction) * cross[cut_cell]
        return running_sums(square + cross, starts)[cut_cell] - untaken

    for i, j in product(values, repeat=2):
        mixed = sum_by(cell, values[i] * whole[j], cells)
        running_mixed, both_above = running_sums(mixed, starts), above_both(*sorted((i, j)))
        # The sums over clusters of Z_i(cut) Z_j(end), and of Z_i(end) Z_j(end).
        one_above = running_mixed[cut_cell] - (1 - fraction) * mixed[cut_cell]
        neither = running_mixed[starts[segment + 1] - 1]
        for a, b in product(range(len(above)), repeat=2):
            above_a, whole_a = above[a].get(i, 0.0), everywhere[a].get(i, 0.0)
            above_b, whole_b = above[b].get(j, 0.0), everywhere[b].get(j, 0.0)
            gram[a, b] += above_a * above_b * both_above + whole_a * whole_b * neither
            once = above_a * whole_b * one_above
            gram[a, b] += once
            gram[b, a] += once
    return gram


def _cluster_influences(
    entries: ClusterSums, edges: Index, influences: Sequence[Influence]
) -> Iterator[tuple[int, slice, Floats]]:
    """Batches [influence, cluster, estimate] of f_g, with their segment and its estimates."""
    tally = influences[0].tally
    starts, estimates = np.searchsorted(edges, tally.starts), dict(runs(influences[0].segment))
    prefixes = [
        (which, _cell_of(cuts, edges), cuts.fraction, centred(coefficients, cuts.total.centre))
        for which, influence in enumerate(influences)
        for cuts, coefficients in influence.as_prefixes
    ]
    names = sorted({name for *_, coefficients in prefixes for name in coefficients})
    for number, rows in runs(entries.segment):
        if number not in estimates:
            continue
        part, width = estimates[number], int(starts[number + 1] - starts[number])
        cluster = entries.cluster[rows] - entries.cluster[rows.start]
        cell, step = entries.cell[rows] - starts[number], max(1, _VALUES_AT_A_TIME // width)
        for first in range(0, int(cluster[-1]) + 1, step):
            here = slice(*np.searchsorted(cluster, [first, first + step]))
            count = int(cluster[here][-1]) + 1 - first
            batch = np.zeros((len(influences), count, part.stop - part.start))
            for name in names:
                within = np.zeros((count, width))
                within[cluster[here] - first, cell[here]] = entries.sums.term(TERMS[name])[rows][
                    here
                ]
                through = within.cumsum(axis=1)
                for which, cut_cell, fraction, coefficients in prefixes:
                    if name in coefficients:
                        at = cut_cell[part] - starts[number]
                        above = through[:, at] - (1 - fraction[part]) * within[:, at]
                        batch[which] += coefficients[name][part] * above
            yield number, part, batch
