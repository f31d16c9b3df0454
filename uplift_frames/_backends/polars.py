"""`Backend` on polars, in memory or streamed, and the kinds of its dtypes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from uplift_frames._backends.arrays import (
    columns_of,
    columns_reader,
    count_by_number,
    float_key,
    order_keys,
)
from uplift_frames._backends.base import Backend, Collected, Kind, Named, logged_pass
from uplift_frames._backends.batches import (
    group_in_batches,
    group_in_slices,
    in_batches,
    names_read,
)
from uplift_frames._backends.gram import AS_THEY_ARE, ModelMatrix, from_clusters, from_rows
from uplift_frames._backends.hull import STEPS_AT_A_TIME, edges_in_arrays, walk_in_arrays
from uplift_frames._backends.streaming import sum_children
from uplift_frames._backends.tree import KeyTree, Opening
from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.sums import Design, Term
from uplift_frames._rules.values import KeyType
from uplift_frames._study.study import Study

_FEW_ROWS = 100_000
_MOST_NUMBERS_COUNTED = 2**15
"""Over all segments. Beyond it the sums leave the CPU cache, and a group-by is as fast."""
_MOST_SEGMENTS_COUNTED = 16
"""Beyond this, a place for every prefix of a tree's first pass takes too much memory."""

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


_AS_WRITTEN = pl.QueryOptFlags.none()


def collect_as_written(plan: pl.LazyFrame) -> pl.DataFrame:
    """Collect a plan on which optimising and streaming would cost more than they save."""
    return plan.collect(engine="in-memory", optimizations=_AS_WRITTEN)


def by_numpy(
    function: Callable[..., NDArray[Any]], columns: Sequence[pl.Expr], dtype: pl.DataType
) -> pl.Expr:
    """A function of each row alone, which polars may apply to any batch of rows."""

    def apply(batch: Sequence[pl.Series]) -> pl.Series:
        return pl.Series(function(*(column.to_numpy() for column in batch)), dtype=dtype)

    return pl.map_batches(columns, apply, dtype, is_elementwise=True)


# On a small frame, building an expression takes as long as running it.
_column = lru_cache(maxsize=256)(pl.col)


@lru_cache(maxsize=256, typed=True)
def _whole_number(value: int) -> pl.Expr:
    return pl.lit(value, pl.Int64 if type(value) is int else None)


