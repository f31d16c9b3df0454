"""What a rule was expected to earn and to cost, restated for the campaign that tests it."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from uplift_frames._report.contents import Contents, Terms
from uplift_frames._report.wording import Amount
from uplift_frames._rules.forms import Allocation, Record


class Promise(NamedTuple):
    profit: Amount | None
    """For this campaign, at its prices. None if those it was chosen at cannot be converted."""
    level: float
    share: float
    chosen_at: Terms | None
    """The prices at which the rule was chosen, if they are not this campaign's."""


def promise(contents: Contents, people: float, cost_per_treated: float) -> Promise | None:
    """None for a rule that promises nothing: one made by hand, edited, or capped."""
    record = contents.rule.record if contents.rule else None
    if record is None or record.profit is None or record.value is None or not record.share:
        return None
    now = contents.terms
    assert now is not None
    cost = _costs_of_arms(contents, now) if record.cost is None else record.cost
    then = now._replace(value=record.value, cost=cost, incurred=record.incurred)
    found = Promise(
        None, record.level or contents.level, record.share, None if then == now else then
    )

    # Profit is value * outcome - cost. Only the outcome is uncertain, unless a cost is incurred.
    spent = math.fsum(row.get("total_cost") or 0.0 for row in record.segments)
    if then != now and (then.incurred is not None or now.incurred is not None):
        return found
    if then.value == now.value:
        factor = 1.0
    elif isinstance(then.value, str) or isinstance(now.value, str) or not then.value:
        return found
    else:
        factor = now.value / then.value
    spends = spent if then.cost == now.cost else cost_per_treated * record.share * record.people
    estimate, low, high = (
        None if each is None else (factor * (each + spent) - spends) * people / record.people
        for each in (record.profit, record.profit_low, record.profit_high)
    )
    return found._replace(
        profit=replace(Amount(estimate, low, high), given_places=contents.money_places)
    )


def _costs_of_arms(contents: Contents, now: Terms) -> float | str | Mapping[str, float | str]:
    """Those that a rule of arms was chosen at. An arm that it never gives keeps the call's."""
    assert contents.rule is not None
    form = contents.rule.form
    arms = form.arms if isinstance(form, Allocation) else ()
    own = {str(a.label): a.cost if isinstance(a.cost, float) else str(a.cost) for a in arms}
    if isinstance(now.cost, Mapping):
        return {**now.cost, **own}
    return now.cost if set(own.values()) == {now.cost} else own


def scaled_budget(record: Record | None, people: float) -> float | None:
    """The budget that a rule was chosen under, at the same amount per person."""
    if record is None or record.budget is None or not record.people:
        return None
    parts = len(record.segments) if record.budget_per_segment else 1
    return record.budget * parts * people / record.people


def is_significantly_below(one: Amount, other: Amount) -> bool:
    """By more than the margins of two independent estimates allow."""
    if one.estimate is None or one.high is None or other.estimate is None or other.low is None:
        return False
    margin = math.hypot(one.high - one.estimate, other.estimate - other.low)
    return other.estimate - one.estimate > margin
