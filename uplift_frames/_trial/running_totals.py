"""`Totals` to date: recognises them, and turns them into each period's own."""

from dataclasses import replace

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend, Expr
from uplift_frames._errors import UpliftError
from uplift_frames._study.study import Study
from uplift_frames._trial.labels import numbered
from uplift_frames._trial.rules import ranking_columns
from uplift_frames._trial.segments import Segments
from uplift_frames._trial.validate import Validated

_SUSPECT_GROWTH = ((6, 1.0), (3, 1.5))
"""Totals that never fall are ambiguous over this many periods, if the count grew by this factor."""
_OF_EACH_PERSON = (
    "weight",
    "propensity",
    "strata",
    "cluster",
    "adjust",
    "cost",
    "value",
    "incurred",
)
"""Rows that differ in one of these hold different people, and so have their own running totals."""
_ROUNDING = 1e-6


def refuse_running_totals(
    rows: Backend, study: Study, validated: Validated, segments: Segments
) -> None:
    """Running totals count each person again in every period, which shrinks standard errors."""
    assert segments.nesting is not None
    count = rows.real(rows.col("count0"))
    sums = {"count": count}
    for column in study.role("outcome"):
        outcome = rows.real(validated.answers.get(column.key, rows.col(column.key)))
        sums[column.key] = outcome * count if study.forms[column.place] == "each" else outcome
    rows = rows.with_columns({"arm": numbered(rows, validated.arms[1:])})
    found = rows.aggregate(["segment", "arm"], sums=sums).collect()
    totals = np.zeros((len(segments), len(validated.arms), len(sums)))  # [segment, arm, sum]
    totals[found["segment"].to_numpy(), found["arm"].to_numpy()] = found[[*sums]].to_numpy()

    for outer, periods in enumerate(segments.nesting.siblings):
        own = totals[periods][totals[periods, :, 0].any(axis=1)]
        people = own[:, :, 0].sum(axis=1)
        grown = any(len(own) >= n and people[-1] >= by * people[0] for n, by in _SUSPECT_GROWTH)
        if grown and people[-1] > people[0] and (np.diff(own, axis=0) >= 0).all():
            where = f" in segment {segments.outer.describe(outer)}" if study.has("by") else ""
            raise UpliftError(
                f"These Totals may be running totals: over {len(own)} periods{where}, no arm's "
                f"count or outcome ever falls, and {study.role('count')[0]} grows from "
                f"{people[0]:,.0f} to {people[-1]:,.0f}. Pass cumulative=True if each row holds "
                "the totals to date, or cumulative=False if it holds its period's own."
            )


def differenced(
    rows: Backend, study: Study, validated: Validated, segments: Segments
) -> tuple[Backend, Segments]:
    """Sum the totals within segment, period and arm, and subtract those of the period before."""
    assert segments.nesting is not None
    shared = [s.key for s in study.role("outcome") if study.forms[s.place] == "each"]
    series = ["arm", *shared, *(s.key for s in study.role(*_OF_EACH_PERSON))]
    summed = [s.key for s in study.role("count", "outcome", "squares") if s.key not in shared]
    labels = [s.key for s in study.role("treatment", "rule")]
    rows = rows.with_columns({"arm": numbered(rows, validated.arms[1:])}).aggregate(
        ["segment", *series],
        sums={key: rows.real(rows.col(key)) for key in summed},
        lows={key: rows.col(key) for key in labels},
    )
    table = _with_earlier_totals(rows.collect(), series, summed, study, segments)
    earlier = [f"earlier_{key}" for key in summed]
    rows = rows.join(table.select("segment", *series, *earlier), ["segment", *series])

    columns: dict[str, Expr] = {key: rows.col(key) - rows.col(f"earlier_{key}") for key in summed}
    # A row of sums has no one score, so the checks find nothing along it.
    columns |= {s.key: rows.lit(0.0) for s in study.role("score", "rule_score")}
    for score, segment in (ranking_columns(s.key) for s in study.inputs if s.rule):
        columns |= {score: rows.lit(0.0), segment: rows.lit(0)}
    rows = rows.with_columns(columns).filter(rows.col("count0") > 0)

    nesting = segments.nesting
    if nesting.census is not None:
        changes = [np.diff(nesting.census[at], axis=0, prepend=0.0) for at in nesting.siblings]
        nesting = replace(nesting, census=np.concatenate(changes))
    return rows, replace(segments, nesting=nesting)


def _with_earlier_totals(
    table: pl.DataFrame, series: list[str], summed: list[str], study: Study, segments: Segments
) -> pl.DataFrame:
    """Add `earlier_` of each sum, and refuse totals whose differences no people could have."""
    assert segments.nesting is not None
    outer = segments.nesting.outer[table["segment"].to_numpy()]
    table = table.with_columns(outer=outer).sort("segment")
    step, same = pl.col("step"), ["outer", *series]
    table = table.with_columns(step=pl.col("segment").rank("dense")).with_columns(
        pl.col(summed).shift(fill_value=0.0).over(same).name.prefix("earlier_"),
        stops=(step < step.max().over("outer")) & step.shift(-1).over(same).ne_missing(step + 1),
    )

    def change(key: str) -> pl.Expr:
        return pl.col(key) - pl.col(f"earlier_{key}")

    (count,), people = study.role("count"), change("count0")
    faults = {
        "the next period has no row that continues the totals of one of its arms, or of one "
        "value of another column in use": pl.col("stops"),
        f"{count} falls": people < 0,
    }
    for column in study.role("outcome"):
        total, form = change(column.key), study.forms[column.place]
        late = f"the change in {column} cannot come from the people added since the period before"
        if form == "successes":
            faults[late] = (total < 0) | (total > people)
        elif form == "sum":
            squares = f"squares{column.place}"
            most = change(squares) + _ROUNDING * pl.col(squares) + 0.01  # rounded to cents
            faults[late] = total * total > most * people + _ROUNDING
    for fault, where in faults.items():
        if len(found := table.filter(where)):
            raise UpliftError(
                "With cumulative=True, each row holds the totals of everyone selected so far. But "
                f"at {segments.describe(found['segment'][0])}, {fault}. Pass each period's own "
                "totals, with cumulative=False."
            )
    return table
