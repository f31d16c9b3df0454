"""Costs and values that only the treated have, which were recorded after the treatment."""

from collections.abc import Mapping, Sequence

from uplift_frames._engines.rows import Expr, Rows, any_of
from uplift_frames._errors import UpliftError
from uplift_frames._request.study import Slot, Study

_MESSAGES = {
    "cost": (
        "{} is 0 or missing for every control, but not for the treated. cost= is what treating "
        "each person would cost, known beforehand in both arms. Pass money that was really spent "
        "as incurred=, with 0 where none was."
    ),
    "value": (
        "{} is 0 or missing for every control who responded, but not for the treated. value= is "
        "what a unit of outcome is worth in either arm; give it for the controls too."
    ),
}


def hindsight_flags(
    rows: Rows,
    study: Study,
    in_arm: Sequence[Expr],
    missing: Mapping[Slot, Expr],
    answers: Mapping[str, Expr],
) -> dict[str, Expr]:
    """The rows to count for `refuse_hindsight`."""
    flags = {}
    for slot in study.role(*_MESSAGES):
        control, treated = in_arm[0], any_of(in_arm[1:])
        if slot.role == "value":
            (outcome,) = study.role("outcome")
            amount = rows.real(answers.get(outcome.key, rows.col(outcome.key)))
            responded = ~missing[outcome] & (amount != 0)
            control, treated = control & responded, treated & responded
        priced = ~missing[slot] & (rows.real(rows.col(slot.key)) != 0)
        flags[f"controls_{slot.key}"] = control
        flags[f"priced_controls_{slot.key}"] = control & priced
        flags[f"priced_treated_{slot.key}"] = treated & priced
    return flags


def refuse_hindsight(study: Study, counts: Mapping[str, int]) -> None:
    for slot in study.role(*_MESSAGES):
        in_both = counts[f"controls_{slot.key}"] and counts[f"priced_treated_{slot.key}"]
        if in_both and not counts[f"priced_controls_{slot.key}"]:
            raise UpliftError(_MESSAGES[slot.role].format(slot))
