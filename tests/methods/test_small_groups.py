"""`policy` with arms: the gain over the best single arm, and an arm given to very few people."""

import numpy as np
import polars as pl
import pytest

from uplift_frames import UpliftError

MONEY = {"value": 10, "cost": {"A": 1, "B": 2}}
ROWS = 6_000


def trial(of_a, of_b, seed=0):
    rng = np.random.default_rng(seed)
    x, arm = rng.random(ROWS), rng.choice(["control", "A", "B"], ROWS)
    chance = 0.2 + of_a(x) * (arm == "A") + of_b(x) * (arm == "B")
    columns = {"x": x, "treatment": arm, "outcome": rng.random(ROWS) < chance}
    return pl.DataFrame(columns | {"plan": np.where(x < 0.5, "A", "B")})


def term(frame, name, **options):
    table = frame.uplift.policy(assign="plan", control="control", **MONEY | options)
    return table.filter(term=name).row(0, named=True)


def profit(frame, arm):
    means = dict(frame.group_by("treatment").agg(pl.mean("outcome")).rows())
    return len(frame) * (10 * (means[arm] - means["control"]) - MONEY["cost"][arm])


def gains(frame):
    """Over A and over B for everybody. Each differs from the plan in one half only."""
    low, high = frame.filter(plan="A"), frame.filter(plan="B")
    return profit(high, "B") - profit(high, "A"), profit(low, "A") - profit(low, "B")


def test_a_clearly_best_arm_needs_no_correction():
    frame = trial(lambda x: 0.5, lambda x: 0.7 * x)
    found = term(frame, "vs_best_arm")
    assert found["estimate"] == pytest.approx(gains(frame)[0])
    assert found["conf_low"] == pytest.approx(found["estimate"] - 1.96 * found["std_error"], 1e-3)
    assert term(frame, "vs_best_arm", level=None)["estimate"] == pytest.approx(gains(frame)[0])


def test_the_better_of_two_equal_arms_is_corrected_for_having_been_picked():
    frames = [
        trial(lambda x: 0.4 * (x < 0.5), lambda x: 0.1 + 0.4 * (x > 0.5), s) for s in range(8)
    ]
    found = [term(frame, "vs_best_arm") for frame in frames]
    assert all(row["estimate"] > min(gains(f)) for row, f in zip(found, frames, strict=True))
    assert sum(row["conf_low"] < ROWS / 2 * 4 < row["conf_high"] for row in found) >= 7


def with_few(count):
    """The plan gives B to that many people, none of whom got it, and A to all the others."""
    frame = trial(lambda x: 0.3, lambda x: 0.3)
    few = (pl.col("treatment") != "B") & ((pl.col("treatment") != "B").cum_sum() <= count)
    return frame.with_columns(plan=pl.when(few).then(pl.lit("B")).otherwise(pl.lit("A")))


def test_an_arm_given_to_four_people_widens_the_interval_by_what_they_could_earn():
    frame = with_few(4)
    found = term(frame, "profit")
    assert found["estimate"] == pytest.approx(profit(frame.filter(plan="A"), "A") - 4 * 2)
    margin = 1.96 * found["std_error"] + 4 * 10
    assert found["conf_high"] - found["conf_low"] == pytest.approx(2 * margin, rel=0.003)
    table = frame.uplift.policy(assign="plan", control="control", **MONEY)
    assert (table["conf_low"] <= table["estimate"]).fill_null(False).all()
    assert (table["estimate"] <= table["conf_high"]).fill_null(False).all()


@pytest.mark.usefixtures("quiet")
def test_only_a_group_under_a_twentieth_of_the_treated_may_lack_its_arm():
    assert term(with_few(ROWS // 20 - 1), "total_cost")["estimate"] == pytest.approx(ROWS + 299)
    with pytest.raises(UpliftError, match=r"given 'b'.*no treated"):
        term(with_few(ROWS // 20), "profit")
