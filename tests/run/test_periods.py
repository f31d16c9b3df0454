"""The periods of `monitor`: their order, and their dtype in the result, on every adapter."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.methods.test_monitor import MONEY, weekly
from tests.trials import assert_same
from uplift_frames import Rule, UpliftError, UpliftWarning

LOG = weekly([0.3, 0.3, 0.0], 1500).sample(fraction=1, shuffle=True, seed=0)
"""Both alarms go off in the last of its three weeks."""
PLACE = LOG["week"].to_numpy() - 1
KEYS = ["period", "loss_since", "drop_since"]
DAYS = [date(2025, 12, 29), date(2026, 1, 5), date(2026, 1, 12)]
MONTHS = ["Nov", "Dec", "Jan"]


@pytest.fixture(scope="module")
def numbers():
    return LOG.uplift.monitor(time="week", **MONEY).drop(KEYS)


def with_periods(periods):
    return LOG.with_columns(week=pl.Series(periods).gather(PLACE))


def in_pandas(periods):
    columns = {name: LOG[name].to_numpy() for name in ("treatment", "outcome")}
    return pd.DataFrame(columns | {"week": periods.take(PLACE).reset_index(drop=True)})


@pytest.mark.parametrize(
    "periods",
    [
        pl.Series([9, 10, 200], dtype=pl.UInt8),
        pl.Series([-1.5, 0.1, 7], dtype=pl.Float32),
        pl.Series([Decimal("9.5"), Decimal("10.0"), Decimal("10.5")]),
        pl.Series(DAYS),
        pl.Series(DAYS).cast(pl.Datetime("ms")).dt.replace_time_zone("Asia/Tokyo"),
        pl.Series([time(9), time(10), time(23)]),
        pl.Series([timedelta(days) for days in (9, 10, 11)]),
        pl.Series(MONTHS, dtype=pl.Enum(MONTHS)),
        pl.Series(["2025-W52", "2026-W01", "2026-W11"], dtype=pl.Categorical),
        pl.Series(["2025-12", "2026-01", " 2026-02"]),
        pl.Series(["2026-03-09T09:00", "2026-03-09 10:00", "2026-03-10T08:00"]),
    ],
    ids=lambda periods: str(periods.dtype),
)
def test_polars_keeps_the_order_and_dtype_of_periods(periods, numbers):
    result = with_periods(periods).lazy().uplift.monitor(time="week", **MONEY)
    assert [result.collect_schema()[name] for name in KEYS] == [periods.dtype] * 3
    found = result.collect()
    assert found["period"].to_list() == periods.to_list()
    assert (
        found["loss_since"].to_list() == found["drop_since"].to_list() == [None, None, periods[2]]
    )
    assert_same(found.drop(KEYS), numbers)


@pytest.mark.parametrize(
    ("periods", "with_nulls"),
    [
        (pd.Series([9, 10, 200], dtype="uint8"), "UInt8"),
        (pd.Series([2**60, 2**60 + 1, 2**60 + 2]), "Int64"),
        (pd.Series([9, 10, 200], dtype="Int32"), None),
        (pd.Series([-1.5, 0.25, 7], dtype="float32"), None),
        (pd.Series(DAYS), None),
        (pd.Series(pd.to_datetime(DAYS)), None),
        (pd.Series(pd.to_datetime(DAYS).tz_localize("Asia/Tokyo")), None),
        (pd.Series(pd.period_range("2025-12-01", periods=3, freq="W")), None),
        (pd.Series(pd.to_timedelta([9, 10, 11], unit="D")), None),
        (
            pd.Series(pd.IntervalIndex.from_breaks([8, 9, 10, 11], "left")),
            "interval[float64, left]",
        ),
        (pd.Series(pd.IntervalIndex.from_breaks([8.5, 9, 10, 11])), None),
        (pd.Series(pd.interval_range(pd.Timestamp("2026-01-05"), periods=3)), None),
        (pd.Series(pd.cut([9, 10, 11], [8, 9, 10, 11])), None),
        (pd.Series(MONTHS, dtype=pd.CategoricalDtype(MONTHS, ordered=True)), None),
        (pd.Series([9, 10, 11], dtype=pd.CategoricalDtype([11, 9, 10])), None),
        (pd.Series(["2025-12", "2026-01", " 2026-02"]), None),
        (pd.Series(["2025-12", "2026-01", "2026-02"], dtype="string"), None),
        (pd.Series(["2025-12", "2026-01", "2026-02"], dtype="category"), None),
    ],
    ids=lambda each: str(getattr(each, "dtype", "")),
)
def test_pandas_keeps_the_order_and_dtype_of_periods(periods, with_nulls, numbers):
    found = in_pandas(periods).uplift.monitor(time="week", **MONEY)
    assert found[KEYS].dtypes.to_list() == [periods.dtype, *[with_nulls or periods.dtype] * 2]
    assert found["period"].to_list() == periods.to_list()
    assert found["loss_since"].isna().to_list() == [True, True, False]
    assert found["loss_since"][2] == found["drop_since"][2] == periods[2]
    assert found["running_low"].to_numpy() == pytest.approx(numbers["running_low"])


@pytest.mark.in_turn("adapter")
@pytest.mark.parametrize(
    ("periods", "message"),
    [
        (MONTHS, "text such as 'Dec', 'Jan', 'Nov', whose order in time is unknown"),
        (["9", "10", "11"], "order in time is unknown"),
        (["01/02/2026", "02/02/2026", "03/02/2026"], "'01/02/2026', .* begins with the year"),
        (["2026Q3", "2026Q4", "2026Q5"], "such as '2026Q5', whose"),
        (["2026Q1", "2026H2", "2027Q1"], "mixes ways of writing a period"),
        (["2026-12-01", "2026-13-01", "2026-01-02"], "such as '2026-13-01', whose"),
        (["2026-03", "2026-W11", "2026-04"], "mixes ways of writing a period"),
    ],
)
def test_text_whose_order_is_unknown_is_refused(adapter, periods, message):
    with pytest.raises(UpliftError, match=message):
        adapter.monitor(with_periods(periods), time="week")


@pytest.mark.in_turn("adapter")
@pytest.mark.parametrize(
    "periods",
    [
        ["2026/01/09", "2026/01/10", "2026/02/01"],
        ["2026/9/9", "2026/9/10", "2026/10/1"],
        ["2026.9.30", "2026-10-2", "20261010"],
        ["2026/1/9 9:00", "2026-01-09T10:00", "2026/1/10 8:00"],
        ["2025Q4", "2026-q1", "2026 Q2"],
        ["2025H2", "2026-H1", "2026H2"],
        ["2026-W9", "2026W10", "2026 w11"],
        ["2026M9", "2026/10", "2026-11"],
    ],
    ids=str,
)
def test_text_that_begins_with_the_year_has_one_order(adapter, periods, numbers):
    found = adapter.monitor(with_periods(periods), time="week", **MONEY)
    assert found["period"].to_list() == periods
    assert_same(found.drop(KEYS), numbers)


def test_bytes_have_no_order_in_time(adapter):
    with pytest.raises(UpliftError, match="order in time is unknown"):
        adapter.monitor(with_periods([b"9", b"10", b"11"]), time="week")


def test_categories_of_text_need_an_order():
    logs = in_pandas(pd.Series(MONTHS, dtype="category")), with_periods(MONTHS)
    for log in (logs[0], logs[1].cast({"week": pl.Categorical})):
        with pytest.raises(UpliftError, match="order in time is unknown"):
            log.uplift.monitor(time="week")


def test_spaces_and_letter_case_make_no_other_period(adapter, numbers):
    typed = np.array(
        [["2026-W09", " 2026 W9 "], ["2026-W10", "2026-w10"], ["2026-W11 ", "2026-W11"]]
    )
    log = LOG.with_columns(week=typed[PLACE, LOG["person"].to_numpy() % 2])
    found = adapter.monitor(log, time="week", horizon=52, **MONEY)
    assert found["period"].to_list() == ["2026-W09", "2026-W10", "2026-W11"]
    assert_same(found.drop(KEYS), numbers)


@pytest.mark.in_turn("adapter")
@pytest.mark.parametrize(
    ("periods", "nothing"),
    [(DAYS, None), ([1.0, 2.0, 3.0], np.nan), (["2026-01", "2026-02", "2026-03"], " ")],
)
def test_a_null_time_is_a_missing_value(adapter, periods, nothing, numbers):
    log = with_periods(periods)
    log = pl.concat([log, log.head(5).with_columns(week=pl.lit(nothing, log["week"].dtype))])
    with pytest.raises(UpliftError, match=r"5 missing values in column 'week' \(time\)"):
        adapter.monitor(log, time="week")
    assert_same(adapter.monitor(log, time="week", missing="drop", **MONEY).drop(KEYS), numbers)


@pytest.mark.in_turn("any_adapter")
@pytest.mark.parametrize("by", [None, "half"])
def test_times_that_one_arm_lacks_more_often_warn(any_adapter, eager, by):
    lost = pl.col("treatment") & (pl.col("person") % 3 == 0)
    log = LOG.with_columns(week=pl.when(~lost).then("week"), half=pl.col("person") % 2)
    options = {"time": "week", "missing": "drop", "by": by, **MONEY}
    with pytest.warns(UpliftWarning, match=r"leaves out.* 3\d\.\d% of the treated and 0\.0%"):
        found, null = (any_adapter.monitor(log, biased=b, **options) for b in ("keep", "null"))
    assert null["estimate"].is_null().all()
    expected = eager.monitor(log.drop_nulls("week"), time="week", by=by, **MONEY)
    assert_same(found.drop(KEYS), expected.drop(KEYS))


def test_segments_with_their_own_holdouts_may_lack_times_unequally(eager):
    rare = LOG.filter(pl.col("treatment") | (pl.col("person") % 9 == 0))
    rare = rare.with_columns(week=pl.when(pl.col("person") % 2 == 0).then("week"), market=1)
    log = pl.concat([LOG.with_columns(market=0), rare])
    found = eager.monitor(log, time="week", missing="drop", by="market")
    assert_same(found, eager.monitor(log.drop_nulls("week"), time="week", by="market"))


def test_an_expression_gives_the_periods(numbers):
    hours = pl.duration(weeks=pl.col("week"), hours=pl.col("person") % 100)
    log = LOG.with_columns(sent=datetime(2026, 1, 5) + hours)
    found = log.lazy().uplift.monitor(time=pl.col("sent").dt.truncate("1w"), **MONEY).collect()
    assert found["loss_since"][-1] == datetime(2026, 1, 26)
    assert_same(found.drop(KEYS), numbers)


@pytest.mark.either_client
def test_spark_agrees_and_keeps_the_dtype(spark_adapter, monkeypatch):
    # The driver has no room for a cell for each score, as with a large log.
    monkeypatch.setattr("uplift_frames._backends.spark.MOST_COLLECTED", 3_000)
    monkeypatch.setattr("uplift_frames._backends.spark.SparkBackend.entry_limit", 1_500)
    options = {"rule": Rule("score", threshold=0.1), "by": "side"}
    log = with_periods(DAYS).with_columns(side=pl.col("person") % 2)
    expected = log.uplift.monitor(time="week", **options, **MONEY)
    assert expected["drop_since"].count()
    assert_same(spark_adapter.monitor(log, time="week", **options, **MONEY), expected)
