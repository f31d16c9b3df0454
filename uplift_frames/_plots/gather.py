"""Answers several questions in one reading of a frame, for a plot or a report."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from uplift_frames._errors import BIAS, Message
from uplift_frames._plots.subject import MISSING, Bias, Split, Subject, Tables
from uplift_frames._run.arms import joined
from uplift_frames._run.dispatch import ask_now
from uplift_frames._run.execute import Answer
from uplift_frames._run.metric import Question
from uplift_frames._run.tables import polars_table
from uplift_frames._run.together import Bundle
from uplift_frames._study.study import Study
from uplift_frames._trial.segments import Segments, as_text

_UNLISTED = {"segment": int, "binary": bool, "overall": float, "holds": str, "place": int}
_UNLISTED |= {"counted": bool, "against_random": str, "against_best": str, "budget": float}
"""Internal columns that plots and reports read, but methods do not return."""


class Gathered(NamedTuple):
    tables: Tables
    subject: Subject
    answer: Answer


def gather(frame: object, questions: Mapping[str, Question], most_segments: int) -> Gathered:
    """All questions share the first one's study and rows, and may add columns to it."""
    return gather_arms(frame, {None: questions}, most_segments)


def gather_arms(
    frame: object, asked: Mapping[str | None, Mapping[str, Question]], most_segments: int
) -> Gathered:
    """The same for each arm's questions, as `for_each_arm` builds them."""
    answer = ask_now(frame, joined({arm: _bundled(q, most_segments) for arm, q in asked.items()}))
    questions, tables = next(iter(asked.values())), {}
    for name, question in questions.items():
        parts = [part for part in answer.parts if part["table"] == name]
        unlisted = {column: kind for column, kind in _UNLISTED.items() if column in parts[0]}
        tables[name] = polars_table(replace(answer, parts=parts), question.schema | unlisted, {})
    return Gathered(tables, _subject(_bundled(questions, most_segments).study, answer), answer)


def _bundled(questions: Mapping[str, Question], most_segments: int) -> Question:
    first, *_ = questions.values()
    inputs = {column.key: column for q in questions.values() for column in q.study.inputs}
    study = replace(first.study, inputs=tuple(inputs.values()))
    results = Bundle({name: question.metric for name, question in questions.items()})
    return Question(study, results, most_segments, first.checks)


def _subject(study: Study, answer: Answer) -> Subject:
    outcomes = [str(each.name) for each in study.role("outcome")] or [""]
    return Subject(
        outcomes,
        study.level,
        _split(answer.segments),
        by_propensity=study.has("propensity", "strata"),
        ratios=[outcomes[each.place] for each in study.role("denominator")],
        lower_is_better=study.lower_is_better,
        biases=[
            Bias(each.segments, each.arm)
            for each in answer.warnings
            if isinstance(each, Message) and each.kind in BIAS
        ],
        keeps_biased=study.keep_biased,
    )


def _split(segments: Segments) -> Split | None:
    if not segments.inputs:
        return None
    keys = [
        [MISSING if key is None else as_text(key) or '""' for key in row]
        for row in segments.keys.iter_rows()
    ]
    return Split([str(column.name) for column in segments.inputs], keys, _places(segments))


def _places(segments: Segments) -> pl.Series | None:
    key = segments.keys.to_series() if segments.on_a_scale is None else segments.on_a_scale
    if segments.keys.width > 1:
        return None
    if key.dtype.is_numeric():
        return key.cast(pl.Float64) if key.cast(pl.Float64).is_finite().all() else None
    return key if key.dtype in (pl.Date, pl.Datetime) else None
