"""Which results each finding makes null, and which it leaves."""

from functools import cache

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest

from tests.calls import calls
from tests.checks.nulls import assert_withheld, claims, said, with_one_warning
from tests.trials import assert_same, simulate
from uplift_frames import Rule, Totals, UpliftError, UpliftWarning

MONEY = {"value": 9, "cost": 0.5}
SCORE, TREATED = pl.col("score"), pl.col("treatment") == 1
VARIES = "varies with the score.*'score'.*strata=.*fitted on these rows"
UNEVEN = 0.2 + 0.6 * SCORE


@cache
def _people(rows):
    rng = np.random.default_rng(3)
    draws = {name: rng.random(rows) for name in ("coin", "die", "noise", "before")}
    return pl.DataFrame(simulate(rows) | draws).with_columns(person=pl.int_range(rows))


def trial(chance=0.5, rows=12_000):
    """`noise` is a score that is independent of `score`."""
    frame = _people(rows).with_columns(treatment=(pl.col("coin") < chance).cast(pl.Int64))
    level = 0.1 + 0.2 * pl.col("before") + 0.5 * TREATED * SCORE
    return frame.with_columns(outcome=(pl.col("coin") * 997 % 1 < level).cast(pl.Int64))


def nulls(table):
    return set(table.filter(pl.col("estimate").is_null())["term"])


OF_THE_REST = {"vs_everybody", "vs_random"}
DESIGNS = {
    "weight": {"weight": "cost"},
    "cluster": {"cluster": "person"},
    "fold": {"fold": "week"},
    "resolution": {"resolution": 50},
    "outcomes": {"outcome": ["outcome", "covariate"]},
    "totals": {"outcome": Totals(pl.col("week") % 1 + 1, each="outcome")},
    "adjust": {"adjust": "before"},
}


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize("method", ["summary", "bins", "calibration", "compare"])
def test_one_score_that_shows_an_uneven_rate_nulls_every_model(eager, method, design):
    study = {"score": ["noise", "score"], **DESIGNS[design]}
    table = with_one_warning(eager.run, method, trial(UNEVEN, 4_000), match=VARIES, **study)
    assert not claims(table.drop("outcome", strict=False))


def test_it_nulls_rules_on_other_scores_and_calls_that_rank_nobody(eager):
    frame = trial(UNEVEN)
    rules = {"a": Rule("noise", threshold=0.5), "b": Rule("score", threshold=0.5)}
    for ask, options in (
        (eager.policy, {"threshold": 0.5, "score": ["noise", "score"]}),
        (eager.policy, {"rule": rules}),
        (eager.policy, {"rule": "channel", "score": "score"}),
        (eager.across, {"columns": "channel", "score": "score"}),
        (eager.monitor, {"time": "week", "score": "score"}),
    ):
        assert not claims(with_one_warning(ask, frame, match=VARIES, **options))
    assert not said(eager.policy, frame, "channel")  # the default name does not count as given


def test_only_the_segment_at_fault_is_null(eager):
    frame = trial(pl.when(channel=1).then(UNEVEN).otherwise(0.5))
    study = {"score": ["noise", "score"], "by": "channel"}
    table = with_one_warning(eager.summary, frame, match="channel=1", **study)
    assert not claims(table.filter(channel=1).drop("channel"))
    assert_same(table.filter(channel=0), eager.summary(frame.filter(channel=0), **study))


@calls("drift")
def test_keep_gives_the_numbers_with_the_warning_but_no_advice(eager, call):
    frame = trial(UNEVEN, 6_000)
    if call.method in ("choose", "cutoff"):
        with pytest.raises(UpliftError, match="does not take biased='keep'"):
            call(eager, frame, biased="keep")
        return
    table = with_one_warning(call, eager, frame, biased="keep", match="This biases")
    assert claims(table) or call.method == "profile"
    assert "verdict" not in claims(table)


def test_advice_ignores_a_bound_keep():
    bound = trial(UNEVEN).uplift(biased="keep")
    with pytest.raises(UpliftError, match=VARIES):
        bound.choose(**MONEY)
    assert not claims(with_one_warning(bound.cutoff, match=VARIES, **MONEY))
    assert with_one_warning(bound.report, match=VARIES, **MONEY).rule is None


@calls("fold")
def test_folds_with_different_rates_null_every_method(eager, call):
    frame = trial(0.3 + 0.4 * pl.col("group") / 2, 4_000)
    assert_withheld(call, eager, frame, "differs between groups.*group=", fold="group")


