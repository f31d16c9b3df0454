"""`Backend` on a Spark DataFrame, classic or Connect. Nothing is cached; no tally uses a window.

Cluster-robust variances need only the sum over clusters of z_c z_d' for each pair of cells c, d.
Spark forms those by a self-join, so no row per cluster reaches the driver. Any made-up clusters
with the same Gram matrix give the same variance, and its matrix root supplies them.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray
from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as sql
from pyspark.sql.pandas.types import from_arrow_schema

from uplift_frames._backends.base import Backend, Kind, Named, all_of, logged_pass
from uplift_frames._core.arrays import Index
from uplift_frames._errors import UpliftError
from uplift_frames._rules.values import SPACES, KeyType

MOST_COLLECTED = 2_000_000
"""Rows of sums in any one table that comes to the driver."""
_COMPOSABLE = r"[\p{M}\u0370-\u0387\u1100-\u11ff\u1f00-\u1fff\u2126-\u212b\uf900-\ufaff]"
"""Accents and Hangul letters that compose, and the characters that have a preferred twin."""
_BINARY = "UTF8_BINARY"
_MANTISSA, _LOWEST_EXPONENT = 2**52, -1022
MOST_CELLS = 420
"""Per segment: enough for 200 cuts. The Gram matrix grows with its square."""

_KEY_TYPES: dict[KeyType, tuple[str, str]] = {
    "text": ("string|char|varchar", "string"),
    "numbers": ("boolean|(tiny|small|big)?int$|float|double|decimal", "double"),
    "long integers": (r"(tiny|small|big)?int$|decimal.*,0\)", "decimal(38,0)"),
    "dates": ("date|timestamp", "timestamp_ntz"),
    "zoned times": ("timestamp$", "timestamp"),
    "times of day": (r"time\(", "time"),
    "durations": ("interval (day|hour|minute|second)", "interval day to second"),
    "bytes": ("binary", "binary"),
}
"""A pattern for the types that hold such keys, and the one type in which they are matched."""


def to_spark(table: pl.DataFrame, session: SparkSession) -> DataFrame:
    arrow = table.to_arrow(compat_level=pl.CompatLevel.oldest())
    # Connect cannot infer the schema of an empty table, and versions differ on zoneless times.
    schema = from_arrow_schema(arrow.schema, prefer_timestamp_ntz=True)
    return session.createDataFrame(arrow, schema)


@dataclass(frozen=True)
class SparkBackend(Backend):
    frame: DataFrame
    kinds: Mapping[str, Kind]
    entry_limit = MOST_COLLECTED // 2

    def names(self) -> list[str]:
        return self.frame.columns

    def col(self, name: str) -> Column:
        return sql.col(name)

    def lit(self, value: object) -> Column:
        return sql.lit(value).cast("long") if type(value) is int else sql.lit(value)

    def when(self, condition: Column, then: Column, otherwise: Column) -> Column:
        return sql.when(condition, then).otherwise(otherwise)

    def first(self, cases: Sequence[tuple[Column, Column]], otherwise: Any = None) -> Column:
        chain: Any = sql
        for condition, value in cases:
            chain = chain.when(condition, value)
        return cast(Column, chain.otherwise(otherwise))

    def real(self, values: Column) -> Column:
        return values.cast("double")

    def log(self, values: Column) -> Column:
        return sql.log(values)

    def greatest(self, values: Sequence[Column]) -> Column:
        return sql.greatest(*values) if len(values) > 1 else values[0]

    def place_among(self, values: Column, edges: NDArray[np.float64]) -> Column:
        below = sql.filter(sql.lit(edges.tolist()).cast("array<double>"), lambda e: e < values)
        return sql.size(below).cast("long")

    def is_null(self, values: Column, *, or_nan: bool = False) -> Column:
        return values.isNull() | sql.isnan(values) if or_nan else values.isNull()

    def is_number(self, values: Column) -> Column:
        return ~self.is_null(values, or_nan=True)

    def is_in(self, name: str, values: Sequence[object]) -> Column:
        return sql.col(name).isNotNull() & sql.col(name).isin(*values) if values else sql.lit(False)

    def text(self, name: str, *, fold_case: bool = False) -> Column:
        stripped = sql.btrim(_plain(name), sql.lit(SPACES))
        return self._collated_as(name, sql.lower(stripped) if fold_case else stripped)

    def _collated_as(self, name: str, text: Column) -> Column:
        """Keys that a column's collation holds equal, such as 'a' and 'A', stay one key."""
        dtype = self.frame.schema[name].dataType
        return text if getattr(dtype, "collation", _BINARY) == _BINARY else text.cast(dtype)

    def as_key(self, name: str, kind: KeyType) -> Column | None:
        held, target = _KEY_TYPES[kind]
        if not re.match(f"void|{held}", self.frame.schema[name].dataType.simpleString()):
            return None
        if kind == "text":  # under a collation, a row could match several of the rule's keys
            return sql.btrim(_plain(name), sql.lit(SPACES))
        key = sql.col(name).cast(target)
        return sql.when(~sql.isnan(key), key) if kind == "numbers" else key

    def mid_ranks(self, name: str, groups: Sequence[str]) -> tuple[Column, Column]:
        group = Window.partitionBy(*groups) if groups else Window.partitionBy(sql.lit(0))
        ordered = group.orderBy(sql.col(name).desc_nulls_last())
        # In order, a count runs to the end of the row's tie, and a rank to its start.
        twice_above = sql.rank().over(ordered) - 1 + sql.count(name).over(ordered)
        return twice_above, sql.nullif(sql.count(name).over(group), sql.lit(0))

    def in_one_form(self, name: str) -> Self:
        # Spark cannot normalise, so the names that may need it are composed on the driver.
        names = self.filter(_plain(name).rlike(_COMPOSABLE)).aggregate([name]).collect()
        composed = f"{name}_composed"
        table = names.select(name, pl.col(name).str.normalize("NFC").alias(composed))
        table = table.filter(pl.col(name) != pl.col(composed))
        if table.is_empty():
            return self
        either = sql.coalesce(self._collated_as(name, sql.col(composed)), name)
        return self.join(table, [name]).with_columns({name: either})

    def twice(self, flag: str) -> Self:
        return self.with_columns({flag: sql.explode(sql.array(sql.lit(True), sql.lit(False)))})

    def stacked(self, shared: Sequence[str], variants: Sequence[tuple[Column, Named]]) -> Self:
        each = [
            sql.struct(kept.alias("kept"), *(values.alias(name) for name, values in own.items()))
            for kept, own in variants
        ]
        frame = self.frame.select(*shared, sql.inline(sql.array(*each)))
        return replace(self, frame=frame.filter("kept").drop("kept"))

    def order_key(self, name: str) -> Column:
        score = sql.col(name)
        if self.kinds[name] != "real":
            return sql.bitwise_not(score.try_cast("long"))
        return sql.bitwise_not(sql.signum(score).try_cast("long") * _magnitude_bits(score))

    def shift_right(self, values: Column, bits: Column) -> Column:
        return sql.call_function("shiftright", values, bits.cast("int"))

    def with_columns(self, columns: Named) -> Self:
        return replace(self, frame=self.frame.withColumns(dict(columns)))

    def select(self, names: Sequence[str]) -> Self:
        return replace(self, frame=self.frame.select(*names))

    def filter(self, condition: Column) -> Self:
        return replace(self, frame=self.frame.filter(condition))

    def join(self, table: pl.DataFrame, on: Sequence[str]) -> Self:
        keys = {name: f"{name}_key" for name in on}
        signed = table.cast({pl.UInt32: pl.Int64}).rename(keys)
        small = to_spark(signed, self.frame.sparkSession)

        def equal(name: str) -> Column:
            key = sql.col(keys[name])
            key = self._collated_as(name, key) if table[name].dtype == pl.String else key
            return (
                sql.col(name).eqNullSafe(key) if table[name].has_nulls() else sql.col(name) == key
            )

        matches = all_of(map(equal, on))
        frame = self.frame.drop(*(name for name in table.columns if name not in on))
        return replace(
            self, frame=frame.join(sql.broadcast(small), matches, "left").drop(*keys.values())
        )

    def joined_to_itself(self, on: Sequence[str]) -> Self:
        others = [name for name in self.frame.columns if name not in on]
        # One list per key, unpacked twice: a join of the frame with itself would read it twice.
        lists = self.frame.groupBy(*on).agg(sql.collect_list(sql.struct(*others)).alias("all"))
        pairs = lists.select("*", sql.inline("all"))
        second = sql.inline("all").alias(*(f"{name}_2" for name in others))
        return replace(self, frame=pairs.select(*on, *others, second))

    def collect_clusters(self, starts: Index, columns: Sequence[str]) -> pl.DataFrame:
        if np.diff(starts).max() > MOST_CELLS:
            return self.collect()
        return stand_in_clusters(self, starts, columns)

    def aggregate(
        self,
        keys: Sequence[str],
        *,
        counts: Named | None = None,
        sums: Named | None = None,
        lows: Named | None = None,
        highs: Named | None = None,
    ) -> Self:
        columns = [sql.count(sql.lit(1)).alias("rows")]
        for function, named in (
            (sql.count_if, counts),
            (sql.sum, sums),
            (sql.min, lows),
            (sql.max, highs),
        ):
            columns += [function(values).alias(name) for name, values in (named or {}).items()]
        return replace(self, frame=self.frame.groupBy(*keys).agg(*columns))

    def collect(self, most: int | None = None) -> pl.DataFrame:
        limited = self.frame.limit(most or MOST_COLLECTED + 1)
        table = logged_pass("Spark", lambda: pl.DataFrame(limited.toArrow()))
        if len(table) > MOST_COLLECTED:
            raise UpliftError(
                f"This call would bring more than {MOST_COLLECTED:,} rows of sums to the driver. "
                "That grows with segments times resolution, so lower resolution= or use fewer "
                "segments; with cluster=, also ask for 200 points or bins at most."
            )
        return self.in_session_zone(table)

    def in_session_zone(self, table: pl.DataFrame) -> pl.DataFrame:
        """Arrow gives timestamps in UTC. Titles and messages show them as Spark would."""
        times = pl.selectors.datetime(time_zone="*")
        if table.select(times).width:
            zone = str(self.frame.sparkSession.conf.get("spark.sql.session.timeZone"))
            with suppress(pl.exceptions.ComputeError):  # a zone that only Java knows stays UTC
                return table.with_columns(times.dt.convert_time_zone(zone))
        return table


