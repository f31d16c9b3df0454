"""From a host's rows to the parts of an answer, at once or as a lazy plan."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Table
from uplift_frames._core.sums import Design
from uplift_frames._question import Question
from uplift_frames._tally.accumulate import Ranking, accumulate, accumulated
from uplift_frames._tally.evidence import TrialEvidence
from uplift_frames._tally.polars_rows import PolarsRows
from uplift_frames._tally.ranking import rank
from uplift_frames._tally.rows import Rows, term_column
from uplift_frames._tally.segments import Segments
from uplift_frames._tally.trial import check_trial


@dataclass(frozen=True)
class Answer:
    parts: list[Table]
    segments: Segments
    warnings: list[str]


def _quiet() -> np.errstate:
    """The core divides by empty arms on purpose, and turns what comes out into nulls."""
    return np.errstate(divide="ignore", invalid="ignore", over="ignore", under="ignore")


def _begin(rows: Rows, question: Question) -> TrialEvidence:
    return TrialEvidence(check_trial(rows, question.study, question.most_segments), question.needs)


def _finish(evidence: TrialEvidence, question: Question) -> Answer:
    parts = list(question.answer(evidence))
    return Answer(parts, evidence.trial.segments, evidence.findings.messages())


def answer(rows: Rows, question: Question) -> Answer:
    with _quiet():
        evidence, needs = _begin(rows, question), question.needs
        trial = evidence.trial
        for slot in question.study.role("score") if needs.ranking else []:
            ranked, ranking = rank(trial, slot, needs)
            evidence.add(
                accumulated(ranked, needs.terms(trial.design), len(trial.segments)), ranking
            )
            del ranked
        return _finish(evidence, question)


def plan(
    rows: PolarsRows,
    question: Question,
    present: Callable[[Answer], pl.DataFrame],
    schema: pl.Schema,
) -> pl.LazyFrame:
    """The same steps as one lazy query: check and rank, then cumulative sums, then the core."""
    needs, study = question.needs, question.study

    def step(
        source: pl.LazyFrame, function: Callable[[pl.DataFrame], pl.DataFrame], schema: pl.Schema
    ) -> pl.LazyFrame:
        # Without these flags a later filter, select or head would change the rows analysed.
        return source.map_batches(
            function,
            schema=schema,
            predicate_pushdown=False,
            projection_pushdown=False,
            slice_pushdown=False,
        )

    def rows_of(frame: pl.DataFrame) -> Rows:
        return rows if rows.streamed else PolarsRows(frame.lazy(), rows.kinds, streamed=False)

    # A streamed source is read in several passes, so the plan starts from a stub in its place.
    source = pl.LazyFrame({"streamed": [True]}) if rows.streamed else rows.plan
    if not needs.ranking:
        return step(source, lambda frame: present(answer(rows_of(frame), question)), schema)

    # The plan's columns are fixed before the outcome is seen, so they allow for any outcome.
    assumed = Design(*(study.has(role) for role in ("weight", "propensity", "cluster", "adjust")))
    terms = needs.terms(assumed)
    columns = {term_column(term): pl.Float64 for term in terms}
    ranked_schema = pl.Schema({"run": pl.Int64, "segment": pl.UInt32, "key": pl.Int64} | columns)
    # What the last step needs from the first waits here, under the number in the column `run`.
    waiting: dict[int, tuple[TrialEvidence, list[Ranking]]] = {}
    runs = count()

    def check_and_rank(frame: pl.DataFrame) -> pl.DataFrame:
        with _quiet():
            evidence, run = _begin(rows_of(frame), question), next(runs)
            trial = evidence.trial
            frames, rankings = zip(
                *(rank(trial, s, needs) for s in study.role("score")), strict=True
            )
        waiting[run] = evidence, list(rankings)
        sums = {term_column(t): pl.col(term_column(trial.design.simplify(t))) for t in terms}
        numbered = (
            ranked.select(
                run=pl.lit(run),
                segment=pl.col("segment") + model * len(trial.segments),
                key="key",
                **sums,
            )
            for model, ranked in enumerate(frames)
        )
        # A last row in a segment of its own carries `run` through even if there is no other.
        last = pl.DataFrame(
            {"run": [run], "segment": [len(frames) * len(trial.segments)], "key": [0]}
        )
        tail = [last] if not len(frames[0]) else []
        stacked = pl.concat(
            [*(f.cast(ranked_schema) for f in numbered), *tail], how="diagonal_relaxed"
        )
        return stacked.cast(ranked_schema)

    def finish(blocks: pl.DataFrame) -> pl.DataFrame:
        evidence, rankings = waiting.pop(blocks["run"][0])
        design, segments = evidence.design, len(evidence.trial.segments)
        names = {term_column(design.simplify(term)): pl.col(term_column(term)) for term in terms}
        with _quiet():
            for model, ranking in enumerate(rankings):
                numbers = pl.Series([model, model + 1], dtype=pl.UInt32) * segments
                first, last = blocks["segment"].search_sorted(numbers)
                own = blocks[first:last].select(
                    pl.col("segment") - model * segments, "key", **names
                )
                evidence.add(own, ranking)
            return present(_finish(evidence, question))

    split = study.has("by") or len(study.models) > 1
    blocks = accumulate(step(source, check_and_rank, ranked_schema), list(columns), split=split)
    return step(blocks, finish, schema)
