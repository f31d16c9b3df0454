"""Puts several questions to a frame, for a picture or a page that shows their tables together."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Table
from uplift_frames._core.evidence import Evidence, Needs
from uplift_frames._core.result import Columns, Result
from uplift_frames._core.tables.bins import Bins
from uplift_frames._core.tables.budgets import Budgets
from uplift_frames._hosts.dispatch import ask_now
from uplift_frames._hosts.tables import polars_table
from uplift_frames._plots.subject import Split, Subject, Tables
from uplift_frames._request.question import Question
from uplift_frames._trial.segments import Segments


class Gathered(NamedTuple):
    tables: Tables
    subject: Subject
    warnings: list[str]


@dataclass(frozen=True)
class _ForReaders:
    """A result that also says whether the outcome is binary, which decides its units."""

    result: Result

    @property
    def columns(self) -> Columns:
        return self.result.columns

    def needs(self, uncertain: bool) -> Needs:
        return self.result.needs(uncertain)

    def parts(self, evidence: Evidence) -> Iterator[Table]:
        for part in self.result.parts(evidence):
            yield part | {"binary": np.full(len(part["segment"]), evidence.design.binary)}


def gather(frame: object, questions: Mapping[str, Question], most_segments: int) -> Gathered:
    tables: dict[str, pl.DataFrame] = {}
    warnings: dict[str, None] = {}
    for name, question in questions.items():
        columns = {"segment": int} | question.schema
        if isinstance(question.result, Bins):
            columns["overall"] = float
        if not isinstance(question.result, Budgets):  # whose numbers are all totals
            question = replace(question, result=_ForReaders(question.result))
            columns["binary"] = bool
        answer = ask_now(frame, replace(question, most_segments=most_segments))
        warnings |= dict.fromkeys(answer.warnings)
        tables[name] = polars_table(answer, columns, {})
    study = next(iter(questions.values())).study
    outcomes = [str(slot.name) for slot in study.role("outcome")]
    subject = Subject(outcomes, study.level, _split(answer.segments), study.has("propensity"))
    return Gathered(tables, subject, list(warnings))


def _split(segments: Segments) -> Split | None:
    if not segments.slots:
        return None
    keys = [
        ["(missing)" if key is None else str(key).removesuffix(" 00:00:00") for key in row]
        for row in segments.keys.iter_rows()
    ]
    return Split([str(slot.name) for slot in segments.slots], keys, _places(segments))


def _places(segments: Segments) -> pl.Series | None:
    key = segments.keys.to_series()
    if segments.keys.width > 1:
        return None
    if key.dtype.is_numeric():
        return key.cast(pl.Float64) if key.cast(pl.Float64).is_finite().all() else None
    return key if key.dtype in (pl.Date, pl.Datetime) else None
