"""Callbacks that fill polars' thread pool still finish. A hang would stop only the subprocess."""

import os
import subprocess
import sys

import pytest

from tests.trials import ROOT

SCRIPT = """
import polars as pl
from polars.testing import assert_frame_equal

import uplift_frames

small = uplift_frames.datasets.make_campaign(3_000)
large = uplift_frames.datasets.make_campaign(600_000)  # enough for our own threads to start
sources = [(small, {"by": "segment", "resolution": 256 + i}) for i in range(5)]
sources += [(large, {"level": level}) for level in (0.8, 0.9, 0.95)]
expected = [frame.uplift.qini(**study).select("estimate") for frame, study in sources]
plans = [frame.lazy().uplift.qini(**study).select("estimate") for frame, study in sources]
scores = [(pl.col("score") + i).uplift.qini().alias(str(i)) for i in range(3)]
for engine in ("in-memory", "streaming"):
    assert_frame_equal(pl.concat(plans).collect(engine=engine), pl.concat(expected))
    assert_frame_equal(pl.concat(pl.collect_all(plans[:5], engine=engine)), pl.concat(expected[:5]))
    assert plans[0].join(plans[1], how="cross").collect(engine=engine).shape == (9, 2)
    found = large.lazy().select(scores).collect(engine=engine).row(0)
    assert max(abs(each - expected[-1].item()) for each in found) < 1e-9
"""


@pytest.mark.parametrize("threads", [1, 2])
def test_more_lazy_results_than_threads_finish(threads):
    environment = os.environ | {"POLARS_MAX_THREADS": str(threads)}
    subprocess.run(
        [sys.executable, "-c", SCRIPT], env=environment, cwd=ROOT, timeout=120, check=True
    )
