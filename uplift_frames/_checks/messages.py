"""The warning for each kind of finding: what was found, what follows, and the remedy."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from uplift_frames._core.diagnostics import Finding
from uplift_frames._errors import Trouble, Warnings
from uplift_frames._trial.trial import Trial

OVERLAP_REMEDY = (
    "analyse the rows where both arms occur, or pass cluster= if whole groups were assigned"
)
_BY_DESIGN = "If the chance of treatment differed by design, pass strata= or propensity="


class _Wording(NamedTuple):
    trouble: Trouble
    found: str
    remedy: str


_BIAS = {
    "own_rows": _Wording(
        "own_rows",
        "The rule is tested on the rows that it was chosen on",
        "Test it on people who had no part in choosing it. For these rows, rule.profit is "
        "already corrected for the winner's curse",
    ),
    "dropped": _Wording(
        "dropped",
        "missing='drop' leaves out a different share of each arm",
        "Fill in what is missing, such as 0 for those who bought nothing. For a mean per order "
        "or per visit, pass outcome=Ratio(numerator, denominator)",
    ),
    "propensity": _Wording(
        "propensity",
        "There is a sample ratio mismatch with propensity=",
        "propensity= is each row's chance of being treated. If it holds the chance of the arm "
        "received, as a bandit's log does, flip it for the controls, to 1 - p. Other causes are "
        "rows lost from one arm, other arms left out, and a badly fitted propensity",
    ),
    "rate_varies": _Wording(
        "rate_varies",
        "The treatment rate varies with the score",
        f"{_BY_DESIGN}. If everyone had the same chance, the model may have been fitted on these "
        "rows",
    ),
    "groups": _Wording(
        "rate_varies",
        "The treatment rate differs between groups that are pooled",
        f"{_BY_DESIGN}, or by= the column that sets it. Leave out any group that lacks an arm",
    ),
    "covariate": _Wording(
        "covariate",
        "The arms differ in a covariate of adjust=",
        "Either it was measured after treatment, and must be left out, or the "
        "assignment depended on it, which needs strata= or propensity=",
    ),
    "profile": _Wording(
        "covariate",
        "The arms differ in a column of profile=",
        "Either it was measured after treatment, and must be removed from profile=, or the "
        "assignment depended on it, which needs strata= or propensity=",
    ),
    "costs": _Wording(
        "costs",
        "The arms differ in their cost",
        "cost= is what treating a person would cost, known beforehand in both arms; pass money "
        "spent because of what happened as incurred=. If this cost was known beforehand, the "
        "assignment depended on it, which needs strata= or propensity=",
    ),
}
"""One cause often fails several checks, so a segment is told only of the first kind here.

Three kinds are not listed. "no_overlap" has its own warning, which also explains
"pools_no_overlap": a result that mixes another score's one-arm range into its slices. "strata" is
refused when the trial is built.
"""


def warn_of(trial: Trial, findings: Sequence[Finding]) -> None:
    """Warn of a lack of overlap, and of bias."""
    warnings, kinds = trial.warnings, {each.kind for each in findings}
    told = {each.segment for each in findings if each.kind == "strata"}
    if "no_overlap" in kinds:
        # A metric that ranks nobody pools a one-arm range's rows, which is a bias that can be kept.
        is_pooled = not (trial.study.ranks or trial.checks.by_group)
        is_kept = not trial.checks.nulls or (is_pooled and trial.study.keep_biased)
        result = "is unreliable" if is_kept else "is null"
        if "pools_no_overlap" in kinds and not trial.study.keep_biased:
            result += ", as is any result that does not rank by that score"
        template = (
            f"The arms do not overlap: {{}}. Any estimate that includes those people {result}; "
            f"{OVERLAP_REMEDY}."
        )
        _warn(
            warnings,
            template,
            "no_overlap",
            [f for f in findings if f.kind == "no_overlap" and f.segment not in told],
        )
    for kind in (kind for kind in _BIAS if kind in kinds):
        new = [each for each in findings if each.kind == kind and each.segment not in told]
        _warn(warnings, _template(trial, kind), _BIAS[kind].trouble, new)
        told.update(each.segment for each in new)


def _template(trial: Trial, kind: str) -> str:
    _, found, remedy = _BIAS[kind]
    what = "amounts of money" if kind == "costs" else "estimates"
    follows = f"The {what} that this would bias are null"
    if trial.study.keep_biased:
        follows = f"This biases the {what}"
    if kind == "rate_varies" and not trial.design.clustered:
        remedy += ", or households or stores were randomised together, which needs cluster="
    return f"{found}: {{}}. {follows}. {remedy}."


def _warn(warnings: Warnings, template: str, trouble: Trouble, findings: Sequence[Finding]) -> None:
    if all(each.pooled for each in findings):  # the evidence is not that of any one segment
        warnings = replace(warnings, describe=None)
    segment = np.array([each.segment for each in findings])
    everywhere = np.ones(len(findings), dtype=bool)
    warnings.caution(template, everywhere, lambda i: findings[i].evidence, segment, kind=trouble)
