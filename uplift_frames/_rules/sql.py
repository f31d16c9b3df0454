"""A rule as one SQL expression. sqlglot quotes every name and key, so they stay text."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

from sqlglot import exp

from uplift_frames._errors import UpliftError
from uplift_frames._rules.forms import Form, Selection, Targeting
from uplift_frames._rules.logic import Formula, answer, is_under_cut
from uplift_frames._rules.values import KeyType, comparable

_MOST_ARGUMENTS = 100
"""Of one function. SQLite takes 127."""
_BINDING: list[tuple[type, ...]] = [
    (exp.Or,),
    (exp.And,),
    (exp.Predicate, exp.Not),
    (exp.Add, exp.Sub),
    (exp.Mul, exp.Div),
]
"""Operators, from the loosest to the tightest."""
_FLOAT_TYPES = {
    "duckdb": ("TYPEOF", "FLOAT", "DOUBLE"),
    "spark": ("TYPEOF", "float", "double"),
    "postgres": ("PG_TYPEOF", "real", "double precision"),
    "bigquery": ("TYPEOF", "FLOAT64"),
    "snowflake": ("TYPEOF", "DOUBLE"),
}
"""The function that names a value's type, and the types that can hold NaN. SQLite has none."""


def to_sql(form: Form, dialect: str) -> str:
    return str(answer(form, _Sql(form, dialect)).node.sql(dialect=dialect))


def _operator(kind: type, *, swapped: bool = False) -> Any:
    def apply(one: _Term, other: object) -> _Term:
        sides = one, other if isinstance(other, _Term) else one.sql.constant(other)
        left, right = (side.node for side in sides[:: -1 if swapped else 1])
        level = _binding(kind)
        left = exp.Paren(this=left) if _binding(type(left)) < level else left
        right = exp.Paren(this=right) if _binding(type(right)) <= level else right
        return _Term(kind(this=left, expression=right), one.sql)

    return apply


def _binding(kind: type) -> int:
    return next((n for n, kinds in enumerate(_BINDING) if issubclass(kind, kinds)), len(_BINDING))


class _Term:
    """An expression with the operators that the logic uses. sqlglot's own `==` compares trees."""

    def __init__(self, node: Any, sql: _Sql) -> None:
        self.node, self.sql = node, sql

    __or__, __and__ = _operator(exp.Or), _operator(exp.And)
    __eq__, __ne__ = _operator(exp.EQ), _operator(exp.NEQ)
    __lt__, __le__ = _operator(exp.LT), _operator(exp.LTE)
    __gt__, __ge__ = _operator(exp.GT), _operator(exp.GTE)
    __add__, __sub__ = _operator(exp.Add), _operator(exp.Sub)
    __rmul__, __truediv__ = _operator(exp.Mul, swapped=True), _operator(exp.Div)
    __mul__ = _operator(exp.Mul)

    def __neg__(self) -> _Term:
        return _Term(exp.Neg(this=self.node), self.sql)

    def __invert__(self) -> _Term:
        return _Term(exp.Not(this=self.node), self.sql)

    def cast(self, kind: str) -> _Term:
        return _Term(
            exp.Cast(this=self.node, to=exp.DataType(this=exp.DataType.Type[kind])), self.sql
        )

    def is_null(self) -> _Term:
        return _Term(exp.Is(this=self.node, expression=exp.Null()), self.sql)

    def is_in(self, *values: object) -> _Term:
        nodes = [self.sql.constant(value).node for value in values]
        return _Term(exp.In(this=self.node, expressions=nodes), self.sql)


