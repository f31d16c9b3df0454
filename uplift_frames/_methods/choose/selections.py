"""Turns each segment's chosen depth into the threshold or share that its rule is written with."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table
from uplift_frames._methods.choose.candidates import Depths
from uplift_frames._methods.choose.rankings import own_score
from uplift_frames._rules.thresholds import float32_twin, short_number, short_threshold
from uplift_frames._trial.trial import Row, Trial


def selections(trial: Trial, models: Sequence[Depths], table: Table) -> Table:
    """Each segment's `kind` of rule, its `number` (a threshold or a cut), and its `threshold`; and
    the `lowest_score` and `highest_score` of its ranking."""
    treats = table["place"] >= 0
    lowest, left_out = np.full((2, trial.segments), np.nan)
    for segment in np.flatnonzero(treats):
        own, place = models[table["winner"][segment]].table, table["place"][segment]
        lowest[segment], left_out[segment] = own["lowest"][place], own["left_out"][place]
    ranks, number = ~np.isnan(left_out), np.full(trial.segments, np.nan)
    if trial.design.grouped:  # the ranks count from the bottom, and a rule's from the top
        for segment in np.flatnonzero(ranks):
            last, first_out = 1 - lowest[segment], 1 - left_out[segment]
            number[segment] = short_number(last, first_out) or first_out
    else:
        whole = np.array([each.integers for each in models])[table["winner"]]
        number = _thresholds(trial, table, lowest, left_out, whole)
    kind = np.where(ranks, "share" if trial.design.grouped else "threshold", "everybody")
    short = np.where(ranks, np.nan if trial.design.grouped else number, -np.inf)
    ends = np.array([each.score_range for each in models])[table["winner"], :, table["segment"]]
    return {
        "lowest_score": ends[:, 0],
        "highest_score": ends[:, 1],
        "kind": np.where(treats, kind, "nobody").astype(object),
        "number": number,
        "threshold": np.where(treats, short, np.inf),
    }


def _thresholds(
    trial: Trial, table: Table, lowest: Floats, left_out: Floats, whole: Flags
) -> Floats:
    """Short numbers that select exactly the trial's own rows.

    A threshold also selects its Float32 twin, which lies just below it. Where that twin is no
    higher than the highest score left out, the rows are searched for a score that equals it.
    """

    def shortest(also_left_out: Floats) -> tuple[Floats, Floats]:
        number, twin = np.full((2, trial.segments), np.nan)
        for s in np.flatnonzero(~np.isnan(left_out)):
            scores = [left_out[s], np.fmin(left_out[s], also_left_out[s])]
            number[s] = short_threshold(lowest[s], scores, whole=whole[s])
            twin[s] = float32_twin(number[s]) or np.nan
        return number, twin

    number, twin = shortest(left_out)
    if not (suspect := twin <= left_out).any():
        return number

    def twins(row: Row) -> dict[str, Any]:
        sought = row.per_segment(np.where(suspect, twin, 0.0))
        return {"twins": row.when(own_score(trial, row, table["winner"]) == sought, 1.0, 0.0)}

    found = trial.totals(twins)["twins"] * suspect
    number, still = shortest(np.where(found > 0, twin, np.nan))
    trial.warnings.caution(
        "The rule selects more people than were counted: {}. Cast all scores to one type, or "
        "round them.",
        (found > 0) & (still == twin),
        lambda s: (
            f"{table['model'][s]!r} holds both {lowest[s]!s} and {twin[s]!s}, which are one "
            "number in Float32, so no threshold separates them"
        ),
    )
    return number
