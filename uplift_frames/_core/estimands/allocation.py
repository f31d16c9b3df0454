"""Sharing one budget among several treatments (Sverdrup, Wu, Athey and Wager)."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from uplift_frames._core.arrays import Floats, Index, null_unless, over, sum_by
from uplift_frames._core.cuts import ROUNDING
from uplift_frames._core.variance.clusters import running_products

Accumulate: TypeAlias = Callable[[Floats, dict[str, Floats]], tuple[Floats, dict[str, Floats]]]
"""From a score and columns per step: the distinct scores, highest first, and cumulative sums."""


@dataclass(frozen=True)
class People:
    """One segment. Arm 0 is control; `scores` and `costs` are [arm - 1, row]."""

    arm: Index
    outcome: Floats
    weight: Floats
    """Of all the row's `copies` together."""
    copies: Floats
    clustered: bool
    inverse_propensity: Floats | None
    unit: Index
    """Each row's cluster, or without clusters its own number."""
    scores: Floats
    costs: Floats

    def evaluation(self) -> tuple[Floats, Floats]:
        """Each arm's mean, and each row's weighted residual: w (y - mean) / p."""
        arms = len(self.scores) + 1
        if self.inverse_propensity is None:
            weight = (
                self.weight * (self.weight.sum() / sum_by(self.arm, self.weight, arms))[self.arm]
            )
        else:
            weight = self.weight * self.inverse_propensity
        means = sum_by(self.arm, weight * self.outcome, arms) / sum_by(self.arm, weight, arms)
        return means, weight * (self.outcome - means[self.arm])


@dataclass(frozen=True)
class Steps:
    """Upgrades of one row from one arm to a dearer and better one."""

    row: Index
    old_arm: Index
    new_arm: Index
    extra_cost: Floats
    ratio: Floats
    """Extra score per extra cost."""

    def cost_and_gain(self, people: People) -> tuple[Floats, Floats]:
        means, residual = people.evaluation()
        weight, arm = people.weight[self.row], people.arm[self.row]
        gain = weight * (means[self.new_arm] - means[self.old_arm])
        gain += residual[self.row] * (1.0 * (arm == self.new_arm) - (arm == self.old_arm))
        return weight * self.extra_cost, gain


def hull_steps(scores: Floats, costs: Floats) -> Steps:
    """Walk every row's upper-left concave hull of (cost, score) from (0, 0), all rows at once."""
    row = np.arange(scores.shape[1])
    arm, ceiling = np.zeros(len(row), dtype=np.int32), np.full(len(row), np.inf)
    score, cost, rounds = np.zeros(len(row)), np.zeros(len(row)), []
    while len(row):
        best, best_ratio = np.zeros_like(arm), np.zeros(len(row))
        best_cost = np.full(len(row), np.inf)
        for other in range(len(scores)):
            extra = costs[other].take(row) - cost
            ratio = (scores[other].take(row) - score) / extra
            # On a straight stretch of the hull, stop at each arm: the cheaper comes first.
            as_good = (ratio == best_ratio) & (ratio > 0) & (extra < best_cost)
            better = np.flatnonzero((extra > 0) & ((ratio > best_ratio) | as_good))
            best[better] = other + 1
            best_ratio[better], best_cost[better] = ratio.take(better), extra.take(better)
        moves = np.flatnonzero(best > 0)
        row, ceiling = row[moves], np.minimum(best_ratio, ceiling)[moves]  # against rounding
        rounds.append((row, arm[moves], best[moves], best_cost[moves], ceiling))
        arm = best[moves]
        score, cost = scores[arm - 1, row], costs[arm - 1, row]
    return Steps(*(np.concatenate(parts) for parts in zip(*rounds, strict=True)))


