"""Declares each study argument and column role, and parses them into `InputColumn`s."""

import operator
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from numbers import Integral, Real
from operator import length_hint
from typing import Any, Literal, NamedTuple

import numpy as np
import polars as pl

from uplift_frames._errors import UpliftError, listed, shown
from uplift_frames._rules.forms import Allocation, Form, HasForm, Record
from uplift_frames._study import arguments as valid
from uplift_frames._study.arguments import LARGEST
from uplift_frames._study.outcomes import Effects, OutcomeForm, Ratio, Totals

LOWER_IS_BETTER = (
    "For an outcome that loses money, such as churn, pass lower_is_better=True and the worth of "
    "one unit avoided"
)
_NO_CHANCE = "leave out people who had no chance of being in one of the arms"
_MOST_COLUMNS = 10_000
"""A longer list is taken to hold the values of a column, and not names."""
NOT_VALUES = " To use values from outside the frame, add them to it as a column, and pass its name."


class Limit(NamedTuple):
    """A value is refused where `breaks(value, bound)`."""

    breaks: Callable[[Any, float], Any]
    bound: float
    noun: str
    remedy: str


def exceeds(value: Any, bound: float) -> Any:
    return (value > bound) | (value < -bound)


def _no_chance(value: Any, bound: float) -> Any:
    return (value <= bound) | (value >= 1)


def _vanishes(value: Any, bound: float) -> Any:
    return (value > 0) & (value < bound)


def _not_whole(value: Any, unit: float) -> Any:
    return value % unit != 0


def _not_yes_or_no(value: Any, yes: float) -> Any:
    return (value != 0) & (value != yes)


FINITE = Limit(
    exceeds,
    LARGEST,
    "infinite value",
    f" (or beyond {LARGEST:g}); winsorize them, or filter those rows out",
)
_UNSIGNED = (FINITE, Limit(operator.lt, 0, "negative value", "; a {role} must be at least 0"))
_WORTH = Limit(operator.lt, 0, "negative value", f"; it must be at least 0. {LOWER_IS_BETTER}")
_VANISHING = Limit(_vanishes, 1 / LARGEST, "value", " too close to 0 to divide by; scale it up")
_CHANCE = (
    Limit(_no_chance, 0, "value", f" outside (0, 1); {_NO_CHANCE}"),
    Limit(operator.lt, 1 / LARGEST, "value", f" too close to 0 to divide by; {_NO_CHANCE}"),
)
TALLIED = (
    FINITE,
    Limit(operator.lt, 0, "negative value", "; a number of people must be at least 0"),
    Limit(_not_whole, 1, "value", " with a fraction; it counts people, so pass no mean or rate"),
)
_YES_OR_NO = (Limit(_not_yes_or_no, 1, "value", " other than 0 and 1; a {role} says yes or no"),)


@dataclass(frozen=True)
class Role:
    help: str = ""
    """Empty for a column that only some methods take, and describe themselves."""
    default: object = None
    holds: Literal["setting", "numbers", "answers", "covariates", "labels", "keys"] = "numbers"
    """A setting is no column. Answers are numbers, or yes and no as text. Covariates are numbers
    or categories. Labels name arms. Keys are only matched."""
    several: bool = False
    named: bool = False
    """Results show its columns' names, so a dict may give them."""
    nullable: bool = False
    inner: bool = False
    """Each of its columns in turn splits the segments of `by` further."""
    limits: tuple[Limit, ...] = (FINITE,)


