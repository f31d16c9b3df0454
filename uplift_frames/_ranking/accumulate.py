"""The step that every path shares: cumulative sums down a ranking, read at the end of each tie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.sums import Design, Term
from uplift_frames._core.tally import Keys, Scores, Tally
from uplift_frames._engines.columns import threads_for
from uplift_frames._engines.rows import Rows, term_column
from uplift_frames._ranking.running import cumulative_sums


@dataclass(frozen=True)
class Entries:
    """What a path hands over to be summed: single rows or cells, sorted by segment and key."""

    firsts: Index
    """Segment s has entries `firsts[s]` to `firsts[s + 1]`."""
    values: Callable[[Term, slice], np.ndarray]
    """The own sum of a term, for each of those entries."""
    ends: Index | None
    """The last entry of each block; None if every entry is a block."""
    keys: Keys
    """The order key of each block's lowest score."""


@dataclass(frozen=True)
class Ranking:
    """How to read one model's entries."""

    name: str
    decode: Callable[[Index], Floats]
    integers: bool
    locate: Callable[[Rows, str], Rows] | None = None
    """Adds a column of that name with each row's block."""
    highest_keys: Index | None = None
    mean_scores: Floats | None = None


def entries_of(blocks: pl.DataFrame, segments: int) -> Entries:
    """From a sorted table with `segment`, a distinct `last_key`, and a column for each term."""
    firsts = blocks["segment"].to_numpy().searchsorted(np.arange(segments + 1))
    keys = blocks["last_key"].to_numpy()
    return Entries(firsts, lambda term, at: blocks[term_column(term)][at].to_numpy(), None, keys)


def to_tally(
    entries: Entries, ranking: Ranking, terms: Sequence[Term], design: Design
) -> tuple[Tally, Index]:
    """The tally, and its padding: the blocks of nobody that stand in for empty segments."""
    firsts, ends = entries.firsts, entries.ends
    starts = firsts if ends is None else np.searchsorted(ends, firsts)
    empty = starts[:-1][firsts[1:] == firsts[:-1]]

    def padded(values: np.ndarray) -> np.ndarray:
        return np.insert(values, empty, 0) if len(empty) else values

    running = cumulative_sums(lambda at: [entries.values(t, at) for t in terms], firsts, ends)
    sums = dict(zip(terms, map(padded, running), strict=True))

    highest, means = ranking.highest_keys, ranking.mean_scores
    scores = Scores(
        padded(entries.keys[:]) if len(empty) else entries.keys,
        ranking.decode,
        ranking.integers,
        None if highest is None else padded(highest),
        None if means is None else padded(means),
    )
    if len(empty):
        starts = np.append(0, np.maximum(np.diff(starts), 1).cumsum())
    tally = Tally(design, starts, sums, ranking.name, scores, threads=threads_for(firsts[-1]))
    return tally, empty + np.arange(len(empty))