@pytest.mark.parametrize("after", [pl.col("die") < 0.3 + 0.2 * TREATED, "text"])
def test_a_strong_covariate_does_not_hide_one_measured_after_treatment(eager, after):
    if isinstance(after, str):
        after = pl.when(pl.col("die") < 0.3 + 0.2 * TREATED).then(pl.lit("opened"))
        after = after.otherwise(pl.lit("not"))
    opened = pl.col("die") < 0.3 + 0.2 * TREATED
    frame = trial().with_columns(after=after, outcome=50 * pl.col("covariate") + opened)
    table = with_one_warning(eager.at_k, frame, 1, adjust=["covariate", "after"], match="'after'")
    assert not claims(table)


def test_unequal_costs_null_only_the_money(eager):
    frame, money = trial().with_columns(pl.col("cost") + TREATED), {"value": 9, "cost": "cost"}
    table = with_one_warning(eager.profit, frame, points=4, match="amounts of money", **money)
    assert claims(table) == {"incremental"}
    assert table["total_cost"][1:].is_null().all()
    table = with_one_warning(eager.policy, frame, "channel", match="amounts of money", **money)
    assert set(table["term"]) - nulls(table) == {"share", "effect", "lift", "incremental"}
    with pytest.raises(UpliftError, match="differ in their cost"):
        frame.uplift.choose(**money)


@pytest.mark.parametrize("kind", ["qini", "uplift", "bins", "calibration", "profit"])
def test_plots_draw_no_biased_number(kind):
    options = MONEY if kind == "profit" else {}
    axes = with_one_warning(trial(UNEVEN, 3_000).uplift.plot, kind, match=VARIES, **options)
    for line in axes.lines:
        heights = np.nan_to_num(np.asarray(line.get_ydata(), dtype=float))
        assert len(heights) == 2 or not heights.any()  # a guide has two points
    plt.close(axes.figure)


@pytest.mark.parametrize("column", ["wave", "name"])
@pytest.mark.parametrize("rule", [None, "channel"])
def test_a_report_tests_its_profile_and_names_the_remedy(column, rule):
    frame = trial(0.2 + 0.15 * pl.col("week"))
    bound = frame.with_columns(wave="week", name=pl.format("wave {}", "week")).uplift
    options = {"profile": column, "rule": rule, **MONEY}
    text = str(with_one_warning(bound.report, match=f"'{column}'.*removed.*strata=", **options))
    assert text.startswith("No verdict")
    assert all(word in text for word in (f"'{column}'", "strata="))
    assert not any(word in text for word in ("earns", "raises", "better than"))
    assert not str(bound.report(strata="wave", **options)).startswith("No verdict")


def test_a_report_does_not_test_a_profile_of_the_outcome():
    assert not said(trial().uplift.report, profile="outcome")


LIVE, DEPLOYED = SCORE >= 0.6, Rule("score", threshold=0.6)
WITH_THE_SCORE = {
    "plain": {},
    "adjust": {"adjust": ["other", "before"]},
    "cost": {"cost": "other"},
    "propensity": {"propensity": 0.7},
    "outcomes dropped": {
        "missing": "drop",
        "outcome": pl.when(pl.col("die") > 0.6 - SCORE / 2).then("outcome"),
    },
    "scores dropped": {"missing": "drop"},
}
"""Each follows the score, so that the arms of a whole log differ in it."""


def log_with(case, rest=0.0):
    known = (pl.col("die") > 0.2) | (case != "scores dropped")
    frame = trial(pl.when(LIVE & known).then(0.7).otherwise(rest))
    frame = frame.with_columns(score=pl.when(known).then(SCORE))
    return frame.with_columns(live=LIVE), MONEY | WITH_THE_SCORE[case]


@pytest.mark.parametrize("case", WITH_THE_SCORE)
def test_a_log_answers_the_deployed_model_and_nulls_the_others(eager, case):
    frame, study = log_with(case)
    study |= {"score": ["other", "score", "noise"], "points": 5}
    table = with_one_warning(eager.profit, frame, match="do not overlap", **study)
    answered = table.filter(pl.col("share") > 0).drop_nulls("estimate")
    assert set(answered["model"]) == {"score"}
    if case != "outcomes dropped":  # a rule reads no expression
        rule = with_one_warning(frame.uplift.choose, match="do not overlap", **study)
        assert rule.model == "score"
        assert rule.threshold >= 0.59


@pytest.mark.parametrize("case", WITH_THE_SCORE)
@pytest.mark.parametrize("rule", [DEPLOYED, "live"], ids=["Rule", "column"])
def test_a_log_keeps_the_profit_of_the_deployed_rule(eager, rule, case):
    frame, study = log_with(case)
    study |= {"score": ["other", "score"]}
    table = with_one_warning(eager.policy, frame, rule, match="null", **study)
    assert nulls(table) == OF_THE_REST
    assert eager.monitor(frame, rule, time="week", **study)["estimate"].null_count() == 0


