"""Segments: the distinct `by` keys in order, and each row's number among them."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend, Named
from uplift_frames._core.arrays import Floats, Index, runs
from uplift_frames._errors import TooLittleError, UpliftError, Warnings, listed, shown
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study
from uplift_frames._trial.periods import in_iso_form, is_iso_text, require_iso
from uplift_frames._trial.selection import Census

MOST_POOLED_GROUPS = 10_000
_MOST_NESTED = 1_000_000
_SPELLINGS = 100
"""Keys are refused before they are tidied if there are this many times more than the limit."""


@dataclass(frozen=True)
class Nesting:
    """Segments are in the order of `by`, and then of the inner key. Arrays have one entry each."""

    name: str
    """The inner column's name in results."""
    outer: Index
    """The number of the `by` segment that each lies in."""
    place: Index
    """The rank of its inner key among all of that column's values, from 0. Null is last."""
    labels: Sequence[str | None]
    """Its inner key, as text."""
    census: Floats | None = None
    """(segments, 2): the people whom a live rule selected, and all people; NaN if unknown."""

    @property
    def siblings(self) -> list[slice]:
        """The segments inside each `by` segment."""
        return [at for _, at in runs(self.outer)]

    @property
    def outer_so_far(self) -> Index:
        """How many `by` segments have appeared by each segment's own place."""
        firsts = np.sort(self.place[[at.start for at in self.siblings]])
        return np.searchsorted(firsts, self.place, side="right")


@dataclass(frozen=True)
class Segments:
    inputs: list[InputColumn]
    keys: pl.DataFrame
    """One row per segment, null last. It has no columns when the frame is not split."""
    on_a_scale: pl.Series | None = None
    """The only key as numbers or dates, if the adapter passed it as text."""
    nesting: Nesting | None = None
    """Set if the last input is an inner key."""
    inner: pl.Series | None = None
    """In `outer`, the inner key of each of the finer segments."""
    restored: list[tuple[Hashable, ...]] | None = None
    """The caller's own keys, if the adapter passed some as text."""

    @property
    def outer(self) -> "Segments":
        """The segments of `by` alone."""
        if self.nesting is None:
            return self
        firsts = [at.start for at in self.nesting.siblings]
        *by, inner = self.inputs
        return Segments(by, self.keys[firsts].drop(inner.key), inner=self.keys[inner.key])

    def as_given(self) -> list[tuple[Hashable, ...]]:
        """Each segment's key, in the caller's own values."""
        return (self.restored or self.keys.rows()) if self.inputs else [()]

    def __len__(self) -> int:
        return len(self.keys) if self.inputs else 1

    def describe(self, number: int) -> str:
        values = zip(self.inputs, self.keys.row(number), strict=True)
        return ", ".join(
            f"{s.name}={shown(v)}" if isinstance(v, str) else f"{s.name}={v}" for s, v in values
        )


UNSPLIT = Segments([], pl.DataFrame())


def split(
    rows: Backend, study: Study, warnings: Warnings, census: Census | None = None
) -> tuple[Backend, Segments, Warnings]:
    """Add the column `segment`. The returned `Warnings` shares the given one's messages."""
    inputs = study.splits
    if not inputs:
        return rows.with_columns({"segment": rows.lit(0)}), UNSPLIT, warnings
    if study.inner:
        rows, segments = _nested(rows, study, census)
    else:
        rows, segments, _ = number_keys(rows, inputs, "segment")
    _warn_of_letter_case(segments, inputs, "segments", warnings)
    outer = None if segments.nesting is None else segments.nesting.outer
    return rows, segments, replace(warnings, describe=segments.describe, outer=outer)


