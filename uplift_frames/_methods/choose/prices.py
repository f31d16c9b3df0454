"""The best price for a rule of arms, against the baseline of one arm for everybody."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Floats, Index, Table
from uplift_frames._core.cuts import ROUNDING, Cuts, cut_after, even_shares
from uplift_frames._core.draws import normal_draws
from uplift_frames._core.estimate import Slice
from uplift_frames._core.tally import Tally
from uplift_frames._inference.covariance import dof, units_of
from uplift_frames._inference.measure import measure
from uplift_frames._methods.allocate import allocation
from uplift_frames._methods.allocate.api import Market, Menu
from uplift_frames._methods.allocate.upgrades import Offers, ranked_upgrades
from uplift_frames._methods.choose.candidates import ArmVariances, band_widening
from uplift_frames._methods.choose.contest import Candidates, Contest
from uplift_frames._methods.choose.cutoff import OF_PICK, Cutoff
from uplift_frames._methods.choose.optimism import Confidence, described, with_limits, with_verdicts
from uplift_frames._methods.choose.price_covariance import costs_of_arms, covariance_at_prices
from uplift_frames._methods.money import OUTCOME
from uplift_frames._methods.policy.own_rows import trial_totals
from uplift_frames._ranking.rank import unranked
from uplift_frames._rules.thresholds import short_number
from uplift_frames._trial.trial import Needs, Row, Trial

_NARROWEST = 1e-9
"""Returns on cost that are closer than this, relative to their size, count as tied. A rule works
out `score - price * cost`, whose rounding could put them in the other order."""
_SQUARES = ("YYt", "YYc")
_FIRST = np.zeros(1, dtype=np.intp)
"""The one segment, and its first stratum."""


@dataclass(frozen=True)
class BestPrice:
    """One row of `cutoff`'s columns, whose `threshold` is the price.

    Beside them are the number of the `arm` that everybody gets, or 0; all the `people`; the
    `trial_totals`; and each arm's `score_range`.
    """

    menu: Menu
    value: float
    budget: float | None
    points: int

    columns = Cutoff.columns

    def needs(self, uncertain: bool) -> Needs:
        return Needs(False)

    def parts(self, trial: Trial) -> Iterator[Table]:
        market = self.menu.market(trial)
        choice = self._choose(trial, market) if market.usable[0] else None
        row: dict[str, Any] = dict.fromkeys(OF_PICK, np.nan if choice is None else 0.0)
        row |= {"model": None, "baseline": None, "treat_all": np.nan, "arm": 0}
        row |= {"uses_model": False, "segment": 0, "people": market.people[0] * market.scale}
        row |= choice or {}
        scores = trial.study.role("score")
        read = {str(each.label): each.key for each in scores if row["uses_model"]}
        ends = trial.totals(lambda _: {}, lambda of: {each.key: of[each.key] for each in scores})
        ranges = [(ends[f"low_{each.key}"][0], ends[f"high_{each.key}"][0]) for each in scores]
        row |= {"trial_totals": trial_totals(trial, read), "score_range": dict(enumerate(ranges))}
        yield with_verdicts({name: np.array([value]) for name, value in row.items()})

    @property
    def _limit(self) -> float:
        return np.inf if self.budget is None else self.budget

    def _budgets(self, tally: Tally, scale: float) -> Floats:
        most = min(tally.total["cost0"][0], self._limit / scale)
        budgets: Floats = most * even_shares(self.points)[1:]
        return budgets

    def _candidates(self, trial: Trial, market: Market) -> tuple[Candidates, Cuts]:
        """The prices, with their cuts through the upgrades; and then each arm for everybody."""
        scale, arms, offers = market.scale, range(len(trial.arms)), market.offers

        def grid(tally: Tally) -> list[Cuts]:
            budgets = self._budgets(tally, scale)
            return [allocation.cut_at_budgets(tally, _FIRST.repeat(len(budgets)), budgets)]

        upgrades = ranked_upgrades(trial, offers, allocation.path_needs(grid))
        ties = _nearest_edges(upgrades.tally, self._budgets(upgrades.tally, scale))
        cuts = cut_after(upgrades.tally, _FIRST.repeat(len(ties)), ties)
        terms = [allocation.moved(0), *map(allocation.observed, arms)]
        detailed = allocation.with_terms(upgrades.trial, cuts, terms)
        kept = np.flatnonzero(allocation.has_both_arms(detailed, len(arms)))
        cuts, detailed = cuts.take(kept), detailed.take(kept)

        def costs(row: Row) -> dict[str, Any]:
            each = enumerate(costs_of_arms(row.rows, offers), start=1)
            return {f"cost_of_{arm}": row["w"] * cost for arm, cost in each}

        everyone, spent = market.people[0], trial.totals(costs)
        sums = {
            "n": (-detailed.sums.term(allocation.moved(0)), [everyone] * len(arms[1:])),
            "incremental": (cuts.sums["Yt"], (offers.means - offers.means[0])[1:] * everyone),
            "total_cost": (cuts.sums["cost0"], [spent[f"cost_of_{arm}"] for arm in arms[1:]]),
        }
        table = {name: np.append(*parts) * scale for name, parts in sums.items()}
        people = everyone * scale
        table["share"] = np.minimum(table["n"] / people, 1.0)
        table["estimate"] = self.value * table["incremental"] - table["total_cost"]
        table["arm"] = np.append(np.zeros(len(cuts), dtype=np.intp), arms[1:])
        table["fits"] = (table["arm"] == 0) | (table["total_cost"] <= self._limit * (1 + ROUNDING))
        rounded = np.minimum(table["total_cost"], self._limit)
        table["total_cost"] = np.where(table["fits"], rounded, table["total_cost"])

        units, profits = units_of(trial, market.rows, market.usable), table["estimate"] / people
        covariance = covariance_at_prices(trial, offers, upgrades, units, self.value, cuts, profits)
        return Candidates(table, covariance * people**2, [*map(str, self.menu.arms)]), cuts

    def _choose(self, trial: Trial, market: Market) -> dict[str, Any] | None:
        """The pick's columns. None if the candidates have no errors."""
        curve, cuts = self._candidates(trial, market)
        if np.isnan(curve.covariance).any():
            trial.warnings.refuse(
                market.usable,
                lambda _: (
                    "leaving out a single cluster leaves out an arm, so there is no standard "
                    "error; more clusters are needed"
                ),
            )
            return None
        contest = Contest([curve], normal_draws(curve.covariance, zeros=1))
        pick, confidence = contest.with_models, Confidence(trial.level, dof(trial)[0])
        treat_all = {"treat_all": curve.table["estimate"][len(cuts) :].max()}
        if not pick.column:
            return described(contest, pick, confidence) | treat_all | {"threshold": np.inf}

        # The pick is judged as a slice: those who got the rule's own arm, against the controls.
        arms, at = contest.column("arm", 0).tolist(), pick.column
        price = -np.inf if arms[at] else _short_price(cuts.tally, cuts.tie[[at - 1]])
        gives = partial(_arm_given, market.offers, price, arms[at])
        compared = _compared(trial, gives, 0)
        widening = _widening(compared).repeat(len(curve))
        curve.table.update(widening=widening, gain_widening=widening)
        if pick.reference and pick.reference in contest.fitting:
            differing = _compared(trial, gives, arms[pick.reference])
            curve.table["gain_widening"] = _widening(differing).repeat(len(curve))
        choice = described(contest, pick, confidence)
        own = measure(trial, compared.tally, lambda _: [Slice(compared).effect() * self.value])
        chosen = {name: np.array([value]) for name, value in choice.items()}
        limits = with_limits(trial, chosen, own, choice["n"])
        return choice | treat_all | {n: v.item() for n, v in limits.items()} | {"threshold": price}


