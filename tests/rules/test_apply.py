"""`apply` on every host, SQL in three engines and a loaded copy all select the same people."""

import sqlite3

import duckdb
import polars as pl
import pytest

from tests.rules.cases import MANY, RULES, expected, frame
from uplift_frames import Rule

FRAME = frame()
EVERY = RULES | MANY
EXPECTED = {name: expected(rule, FRAME) for name, rule in EVERY.items()}


def native(host, table):
    return table.to_pandas() if host.name == "pandas" else host.frame(table)


def in_duckdb(rule, table):
    people = table.to_arrow()  # noqa: F841 (DuckDB finds it by name)
    query = f"SELECT {rule.sql()} FROM people ORDER BY id"
    return [value for (value,) in duckdb.connect(config={"threads": 1}).sql(query).fetchall()]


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
    assert constant == {"everybody", "nobody", "no arm", "integers"}


@pytest.mark.parametrize("name", EVERY)
def test_apply_adds_the_answers_and_changes_nothing_else(host, name):
    given = native(host, FRAME)
    result = EVERY[name].apply(given)
    assert type(result) is type(given)
    table = host.table(result)
    assert table["treat"].to_list() == EXPECTED[name]
    assert table.drop("treat").equals(host.table(given))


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
