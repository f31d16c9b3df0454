"""The tables, balance, profit and scorer of compat.sklift, against scikit-uplift itself."""

import inspect
import itertools
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import config_context
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklift import metrics
from sklift.models import ClassTransformation

import uplift_frames
from tests.trials import ROOT, simulate
from uplift_frames import UpliftError, UpliftWarning
from uplift_frames.compat import sklift

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
strategies = pytest.mark.parametrize("strategy", ["overall", "by_group"])


def arrays(n=1_003, **options):
    data = simulate(n, **options)
    return data["outcome"], data["score"], data["treatment"]


Y, SCORE, ARM = TRIAL = arrays()
FRAME = pd.DataFrame({"arm": ARM, "left": Y}).iloc[np.argsort(-SCORE)]


def both(name, *arguments, **options):
    return (getattr(module, name)(*arguments, **options) for module in (sklift, metrics))


def assert_same_arrays(found, expected):
    assert type(found) is type(expected)
    for ours, theirs in zip(found, expected, strict=True):
        assert (type(ours), ours.dtype, ours.shape) == (type(theirs), theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-12)


def test_every_function_is_offered_with_its_signature():
    assert sorted(sklift.__all__) == sorted(metrics.__all__)
    for name in metrics.__all__:
        ours, theirs = (
            [(p.name, p.default, p.kind) for p in inspect.signature(f).parameters.values()]
            for f in (getattr(sklift, name), getattr(metrics, name))
        )
        assert ours == theirs, name


@strategies
@pytest.mark.parametrize(
    ("n", "bins"), [(1_000, 10), (1_009, 10), (997, 8), (101, 1), (6_007, 120)]
)
def test_bins_agree(n, bins, strategy):
    trial, options = arrays(n), {"strategy": strategy, "bins": bins}
    for group in ("treatment", "control"):
        assert_same_arrays(*both("response_rate_by_percentile", *trial, group, **options))
    for std, text in itertools.product([False, True], repeat=2):
        tables = both("uplift_by_percentile", *trial, std=std, string_percentiles=text, **options)
        pd.testing.assert_frame_equal(*tables, rtol=0, atol=1e-12)
    found, expected = both("weighted_average_uplift", *trial, **options)
    assert found == pytest.approx(expected, abs=1e-12)
    found, expected = both("average_squared_deviation", *trial, *arrays(n + 14, seed=1), **options)
    assert found == pytest.approx(expected, abs=1e-12)


@strategies
def test_the_total_row_has_the_error_of_the_whole_trial(strategy):
    table = sklift.uplift_by_percentile(*TRIAL, strategy, std=True, total=True)
    whole = metrics.uplift_by_percentile(*TRIAL, strategy, bins=1, std=True)
    parts = metrics.uplift_by_percentile(*TRIAL, strategy, std=True)
    pd.testing.assert_frame_equal(table, pd.concat([parts, whole.rename({"0-100": "total"})]))
    numbered = sklift.uplift_by_percentile(*TRIAL, bins=2, total=True, string_percentiles=False)
    assert list(numbered.index) == [50, 100, "total"]


@strategies
def test_a_tie_gives_the_mean_over_its_row_orders(strategy):
    y, arm = np.array([1, 0, 1, 0, 0, 1, 1, 0, 1]), np.array([1, 0, 1, 0, 1, 0, 1, 0, 1])
    score = np.array([3, 3, 2, 2, 2, 2, 2, 1, 1])
    counts, balances = [], []
    for order in itertools.permutations(range(2, 7)):
        rows = [0, 1, *order, 7, 8]
        untied = (y[rows], -np.arange(9), arm[rows])
        rate, _, size = metrics.response_rate_by_percentile(*untied, "treatment", strategy, 2)
        counts.append([size, rate * size])
        balances.append(metrics.treatment_balance_curve(*untied[1:], 2)[1])
    rate, _, size = sklift.response_rate_by_percentile(y, score, arm, "treatment", strategy, 2)
    np.testing.assert_allclose([size, rate * size], np.mean(counts, axis=0))
    balance = sklift.treatment_balance_curve(score, arm, 2)[1]
    np.testing.assert_allclose(balance[2:6], np.mean(balances, axis=0)[2:6])


@strategies
def test_row_order_does_not_matter(strategy):
    tied = arrays(ties=True)
    rows = np.lexsort((tied[0], tied[2]))
    tables = (
        sklift.uplift_by_percentile(*trial, strategy, std=True)
        for trial in (tied, [column[rows] for column in tied])
    )
    pd.testing.assert_frame_equal(*tables, check_exact=True)


