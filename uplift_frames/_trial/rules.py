"""Evaluates a rule on a backend's rows, for `apply` and `policy`."""

import math
from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from itertools import product
from typing import Any, cast

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend, Expr, Kind
from uplift_frames._backends.polars import rows_from
from uplift_frames._errors import UpliftError, shown
from uplift_frames._rules.forms import Allocation, Form, Selection, Targeting
from uplift_frames._rules.logic import Formula, answer, is_under_cut, priority
from uplift_frames._rules.values import other_precisions
from uplift_frames._study.study import Study
from uplift_frames._trial.shares import lowest_selected
from uplift_frames._trial.validate import check_kinds, unknown_key_flag


def answers(
    rows: Backend, study: Study, form: Form, labels: Sequence[object] | None = None
) -> tuple[Backend, Expr]:
    """What `apply` adds, and the rows with the working columns that it needs."""
    language = OnRows(rows, study, form)
    found = answer(form, language, labels)
    return language.rows, found


def with_last_column(
    columns: pl.DataFrame | pl.LazyFrame,
    study: Study,
    form: Form,
    name: str,
    labels: Sequence[object] | None = None,
) -> pl.LazyFrame:
    """`answers` on polars, as a plan whose last column holds them."""
    rows: Any = rows_from(columns, study)
    check_kinds(rows, study, columns if isinstance(columns, pl.DataFrame) else None)
    rows, found = answers(rows, study, form, labels)
    return cast(pl.LazyFrame, rows.plan.with_columns(found.alias(name)))


def collect_in_order(plan: pl.LazyFrame, form: Form) -> pl.Series:
    """Collect a plan's only column, for a frame in memory.

    Streaming is faster, but in polars 1.44 it can lose the order of a join that is told to keep it.
    """
    return plan.collect(engine="in-memory" if form.groups else "streaming").to_series().rechunk()


def with_rules(rows: Backend, study: Study) -> Backend:
    """Fill each column that was given as a `Rule` with its answers.

    This comes before any row is left out, since a share is of the whole frame.
    """
    for column in study.inputs:
        if (form := column.rule) is None:
            continue
        language = _OnPeople(rows, study, form)
        if isinstance(form, Allocation):
            columns = {column.key: answer(form, language, [*map(str, form.labels)])}
        else:
            score, segment = ranking_columns(column.key)
            columns = {column.key: answer(form, language), score: language.ranked_by}
            columns[segment] = rows.col(language.segment)
            columns[unknown_key_flag(column.key)] = columns[segment] == len(form.selections)
        kind: Kind = "text" if isinstance(form, Allocation) else "flag"
        rows = language.rows.with_columns(columns).with_kinds({column.key: kind})
    return rows


def ranking_columns(key: str) -> tuple[str, str]:
    """The columns of the score that a rule read, and of its segment's number."""
    return f"{key}_score", f"{key}_segment"


