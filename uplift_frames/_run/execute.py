"""The executor: every adapter and method gets its answer through here."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend
from uplift_frames._backends.polars import rows_from
from uplift_frames._checks.messages import warn_of
from uplift_frames._checks.models import ModelFailedError, along_given_scores, diagnosed_together
from uplift_frames._checks.trial import check_trial
from uplift_frames._core.arrays import Table
from uplift_frames._progress import shows_progress
from uplift_frames._ranking.rank import with_cells
from uplift_frames._run.groups import ranked_in_groups
from uplift_frames._run.metric import Combining, Metric, Question
from uplift_frames._trial.build import build_trials
from uplift_frames._trial.segments import Segments
from uplift_frames._trial.trial import Trial
from uplift_frames._trial.validate import check_kinds


@dataclass(frozen=True)
class Answer:
    parts: list[Table]
    segments: Segments
    warnings: list[str]
    control: Hashable
    """The control's label as the column holds it, where labels were read."""


def answer(rows: Backend, question: Question) -> Answer:
    return answer_trials(build_trials(rows, question.study, question.most_segments), question)


def answer_trials(trials: Iterable[Trial], question: Question) -> Answer:
    study, metric, parts = question.study, question.metric, []
    needs = metric.needs(study.level is not None)
    checks = question.checks._replace(splits=len(study.each_split()))
    # The core divides by empty arms on purpose, and turns what comes out into nulls.
    with np.errstate(all="ignore"):
        for trial in trials:
            label = {column.role: str(column.name) for column in trial.study.role("outcome")}
            own = _parts(metric, replace(trial, needs=needs, checks=checks))
            parts += [label | _in_segments_of_by(part, trial) for part in own]
        parts = metric.combined(parts) if isinstance(metric, Combining) else parts
    return Answer(parts, trial.split.outer, trial.warnings.messages(), trial.control)


def _in_segments_of_by(part: Table, trial: Trial) -> Table:
    nesting = trial.split.nesting
    return part if nesting is None else part | {"segment": nesting.outer[part["segment"]]}


def _parts(metric: Metric, trial: Trial) -> list[Table]:
    """Check the trial, and ask the metric."""
    trial = _ready_to_rank(trial)
    if found := check_trial(trial):
        trial = replace(trial, findings=trial.findings + found)
    study, warnings = trial.study, trial.warnings
    if trial.checks.by_group:
        return list(metric.parts(trial))
    if not study.ranks and study.has("score"):
        trial = replace(trial, findings=trial.findings + along_given_scores(trial))
    if trial.needs.diagnostic:  # its table reports the propensity itself
        warn_of(trial, [each for each in trial.findings if each.kind != "propensity"])
    elif trial.findings and trial.models and not study.separate_arms:
        trial = replace(trial, diagnosed_together=diagnosed_together(trial))
    elif trial.findings:
        warn_of(trial, trial.findings)
    try:
        with warnings.undone_by(ModelFailedError):
            return list(metric.parts(trial))
    except ModelFailedError:
        return list(metric.parts(replace(trial, diagnosed_together=diagnosed_together(trial))))


def _ready_to_rank(trial: Trial) -> Trial:
    if trial.needs.paired:
        # Coarser cells lose more of an area than the error of a close pair can absorb.
        most = trial.count if trial.design.has_frequencies else isqrt(trial.count // trial.segments)
        trial = with_cells(trial, most)
    return trial if trial.groups is None else ranked_in_groups(trial)


@shows_progress
def answer_columns(columns: pl.DataFrame | pl.LazyFrame, question: Question) -> Answer:
    """`answer` for polars columns named by `InputColumn.key`."""
    rows = rows_from(columns, question.study)
    check_kinds(rows, question.study, columns if isinstance(columns, pl.DataFrame) else None)
    return answer(rows, question)
