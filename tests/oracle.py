"""Brute-force definitions of every metric, row by row. They share no code with the package.

`data` is a dict of arrays: score, treatment and outcome, and perhaps weight and propensity.
"""

import math
from fractions import Fraction
from functools import lru_cache

import numpy as np


def weights(data):
    return np.asarray(data["weight"], float) if "weight" in data else np.ones(len(data["outcome"]))


def arm_weights(data):
    treated = np.asarray(data["treatment"], float)
    if "propensity" not in data:
        return weights(data) * treated, weights(data) * (1 - treated)
    chance = np.asarray(data["propensity"])
    return weights(data) * treated / chance, weights(data) * (1 - treated) / (1 - chance)


@lru_cache(maxsize=4)
def _distinct(scores, dtype):
    """A bootstrap asks for many tops of each draw."""
    return np.unique(np.frombuffer(scores, dtype), return_inverse=True)


def membership(score, weight, mass):
    """How much of each row lies in the top `mass`."""
    score = np.asarray(score)
    values, which = _distinct(score.tobytes(), score.dtype)
    tied = np.bincount(which, weight, len(values))
    above = tied.sum() - tied.cumsum()
    share = np.divide(mass - above, tied, out=np.zeros(len(tied)), where=tied > 0)
    return np.round(share.clip(0, 1), 12)[which]


def mass_of(data, share, among=1.0):
    total = (weights(data) * among).sum()
    if "weight" in data:
        return share * total
    return math.floor(Fraction(share).limit_denominator(10**6) * int(total))


def top(data, share, among=1.0):
    return membership(data["score"], weights(data) * among, mass_of(data, share, among)) * among


def mean(values, weight, empty=np.nan):
    total = weight.sum()
    return (weight * values).sum() / total if total > 0 else empty


def gains_of_arms(data, arms, weight):
    """[arm, row]: each row's doubly robust gain from each arm, over the first."""
    outcomes = []
    for arm in arms:
        inside = data["treatment"] == arm
        average = mean(data["outcome"], weight * inside)
        outcomes.append(average + inside * (data["outcome"] - average) / mean(inside, weight))
    return np.array(outcomes) - outcomes[0]


def effect(data, member=1.0):
    treated, control = arm_weights(data)
    return mean(data["outcome"], treated * member) - mean(data["outcome"], control * member)


def at_k(data, share):
    return effect(data, top(data, share))


def at_k_by_group(data, share):
    treated = np.asarray(data["treatment"], float)
    return effect(data, top(data, share, treated) + top(data, share, 1 - treated))


def bin_effects(data, count):
    edges = [top(data, i / count) for i in range(count + 1)]
    return np.array([effect(data, edges[i + 1] - edges[i]) for i in range(count)])


def gain(data, kind, member):
    """`member` is how much of each row counts. With one such row for each set, a gain for each."""
    treated, control = arm_weights(data)
    member, outcome = member * np.ones(len(treated)), np.asarray(data["outcome"], float)
    if kind == "qini_global":
        return member @ (outcome * (treated - treated.sum() / control.sum() * control))
    mean_treated, mean_control = (
        member @ (arm * outcome) / np.where(member @ arm > 0, member @ arm, np.inf)
        for arm in (treated, control)
    )
    sparse = np.isin(outcome, (0, 1)).all() or mean(outcome == 0, weights(data)) > 0.5
    counts = sparse | ((member @ treated > 0) & (member @ control > 0))
    size = member @ (weights(data) if kind == "uplift" else treated)
    return size * (mean_treated - mean_control) * counts


def curve(data, kind):
    """Shares and heights at the origin and after every distinct score."""
    score, weight = np.asarray(data["score"]), weights(data)
    members = np.vstack([np.zeros(len(score)), score >= np.unique(score)[::-1, None]])
    return members @ weight / weight.sum(), gain(data, kind, members)


def divisor(data, kind, normalize):
    if normalize == "per_person":
        return (weights(data) if kind == "uplift" else arm_weights(data)[0]).sum()
    if normalize == "final":
        return abs(gain(data, kind, 1.0))
    if normalize == "perfect":
        return area(data | {"score": perfect_score(data, kind)}, kind, "none")
    return 1.0


