"""Faults of argument or schema are raised at the call, also on a LazyFrame."""

import numpy as np
import polars as pl
import pytest

from tests.trials import simulate
from uplift_frames import UpliftError

DATA = simulate(60) | {"text": ["1"] * 60, "n": np.zeros(60)}
BOTH = {"score": ["score", "other"]}
MONEY = {"value": 1, "cost": 1}


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("at_k", {"k": 20}, "k=0.2.*n=20"),
        ("at_k", {"k": 0}, "above 0"),
        ("at_k", {"k": np.nan}, "finite"),
        ("at_k", {"k": True}, "must be a number"),
        ("at_k", {"k": "20%"}, "must be a number"),
        ("at_k", {"k": []}, "empty"),
        ("at_k", {}, "either k"),
        ("at_k", {"k": 0.2, "n": 5}, "either k"),
        ("at_k", {"n": 0.2}, "whole number"),
        ("at_k", {"k": 1, "strategy": "bygroup"}, "Did you mean 'by_group'"),
        ("at_k", {"k": 1, "interval": "newcombe", "weight": "cost"}, "cannot allow for weight="),
        ("at_k", {"k": 1, "interval": "wald", "level": None}, "needs a level"),
        ("curve", {"ratio": "global"}, "belongs to the Qini curve"),
        ("curve", {"kind": "rate", "normalize": "final"}, "per person already"),
        ("curve", {"normalize": "perfect"}, "not one of"),
        ("curve", {"band": "simultaneous"}, "needs points="),
        ("curve", {"points": 1_000_001}, "1 to 1,000,000"),
        ("curve", {"points": 1_001, "band": "simultaneous"}, "1 to 1,000 with"),
        ("bins", {"bins": 10_001}, "1 to 10,000"),
        ("bins", {"bins": 2.5}, "whole number"),
        ("qini", {"normalize": "perfect", "adjust": "cost"}, "adjust="),
        ("qini", {"score": "Score "}, "no column 'Score ' .*Did you mean 'score'"),
        ("qini", {"score": "zzz"}, "It has 'score', 'other'"),
        ("qini", {"score": []}, "needs a column"),
        ("qini", {"score": ["score", "score"]}, "twice"),
        ("qini", {"score": pl.Series([1.0])}, "column's name"),
        ("qini", {"weight": np.ones(60)}, "column's name"),
        ("qini", {"weight": ["outcome", "cost"]}, "column's name"),
        ("qini", {"score": "text"}, "holds text"),
        ("qini", {"adjust": "outcome"}, "before the treatment"),
        ("qini", {"by": "n"}, "clash"),
        ("qini", {"level": 95}, "between 0 and 1"),
        ("qini", {"missing": "ignore"}, "'raise', 'drop'"),
        ("qini", {"resolution": 0}, "whole number"),
        ("qini", {"control": [0, 1]}, "one label"),
        ("compare", {}, "two models"),
        ("compare", BOTH | {"reference": "othr"}, "Did you mean 'other'"),
        ("compare", BOTH | {"k": 0.2}, "go together"),
        ("compare", BOTH | {"metric": "at_k"}, "go together"),
        ("summary", {"k": [0.1, 0.2]}, "must be a number"),
        ("profit", MONEY | {"cost": -1}, "cost must be at least 0"),
        ("profit", MONEY | {"cost": "price"}, "no column 'price' to use as cost="),
        ("profit", MONEY | {"population": 0}, "above 0"),
        ("cutoff", MONEY | {"budget": np.inf}, "budget must be finite"),
        ("cutoff", MONEY | {"points": 1_001}, "1 to 1,000 in cutoff"),
    ],
)
def test_raised_at_the_call(adapter, method, arguments, message):
    with pytest.raises(UpliftError, match=message):
        getattr(adapter.frame(DATA).uplift, method)(**arguments)


def test_an_unknown_keyword_is_a_type_error(adapter):
    frame = adapter.frame(DATA)
    for call in (frame.uplift, frame.uplift.qini, frame.uplift.plot):
        with pytest.raises(TypeError, match=r"'outcom'. Did you mean 'outcome'"):
            call(outcom="cost")


def test_a_negative_cost_column_is_named(adapter):
    with pytest.raises(UpliftError, match=r"'covariate' \(cost\) has \d+ negative values"):
        adapter.profit(DATA, value=1, cost="covariate")
