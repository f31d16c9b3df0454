"""Bounds for a rule that gives some arm to so few people that the trial cannot show its effect.

`Strata` counts that effect as 0. It cannot exceed the range of the outcome, so each interval is
widened by that range, times the share of people concerned. These are Manski's worst-case bounds.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Floats, Table
from uplift_frames._methods.money import Prices
from uplift_frames._methods.policy.strata import Strata
from uplift_frames._trial.trial import Row, Trial


def worst_cases(trial: Trial, strata: Strata, prices: Sequence[Prices]) -> dict[str, Floats]:
    """How far the unseen effects could move each term, per person. Empty if none is unseen."""
    arms = strata.layout.arms
    unseen = np.array([strata.by_group(arm)[1] for arm in arms])  # [arm, arm given, segment]
    if not unseen.any():
        return {}
    shares = np.array([strata.share(group).value for group in (0, *arms)])
    own = (shares[1:] * unseen[:, 1:].diagonal().T).sum(axis=0)
    anywhere = (shares * unseen.any(axis=0)).sum(axis=0)

    def amounts(row: Row) -> dict[str, Any]:
        found = {"outcome": row["raw"]}
        if prices:
            value = row["value0"] if prices[0].value is None else prices[0].value
            found["paid"] = row["paid"] if prices[0].incurred else row["raw"] * 0.0
            found["profit"] = row["raw"] * value - found["paid"]
        return found

    ends = trial.totals(lambda _: {}, amounts)
    names = (name.removeprefix("low_") for name in ends if name.startswith("low_"))
    ranges = {name: ends[f"high_{name}"] - ends[f"low_{name}"] for name in names}
    aim = ranges.get("profit", ranges["outcome"])
    return {
        "incremental": own * ranges["outcome"],
        "total_cost": own * ranges.get("paid", 0.0),
        **dict.fromkeys(("profit", "vs_reference"), own * aim),
        **dict.fromkeys(("vs_random", "vs_best_arm"), anywhere * aim),
    }


def widened(table: Table, by: Floats) -> Table:
    return table | {"conf_low": table["conf_low"] - by, "conf_high": table["conf_high"] + by}


def widened_ratio(table: Table, divisor: Floats, top: Floats, bottom: Floats) -> Table:
    """Widen a ratio's bounds: its dividend may move by `top`, and its `divisor` by `bottom`."""
    corners = [
        (table[end] * divisor + up * top) / (divisor + down * bottom)
        for end, up, down in product(("conf_low", "conf_high"), (-1, 1), (-1, 1))
    ]
    may_be_zero = (bottom > 0) & (np.abs(divisor) <= bottom) & np.isfinite(table["estimate"])
    return table | {
        "conf_low": np.where(may_be_zero, -np.inf, np.min(corners, axis=0)),
        "conf_high": np.where(may_be_zero, np.inf, np.max(corners, axis=0)),
    }
