"""Tells `logging` of each pass over a frame that is not held in memory."""

import logging
import time
from collections.abc import Callable

import polars as pl

from uplift_frames._errors import counted

_LOGGER = logging.getLogger("uplift_frames")


def logged_pass(source: str, read: Callable[[], pl.DataFrame]) -> pl.DataFrame:
    start = time.perf_counter()
    table = read()
    seconds, rows = time.perf_counter() - start, counted(len(table), "row")
    _LOGGER.info("A pass over the %s frame took %.1f s and gave %s of sums.", source, seconds, rows)
    return table
