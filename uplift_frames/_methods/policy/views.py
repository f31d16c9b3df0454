"""The rankings along which a call that evaluates fixed rules is checked."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from uplift_frames._checks.models import against_control
from uplift_frames._checks.ranking import inspect_ranking
from uplift_frames._core.arrays import Index
from uplift_frames._core.diagnostics import Diagnostics, Finding
from uplift_frames._core.sums import PLAIN
from uplift_frames._rules.forms import Allocation, Targeting
from uplift_frames._rules.sentences import segment_name
from uplift_frames._study.arms import label_key
from uplift_frames._study.columns import InputColumn
from uplift_frames._trial.rules import ranking_columns
from uplift_frames._trial.segments import Segments
from uplift_frames._trial.trial import Trial


@dataclass(frozen=True)
class View:
    """The trial as one score ranks it, perhaps split further by the segments of a `Rule`."""

    trial: Trial
    name: str
    outer: Index
    """For each of its segments, the call's own segment."""
    cut_by: str | None
    """The factor of the rule that selects by this score, if there is one."""
    describe: Callable[[int], str] | None = None
    """Names a rule's segment."""

    @cached_property
    def diagnostics(self) -> Diagnostics:
        """Of all the rows, whatever their group."""
        return inspect_ranking(self.trial, self.name)

    def in_call(self, findings: Iterable[Finding]) -> list[Finding]:
        """The findings under the call's own segments."""

        def moved(each: Finding) -> Finding:
            part = f"in the rule's segment {self.describe(each.segment)}, " if self.describe else ""
            segment = int(self.outer[each.segment])
            return each._replace(segment=segment, evidence=part + each.evidence)

        return list(map(moved, findings))


def views_of(trial: Trial) -> list[View]:
    """Along the scores that the call's rules read, and along any others that it was given."""
    if trial.design.effects or not trial.checks.enabled:
        return []
    views = list(_views(trial))
    # All the rankings share one level.
    return [
        replace(view, trial=replace(view.trial, family_sizes=view.trial.tests * len(views)))
        for view in views
    ]


def _views(trial: Trial) -> Iterator[View]:
    same, study = np.arange(trial.segments), trial.study
    read: set[Hashable] = set()
    for column in study.inputs:
        if isinstance(form := column.rule, Allocation):
            yield from _along_arms(trial, form) if form.scores else ()
        elif isinstance(form, Targeting) and (form.by or form.scores):
            read.update(() if form.by or form.within else form.scores)
            yield _along_rule(trial, column, form)
    for column in (each for each in study.role("score") if each.label not in read):
        name = str(column.name)
        cut_by = column.key if study.ranks else None
        yield View(_ranked_by(trial, name, column.key), name, same, cut_by)


def _ranked_by(trial: Trial, name: str, factor: str) -> Trial:
    """The trial whose only model is that factor."""
    others = (each for each in trial.study.inputs if each.role != "score")
    inputs = (InputColumn("score", 0, name, stored_as=factor), *others)
    study = replace(trial.study, inputs=inputs, ranks=True, separate_arms=False)
    rows = trial.rows if trial.study.ranks else trial.rows.with_kinds({factor: "real"})
    return replace(trial, study=study, rows=rows, findings=(), before_drop=None)


def _along_arms(trial: Trial, form: Allocation) -> Iterator[View]:
    """Each arm against the control, along that arm's score."""
    factors = {each.name: each.key for each in trial.study.role("rule_score")}
    for arm in (each for each in form.arms if label_key(each.label) in trial.arms[1:]):
        pair, name = against_control(trial, trial.arms.index(label_key(arm.label))), str(arm.score)
        yield View(_ranked_by(pair, name, factors[arm.score]), name, np.arange(pair.segments), None)


def _along_rule(trial: Trial, column: InputColumn, form: Targeting) -> View:
    score, part = ranking_columns(column.key)
    name = str(form.scores[0] if len(form.scores) == 1 else column.name)
    name += " less its cut" if form.within and form.has_share else ""
    parts = _ranked_by(trial, name, score)
    parts = replace(parts, rows=parts.rows.with_kinds({score: "real"}))
    if not form.by:
        return View(parts, name, np.arange(trial.segments), column.key)
    keys = ["segment", part]
    pairs = parts.rows.aggregate(keys).collect().select(keys).sort(keys)
    rows = parts.rows.join(pairs.with_row_index("pair"), keys)
    rows = rows.with_columns({"segment": rows.col("pair")}).materialize(trial.columns)
    outer, number = (pairs[key].cast(pl.Int64).to_numpy() for key in keys)
    # The test along each segment and the test between segments share the level.
    tests = (trial.tests * np.bincount(outer, minlength=trial.segments))[outer] * 2
    parts = replace(
        parts, rows=rows, split=Segments([column], pairs), distribution=PLAIN, family_sizes=tests
    )
    return View(
        parts, name, outer, column.key, lambda s: segment_name(form, form.selections[number[s]])
    )
