"""Finds where an outcome is far from 0, is zero-inflated, or is binary in a segment."""

from dataclasses import replace

import numpy as np

from uplift_frames._backends.base import Backend, Named, per_segment
from uplift_frames._core.arrays import Floats, safe_divide
from uplift_frames._core.sums import PLAIN, Design, Distribution
from uplift_frames._errors import UpliftError
from uplift_frames._study.arguments import LARGEST
from uplift_frames._trial.trial import Trial

_SWAMPING = 1e5
"""An outcome that lies this many times its own range from 0 loses its variance to rounding."""


def with_distribution(rows: Backend, trial: Trial, design: Design) -> tuple[Backend, Distribution]:
    """Describe a non-binary outcome, and centre `y` where its whole range is far from 0."""
    study, segments = trial.study, trial.segments

    def summed(rows: Backend, sums: Named, **ends: Named) -> dict[str, Floats]:
        if weight := design.simplify(("w",)):
            sums = {"N": 1.0, **sums}
            sums = {
                name: rows.real(rows.term(weight, design)) * values for name, values in sums.items()
            }
        keys = ["segment"] if segments > 1 else []
        found = rows.aggregate(keys, sums=sums, **ends).collect()
        totals = per_segment(found.fill_null(0), segments)
        return {"N": totals["rows"]} | totals

    y = rows.col("y")
    counts = {"zero": rows.real(y == 0)}
    if design.ratio:  # only the rows with a denominator count
        counted = rows.col("counted")
        counts = {"zero": rows.real(counted & (y == 0)), "N": rows.real(counted)}
    scorable = not design.effects
    if study.independent and scorable and not design.ratio:
        counts["graded"] = rows.real((y != 0) & (y != 1))
    counts |= {"y": y, "size": rows.when(y < 0, -y, y), "square": y * y, "cube": y * y * y}
    found = summed(rows, counts, lows={"low": y}, highs={"high": y})
    low, high = found["low"], found["high"]
    if 0 < np.maximum(-low, high).max() < 1 / LARGEST:
        raise UpliftError(f"{study.role('outcome')[0]} is too close to 0 to square; scale it up.")
    # A period or a subgroup without sales borrows their size from those before or beside it.
    net, size, square = (
        np.where(found["size"] > 0, found[name], trial.so_far(found[name]))
        for name in ("y", "size", "square")
    )
    if "graded" in found:  # as in `without_scale`, for a segment that is binary on its own
        square = square * (trial.so_far(found["zero"] + found["graded"]) > 0)
    described = replace(PLAIN, orders=np.where(net < 0, -1, 1) * safe_divide(square, size))
    described = replace(described, skewness=_skewness(found))
    zero_inflated = found["zero"] > found["N"] / 2
    if zero_inflated.any() and scorable:
        described = replace(described, zero_inflated=zero_inflated)
    binary = found.get("graded", np.ones(segments)) == 0
    # A period without sales is no yes-or-no outcome if earlier ones had amounts.
    binary &= (high > 0) | (trial.so_far(found.get("graded", np.ones(segments))) == 0)
    if binary.any():  # score intervals need the same sums as if they were zero-inflated
        described = replace(described, zero_inflated=zero_inflated & ~binary, binary=binary)
    described = replace(
        described, signed=scorable and bool((zero_inflated & ((low < 0) | (net < 0))).any())
    )
    if design.ratio:  # a centre would not cancel between arms whose denominators differ
        return rows, described

    nearest_zero = np.clip(0.0, low, high)
    centres = np.where((np.abs(nearest_zero) > high - low) & ~binary, nearest_zero, 0.0)
    if design.effects or study.has("value"):  # a centre would not cancel between the arms
        swamped = (np.abs(centres) > _SWAMPING * (high - low)) & (high > low)
        described = replace(described, swamped=swamped)
    if design.effects:
        return rows, described
    if centres.any():
        rows = rows.lookup("segment", {"centre": centres})
        rows = rows.with_columns({"y": y - rows.col("centre")})
        # Powers of values so far from 0 had lost the digits that show their skewness.
        y = rows.col("y")
        powers = summed(rows, {"y": y, "square": y * y, "cube": y * y * y})
        described = replace(described, centres=centres, skewness=_skewness(powers))
    return rows, described


def _skewness(sums: dict[str, Floats]) -> Floats:
    mean, square, cube = (safe_divide(sums[name], sums["N"]) for name in ("y", "square", "cube"))
    variance = square - mean**2
    variance *= variance > 1e-8 * square  # under that, the third moment is rounding error
    return safe_divide(cube - 3 * mean * variance - mean**3, variance**1.5)
