"""Sums of products of influences between segments, over the clusters that span them."""

from collections.abc import Iterator, Sequence

from uplift_frames._core.arrays import Floats
from uplift_frames._engines.rows import Rows
from uplift_frames._run.products import InRows


def products_between(
    rows: Rows, estimates: Sequence[Sequence[InRows]], sets: Sequence[slice]
) -> Iterator[Floats]:
    """Implements `TrialData.products_between`."""
    totals = {}
    for number, parts in enumerate(estimates):
        names = [f"f{number}_{place}" for place in range(len(parts))]
        for name, attach in zip(names, parts, strict=True):
            rows = attach(rows, name)
        totals[f"f{number}"] = sum(map(rows.col, names), 0.0)
    return rows.aggregate(["segment", "cluster"], sums=totals).products_between([*totals], sets)
