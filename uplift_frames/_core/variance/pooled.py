"""The variance of an estimate with the arms pooled.

A small arm that happens to lack buyers shows both a low mean and a low variance, so its estimate
looks far out and sure. With the arms pooled, both take the size-weighted mean of their two
variances, each about its own mean. For a difference of means with arms of n1 and n0 people,

    (n1 s1^2 + n0 s0^2) / (n1 + n0) * (1/n1 + 1/n0)  =  s1^2/n1 * n1/n0  +  s0^2/n0 * n0/n1

So pooling scales each treated row's influence by sqrt(n1/n0), and each control's by the inverse.
In that form it serves any estimate, with clusters too.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from uplift_frames._core.arrays import Floats, over
from uplift_frames._core.data import TrialData
from uplift_frames._core.sums import TERMS, Coefficients, Sums
from uplift_frames._core.tally import Chunk
from uplift_frames._core.variance.covariance import influence_products
from uplift_frames._core.variance.influence import Influence


def effective_sizes(people: Sums) -> tuple[Floats, Floats]:
    """Kish's (sum a)^2 / sum a^2 for the treated and the controls, with a the rows' weights.

    Of a ratio, a is the weight times the denominator.
    """
    arms = people.design.divisors
    treated, control = (over(people[arm] ** 2, people.term(TERMS[arm] * 2)) for arm in arms)
    return treated, control


def with_arms_pooled(influence: Influence, people: Sums | None = None) -> Influence:
    """`people` holds those whom each estimate rests on: by default, its whole segment."""
    if influence.tally.design.effects:
        return influence
    people = influence.tally.total.take(influence.segment) if people is None else people
    treated, control = effective_sizes(people)
    ratio = np.where((treated > 0) & (control > 0), np.sqrt(over(treated, control)), 1.0)
    factors = {"t": ratio, "c": 1 / ratio}

    def rescaled(part: Coefficients, fit: Callable[[Floats], Floats] = np.asarray) -> Coefficients:
        """Sums over both arms, such as a cost that is known for everyone, stay as they are."""
        arms = {name: arm for name in part for arm in factors if arm in TERMS[name]}
        return part | {name: part[name] * fit(factors[arm]) for name, arm in arms.items()}

    def blockwise(chunk: Chunk, factor: Floats) -> Coefficients:
        assert influence.blockwise is not None
        return rescaled(influence.blockwise(chunk, factor), chunk.broadcast)

    return replace(
        influence,
        everywhere=rescaled(influence.everywhere),
        prefixes=tuple((cuts, rescaled(part)) for cuts, part in influence.prefixes),
        blockwise=influence.blockwise and blockwise,
    )


def pooled_variance(data: TrialData, influence: Influence, people: Sums | None = None) -> Floats:
    """One for each estimate, always in closed form. Callers take the larger of this and its own."""
    tally = influence.tally
    units = data.clusters[0] if data.design.clustered else tally.total["rows"]
    squares = influence_products(data, [with_arms_pooled(influence, people)], tally.has_both_arms)
    unbiased = over(units, units - 1)[influence.segment]
    variance: Floats = squares[0, 0].clip(min=0) * unbiased * data.design.inflation
    return variance
