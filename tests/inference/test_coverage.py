"""A small seeded run of tests/simulations/coverage.py. Its bounds follow from the replications."""

import numpy as np
import pytest

from tests.simulations import coverage, money
from tests.simulations.bounds import outside
from tests.simulations.worlds import World


@pytest.mark.parametrize(
    ("world", "replications"),
    [
        (World("rare", 0.5, ties=True, rows=4_000), 500),
        (World("continuous", 0.5, design=coverage.EVERY, rows=1_000, clusters=500), 200),
    ],
    ids=["rare", "designed"],
)
@pytest.mark.in_turn("world", "replications")
def test_intervals_cover(world, replications):
    found = coverage.simulate(coverage.intervals, world, replications)
    assert not outside(found, 95, replications, only="low")  # score limits may cover more
    assert 93.5 <= np.mean(list(found.values())) <= 96.5


def test_cutoff_removes_optimism_and_rarely_says_that_break_even_pays():
    found = coverage.simulate(coverage.cutoff, World("continuous", rows=2_000), 200)
    assert abs(found["corrected overstates by"]) < 0.7 * found["peak overstates by"]
    assert not outside({"covers": found["interval covers"]}, 95, 200, only="low")
    flat = coverage.simulate(coverage.cutoff, World("continuous", rows=2_000, flat=True), 200)
    assert flat["said to pay"] <= 5


@pytest.mark.parametrize(("measure", "arms"), [(money.rule, 1), (money.assignment, 2)])
def test_every_term_of_a_rule_covers(measure, arms):
    world = World("continuous", 0.6, design=("weight", "propensity", "adjust"), rows=1_000)
    found = coverage.simulate(measure, world, 400, arms)
    # Fieller's bounds are often infinite where the effect is weak, and then always cover.
    assert not outside({"cost": found.pop("cost_per_incremental")}, 95, 400, only="low")
    if arms > 1:  # its bounds allow for any arm being the best, and so err on the wide side
        assert not outside({"best": found.pop("vs_best_arm")}, 95, 400, only="low")
    assert not outside(found, 95, 400)


def test_a_planned_trial_has_the_promised_power():
    found = money.power(World("continuous"), "at_k", [0.2, 0.9], 200, pilot_rows=20_000)
    assert not outside(found, 80, 200)


def test_allocation_covers():
    found = coverage.simulate(coverage.allocation, World("continuous", 0.65, rows=2_000), 200)
    assert not outside(found, 95, 200)
