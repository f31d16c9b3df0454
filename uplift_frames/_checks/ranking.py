"""The checks along one ranking: for overlap, and for a treatment rate that varies with it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from uplift_frames._backends.base import Expr, any_of
from uplift_frames._checks.overlap import Outline, Runs, find_one_arm_ranges, is_plainly_mixed
from uplift_frames._checks.treatment_rate import RatesAlong, cautious_p_value, is_plainly_even
from uplift_frames._core.arrays import Floats
from uplift_frames._core.diagnostics import Diagnostics, Finding, OneArmRanges, findings_in
from uplift_frames._core.tally import Tally
from uplift_frames._ranking.rank import (
    refuse_light_weights,
    tally_of_model,
    with_cells,
    with_room_for,
)
from uplift_frames._trial.trial import Needs, Row, Trial

_NEAR_MISS, _NEAR_MISS_IN_Z = 10, 0.5
"""How near to failing a coarse test must come, as a factor in p or a distance in z, for the tests
to be made on the finest tally. So all paths give one verdict, and sound data costs little."""


GLANCE = Needs(False, span=lambda rows: (0 * rows, 0 * rows))
"""For a tally that only the checks read, which needs no exact order anywhere."""
_FINEST = 65_536
"""The cells in which a suspected lack of overlap is looked for."""


def inspect_ranking(trial: Trial, name: str, tally: Tally | None = None) -> Diagnostics:
    """What is wrong along one model's ranking. It warns of nothing.

    Without its `tally`, the model is ranked as coarsely as the backend needs.
    """
    diagnostics = Diagnostics(trial.segments, keep=trial.study.keep_biased)
    if tally is None:
        coarse = with_room_for(trial, max(trial.segments, int(trial.tests.max())))
        tally = tally_of_model(coarse, name, GLANCE)
        refuse_light_weights(trial, tally)
    if trial.design.effects or not trial.checks.enabled:
        return diagnostics
    given = tally

    @cache
    def finer() -> Tally:
        finest = with_cells(trial, _FINEST)
        is_finest = finest is trial and finest.study.resolution is not None
        return given if is_finest else tally_of_model(finest, name, Needs(False))

    if not is_plainly_mixed(tally):
        outline, is_pooled = Outline.of(tally), tally.scores.highest_keys is not None
        if is_pooled and (len(outline.suspects.first) or outline.may_lack_overlap):
            outline = Outline.of(tally := finer())
        if len(outline.suspects.first):
            runs, ranges = find_one_arm_ranges(trial, outline)
            diagnostics = replace(
                diagnostics, one_arm_ranges=ranges, sound_depth=_depth_above(tally, runs)
            )
            diagnostics = diagnostics.plus(
                _describe_ranges(tally, runs, trial.study.lower_is_better)
            )
    found = _check_treatment_rate(trial, tally, finer, diagnostics.sound_depth)
    return diagnostics.plus(found) if found else diagnostics


def score_factor(trial: Trial, name: str) -> str:
    """The factor by which that model ranks the rows."""
    column = trial.study.role("score")[trial.models.index(name)]
    return f"rank{column.place}" if trial.design.grouped else column.key


def _check_treatment_rate(
    trial: Trial, tally: Tally, finer: Callable[[], Tally], depth: Floats | None
) -> tuple[Finding, ...]:
    """Above any one-arm range, the treatment rate must be constant, or follow the propensity."""
    design, name = trial.design, tally.name
    if any(each.constant for each in trial.study.role("score")):
        return ()  # it stands in for no score, and the trial as a whole has been checked
    # With a propensity this is one of three tests of it, and otherwise there are two tests here.
    level = trial.check_level / (3 if design.propensity else 2) / len(trial.models)
    limit = level / trial.tests
    if depth is None and is_plainly_even(tally, limit, _NEAR_MISS_IN_Z):
        return ()
    along = RatesAlong(tally, depth)
    uneven, steady = along.p_value < _NEAR_MISS * limit, np.zeros(trial.segments, dtype=bool)
    if not design.propensity:
        from scipy.special import ndtr

        steady = 2 * ndtr(-along.trend() - _NEAR_MISS_IN_Z) < limit
    if not (uneven.any() or steady.any()):
        return ()
    if tally.scores.highest_keys is not None:
        along = RatesAlong(finer(), depth)
    uneven = (along.p_value < limit) & along.tally.has_both_arms
    if uneven.any() and (design.clustered or (design.weighted and design.propensity)):
        uneven &= along.confirmed(trial, score_factor(trial, name), level)
    p_values = cautious_p_value(trial, along.tally, depth) if steady.any() else np.ones(len(steady))
    steady &= p_values < limit
    is_mismatch = trial.study.has("propensity")

    def evidence(s: int) -> str:
        if not uneven[s]:
            return f"it has a trend along {name!r} (p {in_words(p_values[s])})"
        where, found, expected = along.worst(s)
        if is_mismatch:
            return f"{where} {name!r} it expects {expected:.1%} to be treated, and {found:.1%} are"
        others = "those people's strata" if design.propensity else "all"
        return f"it is {found:.1%} {where} {name!r}, against {expected:.1%} in {others}"

    return findings_in("propensity" if is_mismatch else "rate_varies", uneven | steady, evidence)


def in_words(p_value: float, digits: int = 1) -> str:
    return f"= {p_value:.{digits}g}" if p_value > 1e-99 else "< 1e-99"


def _depth_above(tally: Tally, ranges: Runs) -> Floats | None:
    depth = tally.total["N"].copy()
    np.minimum.at(depth, ranges.segment, tally.before(ranges.first, ranges.segment)["N"])
    return depth if len(ranges.first) else None


def _describe_ranges(tally: Tally, ranges: Runs, lower_is_better: bool) -> Iterator[Finding]:
    total = tally.total["N"][ranges.segment]
    top, bottom = (
        tally.before(ranges.first, ranges.segment)["N"],
        tally.through(ranges.stop - 1)["N"],
    )
    highest, lowest = tally.scores.highest(ranges.first), tally.scores.lowest(ranges.stop - 1)
    if lower_is_better:
        highest, lowest = 0.0 - lowest, 0.0 - highest
    for i, segment in enumerate(ranges.segment.tolist()):
        scores = f", with scores from {lowest[i]:.6g} to {highest[i]:.6g}"
        evidence = (
            f"there are no {'controls' if ranges.treated[i] else 'treated rows'} from "
            f"{top[i] / total[i]:.1%} to {bottom[i] / total[i]:.1%} of the way down "
            f"{tally.name!r}{'' if tally.design.grouped else scores}"
        )
        yield Finding("no_overlap", segment, evidence)


def lacks_overlap(row: Row, score: str, diagnostics: Diagnostics) -> Expr:
    """Whether the row's score lies in a one-arm range, of which there must be some."""

    def inside(ranges: OneArmRanges) -> Expr:
        lowest = row.per_segment(ranges.spread(ranges.lowest, diagnostics.segments, np.inf))
        highest = row.per_segment(ranges.spread(ranges.highest, diagnostics.segments, -np.inf))
        return (row[score] >= lowest) & (row[score] <= highest)

    return any_of(map(inside, diagnostics.one_arm_ranges.turns()))
