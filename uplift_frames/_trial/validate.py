"""Validation: which rows count, and which values are refused."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import polars as pl

from uplift_frames._backends.base import Backend, Expr, all_of, any_of
from uplift_frames._errors import TooLittleError, UpliftError, counted, listed, shown
from uplift_frames._rules.forms import Targeting
from uplift_frames._study.arguments import LARGEST
from uplift_frames._study.columns import ROLES, InputColumn, Limit, exceeds
from uplift_frames._study.study import Study
from uplift_frames._trial.labels import check_outcome_labels, choose_arms, find_labels
from uplift_frames._trial.totals import Fault, impossible_totals, without_empty_counts

_NUMERIC = ("flag", "integer", "wide", "real")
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


@dataclass(frozen=True)
class Validated:
    rows: Backend
    """Excludes other arms and empty rows, and decides the result's segments."""
    complete: Expr | None
    """Which rows are analysed; None if all."""
    placed: Expr | None
    """Which rows have an inner key, such as a time, and so a segment; None if all."""
    count: int
    arms: list[Expr]
    """Flags of the control arm, then of each treated arm."""
    arm_keys: list[list[str]]
    answers: dict[str, Expr]
    """Outcomes and rules by their keys: a flag if they hold only yes and no, or else a float."""
    binary: set[str]
    whole_weights: bool
    control: Hashable
    """The control's label as the column holds it, where labels were read."""


def check_kinds(rows: Backend, study: Study, held: pl.DataFrame | None = None) -> None:
    """Refuse wrong types. Rows that are `held` in memory can sharpen the message."""
    for column in study.inputs:
        kind = rows.kinds[column.key]
        if column.holds in ("keys", "labels") or kind in _NUMERIC:
            continue
        if kind != "text":
            raise UpliftError(f"{column} does not hold numbers; cast it to a numeric type.")
        if column.holds == "numbers":
            raise UpliftError(_text_message(column, None if held is None else held[column.key]))


def _text_message(column: InputColumn, values: pl.Series | None) -> str:
    start = f"{column} holds text, not numbers"
    if values is None:
        return f"{start}. Cast it to a numeric type; if that fails, correct the stray text."
    text = values.cast(pl.String).drop_nulls()
    if text.is_empty():
        return f"{column} has no values. Check the filters and how the data was read."
    stray = text.filter(text.cast(pl.Float64, strict=False).is_null())
    if stray.is_empty():
        return f"{start}. Cast it to a numeric type."
    examples = listed([repr(value[:40]) for value in stray.unique().sort().head(3)])
    return (
        f"{start}, with {counted(len(stray), 'value')} such as {examples}. "
        "Correct the stray text, and cast to a numeric type."
    )


def validate(rows: Backend, study: Study) -> Validated:
    has_totals = study.has("count")
    rows = without_empty_counts(rows, study) if has_totals else rows
    rows = _with_empty_numerators_as_zero(rows, study)
    missing = {column: is_missing(rows, column) for column in study.inputs}
    rows, in_arm, arm_keys, strays, control = _arms(rows, study, missing)
    asked = [column for column in study.inputs if column.holds == "answers"]
    answers = {column.key: _answers(rows, column) for column in asked}
    numeric = [column.key for column in asked if rows.kinds[column.key] not in ("flag", "text")]

    faults = [*_faults(rows, study), *(impossible_totals(rows, study) if has_totals else ())]
    flags = {f"fault{i}": fault.rows for i, fault in enumerate(faults)}
    flags |= {f"graded_{key}": (answers[key] != 0) & (answers[key] != 1) for key in numeric}
    if study.has("weight"):
        flags["fractional"] = rows.real(rows.col("weight0")) % 1 != 0
    required = {
        column.key: flag
        for column, flag in missing.items()
        if not column.nullable and _may_be_missing(rows, column)
    }
    lopsided = list(lopsided_columns(rows, study, in_arm, missing, answers))
    once = strays | flags_of(lopsided)
    counts = rows.aggregate([], counts=flags | required | once).collect().row(0, named=True)
    if counts.get("stray"):
        choose_arms(find_labels(rows, *study.role("treatment")), study)
    refuse_lopsided(lopsided, counts)

    complete = placed = None
    if any(counts[key] for key in required):
        # An expression may have a value, such as a constant, in a row that is empty.
        empty = all_of(
            flag for s, flag in missing.items() if ROLES[s.role].default or not s.computed
        )
        rows, complete = rows.filter(~empty), ~any_of(required.values())
        flags = {name: flag & complete for name, flag in flags.items()} | {"complete": complete}
        counts = rows.aggregate([], counts=flags | required).collect().row(0, named=True)
        if not study.drop_missing:
            absent = {s: counts[s.key] for s in study.inputs if counts.get(s.key)}
            for column in absent:
                _refuse_unknown_keys(rows, study, column)
            _refuse_missing(absent)
        keyless = [missing[column] for column in study.inner if counts.get(column.key)]
        placed = ~any_of(keyless) if keyless else None
    for i, fault in enumerate(faults):
        if counts[f"fault{i}"]:
            raise UpliftError(
                f"{fault.column} has {counted(counts[f'fault{i}'], fault.noun)}{fault.remedy}."
            )
    count = counts.get("complete", counts["rows"])
    if not count:
        why = f": all {counts['rows']:,} have a missing value" if counts["rows"] else ""
        if not why and any(column.filters for column in study.inputs):
            why = ": the rule selects nobody"
        raise TooLittleError(
            f"There are no rows to analyse{why}. Check the filters and the columns used."
        )

    binary = {key for key in answers if not counts.get(f"graded_{key}")}
    answers |= {k: answers[k] == 1 if k in binary else rows.real(answers[k]) for k in numeric}
    whole = counts.get("fractional") == 0
    return Validated(
        rows, complete, placed, count, in_arm, arm_keys, answers, binary, whole, control
    )


