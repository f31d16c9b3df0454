"""Which method takes which argument, found by calling each with each. The reference prints it."""

import warnings
from functools import cache

import polars as pl

from tests.trials import simulate
from uplift_frames import UpliftError

TAKES, IGNORES, REFUSES = "yes", "ignored", "**no**"
PRICES = {"value": 9, "cost": 1}
ARMS = {"score": {1: "score"}, "cost": {1: 1}}
METHODS = {
    **{name: (name, {}) for name in ("curve", "qini", "auuc", "autoc")},
    "at_k": ("at_k", {"k": 0.5}),
    **{name: (name, {}) for name in ("bins", "calibration", "check", "summary")},
    "compare": ("compare", {"score": ["score", "other"]}),
    "effect": ("effect", {}),
    "across": ("across", {"columns": "channel"}),
    'across("qini")': ("across", {"columns": "channel", "metric": "qini"}),
    "plan": ("plan", {"n": 500}),
    "profile": ("profile", {"columns": "cost"}),
    "profit": ("profit", PRICES | {"points": 2}),
    "cutoff": ("cutoff", PRICES | {"points": 2}),
    "choose": ("choose", PRICES | {"points": 2}),
    "choose with arms": ("choose", PRICES | ARMS | {"points": 2}),
    "allocate": ("allocate", PRICES | ARMS),
    "policy": ("policy", PRICES),
    "monitor": ("monitor", PRICES | {"time": "channel", "horizon": 2}),
    "report": ("report", PRICES),
}
"""By its name in the table: a method, and the least that it needs."""
ARGUMENTS = {
    "arms": [1],
    "lower_is_better": True,
    "by": "group",
    "within": "week",
    "fold": "week",
    "missing": "drop",
    "level": 0.9,
    "weight": "cost",
    "propensity": 0.45,
    "strata": "week",
    "cluster": "store",
    "adjust": "covariate",
    "resolution": 64,
    "biased": "keep",
    "value": 8,
    "cost": 2,
    "incurred": "spent",
    "budget": 100,
    "population": 1_000,
}
FRAME = pl.DataFrame(simulate(900)).with_columns(
    store=pl.int_range(pl.len()), spent=pl.col("outcome") * 0.1
)


def result(accessor, method, options):
    """Comparable between two calls, or the error."""
    try:
        found = getattr(accessor, method)(**options)
    except (UpliftError, TypeError) as error:
        return error
    return found.rows() if isinstance(found, pl.DataFrame) else str(found)


def use_of(method, options, argument):
    """How the method treats the argument, and its message if it refuses it."""
    value = ARGUMENTS[argument]
    if isinstance(options.get("cost"), dict):  # these map the arms
        value = {"cost": {1: 2}, "propensity": {0: 0.55, 1: 0.45}}.get(argument, value)
    if method in ("choose", "report") and argument == "arms":  # each arm needs its own score
        options = options | {"score": ARMS["score"]}
    if not isinstance(result(FRAME.uplift, method, options | {argument: value}), Exception):
        return TAKES, None
    bound = result(FRAME.uplift(**{argument: value}), method, options)
    if isinstance(bound, Exception):
        return REFUSES, str(bound)
    assert bound == result(FRAME.uplift, method, options), f"{argument} moves {method}"
    return IGNORES, None


@cache
def uses():
    """[method][argument], as `use_of` gives it."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            name: {argument: use_of(*call, argument) for argument in ARGUMENTS}
            for name, call in METHODS.items()
        }
