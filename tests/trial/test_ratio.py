"""`outcome=Ratio(...)`: its estimate, its error, and what refuses it."""

import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

from tests.simulations import ratios
from tests.simulations.bounds import outside
from tests.trials import assert_same, design_of, simulate
from uplift_frames import Effects, Ratio, Totals, UpliftError

BASKET = Ratio("spend", "orders")
MEANS = ["mean_treated", "mean_control", "estimate"]


def shop(n=900, *design, **options):
    """People place 0 to a few orders, which treatment makes larger at the top of the ranking."""
    data, rng = simulate(n, *design, **options), np.random.default_rng(1)
    orders = rng.poisson(0.8, n)
    spend = rng.gamma(4 * orders, 5 + 3 * data["treatment"] * data["score"])
    return pl.DataFrame(data | {"orders": orders, "spend": spend})


def contrast(df, weights, relative):
    """By the definition. `weights` is (..., rows), and 0 outside the slice."""
    treated = df["treatment"].to_numpy() == 1
    if "propensity" in df:
        weights = weights / np.where(treated, df["propensity"], 1 - df["propensity"])
    spend, orders = df["spend"].to_numpy(), df["orders"].to_numpy()
    one, zero = (
        (weights @ (spend * arm)) / (weights @ (orders * arm)) for arm in (treated, ~treated)
    )
    return one / zero - 1 if relative else one - zero


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize(
    "design", [(), ("weight",), ("propensity",), ("cluster",), ("weight", "propensity", "cluster")]
)
def test_the_error_is_that_of_finite_differences(design, relative):
    df = shop(900, *design).with_columns(score=(pl.col("score") > 0.6).cast(int))
    weights, top = df.get_column("weight", default=pl.Series([1.0] * 900)), df["score"].to_numpy()
    weights = weights.to_numpy()
    units = df["cluster"].rank("dense").to_numpy() - 1 if "cluster" in df else np.arange(900)
    nudges = 1e-5 * (units == np.arange(units.max() + 1)[:, None])  # [unit, row]
    edges = [0, weights @ top / weights.sum(), 1]
    found = df.uplift.bins(edges, outcome=BASKET, relative=relative, **design_of(df))
    for row, inside in zip(found.iter_rows(named=True), (top, 1 - top), strict=True):
        up, down = (contrast(df, weights * inside * (1 + s * nudges), relative) for s in (1, -1))
        influence = (up - down) / 2e-5
        error = np.sqrt(influence @ influence * len(nudges) / (len(nudges) - 1))
        assert row["estimate"] == pytest.approx(contrast(df, weights * inside, relative))
        assert row["std_error"] == pytest.approx(error, rel=1e-6)


def test_with_few_clusters_the_error_is_the_jackknifes():
    df = shop(900, "cluster", clusters=30)
    without = contrast(df, 1.0 * (df["cluster"].to_numpy() != np.arange(30)[:, None]), False)
    found = df.uplift.at_k(1, outcome=BASKET, cluster="cluster")["std_error"].item()
    assert found == pytest.approx(np.sqrt(29 * without.var()))


def test_everyone_matches_tea_tasting():
    """The values are tea-tasting 1.14's: `RatioOfMeans("spend", "orders")` on this frame."""
    rows = np.arange(6_000)
    orders, treatment = rows * rows % 7 % 4, (rows % 5 < 2).astype(int)
    spend = orders * (20 + rows % 31 + treatment * (rows % 3))
    df = pl.DataFrame({"score": 0, "treatment": treatment, "orders": orders, "spend": spend})
    shown = [*MEANS, "conf_low", "conf_high"]
    found = df.uplift.at_k(1, outcome=BASKET).select(shown).row(0)
    assert found[:3] == pytest.approx((35.972303207, 34.98767834, 0.98462486718), rel=1e-9)
    assert found[3:] == pytest.approx(
        (0.33894470122, 1.6303050331), abs=5e-4
    )  # its variances divide by n - 1 in each arm
    lift = df.uplift.at_k(1, outcome=BASKET, relative=True).select(shown[2:]).row(0)
    assert lift == pytest.approx((0.028142046397, 0.0096471334353, 0.04697575278), abs=2e-5)


@pytest.mark.parametrize("outcome", ["covariate", "spend", "rare"])
@pytest.mark.parametrize("design", [(), ("weight", "propensity", "cluster")])
def test_a_denominator_of_one_gives_the_plain_outcome(outcome, design):
    df = shop(3_000, *design, clusters=1_500).with_columns(rare=pl.col("spend") * pl.col("outcome"))
    for method, options in (("at_k", {"k": 0.4}), ("bins", {"bins": 2})):
        call, options = getattr(df.uplift, method), options | design_of(df)
        assert_same(
            call(outcome=Ratio(outcome, pl.lit(1)), **options), call(outcome=outcome, **options)
        )


@pytest.mark.either_client
def test_every_adapter_agrees_also_among_several_outcomes(any_adapter):
    df = shop(600, "weight", "propensity")
    study = design_of(df) | {"k": 0.5, "relative": True}
    holed = df.with_columns(pl.when(pl.col("orders") > 0).then("spend"))
    found = any_adapter.at_k(holed, outcome=["orders", BASKET], **study)
    assert found["outcome"].to_list() == ["orders", "spend / orders"]
    assert_same(found.tail(1).drop("outcome"), df.uplift.at_k(outcome=BASKET, **study), 1e-6, 1e-8)


