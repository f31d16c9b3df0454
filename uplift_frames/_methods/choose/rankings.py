"""The rankings that compete in `choose`: each model's score, and its return on cost."""

from dataclasses import replace
from typing import Any

import numpy as np

from uplift_frames._backends.base import Backend
from uplift_frames._checks.models import diagnosed_together
from uplift_frames._core.arrays import Index
from uplift_frames._methods.money import Prices
from uplift_frames._rules.logic import return_on_cost
from uplift_frames._run.groups import ranked_in_groups
from uplift_frames._study.columns import InputColumn
from uplift_frames._trial.trial import Row, Trial


def with_returns_on_cost(trial: Trial, prices: Prices) -> Trial:
    """The trial with a second model for each score, after all the first: score * value / cost."""
    scores = trial.study.role("score")
    added = [
        InputColumn("score", len(scores) + place, f"{score.name} * value / cost")
        for place, score in enumerate(scores)
    ]

    def with_returns(rows: Backend) -> Backend:
        value = rows.real(rows.col("value0")) if prices.value is None else prices.value
        cost = rows.real(rows.col(prices.cost)) if isinstance(prices.cost, str) else prices.cost
        returns = {
            new.key: return_on_cost(rows.real(rows.col(score.key)), value, cost, rows.when)
            for new, score in zip(added, scores, strict=True)
        }
        return rows.with_columns(returns).with_kinds(dict.fromkeys(returns, "real"))

    wider = replace(
        trial,
        study=replace(trial.study, inputs=(*trial.study.inputs, *added)),
        rows=with_returns(trial.rows),
        columns=(*trial.columns, *(each.key for each in added)),
        before_drop=None if trial.before_drop is None else with_returns(trial.before_drop),
        diagnosed_together=None,
    )
    if trial.groups is not None:  # the groups have been checked already
        wider = replace(ranked_in_groups(wider), findings=trial.findings)
    if trial.diagnosed_together is None:
        return wider
    return replace(wider, diagnosed_together=diagnosed_together(wider))


def own_score(trial: Trial, row: Row, model: Index) -> Any:
    """A row's score, or its rank in its group, under the model that its segment has."""
    factor = "rank" if trial.design.grouped else "score"
    number = row.per_segment(model.astype(np.float64))
    score = row[f"{factor}0"]
    for other in np.unique(model[model > 0]).tolist():
        score = row.when(number == other, row[f"{factor}{other}"], score)
    return score
