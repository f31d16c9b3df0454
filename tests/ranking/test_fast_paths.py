"""Each fast path gives the plain path's numbers, on the scores most likely to break it."""

import numpy as np
import polars as pl
import pytest

from tests.trials import assert_same, simulate
from uplift_frames import Totals
from uplift_frames._backends.arrays import Columns, order_keys
from uplift_frames._methods.at_k import Top
from uplift_frames._ranking import rank as ranking
from uplift_frames._ranking import sort as order

N = 300_000
RNG = np.random.default_rng(0)
SPECIAL = [-np.inf, -0.0, 0.0, np.inf]
SCORES = {
    "normal": RNG.standard_normal(N),
    "heavy tails": RNG.standard_cauchy(N) ** 5,
    "one ulp apart": 1 + RNG.integers(N, size=N) * 2.0**-52,
    "infinities and zeros": np.where(
        RNG.random(N) < 0.2, RNG.choice(SPECIAL, N), RNG.standard_normal(N)
    ),
    "sorted": np.arange(N) / 7,
    "integers": RNG.integers(-N, N, N),
    "close, with far outliers": np.append(
        1 + RNG.integers(N, size=N - 2) * 2.0**-52, [-1e70, 1e70]
    ),
    "600 orders of magnitude": np.exp(RNG.uniform(-740, 700, N)) * RNG.choice([-1, 1], N),
    "integers past 2**53": 2**62 + RNG.integers(N, size=N),
    "few": RNG.choice([*SPECIAL, 1.0, 1 + 2.0**-52], N),
}
FRAME = pl.DataFrame(simulate(N))


@pytest.fixture
def taken(monkeypatch):
    """The names of the fast paths that gave an answer."""
    names = []
    for name in ("group_ties", "select_near_cuts"):

        def spy(*arguments, name=name, path=getattr(ranking, name)):  # noqa: B008
            result = path(*arguments)
            names.extend([name] * (result is not None))
            return result

        monkeypatch.setattr(ranking, name, spy)
    return names


def assert_as_plain(monkeypatch, work):
    fast = work()
    monkeypatch.setattr(ranking, "FAST_FROM", np.inf)
    assert_same(fast, work(), rel_tol=1e-10, abs_tol=1e-12)


@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.in_turn("by")
@pytest.mark.any_version
def test_whole_curves(monkeypatch, taken, scores, by):
    frame = FRAME.with_columns(score=SCORES[scores])
    assert_as_plain(monkeypatch, lambda: frame.uplift.curve(by=by, level=None))
    assert taken == ["group_ties"] * (scores == "few")


@pytest.mark.parametrize("scores", SCORES)
def test_the_order_from_a_value_sort_is_numpys(monkeypatch, scores):
    monkeypatch.setattr(ranking, "FAST_FROM", np.inf)
    table = FRAME.with_columns(score=SCORES[scores]).uplift.curve(outcome="cost", level=None)
    _, tie = np.unique(SCORES[scores], return_inverse=True)
    treated = np.bincount(tie, FRAME["treatment"])[::-1].cumsum()
    np.testing.assert_array_equal(table["n_treated"][1:], treated)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 0.2},
        {"k": [1, 0.99], "outcome": "cost"},
        {"n": 40},
        {"k": 0.5, "by": "group", "adjust": "covariate"},
    ],
)
@pytest.mark.parametrize("scores", SCORES)
@pytest.mark.in_turn("options")
def test_uplift_at_k(monkeypatch, taken, scores, options):
    frame = FRAME.with_columns(score=SCORES[scores])
    assert_as_plain(monkeypatch, lambda: frame.uplift.at_k(**options))
    assert taken == ["group_ties" if scores == "few" else "select_near_cuts"]


@pytest.mark.parametrize("scores", ["normal", "few"])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("qini", {"normalize": "perfect"}),
        ("autoc", {"weight": "cost"}),
        ("at_k", {"k": 0.1, "strategy": "by_group"}),
        ("curve", {"points": 5, "band": "simultaneous"}),
        ("bins", {}),
        ("check", {}),
        ("summary", {"score": ["score", "other"]}),
        ("profit", {"value": 5, "cost": "cost"}),
        ("cutoff", {"value": 5, "cost": 1, "budget": 9_000}),
    ],
)
@pytest.mark.any_version
def test_every_question(monkeypatch, scores, method, options):
    frame = FRAME.with_columns(score=SCORES[scores])
    assert_as_plain(monkeypatch, lambda: getattr(frame.uplift, method)(**options))


