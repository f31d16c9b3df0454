"""Pool a ranking into cells in a few passes over the rows, for bounded memory and for Spark.

1. The first pass sums the rows in the leaves of a `KeyTree`, by the top bits of their order keys.
2. Each later pass opens the leaves that hold too many people, or a requested cut.
3. Neighbouring small leaves are merged into cells.

Every choice follows from counts alone, so the order of the rows plays no part.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from uplift_frames._backends.base import term_column
from uplift_frames._backends.tree import KeyTree, Opening
from uplift_frames._core.arrays import Flags, Floats, Index, sum_by
from uplift_frames._core.sums import Design, Term
from uplift_frames._errors import UpliftError
from uplift_frames._ranking.cumulative import Entries, ScoreKeys, entries_of, to_tally
from uplift_frames._ranking.sort import exact_ranking
from uplift_frames._study.columns import InputColumn
from uplift_frames._trial.trial import Needs, Trial

_FIRST_SHIFT = 48
"""The first prefix is a float's sign, its exponent and four more bits."""
_WIDEST_LEAF = 3
"""A leaf wider than this many cells is opened."""
_FEWEST_CHILDREN = 16
"""The minimum when a leaf is opened to separate its scores or find a cut."""
_CHILDREN_FOR_CUTS = 2**18
"""One pass's budget, shared by all leaves that hold a cut."""


def pool_into_cells(
    trial: Trial, column: InputColumn, terms: Sequence[Term], needs: Needs, resolution: int
) -> tuple[Entries, ScoreKeys]:
    ranking, segments, design = exact_ranking(trial, column), trial.segments, trial.design
    tree = KeyTree(column.key, segments, 0 if trial.count <= resolution else _FIRST_SHIFT)
    leaves = trial.rows.sum_leaves(tree, None, terms, design)
    tree = replace(tree, leaves=leaves.sort("segment", "last_key"))
    while True:
        layout = _Layout(tree, design, resolution)
        at_cut, split_by_cut = _leaves_at_cuts(tree, ranking, terms, design, needs)
        children = layout.children_wanted(split_by_cut)
        if not children.any():
            break
        tree = _opened(tree, children, trial, terms, ranking)

    cell = layout.cells(at_cut)
    cells = (
        tree.leaves.lazy()
        .group_by(pl.lit(pl.Series("cell", cell)), maintain_order=True)
        .agg(
            pl.col("segment").first(),
            pl.col("first_key").min(),
            pl.col("last_key").max(),
            *(pl.col(term_column(term)).sum() for term in terms),
            mean=pl.col("score").sum() / pl.col(_column_of(("w",), design)).sum(),
        )
        .collect(engine="in-memory")
    )
    first_key, last_key = cells["first_key"].to_numpy(), cells["last_key"].to_numpy()
    return entries_of(cells, segments), replace(
        ranking,
        locate=lambda rows, name: rows.with_leaf_labels(tree, name, cell),
        highest_keys=first_key,
        mean_scores=np.where(first_key == last_key, ranking.decode(last_key), cells["mean"]),
    )


def _column_of(term: Term, design: Design) -> str:
    """The leaves' column with the sum of a term, which may just count their rows."""
    term = design.simplify(term)
    return term_column(term) if term else "rows"


def _leaves_at_cuts(
    tree: KeyTree, ranking: ScoreKeys, terms: Sequence[Term], design: Design, needs: Needs
) -> tuple[Flags, Flags]:
    """The leaves in which a requested cut ends, and those that it takes only part of. (leaves,)"""
    at_cut, split_by_cut = np.zeros((2, len(tree.leaves)), dtype=bool)
    if needs.cuts is not None and len(tree.leaves):
        entries = entries_of(tree.leaves, tree.segments)
        tally, padding = to_tally(entries, ranking, terms, design)
        for cuts in needs.cuts(tally):
            real = ~np.isin(cuts.tie, padding)
            tie, fraction = cuts.tie[real], cuts.fraction[real]
            leaf = tie - np.searchsorted(padding, tie)
            at_cut[leaf] = True
            split_by_cut[leaf[(fraction > 0) & (fraction < 1)]] = True
    return at_cut, split_by_cut


