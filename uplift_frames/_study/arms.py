"""Labels of arms, and the arguments that map them to columns or amounts."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from uplift_frames._errors import UpliftError, nearest, shown
from uplift_frames._study import arguments as valid
from uplift_frames._study.columns import Limit
from uplift_frames._study.study import Study, make_study

_WORDS = {"yes": "1", "true": "1", "no": "0", "false": "0"}


def label_key(label: object) -> str:
    """One spelling for a label in any type, letter case or padding. Empty means missing."""
    if isinstance(label, Integral | np.bool_):
        return str(int(label))
    if isinstance(label, Real | Decimal):
        number = float(label)
        return "" if number != number else str(int(number)) if number.is_integer() else str(number)
    text = "" if label is None else " ".join(str(label).split()).casefold()
    text = unicodedata.normalize("NFC", text)
    return _WORDS.get(text) or re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def by_arm(name: str, mapping: object, example: str) -> dict[object, object]:
    if not isinstance(mapping, Mapping) or not mapping:
        no_model = " Without a model, report(value=...) finds the best arm for everybody."
        raise UpliftError(
            f"With several arms, {name}= maps each arm's label, as in {name}={example}."
            + no_model * (name == "score" and mapping is None)
        )
    if len({label_key(label) for label in mapping}) < len(mapping):
        raise UpliftError(f"{name}= names one arm twice: {shown(list(mapping))}.")
    return dict(mapping)


def is_amount(value: object) -> bool:
    """A number is an amount, even where columns are named by numbers."""
    return value is None or isinstance(value, Real | Decimal)


def study_of_arms(
    arguments: Mapping[str, Any],
    costs: Mapping[object, object],
    limits: Mapping[str, tuple[Limit, ...]],
    columns: Mapping[str, Any],
) -> tuple[Study, dict[str, float | str]]:
    """A study that keeps the arms apart, and each arm's cost: an amount, or its column's key."""
    chances = arguments.get("propensity")
    if chances is not None:
        chances = by_arm("propensity", chances, "{'none': 'p0', 'e-mail': 'p1'}")
    own = {arm: cost for arm, cost in costs.items() if not is_amount(cost)}
    columns = {**columns, "cost": own, "propensity": chances}
    study = make_study(arguments, by_arm={"cost": (), "propensity": (), **limits}, **columns)
    prices: dict[str, float | str] = {label_key(s.arm): s.key for s in study.role("cost")}
    for arm in costs.keys() - own.keys():
        prices[label_key(arm)] = valid.price(f"The cost of {arm!r}", costs[arm])
    return study, prices


def of_listed_arms(name: str, value: object, arms: object) -> Any:
    """With `arms`, for a method that takes them together: each one's `score` or `cost`."""
    if arms is None or (name == "score" and not isinstance(value, Mapping)):
        return value
    listed = valid.several("arms", arms)
    if isinstance(value, Mapping) and not maps_arms(name, value, listed):
        raise UpliftError(
            f"score= must map each of arms= to its own column, as in {{{listed[0]!r}: ...}}."
        )
    if not isinstance(value, Mapping):
        return dict.fromkeys(listed, value)
    keys = set(map(label_key, listed))
    return {arm: each for arm, each in value.items() if label_key(arm) in keys}


def maps_arms(name: str, value: object, arms: Sequence[object]) -> dict[str, Any]:
    """The argument by each arm's `label_key`. It is empty if the argument is the same for all."""
    if not isinstance(value, Mapping):
        return {}
    given = {label_key(arm): each for arm, each in value.items()}
    lacking = [arm for arm in arms if label_key(arm) not in given]
    if len(lacking) == len(arms) and name != "cost":  # its keys name models
        return {}
    if lacking:
        raise UpliftError(
            f"{name}= maps arms, and lacks {shown(lacking[0])}. Add it, or remove it from arms=."
            f"{nearest(lacking[0], value)}"
        )
    return given
