"""Sums that a tally cannot give, because they need to know which rows go together.

Paired and cluster-robust standard errors take a second pass over the rows, in which each row is
given the coefficients of its tie group.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import TypeAlias

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend, per_segment, term_column
from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.influence import Influence
from uplift_frames._core.sums import TERMS, Sums, Term, centred
from uplift_frames._core.tally import Chunk, Tally
from uplift_frames._ranking.rank import tally_of_model, tie_map
from uplift_frames._ranking.sort import SortedRows
from uplift_frames._trial.trial import Needs, Trial


@dataclass(frozen=True)
class ClusterSums:
    """Sums per cluster and cell, sorted by segment, cluster and cell. Clusters count from 0."""

    segment: Index
    cluster: Index
    cell: Index
    sums: Sums
    terms: Sequence[Term]


InRows: TypeAlias = Callable[[Backend, str], Backend]
"""Adds a column of that name with each row's f."""


def in_rows(trial: Trial, influence: Influence) -> InRows:
    """Each row's influence, f = K . z."""
    origin = tie_map(influence.tally)
    design = trial.design
    if isinstance(origin.locate, SortedRows):
        column = pl.Series(_scattered(origin.locate, origin.padding, influence))
        return lambda rows, name: rows.with_columns({name: pl.lit(column)})
    by_tie = centred(influence.per_tie(), influence.tally.centre_at(slice(None)))

    def attach(rows: Backend, name: str) -> Backend:
        rows = origin.attach(rows, {f"k{i}": k for i, k in enumerate(by_tie.values())})
        terms = (rows.term(design.simplify(TERMS[feature]), design) for feature in by_tie)
        parts = (rows.col(f"k{i}") * rows.real(term) for i, term in enumerate(terms))
        return rows.with_columns({name: sum(parts, 0.0)})

    return attach


def _scattered(ranked: SortedRows, padding: Index, influence: Influence) -> Floats:
    """f in the order of the frame. Only this one column outlives the ranking."""
    column = np.empty(len(ranked.rows))

    def scatter(chunk: Chunk) -> None:
        span = np.array([chunk.ties.start, chunk.ties.stop])
        skipped = np.searchsorted(padding, span)
        edges, empty = ranked.edges(*(span - skipped)), padding[slice(*skipped)] - span[0]
        places, sizes = slice(edges[0], edges[-1]), None
        if len(empty) or edges[-1] - edges[0] != len(edges) - 1:
            sizes = np.insert(np.diff(edges), empty - np.arange(len(empty)), 0)
        factors, values = ranked.factors.take(places), np.zeros(edges[-1] - edges[0])
        for feature, k in centred(influence.at(chunk), chunk.through.centre).items():
            k = k if sizes is None or len(k) == 1 else k.repeat(sizes)
            term = chunk.tally.design.simplify(TERMS[feature])
            values += k * factors.term(term) if term else k
        column[ranked.rows[places].astype(np.intp)] = values

    list(influence.tally.upwards(scatter))
    return column


def gram_matrix(trial: Trial, influences: Sequence[InRows]) -> Floats:
    """[a, b, segment]: the sum of f^a f^b over rows, or over clusters."""
    rows, design, segments = trial.rows, trial.design, trial.segments
    names = [f"f{number}" for number in range(len(influences))]
    for name, attach in zip(names, influences, strict=True):
        rows = attach(rows, name)
    if design.clustered:
        rows = rows.aggregate(["segment", "cluster"], sums={n: rows.col(n) for n in names})
    pairs = list(combinations_with_replacement(range(len(names)), 2))
    wanted = {f"p{a}_{b}": rows.col(names[a]) * rows.col(names[b]) for a, b in pairs}
    if design.has_frequencies and not design.clustered:  # each f is that of all the row's people
        wanted = {name: product / rows.col("frequency") for name, product in wanted.items()}
    sums = per_segment(rows.aggregate(["segment"], sums=wanted).collect(), segments)
    found = np.empty((len(names), len(names), segments))
    for a, b in pairs:
        found[a, b] = found[b, a] = sums[f"p{a}_{b}"]
    return found


