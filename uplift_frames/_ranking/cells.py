"""Pool a ranking into cells in a few streaming passes, for bounded memory and for Spark.

Order keys are split like a radix tree. The first pass groups rows by their key's top bits. Each
later pass opens the leaves that hold too many rows, or a requested cut, and groups their rows by
further bits. Leaves are ranges of keys, so they keep the order and never split a tie; they follow
from counts alone, so row order plays no part. Neighbouring leaves are then merged into cells.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Flags, Floats, Index, sum_by
from uplift_frames._core.needs import Needs
from uplift_frames._core.sums import Term
from uplift_frames._engines.keys import order_keys
from uplift_frames._engines.polars import PolarsRows, by_numpy
from uplift_frames._engines.progress import logged_pass
from uplift_frames._engines.rows import Rows, term_column
from uplift_frames._errors import UpliftError
from uplift_frames._ranking.accumulate import Entries, Ranking, entries_of, to_tally
from uplift_frames._ranking.columns import score_of
from uplift_frames._ranking.finder import Finder
from uplift_frames._ranking.sorting import exact_ranking
from uplift_frames._ranking.streaming import Parents, children_of
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial

_FIRST_SHIFT = 48
"""Leaves a float's sign, exponent and four more bits."""
_WIDEST_LEAF = 3
"""In cells. A wider leaf is opened."""
_FAN_FOR_TIES = 16
_MOST_SEGMENTS_COUNTED = 16
"""With more, a place for every prefix of the first pass would take too much memory."""
_LEAVES_FOR_CUTS = 2**18


def pool_into_cells(
    trial: Trial, slot: Slot, terms: Sequence[Term], needs: Needs, resolution: int
) -> tuple[Entries, Ranking]:
    tree = _Tree(trial, slot, terms, first_shift=0 if trial.count <= resolution else _FIRST_SHIFT)
    ranking, segments = exact_ranking(trial, slot), len(trial.segments)
    while True:
        leaves = _Leaves(tree.leaves, segments, resolution)
        at_cut = np.zeros(len(tree.leaves), dtype=bool)
        inside = at_cut.copy()
        if needs.cuts is not None and len(at_cut):
            entries = entries_of(tree.leaves, segments)
            tally, padding = to_tally(entries, ranking, terms, trial.design, segments)
            for cuts in needs.cuts(tally):
                real = ~np.isin(cuts.block, padding)
                leaf, fraction = cuts.block[real], cuts.fraction[real]
                leaf = leaf - np.searchsorted(padding, leaf)
                at_cut[leaf] = True
                inside[leaf[(fraction > 0) & (fraction < 1)]] = True
        fan = leaves.fan_out(inside)
        if not fan.any():
            break
        tree.open(fan)

    cell = leaves.merged(at_cut)
    sums = [pl.col(name).sum() for name in ("weight", "score", *map(term_column, terms))]
    cells = (
        tree.leaves.lazy()
        .group_by(pl.lit(pl.Series("cell", cell)), maintain_order=True)
        .agg(pl.col("segment").first(), pl.col("top").min(), pl.col("key").max(), *sums)
        .collect(engine="in-memory")
    )
    top, key = cells["top"].to_numpy(), cells["key"].to_numpy()
    means = np.where(top == key, ranking.decode(key), (cells["score"] / cells["weight"]).to_numpy())
    locate = tree.labeller(cell)
    ranking = replace(ranking, locate=locate, highest_keys=top, mean_scores=means)
    return entries_of(cells, segments), ranking


def _with_prefix(rows: Rows) -> Rows:
    return rows.with_columns({"prefix": rows.shift_right(rows.col("key"), rows.col("shift"))})


