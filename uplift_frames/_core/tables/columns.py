"""Columns that several tables share."""

from collections.abc import Callable, Iterable

import numpy as np

from uplift_frames._core.arrays import CHUNK, Table, stretches
from uplift_frames._core.estimands.gains import arm_mean
from uplift_frames._core.result import typed
from uplift_frames._core.sums import Sums
from uplift_frames._core.threads import for_each

MODEL = typed("model", str)
ARMS = typed("n_treated n_control mean_treated mean_control")
INTERVAL = typed("estimate") | typed("std_error conf_low conf_high", uncertain=True)


def arms(treated: Sums, control: Sums) -> Table:
    """The means are of the outcome as observed, also under adjustment."""
    means = (arm_mean(treated, "raw_", "t"), arm_mean(control, "raw_", "c"))
    columns = dict(zip(ARMS, (treated["Nt"], control["Nc"], *means), strict=True))
    return {name: v * np.nan for name, v in columns.items()} if treated.design.effects else columns


def rescaled(table: Table, factor: np.ndarray, names: Iterable[str] = INTERVAL) -> Table:
    return table | {name: table[name] * factor for name in names if name in table}


def filled(batch: Callable[[int, int], Table], rows: int, threads: int) -> Table:
    """One table from `batch(start, stop)` of its rows, without holding all the batches."""
    first = batch(0, min(CHUNK, rows))
    if rows <= CHUNK:
        return first
    table = {name: np.empty(rows, dtype=values.dtype) for name, values in first.items()}

    def fill(at: slice) -> None:
        for name, values in (batch(at.start, at.stop) if at.start else first).items():
            table[name][at] = values

    for_each(fill, stretches(rows, CHUNK), threads)
    return table
