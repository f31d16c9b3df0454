"""Influences row by row, and the sums of their products over rows or clusters."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from uplift_frames._core.arrays import Floats, Index
from uplift_frames._core.sums import TERMS, Coefficients, centred
from uplift_frames._core.tally import Chunk, Tally
from uplift_frames._core.variance.influence import per_block
from uplift_frames._engines.rows import Rows, per_segment
from uplift_frames._trial.trial import Trial


class Origin(NamedTuple):
    """How the rows of the trial map to the blocks of a tally."""

    locate: Callable[[Rows, str], Rows] | None
    padding: Index
    """Blocks that stand in for empty segments, which `locate` does not count."""
    features: Sequence[str]

    def attach(self, rows: Rows, values: Mapping[str, np.ndarray]) -> Rows:
        """Give each row the values of its block."""
        assert self.locate is not None
        if len(self.padding):
            values = {name: np.delete(each, self.padding) for name, each in values.items()}
        return self.locate(rows, "block").lookup("block", values)


def in_rows(
    trial: Trial, tally: Tally, coefficients: Iterable[tuple[Chunk, Coefficients]]
) -> object:
    return tally.origin, centred(per_block(tally, coefficients), tally.centre_at(slice(None)))


def products(trial: Trial, influences: Sequence[tuple[Origin, Coefficients]]) -> Floats:
    rows, design, segments = trial.rows, trial.design, len(trial.segments)
    names = [f"f{number}" for number in range(len(influences))]
    for name, (origin, coefficients) in zip(names, influences, strict=True):
        rows = origin.attach(rows, {f"k{i}": k for i, k in enumerate(coefficients.values())})
        terms = (rows.term(design.simplify(TERMS[feature]), design) for feature in coefficients)
        parts = (rows.col(f"k{i}") * rows.real(term) for i, term in enumerate(terms))
        rows = rows.with_columns({name: sum(parts, 0.0)})
    if design.clustered:
        rows = rows.aggregate(["segment", "cluster"], sums={n: rows.col(n) for n in names})
    pairs = list(combinations_with_replacement(range(len(names)), 2))
    wanted = {f"p{a}_{b}": rows.col(names[a]) * rows.col(names[b]) for a, b in pairs}
    if design.copied and not design.clustered:  # each f is that of all the row's people
        wanted = {name: product / rows.col("copies") for name, product in wanted.items()}
    sums = per_segment(rows.aggregate(["segment"], sums=wanted).collect(), segments)
    found = np.empty((len(names), len(names), segments))
    for a, b in pairs:
        found[a, b] = found[b, a] = sums[f"p{a}_{b}"]
    return found
