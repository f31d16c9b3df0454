"""The plain paths, in memory: sort the rows, or group equal scores and sort the groups."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Index
from uplift_frames._core.sums import Term
from uplift_frames._engines.columns import Columns, Factors
from uplift_frames._engines.keys import decoder, order_keys
from uplift_frames._engines.rows import Rows
from uplift_frames._ranking.accumulate import Entries, Ranking, entries_of
from uplift_frames._ranking.order import gathered, order_of
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial


def exact_ranking(trial: Trial, slot: Slot) -> Ranking:
    integers = trial.rows.kinds[slot.key] != "real"
    return Ranking(str(slot.name), decoder(trial.rows, slot.key), integers)


def group_ties(trial: Trial, slot: Slot, terms: Sequence[Term]) -> tuple[Entries, Ranking]:
    keys = ["segment", slot.key] if len(trial.segments) > 1 else [slot.key]
    groups = trial.rows.sum_terms(keys, terms, trial.design).collect()
    groups = groups if len(keys) > 1 else groups.with_columns(segment=pl.lit(0, pl.UInt32))
    ranked = groups.with_columns(last_key=trial.rows.order_key(slot.key))
    ranked = ranked.sort("segment", "last_key")
    return entries_of(ranked, len(trial.segments)), exact_ranking(trial, slot)


@dataclass(frozen=True)
class _KeysOnDemand:
    """Most results read a few blocks' scores only, so the scores stay where their rows are."""

    scores: np.ndarray
    rows: Index

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, blocks: Index | slice, /) -> Index:
        return order_keys(self.scores.take(self.rows[blocks]))


@dataclass(frozen=True)
class SortedRows:
    """The rows in the order of a ranking. Calling it is that ranking's `locate`."""

    rows: Index
    factors: Factors
    ends: Index | None

    def edges(self, first: int, stop: int) -> Index:
        """The place at which each of these blocks begins, and at which the last one stops."""
        if self.ends is None:
            return np.arange(first, stop + 1)
        edges: Index = np.append(self.ends[first - 1] if first else -1, self.ends[first:stop]) + 1
        return edges

    @cached_property
    def _blocks(self) -> pl.Series:
        block = np.empty_like(self.rows)
        count = len(block if self.ends is None else self.ends)
        block[self.rows] = np.arange(count, dtype=block.dtype).repeat(np.diff(self.edges(0, count)))
        return pl.Series(block)

    def __call__(self, rows: Rows, name: str) -> Rows:
        return rows.with_columns({name: pl.lit(self._blocks)})


def sort_rows(columns: Columns, ranking: Ranking, *, locate: bool) -> tuple[Entries, Ranking]:
    scores, segment, factors = columns.scores(), columns.segment(), columns.factors()
    order = order_of(scores, segment, factors.patterns, columns.segments)
    reals = {name: gathered(values, order.rows) for name, values in factors.reals.items()}
    factors, ends = Factors(factors.flags, order.patterns, reals), order.ends()
    entries = Entries(
        order.firsts,
        lambda term, at: factors.take(at).term(term),
        ends,
        _KeysOnDemand(scores, order.rows if ends is None else order.rows.take(ends)),
    )
    if locate:
        ranking = replace(ranking, locate=SortedRows(order.rows, factors, ends))
    return entries, ranking
