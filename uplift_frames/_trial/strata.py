"""`strata`: each stratum's observed share of each arm serves as its propensity."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend, Expr
from uplift_frames._core.arrays import sum_by
from uplift_frames._core.diagnostics import Finding
from uplift_frames._errors import UpliftError, listed
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Study
from uplift_frames._trial.segments import Segments, number_keys

MOST_STRATA = 1_000_000
"""Over all segments. Each is a row of a table that is collected."""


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

    def check(found: pl.DataFrame) -> None:
        if len(found) > MOST_STRATA:
            raise UpliftError(
                f"strata= takes up to {MOST_STRATA:,} strata over all segments, and there are more "
                f"in {listed([*map(str, columns)])}. Name the few columns that set the chance of "
                "treatment, or pass that chance as propensity=."
            )

    rows, keys = rows.with_kinds({"segment": "other"}), [segment, *columns]
    rows, strata, table = number_keys(rows, keys, "assigned_in", MOST_STRATA, check, sums=weights)
    number = table["assigned_in"].to_numpy()
    sizes = np.array([sum_by(number, table[name].to_numpy(), len(strata)) for name in weights])
    # A stratum that lacks an arm is never analysed, so its rows need only a finite weight.
    lacking = (sizes == 0).any(axis=0)
    shares = np.where(lacking, 1 / len(arms), sizes / sizes.sum(axis=0))
    rows = rows.lookup("assigned_in", {f"observed{arm}": each for arm, each in enumerate(shares)})
    named, faulty = Segments(columns, strata.keys.drop("segment")), lacking & sizes.any(axis=0)
    owners = strata.keys["segment"].to_numpy()[faulty]
    segments, firsts, counts = np.unique(owners, return_index=True, return_counts=True)
    found = []
    for own, stratum, count in zip(segments, np.flatnonzero(faulty)[firsts], counts, strict=True):
        absent = names[int(sizes[:, stratum].argmin())]
        others = f" (it is one of {count:,} that lack an arm)" if count > 1 else ""
        evidence = (
            f"the stratum {named.describe(int(stratum))} has no {absent}{others}, so its effect is "
            "unknown; leave out its rows, or merge it with a stratum that had the same chance of "
            "treatment"
        )
        found.append(Finding("strata", int(own), evidence))
    return rows, tuple(found)
