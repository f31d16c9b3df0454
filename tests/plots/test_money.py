"""Plots of what is earned and spent."""

import numpy as np
import pytest

from tests.plots.drawn import entry, legend, line
from tests.trials import simulate
from uplift_frames import UpliftError

DATA = simulate(900)


def test_the_profit_plot_marks_where_the_budget_runs_out(eager):
    plot = eager.frame(DATA).uplift(score=["score", "other"]).plot
    ax = plot("profit", value=5, cost=2, budget=1_234, population=2_000)
    np.testing.assert_allclose(line(ax, "Budget of 1,234 runs out")[0], 1_234 / (2 * 2_000))
    assert "Budget of 9,999 is not reached" in legend(plot("profit", value=5, cost=2, budget=9_999))
    assert not any("Budget" in text for text in legend(plot("profit", value=5, cost=2)))


def test_with_a_cost_column_each_model_has_its_own_end_of_the_budget(eager):
    data = DATA | {"cost": 3 * DATA["score"]}
    ax = eager.frame(data).uplift.plot(
        "profit", score=["score", "covariate"], value=5, cost="cost", budget=500
    )
    drawn = [each.get_xdata()[0] for each in ax.lines if each.get_linestyle() == "-."]
    spent = [data["cost"][np.argsort(-data[name])].cumsum() for name in ("score", "covariate")]
    np.testing.assert_allclose(drawn, [(each <= 500).mean() for each in spent], atol=0.003)


@pytest.mark.parametrize("cost", [2, "cost"])
def test_the_cost_plot_draws_the_extra_outcome_with_its_own_band(eager, cost):
    money = {"value": 5, "cost": cost, "points": 20}
    ax = eager.frame(DATA).uplift.plot("cost", budget=400, **money)
    table, choice = eager.profit(DATA, **money), eager.cutoff(DATA, budget=400, **money)
    np.testing.assert_allclose(line(ax, "score").T, table.select("total_cost", "incremental"))
    np.testing.assert_allclose(entry(ax, "Chosen"), choice.select("total_cost", "incremental"))
    assert line(ax, "Budget of 400")[0, 0] == 400
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert band.max() == pytest.approx(eager.curve(DATA, points=20)["conf_high"].max())


def test_money_that_follows_the_outcome_is_drawn_as_profit_gives_it(eager):
    data = DATA | {"worth": 6 * DATA["cost"], "coupon": 2 * DATA["treatment"] * DATA["outcome"]}
    money, plot = {"value": "worth", "incurred": "coupon"}, eager.frame(data).uplift.plot
    table = eager.profit(data, points=20, **money)
    profit, cost = (plot(kind, points=20, budget=200, **money) for kind in ("profit", "cost"))
    np.testing.assert_allclose(line(profit, "score").T, table.select("share", "estimate"))
    np.testing.assert_allclose(line(cost, "score").T, table.select("total_cost", "incremental"))
    depth = line(profit, "Budget of 200 runs out")[0, 0]
    assert np.interp(depth, table["share"], table["total_cost"]) == pytest.approx(200)


@pytest.mark.parametrize("kind", ["profit", "cost"])
def test_each_segment_is_drawn_with_its_part_of_the_budget(eager, kind):
    data = DATA | {"few": np.arange(900) < 300}
    axes = eager.frame(data).uplift.plot(kind, value=5, cost=2, budget=450, by="few")
    for ax, part in zip(axes, (300, 150), strict=True):
        at = entry(ax, f"Segment's budget of {part}")[0, 0]
        assert at == pytest.approx(0.25 if kind == "profit" else part)


@pytest.mark.parametrize(
    ("effects", "options", "said"),
    [
        ((0, 1), {}, "more than treating everybody, significant"),
        ((1, 1), {}, "No cutoff is shown to beat treating everybody"),
        ((-2, 1), {}, "Treating everybody does not pay"),
        ((0, 1), {"budget": 500}, "more than a random pick, significant"),
        ((-1, -1), {}, "Chosen: nobody"),
    ],
)
def test_the_profit_plot_says_whether_the_choice_beats_treating_everybody(
    eager, effects, options, said
):
    high = (DATA["score"] > 0.5).astype(int)
    outcome = 0.1 * DATA["covariate"] + DATA["treatment"] * np.array(effects)[high]
    data, money = DATA | {"score": high, "outcome": outcome}, {"value": 5, "cost": 1} | options
    ax, choice = eager.frame(data).uplift.plot("profit", **money), eager.cutoff(data, **money)
    assert legend(ax)[1].endswith(said)
    np.testing.assert_allclose(line(ax, "Treating everybody")[1], choice["treat_all"].item())
    if "more than" in said:
        shown = legend(ax)[1].splitlines()[1].split()[0]
        assert float(shown.replace(",", "")) == pytest.approx(choice["gain"].item(), rel=0.02)


def test_the_cost_plot_needs_a_cost(eager):
    with pytest.raises(UpliftError, match="needs something spent"):
        eager.frame(DATA).uplift.plot("cost", value=5)


@pytest.mark.parametrize("level", [0.95, None])
def test_with_a_value_an_allocation_is_drawn_as_its_profit(eager, level):
    options = {"score": {1: "score"}, "cost": {1: 2}, "value": 9, "points": 4, "level": level}
    ax = eager.frame(DATA).uplift.plot("allocate", **options)
    expected = eager.allocate(DATA, **options).select("budget", "profit").to_numpy().T
    np.testing.assert_allclose(line(ax, "Arms chosen by score and cost"), expected)
    assert ax.get_title() == "Profit by budget"
