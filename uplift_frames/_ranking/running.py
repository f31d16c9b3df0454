"""The running sums of every tally, on every path: one lazy polars plan of `cum_sum`."""

from collections.abc import Sequence
from functools import cache
from itertools import chain

import numpy as np
import polars as pl

from uplift_frames._core.arrays import CHUNK, Index, stretches
from uplift_frames._core.threads import in_threads
from uplift_frames._engines.columns import threads_for
from uplift_frames._engines.polars import collect_as_written

BATCH_BLOCKS = 2**18
"""The plan runs on this many blocks at a time, so that it needs little memory of its own."""


def cumulative_sums(
    values: Sequence[np.ndarray], firsts: Index, ends: Index | None = None
) -> list[np.ndarray]:
    """Sum each of `values`, (entries,), down the ranking, and read it at `ends`: (blocks,).

    Segment s has entries `firsts[s]` to `firsts[s + 1]`. Without `ends`, every entry is a block.

    Counts share columns, which makes them two to four times as fast. A count of rows needs 16 or
    32 bits, so a 64-bit integer has room for several side by side, and none can overflow into the
    next. Adding such integers adds each of the counts.
    """
    blocks = int(firsts[-1]) if ends is None else len(ends)
    longest = (firsts[1:] - firsts[:-1]).max()
    count_type, room = (np.uint16, 4) if longest < 2**16 else (np.uint32, 2)
    flags = [each for each in values if each.dtype == bool]
    reals = [each for each in values if each.dtype != bool]
    shared = -(-len(flags) // room)  # how many columns the counts need
    sums = [np.empty(blocks, each) for each in [np.uint64] * shared + [r.dtype for r in reals]]

    def read(batch: slice) -> tuple[slice, slice, list[np.ndarray]]:
        """A batch of blocks, their entries, and a copy of each column there."""
        entries = batch
        if ends is not None:
            entries = slice(ends[batch.start - 1] + 1 if batch.start else 0, ends[batch][-1] + 1)
        counts = np.zeros((shared, entries.stop - entries.start, room), count_type)
        for number, each in enumerate(flags):
            counts[number // room, :, number % room] = each[entries]
        copies = [each[entries].copy() for each in reals]
        return batch, entries, [*counts.view(np.uint64)[..., 0], *copies]

    batches = in_threads(read, stretches(blocks, BATCH_BLOCKS), threads_for(blocks), busy=True)
    for batch, entries, columns in batches:
        if entries.start and entries.start not in firsts:  # the last batch ended inside a segment
            for column, so_far in zip(columns, sums, strict=True):
                column[0] += so_far[batch.start - 1]
        sizes = np.diff(firsts.clip(entries.start, entries.stop)) if len(firsts) > 2 else None
        table = _run_plan(columns, sizes, None if ends is None else ends[batch] - entries.start)
        for so_far, summed in zip(sums, table.get_columns(), strict=True):
            so_far[batch] = summed.to_numpy()

    counts = (each[:, None].view(count_type).T for each in sums[:shared])
    of_flags, of_reals = chain.from_iterable(counts), iter(sums[shared:])
    return [next(of_flags if each.dtype == bool else of_reals) for each in values]


@cache
def _cum_sums(columns: int) -> pl.Expr:
    """Polars sums upwards twice as fast as downwards, so the columns are turned over and back."""
    steps = pl.col(*(f"sum{number}" for number in range(columns)))
    return steps.reverse().cum_sum(reverse=True).reverse()


def _run_plan(steps: Sequence[np.ndarray], sizes: Index | None, ends: Index | None) -> pl.DataFrame:
    """Sum, restart at each segment so that none inherits another's rounding, and read at `ends`."""
    frame, sums = pl.Series("sum0", steps[0]).to_frame(), _cum_sums(len(steps))
    others = [pl.Series(f"sum{number}", each) for number, each in enumerate(steps[1:], 1)]
    if sizes is not None:
        segment = np.arange(len(sizes), dtype=np.uint32).repeat(sizes)
        others, sums = [*others, pl.Series("segment", segment).set_sorted()], sums.over("segment")
    if ends is not None:
        sums = sums.gather(pl.Series(ends, dtype=pl.get_index_type()))
    plan = (frame.hstack(others) if others else frame).lazy()
    on_threads = len(steps[0]) > CHUNK
    return collect_as_written(plan.select(sums) if on_threads else plan.select_seq(sums))
