"""One segment's share of the tables, and the few facts that every part of its section needs."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from uplift_frames._errors import BIAS
from uplift_frames._report.contents import Contents
from uplift_frames._report.wording import Amount, Row, quoted
from uplift_frames._rules.forms import Allocation, Targeting


@dataclass(frozen=True)
class Section:
    contents: Contents
    segment: int

    @property
    def title(self) -> str | None:
        split = self.contents.subject.split
        return split.titles[self.segment] if split else None

    def table(self, name: str) -> pl.DataFrame:
        return self.contents.tables[name].filter(pl.col("segment") == self.segment)

    def rows(self, table: str, model: str | None = None) -> list[Row]:
        """None of a table that was not asked for."""
        if table not in self.contents.tables:
            return []
        rows = self.table(table).iter_rows(named=True)
        return [row for row in rows if model is None or model == row["model"]]

    @property
    def people(self) -> float:
        """In this segment of the campaign."""
        return float(self.table("headcount")["campaign"].item())

    @property
    def scale(self) -> float:
        """People in the campaign for each person whom this section analyses."""
        return self.people / float(self.table("headcount")["n"].item())

    @property
    def budget(self) -> float | None:
        """`choose` divides the budget among the segments in proportion to their size."""
        terms, counts = self.contents.terms, self.contents.tables["headcount"]
        if terms is None or terms.budget is None:
            return None
        return terms.budget * (self.people / float(counts.unique("by_segment")["campaign"].sum()))

    @property
    def arm(self) -> str:
        assert self.contents.subject.split is not None
        return self.contents.subject.split.keys[self.segment][-1]

    @property
    def level(self) -> float:
        return self.contents.level

    @property
    def outcome(self) -> str:
        return quoted(self.contents.subject.outcomes[0])

    @property
    def binary(self) -> bool:
        return bool(self.contents.tables["headcount"]["binary"][0])

    @property
    def unit(self) -> str:
        if self.contents.subject.ratios:
            return ""
        return "percentage points" if self.binary else "per person"

    @property
    def effect_name(self) -> str:
        return "Reduction" if self.contents.subject.lower_is_better else "Treatment effect"

    def verb(self, sign: int) -> str:
        """What a treatment does to the outcome, where its estimate has this sign."""
        return "raise" if (sign > 0) != self.contents.subject.lower_is_better else "lower"

    @cached_property
    def overall(self) -> Row:
        """The average treatment effect, with each arm's size and mean."""
        return (self.rows("effect") or self.rows("at_k", self.leader))[-1]

    def effect(self, row: Row, name: str = "estimate") -> Amount:
        return Amount.of(row, name, 100 if self.binary else 1)

    def warned_of(self, kind: str) -> bool:
        return any(
            each.kind == kind and self.segment in (each.segments or [self.segment])
            for each in self.contents.warnings
        )

    @cached_property
    def models(self) -> list[Row]:
        """The rows of `summary`, highest Qini first."""
        return self.rows("summary")

    def judged(self, *verdicts: str) -> list[Row]:
        """The models whose standing against random targeting has one of these codes."""
        return [row for row in self.models if row["against_random"] in verdicts]

    @cached_property
    def constant(self) -> list[str]:
        """The models that give everyone the same score."""
        ties = (row for row in self.rows("check") if row["check"] == "ties")
        return [row["model"] for row in ties if round(row["value"] or 0, 9) == 1]

    @cached_property
    def gaps(self) -> list[Row]:
        """The models whose ranking has a stretch that lacks an arm."""
        return self.judged("no_overlap")

    @cached_property
    def _answered(self) -> set[str]:
        """The models that have an estimate in some fifth of their ranking."""
        return {row["model"] for row in self.rows("bins") if row["estimate"] is not None}

    @cached_property
    def biased(self) -> bool:
        """Whether a check found bias, and so left this segment without estimates."""
        if not any(map(self.warned_of, BIAS)):
            return False
        if self.contents.advice and self.contents.arms:
            return self.contents.advice.share is None or self.contents.advice.profit is None
        if self.contents.confirms:
            return self.table("policy").filter(term="profit")["estimate"].item() is None
        return (
            not self._answered if self.models else self.table("effect")["estimate"].item() is None
        )

    @cached_property
    def withholds(self) -> bool:
        """Whether bias, in the arms or in their costs, leaves this segment without advice."""
        advice = self.contents.advice
        unknown = advice is not None and advice.segments[self.segment]["share"] is None
        return self.biased or (unknown and any(map(self.warned_of, BIAS)))

    @property
    def choice(self) -> Row | None:
        """The advice for this segment, with the columns of `cutoff`."""
        if self.contents.advice is None or self.withholds:
            return None
        row = self.contents.advice.segments[self.segment]
        return None if row["share"] is None else row

    @property
    def uses_model(self) -> bool:
        """Whether the rule that is advised reads a score in this segment."""
        if self.contents.rule is None or self.choice is None:
            return False
        form = self.contents.rule.form
        return (
            bool(form.scores)
            if isinstance(form, Allocation)
            else form.selections[self.segment].ranks
        )

    @property
    def ranks_by_profit(self) -> bool:
        """Whether that rule ranks by the return on cost, rather than by the score itself."""
        form = self.contents.rule.form if self.contents.rule else None
        return isinstance(form, Targeting) and form.selections[self.segment].by_profit is not None

    @cached_property
    def leader(self) -> str:
        """The model that the sentences on the ranking are about."""
        ranking = [row for row in self.models if row["model"] not in self.constant]
        first, *_ = (
            [row for row in self.gaps if row["model"] in self._answered]
            or self.judged("better")
            or ranking
            or self.models
        )
        return str(first["model"])

    def by_model(self, model: str, preposition: str = "by") -> str:
        """Names it, where there are others."""
        return f" {preposition} {quoted(model)}" * (len(self.models) > 1)
