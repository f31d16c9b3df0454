"""Cluster-robust Gram matrices between segments, for `Backend.gram_between`."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats, Index, chunks

_VALUES_AT_A_TIME = 2**21
_DENSE = 0.05
"""Where more of a matrix than this is filled, a dense product is faster than a sparse one."""


def from_pairs(
    pairs: pl.DataFrame, names: Sequence[str], sets: Sequence[slice]
) -> Iterator[Floats]:
    """`pairs` has the sums for each `segment` and each `segment_2` that is not before it."""
    for at, part in _in_sets(pairs, sets):
        a, b = (part[name].to_numpy() - at.start for name in ("segment", "segment_2"))
        products = np.zeros((len(names), at.stop - at.start, at.stop - at.start))
        products[:, a, b] = products[:, b, a] = part.select(names).to_numpy().T
        yield products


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
