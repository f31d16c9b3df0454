"""Which arguments a method takes, of those that were bound with `df.uplift(...)`.

It ignores a bound argument that cannot affect its answer. One that could is passed on, so that
a method which cannot allow for it refuses it, as it does when it is passed directly.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache
from typing import Any

from uplift_frames._errors import UpliftError
from uplift_frames._plots.kinds import KINDS
from uplift_frames._rule import Rule
from uplift_frames._run.method import column_names, own_parameters
from uplift_frames._study.study import shapes_rows

MONEY = {"value": None, "cost": 0, "incurred": None, "budget": None, "population": None}
"""The options that can be bound beside the study arguments, with their defaults."""
_RANKING = {"within", "fold"}


def arguments_for(
    function: Callable[..., Any],
    frame: Any,
    bound: Mapping[str, Any],
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
) -> dict[str, Any]:
    """The keywords of a call: its own, and the bound ones that it uses."""
    name, options = function.__name__, options_of(function)
    call = {n: p.default for n, p in options.items()} | dict(zip(options, arguments, strict=False))
    call = {**call, **bound, **keywords}
    if name == "plot" and isinstance(call["kind"], str) and call["kind"] in KINDS:
        name, options = call["kind"], KINDS[call["kind"]].options
        call = {n: p.default for n, p in options.items()} | call
    if name == "allocate" and call.get("incurred") is not None and call["value"] is not None:
        raise UpliftError(
            "allocate ranks by costs that are known beforehand, so its profit would leave out the "
            "bound incurred=. Put each arm's expected cost in cost=, and bind incurred=None."
        )
    ignored = _ignored(name, options, call) | (MONEY.keys() - options.keys())
    used = {n: v for n, v in bound.items() if n not in ignored}
    if "score" in used and _ranks_nobody(name, call) and "threshold" not in keywords:
        used = _with_scores_at_hand(used, column_names(frame))
    return used | dict(keywords)


def _ranks_nobody(method: str, call: Mapping[str, Any]) -> bool:
    is_effect = method == "effect" or (method in ("across", "plan") and call["metric"] == "effect")
    return is_effect or method in ("policy", "monitor") or call.get("rule") is not None


def _with_scores_at_hand(bound: Mapping[str, Any], columns: Collection[Any]) -> dict[str, Any]:
    """Only the checks read the scores here, and a campaign's log need not have kept them all."""
    score, rest = bound["score"], {n: v for n, v in bound.items() if n != "score"}
    given = list(score.values()) if isinstance(score, Mapping) else score
    given = given if isinstance(given, list | tuple) else [given]
    kept = [each for each in given if not isinstance(each, str) or each in columns]
    if len(kept) == len(given):
        return dict(bound)
    return rest | {"score": kept} if kept else rest


@cache
def options_of(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    return own_parameters(function)


def _ignored(method: str, options: Collection[str], call: Mapping[str, Any]) -> set[str]:
    ignored: set[str] = set()
    if _ranks_nobody(method, call):
        ignored |= _RANKING | {"budget"}
    if "budget" in options and method != "allocate":
        ignored.add("biased")  # advice is never given from biased estimates
    if method == "profile":
        ignored |= {"adjust", "level", *(() if shapes_rows(call.get("outcome")) else ["outcome"])}
    knows_its_value = method == "report" and isinstance(call["rule"], Rule)
    if method != "allocate" and call.get("value") is None and not knows_its_value:
        ignored |= {"cost", "incurred", "budget", *(["population"] if method == "report" else [])}
    return ignored