def _with_empty_numerators_as_zero(rows: Backend, study: Study) -> Backend:
    """Someone with no orders has spent nothing, though a join leaves their spend missing."""
    for below in study.role("denominator"):
        (above,) = (column for column in study.role("outcome") if column.place == below.place)
        kind, given = rows.kinds[above.key], rows.col(above.key)
        if rows.kinds[below.key] == "text":  # its labels are checked with the other answers
            is_zero = rows.is_in(below.key, find_labels(rows, below).values("0"))
        else:
            is_zero = ~is_missing(rows, below) & (rows.real(rows.col(below.key)) == 0)
        zero = rows.lit("0" if kind == "text" else False if kind == "flag" else 0.0)
        given = rows.text(above.key) if kind == "text" else given
        filled = rows.when(is_zero & is_missing(rows, above), zero, given)
        rows = rows.with_columns({above.key: filled})
    return rows


def _arms(
    rows: Backend, study: Study, missing: Mapping[InputColumn, Expr]
) -> tuple[Backend, list[Expr], list[list[str]], dict[str, Expr], Hashable]:
    """Return the arms' rows, flags and keys, any flag of stray labels, and the control label."""
    if study.effects:
        # A constant would not have a value for each row, so this is true by way of a column.
        everyone = ~missing[study.inputs[0]] | missing[study.inputs[0]]
        return rows, [~everyone, everyone], [["0"], ["1"]], {}, None
    (treatment,) = study.role("treatment")
    unlabelled = study.control is None and not study.treated and not study.separate_arms
    if unlabelled and (kind := rows.kinds[treatment.key]) in ("flag", "integer", "real"):
        # 0/1 needs no look at the labels, unless the count of strays says otherwise.
        values = (False, True) if kind == "flag" else (0, 1)
        in_arm = [rows.is_in(treatment.key, [value]) for value in values]
        explained = [*in_arm, missing[treatment]] if _may_be_missing(rows, treatment) else in_arm
        strays = {"stray": ~any_of(explained)}
        return rows, in_arm, [["0"], ["1"]], strays, None
    labels = find_labels(rows, treatment)
    arm_keys = choose_arms(labels, study)
    if left_out := labels.values(set(labels.spellings).difference(*arm_keys)):
        rows = rows.filter(~rows.is_in(treatment.key, left_out))
    in_arm = [rows.is_in(treatment.key, labels.values(keys)) for keys in arm_keys]
    # Of several spellings, the shortest has no stray spaces.
    control = min(labels.values(arm_keys[0]), key=lambda label: len(str(label)), default=None)
    return rows, in_arm, arm_keys, {}, control


def _answers(rows: Backend, column: InputColumn) -> Expr:
    if rows.kinds[column.key] != "text":
        return rows.col(column.key)
    labels = find_labels(rows, column)
    check_outcome_labels(labels)
    return rows.is_in(column.key, labels.values("1"))


def unknown_key_flag(key: str) -> str:
    """The column that marks the rows whose `by` key a rule lacks."""
    return f"{key}_unknown"


def _refuse_unknown_keys(rows: Backend, study: Study, column: InputColumn) -> None:
    if not isinstance(form := column.rule, Targeting) or not form.by:
        return
    inputs = {each.name: each.key for each in study.role("rule_key")}
    names = list(dict.fromkeys(inputs[name] for name in form.by))
    found = rows.filter(rows.col(unknown_key_flag(column.key))).aggregate(names).collect()
    if found.is_empty():
        return

    def named(keys: Sequence[object]) -> str:
        texts = ["null" if k is None else shown(k) if isinstance(k, str) else str(k) for k in keys]
        return texts[0] if len(texts) == 1 else f"({', '.join(texts)})"

    unknown = [*map(named, found.select(names).sort(names).rows())]
    raise UpliftError(
        f"The rule has no answer for {counted(int(found['rows'].sum()), 'row')} whose key in "
        f"column {' and '.join(map(shown, form.by))} was not in its trial: {listed(unknown)}. Its "
        f"keys are {listed([named(each.key) for each in form.selections])}. Correct the keys, or "
        "pass missing='drop' to leave those rows out."
    )


