"""The step that every path shares: cumulative sums down a ranking, read at the end of each tie."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.sums import Design, Term
from uplift_frames._core.tally import Scores, Tally
from uplift_frames._engines.polars import collect_as_written
from uplift_frames._engines.rows import Rows, term_column


@dataclass(frozen=True)
class Ranking:
    """How to read one model's ranked rows: `segment`, `key` and a column for each term.

    They are sorted by segment and key, and may be single rows or sums over many.
    """

    name: str
    decode: Callable[[Index], Floats]
    integers: bool
    locate: Callable[[Rows, str], Rows] | None = None
    """Adds a column of that name with each row's block."""
    highest_keys: Index | None = None
    mean_scores: Floats | None = None


def _accumulated(ranked: pl.DataFrame, columns: Sequence[str], *, split: bool) -> pl.DataFrame:
    plan, sums = ranked.lazy(), [pl.col(name).cum_sum() for name in columns]
    ends_block = pl.col("key").ne_missing(pl.col("key").shift(-1))
    if split:
        plan = plan.set_sorted("segment")
        sums = [running.over("segment") for running in sums]
        ends_block |= pl.col("segment").ne_missing(pl.col("segment").shift(-1))
    return collect_as_written(plan.with_columns(sums).filter(ends_block))


def to_tally(
    ranked: pl.DataFrame, ranking: Ranking, terms: Sequence[Term], design: Design, segments: int
) -> tuple[Tally, Index]:
    """The tally, and the places where a block of nothing stands in for an empty segment."""
    blocks = _accumulated(ranked, [term_column(term) for term in terms], split=segments > 1)
    starts = np.array([0, len(blocks)])
    if segments > 1:
        numbers = blocks["segment"].to_numpy()
        starts = np.searchsorted(numbers, np.arange(segments + 1, dtype=numbers.dtype))
    sizes = np.diff(starts)
    gaps = starts[:-1][sizes == 0]

    def padded(values: np.ndarray) -> np.ndarray:
        return np.insert(values, gaps, 0) if len(gaps) else values

    highest, means = ranking.highest_keys, ranking.mean_scores
    scores = Scores(
        padded(blocks["key"].to_numpy()),
        ranking.decode,
        ranking.integers,
        None if highest is None else padded(highest),
        None if means is None else padded(means),
    )
    cumulative: Mapping[Term, np.ndarray] = {
        t: padded(blocks[term_column(t)].to_numpy()) for t in terms
    }
    starts = np.append(0, np.maximum(sizes, 1).cumsum())
    return Tally(design, starts, cumulative, ranking.name, scores), gaps + np.arange(len(gaps))


def accumulate_steps(score: Floats, columns: dict[str, Floats]) -> tuple[Floats, dict[str, Floats]]:
    """The same step for an allocation's upgrades, which are ranked by their return on cost."""
    steps = pl.DataFrame({"key": score, **columns}).sort(
        "key", descending=True, maintain_order=True
    )
    blocks = _accumulated(steps, list(columns), split=False)
    return blocks["key"].to_numpy(), {name: blocks[name].to_numpy() for name in columns}
