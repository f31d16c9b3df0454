"""The order of periods that are written as text."""

import polars as pl

from uplift_frames._errors import UpliftError, listed
from uplift_frames._study.columns import InputColumn

_MONTH, _DAY = "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_CLOCK = r"([01]\d|2[0-4])(:[0-5]\d(:[0-6]\d(\.\d+)?)?)?(Z|\+00:00)?"
_WEEK = r"W(0[1-9]|[1-4]\d|5[0-3])(-[1-7])?"
_ISO = rf"(?-u)^\d{{4}}(-{_MONTH}(-{_DAY}( {_CLOCK})?)?|-{_WEEK}|-Q[1-4]|-H[12])?$"
_RESPELLINGS = (
    (r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "${1}-${2}-${3}"),  # 20260309
    (r"^(\d{4})[-/._ ]?([WQH]) ?(\d)", "${1}-${2}${3}"),  # 2026Q1, 2026 W9
    (r"^(\d{4})(?:[-/._ ]M?|M)(\d)", "${1}-${2}"),  # 2026/3, 2026M03
    (r"^(\d{4}-\d\d?)[/._ ](\d)", "${1}-${2}"),  # the second slash of 2026/3/9
    (r"^(\d{4}-\d\d?-\d\d?)(?:T| +)", "${1} "),
    # A leading zero for the month or week, the day and the hour.
    (r"^(\d{4}-W?)(\d)\b", "${1}0${2}"),
    (r"^(\d{4}-\d\d-)(\d)\b", "${1}0${2}"),
    (r"^(\d{4}-\d\d-\d\d )(\d):", "${1}0${2}:"),
)
"""Text that begins with the year has only one order, however it is punctuated."""
_TEXTS = (pl.String, pl.Categorical, pl.Binary)


def is_iso_text(keys: pl.DataFrame, column: InputColumn) -> bool:
    """Whether these are periods that only their text puts in order. An Enum has its own order."""
    return column.role == "time" and keys[column.key].dtype in _TEXTS


def in_iso_form(name: str) -> pl.Expr:
    """One spelling for each period. Where `require_iso` passes, it sorts in the order of time."""
    text = pl.col(name).cast(pl.String).str.strip_chars().str.to_uppercase()
    for typed, standard in _RESPELLINGS:
        text = text.str.replace(typed, standard)
    return text


def require_iso(found: pl.DataFrame, column: InputColumn) -> None:
    """Text is sorted as text, which is the order of time only within one ISO form."""
    if found[column.key].dtype == pl.Binary:
        raise UpliftError(f"{column} holds bytes, whose order in time is unknown; pass dates.")
    found = found.select(
        typed=pl.col(column.key).cast(pl.String).str.slice(0, 40), iso=in_iso_form(column.key)
    ).sort("iso", "typed")
    others = found.filter(~pl.col("iso").str.contains(_ISO))["typed"].unique(maintain_order=True)
    if len(others):
        raise UpliftError(
            f"{column} holds text such as {listed([repr(t) for t in others.head(3)])}, whose order "
            "in time is unknown. Pass numbers, dates, ordered categories, or text that begins "
            "with the year, such as '2026-03', '2026/03/09', '2026-W11' or '2026Q1'."
        )
    shape = pl.col("iso").str.replace(r"\.\d+", "").str.replace_all(r"\d", "0")
    forms = found.filter(shape.is_first_distinct())["typed"]
    if len(forms) > 1:
        raise UpliftError(
            f"{column} mixes ways of writing a period, such as {forms[0]!r} and {forms[1]!r}, so "
            "their order is unknown. Write them all in one way, or pass dates."
        )
