"""One limit of 50 treated arms holds in every method."""

import numpy as np
import polars as pl
import pytest

from uplift_frames import UpliftError

pytestmark = pytest.mark.usefixtures("quiet")


def trial_of(arms):
    rng, row = np.random.default_rng(0), np.arange(40 * (arms + 1))
    columns = {"treatment": row % (arms + 1), "score": rng.random(len(row))}
    columns |= {"outcome": rng.random(len(row)) < 0.5, "given": row // 40}
    return pl.DataFrame(columns).uplift(control=0)


def each(arms, value):
    return dict.fromkeys(range(1, arms + 1), value)


CALLS = {
    "effect": lambda arms: {"arms": list(range(1, arms + 1))},
    "allocate": lambda arms: {"score": each(arms, "score"), "cost": each(arms, 1)},
    "choose": lambda arms: {"score": each(arms, "score"), "cost": each(arms, 1), "value": 2},
    "policy": lambda _: {"assign": "given"},
}


@pytest.mark.parametrize("method", CALLS)
def test_fifty_arms_run_and_one_more_is_refused(method):
    assert getattr(trial_of(50), method)(**CALLS[method](50)) is not None
    with pytest.raises(UpliftError, match=r"50 treated arms .* 51\. Merge"):
        getattr(trial_of(51), method)(**CALLS[method](51))


def test_pooled_arms_and_arms_that_are_left_out_do_not_count():
    trial = trial_of(60)
    assert trial.effect(treated=list(range(1, 61)))["n_treated"].item() == 60 * 40
    assert trial.effect(arms=[1, 2])["arm"].to_list() == ["1", "2"]
