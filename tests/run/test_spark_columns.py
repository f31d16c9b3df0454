"""Columns that only Spark has: stars, sort orders, collations, and times in the session's zone."""

from datetime import UTC, datetime

import polars as pl
import pytest
from matplotlib.figure import Figure

from tests.trials import assert_same, simulate
from uplift_frames import UpliftError


def test_a_star_and_a_sort_order_are_refused(spark_adapter):
    from pyspark.sql import functions as sql

    frame = spark_adapter.frame(
        {"score": [0.5, 0.2], "treatment": [0.0, 1.0], "outcome": [1.0, 0.0]}
    )
    with pytest.raises(UpliftError, match=r"must give one column.*3 columns"):
        frame.uplift.qini(score=sql.col("*"))
    for order in (sql.col("score").desc(), sql.asc_nulls_last("score").alias("best")):
        with pytest.raises(UpliftError, match="not a sort order"):
            frame.uplift.qini(score=order)


@pytest.mark.parametrize("collation", ["UNICODE_CI_AI"])
@pytest.mark.either_client
def test_keys_that_a_collation_holds_equal_are_one(spark_adapter, eager, collation):
    from pyspark.sql import functions as sql

    clean = pl.DataFrame(simulate(600, "cluster", clusters=300)).with_columns(
        region=pl.Series(["north", "south"] * 300), cluster=pl.format("home {}", "cluster")
    )
    keys = pl.col("region", "cluster")
    typed = clean.with_columns(
        pl.when(pl.col("other") > 0.5).then(keys.str.to_uppercase()).otherwise(keys)
    )
    collated = {name: sql.collate(name, collation) for name in ("region", "cluster")}
    study = {"by": "region", "cluster": "cluster"}
    found = spark_adapter.frame(typed).withColumns(collated).uplift.policy(**study)
    found = spark_adapter.table(found).with_columns(pl.col("region").str.to_lowercase())
    assert_same(found.sort("region", maintain_order=True), eager.policy(clean, **study))


@pytest.mark.parametrize(
    ("zone", "shown"),
    [("America/New_York", "2026-01-05 00:00:00-05:00"), ("GMT-05:00", "2026-01-05 05:00:00+00:00")],
)
@pytest.mark.either_client
def test_timestamps_are_titled_in_the_sessions_zone(spark_adapter, zone, shown):
    frame = pl.DataFrame(simulate(300)).with_columns(week=datetime(2026, 1, 5, 5, tzinfo=UTC))
    settings, ax = spark_adapter.session.conf, Figure().add_subplot()
    before = settings.get("spark.sql.session.timeZone")
    settings.set("spark.sql.session.timeZone", zone)
    try:
        spark_adapter.frame(frame).uplift.plot("bins", bins=1, by="week", level=None, ax=[ax])
    finally:
        settings.set("spark.sql.session.timeZone", before)
    assert shown in "".join(ax.get_title(side) for side in ("left", "center"))
