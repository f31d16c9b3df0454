"""Several metrics on one trial, which share each model's ranking."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from uplift_frames._core.arrays import Table
from uplift_frames._run.metric import Columns, Combining, Metric, PerModel
from uplift_frames._trial.trial import Needs, Trial


@dataclass(frozen=True)
class Bundle(Combining):
    """Each part names its metric under `table`, and says whether the outcome is `binary`.

    A metric that builds on another may pass on that one's part, under any name.
    """

    results: Mapping[str, Metric]

    @property
    def columns(self) -> Columns:
        return {n: column for each in self.results.values() for n, column in each.columns.items()}

    def needs(self, uncertain: bool) -> Needs:
        needs = [result.needs(uncertain) for result in self.results.values()]
        if len(needs) == 1:
            return needs[0]
        return Needs(
            variance=any(each.variance for each in needs),
            features=_union(each.features for each in needs),
            counts=_union(each.counts for each in needs),
            paired=any(each.paired for each in needs),
            slices=any(each.slices for each in needs),
            located=any(each.located for each in needs),
            cuts=lambda tally: [cuts for each in needs if each.cuts for cuts in each.cuts(tally)],
        )

    def parts(self, trial: Trial) -> Iterator[Table]:
        shared = replace(trial, kept_tallies={}) if len(self.results) > 1 else trial

        def parts_of(name: str) -> Iterator[Table]:
            for part in self.results[name].parts(shared):
                binary = np.full(len(part["segment"]), trial.design.binary)
                yield {"table": name, "binary": binary} | part

        in_step = [name for name, result in self.results.items() if isinstance(result, PerModel)]
        for name in self.results:
            if name not in in_step:
                yield from parts_of(name)
        for of_one_model in zip(*map(parts_of, in_step), strict=True):
            yield from of_one_model

    def combined(self, parts: list[Table]) -> list[Table]:
        found: list[Table] = []
        for name in dict.fromkeys(part["table"] for part in parts):
            own, result = [part for part in parts if part["table"] == name], self.results.get(name)
            found += result.combined(own) if isinstance(result, Combining) else own
        return found


def _union(groups: Iterable[tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for group in groups for name in group))
