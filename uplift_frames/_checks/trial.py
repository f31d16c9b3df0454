"""The checks that need no ranking: the arms must be alike in whatever preceded the treatment."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import itemgetter
from typing import NamedTuple

import polars as pl

from uplift_frames._backends.base import Expr
from uplift_frames._checks.balance import Covariate, Failure, Test, arm_means, failures
from uplift_frames._checks.sample_ratio import mismatches, propensity_tests
from uplift_frames._core.diagnostics import Finding, findings_in
from uplift_frames._errors import shown
from uplift_frames._study.columns import InputColumn
from uplift_frames._trial.trial import Row, Trial
from uplift_frames._trial.validate import is_missing

_LEVEL = 1e-6
"""The level for tests of costs, covariates and dropped rows."""
_SUSPECT = 3.0
"""The z, from a category's counts alone, past which it gets the full balance test."""
_MOST_SUSPECTS = 5


class _Balance(NamedTuple):
    """A balance test, and how its failure is told."""

    test: Test
    kind: str
    lead: str
    """The words before the two sides' means."""
    pattern: str
    """Formats one side's mean and name."""


def check_trial(trial: Trial) -> tuple[Finding, ...]:
    """Test dropped rows, the propensity, covariates, costs and a report's profiled columns."""
    if trial.design.effects or not trial.checks.enabled:
        return ()
    found = _check_unplaced(trial) if trial.before_placing else ()
    if trial.before_drop is not None:
        found += _check_dropped(replace(trial, rows=trial.before_drop))
    balances = _of_adjustment(trial) if trial.design.adjusted else []
    if trial.checks.profile:
        after = {each.label for each in trial.study.role("outcome", "incurred", "squares")}
        before = [each for each in trial.study.role("profile") if each.label not in after]
        balances += _of_columns(trial, before, "profile")
    balances += [
        _Balance(
            Test(itemgetter(key), _LEVEL),
            "costs",
            f"column {name} (cost) averages ",
            "{:.4g} for {}",
        )
        for key, name in trial.names("cost").items()
    ]
    ratios = propensity_tests(trial, _arms(trial)) if trial.study.has("propensity") else []
    if not (tests := [*ratios, *(each.test for each in balances)]):
        return found
    failed = failures(trial, tests, pool=trial.checks.pools)
    for test, failure in zip(ratios, failed, strict=False):
        found += mismatches(trial, test, failure) if failure else ()
    return found + _imbalances(trial, balances, failed[len(ratios) :])


def _check_dropped(before_drop: Trial, *, pool: bool | None = None) -> tuple[Finding, ...]:
    balances = _of_each_arm(before_drop, "dropped", "dropped", "", "{:.1%} of {}")
    pool = before_drop.checks.pools if pool is None else pool
    failed = failures(before_drop, [each.test for each in balances], pool=pool)
    return _imbalances(before_drop, balances, failed)


def _check_unplaced(trial: Trial) -> tuple[Finding, ...]:
    """Rows that were dropped for want of an inner key bias every part of their `by` segment."""
    assert trial.before_placing is not None
    assert trial.nesting is not None
    whole, outer = trial.before_placing, trial.split.outer.as_given()
    found = {}
    for each in _check_dropped(whole, pool=True):
        is_named = bool(whole.split.inputs) and not each.pooled
        where = f"in segment {whole.split.describe(each.segment)}, " if is_named else ""
        found[whole.split.as_given()[each.segment]] = where + each.evidence
    return tuple(
        Finding("dropped", segment, found[outer[number]], pooled=True)
        for segment, number in enumerate(trial.nesting.outer.tolist())
        if outer[number] in found
    )


def _arms(trial: Trial) -> Sequence[int | None]:
    return range(len(trial.arms)) if len(trial.arms) > 2 else [None]


def _of_each_arm(
    trial: Trial, factor: str | Covariate, *wording: str, level: float = _LEVEL
) -> list[_Balance]:
    covariate, arms = itemgetter(factor) if isinstance(factor, str) else factor, _arms(trial)
    return [_Balance(Test(covariate, level / len(arms), arm), *wording) for arm in arms]


