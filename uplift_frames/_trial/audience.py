"""`Rule.for_audience`: fixed thresholds on new scores; and `apply`'s checks of its frame.

Both read the rule's columns from memory, through the same logic as `apply`.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import polars as pl

from uplift_frames._backends.polars import rows_from
from uplift_frames._core.arrays import Floats, Index
from uplift_frames._errors import UpliftError, counted, listed, shown, warn
from uplift_frames._rules.audience import Reach, cost_per_treated, record_for
from uplift_frames._rules.forms import MOST_SEGMENTS, Allocation, Form, Record, Selection, Targeting
from uplift_frames._rules.logic import answer, is_under_cut, signed
from uplift_frames._rules.thresholds import selects, threshold_for_top
from uplift_frames._study.columns import RuleInput
from uplift_frames._study.study import Study, study_of_rule
from uplift_frames._trial.rules import OnRows
from uplift_frames._trial.validate import check_kinds

Reader: TypeAlias = Callable[[Study], pl.DataFrame]
"""Gives a study's columns of the user's frame, named by their keys."""

_FEWEST_CHECKED = 200
_HIGHEST_PRICE = 1e200
_NO_ANSWERS = (
    "The rule has no answer for any row of this frame, so there is no audience. Check that the "
    "scores are not missing, and that the keys are those of the trial."
)


class Caps(NamedTuple):
    """Infinite where none was given."""

    n: float
    budget: float


def for_audience(
    read: Reader, form: Form, record: Record | None, caps: Caps
) -> tuple[Form, Record]:
    """`form` must read a score."""
    study = study_of_rule(form)
    if isinstance(form, Allocation):
        return _with_new_price(_Columns.of(read, study), form, record, caps)
    cost = None
    if caps.budget < math.inf:
        if record is None or record.cost is None:
            raise UpliftError(
                "budget= needs a rule that knows its cost, and this one was made by hand. Divide "
                "the budget by the cost of treating one person, and pass that as n=."
            )
        if isinstance(record.cost, str) and record.incurred is None:
            cost = record.cost
            if cost not in form.scores:
                column = RuleInput("rule_score", len(form.scores), cost, cost, holds="numbers")
                study = replace(study, inputs=(*study.inputs, column))
    return _with_new_thresholds(_Columns.of(read, study), form, record, caps, cost)


@dataclass(frozen=True)
class _Columns:
    table: pl.DataFrame
    study: Study

    @classmethod
    def of(cls, read: Reader, study: Study) -> "_Columns":
        table = read(study)
        check_kinds(rows_from(table, study), study, table)
        return cls(table, study)

    def language(self, form: Form) -> OnRows:
        return OnRows(rows_from(self.table, self.study), self.study, form)


def _collected(language: OnRows, **columns: Any) -> pl.DataFrame:
    return language.rows.with_columns(columns).select([*columns]).collect()


class _Group(NamedTuple):
    """The rows that one of the new rule's segments answers, with the first to be treated first."""

    segment: int
    """Its place in the old rule."""
    within: tuple[Hashable, ...]
    priorities: Floats
    costs: Floats | None

    @property
    def through(self) -> Index:
        """For each row, the number of people down to the end of its tie."""
        return np.searchsorted(-self.priorities, -self.priorities, side="right")


