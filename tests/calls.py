"""One call of every method, so that a new form of input is tested by being run against the list."""

import pytest

BOTH = {"score": ["score", "other"]}
MONEY = {"value": 4, "cost": 0.3}
CALLS = {
    "qini": ("qini", {}),
    "qini-global-final": ("qini", {"ratio": "global", "normalize": "final"}),
    "auuc": ("auuc", {"normalize": "none"}),
    "autoc": ("autoc", {}),
    "at_k": ("at_k", {"k": [0.15, 0.5, 1]}),
    "bins": ("bins", {"bins": [0, 0.1, 0.35, 1]}),
    "curve": ("curve", {"kind": "qini"}),
    "band": ("curve", {"kind": "rate", "points": 5, "band": "simultaneous"}),
    "calibration": ("calibration", {}),
    "compare": ("compare", BOTH),
    "compare-at_k": ("compare", BOTH | {"metric": "at_k", "k": 0.3}),
    "compare-mse": ("compare", BOTH | {"metric": "mse"}),
    "summary": ("summary", BOTH),
    "check": ("check", {}),
    "profit": ("profit", MONEY | {"points": 5}),
    "cutoff": ("cutoff", MONEY | {"points": 10}),
    "policy": ("policy", {"threshold": 0.4}),
}
DESIGNS = [(), ("weight",), ("propensity",), ("cluster",), ("weight", "propensity", "cluster")]


def calls(*, without=()):
    """`summary` takes most ways through the engine, so it alone runs on the lowest versions."""
    cases = [
        pytest.param(*call, id=name, marks=[pytest.mark.any_version] * (name != "summary"))
        for name, call in CALLS.items()
        if name not in without
    ]
    return pytest.mark.parametrize(("method", "options"), cases)


def designs(among=DESIGNS):
    return pytest.mark.parametrize("design", among, ids=lambda design: "-".join(design) or "plain")
