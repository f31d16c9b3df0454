"""`df.uplift(...)` binds prices too, and a method ignores what cannot affect its answer."""

import inspect

import polars as pl
import pytest

from tests.trials import assert_same, simulate
from uplift_frames import Rule, UpliftError, UpliftWarning

FRAME = pl.DataFrame(simulate(1_500))
PRICES = {"value": 9, "cost": 1.0}
RULE = Rule("score", threshold=0.5)
TRIAL = FRAME.uplift(**PRICES, budget=400, population=3_000)


def test_each_method_takes_the_bound_prices_that_it_has_a_use_for():
    assert_same(TRIAL.qini(), FRAME.uplift.qini())
    assert_same(TRIAL.profit(), FRAME.uplift.profit(**PRICES, population=3_000))
    assert_same(TRIAL.cutoff(), FRAME.uplift.cutoff(**PRICES, budget=400, population=3_000))
    assert_same(TRIAL.policy(RULE), FRAME.uplift.policy(RULE, **PRICES, population=3_000))
    assert_same(TRIAL.monitor(RULE, time="week"), FRAME.uplift.monitor(RULE, time="week", **PRICES))
    assert TRIAL.choose() == FRAME.uplift.choose(**PRICES, budget=400, population=3_000)
    direct = FRAME.uplift.report(rule=RULE, **PRICES, population=3_000)
    assert str(TRIAL.report(rule=RULE)) == str(direct)


def test_a_calls_own_arguments_override_the_bound_ones():
    assert_same(TRIAL.profit(cost=2, population=None), FRAME.uplift.profit(value=9, cost=2))
    assert_same(TRIAL.policy(RULE, value=None), FRAME.uplift.policy(RULE, population=3_000))


@pytest.mark.parametrize(
    ("method", "options", "unused"),
    [
        ("profile", {"columns": "cost"}, {"adjust": "covariate"}),
        ("profile", {"columns": "cost"}, {"level": 0.9}),
        ("profile", {"columns": "cost"}, {"outcome": "outcome"}),
        ("effect", {}, {"fold": "week"}),
        ("across", {"columns": "channel"}, {"within": "week"}),
        ("plan", {"metric": "effect", "n": 500}, {"fold": "week"}),
        ("policy", {"rule": RULE}, {"fold": "week"}),
        ("policy", {"rule": RULE}, {"cost": 1.0}),
        ("cutoff", PRICES, {"biased": "keep"}),
    ],
)
def test_an_unused_argument_is_ignored_if_bound_and_refused_if_passed(method, options, unused):
    plain = getattr(FRAME.uplift, method)
    assert_same(getattr(FRAME.uplift(**unused), method)(**options), plain(**options))
    with pytest.raises(UpliftError, match=next(iter(unused))):
        plain(**options, **unused)


def test_a_bound_argument_that_would_matter_is_never_dropped():
    with pytest.raises(UpliftError, match="plan does not take weight="):
        FRAME.uplift(weight="cost").plan(n=500)
    with pytest.raises(UpliftError, match="would leave out the bound incurred="):
        FRAME.uplift(value=9, incurred="cost").allocate(score={1: "score"}, cost={1: 1})


def test_a_plot_takes_the_bound_prices_of_its_kind():
    import matplotlib.pyplot as plt

    drawn = [
        t.plot("profit", **more)
        for t, more in ((FRAME.uplift(**PRICES), {}), (FRAME.uplift, PRICES))
    ]
    assert (drawn[0].lines[0].get_xydata() == drawn[1].lines[0].get_xydata())[-1].all()
    assert TRIAL.plot("qini").lines
    plt.close("all")


def test_the_references_table_covers_every_method_and_argument():
    from tests import arguments, reference

    covered = {method for method, _ in arguments.METHODS.values()}
    assert covered == {method.__name__ for method in reference.METHODS} - {"plot"}
    name_the_data = {"score", "treatment", "outcome", "control", "treated"}
    assert {*arguments.ARGUMENTS, *name_the_data} == set(inspect.signature(FRAME.uplift).parameters)


@pytest.mark.parametrize("score", ["absent", ["absent", "score"], {"old": "absent"}])
def test_a_method_that_ranks_nobody_does_without_a_bound_score_that_the_frame_lacks(score):
    bound = FRAME.uplift(score=score)
    assert_same(bound.policy("channel"), FRAME.uplift.policy("channel"))
    assert_same(bound.monitor(time="week"), FRAME.uplift.monitor(time="week"))
    assert_same(bound.across("group"), FRAME.uplift.across("group"))
    assert_same(bound.effect(), FRAME.uplift.effect())
    for call in (
        bound.qini,
        lambda: bound.policy(threshold=0.5),
        lambda: FRAME.uplift.policy("channel", score=score),
    ):
        with pytest.raises(UpliftError, match="no column 'absent'"):
            call()


def test_the_bound_scores_that_the_frame_holds_are_still_checked():
    uneven = FRAME.filter(
        (pl.col("treatment") == 1) | (pl.col("score") < 0.5) | (pl.col("week") == 0)
    )
    with pytest.warns(UpliftWarning, match="treatment rate varies"):
        assert uneven.uplift(score=["absent", "score"]).effect()["estimate"].item() is None