def _nested(rows: Backend, study: Study, census: Census | None) -> tuple[Backend, Segments]:
    """Segments for the pairs of a `by` key and an inner key that occur, in the census if given."""
    (column,) = study.inner
    limit = column.inner_limit
    assert limit is not None

    def refuse_over(most: int, keys: pl.DataFrame) -> None:
        count, cut_short = keys[column.key].drop_nulls().n_unique(), len(keys) > _MOST_NESTED
        if count > most:
            found = f"{'at least ' if cut_short else ''}{count:,} distinct values"
            raise UpliftError(f"{column} has {found}, {limit.remedy}")

    def check(found: pl.DataFrame) -> None:
        refuse_over(_SPELLINGS * limit.most, found)
        if len(found) > _MOST_NESTED:
            raise UpliftError(
                f"by= and {column} give more than {_MOST_NESTED:,} segments; use fewer in by=."
            )
        if is_iso_text(found, column):
            require_iso(found, column)

    among, aggregates = census or (None, {})
    rows, segments, sizes = number_keys(
        rows, study.splits, "segment", _MOST_NESTED, check, among, **aggregates
    )
    keys, by = segments.keys, [each.key for each in study.role("by")]
    refuse_over(limit.most, keys)
    outer = keys.select(pl.struct(by).rle_id()).to_series() if by else pl.Series([0] * len(keys))
    place = keys.select(_order(keys, column).rank("dense")).to_series() - 1
    place = place.fill_null(place.drop_nulls().n_unique())
    inner = keys[column.key]
    inner = inner.cast(pl.String) if inner.dtype == pl.Float32 else inner  # 0.1, not 0.100000001
    labels = [None if key is None else as_text(key) for key in inner]
    outers, places = (each.cast(pl.Int64).to_numpy() for each in (outer, place))
    nesting = Nesting(str(column.name), outers, places, labels, _people(sizes) if census else None)
    return rows, replace(segments, nesting=nesting)


def _people(sizes: pl.DataFrame) -> Floats:
    if "everyone" not in sizes:  # each row is one person
        sizes = sizes.with_columns(everyone="rows", unknown=0)
    selected, everyone, unknown = (
        np.bincount(sizes["segment"].to_numpy(), sizes[name].to_numpy())
        for name in ("selected", "everyone", "unknown")
    )
    return np.column_stack([selected, np.where(unknown > 0, np.nan, everyone)])


def as_text(key: object) -> str:
    """pandas holds a date as its midnight."""
    return str(key).removesuffix(" 00:00:00")


def group(rows: Backend, study: Study, warnings: Warnings) -> tuple[Backend, Segments]:
    """Add the column `group`: the rows of one segment that are ranked against each other."""
    most = None if study.resolution is None else MOST_POOLED_GROUPS
    inputs, people = [*study.splits, *study.role("within", "fold")], {}
    if study.has("count"):
        people = {"people": rows.col("frequency")}
    segment = {"call": rows.col("segment")} if study.independent else {}

    def check(found: pl.DataFrame) -> None:
        if most is not None and len(found) > most:
            raise UpliftError(
                f"within= and fold= give more than {most:,} groups, which is the limit with "
                "resolution= and on Spark. Merge groups, or rank inside them first and pass that "
                "score."
            )

    rows, groups, sizes = number_keys(rows, inputs, "group", most, check, sums=people, lows=segment)
    _warn_of_letter_case(groups, study.role("within", "fold"), "groups", warnings)
    remaining = _without_lone_people(rows, study, sizes, warnings)
    if remaining is rows:
        return rows, groups
    return group(remaining, study, warnings)  # number again the groups that are left


def _without_lone_people(
    rows: Backend, study: Study, sizes: pl.DataFrame, warnings: Warnings
) -> Backend:
    """Refuse a call in which most people are alone in their group, and so are not ranked at all.

    `sizes` has a row for each spelling of a group's key. Among `independent` segments, only
    those at fault are left out.
    """
    number = sizes["group"].to_numpy()
    people = np.bincount(number, sizes["people" if study.has("count") else "rows"].to_numpy())
    call = np.zeros(len(people), dtype=np.int64)
    if study.independent:
        call[number] = sizes["call"].to_numpy()
    alone, everyone = np.bincount(call, people == 1), np.bincount(call, people)
    refused = alone > everyone / 2
    if not refused.any():
        return rows

    def explain(place: int) -> str:
        columns = listed([str(column) for column in study.role("within", "fold")])
        return (
            f"{alone[place]:,.0f} of {everyone[place]:,.0f} people are alone in their group of "
            f"{columns}, where they are ranked against nobody. Pass a column whose groups hold "
            "many people, such as the fold's number, and not an identifier of the row"
        )

    if refused[call].all():
        raise TooLittleError(explain(int(refused.argmax())) + ".")
    warnings.refuse(refused, explain)
    rows = rows.lookup("group", {"lone": refused[call]})
    return rows.filter(~rows.col("lone"))


