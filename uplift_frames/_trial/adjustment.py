"""Covariate adjustment: the sums that its regression needs, and the adjusted outcome."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from uplift_frames._backends.base import Backend, Expr, per_segment
from uplift_frames._backends.gram import ModelMatrix
from uplift_frames._core.arrays import Floats, chunks, safe_divide
from uplift_frames._core.regression import within_arm_slopes
from uplift_frames._core.sums import Design
from uplift_frames._errors import UpliftError
from uplift_frames._study.study import Study
from uplift_frames._trial.labels import Labels, find_categories

_MOST_COVARIATES = 2_000
_FEWER_COVARIATES = "A model's out-of-fold prediction of the outcome can stand in for many."
_MOST_PRODUCTS = 10**8
"""The limit on segments times columns squared, at which the Gram matrices take 800 MB."""
_FEW_CATEGORIES = 3
"""Up to this many, a column's dummies are spelled out, which costs less than a join."""
_COLUMNS_AT_A_TIME = 64
"""A step over the rows may hold a whole column for each covariate that it reads."""
_NEGLIGIBLE = 0.01
"""A fit with fewer slopes per row than this narrows an interval by under 1%."""
_FEW_DOF = 30


class Fit(NamedTuple):
    """What the regression took from each segment; see the same fields of `Distribution`."""

    overfit: Floats
    dof: Floats


class Covariates(NamedTuple):
    """The regression's columns: each number, and a dummy for each category but the first."""

    numbers: dict[str, Expr]
    categories: dict[str, Labels]
    """By the name of a column that will number them."""

    @property
    def width(self) -> int:
        return len(self.numbers) + sum(len(each.spellings) - 1 for each in self.categories.values())


def covariates_of(rows: Backend, study: Study) -> Covariates | None:
    """None if every column of `adjust` is one constant category."""
    found = Covariates({}, {})
    for column in study.role("adjust"):
        if rows.kinds[column.key] != "text":
            found.numbers[f"x_{column.key}"] = rows.real(rows.col(column.key))
        elif len((labels := find_categories(rows, column)).spellings) > _FEW_CATEGORIES:
            found.categories[f"x_{column.key}"] = labels
        else:
            for i, each in enumerate([*labels.spellings.values()][1:]):
                found.numbers[f"x_{column.key}_{i}"] = rows.real(rows.is_in(column.key, each))
        if found.width > _MOST_COVARIATES:
            raise UpliftError(
                f"adjust= takes {_MOST_COVARIATES:,} columns at most, with one for each category "
                f"after a column's first, and has {found.width:,} by {column}. {_FEWER_COVARIATES}"
            )
    return found if found.width else None


