"""`Backend`: the lazy table that the layers above use, and the logging of passes."""

from __future__ import annotations

import logging
import operator
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any, Literal, Self, TypeAlias, TypeVar, cast

import numpy as np
import polars as pl
from numpy.typing import NDArray

from uplift_frames._backends.gram import AS_THEY_ARE, ModelMatrix, from_pairs
from uplift_frames._backends.hull import walk_in_expressions
from uplift_frames._backends.tree import KeyTree, Opening
from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.sums import Design, Term
from uplift_frames._errors import counted
from uplift_frames._rules.values import KeyType

_LOGGER = logging.getLogger("uplift_frames")

Collected = TypeVar("Collected", pl.DataFrame, Floats)


def logged_pass(source: str, read: Callable[[], Collected]) -> Collected:
    start = time.perf_counter()
    table = read()
    seconds, rows = time.perf_counter() - start, counted(len(table), "row")
    _LOGGER.info("A pass over the %s frame took %.1f s and gave %s of sums.", source, seconds, rows)
    return table


Expr: TypeAlias = Any
"""A backend's expression, with arithmetic, comparison, `&`, `|` and `~`."""

Named: TypeAlias = Mapping[str, Expr]
Kind: TypeAlias = Literal["flag", "integer", "wide", "real", "text", "other"]
"""What a column holds. `wide` is an integer type that may not fit 64 bits."""


def term_column(term: Term) -> str:
    return "sum_" + "_".join(term)


def any_of(flags: Iterable[Expr]) -> Expr:
    return reduce(operator.or_, flags)


def all_of(flags: Iterable[Expr]) -> Expr:
    return reduce(operator.and_, flags)