def gram_between(
    rows: Backend, estimates: Sequence[Sequence[InRows]], sets: Sequence[slice]
) -> Iterator[Floats]:
    """For each set of segments, [estimate, s, t]: the sum of f_s f_t over the clusters.

    Each estimate's f is the sum of several from `in_rows`. The sets cover all segments.
    """
    totals = {}
    for number, parts in enumerate(estimates):
        names = [f"f{number}_{place}" for place in range(len(parts))]
        for name, attach in zip(names, parts, strict=True):
            rows = attach(rows, name)
        totals[f"f{number}"] = sum(map(rows.col, names), 0.0)
    return rows.aggregate(["segment", "cluster"], sums=totals).gram_between([*totals], sets)


def _in_cells(trial: Trial, tally: Tally, edges: Index) -> Backend:
    """The rows, with their `cell` in place of their segment."""
    if tie_map(tally).locate is None:
        tally = tally_of_model(trial, tally.name, Needs(False, located=True))
    cells = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    rows = tie_map(tally).attach(trial.rows, {"cell": cells})
    return rows.with_columns({"segment": rows.col("cell")})


def sums_in_cells(trial: Trial, tally: Tally, edges: Index, terms: Sequence[Term]) -> Sums:
    """Each cell's own sums, where cell j pools tie groups `edges[j]` to `edges[j + 1]`."""
    table = _in_cells(trial, tally, edges).sum_terms(["segment"], terms, trial.design).collect()
    found = per_segment(table, len(edges) - 1)
    return Sums(trial.design, lambda term: found[term_column(term)])


def clusters_in_cells(
    trial: Trial, tally: Tally, edges: Index, spans: Index
) -> tuple[Floats, Floats]:
    """For each cell, the clusters that first appear there within its span: (treated, control)."""
    rows = _in_cells(trial, tally, edges).lookup("cell", {"span": spans})
    clusters = rows.aggregate(
        ["span", "cluster"], counts={"treated": rows.col("t")}, lows={"segment": rows.col("cell")}
    )
    arms = {"t": rows.col("treated") > 0, "c": rows.col("treated") < rows.col("rows")}
    found = per_segment(clusters.aggregate(["segment"], counts=arms).collect(), len(spans))
    return found["t"], found["c"]


def cluster_sums(
    trial: Trial, tally: Tally, edges: Index, segments: Flags, terms: Sequence[Term] | None = None
) -> ClusterSums:
    """Each cluster's sums in each cell of the chosen `segments`."""
    terms = terms or trial.design.terms(tie_map(tally).features)
    terms = sorted({trial.design.simplify(term) for term in terms})
    return _by_cluster(trial, _cluster_cells(trial, tally, edges, segments, terms).collect(), terms)


def cluster_stand_ins(trial: Trial, tally: Tally, edges: Index, segments: Flags) -> ClusterSums:
    """Like `cluster_sums`, but may give fewer, synthetic clusters with the same Gram matrix."""
    # Unweighted, N is read as the two arms' counts added up.
    features = [*tie_map(tally).features, *([] if trial.design.weighted else ["Nt", "Nc"])]
    terms = sorted({trial.design.simplify(TERMS[name]) for name in features} - {()})
    cells = _cluster_cells(trial, tally, edges, segments, terms)
    starts, columns = np.searchsorted(edges, tally.starts), [*map(term_column, terms)]
    return _by_cluster(trial, cells.collect_clusters(starts, columns), terms)


def _cluster_cells(
    trial: Trial, tally: Tally, edges: Index, segments: Flags, terms: Sequence[Term]
) -> Backend:
    cells = np.where(segments[tally.segment_of(edges[:-1])], np.arange(len(edges) - 1), -1)
    rows = tie_map(tally).attach(trial.rows, {"cell": np.repeat(cells, np.diff(edges))})
    rows = rows.filter(rows.col("cell") >= 0)
    return rows.sum_terms(["segment", "cluster", "cell"], terms, trial.design)


def _by_cluster(trial: Trial, table: pl.DataFrame, terms: Sequence[Term]) -> ClusterSums:
    table = table.sort("segment", "cluster", "cell")
    cluster = table.select(pl.struct("segment", "cluster").rle_id()).to_series()
    segment, cell = (table[name].cast(pl.Int64).to_numpy() for name in ("segment", "cell"))
    sums = Sums(trial.design, lambda term: table[term_column(term)].cast(pl.Float64).to_numpy())
    return ClusterSums(segment, cluster.cast(pl.Int64).to_numpy(), cell, sums, terms)
