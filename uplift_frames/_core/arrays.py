"""Array types, and arithmetic on segments laid end to end."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Index: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]

Table: TypeAlias = dict[str, Any]
"""Result columns by name, with the `segment` of each row. NaN is null; a str fills its column."""

CHUNK = 2**16
"""Values per chunk. More would overflow the CPU cache; with fewer, threads wait for the GIL."""
_LONG = 4096
"""The mean length of a segment from which `sums_to_end` gains by summing pairs."""


def safe_divide(numerator: Floats | float, denominator: Floats) -> Floats:
    """A quotient that counts as 0 where the denominator is 0, as an empty arm's mean does."""
    quotient: Floats = numerator / denominator
    if np.count_nonzero(empty := denominator == 0):
        quotient[empty] = 0.0
    return quotient


def null_unless(keep: Flags, values: Floats) -> Floats:
    return values if np.count_nonzero(keep) == keep.size else np.where(keep, values, np.nan)


def runs(segment: Index) -> Iterator[tuple[int, slice]]:
    """Each segment in a sorted index, with its range."""
    if len(segment):
        edges = [0, *(np.flatnonzero(segment[1:] != segment[:-1]) + 1).tolist(), len(segment)]
        for start, stop in pairwise(edges):
            yield int(segment[start]), slice(start, stop)


def chunks(length: int, size: int = CHUNK) -> list[slice]:
    return [slice(start, min(start + size, length)) for start in range(0, length, size)]


def even_parts(firsts: Index, sizes: Index, most: Index | int) -> Index:
    """Split each run into at most `most` even parts, and return their starts."""
    parts = np.minimum(sizes, most)
    run = np.arange(len(parts)).repeat(parts)
    place = np.arange(len(run)) - (parts.cumsum() - parts)[run]
    begins: Index = firsts[run] + place * sizes[run] // parts[run]
    return begins


def running_sums(values: Floats, starts: Index) -> Floats:
    """Cumulative sums that restart at each segment, so none inherits another's rounding."""
    sums = np.empty_like(values)
    for start, stop in pairwise(starts.tolist()):
        np.add.accumulate(values[start:stop], out=sums[start:stop])
    return sums


def sums_to_end(values: Floats, starts: Index) -> Floats:
    """The sum from each value to the end of its segment.

    NumPy accumulates a complex number as fast as a real one. So a long segment is read as pairs,
    which sums every second value; each such sum plus its neighbour is the whole sum.
    """
    if len(values) < _LONG * (len(starts) - 1):
        return running_sums(values[::-1], len(values) - starts[::-1])[::-1]
    values, sums = np.ascontiguousarray(values), np.empty(len(values))
    for start, stop in pairwise(starts.tolist()):
        even, half = start + (stop - start) % 2, np.empty(stop - start + 2)
        half[-2:] = 0.0
        pairs = values[even:stop].view(np.complex128)
        np.add.accumulate(pairs[::-1], out=half[even - start : -2].view(np.complex128)[::-1])
        if even > start:
            half[0] = values[start] + half[2]
        np.add(half[:-2], half[1:-1], out=sums[start:stop])
    return sums


def sum_by(group: Index, values: Floats, groups: int) -> Floats:
    return np.bincount(group, values, minlength=groups).astype(np.float64, copy=False)
