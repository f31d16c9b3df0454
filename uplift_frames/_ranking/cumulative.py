"""The step that every path shares: cumulative sums down a ranking, read at the end of each tie."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain

import numpy as np
import polars as pl

from uplift_frames._backends.arrays import threads_for
from uplift_frames._backends.base import Backend, term_column
from uplift_frames._backends.polars import collect_as_written
from uplift_frames._core.arrays import CHUNK, Flags, Floats, Index, chunks
from uplift_frames._core.sums import Design, Term
from uplift_frames._core.tally import Keys, Scores, Tally
from uplift_frames._core.threads import for_each, in_threads

BATCH_TIES = 2**18
"""Tie groups per batch, which bounds the Polars plan's memory."""


@dataclass(frozen=True)
class Entries:
    """What a path hands over to be summed: single rows or cells, sorted by segment and key."""

    firsts: Index
    """Segment s has entries `firsts[s]` to `firsts[s + 1]`."""
    values: Callable[[Term, slice], np.ndarray]
    """The own sum of a term, for each of those entries."""
    ends: Index | None
    """The last entry of each tie group; None if every entry is a tie group."""
    keys: Keys
    """The order key of each tie group's lowest score."""


@dataclass(frozen=True)
class ScoreKeys:
    """How to read one model's entries."""

    name: str
    decode: Callable[[Index], Floats]
    integers: bool
    locate: Callable[[Backend, str], Backend] | None = None
    """Adds a column of that name with each row's tie group."""
    highest_keys: Index | None = None
    mean_scores: Floats | None = None


def entries_of(ties: pl.DataFrame, segments: int) -> Entries:
    """From a sorted table with `segment`, a distinct `last_key`, and a column for each term."""
    firsts = ties["segment"].to_numpy().searchsorted(np.arange(segments + 1))
    keys = ties["last_key"].to_numpy()
    return Entries(firsts, lambda term, at: ties[term_column(term)][at].to_numpy(), None, keys)


def to_tally(
    entries: Entries, ranking: ScoreKeys, terms: Sequence[Term], design: Design
) -> tuple[Tally, Index]:
    """The tally, and its padding: the empty tie groups that stand in for empty segments."""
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


def cumulative_sums(
    values: Callable[[slice], list[np.ndarray]], firsts: Index, ends: Index | None = None
) -> list[np.ndarray]:
    """Sum each column down the ranking, and read it at `ends`: (ties,).

    `values` gives the columns at some of the entries, so that no whole copy of them is made.
    Segment s has entries `firsts[s]` to `firsts[s + 1]`. Without `ends`, every entry is a tie
    group.

    Polars sums upwards over twice as fast as downwards, so the plan gets each batch upside down.
    """
    ties = int(firsts[-1]) if ends is None else len(ends)
    bits = 16 if (firsts[1:] - firsts[:-1]).max() < 2**16 else 32
    is_flag: list[bool] = []

    def read(batch: slice) -> tuple[slice, slice, list[np.ndarray]]:
        """A batch of tie groups, their entries, and a copy of the columns there, flags last."""
        entries = batch
        if ends is not None and ties:
            entries = slice(ends[batch.start - 1] + 1 if batch.start else 0, ends[batch][-1] + 1)
        own = [each[::-1] for each in values(entries)]
        is_flag[:] = [each.dtype == bool for each in own]  # the same in every batch
        flags = [each for each in own if each.dtype == bool]
        shared = [_side_by_side(flags[at], bits) for at in chunks(len(flags), 64 // bits)]
        reals = [each.copy() for each in own if each.dtype != bool]
        return batch, entries, reals + shared

    sums: list[np.ndarray] = []
    batches, threads = chunks(ties, BATCH_TIES) or [slice(0, 0)], threads_for(ties)

    def summed_in_turn() -> Iterator[tuple[slice, list[np.ndarray]]]:
        summed: list[np.ndarray] = []
        for batch, entries, columns in in_threads(read, batches, threads, busy=True):
            if not sums:
                sums.extend(np.empty(ties, each.dtype) for each in columns)
            if entries.start and entries.start not in firsts:  # the last batch ended in a segment
                for column, so_far in zip(columns, summed, strict=True):
                    column[-1] += so_far[0]
            sizes = None
            if len(firsts) > 2:
                sizes = np.diff(firsts.clip(entries.start, entries.stop))[::-1]
            places = None if ends is None else entries.stop - 1 - ends[batch][::-1]
            summed = [each.to_numpy() for each in _run_plan(columns, sizes, places).get_columns()]
            yield batch, summed

    def keep(found: tuple[slice, list[np.ndarray]]) -> None:
        for whole, part in zip(sums, found[1], strict=True):
            whole[found[0]] = part[::-1]

    # Each batch waits for the last one's sums, but other threads can read ahead and copy behind.
    for_each(keep, summed_in_turn(), threads)
    reals, shared = iter(sums), sums[is_flag.count(False) :]
    counts = chain.from_iterable(each[:, None].view(f"u{bits // 8}").T for each in shared)
    return [next(counts if flag else reals) for flag in is_flag]


def _side_by_side(flags: Sequence[Flags], bits: int) -> np.ndarray:
    """One integer for each entry, with `bits` for each flag and the first flag lowest.

    A segment has fewer than 2**bits entries, so no count overflows into the next, and adding such
    integers adds each of the counts. That is two to four times as fast as a column for each.
    """
    width = 4 if bits * len(flags) <= 32 else 8
    packed = np.zeros((len(flags[0]), width), dtype=bool)
    for place, each in enumerate(flags):
        packed[:, place * bits // 8] = each
    return packed.view(f"u{width}").ravel()


@cache
def _cum_sums(columns: int) -> pl.Expr:
    return pl.col(*(f"sum{number}" for number in range(columns))).cum_sum(reverse=True)


def _run_plan(
    steps: Sequence[np.ndarray], sizes: Index | None, places: Index | None
) -> pl.DataFrame:
    """Sum from the last row up, and read at `places`. The arguments and the sums are upside down.

    Each segment restarts, so that none inherits another's rounding.
    """
    frame, sums = pl.Series("sum0", steps[0]).to_frame(), _cum_sums(len(steps))
    others = [pl.Series(f"sum{number}", each) for number, each in enumerate(steps[1:], 1)]
    if sizes is not None:
        segment = np.arange(len(sizes), dtype=np.uint32).repeat(sizes)
        others, sums = [*others, pl.Series("segment", segment).set_sorted()], sums.over("segment")
    if places is not None:
        sums = sums.gather(pl.Series(places, dtype=pl.get_index_type()))
    plan = (frame.hstack(others) if others else frame).lazy()
    on_threads = len(steps[0]) > CHUNK
    return collect_as_written(plan.select(sums) if on_threads else plan.select_seq(sums))
