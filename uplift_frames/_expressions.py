"""`pl.col("score").uplift`: one estimate for each group, inside any polars query."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, NoReturn, TypeAlias, TypedDict, Unpack

import numpy as np
import polars as pl

from uplift_frames._errors import TooLittleError, UpliftError, shown, warn
from uplift_frames._methods.at_k import at_k
from uplift_frames._methods.qini import auuc, qini
from uplift_frames._run.callbacks import off_the_pool
from uplift_frames._run.execute import answer_columns
from uplift_frames._run.guesses import no_such_method
from uplift_frames._run.method import Method, check_keywords
from uplift_frames._run.metric import Question
from uplift_frames._study import arguments as valid
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.outcomes import Effects, Totals
from uplift_frames._trial.trial import REPEATED_CHECKS

Source: TypeAlias = str | pl.Expr

_GROUP_NUMBER = re.compile(r"in segment group number=\d+")


class ExpressionArguments(TypedDict, total=False):
    """The study arguments that bear on an estimate. A column is a name or an expression."""

    treatment: Source
    outcome: Source | Totals | Effects
    control: object
    treated: object
    missing: Literal["raise", "drop"]
    weight: Source | None
    propensity: Source | float | None
    strata: Source | list[Source] | None
    biased: Literal["null", "keep"]
    adjust: Source | list[Source] | None
    within: Source | list[Source] | None
    fold: Source | None


class UpliftExpressions:
    """Estimates as one Float64, in `select`, `over`, `group_by` and `group_by_dynamic`.

    Each method takes the options of the frame's method of the same name, and the study arguments
    `treatment`, `outcome`, `control`, `treated`, `missing`, `weight`, `propensity`, `strata`,
    `biased`, `adjust`, `within` and `fold`. `outcome` may be `Totals` or `Effects`.
    A group that lacks an arm gives null and a warning.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> df.group_by("segment").agg(pl.col("score").uplift.qini()).shape
        (3, 2)
    """

    def __init__(self, score: pl.Expr) -> None:
        self._score = score

    if not TYPE_CHECKING:  # these exist only to explain a wrong guess

        def __getattr__(self, name: str) -> NoReturn:
            methods = [each for each in vars(UpliftExpressions) if not each.startswith("_")]
            lead = " It gives one number, so use the frame's df.uplift."
            raise no_such_method("An uplift expression", name, methods, lead)

        def __call__(self, *_: object, **__: object) -> NoReturn:
            raise TypeError(
                "An uplift expression binds nothing. Name columns by keyword in its method, as in "
                "pl.col('score').uplift.qini(treatment='treatment', outcome='outcome')."
            )

    def at_k(
        self,
        k: float | None = None,
        *,
        n: float | None = None,
        strategy: Literal["overall", "by_group"] = "overall",
        **study: Unpack[ExpressionArguments],
    ) -> pl.Expr:
        """Uplift@k: the treatment effect in the top share `k`, or top `n` rows, of each group."""
        if len(valid.as_list(k) + valid.as_list(n)) > 1:
            raise UpliftError("An expression gives one number, so it takes one k or one n.")
        return self._estimate(at_k, {"k": k, "n": n, "strategy": strategy}, study)

    def qini(
        self,
        *,
        ratio: Literal["prefix", "global"] = "prefix",
        normalize: Literal["per_person", "none", "final", "perfect"] = "per_person",
        **study: Unpack[ExpressionArguments],
    ) -> pl.Expr:
        """Each group's Qini coefficient: the area between its Qini curve and the diagonal."""
        return self._estimate(qini, {"ratio": ratio, "normalize": normalize}, study)

    def auuc(
        self,
        *,
        normalize: Literal["per_person", "none", "final", "perfect"] = "per_person",
        **study: Unpack[ExpressionArguments],
    ) -> pl.Expr:
        """Each group's AUUC: the area between its uplift curve and the diagonal."""
        return self._estimate(auuc, {"normalize": normalize}, study)

    def _estimate(
        self, function: Method[...], options: Mapping[str, Any], study: Mapping[str, Any]
    ) -> pl.Expr:
        known = [*options, *ExpressionArguments.__annotations__]
        check_keywords(f"uplift.{function.__name__}()", study, known)
        question = function.question(**options, **study, score=self._score, level=None)
        question.study.require_one_outcome("An uplift expression")
        fields = [_one_column(column).alias(column.key) for column in question.study.inputs]
        # As an elementwise function of one list per group, it is called once for many groups.
        estimates = (
            pl.struct(fields)
            .implode()
            .map_batches(partial(_estimates, question), pl.Float64, is_elementwise=True)
        )
        return estimates.alias(question.study.models[0])


def _one_column(column: InputColumn) -> pl.Expr:
    role, value = column.role, column.source
    if isinstance(value, str):
        return _literally(value)
    if not isinstance(value, pl.Expr):
        raise UpliftError(f"{role}= takes a column's name or an expression, not {shown(value)}.")
    if value.meta.has_multiple_outputs():
        way_out = "list them" if role in ("adjust", "within", "strata") else "write one for each"
        raise UpliftError(f"An uplift expression takes one {role} column at a time; {way_out}.")
    return value


def _literally(name: str) -> pl.Expr:
    """pl.col reads `*` and `^a$` as patterns, so those are escaped into patterns for themselves."""
    is_pattern = name == "*" or (name.startswith("^") and name.endswith("$"))
    return pl.col(f"^{pl.escape_regex(name)}$" if is_pattern else name)


def _estimates(question: Question, groups: pl.Series) -> pl.Series:
    """Polars passes any batch of groups, and a `select` looks like a batch of one."""
    estimates, sizes = np.full(len(groups), np.nan), groups.list.len().to_numpy()
    warnings = ["Some results are null: their groups have no rows to analyse."]
    if sizes.any():
        group = InputColumn("by", 0, "group number", holds="keys")
        numbers = np.repeat(np.arange(len(groups)), sizes)
        frame = groups.filter(sizes > 0).explode(empty_as_null=False).struct.unnest()
        study = replace(question.study, inputs=(*question.study.inputs, group), independent=True)
        frame = frame.with_columns(pl.Series(group.key, numbers))
        question = replace(question, study=study, checks=REPEATED_CHECKS)
        try:
            found = off_the_pool(partial(answer_columns, frame, question))
        except TooLittleError as error:
            warnings = [f"Some results are null: {error}"]
        else:
            estimates[found.segments.keys.to_series().to_numpy()] = found.parts[0]["estimate"]
            # A group's number is its place in a batch, which means nothing to the reader.
            said = [_GROUP_NUMBER.sub("in a group", message) for message in found.warnings]
            warnings = said or (warnings if len(found.segments) < len(groups) else [])
    warn(warnings if len(groups) else [])
    return pl.Series(estimates, nan_to_null=True)
