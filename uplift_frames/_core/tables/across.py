"""The table of `across`: a metric in each group of a column, and tests of whether groups differ."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from uplift_frames._core.arrays import Floats, Table, runs
from uplift_frames._core.cuts import cut_at_end
from uplift_frames._core.data import TrialData
from uplift_frames._core.estimands import gains
from uplift_frames._core.measure import Measurement, measure
from uplift_frames._core.needs import Needs
from uplift_frames._core.nesting import Combining
from uplift_frames._core.result import typed
from uplift_frames._core.slices import Slice
from uplift_frames._core.tables.areas import Area
from uplift_frames._core.tables.columns import INTERVAL, MODEL
from uplift_frames._core.tables.top import Top
from uplift_frames._core.tally import Tally
from uplift_frames._core.variance.chooser import Intervals
from uplift_frames._core.variance.groups import groups_of
from uplift_frames._core.variance.heterogeneity import compare_groups
from uplift_frames._core.variance.influence import Estimate
from uplift_frames._core.variance.intervals import holm

_TESTS = ("difference", "difference_low", "difference_high", "p_value", "p_any")


@dataclass(frozen=True)
class Effect:
    """Treated less control among everyone in a segment, with the interval of `at_k(1)`."""

    contrast: gains.Contrast = gains.DIFFERENCE

    metric = "effect"

    def needs(self, uncertain: bool) -> Needs:
        return Needs(uncertain, self.contrast.features)

    def measure(self, data: TrialData, tally: Tally) -> Measurement:
        def statistic(other: Tally) -> list[Estimate]:
            everyone = Slice(cut_at_end(other, np.arange(other.segments)))
            return [gains.effect_in(everyone, self.contrast)]

        return measure(data, tally, statistic)


@dataclass(frozen=True)
class Across(Combining):
    """Each group is a segment of the trial, which `data.nesting` places in the caller's own."""

    metric: Effect | Top | Area

    columns = (
        MODEL
        | typed("column label", str)
        | typed("n")
        | INTERVAL
        | typed("difference difference_low difference_high p_value p_adjusted p_any")
        | typed("metric", str)
        | typed("share")
    )

    def needs(self, uncertain: bool) -> Needs:
        return replace(self.metric.needs(uncertain), slices=True)  # also areas count the buyers

    def parts(self, data: TrialData) -> Iterator[Table]:
        if isinstance(self.metric, Effect):
            tally = data.unranked(lambda _: {}, self.needs(True), "effect")
            yield self._table(data, tally, None)
        for number, model in enumerate(data.models):
            yield self._table(data, data.ranked(number), model)

    def _table(self, data: TrialData, tally: Tally, model: str | None) -> Table:
        assert data.nesting is not None
        measured = self.metric.measure(data, tally)
        intervals = Intervals(data, measured)
        share = self.metric.depths[0] if isinstance(self.metric, Top) else np.nan
        return {
            "segment": measured.segment,
            "model": np.full(data.segments, model, dtype=object),
            "column": data.nesting.name,
            "label": np.array(data.nesting.labels, dtype=object),
            "place": data.nesting.place,
            "n": tally.total["N"],
            "estimate": measured.value,
            **intervals.of(),
            **_tests(data, measured, intervals),
            "metric": self.metric.metric,
            "share": np.full(data.segments, share),
        }

    def combined(self, parts: list[Table]) -> list[Table]:
        """Adds Holm's adjustment, and puts together the columns of each outcome and model."""
        families = list(dict.fromkeys(map(_family, parts)))
        ordered = sorted(parts, key=lambda part: families.index(_family(part)))
        return [part for _, family in groupby(ordered, _family) for part in _adjusted([*family])]


def _family(part: Table) -> tuple[object, object]:
    return part["outcome"], part["model"][0]


def _tests(data: TrialData, measured: Measurement, intervals: Intervals) -> Table:
    """The columns in `_TESTS`, and `counted`: the rows whose tests Holm's adjustment counts."""
    assert data.nesting is not None
    assert data.level is not None
    columns = {name: np.full(data.segments, np.nan) for name in _TESTS}
    counted, too_few, too_shared = np.zeros((3, data.segments), dtype=bool)
    for at, groups in groups_of(data, measured, intervals):
        usable = np.isfinite(groups.estimate) & np.isfinite(groups.own_variance)
        rows = at.start + np.flatnonzero(usable)
        if len(rows) < 2:
            too_few[rows] = True  # with none left, each group has had its warning
            continue
        for name, values in compare_groups(groups.only(usable), data.level).items():
            columns[name][rows] = values
        counted[rows if len(rows) > 2 else rows[0]] = True  # two groups are one test
        too_shared[at.start] = np.isnan(columns["p_any"][rows[0]])
    data.findings.caution(
        "Some tests are null: {}.",
        too_few,
        lambda _: f"no other group of column {data.name('across')} has an estimate to compare",
        kind="no_answer",
    )
    data.findings.caution(
        "p_any is null: {}. Merge groups, or read p_adjusted.",
        too_shared,
        lambda _: "a few clusters are shared with about as many other groups",
        kind="clusters",
    )
    return columns | {"counted": counted}


def _adjusted(parts: list[Table]) -> list[Table]:
    """Holm's adjustment over these parts, in each segment."""
    segment, p_values, counted = (
        np.concatenate([part[name] for part in parts]) for name in ("segment", "p_value", "counted")
    )
    adjusted: Floats = np.full(len(segment), np.nan)
    tests = np.flatnonzero(counted)
    tests = tests[np.argsort(segment[tests], kind="stable")]
    for _, at in runs(segment[tests]):
        adjusted[tests[at]] = holm(p_values[None, tests[at]])[0]
    # The second of two groups follows the first, which is the latest row that was counted.
    latest = np.maximum.accumulate(np.where(counted, np.arange(len(segment)), 0))
    adjusted = np.where(np.isnan(p_values), np.nan, adjusted[latest])
    pieces = np.split(adjusted, np.cumsum([len(part["segment"]) for part in parts])[:-1])
    return [part | {"p_adjusted": piece} for part, piece in zip(parts, pieces, strict=True)]