class Backend(ABC):
    """An immutable lazy table. `kinds` describes the study's columns by their keys.

    A backend supplies the abstract methods, and overrides the others only for speed.
    """

    kinds: Mapping[str, Kind]
    entry_limit: int = 20_000_000
    """About how many rows a collected table may have."""

    @abstractmethod
    def names(self) -> list[str]:
        """The names of the columns."""

    @abstractmethod
    def col(self, name: str) -> Expr: ...

    @abstractmethod
    def lit(self, value: object) -> Expr: ...

    @abstractmethod
    def when(self, condition: Expr, then: Expr, otherwise: Expr) -> Expr: ...

    @abstractmethod
    def first(self, cases: Sequence[tuple[Expr, Expr]], otherwise: Expr = None) -> Expr:
        """The value of the first condition that holds, or else `otherwise`, or else null."""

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
    def is_number(self, values: Expr) -> Expr:
        """For a condition: not true where a float is null or NaN."""

    @abstractmethod
    def is_in(self, name: str, values: Sequence[object]) -> Expr:
        """False, never null, where the column is null."""

    @abstractmethod
    def text(self, name: str, *, fold_case: bool = False) -> Expr:
        """A text column without the spaces around its values."""

    @abstractmethod
    def as_key(self, name: str, kind: KeyType) -> Expr | None:
        """The column in the form in which a rule matches such keys; None if it holds others."""

    @abstractmethod
    def mid_ranks(self, name: str, groups: Sequence[str]) -> tuple[Expr, Expr]:
        """2 higher + equal for each row, and the number of scores, in its group. Nulls are skipped.

        This is a window over whole groups, so only `Rule.apply` uses it.
        """

    @abstractmethod
    def in_one_form(self, name: str) -> Self:
        """Normalise a text column to NFC, so that names which look alike are equal."""

    @abstractmethod
    def twice(self, flag: str) -> Self:
        """Repeat every row, with `flag` true and then false."""

    @abstractmethod
    def stacked(self, shared: Sequence[str], variants: Sequence[tuple[Expr, Named]]) -> Self:
        """Every row once for each variant whose condition it meets.

        A new row has the `shared` columns and its variant's, which have the same types in all.
        """

    @abstractmethod
    def order_key(self, name: str) -> Expr:
        """An int64 that rises as the score falls. `arrays.decoder` inverts it."""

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

    def may_be_null(self, name: str) -> bool:
        """False only if that is known without reading the column."""
        return True

    def with_kinds(self, kinds: Mapping[str, Kind]) -> Self:
        """Say what some added columns hold, so that they can serve as scores or keys."""
        return cast(Self, replace(cast(Any, self), kinds={**self.kinds, **kinds}))

    def held(self, names: Sequence[str]) -> pl.DataFrame:
        """Every row in memory, in order, with these columns at least."""
        return self.select(names).collect()

    def materialize(self, names: Sequence[str]) -> Self:
        """Keep only these columns, computed once if the rows are in memory."""
        return self.select(names)

    def joined_to_itself(self, on: Sequence[str]) -> Self:
        """Every pair of rows with equal `on`, the second's columns ending in `_2`.

        Only a distributed backend needs this.
        """
        raise NotImplementedError

    def collect_clusters(self, starts: Index, columns: Sequence[str]) -> pl.DataFrame:
        """Collect a row for each `segment`, `cluster` and `cell`.

        A backend may give fewer, synthetic clusters with the same Gram matrix of `columns`. Segment
        s starts at cell `starts[s]`.
        """
        return self.collect()

    def gram_between(self, names: Sequence[str], sets: Sequence[slice]) -> Iterator[Floats]:
        """From a row for each `segment` and `cluster`, an array for each set of segments.

        It is (names, segments, segments): each column in one segment times the same in another,
        summed over the clusters. Only a row for each pair of segments is collected.
        """
        number = np.repeat(np.arange(len(sets)), [at.stop - at.start for at in sets])
        pairs = self.lookup("segment", {"set": number}).joined_to_itself(["set", "cluster"])
        pairs = pairs.filter(self.col("segment") <= self.col("segment_2"))
        sums = {name: self.col(name) * self.col(f"{name}_2") for name in names}
        table = pairs.aggregate(["segment", "segment_2"], sums=sums).collect()
        return from_pairs(table, names, sets)

    def is_blank(self, name: str) -> Expr:
        """Where a text column holds nothing but spaces."""
        return self.text(name) == ""

    def unsigned(self, name: str) -> bool:
        """Whether the column's order keys are offset by 2**63."""
        return False

    def lookup(self, index: str, columns: Mapping[str, NDArray[Any]]) -> Self:
        """Attach, to each row, the entries that its column `index` points at."""
        size = len(next(iter(columns.values())))
        if size == 1:
            return self.with_columns({name: self.lit(v.item()) for name, v in columns.items()})
        return self.join(pl.DataFrame({index: np.arange(size), **columns}), [index])

    def lookup_in_segment(self, index: str, tables: Mapping[str, NDArray[Any]]) -> Self:
        """Attach `table[segment, number]`, where each row's number is in the column `index`."""
        width = next(iter(tables.values())).shape[1]
        rows = self.with_columns({"entry": self.col("segment") * self.lit(width) + self.col(index)})
        return rows.lookup("entry", {name: table.ravel() for name, table in tables.items()})

    def with_hull(
        self, scores: Sequence[Expr], costs: Sequence[Expr], most_steps: int
    ) -> tuple[Self, int]:
        """Walk each row's upper-left concave hull of (cost, score), and count the steps walked.

        Step k, from 1, adds `arm_k`, the point reached, counting from 1; its `cost_k`; and
        `ratio_k`, the extra score per extra cost of getting there. Past the hull's end the ratio
        is 0, and the other two mean nothing, except that they are 0 if no step is taken at all.
        """
        return walk_in_expressions(self, scores, costs, most_steps)

    def hull_edges(
        self, shared: Sequence[str], scores: Sequence[Expr], costs: Sequence[Expr]
    ) -> Self | None:
        """A row for each edge of `with_hull`'s hulls; None if the backend has no quick way to them.

        An edge has the `shared` columns and its `ratio`. It leads from the `old` point, with its
        `cost_before`, to the `new` one, with its `cost`, and spans the steps `from` to `to`. A row
        that takes no step has one edge, in which all these are 0.
        """
        return None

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

    def sum_by_number(
        self, name: str, count: int, terms: Sequence[Term], design: Design, segments: int
    ) -> dict[Term, Floats]:
        """Sum each term by segment and a column of numbers below `count`: (segments * count,)."""
        flat = self.col("segment") * self.lit(count) + self.col(name)
        table = self.with_columns({"segment": flat}).sum_terms(["segment"], terms, design)
        found = per_segment(table.collect(), segments * count)
        return {term: found[term_column(term)] for term in terms}

    def batches(self, *, at_once: bool) -> Iterable[pl.DataFrame] | None:
        """The rows in local memory, in one batch or several; None where that is not possible."""
        return None

    def gram_matrices(
        self, names: Sequence[str], segments: int, model: ModelMatrix = AS_THEY_ARE
    ) -> Floats:
        """[segment, a, b]: the sum of column a times column b, with any dummies after the `names`.

        There may be too many pairs for an aggregate of each, so a row is repeated for each column,
        or for the one dummy of each category that is not 0.
        """
        col, every, size = self.col, self.lit(True), model.width(names)
        rows = self.with_columns({"weight": col(model.weight) if model.weight else self.lit(1.0)})
        if model.centres is not None:
            centres = {f"{n}_centre": c.copy() for n, c in zip(names, model.centres.T, strict=True)}
            rows = rows.lookup("segment", centres)
            rows = rows.with_columns({name: col(name) - col(f"{name}_centre") for name in names})
        dummies = [col(name) + self.lit(first) for name, first in model.firsts(names).items()]
        entries = [(every, {"a": self.lit(a), "f": col(name)}) for a, name in enumerate(names)]
        entries += [(every, {"a": place, "f": self.lit(1.0)}) for place in dummies]
        sums = {name: col("weight") * col("f") * col(name) for name in names}
        stacked = rows.stacked(["segment", "weight", *names], entries)
        table = stacked.aggregate(["segment", "a"], sums=sums).collect()
        matrices, found = np.zeros((segments, size, size)), table[[*names]].to_numpy()
        segment, a = table["segment"].to_numpy(), table["a"].to_numpy()
        matrices[segment, a, : len(names)] = matrices[segment, : len(names), a] = found
        if dummies:
            lefts = [(every, {"a": place}) for place in dummies]
            rights = [(col("a") <= place, {"b": place}) for place in dummies]
            pairs = rows.stacked(["segment", "weight", *model.categories], lefts)
            pairs = pairs.stacked(["segment", "weight", "a"], rights)
            table = pairs.aggregate(["segment", "a", "b"], sums={"sum": col("weight")}).collect()
            segment, a, b, found = (each.to_numpy() for each in table["segment", "a", "b", "sum"])
            matrices[segment, a, b] = matrices[segment, b, a] = found
        return matrices

    def sum_leaves(
        self, tree: KeyTree, opening: Opening | None, terms: Sequence[Term], design: Design
    ) -> pl.DataFrame:
        """One pass: the leaves that an opening makes, or without one the tree's first leaves.

        Each has its `node`, `prefix`, `segment`, `first_key` and `last_key`; its `rows`; the
        weighted sum of its scores, as `score`; and the sum of each term.
        """
        if opening is None:
            return self._with_nodes(tree, ())._sum_by_prefix(tree, terms, design)
        rows = self._with_nodes(tree, (*tree.levels, tree.level(opening)))
        return rows.filter(self.col("node") >= tree.nodes)._sum_by_prefix(tree, terms, design)

    def with_leaf_labels(self, tree: KeyTree, name: str, labels: Index) -> Self:
        """Add a column with the label of each row's leaf. `labels` is (leaves,)."""
        table = tree.leaves.select("node", "prefix", pl.Series(name, labels))
        return self._with_nodes(tree, tree.levels)._with_prefix().join(table, ["node", "prefix"])

    def _with_nodes(self, tree: KeyTree, levels: Sequence[pl.DataFrame]) -> Self:
        """Add each row's `key`, and its deepest `node` and that one's `shift`: a join per level."""
        first = {"node": self.col("segment"), "shift": self.lit(tree.first_shift)}
        rows = self.with_columns({"key": self.order_key(tree.score), **first})
        for level in levels:
            stays = self.is_null(self.col("child"))
            deeper = {
                own: self.when(stays, self.col(own), self.col(child))
                for own, child in (("node", "child"), ("shift", "child_shift"))
            }
            rows = rows._with_prefix().join(level, ["node", "prefix"]).with_columns(deeper)
        return rows

    def _with_prefix(self) -> Self:
        return self.with_columns({"prefix": self.shift_right(self.col("key"), self.col("shift"))})

    def _sum_by_prefix(self, tree: KeyTree, terms: Sequence[Term], design: Design) -> pl.DataFrame:
        key, score = self.col("key"), self.real(self.col(tree.score))
        if weight := design.simplify(("w",)):
            score = score * self.real(self.term(weight, design))
        leaves = self._with_prefix().sum_terms(
            ["node", "prefix"],
            terms,
            design,
            sums={"score": score},
            lows={"first_key": key, "segment": self.col("segment")},
            highs={"last_key": key},
        )
        return leaves.collect().cast({"node": pl.Int64, "segment": pl.Int64})


def per_segment(table: pl.DataFrame, segments: int) -> dict[str, Floats]:
    """A collected aggregate as one array per column, with 0 for segments that have no rows."""
    columns = {name: np.zeros(segments) for name in table.columns if name != "segment"}
    at = table["segment"].to_numpy() if "segment" in table.columns else slice(None)
    for name, values in columns.items():
        values[at] = table[name].to_numpy()
    return columns
