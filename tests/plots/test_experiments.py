"""Plots of a trial with several arms, and of an outcome that treatment should lower."""

import io

import numpy as np
import polars as pl
import pytest
from matplotlib.colors import to_hex

from tests.calls import BOTH
from tests.plots.drawn import legend, line
from tests.plots.test_conventions import KINDS
from tests.trials import simulate
from uplift_frames import UpliftError, UpliftWarning

DATA = pl.DataFrame(simulate(1_800))
_ARM = pl.when(treatment=0).then(pl.lit("none")).when(pl.int_range(pl.len()) % 2 == 0)
FRAME = DATA.with_columns(treatment=_ARM.then(pl.lit("$mail{$")).otherwise(pl.lit("_text")))
ARMS = ["$mail{$", "_text"]
trial = FRAME.uplift(control="none", arms=ARMS)


def numbers(ax):
    """The values of every named series, apart from the places that they were moved aside to."""
    found = {}
    for each in (*ax.lines, *ax.containers):
        mark = each[0] if isinstance(each, tuple) else each
        if hasattr(mark, "get_height"):
            found[each.get_label().split(" (")[0]] = [bar.get_height() for bar in each]
        elif mark is not None:
            axis = 0 if ax.yaxis_inverted() else 1
            found[str(each.get_label()).split(" (")[0]] = mark.get_xydata()[:, axis]
    return found


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "allocate"])
def test_each_arm_is_a_series_with_the_numbers_of_its_own_call(kind):
    ax = trial.plot(kind, **KINDS[kind])
    ax.figure.savefig(io.BytesIO(), dpi=20)
    for arm in ARMS:
        assert any(text.startswith(arm) for text in legend(ax))
        alone = FRAME.uplift.plot(kind, control="none", treated=arm, label="it", **KINDS[kind])
        (own,) = (values for name, values in numbers(ax).items() if name.startswith(arm))
        np.testing.assert_allclose(own, numbers(alone)["it"])


@pytest.mark.in_turn("adapter")
def test_an_arm_with_its_own_score_has_its_own_area_and_diagonal(adapter):
    study = {"control": "none", "arms": ARMS, "score": dict(zip(ARMS, BOTH["score"], strict=True))}
    ax = adapter.frame(FRAME).uplift.plot("qini", color={"_text": "red"}, **study)
    areas = FRAME.uplift.qini(**study).select("arm", "model", "estimate").rows()
    shown = [text.replace("\N{MINUS SIGN}", "-") for text in legend(ax)]
    assert shown == [*(f"{a}, {m} (Qini = {x:.3g})" for a, m, x in areas), "Random targeting"]
    diagonals = [to_hex(each.get_color()) for each in ax.lines if each.get_linestyle() == "--"]
    assert diagonals == [to_hex("C0"), to_hex("red")]


def test_arms_get_panels_only_if_each_has_several_models():
    axes = trial.plot("rate", by="channel", points=4, **BOTH)
    assert [ax.get_title() for ax in axes] == [
        f"channel: {c}; arm: {a}" for c in (0, 1) for a in ARMS
    ]
    table = trial.curve("rate", by="channel", points=4, **BOTH).filter("identified")
    expected = table.filter(channel=1, arm="_text", model="other")["estimate"]
    np.testing.assert_allclose(line(axes[3], "other")[1], expected)
    assert len(trial.plot("overview")) == 4
    with pytest.raises(UpliftError, match="5 outcomes and 2 arms would need 40 panels"):
        trial.plot("overview", outcome=dict.fromkeys("abcde", "outcome"), **BOTH)


def test_only_the_biased_arm_says_so():
    uneven = (pl.col("treatment") == "_text") & (pl.col("score") > 0.5) & (pl.col("group") > 0)
    frame = pl.concat([FRAME.filter(~uneven)] * 2)
    with pytest.warns(UpliftWarning, match="For arm '_text'"):
        ax = frame.uplift.plot("bins", control="none", arms=ARMS)
    assert legend(ax)[:2] == ["$mail{$", "_text: no estimate, as it would be biased"]


@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind not in ("compare", "plan")])
def test_churn_is_drawn_as_its_mirror_image_in_its_own_words(kind):
    churn = DATA.with_columns(churn=1 - pl.col("outcome"), score=-pl.col("score"))
    options = KINDS[kind] | ({"threshold": -0.5} if kind == "policy" else {})
    ax = churn.uplift(outcome="churn", lower_is_better=True).plot(kind, label="it", **options)
    retention = DATA.uplift.plot(kind, label="it", **KINDS[kind])
    np.testing.assert_allclose(numbers(ax)["it"], numbers(retention)["it"], atol=1e-9)
    words = " ".join(f"{ax.get_title()} {ax.get_xlabel()} {ax.get_ylabel()}".lower().split())
    assert not any(wrong in words for wrong in ("highest", "incremental", "effect"))
    if kind not in ("balance", "profile"):
        assert any(right in words for right in ("lowers churn", "reduction in", "avoided churn"))


def test_the_means_of_churn_stay_on_the_users_scale():
    ax = DATA.uplift.plot("bins", bins=1, means=True, lower_is_better=True)
    rates = [DATA.filter(treatment=arm)["outcome"].mean() for arm in (1, 0)]
    np.testing.assert_allclose([bar.get_height() for bar in ax.patches], rates)
