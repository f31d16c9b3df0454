"""How the work is cut into pieces, and who does each, changes no number."""

import numpy as np
import polars as pl
import pytest

from tests.trials import assert_same, design_of, simulate
from uplift_frames import Totals
from uplift_frames._core.influence import joint_gram, prefix_products
from uplift_frames._core.sums import Design
from uplift_frames._core.tally import Tally
from uplift_frames._core.threads import in_threads
from uplift_frames._inference import covariance

pytestmark = pytest.mark.usefixtures("quiet")

MODELS = ["score", "other"]
CALLS = {
    "qini": {},
    "auuc": {"normalize": "final"},
    "autoc": {},
    "curve": {},
    "summary": {"score": MODELS},
    "calibration": {},
}


def awkward(*design, binary=True):
    """Ties in one model, segments of one row, and segments that lose all their rows."""
    data = simulate(500, *design, binary=binary)
    row = pl.int_range(pl.len())
    frame = pl.DataFrame(data).with_columns(
        group=pl.when(row < 9).then(row).otherwise(3 * pl.col("group") + 1),
        other=pl.col("other").round(2),
        outcome=pl.when(~row.is_in([0, 2, 3, 8])).then("outcome") + 100 * (not binary),
    )
    return frame.uplift(by="group", missing="drop", **design_of(data))


@pytest.mark.parametrize("design", [(), ("weight", "propensity"), ("cluster",)])
@pytest.mark.parametrize("method", CALLS)
def test_small_pieces_on_threads_give_the_numbers_of_one_piece(monkeypatch, method, design):
    monkeypatch.setattr("uplift_frames._inference.covariance.FEW_CLUSTERS", 2)
    trial = awkward(*design, binary="weight" not in design)
    whole = getattr(trial, method)(**CALLS[method])
    monkeypatch.setattr("uplift_frames._core.tally.CHUNK", 17)
    monkeypatch.setattr("uplift_frames._ranking.cumulative.threads_for", lambda _: 3)
    monkeypatch.setattr("uplift_frames._ranking.cumulative.BATCH_TIES", 29)
    monkeypatch.setattr("uplift_frames._backends.polars._FEW_ROWS", 0)
    monkeypatch.setattr("uplift_frames._backends.batches._SLICE_ROWS", 83)
    assert_same(getattr(trial, method)(**CALLS[method]), whole, rel_tol=1e-7)


@pytest.mark.parametrize("design", [(), ("weight", "propensity")])
def test_influences_scattered_to_rows_are_those_looked_up_by_cell(design):
    trial = awkward(*design, binary=not design)
    assert_same(trial.compare(score=MODELS), trial.compare(score=MODELS, resolution=1_000))


@pytest.mark.parametrize("method", ["qini", "auuc", "autoc"])
def test_blocks_of_one_row_give_the_error_that_second_moments_give(method):
    frame = pl.DataFrame(simulate(500, "weight", binary=False)).with_columns(people=1)
    call = getattr(frame.uplift(weight="weight"), method)
    assert_same(call(), call(outcome=Totals(count="people", each="outcome")))


def test_threads_keep_the_order_and_the_callers_handling_of_errors():
    with np.errstate(divide="ignore"):
        found = list(in_threads(lambda x: np.float64(1) / x, range(50), 3))
    assert found == [np.inf, *(1 / x for x in range(1, 50))]
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        list(in_threads(lambda x: np.float64(1) / x, range(50), 3))


@pytest.mark.parametrize("keys", [[0, 7, 300], [-1, 0, 1], [0, 1, 2**40], [None, 1, 2]])
def test_counted_keys_are_the_segments_that_hashing_finds(monkeypatch, keys):
    data = simulate()
    frame = pl.DataFrame(data).with_columns(group=pl.Series(keys).gather(data["group"]))
    hashed = frame.uplift.qini(by="group")
    monkeypatch.setattr("uplift_frames._backends.polars._FEW_ROWS", 0)
    assert_same(frame.uplift.qini(by="group"), hashed)


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("design", [(), ("weight", "propensity")])
def test_a_joint_covariance_is_that_of_each_pair_on_its_own(monkeypatch, design, ties):
    influences = []
    monkeypatch.setattr(covariance, "joint_gram", lambda i: influences.append(i) or joint_gram(i))
    data = simulate(600, *design, ties=ties, binary=not design)
    frame = pl.DataFrame(data).with_columns(pl.col("outcome") + 1e6 * bool(design))
    frame.uplift.curve("uplift", points=20, band="simultaneous", by="group", **design_of(data))
    (influence,), (rows, columns) = influences, 21 + np.indices((21, 21)).reshape(2, -1)
    with np.errstate(all="ignore"):
        pairs = prefix_products(influence.take(rows), influence.take(columns))
        found = joint_gram(influence)(slice(21, 42))
    np.testing.assert_allclose(found.ravel(), pairs, rtol=1e-8)


def test_a_long_frame_that_loses_all_its_rows_gives_nulls(monkeypatch):
    monkeypatch.setattr("uplift_frames._backends.polars._FEW_ROWS", 0)
    frame = pl.DataFrame(simulate()).with_columns(weight=0.0)
    table = frame.uplift.summary(score=MODELS, by="group", weight="weight")
    assert table["qini"].to_list() == [None] * 6


def test_a_piece_that_fails_stops_those_that_wait_for_it(monkeypatch):
    monkeypatch.setattr("uplift_frames._core.tally.CHUNK", 5)
    tally = Tally(Design(), np.array([0, 100]), {}, threads=3)

    def work(chunk):
        if chunk.ties.start == 80:
            raise MemoryError
        return chunk.tail_sums({"N": np.ones(5)})["N"]

    pieces = tally.upwards(work)
    assert [next(pieces)[0] for _ in range(3)] == [5, 10, 15]
    with pytest.raises(MemoryError):
        next(pieces)
