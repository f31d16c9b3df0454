"""Time and memory as each dimension of the input grows tenfold, with the others held still.

python -m tests.benchmarks.growth [--only arms models] [--cpu]
"""

import argparse
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from tests.benchmarks.measuring import (
    figure,
    in_new_process,
    print_header,
    print_machine,
    print_row,
    resident_megabytes,
    timed,
    trial,
)

MOST_GROWTH = 15
"""Ten times the work may take this many times as long, and as much memory."""
LEAST_MEGABYTES = 10
"""Smaller peaks are the allocator's noise, and count as this much."""
MONEY = {"value": 40, "cost": 1}


def frame_of(rows, **columns):
    return pl.DataFrame(trial(rows) | columns)


def of_rows(rows, size):
    return frame_of(rows * size), {}


def of_keys(argument):
    def make(rows, size):
        key = np.random.default_rng(1).integers(size, size=rows)
        return frame_of(rows, key=key), {argument: "key"}

    return make


def of_columns(argument, draw=lambda rng, rows: rng.random(rows)):
    def make(rows, size):
        rng = np.random.default_rng(1)
        columns = {f"column{i}": draw(rng, rows) for i in range(size)}
        return frame_of(rows, **columns), {argument: list(columns)}

    return make


def categories(rng, rows):
    return pl.Series(rng.integers(20, size=rows)).cast(pl.String)


def of_arms(*arguments):
    """Each arm has a score and a cost of its own. `arguments` are those that the call takes."""

    def make(rows, size):
        rng, arms = np.random.default_rng(1), range(1, size + 1)
        columns = {f"score{arm}": 0.1 * rng.random(rows) for arm in arms}
        columns["treatment"], columns["given"] = rng.integers(size + 1, size=(2, rows))
        columns["outcome"] = rng.random(rows) < 0.1 + 0.1 * (columns["treatment"] > 0)
        options = {
            "arms": list(arms),
            "score": {arm: f"score{arm}" for arm in arms},
            "cost": {arm: 0.5 + arm / size for arm in arms},
            "assign": "given",
            "value": 40,
        }
        return frame_of(rows, **columns), {"control": 0} | {n: options[n] for n in arguments}

    return make


class Case(NamedTuple):
    dimension: str
    size: int
    """The smaller size. That of the rows is a multiple of `--rows`."""
    make: Callable
    """From the rows and the size, to the frame and the arguments that depend on the size."""
    method: str
    options: dict = {}  # noqa: RUF012


CASES = [
    Case("rows", 5, of_rows, "qini"),
    Case("rows", 5, of_rows, "choose", MONEY),
    Case("segments", 100, of_keys("by"), "qini"),
    Case("segments", 10, of_keys("by"), "cutoff", MONEY),
    Case("models", 5, of_columns("score"), "summary"),
    Case("models", 5, of_columns("score"), "compare"),
    Case("models", 5, of_columns("score"), "choose", MONEY),
    Case("outcomes", 5, of_columns("outcome"), "qini"),
    Case("arms", 5, of_arms("arms", "score"), "qini"),
    Case("arms", 5, of_arms("score", "cost"), "allocate"),
    Case("arms", 5, of_arms("score", "cost", "value"), "choose"),
    Case("arms", 5, of_arms("assign", "cost", "value"), "policy"),
    Case("numeric covariates", 10, of_columns("adjust"), "qini"),
    Case("categorical covariates", 2, of_columns("adjust", categories), "qini"),
    Case("clusters", 15, of_keys("cluster"), "qini"),
    Case("clusters", 2_000, of_keys("cluster"), "qini"),
    Case("clusters", 2_000, of_keys("cluster"), "choose", MONEY),
    Case("periods", 40, of_keys("time"), "monitor", {"horizon": 400}),
]


def measured(number, rows, size, cpu):
    """Milliseconds, and the peak beyond the data, after a small run has paid for the imports."""
    case = CASES[number]

    def prepared(rows, size):
        frame, options = case.make(rows, size)
        return lambda: getattr(frame.uplift, case.method)(**case.options, **options)

    prepared(2_000, min(case.size, 3))()
    work = prepared(rows, size)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, clock = resident_megabytes("VmRSS"), time.process_time if cpu else time.perf_counter
    seconds = timed(work, clock=clock)[0]
    megabytes = resident_megabytes("VmHWM") - before
    if seconds < 1:
        seconds = min(seconds, timed(work, 5, 1, clock)[0])
    return 1e3 * seconds, max(megabytes, LEAST_MEGABYTES)


def main():
    dimensions = list(dict.fromkeys(case.dimension.split()[-1] for case in CASES))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", choices=dimensions, default=dimensions)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options, too_fast = parser.parse_args(), []
    print_machine()
    print_header("Dimension", "Call", "Sizes", "Time, ms", "Growth", "Memory, MB", "Growth")
    for number, case in enumerate(CASES):
        if case.dimension.split()[-1] not in options.only:
            continue
        sizes = np.array([case.size, 10 * case.size])
        runs = [in_new_process(measured, number, options.rows, int(n), options.cpu) for n in sizes]
        sizes *= options.rows if case.dimension == "rows" else 1
        cells = [case.dimension.capitalize(), f"`{case.method}`", f"{sizes[0]:,} to {sizes[1]:,}"]
        for small, large in zip(*runs, strict=True):
            cells += [f"{figure(small)} to {figure(large)}", figure(large / small)]
            too_fast += [f"{case.method} by {case.dimension}"] * (large / small > MOST_GROWTH)
        print_row(*cells)
    if too_fast:
        raise SystemExit(f"Grew over {MOST_GROWTH} times: {', '.join(dict.fromkeys(too_fast))}.")


if __name__ == "__main__":
    main()