def _nearest_edges(tally: Tally, budgets: Floats) -> Index:
    """The tie groups nearest 0 and each budget, within the last, after which a price can cut."""
    ties = np.flatnonzero(tally.through(slice(None))["cost0"] <= budgets[-1] * (1 + ROUNDING))
    below, lowest = allocation.returns_around(tally, ties)
    typical = np.median(lowest) if len(ties) else 0.0
    ties = ties[lowest - below > _NARROWEST * np.maximum(lowest, typical)]
    costs = np.append(0.0, tally.through(ties)["cost0"])  # place 0 is nobody
    nearest = np.unique(
        np.searchsorted((costs[:-1] + costs[1:]) / 2, np.append(0.0, budgets), side="right")
    )
    return ties[nearest[nearest > 0] - 1]


def _short_price(tally: Tally, tie: Index) -> float:
    """A short price for the cut: 0 if it buys every upgrade, so lower new scores get theirs."""
    (below,), (lowest,) = allocation.returns_around(tally, tie)
    return (short_number(below, lowest) or 0.0) if below > 0 else 0.0


def _arm_given(offers: Offers, price: float, to_everybody: int, row: Row) -> Any:
    """The number of the arm that the rule gives a row."""
    given = row.arm("arm") * 0 + to_everybody
    if to_everybody:
        return given
    costs = enumerate(costs_of_arms(row.rows, offers))
    margins = [row[f"score{place}"] - price * cost for place, cost in costs]
    best = row.rows.greatest(margins)
    for arm, margin in enumerate(margins, start=1):
        given = row.when((margin == best) & (margin > 0), arm, given)
    return given


def _compared(trial: Trial, gives: Callable[[Row], Any], other: int) -> Cuts:
    """The rule against the `other` arm, as a two-arm trial of the people on whom they differ.

    Those who got the rule's own arm count as treated, and those who got `other` as controls.
    """

    def stratum(row: Row) -> Any:
        given, got = gives(row), row.arm("arm")
        return row.when((given != other) & ((got == given) | (got == other)), 0, 1)

    def as_treated(row: Row) -> dict[str, Any]:
        return {"t": row.arm("arm") != other}

    needs = Needs(True, counts=("hits_t", "hits_c", *_SQUARES))
    return cut_after(unranked(trial, needs, "rule", (stratum, 2), as_treated), _FIRST, _FIRST)


def _widening(compared: Cuts) -> Floats:
    return band_widening(compared.sums, ArmVariances.of(compared.sums, _SQUARES, OUTCOME))
