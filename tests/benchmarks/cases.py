"""The work that `speed` times: each case's data, our call, and a peer's call with its answer."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import pandas as pd
import polars as pl

from tests.benchmarks.measuring import trial


class Data:
    def __init__(
        self, rows, scores="uniform", models=1, segments=0, outcome="binary", traits=0, texts=0
    ):
        columns, rng = (
            trial(rows, "uniform" if scores == "tied" else scores),
            np.random.default_rng(1),
        )
        if scores == "tied":
            columns["score"] = np.floor(columns["score"] * 100)
        if outcome == "continuous":
            columns["outcome"] = columns["outcome"] + rng.standard_normal(rows)
        if segments:
            columns["group"] = rng.integers(segments, size=rows)
        self.traits = [f"trait{i}" for i in range(traits)]
        columns |= {name: rng.integers(10, size=rows) for name in self.traits}
        self.texts = [f"text{i}" for i in range(texts)]
        columns |= {name: rng.integers(50, size=rows).astype(str) for name in self.texts}
        others = {f"model{i}": columns["score"] + i * rng.random(rows) for i in range(1, models)}
        self.columns, self.models = columns | others, ["score", *others]
        self.arrays = (columns["outcome"], columns["score"], columns["treatment"])
        self.polars = pl.DataFrame(self.columns)

    @cached_property
    def pandas(self):
        return pd.DataFrame(self.columns, copy=False)


class Peer(NamedTuple):
    name: str
    work: Callable
    ours: Callable | None = None
    """Our call for the peer's very figure, if the timed one gives another."""
    tolerance: float = 1e-7


class Case(NamedTuple):
    label: str
    work: Callable
    peer: Peer | None = None
    rows: float = 1
    """A share of `--rows`, or above 1 a number of rows."""
    data: dict = {}  # noqa: RUF012
    every_shape: bool = False
    """It runs on each distribution of scores."""
    released: bool = True
    """An earlier revision can run it."""


def sklift(name, *options):
    def work(data):
        from sklift import metrics

        found = getattr(metrics, name)(*data.arrays, *options)
        return found[1] if name.endswith("curve") else found

    return work


def sklift_by_group(name, *options):
    def work(data):
        from sklift import metrics

        def one(part):
            arrays = (part["outcome"], part["score"], part["treatment"])
            return getattr(metrics, name)(*arrays, *options)

        return data.pandas.groupby("group").apply(one)

    return work


def causalml(**options):
    def work(data):
        from causalml.metrics import qini_score

        names = {"outcome_col": "outcome", "treatment_col": "treatment"}
        return np.ravel(qini_score(data.pandas, **names, **options))[:1]

    return work


def call(method, *arguments, adapter="polars", **options):
    return lambda data: getattr(getattr(data, adapter).uplift, method)(*arguments, **options)


def of_models(method, **options):
    return lambda data: getattr(data.polars.uplift, method)(score=data.models, **options)


def on_arrays(name, **options):
    def work(data):
        from uplift_frames import metrics

        return getattr(metrics, name)(*data.arrays, **options)

    return work


def compat(name, *options):
    def work(data):
        from uplift_frames.compat import sklift

        return getattr(sklift, name)(*data.arrays, *options)

    return work


def adjusted_effect(data):
    return data.polars.uplift.effect(adjust=data.texts)


def ordinary_least_squares(data):
    from statsmodels.api import OLS

    dummies = pd.get_dummies(data.pandas[["treatment", *data.texts]], drop_first=True, dtype=float)
    return OLS(data.pandas["outcome"], dummies.assign(one=1.0)).fit().params["treatment"]


def lazy_qini(data):
    return data.polars.lazy().uplift.qini().collect()


def at_k_of_a_ratio(data):
    from uplift_frames import Ratio

    return data.polars.uplift.at_k(0.2, outcome=Ratio("outcome", "trait0"))


def at_k_without_checks(data):
    import uplift_frames
    from uplift_frames._run.dispatch import table_for
    from uplift_frames._trial.trial import CheckOptions

    return table_for(
        data.polars, replace(uplift_frames.at_k.question(0.2), checks=CheckOptions(False))
    )


def report(data):
    """With its page, since the plots are drawn only then."""
    columns = {"profile": ["model1", "group"], "score": data.models}
    return len(data.polars.uplift.report(**columns, **MONEY)._repr_html_())


