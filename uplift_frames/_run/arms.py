"""`arms`: one more axis of the executor, like several outcomes.

A call with `arms` is the same call with `treated=` each arm in turn. So a method builds one
question for each, knowing nothing of the others, and the frame is read once for them all.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, TypeVar

from uplift_frames._errors import UpliftError, shown
from uplift_frames._run.metric import ArmQuestion, Question
from uplift_frames._study import arguments as valid
from uplift_frames._study.arms import by_arm, label_key, maps_arms
from uplift_frames._study.columns import InputColumn
from uplift_frames._study.study import Among, EachArmError

_Built = TypeVar("_Built")
_MAY_MAP_ARMS = ("score", "cost", "threshold")


def for_each_arm(
    build: Callable[..., _Built], keywords: Mapping[str, Any]
) -> dict[str | None, _Built]:
    """What `build` makes of each arm's own arguments, by the arm's label as text.

    The one key is None without `arms`, and for a method that takes all the arms together.
    """
    try:
        return {None: build(**keywords)}
    except EachArmError:
        arms = Among(valid.several("arms", keywords["arms"]))
    if len({label_key(arm) for arm in arms}) < len(arms):
        raise UpliftError(f"arms= names one arm twice: {shown(list(arms))}.")
    if keywords.get("propensity") is not None:
        by_arm("propensity", keywords["propensity"], "{'none': 'p0', 'e-mail': 'p1'}")
    mapped = {name: maps_arms(name, keywords.get(name), arms) for name in _MAY_MAP_ARMS}

    def own(arm: object) -> dict[str, Any]:
        chosen = {name: each[label_key(arm)] for name, each in mapped.items() if each}
        return {**keywords, **chosen, "treated": [arm], "arms": arms}

    return {str(arm): build(**own(arm)) for arm in arms}


def joined(questions: Mapping[str | None, Question]) -> Question:
    """One question for an adapter, which reads the columns of all the arms."""
    first = next(iter(questions.values()))
    if None in questions:
        return first
    shared = {column.key: column for column in first.study.inputs}
    inputs, arms = list(shared.values()), []
    for number, (label, question) in enumerate(questions.items()):
        own = [c for c in question.study.inputs if not _is_same(c, shared.get(c.key))]
        sources = {column.key: f"arm{number}_{column.key}" for column in own}
        inputs += [replace(column, stored_as=sources[column.key]) for column in own]
        arms.append(ArmQuestion(str(label), question, sources))
    return replace(first, study=replace(first.study, inputs=tuple(inputs)), arms=tuple(arms))


def _is_same(column: InputColumn, other: InputColumn | None) -> bool:
    if other is None or column != other:
        return False
    return column.constant is not None or column.source is other.source
