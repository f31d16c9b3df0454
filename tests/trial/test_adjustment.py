"""`adjust` with many categories, against a regression on dummies that are spelled out."""

import numpy as np
import polars as pl
import pytest

from tests import oracle
from tests.trials import assert_same, design_of, simulate
from uplift_frames import UpliftError
from uplift_frames._backends.base import Backend
from uplift_frames._backends.polars import PolarsBackend
from uplift_frames._trial import adjustment

ROWS = 3_000


def with_categories(data, *sizes):
    """Text columns that move the outcome, and the same as dummies."""
    rng, text, dummies = np.random.default_rng(1), {}, {}
    outcome = data["outcome"].astype(float)
    for number, size in enumerate(sizes):
        level = rng.integers(size, size=len(outcome))
        outcome = outcome + rng.normal(size=size)[level]
        spelling = np.where(rng.random(len(level)) < 0.5, "Level ", " level ")
        text[f"text{number}"] = np.char.add(spelling, level.astype(str))
        dummies |= {f"dummy{number}_{i}": 1.0 * (level == i) for i in range(1, size)}
    return data | {"outcome": outcome} | text | dummies, [*text], [*dummies]


@pytest.mark.parametrize("sizes", [(2, 3), (4, 6), (50, 50, 7)])
def test_the_effect_is_that_of_a_regression_on_dummies(adapter, sizes):
    data, text, dummies = with_categories(simulate(ROWS), *sizes)
    found = adapter.run("at_k", data, k=0.3, adjust=["covariate", *text])
    residuals = data | {"outcome": oracle.adjusted(data, ["covariate", *dummies])}
    assert found["estimate"].item() == pytest.approx(oracle.at_k(residuals, 0.3))


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize(
    ("design", "options"),
    [
        (("weight", "propensity"), {"by": "group"}),
        (("cluster",), {"by": "group"}),
        ((), {"by": "seventy"}),
        (("weight",), {"resolution": 64}),
    ],
)
def test_categories_give_the_intervals_of_their_dummies(eager, design, options):
    data, text, dummies = with_categories(simulate(ROWS, *design), 50, 25)
    data["seventy"], data["copy"] = np.arange(ROWS) % 70, data["text1"]
    if options.get("by") == "seventy":  # small segments can fit only a few slopes
        data, text, dummies = with_categories(data, 4)
        data["copy"] = data["text0"]
    options = options | design_of(data) | {"value": "cost", "cost": 1}
    found, expected = (
        eager.run("policy", data, adjust=["covariate", *each], **options)
        for each in ([*text, "copy"] if "cluster" not in design else text, dummies)
    )
    assert_same(found, expected)


def test_the_joins_and_group_bys_of_spark_give_the_same_fit(monkeypatch):
    data, text, _ = with_categories(simulate(ROWS, "weight"), 9, 5)
    trial = pl.DataFrame(data).uplift(adjust=["covariate", *text], by="group", weight="weight")
    local = trial.at_k(0.3)
    monkeypatch.setattr(PolarsBackend, "gram_matrices", Backend.gram_matrices)
    assert_same(trial.at_k(0.3), local)


@pytest.mark.either_client
def test_categories_on_every_kind_of_frame(any_adapter):
    data, text, dummies = with_categories(simulate(600), 9, 5)
    data = {name: each for name, each in data.items() if name not in dummies}
    options = {"k": 1, "adjust": ["covariate", *text], "by": "group"}
    assert_same(any_adapter.run("at_k", data, **options), pl.DataFrame(data).uplift.at_k(**options))


def wide(texts, numbers, segments=1):
    row = np.arange(200)
    columns = {f"text{i}": (row % 50).astype(str) for i in range(texts)}
    columns |= {f"number{i}": row for i in range(numbers)}
    frame = pl.DataFrame(simulate(200) | columns | {"segment": row % segments})
    return frame.uplift(adjust=[*columns], by="segment")


@pytest.mark.parametrize(
    ("inside", "outside", "message"),
    [
        ((40, 40), (40, 41), "2,000 columns at most.* 2,001 by column 'number40'"),
        ((20, 20, 100), (20, 20, 101), "1,000 columns in each of 101 segments.*100,000,000"),
    ],
)
def test_the_limits_come_before_the_regression(monkeypatch, inside, outside, message):
    class ReachedError(Exception):
        pass

    def reached(*_):
        raise ReachedError

    monkeypatch.setattr(adjustment, "_with_covariates", reached)
    with pytest.raises(ReachedError):
        wide(*inside).qini()
    with pytest.raises(UpliftError, match=message):
        wide(*outside).qini()
