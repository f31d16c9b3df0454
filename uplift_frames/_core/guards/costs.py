"""A cost that differs between the arms was not known before the treatment."""

from typing import Any

import numpy as np

from uplift_frames._core.arrays import over
from uplift_frames._core.data import Row, TrialData
from uplift_frames._core.estimands.gains import mean_gradient
from uplift_frames._core.needs import Needs
from uplift_frames._core.variance.covariance import influence_products
from uplift_frames._core.variance.influence import Influence, scaled
from uplift_frames._core.variance.intervals import p_value

_COST_P_VALUE = 1e-6
_ROUNDING = 1e-9


def warn_of_uneven_costs(data: TrialData) -> None:
    if not data.design.effects:
        for factor, column in data.names("cost").items():
            _warn_of_uneven_cost(data, factor, column)


def _warn_of_uneven_cost(data: TrialData, factor: str, column: str) -> None:
    """A cost that is known before the treatment has the same mean in both arms.

    One test for the call, of the segments' differences added up. A small arm that happens to lack
    dear people shows a low variance too, so the variance is at least that of the arms pooled.
    """

    def factors(row: Row) -> dict[str, Any]:
        """d is 1 / sqrt(e (1 - e)), where the chances e are known."""
        own = 1.0 / row["ipw"]
        d = (own * (1.0 - own)) ** -0.5 if data.design.propensity else own
        return {"cost0": row[factor], "d": d}

    needs = Needs(True, ("T", "C", "cost_t", "cost_c", "dN", "dcost"))
    tally = data.unranked(factors, needs, column)
    total, usable, segment = tally.total, tally.has_both_arms, np.arange(tally.segments)
    means = over(total["cost_t"], total["T"]), over(total["cost_c"], total["C"])
    weight = over(total["Nt"] * total["Nc"], total["N"])
    treated, control = (float(weight @ each / weight.sum()) for each in means)
    if not abs(treated - control) > _ROUNDING * treated:
        return
    seen = mean_gradient(total, "cost_t", "T") | scaled(mean_gradient(total, "cost_c", "C"), -1.0)
    mean = over(total["cost_t"] + total["cost_c"], total["T"] + total["C"])
    size = total["N"] if data.design.propensity else np.sqrt(total["Nt"] * total["Nc"])
    pooled = {"dcost": over(1.0, size), "dN": over(-mean, size)}
    influences = [Influence(tally, segment, each) for each in (seen, pooled)]
    variances = np.diagonal(influence_products(data, influences, usable)).max(axis=1)
    errors = weight / weight.sum() * np.sqrt(variances.clip(min=0))
    # A cluster may lie in several segments, whose errors then add up at worst.
    error = errors.sum() if data.design.clustered else np.linalg.norm(errors)
    if p_value(np.array(treated - control), np.array(error), np.array(np.inf)) < _COST_P_VALUE:
        data.findings.note(
            f"Column {column} (cost) averages {treated:.4g} for the treated and {control:.4g} for "
            "the controls, which is beyond chance. cost= is what treating a person would cost, "
            "known beforehand in both arms; pass money spent because of what happened as "
            "incurred=. If this cost was known beforehand, the arms hold different people, as in a "
            "deployment's log."
        )
