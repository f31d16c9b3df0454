"""One segment's share of the tables, and the few facts that every part of its section needs."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from uplift_frames._report.contents import Contents
from uplift_frames._report.wording import Amount, Row, quoted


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
        return float(self.table("headcount")["n"].sum()) * self.contents.scale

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
        return "percentage points" if self.binary else "per person"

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
    def sound_above_gap(self) -> list[Row]:
        failed = {(r["model"], r["check"]) for r in self.rows("check") if r["status"] == "warn"}
        return [row for row in self.gaps if (row["model"], "treated_share_drift") not in failed]

    @cached_property
    def biased(self) -> bool:
        """Whether the arms are unlike. If they are along one ranking, they are for every model.

        A gap in one ranking makes others drift, and leaves the top of its own sound.
        """
        if self.warned_of("propensity") or self.warned_of("dropped"):
            return True
        if self.contents.confirms:
            return self.warned_of("drift")
        return (
            bool(self.judged("no_overlap", "mismatch", "rate_varies")) and not self.sound_above_gap
        )

    @cached_property
    def withholds(self) -> bool:
        """Whether the page keeps from naming any choice or profit here."""
        rule = self.contents.rule
        return self.biased or (rule is not None and self.segment in rule.biased)

    @property
    def choice(self) -> Row | None:
        """The advice for this segment, with the columns of `cutoff`."""
        if self.contents.advice is None or self.withholds:
            return None
        row = self.contents.advice.segments[self.segment]
        return None if row["share"] is None else row

    @cached_property
    def leader(self) -> str:
        """The model that the sentences on the ranking are about."""
        ranking = [row for row in self.models if row["model"] not in self.constant]
        first, *_ = self.sound_above_gap or self.judged("better") or ranking or self.models
        return str(first["model"])

    def by_model(self, model: str) -> str:
        """Names it, where there are others."""
        return f" by {quoted(model)}" * (len(self.models) > 1)
