"""Hands the rows of a multi-arm trial to the core, one segment at a time."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from uplift_frames._core.allocation import People, allocation_table
from uplift_frames._core.arrays import Floats, Table
from uplift_frames._core.jackknife import warn_of_thin_arm
from uplift_frames._study import Slot
from uplift_frames._tally.accumulate import accumulate_steps
from uplift_frames._tally.trial import Trial


def allocation_tables(
    trial: Trial, costs: Sequence[float | Slot], budgets: Floats | None, points: int
) -> list[Table]:
    """`costs` has one entry for each scored arm."""
    study, tables = trial.study, []
    frames = trial.rows.collect().partition_by("segment", as_dict=True)
    labels = ["control", *(repr(arm) for arm in study.arms)]
    lacking: dict[int, str] = {}
    cluster_counts = np.zeros((2, len(trial.segments)))
    for segment in range(len(trial.segments)):
        frame = frames.pop((segment,), None)
        present = set() if frame is None else set(frame["arm"].unique())
        absent = [label for arm, label in enumerate(labels) if arm not in present]
        if frame is None or absent:
            lacking[segment] = absent[0]
            table = _no_answer(trial, budgets, points)
        else:
            people = _people(trial, frame, costs)
            table = allocation_table(people, budgets, points, study.level, accumulate_steps)
            if trial.design.clustered and study.level is not None:
                cluster_counts[:, segment] = people.cluster_counts
        shares = dict(zip(share_columns(study.arms), table.pop("shares"), strict=True))
        tables.append(table | shares | {"segment": np.full(len(table["budget"]), segment)})
    warn_of_thin_arm(trial.findings, *cluster_counts)
    trial.findings.refuse(
        np.isin(np.arange(len(tables)), list(lacking)),
        lambda s: (
            f"{study.role('treatment')[0]} has no rows left in arm {lacking[s]}; "
            "every arm needs some"
        ),
    )
    return tables


def share_columns(arms: Sequence[object]) -> list[str]:
    return [f"share_{arm}" for arm in arms]


def _people(trial: Trial, frame: pl.DataFrame, costs: Sequence[float | Slot]) -> People:
    def floats(name: str) -> Floats:
        return frame[name].cast(pl.Float64).to_numpy()

    design, ones = trial.design, np.ones(len(frame))
    cluster = (
        frame["cluster"].rank("dense").cast(pl.Int64).to_numpy() - 1 if design.clustered else None
    )
    return People(
        arm=frame["arm"].cast(pl.Int32).to_numpy(),
        outcome=floats("y"),
        weight=floats("w") if design.weighted else ones,
        inverse_propensity=floats("ipw") if design.propensity else None,
        cluster=cluster,
        scores=np.array([floats(slot.key) for slot in trial.study.role("score")]),
        costs=np.array([floats(c.key) if isinstance(c, Slot) else c * ones for c in costs]),
    )


def _no_answer(trial: Trial, budgets: Floats | None, points: int) -> Table:
    null = np.full(points + 1 if budgets is None else len(budgets), np.nan)
    names = ("total_cost", "threshold", "estimate", "std_error", "conf_low", "conf_high", "random")
    shares = [null] * len(trial.study.arms)
    return dict.fromkeys(names, null) | {
        "budget": null if budgets is None else budgets,
        "shares": shares,
    }
