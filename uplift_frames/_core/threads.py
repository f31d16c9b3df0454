"""Run independent work on threads, which overlap because NumPy releases the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from itertools import chain, islice
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np

_Piece = TypeVar("_Piece")
_Done = TypeVar("_Done")

_MOST_THREADS = 8
"""More would only wait for the GIL, each with its own temporaries."""


def in_threads(
    work: Callable[[_Piece], _Done], pieces: Iterable[_Piece], threads: int, *, busy: bool = False
) -> Iterator[_Done]:
    """`map`, with results in order, so that no sum depends on the number of threads.

    A caller that is `busy` with each result counts as one of the threads.
    """
    return map(work, pieces) if threads == 1 else _shared_out(work, iter(pieces), threads, busy)


def _shared_out(
    work: Callable[[_Piece], _Done], pieces: Iterator[_Piece], threads: int, busy: bool
) -> Iterator[_Done]:
    first, threads = list(islice(pieces, 2)), min(threads, _MOST_THREADS)
    if len(first) < 2:
        yield from map(work, chain(first, pieces))
        return
    quiet = np.geterr()  # a new thread does not inherit it

    def quietly(piece: _Piece) -> _Done:
        with np.errstate(**quiet):
            return work(piece)

    pending: deque[Future[_Done]] = deque()
    with ThreadPoolExecutor(threads - busy) as pool:
        for piece in chain(first, pieces):
            pending.append(pool.submit(quietly, piece))
            if len(pending) > 2 * (threads - busy):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def for_each(work: Callable[[_Piece], None], pieces: Iterable[_Piece], threads: int) -> None:
    deque(in_threads(work, pieces, threads), maxlen=0)


class Relay:
    """Lets a piece of work wait for values from the piece before it, in the order they are sent."""

    def __init__(self, before: "Relay | None" = None) -> None:
        self._sent: SimpleQueue[Any] = SimpleQueue()
        self._received = None if before is None else before._sent

    def receive(self) -> Any:
        """None for the first piece."""
        value = None if self._received is None else self._received.get()
        if value is CancelledError:
            raise CancelledError
        return value

    def send(self, value: object) -> None:
        self._sent.put(value)

    def close(self) -> None:
        """After a failure, this keeps the next piece from waiting for ever."""
        self.send(CancelledError)
