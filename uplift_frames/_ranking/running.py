"""The running sums of every tally, on every path: one lazy polars plan of `cum_sum`."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from uplift_frames._core.arrays import CHUNK, Index, stretches
from uplift_frames._engines.polars import collect_as_written

BATCH_BLOCKS = 2**18
"""The plan runs on this many blocks at a time, so that it needs little memory of its own."""
_CUM_SUMS = pl.exclude("segment").cum_sum()


def cumulative_sums(
    values: Sequence[np.ndarray], firsts: Index, ends: Index | None = None
) -> list[np.ndarray]:
    """Sum each of `values`, (entries,), down the ranking, and read it at `ends`: (blocks,).

    Segment s has entries `firsts[s]` to `firsts[s + 1]`. Without `ends`, every entry is a block.

    Counts share columns, which makes them two to four times as fast. A count of rows needs 16 or
    32 bits, so a 64-bit integer has room for several side by side, and none can overflow into the
    next. Adding such integers adds each of the counts.
    """
    entries, narrow = int(firsts[-1]), (firsts[1:] - firsts[:-1]).max() < 2**16
    blocks = entries if ends is None else len(ends)
    count_type, side_by_side = (np.uint16, 4) if narrow else (np.uint32, 2)
    flags = [term for term, each in enumerate(values) if each.dtype == bool]
    columns = [flags[at] for at in stretches(len(flags), side_by_side)]
    columns += [[term] for term in range(len(values)) if term not in flags]
    whole = np.int32 if entries < 2**31 else np.int64
    sums = [np.empty(blocks, whole if each.dtype == bool else each.dtype) for each in values]

    start = 0
    for batch in stretches(blocks, BATCH_BLOCKS):
        stop = batch.stop if ends is None else int(ends[batch.stop - 1]) + 1
        steps = []
        for terms in columns:
            counts, own_type = terms[0] in flags, values[terms[0]].dtype
            shape = (stop - start, side_by_side if counts else 1)
            column = np.zeros(shape, count_type if counts else own_type)
            for place, term in enumerate(terms):
                column[:, place] = values[term][start:stop]
                if start and start not in firsts:  # the last batch ended inside a segment
                    column[0, place] += sums[term][batch.start - 1]
            steps.append(column.view(np.uint64 if counts else own_type).ravel())

        sizes = np.diff(firsts.clip(start, stop)) if len(firsts) > 2 else None
        table = _run_plan(steps, sizes, None if ends is None else ends[batch] - start)
        for terms, summed in zip(columns, table.get_columns(), strict=True):
            column = summed.to_numpy()[:, None]
            column = column.view(count_type) if terms[0] in flags else column
            for place, term in enumerate(terms):
                sums[term][batch] = column[:, place]
        start = stop
    return sums


def _run_plan(steps: Sequence[np.ndarray], sizes: Index | None, ends: Index | None) -> pl.DataFrame:
    """Sum, restart at each segment so that none inherits another's rounding, and read at `ends`."""
    columns, sums = [pl.Series(f"sum{i}", each) for i, each in enumerate(steps)], _CUM_SUMS
    if sizes is not None:
        segment = np.arange(len(sizes), dtype=np.uint32).repeat(sizes)
        columns, sums = [*columns, pl.Series("segment", segment).set_sorted()], sums.over("segment")
    if ends is not None:
        sums = sums.gather(pl.Series(ends, dtype=pl.get_index_type()))
    plan = pl.DataFrame(columns).lazy()
    on_threads = len(steps[0]) > CHUNK
    return collect_as_written(plan.select(sums) if on_threads else plan.select_seq(sums))
