"""`Totals`: validates aggregated rows, and turns them into frequency weights."""

from typing import NamedTuple

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend, Expr, all_of
from uplift_frames._errors import Warnings
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study

_ROUNDING = 1e-6
"""Relative tolerance on a sum of squares, for totals stored as 32-bit floats."""
_ROWS_LOOKED_AT = 200_000
_FEWEST_BUYERS, _MOST_BUYERS = 0.98, 0.9
"""Outcomes of one sign give at least one buyer, but for rounding. Past this share of a row, zeros
are too few to matter, and halves keep the digits of an outcome that is far from 0."""


class Fault(NamedTuple):
    column: InputColumn
    rows: Expr
    noun: str
    remedy: str


def _real(rows: Backend, key: str) -> Expr:
    return rows.real(rows.col(key))


def without_empty_counts(rows: Backend, study: Study) -> Backend:
    """Drop rows with a count of 0. Those that claim outcomes stay, to be refused."""
    sums = [s.key for s in study.role("outcome") if study.forms[s.place] != "each"]
    idle = [rows.is_null(_real(rows, key), or_nan=True) | (_real(rows, key) == 0) for key in sums]
    empty = ~rows.is_null(rows.col("count0")) & (_real(rows, "count0") == 0)
    return rows.filter(~all_of([empty, *idle]))


def impossible_totals(rows: Backend, study: Study) -> list[Fault]:
    faults = []
    for column in study.role("outcome"):
        count, total = _real(rows, "count0"), _real(rows, column.key)
        name = repr(study.role("count")[0].label)
        if study.forms[column.place] == "successes":
            remedy = f" above the count in {name}; successes are some of the row's people"
            faults.append(Fault(column, total > count, "value", remedy))
        for squares in (each for each in study.role("squares") if each.place == column.place):
            found, least = _real(rows, squares.key) * count, total * total
            # Squares may also have been rounded to cents.
            cents = rows.when(least > count / 2, 0.005 * count, 0.01 * least)
            slack = _ROUNDING * least + cents
            wrong = (found < least - slack) | ((count == 1) & (found > least + slack))
            remedy = (
                f" that no people with that sum in {column.label!r} and count in {name} could "
                "have; it is the sum of each person's squared outcome, best left unrounded"
            )
            faults.append(Fault(squares, wrong, "value", remedy))
    return faults


def as_people(rows: Backend, study: Study) -> Backend:
    """Add `frequency` and `y`, in rows whose people all have the same outcome.

    Successes part a row into those who responded and the rest. A sum and its squares may be those
    of a zero-inflated outcome, and then become sum^2 / squares equal buyers, and zeros. Otherwise
    they become two halves, a standard deviation either side of the mean. Both keep the sums.
    """
    (outcome,), count = study.role("outcome"), _real(rows, "count0")
    total, first = _real(rows, outcome.key), rows.col("first")
    if study.forms == ("successes",):
        frequency = rows.when(first, total, count - total)
        rows = rows.twice("first").with_columns({"frequency": frequency, "y": first})
        return rows.filter(rows.col("frequency") > 0)
    mean, squares = total / count, _real(rows, f"squares{outcome.place}")
    variance = squares / count - mean * mean
    deviation = rows.when(variance > 0, variance, 0.0) ** 0.5
    buyers = total * total / rows.when(squares > 0, squares, 1.0)
    sparse = (squares > 0) & (buyers > _FEWEST_BUYERS) & (buyers < _MOST_BUYERS * count)
    order = squares / rows.when(sparse, total, 1.0)
    halves = mean + rows.when(first, deviation, -deviation)
    return rows.twice("first").with_columns(
        {
            "frequency": rows.when(sparse, rows.when(first, buyers, count - buyers), count / 2),
            "y": rows.when(sparse, rows.when(first, order, 0.0), halves),
        }
    )


def warn_of_counts_as_weights(rows: Backend, study: Study, warnings: Warnings) -> None:
    """Integer weights may be counts: a GROUP BY repeats scores, but never a whole row."""
    ranks = [column.key for column in study.role("score", "rule", "assign", "reference")]
    others = [column.key for column in study.role("treatment", "outcome")]
    head = rows.with_columns({"w": _real(rows, "weight0")})
    head = head.select(["segment", *ranks, *others, "w"])
    found = head.collect(_ROWS_LOOKED_AT).filter(pl.col("w") > 0)
    weights = found["w"].to_numpy()
    if len(np.unique(weights)) <= 5 or weights.mean() < 5:
        return
    tied = found.select("segment", *ranks).is_duplicated().to_numpy()
    if tied.mean() > 0.5 and not found.drop("w").is_duplicated().any():
        (weight,) = study.role("weight")
        warnings.note(
            f"{weight} looks like counts of people. As a sampling weight it makes each row one "
            f"person, and intervals far too wide. If it counts, pass outcome=Totals(count="
            f"{weight.label!r}, each=...) in its place."
        )
