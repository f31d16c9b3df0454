"""The record of a rule whose thresholds were set again for an audience."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from uplift_frames._rules.forms import AMOUNTS, Allocation, Form, Record, rows_of

_MOST_MOVED = 0.2
"""If ties or another mix of segments move more of the treated than this, no profit is promised."""
_ROW_AMOUNTS = (
    *("incremental", "naive", "estimate", "std_error", "conf_low", "conf_high", "treat_all"),
    *("gain", "gain_low", "gain_high"),
)


class Reach(NamedTuple):
    """What one segment of the new rule does in the audience."""

    segment: int
    """Its place in the old rule."""
    people: int
    treated: int
    spent: float | None
    """None unless each person's cost was read."""
    score_range: Sequence[tuple[float, float] | None]


def cost_per_treated(record: Record | None, segment: int) -> float | None:
    """The fixed cost if there is no other, or else the segment's mean in the trial."""
    if record is None:
        return None
    if isinstance(record.cost, float) and record.incurred is None:
        return record.cost
    row = record.segments[segment]
    return (
        None if row.get("total_cost") is None or not row.get("n") else row["total_cost"] / row["n"]
    )


def record_for(
    form: Form, old: Record | None, reaches: Sequence[Reach], budget: float, *, is_capped: bool
) -> Record:
    people, treated = sum(each.people for each in reaches), sum(each.treated for each in reaches)
    growth = people / old.people if old and old.people else None
    promise = None
    if old and growth and not is_capped and _is_like_the_trial(form, old, reaches, growth):
        promise = old

    rows, segments = rows_of(form), [each.segment for each in reaches]
    for row, reach in zip(rows, reaches, strict=True):
        spent, cost = reach.spent, cost_per_treated(old, reach.segment)
        if spent is None and cost is not None:
            spent = cost * reach.treated
        own = {
            "share": reach.treated / reach.people,
            "n": float(reach.treated),
            "total_cost": spent,
        }
        if promise and segments.count(reach.segment) == 1:  # a `within` group has no estimate
            own |= _for_more_people(promise.segments[reach.segment], reach.people)
        row |= own

    expected: dict[str, Any] = dict.fromkeys((*AMOUNTS, "pays", "baseline"))
    if promise and growth:
        expected = {name: _times(getattr(promise, name), growth) for name in AMOUNTS}
    if budget == math.inf and old and old.budget is not None and not old.budget_per_segment:
        budget = old.budget * (growth or 1.0)
    return replace(
        old or Record(people=people, share=None, segments=()),
        origin="for_audience",
        budget=None if budget == math.inf else budget,
        budget_per_segment=False,
        population=None,
        people=people,
        share=treated / people,
        score_range=[ends for reach in reaches for ends in reach.score_range],
        segments=rows,
        **expected,
    )


def _is_like_the_trial(form: Form, old: Record, reaches: Sequence[Reach], growth: float) -> bool:
    """Whether the same share of all people is treated in each segment, nearly.

    A rule of arms keeps its cost rather than its share, so that is compared.
    """
    is_arms = isinstance(form, Allocation)
    expected = growth * np.array(
        [row.get("total_cost" if is_arms else "n") or 0.0 for row in old.segments]
    )
    amounts = [(each.spent or 0.0) if is_arms else each.treated for each in reaches]
    found = np.bincount([each.segment for each in reaches], amounts, len(expected))
    return bool(np.abs(found - expected).sum() <= _MOST_MOVED * expected.sum())


def _for_more_people(row: Mapping[str, Any], people: int) -> dict[str, Any]:
    """A segment's expectations, at the same amounts per person."""
    kept = {name: row.get(name) for name in ("pays", "baseline", "share_low", "share_high")}
    if not (row.get("n") and row.get("share")):
        return kept
    growth = people * row["share"] / row["n"]
    return kept | {name: _times(row.get(name), growth) for name in _ROW_AMOUNTS}


def _times(amount: object, factor: float) -> float | None:
    return amount * factor if isinstance(amount, int | float) else None
