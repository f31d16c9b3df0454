"""A progress bar for calls that have run for a while, on a terminal or in a notebook.

The number of passes is not known beforehand, so the bar has no total. It shows the time so far,
and the rows that a streamed frame has given. A thread draws it, so it ticks during one long pass.
"""

import sys
import time
from collections.abc import Callable
from functools import wraps
from threading import Event, Lock, Thread
from typing import ParamSpec, TextIO, TypeVar

_P = ParamSpec("_P")
_Result = TypeVar("_Result")

DELAY = 2.0
"""Seconds before the bar appears."""
_TICK = 0.2
_ONE_BAR = Lock()
"""Held by the call that may show the bar. Calls inside it, or beside it, show none."""
_rows_read = 0


def count_rows(rows: int) -> None:
    global _rows_read
    _rows_read += rows


def shows_progress(function: Callable[_P, _Result]) -> Callable[_P, _Result]:
    @wraps(function)
    def call(*arguments: _P.args, **keywords: _P.kwargs) -> _Result:
        if not (_is_watched(sys.stderr) and _ONE_BAR.acquire(blocking=False)):
            return function(*arguments, **keywords)
        done = Event()
        try:
            bar = Thread(target=_draw, args=(sys.stderr, done, _rows_read), daemon=True)
            bar.start()
            try:
                return function(*arguments, **keywords)
            finally:
                done.set()
                bar.join()  # the line is clear before any warning, error or result is printed
        finally:
            _ONE_BAR.release()

    return call


def _is_watched(stream: TextIO | None) -> bool:
    """Whether this is a terminal or a notebook's cell. A logger in its place may lack `isatty`."""
    if type(stream).__module__.startswith("ipykernel."):
        return True
    return not getattr(stream, "closed", False) and bool(getattr(stream, "isatty", bool)())


def _draw(stream: TextIO, done: Event, rows_before: int) -> None:
    start = time.monotonic()
    if done.wait(DELAY):
        return
    from tqdm import tqdm

    def text() -> str:
        rows = _rows_read - rows_before
        work = f"{tqdm.format_sizeof(rows)} rows read" if rows else "working"
        return f"uplift_frames: {work} [{tqdm.format_interval(time.monotonic() - start)}]"

    with tqdm(desc=text(), file=stream, leave=False, bar_format="{desc}") as bar:
        while not done.wait(_TICK):
            bar.set_description_str(text())
