"""The guards that look along every ranking: for a gap, and above it for drift."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Floats
from uplift_frames._core.data import TrialData
from uplift_frames._core.findings import Findings
from uplift_frames._core.flaws import Flaws
from uplift_frames._core.guards.along import SharesAlong
from uplift_frames._core.guards.drift import LEVEL, cautious_p_value
from uplift_frames._core.guards.gaps import Outline, Runs, find_gaps, is_plainly_mixed
from uplift_frames._core.guards.propensity import PROPENSITY_LEVEL, warn_of_contradiction
from uplift_frames._core.tally import Tally

GAP_REMEDY = (
    "analyse the rows where both arms occur, or pass cluster= if whole groups were assigned"
)


_NEAR_MISS, _NEAR_MISS_IN_Z = 10, 0.5
"""How near to failing a first look must come, as a factor in p or a distance in z, for the tests
to be made on the finest tally. So all paths give one verdict, and sound data costs little."""


class Look(NamedTuple):
    """What the guards need to look along one model's ranking."""

    tally: Tally
    finer: Callable[[], Tally]
    """Ranks again with less pooling."""
    score: str
    """The factor that holds the rows' scores."""
    findings: Findings
    nulls: bool
    """What needs the people in a gap will be null. Otherwise the caller leaves its numbers in."""


def find_flaws(data: TrialData, look: Look, flaws: Flaws) -> Flaws:
    """Add to the `flaws` that the trial has whatever its ranking."""
    if data.design.effects:
        return flaws
    if is_plainly_mixed(look.tally):
        return _with_drift(data, look, flaws)
    look = look._replace(finer=cache(look.finer))
    tally, outline = look.tally, Outline.of(look.tally)
    if tally.scores.highest_keys is not None and (
        len(outline.suspects.first) or outline.may_hide_gaps
    ):
        outline = Outline.of(tally := look.finer())
    if len(outline.suspects.first):
        gaps, start, end = find_gaps(data, outline)
        depth = _depth_above(tally, gaps)
        flaws = replace(flaws, segment=gaps.segment, start=start, end=end, sound_depth=depth)
        _warn_of_gaps(look.findings, tally, gaps, look.nulls)
    return _with_drift(data, look._replace(tally=tally), flaws)


def _with_drift(data: TrialData, look: Look, flaws: Flaws) -> Flaws:
    """Above any gap, the treated share must be constant, or else follow the propensity."""
    design, depth = data.design, flaws.sound_depth
    level = (PROPENSITY_LEVEL if design.propensity else LEVEL / 2) / len(data.models)
    limit = level / data.tests
    along = SharesAlong(look.tally, depth)
    uneven, steady = along.p_value < _NEAR_MISS * limit, np.zeros(data.segments, dtype=bool)
    if not design.propensity:
        from scipy.special import ndtr

        steady = 2 * ndtr(-along.trend() - _NEAR_MISS_IN_Z) < limit
    if not (uneven.any() or steady.any()):
        return flaws

    if look.tally.scores.highest_keys is not None:
        along = SharesAlong(look.finer(), depth)
    uneven = (along.p_value < limit) & along.tally.has_both_arms
    if uneven.any() and (design.clustered or (design.weighted and design.propensity)):
        uneven &= along.confirmed(data, look.score, level)
    name = along.tally.name

    def contradiction(s: int) -> str:
        where, found, expected = along.worst(s)
        return f"{where} {name!r} it expects {expected:.1%} to be treated, and {found:.1%} are"

    if design.propensity:
        return warn_of_contradiction(look.findings, flaws, uneven, contradiction)
    p_values = cautious_p_value(data, along.tally, depth) if steady.any() else np.ones(len(steady))
    steady &= p_values < limit

    def drift(s: int) -> str:
        if steady[s]:
            return f"p {in_words(p_values[s])} for {name!r}"
        where, found, expected = along.worst(s)
        return f"it is {found:.1%} {where} {name!r}, against {expected:.1%} in all"

    together = ", or households or stores were randomised together, which needs cluster="
    together *= not design.clustered
    look.findings.caution(
        "The treated share drifts along the ranking: {}. That biases whatever pools people along "
        "it. Pass propensity= with each row's chance of treatment. If all had the same chance, the "
        f"scores may come from a model that was fitted on these rows{together}.",
        (uneven | steady) & ~np.asarray(flaws.explained),
        drift,
        kind="drift",
    )
    return flaws.with_bias(uneven | steady, drift)


def in_words(p_value: float, digits: int = 1) -> str:
    return f"= {p_value:.{digits}g}" if p_value > 1e-99 else "< 1e-99"


def _depth_above(tally: Tally, gaps: Runs) -> Floats | None:
    depth = tally.total["N"].copy()
    np.minimum.at(depth, gaps.segment, tally.before(gaps.first, gaps.segment)["N"])
    return depth if len(gaps.first) else None


def _warn_of_gaps(findings: Findings, tally: Tally, gaps: Runs, nulls: bool) -> None:
    total = tally.total["N"][gaps.segment]
    top, bottom = tally.before(gaps.first, gaps.segment)["N"], tally.through(gaps.stop - 1)["N"]
    highest, lowest = tally.scores.highest(gaps.first), tally.scores.lowest(gaps.stop - 1)

    def explain(i: int) -> str:
        scores = f", with scores from {lowest[i]:.6g} to {highest[i]:.6g}"
        return (
            f"there are no {'controls' if gaps.treated[i] else 'treated rows'} from "
            f"{top[i] / total[i]:.1%} to {bottom[i] / total[i]:.1%} of the way down "
            f"{tally.name!r}{scores * (not tally.design.grouped)}"
        )

    result = "is null" if nulls else "is not to be trusted"
    findings.caution(
        f"The ranking has a gap, where one arm is missing: {{}}. Whatever needs those people "
        f"{result}; {GAP_REMEDY}.",
        np.ones(len(total), dtype=bool),
        explain,
        gaps.segment,
        kind="gap",
    )
