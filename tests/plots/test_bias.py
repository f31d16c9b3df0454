"""A plot says so where bias made its estimates null, or where they were kept."""

import numpy as np
import polars as pl
import pytest

from tests.plots.drawn import legend
from tests.plots.test_conventions import KINDS
from tests.trials import simulate
from uplift_frames import UpliftWarning

SOUND = pl.DataFrame(simulate(3_000))
_CHANCE = pl.when(pl.col("score") > pl.median("score")).then(0.8).otherwise(0.2)
_UNEVEN = (pl.lit(np.random.default_rng(77).random(3_000)) < _CHANCE).cast(pl.Int64)
BIASED = SOUND.with_columns(treatment=_UNEVEN)
HALF_BIASED = SOUND.with_columns(treatment=pl.when(channel=1).then(_UNEVEN).otherwise("treatment"))


def drawn(frame, kind, **options):
    with pytest.warns(UpliftWarning, match="treatment rate varies"):
        return frame.uplift.plot(kind, **options)


def notes(ax):
    return ax.get_legend().get_title().get_text()


@pytest.mark.parametrize(
    "kind", ["qini", "rate", "bins", "at_k", "compare", "profit", "cost", "across"]
)
def test_an_empty_plot_gives_bias_as_its_reason(kind):
    ax = drawn(BIASED, kind, **({"score": "score"} | KINDS[kind]))
    assert ax.texts[0].get_text().startswith("No estimate, as it would be biased")
    assert not ax.lines


def test_only_the_biased_segment_says_so():
    sound, biased = drawn(HALF_BIASED, "qini", by="channel")
    assert not sound.texts
    assert "iased" not in notes(sound)
    assert "biased" in biased.texts[0].get_text()
    assert "biased are left out" in notes(drawn(HALF_BIASED, "at_k", k=0.5, by="channel"))


@pytest.mark.parametrize("kind", ["monitor", "across"])
def test_bias_in_a_period_or_subgroup_marks_only_its_own_segment(kind):
    options = KINDS[kind] | {"score": "score", "by": "channel", "biased": "keep"}
    sound, biased = drawn(HALF_BIASED, kind, **options)
    assert "Biased" not in notes(sound)
    assert "Biased" in notes(biased)


def test_numbers_that_stay_carry_a_note():
    assert "Biased" in notes(drawn(BIASED, "qini", biased="keep"))
    assert "difference is biased" in notes(drawn(BIASED, "bins", means=True))


def test_a_biased_second_call_leaves_the_first_as_it_was():
    ax = drawn(BIASED, "qini", label="log", ax=SOUND.uplift.plot("qini"))
    assert legend(ax)[1] == "log: no estimate, as it would be biased"
    assert not ax.texts
    assert ax.get_xlim() == (0, 1)
    assert not SOUND.uplift.plot("qini", ax=drawn(BIASED, "qini")).texts
