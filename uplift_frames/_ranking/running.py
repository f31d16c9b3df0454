"""The running sums of every tally, on every path: one lazy polars plan of `cum_sum`."""

from collections.abc import Callable, Sequence
from functools import cache
from itertools import chain

import numpy as np
import polars as pl

from uplift_frames._core.arrays import CHUNK, Flags, Index, stretches
from uplift_frames._core.threads import in_threads
from uplift_frames._engines.columns import threads_for
from uplift_frames._engines.polars import collect_as_written

BATCH_BLOCKS = 2**18
"""The plan runs on this many blocks at a time, so that it needs little memory of its own."""


def cumulative_sums(
    values: Callable[[slice], list[np.ndarray]], firsts: Index, ends: Index | None = None
) -> list[np.ndarray]:
    """Sum each column down the ranking, and read it at `ends`: (blocks,).

    `values` gives the columns at some of the entries, so that no whole copy of them is made.
    Segment s has entries `firsts[s]` to `firsts[s + 1]`. Without `ends`, every entry is a block.

    Polars sums upwards over twice as fast as downwards, so the plan gets each batch upside down.
    """
    blocks = int(firsts[-1]) if ends is None else len(ends)
    bits = 16 if (firsts[1:] - firsts[:-1]).max() < 2**16 else 32
    is_flag: list[bool] = []

    def read(batch: slice) -> tuple[slice, slice, list[np.ndarray]]:
        """A batch of blocks, their entries, and a copy of the columns there, with flags last."""
        entries = batch
        if ends is not None and blocks:
            entries = slice(ends[batch.start - 1] + 1 if batch.start else 0, ends[batch][-1] + 1)
        own = [each[::-1] for each in values(entries)]
        is_flag[:] = [each.dtype == bool for each in own]  # the same in every batch
        flags = [each for each in own if each.dtype == bool]
        shared = [_side_by_side(flags[at], bits) for at in stretches(len(flags), 64 // bits)]
        reals = [each.copy() for each in own if each.dtype != bool]
        return batch, entries, reals + shared

    sums: list[np.ndarray] = []
    batches = stretches(blocks, BATCH_BLOCKS) or [slice(0, 0)]
    for batch, entries, columns in in_threads(read, batches, threads_for(blocks), busy=True):
        sums = sums or [np.empty(blocks, each.dtype) for each in columns]
        if entries.start and entries.start not in firsts:  # the last batch ended inside a segment
            for column, so_far in zip(columns, sums, strict=True):
                column[-1] += so_far[batch.start - 1]
        sizes = np.diff(firsts.clip(entries.start, entries.stop))[::-1] if len(firsts) > 2 else None
        places = None if ends is None else entries.stop - 1 - ends[batch][::-1]
        table = _run_plan(columns, sizes, places)
        for so_far, summed in zip(sums, table.get_columns(), strict=True):
            so_far[batch] = summed.to_numpy()[::-1]

    reals, shared = iter(sums), sums[is_flag.count(False) :]
    counts = chain.from_iterable(each[:, None].view(f"u{bits // 8}").T for each in shared)
    return [next(counts if flag else reals) for flag in is_flag]


def _side_by_side(flags: Sequence[Flags], bits: int) -> np.ndarray:
    """One integer for each entry, with `bits` for each flag and the first flag lowest.

    A segment has fewer than 2**bits entries, so no count overflows into the next, and adding such
    integers adds each of the counts. That is two to four times as fast as a column for each.
    """
    packed: Index = flags[-1].astype(np.uint32 if bits * len(flags) <= 32 else np.uint64)
    for each in flags[-2::-1]:
        packed <<= packed.dtype.type(bits)
        packed |= each
    return packed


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
