"""How far a simulated percentage may lie from its promise, given the number of replications."""

from scipy.stats import binom

FALSE_FAILURES = 0.02
"""The chance that a test fails on a new seed although every promise is kept exactly."""


def bounds(promised, replications, figures=1):
    """In percent: binomial quantiles, with that chance shared among the figures and two sides."""
    ends = binom.interval(1 - FALSE_FAILURES / figures, replications, promised / 100)
    return tuple(100 * end / replications for end in ends)


def outside(found, promised, replications, *, only=None):
    """The percentages in `found` that chance does not explain; `only` "low" or "high" ones."""
    low, high = bounds(promised, replications, len(found))
    low, high = (0 if only == "high" else low - 1e-9), (100 if only == "low" else high + 1e-9)
    return {name: percent for name, percent in found.items() if not low <= percent <= high}