def test_even_bins_of_tied_scores_are_those_of_the_frame_method():
    table = sklift.uplift_by_percentile(*arrays(1_000, ties=True))
    expected = uplift_frames.bins(pd.DataFrame(simulate(1_000, ties=True)))
    np.testing.assert_allclose(
        table[["n_treatment", "n_control", "uplift"]],
        expected[["n_treated", "n_control", "estimate"]],
    )


@pytest.mark.parametrize("value", [0, 1])
def test_a_constant_outcome_has_no_effect(value):
    _, score, arm = arrays(ties=True)
    table = sklift.uplift_by_percentile(np.full(len(arm), value), score, arm, std=True)
    assert (table[["uplift", "std_uplift"]] == 0).all(axis=None)


@pytest.mark.parametrize("dtype", ["uint8", "bool", "float32", "Int64", "boolean"])
def test_types_and_indexes_play_no_part(dtype):
    y = pd.Series(Y, index=-np.arange(len(Y))).astype(dtype)
    found = sklift.uplift_by_percentile(y, SCORE[:, None], pd.Series(ARM).astype(dtype))
    pd.testing.assert_frame_equal(found, metrics.uplift_by_percentile(*TRIAL))


def test_a_bin_without_an_arm_is_nan_and_warns():
    trial = ([1, 0, 1, 0, 0, 1], [6, 5, 4, 3, 2, 1], [1, 0, 1, 1, 0, 1])
    with pytest.warns(UpliftWarning, match="No control rows in bin 2 of 3") as caught:
        table = sklift.uplift_by_percentile(*trial, bins=3)
    assert [warning.filename for warning in caught] == [__file__]
    np.testing.assert_array_equal(table["uplift"], [1, np.nan, 1])
    with pytest.warns(UpliftWarning, match="No control rows"):
        assert np.isnan(sklift.weighted_average_uplift(*trial, bins=3))
    with pytest.warns(UpliftWarning, match="No control rows"):
        assert np.isnan(sklift.average_squared_deviation(*trial, *TRIAL, bins=3))
    treated = sklift.response_rate_by_percentile(*trial, "treatment", bins=3)
    assert list(treated[0]) == [1, 0.5, 1]


@pytest.mark.parametrize("winsize", [1, 100, np.int64(77), 1_003])
def test_balance_agrees(winsize):
    assert_same_arrays(*both("treatment_balance_curve", SCORE, ARM, winsize))


@pytest.mark.parametrize("pos_outcome", [0, 1, 1.0])
@pytest.mark.parametrize("amounts", [(200, 10, 1), (35.5, 0, 0.25, 400)])
def test_profit_agrees(pos_outcome, amounts):
    found, expected = both("max_prof_uplift", FRAME, "arm", "left", pos_outcome, *amounts)
    for ours, theirs in zip(found, expected, strict=True):
        pd.testing.assert_series_equal(ours, theirs, rtol=0, atol=1e-10)


def profit(frame=FRAME, outcome="left", pos_outcome=0, benefit=9):
    return sklift.max_prof_uplift(frame, "arm", outcome, pos_outcome, benefit, 1, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sklift.response_rate_by_percentile(*TRIAL, "treated"), "group=.* is not one of"),
        (lambda: sklift.uplift_by_percentile(*TRIAL, "all"), "strategy=.all. is not one of"),
        (lambda: sklift.uplift_by_percentile(*TRIAL, std="no"), "std must be True or False"),
        (lambda: sklift.uplift_by_percentile(*TRIAL, bins=0), "from 1 to 1,002"),
        (lambda: sklift.uplift_by_percentile(*TRIAL, bins=2.5), "bins must be an integer"),
        (lambda: sklift.uplift_by_percentile(*TRIAL, bins=True), "bins must be an integer"),
        (lambda: sklift.weighted_average_uplift(*TRIAL, bins=1_003), "from 1 to 1,002"),
        (lambda: sklift.weighted_average_uplift(2 * Y, SCORE, ARM), "y_true must be binary"),
        (lambda: sklift.weighted_average_uplift(Y, SCORE, 0 * ARM), "no treated"),
        (lambda: sklift.average_squared_deviation(*TRIAL, Y[1:], SCORE, ARM), "validation.*length"),
        (lambda: sklift.treatment_balance_curve(SCORE, ARM, 1_004), "from 1 to 1,003"),
        (lambda: sklift.treatment_balance_curve(SCORE, ARM, 0.1), "winsize must be an integer"),
        (lambda: sklift.treatment_balance_curve(SCORE * np.nan, ARM, 9), "uplift has missing"),
        (lambda: profit(outcome="lef"), "Did you mean 'left'"),
        (lambda: profit(pos_outcome=2), "0 or 1"),
        (lambda: profit(benefit=np.nan), "benefit must be one finite number"),
        (lambda: profit(FRAME.assign(arm=ARM + 1)), "treatment must be binary"),
        (lambda: profit(FRAME.assign(left=2 * Y)), "'left' must be binary"),
        (lambda: profit(FRAME.assign(left=np.where(Y, 1, np.nan))), "'left' has missing"),
    ],
)
def test_errors(call, message):
    with pytest.raises(UpliftError, match=message):
        call()


