"""A checked trial: the rows to analyse, with the columns that terms are products of."""

from dataclasses import dataclass

import numpy as np

from uplift_frames._core.arrays import Floats
from uplift_frames._core.evidence import Findings
from uplift_frames._core.sums import Design
from uplift_frames._engines.rows import Expr, Rows, per_segment
from uplift_frames._errors import UpliftError
from uplift_frames._request.arms import label_key
from uplift_frames._request.roles import LARGEST
from uplift_frames._request.study import Study
from uplift_frames._trial.adjustment import adjusted_outcome
from uplift_frames._trial.screening import Screened, screen
from uplift_frames._trial.segments import Segments, split


@dataclass(frozen=True)
class Trial:
    """`rows` has `segment`, the scores, `t`, `y`, and those of the other factors that apply."""

    study: Study
    rows: Rows
    count: int
    """At least as many as there are rows."""
    design: Design
    segments: Segments
    findings: Findings
    arms: list[str]


def check_trial(rows: Rows, study: Study, most_segments: int | None = None) -> Trial:
    screened = screen(rows, study)
    rows, segments, findings = split(screened.rows, study)
    if most_segments is not None and len(segments) > most_segments:
        raise UpliftError(
            f"by= gives {len(segments):,} segments, and this plot has panels for {most_segments} "
            "at most. Filter the frame, or read the table instead."
        )
    if screened.complete is not None:
        rows = rows.filter(screened.complete)

    columns = _factors(rows, study, screened)
    rows = rows.with_columns(columns)
    if study.has("weight"):
        rows = rows.filter(rows.col("w") > 0)
    kept = [slot.key for slot in study.slots if slot.role in ("score", "adjust")]
    names = ["segment", *kept, *columns]
    rows = rows.settled(names)

    centres = (
        None if screened.binary or study.separate_arms else _centres(rows, study, len(segments))
    )
    design = Design(
        weighted=study.has("weight"),
        propensity=study.has("propensity"),
        clustered=study.has("cluster"),
        adjusted=study.has("adjust"),
        binary=screened.binary,
        centres=centres,
    )
    if "y" not in design.flags:
        observed = rows.real(rows.col("y"))
        rows = rows.with_columns({"raw": observed, "hit": observed != 0, "y": observed})
        if centres is not None:
            rows = rows.lookup("segment", {"centre": centres})
            rows = rows.with_columns({"y": observed - rows.col("centre")})
        if design.adjusted:
            rows = adjusted_outcome(
                rows, study, design, (len(segments), len(screened.arms)), findings
            )
            rows = rows.settled([*names, "raw", "hit"])
    if design.clustered:
        _warn_of_cluster_spellings(rows, study, findings)
    arms = [", ".join(keys) for keys in screened.arm_keys]
    return Trial(study, rows, screened.count, design, segments, findings, arms)


def _factors(rows: Rows, study: Study, screened: Screened) -> dict[str, Expr]:
    def real(key: str) -> Expr:
        return rows.real(rows.col(key))

    control, *treated = screened.arms
    columns = {"t": ~control, "y": screened.outcome}
    if study.separate_arms or study.has("adjust"):
        columns["arm"] = sum((rows.real(flag) * (i + 1) for i, flag in enumerate(treated)), 0.0)
    if study.has("weight"):
        columns["w"] = real("weight0")
    columns |= {slot.key: real(slot.key) for slot in study.role("cost")}
    if study.has("cluster"):
        is_text = rows.kinds["cluster0"] == "text"
        columns["cluster"] = rows.text("cluster0") if is_text else rows.col("cluster0")
    if study.separate_arms and study.has("propensity"):
        given = [label_key(slot.arm) for slot in study.role("propensity")]
        lacking = [keys[0] for keys in screened.arm_keys if keys[0] not in given]
        if lacking:
            raise UpliftError(
                f"propensity= needs a column for every arm, and lacks {lacking[0]!r}."
            )
        chances = [real(f"propensity{given.index(keys[0])}") for keys in screened.arm_keys]
        own = (
            rows.real(flag) * chance for flag, chance in zip(screened.arms, chances, strict=True)
        )
        columns["ipw"] = sum(chances, 0.0) / sum(own, 0.0)
    elif study.has("propensity"):
        chance = real("propensity0")
        columns["ipw"] = 1.0 / rows.when(control, 1.0 - chance, chance)
    return columns


def _centres(rows: Rows, study: Study, segments: int) -> Floats | None:
    """The end of each segment's range nearest to 0, if the whole range is far from 0."""
    outcome = rows.col("y")
    ends = rows.aggregate(["segment"], lows={"low": outcome}, highs={"high": outcome}).collect()
    low, high = (per_segment(ends, segments)[name] for name in ("low", "high"))
    if 0 < np.maximum(-low, high).max() < 1 / LARGEST:
        raise UpliftError(f"{study.role('outcome')[0]} is too close to 0 to square; scale it up.")
    nearest_zero = np.clip(0.0, low, high)
    far = np.abs(nearest_zero) > high - low
    return np.where(far, nearest_zero, 0.0) if far.any() else None


def _warn_of_cluster_spellings(rows: Rows, study: Study, findings: Findings) -> None:
    if rows.kinds["cluster0"] != "text":
        return
    names = rows.aggregate(["cluster"])
    folded = names.with_columns({"folded": rows.text("cluster", fold_case=True)}).aggregate(
        ["folded"]
    )
    twins = folded.aggregate([], counts={"twins": rows.col("rows") > 1}).collect()["twins"].item()
    if twins:
        findings.note(
            f"{study.role('cluster')[0]} has {twins:,} names that come in more than one letter "
            "case. They are kept as separate clusters; lower-case the column if they are the same."
        )
