"""`Rule`: whom to treat, as one value that goes from the choice to the live campaign."""

from __future__ import annotations

import math
import os
from collections.abc import Hashable
from decimal import Decimal
from functools import partial
from numbers import Integral, Real
from pathlib import Path
from typing import Any, NoReturn, cast

import pandas as pd
import polars as pl

from uplift_frames._errors import UpliftError, listed
from uplift_frames._files import write_file
from uplift_frames._rules.forms import (
    Allocation,
    Form,
    HasForm,
    Record,
    Selection,
    Targeting,
    rows_of,
)
from uplift_frames._rules.saved import from_text, to_text
from uplift_frames._rules.sentences import described
from uplift_frames._run.dispatch import AnyFrame, Frame, read_columns, with_answers
from uplift_frames._study import arguments as valid
from uplift_frames._study.columns import is_expression
from uplift_frames._trial.audience import Caps, check_letter_case, check_scale, for_audience

_DIALECTS = ("duckdb", "sqlite", "spark", "postgres", "bigquery", "snowflake")
_LARGEST_FILE = 2**26  # bytes; a rule of 1,000 segments takes under a megabyte


class Rule(HasForm):
    """A targeting rule. `choose` returns one; this makes one by hand, from a threshold or a share.

    Print it for plain sentences. Rules are immutable, can be pickled, and are equal when their
    saved forms are.

    Args:
        score: The name of the column of scores.
        threshold: Treat those whose score is this or more. `-inf` is everybody, and `inf` nobody.
        share: Treat this top share of whatever frame the rule is given. A tie stays whole.
        lower_is_better: Treat the lowest scores: the threshold or less, or the lowest share.
            Then `inf` is everybody, and `-inf` nobody.

    Attributes:
        model, threshold: Where the rule has just one; otherwise reading it raises. The threshold
            is `-inf` for everybody, `inf` for nobody, and the price for a rule of arms. The model
            is None where no model led to the rule, as in one arm for everybody.
        share, profit, profit_low, profit_high, pays: What `choose` expected of the whole campaign.
            None where a rule made by hand does not know.
        baseline, gain, gain_low, gain_high: The best rule that needs no model, and the profit that
            this one adds to it. With `by`, each segment's baseline is in `segments`.
        segments: A dict for each segment, or a single one, with the columns of `cutoff`.

    Examples:
        >>> uplift_frames.Rule("score", threshold=0.04)
        Treat those with 'score' of 0.04 or more.
    """

    __module__ = "uplift_frames"
    __slots__ = ("_text",)
    _text: str

    def __init__(
        self,
        score: Hashable,
        *,
        threshold: float | None = None,
        share: float | None = None,
        lower_is_better: bool = False,
    ) -> None:
        if not isinstance(lower_is_better, bool):
            raise UpliftError(f"lower_is_better must be True or False, not {lower_is_better!r}.")
        selection = _by_hand(score, threshold, share, lower_is_better)
        self._become(to_text(Targeting([selection], lower_is_better=lower_is_better), None))

    @classmethod
    def _chosen(cls, form: Form, record: Record | None) -> Rule:
        return _from_text(to_text(form, record))

    def _become(self, text: str | bytes) -> None:
        """Every rule is read from its saved form, so a loaded copy cannot differ from it."""
        form, record = from_text(text)
        for name, value in (("_form", form), ("_record", record), ("_text", to_text(form, record))):
            object.__setattr__(self, name, value)

    def apply(self, df: Frame, name: str = "treat") -> Frame:
        """The frame with one more column: true or false, or the arm's label. A lazy one stays lazy.

        The answer is null where the rule needs a score that is null or NaN, and for a `by` key
        that was not in the trial. No treatment or outcome is read.

        A frame in memory of 200 rows or more is refused if most of its scores lie beyond those that
        the thresholds were set on, at the end that is treated. Use `for_audience` for such scores.

        Args:
            df: A pandas, polars, lazy or Spark frame with the columns that the rule reads.
            name: The new column's name, which must be free.

        Examples:
            >>> rule = uplift_frames.Rule("score", threshold=0.04)
            >>> rule.apply(pl.DataFrame({"score": [0.07, 0.01, None]}))["treat"].to_list()
            [True, False, None]
        """
        if not isinstance(name, str):
            raise UpliftError(f"name must be text, not a {type(name).__name__}.")
        if isinstance(df, pl.DataFrame | pd.DataFrame):
            check_scale(partial(read_columns, df), len(df), self._form, self._record)
        answered = with_answers(df, self._form, name)
        if isinstance(df, pl.DataFrame | pd.DataFrame):
            check_letter_case(partial(read_columns, df), self._form)
        return cast(Frame, answered)

    def for_audience(
        self, df: AnyFrame, *, n: int | None = None, budget: float | None = None
    ) -> Rule:
        """A rule with fixed thresholds, set on these scores to treat the share that was chosen.

        Use it after retraining the model, to turn a share into thresholds, or to limit a campaign's
        size. Each segment and `within` group gets its own threshold, and a rule of arms gets the
        price that keeps its cost per person. A threshold made by hand keeps the people that it
        selects.

        Args:
            df: The audience, with the columns that the rule reads. Those columns are collected
                into memory. Only the rows that the rule answers are counted.
            n: The most people to treat. A tie that does not fit is left out, and all segments
                shrink by one factor.
            budget: The most to spend, likewise. The rule must know its cost.

        Returns:
            A new `Rule`. It keeps the expected profit per person only if neither limit cut it
            short.

        Examples:
            >>> audience = pl.DataFrame({"score": [9.0, 7.0, 3.0, 1.0]})
            >>> uplift_frames.Rule("score", share=1).for_audience(audience, n=2).threshold
            5.0
        """
        caps = Caps(
            math.inf if n is None else valid.amount("n", n),
            math.inf if budget is None else valid.amount("budget", budget),
        )
        if n is not None and caps.n % 1:
            raise UpliftError(f"n is a number of people, so it must be whole, not {caps.n:.15g}.")
        if self._form.scores:
            read = partial(read_columns, df)
            return Rule._chosen(*for_audience(read, self._form, self._record, caps))
        if n is not None or budget is not None:
            raise UpliftError(
                "This rule reads no score, so it cannot say whom n= or budget= should leave out. "
                "Rank by "
                "a column, as with Rule('score', share=1).for_audience(df, n=...), or take a "
                "random sample."
            )
        return self

    def sql(self, dialect: str = "duckdb") -> str:
        """One expression for a SELECT list, with the values of `apply`. It needs the extra `sql`.

        Args:
            dialect: "duckdb", "sqlite", "spark", "postgres", "bigquery" or "snowflake".

        Examples:
            >>> uplift_frames.Rule("p", threshold=0.5).sql("sqlite")  # doctest: +ELLIPSIS
            "CASE WHEN TYPEOF(`p`) IN ('integer', 'real') THEN CAST(`p` AS REAL) >= ... END"
        """
        typed = dialect.strip().lower() if isinstance(dialect, str) else dialect
        valid.choice("dialect", typed, *_DIALECTS)
        try:
            from uplift_frames._rules.sql import to_sql
        except ImportError as error:
            raise ImportError(
                "Rule.sql needs sqlglot. Install it with: pip install 'uplift-frames[sql]'"
            ) from error
        return to_sql(self._form, typed)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the rule as JSON that keeps every number exactly, and that later releases read.

        A file that is already there is replaced, or left whole if the writing fails.
        """
        write_file(path, self._text.encode(errors="backslashreplace"), "rule.json")

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Rule:
        """Read a saved rule. No code is run, and a damaged file or a later format is refused."""
        with Path(path).expanduser().open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
        try:
            if len(content) > _LARGEST_FILE:
                raise UpliftError("is too large to be a saved rule.")
            return _from_text(content)
        except UpliftError as error:
            raise UpliftError(f"The file {os.fspath(path)!r} {error}") from None

    @property
    def model(self) -> str | None:
        if isinstance(self._form, Allocation):
            if not self._form.scores:
                return None
            raise UpliftError("A rule of arms has a score for each arm, and so no one model.")
        selections = self._form.selections
        ranked = [each for each in selections if each.ranks] or selections
        models = list(dict.fromkeys(each.model for each in ranked if each.model is not None))
        if len(models) > 1:
            raise UpliftError(
                f"This rule's segments use different models: {listed([*map(repr, models)])}. "
                "See rule.segments."
            )
        return models[0] if models else None

    @property
    def threshold(self) -> float:
        if isinstance(self._form, Allocation):
            return self._form.price
        first, *others = set(self._form.thresholds)
        if others:
            raise UpliftError("This rule's segments have different thresholds. See rule.segments.")
        if first is None:
            raise UpliftError(
                "This rule treats a share of whatever frame it is given, so no one score marks "
                "the cut. Use rule.apply(df) or rule.sql()."
            )
        return first

    @property
    def share(self) -> float | None:
        return self._record.share if self._record else self.segments[0]["share"]

    @property
    def profit(self) -> float | None:
        return self._record.profit if self._record else None

    @property
    def profit_low(self) -> float | None:
        return self._record.profit_low if self._record else None

    @property
    def profit_high(self) -> float | None:
        return self._record.profit_high if self._record else None

    @property
    def pays(self) -> bool | None:
        return self._record.pays if self._record else None

    @property
    def baseline(self) -> str | None:
        if isinstance(self._form, Targeting) and self._form.by:
            raise UpliftError(
                "Each of this rule's segments has its own baseline. See rule.segments."
            )
        return self._record.baseline if self._record else None

    @property
    def gain(self) -> float | None:
        return self._record.gain if self._record else None

    @property
    def gain_low(self) -> float | None:
        return self._record.gain_low if self._record else None

    @property
    def gain_high(self) -> float | None:
        return self._record.gain_high if self._record else None

    @property
    def segments(self) -> list[dict[str, Any]]:
        return [dict(row) for row in self._record.segments] if self._record else rows_of(self._form)

    def __repr__(self) -> str:
        return described(self._form, self._record)

    def __eq__(self, other: object) -> bool:
        return self._text == other._text if isinstance(other, Rule) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._text)

    def __getstate__(self) -> str:
        return self._text

    def __setstate__(self, text: str) -> None:
        self._become(text)

    def __setattr__(self, name: str, value: object = None) -> NoReturn:
        raise AttributeError("A rule cannot be changed; make another with Rule(...) or choose.")

    __delattr__ = __setattr__


def _from_text(text: str | bytes) -> Rule:
    rule = object.__new__(Rule)
    rule._become(text)
    return rule


def _by_hand(score: Any, threshold: object, share: object, lower_is_better: bool) -> Selection:
    if is_expression(score) or score is None or not isinstance(score, Hashable):
        raise UpliftError(
            f"A rule reads one column by its name, not a {type(score).__name__}. Add the scores "
            "to the frame as a column, and pass its name."
        )
    if (threshold is None) == (share is None):
        raise UpliftError("Rule takes exactly one of threshold= and share=.")
    if share is not None:
        if not 0 <= (cut := valid.number("share", share)) <= 1:
            hint = f" For {cut:g}% pass share={cut / 100:g}." if 1 < cut <= 100 else ""
            raise UpliftError(f"share must lie from 0 to 1, not {cut:g}.{hint}")
        return Selection("share" if cut else "nobody", str(score), score, cut)
    number = exact_threshold(threshold)
    if math.isnan(number):
        raise UpliftError("threshold is NaN. For a rule that treats nobody, pass share=0.")
    if math.isinf(number):
        return Selection("everybody" if (number > 0) == lower_is_better else "nobody", str(score))
    return Selection("threshold", str(score), score, number)


def exact_threshold(value: object) -> float:
    """The threshold is not rounded, since it may be a row's own score."""
    if isinstance(value, bool) or not isinstance(value, Real | Decimal):
        raise UpliftError(f"threshold must be a number, not a {type(value).__name__}.")
    number = valid.as_float("threshold", value)
    if isinstance(value, Integral) and abs(number) >= 2**53:
        raise UpliftError(
            "A threshold from 2**53 up cannot tell neighbouring integers apart; rank the scores, "
            "or pass the comparison to policy as rule=."
        )
    return number
