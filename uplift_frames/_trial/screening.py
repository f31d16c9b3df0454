"""The input rules: which rows count, and which values are refused."""

from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from uplift_frames._engines.rows import Expr, Rows, all_of, any_of
from uplift_frames._errors import TooLittleError, UpliftError, counted, listed
from uplift_frames._request.roles import LARGEST, ROLES
from uplift_frames._request.study import Slot, Study
from uplift_frames._trial.labels import check_outcome_labels, choose_arms, find_labels

_NUMERIC = ("flag", "integer", "wide", "real")


class Fault(NamedTuple):
    slot: Slot
    rows: Expr
    noun: str
    remedy: str


@dataclass(frozen=True)
class Screened:
    rows: Rows
    """Without other arms and empty rows. Their segments are the result's segments."""
    complete: Expr | None
    """Which of them are analysed; None if all."""
    count: int
    arms: list[Expr]
    """Flags of the control arm, then of each treated arm."""
    arm_keys: list[list[str]]
    outcome: Expr
    """A flag if the outcome is binary, and otherwise a float."""
    binary: bool


def check_kinds(rows: Rows, study: Study, held: pl.DataFrame | None = None) -> None:
    """The faults that a schema shows. Rows that are `held` in memory can sharpen the message."""
    for slot in study.slots:
        kind = rows.kinds[slot.key]
        if slot.holds in ("keys", "labels") or kind in _NUMERIC:
            continue
        if kind != "text":
            raise UpliftError(f"{slot} does not hold numbers; cast it to a numeric type.")
        if slot.holds == "numbers":
            raise UpliftError(_text_message(slot, None if held is None else held[slot.key]))


def _text_message(slot: Slot, values: pl.Series | None) -> str:
    start = f"{slot} holds text, not numbers"
    mend = "make a 0/1 column per level" if slot.role == "adjust" else "mend the stray text"
    if values is None:
        return f"{start}. Cast it to a numeric type; if that fails, {mend}."
    text = values.cast(pl.String).drop_nulls()
    if text.is_empty():
        return f"{slot} has no values. Check the filters and how the data was read."
    stray = text.filter(text.cast(pl.Float64, strict=False).is_null())
    if stray.is_empty():
        return f"{start}. Cast it to a numeric type."
    examples = listed([repr(value[:40]) for value in stray.unique().sort().head(3)])
    return (
        f"{start}, with {counted(len(stray), 'value')} such as {examples}. "
        f"{mend.capitalize()}, and cast to a numeric type."
    )


def screen(rows: Rows, study: Study) -> Screened:
    (treatment,), (outcome,) = study.role("treatment"), study.role("outcome")
    missing = {slot: _is_missing(rows, slot) for slot in study.slots}
    arms: list[list[object]]
    unlabelled = study.control is None and not study.treated and not study.separate_arms
    presumed = unlabelled and rows.kinds[treatment.key] in ("flag", "integer", "real")
    if presumed:  # 0/1 needs no look at the labels, unless the counts below say otherwise
        arm_keys = [["0"], ["1"]]
        arms = [[False], [True]] if rows.kinds[treatment.key] == "flag" else [[0], [1]]
    else:
        labels = find_labels(rows, treatment)
        arm_keys = choose_arms(labels, study)
        arms = [labels.values(keys) for keys in arm_keys]
        left_out = labels.values(set(labels.spellings).difference(*arm_keys))
        rows = rows.filter(~rows.is_in(treatment.key, left_out)) if left_out else rows
    in_arm = [rows.is_in(treatment.key, values) for values in arms]

    value = rows.col(outcome.key)
    if rows.kinds[outcome.key] == "text":
        answers = find_labels(rows, outcome)
        check_outcome_labels(answers)
        value = rows.is_in(outcome.key, answers.values("1"))
    is_flag = rows.kinds[outcome.key] in ("flag", "text")

    faults = _faults(rows, study)
    flags = {f"fault{i}": fault.rows for i, fault in enumerate(faults)}
    flags |= {} if is_flag else {"graded": (value != 0) & (value != 1)}
    required = {slot.key: flag for slot, flag in missing.items() if not ROLES[slot.role].nullable}
    stray = {"stray": ~any_of(in_arm) & ~missing[treatment]} if presumed else {}
    counts = rows.aggregate([], counts=flags | required | stray).collect().row(0, named=True)
    if counts.get("stray"):
        choose_arms(find_labels(rows, treatment), study)

    complete = None
    if any(counts[key] for key in required):
        rows, complete = rows.filter(~all_of(missing.values())), ~any_of(required.values())
        flags = {name: flag & complete for name, flag in flags.items()} | {"complete": complete}
        counts = rows.aggregate([], counts=flags | required).collect().row(0, named=True)
        gaps = {str(slot): counts[slot.key] for slot in study.slots if counts.get(slot.key)}
        if gaps and not study.drop_missing:
            found = listed([f"{counted(n, 'missing value')} in {slot}" for slot, n in gaps.items()])
            raise UpliftError(
                f"Found {found}. Fill them, or pass missing='drop' to leave those rows out."
            )
    for i, fault in enumerate(faults):
        if counts[f"fault{i}"]:
            raise UpliftError(
                f"{fault.slot} has {counted(counts[f'fault{i}'], fault.noun)}{fault.remedy}."
            )
    count = counts.get("complete", counts["rows"])
    if not count:
        why = f": all {counts['rows']:,} have a missing value" if counts["rows"] else ""
        raise TooLittleError(
            f"There are no rows to analyse{why}. Check the filters and the columns used."
        )

    binary = not counts.get("graded")
    value = value if is_flag else value == 1 if binary else rows.real(value)
    return Screened(rows, complete, count, in_arm, arm_keys, value, binary)


def _is_missing(rows: Rows, slot: Slot) -> Expr:
    column, kind = rows.col(slot.key), rows.kinds[slot.key]
    null = rows.is_null(column, or_nan=kind == "real")
    return null | (rows.text(slot.key) == "") if kind == "text" else null


def _faults(rows: Rows, study: Study) -> list[Fault]:
    faults = []
    for slot in study.slots:
        kind = rows.kinds[slot.key]
        if slot.holds in ("keys", "labels") or kind == "text":
            continue
        value = rows.real(rows.col(slot.key))
        if slot.role == "score" and kind == "wide":
            beyond = (value >= 2.0**63) | (value < -(2.0**63))
            faults.append(Fault(slot, beyond, "integer", " too large for Int64; pass their ranks"))
        for breaks, bound, noun, remedy in slot.limits:
            if kind == "real" or bound != LARGEST:
                faults.append(
                    Fault(slot, breaks(value, bound), noun, remedy.format(role=slot.role))
                )
    if study.separate_arms and study.has("propensity"):
        slots = study.role("propensity")
        total = sum((rows.real(rows.col(slot.key)) for slot in slots[1:]), rows.col(slots[0].key))
        remedy = " where the arms' propensities add up to more than 1; give each arm's own chance"
        faults.append(Fault(slots[0], total > 1.02, "row", remedy))
    return faults
