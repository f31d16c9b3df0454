"""How large the next trial must be."""

import math
import sys
from collections.abc import Sequence
from typing import Literal, Unpack

from uplift_frames._api.method import method
from uplift_frames._core.tables.plan import Plan
from uplift_frames._errors import UpliftError
from uplift_frames._request import arguments as valid
from uplift_frames._request.keywords import Name, StudyArguments
from uplift_frames._request.question import Question
from uplift_frames._request.study import Study, make_study


@method
def plan(
    metric: Literal["qini", "auuc", "at_k", "advantage"] = "qini",
    *,
    k: float | Sequence[float] | None = None,
    reference: Name | None = None,
    n: float | Sequence[float] | None = None,
    effect: float | Sequence[float] | None = None,
    power: float = 0.8,
    treated_share: float | Sequence[float] | None = None,
    **study: Unpack[StudyArguments],
) -> Question:
    """The size of the next trial, or the effect that it can detect, with this frame as its pilot.

    The test is two-sided, at `level`. With `cluster`, `n` counts rows, in clusters like the
    pilot's. `weight`, `propensity` and `fold` are refused.

    Args:
        metric: "qini", "auuc", "at_k" or "advantage".
        k: For "at_k" and "advantage", a share or a list of them.
        reference: One of the `score` columns. The plan is then for the paired difference of each
            other model from it.
        n: Rows in the next trial, or a list, to learn the smallest `effect` that it detects.
        effect: The metric's true size, per person, or a list, to learn the `n` that detects it.
        power: The chance of detecting that effect.
        treated_share: The share to be treated, or a list. By default, the pilot's.

    Returns:
        `model, reference, treated_share, n, effect, power, std_error, metric, share`. `std_error`
        is what the planned trial would report, and `share` is `k`.

    Examples:
        >>> pilot = uplift_frames.datasets.make_campaign()
        >>> sizes = pilot.uplift.plan("qini", effect=0.005, treated_share=[0.5, 0.9])["n"]
        >>> round(sizes[1] / sizes[0])
        3
    """
    checked = make_study(study)
    valid.choice("metric", metric, "qini", "auuc", "at_k", "advantage")
    alike = "it sizes a trial in which all count alike and have the same chance of treatment"
    checked.refuse("plan", alike, "weight", "propensity")
    checked.refuse("plan", "the next trial tests a model that is already fitted", "fold")
    if treated_share is not None:
        checked.require_arms("treated_share=")
    if checked.level is None:
        raise UpliftError("plan needs the level of the test; pass level=0.95, not None.")
    if (metric in ("at_k", "advantage")) == (k is None):
        raise UpliftError("k= goes with metric='at_k' or 'advantage': pass both, or neither.")
    shares = [math.nan] if k is None else valid.shares(k)
    if metric == "advantage" and 1 in shares:
        raise UpliftError("The advantage at k=1 is always 0; lower k, or plan for 'at_k'.")
    if (n is None) == (effect is None):
        raise UpliftError(
            "Give one of n=, to learn the effect that it detects, and effect=, to learn n."
        )
    sizes = [valid.count("n", each, sys.maxsize) for each in _each("n", n)]
    effects = [valid.number("effect", each) for each in _each("effect", effect)]
    effects = [valid.within_range("effect", each) for each in effects]
    if 0 in effects:
        raise UpliftError("No trial detects effect=0; give the smallest effect that matters.")
    power = _between("power", power, 1 - checked.level)
    treated = [_between("treated_share", p, 0) for p in _each("treated_share", treated_share)]
    place = _place_of(reference, checked)
    return Question(checked, Plan(metric, shares, place, sizes, effects, power, treated))


def _each(name: str, value: object) -> list[object]:
    return [] if value is None else valid.several(name, value)


def _between(name: str, value: object, low: float) -> float:
    share = valid.number(name, value)
    if not low < share < 1:
        hint = f" For {share:g}% pass {name}={share / 100:g}." if 1 < share < 100 else ""
        raise UpliftError(f"{name} must lie between {low:g} and 1, not {share:g}.{hint}")
    return valid.within_range(name, share)


def _place_of(reference: Name | None, study: Study) -> int | None:
    if reference is None:
        return None
    place = study.model_number("reference", reference)
    if len(study.models) < 2:
        raise UpliftError("reference= needs another model beside it; pass score= a list.")
    return place
