"""What every result declares: its typed columns, the sums that it needs, and its parts."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol, TypeAlias

from uplift_frames._core.arrays import Table
from uplift_frames._core.data import TrialData
from uplift_frames._core.needs import Needs
from uplift_frames._core.tally import Tally


class Column(NamedTuple):
    kind: type
    uncertain: bool
    """It is left out when `level` is None."""


Columns: TypeAlias = dict[str, Column]


def typed(names: str, kind: type = float, *, uncertain: bool = False) -> Columns:
    return dict.fromkeys(names.split(), Column(kind, uncertain))


class Result(Protocol):
    @property
    def columns(self) -> Columns: ...

    def needs(self, uncertain: bool) -> Needs: ...

    def parts(self, data: TrialData) -> Iterable[Table]:
        """Within a segment, the parts keep their order."""


class PerModel(ABC):
    """A result with one part for each model, which is ranked only when its turn comes."""

    def parts(self, data: TrialData) -> Iterator[Table]:
        for model, name in enumerate(data.models):
            yield {"model": name} | self.table(data, data.ranked(model))

    @abstractmethod
    def table(self, data: TrialData, tally: Tally) -> Table: ...
