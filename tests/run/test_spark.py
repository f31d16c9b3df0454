"""What is particular to Spark. The shared cases reach it through the `any_adapter` fixture."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from tests.calls import BOTH, EVERY_DESIGN, calls
from tests.trials import WOMENS_EMAIL, assert_same, hillstrom, simulate
from uplift_frames import UpliftError


@pytest.fixture
def stored(spark_adapter, tmp_path_factory):
    """A frame read from Parquet. One made in memory is part of every plan, which is slow."""

    def read(data):
        path = tmp_path_factory.mktemp("spark") / "trial.parquet"
        pl.DataFrame(data).write_parquet(path)
        return spark_adapter.session.read.parquet(str(path))

    return read


@pytest.fixture
def usual_settings(spark_adapter):
    """Code generation, adaptive plans and several partitions, which the other tests do without."""
    usual = {
        "spark.sql.adaptive.enabled": "true",
        "spark.sql.codegen.factoryMode": "FALLBACK",
        "spark.sql.codegen.wholeStage": "true",
        "spark.sql.constraintPropagation.enabled": "true",
        "spark.sql.shuffle.partitions": "3",
    }
    settings = spark_adapter.session.conf
    before = {name: settings.get(name) for name in usual}
    for name, value in usual.items():
        settings.set(name, value)
    yield
    for name, value in before.items():
        settings.set(name, value)


ON_A_PLAIN_TRIAL = ("qini", "autoc", "summary", "check", "profit", "policy", "plan", "profile")
ON_A_PLAIN_TRIAL += ("across", "monitor", "auuc", "cutoff", "choose", "calibration")
"""A design takes several more passes, and other tests make them for these methods' estimates."""
ADJUSTED = "bins"
"""Adjustment comes before any method and slows every plan, so this one stands for all."""


@calls("spark")
@pytest.mark.either_client
def test_every_method_agrees_with_polars_by_segment(spark_adapter, eager, call):
    if call.method in ON_A_PLAIN_TRIAL:
        data, tolerances = simulate(900), ()
    else:
        data, tolerances = simulate(2_400, *EVERY_DESIGN, binary=False, clusters=900), (1e-6, 1e-8)
    study = {"by": "group", "adjust": "covariate" if call.method == ADJUSTED else None}
    found, expected = (call.designed(adapter, data, **study) for adapter in (spark_adapter, eager))
    assert_same(found, expected, *tolerances)


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("curve", {"kind": "qini", "points": 5, "band": "simultaneous"}),
        ("compare", BOTH),
        ("curve", {"points": 3, "cluster": "cluster"}),
    ],
)
@pytest.mark.either_client
def test_cells_are_the_same_as_on_polars(spark_adapter, eager, method, options):
    data = simulate(3_000, "cluster")
    data["score"] = np.sinh(40 * (data["score"] - 0.5))
    options = options | {"resolution": 32}
    assert_same(
        spark_adapter.run(method, data, **options), eager.run(method, data, **options), 1e-6, 1e-8
    )


@pytest.mark.usefixtures("usual_settings")
@pytest.mark.parametrize("partitions", [1, 7])
@pytest.mark.either_client
def test_hillstrom_agrees_with_polars_however_it_is_partitioned(spark_adapter, stored, partitions):
    study = WOMENS_EMAIL | {"score": ["linear", "womens"]}
    frame = stored(hillstrom()).repartition(partitions)
    for method in ("summary", "autoc") if partitions > 1 else ("qini",):
        found = spark_adapter.table(getattr(frame.uplift, method)(**study))
        assert_same(found, getattr(hillstrom().uplift, method)(**study), 1e-7, 1e-9)


@pytest.mark.usefixtures("usual_settings")
def test_order_keys_are_the_bits_of_the_score(spark_adapter):
    from uplift_frames._backends.spark import SparkBackend

    powers = 2.0 ** np.arange(-1074, 1024)
    sizes = np.concatenate(
        [
            powers,
            np.nextafter(powers, 0),
            np.nextafter(powers, np.inf),
            [np.inf, np.finfo(float).max],
        ]
    )
    rows = SparkBackend(
        spark_adapter.frame({"score": np.concatenate([sizes, -sizes])}), {"score": "real"}
    )
    found = rows.with_columns({"key": rows.order_key("score")}).collect()
    score = found["score"].to_numpy()
    np.testing.assert_array_equal(
        found["key"], -1 - np.sign(score).astype(int) * np.abs(score).view(np.int64)
    )


