"""The plots of `profile` and `plan`, and panels for several outcomes."""

import numpy as np
import pytest

from tests.plots.drawn import legend, line, ticks
from tests.trials import simulate
from uplift_frames import Effects, UpliftError

DATA = simulate(900)
DATA |= {"spend": 5_000 * DATA["outcome"] * DATA["cost"]}


def test_profile_draws_a_row_for_each_number_and_category(eager):
    data = DATA | {"band": [["$low$", "high", None][group] for group in DATA["group"]]}
    ax = eager.frame(data).uplift(outcome="spend").plot("profile", columns=["other", "band"], k=0.3)
    table = eager.profile(data, ["other", "band"], 0.3)
    assert ticks(ax.yaxis) == ["other", "band: $low$", "band: high", "band: (missing)"]
    np.testing.assert_allclose(ax.containers[0][0].get_xydata()[:, 0], table["standardized"])
    np.testing.assert_allclose(line(ax, legend(ax)[1])[0], table["imbalance"])
    assert ax.get_title() == "Who is in the top 30%"


def test_many_rows_make_the_figure_taller(eager):
    data = DATA | {"shop": [f"shop {row % 50}" for row in range(900)]}
    ax = eager.frame(data).uplift.plot("profile", columns="shop")
    ax.figure.draw_without_rendering()
    first, second = (text.get_window_extent() for text in ax.get_yticklabels()[:2])
    assert not first.overlaps(second)


@pytest.mark.parametrize(
    ("options", "x", "y", "label"),
    [
        ({"n": [1e5, 1e3], "treated_share": 0.5}, "n", "effect", "score, 50% treated"),
        ({"effect": [0.01, 0.02], "treated_share": 0.9}, "effect", "n", "score, 90% treated"),
        ({"effect": 0.01, "treated_share": [0.5, 0.9]}, "treated_share", "n", "score"),
    ],
)
def test_plan_draws_its_answer_against_what_varies(eager, options, x, y, label):
    ax = eager.frame(DATA).uplift.plot("plan", **options)
    np.testing.assert_allclose(line(ax, label).T, eager.plan(DATA, **options).sort(x).select(x, y))
    assert "Qini coefficient" in (ax.get_xlabel() + ax.get_ylabel()) or x == "treated_share"


def test_each_outcome_has_a_panel_and_a_scale_of_its_own(eager):
    outcomes = {"sales": "outcome", "$pend$": "spend"}
    axes = eager.frame(DATA).uplift.plot("bins", bins=3, outcome=outcomes, by="group")
    assert [ax.get_title() for ax in axes[:3]] == [
        "group: 0; sales",
        "group: 0; $pend$",
        "group: 1; sales",
    ]
    assert [ax.get_ylabel().split(",")[1].split()[0] for ax in axes[:2]] == ["percentage", "per"]
    heights = [bar.get_height() for ax in axes for bar in ax.patches]
    np.testing.assert_allclose(
        heights, eager.bins(DATA, 3, outcome=outcomes, by="group")["estimate"]
    )
    assert axes[0].get_ylim() == axes[2].get_ylim() != axes[1].get_ylim() == axes[3].get_ylim()
    assert len(eager.frame(DATA).uplift.plot("at_k", k=0.5, outcome=outcomes, by="group")) == 2


def test_outcomes_count_towards_the_limit_on_panels(eager):
    plot = eager.frame(DATA | {"many": np.arange(900) % 19}).uplift.plot
    with pytest.raises(UpliftError, match=r"19 segments.* 18 at most"):
        plot(outcome=["outcome", "spend"], by="many")
    with pytest.raises(UpliftError, match="10 outcomes would need 40 panels"):
        plot("overview", outcome=dict.fromkeys("abcdefghij", "outcome"))


def test_effects_are_drawn_but_have_no_balance(eager):
    plot = eager.frame(DATA).uplift(outcome=Effects("other")).plot
    assert "other" in plot("overview")[0].get_ylabel()
    assert legend(plot("plan", n=[1_000, 2_000])) == ["score"]
    with pytest.raises(UpliftError, match=r"plot\('balance'\) needs a treated and a control"):
        plot("balance")
