"""Splits a table into series: the lines or sets of marks that get a colour and a legend entry."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import polars as pl

from uplift_frames._plots.numbers import percent, plain_number, rounded_percent
from uplift_frames._plots.subject import Subject, Tables


class Series(NamedTuple):
    key: str
    """The model, arm or rule, by which a dict in `color` or `label` names the series."""
    detail: str = ""
    prefix: str = ""

    @property
    def name(self) -> str:
        return self.prefix + self.key + self.detail


Naming: TypeAlias = Callable[[pl.DataFrame, Subject], tuple[pl.Expr, pl.Expr]]
"""Gives the key and the detail of each row's series, as they would be with one treated arm."""


def with_series(tables: Tables, subject: Subject, naming: Naming) -> tuple[Tables, list[Series]]:
    """Every table gains `series`, each row's place in the list. The first table makes the list."""
    numbers: dict[Series, int] = {}
    found = {}
    for name, table in tables.items():
        key, detail = naming(table, subject)
        by_arm = "arm" in table and not subject.arm_panels
        if by_arm:
            # The arm names the series, and its model too if the arms have different ones.
            if table.select(key.n_unique()).item() > 1:
                detail = pl.concat_str(pl.lit(", "), key, detail)
            key = pl.col("arm")
        table = table.with_columns(series_key=key, series_detail=detail)
        names = table.select("series_key", "series_detail").unique(maintain_order=True)
        own = [
            Series(text, rest, "Arm " if by_arm and not any(map(str.isalpha, text)) else "")
            for text, rest in names.iter_rows()
        ]
        places = pl.Series([numbers.setdefault(each, len(numbers)) for each in own], dtype=pl.Int64)
        found[name] = table.join(
            names.with_columns(series=places), on=names.columns, maintain_order="left"
        ).drop(names.columns)
    return found, list(numbers)


def by_model(table: pl.DataFrame, subject: Subject) -> tuple[pl.Expr, pl.Expr]:
    return pl.col("model").fill_null("").replace("", "Treatment effect"), pl.lit("")


def single(name: str) -> Naming:
    return lambda table, subject: (pl.lit(name), pl.lit(""))


def by_rule(table: pl.DataFrame, subject: Subject) -> tuple[pl.Expr, pl.Expr]:
    """Without segments the rules stand along the x axis, and are one series."""
    return pl.col("rule") if subject.split else pl.lit("Estimate"), pl.lit("")


def by_depth(table: pl.DataFrame, subject: Subject) -> tuple[pl.Expr, pl.Expr]:
    """Segments stand along the x axis, so each depth of `at_k` is then a series."""
    names = depths(table, subject)
    if subject.split is None or len(names) == 1:
        return by_model(table, subject)
    details = {number: f", {name}" for number, name in enumerate(names)}
    return pl.col("model"), depth_number(table).replace_strict(details)


def depth_number(table: pl.DataFrame) -> pl.Expr:
    """For each row of `at_k`, which of the depths that were asked for it has."""
    keys = [name for name in ("segment", "outcome", "arm", "model") if name in table]
    return pl.int_range(pl.len()).over(keys)


def depths(table: pl.DataFrame, subject: Subject) -> list[str]:
    first = table.filter(depth_number(table).is_first_distinct())
    return [
        f"top {plain_number(n) if subject.n_given else percent(share)}"
        for n, share in first.select("n", "share").rows()
    ]


def by_plan(table: pl.DataFrame, subject: Subject) -> tuple[pl.Expr, pl.Expr]:
    x, _ = plan_axes(table, subject)
    details = [_planned(row, x) for row in table.iter_rows(named=True)]
    return by_model(table, subject)[0], pl.lit(pl.Series(details, dtype=pl.String))


def plan_axes(table: pl.DataFrame, subject: Subject) -> tuple[str, str]:
    """The answer goes against the sizes or effects given; against the treated share, if one was."""
    given, found = ("n", "effect") if subject.n_given else ("effect", "n")
    is_fixed = table[given].n_unique() == 1 < table["treated_share"].n_unique()
    return "treated_share" if is_fixed else given, found


def _planned(row: dict[str, Any], x: str) -> str:
    detail = "" if row["reference"] is None else f" against {row['reference']}"
    detail += "" if row["share"] is None else f", top {percent(row['share'])}"
    if x != "treated_share" and row["treated_share"] is not None:
        detail += f", {rounded_percent(row['treated_share'])} treated"
    return detail
