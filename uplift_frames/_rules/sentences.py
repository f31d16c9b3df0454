"""A rule in plain sentences: whom it treats, and what that is expected to earn."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from uplift_frames._errors import counted
from uplift_frames._rules.forms import Allocation, Form, Record, Selection, Targeting

_MOST_SHOWN = 30
_WHOLE_FROM = 100
"""Amounts of this size are shown without decimals."""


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
    rows = record.segments if record else None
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
    if prices := selection.by_profit:
        column += f" * {_amount(prices.value)}"
        column += f" / {_amount(prices.cost)}" if prices.cost != 0 else ""
    end, side = ("lowest", "less") if form.lower_is_better else ("top", "more")
    if selection.kind == "threshold":
        return f"those with {column} of {number} or {side}"
    inside = f" within each {' and '.join(map(repr, form.within))}" if form.within else ""
    share = row.get("share")
    if not isinstance(share, float) or _percent(share) == f"{selection.number * 100:.12g}%":
        return f"the {end} {selection.number * 100:.12g}% by {column}{inside}"
    return f"the {end} {_percent(share)} by {column}{inside} (a mid-rank under {number})"


def _allocation(form: Allocation) -> Iterator[str]:
    if form.price == math.inf:
        yield f"Treat nobody: everyone gets {form.control!r}."
        return
    if form.everybody is not None:
        yield f"Give everybody {form.everybody!r}."
        return
    score = "-score" if form.lower_is_better else "score"
    yield (
        f"Give each person the arm with the largest {score} - {in_full(form.price)} * cost, or "
        f"{form.control!r} if none is above 0:"
    )
    for arm in form.arms:
        yield f"  {arm.label!r}: score {arm.score!r}, cost {_amount(arm.cost)}"


def _expected(form: Form, record: Record) -> Iterator[str]:
    people = _rounded(record.people)
    if record.origin == "edit":
        yield "The rule was edited after it was chosen, so its share and profit are unknown."
    elif record.origin == "for_audience" and (record.profit is None or not record.share):
        yield f"That is {_percent(record.share or 0)} of the {people} people in its audience."
    elif record.profit is None or record.share is None:
        yield "The trial gave no estimate of profit."
    elif not record.share:
        yield f"No choice was expected to earn a profit among {people} people."
    else:
        yield (
            f"That is {_percent(record.share)} of {people} people, for an expected profit of "
            f"{_with_interval(record, record.profit, record.profit_low, record.profit_high)}."
        )
        yield from _about_profit(record)
        yield from _about_gain(form, record)
    given = {
        "value": record.value,
        "cost": record.cost,
        "incurred": record.incurred,
    }
    if record.origin != "for_audience":
        given |= {"population": record.population, "budget": record.budget}
    if settings := [f"{name} {_amount(v)}" for name, v in given.items() if v is not None]:
        scope = " in each segment" if record.budget_per_segment else ""
        yield f"Chosen at {', '.join(settings)}{scope}."


def _about_profit(record: Record) -> Iterator[str]:
    if record.optimism and record.optimism > 0:
        among = f", in choosing among {record.models:,} models" if record.models > 1 else ""
        taken, profit = record.optimism, record.profit or 0.0
        if taken >= _WHOLE_FROM:  # as in the report, whose rounded sums must add up
            taken = round(profit + taken, 0) - round(profit, 0)
        yield f"This is after taking off {_rounded(taken)} for the winner's curse{among}."
    if len(record.segments) > 1 and record.origin == "choose":
        yield "The total is corrected as a whole, so the segments do not add up to it."
    if record.pays is None:
        return
    if record.profit_low is None:
        yield "The trial is too small to say whether it pays."
    elif record.pays == (record.profit_low > 0):
        yield f"The profit is {'' if record.pays else 'not '}significantly above 0."
    else:  # in format 1
        yield f"`pays` is {record.pays}, by a test that is separate from this interval."


def _about_gain(form: Form, record: Record) -> Iterator[str]:
    if record.gain is None:
        return
    baselines = {
        None: "the best rule without a model in each segment",
        "nobody": "treating nobody",
        "everybody": "treating everybody",
        "random": "a random pick of the same cost",
    }
    baseline = baselines.get(record.baseline, f"giving everybody {record.baseline!r}")
    if not form.scores:
        yield f"No model was expected to earn more than {baseline}."
        return
    if record.baseline == "nobody" and record.gain_low != record.profit_low:
        # The bound is against a treatment for everybody, which may truly be the better baseline.
        baseline = "the best rule without a model"
    gain = _with_interval(record, record.gain, record.gain_low, record.gain_high)
    verdict = ""
    if record.gain_low is not None:
        verdict = f", which is {'' if record.gain_low > 0 else 'not '}significantly above 0"
    yield f"Compared with {baseline}, the model adds {gain}{verdict}."


def _with_interval(record: Record, amount: float, low: float | None, high: float | None) -> str:
    if low is None or high is None or record.level is None:
        return _rounded(amount)
    interval = f"{record.level * 100:.12g}% confidence interval {_rounded(low)} to {_rounded(high)}"
    return f"{_rounded(amount)} ({interval})"


def _amount(value: object) -> str:
    return f"{value:,.12g}" if isinstance(value, float) else repr(value)


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= _WHOLE_FROM else f"{number + 0.0:.3g}"


def _percent(share: float) -> str:
    return f"{share * 100:.3g}%"
