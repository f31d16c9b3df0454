"""What each of polars' dtypes holds, and how it is matched with the keys of a rule."""

from functools import lru_cache

import polars as pl

from uplift_frames._engines.rows import Kind
from uplift_frames._rules.values import KeyType

WIDE_INTEGERS = (pl.Int128, pl.UInt128)
_KEY_DTYPES: dict[KeyType, pl.DataType] = {
    "text": pl.String(),
    "numbers": pl.Float64(),
    "long integers": pl.Decimal(38, 0),
    "dates": pl.Datetime("us"),
    "zoned times": pl.Datetime("us", "UTC"),
    "times of day": pl.Time(),
    "durations": pl.Duration("us"),
    "bytes": pl.Binary(),
}


@lru_cache(maxsize=256)
def kind_of(dtype: pl.DataType) -> Kind:
    if dtype == pl.Boolean:
        return "flag"
    if dtype in WIDE_INTEGERS or (isinstance(dtype, pl.Decimal) and not dtype.scale):
        return "wide"
    if dtype.is_integer():
        return "integer"
    if dtype.is_numeric() or dtype == pl.Null:
        return "real"
    return "text" if dtype in (pl.String, pl.Categorical, pl.Enum) else "other"


def as_key(column: pl.Expr, dtype: pl.DataType, kind: KeyType) -> pl.Expr | None:
    """Implements `Rows.as_key`."""
    target = _KEY_DTYPES[kind]
    if dtype == pl.Null:
        return column.cast(target)
    if kind == "text":
        return column.cast(pl.String).str.strip_chars() if kind_of(dtype) == "text" else None
    if kind == "numbers":
        holds = dtype.is_numeric() or dtype == pl.Boolean
        return column.cast(target).fill_nan(None) if holds else None
    if kind == "long integers":
        return column.cast(target) if kind_of(dtype) in ("integer", "wide") else None
    zoned = getattr(dtype, "time_zone", None) is not None
    if kind == "zoned times":
        return column.dt.convert_time_zone("UTC").cast(target) if zoned else None
    if kind == "dates" and dtype in (pl.Date, pl.Datetime):
        return (column.dt.replace_time_zone(None) if zoned else column).cast(target)
    return column.cast(target) if dtype.base_type() == target.base_type() else None
