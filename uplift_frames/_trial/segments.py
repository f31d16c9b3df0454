"""Segments: the distinct `by` keys in order, and each row's number among them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from uplift_frames._core.evidence import Findings
from uplift_frames._engines.rows import Rows
from uplift_frames._errors import listed
from uplift_frames._request.study import Slot, Study


@dataclass(frozen=True)
class Segments:
    slots: list[Slot]
    keys: pl.DataFrame
    """One row per segment, null last. It has no columns when the frame is not split."""

    def __len__(self) -> int:
        return len(self.keys) if self.slots else 1

    def describe(self, number: int) -> str:
        values = zip(self.slots, self.keys.row(number), strict=True)
        return ", ".join(
            f"{s.name}={v!r}" if isinstance(v, str) else f"{s.name}={v}" for s, v in values
        )


def split(rows: Rows, study: Study) -> tuple[Rows, Segments, Findings]:
    """Add the column `segment`. Keys that differ only by spaces around them are one segment."""
    slots = study.role("by")
    if not slots:
        single = rows.with_columns({"segment": rows.lit(0)})
        return single, Segments([], pl.DataFrame()), Findings(None)

    names = [slot.key for slot in slots]
    for name in (name for name in names if rows.kinds[name] == "real"):
        key = rows.col(name)
        rows = rows.with_columns(
            {name: rows.when(rows.is_null(key, or_nan=True), rows.lit(None), key)}
        )
    found = rows.aggregate(names).collect().select(names)
    texts = [slot for slot in slots if rows.kinds[slot.key] == "text"]
    merged = found.with_columns(_tidiest_spelling(slot.key) for slot in texts)
    keys = merged.unique().sort(names, nulls_last=True)
    numbers = merged.join(
        keys.with_row_index("segment"),
        on=names,
        how="left",
        nulls_equal=True,
        maintain_order="left",
    )["segment"]

    segments = Segments(slots, keys)
    findings = Findings(segments.describe)
    for slot in texts:
        spellings = keys[slot.key].cast(pl.String).drop_nulls().unique().sort()
        twins = spellings.filter(spellings.str.strip_chars().str.to_lowercase().is_duplicated())
        if len(twins):
            findings.note(
                f"{slot} has keys that differ only in letter case: "
                f"{listed([repr(t) for t in twins])}. They are kept as separate segments; "
                "lower-case the column if they are the same."
            )
    return _numbered(rows, found, numbers), segments, findings


def _numbered(rows: Rows, keys: pl.DataFrame, numbers: pl.Series) -> Rows:
    """Small whole numbers index a table directly, which is several times faster than a join."""
    key = keys.to_series()
    whole = keys.width == 1 and key.dtype.is_integer() and not key.has_nulls()
    if not (whole and key.cast(pl.Float64).is_between(0, 4 * len(key)).all()):
        return rows.join(keys.with_columns(numbers), keys.columns)
    places = key.cast(pl.Int64).to_numpy()
    table = np.zeros(places.max() + 1, dtype=np.uint32)
    table[places] = numbers.to_numpy()
    return rows.lookup(key.name, {"segment": table})


def _tidiest_spelling(name: str) -> pl.Expr:
    text = pl.col(name).cast(pl.String)
    looks_like = text.str.strip_chars().str.normalize("NFC")
    return pl.col(name).sort_by(text.str.len_chars(), text).first().over(looks_like)
