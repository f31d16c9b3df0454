"""The joint law of several models' profit curves, against one formed in full from the rows."""

from dataclasses import replace

import numpy as np
import pytest

from tests import oracle
from tests.calls import DESIGNS, EVERY_DESIGN
from tests.trials import design_of, simulate
from uplift_frames._backends.base import Backend
from uplift_frames._backends.polars import PolarsBackend
from uplift_frames._checks.models import ranked
from uplift_frames._core.draws import optimism_of_peak, simultaneous_critical
from uplift_frames._methods.choose import joint_draws as knots
from uplift_frames._methods.choose.api import choice_question
from uplift_frames._methods.choose.candidates import Depths
from uplift_frames._methods.choose.choice import Choice
from uplift_frames._methods.choose.joint_draws import paired_draws
from uplift_frames._run.dispatch import ask_now

MODELS, VALUE = ["score", "other"], 9


class Products(Choice):
    def parts(self, data):
        found = [Depths(data, self.search, ranked(data, m), rivals=1).knots for m in (0, 1)]
        return [
            {
                "lowest": [each.lowest for each in found],
                "products": knots.knot_gram(data, found),
            }
        ]


def assert_products_match_the_derivatives(adapter, data, **options):
    study = design_of(data) | {"score": MODELS, "by": "channel"} | options
    question = choice_question(value=VALUE, cost="cost", points=20, **study)
    question = replace(question, metric=Products(question.metric.search))
    (found,) = ask_now(adapter.frame(data), question).parts
    rows = oracle.take(data, data["channel"] == 1)
    selected = [
        rows[name] >= lowest
        for name, of_model in zip(MODELS, found["lowest"], strict=True)
        for lowest in of_model[1]
    ]

    def profits(copies):
        weight = oracle.weights(rows) * copies
        effects = np.array([oracle.effect(rows | {"weight": weight}, each) for each in selected])
        earned = VALUE * effects * (selected @ weight) - selected @ (weight * rows["cost"])
        return earned / weight.sum()

    unit, step = rows.get("cluster", np.arange(len(rows["score"]))), 1e-6
    f = np.array([profits(1 + step * (unit == u)) - profits(1.0) for u in np.unique(unit)]) / step
    np.testing.assert_allclose(found["products"][1], f.T @ f, rtol=1e-4, atol=1e-7)


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize(
    ("design", "resolution"), [*((each, None) for each in DESIGNS), ((), 30), (EVERY_DESIGN, 30)]
)
def test_products_at_knots_are_those_of_the_derivatives(eager, design, resolution, monkeypatch):
    monkeypatch.setattr(knots, "_VALUES_AT_A_TIME", 1)
    monkeypatch.setattr(knots, "_FEWEST_ROWS", 3)  # so that clusters span stretches
    data = simulate(160, *design, binary=bool(resolution), clusters=40)
    assert_products_match_the_derivatives(eager, data, resolution=resolution)


def test_products_at_knots_follow_an_outcome_far_from_zero(eager):
    data = simulate(160, binary=False)
    assert_products_match_the_derivatives(eager, data | {"outcome": data["outcome"] + 100})


def test_products_by_grouping_are_the_same(eager, monkeypatch):
    monkeypatch.setattr(PolarsBackend, "batches", Backend.batches)
    monkeypatch.setattr(PolarsBackend, "gram_matrices", Backend.gram_matrices)
    assert_products_match_the_derivatives(eager, simulate(160, "weight"))


@pytest.mark.parametrize("kind", ["unlike", "alike", "alike at the top"])
def test_draws_tied_at_knots_act_as_draws_from_the_full_covariance(kind):
    rng, rows, models, points = np.random.default_rng(0), 1_000, 5, 50
    merit, shares = rng.standard_normal(rows), np.arange(1, points + 1) / points
    scores = merit + (0.3 if kind == "alike" else 2) * rng.standard_normal((models, rows))
    if kind == "alike at the top":
        scores = np.where(merit > 0.5, merit + 20, scores)
    ranks = (-scores).argsort(axis=1).argsort(axis=1)
    f = (ranks[:, None] < rows * shares[:, None]) / np.sqrt(rows)  # [model, depth, row]
    at = np.array([0, 2, 6, 11, 18, 27, 37, 49])
    at_knots = f[:, at].reshape(-1, rows)

    tied = paired_draws([each @ each.T for each in f], [at] * models, at_knots @ at_knots.T)
    full = np.vstack([np.zeros(rows), *f])
    exact, errors = rng.standard_normal((2_000, rows)) @ full.T, np.linalg.norm(full, axis=1)
    profit = np.append(0, np.tile(1 - 6 * np.abs(shares - 1 / 6), models))
    optimism = [optimism_of_peak(each, profit) for each in (tied, exact)]
    bands = [simultaneous_critical(each, errors, 0.95, np.inf) for each in (tied, exact)]
    assert optimism[0] == pytest.approx(optimism[1], abs=0.03)
    assert bands[0] == pytest.approx(bands[1], abs=0.15)
    np.testing.assert_allclose(tied.std(axis=0), errors, rtol=0.08)


def test_copies_get_the_same_draws():
    depths = np.arange(1.0, 21)
    covariance, at = np.minimum.outer(depths, depths), np.array([1, 8, 19])
    draws = paired_draws([covariance] * 3, [at] * 3, np.tile(covariance[np.ix_(at, at)], (3, 3)))
    np.testing.assert_allclose(draws[:, 1:21], draws[:, 41:], atol=1e-9)
