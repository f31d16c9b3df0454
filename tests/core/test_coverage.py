"""A small seeded run of tests/simulations/coverage.py. The bounds allow for its own noise."""

import numpy as np
import pytest

from tests.simulations import coverage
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


def test_allocation_covers():
    found = coverage.simulate(coverage.allocation, World("continuous", 0.65, rows=2_000), 200)
    assert all(90 <= percent <= 99 for percent in found.values()), found
