"""Time and peak memory of `resolution=` on a large Parquet file, scanned once and five times over.

python -m tests.benchmarks.memory [--earlier REVISION]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

from tests.benchmarks.measuring import (
    checked_out,
    figure,
    in_new_process,
    print_header,
    print_machine,
    print_row,
    resident_megabytes,
    timed,
    trial,
)

RESOLUTION, PART = 65_536, 5_000_000
THREE_ARMS = {
    "treatment": "arm",
    "score": {1: "score", 2: "other", 3: pl.col("other") - pl.col("score")},
    "cost": {1: 1, 2: 2, 3: pl.col("score").abs() + 0.5},
}
CALLS = {
    "qini": ("`qini()`", {}),
    "at_k": ("`at_k(0.2)`", {"k": 0.2}),
    "curve": ("`curve(points=100)`", {"points": 100}),
    "bins": ("`bins()`", {}),
    "cutoff": ("`cutoff(value=40, cost=1)`", {"value": 40, "cost": 1}),
    "compare": ("`compare()` of two models", {"score": ["score", "other"]}),
    "policy": ('`policy(rule=pl.col("score") > 0)`', {"rule": pl.col("score") > 0}),
    "allocate": ("`allocate()` of three arms", THREE_ARMS),
}
RUNS = {method: (method, 1) for method in CALLS if method != "policy"}
RUNS |= {f"{method}_5": (method, 5) for method in ("qini", "at_k", "policy")}


def write_trial(folder, rows):
    """Files with two models' distinct scores, and an `arm` that is the control or one of three."""
    parts = [folder / f"part{seed}.parquet" for seed in range(-(-rows // PART))]
    for seed, part in enumerate(parts):
        data = trial(min(PART, rows - seed * PART), "normal", seed)
        rng, size = np.random.default_rng([1, seed]), len(data["score"])
        other = data["score"] + rng.standard_normal(size)
        frame = pl.DataFrame(data | {"other": other, "arm": rng.integers(4, size=size)})
        frame.cast({pl.Int64: pl.Int8}).write_parquet(part, compression="lz4")
    return parts


def streamed(parts, method):
    call = getattr(pl.scan_parquet(parts).uplift(resolution=RESOLUTION), method)
    return timed(call(**CALLS[method][1]).collect)[0], resident_megabytes("VmHWM")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--earlier", metavar="REVISION", help="also time this git revision")
    parser.add_argument("--rows", type=int, default=200_000_000)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    options = parser.parse_args()
    print_machine()

    def report(label, parts, method, scans, **where):
        seconds, peak = in_new_process(streamed, parts * scans, method, **where)
        print_row(label, f"{options.rows * scans:,}", figure(seconds), figure(peak))

    with tempfile.TemporaryDirectory() as folder, checked_out(options.earlier) as earlier:
        parts = in_new_process(write_trial, Path(folder), options.rows)
        print(f"The files take {sum(part.stat().st_size for part in parts) / 2**30:.1f} GB.")
        print_header("Work", "Rows", "Seconds", "Peak, MB")
        for method, scans in map(RUNS.get, options.only):
            report(CALLS[method][0], parts, method, scans)
            if earlier:
                label = f"{CALLS[method][0]} at {options.earlier}"
                report(label, parts, method, scans, folder=earlier)


if __name__ == "__main__":
    main()
