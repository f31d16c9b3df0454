"""Finds where a non-binary outcome is far from 0, or zero-inflated."""

from dataclasses import replace

import numpy as np

from uplift_frames._backends.base import Backend, Named, per_segment
from uplift_frames._core.arrays import Floats
from uplift_frames._core.sums import PLAIN, Design, Distribution
from uplift_frames._errors import UpliftError, Warnings
from uplift_frames._study.arguments import LARGEST
from uplift_frames._study.study import Study

_FAR = 10  # standard deviations from 0
_SWAMPING = 1e5  # ranges from 0


def with_distribution(
    rows: Backend, study: Study, design: Design, segments: int, warnings: Warnings
) -> tuple[Backend, Distribution]:
    """Describe the outcome, and centre `y` where its whole range is far from 0."""

    def summed(rows: Backend, sums: Named, **ends: Named) -> dict[str, Floats]:
        if weight := design.simplify(("w",)):
            sums = {"N": 1.0, **sums}
            sums = {
                name: rows.real(rows.term(weight, design)) * values for name, values in sums.items()
            }
        found = rows.aggregate(["segment"] * (segments > 1), sums=sums, **ends).collect()
        totals = per_segment(found.fill_null(0), segments)
        return {"N": totals["rows"]} | totals

    y = rows.col("y")
    counts = {"zero": rows.real(y == 0)}
    if design.ratio:  # only the rows with a denominator count
        counted = rows.col("counted")
        counts = {"zero": rows.real(counted & (y == 0)), "N": rows.real(counted)}
    scorable = not (design.summarised or design.effects)
    if study.independent and scorable and not design.ratio:
        counts["graded"] = rows.real((y != 0) & (y != 1))
    found = summed(rows, counts, lows={"low": y}, highs={"high": y})
    low, high = found["low"], found["high"]
    if 0 < np.maximum(-low, high).max() < 1 / LARGEST:
        raise UpliftError(f"{study.role('outcome')[0]} is too close to 0 to square; scale it up.")
    described = PLAIN
    zero_inflated = (low >= 0) & (found["zero"] > found["N"] / 2)
    if zero_inflated.any() and scorable:
        described = replace(described, zero_inflated=zero_inflated)
    binary = found.get("graded", np.ones(segments)) == 0
    if binary.any():  # score intervals need the same sums as if they were zero-inflated
        described = replace(described, zero_inflated=zero_inflated & ~binary, binary=binary)
    if design.ratio:  # a centre would not cancel between arms whose denominators differ
        return rows, described

    nearest_zero = np.clip(0.0, low, high)
    centres = np.where((np.abs(nearest_zero) > high - low) & ~binary, nearest_zero, 0.0)
    if design.effects or study.has("value"):  # a centre would not cancel between the arms
        warnings.caution(
            "Errors lose their digits: {}. Subtract its mean from it.",
            (np.abs(centres) > _SWAMPING * (high - low)) & (high > low),
            lambda s: f"{study.role('outcome')[0]} lies at {centres[s]:.6g}, and hardly varies",
        )
    if design.effects:
        return rows, described
    if centres.any():
        rows = rows.lookup("segment", {"centre": centres})
        rows = rows.with_columns({"y": y - rows.col("centre")})
        described = replace(described, centres=centres)
    # By Chebyshev's inequality, a mean so far out leaves at most 1% of the weight at 0.
    if ((found["zero"] <= found["N"] / _FAR**2) & (np.abs(low + high) > (high - low) / 2)).any():
        found = summed(rows, {"y": y, "yy": y * y})
        mean = found["y"] / found["N"]
        deviation, mean = np.sqrt((found["yy"] / found["N"] - mean**2).clip(min=0)), mean + centres
        far = (np.abs(mean) > _FAR * deviation) & (deviation > 0)
        if far.any():
            described = replace(described, offset=(mean * far, deviation))
    return rows, described