def test_keys_and_numbers_in_sparks_own_types(spark_adapter, eager):
    frame = pl.DataFrame(simulate(300)).with_columns(
        pl.col("score").round(3).cast(pl.Decimal(9, 3)),
        pl.col("treatment", "outcome").cast(pl.Int8),
        day=pl.Series([date(2024, 1, 1), None] * 150),
        price=pl.lit(Decimal("1.50")),
        code=pl.lit(7, pl.Int16),
    )
    by = ["day", "price", "code"]
    assert_same(spark_adapter.at_k(frame, 0.5, by=by), eager.at_k(frame, 0.5, by=by))


@pytest.mark.either_client
def test_passes_do_not_grow_with_segments_and_bring_no_rows(stored, monkeypatch):
    from uplift_frames._backends.spark import SparkBackend

    sizes, collect = [], SparkBackend.collect

    def counting(rows, most=None):
        table = collect(rows, most)
        sizes.append(len(table))
        return table

    monkeypatch.setattr(SparkBackend, "collect", counting)
    data, passes = simulate(12_000, "cluster", ties=True, clusters=6_000), []
    for segments in (2, 20):
        sizes.clear()
        frame = stored(data | {"group": data["cluster"] % segments})
        frame.uplift.at_k(0.5, by="group", cluster="cluster")
        passes.append(len(sizes))
        assert max(sizes) <= 7 * segments
    assert passes[0] == passes[1]


def test_nothing_stays_cached(spark_adapter, spark_sessions):
    spark_adapter.compare(simulate(300), **BOTH)
    assert spark_sessions["classic"].sparkContext._jsc.getPersistentRDDs().isEmpty()


@pytest.mark.either_client
def test_a_tally_past_the_limit_is_refused(spark_adapter, monkeypatch):
    monkeypatch.setattr("uplift_frames._backends.spark.MOST_COLLECTED", 100)
    with pytest.raises(UpliftError, match=r"more than 100 rows of sums.*lower resolution="):
        spark_adapter.qini(simulate(300))


@pytest.mark.either_client
def test_plot(spark_adapter, eager):
    from matplotlib.figure import Figure

    data, ax = simulate(300), Figure().add_subplot()
    spark_adapter.frame(data).uplift(score="other").plot("qini", points=5, ax=ax)
    expected = eager.curve(data, "qini", points=5, score="other")["estimate"]
    np.testing.assert_allclose(ax.lines[0].get_ydata(), expected)


def test_spaces_case_and_zoneless_times_are_as_on_polars(spark_adapter, eager):
    spaces = ["", "\u3000", "\u202f", "\u2003", "\u0085"]
    data = simulate(1_200, "cluster", clusters=600)
    data["cluster"] = [f"home {n}{spaces[row % 5]}" for row, n in enumerate(data["cluster"])]
    # The second of these does not exist in the session's time zone.
    times = pl.Series([datetime(2024, 1, 1), datetime(2024, 3, 10, 2, 30)] * 600)
    frame = pl.DataFrame(data).with_columns(Model=times)
    study, settings = {"by": "Model", "cluster": "cluster"}, spark_adapter.session.conf
    zone = settings.get("spark.sql.session.timeZone")
    settings.set("spark.sql.session.timeZone", "America/New_York")
    try:
        assert_same(spark_adapter.at_k(frame, 1, **study), eager.at_k(frame, 1, **study))
    finally:
        settings.set("spark.sql.session.timeZone", zone)


def test_the_accessor_is_not_taken_for_a_column_named_uplift(spark_adapter):
    frame = spark_adapter.frame({"uplift": [0.0]})
    with pytest.raises(TypeError, match=r'df\["uplift"\]'):
        frame.filter(frame.uplift == 0)
