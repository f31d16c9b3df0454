"""Standard errors against finite differences, a bootstrap and a jackknife done by brute force."""

import numpy as np
import pytest
from scipy import stats

from tests import oracle
from tests.trials import design_of, simulate

pytestmark = pytest.mark.usefixtures("quiet")

DESIGNS = [(), ("weight",), ("propensity",), ("weight", "propensity", "cluster")]
BOTH = {"score": ["score", "other"]}


@pytest.fixture
def closed_form(monkeypatch):
    monkeypatch.setattr("uplift_frames._inference.covariance.FEW_CLUSTERS", 0)


def per_person(statistic, data):
    """A total is a mean times a size that is known, so the size is held fixed."""
    return lambda d: statistic(d) / oracle.weights(d).sum() * oracle.weights(data).sum()


def difference(statistic):
    return lambda d: statistic(d | {"score": d["other"]}) - statistic(d)


@pytest.mark.usefixtures("closed_form")
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("normalize", ["none", "per_person", "final", "perfect"])
@pytest.mark.parametrize("kind", ["uplift", "qini", "qini_global"])
@pytest.mark.in_turn("ties")
def test_areas_match_finite_differences(eager, kind, normalize, design, ties):
    data = simulate(24, *design, seed=4, ties=ties, binary=normalize == "perfect", clusters=12)

    def area(d):
        return oracle.area(d, kind, normalize)

    options = {"ratio": "global"} if kind == "qini_global" else {}
    table = eager.run(
        "auuc" if kind == "uplift" else "qini",
        data,
        normalize=normalize,
        **options,
        **design_of(data),
    )
    expected = oracle.finite_difference_error(
        data, per_person(area, data) if normalize == "none" else area
    )
    assert table["std_error"].item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.usefixtures("closed_form")
@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
def test_autoc_slope_and_differences_match_finite_differences(eager, design, ties):
    data = simulate(24, *design, seed=3, ties=ties, binary=False, clusters=12)
    pseudo, study = oracle.pseudo_outcomes(data), design_of(data)

    def slope_and_bias(d):
        slope = np.polyfit(d["score"], pseudo, 1, w=np.sqrt(d["weight"]))[0]
        return np.array([slope, oracle.calibration(d)[1]])

    for table, statistic in (
        (eager.autoc(data, **study), lambda d: oracle.autoc(d, pseudo)),
        (eager.calibration(data, **study), slope_and_bias),
        (eager.compare(data, **BOTH, **study), difference(lambda d: oracle.area(d, "qini"))),
        (
            eager.compare(data, "autoc", **BOTH, **study),
            difference(lambda d: oracle.autoc(d, pseudo)),
        ),
    ):
        np.testing.assert_allclose(
            table["std_error"], oracle.finite_difference_error(data, statistic), rtol=1e-5
        )


def heights(kind, normalize):
    return lambda d: [
        oracle.gain(d, kind, oracle.top(d, k)) / oracle.divisor(d, kind, normalize)
        for k in (0.5, 1)
    ]


def all_at_once(data):
    """Each entry: the call, the rows of its table to read, and its brute-force statistic."""
    grid = {"points": 2, "normalize": "per_person"}
    return [
        ("at_k", {"k": 0.3}, lambda d: oracle.at_k(d, 0.3)),
        ("at_k", {"k": 0.3, "strategy": "by_group"}, lambda d: oracle.at_k_by_group(d, 0.3)),
        ("bins", {"bins": 3}, lambda d: oracle.bin_effects(d, 3)),
        ("curve", grid, heights("uplift", "per_person")),
        ("curve", grid | {"kind": "qini"}, heights("qini", "per_person")),
        ("curve", grid | {"kind": "qini", "ratio": "global"}, heights("qini_global", "per_person")),
        ("curve", {"points": 2, "kind": "rate"}, lambda d: [oracle.at_k(d, 0.5), oracle.effect(d)]),
        (
            "profit",
            {"points": 1, "value": 0.7, "cost": "cost"},
            per_person(lambda d: oracle.profit(d, 1, 0.7), data),
        ),
        ("compare", {"metric": "at_k", "k": 0.3} | BOTH, difference(lambda d: oracle.at_k(d, 0.3))),
        ("calibration", {}, oracle.calibration),
    ]


def errors_and_statistic(adapter, data, calls):
    found, sizes = [], []
    for method, options, statistic in calls:
        sizes.append(np.size(statistic(data)))
        found += adapter.run(method, data, **options, **design_of(data))["std_error"].to_list()[
            -sizes[-1] :
        ]
    return found, lambda d: np.hstack([statistic(d) for _, _, statistic in calls])


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.in_turn("design")
def test_estimates_at_cuts_match_the_bootstrap(eager, design, ties):
    data = simulate(4_000, *design, ties=ties, binary=ties, clusters=1_000)
    found, statistic = errors_and_statistic(eager, data, all_at_once(data))
    np.testing.assert_allclose(found, oracle.bootstrap_error(data, statistic), rtol=0.13)


