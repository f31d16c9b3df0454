"""A checked trial: the rows to analyse, with the columns that terms are products of."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from uplift_frames._core.findings import Findings
from uplift_frames._core.flaws import Flaws
from uplift_frames._core.sums import PLAIN, Design, Distribution
from uplift_frames._engines.rows import Expr, Rows
from uplift_frames._errors import UpliftError
from uplift_frames._request.study import Study
from uplift_frames._rules.forms import Targeting
from uplift_frames._trial.adjustment import adjusted, covariates_of
from uplift_frames._trial.assignment import assignment_factors, with_dropped_rows
from uplift_frames._trial.distribution import with_distribution
from uplift_frames._trial.labels import arm_numbers, numbered, warn_of_arms_as_models
from uplift_frames._trial.rules import ranking_columns, with_rules
from uplift_frames._trial.screening import Screened, screen
from uplift_frames._trial.segments import Segments, group, split
from uplift_frames._trial.selected import only_selected
from uplift_frames._trial.totals import as_people, warn_of_counts_as_weights


@dataclass(frozen=True)
class Trial:
    """`rows` has `segment`, the scores, `t`, `y`, and those of the other factors that apply."""

    study: Study
    """With one outcome."""
    rows: Rows
    count: int
    """At least as many as there are rows."""
    design: Design
    segments: Segments
    findings: Findings
    arms: list[str]
    groups: Segments | None = None
    """With `within` or `fold`, what the column `group` numbers."""
    columns: tuple[str, ...] = ()
    distribution: Distribution = PLAIN
    before_drop: Rows | None = None
    """If rows were dropped: all those whose arm and design are known, with `dropped` marked."""
    before_placing: "Trial | None" = None
    """The same for rows that lie in no segment, which only the segments of `by` can hold."""
    flaws: Flaws | None = None
    """What the guards have found before any ranking."""
    control: Hashable = None
    """As in `Screened`."""


def check_trials(rows: Rows, study: Study, most_segments: int | None = None) -> Iterator[Trial]:
    """A trial for each inner key and outcome, all on the same rows."""
    rows = only_selected(with_rules(rows, study), study)
    screened, findings = screen(rows, study), Findings(None)
    placed = screened
    if screened.placed is not None:
        placed = replace(screened, rows=screened.rows.filter(screened.placed))
    for own in study.each_split():
        for trial in _trials_of_split(placed, own, findings, most_segments):
            yield trial if placed is screened else _with_unplaced(trial, screened, findings)


def _with_unplaced(trial: Trial, screened: Screened, findings: Findings) -> Trial:
    study = trial.study
    study = replace(study, slots=tuple(slot for slot in study.slots if slot not in study.inner))
    rows, segments, _ = split(screened.rows, study, findings)
    marked = with_dropped_rows(rows, study, replace(screened, complete=screened.placed))
    if marked is None:
        return trial
    if segments.slots:
        findings = findings.of_parts(segments.describe, np.arange(len(segments)))
    whole = replace(trial, study=study, rows=marked, segments=segments, findings=findings)
    return replace(trial, before_placing=whole)


def _trials_of_split(
    screened: Screened, study: Study, findings: Findings, most_segments: int | None
) -> Iterator[Trial]:
    rows, segments, findings = split(screened.rows, study, findings)
    if most_segments is not None and len(segments.outer) > most_segments:
        raise UpliftError(
            f"by= gives {len(segments.outer):,} segments, and there is room to show "
            f"{most_segments} at most. Filter the frame, or read the table instead."
        )
    if not study.separate_arms:
        warn_of_arms_as_models(study, screened.arm_keys[1], findings)
    before_drop = with_dropped_rows(rows, study, screened)
    if screened.complete is not None:
        rows = rows.filter(screened.complete)
    if screened.whole_weights and not study.has("count"):
        warn_of_counts_as_weights(rows, study, findings)

    columns = _factors(rows, study, screened)
    # Named in one step, the columns are worked out side by side.
    outcomes = {key: each for key, each in screened.answers.items() if key not in columns}
    rows = rows.with_columns(columns | {f"y_{key}": each for key, each in outcomes.items()})
    names = ["segment", *(slot.key for slot in study.role("score", "adjust", "profile")), *columns]
    names += [
        n for s in study.slots if isinstance(s.rule, Targeting) for n in ranking_columns(s.key)
    ]
    if study.has("weight"):
        rows = rows.filter(rows.col("w") > 0)
    if study.has("cluster") and rows.kinds["cluster0"] == "text":
        rows = rows.in_one_form("cluster")
        _warn_of_cluster_spellings(rows, study, findings)
    groups = None
    if study.has("within", "fold"):
        (rows, groups), names = group(rows, study, findings), [*names, "group"]

    arms = [", ".join(keys) for keys in screened.arm_keys]
    known = (screened.count, Design(), segments, findings, arms, groups, (*names,))
    for own in study.each_outcome():
        shared = Trial(own, rows, *known, before_drop=before_drop, control=screened.control)
        yield _with_outcome(shared, screened)


def _with_outcome(trial: Trial, screened: Screened) -> Trial:
    study, rows, count, (form,) = trial.study, trial.rows, trial.count, trial.study.forms
    key = next((slot.key for slot in study.role("outcome")), None)
    if form in ("successes", "sum"):
        rows, count, binary = as_people(rows, study), 2 * count, form == "successes"
    else:
        outcome = rows.col("t") & False if key is None else rows.col(f"y_{key}")
        rows, binary = rows.with_columns({"y": outcome}), key is None or key in screened.binary
    design = Design(
        weighted=study.has("weight"),
        propensity=study.has("propensity"),
        clustered=study.has("cluster"),
        adjusted=study.has("adjust"),
        binary=binary and form not in ("effects", "ratio"),
        copied=study.has("count"),
        summarised=form == "sum",
        effects=study.effects,
        grouped=trial.groups is not None,
        folded=study.has("fold"),
        ratio=form == "ratio",
    )
    observed = rows.real(rows.col("y"))
    money = {"revenue": observed * rows.col("value0")} if study.has("value") else {}
    money |= {"paid": rows.real(rows.col("incurred0"))} if study.has("incurred") else {}
    added = dict(money)
    for slot in study.role("denominator"):
        denominator = rows.real(rows.col(f"y_{slot.key}"))
        added |= {"denominator": denominator, "counted": denominator > 0}
    names = [*trial.columns, "y", *added]
    rows = (rows.with_columns(added) if added else rows).settled(names)

    if "y" not in design.flags:
        rows = rows.with_columns({"raw": observed, "hit": observed != 0, "y": observed})
        names += ["raw", "hit"]
    if not design.binary:
        rows, found = with_distribution(rows, study, design, len(trial.segments), trial.findings)
        trial = replace(trial, distribution=found)
        design = replace(design, spend=found.spend is not None)
    if covariates := covariates_of(rows, study):
        shape = (len(trial.segments), len(trial.arms))
        rows = adjusted(rows, ["y", *money], covariates, design, shape, trial.findings)
        names.append("explained")
        rows = rows.settled(names)
    return replace(trial, rows=rows, count=count, design=design, columns=(*names,))


def _factors(rows: Rows, study: Study, screened: Screened) -> dict[str, Expr]:
    """Those that all outcomes share."""

    columns = assignment_factors(rows, study, screened)
    columns |= {slot.key: rows.real(rows.col(slot.key)) for slot in study.role("cost", "value")}
    for slot in study.role("rule", "assign", "reference"):
        columns[slot.key] = (
            arm_numbers(rows, slot, screened.arm_keys)
            if slot.holds == "labels"
            else numbered(rows, [screened.answers[slot.key]])
        )
    return columns


def _warn_of_cluster_spellings(rows: Rows, study: Study, findings: Findings) -> None:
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
