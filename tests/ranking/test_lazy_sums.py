"""On every path, a tally's running sums are the very output of one lazy polars `cum_sum` plan."""

import sys
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from tests.trials import simulate
from uplift_frames._core.tally import Tally
from uplift_frames._ranking import cumulative as running
from uplift_frames._ranking import rank as choice

PATHS = ("sort_rows", "group_ties", "select_near_cuts", "pool_into_cells")
FRAME = pl.DataFrame(simulate(18_000))
CALLS = {"curve": {}, "qini": {}, "at_k": {"k": 0.2}}
# The path, the scores, the options, and the rows from which the fast paths apply.
WAYS = {
    "distinct scores": ("sort_rows", pl.col("score"), {}, np.inf),
    "tied scores": ("sort_rows", pl.col("score").round(3), {}, np.inf),
    "weights": ("sort_rows", pl.col("score"), {"weight": "cost"}, np.inf),
    "few scores": ("group_ties", pl.col("score").round(1), {}, 1),
    "resolution": ("pool_into_cells", pl.col("score"), {"resolution": 64}, np.inf),
    "selection": ("select_near_cuts", pl.col("score"), {}, 1),
}


class Seen(NamedTuple):
    paths: set
    tallies: list
    """Those that were made from rows."""
    plans: list
    """Each plan with a `cum_sum` that was collected: its text, its result and who asked."""


@pytest.fixture
def seen(monkeypatch):
    seen, collect, init = Seen(set(), [], []), pl.LazyFrame.collect, Tally.__init__

    def collecting(plan, *arguments, **options):
        table, text = collect(plan, *arguments, **options), plan.explain(optimized=False)
        if "cum_sum" in text:
            seen.plans.append((text, table, sys._getframe(2).f_code.co_name))
        return table

    def making(tally, *arguments, **options):
        init(tally, *arguments, **options)
        seen.tallies.extend([tally] * (tally.origin is not None))

    def watched(name, path):
        def run(*arguments, **options):
            ranked = path(*arguments, **options)
            seen.paths.update([name] * (ranked is not None))
            return ranked

        return run

    monkeypatch.setattr(pl.LazyFrame, "collect", collecting)
    monkeypatch.setattr(Tally, "__init__", making)
    for name in PATHS:
        monkeypatch.setattr(choice, name, watched(name, getattr(choice, name)))
    return seen


def assert_summed_lazily(seen):
    """Nothing is left to do after the plan: neither a restart nor the reading at ends of ties."""

    def holds(table, sums):
        """Counts lie side by side in a column of UInt32 or UInt64. The plan runs upside down."""
        found = [column.to_numpy() for column in table]
        for column in table.select(pl.col(pl.UInt32, pl.UInt64)):
            for count in (np.uint16, np.uint32):
                found += list(column.to_numpy()[:, None].view(count).T)
        return any(np.array_equal(each[::-1], sums) for each in found)

    def gives(table, tally):
        return all(holds(table, sums) for sums in tally.cumulative.values())

    assert seen.tallies
    for tally in seen.tallies:
        text, table, asker = next((p for p in seen.plans if gives(p[1], tally)), ("", None, None))
        assert asker == "_run_plan"
        assert text.count(".cum_sum()") == table.width
        assert text.count(".over(") == table.width * (tally.segments > 1)


@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize(
    ("method", "way"), [(m, w) for m in CALLS for w in WAYS if m == "at_k" or w != "selection"]
)
def test_every_path_of_a_ranking(monkeypatch, seen, method, way, by):
    path, score, options, fast_from = WAYS[way]
    monkeypatch.setattr(choice, "FAST_FROM", fast_from)
    getattr(FRAME.with_columns(score=score).uplift, method)(by=by, **CALLS[method], **options)
    assert seen.paths == {path}
    assert_summed_lazily(seen)


@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize("resolution", [None, 64])
def test_the_strata_of_a_rule(seen, resolution, by):
    FRAME.uplift.policy(rule=pl.col("score") > 0.5, by=by, resolution=resolution)
    assert any(tally.scored is None for tally in seen.tallies)
    assert_summed_lazily(seen)


@pytest.mark.parametrize("tied", [False, True])
@pytest.mark.parametrize("longest", [2**16 - 1, 2**16])
def test_counts_that_share_a_column_never_spill_into_each_other(monkeypatch, longest, tied):
    monkeypatch.setattr(running, "BATCH_TIES", 10_000)
    rng, firsts = np.random.default_rng(0), np.cumsum([0, 0, 10_000, longest, 0, 7])
    size = firsts[-1]
    values = [np.ones(size, dtype=bool), rng.random(size), *(rng.random((4, size)) < 0.5)]
    ends = np.union1d(rng.integers(size, size=size), firsts[2:] - 1) if tied else None
    sums = running.cumulative_sums(lambda at: [each[at] for each in values], firsts, ends)
    for own, found in zip(values, sums, strict=True):
        expected = np.concatenate([part.cumsum() for part in np.split(own, firsts[1:-1])])
        np.testing.assert_allclose(found, expected[ends] if tied else expected, rtol=1e-12)
