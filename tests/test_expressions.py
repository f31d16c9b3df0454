"""`pl.col("score").uplift` agrees with the frame's methods, wherever it is used."""

import numpy as np
import polars as pl
import pytest

from tests.trials import simulate
from uplift_frames import UpliftError, UpliftWarning

FRAME = pl.DataFrame(simulate(1_500, "weight", "propensity"))
SCORE = pl.col("score").uplift


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("at_k", {"k": 0.2}),
        ("at_k", {"n": 50, "strategy": "by_group", "outcome": "cost"}),
        ("qini", {"ratio": "global", "normalize": "perfect"}),
        ("auuc", {"weight": "weight", "propensity": "propensity", "adjust": ["covariate", "cost"]}),
    ],
)
def test_every_context(method, options, lazy):
    def values(query):
        table = query(FRAME.lazy()).collect() if lazy else query(FRAME)
        assert table.schema["score"] == pl.Float64
        return table["score"].to_numpy()

    expression, on_frame = getattr(SCORE, method)(**options), getattr(FRAME.uplift, method)
    whole, grouped = (on_frame(by=by, **options)["estimate"].to_numpy() for by in (None, "group"))
    np.testing.assert_allclose(values(lambda f: f.select(expression)), whole)
    np.testing.assert_allclose(values(lambda f: f.with_columns(expression)), whole.repeat(1_500))
    np.testing.assert_allclose(
        values(lambda f: f.group_by("group").agg(expression).sort("group")), grouped
    )
    np.testing.assert_allclose(
        values(lambda f: f.select(expression.over("group"))), grouped[FRAME["group"]]
    )
    windows = values(
        lambda f: f.sort("group").group_by_dynamic("group", every="1i").agg(expression)
    )
    np.testing.assert_allclose(windows, grouped)


def test_columns_may_be_expressions_or_look_like_patterns():
    frame = FRAME.with_columns(FRAME["treatment"].alias("^a.*$"))
    found = frame.select(
        (pl.col("score") * 2).uplift.qini(treatment="^a.*$", outcome=pl.col("outcome") > 0)
    )
    assert found.item() == pytest.approx(FRAME.uplift.qini()["estimate"].item())


def test_a_group_with_one_arm_is_null_with_one_warning():
    frame = FRAME.with_columns(
        treatment=pl.when(pl.col("group") == 0).then("treatment").otherwise(1)
    )
    with pytest.warns(UpliftWarning, match="no control") as caught:
        table = frame.group_by("group").agg(SCORE.qini()).sort("group")
    assert len(caught) == 1
    assert table["score"].is_null().to_list() == [False, True, True]


def test_errors_are_the_frames_errors():
    with pytest.raises(UpliftError, match=r"k=0.2.*n=20"):
        SCORE.at_k(20)
    with pytest.raises(UpliftError, match="one k"):
        SCORE.at_k([0.1, 0.2])
    with pytest.raises(TypeError, match="Did you mean 'outcome'"):
        SCORE.qini(outcom="cost")
    with pytest.raises(UpliftError, match="'score' holds text"):
        FRAME.cast({"score": pl.String}).group_by("group").agg(SCORE.qini())
    gaps = FRAME.with_columns(cost=pl.when(pl.int_range(pl.len()) > 1).then("cost"))
    with pytest.raises(UpliftError, match="2 missing values in column 'cost'"):
        gaps.lazy().group_by("group").agg(SCORE.auuc(outcome="cost")).collect()


def test_covariates_may_be_expressions_of_one_column():
    frame, x = pl.DataFrame(simulate()), pl.col("covariate")
    found = frame.select(pl.col("score").uplift.qini(adjust=[x, x**2])).item()
    expected = frame.with_columns(square=x**2).uplift.qini(adjust=["covariate", "square"])
    assert found == pytest.approx(expected["estimate"].item())
    for wrong in ({"weight": 2}, {"adjust": pl.col("covariate", "cost")}):
        with pytest.raises(UpliftError, match=next(iter(wrong))):
            pl.col("score").uplift.qini(**wrong)


def test_a_lone_group_without_an_arm_or_rows_is_null_too():
    with pytest.warns(UpliftWarning, match="1,500 treated, no control"):
        assert FRAME.with_columns(treatment=1).select(SCORE.qini()).item() is None
    with pytest.warns(UpliftWarning, match="no rows"):
        assert FRAME.clear().select(SCORE.qini()).item() is None


QUERIES = {
    "windows": lambda f, e: f.sort("group").group_by_dynamic("group", every="1i").agg(e),
    "sorted": lambda f, e: f.sort("group").group_by("group").agg(e),
    "hashed": lambda f, e: f.group_by("group").agg(e),
    "over": lambda f, e: f.select("group", e.over("group")).unique("group"),
}


@pytest.mark.parametrize("engine", ["in-memory", "streaming"])
@pytest.mark.parametrize("query", QUERIES)
@pytest.mark.parametrize("lacking", [0, 2])
@pytest.mark.parametrize(
    ("labels", "study"), [([0, 1], {}), (["control", "a"], {}), (["b", "a"], {"control": "b"})]
)
def test_a_group_is_judged_alone_on_every_engine(engine, query, lacking, labels, study):
    arm = pl.when(pl.col("group") == lacking).then(1).otherwise("treatment")
    frame = FRAME.with_columns(treatment=pl.lit(pl.Series(labels)).gather(arm)).lazy()
    plan = QUERIES[query](frame, SCORE.qini(**study))
    expected = FRAME.uplift.qini(by="group")["estimate"].scatter(lacking, None).to_list()
    for later in (plan, plan.filter(group=lacking), plan.sort("group").head(lacking + 1)):
        with pytest.warns(UpliftWarning, match="results are null"):
            found = dict(later.collect(engine=engine).rows())
        assert found == pytest.approx({group: expected[group] for group in found})
        assert lacking in found
