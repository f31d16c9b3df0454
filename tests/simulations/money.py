"""Measures the coverage of rules and costs, and the power of planned trials.

python -m tests.simulations.money
"""

import argparse
from dataclasses import replace

import numpy as np
import polars as pl

from tests.simulations.coverage import EVERY, covers, simulate
from tests.simulations.tables import coverage_cell, print_columns
from tests.simulations.worlds import ORDER_VALUE, World

REBATE = 0.1
"""The part of a treated person's purchase that a coupon pays back."""
MONEY = {"value": "worth", "cost": "adjust", "incurred": "paid"}
TOTALS = [
    "incremental",
    "total_cost",
    "profit",
    "vs_everybody",
    "vs_random",
    "vs_reference",
    "vs_best_arm",
]


def with_money(world, frame):
    """Value and cost rise with the prognosis. A unit of effect is worth 1, and costs 0.5."""
    worth = (0.5 + pl.col("adjust")) / world.unit
    return frame.with_columns(
        merit=pl.col("score") / (2 * world.unit),
        worth=worth,
        paid=REBATE * worth * pl.col("outcome") * (pl.col("treatment") > 0),
    )


def outcome_scale(world):
    return {"rare": 1.0, "spend": ORDER_VALUE, "continuous": 100.0}[world.outcome]


def earnings(world, chosen, arm=1):
    """Extra outcome, cost and profit per person, given the chance of `arm` at each merit."""
    effect = world.effect(world.merits) if arm == 1 else 1.5 * world.effect(1 - world.merits)
    baseline_worth = outcome_scale(world) * (0.015 + 0.01 * 7 / 12) / world.unit
    share, extra = np.mean(chosen), np.mean(chosen * effect)
    cost = 0.5 * share + REBATE * (baseline_worth * share + extra / world.unit)
    return np.array([extra, cost, extra / world.unit - cost])


def reference_earnings(world):
    """Of `other > 0.7`, a score that misjudges half of the people."""
    return earnings(world, np.mean([(world.merits + s) % 1 > 0.7 for s in (0, 0.5)], axis=0))


def terms_covered(world, frame, table, own, others):
    truth = dict(zip(TOTALS[:3], own, strict=True)) | others
    truth |= {"roi": own[2] / own[1], "cost_per_incremental": own[1] / own[0]}
    truth["vs_reference"] = own[2] - reference_earnings(world)[2]
    weight = pl.col("weight").sum() if "weight" in world.design else pl.len()
    people = frame.group_by("replication", maintain_order=True).agg(n=weight)["n"].to_numpy()
    return {
        term: covers(rows, truth[term] * (people if term in TOTALS else 1))
        for (term,), rows in table.partition_by("term", as_dict=True).items()
    }


def rule(world, frame):
    frame, chosen = with_money(world, frame), world.merits > 0.6
    table = frame.uplift.policy(
        pl.col("merit") > 0.6, reference=pl.col("other") > 0.7, **MONEY, **world.study
    )
    own, everybody = earnings(world, chosen), earnings(world, 1.0)[2]
    others = {"share": 0.4, "effect": own[0] / 0.4, "vs_everybody": own[2] - everybody}
    others["lift"] = others["effect"] / (0.02 * outcome_scale(world))
    others["vs_random"] = own[2] - 0.4 * everybody
    found = terms_covered(world, frame, table, own, others)

    curve = frame.uplift.profit(points=5, **MONEY, **world.study).filter(pl.col("share") > 0)
    truth = [earnings(world, world.merits > 1 - share)[2] / share for share in curve["share"][:5]]
    points = covers(curve, np.resize(truth, len(curve)) * curve["n"].to_numpy())
    return found | {"profit curve": points}


def assignment(world, frame):
    merit, chance = pl.col("merit"), pl.col("propensity")
    study = world.study
    if "propensity" in study:
        study["propensity"] = {0: 1 - chance, 1: chance / 2, 2: chance / 2}
    frame = with_money(world, frame)
    table = frame.uplift.policy(
        assign=pl.when(merit > 0.6).then(1).when(merit < 0.3).then(2).otherwise(0),
        reference=(pl.col("other") > 0.7).cast(pl.Int8),
        **MONEY | {"cost": {1: "adjust", 2: 0.5}},
        **study,
    )
    own = earnings(world, world.merits > 0.6) + earnings(world, world.merits < 0.3, 2)
    random = 0.4 * earnings(world, 1.0)[2] + 0.3 * earnings(world, 1.0, 2)[2]
    best = max(earnings(world, 1.0, arm)[2] for arm in (1, 2))
    others = {"share": 0.7, "vs_random": own[2] - random, "vs_best_arm": own[2] - best}
    return terms_covered(world, frame, table, own, others)


def power(world, metric, shares, replications, pilot_rows=200_000):
    """How often a trial of the size planned from an even pilot rejects 0, in percent."""

    def sized(rows, treated):
        return replace(world, rows=rows, treated=treated, clusters=rows // 20)

    truth = world.truth()
    effect = {"at_k": truth.rate(0.2), "advantage": truth.rate(0.2) - truth.overall}
    effect = effect.get(metric, truth.area)
    options = {"k": 0.2} if metric in ("at_k", "advantage") else {}
    pilot = sized(pilot_rows, 0.5).draw(np.random.default_rng(0), 1)
    sizes = pilot.uplift.plan(
        metric, effect=effect, treated_share=shares, **options, **world.study
    )["n"]

    def rejects(world, frame):
        trial = frame.uplift(**world.study)
        table = getattr(trial, metric.replace("advantage", "at_k"))
        bound = table(**options)["advantage_low" if metric == "advantage" else "conf_low"]
        return {"power": bound.fill_null(0).to_numpy() > 0}

    found = {}
    for share, size in zip(shares, map(int, sizes), strict=True):
        batch = 100 if size < 50_000 else 20
        trials = simulate(rejects, sized(size, share), replications, batch=batch)
        found[f"{share:g} treated"] = trials["power"]
    return found


WORLDS = [
    World("rare", 0.3, rows=10_000),
    World("spend", 0.85, rows=10_000),
    World("continuous", 0.85, rows=2_000),
    World("continuous", 0.5, design=("cluster",), clusters=30, rows=2_000),
    World("spend", design=EVERY, rows=10_000),
]
THREE_ARMS = [
    World("rare", 0.65, rows=10_000),
    World("spend", 0.65, rows=10_000),
    World("continuous", 0.65, design=("cluster",), clusters=60, rows=2_000),
    World("continuous", 0.65, design=EVERY, rows=2_000),
]
PLANS = [
    *((World(outcome), "at_k") for outcome in ("rare", "spend")),
    *((World("continuous"), metric) for metric in ("auuc", "advantage")),
]
TABLES = {
    "rule": lambda n: {world.label: simulate(rule, world, n) for world in WORLDS},
    "assign": lambda n: {world.label: simulate(assignment, world, n, 2) for world in THREE_ARMS},
    "plan": lambda n: {
        f"{metric}, {world.outcome}": power(world, metric, [0.5, 0.9], n) for world, metric in PLANS
    },
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replications", type=int, default=500)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    for title in options.only:
        cell = "{:.1f}".format if title == "plan" else coverage_cell
        print_columns(title, TABLES[title](options.replications), cell)


if __name__ == "__main__":
    main()
