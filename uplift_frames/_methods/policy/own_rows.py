"""Recognises the rows on which a rule was chosen, by a few totals that its record keeps.

A rule's profit on those rows includes the winner's curse. The totals hold no data of any person,
and do not depend on prices, weights, segments or the order of the rows.
"""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from uplift_frames._core.diagnostics import Finding, findings_in
from uplift_frames._errors import shown
from uplift_frames._methods.money import INCREMENTAL
from uplift_frames._methods.policy.strata import Strata
from uplift_frames._rules.forms import Record
from uplift_frames._trial.trial import Row, Trial

_COUNTS = ("people", "treated")
_SAME = 1e-9
_UNLIKELY = 0.001
"""A rule that reads no score has only counts to compare, which in a small trial prove nothing."""


def trial_totals(trial: Trial, scores: Mapping[str, str]) -> dict[str, float]:
    """`scores` maps the names of some score columns to the factors that hold them."""
    (outcome,) = trial.study.role("outcome")

    def sums(row: Row) -> dict[str, Any]:
        observed = row["raw"]
        if trial.study.mirrors_outcome:  # a saved rule shows these sums under the outcome's name
            observed = float(trial.design.binary) - observed
        found = {"treated": row["t"], "y": observed, "ty": row["t"] * observed}
        for place, factor in enumerate(scores.values()):
            is_finite = trial.rows.is_number(row[factor]) & (row[factor] * 0.0 == 0.0)
            # Sizes do not cancel, and are the same whichever way the score is read.
            size = row.when(is_finite, row.when(row[factor] < 0, -row[factor], row[factor]), 0.0)
            found[f"x{place}"], found[f"xy{place}"] = size * row["t"], size * observed
        return found

    names = {"rows": "people", "treated": "treated"}
    names |= {"y": f"sum of {outcome.label}", "ty": f"treated sum of {outcome.label}"}
    for place, name in enumerate(scores):
        names[f"x{place}"] = f"treated sum of |{name}|"
        names[f"xy{place}"] = f"sum of |{name}| times {outcome.label}"
    found = trial.totals(sums)
    totals = {name: float(found[key].sum()) for key, name in names.items()}
    return {name: total for name, total in totals.items() if math.isfinite(total)}


def own_rows(trial: Trial, factor: str | None, strata: Strata | None) -> tuple[Finding, ...]:
    """A finding in every segment, if the `Rule` behind that factor was chosen on these rows."""
    column = next((each for each in trial.study.inputs if each.key == factor), None)
    if column is None or column.record is None or column.record.share == 0:
        return ()
    if (recorded := column.record.trial_totals) is None:
        same = strata is not None and _earns_the_same(column.record, strata)
    else:
        scores = {str(each.label): each.key for each in trial.study.role("rule_score")}
        same = _has_totals(trial, recorded, scores)
    evidence = f"the totals of these rows are those recorded in {shown(column.name)}"
    return findings_in("own_rows", np.full(trial.segments, same), lambda _: evidence, pooled=True)


def _has_totals(trial: Trial, recorded: Mapping[str, float], scores: Mapping[str, str]) -> bool:
    """Two trials may well have the same counts, so some other total must be there to compare."""
    if not trial.design.has_frequencies and recorded.get("people", 0) > trial.count:
        return False
    found = trial_totals(trial, scores)
    shared = found.keys() & recorded.keys()
    if not all(math.isclose(found[name], recorded[name], rel_tol=_SAME) for name in shared):
        return False
    if trial.design.binary and not scores:
        return len(shared) > len(_COUNTS) and _chance_of_equal_counts(*found.values()) < _UNLIKELY
    return any(found[name] for name in shared.difference(_COUNTS))


def _chance_of_equal_counts(people: float, treated: float, hits: float, own_hits: float) -> float:
    """The chance that a fresh trial with arms of these sizes has as many responders in each."""
    arms = ((treated, own_hits), (people - treated, hits - own_hits))
    variances = (responders * (1 - responders / max(size, 1)) for size, responders in arms)
    return math.prod(1 / math.sqrt(1 + 4 * math.pi * variance) for variance in variances)


def _earns_the_same(record: Record, strata: Strata) -> bool:
    """A rule of format 1 has no totals, but it records the extra outcome that its trial showed."""
    if record.profit is None:
        return False
    seen = sum(r["incremental"] or 0.0 for r in record.segments if r["share"]) / record.people
    people = strata.tally.total["N"]
    extra = strata.earned([INCREMENTAL] * len(strata.layout.arms), strata.layout.given).value
    return seen != 0 and math.isclose(extra @ people / people.sum(), seen, rel_tol=_SAME)
