"""Each benchmark runs, at a tiny size, so that none is found broken on the day it is needed."""

import sys
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest

from tests.benchmarks import growth, kernels, measuring, memory, speed
from tests.benchmarks.cases import CASES

ROWS = 2_000
HEADERS = ("Work", "Dimension", "---")

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="the benchmarks read /proc"),
    pytest.mark.filterwarnings("ignore"),  # as the benchmarks' own processes do
]


@pytest.fixture
def printed_rows(monkeypatch, capsys):
    """Runs a benchmark once and in this process, and gives the rows of its tables."""
    monkeypatch.setattr(measuring, "ProcessPoolExecutor", lambda *_: ThreadPoolExecutor(1))
    monkeypatch.setattr(speed, "rows_of", lambda *_: ROWS)
    monkeypatch.setattr(speed, "timed", lambda work, _: measuring.timed(work))

    def run(benchmark, *arguments):
        monkeypatch.setattr(sys, "argv", ["benchmark", "--rows", str(ROWS), *arguments])
        benchmark.main()
        lines = capsys.readouterr().out.splitlines()
        return [line for line in lines if line.startswith("| ") and line.split()[1] not in HEADERS]

    return run


def test_every_case_of_speed_runs(printed_rows):
    assert len(printed_rows(speed, "--no-peers", "--scores", "uniform")) == len(CASES)


def test_speed_runs_a_peer_and_agrees_with_it(printed_rows):
    rows = printed_rows(speed, "--only", "small_at_k", "qini")
    assert ["scikit-uplift" in row for row in rows] == [True, True]


def test_every_case_of_memory_runs(printed_rows):
    assert len(printed_rows(memory)) == len(memory.RUNS)


@pytest.mark.parametrize("case", growth.CASES, ids=lambda case: f"{case.method} {case.dimension}")
def test_every_case_of_growth_runs(case):
    frame, options = case.make(ROWS, min(case.size, 3))
    assert getattr(frame.uplift, case.method)(**case.options, **options) is not None


def test_growth_prints_a_row_and_fails_past_its_bound(printed_rows, monkeypatch):
    monkeypatch.setattr(growth, "timed", lambda work, *_, **__: (1.0, work()))
    monkeypatch.setattr(growth, "resident_megabytes", lambda _: 0)
    assert len(printed_rows(growth, "--only", "periods")) == 1
    monkeypatch.setattr(growth, "MOST_GROWTH", 0.5)
    with pytest.raises(SystemExit, match="monitor by periods"):
        printed_rows(growth, "--only", "periods")


def test_every_kernel_runs_and_agrees_with_polars(printed_rows):
    assert len(printed_rows(kernels)) == len(kernels.CASES)


@pytest.mark.spark
def test_every_call_of_spark_scale_runs_on_the_trial_that_it_writes(spark_sessions, tmp_path):
    """Polars reads the files, since each method has its test on Spark."""
    from tests.benchmarks import spark_scale

    spark_scale.write_trial(spark_sessions["classic"], ROWS, str(tmp_path / "trial"))
    frame = pl.scan_parquet(tmp_path / "trial" / "*.parquet")
    for call in spark_scale.CALLS.values():
        assert len(call(frame.uplift).collect()) > 0
