"""From a host's rows to the parts of an answer. Every host and every method goes through here."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from math import isqrt

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Table
from uplift_frames._core.findings import Findings
from uplift_frames._core.guards.trial import guard_dropped, guard_trial
from uplift_frames._core.needs import Needs
from uplift_frames._core.nesting import Combining
from uplift_frames._engines.polars import rows_from
from uplift_frames._engines.rows import Rows
from uplift_frames._request.question import Guards, Question
from uplift_frames._run.data import EngineData
from uplift_frames._run.groups import ranked_in_groups
from uplift_frames._run.tallies import with_cells
from uplift_frames._trial.screening import check_kinds
from uplift_frames._trial.segments import Segments
from uplift_frames._trial.trial import Trial, check_trials


@dataclass(frozen=True)
class Answer:
    parts: list[Table]
    segments: Segments
    warnings: list[str]
    control: Hashable
    """The control's label as the column holds it, where labels were read."""


def answer(rows: Rows, question: Question) -> Answer:
    study, result, parts = question.study, question.result, []
    needs = result.needs(study.level is not None)
    guards = question.guards._replace(splits=len(study.each_split()))
    # The core divides by empty arms on purpose, and turns what comes out into nulls.
    with np.errstate(all="ignore"):
        for trial in check_trials(rows, study, question.most_segments):
            label = {slot.role: str(slot.name) for slot in trial.study.role("outcome")}
            ready = _ready_to_rank(_guarded(trial, needs, guards), needs)
            data = EngineData(ready, needs, guards)
            parts += [label | _in_segments_of_by(part, trial) for part in result.parts(data)]
        parts = result.combined(parts) if isinstance(result, Combining) else parts
    return Answer(parts, trial.segments.outer, trial.findings.messages(), trial.control)


def _in_segments_of_by(part: Table, trial: Trial) -> Table:
    nesting = trial.segments.nesting
    return part if nesting is None else part | {"segment": nesting.outer[part["segment"]]}


def _guarded(trial: Trial, needs: Needs, guards: Guards) -> Trial:
    """With the flaws that no ranking is needed to see."""
    if not guards.look:
        return trial
    if trial.before_placing is not None:
        guard_dropped(EngineData(trial.before_placing, needs, guards), pool=True)
    before_drop = None
    if trial.before_drop is not None:
        before_drop = EngineData(replace(trial, rows=trial.before_drop), needs, guards)
    findings = Findings(None) if needs.diagnostic else trial.findings
    # An expression's groups, and a log's periods, must not depend on those that came with them.
    pool = guards.tests is None and guards.horizon is None
    flaws = guard_trial(EngineData(trial, needs, guards), before_drop, findings, pool=pool)
    return replace(trial, flaws=flaws)


def _ready_to_rank(trial: Trial, needs: Needs) -> Trial:
    if needs.paired:
        # Coarser cells lose more of an area than the error of a close pair can absorb.
        most = trial.count if trial.design.copied else isqrt(trial.count // len(trial.segments))
        trial = with_cells(trial, most)
    return ranked_in_groups(trial, needs)


def answer_columns(columns: pl.DataFrame | pl.LazyFrame, question: Question) -> Answer:
    """The same, from polars columns that are named by the study's slot keys."""
    rows = rows_from(columns, question.study)
    check_kinds(rows, question.study, columns if isinstance(columns, pl.DataFrame) else None)
    return answer(rows, question)
