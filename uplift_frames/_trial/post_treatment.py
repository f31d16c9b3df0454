"""Columns of money that were filled in only for the treated, or only for those who responded."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from uplift_frames._engines.rows import Expr, Rows, any_of
from uplift_frames._errors import UpliftError
from uplift_frames._request.study import Slot, Study

_ONLY_TREATED = {
    "cost": (
        "is 0 or missing for every control, but not for the treated. cost= is what treating each "
        "person would cost, known beforehand in both arms. Pass money that was really spent as "
        "incurred=, with 0 where none was."
    ),
    "value": (
        "is 0 or missing for every control who responded, but not for the treated. value= is what "
        "a unit of outcome is worth in either arm; give it for the controls too."
    ),
}
_ONLY_RESPONDERS = (
    "has missing values for everyone in an arm who did not respond. Fill them with 0; "
    "leaving those rows out would keep the responders alone."
)


class Lopsided(NamedTuple):
    """A column is refused if there are rows `without`, none is `filled`, and some `other` is."""

    message: str
    without: Expr
    other: Expr
    filled: Expr


def lopsided_columns(
    rows: Rows,
    study: Study,
    in_arm: Sequence[Expr],
    missing: Mapping[Slot, Expr],
    answers: Mapping[str, Expr],
) -> Iterator[Lopsided]:
    for slot in study.role("cost", "value", "incurred"):
        control, treated = in_arm[0], any_of(in_arm[1:])
        if slot.role != "cost":
            (outcome,) = study.role("outcome")
            amount = rows.real(answers.get(outcome.key, rows.col(outcome.key)))
            responded, silent = (~missing[outcome] & each for each in (amount != 0, amount == 0))
            for arm in in_arm:
                yield Lopsided(
                    f"{slot} {_ONLY_RESPONDERS}", arm & silent, responded, ~missing[slot]
                )
            control, treated = control & responded, treated & responded
        if slot.role != "incurred":
            priced = ~missing[slot] & (rows.real(rows.col(slot.key)) != 0)
            yield Lopsided(f"{slot} {_ONLY_TREATED[slot.role]}", control, treated, priced)


def flags_of(columns: Sequence[Lopsided]) -> dict[str, Expr]:
    """The rows to count for `refuse_lopsided`."""
    flags: dict[str, Expr] = {}
    for i, (_, without, other, filled) in enumerate(columns):
        flags |= {f"without{i}": without, f"filled{i}": without & filled}
        flags[f"other{i}"] = other & filled
    return flags


def refuse_lopsided(columns: Sequence[Lopsided], counts: Mapping[str, int]) -> None:
    for i, column in enumerate(columns):
        if counts[f"without{i}"] and counts[f"other{i}"] and not counts[f"filled{i}"]:
            raise UpliftError(column.message)