@pytest.mark.parametrize("design", DESIGNS)
def test_areas_advantage_and_allocation_match_the_bootstrap(eager, design):
    data = simulate(2_000, *design, ties=True, clusters=500)
    calls = [
        ("qini", {}, lambda d: oracle.area(d, "qini")),
        ("qini", {"normalize": "perfect"}, lambda d: oracle.area(d, "qini", "perfect")),
        ("auuc", {"normalize": "final"}, lambda d: oracle.area(d, "uplift", "final")),
        ("autoc", {}, oracle.autoc),
        ("compare", {"metric": "auuc"} | BOTH, difference(lambda d: oracle.area(d, "uplift"))),
    ]
    found, statistic = errors_and_statistic(eager, data, calls)
    top = eager.at_k(
        data,
        0.3,
        cluster=design_of(data).get("cluster"),
        **{k: k for k in design if k != "cluster"},
    )
    found.append((top["advantage_high"] - top["advantage_low"]).item() / 2 / 1.96)
    chances = {"propensity": {0: "untreated", 1: "propensity"}} if "propensity" in data else {}
    frame = data | {"untreated": 1 - data.get("propensity", data["cost"] / 2)}
    size = oracle.weights(data).sum()
    plan = eager.allocate(
        frame, score={1: "score"}, cost={1: 1}, budget=0.3 * size, **design_of(data) | chances
    )
    found.append(plan["std_error"].item() / size)

    def everything(d):
        gain = oracle.mean(oracle.pseudo_outcomes(d) * oracle.top(d, 0.3), oracle.weights(d))
        return [*statistic(d), oracle.at_k(d, 0.3) - oracle.effect(d), gain]

    np.testing.assert_allclose(found, oracle.bootstrap_error(data, everything), rtol=0.13)


def test_the_noise_of_the_cut_itself_is_counted(eager):
    rng = np.random.default_rng(0)
    score, treatment = rng.random(3_000), rng.integers(0, 2, 3_000)
    data = {
        "score": score,
        "treatment": treatment,
        "outcome": 30 * score * treatment + rng.random(3_000),
    }
    expected = oracle.bootstrap_error(data, lambda d: oracle.at_k(d, 0.3), draws=1_500)
    assert eager.at_k(data, 0.3)["std_error"].item() == pytest.approx(expected, rel=0.06)
    assert eager.at_k(data, 0.3, strategy="by_group")["std_error"].item() < 0.8 * expected


@pytest.mark.parametrize("ties", [False, True])
@pytest.mark.either_client
@pytest.mark.in_turn("ties")
def test_few_clusters_take_the_jackknife_and_students_t(any_adapter, ties):
    data = simulate(200, "weight", "propensity", "cluster", ties=ties, clusters=14)
    calls = all_at_once(data)
    calls += [("qini", {}, lambda d: oracle.area(d, "qini")), ("autoc", {}, oracle.autoc)]
    if any_adapter.session is not None:  # slow, so the two cases share the last four calls
        calls = calls[-4:][ties::2]
    found, statistic = errors_and_statistic(any_adapter, data, calls)
    np.testing.assert_allclose(found, oracle.jackknife_error(data, statistic), rtol=1e-7)
    ample = {name: np.tile(values, 8) for name, values in data.items()}  # in people and events
    row = any_adapter.qini(ample, **design_of(data)).row(0, named=True)
    assert row["conf_high"] - row["estimate"] == pytest.approx(
        stats.t.ppf(0.975, 13) * row["std_error"]
    )
    assert row["p_value"] == pytest.approx(
        2 * stats.t.sf(abs(row["estimate"]) / row["std_error"], 13)
    )


@pytest.mark.usefixtures("closed_form")
@pytest.mark.parametrize("ties", [False, True])
def test_clusters_of_one_row_are_no_clusters(eager, ties):
    data = simulate(400, "weight", "propensity", ties=ties, binary=False) | {"id": np.arange(400)}
    calls = [(method, options) for method, options, _ in all_at_once(data)]
    calls += [
        ("curve", {"normalize": "final"}),
        ("cutoff", {"value": 1, "cost": "cost", "points": 7}),
    ]
    for method, options in calls:
        tables = (
            eager.run(method, data, cluster=c, by="group", **options, **design_of(data))
            for c in ("id", None)
        )
        clustered, plain = (table["std_error"].to_numpy() for table in tables)
        # A curve's first point may hold one person of each arm, and so show no noise.
        varies = np.isfinite(plain)
        assert varies.mean() > 0.5
        np.testing.assert_allclose(clustered[varies], plain[varies], rtol=1e-6, atol=1e-6)


@pytest.mark.either_client
def test_an_outcome_far_from_zero_keeps_its_digits(any_adapter):
    data = simulate(500, binary=False)
    far = data | {"outcome": data["outcome"] + 1e9}
    for method, options in (("at_k", {"k": 0.3}), ("autoc", {}), ("calibration", {})):
        tables = (
            any_adapter.run(method, d, **options).select("estimate", "std_error")
            for d in (far, data)
        )
        np.testing.assert_allclose(*(table.to_numpy() for table in tables), rtol=1e-4)