@pytest.mark.parametrize("ties", [False, True])
def test_every_ranking_path_agrees(ties, monkeypatch):
    df = shop(6_000, "weight", ties=ties)
    calls = [
        lambda **more: df.uplift.at_k(0.3, outcome=BASKET, **more),
        lambda **more: df.uplift.at_k(0.3, outcome=BASKET, strategy="by_group", **more),
        lambda **more: df.uplift.bins(3, outcome=BASKET, weight="weight", by="group", **more),
    ]
    sorted_plainly = [call() for call in calls]
    monkeypatch.setattr("uplift_frames._ranking.rank.FAST_FROM", 0)
    for call, expected in zip(calls, sorted_plainly, strict=True):
        assert_same(call(), expected)
        assert_same(call(resolution=65_536), expected, 1e-6, 1e-8)


def test_intervals_cover():
    assert not outside(ratios.coverage(ratios.World(rows=600), 300), 95, 300)


def test_an_expression_gives_the_estimate():
    df = shop()
    found = df.group_by("group").agg(pl.col("score").uplift.at_k(0.5, outcome=BASKET)).sort("group")
    expected = df.uplift.at_k(0.5, outcome=BASKET, by="group")["estimate"]
    np.testing.assert_allclose(found["score"], expected)


@pytest.mark.parametrize("empty", [None, float("nan")])
def test_a_missing_numerator_is_zero_only_where_the_denominator_is(adapter, empty):
    df = shop().with_columns(bought=pl.col("orders") > 0)
    clean = df.uplift.at_k(0.5, outcome=Ratio("spend", "bought"))
    typed = df.with_columns(
        spend=pl.when("bought").then("spend").otherwise(empty),
        bought=pl.col("bought").replace_strict({True: "Yes", False: "no "}),
    )
    assert_same(adapter.at_k(typed, 0.5, outcome=Ratio("spend", "bought")), clean)
    with pytest.raises(UpliftError, match="missing values in column 'spend'"):
        adapter.at_k(typed.with_columns(views=1), 0.5, outcome=Ratio("spend", "views"))


def test_an_arm_without_a_denominator_is_absent():
    in_top = (pl.col("score") > 0.4) & (pl.col("treatment") == 0)
    df = shop(900, "weight").with_columns(pl.col("orders", "spend") * ~in_top * 0.1)
    trial = df.uplift(outcome=BASKET, weight="weight")
    with pytest.raises(UpliftError, match="no control with column 'orders' above 0"):
        trial.at_k(0.3)
    table = trial.bins([0, 0.25, 0.5, 1])
    assert table["estimate"].is_null().to_list() == [True, True, False]
    assert table["mean_control"].is_null().to_list() == [True, True, False]
    with pytest.raises(UpliftError, match="no control with column 'orders' above 0"):
        df.filter(pl.col("score") > 0.4).uplift.bins(outcome=BASKET)


def test_few_rows_with_a_denominator_widen_the_interval():
    def with_buyers(controls):
        buyers = pl.col("orders").gt(0).cum_sum().over("treatment")
        kept = (pl.col("treatment") == 1) | (buyers <= controls)
        return shop().with_columns(pl.col("orders", "spend") * kept).uplift.at_k(1, outcome=BASKET)

    row = with_buyers(8).row(0, named=True)
    assert row["conf_high"] - row["estimate"] > 2.365 * row["std_error"]  # Student's, for 7
    row = with_buyers(4).row(0, named=True)
    assert row["conf_high"] - row["estimate"] > 3.182 * row["std_error"]  # for 3


@pytest.mark.parametrize(
    ("method", "options"),
    [
        *((name, {}) for name in ("qini", "auuc", "autoc", "curve", "summary", "policy")),
        *((name, {}) for name in ("check", "calibration", "report")),
        *((name, {"value": 1}) for name in ("profit", "cutoff")),
        *(("plot", {"kind": kind}) for kind in ("rate", "overview", "calibration", "balance")),
        ("compare", {"metric": "at_k", "k": 0.2, "score": ["score", "other"]}),
        ("plan", {"metric": "at_k", "k": 0.2, "n": 100}),
        ("allocate", {"score": {1: "score"}, "cost": {1: 1}}),
    ],
)
def test_other_methods_refuse_it(method, options):
    with pytest.raises(UpliftError, match="does not add up over people"):
        getattr(shop(30).uplift, method)(outcome=BASKET, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"outcome": BASKET, "adjust": "covariate"}, "adjust= does not go with"),
        ({"outcome": BASKET, "interval": "newcombe"}, "not a Ratio"),
        ({"outcome": [BASKET, Totals("orders", each="spend")]}, "all be plain columns or Ratios"),
        ({"outcome": [BASKET, Effects("covariate")]}, "all be plain columns or Ratios"),
        ({"outcome": Ratio(Totals("orders", each="spend"), "orders")}, "Totals"),
        ({"outcome": Totals("orders", each=BASKET)}, "Ratio"),
        ({"outcome": Ratio("spend", "covariate")}, r"'covariate' \(denominator\) has \d+ negative"),
        ({"outcome": Ratio("spend", "order")}, "Did you mean 'orders'"),
        ({"score": BASKET}, "kind of outcome="),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(UpliftError, match=message):
        shop(300).uplift.at_k(0.5, **options)


def test_profile_skips_a_bound_ratio_and_refuses_a_given_one():
    df = shop()
    assert_same(df.uplift(outcome=BASKET).profile("covariate"), df.uplift.profile("covariate"))
    with pytest.raises(UpliftError, match="reads no outcome"):
        df.uplift.profile("covariate", outcome=BASKET)


@pytest.mark.parametrize(("kind", "options"), [("at_k", {"k": 0.5}), ("bins", {"bins": 2})])
def test_a_plot_names_the_ratio_and_no_other_unit(kind, options):
    ax = shop().uplift.plot(kind, outcome=BASKET, ax=Figure().add_subplot(), **options)
    assert ax.get_ylabel() == "Treatment effect on spend / orders"
