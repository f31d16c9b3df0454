"""Group-bys whose memory follows the number of groups, however many rows there are.

With many thousands of groups, polars' streaming group-by holds on to rows until its input ends.
Its in-memory one first works out a whole column for every sum.
"""

from collections.abc import Iterator, Mapping, Sequence

import polars as pl

from uplift_frames._core.arrays import chunks
from uplift_frames._progress import count_rows

BATCH_ROWS = 2**21
_SLICE_ROWS = 2**17


def names_read(keys: Sequence[str], columns: Mapping[str, pl.Expr]) -> list[str]:
    return sorted({*keys, *(name for each in columns.values() for name in each.meta.root_names())})


def group_in_slices(
    frame: pl.DataFrame, key: str, columns: Mapping[str, pl.Expr], merges: Mapping[str, pl.Expr]
) -> pl.DataFrame:
    """For rows in memory. The slices are fixed, so floats are always added in the same order."""

    def grouped(part: pl.DataFrame, aggregations: Mapping[str, pl.Expr]) -> pl.DataFrame:
        if len(part) and part[key].min() == part[key].max():  # plain sums are much faster
            return part.select(pl.col(key).first(), **aggregations)
        return part.group_by(key, maintain_order=True).agg(**aggregations)

    parts = [grouped(frame[at], columns) for at in chunks(len(frame), _SLICE_ROWS) or [slice(0)]]
    return grouped(pl.concat(parts), merges)


def in_batches(plan: pl.LazyFrame, *, small: bool = False) -> Iterator[pl.DataFrame]:
    size = BATCH_ROWS // 8 if small else BATCH_ROWS
    for batch in plan.collect_batches(chunk_size=size, engine="streaming"):
        count_rows(len(batch))
        yield batch


def group_in_batches(
    plan: pl.LazyFrame,
    keys: Sequence[str],
    columns: Mapping[str, pl.Expr],
    merges: Mapping[str, pl.Expr],
) -> pl.DataFrame:
    """Aggregate each batch by `columns`, and combine the batches' groups by `merges`."""
    rows = plan.select(names_read(keys, columns))

    def grouped(frame: pl.DataFrame, aggregations: Mapping[str, pl.Expr]) -> pl.DataFrame:
        return frame.lazy().group_by(keys).agg(**aggregations).collect(engine="streaming")

    parts = [grouped(pl.DataFrame(schema=rows.collect_schema()), columns)]
    for batch in in_batches(rows):
        parts.append(grouped(batch, columns))
        # Merging only once the parts have doubled keeps the time linear.
        if sum(map(len, parts)) > max(2 * len(parts[0]), BATCH_ROWS // 2):
            parts = [grouped(pl.concat(parts), merges)]
    return grouped(pl.concat(parts), merges)
