"""Chooses how a model's rows are put in order. Every path gives the same tally where it is read."""

import numpy as np

from uplift_frames._core.arrays import Index
from uplift_frames._core.needs import Needs
from uplift_frames._engines.columns import columns_of
from uplift_frames._ranking.accumulate import Entries, Ranking
from uplift_frames._ranking.cells import pool_into_cells
from uplift_frames._ranking.selection import select_near_cuts
from uplift_frames._ranking.sorting import exact_ranking, group_ties, sort_rows
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial

FAST_FROM = 300_000
"""Rows. Below this, a fast path costs more to set up than it saves."""


def rank(trial: Trial, slot: Slot, needs: Needs) -> tuple[Entries, Ranking]:
    design, resolution = trial.design, trial.study.resolution
    terms, locate = needs.terms(design), needs.revisits_rows(design)
    if resolution is not None:
        return pool_into_cells(trial, slot, terms, needs, resolution)
    columns = columns_of(trial.rows, slot.key, terms, design, len(trial.segments))
    ranking, ranked = exact_ranking(trial, slot), None
    if len(columns) >= FAST_FROM and not locate:
        if _has_few_scores(columns.sample):
            ranked = group_ties(trial, slot, terms)
        elif needs.span is not None and not design.weighted:
            ranked = select_near_cuts(columns, ranking, terms, design, needs.span)
    return ranked or sort_rows(columns, ranking, locate=locate)


def _has_few_scores(sample: Index) -> bool:
    """Whether nearly every sampled row has a twin. One large tie among distinct scores does not."""
    differs = sample[1:] != sample[:-1]
    return bool(np.count_nonzero(differs[1:] & differs[:-1]) < 0.1 * len(sample))
