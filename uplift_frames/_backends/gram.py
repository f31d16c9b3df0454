"""Gram matrices: of columns in each segment, and cluster-robust ones between segments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import accumulate, combinations_with_replacement
from typing import NamedTuple

import numpy as np
import polars as pl

from uplift_frames._core.arrays import CHUNK, Floats, Index, chunks, runs

_VALUES_AT_A_TIME = 2**21
_DENSE = 0.05
"""Where more of a matrix than this is filled, a dense product is faster than a sparse one."""
_SCATTER_COST = 50
"""Adding one product at its own place takes as long as about this many in a matrix product."""
_FEW_COLUMNS, _MANY_SEGMENTS = 8, 64
"""A matrix product for each of more segments does not repay its cost with so few columns."""


class ModelMatrix(NamedTuple):
    """What a regression adds to the plain columns of `Backend.gram_matrices`."""

    categories: Mapping[str, int] = {}
    """Columns of numbers from 0, and how many there are. Each number has a dummy."""
    centres: Floats | None = None
    """[segment, column]: taken off the plain columns."""
    weight: str | None = None

    def width(self, names: Sequence[str]) -> int:
        return len(names) + sum(self.categories.values())

    def firsts(self, names: Sequence[str]) -> dict[str, int]:
        """The place of each category's first dummy."""
        places = accumulate(self.categories.values(), initial=len(names))
        return dict(zip(self.categories, places, strict=False))


AS_THEY_ARE = ModelMatrix()


def from_rows(
    batches: Iterable[pl.DataFrame], names: Sequence[str], segments: int, model: ModelMatrix
) -> Floats:
    """`Backend.gram_matrices` of local rows. Beside the result, it holds one chunk of them."""
    size, filled = model.width(names), len(names) + len(model.categories)
    scatters = size**2 > _SCATTER_COST * filled**2
    scatters |= filled <= _FEW_COLUMNS and segments > _MANY_SEGMENTS
    matrices, firsts = np.zeros((segments, size, size)), model.firsts(names)
    step = min(CHUNK, 4 * _VALUES_AT_A_TIME // (filled if scatters else size))
    for rows in (batch[at] for batch in batches for at in chunks(len(batch), step)):
        segment = rows["segment"].to_numpy().astype(np.intp)
        values = np.array([rows[name].to_numpy() for name in names], dtype=np.float64)
        if model.centres is not None:
            values -= model.centres.T if segments == 1 else model.centres.T[:, segment]
        dummies = [rows[name].to_numpy().astype(np.intp) + at for name, at in firsts.items()]
        weight = rows[model.weight].to_numpy() if model.weight else np.ones(len(rows))
        (_add_pairs if scatters else _add_products)(matrices, segment, values, dummies, weight)
    if scatters:  # only the upper triangles were filled
        for row in range(1, size):
            matrices[:, row, :row] = matrices[:, :row, row]
    return matrices


def _add_pairs(
    matrices: Floats, segment: Index, values: Floats, dummies: Sequence[Index], weight: Floats
) -> None:
    """Add only the products that are not 0. `values` is [column, row]."""
    size, entries = matrices.shape[1], [*enumerate(values), *((at, 1.0) for at in dummies)]
    for (a, left), (b, right) in combinations_with_replacement(entries, 2):
        np.add.at(matrices.reshape(-1), (segment * size + a) * size + b, weight * left * right)


def _add_products(
    matrices: Floats, segment: Index, values: Floats, dummies: Sequence[Index], weight: Floats
) -> None:
    """Spell out the dummies, and take one matrix product for each segment."""
    root, whole = np.sqrt(weight), np.zeros((matrices.shape[1], len(segment)))
    np.multiply(values, root, out=whole[: len(values)])
    for places in dummies:
        whole[places, np.arange(len(segment))] = root
    if len(matrices) > 1:
        order = np.argsort(segment.astype(np.min_scalar_type(len(matrices))), kind="stable")
        segment, whole = segment[order], whole.take(order, axis=1)
    for number, at in runs(segment):
        matrices[number] += whole[:, at] @ whole[:, at].T


def from_pairs(
    pairs: pl.DataFrame, names: Sequence[str], sets: Sequence[slice]
) -> Iterator[Floats]:
    """`pairs` has the sums for each `segment` and each `segment_2` that is not before it."""
    for at, part in _in_sets(pairs, sets):
        a, b = (part[name].to_numpy() - at.start for name in ("segment", "segment_2"))
        gram = np.zeros((len(names), at.stop - at.start, at.stop - at.start))
        gram[:, a, b] = gram[:, b, a] = part.select(names).to_numpy().T
        yield gram


def from_clusters(
    clusters: pl.DataFrame, names: Sequence[str], sets: Sequence[slice]
) -> Iterator[Floats]:
    """Memory follows the (segment, cluster) pairs that occur, not segments times clusters."""
    for at, part in _in_sets(clusters, sets):
        cluster = part["cluster"].rank("dense").to_numpy().astype(np.intp) - 1
        segment, size = part["segment"].to_numpy() - at.start, at.stop - at.start
        yield np.array([_gram(cluster, segment, part[name].to_numpy(), size) for name in names])


def _gram(cluster: Index, segment: Index, values: Floats, size: int) -> Floats:
    """F'F, where F[cluster, segment] holds these values and is 0 elsewhere."""
    from scipy.sparse import csr_array

    count = int(cluster.max(initial=0)) + 1
    matrix = csr_array((values, (cluster, segment)), shape=(count, size))
    if len(values) < _DENSE * count * size:
        return np.asarray((matrix.T @ matrix).toarray())
    batches = (matrix[at].toarray() for at in chunks(count, _VALUES_AT_A_TIME // size + 1))
    return sum((batch.T @ batch for batch in batches), np.zeros((size, size)))


def _in_sets(table: pl.DataFrame, sets: Sequence[slice]) -> Iterator[tuple[slice, pl.DataFrame]]:
    """Each set of segments, with its rows of the table."""
    table = table.sort("segment") if len(sets) > 1 else table
    sizes = np.bincount(table["segment"].to_numpy(), minlength=sets[-1].stop)
    starts = [0, *sizes.cumsum().tolist()]
    for at in sets:
        yield at, table[starts[at.start] : starts[at.stop]]