@pytest.mark.either_client
def test_so_does_a_log_on_every_frame(any_adapter):
    frame, study = log_with("scores dropped")
    frame = frame.head(4_000).with_columns(outcome=pl.when(pl.col("noise") > 0.1).then("outcome"))
    study["adjust"] = ["other", "band"]
    frame = frame.with_columns(band=pl.format("band {}", (pl.col("other") * 2).floor()))
    table = with_one_warning(any_adapter.policy, frame, DEPLOYED, match="overlap", **study)
    assert nulls(table) == OF_THE_REST


@pytest.mark.parametrize("rule", [DEPLOYED, None], ids=["rule", "models"])
def test_a_report_of_a_log_may_profile_what_follows_the_score(rule):
    options = {"score": ["other", "score"], "profile": "other", "rule": rule, **MONEY}
    report = with_one_warning(log_with("plain")[0].uplift.report, match="overlap", **options)
    assert report.rule.model == "score"


@pytest.mark.parametrize("case", ["plain", "adjust", "cost", "outcomes dropped", "scores dropped"])
def test_the_selected_and_the_rest_may_have_different_rates(eager, case):
    frame, study = log_with(case, rest=0.1)
    assert not nulls(eager.policy(frame, DEPLOYED, **study))


def test_a_reference_that_pools_two_rates_nulls_only_its_comparison(eager):
    frame = log_with("plain", rest=0.1)[0]
    for reference in ("channel", Rule("score", threshold=0.3)):
        table = with_one_warning(eager.policy, frame, DEPLOYED, reference=reference, match="refer")
        assert nulls(table) == {"vs_reference"}
    assert not nulls(eager.policy(frame, DEPLOYED, reference=Rule("score", threshold=0.8)))


def test_a_fault_among_the_rest_leaves_the_terms_of_the_selected(eager):
    uneven = trial(pl.when(LIVE).then(0.5).otherwise(0.2 + SCORE))
    assert nulls(with_one_warning(eager.policy, uneven, DEPLOYED, match="left out")) == OF_THE_REST
    lost = ~LIVE & TREATED & (pl.col("die") < 0.05)
    frame = trial().with_columns(outcome=pl.when(~lost).then("outcome"))
    table = with_one_warning(eager.policy, frame, DEPLOYED, missing="drop", match="left out")
    assert nulls(table) == OF_THE_REST


def test_rows_that_one_arm_loses_for_want_of_a_score_count_in_every_group(eager):
    frame = trial().with_columns(score=pl.when(~TREATED | (pl.col("die") > 0.05)).then(SCORE))
    table = with_one_warning(eager.policy, frame, DEPLOYED, missing="drop", match="different share")
    assert not claims(table)


def test_a_rule_of_arms_is_checked_along_each_arms_score(eager):
    def of_arms(chance):
        return trial(chance).with_columns(pl.col("treatment") * (1 + (pl.col("die") < 0.5)))

    offer = {"score": {1: "score", 2: "noise"}, "cost": {1: 0.5, 2: 0.5}, "value": 9}
    rule = of_arms(0.6).head(6_000).uplift.choose(**offer | {"cost": {1: 2, 2: 2}})
    assert not nulls(eager.policy(of_arms(0.6), rule))
    table = with_one_warning(eager.policy, of_arms(UNEVEN), rule, match="varies with the score")
    assert not claims(table)


@pytest.mark.parametrize("role", ["within", "fold"])
@pytest.mark.parametrize("resolution", [None, 200])
def test_a_log_whose_groups_reach_different_depths_is_answered_above_them_all(
    eager, role, resolution
):
    """The groups treat their top 60%, 50% and 40%, so their overall rates differ too."""
    reach = 0.6 - 0.1 * pl.col("week")
    frame = trial(pl.when(1 - reach < SCORE).then(0.7).otherwise(0.0))
    study = {role: "week", "resolution": resolution}
    table = with_one_warning(eager.at_k, frame, [0.35, 0.45], match="do not overlap", **study)
    assert table["estimate"].is_null().to_list() == [False, True]
    uneven = trial(pl.when(1 - reach < SCORE).then(SCORE - 0.1).otherwise(0.0))
    with pytest.warns(UpliftWarning):
        assert eager.at_k(uneven, 0.35, **study)["estimate"].item() is None


def test_keep_returns_a_rule_that_mixes_in_another_scores_gap(eager):
    frame, study = log_with("plain")[0], {"rule": "channel", "score": "score"}
    assert not claims(with_one_warning(eager.policy, frame, match="do not overlap", **study))
    assert not nulls(with_one_warning(eager.policy, frame, biased="keep", match="biases", **study))


def test_allocate_tells_of_a_logs_gap_and_not_of_what_follows_from_it(eager):
    offer = {"score": {1: "score"}, "cost": {1: "other"}, "points": 2}
    table = with_one_warning(eager.allocate, log_with("plain")[0], match="overlap", **offer)
    assert not claims(table)
