"""What the benchmarks share: a trial of any size, a clock, and a gauge of memory (Linux only)."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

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


def timed(work, repeats=1):
    """The best time of several, and the answer."""
    times = []
    for _ in range(repeats):
        answer = None  # freed before the clock starts
        start = time.perf_counter()
        answer = work()
        times.append(time.perf_counter() - start)
    return min(times), answer


def resident_megabytes(field):
    """`VmRSS` is the present size of this process, and `VmHWM` its peak."""
    line = next(x for x in Path("/proc/self/status").read_text().splitlines() if field in x)
    return int(line.split()[1]) / 1024


def in_new_process(function, *arguments):
    """So that no earlier work has grown the heap."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_header(*names):
    print(f"\n| {' | '.join(names)} |\n" + "| --- " * len(names) + "|")


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)
