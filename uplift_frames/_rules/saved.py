"""A rule as JSON. docs/rules.md defines the format, which every later release must read.

Reading is strict: a field that is missing, unknown or repeated could change whom a rule treats.
"""

import hashlib
import json
import math
from collections.abc import Hashable, Mapping
from dataclasses import fields, replace
from typing import Any

from uplift_frames._errors import UpliftError, listed
from uplift_frames._rules.forms import (
    AMOUNTS,
    SEGMENT_COLUMNS,
    Allocation,
    Arm,
    ByProfit,
    Form,
    Record,
    Selection,
    Targeting,
    rows_of,
)
from uplift_frames._rules.values import from_json, plain, to_json

FORMAT = 2
_TYPE = "uplift_frames.Rule"
_HEAD = ("type", "format", "lower_is_better", "record")
_NUMBER_FIELD = {"threshold": "threshold", "share": "cut"}
_NULL = type(None)
_RECORD: dict[str, tuple[type, ...]] = {
    "origin": (str,),
    **dict.fromkeys(("value", "cost"), (float, str, _NULL)),
    **dict.fromkeys(("incurred", "baseline"), (str, _NULL)),
    **dict.fromkeys(("budget", "population", "level", "share", *AMOUNTS), (float, _NULL)),
    "budget_per_segment": (bool,),
    "models": (int,),
    "people": (float,),
    "pays": (bool, _NULL),
    "trial_totals": (dict, _NULL),
    "score_range": (list, _NULL),
    "segments": (list,),
}
_RECORD_OF_FORMAT_1 = (
    *("value", "cost", "incurred", "budget", "population", "level", "models", "people", "share"),
    *("profit", "profit_low", "profit_high", "luck", "pays", "segments"),
)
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
    body = {"lower_is_better": form.lower_is_better, **body}
    of_record = record and {"checksum": _checksum(body), **_of_record(record)}
    saved = {"type": _TYPE, "format": FORMAT, **body, "record": of_record}
    return json.dumps(saved, indent=2, ensure_ascii=False, allow_nan=False) + "\n"


