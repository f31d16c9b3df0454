"""`across`: the effect, or a model's metric, in each subgroup."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal, Unpack

import numpy as np

from uplift_frames._checks.models import ranked
from uplift_frames._core.arrays import Table
from uplift_frames._core.tally import Tally
from uplift_frames._errors import UpliftError
from uplift_frames._inference.intervals import Intervals
from uplift_frames._inference.measure import Measurement
from uplift_frames._methods.across.heterogeneity import compare_groups, groups_of
from uplift_frames._methods.at_k import Top
from uplift_frames._methods.compare import with_holm
from uplift_frames._methods.effect import Effect
from uplift_frames._methods.qini import Area
from uplift_frames._ranking.rank import unranked
from uplift_frames._run.method import method
from uplift_frames._run.metric import (
    ESTIMATE,
    MODEL,
    STD_ERROR,
    Combining,
    Question,
    typed,
)
from uplift_frames._study import arguments as valid
from uplift_frames._study.columns import InnerLimit
from uplift_frames._study.keywords import NamedColumns, StudyArguments
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs, Trial

_MOST_GROUPS = 50
_TESTS = ("difference", "difference_low", "difference_high", "p_value", "p_any")
_BIN_IT = (
    f"and across takes {_MOST_GROUPS} at most. Bin it first, as in pl.col(name) // 10 in polars, "
    "lambda df: pd.qcut(df[name], 5) in pandas, or floor(col(name) / 10) in Spark."
)


@method
def across(
    columns: NamedColumns,
    metric: Literal["effect", "at_k", "qini", "auuc"] = "effect",
    *,
    k: float | None = None,
    **study: Unpack[StudyArguments],
) -> Question:
    """Subgroup analysis: whether the treatment effect, or a model's metric, differs by group.

    Each column must be known before treatment. Splitting by anything that the treatment can
    change, such as having opened the mail, makes the arms of a group differ for other reasons.

    Args:
        columns: A column, list or dict. Each is split into its distinct values, 50 at most, and
            null is a group.
        metric: "effect" is each group's average treatment effect (its CATE), and needs no score.
            "at_k", "qini" and "auuc" rank each group on its own. "effect" and "at_k" take a
            `Ratio`.
        k: For "at_k", one share.

    Returns:
        `model, column, label, n, metric, share, difference, difference_low, difference_high,
        std_error, p_value, p_any, p_adjusted, estimate, conf_low, conf_high`. The confidence
        interval is the metric's with `by=` that column, and `n` the size of the whole group.
        `difference` is the group less the other groups' mean, weighted by size, and `p_value` tests
        it. `p_adjusted` is Holm's adjustment over the groups of all the columns. `p_any` tests that
        all of one column's groups are alike. A group with no estimate takes no part in the tests.

    Examples:
        >>> df = uplift_frames.datasets.make_campaign()
        >>> groups = df.uplift.across("segment")
        >>> groups["label"].to_list(), groups["p_any"][0] < 0.05
        (['lapsed', 'loyal', 'new'], True)
    """
    valid.choice("metric", metric, "effect", "at_k", "qini", "auuc")
    if (metric == "at_k") == (k is None):
        raise UpliftError("metric='at_k' and k= go together: pass both, or neither.")
    if metric == "effect":
        checked = make_study(study, across=columns, score=None, ratios=True)
        checked.refuse("across", "metric='effect' ranks nobody", "within", "fold")
    else:
        checked = make_study(study, across=columns, ratios=metric == "at_k")
    if not checked.has("across"):
        raise UpliftError("across needs a column to split by, or a list of them.")
    if checked.level is None:
        raise UpliftError("across needs a level for its tests; pass level=0.95, not None.")
    for column in checked.role("across"):
        for other in checked.role("treatment", "outcome"):
            if not (column.computed or other.computed) and column.source == other.source:
                raise UpliftError(
                    f"across cannot split by {other}: groups must be known before the treatment. "
                    "Pass another column."
                )
    result = Across(_measured(metric, k))
    checked = checked.amended("across", inner_limit=InnerLimit(_MOST_GROUPS, _BIN_IT))
    return Question(checked, result)


def _measured(metric: str, k: float | None) -> Effect | Top | Area:
    if metric == "effect":
        return Effect()
    if metric == "at_k":
        return Top(np.array(valid.shares(valid.number("k", k))))
    return Area("qini" if metric == "qini" else "uplift")


@dataclass(frozen=True)
class Across(Combining):
    """Each group is a segment of the trial, which `trial.nesting` places in the caller's own."""

    metric: Effect | Top | Area

    columns = (
        MODEL
        | typed("column label", str)
        | typed("n")
        | typed("metric", str)
        | typed("share difference difference_low difference_high")
        | STD_ERROR
        | typed("p_value p_any p_adjusted")
        | ESTIMATE
    )

    def needs(self, uncertain: bool) -> Needs:
        return replace(self.metric.needs(uncertain), slices=True)  # areas need event counts too

    def parts(self, trial: Trial) -> Iterator[Table]:
        if isinstance(self.metric, Effect):
            tally = unranked(trial, self.needs(True), "effect")
            yield self._table(trial, tally, None) | {"family": 0}
        for number, model in enumerate(trial.models):
            yield self._table(trial, ranked(trial, number), model) | {"family": number}

    def _table(self, trial: Trial, tally: Tally, model: str | None) -> Table:
        assert trial.nesting is not None
        measured = self.metric.measure(trial, tally)
        intervals = Intervals(trial, measured)
        share = self.metric.depths[0] if isinstance(self.metric, Top) else np.nan
        return {
            "segment": measured.segment,
            "model": np.full(trial.segments, model, dtype=object),
            "column": trial.nesting.name,
            "label": np.array(trial.nesting.labels, dtype=object),
            "place": trial.nesting.place,
            "n": tally.total["N"],
            "estimate": measured.value,
            **intervals.of(),
            **_tests(trial, measured, intervals),
            "metric": self.metric.metric,
            "share": np.full(trial.segments, share),
        }

    def combined(self, parts: list[Table]) -> list[Table]:
        """Add Holm's adjustment, for each outcome and model."""
        families = list(dict.fromkeys(map(_family, parts)))
        ordered = sorted(parts, key=lambda part: families.index(_family(part)))
        return [part for _, family in groupby(ordered, _family) for part in with_holm([*family])]


