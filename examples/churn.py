"""A retention offer, from the trial to SQL and to monitoring. It needs the extra `sql`.

The outcome is churn, and the score predicts the offer's effect on it, so the lowest is best.
"""

import numpy as np
import polars as pl

import uplift_frames


def simulate(customers: int, seed: int, offered: float = 0.5) -> pl.DataFrame:
    """The offer keeps some customers, and reminds others that they could leave."""
    rng = np.random.default_rng(seed)
    change, offer = rng.normal(-0.02, 0.04, customers), rng.random(customers) < offered
    churned = rng.random(customers) < 0.2 + offer * change
    return pl.DataFrame({"offer": offer, "churned": churned, "churn_change": change})


columns = {"treatment": "offer", "outcome": "churned"}
# A customer who stays is worth 120, and an offer costs 3.
trial = simulate(40_000, seed=0).uplift(
    **columns, score="churn_change", lower_is_better=True, value=120, cost=3
)
print(trial.report())

trial.choose().save("churn_rule.json")
rule = uplift_frames.Rule.load("churn_rule.json")  # it remembers the direction and its cost
print(f"\nIn the warehouse:\nSELECT *, {rule.sql('postgres')} AS offer FROM customers")

# In the live campaign, a tenth of those selected are kept as a control group.
log = pl.concat(simulate(20_000, week, offered=0.9).with_columns(week=week) for week in range(1, 9))
log = log.pipe(rule.apply).filter("treat")
watch = log.uplift.monitor(rule, time="week", **columns, value=120)
with pl.Config(float_precision=2, tbl_hide_dataframe_shape=True):
    print("\nThe profit per person selected, over all weeks so far:")
    print(watch.select("period", "running", "running_low", "running_high", "status"))
