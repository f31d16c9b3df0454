"""`profile` against means taken row by row."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.trials import assert_same, design_of, simulate
from uplift_frames import Effects, Totals, UpliftError, UpliftWarning

NUMBERS = ["top", "rest", "standardized", "imbalance"]


def people(n=600, *design, **options):
    data = simulate(n, *design, **options)
    rng = np.random.default_rng(1)
    age = np.where(rng.random(n) < 0.1, np.nan, 30 + 20 * data["score"] + rng.standard_normal(n))
    region = np.array(["east", "north", None])[
        (2.2 * data["score"] + rng.random(n) / 2).astype(int)
    ]
    return data | {"age": age, "member": data["covariate"] > 0, "region": region.tolist()}


def by_hand(data, x, k, score="score"):
    """A tie at the cut is shared pro rata."""
    scores, t = data[score], data["treatment"]
    w, p = data.get("weight", np.ones(len(t))), data.get("propensity", 0.5)
    mass = k * w.sum() if "weight" in data else np.floor(k * len(t) + 1e-9)
    taken = np.array([(mass - w[scores > s].sum()) / w[scores == s].sum() for s in scores]).clip(
        0, 1
    )
    known = ~np.isnan(x := np.array(x, dtype=float))

    def mean(values, weights):
        return np.average(values[known], weights=(w * weights)[known])

    deviation = mean((x - mean(x, 1)) ** 2, 1) ** 0.5
    top, rest = mean(x, taken), mean(x, 1 - taken)
    arms = mean(x, taken * t / p) - mean(x, taken * (1 - t) / (1 - p))
    return [top, rest, (top - rest) / deviation, arms / deviation]


def expected(data, k, score="score"):
    flags = [[region == each for region in data["region"]] for each in ("east", "north", None)]
    return [by_hand(data, x, k, score) for x in (data["age"], *flags, data["member"])]


@pytest.mark.either_client
def test_numbers_flags_and_categories_on_every_adapter(any_adapter):
    data = people(600, "weight", "propensity", ties=True)
    table = any_adapter.profile(data, ["age", "region", "member"], 0.3, **design_of(data))
    assert table.select("column", "label").rows() == [
        ("age", None),
        *(("region", label) for label in ("east", "north", None)),
        ("member", None),
    ]
    np.testing.assert_allclose(table.select(NUMBERS), expected(data, 0.3), atol=1e-10)


@pytest.mark.parametrize("resolution", [None, 16])
@pytest.mark.parametrize("design", [(), ("weight",), ("propensity", "cluster")])
def test_each_model_and_segment_has_its_own_top(eager, design, resolution):
    data, models = people(900, *design), ["score", "other"]
    study = {"score": models, "by": "group", "resolution": resolution, **design_of(data)}
    table = eager.profile(data, ["age", "region", "member"], **study)
    parts = [{n: np.array(v)[data["group"] == g] for n, v in data.items()} for g in range(3)]
    rows = [row for part in parts for model in models for row in expected(part, 0.2, model)]
    np.testing.assert_allclose(table.select(NUMBERS), rows, atol=1e-10)
    assert table["share"].unique().to_list() == [0.2]


def test_spellings_of_a_category_are_one_and_a_blank_is_missing(adapter):
    data = people()
    typed = {"east": [" East", "EAST "], "north": ["North"] * 2, None: ["  ", None]}
    untidy = [typed[region][row % 2] for row, region in enumerate(data["region"])]
    table = adapter.profile(data | {"region": untidy}, "region")
    assert table["label"].to_list() == ["East", "North", None]
    assert_same(table.select(NUMBERS), adapter.profile(data, "region").select(NUMBERS))


def test_a_categorical_of_numbers_gives_categories():
    frame = pd.DataFrame(people()).astype({"group": "category"})
    assert frame.uplift.profile("group")["label"].tolist() == ["0", "1", "2"]


def test_a_column_far_from_zero_keeps_its_digits_and_a_constant_or_empty_one_is_null(eager):
    data = people()
    extra = {"far": data["age"] + 1e10, "same": np.full(600, 0.1), "empty": np.full(600, np.nan)}
    age, far, same, empty = eager.profile(data | extra, ["age", *extra]).select(NUMBERS).rows()
    np.testing.assert_allclose(far[2:], age[2:], atol=1e-5)
    assert same == (0.1, 0.1, None, None)
    assert empty == (None,) * 4


def test_it_reads_no_outcome_and_takes_expressions(eager):
    data = people()
    frame = pl.DataFrame(data).drop("outcome")
    table = frame.uplift(outcome=["a", "b"]).profile({"older": pl.col("covariate") > 1})
    assert table.columns[:3] == ["model", "column", "label"]
    assert table["column"].item() == "older"
    np.testing.assert_allclose(table.select(NUMBERS), [by_hand(data, data["covariate"] > 1, 0.2)])


def test_totals_count_their_people(eager):
    rows = pl.DataFrame(people(ties=True))
    totals = rows.group_by("score", "treatment", "region", "member").agg(
        n=pl.len(), bought=pl.col("outcome").sum()
    )
    counted = totals.uplift(outcome=Totals(count="n", successes="bought"))
    assert_same(counted.profile(["region", "member"]), rows.uplift.profile(["region", "member"]))


def test_effects_have_no_arms_to_balance(eager):
    data = people()
    table = eager.profile(data, "age", outcome=Effects("covariate"))
    np.testing.assert_allclose(table.select(NUMBERS[:3]), [by_hand(data, data["age"], 0.2)[:3]])
    assert table["imbalance"].item() is None


def test_within_takes_the_top_of_every_group(eager):
    data = people(900)
    shifted = pl.DataFrame(data).with_columns(pl.col("score") + pl.col("group"))
    rank = shifted.select((pl.col("score").rank() - 0.5).over("group") / pl.len().over("group"))
    table = shifted.uplift.profile(["age", "region", "member"], within="group")
    ranked = data | {"score": rank.to_series().to_numpy()}
    np.testing.assert_allclose(table.select(NUMBERS), expected(ranked, 0.2), atol=1e-10)


def test_a_top_that_reaches_a_gap_is_described_but_has_no_imbalance(eager):
    data = people(2_000)
    log = data | {"treatment": data["treatment"] * (data["score"] > 0.6)}
    with pytest.warns(UpliftWarning) as caught:
        above, past = (eager.profile(log, "age", k).select(NUMBERS).row(0) for k in (0.2, 0.6))
    assert len(caught) == 2
    np.testing.assert_allclose(above, by_hand(log, data["age"], 0.2))
    np.testing.assert_allclose(past[:3], by_hand(log, data["age"], 0.6)[:3])
    assert past[3] is None


def test_a_top_that_lacks_an_arm_has_no_imbalance(eager):
    with pytest.warns(UpliftWarning, match=r"top k=0\.002 by 'score' has .*no (treated|control)"):
        table = eager.profile(people(), "covariate", 0.002)
    assert table["top"].item() is not None
    assert table["imbalance"].item() is None


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("age", {"adjust": "covariate"}, "does not take adjust="),
        ("age", {"level": 0.9}, "does not take level="),
        ("age", {"outcome": "outcome"}, "reads no outcome"),
        ("age", {"k": 1}, "leaves none"),
        ([], {}, "needs a column"),
        ("agee", {}, "Did you mean 'age'"),
        ("name", {}, "'name' .* 51 categories"),
        ("endless", {}, "'endless' .* infinite"),
    ],
)
def test_refusals(eager, columns, options, message):
    data = people() | {"name": [f"n{i % 51}" for i in range(600)], "endless": np.full(600, np.inf)}
    with pytest.raises(UpliftError, match=message):
        eager.profile(data, columns, **options)
