"""The groups of `within` and `fold` must have one treatment rate, since every slice pools them."""

from dataclasses import replace

import numpy as np

from uplift_frames._checks.treatment_rate import uneven_groups
from uplift_frames._core.diagnostics import Finding
from uplift_frames._core.sums import PLAIN, Sums
from uplift_frames._ranking.rank import unranked
from uplift_frames._trial.segments import Segments
from uplift_frames._trial.trial import CheckOptions, Needs, Trial


def split_by_group(trial: Trial) -> Trial:
    """The trial whose segments are the groups. Its column `outer` numbers the call's own."""
    rows = trial.rows
    assert trial.groups is not None
    return replace(
        trial,
        rows=rows.with_columns({"outer": rows.col("segment"), "segment": rows.col("group")}),
        distribution=PLAIN,
        split=trial.groups,
        checks=CheckOptions(),
        findings=(),
        warnings=replace(trial.warnings, describe=None),  # the groups' names hold the segments'
    )


def check_groups(trial: Trial, total: Sums | None = None) -> tuple[Finding, ...]:
    """`total` holds each group's sums, if they are at hand."""
    apart = split_by_group(trial)
    total = unranked(apart, Needs(False), "").total if total is None else total
    groups, own = apart.split, np.zeros(apart.segments, dtype=np.intp)
    if by := [column.key for column in trial.study.splits]:
        numbers = trial.split.keys.with_row_index("number")
        joined = groups.keys.join(numbers, by, "left", nulls_equal=True, maintain_order="left")
        own = joined["number"].to_numpy().astype(np.intp)
    names = Segments(groups.inputs[len(by) :], groups.keys.drop(by))
    return uneven_groups(apart, total, own, names.describe)
