"""`Study`: a call's validated columns and settings."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from uplift_frames._core.sums import MOST_ARMS
from uplift_frames._errors import UpliftError, listed, nearest, shown
from uplift_frames._rules.forms import Form
from uplift_frames._study import arguments as valid
from uplift_frames._study.columns import (
    DEFAULTS,
    NOT_VALUES,
    ROLES,
    TALLIED,
    Limit,
    RuleInput,
    entries,
    form_of,
    input_column,
    inputs_of,
    is_expression,
    is_several,
    rule_inputs,
)
from uplift_frames._study.columns import InputColumn as InputColumn
from uplift_frames._study.outcomes import Effects, OutcomeForm, Totals

_MOST_CELLS = 2**24
_RULES = ("rule", "assign")
_NEED_ARMS = ("control", "arms", "treated", "propensity", "strata", "adjust", "incurred", "assign")
_WITHOUT_A_MODEL = " Without a model, use effect, across, check, report or plan('effect')."


class Among(tuple[object, ...]):
    """Marks the value of `arms` in the arguments of one arm's own comparison with the control."""


class EachArmError(Exception):
    """`arms` was given to a method that compares one arm at a time; see `_run/arms.py`."""


@dataclass(frozen=True)
class Study:
    inputs: tuple[InputColumn, ...]
    control: object
    treated: tuple[object, ...]
    drop_missing: bool
    level: float | None
    resolution: int | None
    separate_arms: bool = False
    """The treated arms are kept apart, not pooled."""
    forms: tuple[OutcomeForm, ...] = ("own",)
    """The form of each outcome."""
    lists_outcomes: bool = False
    """The outcomes came as a list or dict, so results name them."""
    named_arms: tuple[object, ...] = ()
    """With `separate_arms`, the treated arms in the order of the scores or costs."""
    independent: bool = False
    """Each segment is a call of its own, as an expression's groups and `monitor`'s periods are."""
    cumulative: bool | None = False
    """Each period's `Totals` include the earlier periods'. None if the caller has not said."""

    keep_biased: bool = False

    lower_is_better: bool = False
    mirrors_outcome: bool = False
    """With `lower_is_better`, the outcome is mirrored too, except for a relative effect."""
    family: tuple[object, ...] = ()
    """With `arms`: all of them, though this study compares only one with the control."""
    ranks: bool = True
    """Whether the scores are models to be judged. Otherwise only the checks read them."""

    def role(self, *roles: str) -> list[InputColumn]:
        if len(roles) == 1:
            return [*self._roles.get(roles[0], ())]
        return [column for column in self.inputs if column.role in roles]

    def has(self, *roles: str) -> bool:
        return not self._roles.keys().isdisjoint(roles)

    @cached_property
    def _roles(self) -> dict[str, list[InputColumn]]:
        found: dict[str, list[InputColumn]] = {}
        for column in self.inputs:
            found.setdefault(column.role, []).append(column)
        return found

    @property
    def models(self) -> list[str]:
        return [str(column.name) for column in self.role("score")] if self.ranks else []

    @property
    def effects(self) -> bool:
        return "effects" in self.forms

    @property
    def inner(self) -> list[InputColumn]:
        """The keys that a method adds beneath `by`."""
        return [column for column in self.inputs if ROLES[column.role].inner]

    @property
    def splits(self) -> list[InputColumn]:
        """The keys of a segment, in a study from `each_split`."""
        return [*self.role("by"), *self.inner]

    def amended(self, role: str, **changes: Any) -> Study:
        inputs = (replace(each, **changes) if each.role == role else each for each in self.inputs)
        return replace(self, inputs=tuple(inputs))

    def each_split(self) -> list[Study]:
        """A study for each inner key, or this one if there is none."""
        shared = [column for column in self.inputs if not ROLES[column.role].inner]
        return [replace(self, inputs=(*shared, column)) for column in self.inner] or [self]

    def each_outcome(self) -> list[Study]:
        """A study for each outcome. Its columns keep their keys."""
        if len(self.forms) == 1:
            return [self]
        own = ("outcome", "squares", "denominator")
        return [
            replace(
                self,
                inputs=tuple(s for s in self.inputs if s.role not in own or s.place == place),
                forms=(form,),
            )
            for place, form in enumerate(self.forms)
        ]

    def require_one_outcome(self, caller: str) -> None:
        if len(self.forms) > 1:
            raise UpliftError(
                f"{caller} takes one outcome, not {len(self.forms)}; call it for each."
            )

    def require_level(self, message: str) -> None:
        if self.level is None:
            raise UpliftError(message)

    def require_arms(self, option: str) -> None:
        if self.effects:
            raise UpliftError(
                f"{option} needs a treated and a control arm, and outcome=Effects(...) has none. "
                "Leave it out, or pass the outcome itself."
            )

    def refuse_ratios(self) -> None:
        if "ratio" in self.forms:
            raise UpliftError(
                "This call does not take outcome=Ratio(...), since a ratio does not add up over "
                "people. Use at_k, bins, or across with metric='effect' or 'at_k'; or pass the "
                "numerator as the outcome."
            )

    def refuse(self, caller: str, why: str, *roles: str) -> None:
        if found := self.role(*roles):
            role = found[0].role
            raise UpliftError(f"{caller} does not take {role}=: {why}. Pass {role}=None.")

    def model_number(self, argument: str, name: object) -> int:
        """The place of the model that an argument names."""
        names = [column.name for column in self.role("score")]
        models = listed([shown(each) for each in names])
        if is_expression(name) or not isinstance(name, Hashable):
            raise UpliftError(
                f"{argument}= takes the name of one of the models in score=, not an expression or "
                f"a list: {models}. A dict names expressions, as in score={{'a': ..., 'b': ...}}."
            )
        if name not in names:
            raise UpliftError(
                f"{argument}={shown(name)} is not among the models in score=: "
                f"{models}.{nearest(name, names)}"
            )
        return names.index(name)

    def check_columns(self, columns: Sequence[Hashable]) -> None:
        for each in self.inputs:
            if each.computed:
                continue
            if each.source not in columns:
                names = listed([shown(column) for column in columns], most=12)
                hint = nearest(each.source, columns) or f" It has {names or 'no columns'}."
                if each.role == "propensity" and isinstance(each.source, int):
                    hint += " For a planned split, pass a share such as 0.5."
                elif not isinstance(each.source, str):
                    hint += NOT_VALUES
                is_default = each.role == "score" and each.source == DEFAULTS["score"]
                hint += each.if_absent or _WITHOUT_A_MODEL * (is_default and self.ranks)
                use = (
                    "for the rule to read"
                    if isinstance(each, RuleInput)
                    else f"to use as {each.role}="
                )
                raise UpliftError(f"The frame has no column {shown(each.source)} {use}.{hint}")
            if columns.count(each.source) > 1:
                raise UpliftError(
                    f"The frame has {columns.count(each.source)} columns named {each.source!r}; "
                    "rename or drop all but one."
                )


