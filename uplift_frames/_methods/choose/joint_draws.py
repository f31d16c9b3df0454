"""Joint draws of several models' profit curves, which were measured on the same rows.

The covariance of every (model, depth) with every other is too large to form: 200 models give
20,000 candidates. So each curve keeps its own covariance in full, and the curves are tied to each
other at a few depths, the knots, whose covariance across models is exact.

That covariance is a Gram matrix, [segment, a, b]: the sums of f^a f^b over rows or clusters, where
a and b run through each model's knots in turn. Up to 800 knots are too many to aggregate each pair,
so rows in memory are multiplied as matrices, and others are repeated for each knot and grouped by
it. The rows have `ranked0`... for the scores, and `z_<name>` for each sum in z.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend, Expr
from uplift_frames._core.arrays import Flags, Floats, Index, chunks, runs
from uplift_frames._core.draws import PAIRS, correlation_of, standard_normals, symmetric_root
from uplift_frames._core.influence import Influence
from uplift_frames._core.sums import TERMS, Coefficients, centred
from uplift_frames._trial.trial import Trial

_FEWEST_KNOTS, _MOST_KNOTS, _KNOTS_IN_ALL = 4, 8, 200
"""Knots per model, and in all. The pass over the rows is quadratic in the total."""
_FEWEST_PAIRS, _PAIRS_IN_ALL = 500, 10_000
"""Many models get fewer draws, which bounds time and memory."""
_VALUES_AT_A_TIME, _FEWEST_ROWS = 2**17, 2**11
"""A chunk of f stays in the processor's cache, unless so few rows would slow the product."""


@dataclass(frozen=True)
class Knots:
    """One model's influence at its knots, in a form that needs no ranking.

    A row's f is `above . z` if its score is `lowest` or more, plus `everywhere . z`, where z holds
    its centred sums. Every array is [segment, knot].
    """

    model: str
    place: Index
    """Which of the influence's estimates each knot is; -1 in a segment that has none."""
    lowest: Floats
    above: Coefficients
    everywhere: Coefficients

    @property
    def features(self) -> list[str]:
        return sorted({*self.above, *self.everywhere})