def allocate(data):
    """Four arms and a control, each arm with its own scores and costs."""
    scores, costs = (dict(enumerate(data.models[half::2], 1)) for half in (0, 1))
    frame = data.polars.with_columns(pl.col(*costs.values()) + 0.1, treatment="group")
    return frame.uplift.allocate(control=0, score=scores, cost=costs)


THRESHOLD = 0.7
"""Its Float32 lies under it, which costs a rule a second comparison."""


def apply_threshold(adapter):
    def work(data):
        from uplift_frames import Rule

        return Rule("score", threshold=THRESHOLD).apply(getattr(data, adapter))["treat"]

    return work


def polars_comparison(data):
    return data.polars.with_columns(treat=pl.col("score").fill_nan(None) >= THRESHOLD)["treat"]


def pandas_comparison(data):
    score = data.pandas["score"]
    return data.pandas.assign(treat=(score >= THRESHOLD).astype("boolean").mask(score.isna()))[
        "treat"
    ]


def across(data):
    return data.polars.uplift.across(data.traits)


def policy_by_each(data):
    tables = [data.polars.uplift.policy(by=trait) for trait in data.traits]
    return pl.concat(table.filter(term="effect").select("estimate") for table in tables)


def monitor(data, *, by_policy=False, threshold=None):
    """The effect in each of the groups, which stand for periods."""
    from uplift_frames import Rule

    rule = None if threshold is None else Rule("score", threshold=threshold)
    if by_policy:
        return data.polars.uplift.policy(rule, by="group").filter(term="effect")["estimate"]
    return data.polars.uplift.monitor(rule, time="group")


PERFECT = {"normalize": "perfect", "level": None}
AT_K = Peer("scikit-uplift `uplift_at_k`", sklift("uplift_at_k", "overall", 0.2))
QINI = Peer("scikit-uplift `qini_auc_score`", sklift("qini_auc_score"), call("qini", **PERFECT))
CURVE = Peer("scikit-uplift `qini_curve`", sklift("qini_curve"))
BY_GROUP = "`groupby.apply` of scikit-uplift"
AT_K_BY = Peer(BY_GROUP, sklift_by_group("uplift_at_k", "overall", 0.2))
QINI_BY = Peer(BY_GROUP, sklift_by_group("qini_auc_score"), call("qini", by="group", **PERFECT))
# causalml sums rectangles and interpolates the first points, so it agrees only closely.
FINAL = (call("qini", normalize="final", level=None), 1e-3)
CAUSALML = Peer("causalml `qini_score`", causalml(), *FINAL)
BOOTSTRAP = Peer("causalml `qini_score(return_ci=True)`", causalml(return_ci=True), *FINAL)
MONEY, SMALL = {"value": 40, "cost": 1}, 10_000

