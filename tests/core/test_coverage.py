"""A small seeded run of tests/simulations/coverage.py. The bounds allow for its own noise."""

import numpy as np
import pytest

from tests.simulations import coverage, money
from tests.simulations.worlds import World


@pytest.mark.parametrize(
    "world",
    [World("rare", ties=True, rows=10_000), World("continuous", design=coverage.EVERY, rows=2_000)],
    ids=lambda world: world.label,
)
def test_intervals_cover(world):
    found = coverage.simulate(coverage.intervals, world, 200)
    assert min(found.values()) >= 89, found
    assert 93.5 <= np.mean(list(found.values())) <= 96.5


def test_cutoff_removes_optimism_and_rarely_says_that_break_even_pays():
    found = coverage.simulate(coverage.cutoff, World("continuous", rows=2_000), 200)
    assert abs(found["corrected overstates by"]) < 0.7 * found["peak overstates by"]
    assert found["interval covers"] >= 91
    flat = coverage.simulate(coverage.cutoff, World("continuous", rows=2_000, flat=True), 200)
    assert flat["said to pay"] <= 5


@pytest.mark.parametrize(("measure", "arms"), [(money.rule, 1), (money.assignment, 2)])
def test_every_term_of_a_rule_covers(measure, arms):
    world = World("continuous", 0.6, design=("weight", "propensity", "adjust"), rows=1_000)
    found = coverage.simulate(measure, world, 200, arms)
    assert all(90 <= percent <= 99 for percent in found.values()), found


def test_a_planned_trial_has_the_promised_power():
    found = money.power(World("continuous"), "at_k", [0.2, 0.9], 200, pilot_rows=20_000)
    assert all(72 <= percent <= 88 for percent in found.values()), found


def test_allocation_covers():
    found = coverage.simulate(coverage.allocation, World("continuous", 0.65, rows=2_000), 200)
    assert all(90 <= percent <= 99 for percent in found.values()), found