def adjusted(
    rows: Backend,
    outcomes: Sequence[str],
    covariates: Covariates,
    design: Design,
    shape: tuple[int, int],
) -> tuple[Backend, Fit]:
    """Replace each y by y - beta . (x - mean x), with beta and the means fitted per segment.

    What was taken off `y` is kept as `explained`. `shape` counts the segments and the arms.
    """
    (segments, arms), col, numbers = shape, rows.col, [*covariates.numbers]
    if segments * covariates.width**2 > _MOST_PRODUCTS:
        raise UpliftError(
            f"adjust= fits {covariates.width:,} columns in each of {segments:,} segments, and "
            f"segments times columns squared may reach {_MOST_PRODUCTS:,} at most. Use fewer "
            f"segments, or fewer columns. {_FEWER_COVARIATES}"
        )
    rows = _with_covariates(rows, covariates, rows.names())
    levels = {name: len(labels.spellings) for name, labels in covariates.categories.items()}
    people = col("frequency") if design.has_frequencies else rows.real(~rows.is_null(col("t")))
    weight = people * col("w") if design.weighted else people
    fit_weight = weight * col("ipw") * col("ipw") if design.propensity else weight

    # 1. The arms' sizes, and the means of the numbers. `by_arm` is [segment, arm].
    sums = {"people": people, "weight": weight, "size": fit_weight}
    sums["squares"] = fit_weight * fit_weight / people
    are_counts = not (design.weighted or design.propensity or design.has_frequencies)
    table = rows.aggregate(["segment", "arm"], sums={} if are_counts else sums).collect()
    by_arm = {name: np.zeros(shape) for name in sums}
    where = table["segment"].to_numpy(), table["arm"].to_numpy()
    for name, values in by_arm.items():
        values[where] = table["rows" if are_counts else name].to_numpy()
    total = by_arm["weight"].sum(axis=1)
    means = _means(rows, numbers, weight, total)

    # 2. The fit, with weights 1/p^2. Without a propensity, p is the arm's observed share.
    of_arm = np.ones(shape) if design.propensity else safe_divide(1.0, by_arm["size"]) ** 2
    weighted = _with_entry(rows, "of_arm", "arm", of_arm)
    weighted = weighted.with_columns({"fit_weight": fit_weight * col("of_arm")})
    names = [*numbers, *outcomes]
    centres = np.hstack([means, np.zeros((segments, len(outcomes)))])
    model = ModelMatrix(levels | {"arm": arms}, centres, "fit_weight")
    firsts = model.firsts(names)
    dummies = (firsts[name] + np.arange(1, count) for name, count in levels.items())
    slopes, rank = within_arm_slopes(
        weighted.gram_matrices(names, segments, model),
        x=np.concatenate([np.arange(len(numbers)), *dummies]),
        y=np.arange(len(numbers), len(names)),
        arms=firsts["arm"] + np.arange(arms),
    )

    # 3. What the covariates explain of each outcome, which has a mean of 0 in each segment.
    for place, name in reversed([*enumerate(outcomes)]):  # `y` is first, and its `explained` stays
        rows = _with_explained(rows, numbers, means, levels, slopes[..., place])
        if levels:
            table = rows.aggregate(["segment"], sums={"total": weight * col("explained")}).collect()
            mean = safe_divide(per_segment(table, segments)["total"], total)
            rows = rows.lookup("segment", {"mean": mean})
            rows = rows.with_columns({"explained": col("explained") - col("mean")})
        rows = rows.with_columns({name: col(name) - col("explained")})

    # The rows count by Kish's size under the fit's weights, which favour a small arm.
    size, squares = by_arm["size"], by_arm["squares"]
    units = safe_divide((of_arm * size).sum(axis=1) ** 2, (of_arm**2 * squares).sum(axis=1))
    overfit = safe_divide(rank, units)
    if design.clustered:
        between = _overfit_between_clusters(
            _in_steps(rows, numbers, means, levels), weight, segments
        )
        overfit = np.maximum(overfit, rank * between)
    left = by_arm["people"].sum(axis=1) - rank - arms
    # With more slopes than a small arm can bear, the larger arm determines the rest.
    overfit = np.where(overfit < _NEGLIGIBLE, 0.0, np.minimum(overfit, rank / (rank + 1)))
    return rows, Fit(overfit, np.where((left < _FEW_DOF) & (rank > 0), left, np.inf))


def _with_covariates(rows: Backend, covariates: Covariates, kept: Sequence[str]) -> Backend:
    for name, labels in covariates.categories.items():
        spelled = [(v, i) for i, each in enumerate(labels.spellings.values()) for v in each]
        schema = {labels.column.key: pl.String, name: pl.Int64}
        rows = rows.join(pl.DataFrame(spelled, schema, orient="row"), [labels.column.key])
    return rows.with_columns(covariates.numbers).materialize(
        [*kept, *covariates.numbers, *covariates.categories]
    )


def _means(rows: Backend, numbers: Sequence[str], weight: Expr, total: Floats) -> Floats:
    """[segment, number]. `total` is each segment's weight."""
    col, means = rows.col, np.zeros((len(total), len(numbers)))
    for at in chunks(len(numbers), _COLUMNS_AT_A_TIME):
        table = rows.aggregate(
            ["segment"],
            sums={name: weight * col(name) for name in numbers[at]},
            lows={f"low_{name}": col(name) for name in numbers[at]},
            highs={f"high_{name}": col(name) for name in numbers[at]},
        ).collect()
        found = per_segment(table, len(total))
        for place, name in enumerate(numbers[at], at.start):
            # Clipped to the range, so that a constant covariate is centred to exactly 0.
            ends = found[f"low_{name}"], found[f"high_{name}"]
            means[:, place] = safe_divide(found[name], total).clip(*ends)
    return means


