"""Intervals, bands, p-values and the design arguments that change them."""

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests import oracle
from tests.trials import assert_same, simulate
from uplift_frames import UpliftError, UpliftWarning


def counts(treated, control):
    """Each arm is (responders, people); all share one score."""
    outcome = [
        y for hits, people in (treated, control) for y in [True] * hits + [False] * (people - hits)
    ]
    return {
        "score": [0] * len(outcome),
        "treatment": [1] * treated[1] + [0] * control[1],
        "outcome": outcome,
    }


@pytest.mark.parametrize(
    ("treated", "control", "bounds"),
    [
        ((56, 70), (48, 80), (0.0524, 0.3339)),
        ((9, 10), (3, 10), (0.1705, 0.8090)),
        ((0, 10), (0, 20), (-0.1611, 0.2775)),
    ],
)
def test_few_events_give_the_intervals_in_newcombes_paper(adapter, treated, control, bounds):
    data = counts(treated, control)
    whole = (adapter.at_k(data, 1), adapter.bins(data, 1), adapter.curve(data, "rate")[-1])
    # A share of one tie has the same estimate, and so must have the same interval.
    shares = (
        adapter.at_k(data, 0.3),
        adapter.at_k(data, 0.3, strategy="by_group"),
        adapter.bins(data, 3),
    )
    for table in (*whole, *shares):
        for found in table.select("conf_low", "conf_high").rows():
            assert found == pytest.approx(bounds, abs=1e-4)


def test_newcombe_counts_rows_by_their_part_in_the_slice(adapter):
    data, z = simulate(120, ties=True), stats.norm.ppf(0.975)
    part = oracle.top(data, 0.5) - oracle.top(data, 0.25)
    rates, below, above = [], [], []
    for arm in (1, 0):
        phi = part * (data["treatment"] == arm)
        rate, size = phi @ data["outcome"] / phi.sum(), phi.sum() ** 2 / (phi @ phi)
        # Wilson's bounds solve (rate - p)^2 = z^2 p (1 - p) / size.
        low, high = sorted(np.roots([1 + z * z / size, -2 * rate - z * z / size, rate**2]))
        rates, below, above = [*rates, rate], [*below, rate - low], [*above, high - rate]
    reach = np.array([-np.hypot(below[0], above[1]), np.hypot(above[0], below[1])])
    found = adapter.bins(data, 4).select("conf_low", "conf_high").row(1)
    np.testing.assert_allclose(found, rates[0] - rates[1] + reach)


def test_a_rare_outcome_smooths_the_advantage(adapter):
    data = simulate(100)
    top, rates, variance = oracle.top(data, 0.3) == 1, [], 0.0
    for cell in (side & (data["treatment"] == arm) for side in (top, ~top) for arm in (1, 0)):
        rates.append((data["outcome"][cell].sum() + 0.5) / (cell.sum() + 1))
        variance += rates[-1] * (1 - rates[-1]) / (cell.sum() + 1)
    expected = 0.7 * (
        np.dot(rates, [1, -1, -1, 1]) + np.array([-1.959964, 1.959964]) * np.sqrt(variance)
    )
    np.testing.assert_allclose(
        adapter.at_k(data, 0.3).select("advantage_low", "advantage_high").row(0),
        expected,
        rtol=1e-6,
    )


def test_fieller_bounds_solve_their_equation(eager):
    data = simulate(300, ties=True)
    for bound in eager.auuc(data, normalize="final").select("conf_low", "conf_high").row(0):

        def gap(d, bound=bound):
            return oracle.area(d, "uplift") - bound * abs(oracle.effect(d))

        assert abs(gap(data)) == pytest.approx(
            1.959964 * oracle.finite_difference_error(data, gap), rel=1e-5
        )


def test_fieller_bounds_are_infinite_when_the_overall_effect_may_be_zero(adapter):
    data = simulate(400) | {"outcome": np.random.default_rng(5).integers(0, 2, 400)}
    assert adapter.qini(data, normalize="final").select("conf_low", "conf_high").row(0) == (
        -np.inf,
        np.inf,
    )


