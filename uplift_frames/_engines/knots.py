"""The sums of f^a f^b over rows or clusters, for every pair of knots of every model.

There are up to 800 knots, too many for an aggregate of each pair. In general a row is repeated for
each knot, and grouped by it. Rows that are in memory are multiplied as matrices.

The rows have `ranked0`... for each model's score, and `z_<name>` for each sum in z. Every result is
[segment, a, b], where a and b count through each model's knots in turn.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats, runs, stretches
from uplift_frames._core.sums import Coefficients
from uplift_frames._core.variance.knots import Knots

if TYPE_CHECKING:
    from uplift_frames._engines.rows import Expr, Rows

_VALUES_AT_A_TIME, _FEWEST_ROWS = 2**17, 2**11
"""A stretch of f stays in the processor's cache, unless so few rows would slow the product."""


def _zeros(knots: Sequence[Knots]) -> Floats:
    segments, count = knots[0].lowest.shape
    return np.zeros((segments, count * len(knots), count * len(knots)))


def influence_columns(
    rows: Rows, knots: Sequence[Knots], clustered: bool
) -> tuple[Rows, list[str]]:
    """Each row's or cluster's f at every knot, and the names of those columns."""
    constants: dict[str, Floats] = {}

    def per_segment(values: Floats) -> Expr:
        if len(values) == 1:
            return rows.lit(values.item())
        constants[name := f"k{len(constants)}"] = values
        return rows.col(name)

    def dot(form: Coefficients, knot: int) -> Expr:
        return sum((per_segment(k[:, knot]) * rows.col(f"z_{n}") for n, k in form.items()), 0.0)

    columns: dict[str, Expr] = {}
    for number, each in enumerate(knots):
        for knot, lowest in enumerate(each.lowest.T):
            selected = rows.real(rows.col(f"ranked{number}") >= per_segment(lowest))
            f = selected * dot(each.above, knot) + dot(each.everywhere, knot)
            columns[f"f{len(columns)}"] = f
    rows = rows.lookup("segment", constants) if constants else rows
    if clustered:
        return rows.aggregate(["segment", "cluster"], sums=columns), list(columns)
    return rows.with_columns(columns), list(columns)


def products_by_grouping(rows: Rows, knots: Sequence[Knots], clustered: bool) -> Floats:
    units, names = influence_columns(rows, knots, clustered)
    each = [(rows.lit(True), {"knot": rows.lit(k), "f": rows.col(n)}) for k, n in enumerate(names)]
    sums = {name: rows.col("f") * rows.col(name) for name in names}
    repeated = units.stacked(["segment", *names], each)
    table, products = repeated.aggregate(["segment", "knot"], sums=sums).collect(), _zeros(knots)
    products[table["segment"].to_numpy(), table["knot"].to_numpy()] = table[names].to_numpy()
    return products


def products_of_columns(rows: Rows, knots: Sequence[Knots]) -> Floats:
    """For streamed clusters, whose totals fit in memory though their rows may not."""
    clusters, names = influence_columns(rows, knots, clustered=True)
    products = _zeros(knots)
    for (segment,), part in clusters.collect().partition_by("segment", as_dict=True).items():
        f = part[names].to_numpy()
        products[segment] = f.T @ f
    return products


def products_in_batches(
    batches: Iterable[pl.DataFrame], knots: Sequence[Knots], clustered: bool
) -> Floats:
    """A cluster's rows must all be in one batch."""
    products, keys = _zeros(knots), ["segment", *["cluster"] * clustered]
    for batch in batches:
        in_order = not clustered and batch["segment"].is_sorted()
        rows = batch if in_order else batch.sort(keys, maintain_order=True)
        for segment, part in runs(rows["segment"].to_numpy()):
            by_row = _influences(rows[part], knots, segment)
            for f in _cluster_totals(by_row, rows["cluster"][part]) if clustered else by_row:
                products[segment] += f @ f.T
    return products


def _influences(rows: pl.DataFrame, knots: Sequence[Knots], segment: int) -> Iterator[Floats]:
    """[knot, row] for stretches of one segment's rows."""
    features = knots[0].features
    lowest = np.array([each.lowest[segment] for each in knots])  # [model, knot]

    def matrix(forms: Iterable[Coefficients]) -> Floats:
        """[knot, feature]."""
        none = np.zeros(lowest.shape[1])
        parts = [[form[n][segment] if n in form else none for n in features] for form in forms]
        return np.concatenate(parts, axis=1).T

    above, everywhere = matrix(k.above for k in knots), matrix(k.everywhere for k in knots)
    scores = [rows[f"ranked{number}"].to_numpy() for number in range(len(knots))]
    columns = [rows[f"z_{name}"].to_numpy() for name in features]
    for at in stretches(len(rows), max(_VALUES_AT_A_TIME // lowest.size, _FEWEST_ROWS)):
        z, ranked = (np.array([values[at] for values in each]) for each in (columns, scores))
        f = above @ z
        f *= (ranked[:, None] >= lowest[:, :, None]).reshape(f.shape)
        f += everywhere @ z
        yield f


def _cluster_totals(by_row: Iterable[Floats], cluster: pl.Series) -> Iterator[Floats]:
    """[knot, cluster], from stretches of rows in which a cluster's rows are neighbours."""
    number, start, unfinished = cluster.rle_id().to_numpy(), 0, np.zeros(1)
    for f in by_row:
        stop = start + f.shape[1]
        here = number[start:stop]
        totals = np.add.reduceat(f, np.flatnonzero(np.append(True, here[1:] != here[:-1])), axis=1)
        totals[:, 0] += unfinished
        continues = stop < len(number) and number[stop] == here[-1]
        unfinished, start = totals[:, -1] * continues, stop
        yield totals[:, :-1] if continues else totals
