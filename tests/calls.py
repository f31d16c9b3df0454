"""The catalogue of calls. Listing a method here gives it every invariance, input form and adapter.

A test under `@calls("by")` runs once for each call that is not exempt from that check.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import polars as pl
import pytest

from tests.trials import design_of
from uplift_frames import Rule

CHECKS = {
    "columns": "The result has the columns listed here, in their dtypes.",
    "adapters": "pandas, polars and lazy frames give the same table.",
    "spark": "So does Spark, with segments and, for most methods, every design argument.",
    "row order": "The order of the rows and their dtypes play no part.",
    "ranks": "A monotone change of score plays no part.",
    "by": "`by` equals a loop over the segments.",
    "bad segment": "A segment without an arm or without rows is null, with one warning.",
    "chunks": "The size of a chunk plays no part.",
    "no level": "`level=None` drops the uncertainty and changes no estimate.",
    "expressions": "An expression equals a helper column.",
    "totals": "`Totals` of successes, or of equal outcomes, equal their people.",
    "squares": "So do `Totals` of sums and squares.",
    "effects": "`Effects` equal a trial that sees everyone in both arms.",
    "outcomes": "Several outcomes equal separate calls.",
    "arms": "`arms` equals a call for each arm, but for verdicts and adjusted p-values.",
    "churn": "`lower_is_better` equals the mirror image as retention.",
    "within": "`within` equals a score replaced by its rank in its group.",
    "fold": "`fold` doubles the variance of `within`.",
    "drift": "A treatment rate that varies with the score makes every effect null.",
    "strata": "`strata` equals `propensity` with the observed shares.",
}


@dataclass(frozen=True)
class Call:
    """The options may name any column of `tests.trials.simulate` but those of the design."""

    method: str
    options: dict = field(default_factory=dict)
    exempt: tuple[str, ...] = ()
    """The checks that have no meaning for it."""
    refuses: tuple[str, ...] = ()
    """Study arguments that it does not take. A check leaves them out; a test holds the refusal."""
    table: Callable | None = None
    """For a result that is no frame: its numbers as a polars table, the `by` columns first."""

    def __call__(self, adapter, data, **study):
        """The result as a polars table."""
        options = self.options | {name: study[name] for name in study if name not in self.refuses}
        if isinstance(options.get("cost"), dict) and "propensity" in options:  # one for each arm
            chance = options["propensity"]
            data = pl.DataFrame(data).with_columns(untreated=chance)
            data = data.with_columns(untreated=1 - pl.col("untreated"))
            options["propensity"] = {0: "untreated", 1: chance}
        if self.table:
            return self.table(getattr(adapter.frame(data).uplift, self.method)(**options))
        return adapter.run(self.method, data, **options)

    def designed(self, adapter, data, **study):
        """With each of the data's weight, propensity and cluster."""
        return self(adapter, data, **design_of(data), **study)


BOTH = {"score": ["score", "other"]}
OF_SCORES = ["threshold", "score_min", "score_max", "predicted", "slope"]
"""Result columns that are on the scale of the score."""
AS_PREDICTIONS = ("ranks", "within", "effects")
"""The exemptions of a call that reads the scores' values, and not only their order."""

CALLS = {
    "qini": Call("qini", BOTH),
    "qini-global-final": Call("qini", {"ratio": "global", "normalize": "final"}, ("spark",)),
    "auuc": Call("auuc", {"normalize": "none"}),
    "auuc-final": Call("auuc", {"normalize": "final"}, ("spark",)),
    "autoc": Call("autoc", {}, ("effects",)),
    "at_k": Call("at_k", BOTH | {"k": [0.6, 0.15, 1]}, ("spark",)),
    "at_k-by_group": Call("at_k", {"k": [0.2, 0.5], "strategy": "by_group"}, ("effects",)),
    "bins": Call("bins", {"bins": [0, 0.1, 0.35, 1]}),
    "curve": Call("curve", BOTH | {"kind": "qini"}, ("effects", "spark")),
    "curve-band": Call(
        "curve",
        {"points": 5, "band": "simultaneous", "normalize": "per_person"},
        ("effects",),
    ),
    "curve-rate": Call(
        "curve", {"kind": "rate", "points": 5, "band": "simultaneous"}, ("effects", "spark")
    ),
    "calibration": Call("calibration", {}, AS_PREDICTIONS),
    "compare": Call("compare", BOTH),
    "compare-at_k": Call("compare", BOTH | {"metric": "at_k", "k": 0.4}, ("spark",)),
    "compare-mse": Call("compare", BOTH | {"metric": "mse"}, (*AS_PREDICTIONS, "spark")),
    "summary": Call("summary", BOTH | {"k": 0.4}, ("fold",)),
    "check": Call("check", {}, ("squares", "effects", "fold", "drift")),
    "profit": Call("profit", {"value": 9, "cost": "cost", "points": 4}, ("outcomes",)),
    "cutoff": Call(  # the segments share one budget, so they are not calls of their own
        "cutoff",
        {"value": 9, "cost": "cost", "points": 8, "budget": 90},
        ("effects", "outcomes", "fold", "by", "bad segment"),
    ),
    "cutoff-unlimited": Call(
        "cutoff", {"value": 9, "cost": 1, "points": 8}, ("effects", "outcomes", "fold", "spark")
    ),
    "choose": Call(  # a segment keeps its model only if the models gain in the whole campaign
        "choose",
        BOTH | {"value": 9, "cost": "cost", "points": 12},
        ("no level", "outcomes", "fold", "expressions", "effects", "arms", "by"),
        table=lambda rule: pl.DataFrame(rule.segments, schema_overrides={"pays": pl.Boolean}),
    ),
    "choose-arms": Call(
        "choose",
        {"score": {1: "score"}, "cost": {1: "cost"}, "value": 9, "points": 6},
        (
            *AS_PREDICTIONS,
            "arms",
            "columns",
            "spark",
            "no level",
            "expressions",
            "squares",
            "outcomes",
            "fold",
            "by",
            "bad segment",
        ),
        refuses=("by", "within"),
        table=lambda rule: pl.DataFrame(rule.segments, schema_overrides={"model": pl.String}),
    ),
    "allocate": Call(
        "allocate",
        {"score": {1: "score"}, "cost": {1: "cost"}, "points": 3, "value": 9},
        (*AS_PREDICTIONS, "arms", "squares", "outcomes", "fold", "bad segment"),
        refuses=("within",),
    ),
    "policy": Call(
        "policy",
        {"threshold": 0.4},
        (*AS_PREDICTIONS, "fold", "bad segment"),
        refuses=("within", "fold"),
    ),
    "effect": Call(
        "effect",
        {},
        ("ranks", "within", "fold", "drift", "effects"),
        refuses=("within", "fold"),
    ),
    "across": Call(
        "across",
        {"columns": ["week", "channel"]},
        ("ranks", "within", "fold", "no level", "bad segment", "drift", "effects"),
        refuses=("within", "fold"),
    ),
    "across-qini": Call(
        "across",
        BOTH | {"columns": "channel", "metric": "qini"},
        ("within", "no level", "bad segment", "effects", "spark"),
    ),
    "monitor": Call(
        "monitor",
        {"rule": Rule("score", threshold=0.1), "time": "week", "value": 9, "cost": "cost"},
        (*AS_PREDICTIONS, "fold", "no level", "outcomes", "bad segment"),
        refuses=("within", "fold"),
    ),
    "monitor-effect": Call(
        "monitor",
        {"rule": Rule("score", threshold=0.1), "time": "week"},
        (*AS_PREDICTIONS, "fold", "no level", "bad segment", "spark"),
        refuses=("within", "fold"),
    ),
    "plan": Call(
        "plan",
        {"n": 1_000},
        ("fold", "no level", "effects"),
        refuses=("weight", "propensity", "fold"),
    ),
    "profile": Call(
        "profile",
        {"columns": "covariate", "k": 0.4},
        ("totals", "squares", "effects", "outcomes", "fold", "no level", "bad segment"),
        refuses=("adjust", "outcome"),
    ),
}

