"""Values far from 0, far from each other, or nearly nothing."""

import unicodedata

import numpy as np
import polars as pl
import pytest

from tests.trials import assert_same, simulate
from uplift_frames import Effects, UpliftError, UpliftWarning


def noise(n=2_000):
    rng = np.random.default_rng(5)
    score = np.sort(rng.random(n))[::-1]
    treatment = np.append([1, 1, 1], rng.integers(2, size=n - 3))
    data = {"score": score, "treatment": treatment, "outcome": rng.standard_normal(n)}
    return data | {"group": np.arange(n) % 2, "chance": np.full(n, 0.5)}


def shifted(data, by):
    return data | {"outcome": data["outcome"] + by}


@pytest.mark.parametrize("method", ["qini", "auuc", "autoc"])
@pytest.mark.parametrize("offset", [100, 1e9])
def test_an_offset_moves_no_area(eager, method, offset):
    data = noise()
    moved = eager.run(method, shifted(data, offset * data["group"]), by="group")
    assert_same(moved, eager.run(method, data, by="group"), 1e-4, 1e-6)


@pytest.mark.parametrize(
    ("method", "options"), [("calibration", {}), ("at_k", {"k": 0.3}), ("bins", {})]
)
def test_each_segment_is_centred_on_its_own(adapter, method, options):
    data = noise()
    far = adapter.run(method, shifted(data, 1e9 * data["group"]), by="group", **options)
    near = adapter.run(method, data, by="group", **options)
    assert_same(far[["estimate", "std_error"]], near[["estimate", "std_error"]], 1e-4, 1e-5)


@pytest.mark.parametrize(("column", "value"), [("outcome", 1e8), ("chance", 1e-9)])
@pytest.mark.parametrize("resolution", [None, 64])
def test_one_extreme_row_leaves_later_bins_alone(eager, column, value, resolution):
    data = noise()
    data["score"] = data["score"].round(2)  # so that cuts split ties
    options = {"propensity": "chance", "resolution": resolution}
    extreme = data | {column: np.append(value, data[column][1:])}
    found, plain = (eager.bins(each, **options)["std_error"][1:] for each in (extreme, data))
    np.testing.assert_allclose(found, plain, rtol=1e-6)


def test_a_vanishing_propensity_is_not_said_to_be_outside_its_range(eager):
    data = noise()
    data["chance"][0] = 1e-300
    with pytest.raises(UpliftError, match="too close to 0"):
        eager.qini(data, propensity="chance")


@pytest.mark.parametrize(
    ("method", "options"),
    [("qini", {}), ("calibration", {}), ("allocate", {"score": {1: "score"}, "cost": {1: 1}})],
)
def test_vanishing_weights_are_refused(eager, method, options):
    with pytest.raises(UpliftError, match=r"'tiny' has weights too close to 0"):
        eager.run(method, noise() | {"tiny": np.full(2_000, 1e-200)}, weight="tiny", **options)


def test_a_few_vanishing_weights_count_as_nothing(eager):
    data = noise()
    found = eager.at_k(data | {"weight": np.where(data["group"], 1.0, 1e-200)}, 1, weight="weight")
    others = eager.at_k(pl.DataFrame(data).filter(pl.col("group") == 1), 1)
    assert found["estimate"].item() == pytest.approx(others["estimate"].item())


@pytest.mark.either_client
def test_a_cluster_name_in_two_unicode_forms_is_one_cluster(any_adapter, eager):
    data = simulate(1_500, "cluster")
    forms = ["NFC", "NFD"]
    names = [unicodedata.normalize(forms[i % 2], f"Zoë {c}") for i, c in enumerate(data["cluster"])]
    found = any_adapter.at_k(data | {"name": names}, 0.3, cluster="name")
    assert_same(found, eager.at_k(data, 0.3, cluster="cluster"))


def test_keys_that_differ_in_case_and_form_warn(eager):
    keys = np.array(["Zoë", unicodedata.normalize("NFD", "zoë")])[np.arange(600) % 2]
    with pytest.warns(UpliftWarning, match="letter case"):
        eager.qini(simulate() | {"key": keys}, by="key")


def test_two_poolings_of_one_ranking_are_not_called_different(eager):
    data = simulate(150_000, binary=False) | {"run": np.arange(150_000) % 30}
    scores = {"score": "score", "cubed": (pl.col("score") - 0.3) ** 3}
    table = eager.compare(data, score=scores, by="run", resolution=2)
    assert (table["p_value"] < 0.05).sum() <= 4


def test_two_clusters_that_hold_both_arms_have_one_degree_of_freedom(eager):
    row = eager.at_k(noise(), 0.5, cluster="group").row(0, named=True)
    assert row["conf_high"] - row["estimate"] == pytest.approx(12.7062 * row["std_error"], rel=1e-5)


def test_exactly_tied_models_share_the_first_place(eager):
    table = eager.summary(simulate(3_000), score={"a": "score", "b": 2 * pl.col("score")})
    assert table["verdict"].to_list() == ["better than random; ties for the highest Qini"] * 2


@pytest.mark.parametrize(
    "options",
    [{"outcome": Effects("outcome"), "value": 1}, {"value": "chance"}],
    ids=["effects", "value"],
)
def test_an_offset_that_cannot_be_centred_away_warns(eager, options):
    with pytest.warns(UpliftWarning, match="intervals are null.*beside its mean"):
        table = eager.profit(shifted(noise(), 1e8), points=2, **options)
    assert table["conf_low"][-1] is None


def test_an_assignment_keeps_its_errors_under_an_offset(eager):
    far, near = (eager.policy(shifted(noise(), by), assign="group") for by in (1e9, 0))
    assert_same(far, near, 1e-4, 1e-3)


def test_a_lift_of_minus_one_is_null(eager):
    for treated in range(50, 60):
        arms = [1] * treated + [0] * 60
        data = {"treatment": arms + [0, 1] * 100, "rule": [1] * len(arms) + [0] * 200}
        data["outcome"] = [0] * treated + [1] * 3 + [0] * 57 + [1] * 20 + [0] * 180
        assert eager.policy(data, "rule").filter(term="lift")["estimate"].item() is None