def _of_adjustment(trial: Trial) -> list[_Balance]:
    """Each column, since a strong one can drown another; and the prediction that they add up to."""
    columns = trial.study.role("adjust")
    balances = _of_columns(trial, columns, "covariate")
    if len(columns) > 1 or trial.rows.kinds[columns[0].key] == "text":
        wording = "the outcome that they predict averages ", "{:+.3g} for {}"
        balances += _of_each_arm(trial, "explained", "covariate", *wording)
    return balances


def _of_columns(trial: Trial, columns: Sequence[InputColumn], kind: str) -> list[_Balance]:
    """A missing number counts as 0: any function of a covariate is balanced in a sound trial."""
    rows, tested = trial.rows, []
    for column in columns:
        lead = f"column {column.label!r}"
        if rows.kinds[column.key] != "text":
            filled = rows.when(is_missing(rows, column), 0.0, rows.real(rows.col(column.key)))
            tested.append((filled, f"{lead} averages ", "{:.4g} for {}"))
            continue
        for label in _suspect_categories(trial, column.key):
            is_null = rows.is_null(rows.col(column.key))
            flag = is_null if label is None else rows.is_in(column.key, [label])
            tested.append((rows.real(flag), f"{lead} is {shown(label)} for ", "{:.1%} of {}"))
    # Up to ten columns are each tested at the full level. More than ten share ten times that level.
    level = _LEVEL * min(1, 10 / max(len(columns), 1))
    return [
        balance
        for values, *wording in tested
        for balance in _of_each_arm(trial, partial(_constant, values), kind, *wording, level=level)
    ]


def _constant(values: Expr, _: Row) -> Expr:
    return values


def _suspect_categories(trial: Trial, key: str) -> list[object]:
    """The categories furthest from their share of the treated, found in one pass for them all."""
    row = Row(trial.rows, trial.design)
    weight = row["w*frequency"] if trial.design.has_frequencies else row["w"]
    sums = {"n": weight, "found": weight * row["t"], "squares": weight * row["w"]}
    sums |= {"expected": weight * row["chance"]} if trial.design.propensity else {}
    cells = (
        trial.rows.with_columns(sums)
        .aggregate(["segment", key], sums={n: trial.rows.col(n) for n in sums})
        .collect()
    )
    rate = (pl.sum("found") / pl.sum("n")).over("segment")
    excess = pl.col("found") - (pl.col("expected") if "expected" in sums else rate * pl.col("n"))
    cells = cells.select(key, excess=excess, variance=rate * (1 - rate) * pl.col("squares"))
    alone = (pl.col("excess").abs() / pl.col("variance").sqrt()).fill_nan(0).max()
    together = (pl.sum("excess").abs() / pl.sum("variance").sqrt()).fill_nan(0)
    sizes = (
        cells.group_by(key).agg(z=pl.max_horizontal(alone, together)).filter(pl.col("z") > _SUSPECT)
    )
    return sizes.sort("z", key, descending=True)[key].head(_MOST_SUSPECTS).to_list()


def _imbalances(
    trial: Trial, balances: Sequence[_Balance], failed: Sequence[Failure]
) -> tuple[Finding, ...]:
    """Each failure with both sides' means. A segment fails once for each kind."""
    found: dict[tuple[str, int], Finding] = {}
    for balance, failure in zip(balances, failed, strict=True):
        for each in _imbalance(trial, balance, failure) if failure else ():
            found.setdefault((each.kind, each.segment), each)
    return tuple(found.values())


def _imbalance(trial: Trial, balance: _Balance, failure: Failure) -> tuple[Finding, ...]:
    test, kind, lead, pattern = balance
    sides = ["the treated", "the controls"]
    if test.arm is not None:
        sides = [f"arm {trial.arms[test.arm]!r}", "the other arms"]
    means = arm_means(trial, test)

    def evidence(s: int) -> str:
        return lead + " and ".join(map(pattern.format, means[:, s], sides))

    rest, together = ~failure.segments & failure.pooled, "over the segments together, "
    alone = findings_in(kind, failure.segments, evidence)
    return alone + findings_in(kind, rest, lambda _: together + evidence(-1), pooled=True)
