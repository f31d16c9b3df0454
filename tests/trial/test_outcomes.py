"""Several outcomes, and categories among the covariates, against the long way round."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.calls import EVERY_DESIGN, calls, designs
from tests.trials import assert_same, design_of, simulate
from uplift_frames import UpliftError


def two_outcomes(*design):
    data = simulate(900, *design, clusters=12)
    return data | {"graded": data["outcome"] * data["cost"] + 1e3 * data["group"]}


@calls("outcomes")
@designs([(), EVERY_DESIGN])
@pytest.mark.in_turn("design")
def test_several_outcomes_equal_separate_calls(eager, quiet, call, design):
    data = two_outcomes(*design)
    found = call.designed(eager, data, outcome={"z": "graded", "a": "outcome"}, by="group")
    place = 2 if {"model", "rule"} & set(found.columns) else 1
    separate = [
        call.designed(eager, data, outcome=column, by="group").insert_column(
            place, pl.lit(name).alias("outcome")
        )
        for name, column in (("z", "graded"), ("a", "outcome"))
    ]
    assert_same(found, pl.concat(separate).sort("group", maintain_order=True))


@pytest.mark.either_client
def test_a_row_that_lacks_one_outcome_is_dropped_for_all(any_adapter, eager):
    frame = pl.DataFrame(simulate(900)).with_columns(
        second=pl.when(pl.col("group") > 0).then("covariate")
    )
    found = any_adapter.at_k(frame, 0.3, outcome=["outcome", "second"], missing="drop")
    assert found["outcome"].to_list() == ["outcome", "second"]
    assert_same(found.head(1).drop("outcome"), eager.at_k(frame.drop_nulls(), 0.3))


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("profit", {"value": 1}, "one outcome"),
        ("cutoff", {"value": 1}, "one outcome"),
        ("allocate", {"score": {1: "score"}, "cost": {1: 1}}, "one outcome"),
        ("qini", {"by": "outcome"}, "clash"),
    ],
)
def test_what_takes_one_outcome_says_so(eager, method, options, message):
    with pytest.raises(UpliftError, match=message):
        eager.run(method, two_outcomes(), outcome=["outcome", "graded"], **options)


@pytest.mark.either_client
@pytest.mark.parametrize("design", [(), ("weight",)], ids=str)
@pytest.mark.in_turn("design")
def test_categories_equal_a_column_for_each(any_adapter, eager, design):
    data = simulate(900, *design, binary=False)
    spellings = np.array([["north", " North"], ["south", "SOUTH "], ["east", "east"]])
    data["region"] = spellings[data["group"], np.arange(900) % 2]
    data |= {f"is{number}": data["group"] == number for number in (1, 2)}
    found = any_adapter.at_k(data, 0.3, adjust=["region", "covariate"], **design_of(data))
    assert_same(found, eager.at_k(data, 0.3, adjust=["is1", "is2", "covariate"], **design_of(data)))


def test_the_bands_of_pandas_cut_are_categories():
    frame = pd.DataFrame(simulate(900, binary=False))
    frame["band"] = pd.cut(frame["covariate"], [-9, 0, 9])
    expected = frame.uplift.qini(adjust=lambda d: d["covariate"] > 0)
    pd.testing.assert_frame_equal(frame.uplift.qini(adjust="band"), expected)


def test_over_fifty_categories_are_refused(eager):
    with pytest.raises(UpliftError, match=r"'shop' .* 51 categories"):
        eager.qini(simulate() | {"shop": [f"s{i % 51}" for i in range(600)]}, adjust="shop")


def test_a_missing_covariate_may_take_any_filler(eager):
    data = simulate()
    with pytest.raises(UpliftError, match="any fixed filler"):
        eager.qini(data | {"covariate": np.where(data["group"], 1.0, np.nan)}, adjust="covariate")
