"""`uplift_frames.metrics` gives the frame methods' estimates, refusals and warnings."""

import warnings

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ranksums

from tests import oracle
from tests.trials import simulate
from uplift_frames import UpliftError, UpliftWarning, metrics
from uplift_frames._run import execute

DATA = simulate(1_000)
Y, SCORE, ARM = DATA["outcome"], DATA["score"], DATA["treatment"]
NORMALIZE = st.sampled_from(["per_person", "none", "final", "perfect"])
AT_K = {"strategy": st.sampled_from(["overall", "by_group"]), "relative": st.booleans()}
CALLS = st.one_of(
    st.tuples(st.just(name), st.fixed_dictionaries(options))
    for name, options in [
        ("qini", {"ratio": st.sampled_from(["prefix", "global"]), "normalize": NORMALIZE}),
        ("auuc", {"normalize": NORMALIZE}),
        ("at_k", {"k": st.floats(0.1, 1), **AT_K}),
        ("at_k", {"n": st.integers(5, 40), **AT_K}),
    ]
)
OUTCOMES = {
    "binary": lambda rng, n: rng.integers(2, size=n),
    "boolean": lambda rng, n: rng.random(n) < 0.3,
    "zero-inflated": lambda rng, n: (rng.random(n) < 0.3) * rng.exponential(size=n),
    "far from 0": lambda rng, n: rng.normal(1e4, 1, n).astype(np.float32),
    "counts": lambda rng, n: rng.poisson(2, n).astype(np.uint8),
}
SCORES = {
    "distinct": lambda rng, n: rng.normal(size=n).astype(np.float32),
    "tied": lambda rng, n: rng.integers(-2, 3, n).astype(np.int8),
    "infinite": lambda rng, n: rng.choice([-np.inf, -0.0, 0.0, 1.0, np.inf], n),
    "large": lambda rng, n: np.uint64(2**63 - 4) + rng.integers(8, size=n).astype(np.uint64),
    "boolean": lambda rng, n: rng.random(n) < 0.5,
}
WEIGHTS = {
    "none": lambda rng, n: None,
    "real": lambda rng, n: rng.exponential(size=n),
    "some 0": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.8),
    "whole": lambda rng, n: rng.integers(1, 20, n),
}


