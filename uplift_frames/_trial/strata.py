"""`strata`: each stratum's observed share of each arm serves as its propensity."""

from collections.abc import Sequence

import numpy as np

from uplift_frames._backends.base import Backend, Expr
from uplift_frames._core.arrays import sum_by
from uplift_frames._core.diagnostics import Finding
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study
from uplift_frames._trial.segments import Segments, number_keys


def with_observed_chances(
    rows: Backend, study: Study, arms: Sequence[Expr], names: Sequence[str]
) -> tuple[Backend, tuple[Finding, ...]]:
    """Add `observed0`... for each of the `arms`, and find the strata that lack one.

    Args:
        rows: They have their `segment`.
        arms: Flags of the control arm, then of each treated arm that is kept apart.
        names: How a message calls each of those arms.
    """
    segment = InputColumn("by", 0, "segment", stored_as="segment")
    columns = study.role("strata")
    people = rows.lit(1.0)
    for column in study.role("weight", "count"):
        people = people * rows.real(rows.col(column.key))
    weights = {f"arm{number}": people * rows.real(arm) for number, arm in enumerate(arms)}
    rows, strata, table = number_keys(rows, [segment, *columns], "assigned_in", sums=weights)
    number = table["assigned_in"].to_numpy()
    sizes = np.array([sum_by(number, table[name].to_numpy(), len(strata)) for name in weights])
    # A stratum that lacks an arm is never analysed, so its rows need only a finite weight.
    lacking = (sizes == 0).any(axis=0)
    shares = np.where(lacking, 1 / len(arms), sizes / sizes.sum(axis=0))
    rows = rows.lookup("assigned_in", {f"observed{arm}": each for arm, each in enumerate(shares)})
    named, found = Segments(columns, strata.keys.drop("segment")), {}
    for stratum in np.flatnonzero(lacking & sizes.any(axis=0))[::-1].tolist():
        absent = names[int(sizes[:, stratum].argmin())]
        evidence = (
            f"the stratum {named.describe(stratum)} has no {absent}, so "
            "its effect is unknown; leave out its rows, or merge it with a stratum that had the "
            "same chance of treatment"
        )
        own = strata.keys["segment"][stratum]
        found[own] = Finding("strata", own, evidence)
    return rows, tuple(found[own] for own in sorted(found))
