"""Each documented threshold of `check`, on both of its sides."""

import numpy as np
import polars as pl
import pytest

pytestmark = pytest.mark.usefixtures("quiet")
ROW = np.arange(4_000)
FRAME = pl.DataFrame({"score": -ROW, "treatment": ROW % 2, "outcome": ROW // 2 % 2})


def status(check, columns, **study):
    return FRAME.with_columns(**columns).uplift.check(**study).filter(check=check)["status"].item()


@pytest.mark.parametrize(("responders", "expected"), [(99, "warn"), (100, "ok")])
def test_an_arm_needs_100_responders(responders, expected):
    assert status("responders", {"outcome": 2 * responders > ROW}) == expected


@pytest.mark.parametrize(("tied", "expected"), [(400, "ok"), (401, "warn")])
def test_a_tie_may_hold_a_tenth_of_the_ranking(tied, expected):
    assert status("ties", {"score": -np.maximum(ROW, tied - 1)}) == expected


@pytest.mark.parametrize(("buyers", "expected"), [(95, "warn"), (96, "ok")])
def test_the_variance_must_rest_on_100_rows(buyers, expected):
    outcome = 5.0 * (buyers > ROW % 2_000) * (ROW < 2_000)
    squares = (outcome - outcome.mean()) ** 2
    assert (squares.sum() ** 2 / (squares**2).sum() < 100) == (expected == "warn")
    assert status("outcome_concentration", {"outcome": outcome}) == expected


@pytest.mark.parametrize(("in_each_arm", "expected"), [(19, "warn"), (20, "ok")])
def test_an_arm_needs_20_clusters(in_each_arm, expected):
    assert status("clusters", {"store": ROW % (2 * in_each_arm)}, cluster="store") == expected


@pytest.mark.parametrize(("lowest", "expected"), [(0.0199, "warn"), (0.02, "ok")])
def test_a_propensity_may_come_within_2_percent_of_0(lowest, expected):
    chance = np.where(ROW == 0, lowest, 0.5)
    assert status("propensity", {"chance": chance}, propensity="chance") == expected


@pytest.mark.parametrize(("rows", "expected"), [(198, "ok"), (202, "warn")])
def test_overlap_fails_where_over_5_percent_of_the_ranking_lacks_an_arm(rows, expected):
    assert status("overlap", {"treatment": ROW % 2 * (len(ROW) - rows > ROW)}) == expected
