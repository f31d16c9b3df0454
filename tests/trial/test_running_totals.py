"""`monitor(cumulative=)`: totals to date are differenced, or refused as ambiguous."""

import numpy as np
import polars as pl
import pytest

from tests.methods.test_monitor import MONEY, weekly
from tests.trials import assert_same
from uplift_frames import Rule, Totals, UpliftError

PEOPLE = weekly([0.3, 0.3, 0.1, 0.0], 4000).with_columns(
    pl.col("score").round(1),
    side=pl.col("person") % 2,
    price=pl.col("person") % 3 + 1.0,
    spend=pl.col("outcome") * (1.0 + pl.col("person") % 7),
)
WON = Totals("n", successes="won")


def own_and_to_date(*keys):
    spend = pl.col("spend")
    sums = {"won": pl.sum("outcome"), "total": spend.sum(), "squares": spend.pow(2).sum()}
    own = PEOPLE.group_by("week", "treatment", *keys).agg(n=pl.len().cast(int), **sums).sort("week")
    to_date = own.with_columns(pl.col("n", *sums).cum_sum().over("treatment", *keys))
    return own, to_date.sample(fraction=1, shuffle=True, seed=0)


@pytest.mark.in_turn("adapter")
@pytest.mark.parametrize(
    ("keys", "study"),
    [
        ((), {"outcome": WON}),
        (("score",), {"outcome": WON, "propensity": 0.8, **MONEY}),
        (("side",), {"outcome": Totals("n", sum="total", squares="squares"), "by": "side"}),
        (("spend",), {"outcome": Totals("n", each="spend")}),
        (("price",), {"outcome": WON, "value": 9, "cost": "price", "weight": "price"}),
        (("side",), {"outcome": WON, "strata": "side"}),
    ],
)
def test_totals_to_date_give_what_each_periods_own_do(adapter, eager, keys, study):
    own, to_date = own_and_to_date(*keys)
    found = adapter.monitor(to_date, time="week", cumulative=True, **study)
    assert_same(found, eager.monitor(own, time="week", **study))
    with pytest.raises(UpliftError, match=r"may be running totals.*cumulative=True.*=False"):
        adapter.monitor(to_date, time="week", **study)


@pytest.mark.either_client
def test_a_rules_share_is_differenced_too(any_adapter, eager):
    own, to_date = own_and_to_date("score", "side")
    study = {"rule": Rule("score", threshold=0.45), "time": "week", "by": "side", "outcome": WON}
    assert_same(any_adapter.monitor(to_date, cumulative=True, **study), eager.monitor(own, **study))


def log_of(counts, won=None):
    won = won or [50] * len(counts)
    arms = ({"week": range(len(counts)), "treatment": t, "n": counts, "won": won} for t in (0, 1))
    return pl.concat(map(pl.DataFrame, arms))


@pytest.mark.parametrize(
    ("counts", "won", "ambiguous"),
    [
        ([500] * 5 + [501], None, True),
        ([500] * 4 + [501], None, False),
        ([500] * 6, None, False),
        ([500, 600, 750], None, True),
        ([500, 600, 749], None, False),
        ([500, 1000], None, False),
        ([500, 499, 1000], None, False),
        ([500, 1000, 1500], [50, 49, 150], False),
    ],
)
def test_only_totals_that_grow_and_never_fall_are_ambiguous(counts, won, ambiguous):
    log = log_of(counts, won)
    stated = log.uplift.monitor(time="week", outcome=WON, cumulative=False)
    assert stated["n"].to_list() == [2 * count for count in counts]
    if ambiguous:
        with pytest.raises(UpliftError, match="may be running totals"):
            log.uplift.monitor(time="week", outcome=WON)
    else:
        assert_same(log.uplift.monitor(time="week", outcome=WON), stated)


def test_one_ambiguous_segment_is_enough():
    logs = log_of([500] * 3).with_columns(side=0), log_of([500, 1000, 1500]).with_columns(side=1)
    with pytest.raises(UpliftError, match="3 periods in segment side=1"):
        pl.concat(logs).uplift.monitor(time="week", outcome=WON, by="side")


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (log_of([500, 1000, 999]), r"week=2, column 'n' \(count\) falls"),
        (log_of([500, 1000], [50, 49]), "week=1, the change in column 'won'"),
        (log_of([500, 510], [50, 61]), "week=1, the change in column 'won'"),
        (log_of([500, 1000, 1500]).filter(np.arange(6) != 1), "week=0, the next period has no row"),
    ],
)
def test_totals_that_cannot_be_running_totals_are_refused(log, message):
    with pytest.raises(UpliftError, match=message):
        log.uplift.monitor(time="week", outcome=WON, cumulative=True)
