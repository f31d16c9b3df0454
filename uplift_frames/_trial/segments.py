"""Segments: the distinct `by` keys in order, and each row's number among them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from uplift_frames._core.findings import Findings
from uplift_frames._engines.rows import Rows
from uplift_frames._errors import UpliftError, listed
from uplift_frames._request.study import Slot, Study

MOST_POOLED_GROUPS = 10_000


@dataclass(frozen=True)
class Segments:
    slots: list[Slot]
    keys: pl.DataFrame
    """One row per segment, null last. It has no columns when the frame is not split."""
    on_a_scale: pl.Series | None = None
    """The one key as numbers or dates, from a host that gave it as text."""

    def __len__(self) -> int:
        return len(self.keys) if self.slots else 1

    def describe(self, number: int) -> str:
        values = zip(self.slots, self.keys.row(number), strict=True)
        return ", ".join(
            f"{s.name}={v!r}" if isinstance(v, str) else f"{s.name}={v}" for s, v in values
        )


def split(rows: Rows, study: Study) -> tuple[Rows, Segments, Findings]:
    """Add the column `segment`."""
    slots = study.role("by")
    if not slots:
        single = rows.with_columns({"segment": rows.lit(0)})
        return single, Segments([], pl.DataFrame()), Findings(None)
    rows, segments = _number_keys(rows, slots, "segment")
    findings = Findings(segments.describe)
    _warn_of_letter_case(segments, slots, "segments", findings)
    return rows, segments, findings


def group(rows: Rows, study: Study, findings: Findings) -> tuple[Rows, Segments]:
    """Add the column `group`: the rows of one segment that are ranked against each other."""
    most = None if study.resolution is None else MOST_POOLED_GROUPS
    rows, groups = _number_keys(rows, study.role("by", "within", "fold"), "group", most)
    _warn_of_letter_case(groups, study.role("within", "fold"), "groups", findings)
    return rows, groups


def _number_keys(
    rows: Rows, slots: list[Slot], column: str, most: int | None = None
) -> tuple[Rows, Segments]:
    """Keys that differ only by spaces around them, or by how accents are stored, are one."""
    names = [slot.key for slot in slots]
    for name in (name for name in names if rows.kinds[name] == "real"):
        key = rows.col(name)
        rows = rows.with_columns(
            {name: rows.when(rows.is_null(key, or_nan=True), rows.lit(None), key)}
        )
    found = rows.aggregate(names).collect(None if most is None else most + 1).select(names)
    if most is not None and len(found) > most:
        raise UpliftError(
            f"within= and fold= give more than {most:,} groups, which is the limit with "
            "resolution= and on Spark. Merge groups, or rank inside them first and pass that score."
        )
    merged = found.with_columns(_tidiest_spelling(n) for n in names if rows.kinds[n] == "text")
    keys = merged.unique().sort(names, nulls_last=True)
    numbers = merged.join(
        keys.with_row_index(column), on=names, how="left", nulls_equal=True, maintain_order="left"
    )[column]
    return _numbered(rows, found, numbers), Segments(slots, keys)


def _warn_of_letter_case(found: Segments, slots: list[Slot], noun: str, findings: Findings) -> None:
    for slot in (
        s for s in slots if found.keys[s.key].dtype in (pl.String, pl.Categorical, pl.Enum)
    ):
        spellings = found.keys[slot.key].cast(pl.String).drop_nulls().unique().sort()
        folded = spellings.str.strip_chars().str.normalize("NFC").str.to_lowercase()
        if len(twins := spellings.filter(folded.is_duplicated())):
            findings.note(
                f"{slot} has keys that differ only in letter case: "
                f"{listed([repr(t) for t in twins])}. They are kept as separate {noun}; "
                "lower-case the column if they are the same."
            )


def _numbered(rows: Rows, keys: pl.DataFrame, numbers: pl.Series) -> Rows:
    """Small whole numbers index a table directly, which is several times faster than a join."""
    key = keys.to_series()
    whole = keys.width == 1 and key.dtype.is_integer() and not key.has_nulls()
    if not (whole and key.cast(pl.Float64).is_between(0, 4 * len(key)).all()):
        return rows.join(keys.with_columns(numbers), keys.columns)
    places = key.cast(pl.Int64).to_numpy()
    table = np.zeros(places.max() + 1, dtype=np.uint32)
    table[places] = numbers.to_numpy()
    return rows.lookup(key.name, {numbers.name: table})


def _tidiest_spelling(name: str) -> pl.Expr:
    text = pl.col(name).cast(pl.String)
    looks_like = text.str.strip_chars().str.normalize("NFC")
    return pl.col(name).sort_by(text.str.len_chars(), text).first().over(looks_like)
