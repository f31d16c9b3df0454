"""Each pass over a streamed or Spark frame is one INFO record."""

import logging

import pytest

from tests.scans import counted_scan
from tests.trials import simulate

DATA = simulate(900, "cluster")


@pytest.fixture
def records(caplog):
    caplog.set_level(logging.INFO, "uplift_frames")
    return lambda: [record for record in caplog.records if record.name == "uplift_frames"]


@pytest.mark.parametrize("design", [{}, {"by": "group", "cluster": "cluster"}])
def test_a_streamed_frame_logs_once_for_each_time_that_it_is_read(records, design):
    frame, reads = counted_scan(DATA)
    frame.uplift.qini(resolution=64, **design).collect()
    assert len(records()) == len(reads) > 1
    assert {record.levelno for record in records()} == {logging.INFO}
    assert "A pass over the streamed frame took" in records()[0].getMessage()


def test_rows_in_memory_log_nothing(records, adapter):
    adapter.qini(DATA)
    assert not records()


def test_spark_logs_once_for_each_job(records, spark_adapter, monkeypatch):
    frame, jobs = spark_adapter.frame(DATA), []
    fetch = type(frame).toArrow
    monkeypatch.setattr(type(frame), "toArrow", lambda self: jobs.append(1) or fetch(self))
    frame.uplift.qini()
    assert len(records()) == len(jobs) > 1