def _checksum(body: Mapping[str, Any]) -> str:
    """Ties a record to its rule. The order of the fields, and 2 for 2.0, make no difference."""
    text = json.dumps(json.loads(json.dumps(body), parse_int=float), sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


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
            if prices := each.by_profit:
                segment |= {"value": _of_amount(prices.value), "cost": _of_amount(prices.cost)}
        segments.append(segment)
    by, within = ([*map(to_json, names)] for names in (form.by, form.within))
    return {"by": by, "within": within, "segments": segments}


def _of_allocation(form: Allocation) -> dict[str, Any]:
    arms = [
        {"label": to_json(arm.label), "score": to_json(arm.score), "cost": _of_amount(arm.cost)}
        for arm in form.arms
    ]
    treat: dict[str, Any] = {"treat": "price", "price": float(form.price) + 0.0}
    if form.everybody is not None:
        treat = {"treat": "everybody", "arm": to_json(form.everybody)}
    elif form.price == math.inf:
        treat = {"treat": "nobody"}
    others = {"control": to_json(form.control), "allows_zero_cost": form.allows_zero_cost}
    return {**treat, **others, "arms": arms}


def _of_amount(value: Any) -> Any:
    """40 and 40.0 are one amount, so they are saved alike."""
    return to_json(float(value) if type(plain(value)) is int else value)


def _of_record(record: Record) -> dict[str, Any]:
    saved = {field.name: getattr(record, field.name) for field in fields(record)}
    rows = [{str(name): to_json(v) for name, v in row.items()} for row in saved.pop("segments")]
    totals, ranges = saved.pop("trial_totals"), saved.pop("score_range")
    for name, value in saved.items():
        saved[name] = _of_amount(value) if float in _RECORD[name] else to_json(value)
    if totals is not None:
        totals = {name: _of_amount(total) for name, total in totals.items()}
    if ranges is not None:
        ranges = [None if ends is None else [*map(_of_amount, ends)] for ends in ranges]
    return saved | {"trial_totals": totals, "score_range": ranges, "segments": rows}


def from_text(text: str | bytes) -> tuple[Form, Record | None]:
    """Read a saved rule. An error's message ends a sentence that begins with the file's name."""
    try:
        saved = json.loads(
            text, object_pairs_hook=_each_once, parse_float=_finite, parse_constant=_finite
        )
    except (ValueError, RecursionError) as error:
        if isinstance(error, UnicodeDecodeError) and error.end < len(error.object):
            raise UpliftError(
                f"is not {error.encoding.upper()} text, and so is not valid JSON. If an editor "
                "saved it in another encoding, such as a Windows code page, save it as UTF-8."
            ) from None
        raise UpliftError(f"is cut short, or is not valid JSON: {error}.") from None
    if not isinstance(saved, dict) or saved.get("type") != _TYPE:
        raise UpliftError(f'is JSON, but not a saved rule: it lacks "type": "{_TYPE}".')
    if type(version := saved.get("format")) is int and version > FORMAT:
        raise UpliftError(
            f"has format {version}, and this release reads formats 1 to {FORMAT}. "
            "Upgrade uplift-frames."
        )
    try:
        if type(version) is not int or version < 1:
            raise UpliftError(f'"format" must be 1 to {FORMAT}, not {version!r}')
        if version == 1:
            saved = _with_defaults_of_format_1(saved)
        form = _allocation(saved) if "arms" in saved else _targeting(saved)
        if saved["record"] is None:
            return form, None
        read = _record_of_format_1 if version == 1 else _record_of_format_2
        record, matches = read(saved, form)
        return form, record if matches else record.without_expectations(form)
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
    if lacking := sorted({*names} - {*saved}):
        raise UpliftError(f"{what} lacks {listed([*map(json.dumps, lacking)])}")
    if unknown := sorted({*saved} - {*names}):
        raise UpliftError(f"{what} has the unknown {listed([*map(json.dumps, unknown)])}")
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


def _with_defaults_of_format_1(saved: dict[str, Any]) -> dict[str, Any]:
    return {
        "lower_is_better": False,
        **({"allows_zero_cost": False} if "arms" in saved else {}),
        **saved,
    }


def _targeting(saved: dict[str, Any]) -> Targeting:
    _expect(saved, "the rule", *_HEAD, "by", "within", "segments")
    by, within = ((*map(_name, _field(saved, name, list)),) for name in ("by", "within"))
    selections = (*map(_selection, _field(saved, "segments", list)),)
    return Targeting(selections, by, within, _field(saved, "lower_is_better", bool))


def _selection(saved: Any) -> Selection:
    kind = _treats(saved, "nobody", "everybody", *_NUMBER_FIELD)
    ranking = ["score", _NUMBER_FIELD[kind]] if kind in _NUMBER_FIELD else []
    prices = ["value", "cost"] if ranking and {"value", "cost"} & {*saved} else []
    _expect(saved, "a segment", "key", "treat", "model", *ranking, *prices)
    key, model = (*map(from_json, _field(saved, "key", list)),), _field(saved, "model", str, _NULL)
    if not ranking:
        return Selection(kind, model, key=key)
    number = _field(saved, ranking[1], float)
    if kind == "share" and not 0 < number <= 1:
        raise UpliftError(f'"cut" must be above 0 and at most 1, not {number}')
    by_profit = ByProfit(_amount(saved, "value"), _amount(saved, "cost")) if prices else None
    return Selection(kind, model, _name(saved["score"]), number, key, by_profit)


def _amount(saved: Mapping[str, Any], name: str) -> Hashable:
    """A number, or the name of a column."""
    amount = _name(_field(saved, name, float, str, dict))
    if isinstance(amount, float) and (math.isinf(amount) or (name == "cost" and amount < 0)):
        raise UpliftError(f'"{name}" cannot be {amount}')
    return amount


def _allocation(saved: dict[str, Any]) -> Allocation:
    kind = _treats(saved, "nobody", "everybody", "price")
    own = {"nobody": [], "everybody": ["arm"], "price": ["price"]}[kind]
    _expect(saved, "the rule", *_HEAD, "treat", "control", "allows_zero_cost", "arms", *own)
    ends = {"nobody": math.inf, "everybody": -math.inf}
    return Allocation(
        (*map(_arm, _field(saved, "arms", list)),),
        _name(saved["control"]),
        ends.get(kind) or _field(saved, "price", float),
        lower_is_better=_field(saved, "lower_is_better", bool),
        everybody=_name(saved["arm"]) if kind == "everybody" else None,
        allows_zero_cost=_field(saved, "allows_zero_cost", bool),
    )


def _arm(saved: Any) -> Arm:
    _expect(saved, "an arm", "label", "score", "cost")
    return Arm(_name(saved["label"]), _name(saved["score"]), _amount(saved, "cost"))


def _record_of_format_2(saved: dict[str, Any], form: Form) -> tuple[Record, bool]:
    """The record, and whether it is still that of this rule."""
    record = _record(_expect(saved["record"], '"record"', "checksum", *_RECORD))
    body = {name: v for name, v in saved.items() if name not in ("type", "format", "record")}
    if _field(saved["record"], "checksum", str) != _checksum(body):
        return record, False
    ranked = form.arms if isinstance(form, Allocation) else form.selections
    if record.score_range is not None and len(record.score_range) != len(ranked):
        raise UpliftError('"score_range" must have one entry for each segment or arm')
    return record, len(record.segments) == len(rows_of(form))


def _record_of_format_1(saved: dict[str, Any], form: Form) -> tuple[Record, bool]:
    """Format 1 has no checksum, so its rows are compared with the rule."""
    given = dict(_expect(saved["record"], '"record"', *_RECORD_OF_FORMAT_1))
    given["optimism"] = given.pop("luck")
    per_segment = given["budget"] is not None and isinstance(form, Targeting) and len(form.by) > 0
    added = {"origin": "choose", "budget_per_segment": per_segment}
    record = _record(dict.fromkeys(_RECORD) | added | given)
    rows = [
        {**row, **{name: None for name in SEGMENT_COLUMNS if name not in row}}
        for row in record.segments
    ]
    stated = rows_of(form)
    keys = [*map(str, form.by)] if isinstance(form, Targeting) else []

    def agree(row: Mapping[str, Any], own: Mapping[str, Any]) -> bool:
        if any(row.get(name) != own[name] for name in (*keys, "threshold")):
            return False
        if own["threshold"] is None and row["share"] is not None:
            # Large ties can put the cut anywhere between the two sides' mid-ranks.
            return bool(row["share"] / 2 <= own["share"] <= (1 + row["share"]) / 2)
        return True

    matches = len(rows) == len(stated) and all(map(agree, rows, stated))
    return replace(record, segments=rows), matches


def _record(saved: dict[str, Any]) -> Record:
    values = {name: _field(saved, name, *kinds) for name, kinds in _RECORD.items()}
    if values["origin"] not in ("choose", "for_audience", "edit"):
        raise UpliftError('"origin" must be choose, for_audience or edit')
    if (totals := values["trial_totals"]) is not None:
        values["trial_totals"] = {name: _number(total) for name, total in totals.items()}
    if (ranges := values["score_range"]) is not None:
        values["score_range"] = [*map(_range, ranges)]
    values["segments"] = [*map(_row, values["segments"])]
    return Record(**values)


def _number(saved: object) -> float:
    """Null stands for NaN."""
    number = math.nan if saved is None else from_json(saved)
    if type(number) not in (int, float):
        raise UpliftError(f'"record" holds {json.dumps(saved)[:60]} in place of a number')
    return float(number)


def _range(saved: object) -> tuple[float, float] | None:
    if saved is None:
        return None
    if not isinstance(saved, list) or len(saved) != 2:
        raise UpliftError('each entry of "score_range" must be null or a list of two numbers')
    return _number(saved[0]), _number(saved[1])


def _row(saved: object) -> dict[str, Any]:
    if not isinstance(saved, dict):
        raise UpliftError('the "segments" of "record" must be objects')
    for name in ("share", "n", "total_cost", "estimate"):  # which the rule's methods compute with
        _number(saved.get(name))
    return {name: from_json(value) for name, value in saved.items()}