def number_keys(
    rows: Backend,
    inputs: list[InputColumn],
    column: str,
    most: int | None = None,
    check: Callable[[pl.DataFrame], None] = lambda _: None,
    among: Backend | None = None,
    **aggregates: Named,
) -> tuple[Backend, Segments, pl.DataFrame]:
    """Keys that differ only by spaces around them, or by how accents are stored, are one.

    The table has a row for each spelling found, with its number, `rows` and the `aggregates`.
    `check` sees those spellings first, or one more than `most` of them. The keys are found and
    counted `among` other rows, if given, which must include these.
    """
    names = [each.key for each in inputs]
    rows = _with_nan_as_null(rows, names)
    among = rows if among is None else _with_nan_as_null(among, names)
    sizes = among.aggregate(names, **aggregates).collect(None if most is None else most + 1)
    found = sizes.select(names)
    check(found)
    texts = (each for each in inputs if rows.kinds[each.key] == "text")
    merged = found.with_columns(_tidiest_spelling(found, each) for each in texts)
    keys = merged.unique().sort([_order(found, each) for each in inputs], nulls_last=True)
    numbers = merged.join(
        keys.with_row_index(column), on=names, how="left", nulls_equal=True, maintain_order="left"
    )[column]
    return _numbered(rows, found, numbers), Segments(inputs, keys), sizes.with_columns(numbers)


def _with_nan_as_null(rows: Backend, names: Sequence[str]) -> Backend:
    for name in (name for name in names if rows.kinds[name] == "real"):
        key = rows.col(name)
        rows = rows.with_columns(
            {name: rows.when(rows.is_null(key, or_nan=True), rows.lit(None), key)}
        )
    return rows


def _warn_of_letter_case(
    found: Segments, inputs: list[InputColumn], noun: str, warnings: Warnings
) -> None:
    texts = (pl.String, pl.Categorical, pl.Enum)
    for column in (s for s in inputs if found.keys[s.key].dtype in texts):
        spellings = found.keys[column.key].cast(pl.String).drop_nulls().unique().sort()
        folded = spellings.str.strip_chars().str.normalize("NFC").str.to_lowercase()
        if len(twins := spellings.filter(folded.is_duplicated())):
            warnings.note(
                f"{column} has keys that differ only in letter case: "
                f"{listed([shown(t) for t in twins])}. They are kept as separate {noun}; "
                "lower-case the column if they are the same."
            )


def _numbered(rows: Backend, keys: pl.DataFrame, numbers: pl.Series) -> Backend:
    """Small whole numbers index a table directly, which is several times faster than a join."""
    key = keys.to_series()
    whole = keys.width == 1 and key.dtype.is_integer() and not key.has_nulls()
    if not (whole and key.cast(pl.Float64).is_between(0, 4 * len(key)).all()):
        return rows.join(keys.with_columns(numbers), keys.columns)
    places = key.cast(pl.Int64).to_numpy()
    table = np.zeros(places.max() + 1, dtype=np.uint32)
    table[places] = numbers.to_numpy()
    return rows.lookup(key.name, {numbers.name: table})


def _order(keys: pl.DataFrame, column: InputColumn) -> pl.Expr:
    return in_iso_form(column.key) if is_iso_text(keys, column) else pl.col(column.key)


def _tidiest_spelling(keys: pl.DataFrame, column: InputColumn) -> pl.Expr:
    text = _order(keys, column).cast(pl.String)
    looks_like = text.str.strip_chars().str.normalize("NFC")
    typed = pl.col(column.key).cast(pl.String)
    return pl.col(column.key).sort_by(typed.str.len_chars(), typed).first().over(looks_like)
