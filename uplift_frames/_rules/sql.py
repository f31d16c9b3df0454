"""A rule as one SQL expression. sqlglot quotes every name and key, so they stay text."""

from __future__ import annotations

import math
import unicodedata
from collections.abc import Callable, Hashable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import pandas as pd
from sqlglot import exp

from uplift_frames._errors import UpliftError
from uplift_frames._rules.forms import Form, Selection, Targeting
from uplift_frames._rules.logic import Formula, answer, is_under_cut
from uplift_frames._rules.values import SPACES, comparable, other_precisions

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
_NUMBER_TYPES = {
    "duckdb": ("TYPEOF", "FLOAT", "DOUBLE"),
    "sqlite": ("TYPEOF", "integer", "real"),
    "spark": ("TYPEOF", "float", "double"),
    "postgres": ("PG_TYPEOF", "real", "double precision", "numeric"),
    "bigquery": ("TYPEOF", "FLOAT64"),
    "snowflake": ("TYPEOF", "DOUBLE"),
}
"""The function that names a value's type, and the types that can hold NaN, or in which one number
has several spellings, such as 0.0 and -0.0."""
_ESCAPED_SPACES = "".join(f"\\u{ord(space):04x}" for space in SPACES)
_TRIM = {
    "duckdb": ("TRIM", f"DECODE(FROM_HEX('{SPACES.encode().hex()}'))"),
    "sqlite": ("TRIM", f"CHAR({', '.join(str(ord(space)) for space in SPACES)})"),
    "spark": ("BTRIM", f"'{_ESCAPED_SPACES}'"),
    "postgres": ("BTRIM", f"E'{_ESCAPED_SPACES}'"),
    "bigquery": ("TRIM",),
    "snowflake": ("TRIM", f"'{_ESCAPED_SPACES}'"),
}
"""The function that trims all white space, and its second argument, in visible characters."""


def to_sql(form: Form, dialect: str) -> str:
    text = str(answer(form, _Sql(form, dialect)).node.sql(dialect=dialect))
    if dialect == "spark" and "${" in text:
        raise UpliftError(
            "A key, label or column name of this rule holds '${', which Spark SQL takes for a "
            "variable. Rename it and choose the rule again, or use rule.apply."
        )
    return text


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
    """Implements `Language`. Every CASE is flat, as databases limit the depth of an expression."""

    def __init__(self, form: Form, dialect: str) -> None:
        self._form: Any = form
        self._dialect = dialect
        self._key_types = form.key_types() if isinstance(form, Targeting) else []
        keys = form.keys() if isinstance(form, Targeting) else []
        self._key_values = [*map(other_precisions, zip(*keys, strict=True))]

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
            matches, *more = (self._matches(*each) for each in enumerate(selection.key))
            for match in more:
                matches &= match
            cases.append((matches, value(selection)))
        return self.first(cases)

    def _matches(self, place: int, key: Any) -> Any:
        name, kind = self._form.by[place], self._key_types[place]
        column = self._column(name)
        if key is None:
            may_be_nan = kind in (None, "numbers")
            return column.is_null() | self._is_nan(name) if may_be_nan else column.is_null()
        if kind in ("durations", "bytes") or isinstance(key, pd.Period | pd.Interval | tuple):
            what = f"{type(key).__name__.lower()}s" if kind == "text" else kind
            raise UpliftError(
                f"SQL has no common way to write {what}, which are the keys of {name!r}. Choose "
                "the rule by a column of text or numbers, or use rule.apply."
            )
        if kind == "text":
            text = comparable(key, kind)
            spellings = text, unicodedata.normalize("NFD", text), str(key).strip(SPACES)
            return self._trimmed(name).is_in(*dict.fromkeys(spellings))
        if kind == "numbers":
            values = self._key_values[place]
            is_flag = values.keys() <= {0, 1, None} and self._dialect not in ("duckdb", "sqlite")
            number = self._flag_as_number(name) if is_flag else self.number(name)
            return number.is_in(*values[comparable(key, kind)])
        if kind == "long integers":
            return column == key
        moment = comparable(key, kind)
        if self._dialect == "sqlite":  # it keeps times as text, in several spellings
            return self.call("JULIANDAY", column) == self.call(
                "JULIANDAY", self.constant(str(moment))
            )
        if kind == "dates" and self._dialect == "bigquery":  # where a DATE meets no TIMESTAMP
            return column.cast("TIMESTAMP") == self._moment(str(moment), "TIMESTAMP")
        if kind == "dates" and moment == datetime.combine(moment.date(), time()):
            return column == moment.date()
        types = {"dates": "TIMESTAMP", "zoned times": "TIMESTAMPTZ", "times of day": "TIME"}
        return column == self._moment(str(moment), types[str(kind)])

    def _moment(self, text: str, kind: str) -> _Term:
        return self.constant(text) if self._dialect == "sqlite" else self.constant(text).cast(kind)

    def _text(self, name: Hashable) -> _Term:
        return self._column(name).cast("TEXT")

    def _trimmed(self, name: Hashable) -> _Term:
        function, *spaces = _TRIM[self._dialect]
        return self.call(
            function, self._text(name), *(_Term(exp.Var(this=s), self) for s in spaces)
        )

    def _flag_as_number(self, name: Hashable) -> _Term:
        """Most databases compare no boolean with a number, but any type can be cast to text."""
        digits = {"true": "1", "false": "0"}
        cases = [(self._text(name) == word, self.constant(digits[word])) for word in digits]
        return self.first(cases, self._text(name)).cast("DOUBLE")

    def _is_number(self, name: Hashable) -> _Term:
        function, *types = _NUMBER_TYPES[self._dialect]
        column = self._column(name)
        column = self.call("TO_VARIANT", column) if self._dialect == "snowflake" else column
        return self.call(function, column).cast("TEXT").is_in(*types)

    def _is_nan(self, name: Hashable) -> Any:
        return self._is_number(name) & self.call("LOWER", self._text(name)).is_in("nan", "-nan")

    def _group(self, name: Hashable) -> list[_Term]:
        """The PARTITION BY terms for a column of any type.

        Numbers are taken as they are, and the rest as trimmed text. NaN counts as null.
        """
        null, text = _Term(exp.Null(), self), self._trimmed(name)
        if self._dialect == "bigquery":  # it cannot partition by a float, but spells each one way
            return [self.first([(self._is_nan(name), null)], self.call("NORMALIZE", text))]
        text = self.call("NFC_NORMALIZE", text) if self._dialect == "duckdb" else text
        is_number = self._is_number(name)
        return [
            self.first([(is_number, null)], text),
            self.first([(self._is_nan(name), null), (is_number, self._column(name))]),
        ]

    def in_top_share(self, priority: Any, cut: Any) -> Any:
        score = priority.node
        names = (*self._form.by, *self._form.within)
        groups = [each.node for name in names for each in self._group(name)]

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
