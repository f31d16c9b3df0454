"""Chooses how a model's rows are put in order. Every path gives the same tally where it is read."""

import polars as pl

from uplift_frames._core.evidence import Needs
from uplift_frames._ranking.accumulate import Ranking
from uplift_frames._ranking.cells import pool_into_cells
from uplift_frames._ranking.packed import sort_packed
from uplift_frames._ranking.selection import select_near_cuts
from uplift_frames._ranking.sorting import group_ties, sample_of, sort_rows
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial

FAST_FROM = 300_000
"""Rows. Below this, a fast path costs more to set up than it saves."""

_TIE_SAMPLE = 2**14
_ARM_AND_OUTCOME = {"t", "c", "y"}


def rank(trial: Trial, slot: Slot, needs: Needs) -> tuple[pl.DataFrame, Ranking]:
    design, resolution = trial.design, trial.study.resolution
    terms, locate = needs.terms(design), needs.revisits_rows(design)
    if resolution is not None:
        return pool_into_cells(trial, slot, terms, needs, resolution)
    ranked = None
    if trial.count >= FAST_FROM and not locate:
        if _has_few_scores(trial, slot):
            ranked = group_ties(trial, slot, terms)
        elif needs.span is not None and not design.weighted:
            ranked = select_near_cuts(trial, slot, terms, needs.span)
        packs = {factor for term in terms for factor in term} <= design.flags & _ARM_AND_OUTCOME
        if ranked is None and packs and len(trial.segments) == 1:
            ranked = sort_packed(trial, slot, terms)
    return ranked or sort_rows(trial, slot, terms, locate=locate)


def _has_few_scores(trial: Trial, slot: Slot) -> bool:
    """Whether nearly every sampled row has a twin. One large tie among distinct scores does not."""
    sample, _ = sample_of(trial, slot, _TIE_SAMPLE)
    return sample.is_unique().sum() < 0.1 * len(sample)