@dataclass(frozen=True)
class PolarsBackend(Backend):
    plan: pl.LazyFrame
    kinds: Mapping[str, Kind]
    streamed: bool
    """Never hold all rows at once."""
    adds_floats: bool = False
    """The streaming engine adds floats in no fixed order, so their last digits would vary."""
    few: bool = False
    """Too few rows to repay the optimiser, the streaming engine or a second thread."""
    summed: bool = False
    """The plan starts from groups that are in memory, so running it is no pass."""
    source: tuple[pl.LazyFrame, pl.DataFrame] | None = None
    """An earlier plan, and its rows in memory. They are these rows for as long as it is `plan`."""

    @property
    def _in_memory(self) -> pl.DataFrame | None:
        return self.source[1] if self.source and self.source[0] is self.plan else None

    def names(self) -> list[str]:
        return self.plan.collect_schema().names()

    def col(self, name: str) -> pl.Expr:
        return _column(name)

    def lit(self, value: object) -> pl.Expr:
        return _whole_number(value) if isinstance(value, int) else pl.lit(value)

    def when(self, condition: pl.Expr, then: pl.Expr, otherwise: pl.Expr) -> pl.Expr:
        return pl.when(condition).then(then).otherwise(otherwise)

    def first(self, cases: Sequence[tuple[pl.Expr, pl.Expr]], otherwise: Any = None) -> pl.Expr:
        chain: Any = pl
        for condition, value in cases:
            chain = chain.when(condition).then(value)
        return cast(pl.Expr, chain.otherwise(otherwise))

    def real(self, values: pl.Expr) -> pl.Expr:
        return values.cast(pl.Float64)

    def log(self, values: pl.Expr) -> pl.Expr:
        return values.log()

    def greatest(self, values: Sequence[pl.Expr]) -> pl.Expr:
        # Of columns that are all constant, polars 1 gives one value, which `fill_null` repeats.
        return pl.max_horizontal(values).fill_null(values[0])

    def place_among(self, values: pl.Expr, edges: NDArray[np.float64]) -> pl.Expr:
        return by_numpy(edges.searchsorted, [values], pl.Int64())

    def is_null(self, values: pl.Expr, *, or_nan: bool = False) -> pl.Expr:
        return values.is_nan().fill_null(True) if or_nan else values.is_null()

    def is_number(self, values: pl.Expr) -> pl.Expr:
        return values.is_not_nan()

    def is_in(self, name: str, values: Sequence[object]) -> pl.Expr:
        if not values:
            return pl.col(name).is_null() & False  # unlike a literal, it has a value for each row
        first, *others = (pl.col(name).eq_missing(pl.lit(value)) for value in values)
        return pl.any_horizontal(first, *others) if others else first

    def text(self, name: str, *, fold_case: bool = False) -> pl.Expr:
        stripped = pl.col(name).cast(pl.String).str.strip_chars()
        return stripped.str.to_lowercase() if fold_case else stripped

    def as_key(self, name: str, kind: KeyType) -> pl.Expr | None:
        return as_key(pl.col(name), self.plan.collect_schema()[name], kind)

    def mid_ranks(self, name: str, groups: Sequence[str]) -> tuple[pl.Expr, pl.Expr]:
        twice_above = 2 * pl.col(name).rank("average", descending=True) - 1
        count = pl.col(name).count()
        if groups:
            twice_above, count = twice_above.over(groups), count.over(groups)
        # One for each row: polars divides by a constant through its reciprocal, rounding twice.
        return twice_above, count + 0 * pl.col(name).clip(0, 0)

    def in_one_form(self, name: str) -> Self:
        return self.with_columns({name: pl.col(name).str.normalize("NFC")})

    def twice(self, flag: str) -> Self:
        sides = pl.LazyFrame({flag: [True, False]})
        return replace(self, plan=self.plan.join(sides, how="cross", maintain_order="left_right"))

    def stacked(self, shared: Sequence[str], variants: Sequence[tuple[pl.Expr, Named]]) -> Self:
        def stack(batch: pl.DataFrame) -> pl.DataFrame:
            parts = (batch.lazy().filter(kept).select(*shared, **own) for kept, own in variants)
            return pl.concat(parts).collect(engine="in-memory")

        used = [each for kept, own in variants for each in (kept, *own.values())]
        read = self.select(sorted({*shared, *(n for e in used for n in e.meta.root_names())}))
        return read._mapped(stack, self.plan.select(*shared, **variants[0][1]).collect_schema())

    def _mapped(self, function: Callable[[pl.DataFrame], pl.DataFrame], schema: pl.Schema) -> Self:
        """Batch by batch if streamed, since a union of plans would read the source for each."""
        if not self.streamed:
            return replace(self, plan=function(self.collect()).lazy())
        plan = self.plan.map_batches(
            function,
            schema=schema,
            streamable=True,
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )
        return replace(self, plan=plan)

    def gram_between(self, names: Sequence[str], sets: Sequence[slice]) -> Iterator[Floats]:
        return from_clusters(self.collect(), names, sets)

    def is_blank(self, name: str) -> pl.Expr:
        dtype = self.plan.collect_schema()[name]
        if isinstance(dtype, pl.Enum):  # pandas' dates arrive so; avoid a cast to text
            labels = dtype.categories
            return self.is_in(name, labels.filter(labels.str.strip_chars() == "").to_list())
        return pl.col(name).cast(pl.String).str.strip_chars_start().str.len_bytes() == 0

    def unsigned(self, name: str) -> bool:
        return self.plan.collect_schema()[name] == pl.UInt64

    def order_key(self, name: str) -> pl.Expr:
        score = pl.col(name)
        if self.kinds[name] == "real":
            return float_key(score)
        if self.unsigned(name):
            score = score.xor(pl.lit(2**63, pl.UInt64)).reinterpret(dtype=pl.Int64)
        return -1 - score.cast(pl.Int64)

    def shift_right(self, values: pl.Expr, bits: pl.Expr) -> pl.Expr:
        return by_numpy(np.right_shift, [values, bits], pl.Int64())

    def with_columns(self, columns: Named) -> Self:
        add = self.plan.with_columns_seq if self.few else self.plan.with_columns
        return replace(self, plan=add(**columns))

    def select(self, names: Sequence[str]) -> Self:
        return replace(self, plan=self._select(names))

    @property
    def _select(self) -> Callable[..., pl.LazyFrame]:
        return self.plan.select_seq if self.few else self.plan.select

    def filter(self, condition: pl.Expr) -> Self:
        return replace(self, plan=self.plan.filter(condition))

    def join(self, table: pl.DataFrame, on: Sequence[str]) -> Self:
        schema = self.plan.collect_schema()
        small = table.lazy().cast({name: schema[name] for name in on})
        plan = self.plan.drop(set(table.columns) - set(on), strict=False)
        # Keeping the left order also makes the streaming engine hold the small side only.
        joined = plan.join(small, on=on, how="left", nulls_equal=True, maintain_order="left")
        return replace(self, plan=joined)

    def lookup(self, index: str, columns: Mapping[str, NDArray[Any]]) -> Self:
        if all(len(values) == 1 for values in columns.values()):
            return super().lookup(index, columns)

        def entries(values: NDArray[Any]) -> pl.Expr:
            table, at = pl.Series(values), pl.col(index)
            if self.streamed:  # a gather would make the streaming engine hold the whole index
                return by_numpy(partial(values.take, mode="clip"), [at.cast(pl.Int64)], table.dtype)
            return pl.lit(table).gather(at)

        return self.with_columns({name: entries(values) for name, values in columns.items()})

    def aggregate(
        self,
        keys: Sequence[str],
        *,
        counts: Named | None = None,
        sums: Named | None = None,
        lows: Named | None = None,
        highs: Named | None = None,
    ) -> Self:
        columns = {"rows": pl.len()} | {name: flag.sum() for name, flag in (counts or {}).items()}
        if keys or not self.few:  # 32-bit counts could wrap when they are added up
            columns = {name: count.cast(pl.Int64) for name, count in columns.items()}
        columns |= {name: values.sum() for name, values in (sums or {}).items()}
        columns |= {name: values.min() for name, values in (lows or {}).items()}
        columns |= {name: values.max() for name, values in (highs or {}).items()}

        def merges() -> dict[str, pl.Expr]:
            ends = {name: pl.col(name).min() for name in lows or {}}
            ends |= {name: pl.col(name).max() for name in highs or {}}
            return {name: pl.col(name).sum() for name in columns} | ends

        if self.streamed and keys:
            groups = self._read(lambda: group_in_batches(self.plan, keys, columns, merges()))
            return replace(self, plan=groups.lazy(), summed=True)
        if sums and list(keys) == ["segment"] and not (self.streamed or self.few):
            held = self.held(names_read(keys, columns))
            groups = group_in_slices(held, "segment", columns, merges())
            return replace(self, plan=groups.lazy(), adds_floats=True)
        repeatable = (self.adds_floats or bool(sums)) and not self.streamed
        grouped = self.plan.group_by(keys, maintain_order=repeatable).agg if keys else self._select
        return replace(self, plan=grouped(**columns), adds_floats=repeatable)

    def sum_by_number(
        self, name: str, count: int, terms: Sequence[Term], design: Design, segments: int
    ) -> dict[Term, Floats]:
        if self.streamed or self.few or segments * count > _MOST_NUMBERS_COUNTED:
            return super().sum_by_number(name, count, terms, design, segments)
        columns = columns_of(self, name, terms, design, segments)
        return count_by_number(columns, count, lambda number: number, terms)[1]

    def batches(self, *, at_once: bool) -> Iterable[pl.DataFrame] | None:
        if at_once and self.streamed:
            return None
        if at_once or self.few:
            return [self.held(self.plan.collect_schema().names())]
        return in_batches(self.plan, small=True)

    def gram_matrices(
        self, names: Sequence[str], segments: int, model: ModelMatrix = AS_THEY_ARE
    ) -> Floats:
        read = ["segment", *names, *model.categories, *filter(None, [model.weight])]
        if not self.streamed:
            return from_rows([self.held(read)], names, segments, model)
        batches = in_batches(self.plan.select(read), small=True)
        return self._read(lambda: from_rows(batches, names, segments, model))

    def with_hull(
        self, scores: Sequence[pl.Expr], costs: Sequence[pl.Expr], most_steps: int
    ) -> tuple[Self, int]:
        points = {f"point{i}": self.real(each) for i, each in enumerate([*scores, *costs])}
        rows, count = self.with_columns(points), len(scores)

        def walked(steps: int) -> Any:
            def walk(batch: Sequence[pl.Series]) -> pl.Series:
                arrays = [column.to_numpy() for column in batch]
                found = walk_in_arrays(arrays[:count], arrays[count:], steps)
                return pl.DataFrame(found).to_struct()

            dtype = walk([pl.Series(dtype=pl.Float64)] * len(points)).dtype
            hull = pl.map_batches([*points], walk, dtype, is_elementwise=True)
            return replace(rows, plan=rows.plan.with_columns(hull=hull).unnest("hull"))

        steps = min(most_steps, 3 * STEPS_AT_A_TIME)
        while most_steps > STEPS_AT_A_TIME:  # find the longest hull, since each step has a cost
            moving = {f"step{k}": pl.col(f"ratio_{k}") > 0 for k in range(1, steps + 1)}
            found = walked(steps).aggregate([], counts=moving).collect()[[*moving]].row(0)
            if not found[-1] or steps == most_steps:
                steps = max(sum(map(bool, found)), 1)
                break
            steps = most_steps
        return walked(steps), steps

    def hull_edges(
        self, shared: Sequence[str], scores: Sequence[pl.Expr], costs: Sequence[pl.Expr]
    ) -> Self:
        points = {f"point{i}": self.real(each) for i, each in enumerate([*scores, *costs])}
        rows = self.with_columns(points).select([*shared, *points])

        def edges(batch: pl.DataFrame) -> pl.DataFrame:
            arrays = [batch[name].to_numpy() for name in points]
            found = edges_in_arrays(arrays[: len(scores)], arrays[len(scores) :])
            return batch[[*shared]][found.pop("row")].hstack(pl.DataFrame(found))

        return rows._mapped(edges, edges(pl.DataFrame(schema=rows.plan.collect_schema())).schema)

    def sum_leaves(
        self, tree: KeyTree, opening: Opening | None, terms: Sequence[Term], design: Design
    ) -> pl.DataFrame:
        if opening is None and (not tree.first_shift or tree.segments > _MOST_SEGMENTS_COUNTED):
            return super().sum_leaves(tree, opening, terms, design)
        names, as_columns = columns_reader(self, tree.score, terms, design, tree.segments)
        plan, weight = self.plan.select(names), design.simplify(("w",))

        def read() -> pl.DataFrame:
            no_rows = as_columns(pl.DataFrame(schema=plan.collect_schema()))
            batches = map(as_columns, in_batches(plan, small=True))
            counted, kept = sum_children(tree, opening, no_rows, batches, terms, weight)
            rest = PolarsBackend(kept.lazy(), self.kinds, streamed=False)
            rest = rest.with_columns({"key": rest.order_key(tree.score)})
            grouped = rest._sum_by_prefix(tree, terms, design)
            return pl.concat([grouped, counted.select(grouped.columns).cast(grouped.schema)])

        return self._read(read)

    def with_leaf_labels(self, tree: KeyTree, name: str, labels: Index) -> Self:
        if not len(labels):
            return super().with_leaf_labels(tree, name, labels)
        find, score = tree.finder, pl.col(tree.score)

        def label(scores: np.ndarray, segment: Index | None = None) -> Index:
            return labels.take(find(order_keys(scores), segment), mode="clip")

        columns = [score.cast(pl.Int64) if self.kinds[tree.score] == "wide" else score]
        if tree.segments > 1:
            columns.append(pl.col("segment"))
        return self.with_columns({name: by_numpy(label, columns, pl.Int64())})

    def collect(self, most: int | None = None) -> pl.DataFrame:
        plan = self.plan if most is None else self.plan.head(most)
        if self.few:
            return collect_as_written(plan)
        return self._read(
            lambda: plan.collect(engine="in-memory" if self.adds_floats else "streaming")
        )

    def _read(self, read: Callable[[], Collected]) -> Collected:
        return logged_pass("streamed", read) if self.streamed and not self.summed else read()

    def materialize(self, names: Sequence[str]) -> Self:
        if self.streamed:
            return self.select(names)
        frame = self._run(names)
        return replace(self, plan=(plan := frame.lazy()), source=(plan, frame))

    def may_be_null(self, name: str) -> bool:
        return (frame := self._in_memory) is None or frame.get_column(name).has_nulls()

    def held(self, names: Sequence[str]) -> pl.DataFrame:
        frame = self._in_memory
        return frame if frame is not None and self.few else self._run(names)

    def _run(self, names: Sequence[str]) -> pl.DataFrame:
        # The streaming engine would cut even untouched columns into many pieces.
        plan = self._select(names)
        return collect_as_written(plan) if self.few else plan.collect(engine="in-memory")