def _refuse_missing(absent: Mapping[InputColumn, int]) -> None:
    if not absent:
        return
    found = listed([f"{counted(n, 'missing value')} in {column}" for column, n in absent.items()])
    filler = ""
    if any(column.role == "adjust" for column in absent):
        filler += (
            " For a covariate, any fixed filler, such as 0 or 'unknown', is valid in a "
            "randomised trial, and keeps the rows."
        )
    if any(column.rule is not None for column in absent):
        filler += " A rule has no answer where a score, value or cost that it reads is missing."
    raise UpliftError(
        f"Found {found}. Fill them, or pass missing='drop' to leave those rows out.{filler}"
    )


def is_missing(rows: Backend, used: InputColumn) -> Expr:
    kind = rows.kinds[used.key]
    null = rows.is_null(rows.col(used.key), or_nan=kind == "real")
    return null | rows.is_blank(used.key) if kind == "text" else null


def _may_be_missing(rows: Backend, column: InputColumn) -> bool:
    """NaN and blank text are missing too."""
    return rows.kinds[column.key] in ("real", "text") or rows.may_be_null(column.key)


def _faults(rows: Backend, study: Study) -> list[Fault]:
    faults = []
    for column in study.inputs:
        kind = rows.kinds[column.key]
        if column.holds in ("keys", "labels") or kind == "text":
            continue
        if column.holds == "answers" and kind == "flag":
            continue
        limits = [limit for limit in column.limits if kind == "real" or limit.bound != LARGEST]
        if column.role == "score" and study.lower_is_better and kind in ("integer", "wide"):
            limits.append(
                Limit(exceeds, 2.0**53 - 1, "integer", " too large to negate; pass ranks")
            )
        if not limits and kind != "wide":
            continue
        value = rows.real(rows.col(column.key))
        if column.nullable:  # both backends order NaN above every bound
            value = rows.when(is_missing(rows, column), rows.lit(None), value)
        if column.role == "score" and kind == "wide":
            beyond = (value >= 2.0**63) | (value < -(2.0**63))
            faults.append(
                Fault(column, beyond, "integer", " too large for Int64; pass their ranks")
            )
        for breaks, bound, noun, remedy in limits:
            faults.append(
                Fault(column, breaks(value, bound), noun, remedy.format(role=column.role))
            )
    if study.separate_arms and study.has("propensity"):
        inputs = study.role("propensity")
        total = sum((rows.real(rows.col(s.key)) for s in inputs[1:]), rows.col(inputs[0].key))
        remedy = " where the arms' propensities add up to more than 1; give each arm's own chance"
        faults.append(Fault(inputs[0], total > 1.02, "row", remedy))
    return faults


class Lopsided(NamedTuple):
    """A money column that is filled in for one side only, such as a cost for the treated alone.

    It is refused if there are rows `without`, none of them is `filled`, and some `other` row is.
    """

    message: str
    without: Expr
    other: Expr
    filled: Expr


def lopsided_columns(
    rows: Backend,
    study: Study,
    in_arm: Sequence[Expr],
    missing: Mapping[InputColumn, Expr],
    answers: Mapping[str, Expr],
) -> Iterator[Lopsided]:
    for column in study.role("cost", "value", "incurred"):
        control, treated = in_arm[0], any_of(in_arm[1:])
        if column.role != "cost":
            (outcome,) = study.role("outcome")
            amount = rows.real(answers.get(outcome.key, rows.col(outcome.key)))
            responded, silent = (~missing[outcome] & each for each in (amount != 0, amount == 0))
            for arm in in_arm:
                yield Lopsided(
                    f"{column} {_ONLY_RESPONDERS}", arm & silent, responded, ~missing[column]
                )
            control, treated = control & responded, treated & responded
        if column.role != "incurred":
            priced = ~missing[column] & (rows.real(rows.col(column.key)) != 0)
            yield Lopsided(f"{column} {_ONLY_TREATED[column.role]}", control, treated, priced)


def flags_of(columns: Sequence[Lopsided]) -> dict[str, Expr]:
    flags: dict[str, Expr] = {}
    for i, (_, without, other, filled) in enumerate(columns):
        flags |= {f"without{i}": without, f"filled{i}": without & filled}
        flags[f"other{i}"] = other & filled
    return flags


def refuse_lopsided(columns: Sequence[Lopsided], counts: Mapping[str, int]) -> None:
    for i, column in enumerate(columns):
        if counts[f"without{i}"] and counts[f"other{i}"] and not counts[f"filled{i}"]:
            raise UpliftError(column.message)
