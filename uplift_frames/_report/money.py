"""Sums of money: how they are rounded, what they are for, and how a profit adds up."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from uplift_frames._plots.numbers import fixed, places_for, plain_number
from uplift_frames._report.blocks import Entry, Grid
from uplift_frames._report.contents import Contents, Terms
from uplift_frames._report.wording import Amount, Row, people, quoted


@dataclass(frozen=True)
class Money:
    terms: Terms
    outcome: str
    split: bool
    places: int
    lower_is_better: bool

    @classmethod
    def of(cls, contents: Contents) -> "Money":
        assert contents.terms is not None
        subject = contents.subject
        is_divided = subject.split is not None and not contents.arms
        outcome, places = quoted(subject.outcomes[0]), contents.money_places
        return cls(contents.terms, outcome, is_divided, places, subject.lower_is_better)

    @property
    def gained(self) -> str:
        """What treatment brings about, as a thing to count."""
        return f"{self.outcome} avoided" if self.lower_is_better else f"extra {self.outcome}"

    def __call__(self, amount: float) -> str:
        return fixed(amount, self.places if amount else 0)

    def round(self, amount: float) -> float:
        return round(amount, self.places)

    def amount(self, row: Row, name: str = "estimate") -> Amount:
        return replace(Amount.of(row, name), given_places=self.places)

    def basis(self, campaign: float) -> str:
        """The sentence that stands beside every sum."""
        said = f"Sums are for a campaign of {people(campaign)}, with {self.prices(self.terms)}."
        if self.terms.budget is None:
            return said
        divided = ", divided among the segments by their size" if self.split else ""
        return f"{said} There is a budget of {plain_number(self.terms.budget)}{divided}."

    def prices(self, terms: Terms) -> str:
        worth = f"each {self.gained} worth {_price(terms.value)}"
        if isinstance(terms.cost, Mapping):
            arms = " or ".join(f"{_price(cost)} for {quoted(a)}" for a, cost in terms.cost.items())
            cost = f"a cost per person of {arms}"
        else:
            cost = f"a cost of {_price(terms.cost)} per person treated" if terms.cost else "no cost"
        if terms.incurred is None:
            return f"{worth} and {cost}"
        return f"{worth} and {cost}, besides the extra {quoted(terms.incurred)}"

    def ledger(
        self, campaign: float, treated: Row, profit: Amount, seen: float | None = None
    ) -> Grid:
        """`treated` has `n`, `incremental` and `total_cost`. `seen` is the uncorrected profit.

        The worth and the optimism are differences of rounded sums, so that the lines add up.
        """
        assert profit.estimate is not None
        cost, net = self.round(treated["total_cost"]), self.round(profit.estimate)
        gross = net if seen is None else self.round(seen)
        gained = treated["incremental"]
        extra = f"{fixed(gained, max(places_for(gained, 4), 0))} {self.gained}"
        lines = [
            (Entry(f"The worth of {extra}"), gross + cost),
            (Entry(f"The cost of treating {people(treated['n'])}"), -cost),
        ]
        if gross != net:
            why = "The best of many choices looks better than it is."
            lines += [
                (Entry("Profit in these rows"), gross),
                (Entry("Winner's curse", why), net - gross),
            ]
        return Grid(
            "How the profit adds up",
            self.basis(campaign),
            (),
            [[name, Entry(self(amount))] for name, amount in lines],
            totals=[[Entry("Profit" if seen is None else "Profit to expect"), profit.entry]],
        )


def _price(price: float | str) -> str:
    return f"the amount in {quoted(price)}" if isinstance(price, str) else plain_number(price)