class _Sql:
    """Implements `Language`. Every CASE is flat, as engines limit the depth of an expression."""

    def __init__(self, form: Form, dialect: str) -> None:
        self._form: Any = form
        self._dialect = dialect
        self._key_types = form.key_types() if isinstance(form, Targeting) else []

    def call(self, function: str, *arguments: _Term) -> _Term:
        return _Term(exp.Anonymous(this=function, expressions=[a.node for a in arguments]), self)

    def constant(self, value: object) -> _Term:
        if isinstance(value, bool):
            return _Term(exp.Boolean(this=value), self)
        if isinstance(value, int | Decimal):
            return _Term(exp.Literal.number(str(value)), self)
        if isinstance(value, float):  # a bare 0.04 would be a decimal, and rounded twice
            return self.constant(_digits(value, self._dialect)).cast("DOUBLE")
        if type(value) is date:
            return self._moment(str(value), "DATE")
        if "\0" in str(value):
            raise UpliftError(f"SQL cannot hold the null character in {value!r}; remove it.")
        return _Term(exp.Literal.string(str(value)), self)

    def _column(self, name: Hashable) -> _Term:
        identifier = exp.Identifier(this=str(name), quoted=True)
        if self._dialect == "sqlite":  # which reads an unknown "name" as text, but not a `name`
            return _Term(exp.Var(this="`" + str(name).replace("`", "``") + "`"), self)
        return _Term(exp.Column(this=identifier), self)

    def number(self, column: Hashable) -> _Term:
        return self._column(column).cast("DOUBLE")

    def is_known(self, column: Hashable) -> Any:
        if self._dialect == "sqlite":  # it has no NaN, but would cast stray text to 0
            return self.call("TYPEOF", self._column(column)).is_in("integer", "real")
        if self._dialect in ("postgres", "snowflake"):  # where NaN equals NaN
            return self.number(column) != self.constant("NaN").cast("DOUBLE")
        score = self.number(column)
        is_number = ~self.call("IS_NAN" if self._dialect == "bigquery" else "ISNAN", score)
        # Only Spark's ISNAN(NULL) is false, and not null.
        return ~score.is_null() & is_number if self._dialect == "spark" else is_number

    def first(self, cases: Sequence[tuple[_Term, _Term]], otherwise: _Term | None = None) -> _Term:
        branches = [exp.If(this=condition.node, true=value.node) for condition, value in cases]
        return _Term(exp.Case(ifs=branches, default=otherwise and otherwise.node), self)

    def in_segments(self, formula: Formula) -> _Term:
        """A branch for each segment, except that the shares of one score use one set of windows."""

        def alone(selection: Selection) -> _Term:
            return formula(selection, lambda number: number(selection))  # type: ignore[no-any-return]

        def together(shares: Sequence[Selection]) -> _Term:
            def per_segment(number: Callable[[Selection], float | None]) -> _Term:
                return self._by_key(shares, lambda each: self.constant(number(each)))

            return formula(shares[0], per_segment)  # type: ignore[no-any-return]

        others: list[Selection] = []
        shares: dict[Hashable, list[Selection]] = {}
        for each in self._form.selections:
            ranking = each.score, each.by_profit
            (shares.setdefault(ranking, []) if each.kind == "share" else others).append(each)
        answers = [
            *([self._by_key(others, alone)] if others else []),
            *map(together, shares.values()),
        ]
        while len(answers) > 1:
            answers[:_MOST_ARGUMENTS] = [self.call("COALESCE", *answers[:_MOST_ARGUMENTS])]
        return answers[0]

    def _by_key(
        self, selections: Sequence[Selection], value: Callable[[Selection], _Term]
    ) -> _Term:
        if not self._form.by:
            return value(selections[0])
        cases = []
        for selection in selections:
            matches, *more = map(self._matches, self._form.by, self._key_types, selection.key)
            for match in more:
                matches &= match
            cases.append((matches, value(selection)))
        return self.first(cases)

    def _matches(self, name: Hashable, kind: KeyType | None, key: Any) -> Any:
        column = self._column(name)
        if key is None:
            return (self._group(name) if kind in (None, "numbers") else column).is_null()
        if kind == "text":
            return self._trimmed(name) == str(key).strip(" ")
        if isinstance(key, float):
            return self.number(name) == key
        if kind in ("numbers", "long integers"):
            return column == key
        if kind in ("durations", "bytes"):
            raise UpliftError(
                f"SQL has no common way to write {kind}, which are the keys of {name!r}. Choose "
                "the rule by a column of text or numbers, or use rule.apply."
            )
        moment = comparable(key, kind)
        if self._dialect == "sqlite":  # it keeps times as text, in several spellings
            return self.call("JULIANDAY", column) == self.call(
                "JULIANDAY", self.constant(str(moment))
            )
        if kind == "dates" and moment == datetime.combine(moment.date(), time()):
            return column == moment.date()
        types = {"dates": "TIMESTAMP", "zoned times": "TIMESTAMPTZ", "times of day": "TIME"}
        return column == self._moment(str(moment), types[str(kind)])

    def _moment(self, text: str, kind: str) -> _Term:
        return self.constant(text) if self._dialect == "sqlite" else self.constant(text).cast(kind)

    def _trimmed(self, name: Hashable) -> _Term:
        return self.call("TRIM", self._column(name).cast("TEXT"))

    def _group(self, name: Hashable) -> _Term:
        """A key of any type as text without spaces around it. A float's NaN is null."""
        text = self._trimmed(name)
        if self._dialect not in _FLOAT_TYPES:
            return text
        function, *floats = _FLOAT_TYPES[self._dialect]
        column = self._column(name)
        column = self.call("TO_VARIANT", column) if self._dialect == "snowflake" else column
        is_float = self.call(function, column).cast("TEXT").is_in(*floats)
        tidied = self.call("NULLIF", self.call("LOWER", text), self.constant("nan"))
        return self.first([(is_float, tidied)], text)

    def in_top_share(self, priority: Any, cut: Any) -> Any:
        score = priority.node
        groups = [self._group(name).node for name in (*self._form.by, *self._form.within)]

        def over(function: Any, *, ordered: bool) -> _Term:
            highest_first = exp.Ordered(this=score, desc=True, nulls_first=False)
            order = exp.Order(expressions=[highest_first]) if ordered else None
            return _Term(exp.Window(this=function, partition_by=groups, order=order), self)

        # In order, COUNT runs to the end of the row's tie, and RANK to its start.
        higher = over(exp.Anonymous(this="RANK"), ordered=True) - 1
        through = over(exp.Count(this=score), ordered=True)
        everyone = self.call("NULLIF", over(exp.Count(this=score), ordered=False), self.constant(0))
        return is_under_cut(higher + through, everyone.cast("DOUBLE"), cut)


def _digits(number: float, dialect: str) -> str:
    if dialect != "sqlite":
        return repr(number).replace("inf", "Infinity")
    if math.isinf(number):
        return repr(number).replace("inf", "9e999")
    # SQLite may round the wrong way where the shortest digits lie nearly between two floats.
    is_clear = abs(Decimal(repr(number)) - Decimal(number)) < Decimal(math.ulp(number)) * 9 / 20
    return repr(number) if is_clear else f"{number:.19g}"