ROLES = {
    "score": Role(
        "Column of predicted uplift (CATE), or a list or dict of them with one model each. The "
        "highest score ranks first.",
        "score",
        several=True,
        named=True,
        limits=(),
    ),
    "treatment": Role("Column with the arm that each person was assigned.", "treatment", "labels"),
    "outcome": Role(
        "Column that is binary or any finite number, `Totals`, `Effects` or `Ratio`. A "
        "list or dict of them adds the column `outcome` to the result.",
        "outcome",
        "answers",
        several=True,
        named=True,
    ),
    "control": Role(
        "The control group's label, unless the arms are 0/1, yes/no or true/false.", None, "setting"
    ),
    "treated": Role(
        "The treated arm's label, or a list of labels to pool. Other arms are left out.",
        None,
        "setting",
    ),
    "arms": Role(
        "List of treated arms, each compared with the control group on its own, which adds the "
        "column "
        "`arm`. `score` and `cost` may then map each arm to its own, and `propensity` maps every "
        "arm.",
        None,
        "setting",
    ),
    "lower_is_better": Role(
        "True for an outcome to reduce, such as churn. The lowest score then ranks first, and "
        "estimates are reductions.",
        False,
        "setting",
    ),
    "by": Role(
        "Column, list or dict. Each segment is ranked on its own.",
        holds="keys",
        several=True,
        named=True,
        nullable=True,
    ),
    "within": Role(
        "Column or list. Rank inside each group, and then pool the groups.",
        holds="keys",
        several=True,
        nullable=True,
    ),
    "fold": Role(
        "Column naming the cross-validation fold whose model scored the row. It ranks as `within` "
        "does, and gives wider confidence intervals.",
        holds="keys",
        nullable=True,
    ),
    "missing": Role('"raise", or "drop" to leave out incomplete rows.', "raise", "setting"),
    "level": Role(
        "Confidence level. None leaves out all confidence intervals and p-values.", 0.95, "setting"
    ),
    "weight": Role(
        "Column of sampling weights. For unequal chances of treatment, use `propensity`.",
        limits=_UNSIGNED,
    ),
    "propensity": Role(
        "Column with each row's known chance of treatment, or one number: the planned split. It is "
        "tested for a sample ratio mismatch.",
        limits=_CHANCE,
    ),
    "strata": Role(
        "Column or list, such as a wave or a score band, within which the chance of treatment was "
        "constant. Each stratum's observed treatment rate serves as the propensity.",
        holds="keys",
        several=True,
    ),
    "cluster": Role(
        "Column naming the unit that was randomised, for cluster-robust standard errors.",
        holds="keys",
    ),
    "adjust": Role(
        "Column or list of pre-treatment covariates (numbers or categories) for variance reduction "
        "by regression, as in CUPED.",
        holds="covariates",
        several=True,
    ),
    "resolution": Role("Pool scores into about this many cells, to bound memory.", None, "setting"),
    "biased": Role(
        'What becomes of estimates that a check finds biased: "null", or "keep" to return them '
        "with the warning.",
        "null",
        "setting",
    ),
    "count": Role(limits=TALLIED),
    "squares": Role(limits=_UNSIGNED),
    "denominator": Role(holds="answers", limits=(*_UNSIGNED, _VANISHING)),
    "cost": Role(limits=_UNSIGNED),
    "value": Role(limits=(FINITE, _WORTH)),
    "incurred": Role(),
    "rule": Role(holds="answers", several=True, named=True, limits=_YES_OR_NO),
    "assign": Role(holds="labels"),
    "reference": Role(holds="answers", limits=_YES_OR_NO),
    "time": Role(holds="keys", inner=True),
    "across": Role(holds="keys", several=True, named=True, nullable=True, inner=True),
    "rule_score": Role(nullable=True, limits=()),
    "rule_key": Role(holds="keys", nullable=True),
    "profile": Role(holds="covariates", several=True, named=True, nullable=True),
}

DEFAULTS: dict[str, Any] = {name: role.default for name, role in ROLES.items() if role.help}
"""The study arguments."""


class InnerLimit(NamedTuple):
    """How many distinct values an inner key may have, null aside."""

    most: int
    remedy: str
    """Follows "column 'week' (time) has 60 distinct values, " in the message."""


