"""Rows as NumPy arrays: order keys, packed factors, and sums by counting.

An *order key* is an int64 that rises as the score falls. With m an integer in the same order as
the score, it is -1 - m, which cannot overflow. For a float, m is its sign times the bits of its
magnitude, so -0.0 ties with 0.0 and infinities are the extremes.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, reduce

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend
from uplift_frames._core.arrays import CHUNK, Floats, Index, chunks
from uplift_frames._core.sums import Design, Term
from uplift_frames._core.threads import in_threads

_SAMPLE = 2**14


def float_key(score: pl.Expr) -> pl.Expr:
    bits = score.abs().reinterpret(dtype=pl.Int64)
    return pl.when(score < 0).then(bits - 1).otherwise(-1 - bits)


def order_keys(scores: np.ndarray) -> Index:
    """`Backend.order_key` for an array."""
    if scores.dtype == np.uint64:
        scores = (scores ^ np.uint64(2**63)).view(np.int64)
    if scores.dtype != np.float64:
        return ~scores.astype(np.int64, copy=False)
    bits = scores.view(np.int64)
    sign = bits >> 63
    keys: Index = bits & (2**63 - 1)
    keys ^= sign
    keys -= sign
    return np.invert(keys, out=keys)


def decode_floats(keys: Index) -> Floats:
    ordered = ~keys
    return np.copysign(np.abs(ordered).view(np.float64), ordered)


def decoder(rows: Backend, name: str) -> Callable[[Index], Floats]:
    if rows.kinds[name] == "real":
        return decode_floats
    if rows.unsigned(name):
        return lambda keys: ((~keys).view(np.uint64) ^ np.uint64(2**63)).astype(np.float64)
    return lambda keys: (~keys).astype(np.float64)


_NO_BIT, *_BITS = (pl.Series([byte], dtype=pl.UInt8) for byte in (0, 1, 2, 4, 8, 16, 32, 64, 128))


def threads_for(rows: int) -> int:
    """As many threads as the user allows polars, if there is enough work to share."""
    shares = rows // (4 * CHUNK)
    return min(pl.thread_pool_size(), shares) if shares > 1 else 1


@lru_cache(maxsize=1024)
def _bits_of(term: Term, flags: tuple[str, ...]) -> tuple[int, int]:
    """The bits of a pattern that a term reads, and those of them that it needs set."""
    must_be_set = sum(1 << place for place, name in enumerate(flags) if name in term)
    must_be_clear = 1 << flags.index("t") if "c" in term else 0  # c means not t
    return must_be_set | must_be_clear, must_be_set


@dataclass(frozen=True)
class Factors:
    """The factors of some rows. Each array is (rows,).

    A row's true-or-false factors are packed into one byte, its *pattern*, in which bit i is
    `flags[i]`. One byte is cheap to carry through a sort. And counting the rows of each pattern
    gives every term that multiplies flags alone, in one pass.
    """

    flags: Sequence[str]
    patterns: Index
    reals: Mapping[str, np.ndarray]

    def term(self, term: Term) -> np.ndarray:
        """Each row's value of a term, as `Backend.term` gives it."""
        parts = [self.reals[name] for name in term if name in self.reals]
        read, must_be_set = _bits_of(term, tuple(self.flags))
        if read or not parts:
            parts.append(self.patterns & read == must_be_set)
        return reduce(operator.mul, parts)

    def products(self, terms: Sequence[Term]) -> list[Term]:
        """The terms without their flags: what `total` needs summed for each pattern."""
        return sorted({self._flags_and_reals(term)[1] for term in terms})

    def total(self, term: Term, sums: Mapping[Term, Floats]) -> Floats:
        """Add up a term's product over the patterns that have its flags.

        Call it on `Columns.every_pattern()`. Each of `sums` is (n * patterns,), and this is (n,).
        """
        flags, product = self._flags_and_reals(term)
        by_pattern = sums[product].reshape(-1, len(self.patterns))
        first, *others = (by_pattern[:, pattern] for pattern in np.flatnonzero(self.term(flags)))
        return sum(others, first)

    def take(self, rows: Index | slice) -> Factors:
        reals = {name: values[rows] for name, values in self.reals.items()}
        return Factors(self.flags, self.patterns[rows], reals)

    def _flags_and_reals(self, term: Term) -> tuple[Term, Term]:
        reals = tuple(factor for factor in term if factor in self.reals)
        return tuple(factor for factor in term if factor not in reals), reals