def rows_from(columns: pl.DataFrame | pl.LazyFrame, study: Study) -> PolarsBackend:
    """Wrap a frame whose columns are named by `InputColumn.key`."""
    schema = columns.collect_schema()
    kinds = {key: kind_of(dtype) for key, dtype in schema.items()}
    widened = []
    for column in study.inputs:
        dtype = schema[column.key]
        if column.holds == "keys" and dtype.is_decimal():
            kinds[column.key] = "other"  # kept exact, as two identifiers may share a float
        elif column.role == "rule_key":
            continue  # a column of nulls has no type yet, and takes that of the rule's keys
        elif kinds[column.key] == "real" and not (column.holds == "keys" and dtype.is_float()):
            widened += [] if dtype == pl.Float64 else [pl.col(column.key).cast(pl.Float64)]
    streamed = study.resolution is not None
    if isinstance(columns, pl.LazyFrame):
        rows = PolarsBackend(columns, kinds, streamed)
    else:
        rows = held_rows(columns, kinds, streamed=streamed)
    return replace(rows, plan=rows.plan.with_columns(widened)) if widened else rows


def held_rows(
    frame: pl.DataFrame, kinds: Mapping[str, Kind], *, streamed: bool = False
) -> PolarsBackend:
    plan = frame.lazy()
    return PolarsBackend(plan, kinds, streamed, few=len(frame) < _FEW_ROWS, source=(plan, frame))