def make_study(
    arguments: Mapping[str, Any],
    *,
    by_arm: Mapping[str, tuple[Limit, ...]] | None = None,
    ratios: bool = False,
    **columns: Any,
) -> Study:
    """Validate a call's arguments.

    `columns` are the method's own, where None for `score` or `outcome` says that it is not read.
    Roles in `by_arm` map arms to columns, with more limits. Only a method that compares the arms'
    means takes `ratios` as outcomes.
    """
    given = {**DEFAULTS, **arguments}
    valid.choice("missing", given["missing"], "raise", "drop")
    valid.choice("biased", given["biased"], "null", "keep")
    level, resolution = given["level"], given["resolution"]
    if level is not None and not 0 < (level := valid.number("level", level)) < 1:
        raise UpliftError(
            f"level must lie between 0 and 1, such as 0.95, or be None; not {level:g}."
        )
    if resolution is not None:
        resolution = valid.count("resolution", resolution, _MOST_CELLS)
    if len(valid.as_list(given["control"])) > 1 or isinstance(given["control"], list):
        raise UpliftError(f"control= takes one label, not {shown(given['control'])}.")
    treated, family = _treated_arms(given, jointly=bool(by_arm))
    limit_arms(max(len(family), len(treated) if by_arm else 0))

    outcomes = [each for _, each in entries("outcome", given["outcome"])]
    forms = tuple(form_of(each)[0] for each in outcomes)
    unread: list[str] = [
        name for name in ("score", "outcome") if name in columns and columns[name] is None
    ]
    outcome = arguments.get("outcome")
    if "outcome" in unread and outcome is not None and not shapes_rows(outcome):
        raise UpliftError("This call reads no outcome; leave out outcome=.")
    if "score" in unread:  # the checks still look along a score that the call was given
        columns["score"] = arguments.get("score")
    given |= columns | {"count": _shared_count(outcomes)}
    if "effects" in forms:
        if not (given["treatment"] is None or str(given["treatment"]) == DEFAULTS["treatment"]):
            raise UpliftError("outcome=Effects(...) reads no arms; pass treatment=None.")
        given["treatment"], unread = None, [*unread, "treatment"]

    mapped = {"propensity": ()} if family and isinstance(given["propensity"], Mapping) else {}
    inputs = _inputs(given, by_arm or mapped, unread)
    lower_is_better = _direction(arguments, inputs)
    if "score" in unread:
        inputs = [replace(c, optional=True) if c.role == "score" else c for c in inputs]
    if "outcome" in unread:
        forms = ("effects" if "effects" in forms else "own",)
    else:
        inputs = _with_parts(inputs, outcomes)
    study = Study(
        tuple(inputs),
        given["control"],
        tuple(treated),
        given["missing"] == "drop",
        level,
        resolution,
        separate_arms=bool(by_arm),
        forms=forms,
        lower_is_better=lower_is_better,
        mirrors_outcome=lower_is_better,
        family=family,
        keep_biased=given["biased"] == "keep",
        ranks="score" not in unread,
        lists_outcomes=is_several("outcome", given["outcome"]),
        named_arms=tuple(each.arm for each in inputs if by_arm and each.role == "score"),
    )
    if not ratios:
        study.refuse_ratios()
    _check_combination(study, given)
    return study


