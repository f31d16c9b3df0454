"""`apply` on every adapter, SQL in three engines and a loaded copy all select the same people."""

import math
import sqlite3
import sys
import unicodedata
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
import sqlglot

from tests.rules.cases import (
    ALL,
    MANY,
    NONE,
    ODD,
    REGIONS,
    RULES,
    at,
    expected,
    frame,
    segmented,
    top,
)
from uplift_frames import Rule, UpliftError, UpliftWarning
from uplift_frames.datasets import make_campaign

FRAME = frame()
EVERY = RULES | MANY
EXPECTED = {name: expected(rule, FRAME) for name, rule in EVERY.items()}
ON_SPARK = [["text keys", "integers", "arms at cost"], ["share by", "two keys"]]
ON_SPARK += [["share within zeros", "flags as numbers", "float32 keys", "lowest by profit"]]
ON_REQUEST = pytest.mark.skipif("not config.getoption('--every-case')", reason="needs --every-case")
ON_SPARK += [pytest.param(list(EVERY), marks=ON_REQUEST, id="every rule")]


def native(adapter, table):
    return table.to_pandas() if adapter.name == "pandas" else adapter.frame(table)


def in_duckdb(rule, table):
    people = table.to_arrow()  # noqa: F841 (DuckDB finds it by name)
    query = f"SELECT {rule.sql()} FROM people ORDER BY id"
    with duckdb.connect(config={"threads": 1}) as connection:
        return [value for (value,) in connection.execute(query).fetchall()]


def in_sqlite(rule, table):
    table = table.with_columns(pl.col(pl.Date, pl.Datetime("us", "UTC")).cast(pl.String))
    names = ", ".join('"' + name.replace('"', '""') + '"' for name in table.columns)
    database = sqlite3.connect(":memory:")
    try:
        database.execute(f"CREATE TABLE people ({names})")
        database.executemany(
            f"INSERT INTO people VALUES ({','.join('?' * table.width)})", table.rows()
        )
        query = f"SELECT {rule.sql('sqlite')} FROM people ORDER BY id"
        return [value for (value,) in database.execute(query)]
    finally:
        database.close()


def test_the_cases_give_every_kind_of_answer():
    constant = {name for name, answers in EXPECTED.items() if len(set(answers)) < 3}
    assert constant == {"everybody", "nobody", "no arm", "one arm", "integers"}


@pytest.mark.parametrize("name", EVERY)
def test_apply_adds_the_answers_and_changes_nothing_else(adapter, name):
    given = native(adapter, FRAME)
    result = EVERY[name].apply(given)
    assert type(result) is type(given)
    table = adapter.table(result)
    assert table["treat"].to_list() == EXPECTED[name]
    assert table.drop("treat").equals(adapter.table(given))


@pytest.mark.any_version
@pytest.mark.parametrize("run", [in_duckdb, in_sqlite])
@pytest.mark.parametrize("name", EVERY)
def test_sql_gives_the_same_answers(run, name):
    assert run(EVERY[name], FRAME) == EXPECTED[name]


@pytest.mark.parametrize("name", EVERY)
def test_a_loaded_copy_gives_the_same_answers(name, tmp_path):
    EVERY[name].save(tmp_path / "rule.json")
    loaded = Rule.load(tmp_path / "rule.json")
    assert loaded == EVERY[name]
    assert loaded.apply(FRAME)["treat"].to_list() == EXPECTED[name]


@pytest.mark.either_client
@pytest.mark.parametrize("names", ON_SPARK, ids=", ".join)
def test_spark_gives_the_same_answers_by_apply_and_by_sql(spark_adapter, names):
    people = spark_adapter.frame(FRAME.cast({"kind": pl.String}))
    result = people.selectExpr("*", *(f"{EVERY[n].sql('spark')} AS `sql {n}`" for n in names))
    for name in names:
        result = EVERY[name].apply(result, name)
    table = spark_adapter.table(result.filter(people["id"] >= 0)).sort("id")
    assert table.columns == [*FRAME.columns, *(f"sql {name}" for name in names), *names]
    for name in names:
        assert table[name].to_list() == table[f"sql {name}"].to_list() == EXPECTED[name], name


