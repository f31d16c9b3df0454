"""A polars trial, read as arrays: one model's scores, and the factors of terms."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats, Index, stretches
from uplift_frames._core.sums import Term
from uplift_frames._core.threads import for_each
from uplift_frames._engines.batches import in_batches
from uplift_frames._engines.keys import order_keys
from uplift_frames._engines.polars import PolarsRows
from uplift_frames._ranking.order import Order, threads_for
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial

_SAMPLE = 2**14
_NO_BIT, *_BITS = (pl.Series([byte], dtype=pl.UInt8) for byte in (0, 1, 2, 4, 8, 16, 32, 64, 128))


@dataclass(frozen=True)
class Factors:
    """Some rows' factors. The flags share a byte, which can ride along in a sort or a count."""

    flags: Sequence[str]
    bits: Index
    reals: Mapping[str, np.ndarray]

    def parted(self, term: Term) -> tuple[Term, Term]:
        """A term's flags, and its other factors."""
        reals = tuple(factor for factor in term if factor in self.reals)
        return tuple(factor for factor in term if factor not in reals), reals

    def term(self, term: Term) -> np.ndarray:
        """Each row's value, as `Rows.term` gives it."""
        flags, reals = self.parted(term)
        parts = [self.reals[name] for name in reals]
        if flags or not reals:
            wanted = sum(1 << self.flags.index(name) for name in flags if name != "c")
            read = wanted | (1 << self.flags.index("t") if "c" in flags else 0)
            parts.append(self.bits & read == wanted)
        return reduce(operator.mul, parts)

    def products(self, terms: Sequence[Term]) -> list[Term]:
        """What must be summed for each kind of row, to give `total` of these terms."""
        return sorted({self.parted(term)[1] for term in terms})

    def total(self, term: Term, sums: Mapping[Term, Floats]) -> Floats:
        """A term's sum in each cell, from sums by cell and kind. These rows are the kinds."""
        flags, product = self.parted(term)
        by_kind = sums[product].reshape(-1, len(self.bits))
        first, *others = (by_kind[:, kind] for kind in np.flatnonzero(self.term(flags)))
        return sum(others, first)

    def take(self, rows: Index | slice) -> Factors:
        reals = {name: values[rows] for name, values in self.reals.items()}
        return Factors(self.flags, self.bits[rows], reals)

    def in_order(self, order: Order) -> Factors:
        """`order` carried the bits as its cargo."""
        reals = {name: gathered(values, order.rows) for name, values in self.reals.items()}
        return Factors(self.flags, order.cargo, reals)


def gathered(values: np.ndarray, rows: Index) -> np.ndarray:
    found = np.empty(len(rows), values.dtype)

    def gather(at: slice) -> None:
        values.take(rows[at], out=found[at], mode="clip")  # "raise" would copy once more

    for_each(gather, stretches(len(rows)), threads_for(len(rows)))
    return found


@dataclass(frozen=True)
class Columns:
    """`frame` has `score`, the factors and, if there are several segments, `segment`."""

    frame: pl.DataFrame
    flags: Sequence[str]
    reals: Sequence[str]
    segments: int

    def __len__(self) -> int:
        return len(self.frame)

    def take(self, rows: Index | slice) -> Columns:
        return replace(self, frame=self.frame[rows])

    def scores(self) -> np.ndarray:
        return self.frame["score"].to_numpy()

    def segment(self) -> Index | None:
        return self.frame["segment"].to_numpy() if self.segments > 1 else None

    def factors(self) -> Factors:
        bits = np.zeros(len(self), dtype=np.uint8)
        for name, bit in zip(self.flags, _BITS, strict=False):
            # Choosing between two bytes is ten times as fast as casting the flag.
            bits |= bit.zip_with(self.frame[name], _NO_BIT).to_numpy()
        return Factors(self.flags, bits, {name: self.frame[name].to_numpy() for name in self.reals})

    def kinds(self) -> Factors:
        """One row for each setting of the flags."""
        reals = dict.fromkeys(self.reals, np.empty(0))
        return Factors(self.flags, np.arange(2 ** len(self.flags)), reals)

    @cached_property
    def sample(self) -> Index:
        """The sorted keys of a random row from each of many equal stretches."""
        step = max(len(self) // _SAMPLE, 1)
        strata = np.arange(len(self) // step)
        rows = strata * step + np.random.default_rng(0).integers(step, size=len(strata))
        return np.sort(order_keys(self.frame["score"].gather(rows).to_numpy()))


def score_of(trial: Trial, slot: Slot) -> pl.Expr:
    """In a type that NumPy has."""
    score = pl.col(slot.key)
    return score.cast(pl.Int64) if trial.rows.kinds.get(slot.key) == "wide" else score


def columns_of(trial: Trial, slot: Slot, terms: Sequence[Term]) -> Columns:
    rows, columns = _planned(trial, slot, terms)
    return columns(rows.held())


def batches_of(
    trial: Trial, slot: Slot, terms: Sequence[Term]
) -> tuple[Columns, Iterator[Columns]]:
    """The columns without rows, and then the rows, never all at once."""
    rows, columns = _planned(trial, slot, terms)
    none = columns(pl.DataFrame(schema=rows.plan.collect_schema()))
    return none, map(columns, in_batches(rows.plan, small=True))


def _planned(
    trial: Trial, slot: Slot, terms: Sequence[Term]
) -> tuple[PolarsRows, Callable[[pl.DataFrame], Columns]]:
    assert isinstance(trial.rows, PolarsRows)
    factors = sorted({"t" if factor == "c" else factor for term in terms for factor in term})
    flags = [name for name in factors if name in trial.design.flags][-len(_BITS) :]
    reals, segments = [name for name in factors if name not in flags], len(trial.segments)
    rows = trial.rows.with_columns({"score": score_of(trial, slot)})
    rows = rows.select([*["segment"] * (segments > 1), *factors, "score"])
    return rows, lambda frame: Columns(frame, flags, reals, segments)