def limit_arms(count: int, found: str = "the call names") -> None:
    """One limit holds in every method. Arms that `treated` pools count as one."""
    if count > MOST_ARMS:
        raise UpliftError(
            f"A call compares {MOST_ARMS} treated arms with the control at most, and {found} "
            f"{count:,}. Merge similar arms, or list fewer in arms= or treated=."
        )


def _treated_arms(
    given: Mapping[str, Any], *, jointly: bool
) -> tuple[list[object], tuple[object, ...]]:
    """The treated labels; and all of `arms`, if this is the comparison of one of them."""
    treated = [] if given["treated"] is None else valid.several("treated", given["treated"])
    if given["arms"] is None or isinstance(given["arms"], Among):
        return treated, given["arms"] or ()
    if treated:
        raise UpliftError(
            "arms= compares each arm with the control, and treated= pools the arms that it lists; "
            "pass one of them. To set aside one that was bound, pass None."
        )
    if not jointly:
        raise EachArmError
    return valid.several("arms", given["arms"]), ()


def _direction(arguments: Mapping[str, Any], inputs: Sequence[InputColumn]) -> bool:
    """Whether lower is better. A `Rule` remembers that, and the call must not contradict it."""
    rules = {each.rule.lower_is_better: each.name for each in inputs if each.rule is not None}
    given = arguments.get("lower_is_better", True in rules)
    if not isinstance(given, bool | np.bool_):
        raise UpliftError(f"lower_is_better must be True or False, not {shown(given)}.")
    if (opposite := not given) in rules:
        raise UpliftError(
            f"This call has lower_is_better={given}, and {shown(rules[opposite])} was made with "
            f"lower_is_better={opposite}, so it selects the {'lowest' if opposite else 'highest'} "
            "scores. Give both the same direction. If that rule is meant, pass the column that "
            "rule.apply(df) adds."
        )
    return bool(given)


