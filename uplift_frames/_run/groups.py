"""`within` and `fold`: each score becomes its mid-rank share in its group."""

from dataclasses import replace

import numpy as np

from uplift_frames._checks.groups import check_groups, split_by_group
from uplift_frames._core.arrays import Floats
from uplift_frames._core.tally import Tally
from uplift_frames._ranking.rank import LARGE_TIE, largest_tie, tally_of, tie_map
from uplift_frames._trial.trial import Trial

_MOST_CELLS = 2**20  # over all groups, when scores are pooled
_ROWS_FOR_TIES = 100
_GRAIN = 2.0**-40
"""Sums of weights carry rounding, which must not separate equal shares."""


def ranked_in_groups(trial: Trial) -> Trial:
    """Add `rank0`... and `centred0`...: each score's share, and the score less its group's mean."""
    groups, study, rows = trial.groups, trial.study, trial.rows
    assert groups is not None
    if study.resolution is not None:
        study = replace(study, resolution=min(study.resolution, _MOST_CELLS // len(groups)))
    apart = replace(split_by_group(trial), study=study)
    by_group = apart.rows
    added: list[str] = []
    for column in study.role("score"):
        tally = tally_of(
            apart, column, replace(trial.needs, variance=False, slices=False, located=True)
        )
        if study.has("within"):
            _warn_of_large_ties(trial, tally)
        if not added:
            trial = replace(trial, findings=trial.findings + check_groups(trial, tally.total))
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
