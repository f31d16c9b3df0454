"""An answer as a polars table, from which Spark results and plots are made too."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from uplift_frames._run.executor import Answer

_DTYPES = {float: pl.Float64(), int: pl.Int64(), bool: pl.Boolean(), str: pl.String()}


def polars_schema(schema: Mapping[str, type]) -> dict[str, pl.DataType]:
    return {name: _DTYPES[kind] for name, kind in schema.items()}


def result_order(answer: Answer) -> tuple[np.ndarray, np.ndarray | None]:
    """The segment of each result row, and the order to take the stacked parts in, if another."""
    segment = np.concatenate([part["segment"] for part in answer.parts])
    if len(answer.parts) == 1:
        return segment, None
    order = np.argsort(segment, kind="stable")
    return segment[order], order


def polars_table(
    answer: Answer, columns: Mapping[str, type], keys: Mapping[str, str]
) -> pl.DataFrame:
    """`keys` renames the `by` columns from their slots."""
    schema = polars_schema(columns)

    def column(name: str, values: np.ndarray | str) -> pl.Series | pl.Expr:
        if isinstance(values, str):
            return pl.lit(values).alias(name)
        given = values.tolist() if values.dtype == object else values
        return pl.Series(name, given, dtype=schema[name], nan_to_null=True)

    table = pl.concat(
        pl.select(column(name, part[name]) for name in schema) for part in answer.parts
    )
    if not keys:
        return table
    segment, order = result_order(answer)
    by = [answer.segments.keys[key].gather(segment).alias(name) for key, name in keys.items()]
    return pl.DataFrame([*by, *(table if order is None else table[order])])
