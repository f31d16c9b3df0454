"""The prices that a `Rule` was chosen with, for a call that tests it and gives none."""

from collections.abc import Mapping
from typing import Any

from uplift_frames._errors import UpliftError, shown
from uplift_frames._rule import Rule
from uplift_frames._rules.forms import Allocation
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import label_key
from uplift_frames._study.columns import entries
from uplift_frames._study.study import Study


def costs_to_use(
    rules: list[object], value: object, cost: Any, incurred: Any, study: Mapping[str, Any]
) -> tuple[Any, Any]:
    """`cost` and `incurred` as given or, with a `value` and neither of them, the rules' own.

    `rules` are the arguments that may hold a `Rule`, or several.
    """
    if value is None or cost is not None or incurred is not None:
        return 0 if cost is None else cost, incurred
    treated = {*map(label_key, valid.as_list(study.get("treated")))} - {""}
    each = (rule for given in rules for _, rule in entries("rule", given))
    found = [costs for rule in each if isinstance(rule, Rule) and (costs := _costs(rule, treated))]
    if other := next((costs for costs in found if costs != found[0]), None):
        raise UpliftError(
            f"The rules were chosen with different costs: {_said(*found[0])}, and "
            f"{_said(*other)}. Pass the cost= at which to compare them."
        )
    return found[0] if found else (0, None)


def _costs(rule: Rule, treated: set[str]) -> tuple[Any, Any] | None:
    if isinstance(rule._form, Allocation):
        arms = [arm for arm in rule._form.arms if not treated or label_key(arm.label) in treated]
        return {arm.label: arm.cost for arm in arms}, None
    record = rule._record
    return None if record is None or record.value is None else (record.cost, record.incurred)


def _said(cost: object, incurred: object) -> str:
    return f"cost={shown(cost)}" + (f" with incurred={shown(incurred)}" if incurred else "")


def explaining_absence(study: Study, *roles: str) -> Study:
    """The user did not name the columns in these roles, so a message must say who did."""
    for role in roles:
        remedy = f" The rule was chosen with it. Add it to the frame, or pass {role}=."
        study = study.amended(role, if_absent=remedy)
    return study
