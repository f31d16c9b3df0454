"""The kinds of thing that the template lays out. They hold finished text."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

Tone: TypeAlias = Literal["good", "unsure", "bad", "neutral"]
TONES: dict[int, Tone] = {1: "good", 0: "unsure", -1: "bad"}
"""By the sign of a confidence interval."""


class Finding(NamedTuple):
    tone: Tone
    answer: str
    details: Sequence[str] = ()
    rule: str = ""
    """Whom to treat, in full, for wherever the finding stands apart from the rule's own box."""


class Entry(NamedTuple):
    """What stands in one row and column of a table."""

    text: str
    below: str = ""
    tone: Tone = "neutral"
    segment: int | None = None
    """Links to that segment's section."""
    is_code: bool = False


class Grid(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[Entry]]
    words: int = 1
    """How many columns, from the left, hold words and not numbers."""
    totals: Sequence[Sequence[Entry]] = ()


class Picture(NamedTuple):
    svg_in_base64: str
    title: str
    caption: str
