"""Checks of single arguments. They run at the call, before any data is read."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from uplift_frames._errors import UpliftError, listed, nearest

MOST_POINTS = 1_000_000
MOST_JOINT_POINTS = 1_000
MOST_BINS = 10_000
MOST_PANELS = 36


def as_list(value: object) -> list[Any]:
    """One thing or several, as a list. None is nothing, and text is one thing."""
    if isinstance(value, np.ndarray):
        return list(np.atleast_1d(value))
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping):
        return list(value)
    return [] if value is None else [value]


def choice(name: str, value: object, *allowed: str) -> None:
    if not (isinstance(value, str) and value in allowed):
        options = listed([repr(option) for option in allowed], most=len(allowed))
        raise UpliftError(f"{name}={value!r} is not one of {options}.{nearest(value, allowed)}")


def number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise UpliftError(f"{name} must be a number, not {value!r}.")
    # Through text, a float32 0.29 is the 0.29 that was typed.
    result = float(str(value)) if isinstance(value, np.floating) else float(value)
    if not math.isfinite(result):
        raise UpliftError(f"{name} must be finite, not {result}.")
    return result


def amount(name: str, value: object, *, positive: bool = False) -> float:
    result = number(name, value)
    if result < 0 or (positive and result == 0):
        raise UpliftError(
            f"{name} must be {'above' if positive else 'at least'} 0, not {result:g}."
        )
    return result


def count(name: str, value: object, most: int, why: str = "") -> int:
    result = number(name, value)
    if result != int(result) or not 1 <= result <= most:
        raise UpliftError(f"{name} must be a whole number from 1 to {most:,}{why}, not {value}.")
    return int(result)


def several(name: str, value: object) -> list[Any]:
    values = as_list(value)
    if not values:
        raise UpliftError(f"{name} is empty; give at least one value.")
    return values


def shares(value: object) -> list[float]:
    result = [number("k", each) for each in several("k", value)]
    for share in result:
        if not 0 < share <= 1:
            hint = f" For {share:g}% pass k={share / 100:g}." if 1 < share <= 100 else ""
            hint += f" For {share:.12g} rows pass n={share:.12g} to at_k." if share > 1 else ""
            raise UpliftError(f"k is a share above 0 and at most 1, not {share:g}.{hint}")
    return result
