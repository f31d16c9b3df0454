"""Rank a model, and check for gaps (no overlap) and a treatment rate that varies with the score."""

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from uplift_frames._checks.overlap import Outline, Runs, find_gaps, is_plainly_mixed
from uplift_frames._checks.sample_ratio import PROPENSITY_LEVEL, warn_of_mismatch
from uplift_frames._checks.treatment_rate import LEVEL, RatesAlong, cautious_p_value
from uplift_frames._core.arrays import Floats
from uplift_frames._core.tally import Diagnostics, Tally
from uplift_frames._errors import Warnings
from uplift_frames._ranking.rank import (
    refuse_light_weights,
    require_both_arms,
    tally_of_model,
    with_cells,
    with_room_for,
)
from uplift_frames._trial.trial import Needs, Trial

GAP_REMEDY = (
    "analyse the rows where both arms occur, or pass cluster= if whole groups were assigned"
)
_NEAR_MISS, _NEAR_MISS_IN_Z = 10, 0.5
"""How near to failing a coarse test must come, as a factor in p or a distance in z, for the tests
to be made on the finest tally. So all paths give one verdict, and sound data costs little."""


GLANCE = Needs(False, span=lambda rows: (0 * rows, 0 * rows))
"""For a tally that only the checks read, which needs no exact order anywhere."""
_FINEST = 65_536
"""The cells in which a suspected lack of overlap is looked for."""
_MOST_TIES_KEPT = 4_000_000


def ranked(trial: Trial, model: int) -> Tally:
    """One model's tally, with the diagnostics of the checks along it."""
    kept = {} if trial.kept_tallies is None else trial.kept_tallies
    if model not in kept:
        if sum(map(len, kept.values())) > _MOST_TIES_KEPT:
            kept.popitem()
        tally = tally_of_model(trial, trial.models[model], trial.needs)
        require_both_arms(trial, tally)
        kept[model] = tally.with_diagnostics(_diagnose(trial, tally))
    return kept[model]


def diagnostics_along(trial: Trial, name: str) -> Diagnostics:
    """A model's diagnostics alone, for a metric that reads no ranking of its own."""
    if name in trial.diagnosed:
        return trial.diagnosed[name]
    if trial.study.separate_arms:
        pair = _against_control(trial, trial.models.index(name) + 1)
        return trial.diagnosed.setdefault(name, diagnostics_along(pair, name))
    # Only the checks read this tally, so it can be as coarse as the backend needs.
    coarse = with_room_for(trial, max(trial.segments, int(trial.tests.max())))
    tally = tally_of_model(coarse, name, GLANCE)
    refuse_light_weights(trial, tally)
    return _diagnose(trial, tally)


def _against_control(trial: Trial, arm: int) -> Trial:
    rows = trial.rows
    if trial.design.propensity:
        own = rows.col(f"chance{arm}")
        rows = rows.with_columns({"chance": own / (own + rows.col("chance0"))})
    return replace(
        trial,
        study=replace(trial.study, separate_arms=False),
        rows=rows.filter(~rows.col("t") | (rows.col("arm") == arm)).materialize(trial.columns),
        arms=[trial.arms[0], trial.arms[arm]],
    )


def _diagnose(trial: Trial, tally: Tally) -> Diagnostics:
    def finer() -> Tally:
        finest = with_cells(trial, _FINEST)
        is_finest = finest is trial and finest.study.resolution is not None
        return tally if is_finest else tally_of_model(finest, tally.name, Needs(False))

    found = trial.diagnostics or Diagnostics(np.zeros(trial.segments, dtype=bool))
    if trial.checks.enabled:
        score = f"{'rank' if trial.design.grouped else 'score'}{trial.models.index(tally.name)}"
        warnings = Warnings(None) if trial.needs.diagnostic else trial.warnings
        seen = check_ranking(
            trial, Inspection(tally, finer, score, warnings, trial.checks.nulls), found
        )
        found = seen if trial.checks.nulls else found
    trial.diagnosed[tally.name] = found
    return found


class Inspection(NamedTuple):
    """What the checks of one model's ranking need."""

    tally: Tally
    finer: Callable[[], Tally]
    """Ranks again with less pooling."""
    score: str
    """The factor that holds the rows' scores."""
    warnings: Warnings
    nulls: bool
    """Whether estimates that need the people in a gap become null."""


