"""A rule as JSON. docs/rules.md defines the format, which every later release must read.

Reading is strict: a field that is missing, unknown or repeated could change whom a rule treats.
"""

import json
import math
from collections.abc import Hashable, Mapping
from dataclasses import fields
from typing import Any

from uplift_frames._errors import UpliftError, listed
from uplift_frames._rules.forms import Allocation, Arm, Form, Record, Selection, Targeting
from uplift_frames._rules.values import from_json, plain, to_json

FORMAT = 1
_TYPE = "uplift_frames.Rule"
_HEAD = ("type", "format", "record")
_NUMBER_FIELD = {"threshold": "threshold", "share": "cut"}
_NULL = type(None)
_RECORD: dict[str, tuple[type, ...]] = {
    "value": (float, str),
    "cost": (float, str, _NULL),
    "incurred": (str, _NULL),
    "budget": (float, _NULL),
    "population": (float, _NULL),
    "level": (float,),
    "models": (int,),
    "people": (float,),
    **dict.fromkeys(("share", "profit", "profit_low", "profit_high", "luck"), (float, _NULL)),
    "pays": (bool, _NULL),
    "segments": (list,),
}
_TYPE_NAMES = {
    float: "a number",
    int: "a whole number",
    str: "text",
    bool: "true or false",
    list: "a list",
    dict: "an object",
    _NULL: "null",
}