def outcome_of(call):
    """The number or else the refusal, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return call(), [str(each.message) for each in caught]
        except UpliftError as error:
            return None, [str(error)]


@given(
    CALLS,
    st.tuples(*(st.sampled_from(list(each)) for each in (OUTCOMES, SCORES, WEIGHTS))),
    st.integers(20, 300),
    st.integers(0, 2**32),
)
def test_metrics_equal_the_frame_methods_with_ties_and_weights(call, kinds, rows, seed):
    (name, options), rng = call, np.random.default_rng(seed)
    makers = (OUTCOMES, SCORES, WEIGHTS)
    y, score, weight = (each[kind](rng, rows) for each, kind in zip(makers, kinds, strict=True))
    arm = rng.integers(2, size=rows)
    frame = pl.DataFrame({"y_true": y, "score": score, "treatment": arm, "sample_weight": weight})
    study = {"outcome": "y_true", "weight": None if weight is None else "sample_weight"}
    method = getattr(frame.uplift(**study, level=None, biased="keep"), name)
    expected, said = outcome_of(lambda: method(**options)["estimate"].to_numpy()[0])
    found, told = outcome_of(
        lambda: getattr(metrics, name)(
            y, score, arm, sample_weight=weight, biased="keep", **options
        )
    )
    assert found == (expected and pytest.approx(expected, rel=1e-9, abs=1e-12, nan_ok=True))
    said, told = (
        [each.partition(" Such arguments")[0] for each in messages if "rate varies" not in each]
        for messages in (said, told)
    )
    assert told == said  # but for the check whose level differs


def test_the_defaults_match_the_oracle_and_skip_the_validation_of_a_frame(monkeypatch):
    monkeypatch.delattr(execute, "build_trials")
    found = [each(Y, SCORE, ARM) for each in (metrics.qini, metrics.auuc, metrics.at_k)]
    expected = [oracle.area(DATA, kind, "per_person") for kind in ("qini", "uplift")]
    assert found == pytest.approx([*expected, oracle.at_k(DATA, 0.2)])
    assert {type(each) for each in found} == {float}


@pytest.mark.parametrize(
    "arrays",
    [
        (list(Y), tuple(SCORE), list(ARM == 1)),
        (pd.Series(Y, index=-np.arange(1_000)), pd.DataFrame({"a": SCORE}), pd.Series(ARM)),
        (pd.Series(Y, -np.arange(1_000), "Int8"), pd.Series(SCORE, dtype="Float64"), ARM),
        (pl.Series(Y), pl.Series(SCORE), pl.Series(ARM == 1)),
        (Y.astype(">f4"), SCORE.repeat(2)[::2], ARM.astype(">i2")[:, None]),
        (np.where(Y, "Yes", "no "), SCORE, pl.Series(np.where(ARM, "email", "Control"))),
        (Y, SCORE, pd.Series(ARM, dtype="category")),
    ],
)
def test_any_kind_of_array_is_read_by_position(arrays):
    assert metrics.qini(*arrays) == metrics.qini(Y, SCORE, ARM)


def spoiled(values, value):
    return np.append(values[:-1].astype(float), value)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"score": SCORE[1:]}, "same length, but y_true has 1,000, score has 999"),
        ({"sample_weight": SCORE[1:]}, "sample_weight has 999"),
        ({"score": np.c_[SCORE, SCORE]}, r"score must hold one value per row.*\(1000, 2\)"),
        ({"score": spoiled(SCORE, np.nan)}, "1 missing value in column 'score'.*need a frame"),
        ({"score": np.ma.masked_equal(SCORE, SCORE[0])}, "1 missing value in column 'score'"),
        ({"y_true": spoiled(Y, np.nan)}, "1 missing value in column 'y_true'"),
        ({"y_true": [*Y[1:], None]}, "1 missing value in column 'y_true'"),
        ({"treatment": pl.Series([*(ARM[1:] == 1).tolist(), None])}, "1 missing value"),
        ({"y_true": spoiled(Y, np.inf)}, "'y_true' .* has 1 infinite value"),
        ({"score": SCORE.astype(str)}, "holds text, not numbers"),
        ({"treatment": 0 * ARM}, "no treated, 1,000 control .* needs both arms"),
        ({"treatment": spoiled(ARM, 2)}, "column 'treatment' has labels"),
        ({"sample_weight": spoiled(SCORE**2, -0.5)}, "'sample_weight' .* 1 negative value"),
        ({"sample_weight": ARM / 2}, "no control"),
        ({"y_true": [], "score": [], "treatment": []}, "no rows"),
        ({"k": [0.1, 0.2]}, "one k or one n"),
        ({"k": 0.2, "n": 10}, "either k"),
        ({"k": 20}, "For 20% pass k=0.2"),
        ({"strategy": ["overall"]}, "is not one of"),
    ],
)
def test_bad_arrays_and_options_are_refused(changes, message):
    with pytest.raises(UpliftError, match=message):
        metrics.at_k(**{"y_true": Y, "score": SCORE, "treatment": ARM} | changes)


def test_a_biased_estimate_is_nan_unless_it_is_kept():
    leaky = SCORE ** np.where(ARM, 0.5, 1)
    with pytest.warns(UpliftWarning, match="treatment rate varies") as caught:
        assert np.isnan(metrics.qini(Y, leaky, ARM))
    assert caught[0].filename == __file__
    with pytest.warns(UpliftWarning, match="This biases"):
        kept = metrics.qini(Y, leaky, ARM, biased="keep")
    assert kept == pytest.approx(oracle.area(DATA | {"score": leaky}, "qini", "per_person"))


def test_a_false_alarm_is_a_thousand_times_rarer_than_on_a_frame():
    rng = np.random.default_rng(0)
    arm, y, noise = rng.random(10_000) < 0.5, rng.random(10_000) < 0.2, rng.normal(size=10_000)
    scores = (noise + shift * arm for shift in np.arange(0, 0.3, 0.005))
    score = next(each for each in scores if ranksums(each[arm], each[~arm]).pvalue < 5e-6)
    frame = pl.DataFrame({"score": score, "treatment": arm, "outcome": y})
    with pytest.warns(UpliftWarning, match="treatment rate varies"):
        assert frame.uplift.qini()["estimate"].item() is None
    assert np.isfinite(metrics.qini(y, score, arm))