@pytest.mark.parametrize("cluster", [None, "cluster"])
def test_a_simultaneous_band_matches_the_bootstrap_maximum(eager, cluster):
    data = simulate(3_000, *["cluster"] * bool(cluster), clusters=600)
    band = eager.curve(data, points=8, band="simultaneous", cluster=cluster)[1:]
    multiplier = ((band["conf_high"] - band["estimate"]) / band["std_error"]).to_numpy()
    draws = []

    def heights(d):
        draws.append(
            [oracle.gain(d, "uplift", oracle.top(d, i / 8)) / len(d["score"]) for i in range(1, 9)]
        )
        return draws[-1]

    errors = oracle.bootstrap_error(data, heights)
    largest = (np.abs(draws - np.mean(draws, axis=0)) / errors).max(axis=1)
    np.testing.assert_allclose(multiplier, np.quantile(largest, 0.95), rtol=0.07)
    assert band.equals(eager.curve(data, points=8, band="simultaneous", cluster=cluster)[1:])


def test_a_band_leaves_out_points_with_few_responders(adapter):
    band = adapter.curve(simulate(600), points=30, band="simultaneous")
    responders = pl.min_horizontal(
        pl.col(f"n_{a}") * rate
        for a in ("treated", "control")
        for rate in (pl.col(f"mean_{a}"), 1 - pl.col(f"mean_{a}"))
    )
    assert (
        band["conf_low"].is_null().to_list()
        == band.select(responders.fill_null(0) < 9.99).to_series().to_list()
    )


def test_holm_and_the_order_of_pairs(adapter):
    data = simulate(2_000) | {"noise": np.random.default_rng(9).random(2_000)}
    table = adapter.compare(data, score=["score", "other", "noise"])
    assert table.select("model", "reference").rows() == [
        ("other", "score"),
        ("noise", "score"),
        ("noise", "other"),
    ]
    ordered = table.sort("p_value")
    expected = np.maximum.accumulate(ordered["p_value"].to_numpy() * [3, 2, 1]).clip(max=1)
    np.testing.assert_allclose(ordered["p_adjusted"], expected)


@pytest.mark.parametrize("metric", ["qini", "auuc", "autoc"])
def test_equal_rankings_and_no_responders_give_a_p_value_of_one(adapter, metric):
    data = simulate(500, "weight", binary=False)
    same = adapter.compare(
        data | {"other": 2 * data["score"]}, metric, score=["score", "other"], weight="weight"
    )
    assert same.select("estimate", "p_value").row(0) == (0, 1)
    for flat in ({"outcome": np.zeros(500, bool)}, {"score": np.ones(500)}):
        table = adapter.run(metric, data | flat, weight="weight")
        assert table.select("estimate", "p_value").row(0) == (0, 1)


@pytest.mark.either_client
def test_propensity_removes_confounding_by_stratum(any_adapter):
    chance = np.repeat([0.9, 0.1], 100)
    treatment = np.tile(np.arange(100), 2) < 100 * chance
    data = {
        "score": np.zeros(200),
        "treatment": treatment,
        "outcome": chance > 0.5,
        "chance": chance,
    }
    assert any_adapter.at_k(data, 1)["estimate"].item() == pytest.approx(0.8)
    assert any_adapter.at_k(data, 1, propensity="chance")["estimate"].item() == pytest.approx(
        0, abs=1e-12
    )


def test_adjustment_cuts_variance_and_useless_columns_cost_nothing(adapter):
    data = simulate(4_000, binary=False)
    data |= {
        "outcome": data["outcome"] + 3 * data["covariate"],
        "twin": 2 * data["covariate"],
        "one": np.full(4_000, 0.1),
    }
    errors = [adapter.auuc(data, adjust=a)["std_error"].item() for a in (None, "cost", "covariate")]
    assert errors[1] == pytest.approx(errors[0], rel=0.01)
    assert errors[2] < 0.4 * errors[0]
    assert_same(
        adapter.auuc(data, adjust=["covariate", "twin", "one"]),
        adapter.auuc(data, adjust="covariate"),
    )


def test_two_clusters_give_no_error_and_say_so(adapter):
    data = simulate(200)
    with pytest.warns(UpliftWarning, match="More clusters"):
        table = adapter.at_k(data | {"store": data["treatment"]}, 0.5, cluster="store")
    assert table["std_error"].item() is None


def test_level_sets_the_width(adapter):
    row = adapter.qini(simulate(), level=0.8).row(0, named=True)
    assert row["estimate"] - row["conf_low"] == pytest.approx(
        stats.norm.ppf(0.9) * row["std_error"]
    )


