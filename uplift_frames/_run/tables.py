"""An answer as a polars table, from which Spark results and plots are made too."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Table
from uplift_frames._run.execute import Answer
from uplift_frames._run.metric import InnerKey, OptionalInnerKey

_SHORT = 1_000
_FEW_ROWS = 4
"""Up to this many rows are quicker to build by row than by column."""

_DTYPES: dict[type, pl.DataType] = {
    float: pl.Float64(),
    int: pl.Int64(),
    bool: pl.Boolean(),
    str: pl.String(),
}


def polars_schema(schema: Mapping[str, type], inner: pl.DataType | None) -> dict[str, pl.DataType]:
    """`inner` is the dtype of the inner key, if there is one."""
    dtypes = _DTYPES | (dict.fromkeys((InnerKey, OptionalInnerKey), inner) if inner else {})
    return {name: dtypes[kind] for name, kind in schema.items()}


def inner_keys(answer: Answer, numbers: np.ndarray) -> pl.Series:
    """The values of a column of the kind `InnerKey`."""
    assert answer.segments.inner is not None
    return answer.segments.inner.gather(pl.Series(numbers).replace(-1, None))


def result_order(answer: Answer) -> tuple[np.ndarray, np.ndarray | None]:
    """The segment of each result row, and the order to take the stacked parts in, if another."""
    segment = np.concatenate([part["segment"] for part in answer.parts])
    if len(answer.parts) == 1:
        return segment, None
    order = np.argsort(segment, kind="stable")
    return segment[order], order


def _row(part: Table, kinds: Mapping[str, type], number: int) -> dict[str, object]:
    values = (part[n] if isinstance(part[n], str) else part[n].item(number) for n in kinds)
    return {
        name: None if value is None or value != value else kind(value)  # NaN is null
        for (name, kind), value in zip(kinds.items(), values, strict=True)
    }


def polars_table(
    answer: Answer, kinds: Mapping[str, type], keys: Mapping[str, str]
) -> pl.DataFrame:
    """`keys` maps each `by` column's key to its name in the table."""
    inner = answer.segments.inner
    schema = polars_schema(kinds, None if inner is None else inner.dtype)
    keyed = [name for name, kind in kinds.items() if issubclass(kind, InnerKey)]

    def frame(part: Table) -> pl.DataFrame:
        rows, columns, constants = len(part["segment"]), [], {}
        if 0 < rows <= _FEW_ROWS and not keyed:
            found = [_row(part, kinds, number) for number in range(rows)]
            has_nulls = any(None in row.values() for row in found)
            return pl.DataFrame(found, schema if has_nulls else None)  # else it can be inferred
        for name, dtype in schema.items():
            values = part[name]
            if name in keyed:
                columns.append(inner_keys(answer, values).alias(name))
            elif isinstance(values, str) and rows > _SHORT:
                constants[name] = pl.lit(values)  # takes no memory for each row
            elif isinstance(values, str):
                columns.append(pl.Series(name, [values] * rows, dtype=dtype))
            else:
                given = values.tolist() if values.dtype == object else values
                columns.append(pl.Series(name, given, dtype=dtype, nan_to_null=True))
        table = pl.DataFrame(columns)
        return table.with_columns(**constants).select(*schema) if constants else table

    first, *others = map(frame, answer.parts)
    table = pl.concat([first, *others]) if others else first
    if not keys:
        return table
    segment, order = result_order(answer)
    by = [answer.segments.keys[key].gather(segment).alias(name) for key, name in keys.items()]
    return pl.DataFrame([*by, *(table if order is None else table[order])])
