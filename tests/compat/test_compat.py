"""The array functions, against scikit-uplift itself and against values that tuiml 0.2 returns."""

import inspect

import numpy as np
import pandas as pd
import pytest

from tests import oracle
from tests.trials import simulate
from uplift_frames import UpliftWarning
from uplift_frames.compat import sklift, tuiml

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")

DATA = simulate(1_000)
Y, SCORE, ARM = DATA["outcome"], DATA["score"], DATA["treatment"]


@pytest.mark.parametrize(
    "outcome", [Y, Y | (DATA["cost"] < 1.2)]
)  # both orders of the perfect uplift score
@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(
            (name, {})
            for name in sklift.__all__
            if name.endswith(("uplift_curve", "qini_curve", "auc_score"))
        ),
        ("perfect_qini_curve", {"negative_effect": False}),
        ("qini_auc_score", {"negative_effect": False}),
        *(
            ("uplift_at_k", {"strategy": s} | k)
            for s in ("overall", "by_group")
            for k in ({}, {"k": 0.123}, {"k": 77})
        ),
    ],
)
def test_agrees_with_scikit_uplift(name, options, outcome):
    from sklift import metrics

    ours, theirs = getattr(sklift, name), getattr(metrics, name)
    arrays = (outcome, ARM) if "perfect" in name else (outcome, SCORE, ARM)
    found, expected = ours(*arrays, **options), theirs(*arrays, **options)
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
    if isinstance(expected, tuple):
        assert [part.dtype for part in found] == [part.dtype for part in expected]
    parameters = [
        [(p.name, p.default) for p in inspect.signature(f).parameters.values()]
        for f in (ours, theirs)
    ]
    assert parameters[0] == parameters[1]


@pytest.mark.usefixtures("quiet")
def test_values_that_tuiml_returns():
    score, arm = np.arange(10, 0, -1), [1, 0, 1, 0, 1, 0, 1, 1, 0, 1]
    y = np.array([1, 0, 1, 0, 0, 1, 0, 1, 0, 0])
    shares, heights = tuiml.qini_curve(score, arm, y)
    np.testing.assert_allclose(shares, np.linspace(0, 1, 11))
    np.testing.assert_allclose(heights, [0, 1, 1, 2, 2, 2, 0.5, 0.5, 1.5, 1.5, 1.5])
    falling = tuiml.qini_curve(score, arm, 1 - y, normalize=True)[1]
    np.testing.assert_allclose(3 * falling, [0, 0, 3, 3, 6, 4, 4, 2, 2, 5, 3], atol=1e-12)
    assert (tuiml.auuc(score, arm, y), tuiml.auuc(score, arm, 1 - y)) == pytest.approx(
        (0.525, -0.775)
    )
    assert (
        tuiml.uplift_at_k(score, arm, y),
        tuiml.uplift_at_k(score, arm, y, k=4),
    ) == pytest.approx((0.25, 1))


def test_a_curve_that_ends_at_zero_is_not_normalised_silently():
    with pytest.warns(UpliftWarning, match="ends at 0"):
        assert not tuiml.qini_curve(SCORE, ARM, 0 * Y, normalize=True)[1].any()


def test_right_where_the_originals_are_silently_wrong():
    tied = simulate(100, ties=True)
    arrays = (tied["outcome"], tied["score"], tied["treatment"])
    assert sklift.uplift_at_k(*arrays, "overall", 0.29) == pytest.approx(oracle.at_k(tied, 0.29))
    expected = [oracle.gain(tied, "qini_global", oracle.top(tied, i / 100)) for i in range(101)]
    np.testing.assert_allclose(
        tuiml.qini_curve(tied["score"], tied["treatment"], tied["outcome"])[1], expected, atol=1e-9
    )
    awkward = (
        pd.Series(Y, index=-np.arange(1_000), dtype="uint8"),
        SCORE[:, None],
        list(ARM.astype(bool)),
    )
    assert sklift.qini_auc_score(*awkward) == pytest.approx(oracle.area(DATA, "qini", "perfect"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tuiml.auuc(SCORE, ARM + 1, Y), "treatment must be binary"),
        (lambda: tuiml.qini_curve(SCORE, 0 * ARM, Y), "no treated"),
        (lambda: tuiml.uplift_at_k(SCORE, ARM, Y, k=1), "needs both arms"),
        (lambda: tuiml.uplift_at_k(SCORE, ARM, Y, k=0.3), "whole number"),
        (lambda: tuiml.auuc(np.where(ARM, SCORE, np.nan), ARM, Y), "uplift has missing values"),
        (lambda: sklift.qini_curve(Y[1:], SCORE, ARM), "same length"),
        (lambda: sklift.uplift_curve(2 * Y, SCORE, ARM), "y_true must be binary"),
        (lambda: sklift.qini_auc_score(1 - Y, SCORE, ARM, negative_effect=False), "is negative"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
