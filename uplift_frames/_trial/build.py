"""Builds each `Trial`: validates the rows, splits them and adds the factors."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from uplift_frames._backends.base import Backend, Expr, Named, all_of, any_of
from uplift_frames._core.diagnostics import Finding
from uplift_frames._core.sums import Design
from uplift_frames._errors import UpliftError, Warnings
from uplift_frames._rules.forms import Targeting
from uplift_frames._study.arms import label_key
from uplift_frames._study.study import Study
from uplift_frames._trial.adjustment import adjusted, covariates_of
from uplift_frames._trial.direction import mirrored_outcome, mirrored_scores
from uplift_frames._trial.distribution import with_distribution
from uplift_frames._trial.labels import arm_numbers, numbered, refuse_arms_as_models
from uplift_frames._trial.rules import ranking_columns, with_rules
from uplift_frames._trial.running_totals import differenced, refuse_running_totals
from uplift_frames._trial.segments import group, split
from uplift_frames._trial.selection import Census, only_selected
from uplift_frames._trial.strata import with_observed_chances
from uplift_frames._trial.totals import as_people, refuse_counts_as_weights
from uplift_frames._trial.trial import Trial
from uplift_frames._trial.validate import Validated, is_missing, validate

_FACTORS = {"weight": "w", "count": "frequency"}

_KEPT = ("score", "adjust", "profile", "rule_score")
"""The roles whose columns stay in the trial's rows as they are."""


def build_trials(rows: Backend, study: Study, most_segments: int | None = None) -> Iterator[Trial]:
    """Yield a trial for each inner key and outcome, all on the same rows."""
    rows = with_rules(rows, study) if any(s.rule for s in study.inputs) else rows
    census = None
    if selector := next((each for each in study.inputs if each.filters), None):
        rows, census = only_selected(rows, study, selector)
    validated, warnings = validate(rows, study), Warnings(None)
    placed = validated
    if validated.placed is not None:
        placed = replace(validated, rows=validated.rows.filter(validated.placed))
    for own in study.each_split():
        for trial in _trials_of_split(placed, own, warnings, most_segments, census):
            yield trial if placed is validated else _with_unplaced(trial, validated, warnings)


def _with_unplaced(trial: Trial, validated: Validated, warnings: Warnings) -> Trial:
    study = trial.study
    study = replace(study, inputs=tuple(s for s in study.inputs if s not in study.inner))
    rows, segments, _ = split(validated.rows, study, warnings)
    marked = with_dropped_rows(rows, study, replace(validated, complete=validated.placed), {})
    if marked is None:
        return trial
    whole = replace(trial, study=study, rows=marked, split=segments)
    return replace(trial, before_placing=whole)


def _trials_of_split(
    validated: Validated,
    study: Study,
    warnings: Warnings,
    most_segments: int | None,
    census: Census | None,
) -> Iterator[Trial]:
    rows, segments, warnings = split(validated.rows, study, warnings, census)
    if most_segments is not None and len(segments.outer) > most_segments:
        raise UpliftError(
            f"by= gives {len(segments.outer):,} segments, and there is room to show "
            f"{most_segments} at most. Filter the frame, or read the table instead."
        )
    if len(validated.arm_keys[1]) > 1:
        refuse_arms_as_models(study, validated.arm_keys[1])
    rows = mirrored_scores(rows, study) if study.lower_is_better else rows
    answers = _rule_factors(rows, study, validated)
    before_drop = with_dropped_rows(rows, study, validated, answers)
    if validated.complete is not None:
        rows = rows.filter(validated.complete)
    if validated.whole_weights and not study.has("count"):
        refuse_counts_as_weights(rows, study)
    if study.cumulative:
        rows, segments = differenced(rows, study, validated, segments)
    elif study.cumulative is None and study.has("count"):
        refuse_running_totals(rows, study, validated, segments)

    findings: tuple[Finding, ...] = ()
    if study.has("strata"):
        rows, findings = _with_strata(rows, study, validated)
        evidence = {each.segment: each.evidence for each in findings}
        warnings.refuse(np.isin(np.arange(len(segments)), [*evidence]), evidence.__getitem__)
    columns = assignment_factors(rows, study, validated) | answers
    columns |= {s.key: rows.real(rows.col(s.key)) for s in study.role("cost", "value")}
    # Added in one step, the columns are computed in parallel.
    outcomes = {key: each for key, each in validated.answers.items() if key not in columns}
    rows = rows.with_columns(columns | {f"y_{key}": each for key, each in outcomes.items()})
    names = ["segment", *(s.key for s in study.role(*_KEPT)), *columns]
    names = [*dict.fromkeys(names)]
    names += [
        n for s in study.inputs if isinstance(s.rule, Targeting) for n in ranking_columns(s.key)
    ]
    if not study.ranks:
        rows = rows.with_kinds({column.key: "real" for column in study.role("score")})
    if study.has("weight"):
        rows = rows.filter(rows.col("w") > 0)
    if study.has("cluster") and rows.kinds["cluster0"] == "text":
        rows = rows.in_one_form("cluster")
    groups = None
    if study.has("within", "fold"):
        (rows, groups), names = group(rows, study, warnings), [*names, "group"]

    arms = [", ".join(keys) for keys in validated.arm_keys]
    for own in study.each_outcome():
        known = (validated.count, Design(), segments, warnings.branch(), arms, groups, (*names,))
        shared = Trial(own, rows, *known, before_drop=before_drop, control=validated.control)
        yield _with_outcome(replace(shared, findings=findings) if findings else shared, validated)


