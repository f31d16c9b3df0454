"""The step that every path shares: cumulative sums down a ranking, read at the end of each tie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats, Index, running_sums
from uplift_frames._core.sums import Design, Term
from uplift_frames._core.tally import Keys, Scores, Tally
from uplift_frames._core.threads import in_threads
from uplift_frames._engines.rows import Rows, term_column
from uplift_frames._ranking.order import order_of, threads_for


@dataclass(frozen=True)
class Entries:
    """Single rows, or sums over many, sorted by segment and key."""

    sizes: Index
    """How many there are in each segment."""
    values: Callable[[Term], np.ndarray]
    ends: Index | None
    """The last entry of each block; None if every entry is a block."""
    keys: Keys
    """Of each block."""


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


def sizes_of(segment: Index | None, entries: int, segments: int) -> Index:
    return np.array([entries]) if segment is None else np.bincount(segment, minlength=segments)


def entries_of(blocks: pl.DataFrame, segments: int) -> Entries:
    """From a sorted table with `segment`, a `key` that is its own, and a column for each term."""
    sizes = sizes_of(blocks["segment"].to_numpy(), len(blocks), segments)
    return Entries(
        sizes, lambda t: blocks[term_column(t)].to_numpy(), None, blocks["key"].to_numpy()
    )


def to_tally(
    entries: Entries, ranking: Ranking, terms: Sequence[Term], design: Design, segments: int
) -> tuple[Tally, Index]:
    """The tally, and the places where a block of nothing stands in for an empty segment."""
    firsts, ends = np.zeros(segments + 1, dtype=np.intp), entries.ends
    entries.sizes.cumsum(out=firsts[1:])
    starts = firsts if ends is None else np.searchsorted(ends, firsts)
    gaps, threads = starts[:-1][entries.sizes == 0], threads_for(firsts[-1])

    def padded(values: np.ndarray) -> np.ndarray:
        return np.insert(values, gaps, 0) if len(gaps) else values

    def cumulative(term: Term) -> np.ndarray:
        sums = running_sums(entries.values(term), firsts)
        return padded(sums if ends is None else sums.take(ends))

    highest, means = ranking.highest_keys, ranking.mean_scores
    scores = Scores(
        padded(entries.keys[:]) if len(gaps) else entries.keys,
        ranking.decode,
        ranking.integers,
        None if highest is None else padded(highest),
        None if means is None else padded(means),
    )
    sums = dict(zip(terms, in_threads(cumulative, terms, threads), strict=True))
    if len(gaps):
        starts = np.append(0, np.maximum(np.diff(starts), 1).cumsum())
    tally = Tally(design, starts, sums, ranking.name, scores, threads=threads)
    return tally, gaps + np.arange(len(gaps))


def accumulate_steps(score: Floats, columns: dict[str, Floats]) -> tuple[Floats, dict[str, Floats]]:
    """The same step for an allocation's upgrades, which are ranked by their return on cost."""
    rows, closes, _ = order_of(score)
    return score[rows[closes]], {name: v[rows].cumsum()[closes] for name, v in columns.items()}
