"""The plain paths, in memory: sort the rows, or group equal scores and sort the groups."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from uplift_frames._core.sums import Term
from uplift_frames._engines.keys import decoder
from uplift_frames._engines.polars import PolarsRows
from uplift_frames._engines.rows import Rows, term_column
from uplift_frames._ranking.accumulate import Ranking
from uplift_frames._ranking.order import row_order
from uplift_frames._request.study import Slot
from uplift_frames._trial.trial import Trial


def exact_ranking(trial: Trial, slot: Slot) -> Ranking:
    integers = trial.rows.kinds[slot.key] != "real"
    return Ranking(str(slot.name), decoder(trial.rows, slot.key), integers)


def in_memory(source: Trial | Rows) -> pl.LazyFrame:
    rows = source.rows if isinstance(source, Trial) else source
    assert isinstance(rows, PolarsRows)
    return rows.plan


def sample_of(trial: Trial, slot: Slot, size: int) -> tuple[pl.DataFrame, int]:
    """`segment` and `score` of about `size` random rows, and how many rows each stands for."""
    rows = in_memory(trial).select("segment", score=slot.key).collect(engine="in-memory")
    step = max(len(rows) // size, 1)
    strata = np.arange(len(rows) // step)
    return rows[strata * step + np.random.default_rng(0).integers(step, size=len(strata))], step


def group_ties(trial: Trial, slot: Slot, terms: Sequence[Term]) -> tuple[pl.DataFrame, Ranking]:
    keys = ["segment", slot.key] if len(trial.segments) > 1 else [slot.key]
    groups = trial.rows.sum_terms(keys, terms, trial.design).collect()
    groups = groups if len(keys) > 1 else groups.with_columns(segment=pl.lit(0, pl.UInt32))
    ranked = groups.select("segment", *map(term_column, terms), key=trial.rows.order_key(slot.key))
    return ranked.sort("segment", "key"), exact_ranking(trial, slot)


def rank_rows(
    trial: Trial, rows: Rows, slot: Slot, terms: Sequence[Term]
) -> tuple[pl.DataFrame, pl.Series]:
    """The rows in order, and where each came from."""
    factors = sorted({"t" if factor == "c" else factor for term in terms for factor in term})
    segment = ["segment"] * (len(trial.segments) > 1)
    keyed = rows.with_columns({"key": rows.order_key(slot.key)}).select([*segment, *factors, "key"])
    frame = keyed.collect().rechunk()  # gathering from many chunks is several times slower
    order = row_order(frame, len(trial.segments))
    return with_terms(frame[order], trial, terms), order


def with_terms(ranked: pl.DataFrame, trial: Trial, terms: Sequence[Term]) -> pl.DataFrame:
    """From `key`, the factors and any `segment`, the columns that are accumulated."""
    segment = pl.col("segment") if len(trial.segments) > 1 else pl.lit(0, pl.UInt32)
    columns = {term_column(term): trial.rows.term(term, trial.design) for term in terms}
    return ranked.select(segment.alias("segment"), "key", **columns)


def sort_rows(
    trial: Trial, slot: Slot, terms: Sequence[Term], *, locate: bool
) -> tuple[pl.DataFrame, Ranking]:
    ranked, order = rank_rows(trial, trial.rows, slot, terms)
    if not locate:
        return ranked, exact_ranking(trial, slot)
    opens = pl.any_horizontal(pl.col(name) != pl.col(name).shift(1) for name in ("key", "segment"))
    block = np.empty(len(ranked), dtype=np.uint32)
    block[order.to_numpy()] = ranked.select(opens.fill_null(False).cum_sum()).to_series().to_numpy()

    def with_block(rows: Rows, name: str) -> Rows:
        return rows.with_columns({name: pl.lit(pl.Series(block))})

    return ranked, replace(exact_ranking(trial, slot), locate=with_block)
