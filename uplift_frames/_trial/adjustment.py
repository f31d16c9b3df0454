"""Covariate adjustment: the sums that its regression needs, and the adjusted outcome."""

from collections.abc import Mapping, Sequence
from itertools import combinations_with_replacement

import numpy as np

from uplift_frames._backends.base import Backend, Expr, per_segment
from uplift_frames._core.regression import within_arm_slopes
from uplift_frames._core.sums import Design
from uplift_frames._errors import Warnings, counted
from uplift_frames._study.study import Study
from uplift_frames._trial.labels import find_categories

_ROWS_PER_COVARIATE = 5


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
    warnings: Warnings,
) -> Backend:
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
    table = rows.aggregate(["segment", "arm"], sums=products).collect()
    moments = np.zeros((*shape, len(factors), len(factors)))
    where = (table["segment"].to_numpy(), table["arm"].to_numpy().astype(int))
    for i, j in pairs:
        moments[(*where, i, j)] = moments[(*where, j, i)] = table[f"m{i}_{j}"].to_numpy()

    has_arms = (moments[:, :, 0, 0] > 0).all(axis=1)
    warnings.caution(
        "The adjustment is overfitted, so errors are too small: {}. Use fewer columns in adjust=.",
        has_arms & (found["people"] < _ROWS_PER_COVARIATE * len(covariates)),
        lambda s: f"{found['people'][s]:.0f} rows fit {counted(len(covariates), 'slope')}",
        kind="narrow",
    )
    for place, name in enumerate(outcomes, start=1 + len(centred)):
        own = [*range(1 + len(centred)), place]
        slopes = within_arm_slopes(
            moments[..., own, :][..., own], weighted_by_propensity=design.propensity
        )
        rows = rows.lookup("segment", {f"slope{i}": each.copy() for i, each in enumerate(slopes.T)})
        explained = sum((rows.col(f"slope{i}") * x for i, x in enumerate(centred)), 0.0)
        kept = {"explained": explained} if name == "y" else {}
        rows = rows.with_columns({name: rows.col(name) - explained, **kept})
    return rows
