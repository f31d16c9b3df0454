"""`lower_is_better`: the one place where the sign is applied, and where it is taken off again.

Such a trial is analysed as its mirror image. Every score is negated, a binary outcome y becomes
1 - y, and any other becomes -y. No formula knows of the direction: its differences come out as
reductions. Means and scores are then turned back to the user's scale.
"""

from collections.abc import Mapping

from uplift_frames._backends.base import Backend
from uplift_frames._core.arrays import Table
from uplift_frames._core.sums import Design
from uplift_frames._study.study import Study

_MEANS = ("mean_treated", "mean_control")
_SCORES = {"threshold": "threshold", "score_min": "score_max", "score_max": "score_min"}
_DIFFERENCES = {
    **{name: name for name in ("estimate", "overall", "advantage")},
    **{f"{stem}_low": f"{stem}_high" for stem in ("conf", "advantage")},
    **{f"{stem}_high": f"{stem}_low" for stem in ("conf", "advantage")},
}
"""Each column, and the one whose negative it becomes."""


def mirrored_scores(rows: Backend, study: Study) -> Backend:
    keys = [column.key for column in study.role("score")]
    negated = {key: 0.0 - rows.real(rows.col(key)) for key in keys}
    return rows.with_columns(negated).with_kinds(dict.fromkeys(keys, "real")) if keys else rows


def mirrored_outcome(rows: Backend, design: Design) -> Backend:
    outcome = rows.col("y")
    return rows.with_columns({"y": ~outcome if design.binary else 0.0 - rows.real(outcome)})


def on_users_scale(part: Table, study: Study, design: Design) -> Table:
    """A part of the mirror image's result, as the user reads it."""
    if not study.separate_arms:  # with arms, the threshold is a price
        part = _negated(part, _SCORES)
    if not study.mirrors_outcome:
        return as_reduction(part)
    return part | {name: float(design.binary) - part[name] for name in _MEANS if name in part}


def as_reduction(part: Table) -> Table:
    """From the relative effect m1 / m0 - 1 on the outcome as observed, to 1 - m1 / m0."""
    return _negated(part, _DIFFERENCES)


def _negated(part: Table, sources: Mapping[str, str]) -> Table:
    return part | {name: 0.0 - part[source] for name, source in sources.items() if source in part}
