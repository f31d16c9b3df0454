"""Everything that a report is made from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uplift_frames._plots.subject import Subject, Tables
from uplift_frames._rules.forms import Form, Record


class Terms(NamedTuple):
    """The money arguments of the call. Text is the name of a column."""

    value: float | str
    cost: float | str | Mapping[str, float | str]
    incurred: str | None
    budget: float | None
    population: float | None


class Warned(NamedTuple):
    text: str
    kind: str
    """The `kind` that its check gave it."""
    segments: Collection[int]
    """Empty if it is about the whole frame."""


class ShownRule(NamedTuple):
    """The rule that is advised, or that was given."""

    form: Form
    record: Record | None
    saved: str | None
    """Its JSON. None if it reads an expression, and so cannot be applied to another frame."""
    expressions: Collection[str] = ()
    """The models whose scores are expressions. Their names may be those of other columns."""


@dataclass(frozen=True)
class Contents:
    title: str
    tables: Tables
    subject: Subject
    level: float
    warnings: Sequence[Warned]
    settings: Mapping[str, str]
    """The arguments of the call that bear on the numbers, by name."""
    terms: Terms | None
    rule: ShownRule | None
    """None without `value`, and for a yes/no column."""
    version: str

    @property
    def confirms(self) -> bool:
        """Whether the page tests a rule that was given. Otherwise it judges models."""
        return "policy" in self.tables

    @property
    def advice(self) -> Record | None:
        """What `choose` found on these rows."""
        return self.rule.record if self.rule and not self.confirms else None

    @property
    def scale(self) -> float:
        """People in the campaign for each person in the trial."""
        if self.terms is None or self.terms.population is None:
            return 1.0
        return self.terms.population / float(self.tables["headcount"]["n"].sum())
