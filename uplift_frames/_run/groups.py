"""`within` and `fold`: each score becomes its mid-rank share in its group."""

from dataclasses import replace

import numpy as np

from uplift_frames._checks.treatment_rate import uneven_groups
from uplift_frames._core.arrays import Floats
from uplift_frames._core.sums import PLAIN
from uplift_frames._core.tally import Tally
from uplift_frames._ranking.rank import LARGE_TIE, largest_tie, tally_of, tie_map
from uplift_frames._trial.segments import Segments
from uplift_frames._trial.trial import CheckOptions, Trial

_MOST_CELLS = 2**20  # over all groups, when scores are pooled
_ROWS_FOR_TIES = 100
_GRAIN = 2.0**-40
"""Sums of weights carry rounding, which must not part equal shares."""


def ranked_in_groups(trial: Trial) -> Trial:
    """Add `rank0`... and `centred0`...: each score's share, and the score less its group's mean."""
    groups, study, rows = trial.groups, trial.study, trial.rows
    assert groups is not None
    if study.resolution is not None:
        study = replace(study, resolution=min(study.resolution, _MOST_CELLS // len(groups)))
    by_group = rows.with_columns({"outer": rows.col("segment"), "segment": rows.col("group")})
    apart = replace(
        trial,
        study=study,
        rows=by_group,
        distribution=PLAIN,
        split=groups,
        checks=CheckOptions(),
        findings=(),
        warnings=replace(trial.warnings, describe=None),  # the groups' names hold the segments'
    )
    added: list[str] = []
    for column in study.role("score"):
        tally = tally_of(
            apart, column, replace(trial.needs, variance=False, slices=False, located=True)
        )
        if study.has("within"):
            _warn_of_large_ties(trial, tally)
        if not added:
            trial = _with_uneven_groups(trial, apart, tally)
        rank, centred = f"rank{column.place}", f"centred{column.place}"
        shares, means = _shares_and_means(tally)
        by_group = (
            tie_map(tally).attach(by_group, {rank: shares}).lookup("segment", {"mean": means})
        )
        score = rows.real(rows.col(column.key))
        by_group = by_group.with_columns({centred: score - rows.col("mean")})
        added += [rank, centred]
    rows = by_group.with_columns({"segment": rows.col("outer")})
    rows = rows.materialize([*trial.columns, *added])
    return replace(trial, rows=rows.with_kinds(dict.fromkeys(added, "real")))


def _shares_and_means(tally: Tally) -> tuple[Floats, Floats]:
    """Each tie group's mid-rank share (weight below plus half its own); each group's mean."""
    shares, means, total = np.empty(len(tally)), np.zeros(tally.segments), tally.total["N"]
    for chunk in tally.chunks():
        twice, ends = 2 * chunk.broadcast(total), chunk.through["N"] + chunk.before["N"]
        shares[chunk.ties] = (twice - ends) / twice
        chunk.reduce_into(means, chunk.within["N"] * tally.scores.mean(chunk.ties))
    if tally.design.weighted:
        shares = np.round(shares / _GRAIN) * _GRAIN
    # Clipped to the range, so that a constant score is centred to exactly 0.
    bounds = tally.scores.lowest(tally.starts[1:] - 1), tally.scores.highest(tally.starts[:-1])
    means = (means / total).clip(*bounds)
    return shares, np.where(np.isfinite(means), means, 0.0)


def _warn_of_large_ties(trial: Trial, tally: Tally) -> None:
    share, groups = largest_tie(tally), trial.groups
    assert groups is not None
    replace(trial.warnings, describe=None).caution(
        "Groups get unequal shares, as a tie stays whole at its mid-rank: {}. Break the ties with "
        "a finer score, or a small random number.",
        (share > LARGE_TIE) & (tally.total["rows"] >= _ROWS_FOR_TIES),
        lambda g: f"one tie of {tally.name!r} holds {share[g]:.1%} of {groups.describe(g)}",
    )


def _with_uneven_groups(trial: Trial, apart: Trial, tally: Tally) -> Trial:
    """A segment is biased if its groups differ in their treatment rates."""
    groups, own = apart.split, np.zeros(apart.segments, dtype=np.intp)
    if by := [column.key for column in trial.study.splits]:
        numbers = trial.split.keys.with_row_index("number")
        joined = groups.keys.join(numbers, by, "left", nulls_equal=True, maintain_order="left")
        own = joined["number"].to_numpy().astype(np.intp)
    names = Segments(groups.inputs[len(by) :], groups.keys.drop(by))
    found = uneven_groups(apart, tally.total, own, names.describe)
    return replace(trial, findings=trial.findings + found)
