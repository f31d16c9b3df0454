"""Each fast path gives the plain path's numbers, on the scores most likely to break it."""

import numpy as np
import polars as pl
import pytest

from tests.trials import assert_same, simulate
from uplift_frames._ranking import choice as ranking
from uplift_frames._ranking import order, selection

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
    "too wide to pack": np.exp(RNG.uniform(-740, 700, N)) * RNG.choice([-1, 1], N),
    "integers too large to pack": 2**62 + RNG.integers(N, size=N),
    "few": RNG.choice([*SPECIAL, 1.0, 1 + 2.0**-52], N),
}
FRAME = pl.DataFrame(simulate(N))


@pytest.fixture
def taken(monkeypatch):
    """The names of the fast paths that gave an answer."""
    names = []
    for name in ("group_ties", "select_near_cuts", "sort_packed"):

        def spy(*arguments, name=name, path=getattr(ranking, name)):  # noqa: B008
            result = path(*arguments)
            names.extend([name] * (result is not None))
            return result

        monkeypatch.setattr(ranking, name, spy)
    return names


def assert_as_plain(monkeypatch, work):
    fast = work()
    monkeypatch.setattr(ranking, "FAST_FROM", np.inf)
    monkeypatch.setattr(order, "_VALUE_SORT_FROM", np.inf)
    assert_same(fast, work(), rel_tol=1e-10, abs_tol=1e-12)


@pytest.mark.parametrize("by", [None, "group"])
@pytest.mark.parametrize("scores", SCORES)
def test_whole_curves(monkeypatch, taken, scores, by):
    frame = FRAME.with_columns(score=SCORES[scores])
    assert_as_plain(monkeypatch, lambda: frame.uplift.curve(by=by, level=None))
    packs = "to pack" not in scores and by is None
    assert taken == (["group_ties"] if scores == "few" else ["sort_packed"] * packs)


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
def test_every_question(monkeypatch, scores, method, options):
    frame = FRAME.with_columns(score=SCORES[scores])
    assert_as_plain(monkeypatch, lambda: getattr(frame.uplift, method)(**options))


@pytest.mark.parametrize("segments", [1, 3, 40_000])
def test_the_row_order_is_stable_over_the_whole_range_of_keys(segments):
    ends = np.iinfo(np.int64)
    key = RNG.choice([ends.min, -9, 2**40, ends.max - 8], N) + RNG.integers(9, size=N)
    segment = RNG.integers(segments, size=N)
    found = order.row_order(pl.DataFrame({"segment": segment, "key": key}), segments)
    np.testing.assert_array_equal(found, np.lexsort((key, segment)))


def test_a_misleading_sample_costs_only_time(monkeypatch, taken):
    misleading = {"upper": np.array([0.4]), "lower": np.array([0.3])}
    monkeypatch.setattr(selection, "_bounds", lambda *_: misleading)
    assert_as_plain(monkeypatch, lambda: FRAME.uplift.at_k(0.2))
    assert taken == ["sort_packed"]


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
