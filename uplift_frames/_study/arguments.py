"""Validation of single arguments."""

import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

from uplift_frames._errors import UpliftError, listed, nearest, shown

LARGEST = 1e60
"""Beyond this, the fourth powers in a variance could overflow."""
MOST_POINTS = 1_000_000
MOST_JOINT_POINTS = 1_000
MOST_BINS = 10_000
MOST_PANELS = 36
_SMALLEST = 1e-60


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
        raise UpliftError(
            f"{name}={shown(value)} is not one of {options}.{nearest(value, allowed)}"
        )


def as_float(name: str, value: Any) -> float:
    try:
        return float(value)
    except OverflowError:
        raise UpliftError(f"{name} is too large for a float; give it in a larger unit.") from None


def number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise UpliftError(f"{name} must be a number, not {shown(value)}.")
    # Through text, a float32 0.29 is the 0.29 that was typed.
    result = as_float(name, str(value) if isinstance(value, np.floating) else value)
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


def within_range(name: str, value: float) -> float:
    """For a number that scales a result, whose square must neither overflow nor vanish."""
    if value and not _SMALLEST <= abs(value) <= LARGEST:
        raise UpliftError(
            f"The size of {name} must lie between {_SMALLEST:g} and {LARGEST:g}, not "
            f"{value:g}. Give it in another unit."
        )
    return value


def price(name: str, value: object) -> float:
    """A cost per person. It is only added to other money, so it may be tiny."""
    result = amount(name, value)
    return within_range(name, result) if result > 1 else result


def count(name: str, value: object, most: int, why: str = "") -> int:
    result = number(name, value)
    if result != int(result) or not 1 <= result <= most:
        raise UpliftError(
            f"{name} must be a whole number from 1 to {most:,}{why}, not {result:.15g}."
        )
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
            if share > 1 and share % 1 == 0:
                hint += f" For {share:.12g} rows pass n={share:.12g} to at_k."
            raise UpliftError(f"k is a share above 0 and at most 1, not {share:g}.{hint}")
    return result
