"""Weighted sums of the profiled columns: of a number itself, and of each category's flag."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats
from uplift_frames._core.data import TraitSums
from uplift_frames._engines.rows import Expr, Named, Rows, per_segment
from uplift_frames._request.study import Slot
from uplift_frames._trial.labels import Labels, find_categories
from uplift_frames._trial.trial import Trial


class Traits:
    """Finds each column's categories or range once, for all models."""

    def __init__(self, trial: Trial) -> None:
        self._rows, self._segments = trial.rows, len(trial.segments)
        self._slots = trial.study.role("profile")
        self._numeric = [slot for slot in self._slots if trial.rows.kinds[slot.key] != "text"]

    def sums(self, rows: Rows, weights: Named) -> Iterator[TraitSums]:
        """All the numbers take one pass, and each text column another."""
        categories = self._categories
        rows = rows.with_columns({f"weight_{name}": each for name, each in weights.items()})
        rows = rows.settled(
            ["segment", *(s.key for s in self._slots), *(f"weight_{n}" for n in weights)]
        )
        weights = {name: rows.col(f"weight_{name}") for name in weights}
        numbers = dict(self._of_numbers(rows, weights)) if self._numeric else {}
        for slot in self._slots:
            if slot.key in numbers:
                yield numbers[slot.key]
            else:
                table = rows.aggregate(["segment", slot.key], sums=weights).collect()
                yield from self._of_categories(table, categories[slot.key], list(weights))

    @cached_property
    def _categories(self) -> dict[str, Labels]:
        texts = [slot for slot in self._slots if slot not in self._numeric]
        return {slot.key: find_categories(self._rows, slot) for slot in texts}

    @cached_property
    def _ranges(self) -> dict[str, Floats]:
        """Per segment, a column's `low_` and `high_`, and how many are `other_` than 0 or 1."""
        rows = self._rows
        values = {s.key: _unless_missing(rows, s, rows.lit(None)) for s in self._numeric}
        filled = {s.key: _unless_missing(rows, s, rows.lit(0.0)) for s in self._numeric}
        ends = rows.aggregate(
            ["segment"],
            counts={f"other_{key}": (x != 0) & (x != 1) for key, x in filled.items()},
            lows={f"low_{key}": each for key, each in values.items()},
            highs={f"high_{key}": each for key, each in values.items()},
        )
        return dict(per_segment(ends.collect().fill_null(0), self._segments))

    @cached_property
    def _centres(self) -> dict[str, Floats]:
        """The point of each range nearest to 0, so that squares keep their digits."""
        found, keys = self._ranges, [slot.key for slot in self._numeric]
        return {key: np.clip(0.0, found[f"low_{key}"], found[f"high_{key}"]) for key in keys}

    def _of_numbers(self, rows: Rows, weights: Named) -> Iterator[tuple[str, TraitSums]]:
        rows = rows.lookup("segment", {f"centre_{key}": c for key, c in self._centres.items()})
        wanted: dict[str, Expr] = {}
        for slot in self._numeric:
            centre = rows.col(f"centre_{slot.key}")
            x = _unless_missing(rows, slot, centre) - centre
            for power, factor in enumerate((rows.real(~_is_missing(rows, slot)), x, x * x)):
                wanted |= {f"{slot.key}_{power}_{name}": w * factor for name, w in weights.items()}
        found = per_segment(rows.aggregate(["segment"], sums=wanted).collect(), self._segments)
        for slot in self._numeric:
            powers = ({name: found[f"{slot.key}_{p}_{name}"] for name in weights} for p in range(3))
            known, sums, squares = powers
            holds = "numbers" if self._ranges[f"other_{slot.key}"].any() else "flags"
            centre = self._centres[slot.key]
            yield slot.key, TraitSums(str(slot.name), None, holds, known, sums, squares, centre)

    def _of_categories(
        self, table: pl.DataFrame, labels: Labels, names: Sequence[str]
    ) -> Iterator[TraitSums]:
        """Nulls and blanks are a last category, which has no label."""
        shown: list[str | None] = [str(each[0]).strip() for each in labels.spellings.values()]
        place = {text: i for i, each in enumerate(labels.spellings.values()) for text in each}
        category = np.array([place.get(text, len(shown)) for text in table[labels.slot.key]], int)
        shown += [None] * bool((category == len(shown)).any())
        cell, shape = table["segment"].to_numpy() * len(shown) + category, (-1, len(shown))
        sums: dict[str, np.ndarray] = {
            name: np.bincount(cell, table[name].to_numpy(), self._segments * len(shown)).reshape(
                shape
            )
            for name in names
        }
        known, column = {name: each.sum(axis=1) for name, each in sums.items()}, labels.slot.name
        for number, label in enumerate(shown):
            own = {name: each[:, number] for name, each in sums.items()}
            yield TraitSums(str(column), label, "categories", known, own, own, np.zeros(1))


def _is_missing(rows: Rows, slot: Slot) -> Expr:
    return rows.is_null(rows.col(slot.key), or_nan=rows.kinds[slot.key] == "real")


def _unless_missing(rows: Rows, slot: Slot, filler: Expr) -> Expr:
    return rows.when(_is_missing(rows, slot), filler, rows.real(rows.col(slot.key)))