def to_text(form: Form, record: Record | None) -> str:
    """Python writes the shortest digits that read back as the same float, so none is rounded."""
    body = _of_targeting(form) if isinstance(form, Targeting) else _of_allocation(form)
    saved = {"type": _TYPE, "format": FORMAT, **body, "record": record and _of_record(record)}
    return json.dumps(saved, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _of_targeting(form: Targeting) -> dict[str, Any]:
    segments = []
    for each in form.selections:
        segment: dict[str, Any] = {
            "key": [*map(to_json, each.key)],
            "treat": each.kind,
            "model": each.model,
        }
        if each.ranks:
            number = float(each.number) + 0.0
            segment |= {"score": to_json(each.score), _NUMBER_FIELD[each.kind]: number}
        segments.append(segment)
    by, within = ([*map(to_json, names)] for names in (form.by, form.within))
    return {"by": by, "within": within, "segments": segments}


def _of_allocation(form: Allocation) -> dict[str, Any]:
    arms = [
        {"label": to_json(arm.label), "score": to_json(arm.score), "cost": _of_amount(arm.cost)}
        for arm in form.arms
    ]
    price = {} if form.price == math.inf else {"price": float(form.price) + 0.0}
    treat = "price" if price else "nobody"
    return {"treat": treat, **price, "control": to_json(form.control), "arms": arms}


def _of_amount(value: Any) -> Any:
    """40 and 40.0 are one amount, so they are saved alike."""
    return to_json(float(value) if type(plain(value)) is int else value)


def _of_record(record: Record) -> dict[str, Any]:
    saved = {field.name: getattr(record, field.name) for field in fields(record)}
    rows = [{str(name): to_json(v) for name, v in row.items()} for row in saved.pop("segments")]
    for name, value in saved.items():
        saved[name] = _of_amount(value) if float in _RECORD[name] else to_json(value)
    return saved | {"segments": rows}


def from_text(text: str | bytes) -> tuple[Form, Record | None]:
    """Raises UpliftError with the end of a sentence that begins with the file's name."""
    try:
        saved = json.loads(
            text, object_pairs_hook=_each_once, parse_float=_finite, parse_constant=_finite
        )
    except (ValueError, RecursionError) as error:
        raise UpliftError(f"is cut short, or is not valid JSON: {error}.") from None
    if not isinstance(saved, dict) or saved.get("type") != _TYPE:
        raise UpliftError(f'is JSON, but not a saved rule: it lacks "type": "{_TYPE}".')
    if type(version := saved.get("format")) is int and version > FORMAT:
        raise UpliftError(
            f"has format {version}, and this release reads format {FORMAT}. Upgrade uplift-frames."
        )
    try:
        if type(version) is not int or version < 1:
            raise UpliftError(f'"format" must be {FORMAT}, not {version!r}')
        form = _allocation(saved) if "arms" in saved else _targeting(saved)
        return form, None if saved["record"] is None else _record(saved["record"])
    except (UpliftError, OverflowError, RecursionError) as error:
        raise UpliftError(f"is damaged: {str(error).rstrip('.')}. Save the rule again.") from None


def _each_once(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in pairs:
        if name in found:
            raise ValueError(f'the field "{name}" comes twice')
        found[name] = value
    return found


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text} is not a finite number")
    return number


def _expect(saved: object, what: str, *names: str) -> dict[str, Any]:
    """An object with just these fields."""
    if not isinstance(saved, dict):
        raise UpliftError(f"{what} must be an object")
    for problem, found in (
        ("lacks", {*names} - {*saved}),
        ("has the unknown", {*saved} - {*names}),
    ):
        if found:
            raise UpliftError(f"{what} {problem} {listed([json.dumps(n) for n in sorted(found)])}")
    return saved


def _field(saved: Mapping[str, Any], name: str, *kinds: type) -> Any:
    value = saved[name]
    if type(value) is int and float in kinds:  # other programs write 2.0 as 2
        return float(value)
    if type(value) not in kinds:
        wanted = " or ".join(_TYPE_NAMES[kind] for kind in kinds)
        raise UpliftError(f'"{name}" must be {wanted}, not {json.dumps(value)[:60]}')
    return value


def _name(saved: object) -> Hashable:
    name: Hashable = from_json(saved)
    if name is None:
        raise UpliftError("a column's name or an arm's label is null")
    return name


def _treats(saved: object, *kinds: str) -> Any:
    kind = saved.get("treat") if isinstance(saved, dict) else None
    if kind not in kinds:
        raise UpliftError(f'"treat" must be one of {", ".join(kinds)}, not {str(kind)[:60]}')
    return kind


def _targeting(saved: dict[str, Any]) -> Targeting:
    _expect(saved, "the rule", *_HEAD, "by", "within", "segments")
    by, within = ((*map(_name, _field(saved, name, list)),) for name in ("by", "within"))
    return Targeting((*map(_selection, _field(saved, "segments", list)),), by, within)


def _selection(saved: Any) -> Selection:
    kind = _treats(saved, "nobody", "everybody", *_NUMBER_FIELD)
    ranking = ("score", _NUMBER_FIELD[kind]) if kind in _NUMBER_FIELD else ()
    _expect(saved, "a segment", "key", "treat", "model", *ranking)
    key, model = (*map(from_json, _field(saved, "key", list)),), _field(saved, "model", str, _NULL)
    if not ranking:
        return Selection(kind, model, key=key)
    number = _field(saved, ranking[1], float)
    if kind == "share" and not 0 < number <= 1:
        raise UpliftError(f'"cut" must be above 0 and at most 1, not {number}')
    return Selection(kind, model, _name(saved["score"]), number, key)


def _allocation(saved: dict[str, Any]) -> Allocation:
    priced = _treats(saved, "nobody", "price") == "price"
    _expect(saved, "the rule", *_HEAD, "treat", "control", "arms", *["price"] * priced)
    price = _field(saved, "price", float) if priced else math.inf
    form = Allocation((*map(_arm, _field(saved, "arms", list)),), _name(saved["control"]), price)
    if price < 0 or not form.arms or len(set(form.labels)) <= len(form.arms):
        raise UpliftError(
            "a rule of arms needs a price of 0 or more, and arms with their own labels"
        )
    return form


def _arm(saved: Any) -> Arm:
    _expect(saved, "an arm", "label", "score", "cost")
    cost = _field(saved, "cost", float, str, dict)
    if isinstance(cost, float) and cost <= 0:
        raise UpliftError(f"an arm's cost must be above 0, not {cost}")
    return Arm(_name(saved["label"]), _name(saved["score"]), _name(cost))


def _record(saved: Any) -> Record:
    _expect(saved, '"record"', *_RECORD)
    values = {name: _field(saved, name, *kinds) for name, kinds in _RECORD.items()}
    if not all(isinstance(row, dict) for row in values["segments"]):
        raise UpliftError('the "segments" of "record" must be objects')
    rows = [{name: from_json(v) for name, v in row.items()} for row in values.pop("segments")]
    return Record(**values, segments=rows)
