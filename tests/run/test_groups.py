"""`within` and `fold`, against a score replaced by its rank in its group."""

import numpy as np
import polars as pl
import pytest

from tests import oracle
from tests.calls import EVERY_DESIGN, OF_SCORES, calls, designs
from tests.trials import assert_same, simulate
from uplift_frames import UpliftError, UpliftWarning


def markets(*design, n=900):
    """Each market's scores are on a scale of their own."""
    data = simulate(n, *design, clusters=12)
    data["market"] = np.arange(n) % 4
    return data | {name: data[name] * 3.0 ** data["market"] for name in ("score", "other")}


def mid_ranks(data, *keys):
    weight, groups = oracle.weights(data), np.column_stack([data[key] for key in keys])
    same = (groups[:, None] == groups[None]).all(axis=2) * weight

    def shares(score):
        below = (score[None] < score[:, None]) + (score[None] == score[:, None]) / 2
        return ((same * below).sum(axis=1) / same.sum(axis=1)).round(12)

    return data | {name: shares(data[name]) for name in ("score", "other")}


def comparable(table):
    return table.drop(OF_SCORES, strict=False)


@calls("within")
@designs([(), EVERY_DESIGN])
@pytest.mark.in_turn("design")
def test_within_equals_ranks_in_groups(eager, quiet, call, design):
    data = markets(*(name for name in design if name not in call.refuses))
    found = call.designed(eager, data, by="group", within="market")
    expected = call.designed(eager, mid_ranks(data, "group", "market"), by="group")
    assert_same(comparable(found), comparable(expected))
    # A rule for everybody or nobody has an infinite threshold, which reads no score.
    assert not any(
        found[name].cast(float).is_finite().any() for name in OF_SCORES[:3] if name in found
    )


@calls("fold")
def test_fold_doubles_the_variance_of_within(eager, call):
    data = markets(n=3_000) | {"outcome": simulate(3_000, binary=False)["outcome"]}
    folded, within = (call(eager, data, **{name: "market"}) for name in ("fold", "within"))
    np.testing.assert_allclose(folded["estimate"], within["estimate"])
    is_everyone = (within["share"] == 1).to_numpy() if call.method == "at_k" else False
    expected = within["std_error"].to_numpy() * np.where(is_everyone, 1, 2**0.5)
    np.testing.assert_allclose(folded["std_error"], expected)


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("n", [80, 900])
def test_fold_does_not_widen_the_effect_on_everyone(eager, n, relative):
    data, bounds = markets(n=n), ["std_error", "estimate", "conf_low", "conf_high"]
    found = eager.at_k(data, [0.5, 1], fold="market", relative=relative)[bounds]
    assert_same(found[1], eager.effect(data, relative=relative)[bounds])
    assert_same(found[0], eager.at_k(data, 0.5, fold="market", relative=relative)[bounds])


def test_fold_keeps_walds_limit_where_the_score_limit_is_nearer(eager):
    row = eager.at_k(markets(), 0.05, fold="market").row(0, named=True)
    assert row["conf_high"] - row["estimate"] == pytest.approx(1.959964 * row["std_error"])


@pytest.mark.either_client
@pytest.mark.parametrize("method", ["compare", "bins"])
@pytest.mark.in_turn("method")
def test_every_adapter_combines_within_and_fold(any_adapter, eager, method):
    data = markets() | {"fold": np.where(np.arange(900) % 3, "a", None).tolist()}
    options = {"score": ["score", "other"][: 1 + (method == "compare")], "within": "market"}
    found = any_adapter.run(method, data, fold="fold", **options)
    assert_same(found, eager.run(method, data, fold="fold", resolution=4_096, **options))
    ranked = mid_ranks(data | {"fold": np.arange(900) % 3 > 0}, "market", "fold")
    expected = eager.run(method, ranked, score=options["score"])
    np.testing.assert_allclose(found["estimate"], expected["estimate"])


def test_a_coarse_resolution_stays_near_the_exact_answer(eager):
    data = markets(n=20_000)
    exact, pooled = (eager.summary(data, within="market", resolution=r) for r in (None, 256))
    assert pooled["qini"].item() == pytest.approx(exact["qini"].item(), abs=1e-4)
    assert pooled["at_k"].item() == pytest.approx(exact["at_k"].item(), abs=2e-3)


def test_the_expressions_rank_inside_groups(eager):
    frame = pl.DataFrame(markets())
    found = frame.group_by("group").agg(pl.col("score").uplift.qini(fold="market")).sort("group")
    np.testing.assert_allclose(
        found["score"], eager.qini(frame, by="group", fold="market")["estimate"]
    )


def test_predicted_and_calibration_use_the_scores_themselves(eager):
    data = markets()
    ranks = mid_ranks(data, "market")
    predicted = eager.bins(data, [0, 0.25], within="market")["predicted"].item()
    assert predicted == pytest.approx(oracle.mean(data["score"], oracle.top(ranks, 0.25)))
    means = np.array([data["score"][data["market"] == m].mean() for m in range(4)])
    slope, bias = eager.calibration(data, within="market")["estimate"]
    centred = data | {"score": data["score"] - means[data["market"]]}
    assert slope == pytest.approx(eager.calibration(centred)["estimate"][0])
    assert bias == pytest.approx(eager.calibration(data)["estimate"][1])


def test_scores_from_the_other_folds_of_pure_noise_are_not_worse_than_random(eager, quiet):
    rng, (runs, rows) = np.random.default_rng(0), (100, 2_000)
    frame = pl.DataFrame(
        {
            "run": np.arange(runs).repeat(rows),
            "fold": np.arange(runs * rows) % 5,
            "treatment": rng.integers(2, size=runs * rows),
            "outcome": rng.standard_normal(runs * rows),
        }
    )

    def elsewhere(values):
        return values.sum().over("run") - values.sum().over("run", "fold")

    arms = [pl.col("treatment"), 1 - pl.col("treatment")]
    treated, control = (elsewhere(arm * pl.col("outcome")) / elsewhere(arm) for arm in arms)
    frame = frame.with_columns(score=treated - control)

    def worse(**options):
        return eager.summary(frame, by="run", **options)["verdict"].str.contains("worse").sum()

    assert worse() > 20
    assert worse(fold="fold") <= 5


def test_within_warns_of_a_large_tie(eager):
    data = markets()
    data["score"] = np.where(data["market"] == 2, data["score"].clip(min=4.5), data["score"])
    with pytest.warns(UpliftWarning, match=r"unequal shares.* market=2"):
        eager.qini(data, within="market")


def test_too_many_groups_to_stream_are_refused(eager):
    data = simulate(10_001) | {"shop": np.arange(10_001)}
    with pytest.raises(UpliftError, match="10,000 groups"):
        eager.qini(data, within="shop", resolution=100)


def test_allocate_refuses_groups(eager):
    with pytest.raises(UpliftError, match="does not take within="):
        eager.allocate(markets(), score={1: "score"}, cost={1: 1}, within="market")


@pytest.mark.parametrize("by", [None, "group"])
def test_groups_with_unequal_holdouts_warn_unless_propensities_explain_them(eager, by):
    data = markets(n=3_000)
    data["chance"] = np.where(data["market"] == 1, 0.9, 0.5)
    data["treatment"] = np.random.default_rng(1).random(3_000) < data["chance"]
    with pytest.warns(UpliftWarning, match=r"differs between groups.*market=1"):
        verdicts = eager.summary(data, within="market", by=by)["verdict"]
    assert verdicts.str.starts_with("no verdict").all()
    assert eager.at_k(data, 0.2, within="market", by=by, propensity="chance")["n"].min() > 0
