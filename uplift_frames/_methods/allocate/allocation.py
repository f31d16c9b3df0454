"""Sharing one budget among several treatments (Sverdrup, Wu, Athey and Wager).

Upgrades are bought in order of their return on cost, so a budget is a cut through their ranking.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from uplift_frames._backends.base import term_column
from uplift_frames._backends.hull import FREE
from uplift_frames._core.arrays import (
    Flags,
    Floats,
    Index,
    null_unless,
    running_sums,
    safe_divide,
    sum_by,
)
from uplift_frames._core.cuts import ROUNDING, Cuts, cut_at_mass
from uplift_frames._core.estimate import Estimate
from uplift_frames._core.influence import Influence
from uplift_frames._core.sums import Term
from uplift_frames._core.tally import Tally
from uplift_frames._methods.allocate.upgrades import Offers
from uplift_frames._ranking.rank import tie_map
from uplift_frames._trial.trial import Needs, Row, Trial


def path_needs(cuts: Callable[[Tally], Sequence[Cuts]]) -> Needs:
    return Needs(False, ("Yt", "cost0", "people"), ("steps",), cuts=cuts, located=True)


def offers_in(trial: Trial, prices: Sequence[float | str]) -> tuple[Offers, Floats, Floats]:
    """The arms' means and chances; and each segment's rows, and their weight."""
    arms = range(len(trial.arms))

    def sums(row: Row) -> dict[str, object]:
        found = {"N": row["w"]}
        for arm in arms:
            size = row.when(row.arm("arm") == arm, row["w*ipw"], 0.0)
            found |= {f"size{arm}": size, f"sum{arm}": size * row["y"]}
        return found

    totals = trial.totals(sums)
    sizes, outcomes = (np.array([totals[f"{name}{a}"] for a in arms]) for name in ("size", "sum"))
    scales = np.ones_like(sizes) if trial.design.propensity else totals["N"] / sizes
    return Offers(prices, outcomes / sizes, scales), totals["rows"], totals["N"]


def cut_at_budgets(tally: Tally, segment: Index, budgets: Floats) -> Cuts:
    return _after_the_free(cut_at_mass(tally, segment, budgets, "cost0"))


def _after_the_free(cuts: Cuts) -> Cuts:
    """Upgrades that cost nothing come first, and even a budget of 0 buys them."""
    return replace(cuts, fraction=np.where(cuts.within_tie["cost0"] == 0, 1.0, cuts.fraction))


def gain_at_margin(cuts: Cuts) -> Floats:
    """The marginal gain per cost, estimated from 2 sqrt(steps) steps on each side of each cut."""
    place, reach = cuts.sums["steps"], 2 * np.sqrt(cuts.total["steps"])
    ends = ((place + side * reach).clip(min=0) for side in (-1, 1))
    above, below = (
        _after_the_free(cut_at_mass(cuts.tally, cuts.segment, end, "steps")).sums for end in ends
    )
    return safe_divide(below["Yt"] - above["Yt"], below["cost0"] - above["cost0"])


def net_gain(cuts: Cuts, value: float, price: Floats) -> Estimate:
    """Per person: `value` times the gain above each cut, less `price` times its cost."""
    people = cuts.total["people"]
    above = {"Yt": value / people, "cost0": -price / people}
    net = cuts.sums.dot(above)
    influence = Influence(cuts.tally, cuts.segment, {"people": -net / people}, ((cuts, above),))
    return Estimate(cuts.segment, net, lambda: influence)


def gain_within(cuts: Cuts, budgets: Floats) -> Estimate:
    """The gain per person at fixed budgets. Money spent on one person is lost at the margin."""
    binds = budgets <= cuts.total["cost0"] * (1 + ROUNDING)
    margin = np.where(binds, gain_at_margin(cuts), 0.0)
    return replace(net_gain(cuts, 1.0, margin), value=cuts.sums["Yt"] / cuts.total["people"])


def returns_around(tally: Tally, tie: Index) -> tuple[Floats, Floats]:
    """The highest return on cost below each tie group, or 0; and the lowest in it.

    Any higher price buys the free upgrades alone, so a modest one stands for their return.
    """
    after = tie + 1
    is_last = after == tally.starts[tally.segment_of(tie) + 1]
    left_out = np.where(is_last, 0.0, tally.scores.highest(after.clip(max=len(tally) - 1)))
    lowest = tally.scores.lowest(tie)
    return left_out, np.where(lowest < FREE, lowest, np.where(left_out > 0, 3 * left_out, 1.0))


def thresholds(cuts: Cuts) -> Floats:
    """A price at which just the upgrades bought are worth it; null where a tie is split."""
    # Any price between two tie groups will do, and the midpoint is safe from rounding.
    between = np.mean(returns_around(cuts.tally, cuts.tie), axis=0)
    splits = (cuts.fraction > 0) & (cuts.within_tie["steps"] > 1)
    inside = null_unless(~splits, cuts.tally.scores.highest(cuts.tie))
    buys_all = cuts.mass >= cuts.total["cost0"] * (1 - ROUNDING)
    return np.where(buys_all, 0.0, np.where(cuts.fraction == 1, between, inside))


def edges_around(tally: Tally, ties: Index) -> Index:
    """Cell edges that isolate each of these tie groups."""
    return np.unique(np.concatenate([tally.starts, ties, ties + 1]))


def with_terms(upgrades: Trial, cuts: Cuts, terms: Iterable[Term]) -> Cuts:
    """Add further terms to the cuts' tally, summing them only between the cuts.

    Most terms concern the people whom the trial gave one arm, and come once for each arm. Summing
    by cell and arm gives them all from one term, so the work does not grow with the arms squared.
    """
    tally, edges, design = cuts.tally, edges_around(cuts.tally, cuts.tie), cuts.tally.design
    wanted = {term: _for_any_arm(term) for term in map(design.simplify, terms)}
    arms, col = len(upgrades.arms), upgrades.rows.col
    cells = np.repeat(np.arange(len(edges) - 1), np.diff(edges))
    rows = tie_map(tally).attach(upgrades.rows, {"cell": cells})
    rows = rows.with_columns({"segment": col("cell") * rows.lit(arms) + col("arm")})
    shared = sorted({term for term, _ in wanted.values()})
    table = rows.sum_terms(["segment"], shared, design).collect().sort("segment")
    cell, given = np.divmod(table["segment"].to_numpy(), arms)
    of_arm: dict[int | None, Index | slice] = {a: np.flatnonzero(given == a) for a in range(arms)}
    of_arm[None] = slice(None)
    pooled, further = tally.pooled(edges), {}
    for term, (summed, arm) in wanted.items():
        at = of_arm[arm]
        own = sum_by(cell[at], table[term_column(summed)].to_numpy()[at], len(pooled))
        further[term] = running_sums(own, pooled.starts)
    pooled = replace(pooled, cumulative={**pooled.cumulative, **further})
    return replace(cuts, tally=pooled, tie=np.searchsorted(edges, cuts.tie))


def _for_any_arm(term: Term) -> tuple[Term, int | None]:
    """If the term is 0 outside one arm of the trial: its form for a row's own arm, and that arm."""
    arm = next((name[5:] for name in term if name.startswith("given")), None)
    if arm is None:
        return term, None
    own = {f"moved{arm}": "moved_own", f"seen{arm}": "seen_own"}
    return tuple(sorted(own.get(name, name) for name in term if name != f"given{arm}")), int(arm)


def moved(arm: int) -> Term:
    """The term whose sum above a cut is the weight of those who get that arm."""
    return ("w", f"moved{arm}")


def share_of(cuts: Cuts, arm: int) -> Floats:
    """The share of people who get that arm, from cuts that have the term `moved(arm)`."""
    share = cuts.sums.term(moved(arm)) / cuts.total["people"]
    return np.where(share < ROUNDING, 0.0, np.minimum(share, 1.0))


def observed(arm: int) -> Term:
    """Summed above a cut: the people whom the trial gave that arm, among those who get it there.

    The control's counts those who are moved away from it, and so is negative.
    """
    return (f"moved{arm}", f"given{arm}")


def has_both_arms(cuts: Cuts, arms: int) -> Flags:
    """Whether those who get an arm include a control, and someone to whom the trial gave theirs."""
    controls, *treated = (cuts.sums.term(observed(arm)) for arm in range(arms))
    both: Flags = (controls < 0) & (np.sum(treated, axis=0) > 0)
    return both
