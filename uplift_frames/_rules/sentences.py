"""A rule in plain sentences: whom it treats, and what that is expected to earn."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from uplift_frames._errors import counted
from uplift_frames._rules.forms import Allocation, Form, Record, Selection, Targeting

_MOST_SHOWN = 30


def described(form: Form, record: Record | None) -> str:
    whom = _allocation(form) if isinstance(form, Allocation) else _targeting(form, record)
    return "\n".join([*whom, *(_expected(form, record) if record else ())])


def in_full(number: float) -> str:
    return repr(number).removesuffix(".0")


def segment_name(form: Targeting, selection: Selection) -> str:
    keys = [
        repr(key) if isinstance(key, str) else "null" if key is None else str(key)
        for key in selection.key
    ]
    return ", ".join(f"{column}={key}" for column, key in zip(form.by, keys, strict=True))


def _targeting(form: Targeting, record: Record | None) -> Iterator[str]:
    rows = record.segments if record and len(record.segments) == len(form.selections) else None
    whom = [
        _selected(form, each, rows[place] if rows else {})
        for place, each in enumerate(form.selections[:_MOST_SHOWN])
    ]
    if not form.by:
        yield f"Treat {whom[0]}."
        return
    yield f"Treat, in {counted(len(form.selections), 'segment')}:"
    for selection, people in zip(form.selections, whom, strict=False):
        yield f"  {segment_name(form, selection)}: {people}"
    if more := len(form.selections) - len(whom):
        yield f"  and {more:,} more, which `segments` lists."


def _selected(form: Targeting, selection: Selection, row: Mapping[str, Any]) -> str:
    if not selection.ranks:
        return selection.kind
    column, number = repr(selection.score), in_full(selection.number)
    if selection.model not in (None, str(selection.score)):
        column += f" (the model {selection.model!r})"
    if selection.kind == "threshold":
        return f"those with {column} of {number} or more"
    inside = f" within each {' and '.join(map(repr, form.within))}" * bool(form.within)
    share = row.get("share")
    if not isinstance(share, float) or _percent(share) == f"{selection.number * 100:.12g}%":
        return f"the top {selection.number * 100:.12g}% by {column}{inside}"
    return f"the top {_percent(share)} by {column}{inside} (a mid-rank under {number})"


def _allocation(form: Allocation) -> Iterator[str]:
    if form.price == math.inf:
        yield f"Treat nobody: everyone gets {form.control!r}."
        return
    yield (
        f"Give each person the arm with the largest score - {in_full(form.price)} * cost, or "
        f"{form.control!r} if none is above 0:"
    )
    for arm in form.arms:
        yield f"  {arm.label!r}: score {arm.score!r}, cost {_amount(arm.cost)}"


def _expected(form: Form, record: Record) -> Iterator[str]:
    segmented = isinstance(form, Targeting) and len(form.by) > 0
    profit, low, high = record.profit, record.profit_low, record.profit_high
    if profit is None or record.share is None:
        yield "The trial gave no estimate of profit."
    elif not record.share:
        yield f"No choice was expected to earn a profit among {_rounded(record.people)} people."
    else:
        bounds = ""
        if low is not None and high is not None:
            bounds = f" ({record.level * 100:.12g}% interval {_rounded(low)} to {_rounded(high)})"
        yield (
            f"That is {_percent(record.share)} of {_rounded(record.people)} people, for an "
            f"expected profit of {_rounded(profit)}{bounds}."
        )
        if record.luck and record.luck > 0:
            among = f" among {record.models:,} models" * (record.models > 1)
            yield f"This is after taking off {_rounded(record.luck)} for luck in choosing{among}."
        if segmented and len(record.segments) > 1:
            yield "The total is corrected as a whole, so the segments do not add up to it."
        if record.pays is not None:
            yield f"The trial {'shows' if record.pays else 'does not show'} that it pays."
    given = {
        "value": record.value,
        "cost": record.cost,
        "incurred": record.incurred,
        "population": record.population,
        "budget": record.budget,
    }
    settings = ", ".join(f"{name} {_amount(v)}" for name, v in given.items() if v is not None)
    yield f"Chosen at {settings}{' in each segment' * (segmented and record.budget is not None)}."


def _amount(value: object) -> str:
    return f"{value:,.12g}" if isinstance(value, float) else repr(value)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number + 0.0:.3g}"


def _percent(share: float) -> str:
    return f"{share * 100:.3g}%"
