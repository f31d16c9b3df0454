"""Each model's tally with its diagnostics, which may depend on what the other models show.

A treatment rate that varies along any score is evidence about the assignment, so it biases every
model's results. Sound data must not pay for that, and so each model is checked only as it is
ranked. If one of several fails, the executor calls `diagnosed_together` and starts again.
"""

from dataclasses import replace
from functools import partial
from typing import cast

import numpy as np

from uplift_frames._backends.base import Expr, per_segment
from uplift_frames._checks.groups import check_groups
from uplift_frames._checks.messages import warn_of
from uplift_frames._checks.ranking import inspect_ranking, lacks_overlap, score_factor
from uplift_frames._checks.trial import check_trial
from uplift_frames._core.arrays import Flags, Floats
from uplift_frames._core.diagnostics import Diagnostics, Finding, findings_in
from uplift_frames._core.tally import Tally
from uplift_frames._ranking.rank import require_both_arms, tally_of_model
from uplift_frames._trial.trial import Row, Trial

_MOST_TIES_KEPT = 4_000_000


class ModelFailedError(Exception):
    """One of several models failed a check, which bears on the results of the others."""


def ranked(trial: Trial, model: int) -> Tally:
    """One model's tally, with the diagnostics of the checks along it."""
    kept = {} if trial.kept_tallies is None else trial.kept_tallies
    if model not in kept:
        if sum(map(len, kept.values())) > _MOST_TIES_KEPT:
            kept.popitem()
        tally = tally_of_model(trial, trial.models[model], trial.needs)
        require_both_arms(trial, tally)
        kept[model] = tally.with_diagnostics(diagnostics_along(trial, tally.name, tally))
    return kept[model]


def diagnostics_along(trial: Trial, name: str, tally: Tally | None = None) -> Diagnostics:
    """A model's diagnostics, also for a metric that has no `tally` of its ranking."""
    if name in trial.diagnosed:
        return trial.diagnosed[name]
    found = _inspected(trial, name, tally)
    if found.findings and not trial.needs.diagnostic:
        if len(trial.models) > 1:
            raise ModelFailedError
        warn_of(trial, [*trial.findings, *found.findings])
    found = found if trial.checks.nulls else trial.diagnostics
    return trial.diagnosed.setdefault(name, found.plus(trial.findings) if trial.findings else found)


def diagnosed_together(trial: Trial) -> dict[str, Diagnostics]:
    """Every model's diagnostics, with the trial's own findings, and warn of them all.

    A deployment's log has a one-arm range along the score that was deployed, and its arms differ
    along any other score and in any covariate. So where a model has a one-arm range and is
    otherwise sound, it stands alone: the other models are null, and the balance checks are repeated
    without the range's rows.
    """
    own = {name: _inspected(trial, name) for name in trial.models}
    deployed = {name: ~each.whole & ~each.biased for name, each in own.items()}
    is_log: Flags = np.any([*deployed.values()], axis=0)
    everything = (*trial.findings, *(f for each in own.values() for f in each.findings))
    shared = [f for f in everything if f.kind != "no_overlap" and not is_log[f.segment]]
    shared += [f for f in trial.findings if f.kind == "strata" and is_log[f.segment]]
    result = {}
    for name, found in own.items():
        kept = [each for each in found.findings if each.kind == "no_overlap"]
        kept += findings_in("pools_no_overlap", is_log & ~deployed[name], lambda _: "")
        if trial.findings and deployed[name].any():
            outside = trial.only(partial(_has_overlap, trial, name, found))
            again = check_trial(outside) + (check_groups(outside) if trial.design.grouped else ())
            kept += [each for each in again if deployed[name][each.segment]]
        result[name] = replace(found, findings=(*shared, *kept))
    warn_of(trial, list(dict.fromkeys(f for each in result.values() for f in each.findings)))
    return result


def along_given_scores(trial: Trial) -> tuple[Finding, ...]:
    """For a metric that pools everyone: what the scores that the call was given show."""
    scored = replace(trial, study=replace(trial.study, ranks=True, separate_arms=False))
    found = [each for name in scored.models for each in inspect_ranking(scored, name).findings]
    lacking = {each.segment for each in found if each.kind == "no_overlap"}
    # A one-arm range makes the treatment rate vary along every other score, so that is not told.
    found = [each for each in found if each.kind == "no_overlap" or each.segment not in lacking]
    return (*found, *(Finding("pools_no_overlap", segment, "") for segment in sorted(lacking)))


def _inspected(trial: Trial, name: str, tally: Tally | None = None) -> Diagnostics:
    """What the checks find along one model's ranking, or along one arm's score."""
    if trial.study.separate_arms:
        trial = against_control(trial, trial.models.index(name) + 1)
    found = inspect_ranking(trial, name, tally)
    return _with_wider_range(trial, name, found) if trial.design.grouped else found


def _with_wider_range(trial: Trial, name: str, found: Diagnostics) -> Diagnostics:
    """With `within` or `fold`, each group of a log loses an arm at a depth of its own.

    The treatment rate then tapers off above the one-arm range. If it is constant down to the first
    of those depths, the range begins there, and nothing above it is biased.
    """
    tapers = found.biased & (
        np.bincount(found.one_arm_ranges.segment, minlength=trial.segments) == 1
    )
    if not tapers.any():
        return found
    rows, rank, ranges = trial.rows, score_factor(trial, name), found.one_arm_ranges
    arms = rows.aggregate(["segment", "group", "t"], lows={"last": rows.col(rank)})
    edges = arms.aggregate(["segment"], highs={"edge": arms.col("last")}).collect()
    edge = per_segment(edges, trial.segments)["edge"]

    def is_above(row: Row) -> Expr:
        return row[rank] >= row.per_segment(np.where(tapers, edge, 0.0))

    above = trial.only(is_above)
    again = inspect_ranking(above, name)
    depth = above.totals(lambda row: {"weight": row["w"]})["weight"]
    tapers &= (
        again.whole & ~again.biased & (depth < ranges.spread(ranges.start, trial.segments, 0.0))
    )
    moved, highest = tapers[ranges.segment], np.nextafter(edge, 0)[ranges.segment]
    start = np.where(moved, depth[ranges.segment], ranges.start)
    return replace(
        found,
        findings=tuple(
            f for f in found.findings if f.kind == "no_overlap" or not tapers[f.segment]
        ),
        one_arm_ranges=ranges._replace(
            start=start, highest=np.where(moved, highest, ranges.highest)
        ),
        sound_depth=np.where(tapers, depth, cast(Floats, found.sound_depth)),
    )


def _has_overlap(trial: Trial, name: str, found: Diagnostics, row: Row) -> Expr:
    return ~lacks_overlap(row, score_factor(trial, name), found)


def against_control(trial: Trial, arm: int) -> Trial:
    """The trial of one treated arm and the control."""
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
