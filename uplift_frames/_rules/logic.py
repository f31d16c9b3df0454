"""What a rule answers for a row. This one description serves `apply`, `policy` and `sql`.

It is written in a `Language`, whose expressions have arithmetic, comparisons, `&` and `|`.
"""

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

from uplift_frames._rules.forms import Allocation, Arm, Form, Selection, Targeting, is_amount
from uplift_frames._rules.thresholds import float32_twin, reaches

_LARGEST = sys.float_info.max

PerSegment: TypeAlias = Callable[[Callable[[Selection], float | None]], Any]
"""Gives each row a number of its own segment's selection. None if no segment has that number."""
Formula: TypeAlias = Callable[[Selection, PerSegment], Any]
"""The answer in all the segments that have this selection's kind and rank by the same thing."""


class Language(Protocol):
    def constant(self, value: object) -> Any: ...

    def number(self, column: Hashable) -> Any:
        """The column as Float64."""

    def is_known(self, column: Hashable) -> Any:
        """Not true where the column is null or NaN. Most databases sort NaN above every number."""

    def first(self, cases: Sequence[tuple[Any, Any]], otherwise: Any = None) -> Any:
        """The value of the first condition that holds, or else `otherwise`, or else null."""

    def in_segments(self, formula: Formula) -> Any:
        """The formula's answer in each row's own segment. Null for a key that the rule lacks."""

    def in_top_share(self, priority: Any, cut: Any) -> Any:
        """`is_under_cut` for each row, among those of its group whose priority is not null."""


def is_under_cut(twice_above: Any, everyone: Any, cut: Any) -> Any:
    """Whether a score's mid-rank is under the cut.

    `twice_above` is 2 higher + equal, where `equal` counts the row itself, so a tie stays whole.
    """
    return twice_above / (2 * everyone) < cut


def signed(form: Form, score: Any) -> Any:
    """Turns the user's scale into one on which higher is better, and back again."""
    return -score if form.lower_is_better else score


def return_on_cost(score: Any, value: Any, cost: Any, when: Callable[[Any, Any, Any], Any]) -> Any:
    """`score * value / cost`, or `score * value` where the cost is 0.

    `score` is a Float64 expression of any backend or of SQL, or an array; `value` and `cost` are
    that or numbers; and `when(condition, then, otherwise)` is the matching conditional.
    """
    if is_amount(cost):  # polars divides by a number in this way, so all the others must
        return score * value * (1 / cost) if cost else score * value
    return score * value / when(cost == 0.0, 1.0, cost)


def answer(form: Form, language: Language, labels: Sequence[object] | None = None) -> Any:
    """Yes or no, or an arm's label; null where the rule has none. `labels` replace the rule's."""
    if isinstance(form, Targeting):
        return language.in_segments(partial(_is_selected, form, language))
    return _best_arm(form, language, [*map(language.constant, labels or form.labels)])


def priority(form: Targeting, language: Language, selection: Selection) -> Any:
    """What a selection ranks by, with the first to be treated highest. Null where it is unknown."""
    return language.first([_known_and_priority(form, language, selection)])


def _known_and_priority(
    form: Targeting, language: Language, selection: Selection
) -> tuple[Any, Any]:
    score = signed(form, language.number(selection.score))
    if (prices := selection.by_profit) is None:
        return language.is_known(selection.score), score

    def when(condition: Any, then: float, otherwise: Any) -> Any:
        return language.first([(condition, language.constant(then))], otherwise)

    value, cost = _amount(language, prices.value), _amount(language, prices.cost)
    known = [_is_finite(language, column) for column in selection.columns]
    known += [] if is_amount(cost) else [cost >= 0.0]
    return _all(known), return_on_cost(score, value, cost, when)


def _is_selected(
    form: Targeting, language: Language, selection: Selection, per_segment: PerSegment
) -> Any:
    if not selection.ranks:
        return language.constant(selection.kind == "everybody")
    known, ranked = _known_and_priority(form, language, selection)
    if selection.kind == "share":
        cut = per_segment(lambda each: each.number)
        selected = language.in_top_share(priority(form, language, selection), cut)
    else:
        threshold = per_segment(lambda each: signed(form, each.number))
        twin = per_segment(lambda each: float32_twin(signed(form, each.number)))
        selected = reaches(ranked, threshold, twin)
    return language.first([(known, selected)])


def _amount(language: Language, amount: Any) -> Any:
    return amount if is_amount(amount) else language.number(amount)


def _is_finite(language: Language, column: Hashable) -> Any:
    number = language.number(column)
    return language.is_known(column) & (number >= -_LARGEST) & (number <= _LARGEST)


def _best_arm(form: Allocation, language: Language, labels: Sequence[Any]) -> Any:
    """The arm with the largest positive margin. A tie goes to the cheaper, then to the first."""
    if math.isinf(form.price):
        return labels[[None, *(arm.label for arm in form.arms)].index(form.everybody)]
    control, *labels = labels

    def cost(arm: Arm) -> Any:
        return _amount(language, arm.cost)

    def margin(arm: Arm) -> Any:
        value = signed(form, language.number(arm.score)) - form.price * cost(arm)
        if arm.has_fixed_cost or form.price:
            return value
        # Zero times an infinite cost is NaN, where any other price rules the arm out.
        return language.first([(cost(arm) <= _LARGEST, value)], language.constant(-1.0))

    def beats(arm: Arm, later: Arm) -> Any:
        ahead, is_cheaper = margin(arm) > margin(later), cost(arm) <= cost(later)
        if isinstance(is_cheaper, bool):
            return margin(arm) >= margin(later) if is_cheaper else ahead
        return ahead | ((margin(arm) == margin(later)) & is_cheaper)

    # An arm is reached only if none before it won, so it need only beat those after it.
    wins = [
        _all([margin(arm) > 0.0, *(beats(arm, later) for later in form.arms[place:])])
        for place, arm in enumerate(form.arms, 1)
    ]
    best = language.first(list(zip(wins, labels, strict=True)), control)
    known = [_is_finite(language, arm.score) for arm in form.arms]
    for arm in form.arms:
        if not arm.has_fixed_cost:
            is_valid = cost(arm) >= 0.0 if form.allows_zero_cost else cost(arm) > 0.0
            known.append(language.is_known(arm.cost) & is_valid)
    return language.first([(_all(known), best)])


def _all(conditions: Sequence[Any]) -> Any:
    """As a balanced tree, since Spark Connect refuses an expression that is nested deeply."""
    half = len(conditions) // 2
    return _all(conditions[:half]) & _all(conditions[half:]) if half else conditions[0]
