"""The report's totals: people in each arm, and sums of estimates over segments."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Table
from uplift_frames._methods.profile import ProfileOfRule
from uplift_frames._run.metric import typed
from uplift_frames._trial.trial import Needs, Trial

_SUMS = ("incremental", "total_cost", "profit", "vs_everybody", "vs_best_arm", "vs_random")
"""The terms of `policy` that add up over segments."""


@dataclass(frozen=True)
class Headcount:
    """People count by their weights. Known effects have no arms, which then hold 0."""

    columns = typed("n n_treated n_control")

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, trial: Trial) -> Iterator[Table]:
        found = trial.totals(lambda row: {"n": row["w"], "treated": row["w*t"]})
        arms = np.array([found["treated"], found["n"] - found["treated"]]) * (
            not trial.design.effects
        )
        counts = {"n": found["n"], "n_treated": arms[0], "n_control": arms[1]}
        yield counts | {"segment": np.arange(trial.segments)}


@dataclass(frozen=True)
class GivenArms:
    factor: str
    """The column with the arm that the rule gives each row."""
    labels: Mapping[str, str]
    """Each arm's label as typed, by its `label_key`."""

    columns = typed("given_arm", str) | typed("n")

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, trial: Trial) -> Iterator[Table]:
        arms = [*range(1, len(trial.arms)), 0]
        found = trial.totals(
            lambda row: {f"n{a}": row.when(row.arm(self.factor) == a, row["w"], 0.0) for a in arms}
        )
        for arm in arms:
            yield {
                "segment": np.arange(trial.segments),
                "given_arm": self.labels.get(trial.arms[arm], trial.arms[arm]),
                "n": found[f"n{arm}"],
            }


@dataclass(frozen=True)
class ProfileOfArms:
    """Profiles the people who get each treated arm from a rule, against all the others."""

    given: GivenArms

    columns = typed("given_arm", str) | ProfileOfRule.columns

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, trial: Trial) -> Iterator[Table]:
        for number, key in enumerate(trial.arms[1:], start=1):
            for part in ProfileOfRule(self.given.factor, number).parts(trial):
                yield part | {"given_arm": self.given.labels.get(key, key)}


def total_of_terms(earnings: pl.DataFrame, dependent: bool) -> pl.DataFrame:
    """The terms of `policy` that add up, over the segments that have a profit, if any has."""
    known = earnings.filter(term="profit").drop_nulls("estimate")["segment"].to_list()
    earnings = earnings.filter(pl.col("segment").is_in(known)) if known else earnings
    terms = earnings.filter(pl.col("term").is_in(_SUMS)).partition_by("term", as_dict=True)
    sums = {term: interval_of_sum(rows.to_dicts(), dependent) for (term,), rows in terms.items()}
    return pl.DataFrame([{"term": term} | total for term, total in sums.items()])


def interval_of_sum(parts: Sequence[Mapping[str, Any]], dependent: bool) -> dict[str, float | None]:
    """The `estimate`, `conf_low` and `conf_high` of the sum. Each is None if a part lacks it.

    On each side, the distances to the limits add in quadrature (the method of variance estimates
    recovery), which keeps a lopsided interval's shape. For `dependent` parts, such as segments that
    share clusters, they add outright, which is the worst case.
    """
    total: dict[str, float | None] = dict.fromkeys(("estimate", "conf_low", "conf_high"))
    if any(part["estimate"] is None for part in parts):
        return total
    total["estimate"] = estimate = math.fsum(part["estimate"] for part in parts)
    for limit, side in (("conf_low", -1), ("conf_high", 1)):
        if all(part[limit] is not None for part in parts):
            distances = [abs(part[limit] - part["estimate"]) for part in parts]
            total[limit] = estimate + side * (
                sum(distances) if dependent else math.hypot(*distances)
            )
    return total
