"""Build a model's tally by the fastest path. All paths agree wherever the tally is read."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from uplift_frames._backends.arrays import columns_of
from uplift_frames._backends.base import Backend
from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.tally import Origin, Tally
from uplift_frames._errors import UpliftError
from uplift_frames._ranking.cumulative import Entries, ScoreKeys, cumulative_sums, to_tally
from uplift_frames._ranking.pool import pool_into_cells
from uplift_frames._ranking.select import select_near_cuts
from uplift_frames._ranking.sort import exact_ranking, group_ties, sort_rows
from uplift_frames._study.columns import InputColumn
from uplift_frames._trial.trial import Formulas, Needs, Row, Stratifier, Trial

FAST_FROM = 300_000
"""Below this many rows, a fast path costs more to set up than it saves."""
STRATUM = "stratum"
"""The column that numbers each row's stratum."""
_FEWEST_CELLS = 64
_LIGHTEST = 1e-60
LARGE_TIE = 0.1


@dataclass(frozen=True, eq=False)
class TieMap(Origin):
    """How the rows of the trial map to the tie groups of a tally."""

    locate: Callable[[Backend, str], Backend] | None
    padding: Index
    """Tie groups that stand in for empty segments, which `locate` does not count."""
    features: Sequence[str]

    def attach(self, rows: Backend, values: Mapping[str, np.ndarray]) -> Backend:
        assert self.locate is not None
        if len(self.padding):
            values = {name: np.delete(each, self.padding) for name, each in values.items()}
        return self.locate(rows, "tie").lookup("tie", values)


def tie_map(tally: Tally) -> TieMap:
    assert isinstance(tally.origin, TieMap)
    return tally.origin


def _sorted_entries(trial: Trial, column: InputColumn, needs: Needs) -> tuple[Entries, ScoreKeys]:
    design, resolution = trial.design, trial.study.resolution
    terms, locate = needs.terms(design), needs.revisits_rows(design)
    if resolution is not None:
        return pool_into_cells(trial, column, terms, needs, resolution)
    columns = columns_of(trial.rows, column.key, terms, design, trial.segments)
    ranking, ranked = exact_ranking(trial, column), None
    if len(columns) >= FAST_FROM and not locate:
        if _has_few_scores(columns.sample):
            ranked = group_ties(trial, column, terms)
        elif needs.span is not None and not design.weighted:
            ranked = select_near_cuts(columns, ranking, terms, design, needs.span)
    return ranked or sort_rows(columns, ranking, locate=locate)


def _has_few_scores(sample: Index) -> bool:
    """Whether nearly every sampled row is tied. One large tie is not enough."""
    differs = sample[1:] != sample[:-1]
    return bool(np.count_nonzero(differs[1:] & differs[:-1]) < 0.1 * len(sample))


def tally_of(trial: Trial, column: InputColumn, needs: Needs) -> Tally:
    design = trial.design
    entries, ranking = _sorted_entries(trial, column, needs)
    tally, padding = to_tally(entries, ranking, needs.terms(design), design)
    origin = TieMap(ranking.locate, padding, needs.features)
    return replace(tally, distribution=trial.distribution, origin=origin)


def tally_of_model(trial: Trial, name: str, needs: Needs) -> Tally:
    """With `within` or `fold`, the model's ranks in their groups stand in for its scores."""
    column = trial.study.role("score")[trial.models.index(name)]
    return tally_of(trial, replace(column, role="rank") if trial.design.grouped else column, needs)


