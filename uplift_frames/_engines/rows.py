"""The few lazy operations that an engine must supply."""

from __future__ import annotations

import operator
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, Literal, Self, TypeAlias

import numpy as np
import polars as pl
from numpy.typing import NDArray

from uplift_frames._core.sums import Design, Term

Expr: TypeAlias = Any
"""An engine's expression. Arithmetic, comparison, `&`, `|` and `~` work on both kinds."""

Named: TypeAlias = Mapping[str, Expr]
Kind: TypeAlias = Literal["flag", "integer", "wide", "real", "text", "other"]
"""What a column holds. `wide` is an integer type that may not fit 64 bits."""


def term_column(term: Term) -> str:
    return "sum_" + "_".join(term)


def any_of(flags: Iterable[Expr]) -> Expr:
    return reduce(operator.or_, flags)


def all_of(flags: Iterable[Expr]) -> Expr:
    return reduce(operator.and_, flags)


class Rows(ABC):
    """An immutable lazy table. `kinds` describes the study's columns by their slot keys."""

    kinds: Mapping[str, Kind]
    entry_limit: int = 20_000_000
    """About how many rows a collected table may have."""
    remote: bool = False
    """Whether rows live on other machines, and must stay there."""

    @abstractmethod
    def col(self, name: str) -> Expr: ...

    @abstractmethod
    def lit(self, value: object) -> Expr: ...

    @abstractmethod
    def when(self, condition: Expr, then: Expr, otherwise: Expr) -> Expr: ...

    @abstractmethod
    def real(self, values: Expr) -> Expr:
        """As 64-bit floats."""

    @abstractmethod
    def log(self, values: Expr) -> Expr: ...

    @abstractmethod
    def greatest(self, values: Sequence[Expr]) -> Expr:
        """The largest in each row, of values that are neither null nor NaN."""

    @abstractmethod
    def place_among(self, values: Expr, edges: NDArray[np.float64]) -> Expr:
        """How many of the rising `edges` lie below each value."""

    @abstractmethod
    def is_null(self, values: Expr, *, or_nan: bool = False) -> Expr: ...

    @abstractmethod
    def is_in(self, name: str, values: Sequence[object]) -> Expr:
        """False, never null, where the column is null."""

    @abstractmethod
    def text(self, name: str, *, fold_case: bool = False) -> Expr:
        """A text column without the spaces around its values."""

    @abstractmethod
    def in_one_form(self, name: str) -> Self:
        """With a text column's accents composed, so that names which look alike are equal."""

    @abstractmethod
    def twice(self, flag: str) -> Self:
        """Every row two times, with that column true and false."""

    @abstractmethod
    def stacked(self, shared: Sequence[str], variants: Sequence[tuple[Expr, Named]]) -> Self:
        """Every row once for each variant whose condition it meets.

        A new row has the `shared` columns and its variant's, which have the same types in all.
        """

    @abstractmethod
    def order_key(self, name: str) -> Expr:
        """A 64-bit integer that rises as the score falls. See `keys.decoder` for its inverse."""

    @abstractmethod
    def shift_right(self, values: Expr, bits: Expr) -> Expr: ...

    @abstractmethod
    def with_columns(self, columns: Named) -> Self: ...

    @abstractmethod
    def select(self, names: Sequence[str]) -> Self: ...

    @abstractmethod
    def filter(self, condition: Expr) -> Self: ...

    @abstractmethod
    def join(self, table: pl.DataFrame, on: Sequence[str]) -> Self:
        """Attach a small table's columns, replacing any of the same name. Null keys match."""

    @abstractmethod
    def aggregate(
        self,
        keys: Sequence[str],
        *,
        counts: Named | None = None,
        sums: Named | None = None,
        lows: Named | None = None,
        highs: Named | None = None,
    ) -> Self:
        """One row per key, in any order, with the number of `rows` and of each true flag."""

    @abstractmethod
    def collect(self, most: int | None = None) -> pl.DataFrame:
        """Run the plan. With `most`, stop after that many rows."""

    def settled(self, names: Sequence[str]) -> Self:
        """Only these columns, computed once if the engine holds rows in memory."""
        return self.select(names)

    def joined_to_itself(self, on: Sequence[str]) -> Self:
        """Every pair of rows with equal `on`, the second's columns ending in `_2`, if `remote`."""
        raise NotImplementedError

    def unsigned(self, name: str) -> bool:
        """Whether the column's order keys are offset by 2**63."""
        return False

    def lookup(self, index: str, columns: Mapping[str, NDArray[Any]]) -> Self:
        """Attach, to each row, the entries that its column `index` points at."""
        size = len(next(iter(columns.values())))
        if size == 1:
            return self.with_columns({name: self.lit(v.item()) for name, v in columns.items()})
        return self.join(pl.DataFrame({index: np.arange(size), **columns}), [index])

    def term(self, term: Term, design: Design) -> Expr:
        """Each row's value of a term: a flag if all its factors are, and otherwise a float."""
        flags = [~self.col("t") if f == "c" else self.col(f) for f in term if f in design.flags]
        reals = [self.col(factor) for factor in term if factor not in design.flags]
        if not reals:
            return all_of(flags) if flags else self.lit(True)
        product = reduce(operator.mul, reals)
        return product * self.real(all_of(flags)) if flags else product

    def sum_terms(
        self, keys: Sequence[str], terms: Sequence[Term], design: Design, **more: Named
    ) -> Self:
        """Sum each term, beside any `more` arguments of `aggregate`."""
        counts: dict[str, Expr] = {}
        sums = dict(more.pop("sums", {}))
        for term in terms:
            kind = counts if design.flags.issuperset(term) else sums
            kind[term_column(term)] = self.term(term, design)
        return self.aggregate(keys, counts=counts, sums=sums, **more)


def per_segment(table: pl.DataFrame, segments: int) -> dict[str, NDArray[np.float64]]:
    """A collected aggregate as one array per column, with 0 for segments that have no rows."""
    columns = {name: np.zeros(segments) for name in table.columns if name != "segment"}
    at = table["segment"].to_numpy() if "segment" in table.columns else slice(None)
    for name, values in columns.items():
        values[at] = table[name].to_numpy()
    return columns
