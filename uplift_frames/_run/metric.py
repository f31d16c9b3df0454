"""`Metric` declares a result's columns, sums and parts; `Question` adds a study."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol, Self, TypeAlias

import numpy as np

from uplift_frames._checks.models import ranked
from uplift_frames._core.arrays import Table
from uplift_frames._core.means import arm_mean
from uplift_frames._core.sums import Sums
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError
from uplift_frames._study.study import Study
from uplift_frames._trial.trial import CheckOptions, Needs, Trial


class Column(NamedTuple):
    kind: type
    uncertain: bool
    """It is left out when `level` is None."""


Columns: TypeAlias = dict[str, Column]


def typed(names: str, kind: type = float, *, uncertain: bool = False) -> Columns:
    return dict.fromkeys(names.split(), Column(kind, uncertain))


class Metric(Protocol):
    @property
    def columns(self) -> Columns: ...

    def needs(self, uncertain: bool) -> Needs: ...

    def parts(self, trial: Trial) -> Iterable[Table]:
        """Within a segment, the parts keep their order."""


class PerModel:
    """A metric with one part for each model, which is ranked only when its turn comes."""

    def parts(self, trial: Trial) -> Iterator[Table]:
        for model, name in enumerate(trial.models):
            yield {"model": name} | self.table(trial, ranked(trial, model))

    def table(self, trial: Trial, tally: Tally) -> Table:
        raise NotImplementedError

    def for_estimate_alone(self) -> Self:
        """The same metric, which may leave out the other columns if they take time."""
        return self


class InnerKey:
    """The kind of a result column that holds values of the inner key, in that key's own dtype.

    The metric fills it with segment numbers, whose keys the adapter looks up.
    """


class OptionalInnerKey(InnerKey):
    """An `InnerKey` with -1 for null, for which pandas needs a nullable dtype."""


class Combining(ABC):
    """A metric whose parts depend on each other, as tests over several inner columns do."""

    @abstractmethod
    def combined(self, parts: list[Table]) -> list[Table]:
        """The parts of every inner column and outcome, whose `segment` is now that of `by`."""


MODEL = typed("model", str)
ARMS = typed("n_treated n_control mean_treated mean_control")
STD_ERROR = typed("std_error", uncertain=True)
ESTIMATE = typed("estimate") | typed("conf_low conf_high", uncertain=True)
"""These end a result, and its keys begin it: a wide table prints its first and last columns."""
INTERVAL = STD_ERROR | ESTIMATE


def arms(treated: Sums, control: Sums) -> Table:
    """The means are of the outcome as observed, also under adjustment."""
    means = (arm_mean(treated, "raw_", "t"), arm_mean(control, "raw_", "c"))
    columns = dict(zip(ARMS, (treated["Nt"], control["Nc"], *means), strict=True))
    return {name: v * np.nan for name, v in columns.items()} if treated.design.effects else columns


def rescaled(table: Table, factor: np.ndarray, names: Iterable[str] = INTERVAL) -> Table:
    return table | {name: table[name] * factor for name in names if name in table}


@dataclass(frozen=True)
class Question:
    study: Study
    metric: Metric
    most_segments: int | None = None
    checks: CheckOptions = CheckOptions()  # noqa: RUF009 (immutable)

    arms: "tuple[ArmQuestion, ...]" = ()
    """With `arms`, these are asked in turn. `study` then only lists the columns of them all."""

    def __post_init__(self) -> None:
        for column in self.study.role("by"):
            if column.name in self.schema:
                raise UpliftError(
                    f"by={column.name!r} would clash with the result's own name {column.name!r}; "
                    "rename that column first."
                )

    @cached_property
    def schema(self) -> dict[str, type]:
        """The result's columns after those of `by`."""
        uncertain = self.study.level is not None
        kinds = [
            (n, c.kind) for n, c in self.metric.columns.items() if uncertain or not c.uncertain
        ]
        axes = {"outcome": self.study.lists_outcomes, "arm": bool(self.study.family)}
        place = int(kinds[0][0] in ("model", "rule"))
        kinds[place:place] = [(name, str) for name, is_listed in axes.items() if is_listed]
        return dict(kinds)


class ArmQuestion(NamedTuple):
    label: str
    question: Question
    sources: Mapping[str, str]
    """For each of its columns that other arms do not share, the key under which it was read."""
