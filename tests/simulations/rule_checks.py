"""How often `policy(rule)` is nulled on sound trials, for rules of one and of many segments.

python -m tests.simulations.rule_checks
"""

from dataclasses import replace

import numpy as np
import polars as pl

from tests.rules.cases import ALL, NONE, at, segmented, top
from uplift_frames import Rule, policy
from uplift_frames._errors import BIAS
from uplift_frames._run.dispatch import ask_now

TRIALS, AT_ONCE, ROWS = 1_000, 250, 3_000
CHOICES = [at(0.5), at(0.8), ALL, NONE, at(0.2)]
RULES = {
    "threshold": Rule("score", threshold=0.6),
    "30 segments": segmented(["region"], {key: CHOICES[key % 5] for key in range(30)}),
    "share within 30 groups": segmented([], {(): top(0.3)}, within=["region"]),
}
DESIGNS = {
    "even": (0.5, {}),
    "10% controls": (0.9, {}),
    "weights": (0.9, {"weight": "weight"}),
    "households": (0.5, {"cluster": "household"}),
}


def trials(random, chance, clustered):
    rows, size = AT_ONCE * ROWS, 3 if clustered else 1
    columns = {
        "trial": np.arange(rows) // ROWS,
        "household": np.arange(rows) // size,
        "region": random.integers(30, size=rows // size).repeat(size),
        "treatment": (random.random(rows // size) < chance).repeat(size),
        "score": random.random(rows),
        "other": random.random(rows),
        "weight": random.uniform(0.2, 3, rows),
        "outcome": random.random(rows) < 0.2,
    }
    return pl.DataFrame(columns)


def warned(frame, rule, design):
    """Each trial is a segment, with the level that it would have in a call of its own."""
    study = {"score": "other", "reference": pl.col("other") > 0.7, "by": "trial", **design}
    question = policy.question(rule, **study)
    found = ask_now(frame, replace(question, checks=question.checks._replace(tests=1))).warnings
    return len(
        set().union(*(each.segments for each in found if each.kind in (*BIAS, "no_overlap")))
    )


if __name__ == "__main__":
    random = np.random.default_rng(0)
    print("| Design |", " | ".join(RULES), "|")
    for name, (chance, design) in DESIGNS.items():
        counts = np.zeros(len(RULES))
        for _ in range(TRIALS // AT_ONCE):
            frame = trials(random, chance, "cluster" in design)
            counts += [warned(frame, rule, design) for rule in RULES.values()]
        print(f"| {name} |", " | ".join(f"{n:.0f}" for n in counts), "|", flush=True)