@pytest.mark.any_version
@pytest.mark.parametrize("dialect", ["bigquery", "snowflake", "postgres", "spark"])
def test_names_and_keys_stay_text_in_every_dialect(dialect):
    tree = sqlglot.parse_one(RULES["text keys"].sql(dialect), dialect=dialect)
    names = {".".join(p.name for p in each.parts) for each in tree.find_all(sqlglot.exp.Column)}
    assert names == {"region", "score", "narrow", ODD}
    assert set(REGIONS[:-1]) <= {each.this for each in tree.find_all(sqlglot.exp.Literal)}


@pytest.mark.either_client
def test_a_collation_on_spark_neither_repeats_rows_nor_merges_keys(spark_adapter):
    rule = segmented(["town"], {"north": ALL, "North": NONE})
    people = spark_adapter.frame(
        pl.DataFrame({"id": [0, 1, 2], "town": ["north", "North", "NORTH"]})
    )
    people = people.selectExpr("id", "town COLLATE UTF8_LCASE AS town")
    result = rule.apply(people.selectExpr("*", f"{rule.sql('spark')} AS sql"))
    table = spark_adapter.table(result.drop("town")).sort("id")
    assert table["treat"].to_list() == table["sql"].to_list() == [True, False, None]


def test_a_key_from_float32_matches_in_float64_unless_two_keys_would_meet():
    narrow, table = float(np.float32(0.1)), pl.DataFrame({"id": [0, 1], "k": [0.1, 0.1000001]})
    for keys, answers in (({narrow: ALL}, [True, None]), ({narrow: ALL, 0.1: NONE}, [False, None])):
        rule = segmented(["k"], keys)
        assert rule.apply(table)["treat"].to_list() == in_duckdb(rule, table) == answers


def test_bigquery_compares_a_date_key_with_any_type_of_time():
    text = segmented(["day"], {date(2026, 3, 9): ALL}).sql("bigquery")
    assert "CAST(`day` AS DATETIME) = CAST('2026-03-09 00:00:00' AS DATETIME)" in text


def test_nan_and_null_in_an_arrow_key_are_one_segment():
    import pyarrow as pa

    table = make_campaign(3_000, frame="pandas")
    keys = pa.array([0.5, math.nan, None] * 1_000, from_pandas=False)
    table["k"] = pd.arrays.ArrowExtensionArray(keys)
    rule = table.uplift.choose(by="k", value=40, cost=0.01)
    assert [row["k"] for row in rule.segments] == [0.5, None]
    assert rule.apply(table)["treat"].notna().all()


def test_sql_names_its_limits(monkeypatch):
    with pytest.raises(UpliftError, match="Did you mean 'postgres'"):
        RULES["share"].sql("postgresql")
    with pytest.raises(UpliftError, match="no common way to write durations"):
        segmented(["k"], {timedelta(1): ALL}).sql()
    with pytest.raises(UpliftError, match="no common way to write periods"):
        segmented(["k"], {pd.Period("2026-03"): ALL}).sql()
    with pytest.raises(UpliftError, match="takes for a variable"):
        segmented(["k"], {"${a}": ALL}).sql("spark")
    with pytest.raises(sqlite3.OperationalError, match="no such column: absent"):
        in_sqlite(Rule("absent", threshold=-1), FRAME)
    monkeypatch.delitem(sys.modules, "uplift_frames._rules.sql")
    monkeypatch.setitem(sys.modules, "sqlglot", None)
    with pytest.raises(ImportError, match=r"pip install 'uplift-frames\[sql\]'"):
        RULES["share"].sql()


@pytest.mark.any_version
def test_sql_reads_a_threshold_that_is_a_row_s_own_score_exactly():
    """SQLite 3.40 reads the shortest digits of these as a neighbouring float."""
    for score in (0.000797772843841588, 0.0004520953806552444):
        table = pl.DataFrame({"id": [0, 1], "score": [score, math.nextafter(score, -math.inf)]})
        rule = Rule("score", threshold=score)
        assert in_sqlite(rule, table) == in_duckdb(rule, table) == [True, False]


@pytest.mark.any_version
def test_a_mid_rank_exactly_at_the_cut_is_left_out():
    for size in range(1, 120, 2):
        table = pl.DataFrame({"score": np.arange(size)})
        assert Rule("score", share=0.5).apply(table)["treat"].sum() == size // 2


def test_a_lazy_frame_is_not_read_and_later_steps_change_no_answer():
    def unread(_):
        pytest.fail("The frame was read.")

    rule = RULES["share by"]
    rule.apply(FRAME.lazy().map_batches(unread))
    plan = rule.apply(FRAME.lazy()).filter(pl.col("id") >= 200).head(50).select("treat")
    for engine in ("streaming", "in-memory"):
        assert plan.collect(engine=engine)["treat"].to_list() == EXPECTED["share by"][200:250]