@dataclass(frozen=True)
class InputColumn:
    """A column in use. Backends know it as `key`, so a user's name is never read as a pattern."""

    role: str
    place: int
    name: Hashable
    """Its name in results."""
    source: Any = field(default=None, compare=False)
    """The column's name in the frame, or an expression."""
    arm: object = None
    """The arm's label, where the role maps arms to columns."""
    limits: tuple[Limit, ...] = ()
    holds: str = "numbers"
    constant: float | None = None
    """One number for every row. `source` is then a polars literal, which adapters replace."""
    keyed: bool = False
    """Its name is a key of the user's dict."""
    if_absent: str = ""
    """A sentence to add to the message that the frame lacks this column."""
    inner_limit: InnerLimit | None = None
    filters: bool = False
    """Only the rows in which this yes/no column is yes are read."""
    optional: bool = False
    """Only the checks read it, so it may have missing values whatever its role."""
    stored_as: str = ""
    """Replaces the usual `key`."""
    record: Record | None = field(default=None, compare=False)
    """With `rule`, the record of how it was chosen."""
    rule: Form | None = field(default=None, compare=False)
    """A `Rule`, whose answers replace this column's placeholder constant."""

    @property
    def key(self) -> str:
        return self.stored_as or f"{self.role}{self.place}"

    @property
    def nullable(self) -> bool:
        return self.optional or ROLES[self.role].nullable

    @property
    def computed(self) -> bool:
        return type(self.source) is not str and is_expression(self.source)

    @property
    def label(self) -> Hashable:
        """Its name in messages."""
        return self.name if self.computed or self.source is None else self.source

    def __str__(self) -> str:
        if self.rule is not None:
            return f"the column of answers from {shown(self.name)}"
        if self.constant is not None:
            return f"{self.role}={self.constant:g}"
        role = f" ({self.role})" if self.label != self.role else ""
        return f"column {shown(self.label)}{role}"


class RuleInput(InputColumn):
    """A column that a rule reads. `apply` keeps it beside the user's, hence the unlikely key."""

    @property
    def key(self) -> str:
        return f"_uplift_{super().key}"

    def __str__(self) -> str:
        return f"column {shown(self.name)}, which the rule reads,"


def rule_inputs(forms: Sequence[Form]) -> list[InputColumn]:
    """Each column that these rules read, once."""
    read = {
        "rule_score": [name for form in forms for name in form.scores],
        "rule_key": [name for form in forms for name in form.groups],
    }
    return [
        RuleInput(role, place, name, name, holds=ROLES[role].holds)
        for role, names in read.items()
        for place, name in enumerate(dict.fromkeys(names))
    ]


def is_expression(value: object) -> bool:
    of_pandas_or_spark = type(value).__name__ in ("Expression", "Column")
    return isinstance(value, pl.Expr) or of_pandas_or_spark or callable(value)


def is_several(role: str, value: object) -> bool:
    """A tuple as the outcome is the name of a column with several header rows."""
    lists = (list, Mapping) if role == "outcome" else (list, tuple, Mapping)
    is_list = isinstance(value, lists) or type(value).__name__ in ("Index", "ndarray")
    return is_list and ROLES[role].several


def input_column(
    role: str, place: int, source: object, name: Hashable = None, **more: Any
) -> InputColumn:
    if isinstance(source, Totals | Effects | Ratio):
        raise UpliftError(f"{type(source).__name__} is a kind of outcome=, not of {role}=.")
    if isinstance(source, HasForm):
        return replace(_input_of_rule(role, place, source._form, name), record=source._record)
    is_name = isinstance(source, Hashable) and type(source).__name__ != "Series"
    if source is None or not (is_expression(source) or is_name):
        is_list = isinstance(source, list) and not ROLES[role].several
        raise UpliftError(
            f"{role}= takes a column's name or an expression, not a {type(source).__name__}. "
            f"{'Pass one column. ' if is_list else ''}Add the values to the frame first."
        )
    more = {"limits": ROLES[role].limits, "holds": ROLES[role].holds} | more
    is_fraction = isinstance(source, Real | Decimal) and not isinstance(source, Integral)
    if role == "propensity" and is_fraction:  # a whole number may be the name of a column
        chance = _chance(source)
        return InputColumn(role, place, chance, pl.lit(chance), constant=chance, **more)
    return InputColumn(role, place, _name(role, source) if name is None else name, source, **more)