def _with_outcome(trial: Trial, validated: Validated) -> Trial:
    study, rows, count, (form,) = trial.study, trial.rows, trial.count, trial.study.forms
    key = next((column.key for column in study.role("outcome")), None)
    if form in ("successes", "sum"):
        rows, count, binary = as_people(rows, study), 2 * count, form == "successes"
    else:
        outcome = rows.col("t") & False if key is None else rows.col(f"y_{key}")
        rows, binary = rows.with_columns({"y": outcome}), key is None or key in validated.binary
    is_yes_or_no = form != "ratio" and trial.rows.kinds.get(key or "") in ("flag", "text")
    design = Design(
        weighted=study.has("weight"),
        propensity=study.has("propensity", "strata"),
        clustered=study.has("cluster"),
        adjusted=study.has("adjust"),
        binary=binary and form not in ("effects", "ratio"),
        has_frequencies=study.has("count"),
        summarised=form == "sum",
        boolean=key is None or form == "successes" or is_yes_or_no,
        effects=study.effects,
        grouped=trial.groups is not None,
        folded=study.has("fold"),
        ratio=form == "ratio",
    )
    if study.mirrors_outcome and key is not None:
        design = replace(design, complemented=design.binary)
        rows, as_given = mirrored_outcome(rows, design), replace(study, mirrors_outcome=False)
        trial = replace(
            trial, unmirrored=partial(_with_outcome, replace(trial, study=as_given), validated)
        )
    # A person's value counts where the event happened. Counting it for everyone who was spared
    # would add the spread of all the values to the noise, and read values that may be fillers.
    units = rows.real(rows.col("y")) - float(design.complemented)
    money = {"revenue": units * rows.col("value0")} if study.has("value") else {}
    money |= {"paid": rows.real(rows.col("incurred0"))} if study.has("incurred") else {}
    added = dict(money)
    for column in study.role("denominator"):
        denominator = rows.real(rows.col(f"y_{column.key}"))
        added |= {"denominator": denominator, "counted": denominator > 0}
    names = [*trial.columns, "y", *added]
    rows = (rows.with_columns(added) if added else rows).materialize(names)
    trial = replace(trial, rows=rows, count=count, design=design, columns=(*names,))
    return with_outcome_prepared(trial, [*money])


def with_outcome_prepared(trial: Trial, money: Sequence[str] = ()) -> Trial:
    """Describe and centre a non-binary `y`, and adjust it and the factors of `money`."""
    study, rows, design, names = trial.study, trial.rows, trial.design, [*trial.columns]
    if "y" in design.flags:
        return trial
    observed = rows.real(rows.col("y"))
    rows = rows.with_columns({"raw": observed, "hit": observed != 0, "y": observed})
    names += ["raw", "hit"]
    if not design.binary:
        rows, found = with_distribution(rows, trial, design)
        trial = replace(trial, distribution=found)
        design = replace(design, zero_inflated=found.zero_inflated is not None, signed=found.signed)
    if design.signed:
        signs = {"positive": rows.col("raw") > 0, "negative": rows.col("raw") < 0}
        rows = rows.with_columns({name: rows.real(has) for name, has in signs.items()})
        names += signs
    if study.has("adjust") and (covariates := covariates_of(rows, study)):
        shape = (trial.segments, len(trial.arms))
        rows, fit = adjusted(rows, ["y", *money], covariates, design, shape)
        described = replace(trial.distribution, overfit=fit.overfit, residual_dof=fit.dof)
        trial = replace(trial, distribution=described)
        names.append("explained")
        rows = rows.materialize(names)
    return replace(trial, rows=rows, design=design, columns=(*names,))


