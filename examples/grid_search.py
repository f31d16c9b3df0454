"""Tune an uplift model by Qini in scikit-learn, with the treatment passed by metadata routing."""

import numpy as np
import sklearn
from sklearn.base import BaseEstimator
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeRegressor

import uplift_frames


class TwoTrees(BaseEstimator):
    """A tree for each arm. It predicts their difference."""

    def __init__(self, max_depth=3):
        self.max_depth = max_depth

    def fit(self, X, y, treatment):
        self.trees_ = [
            DecisionTreeRegressor(max_depth=self.max_depth, random_state=0).fit(X[rows], y[rows])
            for rows in (treatment == 0, treatment == 1)
        ]
        return self

    def predict(self, X):
        return self.trees_[1].predict(X) - self.trees_[0].predict(X)


df = uplift_frames.datasets.make_campaign()
noise = np.random.default_rng(0).random((len(df), 3))
features = np.column_stack([df["score"], noise])

with sklearn.config_context(enable_metadata_routing=True):
    search = GridSearchCV(
        TwoTrees().set_fit_request(treatment=True),
        {"max_depth": [1, 3, 20]},
        scoring=make_scorer(uplift_frames.metrics.qini).set_score_request(treatment=True),
        error_score="raise",
    )
    search.fit(features, df["outcome"].to_numpy(), treatment=df["treatment"].to_numpy())

results = search.cv_results_
for depth, qini in zip(results["param_max_depth"], results["mean_test_score"], strict=True):
    print(f"max_depth={depth}: Qini {qini:.4f}")
print("Best:", search.best_params_)
