"""A LazyFrame that counts how often it is read."""

import polars as pl
from polars.io.plugins import register_io_source


def counted_scan(data):
    """The frame, and a list that gets the names of the columns fetched at each read."""
    table, reads = pl.DataFrame(data), []

    def source(columns, predicate, rows, _batch_size):
        reads.append(columns or table.columns)
        kept = table.select(reads[-1]).head(rows or len(table))
        yield kept if predicate is None else kept.filter(predicate)

    return register_io_source(source, schema=table.schema), reads
