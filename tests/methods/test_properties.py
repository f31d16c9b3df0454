"""Every metric matches the brute-force oracle, and ignores what it should ignore."""

import numpy as np
import polars as pl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests import oracle
from tests.calls import BOTH, EVERY_DESIGN, OF_SCORES, calls, designs
from tests.trials import assert_same, design_of, simulate
from uplift_frames import UpliftError

pytestmark = pytest.mark.usefixtures("quiet")
FEW_EXAMPLES = settings(max_examples=settings().max_examples // 6)
"""For a test that runs every call of the catalogue."""

KINDS = {
    "uplift": ("auuc", {}),
    "qini": ("qini", {}),
    "qini_global": ("qini", {"ratio": "global"}),
}


@st.composite
def trials(draw):
    size = draw(st.integers(2, 25))

    def column(*values):
        return np.array(draw(st.lists(st.sampled_from(values), min_size=size, max_size=size)))

    data = {
        "score": column(
            -np.inf, -1e300, -2.5, -0.0, 0.0, 5e-324, 1.0, 1 + 2**-52, 3.0, 7.0, np.inf
        ),
        "treatment": column(0, 1),
        "outcome": column(0, 1) if draw(st.booleans()) else column(0.0, 1.0, -3.5, 120.0),
    }
    assume(0 < data["treatment"].sum() < size)
    if draw(st.booleans()):
        data["weight"] = column(0.25, 1.0, 1.5, 7.0)
    if draw(st.booleans()):
        data["propensity"] = column(0.1, 0.5, 0.8)
    return data


def as_drawn(data):
    """A drawn score may follow the treatment, and the formulas must hold there too."""
    return design_of(data) | {"biased": "keep"}


def assert_estimates(table, expected):
    np.testing.assert_allclose(table["estimate"].to_numpy(), expected, rtol=1e-9, atol=1e-8)


@pytest.mark.parametrize("kind", KINDS)
@given(data=trials(), normalize=st.sampled_from(["none", "per_person", "final", "perfect"]))
def test_areas_match_brute_force(eager, kind, data, normalize):
    assume(normalize != "perfect" or set(data["outcome"]) <= {0, 1})
    method, options = KINDS[kind]
    table = eager.run(method, data, normalize=normalize, **options, **as_drawn(data))
    assert_estimates(table, oracle.area(data, kind, normalize))


@given(data=trials())
def test_autoc_matches_brute_force(adapter, data):
    assert_estimates(adapter.autoc(data, **as_drawn(data)), oracle.autoc(data))


@pytest.mark.parametrize("kind", KINDS)
@given(
    data=trials(),
    normalize=st.sampled_from(["none", "per_person", "final"]),
    points=st.integers(1, 9),
)
def test_curves_match_brute_force(eager, kind, data, normalize, points):
    options = {"kind": kind.split("_")[0], "normalize": normalize} | KINDS[kind][1] | as_drawn(data)
    divisor = oracle.divisor(data, kind, normalize)
    divisor = divisor if divisor > 1e-11 else np.nan
    shares, heights = oracle.curve(data, kind)
    table = eager.curve(data, **options)
    assert_estimates(table, heights / divisor)
    np.testing.assert_allclose(table["share"], shares)
    np.testing.assert_allclose(
        table["random"].to_numpy(), shares * heights[-1] / divisor, atol=1e-8
    )
    grid = [oracle.gain(data, kind, oracle.top(data, i / points)) for i in range(points + 1)]
    assert_estimates(eager.curve(data, points=points, **options), np.array(grid) / divisor)


@given(data=trials(), share=st.sampled_from([0.29, 1 / 3, 0.5, 0.7, 1.0]), by_group=st.booleans())
def test_at_k_matches_brute_force(eager, data, share, by_group):
    expected = (oracle.at_k_by_group if by_group else oracle.at_k)(data, share)
    options = {"strategy": "by_group" if by_group else "overall"} | as_drawn(data)
    if np.isnan(expected):
        with pytest.raises(UpliftError, match="needs both arms"):
            eager.at_k(data, share, **options)
    else:
        table = eager.at_k(data, share, **options)
        assert_estimates(table, expected)
        assert table["advantage"].item() == pytest.approx(expected - oracle.effect(data), abs=1e-9)


@given(data=trials(), count=st.integers(1, 8))
def test_bins_and_rates_match_brute_force(eager, data, count):
    data = data | {"score": data["score"].clip(-9, 9)}
    table = eager.bins(data, count, **as_drawn(data))
    assert_estimates(table, oracle.bin_effects(data, count))
    members = np.diff([oracle.top(data, i / count) for i in range(count + 1)], axis=0)
    for row, member in zip(table.iter_rows(named=True), members, strict=True):
        inside = data["score"][member > 0]
        predicted = oracle.mean(data["score"], member * oracle.weights(data), None)
        expected = (inside.min(), inside.max(), predicted) if len(inside) else (None,) * 3
        assert (row["score_min"], row["score_max"], row["predicted"]) == pytest.approx(
            expected, abs=1e-9
        )
    rates = [oracle.at_k(data, i / count) for i in range(count + 1)]
    assert_estimates(eager.curve(data, "rate", points=count, **as_drawn(data)), rates)


@given(data=trials(), points=st.integers(1, 9))
def test_a_threshold_selects_the_rows_counted(eager, data, points):
    data.pop("weight", None)
    for size, threshold in eager.curve(data, points=points).select("n", "threshold").iter_rows():
        selectable = size in [(data["score"] >= score).sum() for score in data["score"]]
        assert threshold is None if not selectable else (data["score"] >= threshold).sum() == size


@pytest.mark.parametrize("design", [(), ("weight", "propensity")])
def test_calibration_profit_and_adjustment_match_brute_force(adapter, design):
    data = simulate(200, *design, ties=True, binary=False)
    assert_estimates(adapter.calibration(data, **design_of(data)), oracle.calibration(data))
    profits = adapter.profit(data, value=3, cost="cost", points=4, **design_of(data))
    assert_estimates(profits, [oracle.profit(data, i / 4, 3) for i in range(5)])
    adjusted = data | {"outcome": oracle.adjusted(data, ["covariate", "cost"])}
    top = adapter.at_k(data, 0.3, adjust=["covariate", "cost"], **design_of(data))
    assert_estimates(top, oracle.at_k(adjusted, 0.3))
    raw_mean = oracle.mean(data["outcome"], oracle.arm_weights(data)[0] * oracle.top(data, 0.3))
    assert top["mean_treated"].item() == pytest.approx(raw_mean)


@st.composite
def studies(draw):
    design = draw(st.sets(st.sampled_from(["weight", "propensity", "cluster"])))
    flags = {name: draw(st.booleans()) for name in ("ties", "binary")}
    data = simulate(360, *sorted(design), seed=draw(st.integers(0, 999)), clusters=18, **flags)
    return data, design_of(data) | ({"adjust": "covariate"} if draw(st.booleans()) else {})


def measured(adapter, call, data, study):
    return call(adapter, data, **study).drop("detail", strict=False)


def assert_close(left, right):
    assert_same(left, right, rel_tol=1e-6, abs_tol=1e-6)


@calls("adapters")
@designs([(), EVERY_DESIGN])
@pytest.mark.parametrize("adapter", ["pandas", "lazy"], indirect=True)
@pytest.mark.in_turn("adapter")
def test_every_adapter_gives_the_same_table(adapter, eager, call, design):
    """So what the other tests find on one adapter holds on all."""
    data = simulate(360, *design, ties=not design, binary=not design, clusters=18)
    study = design_of(data) | ({"by": "group", "adjust": "covariate"} if design else {})
    assert_same(measured(adapter, call, data, study), measured(eager, call, data, study))


@calls("row order")
@FEW_EXAMPLES
@given(case=studies())
def test_row_order_and_dtype_play_no_part(eager, call, case):
    data, study = case
    changed = oracle.take(data, np.random.default_rng(1).permutation(360))
    changed["treatment"] = changed["treatment"].astype(bool)
    if changed["outcome"].dtype.kind == "i":
        changed["outcome"] = changed["outcome"].astype(np.float32)
    assert_close(measured(eager, call, changed, study), measured(eager, call, data, study))


@calls("ranks")
@FEW_EXAMPLES
@given(case=studies())
def test_a_monotone_change_of_score_plays_no_part(eager, call, case):
    data, study = case
    changed = data | {name: np.exp(9 * data[name]) - 50 for name in BOTH["score"]}
    tables = (
        measured(eager, call, each, study).drop(OF_SCORES, strict=False) for each in (changed, data)
    )
    assert_close(*tables)


@calls("by")
@FEW_EXAMPLES
@given(case=studies())
def test_by_equals_a_loop_over_segments(eager, call, case):
    data, study = case
    parts = [measured(eager, call, oracle.take(data, data["group"] == g), study) for g in range(3)]
    looped = pl.concat(
        part.select(pl.lit(g, pl.Int64).alias("group"), pl.all()) for g, part in enumerate(parts)
    )
    assert_close(measured(eager, call, data, study | {"by": "group"}), looped)


@calls("chunks")
@designs([(), EVERY_DESIGN])
@pytest.mark.in_turn("design")
def test_chunk_size_plays_no_part(eager, monkeypatch, call, design):
    data = simulate(360, *design, clusters=18)
    study = design_of(data) | {"by": "group"}
    expected = measured(eager, call, data, study)
    monkeypatch.setattr("uplift_frames._core.tally.CHUNK", 50)
    monkeypatch.setattr("uplift_frames._methods.curve.CHUNK", 7)
    monkeypatch.setattr("uplift_frames._inference.clusters._VALUES_AT_A_TIME", 40)
    assert_close(measured(eager, call, data, study), expected)


@calls("no level")
@pytest.mark.parametrize("adapter", ["lazy"], indirect=True)  # it also checks the declared columns
def test_no_level_drops_uncertainty_and_changes_no_estimate(adapter, call):
    data = simulate(360)
    if "band" in call.options:
        with pytest.raises(UpliftError, match="needs a level"):
            measured(adapter, call, data, {"level": None})
        return
    bare, full = (measured(adapter, call, data, {"level": level}) for level in (None, 0.95))
    assert not {"std_error", "conf_low", "p_value", "pays", "verdict", "share_low"} & set(
        bare.columns
    )
    if call.method == "check":
        full = full.filter(full["check"] != "detectable_effect")
    assert_close(bare, full.select(bare.columns))


@given(data=trials(), copies=st.lists(st.integers(0, 3), min_size=25, max_size=25))
def test_whole_weights_act_as_copies(eager, data, copies):
    data.pop("weight", None)
    copies = np.array(copies[: len(data["score"])])
    repeated = oracle.take(data, np.arange(len(copies)).repeat(copies))
    assume(0 < repeated["treatment"].sum() < copies.sum())
    asked = [("qini", {}), ("auuc", {}), ("autoc", {}), ("curve", {"points": int(copies.sum())})]
    for method, options in asked:
        options = options | as_drawn(data) | {"level": None}
        weighted = eager.run(method, data | {"weight": copies}, weight="weight", **options)
        tables = (
            t.drop("threshold", strict=False)
            for t in (weighted, eager.run(method, repeated, **options))
        )
        assert_close(*tables)
