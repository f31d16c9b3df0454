"""`Totals`: validates aggregated rows, and turns them into frequency weights."""

from typing import NamedTuple

import polars as pl

from uplift_frames._backends.base import Backend, Expr, all_of
from uplift_frames._errors import UpliftError
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study

_ROUNDING = 1e-6
"""Relative tolerance on a sum of squares, for totals stored as 32-bit floats."""
_ROWS_LOOKED_AT = 200_000
_FEWEST_BUYERS, _MOST_BUYERS = 0.98, 0.9
"""A row is read as zero-inflated if its implied buyers are more than the first, a count of 1 less
rounding, and less than the second, a share of the row. See `as_people`."""
_MANY_REPEATS = 14
"""Where this many equal rows are expected, there are none with a chance of under 1 in a million."""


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

    Successes split a row into those who responded and the rest. A sum and its squares may be those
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


def refuse_counts_as_weights(rows: Backend, study: Study) -> None:
    """Whole weights may be counts: a GROUP BY repeats scores, but never a whole row."""
    ranks = [column.key for column in study.role("score", "rule", "assign", "reference")]
    cell = ["segment", *ranks, *(column.key for column in study.role("treatment"))]
    outcomes = [column.key for column in study.role("outcome", "denominator")]
    if not outcomes:
        return
    head = rows.with_columns({"w": _real(rows, "weight0")}).select([*cell, *outcomes, "w"])
    found = head.collect(_ROWS_LOOKED_AT).filter(pl.col("w") > 0)
    if found["w"].n_unique() > 2 and _is_grouped(found, cell, outcomes):
        (weight,) = study.role("weight")
        raise UpliftError(
            f"{weight} holds counts of people: it is whole, and the rows list each combination of "
            "score, arm and outcome once, as a GROUP BY does. As a sampling weight it would make "
            f"each row one person. Pass outcome=Totals(count={weight.label!r}, each=...) in its "
            "place."
        )


def _is_grouped(found: pl.DataFrame, cell: list[str], outcomes: list[str]) -> bool:
    """Whether no outcome repeats in a cell, though among people some would.

    A continuous outcome, or a score without ties, never repeats anyway, and so shows nothing.
    """
    cells = found.group_by(cell).agg(pl.sum("w"), n=pl.len().cast(pl.Float64))
    if len(cells) == len(found) or found.drop("w").is_duplicated().any():
        return False
    values = found.group_by(outcomes).agg(pl.sum("w"), n=pl.len().cast(pl.Float64))
    in_one_cell, of_one_value = (float((n * (n - 1) / 2).sum()) for n in (cells["n"], values["n"]))
    expected_repeats = in_one_cell * of_one_value / (len(found) * (len(found) - 1) / 2)
    # A short table expects few repeats. It shows by its commonest outcome, such as no sale:
    # that holds most of the weight, in one heavy row of each cell.
    total, commonest = float(found["w"].sum()), values.sort("w", "n").row(-1, named=True)
    is_short_table = (
        commonest["n"] > 1
        and commonest["w"] >= max(total / 2, 5 * commonest["n"])
        and cells.filter(pl.col("n") > 1)["w"].sum() >= 0.9 * total
    )
    return bool(expected_repeats >= _MANY_REPEATS or is_short_table)