def check_ranking(trial: Trial, inspection: Inspection, diagnostics: Diagnostics) -> Diagnostics:
    """Add this ranking's diagnostics to the trial's own."""
    if trial.design.effects:
        return diagnostics
    if is_plainly_mixed(inspection.tally):
        return _with_treatment_rate(trial, inspection, diagnostics)
    inspection = inspection._replace(finer=cache(inspection.finer))
    tally, outline = inspection.tally, Outline.of(inspection.tally)
    if tally.scores.highest_keys is not None and (
        len(outline.suspects.first) or outline.may_hide_gaps
    ):
        outline = Outline.of(tally := inspection.finer())
    if len(outline.suspects.first):
        gaps, start, end = find_gaps(trial, outline)
        depth = _depth_above(tally, gaps)
        diagnostics = replace(
            diagnostics, segment=gaps.segment, start=start, end=end, sound_depth=depth
        )
        _warn_of_gaps(inspection.warnings, tally, gaps, inspection.nulls)
    return _with_treatment_rate(trial, inspection._replace(tally=tally), diagnostics)


def _with_treatment_rate(
    trial: Trial, inspection: Inspection, diagnostics: Diagnostics
) -> Diagnostics:
    """Above any gap, the treatment rate must be constant, or follow the propensity."""
    design, depth = trial.design, diagnostics.sound_depth
    level = (PROPENSITY_LEVEL if design.propensity else LEVEL / 2) / len(trial.models)
    limit = level / trial.tests
    along = RatesAlong(inspection.tally, depth)
    uneven, steady = along.p_value < _NEAR_MISS * limit, np.zeros(trial.segments, dtype=bool)
    if not design.propensity:
        from scipy.special import ndtr

        steady = 2 * ndtr(-along.trend() - _NEAR_MISS_IN_Z) < limit
    if not (uneven.any() or steady.any()):
        return diagnostics

    if inspection.tally.scores.highest_keys is not None:
        along = RatesAlong(inspection.finer(), depth)
    uneven = (along.p_value < limit) & along.tally.has_both_arms
    if uneven.any() and (design.clustered or (design.weighted and design.propensity)):
        uneven &= along.confirmed(trial, inspection.score, level)
    name = along.tally.name

    def mismatch(s: int) -> str:
        where, found, expected = along.worst(s)
        return f"{where} {name!r} it expects {expected:.1%} to be treated, and {found:.1%} are"

    if design.propensity:
        return warn_of_mismatch(inspection.warnings, diagnostics, uneven, mismatch)
    p_values = cautious_p_value(trial, along.tally, depth) if steady.any() else np.ones(len(steady))
    steady &= p_values < limit

    def reason(s: int) -> str:
        if steady[s]:
            return f"p {in_words(p_values[s])} for {name!r}"
        where, found, expected = along.worst(s)
        return f"it is {found:.1%} {where} {name!r}, against {expected:.1%} in all"

    hint = ", or households or stores were randomised together, which needs cluster="
    together = "" if design.clustered else hint
    inspection.warnings.caution(
        "The treated share drifts along the ranking: {}. That biases whatever pools people along "
        "it. Pass propensity= with each row's chance of treatment. If all had the same chance, the "
        f"scores may come from a model that was fitted on these rows{together}.",
        (uneven | steady) & ~np.asarray(diagnostics.explained),
        reason,
        kind="drift",
    )
    return diagnostics.with_bias(uneven | steady, reason)


def in_words(p_value: float, digits: int = 1) -> str:
    return f"= {p_value:.{digits}g}" if p_value > 1e-99 else "< 1e-99"


def _depth_above(tally: Tally, gaps: Runs) -> Floats | None:
    depth = tally.total["N"].copy()
    np.minimum.at(depth, gaps.segment, tally.before(gaps.first, gaps.segment)["N"])
    return depth if len(gaps.first) else None


def _warn_of_gaps(warnings: Warnings, tally: Tally, gaps: Runs, nulls: bool) -> None:
    total = tally.total["N"][gaps.segment]
    top, bottom = tally.before(gaps.first, gaps.segment)["N"], tally.through(gaps.stop - 1)["N"]
    highest, lowest = tally.scores.highest(gaps.first), tally.scores.lowest(gaps.stop - 1)

    def explain(i: int) -> str:
        scores = f", with scores from {lowest[i]:.6g} to {highest[i]:.6g}"
        return (
            f"there are no {'controls' if gaps.treated[i] else 'treated rows'} from "
            f"{top[i] / total[i]:.1%} to {bottom[i] / total[i]:.1%} of the way down "
            f"{tally.name!r}{'' if tally.design.grouped else scores}"
        )

    result = "is null" if nulls else "is not to be trusted"
    warnings.caution(
        f"The ranking has a gap, where one arm is missing: {{}}. Whatever needs those people "
        f"{result}; {GAP_REMEDY}.",
        np.ones(len(total), dtype=bool),
        explain,
        gaps.segment,
        kind="gap",
    )
