"""A progress bar for calls that have run for a while, on a terminal or in a notebook.

The number of passes is not known beforehand, so the bar has no total. It shows the time so far,
and the rows that a streamed frame has given. A thread draws it, so it ticks during one long pass.
"""

import sys
import time
from collections.abc import Callable
from functools import wraps
from threading import Lock, Thread
from typing import Any, ParamSpec, TextIO, TypeVar

_P = ParamSpec("_P")
_Result = TypeVar("_Result")

DELAY = 2.0
"""Seconds before the bar appears."""
_TICK = 0.2
_ONE_CALL = Lock()
"""Held by the call that may show the bar. Calls inside it, or beside it, show none."""


class _Call:
    def __init__(self) -> None:
        self.rows, self._start, self._stream = 0, time.monotonic(), sys.stderr
        self._bar: Any = None
        self._drawing, self._done = Lock(), False

    def draw(self) -> None:
        if (seconds := time.monotonic() - self._start) < DELAY:
            return
        from tqdm import tqdm

        work = f"{tqdm.format_sizeof(self.rows)} rows read" if self.rows else "working"
        text = f"uplift_frames: {work} [{tqdm.format_interval(seconds)}]"
        with self._drawing:
            if self._done:
                return
            if self._bar is None:
                self._bar = tqdm(desc=text, file=self._stream, leave=False, bar_format="{desc}")
            else:
                self._bar.set_description_str(text)

    def clear(self) -> None:
        with self._drawing:
            self._done = True
            if self._bar is not None:
                self._bar.close()


_call: _Call | None = None
_ticker: Thread | None = None
"""It serves one call after another, since starting a thread for each would slow short ones."""


def count_rows(rows: int) -> None:
    if call := _call:
        call.rows += rows


def shows_progress(function: Callable[_P, _Result]) -> Callable[_P, _Result]:
    @wraps(function)
    def watched(*arguments: _P.args, **keywords: _P.kwargs) -> _Result:
        global _call, _ticker
        call = _Call()
        if not (_is_watched(sys.stderr) and _ONE_CALL.acquire(blocking=False)):
            return function(*arguments, **keywords)
        try:
            _call = call
            if _ticker is None or not _ticker.is_alive():
                _ticker = Thread(target=_tick, name="uplift_frames progress", daemon=True)
                _ticker.start()
            return function(*arguments, **keywords)
        finally:
            _call = None
            _ONE_CALL.release()
            call.clear()  # before any warning, error or result is printed

    return watched


def _tick() -> None:
    """Draw the current call's bar, and end once there is no call."""
    global _ticker
    while True:
        time.sleep(_TICK)
        if call := _call:
            call.draw()
        elif _ONE_CALL.acquire(blocking=False):
            _ticker = None
            _ONE_CALL.release()
            return


def _is_watched(stream: TextIO | None) -> bool:
    """Whether this is a terminal or a notebook's cell. A logger in its place may lack `isatty`."""
    if type(stream).__module__.startswith("ipykernel."):
        return True
    return not getattr(stream, "closed", False) and bool(getattr(stream, "isatty", bool)())