def _rule_factors(rows: Backend, study: Study, validated: Validated) -> dict[str, Expr]:
    """The arm that each rule gives, and the scores that only the checks read (missing as -inf)."""
    columns = {}
    for column in study.role("rule", "assign", "reference"):
        columns[column.key] = (
            arm_numbers(rows, column, validated.arm_keys)
            if column.holds == "labels"
            else numbered(rows, [validated.answers[column.key]])
        )
    for column in () if study.ranks else study.role("score"):
        score = rows.real(rows.col(column.key))
        columns[column.key] = rows.when(is_missing(rows, column), -np.inf, score)
    return columns


def _with_strata(
    rows: Backend, study: Study, validated: Validated
) -> tuple[Backend, tuple[Finding, ...]]:
    names = ["treated rows"]
    if study.separate_arms:
        names = [f"rows in arm {keys[0]!r}" for keys in validated.arm_keys[1:]]
    return with_observed_chances(rows, study, validated.arms, ["controls", *names])


def assignment_factors(rows: Backend, study: Study, validated: Validated) -> dict[str, Expr]:
    control, *treated = validated.arms
    columns = {"t": ~control}
    if study.separate_arms or study.has("adjust"):
        columns["arm"] = numbered(rows, treated)
    columns |= {_FACTORS[s.role]: rows.real(rows.col(s.key)) for s in study.role(*_FACTORS)}
    if study.has("cluster"):
        is_text = rows.kinds["cluster0"] == "text"
        # Merging two clusters is always valid, and splitting one is not, so letter case is ignored.
        columns["cluster"] = (
            rows.text("cluster0", fold_case=True) if is_text else rows.col("cluster0")
        )
    if study.has("propensity", "strata"):
        columns |= _chances(rows, study, validated)
        columns["log_ipw"] = rows.log(columns["ipw"])
    return columns


def _chances(rows: Backend, study: Study, validated: Validated) -> dict[str, Expr]:
    """`chance` of any treatment, `ipw` and, with separate arms, `chance0`... of each arm."""
    columns = [rows.real(rows.col(column.key)) for column in study.role("propensity")]
    if not (study.separate_arms or any(each.arm is not None for each in study.role("propensity"))):
        (chance,) = columns or [rows.col("observed1")]
        return {"chance": chance, "ipw": 1.0 / rows.when(validated.arms[0], 1.0 - chance, chance)}
    given = [label_key(column.arm) for column in study.role("propensity")]
    if study.has("strata"):
        given = [keys[0] for keys in validated.arm_keys]
        columns = [rows.col(f"observed{arm}") for arm in range(len(given))]
    if lacking := [keys[0] for keys in validated.arm_keys if keys[0] not in given]:
        raise UpliftError(f"propensity= needs a column for every arm, and lacks {lacking[0]!r}.")
    # Renormalise, as the propensities of the arms analysed may not add up to 1.
    chances = [columns[given.index(keys[0])] for keys in validated.arm_keys]
    total = sum(chances, 0.0)
    own = sum((rows.real(arm) * p for arm, p in zip(validated.arms, chances, strict=True)), 0.0)
    each = {f"chance{arm}": chance / total for arm, chance in enumerate(chances)}
    return each | {"chance": 1.0 - each["chance0"], "ipw": total / own}


def with_dropped_rows(
    rows: Backend, study: Study, validated: Validated, answers: Named
) -> Backend | None:
    """The rows whose assignment is known, with the incomplete ones marked as `dropped`.

    None if no row is dropped. The values in incomplete rows have not been validated.
    """
    if validated.complete is None or not study.drop_missing or study.effects:
        return None
    inputs = study.role("treatment", "weight", "count", "propensity", "strata", "cluster")
    unknown = [is_missing(rows, column) for column in inputs]
    for column in study.role("weight", "count", "propensity"):
        values = rows.real(rows.col(column.key))
        unknown += [limit.breaks(values, limit.bound) for limit in column.limits]
    rows = rows.filter(all_of([any_of(validated.arms), ~any_of(unknown)]))
    rows = _with_strata(rows, study, validated)[0] if study.has("strata") else rows
    # With the scores and the rules' answers, a check can be repeated on some of the rows.
    columns = {**assignment_factors(rows, study, validated), **answers}
    columns["dropped"] = rows.real(~validated.complete)
    placing = study.role("rule", "assign", "reference")
    if study.ranks:
        placing += study.role("score")
    columns["unplaced"] = any_of([rows.lit(False), *(is_missing(rows, each) for each in placing)])
    scores = [column.key for column in study.role("score") if column.key not in columns]
    return rows.with_columns(columns).select(["segment", *scores, *columns])
