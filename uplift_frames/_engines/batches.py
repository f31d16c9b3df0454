"""A group-by whose memory follows the number of groups, however many rows there are.

With many thousands of groups, polars' streaming group-by holds on to rows until its input ends.
"""

from collections.abc import Mapping, Sequence

import polars as pl

BATCH_ROWS = 2**21


def group_in_batches(
    plan: pl.LazyFrame,
    keys: Sequence[str],
    columns: Mapping[str, pl.Expr],
    merges: Mapping[str, pl.Expr],
) -> pl.DataFrame:
    """Aggregate each batch by `columns`, and combine the batches' groups by `merges`."""
    read = {*keys, *(name for column in columns.values() for name in column.meta.root_names())}
    rows = plan.select(sorted(read))

    def grouped(frame: pl.DataFrame, aggregations: Mapping[str, pl.Expr]) -> pl.DataFrame:
        return frame.lazy().group_by(keys).agg(**aggregations).collect(engine="streaming")

    parts = [grouped(pl.DataFrame(schema=rows.collect_schema()), columns)]
    for batch in rows.collect_batches(chunk_size=BATCH_ROWS, engine="streaming"):
        parts.append(grouped(batch, columns))
        # Merging only once the parts have doubled keeps the time linear.
        if sum(map(len, parts)) > max(2 * len(parts[0]), BATCH_ROWS // 2):
            parts = [grouped(pl.concat(parts), merges)]
    return grouped(pl.concat(parts), merges)
