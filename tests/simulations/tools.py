"""Runs the manual's calls for scores and doubly robust scores on the tools themselves.

pip install causalml doubleml econml && python -m tests.simulations.tools
"""

import doubleml
import numpy as np
import polars as pl
from causalml.inference.meta import BaseTRegressor
from econml.metalearners import TLearner
from econml.validate import DRTester
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklift.models import TwoModels

from tests.test_recipes import effects_of
from tests.trials import ROOT
from uplift_frames import Effects

ROWS, TRUTH = 40_000, 1.8
"""The effect is twice a uniform score, so it averages 1.8 in the top fifth."""


def check_scores():
    """Fits and scores each library's model by the calls in the guide's table."""
    rng = np.random.default_rng(0)
    x, t = rng.random((ROWS, 2)), rng.integers(0, 2, ROWS)
    names = {"X": x, "t": t, "y": x[:, 1] + 2 * x[:, 0] * t}
    page = (ROOT / "docs" / "scores.md").read_text(encoding="utf-8")
    for model in (
        TwoModels(LinearRegression(), LinearRegression()),
        BaseTRegressor(LinearRegression()),
        TLearner(models=LinearRegression()),
    ):
        (row,) = (line for line in page.splitlines() if f"| `{type(model).__name__}` |" in line)
        fit, score = (cell.strip(" `") for cell in row.split("|")[-3:-1])
        exec(fit, names | {"model": model})
        np.testing.assert_allclose(eval(score, names | {"model": model}), 2 * x[:, 0], atol=1e-9)


def check_doubly_robust_scores():
    rng = np.random.default_rng(0)
    x, noise = rng.random((ROWS, 2)), rng.normal(size=ROWS)
    offered = (rng.random(ROWS) < 1 / (1 + np.exp(1 - 2 * x[:, 1]))).astype(int)
    taken = offered * (rng.random(ROWS) < 0.6)

    def outcome(treatment):
        return 3 * x[:, 1] + 2 * x[:, 0] * treatment + noise

    linear, logistic = LinearRegression(), LogisticRegression()
    plain = doubleml.DoubleMLData.from_arrays(x, outcome(offered), offered)
    instrumented = doubleml.DoubleMLData.from_arrays(x, outcome(taken), taken, offered)
    models = [
        doubleml.DoubleMLIRM(plain, linear, logistic, n_rep=2).fit(),
        doubleml.DoubleMLIIVM(
            instrumented,
            linear,
            logistic,
            logistic,
            subgroups={"always_takers": False, "never_takers": True},
        ).fit(),
        DRTester(model_regression=linear, model_propensity=logistic, cate=None).fit_nuisance(
            x, offered, outcome(offered)
        ),
    ]
    for model in models:
        kind = type(model).__name__
        df = pl.DataFrame({"score": x[:, 0], "effect": effects_of(kind, model)})
        top = df.uplift.at_k(0.2, outcome=Effects("effect")).row(0, named=True)
        print(f"{kind}: {top['estimate']:.3f} ({top['conf_low']:.3f} to {top['conf_high']:.3f})")
        assert abs(top["estimate"] - TRUTH) < 3 * top["std_error"]


if __name__ == "__main__":
    check_scores()
    check_doubly_robust_scores()
