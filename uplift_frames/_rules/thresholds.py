"""What a threshold selects, and the short numbers that a chosen rule is written with."""

import math
import sys
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from uplift_frames._errors import UpliftError

_DIGITS = 18
"""One more than any Float64 needs."""


def float32_twin(threshold: float) -> float | None:
    """The one score under the threshold that counts as equal to it, if there is one.

    A Float32 0.04 is a little under 0.04, and its own frame would call them equal. A whole number
    is no twin, since it may be an integer score.
    """
    with np.errstate(over="ignore"):
        narrow = float(np.float32(threshold))
    return narrow if narrow < threshold and narrow % 1 > 0 else None


def reaches(score: Any, threshold: Any, twin: Any) -> Any:
    """The test of a threshold, on Float64 scores in an array or in any backend's expression."""
    return score >= threshold if twin is None else (score >= threshold) | (score == twin)


def selects(scores: ArrayLike, threshold: float) -> Any:
    """Which of these scores a threshold selects."""
    return reaches(np.asarray(scores, dtype=np.float64), threshold, float32_twin(threshold))


def short_number(
    low: float, high: float, works: Callable[[float], bool] = lambda _: True
) -> float | None:
    """The shortest number that `works` in the middle half of the finite range `low` to `high`.

    It lies strictly inside the range. None if the range has no room for one.
    """
    quarter = (Fraction(high) - Fraction(low)) / 4
    first, middle, last = (Fraction(low) + quarter * step for step in (1, 2, 3))
    largest = Decimal(max(abs(low), abs(high))).adjusted() + 1
    for exponent in range(largest, largest - _DIGITS - 1, -1):
        unit = Fraction(10) ** exponent
        lowest, highest = math.ceil(first / unit), math.floor(last / unit)
        for multiple in (round(middle / unit), highest, lowest) if lowest <= highest else ():
            if low < (number := float(multiple * unit)) < high and works(number):
                return number
    return None


def short_threshold(lowest: float, left_out: ArrayLike, *, whole: bool = False) -> float:
    """A short threshold that selects scores from `lowest` up, and none of those `left_out`.

    `left_out` has at least the highest score left out, and `whole` says that scores are integers.
    The result fails `selects` only if a score left out is the Float32 twin of every candidate.
    """
    scores = np.asarray(left_out, dtype=np.float64)
    lowest, highest = float(lowest), float(scores.max())
    if lowest == math.inf:
        if highest == sys.float_info.max:
            raise UpliftError("No threshold separates inf from the largest float; clip the scores.")
        if highest == -math.inf:
            return 0.0
        lowest = min(highest + 2 * max(abs(highest), 1.0), sys.float_info.max)
    if whole or highest == -math.inf:
        return lowest + 0.0
    number = short_number(highest, lowest, lambda each: not selects(scores, each).any())
    return (lowest if number is None else number) + 0.0


def threshold_for_top(scores: NDArray[np.float64], count: int) -> tuple[float, int]:
    """A threshold for the first `count` of some falling scores, and how many it selects.

    `count` ends a tie. Where no finite threshold selects just those, the last tie is left out.
    The threshold is `inf` only if nothing else would select nobody.
    """
    while True:
        lowest, left_out = scores[count - 1] if count else math.inf, scores[count:]
        if not count and scores[0] >= sys.float_info.max:
            return math.inf, 0
        threshold = short_threshold(lowest, left_out if len(left_out) else [-math.inf])
        if math.isfinite(threshold) and not selects(left_out, threshold).any():
            return threshold, count
        count = int((scores > lowest).sum())
