"""Cluster-robust sums at cuts, without bringing a row per cluster to the driver.

A variance needs only the sums over clusters of z_c z_d' for each pair of cells c, d. The engine
forms those by joining each cluster's cells with each other. Any set of made-up clusters with the
same sums of products gives the same variance, and a matrix root of them is such a set.
"""

from collections.abc import Sequence
from itertools import product

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Index
from uplift_frames._engines.rows import Rows

MOST_CELLS = 420
"""Per segment: enough for 200 cuts. The matrix of products grows with its square."""


def stand_in_clusters(cells: Rows, starts: Index, columns: Sequence[str]) -> pl.DataFrame:
    """See `Rows.collect_clusters`."""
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