def _with_new_thresholds(
    columns: _Columns, form: Targeting, record: Record | None, caps: Caps, cost: str | None
) -> tuple[Targeting, Record]:
    within = [name for name in form.groups if name not in form.by]

    def plan(form: Targeting) -> tuple[list[_Group], list[int], list[int]]:
        groups = _groups(columns, form, within, cost)
        wanted = [_wanted(form, record, group) for group in groups]
        return groups, wanted, _within_caps(groups, wanted, record, caps)

    groups, wanted, counts = plan(form)
    is_capped = counts != wanted
    if is_capped and any(each.kind == "everybody" for each in form.selections):
        form = _with_everybody_ranked(form)
        groups, wanted, counts = plan(form)

    selections, reaches = [], []
    for group, count in zip(groups, counts, strict=True):
        old, ends = form.selections[group.segment], None
        new = replace(old, key=(*old.key, *group.within))
        if old.ranks:
            is_kept = old.kind == "threshold" and _chosen_share(record, group) is None
            if is_capped or not is_kept:
                threshold, count = threshold_for_top(group.priorities, count)
                new = replace(new, kind="threshold", number=signed(form, threshold))
                new = replace(new, kind="nobody") if threshold == math.inf else new
            lowest, highest = sorted(signed(form, group.priorities[[0, -1]]))
            ends = lowest, highest
        spent = None if group.costs is None else group.costs[:count].sum()
        selections.append(new)
        reaches.append(Reach(group.segment, len(group.priorities), count, spent, [ends]))
    new_form = replace(form, selections=selections, by=[*form.by, *within], within=())
    return new_form, record_for(new_form, record, reaches, caps.budget, is_capped=is_capped)


def _groups(
    columns: _Columns, form: Targeting, within: Sequence[Hashable], cost: str | None
) -> list[_Group]:
    language = columns.language(form)
    read = {"segment": pl.col(language.segment), "priority": language.own_score}
    keys = {f"key{n}": pl.col(language.group_key(name)) for n, name in enumerate(within)}
    read |= {} if cost is None else {"cost": language.number(cost)}
    table = _collected(language, **read, **keys).drop_nulls("priority")
    if table.is_empty():
        raise UpliftError(_NO_ANSWERS)
    names = ["segment", *keys]
    if keys and (count := table.select(names).n_unique()) > MOST_SEGMENTS:
        raise UpliftError(
            f"The rule ranks inside {count:,} groups of this frame, and a rule has thresholds for "
            f"{MOST_SEGMENTS:,} at most. Merge groups, or use rule.apply, which takes the share."
        )
    table = table.sort([*names, "priority"], descending=[False] * len(names) + [True])
    groups = []
    for (segment, *key), part in table.partition_by(names, as_dict=True).items():
        costs = None if cost is None else part["cost"].to_numpy()
        faults = 0 if costs is None else np.count_nonzero(~((costs >= 0) & (costs < math.inf)))
        if faults and form.selections[segment].kind != "nobody":
            raise UpliftError(
                f"budget= needs each person's cost, but column {shown(cost)} is missing, negative "
                f"or infinite in at least {counted(int(faults), 'row')}. Fill those in, or leave "
                "them out."
            )
        groups.append(_Group(segment, (*key,), part["priority"].to_numpy(), costs))
    return groups


def _chosen_share(record: Record | None, group: _Group) -> float | None:
    return record.segments[group.segment].get("share") if record else None


def _wanted(form: Targeting, record: Record | None, group: _Group) -> int:
    """How many the group treats before any limit. A tie goes by its mid-rank, as in a share."""
    selection, people = form.selections[group.segment], len(group.priorities)
    if not selection.ranks:
        return people if selection.kind == "everybody" else 0
    cut = selection.number if selection.kind == "share" else _chosen_share(record, group)
    if cut is None:
        return int(selects(group.priorities, signed(form, selection.number)).sum())
    higher = np.searchsorted(-group.priorities, -group.priorities, side="left")
    return int(is_under_cut(higher + group.through, people, cut).sum())


def _within_caps(
    groups: Sequence[_Group], wanted: list[int], record: Record | None, caps: Caps
) -> list[int]:
    """How many each group treats, at the largest common factor of `wanted` that fits."""
    if caps.budget == math.inf and sum(wanted) <= caps.n:
        return wanted
    pairs = list(zip(groups, wanted, strict=True))
    # A row is treated once the factor reaches the end of its tie. The sort keeps ties together.
    factors = np.concatenate([group.through[:count] / max(count, 1) for group, count in pairs])
    order = np.argsort(factors, kind="stable")
    fitting = int(min(caps.n, len(order)))
    if caps.budget < math.inf:
        costs = np.concatenate([_costs(group, count, record) for group, count in pairs])
        spent = np.cumsum(costs[order], dtype=np.longdouble).astype(np.float64)
        fitting = min(fitting, int(np.searchsorted(spent, caps.budget, side="right")))
    if fitting == len(order):
        return wanted
    owners = np.repeat(np.arange(len(groups)), wanted)[order[:fitting]]
    counts = np.bincount(owners, minlength=len(groups))
    return [int((group.through <= n).sum()) for group, n in zip(groups, counts, strict=True)]