ARMS = "n_treated n_control mean_treated mean_control"
ESTIMATE = "estimate conf_low conf_high"
DEPTH = "model share n threshold"
COLUMNS = {
    "qini": f"model n metric normalize std_error p_value {ESTIMATE}",
    "at_k": f"{DEPTH} {ARMS} strategy advantage advantage_low advantage_high std_error "
    f"overall {ESTIMATE}",
    "bins": f"model bin share_from share_to score_min score_max n {ARMS} predicted "
    f"std_error {ESTIMATE}",
    "curve": f"{DEPTH} {ARMS} kind normalize identified std_error random {ESTIMATE}",
    "calibration": f"model term std_error {ESTIMATE}",
    "compare": f"model reference metric share std_error p_value p_adjusted {ESTIMATE}",
    "summary": "model share at_k overall at_k_low at_k_high slope behind_best "
    "p_behind_best p_value qini_low qini_high qini verdict",
    "check": "model check detail value status",
    "profit": f"{DEPTH} incremental total_cost random std_error {ESTIMATE}",
    "cutoff": f"{DEPTH} share_low share_high incremental total_cost naive treat_all "
    f"baseline gain gain_low gain_high std_error pays {ESTIMATE}",
    "policy": f"rule term std_error {ESTIMATE}",
    "across": "model column label n metric share difference difference_low "
    f"difference_high std_error p_value p_any p_adjusted {ESTIMATE}",
    "plan": "model treated_share reference metric share std_error power effect n",
    "profile": "model column label share top rest standardized imbalance",
    "effect": f"n {ARMS} std_error p_value {ESTIMATE}",
    "allocate": "budget total_cost threshold share_1 profit profit_low profit_high random "
    f"std_error {ESTIMATE}",
    "monitor": "period status running running_low running_high loss_since drop_since n share "
    f"total std_error {ESTIMATE}",
}
"""The result columns of each method, after those of `by`."""
COLUMNS |= {"choose": COLUMNS["cutoff"], "auuc": COLUMNS["qini"], "autoc": COLUMNS["qini"]}
TEXT = "model rule reference kind normalize metric strategy term check status detail verdict"
DTYPES = dict.fromkeys([*TEXT.split(), "column", "label", "baseline"], pl.String)
"""Of the result columns that are not Float64."""
DTYPES |= dict.fromkeys(["identified", "pays"], pl.Boolean)
DTYPES |= dict.fromkeys(["bin", "group", "period", "loss_since", "drop_since"], pl.Int64)

EVERY_DESIGN = ("weight", "propensity", "cluster")
DESIGNS = [(), ("weight",), ("propensity",), ("cluster",), EVERY_DESIGN]


def calls(check):
    """`summary` takes most ways through the engine, so it alone runs on the lowest versions.

    The check of adapters is the exception, as versions bear most on it.
    """
    assert check in CHECKS
    cases = [
        pytest.param(call, id=name, marks=[pytest.mark.any_version] * _any_version(name, check))
        for name, call in CALLS.items()
        if check not in call.exempt
    ]
    return pytest.mark.parametrize("call", cases)


def _any_version(name, check):
    return name != "summary" and check != "adapters"


def designs(among=DESIGNS):
    return pytest.mark.parametrize("design", among, ids=lambda design: "-".join(design) or "plain")
