"""Times this package beside its peers, in one run, and checks that the answers agree.

pip install ".[benchmark]" && python -m tests.benchmarks.peers
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

import uplift_frames
from tests.benchmarks.measuring import (
    SCORES,
    in_new_process,
    print_header,
    print_row,
    resident_megabytes,
    timed,
    trial,
)


def estimates(table):
    return table["estimate"].to_numpy()


class Race:
    def __init__(self, repeats, with_peers):
        self.repeats, self.with_peers, self.sort_time = repeats, with_peers, None
        print_header("Work", "Ours, ms", "np.sorts", "Peer, ms", "Ratio", "Target")

    def __call__(self, name, ours, peer=None, target="", agree=None, repeats=1):
        """`ours` maps a variant's name to its work. Each must give the peer's answer."""
        run_peer = peer is not None and self.with_peers
        peer_time, expected = timed(peer, self.repeats * repeats) if run_peer else (None, None)
        for variant, work in (ours if isinstance(ours, dict) else {"": ours}).items():
            our_time, found = timed(work, self.repeats * repeats)
            cells = [name + variant, f"{our_time * 1e3:,.1f}", f"{our_time / self.sort_time:.2f}"]
            if run_peer:
                (agree or same_estimates)(found, expected)
                cells += [f"{peer_time * 1e3:,.1f}", f"{peer_time / our_time:.1f}x", target]
            print_row(*(*cells, "", "", "")[:6])

    def use(self, data):
        self.sort_time, _ = timed(lambda: np.sort(data["score"]), 3)
        arrays = (data["outcome"], data["score"], data["treatment"])
        return pl.DataFrame(data), pd.DataFrame(data), arrays


def same_estimates(table, expected):
    np.testing.assert_allclose(estimates(table), np.ravel(expected), rtol=1e-7, atol=1e-9)


def same_curve(table, expected):
    np.testing.assert_allclose(estimates(table), expected[1], rtol=1e-9, atol=1e-6)


def whole_frame(race, rows, scores):
    from sklift import metrics

    polars, pandas, arrays = race.use(trial(rows, scores))
    race(
        f"`at_k(0.2)`, {scores} scores",
        {", polars": lambda: polars.uplift.at_k(0.2), ", pandas": lambda: pandas.uplift.at_k(0.2)},
        lambda: metrics.uplift_at_k(*arrays, "overall", 0.2),
        "30x",
    )
    race(
        f'`qini(normalize="perfect", level=None)`, {scores}',
        lambda: polars.uplift.qini(normalize="perfect", level=None),
        lambda: metrics.qini_auc_score(*arrays),
        "10x",
    )
    race(
        f'`curve("qini", level=None)`, {scores}',
        lambda: polars.uplift.curve("qini", level=None),
        lambda: metrics.qini_curve(*arrays),
        "4x",
        same_curve,
    )


def segments(race, rows, count):
    from sklift import metrics

    data = trial(rows) | {"group": np.random.default_rng(1).integers(0, count, rows)}
    polars, pandas, _ = race.use(data)

    def by_group(metric, *options):
        return pandas.groupby("group").apply(
            lambda part: metric(part["outcome"], part["score"], part["treatment"], *options)
        )

    def same_after_scaling(_, expected):
        same_estimates(polars.uplift.qini(by="group", level=None, normalize="perfect"), expected)

    race(
        f"`qini(level=None)` by {count:,} segments",
        lambda: polars.uplift.qini(by="group", level=None),
        lambda: by_group(metrics.qini_auc_score),
        "5x",
        same_after_scaling,
    )
    race(
        f"`at_k(0.2)` by {count:,} segments",
        lambda: polars.uplift.at_k(0.2, by="group"),
        lambda: by_group(metrics.uplift_at_k, "overall", 0.2),
        "5x",
    )


def against_causalml(race, rows):
    def qini_score(frame, **options):
        from causalml.metrics import qini_score

        return qini_score(frame, outcome_col="outcome", treatment_col="treatment", **options)

    def same_final_area(_, expected):
        # causalml sums rectangles and interpolates the first points, so it agrees only closely.
        ours = estimates(polars.uplift.qini(normalize="final", level=None))
        np.testing.assert_allclose(ours, np.ravel(expected)[0], rtol=1e-3)

    polars, pandas, _ = race.use(trial(rows // 10))
    race(
        f"`qini()` with its interval, {rows // 10:,} rows",
        polars.uplift.qini,
        lambda: qini_score(pandas, return_ci=True),
        "200x",
        same_final_area,
    )
    for scores in SCORES:
        data = trial(rows, scores)
        data["outcome"] = data["outcome"] + np.random.default_rng(1).standard_normal(rows)
        polars, pandas, _ = race.use(data)
        race(
            f"`qini(level=None)`, continuous outcome, {scores}",
            lambda frame=polars: frame.uplift.qini(level=None),
            lambda frame=pandas: qini_score(frame),
            "4x",
            same_final_area,
        )


def small_frame(race):
    from sklift import metrics

    polars, pandas, arrays = race.use(trial(10_000))
    race(
        "`qini(level=None)`, 10,000 rows",
        {
            ", polars": lambda: polars.uplift.qini(level=None),
            ", pandas": lambda: pandas.uplift.qini(level=None),
        },
        lambda: metrics.qini_auc_score(*arrays),
        "1x",
        lambda _, expected: same_estimates(polars.uplift.qini(normalize="perfect"), expected),
        repeats=30,
    )


def without_peer(race, rows):
    frame, _, _ = race.use(trial(rows))
    rng = np.random.default_rng(1)
    models = {f"model{i}": frame["score"] + i * rng.random(rows) for i in range(5)}
    five, tied = frame.with_columns(**models), frame.with_columns((pl.col("score") * 100).floor())
    race("`qini()`", frame.uplift.qini)
    race("`qini()` on a LazyFrame", lambda: frame.lazy().uplift.qini().collect())
    race("`compare()` of five models", lambda: five.uplift.compare(score=list(models)))
    race("`cutoff(value=40, cost=1)`", lambda: frame.uplift.cutoff(value=40, cost=1))
    race("`qini()`, 100 distinct scores", tied.uplift.qini)


def measure_memory(who, rows):
    from sklift.metrics import qini_auc_score

    warnings.simplefilter("ignore")

    def work(data):
        if who == "ours":
            return uplift_frames.qini(pl.DataFrame(data))
        return qini_auc_score(data["outcome"], data["score"], data["treatment"])

    work(trial(1_000))
    data = trial(rows)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_megabytes("VmRSS")
    work(data)
    return resident_megabytes("VmHWM") - before


def growth(rows):
    def extra(who, size):
        return in_new_process(measure_memory, who, size)

    small, large, peer = extra("ours", rows // 10), extra("ours", rows), extra("peer", rows)
    print(f"\nPeak extra memory of qini(): {large:,.0f} MB; scikit-uplift: {peer:,.0f} MB")
    times = [timed(pl.DataFrame(trial(size)).uplift.qini, 5)[0] for size in (rows // 10, rows)]
    print(
        f"Ten times the rows: {times[1] / times[0]:.1f}x the time, {large / small:.1f}x the memory"
    )


def main():
    parts = ("whole", "segments", "causalml", "small", "alone", "growth")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--scores", nargs="+", choices=SCORES, default=list(SCORES))
    parser.add_argument("--no-peers", action="store_true", help="time this package alone")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    race, rows = Race(options.repeats, not options.no_peers), options.rows
    work = {
        "whole": lambda: [whole_frame(race, rows, scores) for scores in options.scores],
        "segments": lambda: [segments(race, rows, count) for count in (1_000, 10_000)],
        "causalml": lambda: against_causalml(race, rows),
        "small": lambda: small_frame(race),
        "alone": lambda: without_peer(race, rows),
        "growth": lambda: growth(rows),
    }
    for part in options.only:
        work[part]()


if __name__ == "__main__":
    main()
