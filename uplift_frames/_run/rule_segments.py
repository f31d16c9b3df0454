"""A trial split further by the segments of a `Rule`, and ranked by the score that each reads."""

from dataclasses import replace

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Index
from uplift_frames._core.flaws import Flaws
from uplift_frames._core.needs import Needs
from uplift_frames._core.sums import PLAIN, Sums
from uplift_frames._engines.rows import Expr
from uplift_frames._request.slots import Slot
from uplift_frames._rules.forms import Targeting
from uplift_frames._rules.sentences import segment_name
from uplift_frames._trial.rules import ranking_columns
from uplift_frames._trial.segments import Segments
from uplift_frames._trial.trial import Trial


def along_rule(trial: Trial, slot: Slot, form: Targeting, selected: Expr) -> tuple[Trial, Index]:
    """That trial, whose one score is `score0`; and the call's segment for each of its own."""
    score, part = ranking_columns(slot.key)
    rows = trial.rows.with_columns({"selected": selected, "score0": trial.rows.col(score)})
    rows = rows.with_kinds({"score0": "real"})
    name = str(form.scores[0] if len(form.scores) == 1 else slot.name)
    name += " less its cut" * bool(form.within and form.has_share)
    others = (each for each in trial.study.slots if each.role != "score")
    study = replace(trial.study, slots=(Slot("score", 0, name), *others))
    trial = replace(
        trial,
        study=study,
        rows=rows,
        columns=(*dict.fromkeys([*trial.columns, "selected", "score0"]),),
    )
    if not form.by:
        return trial, np.arange(len(trial.segments))

    keys = ["segment", part]
    pairs = rows.aggregate(keys).collect().select(keys).sort(keys)
    rows = rows.join(pairs.with_row_index("pair"), keys)
    rows = rows.with_columns({"segment": rows.col("pair")}).settled(trial.columns)
    outer, own = (pairs[key].cast(pl.Int64).to_numpy() for key in keys)

    def describe(number: int) -> str:
        split = [trial.segments.describe(int(outer[number]))] if trial.segments.slots else []
        return ", ".join([*split, segment_name(form, form.selections[own[number]])])

    explained = np.broadcast_to(
        trial.flaws.explained if trial.flaws else False, len(trial.segments)
    )
    parts = replace(
        trial,
        rows=rows,
        segments=Segments([slot], pairs),
        findings=trial.findings.of_parts(describe, outer),
        distribution=PLAIN,
        flaws=Flaws(np.zeros(len(outer), dtype=bool), explained=explained[outer]),
    )
    return parts, outer


def sums_by_side(trial: Trial, needs: Needs) -> list[Sums]:
    """In each segment, of those left out and of the selected."""
    design = trial.design
    sums = trial.rows.sum_by_number("selected", 2, needs.terms(design), design, len(trial.segments))
    return [Sums(design, lambda term, n=n: sums[term][n::2]) for n in (0, 1)]  # type: ignore[misc]
