"""A `Trial` made straight from NumPy arrays, for calls that run thousands of times.

On ten thousand rows, building and running the validation's expressions takes as long as the
ranking. Clean arrays need none of them. This module accepts only what `build_trials` would pass
unchanged and in silence, so every refusal and every warning keeps its one home there.
"""

from collections.abc import Mapping
from functools import cache

import numpy as np
import polars as pl

from uplift_frames._backends.polars import held_rows, kind_of
from uplift_frames._core.arrays import Flags
from uplift_frames._core.sums import Design
from uplift_frames._errors import Warnings
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study
from uplift_frames._trial.build import with_outcome_prepared
from uplift_frames._trial.segments import UNSPLIT
from uplift_frames._trial.trial import Trial


def trial_if_clean(arrays: Mapping[str, np.ndarray], study: Study) -> Trial | None:
    """The trial of a score, a treatment, an outcome and any weights; None if they need validation.

    The arrays hold numbers, are of equal length, and are named by `InputColumn.key`.
    """
    size, treated = len(arrays["score0"]), as_flags(arrays["treatment0"])
    if not size or treated is None:
        return None
    responded = as_flags(arrays["outcome0"])
    numbers = study.role("score", "weight")
    if responded is None:
        numbers += study.role("outcome")
    if not all(_is_within_limits(arrays[column.key], column) for column in numbers):
        return None
    outcome = arrays["outcome0"].astype(np.float64) if responded is None else responded
    factors = {"segment": np.zeros(size, np.int64), "t": treated, "y": outcome}
    if study.has("weight"):
        factors["w"] = weights = arrays["weight0"].astype(np.float64, copy=False)
        # Rows without weight are dropped, and whole numbers may be counts, which are warned of.
        if not weights.all() or not (weights % 1).any():
            return None
    others = [pl.Series(name, values) for name, values in factors.items()]
    score = pl.Series("score0", arrays["score0"])
    rows = held_rows(
        score.to_frame().hstack(others, in_place=True), {"score0": kind_of(score.dtype)}
    )
    design = _design(study.has("weight"), responded is not None, arrays["outcome0"].dtype == bool)
    known = (size, design, UNSPLIT, Warnings(None), ["0", "1"])
    trial = Trial(study, rows, *known, columns=("score0", *factors))
    return with_outcome_prepared(trial)


@cache
def _design(weighted: bool, binary: bool, boolean: bool) -> Design:
    """Shared between calls, since a design works out its terms when it is first used."""
    return Design(weighted=weighted, binary=binary, boolean=boolean)


def as_flags(values: np.ndarray) -> Flags | None:
    """The values as Booleans, or None if some are neither 0 nor 1."""
    if values.dtype == bool:
        return values
    ones: Flags = values == 1
    return ones if np.count_nonzero(ones) + np.count_nonzero(values == 0) == len(values) else None


def _is_within_limits(values: np.ndarray, column: InputColumn) -> bool:
    if values.dtype.kind == "f" and np.isnan(values).any():
        return False
    return not any(limit.breaks(values, limit.bound).any() for limit in column.limits)
