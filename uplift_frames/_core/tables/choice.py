"""`choose`: the best of all models and depths in each segment, as a rule, and the total."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from uplift_frames._core.arrays import Flags, Floats, Table
from uplift_frames._core.data import Row, TrialData
from uplift_frames._core.needs import Needs
from uplift_frames._core.tables.columns import INTERVAL
from uplift_frames._core.tables.cutoff import Cutoff, best_depths, contests
from uplift_frames._core.tables.depths import Depths, Search
from uplift_frames._core.tables.total import Total, own_score
from uplift_frames._core.thresholds import float32_twin, short_number, short_threshold
from uplift_frames._errors import UpliftError

MOST_MODELS, MOST_SEGMENTS = 200, 1_000
_MOST_CURVES = 20_000
"""Models times segments. Each curve takes some milliseconds, and its knots some memory."""

_SUMMED = ("n", "incremental", "total_cost")


@dataclass(frozen=True)
class Choice:
    """Beside `cutoff`'s columns, its part has each segment's rule as `kind` and `number`, and the
    totals over all segments in `campaign_` columns, the same in every row."""

    search: Search

    columns = Cutoff.columns

    def needs(self, uncertain: bool) -> Needs:
        return self.search.needs

    def parts(self, data: TrialData) -> list[Table]:
        _refuse_too_many(data)
        search, rivals = self.search, len(data.models) - 1
        models = [Depths(data, search, data.ranked(m), rivals) for m in range(rivals + 1)]
        if data.segments == 1:
            table = best_depths(data, search, models, contests(data, models))
            campaign = {name: table[name][0] for name in (*INTERVAL, "pays")}
        else:
            total = Total(data, search, models)
            table = best_depths(data, search, models, total.adding(contests(data, models)))
            campaign = total.of(table)
            if not campaign["estimate"] > 0:
                _treat_nobody(table)
        campaign |= _sums(table, models[0].people.sum())
        table |= {f"campaign_{n}": np.full(data.segments, v) for n, v in campaign.items()}
        table["model"] = np.array(data.models, dtype=object)[table["winner"]]
        return [table | _rules(data, models, table)]


def _refuse_too_many(data: TrialData) -> None:
    if data.segments > MOST_SEGMENTS:
        raise UpliftError(
            f"by= gives {data.segments:,} segments, and a rule has {MOST_SEGMENTS:,} at most. "
            "Merge the small ones, or give the model that column and leave out by=."
        )
    if data.segments * len(data.models) > _MOST_CURVES:
        raise UpliftError(
            f"{len(data.models)} models in each of {data.segments:,} segments are "
            f"{data.segments * len(data.models):,} rankings, and choose takes {_MOST_CURVES:,} at "
            "most. Pass fewer models, or merge segments."
        )


def _treat_nobody(table: Table) -> None:
    treats = table["place"] >= 0
    for name in ("share", *_SUMMED, *INTERVAL, "share_low"):
        table[name][treats] = 0.0
    table["place"][treats] = -1
    table["pays"][table["pays"].astype(bool)] = False


def _sums(table: Table, people: float) -> dict[str, Any]:
    """`naive` is what the rule seems to earn; for nobody, what the best rule seemed to."""
    treats = table["place"] >= 0
    sums = {name: table[name][treats].sum() for name in _SUMMED}
    naive = np.nansum(table["naive"][treats] if treats.any() else table["naive"])
    return sums | {"people": people, "share": sums["n"] / people, "naive": naive}


def _rules(data: TrialData, models: Sequence[Depths], table: Table) -> Table:
    """Each segment's `kind` of rule, its `number` (a threshold or a cut), and its `threshold`."""
    treats = table["place"] >= 0
    lowest, left_out = np.full((2, data.segments), np.nan)
    for segment in np.flatnonzero(treats):
        own, place = models[table["winner"][segment]].table, table["place"][segment]
        lowest[segment], left_out[segment] = own["lowest"][place], own["left_out"][place]
    ranks, number = ~np.isnan(left_out), np.full(data.segments, np.nan)
    if data.design.grouped:  # the ranks count from the bottom, and a rule's from the top
        for segment in np.flatnonzero(ranks):
            last, first_out = 1 - lowest[segment], 1 - left_out[segment]
            number[segment] = short_number(last, first_out) or first_out
    else:
        whole = np.array([each.integers for each in models])[table["winner"]]
        number = _thresholds(data, table, lowest, left_out, whole)
    kind = np.where(ranks, "share" if data.design.grouped else "threshold", "everybody")
    short = np.where(ranks, np.nan if data.design.grouped else number, -np.inf)
    return {
        "kind": np.where(treats, kind, "nobody").astype(object),
        "number": number,
        "threshold": np.where(treats, short, np.inf),
    }


def _thresholds(
    data: TrialData, table: Table, lowest: Floats, left_out: Floats, whole: Flags
) -> Floats:
    """Short numbers that select exactly the trial's own rows.

    A threshold also selects its Float32 twin, a hair below it. Where the gap is so narrow that the
    twin lies past the highest score left out, the rows are searched for that score.
    """

    def shortest(also_left_out: Floats) -> tuple[Floats, Floats]:
        number, twin = np.full((2, data.segments), np.nan)
        for s in np.flatnonzero(~np.isnan(left_out)):
            scores = [left_out[s], np.fmin(left_out[s], also_left_out[s])]
            number[s] = short_threshold(lowest[s], scores, whole=whole[s])
            twin[s] = float32_twin(number[s]) or np.nan
        return number, twin

    number, twin = shortest(left_out)
    if not (suspect := twin <= left_out).any():
        return number

    def twins(row: Row) -> dict[str, Any]:
        sought = row.per_segment(np.where(suspect, twin, 0.0))
        return {"twins": row.when(own_score(data, row, table["winner"]) == sought, 1.0, 0.0)}

    found = data.totals(twins)["twins"] * suspect
    number, still = shortest(np.where(found > 0, twin, np.nan))
    data.findings.caution(
        "The rule selects more people than were counted: {}. Cast all scores to one type, or "
        "round them.",
        (found > 0) & (still == twin),
        lambda s: (
            f"{table['model'][s]!r} holds both {lowest[s]!s} and {twin[s]!s}, which are one "
            "number in Float32, so no threshold parts them"
        ),
    )
    return number
