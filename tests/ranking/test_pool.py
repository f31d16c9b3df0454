"""`resolution`: exact cuts, nearly exact areas, and cells that follow the scores."""

import numpy as np
import polars as pl
import pytest

from tests.trials import assert_same, design_of, simulate
from uplift_frames import UpliftError

N = 60_000
SHAPES = {
    "uniform": lambda u: u,
    "both signs, heavy tails": lambda u: np.tan(np.pi * (u - 0.5)) ** 3,
    "600 orders of magnitude": lambda u: 10.0 ** (600 * u - 300),
    "narrow": lambda u: 1 + np.round(u * 1e6) * 2.0**-52,
    "a large tie and infinities": lambda u: np.select(
        [u < 0.01, u < 0.6, u > 0.99], [-np.inf, 0, np.inf], u
    ),
    "integers": lambda u: (u * 1e15).astype(int) - 10**14,
}
DATA = simulate(N)


def shaped(shape):
    return pl.DataFrame(DATA | {"score": SHAPES[shape](DATA["score"])})


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.any_version
def test_areas_are_within_a_hundredth_of_a_standard_error(shape):
    frame = shaped(shape)
    for method, options in (
        ("qini", {}),
        ("auuc", {}),
        ("autoc", {}),
        ("compare", {"score": ["score", "other"]}),
    ):
        pooled, exact = (
            getattr(frame.uplift, method)(resolution=r, **options) for r in (4_096, None)
        )
        assert abs(pooled["estimate"] - exact["estimate"]).item() < 0.01 * exact["std_error"].item()
        assert pooled["std_error"].item() == pytest.approx(exact["std_error"].item(), rel=0.005)


@pytest.mark.parametrize("shape", SHAPES)
def test_cells_keep_order_and_ties_and_ignore_row_order(shape):
    frame = shaped(shape)
    pooled, exact = (frame.uplift.curve(level=None, resolution=r) for r in (256, None))
    assert 60 < len(pooled) < 400
    assert_same(pooled, exact.filter(pl.col("n").is_in(pooled["n"].implode())))
    assert_same(pooled, frame.reverse().uplift.curve(level=None, resolution=256))
    large_steps = [
        table["n"].diff().filter(table["n"].diff() > 5 * N / 256).to_list()
        for table in (pooled, exact)
    ]
    assert large_steps[0] == large_steps[1]


@pytest.mark.parametrize("design", [(), ("weight", "propensity", "cluster")])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("at_k", {"k": [0.01, 0.29, 1]}),
        ("at_k", {"n": 333, "strategy": "by_group"}),
        ("curve", {"points": 30}),
        ("bins", {}),
        ("compare", {"metric": "at_k", "k": 0.3, "score": ["score", "other"]}),
        ("profit", {"value": 5, "cost": "cost", "points": 7}),
        ("cutoff", {"value": 9, "cost": "cost", "budget": 777, "points": 7}),
        ("calibration", {}),
    ],
)
@pytest.mark.in_turn("adapter")
def test_requested_cuts_stay_exact(adapter, method, options, design):
    data = simulate(12_000, *design, clusters=3_000)
    options = options | design_of(data) | {"by": "group"}
    pooled, exact = (adapter.run(method, data, resolution=r, **options) for r in (128, None))
    smoothed = pl.col("^(std_error|conf_.*|advantage_.*|p_.*|share_low|share_high)$")
    corrected = ["estimate"] * (method == "cutoff")
    assert_same(pooled.drop(smoothed).drop(corrected), exact.drop(smoothed).drop(corrected))
    np.testing.assert_allclose(
        pooled["std_error"].to_numpy(), exact["std_error"].to_numpy(), rtol=0.02
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_with_no_more_scores_than_cells_everything_is_exact(shape):
    values = np.unique(SHAPES[shape](np.random.default_rng(1).random(500)))
    if values.dtype == float:
        values = np.unique([*values, *np.nextafter(values[::9], np.inf)])
    frame = pl.DataFrame(DATA | {"score": values[(DATA["score"] ** 3 * len(values)).astype(int)]})
    assert_same(frame.uplift.curve(resolution=frame["score"].n_unique()), frame.uplift.curve())


def test_a_parquet_scan_streams(tmp_path):
    frame = shaped("uniform")
    frame.write_parquet(tmp_path / "trial.parquet", row_group_size=5_000)
    streamed = pl.scan_parquet(tmp_path / "trial.parquet").uplift.qini(resolution=2_048).collect()
    assert_same(streamed, frame.uplift.qini(resolution=2_048))


def test_the_size_of_a_batch_changes_nothing(monkeypatch):
    data = simulate(12_000, "weight", "cluster", clusters=3_000)
    trial = pl.DataFrame(data).uplift(by="group", resolution=128, **design_of(data))
    at_once = trial.bins()
    monkeypatch.setattr("uplift_frames._backends.batches.BATCH_ROWS", 700)
    assert_same(trial.bins(), at_once)


def test_rows_that_change_between_passes_are_refused():
    frames = (shaped("uniform").head(N - 999 * turn) for turn in range(50))
    source = pl.defer(lambda: next(frames), schema=shaped("uniform").schema)
    with pytest.raises(UpliftError, match="changed between two passes"):
        source.uplift.qini(resolution=256).collect()


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize(("shape", "segments"), list(zip(SHAPES, [20, 1, 3, 1, 3, 3], strict=True)))
def test_counting_in_numpy_gives_the_cells_of_joins_and_group_bys(monkeypatch, shape, segments):
    frame = shaped(shape).head(9_000).with_columns(group=pl.int_range(pl.len()) % segments)
    trial = frame.uplift(by="group", resolution=128, weight="cost" if segments == 3 else None)

    def answers():
        return [trial.bins(), trial.compare(score=["score", "other"])]

    monkeypatch.setattr("uplift_frames._backends.batches.BATCH_ROWS", 30_000)
    counted = answers()
    for faster in ("sum_leaves", "with_leaf_labels"):
        monkeypatch.delattr(f"uplift_frames._backends.polars.PolarsBackend.{faster}")
    for found, joined in zip(counted, answers(), strict=True):
        assert_same(found, joined)
