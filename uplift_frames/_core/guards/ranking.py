"""The guards that look along every ranking: for a gap, and above it for drift."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from uplift_frames._core.arrays import Floats
from uplift_frames._core.data import TrialData
from uplift_frames._core.findings import Findings
from uplift_frames._core.flaws import Flaws
from uplift_frames._core.guards.drift import find_drift
from uplift_frames._core.guards.gaps import Outline, Runs, find_gaps
from uplift_frames._core.tally import Tally

GAP_REMEDY = (
    "analyse the rows where both arms occur, or pass cluster= if whole groups were assigned"
)


def find_flaws(
    data: TrialData,
    tally: Tally,
    finer: Callable[[], Tally],
    findings: Findings,
    tests: Floats | int,
    nulls: bool = True,
) -> Flaws:
    """`finer` ranks again with less pooling. Without `nulls`, the caller leaves its numbers in."""
    found = Flaws(np.zeros(tally.segments, dtype=bool))
    if tally.design.effects:
        return found
    outline = Outline.of(tally)
    is_pooled = tally.scores.highest_keys is not None
    if is_pooled and (len(outline.suspects.first) or outline.may_hide_gaps):
        outline = Outline.of(tally := finer())
    if len(outline.suspects.first):
        gaps, start, end = find_gaps(data, outline)
        found = Flaws(found.biased, gaps.segment, start, end, _depth_above(tally, gaps))
        _warn_of_gaps(findings, tally, gaps, nulls)
        outline = Outline(tally, np.union1d(outline.edges, gaps.first))
    if tally.design.propensity:
        return found
    drifts, p_values = find_drift(data, tally, outline.pooled, found.sound_depth, tests)
    findings.caution(
        "The treated share drifts along the ranking: {}. That biases whatever pools people along "
        "it. Pass propensity= with each row's chance of treatment.",
        drifts,
        lambda s: f"p {_p(p_values[s])} for {tally.name!r}",
    )
    return replace(found, biased=drifts)


def _p(value: float) -> str:
    return f"= {value:.1g}" if value > 1e-99 else "< 1e-99"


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
    )
