"""The step that every path shares: cumulative sums down a ranking, read at the end of each tie."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from uplift_frames._core.arrays import CHUNK, Flags, Floats, Index, stretches
from uplift_frames._core.sums import Design, Term
from uplift_frames._core.tally import Keys, Scores, Tally
from uplift_frames._core.threads import in_threads
from uplift_frames._engines.polars import collect_as_written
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
    if segment is None:
        return np.array([entries])
    parts = stretches(entries, max(CHUNK, 8 * segments))  # bincount copies what it is given
    counts = (np.bincount(segment[at], minlength=segments) for at in parts)
    return sum(counts, np.zeros(segments, dtype=np.intp))


def entries_of(blocks: pl.DataFrame, segments: int) -> Entries:
    """From a sorted table with `segment`, a `key` that is its own, and a column for each term."""
    sizes = sizes_of(blocks["segment"].to_numpy(), len(blocks), segments)
    return Entries(
        sizes, lambda t: blocks[term_column(t)].to_numpy(), None, blocks["key"].to_numpy()
    )


def _running_sums(columns: dict[str, np.ndarray], sizes: Index) -> dict[str, np.ndarray]:
    """They restart at each segment, so that none inherits another's rounding."""
    if not columns:
        return columns
    plan, sums = pl.LazyFrame(columns), pl.col(list(columns)).cum_sum()
    if len(sizes) > 1:
        segment = pl.Series("segment", np.arange(len(sizes), dtype=np.uint32).repeat(sizes))
        plan, sums = plan.with_columns(segment.set_sorted()), sums.over("segment")
    return {column.name: column.to_numpy() for column in collect_as_written(plan.select(sums))}


def _running_counts(flags: Flags, firsts: Index) -> Index:
    """The same for single rows' flags, which NumPy counts three times as fast as polars."""
    counts: Index = np.empty(len(flags), np.int32 if len(flags) < 2**31 else np.int64)
    for at in stretches(len(flags)):
        steps = flags[at].astype(counts.dtype)
        steps[0] += counts[at.start - 1] if at.start else 0
        np.add.accumulate(steps, dtype=counts.dtype, out=counts[at])
    if len(firsts) > 2 and len(flags):  # counts do not round, so earlier segments can be taken off
        counts -= (counts[firsts[:-1] - 1] * (firsts[:-1] > 0)).repeat(np.diff(firsts))
    return counts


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

    def at_ends(sums: np.ndarray) -> np.ndarray:
        return padded(sums if ends is None else sums.take(ends))

    def counted(term: Term) -> tuple[bool, np.ndarray]:
        values = entries.values(term)
        flags = values.dtype == bool
        return flags, at_ends(_running_counts(values, firsts)) if flags else values

    found = dict(zip(terms, in_threads(counted, terms, threads), strict=True))
    others = {term_column(term): found.pop(term)[1] for term in terms if not found[term][0]}
    others = _running_sums(others, entries.sizes)
    sums = {t: found[t][1] if t in found else at_ends(others.pop(term_column(t))) for t in terms}

    highest, means = ranking.highest_keys, ranking.mean_scores
    scores = Scores(
        padded(entries.keys[:]) if len(gaps) else entries.keys,
        ranking.decode,
        ranking.integers,
        None if highest is None else padded(highest),
        None if means is None else padded(means),
    )
    if len(gaps):
        starts = np.append(0, np.maximum(np.diff(starts), 1).cumsum())
    tally = Tally(design, starts, sums, ranking.name, scores, threads=threads)
    return tally, gaps + np.arange(len(gaps))


def accumulate_steps(score: Floats, columns: dict[str, Floats]) -> tuple[Floats, dict[str, Floats]]:
    """The same step for an allocation's upgrades, which are ranked by their return on cost."""
    rows, closes, _ = order_of(score)
    sums = _running_sums({name: v[rows] for name, v in columns.items()}, np.array([len(rows)]))
    return score[rows[closes]], {name: values[closes] for name, values in sums.items()}
