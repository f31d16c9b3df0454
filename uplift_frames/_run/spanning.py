"""Sums of products of influences between segments, over the clusters that span them."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats, Index, stretches
from uplift_frames._engines.rows import Rows
from uplift_frames._run.products import InRows

_VALUES_AT_A_TIME = 2**21
_DENSE = 0.05
"""Where more of a matrix than this is filled, a dense product is faster than a sparse one."""


def products_between(
    rows: Rows, estimates: Sequence[Sequence[InRows]], sets: Sequence[slice]
) -> Iterator[Floats]:
    """Implements `TrialData.products_between`."""
    names = [f"f{number}" for number in range(len(estimates))]
    totals = {}
    for name, parts in zip(names, estimates, strict=True):
        for place, attach in enumerate(parts):
            rows = attach(rows, f"{name}_{place}")
        totals[name] = sum((rows.col(f"{name}_{place}") for place in range(len(parts))), 0.0)
    clusters = rows.aggregate(["segment", "cluster"], sums=totals)
    return (_paired_in_engine if rows.remote else _multiplied_here)(clusters, names, sets)


def _multiplied_here(
    clusters: Rows, names: Sequence[str], sets: Sequence[slice]
) -> Iterator[Floats]:
    """Memory follows the (segment, cluster) pairs that occur, not segments times clusters."""
    table = clusters.collect().sort("segment")
    for at, part in _in_sets(table, sets):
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
    batches = (matrix[at].toarray() for at in stretches(count, _VALUES_AT_A_TIME // size + 1))
    return sum((batch.T @ batch for batch in batches), np.zeros((size, size)))


def _paired_in_engine(
    clusters: Rows, names: Sequence[str], sets: Sequence[slice]
) -> Iterator[Floats]:
    """Only a row for each pair of segments comes to the driver."""
    number = np.repeat(np.arange(len(sets)), [at.stop - at.start for at in sets])
    pairs = clusters.lookup("segment", {"set": number}).joined_to_itself(["set", "cluster"])
    pairs = pairs.filter(pairs.col("segment") <= pairs.col("segment_2"))
    sums = {name: pairs.col(name) * pairs.col(f"{name}_2") for name in names}
    table = pairs.aggregate(["segment", "segment_2"], sums=sums).collect().sort("segment")
    for at, part in _in_sets(table, sets):
        a, b = (part[name].to_numpy() - at.start for name in ("segment", "segment_2"))
        products = np.zeros((len(names), at.stop - at.start, at.stop - at.start))
        products[:, a, b] = products[:, b, a] = part.select(names).to_numpy().T
        yield products


def _in_sets(table: pl.DataFrame, sets: Sequence[slice]) -> Iterator[tuple[slice, pl.DataFrame]]:
    """Each set, with its rows of a table that is sorted by segment."""
    segment = table["segment"].to_numpy()
    for at in sets:
        start, stop = np.searchsorted(segment, np.array([at.start, at.stop], segment.dtype))
        yield at, table[int(start) : int(stop)]
