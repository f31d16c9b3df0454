"""Each place where NumPy orders rows or adds them up, beside the fastest way found in polars.

NumPy may do such work only where it is over twice as fast. Both sides' answers are compared.

python -m tests.benchmarks.kernels [--rows N]
"""

import argparse
import time
from dataclasses import replace

import numpy as np
import polars as pl

from tests.benchmarks.measuring import figure, print_header, print_machine, print_row, trial
from uplift_frames._backends.arrays import columns_of, count_by_number, decode_floats
from uplift_frames._backends.base import Backend
from uplift_frames._backends.polars import PolarsBackend
from uplift_frames._backends.tree import KeyTree, Opening
from uplift_frames._core.sums import Design
from uplift_frames._ranking.select import SampledCells
from uplift_frames._ranking.sort import order_of

DESIGN = Design(binary=True)
TERMS = DESIGN.terms()
ENGINES = ("in-memory", "streaming")


def rows_of(count, *, streamed=False):
    data = trial(count, "normal")
    frame = pl.DataFrame({"score": data["score"], "t": data["treatment"], "y": data["outcome"]})
    frame = frame.with_columns(
        pl.col("t", "y") == 1,
        segment=pl.lit(0, pl.Int64),
        stratum=(pl.col("score") > 0).cast(pl.Int64),
    )
    return PolarsBackend(frame.lazy(), {"score": "real"}, streamed)


def treated_by(rows, number):
    """One polars way for each engine: count by number and flags, which beats a sum per term."""
    plan = rows.plan.group_by(code=number * 4 + pl.col("t") * 2 + pl.col("y").cast(pl.UInt8)).len()

    def counted(engine):
        code, count = (column.to_numpy() for column in plan.collect(engine=engine))
        return np.bincount(code.astype(int) // 4, count * (code & 2 > 0))

    return [lambda engine=engine: counted(engine) for engine in ENGINES]


# Each case gives the NumPy way, and then the polars ways.


def order(count):
    columns = columns_of(rows_of(count), "score", TERMS, DESIGN, 1)
    patterns = columns.factors().patterns
    frame = columns.frame.select("score", pl.Series("patterns", patterns))
    return (
        lambda: order_of(columns.scores(), None, patterns).patterns,
        lambda: frame.sort("score", descending=True, maintain_order=True)["patterns"].to_numpy(),
        lambda: patterns[frame["score"].arg_sort(descending=True).to_numpy()],
    )


def cells(count):
    rows = rows_of(count)
    columns = columns_of(rows, "score", TERMS, DESIGN, 1)
    found = SampledCells(decode_floats(columns.sample), 1024)
    prefix = (found._median - pl.col("score")).reinterpret(dtype=pl.UInt64) // 2**44
    cell = pl.lit(pl.Series(found._table)).gather(prefix)
    return (
        lambda: count_by_number(columns, len(found), found.of, TERMS)[1][("t",)],
        *treated_by(rows, cell),
    )


def strata(count):
    rows = rows_of(count)
    return (
        lambda: rows.sum_by_number("stratum", 2, TERMS, DESIGN, 1)[("t",)],
        *treated_by(rows, pl.col("stratum")),
    )


def _first_tree(rows):
    """A tree after its first pass, and the opening of each leaf into 64."""
    tree = KeyTree("score", 1, 48)
    tree = replace(tree, leaves=rows.sum_leaves(tree, None, TERMS, DESIGN).sort("last_key"))
    every = np.ones(len(tree.leaves), dtype=bool)
    return tree, Opening(every, ~every, 1 + np.arange(len(every)), np.full(len(every), 42))


def leaves(count):
    rows = rows_of(count, streamed=True)
    tree, opening = _first_tree(rows)

    def summed(way):
        return way(rows, tree, opening, TERMS, DESIGN).sort("last_key")["sum_t"].to_numpy()

    return lambda: summed(PolarsBackend.sum_leaves), lambda: summed(Backend.sum_leaves)


def labels(count):
    rows = rows_of(count, streamed=True)
    tree, opening = _first_tree(rows)
    opened = rows.sum_leaves(tree, opening, TERMS, DESIGN).sort("last_key")
    tree = replace(tree, leaves=opened, levels=(tree.level(opening),))

    def total(way):
        labelled = way(rows, tree, "leaf", np.arange(len(opened)))
        return labelled.aggregate([], sums={"leaf": pl.col("leaf")}).collect()["leaf"].to_numpy()

    return lambda: total(PolarsBackend.with_leaf_labels), lambda: total(Backend.with_leaf_labels)


def hulls(count, arms=8):
    """A tenth of the rows, since each has a score for every arm."""
    scores = pl.DataFrame(np.random.default_rng(0).standard_normal((count // 10, arms)))
    rows = PolarsBackend(scores.lazy(), {}, streamed=False)
    points = [*map(pl.col, scores.columns)], [pl.lit(1.0 + arm) for arm in range(arms)]

    def steps(way):
        walked, count = way(rows, *points, arms)
        taken = pl.sum_horizontal(pl.col(f"ratio_{k + 1}") > 0 for k in range(count))
        return walked.aggregate([], sums={"steps": taken}).collect()["steps"].to_numpy()

    return lambda: steps(PolarsBackend.with_hull), lambda: steps(Backend.with_hull)


CASES = {
    "The order of the rows": order,
    "Sums in the cells of `at_k`": cells,
    "Sums in the strata of a rule": strata,
    "A pass of `resolution`": leaves,
    "Each row's cell, with `resolution`": labels,
    "Each person's upgrades among eight arms": hulls,
}


def best(work, clock):
    """The least of three times in milliseconds, and the answer."""
    times = []
    for _ in range(3):
        start, answer = clock(), work()
        times.append(1e3 * (clock() - start))
    return min(times), answer


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--cpu", action="store_true", help="CPU time, for a busy machine")
    options = parser.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    print_machine()
    print_header("Work", "NumPy, ms", "Polars, ms", "Times as fast")
    for name, case in CASES.items():
        (ours, answer), *others = (best(work, clock) for work in case(options.rows))
        for _, other in others:
            np.testing.assert_array_equal(other, answer)
        theirs = min(took for took, _ in others)
        print_row(name, figure(ours), figure(theirs), figure(theirs / ours))


if __name__ == "__main__":
    main()