def perfect_score(data, kind):
    outcome, treated, weight = data["outcome"], data["treatment"], weights(data)
    if kind != "uplift":
        return outcome * (2 * treated - 1)
    by_outcome = (weight * outcome * (1 - treated)).sum() > (weight * (1 - outcome) * treated).sum()
    return 2 * (outcome == treated) + (outcome if by_outcome else treated)


def area(data, kind, normalize="per_person"):
    shares, heights = curve(data, kind)
    above_diagonal = (np.diff(shares) * (heights[1:] + heights[:-1])).sum() / 2 - heights[-1] / 2
    by = divisor(data, kind, normalize)
    return above_diagonal / by if abs(by) > 1e-11 else np.nan


def pseudo_outcomes(data):
    treated, control = arm_weights(data)
    chance = data.get("propensity", mean(data["treatment"], weights(data)))
    middle = (1 - chance) * mean(data["outcome"], treated) + chance * mean(data["outcome"], control)
    return (data["outcome"] - middle) * (data["treatment"] - chance) / (chance * (1 - chance))


def autoc(data, pseudo=None):
    """The integral over u of the mean pseudo-outcome in the top u, less its overall mean."""
    pseudo = pseudo_outcomes(data) if pseudo is None else pseudo
    score, weight = np.asarray(data["score"]), weights(data) / weights(data).sum()
    total = 0.0
    for value in np.unique(score):
        start, width = weight[score > value].sum(), weight[score == value].sum()
        own, earlier = (
            mean(pseudo, weight * (score == value)),
            (weight * pseudo)[score > value].sum(),
        )
        total += own * width + ((earlier - own * start) * np.log1p(width / start) if start else 0.0)
    return total - (weight * pseudo).sum()


def calibration(data):
    weight = weights(data)
    slope = np.polyfit(data["score"], pseudo_outcomes(data), 1, w=np.sqrt(weight))[0]
    return np.array([slope, mean(data["score"], weight) - effect(data)])


def profit(data, share, value):
    member = top(data, share)
    return value * gain(data, "uplift", member) - (weights(data) * member * data["cost"]).sum()


def adjusted(data, covariates):
    """The outcome less its regression on the covariates, fitted beside a mean for each arm."""
    treated, weight = data["treatment"], weights(data)
    chance = data.get("propensity", mean(treated, weight))
    root = np.sqrt(weight) / np.where(treated == 1, chance, 1 - chance)
    x = np.column_stack([data[name] - mean(data[name], weight) for name in covariates])
    design = np.column_stack([treated, 1 - treated, x]) * root[:, None]
    return data["outcome"] - x @ np.linalg.lstsq(design, data["outcome"] * root, rcond=None)[0][2:]


def take(data, rows):
    return {name: np.asarray(values)[rows] for name, values in data.items()}


def bootstrap_error(data, statistic, draws=600):
    """Resamples rows, or whole clusters if there is a column `cluster`. Weights act as copies."""
    rng = np.random.default_rng(0)
    _, unit = np.unique(data.get("cluster", np.arange(len(data["score"]))), return_inverse=True)
    units = unit.max() + 1
    counts = (np.bincount(rng.integers(units, size=units), minlength=units) for _ in range(draws))
    redrawn = (data | {"weight": weights(data) * count[unit]} for count in counts)
    return np.std([statistic(each) for each in redrawn], axis=0, ddof=1)


def finite_difference_error(data, statistic, step=1e-5):
    """From the derivative with respect to how often each row, or cluster, is counted."""
    unit = data.get("cluster", np.arange(len(data["score"])))
    slopes = [
        statistic(data | {"weight": weights(data) * (1 + step * (unit == one))})
        - statistic(data | {"weight": weights(data) * (1 - step * (unit == one))})
        for one in np.unique(unit)
    ]
    return np.sqrt(np.sum(np.square(slopes), axis=0) * len(slopes) / (len(slopes) - 1)) / (2 * step)


def jackknife_error(data, statistic):
    left_out = [statistic(take(data, data["cluster"] != one)) for one in np.unique(data["cluster"])]
    return np.sqrt(np.var(left_out, axis=0) * (len(left_out) - 1))
