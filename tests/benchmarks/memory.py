"""Time and peak memory of `resolution=` on a large Parquet file, and of `allocate`.

python -m tests.benchmarks.memory
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import polars as pl

import uplift_frames  # noqa: F401
from tests.benchmarks.measuring import (
    in_new_process,
    print_header,
    print_row,
    resident_megabytes,
    timed,
    trial,
)

RESOLUTION, PART = 65_536, 5_000_000
CALLS = {
    "qini": {},
    "at_k": {"k": 0.2},
    "curve": {"points": 100},
    "bins": {},
    "compare": {"score": ["score", "other"]},
    "cutoff": {"value": 40, "cost": 1},
}


def write_trial(folder, rows):
    """One file, with two models' distinct scores."""
    parts = [folder / f"part{seed}.parquet" for seed in range(-(-rows // PART))]
    for seed, part in enumerate(parts):
        data = trial(min(PART, rows - seed * PART), "normal", seed)
        noise = np.random.default_rng([1, seed]).standard_normal(len(data["score"]))
        pl.DataFrame(data | {"other": data["score"] + noise}).write_parquet(part)
    pl.scan_parquet(parts).sink_parquet(folder / "trial.parquet")
    return folder / "trial.parquet"


def streamed(path, method):
    call = getattr(pl.scan_parquet(path).uplift(resolution=RESOLUTION), method)
    return timed(call(**CALLS[method]).collect)[0], resident_megabytes("VmHWM")


def pooling_error(scores):
    """How far pooling moves each area, in standard errors."""
    frame = pl.DataFrame(trial(10_000_000, scores))
    for method in ("qini", "auuc", "autoc"):
        exact, pooled = (getattr(frame.uplift, method)(resolution=r) for r in (None, RESOLUTION))
        yield abs((pooled["estimate"] - exact["estimate"]) / exact["std_error"]).item()


def allocation(rows=1_000_000, arms=(1, 2, 3, 4)):
    rng = np.random.default_rng(0)
    columns = {f"{kind}{arm}": rng.random(rows) + 0.1 for kind in ("s", "c") for arm in arms}
    frame = pl.DataFrame(columns | {"treatment": rng.integers(5, size=rows)})
    frame = frame.with_columns(outcome=rng.random(rows) < 0.1)
    options = {"score": {a: f"s{a}" for a in arms}, "cost": {a: f"c{a}" for a in arms}}
    seconds, _ = timed(lambda: frame.uplift.allocate(control=0, **options))
    return seconds, resident_megabytes("VmHWM")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=200_000_000)
    rows = parser.parse_args().rows

    def report(name, function, *arguments):
        seconds, peak = in_new_process(function, *arguments)
        print_row(name, f"{seconds:.1f}", f"{peak:,.0f}")

    print_header("Work", "Seconds", "Peak of the process, MB")
    with tempfile.TemporaryDirectory() as folder:
        path = in_new_process(write_trial, Path(folder), rows)
        for method in CALLS:
            report(f"`{method}`", streamed, path, method)
        print(f"\nThe file has {rows:,} rows in {path.stat().st_size / 2**20:,.0f} MB.\n")
    report("`allocate`, 1,000,000 rows and four arms", allocation)
    worst = max(max(pooling_error(scores)) for scores in ("normal", "cauchy", "narrow"))
    print(f"\nOn 10,000,000 rows, pooling moved an area by {worst:.1g} standard errors at most.")


if __name__ == "__main__":
    main()
