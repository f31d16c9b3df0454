"""One segment's share of the tables, and the few facts that every part of its section needs."""

from dataclasses import dataclass
from functools import cached_property

import polars as pl

from uplift_frames._plots.subject import Subject, Tables
from uplift_frames._report.wording import Amount, Row


@dataclass(frozen=True)
class Section:
    all_tables: Tables
    subject: Subject
    level: float
    segment: int

    @property
    def title(self) -> str | None:
        return self.subject.split.titles[self.segment] if self.subject.split else None

    def rows(self, table: str, model: str | None = None) -> list[Row]:
        """None of a table that was not asked for."""
        if table not in self.all_tables:
            return []
        own = self.all_tables[table].filter(pl.col("segment") == self.segment)
        return [row for row in own.iter_rows(named=True) if model in (None, row["model"])]

    @cached_property
    def models(self) -> list[Row]:
        """The rows of `summary`, highest Qini first."""
        return self.rows("summary")

    def judged(self, verdict: str) -> list[Row]:
        return [row for row in self.models if (row["verdict"] or "").startswith(verdict)]

    @cached_property
    def gaps(self) -> list[Row]:
        """The models whose ranking has a stretch that lacks an arm."""
        return self.judged("no verdict: a stretch")

    @cached_property
    def sound_above_gap(self) -> list[Row]:
        failed = {(r["model"], r["check"]) for r in self.rows("check") if r["status"] == "warn"}
        return [row for row in self.gaps if (row["model"], "treated_share_drift") not in failed]

    @property
    def drifts(self) -> bool:
        """Arms that differ along one model's ranking are unlike for every model.

        A gap in one ranking makes others drift, and leaves the top of its own sound.
        """
        return bool(self.judged("no verdict")) and not self.sound_above_gap

    @cached_property
    def leader(self) -> str:
        """The model that the sentences are about."""
        return str((self.sound_above_gap or self.judged("better") or self.models)[0]["model"])

    def is_sound(self, model: str) -> bool:
        """Whether its figures, where it has any, compare like with like."""
        sound = [row["model"] for row in self.sound_above_gap]
        return model in sound or not self.judged("no verdict")

    @property
    def binary(self) -> bool:
        return bool(self.models[0]["binary"])

    @property
    def unit(self) -> str:
        return "percentage points" if self.binary else "per person"

    def effect(self, row: Row, name: str = "estimate") -> Amount:
        return Amount.of(row, name, 100 if self.binary else 1)