def _costs(group: _Group, count: int, record: Record | None) -> Floats:
    if group.costs is not None:
        return group.costs[:count]
    cost = cost_per_treated(record, group.segment) if count else 0.0
    if cost is None:
        raise UpliftError(
            "budget= needs the cost that treating one person incurs, which this rule does not "
            "know, as after an edit. Choose the rule again, or pass n=."
        )
    return np.full(count, cost)


def _with_everybody_ranked(form: Targeting) -> Targeting:
    """A segment of everybody needs a score to shrink along: its own model's, or the first."""
    ranked = [each for each in form.selections if each.ranks]

    def as_share(selection: Selection) -> Selection:
        like = next((each for each in ranked if each.model == selection.model), ranked[0])
        return replace(like, kind="share", number=1.0, key=selection.key)

    selections = [as_share(each) if each.kind == "everybody" else each for each in form.selections]
    return replace(form, selections=selections)


def _with_new_price(
    columns: _Columns, form: Allocation, record: Record | None, caps: Caps
) -> tuple[Allocation, Record]:
    language, places = columns.language(form), range(len(form.labels))
    scores = {f"score{n}": language.number(arm.score) for n, arm in enumerate(form.arms)}
    arm_costs = {
        f"cost{n}": pl.lit(arm.cost) if arm.has_fixed_cost else language.number(arm.cost)
        for n, arm in enumerate(form.arms)
    }
    table = _collected(language, arm=answer(form, language, places), **scores, **arm_costs)
    table = table.drop_nulls("arm")
    if table.is_empty():
        raise UpliftError(_NO_ANSWERS)

    def bought(price: float) -> tuple[int, float]:
        """The number treated, and their cost. Both fall as the price rises."""
        arm = answer(replace(form, price=price), language, places)
        given = _collected(language, arm=arm)["arm"].drop_nulls().to_numpy()
        costs = (table[name].to_numpy()[given == n] for n, name in enumerate(arm_costs, 1))
        spent = sum(each.sum(dtype=np.longdouble) for each in costs)
        return int(np.count_nonzero(given)), float(spent)

    def fits(price: float) -> bool:
        treated, spent = bought(price)
        return treated <= caps.n and spent <= caps.budget

    price = form.price
    if record and (total := record.segments[0].get("total_cost")) is not None and record.people:
        target = total / record.people * len(table)
        below, above = _turning_point(lambda price: bought(price)[1] <= target)
        if bought(below)[1] - target < target - bought(above)[1]:
            price = _shortened(below, ROUND_FLOOR, bought)
        else:
            price = _shortened(above, ROUND_CEILING, bought)
    if is_capped := not fits(price):
        if not fits(_HIGHEST_PRICE):
            raise UpliftError(
                f"No price keeps this rule within n={caps.n:,.0f}, since "
                f"{bought(_HIGHEST_PRICE)[0]:,} people get an arm that costs nothing. Pass "
                "budget=, or choose the rule with a cost for that arm."
            )
        price = _shortened(_turning_point(fits)[1], ROUND_CEILING, bought)
    ranges = [(table[name].to_numpy().min(), table[name].to_numpy().max()) for name in scores]
    new_form, reach = replace(form, price=price), Reach(0, len(table), *bought(price), ranges)
    return new_form, record_for(new_form, record, [reach], caps.budget, is_capped=is_capped)


