"""An adapter's own expression stands wherever a column's name does."""

import pickle

import pandas as pd
import polars as pl
import polars.selectors as cs
import pytest

import uplift_frames
from tests.calls import Call, calls
from tests.trials import assert_same, simulate
from uplift_frames import Totals, UpliftError

FORMULAS = {
    "treatment": lambda col: col("treatment") == 1,
    "outcome": lambda col: 1 - col("outcome"),
    "weight": lambda col: col("weight") * 2,
    "propensity": lambda col: col("propensity") * 0.9,
    "cluster": lambda col: col("cluster") % 12,
    "adjust": lambda col: col("covariate") * col("cost"),
    "within": lambda col: col("cost") > 1,
    "by": lambda col: col("group") > 0,
}


def written(adapter, formula):
    if adapter.session is not None:
        from pyspark.sql.functions import col

        return formula(col)
    if adapter.name == "pandas":
        return lambda frame: formula(frame.__getitem__)
    return formula(pl.col)


def both_ways(adapter, eager, call, roles):
    frame = pl.DataFrame(simulate(900, "weight", "propensity", "cluster"))
    helpers = frame.with_columns(**{f"my {role}": FORMULAS[role](pl.col) for role in roles})
    expected = call(eager, helpers, **{role: f"my {role}" for role in roles})
    study = {role: written(adapter, FORMULAS[role]) for role in roles}
    return call(adapter, frame, **study | {"by": {"my by": study["by"]}}), expected


@calls("expressions")
def test_expressions_equal_helper_columns(eager, quiet, call):
    assert_same(*both_ways(eager, eager, call, FORMULAS))


def test_every_adapter_evaluates_its_own(any_adapter, eager):
    roles = ["treatment", "outcome", "weight", "by"]
    assert_same(*both_ways(any_adapter, eager, Call("qini"), roles))


@pytest.mark.skipif(not hasattr(pd, "col"), reason="pd.col came with pandas 3")
def test_pandas_takes_its_column_expressions():
    frame = pd.DataFrame(simulate(), index=[5] * 600)
    found = frame.uplift.qini(score=-pd.col("score"), by=pd.col("group") > 0)
    helpers = frame.assign(score=-frame["score"], by=frame["group"] > 0)
    pd.testing.assert_frame_equal(found, helpers.uplift.qini(by="by"))


def test_a_polars_expression_keeps_its_name_unless_that_is_literal(eager):
    table = eager.qini(
        simulate(), score=[-pl.col("other"), 1 - pl.col("other")], by=pl.col("group") % 2
    )
    assert table.columns[:2] == ["group", "model"]
    assert table["model"].to_list() == ["other", "score"] * 2


def test_two_of_one_name_are_refused(adapter):
    twins = [written(adapter, lambda col, k=k: col("score") * k) for k in (1, 2)]
    with pytest.raises(UpliftError, match=r"twice.* dict"):
        adapter.qini(simulate(), score=twins)


def test_an_expression_sees_the_rows_that_are_left_out(adapter):
    frame = pl.DataFrame(simulate()).with_columns(arm=pl.col("group"))
    options = {"treatment": "arm", "control": 0, "treated": 1, "k": 1}
    centred = written(adapter, lambda col: col("covariate") - col("covariate").mean())
    helper = frame.with_columns(outcome=pl.col("covariate") - pl.col("covariate").mean())
    assert_same(adapter.at_k(frame, outcome=centred, **options), adapter.at_k(helper, **options))


def test_a_scalar_is_broadcast(adapter):
    one = (lambda _: 1) if adapter.name == "pandas" else pl.lit(1)
    data = simulate()
    assert_same(adapter.qini(data, outcome=Totals(count=one, each="outcome")), adapter.qini(data))


@pytest.mark.parametrize(
    "formula",
    [lambda col: col("nothing") + 1, lambda col: col("score").head(7)],
    ids=["absent", "short"],
)
@pytest.mark.parametrize("resolution", [None, 100])
def test_an_expression_that_fails_is_named(adapter, formula, resolution):
    with pytest.raises(UpliftError, match="expression for column 'mine'"):
        adapter.qini(simulate(), score={"mine": written(adapter, formula)}, resolution=resolution)


@pytest.mark.parametrize(
    "wrong", [pl.col("score", "other"), cs.string(), pl.col("cost").log().cast(pl.UInt8) // "a"]
)
def test_a_polars_expression_must_give_one_column(eager, wrong):
    with pytest.raises(UpliftError, match=r"\(weight\)|'weight'"):
        eager.qini(simulate(), weight=wrong)


def test_spark_refuses_what_changes_the_rows_or_fails_on_them(spark_adapter):
    from pyspark.sql import functions as sql

    failing = sql.raise_error("no").cast("double")
    for wrong in (sql.explode(sql.array("score", "other")), sql.col("nothing"), failing):
        with pytest.raises(UpliftError, match="expression for column 'score'"):
            spark_adapter.qini(simulate(), score=wrong)


def test_another_librarys_expression_is_refused(adapter):
    foreign = pl.col("score") if adapter.name == "pandas" else (lambda frame: frame["score"])
    with pytest.raises(UpliftError, match="On this frame score= takes"):
        adapter.qini(simulate(), score=foreign)


@pytest.mark.parametrize("score", [-pl.col("other"), pl.sum_horizontal(cs.starts_with("oth"))])
def test_a_lazy_frame_stays_lazy_and_reads_only_the_columns_used(tmp_path, score):
    frame = pl.DataFrame(simulate())
    frame.write_parquet(tmp_path / "trial.parquet")
    plan = uplift_frames.qini(pl.scan_parquet(tmp_path / "trial.parquet"), score=score)
    assert f"PROJECT 3/{frame.width} COLUMNS" in plan.explain()
    assert_same(pickle.loads(pickle.dumps(plan)).collect(), uplift_frames.qini(frame, score=score))


def test_an_empty_row_stays_empty_beside_a_constant(eager):
    frame = pl.DataFrame(simulate())
    padded = pl.concat([frame, frame.clear(2)])
    assert_same(eager.qini(padded, weight=pl.lit(1)), eager.qini(frame))
