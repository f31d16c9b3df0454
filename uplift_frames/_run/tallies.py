"""One score's tally, by whichever path, with the way back to its rows."""

from dataclasses import replace

from uplift_frames._core.needs import Needs
from uplift_frames._core.tally import Tally
from uplift_frames._ranking.accumulate import to_tally
from uplift_frames._ranking.choice import rank
from uplift_frames._request.study import Slot
from uplift_frames._run.products import BlockMap
from uplift_frames._trial.trial import Trial


def tally_of(trial: Trial, slot: Slot, needs: Needs) -> Tally:
    design = trial.design
    entries, ranking = rank(trial, slot, needs)
    tally, padding = to_tally(entries, ranking, needs.terms(design), design, len(trial.segments))
    origin = BlockMap(ranking.locate, padding, needs.features)
    return replace(tally, distribution=trial.distribution, origin=origin)


def with_cells(trial: Trial, at_least: int) -> Trial:
    """The trial with a finer `resolution`, if it has one and the engine has room."""
    study, room = trial.study, trial.rows.entry_limit // (4 * len(trial.segments))
    if study.resolution is None or study.resolution >= min(at_least, room):
        return trial
    return replace(trial, study=replace(study, resolution=min(at_least, room)))