def _opened(
    tree: KeyTree, children: Floats, trial: Trial, terms: Sequence[Term], ranking: ScoreKeys
) -> KeyTree:
    """One pass, which splits each leaf into about `children` equal ranges of keys."""
    opened, (_, first_key, last_key) = children > 0, tree.ranges()
    keys_per_child = (last_key - first_key + 1.0) / np.where(opened, children, 1.0)
    shift = np.round(np.log2(keys_per_child.clip(min=1))).astype(np.int64)
    opening = Opening(opened, np.isinf(children), tree.nodes + opened.cumsum() - 1, shift)
    rows, keys = trial.rows, np.array([last_key[opened].max(), first_key[opened].min()])
    is_spanned = (first_key <= keys[0]) & (last_key >= keys[1])
    if tree.leaves["rows"].filter(is_spanned).sum() < tree.leaves["rows"].sum() / 2:
        # As around one cut, where a filter leaves few rows to place. Its ends allow for rounding.
        low, high = np.nextafter(ranking.decode(keys), [-np.inf, np.inf]).tolist()
        score = rows.real(rows.col(tree.score))
        rows = rows.filter((score >= low) & (score <= high))
    found = rows.sum_leaves(tree, opening, terms, trial.design)
    if found["rows"].sum() != tree.leaves["rows"].filter(opened).sum():
        raise UpliftError(
            "The rows changed between two passes over the frame. resolution= reads it several "
            "times, so it must not sample or draw random numbers; save or cache it first."
        )
    leaves = pl.concat([tree.leaves.filter(~opened), found]).sort("segment", "last_key")
    return replace(tree, leaves=leaves, levels=(*tree.levels, tree.level(opening)))


class _Layout:
    """Where the leaves lie on a scale on which each segment is `resolution` cells long.

    Every array is (leaves,).
    """

    def __init__(self, tree: KeyTree, design: Design, resolution: int) -> None:
        segment, first_key, last_key = tree.ranges()
        rows, people = (tree.leaves[n].to_numpy() + 0.0 for n in ("rows", _column_of((), design)))
        self._segment, self._rows, self._several_scores = segment, rows, first_key != last_key
        totals = sum_by(segment, people, tree.segments)
        people_through = people.cumsum() - (totals.cumsum() - totals)[segment]

        def position(people_above: Floats) -> Floats:
            # Cells are finer at the top, where AUTOC and the ratios of small counts change fastest.
            share = people_above / totals[segment]
            stretched: Floats = (3 * share + np.sqrt(share)) / 4
            return resolution * stretched

        def segment_fits(cells_needed: Floats) -> Flags:
            return (sum_by(segment, cells_needed, tree.segments) <= resolution)[segment]

        self._start = position(people_through - people)
        self._width = position(people_through) - self._start
        # A segment with no more scores than cells stays exact. That is sure if its rows fit, and
        # still possible if the scores that are known so far fit.
        self._exact = segment_fits(rows)
        self._maybe_exact = segment_fits(1.0 + self._several_scores)

    def children_wanted(self, split_by_cut: Flags) -> Floats:
        """Children per leaf: 0 to leave it, and inf for one per score."""
        wanted = np.where(self._width > _WIDEST_LEAF, self._width, 0.0)
        wanted = np.where(self._maybe_exact, np.maximum(wanted, _FEWEST_CHILDREN), wanted)
        for_a_cut = max(_CHILDREN_FOR_CUTS / max(split_by_cut.sum(), 1), _FEWEST_CHILDREN)
        wanted = np.where(split_by_cut, np.maximum(wanted, for_a_cut), wanted)
        wanted = np.where(self._exact | (self._rows <= wanted), np.inf, wanted)
        return np.where(self._several_scores, wanted, 0.0)

    def cells(self, at_cut: Flags) -> Index:
        """Each leaf's cell. Leaves that start in one unit of the scale share a cell.

        A leaf stays on its own if it is at a cut, or is as wide as a cell.
        """
        alone, unit = at_cut | self._maybe_exact | (self._width >= 1), np.floor(self._start)
        opens = alone[1:] | alone[:-1] | (np.diff(unit) != 0) | (np.diff(self._segment) != 0)
        return np.append(0, opens.cumsum())[: len(alone)]
