"""The interval for spend, against its definition solved numerically."""

import numpy as np
import pytest
from scipy.optimize import brentq

from tests import oracle
from tests.trials import simulate

Z = 1.959963984540054


def spend(*design, n=4_000):
    data = simulate(n, *design)
    rng = np.random.default_rng(3)
    return data | {"outcome": data["outcome"] * (rng.random(n) < 0.2) * rng.lognormal(3, 1, n)}


def limits(y, order):
    """The means x at which (x - m)^2 is z^2 times the variance hypothesised there."""
    mean, n = y.mean(), len(y)

    def excess(x):
        return (x - mean) ** 2 - Z**2 * (y.var() + order * (x - mean) - x**2 + mean**2) / n

    low = brentq(excess, -1e6, mean) if mean else 0.0
    return max(low, 0.0), brentq(excess, mean + 1e-9, 1e6)


def expected(data, member):
    everyone, y = data["outcome"], data["outcome"][member]
    unevenness = (everyone > 0).sum() * (everyone**2).sum() / everyone.sum() ** 2
    buyers = y[y > 0] if y.any() else everyone[everyone > 0]
    order = max((y**2).sum() / y.sum() if y.any() else 0, unevenness * buyers.mean())
    one, zero = (y[data["treatment"][member] == arm] for arm in (1, 0))
    (low1, high1), (low0, high0) = limits(one, order), limits(zero, order)
    effect = one.mean() - zero.mean()
    return (
        effect - np.hypot(one.mean() - low1, high0 - zero.mean()),
        effect + np.hypot(high1 - one.mean(), zero.mean() - low0),
    )


def test_bins_take_the_variance_at_the_hypothesised_mean(adapter):
    data = spend()
    data["outcome"] = data["outcome"] * (data["score"] > np.quantile(data["score"], 0.11))
    table, tenth = adapter.bins(data), np.argsort(np.argsort(-data["score"])) // 400
    wanted = [expected(data, tenth == number) for number in range(10)]
    np.testing.assert_allclose(table.select("conf_low", "conf_high"), wanted, rtol=1e-3, atol=1e-3)


def test_at_k_and_the_curves_share_the_interval_and_keep_the_error(eager):
    data = spend()
    top, wald = eager.at_k(data, 0.25), eager.at_k(data, 0.25, interval="wald")
    bounds = top.select("conf_low", "conf_high").row(0)
    assert bounds == pytest.approx(expected(data, oracle.top(data, 0.25) > 0), abs=0.01)
    assert top["std_error"].item() == wald["std_error"].item()
    assert wald["conf_high"].item() == pytest.approx((wald["estimate"] + Z * wald["std_error"])[0])
    for kind, scale in (("rate", 1), ("uplift", 1_000)):
        point = eager.curve(data, kind, points=4).select("conf_low", "conf_high").row(1)
        assert np.divide(point, scale) == pytest.approx(bounds, abs=0.02)


@pytest.mark.filterwarnings("ignore:There is a sample ratio mismatch")  # 44% are treated
@pytest.mark.parametrize("argument", ["weight", "propensity"])
def test_a_design_that_changes_nothing_leaves_the_interval_alone(eager, argument):
    data = spend() | {"half": np.full(4_000, 0.5)}
    plain, designed = (
        eager.at_k(data, 0.1),
        eager.at_k(data, 0.1, biased="keep", **{argument: "half"}),
    )
    for name in ("conf_low", "conf_high", "advantage_low", "advantage_high"):
        assert designed[name].item() == pytest.approx(plain[name].item())


def test_an_outcome_with_few_zeros_keeps_walds(eager):
    data = spend()
    row = eager.at_k(data | {"outcome": data["outcome"].clip(max=5) + 1}, 0.2).row(0, named=True)
    assert row["conf_high"] - row["estimate"] == pytest.approx(Z * row["std_error"])


def test_a_relative_effect_on_few_buyers_combines_the_logarithms_of_the_limits(eager):
    data = spend(n=2_000)
    y = data["outcome"]
    order = (y**2).sum() / y.sum()
    one, zero = (y[data["treatment"] == arm] for arm in (1, 0))
    assert zero.sum() ** 2 / (zero**2).sum() < 50
    (low1, high1), (low0, high0) = (
        np.log(np.divide(limits(a, order), a.mean())) for a in (one, zero)
    )
    wanted = one.mean() / zero.mean() * np.exp([-np.hypot(low1, high0), np.hypot(high1, low0)]) - 1
    lift = eager.policy(data).filter(term="lift")
    for table in (eager.at_k(data, 1, relative=True), eager.bins(data, 1, relative=True), lift):
        assert table.select("conf_low", "conf_high").row(0) == pytest.approx(wanted, rel=1e-3)


def cautious_error(data, money):
    """The largest of three errors of the difference in means, over the plain one.

    They are its own, that with the arms pooled, and that with the variance per buyer pooled.
    """
    weight = data.get("weight", np.ones(len(money)))
    arms = [data["treatment"] == arm for arm in (1, 0)]
    own = np.array([np.cov(money[arm], aweights=weight[arm], ddof=0) for arm in arms])
    kish = np.array([weight[arm].sum() ** 2 / (weight[arm] ** 2).sum() for arm in arms])
    rows, buyers = np.array([(arm.sum(), (data["outcome"][arm] > 0).sum()) for arm in arms]).T
    pooled = np.average(own, weights=kish) * (1 / kish).sum() / (own / kish).sum()
    per_buyer = rows @ own / buyers.sum() * (buyers / rows**2).sum() / (own / rows).sum()
    return np.sqrt(max(1, pooled, per_buyer))


def test_a_chosen_depth_takes_the_limits_of_its_profit_or_the_bound_that_decides_pays(eager):
    data = spend() | {"score": np.zeros(4_000)}
    data["outcome"] = data["outcome"] * (1 + 4 * data["treatment"])
    row = eager.cutoff(data, value=1, cost=0).row(0, named=True)
    optimism = row["naive"] - row["estimate"]
    low, high = np.multiply(expected(data, np.ones(4_000, dtype=bool)), 4_000) - optimism
    deciding = row["naive"] - Z * row["std_error"] * cautious_error(data, data["outcome"])
    wanted = min(low, deciding), high
    assert (row["conf_low"], row["conf_high"]) == pytest.approx(wanted, rel=1e-3)


@pytest.mark.parametrize("design", [(), ("weight",), ("cluster",)])
def test_a_chosen_depth_with_columns_of_money_has_the_limits_of_its_profit(eager, design):
    data = spend(*design) | {"score": np.zeros(4_000), "margin": np.tile([0.5, 1.5], 2_000)}
    data["outcome"] = data["outcome"] * (1 + 4 * data["treatment"])
    data["rebate"] = 0.1 * data["outcome"] * data["treatment"]
    money = {"value": "margin", "cost": 0, "incurred": "rebate"} | {name: name for name in design}
    chosen, everyone = eager.cutoff(data, **money), eager.profit(data, points=1, **money)[1]
    chosen, everyone = chosen.row(0, named=True), everyone.row(0, named=True)
    down, up = (everyone[end] - everyone["estimate"] for end in ("conf_low", "conf_high"))
    error = chosen["std_error"] * cautious_error(data, data["outcome"])
    deciding = chosen["naive"] - Z * error - chosen["estimate"]
    found = [chosen[end] - chosen["estimate"] for end in ("conf_low", "conf_high")]
    assert found == pytest.approx([min(down, deciding), up], rel=0.01)