def _inputs(
    given: Mapping[str, Any], by_arm: Mapping[str, tuple[Limit, ...]], unread: Sequence[str]
) -> list[InputColumn]:
    inputs: list[InputColumn] = []
    for name, role in ROLES.items():
        if name in by_arm and given.get(name) is not None:
            if name != "propensity":  # which may also map arms that are left out
                limit_arms(len(given[name]))
            limits = (*by_arm[name], *role.limits)
            inputs += [
                input_column(name, place, column, arm=arm, limits=limits)
                for place, (arm, column) in enumerate(given[name].items())
            ]
        elif role.holds != "setting" and (role.default or given.get(name) is not None):
            found = inputs_of(name, given.get(name))
            if not found and role.default and name not in unread:
                hint = " For the effect on everyone, call effect()." if name == "score" else ""
                raise UpliftError(f"{name}= needs a column.{hint}")
            if name == "reference" and any(s.holds == "labels" for s in inputs if s.role in _RULES):
                found = [replace(each, holds="labels") for each in found]
            inputs += found
    return [*inputs, *rule_inputs([each.rule for each in inputs if each.rule])]


def study_of_rule(form: Form) -> Study:
    """Only the columns that a rule reads, for `apply`."""
    return Study((*rule_inputs([form]),), None, (), drop_missing=False, level=None, resolution=None)


def _shared_count(outcomes: Sequence[object]) -> object:
    """Several outcomes are measured on the same people."""
    shapes = {
        repr(each.count) if isinstance(each, Totals) else isinstance(each, Effects)
        for each in outcomes
    }
    if len(shapes) > 1:
        raise UpliftError(
            "The outcomes of one call must all be plain columns or Ratios, all Effects, or all "
            "Totals with the same count=. Make a call for each kind."
        )
    return outcomes[0].count if outcomes and isinstance(outcomes[0], Totals) else None


def _with_parts(inputs: list[InputColumn], outcomes: Sequence[Any]) -> list[InputColumn]:
    """Add the further columns that totals and ratios need."""
    for place, each in enumerate(outcomes):
        form = form_of(each)[0]
        if form == "successes":
            at = [s.key for s in inputs].index(f"outcome{place}")
            inputs[at] = replace(inputs[at], limits=TALLIED, holds="numbers")
        elif form == "sum":
            inputs.append(input_column("squares", place, each.squares))
        elif form == "ratio":
            inputs.append(input_column("denominator", place, each.denominator))
    return inputs


def _check_combination(study: Study, given: Mapping[str, Any]) -> None:
    for name in _NEED_ARMS:
        if given.get(name) is not None:
            study.require_arms(f"{name}=")
    if study.has("strata") and study.has("propensity"):
        raise UpliftError(
            "strata= estimates the chance of treatment, and propensity= gives it; pass one of them."
        )
    if study.has("adjust") and "ratio" in study.forms:
        raise UpliftError(
            "adjust= does not go with outcome=Ratio(...). Pass adjust=None, or adjust the "
            "numerator as an outcome of its own."
        )
    if study.has("adjust") and "sum" in study.forms:
        raise UpliftError("adjust= needs Totals with successes= or each=, not sum= and squares=.")
    if study.has("incurred") and {"sum", "successes"} & set(study.forms):
        raise UpliftError(
            "incurred= follows each person's outcome, so it needs Totals with each=. Group by "
            "the outcome and the money spent as well."
        )
    weights = study.role("count", "weight")
    if len({repr(each.source) for each in weights}) < len(weights):
        raise UpliftError(
            "Totals already counts each row's people; pass weight=None, not the count."
        )
    after = {each.source for each in study.role("treatment", "outcome") if not each.computed}
    if any(each.source in after for each in study.role("adjust") if not each.computed):
        raise UpliftError(
            "adjust= takes columns from before the treatment, not the arm or outcome. Remove that "
            "column from adjust=."
        )


def refuse_kept_bias(caller: str, arguments: Mapping[str, Any]) -> None:
    """A method that gives advice must not base it on biased estimates."""
    given = arguments.get("biased", "null")
    if isinstance(given, str) and given == "keep":
        raise UpliftError(
            f"{caller} does not take biased='keep', since advice from biased estimates would be "
            "wrong. Pass strata= or propensity=, or read the numbers from profit or policy."
        )


def shapes_rows(outcome: object) -> bool:
    """Whether `outcome=` says what a row is, as `Totals` and `Effects` do."""
    return any(isinstance(each, Totals | Effects) for _, each in entries("outcome", outcome))
