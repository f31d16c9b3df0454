"""What a reader must be told about some tables, beyond their numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import polars as pl

Tables: TypeAlias = Mapping[str, pl.DataFrame]
"""Methods' results. `segment` numbers the segments, and `binary` marks a yes/no outcome."""

MISSING = "(missing)"


@dataclass(frozen=True)
class Split:
    """The segments, in the order of their numbers."""

    names: Sequence[str]
    keys: Sequence[Sequence[str]]
    places: pl.Series | None = None
    """Where the one key is a number or a date, its values."""

    @property
    def titles(self) -> list[str]:
        pairs = (zip(self.names, row, strict=True) for row in self.keys)
        return [", ".join(f"{name}: {key}" for name, key in pair) for pair in pairs]


class Bias(NamedTuple):
    """What a warning of bias is about. No segments, or no arm, stands for all of them."""

    segments: frozenset[int]
    arm: str | None


@dataclass(frozen=True)
class Subject:
    outcomes: Sequence[str]
    level: float | None
    split: Split | None
    by_propensity: bool = False
    ratios: Sequence[str] = ()
    """The outcomes that are ratios, and so are not per person."""
    simultaneous: bool = False
    given_grid: bool = False
    relative: bool = False
    n_given: bool = False
    priced: bool = False
    budget: float | None = None
    periods: Split | None = None
    """Those of `monitor`, in the order of their places."""
    means: bool = False
    lower_is_better: bool = False
    arm_panels: bool = False
    """Each treated arm has several models, and so a panel of its own."""
    biases: Sequence[Bias] = ()
    keeps_biased: bool = False

    def is_biased(self, segment: int | None, arm: str | None) -> bool:
        """Whether a check found bias in that segment and arm. None stands for any."""
        return any(
            (segment is None or not each.segments or segment in each.segments)
            and (arm is None or each.arm in (None, arm))
            for each in self.biases
        )


def covariate_name(row: Mapping[str, Any]) -> str:
    """The label of a row of `profile`: its column, with the category if it has one."""
    if row["holds"] != "categories":
        return str(row["column"])
    return f"{row['column']}: {MISSING if row['label'] is None else row['label']}"