TIMED = {
    "at_k": Case("`at_k(0.2)`", call("at_k", 0.2), AT_K, every_shape=True),
    "at_k_pandas": Case(
        "`at_k(0.2)` from pandas", call("at_k", 0.2, adapter="pandas"), AT_K, every_shape=True
    ),
    "qini_perfect": Case(
        '`qini(normalize="perfect", level=None)`', call("qini", **PERFECT), QINI, every_shape=True
    ),
    "qini": Case("`qini()`", call("qini"), QINI),
    "curve": Case(
        '`curve("qini", level=None)`, every point',
        call("curve", "qini", level=None),
        CURVE,
        every_shape=True,
    ),
    "qini_continuous": Case(
        "`qini(level=None)`, continuous outcome",
        call("qini", level=None),
        CAUSALML,
        data={"outcome": "continuous"},
        every_shape=True,
    ),
    "at_k_ratio": Case(
        "`at_k(0.2)` of a `Ratio`",
        at_k_of_a_ratio,
        data={"traits": 1},
    ),
    "qini_tenth": Case("`qini()`, {rows:,} rows", call("qini"), BOOTSTRAP, rows=0.1),
    **{
        f"{name}_by_{count}": Case(
            f"`{text}` by {count:,} segments", work, peer, data={"segments": count}
        )
        for name, text, work, peer in (
            ("qini", "qini(level=None)", call("qini", by="group", level=None), QINI_BY),
            ("at_k", "at_k(0.2)", call("at_k", 0.2, by="group"), AT_K_BY),
        )
        for count in (1_000, 10_000)
    },
    "small_qini": Case("`qini(level=None)`, {rows:,} rows", call("qini", level=None), QINI, SMALL),
    "small_qini_pandas": Case(
        "`qini(level=None)`, {rows:,} rows, from pandas",
        call("qini", level=None, adapter="pandas"),
        QINI,
        SMALL,
    ),
    "small_at_k": Case("`at_k(0.2)`, {rows:,} rows", call("at_k", 0.2), AT_K, SMALL),
    "metrics_at_k": Case(
        "`metrics.at_k`, {rows:,} rows", on_arrays("at_k"), AT_K, SMALL, released=False
    ),
    "metrics_qini": Case(
        "`metrics.qini`, {rows:,} rows", on_arrays("qini"), QINI, SMALL, released=False
    ),
    "compat_at_k": Case(
        "`compat.sklift.uplift_at_k`, {rows:,} rows",
        compat("uplift_at_k", "overall", 0.2),
        AT_K,
        SMALL,
    ),
    "compat_qini": Case(
        "`compat.sklift.qini_auc_score`, {rows:,} rows",
        compat("qini_auc_score"),
        QINI._replace(ours=None),
        SMALL,
    ),
    "adjust": Case(
        "`effect(adjust=)` of ten columns with 50 categories each, {rows:,} rows",
        adjusted_effect,
        # Our fit weights each arm by its share, so the two agree only closely.
        Peer("statsmodels `OLS`", ordinary_least_squares, tolerance=1e-2),
        rows=20_000,
        data={"texts": 10},
        released=False,
    ),
    **{
        f"apply_{adapter}": Case(
            f"`Rule.apply` of a threshold, on {adapter}",
            apply_threshold(adapter),
            Peer("A comparison by hand that gives null for NaN", by_hand),
        )
        for adapter, by_hand in (("polars", polars_comparison), ("pandas", pandas_comparison))
    },
    "summary": Case("`summary()` of three models", of_models("summary"), data={"models": 3}),
    "compare": Case("`compare()` of three models", of_models("compare"), data={"models": 3}),
    "compare_five": Case("`compare()` of five models", of_models("compare"), data={"models": 5}),
    "qini_lazy": Case("`qini()` on a `LazyFrame`", lazy_qini),
    "qini_tied": Case("`qini()`, 100 distinct scores", call("qini"), data={"scores": "tied"}),
    "qini_interval_by_1000": Case(
        "`qini()` by 1,000 segments", call("qini", by="group"), data={"segments": 1_000}
    ),
    "at_k_unchecked": Case("`at_k(0.2)` without its checks", at_k_without_checks, released=False),
    "cutoff": Case("`cutoff(value=40, cost=1)`", call("cutoff", **MONEY)),
    "cutoff_by_300": Case(
        "`cutoff(value=40, cost=1)` by 300 segments, {rows:,} rows",
        call("cutoff", by="group", **MONEY),
        rows=300_000,
        data={"segments": 300},
    ),
    "choose": Case(
        "`choose(value=40, cost=1)` among three models",
        of_models("choose", **MONEY),
        data={"models": 3},
    ),
    "choose_fifty": Case(
        "`choose(value=40, cost=1)` among 50 models, {rows:,} rows",
        of_models("choose", **MONEY),
        rows=0.1,
        data={"models": 50},
    ),
    "across": Case(
        "`across()` of five columns, ten groups each",
        across,
        Peer("`policy(by=)` for each column", policy_by_each),
        data={"traits": 5},
    ),
    **{
        name: Case(
            f"`monitor({given})` of 52 periods",
            partial(monitor, threshold=threshold),
            Peer("`policy(by=)`", partial(monitor, by_policy=True, threshold=threshold)),
            data={"segments": 52},
        )
        for name, given, threshold in (("monitor", "", None), ("monitor_rule", "rule", THRESHOLD))
    },
    "report": Case(
        "`report(value=40, cost=1)` of three models, with two columns in `profile`, as a page, "
        "{rows:,} rows",
        report,
        rows=0.1,
        data={"models": 3, "segments": 5},
    ),
    "allocate": Case(
        "`allocate()` of four arms, {rows:,} rows",
        allocate,
        rows=0.1,
        data={"models": 8, "segments": 5},
    ),
}
WEIGHED = {
    f"memory_{name}": TIMED[name]._replace(peer=QINI if name == "qini" else None)
    for name in (
        "qini",
        "qini_tenth",
        "summary",
        "compare",
        "compare_five",
        "choose_fifty",
        "allocate",
        "adjust",
    )
}
CASES = TIMED | WEIGHED
