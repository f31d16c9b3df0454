"""Sums of money: how they are rounded, what they are for, and how a profit adds up."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from uplift_frames._plots.numbers import fixed, places_for, plain_number
from uplift_frames._report.blocks import Entry, Grid
from uplift_frames._report.contents import Contents, Terms
from uplift_frames._report.wording import Amount, Row, people, quoted


@dataclass(frozen=True)
class Money:
    """All sums on a page share their decimal places, so they add up and read the same anywhere."""

    terms: Terms
    outcome: str
    split: bool
    places: int

    @classmethod
    def of(cls, contents: Contents) -> "Money":
        """Whole units, unless the largest sum is under 100."""
        assert contents.terms is not None
        table = contents.tables["policy" if contents.confirms else "profit"]
        if contents.confirms:
            table = table.filter(table["term"].is_in(["total_cost", "profit", "vs_everybody"]))
        largest = max(table["estimate"].drop_nulls().abs(), default=0.0)
        outcome, split = quoted(contents.subject.outcomes[0]), contents.subject.split is not None
        return cls(contents.terms, outcome, split, max(places_for(largest, 3), 0))

    def __call__(self, amount: float) -> str:
        return fixed(amount, self.places if amount else 0)

    def round(self, amount: float) -> float:
        return round(amount, self.places)

    def amount(self, row: Row) -> Amount:
        return replace(Amount.of(row), given_places=self.places)

    def basis(self, campaign: float) -> str:
        """The sentence that stands beside every sum."""
        said = f"Sums are for a campaign of {people(campaign)}, with {self.prices(self.terms)}."
        if self.terms.budget is None:
            return said
        divided = ", divided among the segments by their size" if self.split else ""
        return f"{said} There is a budget of {plain_number(self.terms.budget)}{divided}."

    def prices(self, terms: Terms) -> str:
        worth = f"each extra {self.outcome} worth {_price(terms.value)}"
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
        """`treated` has `n`, `incremental` and `total_cost`. `seen` is the profit before luck.

        The worth and the luck are differences of rounded sums, so that each line follows exactly.
        """
        assert profit.estimate is not None
        cost, net = self.round(treated["total_cost"]), self.round(profit.estimate)
        gross = net if seen is None else self.round(seen)
        gained = treated["incremental"]
        extra = f"{fixed(gained, max(places_for(gained, 4), 0))} extra {self.outcome}"
        lines = [
            (Entry(f"The worth of {extra}"), gross + cost),
            (Entry(f"The cost of treating {people(treated['n'])}"), -cost),
        ]
        if seen is not None:
            why = "The best of many choices looks better than it is."
            lines += [(Entry("Profit in these rows"), gross), (Entry("Luck", why), net - gross)]
        return Grid(
            "How the profit adds up",
            self.basis(campaign),
            (),
            [[name, Entry(self(amount))] for name, amount in lines],
            totals=[[Entry("Profit" if seen is None else "Profit to expect"), profit.entry]],
        )


def _price(price: float | str) -> str:
    return f"the amount in {quoted(price)}" if isinstance(price, str) else plain_number(price)
