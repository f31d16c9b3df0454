"""Values from outside this code: worked examples, a paper, peers, and two real trials."""

import numpy as np
import pytest

import uplift_frames
from tests.trials import WOMENS_EMAIL, hillstrom, simulate, voter_mailing


def population(drifting):
    first, second, third = np.random.default_rng(7).random((3, 20_000))
    score, treated = (first, second < 0.1 + 0.4 * first) if drifting else (second, first < 0.3)
    return {
        "score": score,
        "treatment": treated,
        "outcome": third < 0.05 + 0.06 * treated * (score > 2 / 3),
    }


def rounded(table, column, digits):
    return table[column].round(digits).to_list()


def test_flat_population_at_k(adapter):
    flat = population(drifting=False)
    assert rounded(adapter.at_k(flat, [0.1, 0.2, 0.5, 0.999]), "estimate", 4) == [
        0.0661,
        0.0484,
        0.0396,
        0.0182,
    ]
    for interval, bounds in (("auto", (0.0293, 0.0675)), ("newcombe", (0.0301, 0.0685))):
        found = adapter.at_k(flat, 0.2, interval=interval).select("conf_low", "conf_high").row(0)
        assert found == pytest.approx(bounds, abs=6e-5)
    assert rounded(adapter.at_k(flat, 0.2, strategy="by_group"), "estimate", 4) == [0.0492]
    useless = flat | {"score": np.random.default_rng(999).random(20_000)}
    assert rounded(adapter.at_k(useless, 0.2), "estimate", 4) == [0.0178]


def test_flat_population_curves_and_areas(adapter):
    flat = population(drifting=False)
    for kind, heights in (("uplift", [132.24, 396.35, 363.29]), ("qini", [38.94, 120.81, 109.08])):
        assert rounded(adapter.curve(flat, kind)[[2_000, 10_000, 20_000]], "estimate", 2) == heights
    for table, expected in (
        (adapter.qini(flat), (0.00709126, 0.001112)),
        (adapter.auuc(flat), (0.00703592, 0.001105)),
        (adapter.qini(flat, ratio="global"), (0.00727027, 0.001148)),
    ):
        assert (*rounded(table, "estimate", 8), *rounded(table, "std_error", 6)) == expected
    assert rounded(adapter.qini(flat, ratio="global", normalize="none"), "estimate", 5) == [
        43.65796
    ]
    assert rounded(adapter.qini(flat, normalize="perfect"), "estimate", 7) == [0.1254777]


def test_drifting_population(adapter):
    for strategy, expected in (("overall", [0.0646, 0.049]), ("by_group", [0.073, 0.067])):
        with pytest.warns(uplift_frames.UpliftWarning, match="varies with the score"):
            table = adapter.at_k(
                population(drifting=True), [0.2, 0.5], strategy=strategy, biased="keep"
            )
        assert rounded(table, "estimate", 4) == expected


def from_counts(*cells):
    """Each cell is (score, treated, sales, people)."""
    rows = [
        (s, t, y) for s, t, sales, people in cells for y in [1] * sales + [0] * (people - sales)
    ]
    return dict(zip(("score", "treatment", "outcome"), np.array(rows).T, strict=True))


def test_radcliffe_and_surry_halves(adapter):
    data = from_counts(
        (2, 1, 384, 19_950), (2, 0, 122, 10_050), (1, 1, 464, 20_050), (1, 0, 202, 9_950)
    )
    assert rounded(adapter.bins(data, 2), "estimate", 5) == [0.00711, 0.00284]
    assert adapter.at_k(data, 1)["estimate"].item() == pytest.approx(0.005)


