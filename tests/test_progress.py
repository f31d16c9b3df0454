"""A long call shows a bar on a terminal or in a notebook, and nothing anywhere else.

No test depends on a call's speed: a slow call is one that waits until its bar has been seen.
"""

import io
import os
import select
import sys
import threading

import pytest

from uplift_frames import UpliftError, _progress
from uplift_frames.datasets import make_campaign

PATIENCE = 60
PANDAS = make_campaign(500, frame="pandas")


class Screen:
    """A file to write to, and what has come out of its other end."""

    def __init__(self, ends):
        self._reader, self.file, self.text = ends[0], os.fdopen(ends[1], "w"), ""

    def wait_for(self, words, times=1):
        while self.text.count(words) < times:
            assert select.select([self._reader], [], [], PATIENCE)[0], self.text
            self.text += os.read(self._reader, 4096).decode()

    def so_far(self):
        print("<end>", end="", file=self.file, flush=True)
        self.wait_for("<end>")
        return self.text.removesuffix("<end>")

    def close(self):
        self.file.close()
        os.close(self._reader)


@pytest.fixture
def screen(monkeypatch):
    """Call it inside the test, since pytest replaces stderr again after the fixtures."""
    opened = []

    def attach(kind, delay=0):
        ends = os.pipe() if kind == "pipe" else pytest.importorskip("pty").openpty()
        if kind == "terminal":
            pytest.importorskip("termios").tcsetwinsize(ends[1], (24, 80))
        opened.append(Screen(ends))
        monkeypatch.setattr(sys, "stderr", opened[0].file)
        monkeypatch.setattr(_progress, "DELAY", delay)
        return opened[0]

    yield attach
    monkeypatch.undo()
    opened[0].close()


def is_cleared(text):
    *_, last, blank, rest = text.split("\r")
    return rest == "" and blank.isspace() and len(blank) >= len(last.rstrip())


def test_the_bar_ticks_during_one_step_and_is_cleared(screen):
    terminal = screen("terminal")
    PANDAS.uplift.qini(
        score=lambda d: terminal.wait_for("uplift_frames: working [", 3) or d["score"]
    )
    assert is_cleared(terminal.so_far())
    assert "\n" not in terminal.text


def test_the_bar_is_cleared_before_an_error(screen):
    terminal = screen("terminal")
    with pytest.raises(UpliftError, match="ZeroDivisionError"):
        PANDAS.uplift.qini(score=lambda _: terminal.wait_for("working") or 1 / 0)
    assert is_cleared(terminal.so_far())


def test_the_bar_counts_the_rows_of_a_streamed_frame(screen, monkeypatch):
    terminal = screen("terminal")

    def count_and_wait(rows):
        _progress.count_rows(rows)
        terminal.wait_for("uplift_frames: 500 rows read [")

    monkeypatch.setattr("uplift_frames._backends.batches.count_rows", count_and_wait)
    make_campaign(500).lazy().uplift.qini(resolution=16).collect()
    assert is_cleared(terminal.so_far())


def test_a_call_that_ends_before_the_delay_shows_nothing(screen):
    terminal = screen("terminal", delay=3600)
    PANDAS.uplift.qini(score=lambda d: _progress._call.draw() or d["score"])
    assert terminal.so_far() == ""


def test_a_pipe_gets_nothing_however_long_the_call(screen):
    def tick(frame):
        if _progress._call:
            _progress._call.draw()
        return frame["score"]

    pipe = screen("pipe")
    PANDAS.uplift.qini(score=tick)
    assert pipe.so_far() == ""


def test_a_notebooks_cell_gets_the_bar(monkeypatch):
    written = threading.Event()

    class OutStream(io.StringIO):
        __module__ = "ipykernel.iostream"

        def write(self, text):
            written.set()
            return super().write(text)

    monkeypatch.setattr(sys, "stderr", cell := OutStream())
    monkeypatch.setattr(_progress, "DELAY", 0)
    PANDAS.uplift.qini(score=lambda d: written.wait(PATIENCE) * d["score"])
    assert "uplift_frames: working" in cell.getvalue()
    assert is_cleared(cell.getvalue())


@pytest.mark.parametrize("stream", [None, object()])
def test_a_program_without_a_real_stderr_gets_its_result(monkeypatch, stream):
    expected = PANDAS.uplift.qini()
    monkeypatch.setattr(sys, "stderr", stream)
    assert PANDAS.uplift.qini().equals(expected)