def _turning_point(holds: Callable[[float], bool]) -> tuple[float, float]:
    """Two prices that agree to nine digits, of which `holds` is true only for the higher.

    Both are 0 if it holds there. Positive floats rise with their bits, so those are bisected.
    """
    if holds(0.0):
        return 0.0, 0.0
    bits = np.array([0.0, _HIGHEST_PRICE]).view(np.int64)
    while (width := bits[1] - bits[0]) > 2**20:
        middle = bits[0] + width // 2
        bits[int(holds(float(middle.view(np.float64))))] = middle
    below, above = bits.view(np.float64).tolist()
    return below, above


def _shortened(price: float, rounding: str, bought: Callable[[float], object]) -> float:
    """The price with the fewest digits that buys the same."""
    same = bought(price)
    shorter = (float(Context(digits, rounding).create_decimal(price)) for digits in range(1, 13))
    return next((each for each in shorter if bought(each) == same), price)


def check_scale(read: Reader, rows: int, form: Form, record: Record | None) -> None:
    """Refuse a frame in which most scores lie beyond all those seen, at the end that is treated."""
    if rows < _FEWEST_CHECKED or record is None or not record.score_range or not form.scores:
        return
    end = 0 if form.lower_is_better else 1
    edges = [math.nan if ends is None else signed(form, ends[end]) for ends in record.score_range]
    if isinstance(form, Targeting):
        kinds = (each.kind for each in form.selections)
        edges = [e if k == "threshold" else math.nan for e, k in zip(edges, kinds, strict=True)]
    if np.isnan(edges).all():
        return
    language = _Columns.of(read, study_of_rule(form)).language(form)
    if isinstance(form, Targeting):
        edge = language.look_up(edges, math.nan) if form.by else pl.lit(edges[0])
        names = dict.fromkeys(each.score for each in form.selections if each.kind == "threshold")
        compared = [(" or ".join(map(shown, names)), language.own_score, edge)]
    else:
        compared = [
            (shown(arm.score), signed(form, language.number(arm.score)), pl.lit(edge))
            for arm, edge in zip(form.arms, edges, strict=True)
        ]
    for name, score, edge in compared:
        is_checked = score.is_not_nan() & edge.is_not_nan()
        counts = {"checked": is_checked, "beyond": is_checked & (score > edge)}
        found = language.rows.aggregate([], counts=counts).collect().row(0, named=True)
        if 2 * found["beyond"] > found["checked"]:
            raise UpliftError(
                f"{found['beyond']:,} of {found['checked']:,} scores in column {name} are "
                f"{'below' if form.lower_is_better else 'above'} every score that the rule was "
                "set on, so they seem to be on another scale, and it would treat far more people "
                "than intended. If the model was retrained or rescaled, use "
                "rule.for_audience(df).apply(df)."
            )


def check_letter_case(read: Reader, form: Form) -> None:
    """Warn of rows that get no answer because a key is the rule's, but in another letter case."""
    if not isinstance(form, Targeting):
        return
    study = study_of_rule(form)
    for place, name in enumerate(form.by):
        keys = [key for each in form.selections if isinstance(key := each.key[place], str)]
        if not keys:
            continue
        own = tuple(each for each in study.inputs if each.source == name)[:1]
        column = read(replace(study, inputs=own))[own[0].key]
        if column.dtype not in (pl.String, pl.Categorical, pl.Enum):
            continue
        found, rows = column.cast(pl.String).value_counts(name="rows").sort(column.name)
        known, given = (
            each.str.strip_chars().str.normalize("NFC") for each in (pl.Series(keys), found)
        )
        is_twin = given.str.to_lowercase().is_in(known.str.to_lowercase().to_list())
        is_twin &= ~given.is_in(known.to_list())
        if is_twin.any():
            message = (
                f"The rule has no answer for {counted(sum(rows.filter(is_twin)), 'row')} in "
                f"which column {shown(name)} differs from its keys only in letter case: "
                f"{listed([shown(key) for key in found.filter(is_twin)])}. If they are the same "
                "segments, spell them as in the trial."
            )
            warn([message])