@pytest.mark.filterwarnings("ignore:.*only in letter case")
def test_spaces_and_the_storage_of_accents_do_not_matter(adapter):
    keys = ["Zürich", unicodedata.normalize("NFD", " Zürich\t"), "zürich", "Zürich\u00a0"]
    table = native(adapter, pl.DataFrame({"town": keys, "score": [4, 3, 2, 1]}))
    by, within = segmented(["town"], {keys[1]: ALL}), segmented([], {(): top(0.3)}, ["town"])
    assert adapter.table(by.apply(table))["treat"].to_list() == [True, True, None, True]
    assert adapter.table(within.apply(table))["treat"].to_list() == [True, False, False, False]


@pytest.mark.parametrize(
    ("key", "column"),
    [
        (date(2026, 3, 9), pd.Series([date(2026, 3, 9), date(2026, 3, 10), None])),
        (datetime(2026, 3, 9), pd.to_datetime(["2026-03-09", "2026-03-10", None]).as_unit("ns")),
        (pd.Period("2026-03"), pd.PeriodIndex(["2026-03", "2026-04", None], freq="M")),
        (pd.Interval(0, 10), pd.cut([5, 15, 99], [0, 10, 20])),
        (3.0, pd.array([3, 4, None], dtype="Int8")),
        (3, pd.Categorical([3, 4, None])),
        (Decimal("1.5"), pd.Series([Decimal("1.50"), Decimal(2), None])),
        (time(9), pd.Series([time(9), time(10), None])),
        (timedelta(1), pd.to_timedelta([1, 2, None], unit="D")),
        (b"a", pd.Series([b"a", b"b", None])),
    ],
    ids=lambda value: type(value).__name__,
)
def test_keys_match_in_the_types_of_pandas(key, column):
    rule, table = segmented(["k"], {key: ALL, None: NONE}), pd.DataFrame({"k": column})
    assert rule.apply(table)["treat"].tolist() == [True, pd.NA, False]
    assert rule.apply(table[2:])["treat"].tolist() == [False]


def test_pandas_keeps_its_index_and_its_own_frame():
    table = pd.DataFrame({0: [0.5, None, 0.1]}, index=["b", "b", "a"])
    result = Rule(0, threshold=0.2).apply(table, name="send")
    assert (list(table), list(result.index)) == ([0], ["b", "b", "a"])
    assert (result["send"].dtype, result["send"].tolist()) == ("boolean", [True, pd.NA, False])
    result.loc["a", "send"] = True


@pytest.mark.parametrize("name", ["everybody", "text keys", "share within", "arms"])
def test_a_frame_with_no_rows_gets_an_empty_column(adapter, name):
    result = adapter.table(RULES[name].apply(native(adapter, FRAME.clear())))
    assert (result.columns, len(result)) == ([*FRAME.columns, "treat"], 0)


@pytest.mark.parametrize(
    ("rule", "name", "message"),
    [
        (Rule("Score", share=0.1), "treat", "no column 'Score' for the rule.*Did you mean 'score'"),
        (segmented(["city"], {"a": ALL}), "treat", "no column 'city' for the rule to read"),
        (Rule("region", share=0.1), "treat", "'region', which the rule reads, holds text"),
        (segmented(["region"], {3: at(0.1)}), "treat", "keys for column 'region' are numbers"),
        (segmented(["store"], {"3": ALL}), "treat", "keys for column 'store' are text"),
        (RULES["share"], "id", "already has a column 'id'"),
    ],
    ids=range(6),
)
def test_a_frame_that_does_not_fit_is_refused_at_the_call(adapter, rule, name, message):
    with pytest.raises(UpliftError, match=message):
        rule.apply(native(adapter, FRAME), name)


@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
def test_a_key_in_another_letter_case_gets_no_answer_and_a_warning(library):
    rule = make_campaign().uplift.choose(value=40, cost=1.5, by="segment")
    keys = ["loyal", " loyal", "Loyal", "NEW", "NEW", "unknown", None]
    customers = library.DataFrame({"segment": keys, "score": [0.1] * 7})
    with pytest.warns(UpliftWarning, match="3 rows .* 'segment' .* case: 'Loyal', 'NEW'\\."):
        treat = rule.apply(customers)["treat"].to_list()
    assert [pd.isna(each) for each in treat] == [False] * 2 + [True] * 5