class Untied(ClassTransformation):
    """Breaks ties by the first feature, as the two libraries differ on tied scores."""

    def predict(self, X):
        return super().predict(X) + 1e-6 * X["merit"].to_numpy()


LABELS = np.random.default_rng(0).permutation(len(Y)) + 5_000
X = pd.DataFrame({"merit": SCORE}, index=LABELS)
OUTCOME, TREATMENT = pd.Series(Y, index=LABELS), pd.Series(ARM, index=LABELS)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("uplift_auc_score", {}),
        ("qini_auc_score", {"negative_effect": False, "greater_is_better": False}),
        ("uplift_at_k", {"strategy": "by_group", "k": 0.5}),
        ("weighted_average_uplift", {"bins": 4}),
    ],
)
def test_a_grid_search_agrees(name, options):
    ours, theirs = both("make_uplift_scorer", name, TREATMENT.sort_index(), **options)
    model, grid = Untied(DecisionTreeClassifier(random_state=0)), {"estimator__max_depth": [1, 6]}
    found, expected = (
        GridSearchCV(model, grid, scoring=scorer, cv=3, error_score="raise")
        .fit(X, OUTCOME, treatment=TREATMENT)
        .cv_results_["mean_test_score"]
        for scorer in (pickle.loads(pickle.dumps(ours)), theirs)
    )
    assert found[0] != found[1]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


class Routed(RegressorMixin, BaseEstimator):
    """Asks for the treatment through metadata routing, and predicts its first feature."""

    def fit(self, features, y, treatment):
        self.treated_ = treatment.sum()
        return self

    def predict(self, features):
        return np.asarray(features)[:, 0]


def test_the_scorer_leaves_routed_metadata_to_the_model():
    with config_context(enable_metadata_routing=True):
        model = Routed().set_fit_request(treatment=True)
        options = {"params": {"treatment": TREATMENT}, "cv": 3, "error_score": "raise"}
        found, expected = (
            cross_val_score(model, X, OUTCOME, scoring=scorer, **options)
            for scorer in both("make_uplift_scorer", "qini_auc_score", TREATMENT)
        )
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        (("qini_auc", TREATMENT), {}, UpliftError, "Did you mean 'qini_auc_score'"),
        (("qini_auc_score", ARM), {}, TypeError, "pandas Series"),
        (("qini_auc_score", pd.concat([TREATMENT] * 2)), {}, UpliftError, "1,003 repeated labels"),
        (("qini_auc_score", TREATMENT), {"k": 0.3}, TypeError, "unexpected keyword argument 'k'"),
        (("uplift_at_k", TREATMENT), {}, TypeError, "strategy"),
    ],
)
def test_a_scorer_that_cannot_work_is_refused_at_once(arguments, options, error, message):
    with pytest.raises(error, match=message):
        sklift.make_uplift_scorer(*arguments, **options)


@pytest.mark.parametrize(
    ("y", "error", "message"),
    [(Y, TypeError, "y must be a pandas Series"), (pd.Series(Y), UpliftError, "lacks 502 labels")],
)
def test_a_fold_needs_the_labels_of_the_treatment(y, error, message):
    scorer = sklift.make_uplift_scorer("qini_auc_score", TREATMENT)
    with pytest.raises(error, match=message):
        cross_val_score(DecisionTreeRegressor(), X, y, scoring=scorer, cv=2, error_score="raise")


def test_only_the_scorer_needs_scikit_learn():
    script = (
        "import sys; sys.modules['sklearn'] = None\n"
        "from uplift_frames.compat import sklift\n"
        "print(sklift.weighted_average_uplift([1, 0], [2, 1], [1, 0], bins=1))\n"
        "sklift.make_uplift_scorer('qini_auc_score', None)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, cwd=ROOT
    )
    assert result.stdout.strip() == "1.0"
    assert "ImportError: make_uplift_scorer needs scikit-learn" in result.stderr
