"""Everything that a report is made from."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from uplift_frames._plots.subject import Subject, Tables
from uplift_frames._rule import Rule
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
    arm: str | None


class ShownRule(NamedTuple):
    """The rule that is advised, or that was given."""

    form: Form
    record: Record | None
    usable: Rule | None
    """None if it reads an expression, and so cannot be applied to another frame."""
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
    money_places: int
    """All sums on a page share their decimal places, so they add up and read the same anywhere."""
    version: str
    rule: ShownRule | None = None
    """None without `value`, and for a yes/no column."""
    arms: Sequence[str] = ()
    """With `arms`, their labels. Each segment of the tables is then one arm of one `by` segment."""
    campaign: "Contents | None" = None
    """With `arms` and `value`, the advice on all the arms together, as one segment."""

    @property
    def ranks(self) -> bool:
        """Whether the call has a score. Otherwise the page is about the average effect."""
        return "score" in self.settings and not self.confirms

    @property
    def confirms(self) -> bool:
        """Whether the page tests a rule that was given. Otherwise it judges models."""
        return "policy" in self.tables

    @property
    def advice(self) -> Record | None:
        """What `choose` found on these rows."""
        return self.rule.record if self.rule and not self.confirms else None