class Path:
    """All upgrades in order of their ratio, with equal ratios pooled into blocks."""

    def __init__(self, people: People, scores: Floats, accumulate: Accumulate) -> None:
        self.people, self.steps = people, hull_steps(scores, people.costs)
        self.cost, self.gain = self.steps.cost_and_gain(people)
        columns = {"cost": self.cost, "gain": self.gain, "steps": people.copies[self.steps.row]}
        self.ratios, sums = accumulate(self.steps.ratio, columns)
        self.cumulative = {name: np.append(0.0, values) for name, values in sums.items()}
        self.total_cost = float(self.cumulative["cost"][-1])

    def at(self, name: str, position: Floats, axis: str = "cost") -> Floats:
        values: Floats = np.interp(position, self.cumulative[axis], self.cumulative[name])
        return values

    def cut(self, budgets: Floats) -> tuple[Index, Floats]:
        """The block in which each budget runs out, and the fraction of it that is taken."""
        cost = self.cumulative["cost"]
        block = np.searchsorted(cost[1:], budgets * (1 - ROUNDING)).clip(max=len(cost) - 2)
        return block, over(budgets - cost[block], cost[block + 1] - cost[block]).clip(0, 1)

    def thresholds(self, budgets: Floats) -> Floats:
        """A price at which just the upgrades bought are worth it; null where a tie is split."""
        block, fraction = self.cut(budgets)
        # Between blocks any price in the gap will do, and its middle is safe from rounding.
        between = (self.ratios[block] + np.append(self.ratios, 0.0)[block + 1]) / 2
        splits = (fraction > 0) & (np.diff(self.cumulative["steps"])[block] > 1)
        whole = budgets >= self.cumulative["cost"][block + 1] * (1 - ROUNDING)
        price = np.where(whole, between, null_unless(~splits, self.ratios[block]))
        return np.where(budgets >= self.total_cost * (1 - ROUNDING), 0.0, price)

    def cells(self, block: Index) -> tuple[Index, Index, int]:
        """Pool the steps between cut blocks: each step's cell, each cut's cell, and the count."""
        ratios = np.unique(-self.ratios[block])
        above = np.searchsorted(ratios, -self.steps.ratio)
        cell = 2 * above + (ratios.take(above, mode="clip") == -self.steps.ratio)
        return cell, 2 * np.searchsorted(ratios, -self.ratios[block]) + 1, 2 * len(ratios) + 1

    def shares(self, budgets: Floats) -> Floats:
        """[arm - 1, budget]: the share of people who get each arm."""
        (block, fraction), steps = self.cut(budgets), self.steps
        cell, cut_cell, cells = self.cells(block)
        weight, shares = self.people.weight[steps.row] / self.people.weight.sum(), []
        for arm in range(1, len(self.people.scores) + 1):
            moved = sum_by(
                cell, weight * (1.0 * (steps.new_arm == arm) - (steps.old_arm == arm)), cells
            )
            shares.append(moved.cumsum()[cut_cell] - (1 - fraction) * moved[cut_cell])
        return np.where(np.array(shares) < ROUNDING, 0.0, np.minimum(shares, 1.0))

    def squared_influence(self, budgets: Floats) -> Floats:
        """f = x - w mean(x), with x the row's gain less lambda times its cost, above the cut."""
        steps, weight, unit = self.cumulative["steps"], self.people.weight, self.people.unit
        place, reach = self.at("steps", budgets), 2 * np.sqrt(steps[-1])
        ends = [
            {n: self.at(n, place + side * reach, "steps") for n in ("gain", "cost")}
            for side in (-1, 1)
        ]
        margin = over(ends[1]["gain"] - ends[0]["gain"], ends[1]["cost"] - ends[0]["cost"])
        margin[budgets > self.total_cost * (1 + ROUNDING)] = 0.0  # a slack budget binds nobody
        mean = (self.at("gain", budgets) - margin * self.at("cost", budgets)) / weight.sum()

        block, fraction = self.cut(budgets)
        cell, cut_cell, cells = self.cells(block)
        # Each row's own weight goes in one more cell, past every cut.
        keys = np.concatenate(
            [unit[self.steps.row] * (cells + 1) + cell, unit * (cells + 1) + cells]
        )
        # Asking for the index selects a merge sort, and the keys are a few sorted runs.
        entries, _, entry = np.unique(keys, return_index=True, return_inverse=True)
        of_step, of_row = entry[: len(cell)], entry[len(cell) :]
        values = {
            "gain": sum_by(of_step, self.gain, len(entries)),
            "cost": sum_by(of_step, self.cost, len(entries)),
            "N": sum_by(of_row, weight, len(entries)),
        }
        if not self.people.clustered:  # m copies of f have the squares of one sqrt(m) f
            root = np.sqrt(self.people.copies)[entries // (cells + 1)]
            values = {name: sums / root for name, sums in values.items()}
        products = running_products(
            *np.divmod(entries, cells + 1),
            values,
            np.array([0, cells + 1]),
            (np.zeros(len(budgets), dtype=np.intp), cut_cell, fraction),
            [{"gain": np.ones(len(budgets)), "cost": -margin}],
            [{"N": -mean}],
        )
        return products[0, 0]  # type: ignore[no-any-return]

    def jackknife_changes(self, budgets: Floats) -> Iterator[Floats]:
        """Leave out each cluster in turn, with the same budget per person."""
        place, people = np.searchsorted(-self.ratios, -self.steps.ratio) + 1, self.people
        for left_out in range(people.unit.max() + 1):
            kept = replace(people, weight=people.weight * (people.unit != left_out))
            cost, gain = (
                sum_by(place, values, len(self.ratios) + 1).cumsum()
                for values in self.steps.cost_and_gain(kept)
            )
            share = kept.weight.sum() / people.weight.sum()
            yield np.interp([budgets * share], cost, gain) / share - self.at("gain", budgets)
