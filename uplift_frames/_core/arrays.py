"""Array types, and arithmetic on segments laid end to end."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeAlias, cast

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
"""The mean length of a segment from which `sums_to_end` takes one column at a time."""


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


def sums_to_end(columns: Sequence[Floats], starts: Index) -> list[Floats]:
    """For each column, the sum from each value to the end of its segment.

    NumPy accumulates a complex number as fast as a real one, so two sums are taken at once: of two
    columns, or in long segments of a column's even and odd places, which need no copy.
    """
    size, sums = int(starts[-1]), []
    if size >= _LONG * (len(starts) - 1):
        return [_by_even_and_odd(np.ascontiguousarray(each), starts) for each in columns]
    for at in chunks(len(columns), 2):
        pairs = np.empty(size, np.complex128)
        pairs.real, pairs.imag = columns[at][0][::-1], columns[at][-1][::-1]
        summed = running_sums(cast(Floats, pairs), size - starts[::-1])[::-1]
        sums += [summed.real.copy(), summed.imag.copy()]
    return sums[: len(columns)]


def _by_even_and_odd(values: Floats, starts: Index) -> Floats:
    """The sum of every second value from a place on, plus its neighbour's, is the whole sum."""
    sums = np.empty(len(values))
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