class OnRows:
    """Implements `Language`, with each row as one person. `rows` gains working columns."""

    def __init__(self, rows: Backend, study: Study, form: Form) -> None:
        self.rows, self._study, self._form = rows, study, cast(Targeting, form)
        self._inputs = {(s.role, s.name): s for s in study.role("rule_score", "rule_key")}
        self._looked_up: dict[bytes, Expr] = {}
        self._added = 0

    def _free_name(self) -> str:
        self._added += 1
        return f"_uplift_{self._added}"

    def _add(self, values: Expr, kind: Kind = "other") -> str:
        name = self._free_name()
        self.rows = self.rows.with_columns({name: values}).with_kinds({name: kind})
        return name

    def constant(self, value: object) -> Expr:
        return self.rows.lit(value)

    def number(self, column: Hashable) -> Expr:
        return self.rows.real(self.rows.col(self._inputs["rule_score", column].key))

    def is_known(self, column: Hashable) -> Expr:
        return self.rows.is_number(self.number(column))

    def first(self, cases: Sequence[tuple[Expr, Expr]], otherwise: Expr = None) -> Expr:
        return self.rows.first(cases, otherwise)

    @cached_property
    def segment(self) -> str:
        """The column that numbers each row's segment. An unknown key comes after the last."""
        form = self._form
        if not form.by:
            return self._add(self.rows.lit(0))
        names, matches, number = [], [], self._free_name()
        for place, keys in enumerate(zip(*form.keys(), strict=True)):
            if any(key is not None for key in keys):
                names.append(self._matched(place, keys))
                matches.append(other_precisions(keys))
            else:  # the only key is null, whatever the column holds
                column = self.group_key(form.by[place])
                names.append(self._add(self.rows.is_null(self.rows.col(column))))
                matches.append({None: [True]})
        entries = [
            (*values, place)
            for place, keys in enumerate(form.keys())
            for values in product(*(found[key] for found, key in zip(matches, keys, strict=True)))
        ]
        numbered = pl.DataFrame(
            dict(zip([*names, number], zip(*entries, strict=True), strict=True))
        )
        rows = self.rows = self.rows.join(numbered, names)
        unknown = rows.is_null(rows.col(number))
        return self._add(rows.when(unknown, rows.lit(len(form.selections)), rows.col(number)))

    def _matched(self, place: int, keys: Sequence[Any]) -> str:
        """A `by` column in the form that the rule's keys have."""
        column, kind = self._inputs["rule_key", self._form.by[place]], self._form.key_types()[place]
        assert kind is not None
        values = self.rows.as_key(column.key, kind)
        if values is None:
            example = next(s.key[place] for s in self._form.selections if s.key[place] is not None)
            raise UpliftError(
                f"The rule's keys for column {shown(column.name)} are {kind}, such as "
                f"{shown(example)}, and this frame's are of another type. Cast the column to the "
                "type that it had in the trial."
            )
        name = self._add(values)
        if kind == "text" and not all(key.isascii() for key in keys if key):
            self.rows = self.rows.in_one_form(name)
        return name

    def group_key(self, column: Hashable) -> str:
        """A column of keys in which those that the trial would take for one are equal."""
        key = self._inputs["rule_key", column].key
        kind = self.rows.kinds[key]
        if kind not in ("text", "real"):
            return key
        name = self._add(self.rows.as_key(key, "text" if kind == "text" else "numbers"))
        self.rows = self.rows.in_one_form(name) if kind == "text" else self.rows
        return name

    def _per_segment(self, number: Callable[[Selection], float | None]) -> Expr:
        found = [number(each) if each.ranks else None for each in self._form.selections]
        if not self._form.by or all(each is None for each in found):
            return found[0]
        return self.look_up([math.nan if each is None else each for each in found], math.nan)

    def look_up(self, values: Sequence[float], unknown: float) -> Expr:
        table = np.array([*values, unknown], dtype=np.float64)
        if table.tobytes() not in self._looked_up:
            segment, name = self.segment, self._free_name()
            self.rows = self.rows.lookup(segment, {name: table})
            self._looked_up[table.tobytes()] = self.rows.col(name)
        return self._looked_up[table.tobytes()]

    def in_segments(self, formula: Formula) -> Expr:
        selections = self._form.selections
        if not self._form.by:
            return formula(selections[0], self._per_segment)

        def likeness(each: Selection) -> Hashable:
            return each.kind, each.score, each.by_profit

        examples = {likeness(each): each for each in selections}
        which = self.look_up([list(examples).index(likeness(each)) for each in selections], -1)
        found = [formula(each, self._per_segment) for each in examples.values()]
        return self.first([(which == number, each) for number, each in enumerate(found)])

    @cached_property
    def own_score(self) -> Expr:
        """Each row's `priority` in its own segment; 0 where that reads no score."""

        def score(selection: Selection, _: object) -> Expr:
            if not selection.ranks:
                return self.constant(0.0)
            return priority(self._form, self, selection)

        return self.in_segments(score)

    @cached_property
    def _ranking(self) -> tuple[str, list[str]]:
        """The columns of scores, and of the groups in which they are ranked."""
        within = [self.group_key(name) for name in self._form.within]
        segment = [self.segment] if self._form.by else []
        return self._add(self.own_score, "real"), [*segment, *within]

    def in_top_share(self, priority: Expr, cut: Expr) -> Expr:
        """Each segment is ranked by its own score, so one ranking serves every `priority`."""
        return self._in_top_share

    @cached_property
    def _in_top_share(self) -> Expr:
        score, groups = self._ranking
        cut = self._per_segment(lambda each: each.number)
        name = self._add(is_under_cut(*self.rows.mid_ranks(score, groups), cut))
        return self.rows.col(name)


class _OnPeople(OnRows):
    """Takes a share by `weight` and by the people of `Totals`, with no window over all the rows."""

    @cached_property
    def _lowest(self) -> Expr:
        """The lowest score that is selected in each row's group."""
        (score, groups), cuts = self._ranking, [each.number for each in self._form.selections]
        segment, name = self.segment, self._free_name()
        groups = list(dict.fromkeys([segment, *groups]))
        lowest = lowest_selected(self.rows, self._study, score, groups, np.array(cuts))
        self.rows = self.rows.join(lowest.rename({"lowest": name}), groups)
        return self.rows.col(name)

    @cached_property
    def _in_top_share(self) -> Expr:
        return self.own_score >= self._lowest

    @property
    def ranked_by(self) -> Expr:
        """A score that ranks a segment's selected rows first, for the checks.

        With `within`, each group has its own cut, so this is the distance above that.
        """
        if not (self._form.within and self._form.has_share):
            return self.own_score
        is_finite = (self._lowest > -math.inf) & (self._lowest < math.inf)
        return self.own_score - self.rows.when(is_finite, self._lowest, 0.0)