def unranked(
    trial: Trial,
    needs: Needs,
    name: str,
    strata: Stratifier | None = None,
    factors: Formulas = lambda _: {},
) -> Tally:
    """A tally that ranks nobody: it has one entry for each segment, or for each of its `strata`.

    Its terms may use further `factors`.
    """
    design, terms = trial.design, needs.terms(trial.design)
    stratum, count = strata or (lambda _: trial.rows.lit(0), 1)

    def with_stratum(rows: Backend) -> Backend:
        row = Row(rows, design)
        columns = {**factors(row), STRATUM: stratum(row)}
        return row.rows.with_columns(columns)

    def locate(rows: Backend, tie: str) -> Backend:
        number = rows.col("segment") * rows.lit(count) + rows.col(STRATUM)
        return with_stratum(rows).with_columns({tie: number})

    sums = with_stratum(trial.rows).sum_by_number(STRATUM, count, terms, design, trial.segments)
    starts = np.arange(0, trial.segments * count + 1, count)
    running = cumulative_sums(lambda at: [sums[term][at] for term in terms], starts)
    tally = Tally(
        design,
        starts,
        dict(zip(terms, running, strict=True)),
        name,
        distribution=trial.distribution,
        origin=TieMap(locate, np.arange(0), needs.features),
        inspected=trial.diagnostics,
    )
    require_both_arms(trial, tally)
    return tally


def _room(trial: Trial, segments: int) -> int:
    """The cells that each of that many segments can have. Finding them takes more entries."""
    return trial.rows.entry_limit // (4 * segments)


def with_room_for(trial: Trial, segments: int) -> Trial:
    """The trial with a coarser `resolution`, if that many segments would not fit otherwise."""
    room = max(_room(trial, segments), _FEWEST_CELLS)
    if trial.study.resolution is None or trial.study.resolution <= room:
        return trial
    return replace(trial, study=replace(trial.study, resolution=room))


def with_cells(trial: Trial, at_least: int) -> Trial:
    """The trial with a finer `resolution`, if it has one and the backend has room."""
    study, room = trial.study, _room(trial, trial.segments)
    if study.resolution is None or study.resolution >= min(at_least, room):
        return trial
    return replace(trial, study=replace(study, resolution=min(at_least, room)))


def arm_counts(treated: float, control: float) -> str:
    def count(number: float) -> str:
        return f"{number:,.6g}" if 0 < number < 1000 else f"{number:,.0f}" if number else "no"

    return f"{count(treated)} treated, {count(control)} control" if treated + control else "no rows"


def refuse_light_weights(trial: Trial, tally: Tally) -> None:
    if not tally.design.weighted:
        return
    lightest = np.minimum(tally.total["Nt"], tally.total["Nc"])
    if ((lightest > 0) & (lightest < _LIGHTEST)).any():
        raise UpliftError(
            f"column {trial.name('weight')} has weights too close to 0 to square, in a whole "
            "arm; multiply them by a large constant, which changes no estimate per person."
        )


def require_both_arms(trial: Trial, tally: Tally) -> None:
    total = tally.total
    refuse_light_weights(trial, tally)
    lacking, census = ~tally.has_both_arms, trial.nesting.census if trial.nesting else None
    if census is not None:  # a period in which a live rule selects nobody has nothing to estimate
        lacking &= census[:, 0] != 0
    if tally.design.effects:
        trial.warnings.refuse(lacking, lambda _: "there are no rows to analyse")
        return
    treatment = trial.name("treatment")
    trial.warnings.refuse(
        lacking,
        lambda s: (
            f"column {treatment} has {arm_counts(total['counted_t'][s], total['counted_c'][s])}"
            f"{counted_rows(trial)} among the rows analysed; an effect needs both arms, so check "
            "the filters and control= / treated="
        ),
    )


def largest_tie(tally: Tally) -> Floats:
    """The largest tie group's share of each segment's weight."""
    largest, single = np.zeros(tally.segments), tally.scores.single()
    for chunk in tally.chunks():
        tied = single[chunk.ties] & (chunk.within["rows"] > 1)
        chunk.reduce_into(largest, chunk.within["N"] * tied, np.maximum)
    return largest / tally.total["N"]


def counted_rows(trial: Trial) -> str:
    """An arm whose denominator sums to 0 is as good as absent."""
    return f" with column {trial.name('denominator')} above 0" if trial.design.ratio else ""