@pytest.mark.parametrize("stores", [20, 250])
@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("at_k", {"k": 1}),
        ("qini", {}),
        ("curve", {"points": 2, "band": "simultaneous"}),
        ("allocate", {"score": {1: "score"}, "cost": {1: 1}, "budget": 1e6}),
    ],
)
def test_an_arm_of_very_few_clusters_has_its_own_dof_or_no_interval(
    adapter, stores, method, options
):
    data = simulate(20 * stores, binary=False) | {"store": np.arange(20 * stores) // 20}
    one, three = (data | {"treatment": data["store"] < treated} for treated in (1, 3))
    with pytest.warns(UpliftWarning) as caught:
        assert adapter.run(method, one, cluster="store", **options)["std_error"][-1] is None
    assert any(f"only 1 of the {stores} clusters" in str(w.message) for w in caught)
    row = adapter.run(method, three, cluster="store", **options).row(-1, named=True)
    assert row["conf_high"] - row["estimate"] > stats.t.ppf(0.975, 3) * row["std_error"]


def test_no_depth_is_chosen_from_one_treated_cluster(adapter):
    data = simulate(5_000) | {"store": np.arange(5_000) // 20, "treatment": np.arange(5_000) < 20}
    with pytest.raises(UpliftError, match="more clusters"):
        adapter.cutoff(data, value=1, cost=0, cluster="store")


@pytest.mark.parametrize(
    ("change", "method", "options"),
    [
        (lambda d, y: np.where(d["score"] < 0.5, y, 2.0), "at_k", {"k": 0.2}),
        (lambda d, y: np.where(d["score"] < 0.5, y, 2.0), "at_k", {"k": 0.2, "cluster": "cluster"}),
        (lambda d, y: np.where(d["score"] == d["score"].max(), 9999999999, y), "bins", {}),
    ],
)
def test_an_interval_with_no_real_width_is_null(adapter, change, method, options):
    data = simulate(600, "cluster", binary=False)
    with pytest.warns(UpliftWarning, match="intervals are null.*does not vary"):
        table = adapter.run(method, data | {"outcome": change(data, data["outcome"])}, **options)
    assert table["conf_low"][-1] is None


@pytest.mark.parametrize("argument", ["weight", "propensity"])
@pytest.mark.parametrize(
    ("treated", "control", "bounds"),
    [((56, 70), (48, 80), (0.0524, 0.3339)), ((0, 10), (0, 20), (-0.1611, 0.2775))],
)
def test_few_responders_keep_a_score_interval_under_a_design(
    eager, argument, treated, control, bounds
):
    """Newcombe's examples, each padded to a trial in which the design changes nothing."""
    top = counts(treated, control)
    rest = counts((2_000, 4_000), (2_000, 4_000)) | {"score": [-1] * 8_000}
    data = {name: top[name] + rest[name] for name in top}
    size, share = len(data["score"]), len(top["score"]) / len(data["score"])
    data["design"] = np.full(size, 0.5)
    study = {argument: "design"}
    found = [
        eager.at_k(data, share, **study),
        eager.bins(data, [0, share], **study),
        eager.policy(data, threshold=0, **study).filter(term="effect"),
    ]
    for table in found:
        assert table.select("conf_low", "conf_high").row(0) == pytest.approx(bounds, abs=0.002)


@pytest.mark.parametrize(("stores", "halved"), [(120, 1), (400, 2)])
def test_a_slice_of_few_stores_takes_their_degrees_of_freedom(eager, stores, halved):
    rng = np.random.default_rng(0)
    store = np.arange(stores).repeat(20)  # so that no arm of the top has under 100 people
    data = {
        "store": store,
        "score": -store,
        "treatment": store % 3 == 0,
        "outcome": rng.standard_normal(len(store)),
    }
    # The top 15 stores are 5 treated and 10 controls, all of one size.
    welch = (1 / 5 + 1 / 10) ** 2 / (1 / (5**2 * 4) + 1 / (10**2 * 9))
    top = eager.at_k(data, n=[300, 20 * stores], cluster="store")
    first_bin = eager.bins(data, [0, 15 / stores], cluster="store")
    for table, freedom in ((top, [welch / halved, stores - 1]), (first_bin, [welch / halved])):
        multiplier = (table["conf_high"] - table["estimate"]) / table["std_error"]
        np.testing.assert_allclose(multiplier, stats.t.ppf(0.975, freedom))