class _Tree:
    """A leaf is a `node` and the `prefix` of its rows' keys. Segments are the first nodes."""

    def __init__(self, trial: Trial, slot: Slot, terms: Sequence[Term], first_shift: int) -> None:
        self._trial, self._slot, self._terms, self._first_shift = trial, slot, terms, first_shift
        self._levels: list[pl.DataFrame] = []
        self._nodes = len(trial.segments)
        self.leaves = self._first_pass().sort("segment", "key")

    def _keyed(self, rows: Rows) -> Rows:
        first = {"node": rows.col("segment"), "shift": rows.lit(self._first_shift)}
        return rows.with_columns({"key": rows.order_key(self._slot.key), **first})

    def _descend(self, rows: Rows) -> Rows:
        """Add each row's node and its shift, by one join with a small table for each pass."""
        rows, shift, child = self._keyed(rows), rows.col("shift"), rows.col("child")
        for level in self._levels:
            rows = _with_prefix(rows).join(level, ["node", "prefix"])
            stays = rows.is_null(child)
            node = rows.when(stays, rows.col("node"), child)
            rows = rows.with_columns(
                {"node": node, "shift": rows.when(stays, shift, rows.col("next"))}
            )
        return rows

    def _first_pass(self) -> pl.DataFrame:
        rows, count = self._trial.rows, self._nodes
        if rows.remote or not self._first_shift or count > _MOST_SEGMENTS_COUNTED:
            return self._sums(self._keyed(rows))

        def find(_: Index, segment: Index | None) -> Index:
            return np.zeros(1, dtype=np.intp) if segment is None else segment

        each, everyone = np.arange(count), np.ones(count, dtype=bool)
        top, key, shift = (np.full(count, n) for n in (-(2**63), 2**63 - 1, self._first_shift))
        return self._local_pass(Parents(find, each, top, key, each, shift, everyone, ~everyone))

    def _local_pass(self, parents: Parents) -> pl.DataFrame:
        trial = self._trial

        def read() -> pl.DataFrame:
            counted, kept = children_of(parents, trial, self._slot, self._terms)
            rows = PolarsRows(kept.lazy(), trial.rows.kinds, streamed=False)
            summed = self._sums(rows.with_columns({"key": rows.order_key(self._slot.key)}))
            counted = self._with_masses(counted).select(summed.columns)
            return pl.concat([summed, counted.cast(summed.schema)])

        return logged_pass("streamed", read)

    def _ranges(self) -> tuple[Finder, Index, Index, Index]:
        segment, top, key = (self.leaves[name].to_numpy() for name in ("segment", "top", "key"))
        return Finder(segment, top, key, len(self._trial.segments)), segment, top, key

    def labeller(self, labels: Index) -> Callable[[Rows, str], Rows]:
        """Adds a column of that name with the label of each row's leaf."""
        ranges = cache(self._ranges)

        def label(rows: Rows, name: str) -> Rows:
            if not rows.remote and len(labels):
                find, score = ranges()[0], score_of(self._trial, self._slot)

                def of_rows(scores: np.ndarray, segment: Index | None = None) -> Index:
                    return labels.take(find(order_keys(scores), segment), mode="clip")

                columns = [score, *[pl.col("segment")] * (len(self._trial.segments) > 1)]
                return rows.with_columns({name: by_numpy(of_rows, columns, pl.Int64())})
            table = self.leaves.select("node", "prefix", pl.Series(name, labels))
            return _with_prefix(self._descend(rows)).join(table, ["node", "prefix"])

        return label

    def open(self, fan: Floats) -> None:
        """Split each leaf into about `fan` equal ranges of keys: not for 0, fully for inf."""
        opened = self.leaves.filter(fan > 0)
        span = (opened["key"] - opened["top"]).to_numpy() + 1.0
        shift = np.round(np.log2(span / fan[fan > 0])).clip(min=0).astype(np.int64)
        child = pl.Series(np.arange(self._nodes, self._nodes + len(opened)))
        self._levels.append(opened.select("node", "prefix", child=child, next=pl.Series(shift)))
        if self._trial.rows.remote:
            rows = self._descend(self._trial.rows)
            children = self._sums(rows.filter(rows.col("node") >= self._nodes))
        else:
            nodes, shifts = np.zeros((2, len(fan)), dtype=np.int64)
            nodes[fan > 0], shifts[fan > 0] = child, shift
            whole = np.isinf(fan)
            parents = Parents(*self._ranges(), nodes, shifts, (fan > 0) & ~whole, whole)
            children = self._local_pass(parents)
        if children["rows"].sum() != opened["rows"].sum():
            raise UpliftError(
                "The rows changed between two passes over the frame. resolution= reads it several "
                "times, so it must not sample or draw random numbers; save or cache it first."
            )
        self._nodes += len(opened)
        self.leaves = pl.concat([self.leaves.filter(fan == 0), children]).sort("segment", "key")

    def _sums(self, rows: Rows) -> pl.DataFrame:
        design, key = self._trial.design, rows.col("key")
        weight = design.simplify(("w",))
        score = rows.real(rows.col(self._slot.key))
        summed = _with_prefix(rows).sum_terms(
            ["node", "prefix"],
            self._terms,
            design,
            sums={"score": score * rows.real(rows.term(weight, design)) if weight else score},
            lows={"top": key, "segment": rows.col("segment")},
            highs={"key": key},
        )
        return self._with_masses(summed.collect())

    def _with_masses(self, leaves: pl.DataFrame) -> pl.DataFrame:
        def mass(term: Term) -> pl.Expr:
            term = self._trial.design.simplify(term)
            return pl.col(term_column(term) if term else "rows").cast(pl.Float64)

        numbers = pl.col("node", "segment").cast(pl.Int64)
        return leaves.with_columns(numbers, weight=mass(("w",)), people=mass(()))


