"""The executor: every adapter and method gets its answer through here."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from math import isqrt
from typing import cast

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend
from uplift_frames._backends.polars import rows_from
from uplift_frames._checks.messages import warn_of
from uplift_frames._checks.models import ModelFailedError, along_given_scores, diagnosed_together
from uplift_frames._checks.trial import check_trial
from uplift_frames._core.arrays import Table
from uplift_frames._errors import Message, UpliftError, shown
from uplift_frames._progress import shows_progress
from uplift_frames._ranking.rank import with_cells
from uplift_frames._run.groups import ranked_in_groups
from uplift_frames._run.metric import ArmQuestion, Combining, InnerKey, Metric, Question
from uplift_frames._trial.build import build_trials
from uplift_frames._trial.direction import on_users_scale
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
    # The core divides by empty arms on purpose, and turns what comes out into nulls.
    with np.errstate(all="ignore"):
        if question.arms:
            found = _merged(question, {arm.label: _of_arm(rows, arm) for arm in question.arms})
        else:
            found = _of_comparison(rows, question)
        if isinstance(question.metric, Combining):
            found = replace(found, parts=question.metric.combined(found.parts))
    return found


def _of_arm(rows: Backend, arm: ArmQuestion) -> Answer:
    if arm.sources:
        rows = rows.with_columns({key: rows.col(source) for key, source in arm.sources.items()})
        rows = rows.with_kinds({key: rows.kinds[source] for key, source in arm.sources.items()})
    try:
        return _of_comparison(rows, arm.question)
    except UpliftError as error:
        if any(f"arm {shown(each)}" in str(error) for each in arm.question.study.family):
            raise
        raise type(error)(f"For arm {arm.label!r}: {error}") from None


def _of_comparison(rows: Backend, question: Question) -> Answer:
    return answer_trials(build_trials(rows, question.study, question.most_segments), question)


def answer_trials(trials: Iterable[Trial], question: Question) -> Answer:
    """The answer to one comparison, from its trials. The caller silences NumPy's warnings."""
    study, metric, parts = question.study, question.metric, []
    needs = metric.needs(study.level is not None)
    checks = question.checks._replace(splits=len(study.each_split()) * max(len(study.family), 1))
    for trial in trials:
        label = {column.role: str(column.name) for column in trial.study.role("outcome")}
        for part in _parts(metric, replace(trial, needs=needs, checks=checks)):
            own = on_users_scale(part, study, trial.design) if study.lower_is_better else part
            parts.append(label | _in_segments_of_by(own, trial))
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
    elif trial.findings and trial.models:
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


def _merged(question: Question, answers: Mapping[str, Answer]) -> Answer:
    """Each part names its `arm`. A segment may hold only some arms, so all are numbered afresh."""
    first, each = next(iter(answers.values())), [found.segments for found in answers.values()]
    keys, numbers = first.segments.keys, [np.zeros(1, dtype=np.intp)] * len(each)
    if names := keys.columns:
        keys = pl.concat(own.keys for own in each).unique().sort(names, nulls_last=True)
        numbered = keys.with_row_index("number")
        joins = (
            own.keys.join(numbered, names, "left", nulls_equal=True, maintain_order="left")
            for own in each
        )
        numbers = [table["number"].to_numpy().astype(np.intp) for table in joins]
    inner = [own.inner for own in each if own.inner is not None]
    keyed = [name for name, kind in question.schema.items() if issubclass(kind, InnerKey)]
    parts: list[Table] = []
    warnings: dict[str, None] = {}
    for place, (arm, found) in enumerate(answers.items()):
        offset = sum(map(len, inner[:place]))
        for part in found.parts:
            moved = {
                name: np.where(part[name] < 0, -1, part[name] + offset)
                for name in keyed
                if name in part
            }
            parts.append(part | moved | {"arm": arm, "segment": numbers[place][part["segment"]]})
        for message in cast(list[Message], found.warnings):
            is_shared = all(message in other.warnings for other in answers.values())
            own = Message(message if is_shared else f"For arm {arm!r}: {message}")
            own.kind, own.arm = message.kind, None if is_shared else arm
            own.segments = frozenset(numbers[place][sorted(message.segments)].tolist())
            warnings[own] = None
    outcomes = list(dict.fromkeys(part.get("outcome") for part in parts))
    parts.sort(key=lambda part: outcomes.index(part.get("outcome")))
    segments = replace(first.segments, keys=keys, inner=pl.concat(inner) if inner else None)
    return Answer(parts, segments, list(warnings), first.control)