def _plain(name: str) -> Column:
    """Text without its collation, since some functions refuse some collations."""
    return sql.col(name).cast("string")


def _magnitude_bits(score: Column) -> Column:
    """The bits of abs(score) as a double, by exact arithmetic, since Spark cannot reinterpret."""
    size = sql.least(sql.abs(score), sql.lit(sys.float_info.max))
    guess = sql.greatest(sql.log2(size), sql.lit(float(_LOWEST_EXPONENT)))  # log2(0) is null
    exponent = sql.floor(sql.least(guess, sql.lit(1023.0)))
    scaled = size / sql.pow(sql.lit(2.0), exponent) * _MANTISSA
    # log2 may round across a power of two. The bits are concave in the value, so the least of
    # the lines for this exponent and its two neighbours is the right one.
    double, same, half = ((scaled * factor).try_cast("long") for factor in (2.0, 1.0, 0.5))
    from_lower = sql.when(exponent > _LOWEST_EXPONENT, double - _MANTISSA)
    fraction = sql.least(from_lower, same, half + _MANTISSA)
    return (
        (exponent - _LOWEST_EXPONENT) * _MANTISSA + fraction + (sql.abs(score) > size).cast("long")
    )


def stand_in_clusters(cells: Backend, starts: Index, columns: Sequence[str]) -> pl.DataFrame:
    """See `Backend.collect_clusters`."""
    pairs = cells.select(["segment", "cluster", "cell", *columns]).joined_to_itself(
        ["segment", "cluster"]
    )
    places = list(product(range(len(columns)), repeat=2))
    left, right = ([pairs.real(pairs.col(name + side)) for name in columns] for side in ("", "_2"))
    pairs = pairs.filter(pairs.col("cell") <= pairs.col("cell_2"))
    sums = {f"p{i}_{j}": left[i] * right[j] for i, j in places}
    table = pairs.aggregate(["segment", "cell", "cell_2"], sums=sums).collect()

    parts, clusters = [], 0
    for (segment,), found in sorted(table.partition_by("segment", as_dict=True).items()):
        first, width = int(starts[segment]), int(starts[segment + 1] - starts[segment])
        a, b = (found[name].to_numpy() - first for name in ("cell", "cell_2"))
        # gram[cell a, column i, cell b, column j]
        gram = np.zeros((width, len(columns), width, len(columns)))
        for i, j in places:
            gram[a, i, b, j] = gram[b, j, a, i] = found[f"p{i}_{j}"].to_numpy()
        made_up = _root(gram.reshape(width * len(columns), -1)).reshape(-1, len(columns))
        cluster, cell = np.divmod(np.arange(len(made_up)), width)
        parts.append((np.full(len(cell), segment), clusters + cluster, first + cell, made_up))
        clusters += len(made_up) // width
    *keys, values = (np.concatenate(part) for part in zip(*parts, strict=True))
    return pl.DataFrame([*keys, *values.T], ["segment", "cluster", "cell", *columns], orient="col")


def _root(gram: np.ndarray) -> np.ndarray:
    """Rows r with sum r r' = gram. Scaling first keeps small sums as precise as large ones."""
    scale = np.sqrt(np.diag(gram))
    divisor = np.where(scale > 0, scale, 1.0)
    values, vectors = np.linalg.eigh(gram / np.outer(divisor, divisor))
    kept = values > 1e-13
    return (vectors[:, kept] * np.sqrt(values[kept])).T * scale  # type: ignore[no-any-return]
