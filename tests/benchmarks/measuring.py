"""What the benchmarks share: a trial of any size, a clock, and a gauge of memory (Linux only)."""

import io
import multiprocessing
import os
import platform
import subprocess
import sys
import tarfile
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from importlib.metadata import distributions
from pathlib import Path

import numpy as np

ROOT = Path(__file__).parents[2]
SCORES = {
    "uniform": lambda rng, n: rng.random(n),
    "normal": lambda rng, n: rng.standard_normal(n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "narrow": lambda rng, n: 1 + rng.permutation(n) * 2.0**-52,
}


def trial(n, scores="uniform", seed=0):
    rng = np.random.default_rng(seed)
    score, treatment = SCORES[scores](rng, n), rng.integers(0, 2, n)
    outcome = rng.random(n) < 0.1 + 0.05 * treatment * (score > np.median(score[:100_000]))
    return {"score": score, "treatment": treatment, "outcome": outcome.astype(np.int64)}


def timed(work, repeats=1, seconds=4, clock=time.perf_counter):
    """The best time of several runs, of which none starts after `seconds`; and the answer."""
    times = []
    while len(times) < repeats and sum(times) < seconds:
        answer = None  # freed before the clock starts
        start = clock()
        answer = work()
        times.append(clock() - start)
    return min(times), answer


def resident_megabytes(field):
    """`VmRSS` is the present size of this process, and `VmHWM` its peak."""
    line = next(x for x in Path("/proc/self/status").read_text().splitlines() if field in x)
    return int(line.split()[1]) / 1024


@contextmanager
def checked_out(revision):
    """A folder with the package as it was at a git revision; None without one."""
    if revision is None:
        yield None
        return
    command = ["git", "archive", revision, "uplift_frames"]
    archive = subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE).stdout
    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(fileobj=io.BytesIO(archive)) as files,
    ):
        files.extractall(folder, filter="data")
        yield Path(folder)


def _import_from(folder):
    warnings.simplefilter("ignore")
    sys.path.insert(0, str(folder))
    import uplift_frames

    assert Path(uplift_frames.__file__).is_relative_to(folder)


def new_process(folder=ROOT):
    """A process that has imported the package in that folder, and has not yet grown its heap."""
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _import_from, (folder,))


def in_new_process(function, *arguments, folder=ROOT):
    with new_process(folder) as process:
        return process.submit(function, *arguments).result()


def print_machine():
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((x.partition(":")[2].strip() for x in lines if "model name" in x), "unnamed")
    gigabytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    names = ("polars", "pandas", "numpy", "scikit-uplift", "causalml", "statsmodels")
    versions = sorted({f"{d.name} {d.version}" for d in distributions() if d.name in names})
    print(f"{len(os.sched_getaffinity(0))} cores ({model}), {gigabytes:.0f} GB;", end=" ")
    print(f"Python {platform.python_version()}, {', '.join(versions)}")


def figure(values):
    """The range of some figures, to about three digits."""
    ends = [f"{v:,.0f}" if v >= 20 else f"{v:.1f}" for v in (np.min(values), np.max(values))]
    return "\N{EN DASH}".join(dict.fromkeys(ends))


def print_header(*names):
    print(f"\n| {' | '.join(names)} |\n" + "| --- " * len(names) + "|")


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
