"""Polars' own dtypes, and what makes a LazyFrame lazy."""

import pickle
from datetime import date
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from tests.trials import assert_same, simulate
from uplift_frames import UpliftError

FRAME = pl.DataFrame(simulate(1_000)).with_columns((pl.col("score") * 100).cast(pl.Int64))
USED = pl.col("score", "treatment", "outcome")


@pytest.mark.parametrize("resolution", [None, 1_000])
@pytest.mark.parametrize(
    "dtype",
    [
        pl.Int8,
        pl.UInt8,
        pl.UInt32,
        pl.UInt64,
        pl.Int128,
        pl.Float32,
        pl.Decimal(9, 0),
        pl.Decimal(9, 3),
    ],
)
def test_numeric_dtypes(dtype, resolution):
    found = FRAME.with_columns(USED.cast(dtype)).uplift.bins(resolution=resolution)
    assert_same(found, FRAME.uplift.bins())


@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical, pl.Enum(["1", "unused", "0"])])
def test_text_dtypes(dtype):
    frame = FRAME.with_columns(pl.col("treatment", "outcome").cast(pl.String).cast(dtype))
    assert_same(frame.uplift.qini(), FRAME.uplift.qini())


def test_small_integers_do_not_overflow_and_float32_does_not_accumulate():
    frame = FRAME.with_columns(outcome=pl.col("outcome") * 127, w=pl.lit(100))
    narrow = frame.cast({"outcome": pl.Int8, "w": pl.UInt8})
    assert_same(narrow.uplift.qini(weight="w"), frame.uplift.qini(weight="w"))
    single = FRAME.with_columns(outcome=(pl.col("cost") + 1e4).cast(pl.Float32))
    assert_same(single.uplift.at_k(1), single.cast({"outcome": pl.Float64}).uplift.at_k(1))


def test_unsigned_scores_keep_their_order_across_the_sign_bit():
    frame = FRAME.with_columns(pl.col("score").cast(pl.UInt64) + pl.lit(2**63 - 50, pl.UInt64))
    assert_same(frame.uplift.qini(), FRAME.uplift.qini())
    assert frame.uplift.curve()["threshold"].is_null().all()


@pytest.mark.parametrize(
    "keys",
    [
        pl.Series(["low", "high", None], dtype=pl.Enum(["low", "high"])),
        pl.Series(["a", "b", None], dtype=pl.Categorical),
        pl.Series([date(2024, 1, 1), date(2024, 2, 1), None]),
        pl.Series([False, True, None]),
        pl.Series([-1.5, 0.1, None], dtype=pl.Float32),
        pl.Series([Decimal("1.10"), Decimal("2.20"), None]),
    ],
)
def test_segment_keys_come_back_in_their_own_dtype_and_order(keys):
    frame = FRAME.with_columns(keys.gather(FRAME["group"]).alias("^k.*$"))
    for table in (frame.uplift.qini(by="^k.*$"), frame.lazy().uplift.qini(by="^k.*$").collect()):
        assert table.to_series().equals(keys, check_dtypes=True)
        np.testing.assert_allclose(table["estimate"], FRAME.uplift.qini(by="group")["estimate"])


def test_nan_and_null_keys_are_one_segment():
    frame = FRAME.with_columns(key=pl.Series([1.0, np.nan, None]).gather(FRAME["group"]))
    assert frame.uplift.qini(by="key")["key"].to_list() == [1.0, None]


@pytest.mark.parametrize("resolution", [None, 1_000])
def test_nothing_runs_before_collect(resolution):
    reads = []

    def read():
        reads.append(1)
        return FRAME

    result = pl.defer(read, schema=FRAME.schema).uplift.qini(resolution=resolution)
    assert "estimate" in result.collect_schema()
    result.explain()
    assert not reads
    assert_same(result.collect(), FRAME.uplift.qini())
    assert resolution or len(reads) == 1


def test_the_plan_reads_only_the_columns_used():
    plan = FRAME.lazy().uplift.qini().explain()
    assert f"3/{FRAME.width} COLUMNS" in plan


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("resolution", [None, 1_000])
def test_later_steps_change_no_number(engine, resolution):
    study = {"by": "group", "score": ["score", "other"], "resolution": resolution}
    lazy, eager = (frame.uplift.bins(**study) for frame in (FRAME.lazy(), FRAME))
    for step in (
        lambda t: t.filter(pl.col("group") == 1, pl.col("n") > 0),
        lambda t: t.select("estimate").head(3),
        lambda t: t.select(pl.len()),
        lambda t: pl.concat([t, t]),
    ):
        assert_same(step(lazy).collect(engine=engine), step(eager))


def test_two_questions_of_one_frame_stay_apart():
    both = [FRAME.lazy().uplift.at_k(share) for share in (0.2, 0.6)]
    assert_same(pl.concat(both).collect(), FRAME.uplift.at_k([0.2, 0.6]))
    assert_same(pl.concat(pl.collect_all(both)), FRAME.uplift.at_k([0.2, 0.6]))


def test_a_fault_of_value_waits_for_collect():
    result = FRAME.with_columns(outcome=np.inf).lazy().uplift.qini()
    with pytest.raises(UpliftError, match=r"^column 'outcome' has 1,000 infinite values[^\n]*$"):
        result.collect()


def test_results_repeat_exactly():
    frame = pl.DataFrame(simulate(50_000, "weight", "cluster", binary=False, clusters=5_000))
    study = {
        "score": ["score", "other"],
        "weight": "weight",
        "cluster": "cluster",
        "adjust": "covariate",
    }
    assert frame.uplift.summary(by="group", **study).equals(
        frame.uplift.summary(by="group", **study)
    )


@pytest.mark.parametrize(
    ("csv", "message"),
    [
        (b"score,treatment,outcome\n", "'score' has no values"),
        (b"score,treatment,outcome\n1,0,0\n#N/A,1,1\n", "1 value such as '#N/A'"),
        (b"score,treatment,outcome\n1,0,0\n  \n2,1,1\n", "1 value such as '  '"),
    ],
)
def test_a_csv_that_reads_as_text_is_told_why(csv, message):
    with pytest.raises(UpliftError, match=message):
        pl.read_csv(csv).uplift.qini()


@pytest.mark.parametrize("resolution", [None, 1_000])
def test_a_lazy_result_survives_pickling_and_runs_twice(resolution):
    study = {"score": ["score", "other"], "by": "group", "resolution": resolution}
    copy = pickle.loads(pickle.dumps(FRAME.lazy().uplift.summary(**study)))
    for _ in range(2):
        assert_same(copy.collect(), FRAME.uplift.summary(**study))
