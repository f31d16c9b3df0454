"""Standard errors that are lost, or too small to be true."""

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Index
from uplift_frames._core.data import Row, TrialData
from uplift_frames._core.slices import Arms

_PRECISION, _PRECISION_OF_OWN_SUMS = 1e-13, 1e-17
"""Of the squares summed through a slice. A variance below this part of them is rounding."""
_FEW_DENOMINATORS = 5
_FEW_RESPONDERS, _MANY_ROWS = 5, 50
"""An outcome is rare in an arm that has many rows and few responders."""


def warn_of_lost_errors(data: TrialData, segment: Index, value: Floats, error: Floats) -> None:
    data.findings.caution(
        "Some standard errors are null: {}. More clusters are needed.",
        np.isfinite(value) & np.isnan(error) & data.design.clustered,
        lambda _: "leaving out a single cluster leaves no estimate",
        segment,
        kind="clusters",
    )


def warn_of_few_denominators(data: TrialData, arms: Arms, error: Floats) -> None:
    """A ratio's noise shows only among the rows that have a denominator."""
    fewest = np.minimum(*arms.counts)
    data.findings.caution(
        "Some intervals are too narrow to trust: {}. Use larger slices.",
        np.isfinite(error) & (fewest < _FEW_DENOMINATORS),
        lambda _: (
            f"an arm of a slice has under {_FEW_DENOMINATORS} rows in which column "
            f"{data.name('denominator')} is above 0"
        ),
        arms.segment,
        kind="narrow",
    )


def warn_of_few_responders(data: TrialData, usable: Flags) -> None:
    """For `allocate`, which has no score limits: an arm without responders shows no noise."""
    arms = range(len(data.arms))

    def counts(row: Row) -> dict[str, object]:
        rows = {f"rows{arm}": row.when(row.arm("arm") == arm, 1.0, 0.0) for arm in arms}
        return rows | {f"hits{arm}": rows[f"rows{arm}"] * row["hit"] for arm in arms}

    found = data.totals(counts)
    rows, hits = (np.array([found[f"{name}{arm}"] for arm in arms]) for name in ("rows", "hits"))
    rare = (hits < _FEW_RESPONDERS) & (rows >= _MANY_ROWS)
    data.findings.caution(
        "Some intervals are too narrow to trust: {}. choose and policy(assign=) allow for so rare "
        "an outcome.",
        rare.any(axis=0) & usable,
        lambda s: (
            f"arm {data.arms[rare[:, s].argmax()]!r} has under {_FEW_RESPONDERS} rows in which "
            f"column {data.name('outcome')} is not 0"
        ),
        kind="narrow",
    )


def warn_of_sums_of_zero(data: TrialData, arms: Arms, error: Floats) -> None:
    """`Totals` of sums have no score limits, so an arm in which nobody bought shows no noise."""
    silent = [
        (rows.sums[f"Y{arm}"] == 0) & (rows.sums[f"rows_{arm}"] >= _MANY_ROWS)
        for rows, arm in ((arms.treated, "t"), (arms.control, "c"))
    ]
    data.findings.caution(
        "Some intervals are too narrow to trust: {}. Totals with successes= or each= allow for so "
        "rare an outcome.",
        np.isfinite(error) & np.any(silent, axis=0),
        lambda _: f"column {data.name('outcome')} sums to 0 in an arm of a slice",
        arms.segment,
        kind="narrow",
    )


def warn_of_no_variation(data: TrialData, arms: Arms, error: Floats, *, own_sums: bool) -> None:
    """An effect's error is 0, or is lost in the rounding of the running sums.

    With `own_sums`, the slice was summed afresh, and only a far smaller error is suspect.
    """
    if data.design.effects:  # a known effect may well be constant
        return
    treated, control, through = arms.treated.sums, arms.control.sums, arms.treated.end.sums
    per_treated, per_control, total = 1 / treated["Dt"], 1 / control["Dc"], arms.treated.end.total
    if data.design.clustered:
        squares = (treated["Yt"] * per_treated) ** 2 + (control["Yc"] * per_control) ** 2
        floor = _PRECISION**2 * squares
    else:
        centre = 0.0 if through.centre is None else through.centre
        means = {"Yt": per_treated, "T": -centre * per_treated}
        means |= {"Yc": per_control, "C": -centre * per_control}
        floor = (_PRECISION_OF_OWN_SUMS if own_sums else _PRECISION) * through.products(
            means, means
        )
    data.findings.caution(
        "Some intervals are too narrow to trust: {}. Use larger slices, and check the outcome "
        "for placeholders such as 9999999999.",
        (error**2 <= floor) & ((total["Yt"] != 0) | (total["Yc"] != 0)),
        lambda _: (
            f"column {data.name('outcome')} does not vary within the arms of a slice, or by "
            "too little beside its largest values"
        ),
        arms.segment,
        kind="narrow",
    )