def _input_of_rule(role: str, place: int, form: Form, name: Hashable) -> InputColumn:
    if role not in ("rule", "assign", "reference"):
        raise UpliftError(
            f"{role}= takes a column, not a Rule. Pass the rule to policy, or add its answers to "
            "the frame with rule.apply(df)."
        )
    holds = "labels" if isinstance(form, Allocation) else "answers"
    if name is None:
        name = "reference" if role == "reference" else "rule"
    return InputColumn(role, place, name, pl.lit(1.0), holds=holds, constant=1.0, rule=form)


def _chance(value: object) -> float:
    chance = valid.number("propensity", value)
    if not 0 < chance < 1:
        hint = f" For {chance:g}% pass propensity={chance / 100:g}." if 1 < chance < 100 else ""
        raise UpliftError(f"propensity must lie between 0 and 1, not {chance:g}.{hint}")
    return valid.within_range("propensity", chance)


def _name(role: str, source: Any) -> Any:
    if isinstance(source, pl.Expr):
        name = source.meta.output_name(raise_if_undetermined=False)
        return role if name in (None, "literal") else name
    return role if is_expression(source) else source


def form_of(outcome: object) -> tuple[OutcomeForm, object]:
    """An outcome's form, and the column that it is named after."""
    if isinstance(outcome, Effects):
        return "effects", outcome.column
    if isinstance(outcome, Ratio):
        return "ratio", outcome.numerator
    if not isinstance(outcome, Totals):
        return "own", outcome
    if outcome.successes is not None:
        return "successes", outcome.successes
    return ("sum", outcome.sum) if outcome.each is None else ("each", outcome.each)


def entries(role: str, value: object) -> list[tuple[Hashable, Any]]:
    """Each thing that an argument lists, with its name where a dict gives one."""
    if isinstance(value, Mapping):
        if role in ("cost", "propensity"):
            raise UpliftError(
                f"{role}= maps arms to columns only with arms=, in allocate and choose, and with "
                "assign= or a rule of arms; here it names a column."
            )
        if not ROLES[role].named:
            takes = "a column or a list of them" if ROLES[role].several else "one column"
            raise UpliftError(f"{role}= takes {takes}, not a dict.")
        return list(value.items())
    if value is None or not is_several(role, value):
        return [] if value is None else [(None, value)]
    if (size := length_hint(value)) > _MOST_COLUMNS:
        raise UpliftError(f"{role}= takes names of columns, not {size:,} values.{NOT_VALUES}")
    return [(None, v.item() if isinstance(v, np.generic) else v) for v in valid.as_list(value)]


def _outcome_input(place: int, outcome: object, name: Hashable) -> InputColumn:
    """A ratio's input is its numerator, named after both columns."""
    own = input_column("outcome", place, form_of(outcome)[1], name)
    if name is not None or not isinstance(outcome, Ratio):
        return own
    return replace(
        own, name=f"{own.name} / {input_column('denominator', place, outcome.denominator).name}"
    )


def inputs_of(role: str, value: object) -> list[InputColumn]:
    if value is None:
        return []
    if type(value) is str:  # the usual case, which needs none of the checks below
        spec = ROLES[role]
        return [InputColumn(role, 0, value, value, limits=spec.limits, holds=spec.holds)]
    keyed = isinstance(value, Mapping)
    inputs = [
        _outcome_input(place, each, name)
        if role == "outcome"
        else input_column(role, place, each, name, keyed=keyed)
        for place, (name, each) in enumerate(entries(role, value))
    ]
    # Expressions may share a name that no result shows.
    names = [str(each.name) for each in inputs if ROLES[role].named or not each.computed]
    if twice := [shown(name) for name, times in Counter(names).items() if times > 1]:
        way_out = " Name each in a dict, as in {'a': ..., 'b': ...}."
        if not (any(each.computed for each in inputs) and ROLES[role].named):
            are_values = len(names) - len(set(names)) > 1 or not isinstance(value, list)
            way_out = NOT_VALUES if are_values else ""
        raise UpliftError(f"{role}= names a column twice: {listed(twice, most=3)}.{way_out}")
    return inputs
