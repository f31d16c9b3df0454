"""Covariate adjustment: the sums that its regression needs, and the adjusted outcome."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from uplift_frames._backends.base import Backend, Expr, per_segment
from uplift_frames._core.arrays import Floats, safe_divide
from uplift_frames._core.regression import within_arm_slopes
from uplift_frames._core.sums import Design
from uplift_frames._study.study import Study
from uplift_frames._trial.labels import find_categories

_NEGLIGIBLE = 0.01
"""A fit with fewer slopes per row than this narrows an interval by under 1%."""
_FEW_DOF = 30


class Fit(NamedTuple):
    """What the regression took from each segment; see the same fields of `Distribution`."""

    overfit: Floats
    dof: Floats


def covariates_of(rows: Backend, study: Study) -> dict[str, Expr]:
    """Numeric covariates as they are, and a dummy for each category but the first."""
    covariates = {}
    for column in study.role("adjust"):
        if rows.kinds[column.key] != "text":
            covariates[column.key] = rows.real(rows.col(column.key))
            continue
        _, *others = find_categories(rows, column).spellings.values()
        covariates |= {
            f"{column.key}_{i}": rows.real(rows.is_in(column.key, each))
            for i, each in enumerate(others)
        }
    return covariates


def adjusted(
    rows: Backend,
    outcomes: Sequence[str],
    covariates: Mapping[str, Expr],
    design: Design,
    shape: tuple[int, int],
) -> tuple[Backend, Fit]:
    """Replace each y by y - beta . (x - mean x), with beta and the means fitted per segment.

    What was taken off `y` is kept as `explained`. `shape` counts the segments and the arms.
    """
    people = (
        rows.col("frequency") if design.has_frequencies else rows.real(~rows.is_null(rows.col("t")))
    )
    weight = people * rows.col("w") if design.weighted else people
    totals = rows.aggregate(
        ["segment"],
        sums={"people": people, "weight": weight}
        | {key: weight * x for key, x in covariates.items()},
        lows={f"low_{key}": x for key, x in covariates.items()},
        highs={f"high_{key}": x for key, x in covariates.items()},
    )
    found = per_segment(totals.collect(), shape[0])
    # Clipped to the range, so that a constant covariate is centred to exactly 0.
    means = {
        f"mean_{key}": np.nan_to_num(found[key] / found["weight"]).clip(
            found[f"low_{key}"], found[f"high_{key}"]
        )
        for key in covariates
    }
    rows = rows.lookup("segment", means)
    centred = [x - rows.col(f"mean_{key}") for key, x in covariates.items()]

    factors = [None, *centred, *map(rows.col, outcomes)]
    fit_weight = weight * rows.col("ipw") * rows.col("ipw") if design.propensity else weight
    pairs = list(combinations_with_replacement(range(len(factors)), 2))
    products = {}
    for i, j in pairs:
        left = fit_weight if factors[i] is None else fit_weight * factors[i]
        products[f"m{i}_{j}"] = left if factors[j] is None else left * factors[j]
    products["squares"] = fit_weight * fit_weight / people
    table = rows.aggregate(["segment", "arm"], sums=products).collect()
    moments = np.zeros((*shape, len(factors), len(factors)))
    where = (table["segment"].to_numpy(), table["arm"].to_numpy().astype(int))
    for i, j in pairs:
        moments[(*where, i, j)] = moments[(*where, j, i)] = table[f"m{i}_{j}"].to_numpy()

    for place, name in enumerate(outcomes, start=1 + len(centred)):
        own = [*range(1 + len(centred)), place]
        slopes, rank = within_arm_slopes(
            moments[..., own, :][..., own], weighted_by_propensity=design.propensity
        )
        rows = rows.lookup("segment", {f"slope{i}": each.copy() for i, each in enumerate(slopes.T)})
        explained = sum((rows.col(f"slope{i}") * x for i, x in enumerate(centred)), 0.0)
        kept = {"explained": explained} if name == "y" else {}
        rows = rows.with_columns({name: rows.col(name) - explained, **kept})

    # The rows count by Kish's size under the fit's weights, which favour a small arm.
    size, squares = moments[:, :, 0, 0], np.zeros(shape)
    squares[where] = table["squares"].to_numpy()
    of_arm = np.ones(shape) if design.propensity else safe_divide(1.0, size) ** 2
    units = safe_divide((of_arm * size).sum(axis=1) ** 2, (of_arm**2 * squares).sum(axis=1))
    overfit = safe_divide(rank, units)
    if design.clustered:
        between = _overfit_between_clusters(rows, centred, weight, shape[0])
        overfit = np.maximum(overfit, rank * between)
    left = found["people"] - rank - shape[1]
    # With more slopes than a small arm can bear, the larger arm determines the rest.
    overfit = np.where(overfit < _NEGLIGIBLE, 0.0, np.minimum(overfit, rank / (rank + 1)))
    return rows, Fit(overfit, np.where((left < _FEW_DOF) & (rank > 0), left, np.inf))


def _overfit_between_clusters(
    rows: Backend, centred: Sequence[Expr], weight: Expr, segments: int
) -> Floats:
    """Per slope: a covariate's mean share of variance between the G clusters, divided by G.

    That is 1/G for a covariate of whole clusters, and 1/n for one that is unrelated to them.
    """
    sums = {f"x{i}": weight * x for i, x in enumerate(centred)}
    squares = {f"xx{i}": weight * x * x for i, x in enumerate(centred)}
    clusters = rows.aggregate(["segment", "cluster"], sums={"size": weight} | sums | squares)
    col = clusters.col
    wanted = {name: col(name) * col(name) / col("size") for name in sums}
    table = clusters.aggregate(["segment"], sums=wanted | {name: col(name) for name in squares})
    found = per_segment(table.collect(), segments)
    between, whole = (np.array([found[name] for name in names]) for names in (sums, squares))
    varying = (whole > 0).sum(axis=0) * found["rows"]
    return safe_divide(safe_divide(between, whole).sum(axis=0), varying)