def _with_entry(rows: Backend, name: str, column: str, table: Floats) -> Backend:
    """Add `table[segment, number]`, where each row's number is in that column."""
    place = rows.col("segment") * rows.lit(table.shape[1]) + rows.col(column)
    return rows.with_columns({"entry": place}).lookup("entry", {name: table.ravel()})


def _centred(rows: Backend, numbers: Sequence[str], means: Floats) -> tuple[Backend, list[Expr]]:
    rows = rows.lookup("segment", {f"mean{i}": each.copy() for i, each in enumerate(means.T)})
    return rows, [rows.col(name) - rows.col(f"mean{i}") for i, name in enumerate(numbers)]


def _with_explained(
    rows: Backend, numbers: Sequence[str], means: Floats, levels: Mapping[str, int], slopes: Floats
) -> Backend:
    """Add `explained`, in which the dummies are not yet centred. `slopes` is [segment, column]."""
    col, rows = rows.col, rows.with_columns({"explained": rows.lit(0.0)})
    for at in chunks(len(numbers), _COLUMNS_AT_A_TIME):
        rows, centred = _centred(rows, numbers[at], means[:, at])
        own = {f"slope{i}": each.copy() for i, each in enumerate(slopes.T[at])}
        parts = (col(slope) * x for slope, x in zip(own, centred, strict=True))
        rows = rows.lookup("segment", own).with_columns({"explained": sum(parts, col("explained"))})
    slopes = slopes[:, len(numbers) :]
    for name, count in levels.items():
        own_slopes, slopes = np.hsplit(slopes, [count - 1])
        rows = _with_entry(rows, "slope0", name, np.pad(own_slopes, [(0, 0), (1, 0)]))
        rows = rows.with_columns({"explained": col("explained") + col("slope0")})
    return rows


def _in_steps(
    rows: Backend, numbers: Sequence[str], means: Floats, levels: Mapping[str, int]
) -> Iterator[tuple[Backend, list[Expr]]]:
    """The regression's columns, a few at a time, with the rows that can evaluate them."""
    for at in chunks(len(numbers), _COLUMNS_AT_A_TIME):
        yield _centred(rows, numbers[at], means[:, at])
    dummies = [rows.real(rows.col(n) == i) for n, count in levels.items() for i in range(1, count)]
    for at in chunks(len(dummies), _COLUMNS_AT_A_TIME):
        yield rows, dummies[at]


def _overfit_between_clusters(
    steps: Iterator[tuple[Backend, list[Expr]]], weight: Expr, segments: int
) -> Floats:
    """Per slope: a covariate's mean share of variance between the G clusters, divided by G.

    That is 1/G for a covariate of whole clusters, and 1/n for one that is unrelated to them.
    """
    shares, varying = np.zeros((2, segments))
    for rows, columns in steps:
        sums = {f"x{i}": weight * x for i, x in enumerate(columns)}
        squares = {f"xx{i}": weight * x * x for i, x in enumerate(columns)}
        own = {"size": weight} | sums | squares
        col, clusters = rows.col, rows.aggregate(["segment", "cluster"], sums=own)
        of_means = {f"mm{i}": col(name) * col(name) / col("size") for i, name in enumerate(sums)}
        table = clusters.aggregate(["segment"], sums=of_means | {name: col(name) for name in own})
        found = per_segment(table.collect(), segments)
        x, xx, mm = (np.array([found[n] for n in names]) for names in (sums, squares, of_means))
        of_mean = x * x * safe_divide(1.0, found["size"])  # 0 for a column that is centred
        whole = np.where(xx - of_mean > 1e-12 * xx, xx - of_mean, 0.0)
        shares += safe_divide(mm - of_mean, whole).sum(axis=0)
        varying += (whole > 0).sum(axis=0) * found["rows"]
    return safe_divide(shares, varying)