@dataclass(frozen=True)
class Columns:
    """Rows in memory, with the column `score`, the factors and, if there are several, `segment`."""

    frame: pl.DataFrame
    score: str
    wide: bool
    """The score is of an integer type that NumPy lacks."""
    flags: Sequence[str]
    reals: Sequence[str]
    segments: int

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: Index | slice) -> Columns:
        return replace(self, frame=self.frame[rows])

    def scores(self, rows: Index | None = None) -> np.ndarray:
        scores = self.frame.get_column(self.score)
        scores = scores if rows is None else scores.gather(rows)
        return (scores.cast(pl.Int64) if self.wide else scores).to_numpy()

    def segment(self) -> Index | None:
        return self.frame.get_column("segment").to_numpy() if self.segments > 1 else None

    def factors(self) -> Factors:
        column = self.frame.get_column
        # Choosing between two bytes is ten times as fast as casting the flag.
        bits = [
            bit.zip_with(column(n), _NO_BIT).to_numpy()
            for n, bit in zip(self.flags, _BITS, strict=False)
        ]
        patterns = reduce(operator.or_, bits) if bits else np.zeros(len(self), dtype=np.uint8)
        return Factors(self.flags, patterns, {name: column(name).to_numpy() for name in self.reals})

    def every_pattern(self) -> Factors:
        """One made-up row for each pattern of the flags."""
        reals = dict.fromkeys(self.reals, np.empty(0))
        return Factors(self.flags, np.arange(2 ** len(self.flags)), reals)

    @cached_property
    def sample(self) -> Index:
        """The sorted order keys of some thousands of rows, drawn evenly from the whole frame."""
        step = max(len(self) // _SAMPLE, 1)
        firsts = np.arange(len(self) // step) * step
        rows = firsts + np.random.default_rng(0).integers(step, size=len(firsts))
        return np.sort(order_keys(self.scores(rows)))


def columns_reader(
    rows: Backend, score: str, terms: Sequence[Term], design: Design, segments: int
) -> tuple[list[str], Callable[[pl.DataFrame], Columns]]:
    """The columns that these terms need, and a function from a batch to `Columns`."""
    factors = sorted({"t" if factor == "c" else factor for term in terms for factor in term})
    flags = [name for name in factors if name in design.flags][-len(_BITS) :]
    reals, wide = [name for name in factors if name not in flags], rows.kinds.get(score) == "wide"
    names = ["segment", *factors, score] if segments > 1 else [*factors, score]
    return names, lambda frame: Columns(frame, score, wide, flags, reals, segments)


def columns_of(
    rows: Backend, score: str, terms: Sequence[Term], design: Design, segments: int
) -> Columns:
    names, as_columns = columns_reader(rows, score, terms, design, segments)
    return as_columns(rows.held(names))


def count_by_number(
    columns: Columns, count: int, number_of: Callable[[np.ndarray], Index], terms: Sequence[Term]
) -> tuple[Index, dict[Term, Floats]]:
    """Sum each term by segment and number. `number_of` maps scores to numbers below `count`.

    A row's *code* is its flat index in an array of shape (count, segments, patterns). Returns
    the codes, (rows,), and each term's sums, (segments * count,).
    """
    every_pattern = columns.every_pattern()
    patterns, products = len(every_pattern.patterns), every_pattern.products(terms)
    size = count * columns.segments * patterns
    codes = np.empty(len(columns), np.min_scalar_type(size))

    def sums_by_code(at: slice) -> Floats:
        """Sum one chunk of rows, as (products, size), and fill in their codes."""
        piece = columns.take(at)
        factors, segment, code = piece.factors(), piece.segment(), codes[at]
        code[:] = number_of(piece.scores()) if count > 1 else 0
        code *= columns.segments * patterns
        if segment is not None:
            code += segment.astype(code.dtype) * code.dtype.type(patterns)
        code += factors.patterns
        index = code.astype(np.intp)
        weights = (factors.term(product) if product else None for product in products)
        return np.array([np.bincount(index, each, size) for each in weights], dtype=np.float64)

    pieces = chunks(len(columns), max(4 * CHUNK, 4 * size))
    totals = sum(
        in_threads(sums_by_code, pieces, threads_for(len(columns))), np.zeros((len(products), size))
    )
    segment_first = totals.reshape(len(products), count, columns.segments, patterns).swapaxes(1, 2)
    by_product = dict(zip(products, segment_first.reshape(totals.shape), strict=True))
    return codes, {term: every_pattern.total(term, by_product) for term in terms}
