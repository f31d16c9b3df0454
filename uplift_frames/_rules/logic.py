"""What a rule answers for a row. This one description serves `apply`, `policy` and `sql`.

It is written in a `Language`, whose expressions have arithmetic, comparisons, `&` and `|`.
"""

import math
import sys
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, Protocol, TypeAlias

from uplift_frames._rules.forms import Allocation, Arm, Form, Selection, Targeting
from uplift_frames._rules.thresholds import float32_twin, reaches

_LARGEST = sys.float_info.max

PerSegment: TypeAlias = Callable[[Callable[[Selection], float | None]], Any]
"""Gives each row a number of its own segment's selection. None if no segment has that number."""
Formula: TypeAlias = Callable[[Selection, PerSegment], Any]
"""The answer in all the segments that have this selection's kind and score."""


class Language(Protocol):
    def constant(self, value: object) -> Any: ...

    def number(self, column: Hashable) -> Any:
        """The column as Float64."""

    def is_known(self, column: Hashable) -> Any:
        """Not true where the column is null or NaN. Most engines sort NaN above every number."""

    def first(self, cases: Sequence[tuple[Any, Any]], otherwise: Any = None) -> Any:
        """The value of the first condition that holds, or else `otherwise`, or else null."""

    def in_segments(self, formula: Formula) -> Any:
        """The formula's answer in each row's own segment. Null for a key that the rule lacks."""

    def in_top_share(self, column: Hashable, cut: Any) -> Any:
        """`is_under_cut` for each row, among those of its group that have a score."""


def is_under_cut(twice_above: Any, everyone: Any, cut: Any) -> Any:
    """Whether a score's mid-rank is under the cut.

    `twice_above` is 2 higher + equal, where `equal` counts the row itself, so a tie stays whole.
    """
    return twice_above / (2 * everyone) < cut


def answer(form: Form, language: Language, labels: Sequence[object] | None = None) -> Any:
    """Yes or no, or an arm's label; null where the rule has none. `labels` replace the rule's."""
    if isinstance(form, Targeting):
        return language.in_segments(partial(_is_selected, language))
    return _best_arm(form, language, [*map(language.constant, labels or form.labels)])


def _is_selected(language: Language, selection: Selection, per_segment: PerSegment) -> Any:
    if not selection.ranks:
        return language.constant(selection.kind == "everybody")
    column, number = selection.score, per_segment(lambda each: each.number)
    if selection.kind == "share":
        selected = language.in_top_share(column, number)
    else:
        twin = per_segment(lambda each: float32_twin(each.number))
        selected = reaches(language.number(column), number, twin)
    return language.first([(language.is_known(column), selected)])


def _best_arm(form: Allocation, language: Language, labels: Sequence[Any]) -> Any:
    """The arm with the largest positive margin. A tie goes to the cheaper, then to the first."""
    control, *labels = labels
    if form.price == math.inf:
        return control

    def cost(arm: Arm) -> Any:
        return arm.cost if arm.has_fixed_cost else language.number(arm.cost)

    def margin(arm: Arm) -> Any:
        value = language.number(arm.score) - form.price * cost(arm)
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
    costs = [arm.cost for arm in form.arms if not arm.has_fixed_cost]
    known = [language.is_known(each) & (language.number(each) > 0.0) for each in costs]
    scores = [language.number(arm.score) for arm in form.arms]
    known += [language.is_known(arm.score) for arm in form.arms]
    known += [(score >= -_LARGEST) & (score <= _LARGEST) for score in scores]
    return language.first([(_all(known), best)])


def _all(conditions: Sequence[Any]) -> Any:
    """As a balanced tree, since Spark Connect refuses an expression that is nested deeply."""
    half = len(conditions) // 2
    return _all(conditions[:half]) & _all(conditions[half:]) if half else conditions[0]
