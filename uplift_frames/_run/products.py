"""Influences row by row, and the sums of their products over rows or clusters."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import TypeAlias

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.sums import TERMS, centred
from uplift_frames._core.tally import Chunk, Origin, Tally
from uplift_frames._core.variance.influence import Influence
from uplift_frames._core.variance.knots import Knots
from uplift_frames._engines.rows import Rows, per_segment
from uplift_frames._ranking.sorting import SortedRows
from uplift_frames._trial.trial import Trial


@dataclass(frozen=True, eq=False)
class BlockMap(Origin):
    """How the rows of the trial map to the blocks of a tally."""

    locate: Callable[[Rows, str], Rows] | None
    padding: Index
    """Blocks that stand in for empty segments, which `locate` does not count."""
    features: Sequence[str]

    def attach(self, rows: Rows, values: Mapping[str, np.ndarray]) -> Rows:
        """Give each row the values of its block."""
        assert self.locate is not None
        if len(self.padding):
            values = {name: np.delete(each, self.padding) for name, each in values.items()}
        return self.locate(rows, "block").lookup("block", values)


def block_map(tally: Tally) -> BlockMap:
    assert isinstance(tally.origin, BlockMap)
    return tally.origin


InRows: TypeAlias = Callable[[Rows, str], Rows]
"""Adds a column of that name with each row's f."""


def in_rows(trial: Trial, influence: Influence) -> InRows:
    origin = block_map(influence.tally)
    design = trial.design
    if isinstance(origin.locate, SortedRows):
        column = pl.Series(_scattered(origin.locate, origin.padding, influence))
        return lambda rows, name: rows.with_columns({name: pl.lit(column)})
    by_block = centred(influence.per_block(), influence.tally.centre_at(slice(None)))

    def attach(rows: Rows, name: str) -> Rows:
        rows = origin.attach(rows, {f"k{i}": k for i, k in enumerate(by_block.values())})
        terms = (rows.term(design.simplify(TERMS[feature]), design) for feature in by_block)
        parts = (rows.col(f"k{i}") * rows.real(term) for i, term in enumerate(terms))
        return rows.with_columns({name: sum(parts, 0.0)})

    return attach


def _scattered(ranked: SortedRows, padding: Index, influence: Influence) -> Floats:
    """f in the order of the frame. Only this one column outlives the ranking."""
    column = np.empty(len(ranked.rows))

    def scatter(chunk: Chunk) -> None:
        span = np.array([chunk.blocks.start, chunk.blocks.stop])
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


def products(trial: Trial, influences: Sequence[InRows]) -> Floats:
    rows, design, segments = trial.rows, trial.design, len(trial.segments)
    names = [f"f{number}" for number in range(len(influences))]
    for name, attach in zip(names, influences, strict=True):
        rows = attach(rows, name)
    if design.clustered:
        rows = rows.aggregate(["segment", "cluster"], sums={n: rows.col(n) for n in names})
    pairs = list(combinations_with_replacement(range(len(names)), 2))
    wanted = {f"p{a}_{b}": rows.col(names[a]) * rows.col(names[b]) for a, b in pairs}
    if design.copied and not design.clustered:  # each f is that of all the row's people
        wanted = {name: product / rows.col("copies") for name, product in wanted.items()}
    sums = per_segment(rows.aggregate(["segment"], sums=wanted).collect(), segments)
    found = np.empty((len(names), len(names), segments))
    for a, b in pairs:
        found[a, b] = found[b, a] = sums[f"p{a}_{b}"]
    return found


def knot_products(trial: Trial, knots: Sequence[Knots]) -> Floats:
    rows, design = trial.rows, trial.design
    terms = {f"z_{name}": design.simplify(TERMS[name]) for name in knots[0].features}
    columns = {name: rows.real(rows.term(term, design)) for name, term in terms.items()}
    if design.copied and not design.clustered:  # each f is that of all the row's people
        columns = {name: z / rows.col("copies") ** 0.5 for name, z in columns.items()}
    for number, each in enumerate(knots):
        score = f"{'rank' if design.grouped else 'score'}{trial.study.models.index(each.model)}"
        columns[f"ranked{number}"] = rows.real(rows.col(score))
    keys = ["segment", *["cluster"] * design.clustered]
    rows = rows.with_columns(columns).select([*keys, *columns])
    return rows.knot_products(knots, design.clustered)