@pytest.mark.parametrize("threads", [1, 4])
@pytest.mark.parametrize("segments", [1, 3, 40_000])
def test_the_row_order_is_stable_over_the_whole_range_of_keys(monkeypatch, segments, threads):
    monkeypatch.setattr(order, "threads_for", lambda _: threads)
    ends = np.iinfo(np.int64)
    score = RNG.choice([ends.min, -9, 2**40, ends.max - 8], N) + RNG.integers(9, size=N)
    segment, patterns = RNG.integers(segments, size=N), RNG.integers(256, size=N, dtype=np.uint8)
    found, rows = order.order_of(score, segment, patterns, segments), np.lexsort((~score, segment))
    np.testing.assert_array_equal(found.rows, rows)
    np.testing.assert_array_equal(np.diff(found.firsts), np.bincount(segment, minlength=segments))
    np.testing.assert_array_equal(found.patterns, patterns[rows])
    changes = (score[rows][1:] != score[rows][:-1]) | (np.diff(segment[rows]) != 0)
    np.testing.assert_array_equal(found.closes, np.append(changes, True))


@pytest.mark.parametrize(("bend", "fast"), [(1.3, True), (400, False)])
def test_a_misleading_sample_costs_only_time(monkeypatch, taken, bend, fast):
    keys = np.sort(order_keys(FRAME["score"].to_numpy()))
    sample = keys[(np.linspace(0.01, 0.99, 5_000) ** bend * N).astype(int)]
    monkeypatch.setattr(Columns, "sample", sample)
    monkeypatch.setattr(ranking, "_has_few_scores", lambda _: False)
    assert_as_plain(monkeypatch, lambda: FRAME.uplift.at_k(0.2))
    assert taken == ["select_near_cuts"] * fast


@pytest.mark.parametrize("scores", ["normal", "heavy tails", "one ulp apart", "integers"])
def test_pooled_cells_are_narrow_and_hold_the_scores_that_they_claim(monkeypatch, scores):
    tallies, table = [], Top.table
    monkeypatch.setattr(Top, "table", lambda *given: tallies.append(given[2]) or table(*given))
    frame = FRAME.with_columns(score=SCORES[scores])
    frame.uplift.at_k(0.2, by="group")
    (tally,), ranked = tallies, frame.sort("group", "score", descending=[False, True])
    blocks, pooled = np.arange(len(tally)), ~tally.scores.single()
    segment = tally.segment_of(blocks)
    within = tally.through(blocks) - tally.before(blocks, segment)
    last = within["rows"].cumsum().astype(int) - 1
    first = np.append(0, last[:-1] + 1)
    assert within["rows"][pooled].sum() > 0.9 * N
    assert (within["rows"] <= 0.01 * tally.total["rows"][segment]).all()
    assert (ranked["score"].to_numpy()[first] <= tally.scores.highest(blocks)).all()
    assert (ranked["score"].to_numpy()[last] >= tally.scores.lowest(blocks)).all()
    np.testing.assert_array_equal(
        within["T"], np.add.reduceat(ranked["treatment"].to_numpy(), first)
    )


def test_totals_are_cut_by_people(monkeypatch, taken):
    people = np.where(FRAME["score"] > 0.5, 6, 2)
    frame = FRAME.with_columns(people=people, outcome=RNG.binomial(people, 0.3))
    totals = Totals(count="people", successes="outcome")
    assert_as_plain(monkeypatch, lambda: frame.uplift.at_k(0.2, outcome=totals))
    assert taken == ["select_near_cuts"]


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize(("method", "fast_paths"), [("at_k", 2), ("bins", 0)])
def test_lazy_frames_with_tiny_and_empty_segments(monkeypatch, taken, method, fast_paths):
    row = pl.int_range(pl.len())
    frame = FRAME.with_columns(
        group=pl.when(row < 30).then(row // 3 + 5).otherwise("group"),
        outcome=pl.when(row >= 3).then("outcome"),
    )
    options = {"by": "group", "missing": "drop", "score": ["score", "other"]} | (
        {"k": 0.7} if method == "at_k" else {}
    )
    monkeypatch.setattr(ranking, "FAST_FROM", 1)
    assert_as_plain(monkeypatch, lambda: getattr(frame.lazy().uplift, method)(**options).collect())
    assert len(taken) == fast_paths