@pytest.mark.parametrize(
    ("sales", "share", "peak"),
    [([450, 680, 780, 860, 900], 0.4, 62_000), ([380, 640, 870, 890, 900], 0.6, 70_500)],
)
def test_radcliffe_and_surry_peaks(adapter, sales, share, peak):
    """Their extra sales at the peaks and at 20%, for 100,000 people at $1 each and $150 a sale."""
    cells = []
    for place, extra in enumerate(np.diff(sales, prepend=0)):
        cells += [(-place, 1, 100 + extra // 2, 10_000), (-place, 0, 100, 10_000)]
    profit = adapter.profit(from_counts(*cells), value=150, cost=1)
    best = profit.row(profit["estimate"].arg_max(), named=True)
    assert (best["share"], best["estimate"]) == pytest.approx((share, peak))
    choice = adapter.cutoff(from_counts(*cells), value=150, cost=1)
    assert choice.select("share", "naive").row(0) == pytest.approx((share, peak))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("ties", [False, True])
def test_scikit_uplift(adapter, ties):
    from sklift import metrics

    data = simulate(2_000, ties=ties)
    arrays = (data["outcome"], data["score"], data["treatment"])
    for kind, peer in (("uplift", metrics.uplift_curve), ("qini", metrics.qini_curve)):
        found = adapter.curve(data, kind).select("n", "estimate").to_numpy().T
        np.testing.assert_allclose(found, peer(*arrays), rtol=0, atol=1e-9)
    for method, peer in (("auuc", metrics.uplift_auc_score), ("qini", metrics.qini_auc_score)):
        found = adapter.run(method, data, normalize="perfect")["estimate"].item()
        assert found == pytest.approx(peer(*arrays), abs=1e-9)


# For the models linear, boosted and womens. The perfect areas are scikit-uplift 0.5.1's.
HILLSTROM = [
    ("qini", {"normalize": "perfect"}, [0.0602378509907, 0.0537393521344, 0.0640155084753], None),
    ("auuc", {"normalize": "perfect"}, [0.0278592901087, 0.0247631962008, 0.0294311611181], None),
    (
        "qini",
        {},
        [0.00724239154532, 0.00646107759737, 0.00769657897362],
        [9.853e-4, 9.7e-4, 7.937e-4],
    ),
    (
        "auuc",
        {},
        [0.00724301031694, 0.00643807092223, 0.00765167392227],
        [9.811e-4, 9.659e-4, 7.93e-4],
    ),
    (
        "autoc",
        {},
        [0.0152102223524, 0.0151785824251, 0.020412430782],
        [3.504e-3, 3.462e-3, 2.11e-3],
    ),
    (
        "at_k",
        {"k": 0.2},
        [0.0562400243367, 0.0682191981523, 0.0731145485504],
        [7.745e-3, 7.713e-3, 4.613e-3],
    ),
    (
        "qini",
        {"ratio": "global", "normalize": "none"},
        [154.504621651, 139.888756121, 167.53926777],
        None,
    ),
    (
        "compare",
        {"score": ["linear", "womens"], "reference": "womens"},
        [-0.0004541874283],
        [5.055e-4],
    ),
    ("qini", {"outcome": "spend", "score": "linear_spend"}, [0.065017775272], [0.03527]),
]
MODELS = WOMENS_EMAIL | {"score": ["linear", "boosted", "womens"]}


@pytest.mark.parametrize(("method", "arguments", "estimates", "errors"), HILLSTROM)
def test_hillstrom(adapter, method, arguments, estimates, errors):
    table = adapter.run(method, hillstrom(), **MODELS | arguments)
    assert table["estimate"].to_list() == pytest.approx(estimates, abs=1e-9)
    if errors:
        assert table["std_error"].to_list() == pytest.approx(errors, rel=0.01)


def test_hillstrom_autoc_against_grf(adapter):
    table = adapter.autoc(hillstrom(), **MODELS)
    assert table["n"].to_list() == [42_693] * 3
    assert rounded(table, "estimate", 5) == [0.01521, 0.01518, 0.02041]
    assert table["std_error"].to_list() == pytest.approx([0.003579, 0.0038, 0.002095], rel=0.15)


def test_hillstrom_allocation_against_maq(adapter):
    table = adapter.allocate(
        hillstrom(),
        treatment="segment",
        outcome="visit",
        score={"Mens E-Mail": "linear_mens", "Womens E-Mail": "linear"},
        cost={"Mens E-Mail": 0.2, "Womens E-Mail": 0.1},
        budget=[1280, 3200, 6400],
    )
    errors = np.array([101.9, 147.5, 186.6])
    assert (np.abs(table["estimate"].to_numpy() - [732.9, 2345.0, 3668.0]) < 0.05 * errors).all()
    np.testing.assert_allclose(table["std_error"], errors, rtol=0.15)


@pytest.mark.parametrize(
    ("method", "arguments", "estimate", "error"),
    [
        ("at_k", {"k": 1.0}, 0.0813099129205, 0.002692),
        ("at_k", {"k": 1.0, "cluster": "hh_id"}, 0.0813099129205, 0.00337),  # statsmodels OLS
        ("qini", {}, 0.000703422592175, 0.0007784),
        ("qini", {"cluster": "hh_id"}, 0.000703422592175, 0.0009742),
    ],
)
def test_voter_mailing(eager, method, arguments, estimate, error):
    study = {
        "treated": "Neighbors",
        "control": "Control",
        "outcome": "voted",
        "score": "p2004_mean",
    }
    data = voter_mailing().select("treatment", "voted", "p2004_mean", "hh_id")
    found = eager.run(method, data, **study, **arguments).row(0, named=True)
    assert found["n"] == 229_444
    assert found["estimate"] == pytest.approx(estimate, abs=1e-9)
    assert found["std_error"] == pytest.approx(error, rel=0.01)
