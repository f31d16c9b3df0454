"""One score's tally, by whichever path, with the way back to its rows."""

from dataclasses import replace

import numpy as np

from uplift_frames._core.needs import Needs
from uplift_frames._core.tally import Tally
from uplift_frames._ranking.accumulate import to_tally
from uplift_frames._ranking.choice import rank
from uplift_frames._ranking.running import cumulative_sums
from uplift_frames._request.study import Slot
from uplift_frames._run.products import BlockMap
from uplift_frames._trial.trial import Trial

STRATUM = "stratum"
"""The column that numbers each row's stratum."""
_FEWEST_CELLS = 64


def tally_of(trial: Trial, slot: Slot, needs: Needs) -> Tally:
    design = trial.design
    entries, ranking = rank(trial, slot, needs)
    tally, padding = to_tally(entries, ranking, needs.terms(design), design)
    origin = BlockMap(ranking.locate, padding, needs.features)
    return replace(tally, distribution=trial.distribution, origin=origin)


def tally_of_strata(trial: Trial, count: int, needs: Needs, name: str) -> Tally:
    """A tally that ranks nobody: its blocks are each segment's `count` strata, in their order."""
    design, segments, terms = trial.design, len(trial.segments), needs.terms(trial.design)
    sums = trial.rows.sum_by_number(STRATUM, count, terms, design, segments)
    starts = np.arange(0, segments * count + 1, count)
    running = cumulative_sums(lambda at: [sums[term][at] for term in terms], starts)
    cumulative = dict(zip(terms, running, strict=True))
    return Tally(design, starts, cumulative, name, distribution=trial.distribution)


def _room(trial: Trial, segments: int) -> int:
    """The cells that each of that many segments can have. Finding them takes more entries."""
    return trial.rows.entry_limit // (4 * segments)


def with_room_for(trial: Trial, segments: int) -> Trial:
    """The trial with a coarser `resolution`, if that many segments would not fit otherwise."""
    room = max(_room(trial, segments), _FEWEST_CELLS)
    if trial.study.resolution is None or trial.study.resolution <= room:
        return trial
    return replace(trial, study=replace(trial.study, resolution=room))


def with_cells(trial: Trial, at_least: int) -> Trial:
    """The trial with a finer `resolution`, if it has one and the engine has room."""
    study, room = trial.study, _room(trial, len(trial.segments))
    if study.resolution is None or study.resolution >= min(at_least, room):
        return trial
    return replace(trial, study=replace(study, resolution=min(at_least, room)))
