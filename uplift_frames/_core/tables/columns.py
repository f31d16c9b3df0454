"""Columns that several tables share."""

from collections.abc import Iterable

import numpy as np

from uplift_frames._core.arrays import Table
from uplift_frames._core.evidence import Evidence
from uplift_frames._core.guards import warn_of_lost_errors
from uplift_frames._core.intervals import critical, wald
from uplift_frames._core.sums import Sums
from uplift_frames._core.uncertainty import Measurement, spread

ARMS = ("n_treated", "n_control", "mean_treated", "mean_control")
UNCERTAINTY = ("std_error", "conf_low", "conf_high")
INTERVAL = ("estimate", *UNCERTAINTY)


def arms(treated: Sums, control: Sums) -> Table:
    """The means are of the outcome as observed, also under adjustment."""
    means = (treated["raw_t"] / treated["T"], control["raw_c"] / control["C"])
    return dict(zip(ARMS, (treated["Nt"], control["Nc"], *means), strict=True))


def wald_interval(evidence: Evidence, measured: Measurement, level: float | None) -> Table:
    columns = {"estimate": measured.value}
    if level is None:
        return columns
    errors = spread(evidence, measured)
    warn_of_lost_errors(evidence, measured.segment, measured.value, errors.std_error())
    return columns | wald(measured.value, errors.std_error(), critical(level, errors.freedom))


def rescaled(table: Table, factor: np.ndarray, names: Iterable[str] = INTERVAL) -> Table:
    return table | {name: table[name] * factor for name in names if name in table}


def filled(batches: Iterable[Table], rows: int) -> Table:
    """One table from consecutive batches of its rows, without holding them all."""
    table: Table = {}
    start = 0
    for batch in batches:
        stop = start + len(batch["segment"])
        if (start, stop) == (0, rows):
            return batch
        for name, values in batch.items():
            if not start:
                table[name] = np.empty(rows, dtype=values.dtype)
            table[name][start:stop] = values
        start = stop
    return table
