"""A near name is suggested, and a far one is not."""

import pytest

from tests.trials import simulate
from uplift_frames import UpliftError

DATA = simulate(50)


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("scroe", "score"), ("Weight", "weight"), ("BY", "by"), ("normalise", "normalize")],
)
def test_a_misspelt_keyword_gets_a_suggestion(eager, typed, meant):
    with pytest.raises(TypeError, match=f"Did you mean '{meant}'"):
        eager.qini(DATA, **{typed: 1})


@pytest.mark.parametrize("typed", ["relative", "population", "income", "rate", "label", "column"])
def test_another_word_gets_none(eager, typed):
    with pytest.raises(TypeError, match=rf"'{typed}'\.$"):
        eager.qini(DATA, **{typed: 1})


def test_a_name_cut_short_is_completed_only_if_one_column_fits(eager):
    with pytest.raises(UpliftError, match="Did you mean 'p_random_forest'"):
        eager.qini(DATA | {"p_random_forest": DATA["score"]}, score="p")
    with pytest.raises(UpliftError, match=r"It has .*'p_forest', 'p_linear'"):
        eager.qini(DATA | {"p_forest": DATA["score"], "p_linear": DATA["other"]}, score="p")