def _family(part: Table) -> tuple[object, object]:
    """Holm's adjustment is over all the columns and arms of one outcome and model."""
    return part["outcome"], part["family"]


def _tests(trial: Trial, measured: Measurement, intervals: Intervals) -> Table:
    """The columns in `_TESTS`, and `counted`: the rows whose tests Holm's adjustment counts."""
    assert trial.nesting is not None
    assert trial.level is not None
    columns = {name: np.full(trial.segments, np.nan) for name in _TESTS}
    counted, too_few, too_shared = np.zeros((3, trial.segments), dtype=bool)
    for at, groups in groups_of(trial, measured, intervals):
        usable = np.isfinite(groups.estimate) & np.isfinite(groups.own_variance)
        rows = at.start + np.flatnonzero(usable)
        if len(rows) < 2:
            too_few[rows] = True  # with none left, each group has had its warning
            continue
        for name, values in compare_groups(groups.only(usable), trial.level).items():
            columns[name][rows] = values
        counted[rows if len(rows) > 2 else rows[0]] = True  # two groups are one test
        too_shared[at.start] = np.isnan(columns["p_any"][rows[0]])
    trial.warnings.caution(
        "Some tests are null: {}. Merge groups so that two have both arms.",
        too_few,
        lambda _: f"no other group of column {trial.name('across')} has an estimate to compare",
        kind="no_answer",
    )
    trial.warnings.caution(
        "p_any is null: {}. Merge groups, or read p_adjusted.",
        too_shared,
        lambda _: "the groups share too few clusters for a joint test of so many groups",
        kind="clusters",
    )
    return columns | {"counted": counted}
