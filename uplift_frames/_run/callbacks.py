"""Runs queries inside a callback of polars, without starving its thread pool."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import polars as pl

_Result = TypeVar("_Result")
_STUB = pl.DataFrame({"done": [True]})


def off_the_pool(work: Callable[[], _Result]) -> _Result:
    """The result of `work`, while the calling thread goes on serving polars' pool.

    Polars may run a callback on a worker of its pool. The library's own threads, and the one behind
    `collect_batches`, need a free worker, so with a callback on each they would wait for ever.
    Polars' in-memory engine runs a Python source on another thread, and lets the worker take other
    jobs meanwhile. On polars 1.44 no other kind of callback does.
    """
    result: Future[_Result] = Future()

    def source() -> pl.DataFrame:
        try:
            result.set_result(work())
        except Exception as error:  # polars would turn it into one of its own
            result.set_exception(error)
        return _STUB

    pl.defer(source, schema=_STUB.schema).collect(engine="in-memory")
    return result.result()
