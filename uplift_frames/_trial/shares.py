"""Where a share rule cuts a trial's ranking, found exactly from sums and in bounded memory."""

import math

import numpy as np
import polars as pl

from uplift_frames._backends.arrays import decode_floats
from uplift_frames._backends.base import Backend, Expr
from uplift_frames._core.arrays import Floats
from uplift_frames._errors import UpliftError
from uplift_frames._rules.logic import is_under_cut
from uplift_frames._study.study import Study
from uplift_frames._trial.segments import MOST_POOLED_GROUPS

_KEY_BITS, _MOST_BITS, _MOST_SUMS = 64, 16, 2**19
_ROUNDING = 1e-12
"""Sums of weights carry rounding, which must not take a mid-rank at the cut under it."""


def lowest_selected(
    rows: Backend, study: Study, score: str, groups: list[str], cuts: Floats
) -> pl.DataFrame:
    """The `groups` that have a score, each with the `lowest` that it selects, or NaN for none.

    The first of `groups` indexes `cuts`. Only the tie that holds the cut's own place is in doubt.
    With `resolution`, that tie's order key is found some bits at a time, in a pass for each.
    """
    ranked = rows.filter(~rows.is_null(rows.col(score)))
    ranked = ranked.with_columns({"people": _people(rows, study), "key": rows.order_key(score)})
    most = None if study.resolution is None else MOST_POOLED_GROUPS
    people = {"people": rows.col("people")}
    table = ranked.aggregate(groups, sums=people).collect(most and most + 1)
    if most and len(table) > most:
        raise UpliftError(
            f"The rule ranks inside more than {most:,} groups, which is the limit with resolution= "
            "and on Spark. Pass the column that rule.apply(df) adds."
        )
    if table.is_empty():
        return table.select(*groups, lowest=pl.lit(None, pl.Float64))
    everyone, cut = table["people"].to_numpy(), cuts[table[groups[0]].to_numpy()]
    ranked = ranked.join(table.select(groups).with_row_index("group"), groups)

    bits = min(_MOST_BITS, int(math.log2(_MOST_SUMS / len(table)))) if most else _KEY_BITS
    shifts = [*range(_KEY_BITS - bits, 0, -bits), 0]
    higher, inside = np.zeros(len(table)), ranked
    for shift in shifts:
        prefix = rows.shift_right(rows.col("key"), rows.lit(shift)) if shift else rows.col("key")
        cells = inside.with_columns({"prefix": prefix}).aggregate(["group", "prefix"], sums=people)
        found = _cell_at(cells.collect(), cut * everyone - higher)
        higher += found["above"].to_numpy()
        inside = ranked.lookup("group", {"found": found["prefix"].to_numpy()})
        inside = inside.filter(prefix == rows.col("found"))

    cut = cut * (1 - _ROUNDING) if study.has("weight") else cut
    selected = is_under_cut(2 * higher + found["people"].to_numpy(), everyone, cut)
    lowest = decode_floats(found["prefix"].to_numpy() - ~selected)
    return table.select(groups).with_columns(lowest=lowest)


def _people(rows: Backend, study: Study) -> Expr:
    """An invalid or missing weight counts as 0 here; validation handles it later."""
    people = rows.lit(1.0)
    for column in study.role("weight", "count"):
        amount = rows.real(rows.col(column.key))
        people = people * rows.when((amount > 0) & (amount < math.inf), amount, 0.0)
    return people


def _cell_at(cells: pl.DataFrame, place: Floats) -> pl.DataFrame:
    """Each group's first cell to pass its `place`, or its last; and the people `above` it."""
    through = pl.col("people").cum_sum().over("group")
    cells = cells.sort("group", "prefix").with_columns(through=through)
    is_past = pl.col("through") > pl.lit(pl.Series(place)).gather(pl.col("group"))
    found = cells.filter(is_past | pl.col("group").is_last_distinct())
    found = found.filter(pl.col("group").is_first_distinct())
    return found.with_columns(above=pl.col("through") - pl.col("people"))