def knots_of(influence: Influence, lowest: Floats, fits: Flags, models: int) -> Knots:
    """For estimates that select the scores from `lowest` up, in order of depth in each segment.

    The knots lie closer at the top, where a step of the grid adds the most to the slice.
    The last estimate is a knot, and so is the last that `fits` the budget, a likely peak.
    """
    tally, ((cuts, above),) = influence.tally, influence.prefixes
    count = min(max(_KNOTS_IN_ALL // models, _FEWEST_KNOTS), _MOST_KNOTS)
    sizes = np.bincount(cuts.segment, minlength=tally.segments)[:, None]
    steps = np.arange(1, count + 1)
    nth = np.minimum(np.maximum(sizes * steps**2 // count**2, steps), sizes) - 1
    fitting = np.bincount(cuts.segment[fits], minlength=tally.segments)
    nth[:, -2] = np.where(fitting < sizes[:, 0], np.maximum(fitting - 1, nth[:, -2]), nth[:, -2])
    place = np.where(sizes > 0, sizes.cumsum(axis=0) - sizes + nth, -1)

    def at_knots(values: Floats) -> Floats:
        return np.append(values, 0.0)[place]

    above, everywhere = (
        {name: at_knots(values) for name, values in centred(part, cuts.sums.centre).items()}
        for part in (above, influence.everywhere)
    )
    return Knots(tally.name, place, at_knots(lowest), above, everywhere)


def paired_draws(covariances: Sequence[Floats], knots: Sequence[Index], gram: Floats) -> Floats:
    """[draw, candidate]: a column of zeros, and then every curve's errors, drawn together.

    Curve m has covariance `covariances[m]`, and knots at its candidates `knots[m]`. `gram` is
    proportional to the covariance of all those knots, in order.

    A curve's errors are R e, for its root R and standard normals e. A few directions of e settle
    the errors at its knots, and those are drawn for all curves at once, with their exact
    correlations. The other directions only bend the curve between its knots. Two curves share
    them to the degree that they share their knots, so duplicates of a model get the same draws.
    """
    models, sizes = len(covariances), [len(each) for each in covariances]
    edges = np.cumsum([0, *map(len, knots)])
    blocks = [slice(start, stop) for start, stop in pairwise(edges)]
    between = _between_curves(gram, blocks)

    pairs = min(max(_PAIRS_IN_ALL // models, _FEWEST_PAIRS), PAIRS)
    normals = standard_normals(len(between) + models * max(sizes), pairs)
    at_knots = symmetric_root(between) @ normals[: len(between)]  # [knot, draw]
    others = normals[len(between) :].reshape(models, -1, pairs)
    bends = _share_bends(others, gram, blocks, knots[int(np.argmax(sizes))])

    draws, starts = np.zeros((pairs, 1 + sum(sizes))), np.cumsum([1, *sizes])
    for model, covariance in enumerate(covariances):
        correlation, scale = correlation_of(covariance)
        root, own = symmetric_root(correlation), knots[model]
        # [candidate, knot], with orthonormal columns
        directions = root[:, own] @ symmetric_root(correlation[np.ix_(own, own)], inverse=True)
        normal = bends[model, : sizes[model]]
        normal += directions @ (at_knots[blocks[model]] - directions.T @ normal)
        draws[:, starts[model] : starts[model + 1]] = normal.T @ (root * scale)
    return draws


def _between_curves(gram: Floats, blocks: Sequence[slice]) -> Floats:
    """The knots' correlations, once each curve's own knots have been made independent."""
    between, _ = correlation_of(gram)
    for block in blocks:
        whitening = symmetric_root(between[block, block], inverse=True)
        between[block] = whitening @ between[block]
        between[:, block] = between[:, block] @ whitening
    return between


def _share_bends(normals: Floats, gram: Floats, blocks: Sequence[slice], ends: Index) -> Floats:
    """Correlate [model, candidate, draw] across models, in the ranges that stop at `ends`.

    In each range, two curves' bends take the square of the correlation of their steps from knot
    to knot. Two rankings share less of a narrow slice than of a wide one, and a bend is about half
    as wide as a step.
    """
    bends = np.empty_like(normals)
    for nth, (start, stop) in enumerate(pairwise([0, *ends[:-1] + 1, normals.shape[1]])):
        steps = np.zeros((len(blocks), len(gram)))  # [model, knot]: a knot less the one before
        for model, block in enumerate(blocks):
            knot = min(block.start + nth, block.stop - 1)
            steps[model, knot] = 1.0
            steps[model, knot - 1] -= knot > block.start
        likeness = correlation_of(steps @ gram @ steps.T)[0] ** 2
        np.fill_diagonal(likeness, 1.0)
        bends[:, start:stop] = np.tensordot(symmetric_root(likeness), normals[:, start:stop], 1)
    return bends


def knot_gram(trial: Trial, knots: Sequence[Knots]) -> Floats:
    """[segment, a, b]: the Gram matrix of the influences at every model's knots."""
    rows, design = trial.rows, trial.design
    terms = {f"z_{name}": design.simplify(TERMS[name]) for name in knots[0].features}
    columns = {name: rows.real(rows.term(term, design)) for name, term in terms.items()}
    if design.has_frequencies and not design.clustered:  # each f is that of all the row's people
        columns = {name: z / rows.col("frequency") ** 0.5 for name, z in columns.items()}
    for number, each in enumerate(knots):
        score = f"{'rank' if design.grouped else 'score'}{trial.study.models.index(each.model)}"
        columns[f"ranked{number}"] = rows.real(rows.col(score))
    keys = ["segment", "cluster"] if design.clustered else ["segment"]
    rows = rows.with_columns(columns).select([*keys, *columns])
    if (batches := rows.batches(at_once=design.clustered)) is not None:
        return gram_in_batches(batches, knots, design.clustered)
    units, names = influence_columns(rows, knots, design.clustered)
    return units.gram_matrices(names, trial.segments)


def _zeros(knots: Sequence[Knots]) -> Floats:
    segments, count = knots[0].lowest.shape
    return np.zeros((segments, count * len(knots), count * len(knots)))


def influence_columns(
    rows: Backend, knots: Sequence[Knots], clustered: bool
) -> tuple[Backend, list[str]]:
    """Each row's or cluster's f at every knot, and the names of those columns."""
    constants: dict[str, Floats] = {}

    def per_segment(values: Floats) -> Expr:
        if len(values) == 1:
            return rows.lit(values.item())
        constants[name := f"k{len(constants)}"] = values
        return rows.col(name)

    def dot(form: Coefficients, knot: int) -> Expr:
        return sum((per_segment(k[:, knot]) * rows.col(f"z_{n}") for n, k in form.items()), 0.0)

    columns: dict[str, Expr] = {}
    for number, each in enumerate(knots):
        for knot, lowest in enumerate(each.lowest.T):
            selected = rows.real(rows.col(f"ranked{number}") >= per_segment(lowest))
            f = selected * dot(each.above, knot) + dot(each.everywhere, knot)
            columns[f"f{len(columns)}"] = f
    rows = rows.lookup("segment", constants) if constants else rows
    if clustered:
        return rows.aggregate(["segment", "cluster"], sums=columns), list(columns)
    return rows.with_columns(columns), list(columns)


def gram_in_batches(
    batches: Iterable[pl.DataFrame], knots: Sequence[Knots], clustered: bool
) -> Floats:
    """`knot_gram` from batches of rows in memory. A cluster's rows must all be in one batch."""
    gram, keys = _zeros(knots), ["segment", "cluster"] if clustered else ["segment"]
    for batch in batches:
        in_order = not clustered and batch["segment"].is_sorted()
        rows = batch if in_order else batch.sort(keys, maintain_order=True)
        for segment, part in runs(rows["segment"].to_numpy()):
            by_row = _influences(rows[part], knots, segment)
            for f in _cluster_totals(by_row, rows["cluster"][part]) if clustered else by_row:
                gram[segment] += f @ f.T
    return gram


def _influences(rows: pl.DataFrame, knots: Sequence[Knots], segment: int) -> Iterator[Floats]:
    """[knot, row] for chunks of one segment's rows."""
    features = knots[0].features
    lowest = np.array([each.lowest[segment] for each in knots])  # [model, knot]

    def matrix(forms: Iterable[Coefficients]) -> Floats:
        """[knot, feature]."""
        none = np.zeros(lowest.shape[1])
        parts = [[form[n][segment] if n in form else none for n in features] for form in forms]
        return np.concatenate(parts, axis=1).T

    above, everywhere = matrix(k.above for k in knots), matrix(k.everywhere for k in knots)
    scores = [rows[f"ranked{number}"].to_numpy() for number in range(len(knots))]
    columns = [rows[f"z_{name}"].to_numpy() for name in features]
    for at in chunks(len(rows), max(_VALUES_AT_A_TIME // lowest.size, _FEWEST_ROWS)):
        z, ranked = (np.array([values[at] for values in each]) for each in (columns, scores))
        f = above @ z
        f *= (ranked[:, None] >= lowest[:, :, None]).reshape(f.shape)
        f += everywhere @ z
        yield f


def _cluster_totals(by_row: Iterable[Floats], cluster: pl.Series) -> Iterator[Floats]:
    """[knot, cluster], from chunks of rows sorted by cluster."""
    number, start, unfinished = cluster.rle_id().to_numpy(), 0, np.zeros(1)
    for f in by_row:
        stop = start + f.shape[1]
        here = number[start:stop]
        totals = np.add.reduceat(f, np.flatnonzero(np.append(True, here[1:] != here[:-1])), axis=1)
        totals[:, 0] += unfinished
        continues = stop < len(number) and number[stop] == here[-1]
        unfinished, start = totals[:, -1] * continues, stop
        yield totals[:, :-1] if continues else totals
