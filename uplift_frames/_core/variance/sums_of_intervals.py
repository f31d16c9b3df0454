"""The interval of a total over segments, from the segments' own intervals."""

import math
from collections.abc import Mapping, Sequence
from typing import Any


def interval_of_sum(parts: Sequence[Mapping[str, Any]], dependent: bool) -> dict[str, float | None]:
    """The `estimate`, `conf_low` and `conf_high` of the sum. Each is None if a part lacks it.

    On each side, the distances to the limits add in quadrature (the method of variance estimates
    recovery), which keeps a lopsided interval's shape. For `dependent` parts, such as segments that
    share clusters, they add outright, which is the worst case.
    """
    total: dict[str, float | None] = dict.fromkeys(("estimate", "conf_low", "conf_high"))
    if any(part["estimate"] is None for part in parts):
        return total
    total["estimate"] = estimate = math.fsum(part["estimate"] for part in parts)
    for limit, side in (("conf_low", -1), ("conf_high", 1)):
        if all(part[limit] is not None for part in parts):
            distances = [abs(part[limit] - part["estimate"]) for part in parts]
            total[limit] = estimate + side * (
                sum(distances) if dependent else math.hypot(*distances)
            )
    return total
