"""A live rule's log: only the selected rows are analysed, and all rows are counted."""

from typing import NamedTuple

from uplift_frames._backends.base import Backend, Expr, all_of, any_of
from uplift_frames._rules.forms import Allocation
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study
from uplift_frames._trial.labels import find_labels
from uplift_frames._trial.validate import is_missing


class Census(NamedTuple):
    """The rows that have a period, selected or not."""

    rows: Backend
    aggregates: dict[str, dict[str, Expr]]
    """Arguments of `Backend.aggregate`, for the people who are `selected`. With weights, also for
    those in `everyone`, and for the rows of `unknown` size among the rest."""


def only_selected(rows: Backend, study: Study, column: InputColumn) -> tuple[Backend, Census]:
    """Drop unselected rows before validation, as they may lack an arm, outcome or propensity.

    Rows whose answer is neither yes nor no stay, for validation to report.
    """
    no, yes = _no_and_yes(rows, column)
    return rows.filter(~no), _census(rows, study, yes)


def _no_and_yes(rows: Backend, column: InputColumn) -> list[Expr]:
    kind = rows.kinds[column.key]
    if isinstance(column.rule, Allocation):
        control, *treated = map(str, column.rule.labels)
        return [rows.is_in(column.key, [control]), rows.is_in(column.key, treated)]
    if kind == "text":
        labels = find_labels(rows, column)
        return [rows.is_in(column.key, labels.values(key)) for key in "01"]
    values = (False, True) if kind == "flag" else (0, 1)
    return [rows.is_in(column.key, [each]) for each in values]


def _census(rows: Backend, study: Study, selected: Expr) -> Census:
    counted = [~is_missing(rows, column) for column in study.inner]
    counted += [~rows.is_in(column.key, [0]) for column in study.role("count")]
    if not study.has("weight", "count"):  # counting is several times as fast as adding floats
        return Census(rows.filter(all_of(counted)), {"counts": {"selected": selected}})
    people, invalid = rows.lit(1.0), [selected & False]
    for column in study.role("weight", "count"):
        values = rows.real(rows.col(column.key))
        people = people * values
        invalid += [is_missing(rows, column)]
        invalid += [limit.breaks(values, limit.bound) for limit in column.limits]
    people = rows.when(any_of(invalid), 0.0, people)
    sums = {
        "everyone": people,
        "selected": people * rows.real(selected),
        "unknown": rows.real(any_of(invalid) & ~selected),
    }
    return Census(rows.filter(all_of(counted)), {"sums": sums})