class _Leaves:
    """Where each leaf lies on a scale that runs from 0 to `resolution` in every segment."""

    def __init__(self, leaves: pl.DataFrame, segments: int, resolution: int) -> None:
        self._segment, self._rows = leaves["segment"].to_numpy(), leaves["rows"].to_numpy() + 0.0
        self._mixed = (leaves["top"] != leaves["key"]).to_numpy()
        people = leaves["people"].to_numpy()
        totals = sum_by(self._segment, people, segments)
        end = people.cumsum() - (totals.cumsum() - totals)[self._segment]

        def place(above: Floats) -> Floats:
            # Finer at the top, where AUTOC and the ratios of small counts change fastest.
            share = above / totals[self._segment]
            stretched: Floats = (3 * share + np.sqrt(share)) / 4
            return resolution * stretched

        self._start = place(end - people)
        self._width = place(end) - self._start
        # A mixed leaf holds two scores at least. While all may fit, every one gets its own cell.
        self._may_fit = (sum_by(self._segment, 1.0 + self._mixed, segments) <= resolution)[
            self._segment
        ]
        self._fits = (sum_by(self._segment, self._rows, segments) <= resolution)[self._segment]

    def fan_out(self, holds_cut: Flags) -> Floats:
        fan = np.where(self._width > _WIDEST_LEAF, self._width, 0.0)
        fan = np.where(self._may_fit, np.maximum(fan, _FAN_FOR_TIES), fan)
        for_cut = max(_LEAVES_FOR_CUTS / max(holds_cut.sum(), 1), _FAN_FOR_TIES)
        fan = np.where(holds_cut, np.maximum(fan, for_cut), fan)
        return np.where(self._mixed, np.where(self._fits | (self._rows <= fan), np.inf, fan), 0.0)

    def merged(self, at_cut: Flags) -> Index:
        """Each leaf's cell. A leaf at a cut, or one as wide as a cell, stays on its own."""
        alone, slot = at_cut | self._may_fit | (self._width >= 1), np.floor(self._start)
        opens = alone[1:] | alone[:-1] | (np.diff(slot) != 0) | (np.diff(self._segment) != 0)
        return np.append(0, opens.cumsum())[: len(alone)]
