"""`monitor`: `policy` in each period, the running bounds, and the two alarms."""

import numpy as np
import polars as pl
import pytest
from scipy.stats import norm
from scipy.stats import t as student

from tests.simulations.monitor import WORLDS, rates
from tests.trials import assert_same, simulate
from uplift_frames import Effects, Rule, Totals, UpliftError, UpliftWarning
from uplift_frames._methods.monitor.sequential import critical_values

MONEY = {"value": 9, "cost": 1.5}
OWN = ["estimate", "std_error", "conf_low", "conf_high"]
RUNNING = ["running", "running_low", "running_high", "loss_since", "drop_since", "status"]


def weekly(effects, people=2000, *, holdout=0.2, seed=0):
    """The same people every week, each with a habit of their own, and a lasting holdout."""
    rng, weeks = np.random.default_rng(seed), len(effects)
    treated, habit = rng.random(people) > holdout, rng.uniform(0.1, 0.6, people)
    bought = rng.random((weeks, people)) < habit + np.outer(effects, treated)
    person = np.tile(np.arange(people), weeks)
    return pl.DataFrame(
        {
            "week": np.arange(weeks).repeat(people) + 1,
            "person": person,
            "treatment": treated[person],
            "outcome": bought.ravel().astype(int),
            "score": rng.random(weeks * people),
        }
    )


def covariances(log, unit):
    """Of the weeks' effects, own and with the arms pooled, from each unit's total influence."""
    arm, y, sign = ["week", "treatment"], pl.col("outcome"), 2 * pl.col("treatment") - 1
    size, week = pl.len().over(arm), pl.len().over("week")
    own = sign * (y - y.mean().over(arm)) / size
    units = pl.col(unit).n_unique().over("week")
    own *= (units / (units - 1)).sqrt()
    log = log.with_columns(own=own, pooled=own * (size / (week - size)).sqrt()).sort("week")
    totals = (log.pivot("week", index=unit, values=each) for each in ("own", "pooled"))
    own, pooled = ((f := each.drop(unit).fill_null(0).to_numpy()).T @ f for each in totals)
    np.fill_diagonal(own, np.maximum(own.diagonal(), pooled.diagonal()))
    return own, pooled


def looks_by_brute_force(people, gain, matrices, running, loss, drop):
    def mean_of(first, last):
        weights = people * (np.arange(len(gain)) >= first) * (np.arange(len(gain)) <= last)
        return weights / weights.sum()

    def error(weights):
        return np.sqrt(max(weights @ matrix @ weights for matrix in matrices))

    def alarm(contrasts, limit):
        z, week = min([(0, None)] + [(w @ gain / error(w), s + 1) for s, w in contrasts.items()])
        return week if z < -limit else None

    for t in range(len(gain)):
        mean, margin = mean_of(0, t) @ gain, running * error(mean_of(0, t))
        since = (
            alarm({s: mean_of(s, t) for s in range(t + 1)}, loss),
            alarm({s: mean_of(s, t) - mean_of(0, s - 1) for s in range(1, t + 1)}, drop),
        )
        flags = (*since, mean > margin, mean < -margin, True)
        names = ("loss", "drop", "gain", "negative", "unclear")
        status = next(name for name, on in zip(names, flags, strict=True) if on)
        yield mean, mean - margin, mean + margin, *since, status


@pytest.mark.parametrize("cluster", [None, "person"])
def test_the_looks_match_a_loop_over_every_window(cluster):
    log = weekly([0.18, 0.3, 0.3, 0.3, 0.17, 0.17, 0.05, 0.05, 0.35, 0.35, 0.35], 4000)
    log = log.filter(pl.col("person") < 1500 + 250 * pl.col("week")).with_row_index("row")
    found = log.uplift.monitor(time="week", horizon=12, cluster=cluster, **MONEY)
    matrices = [81 * each for each in covariances(log, cluster or "row")]
    people, gain = found["n"].to_numpy(), found["estimate"].to_numpy()
    looks = looks_by_brute_force(people, gain, matrices, *critical_values(12, 0.95))
    expected = pl.DataFrame(list(looks), found.select(RUNNING).schema, orient="row")
    assert set(expected["status"]) == {"loss", "drop", "gain", "unclear"}
    # With clusters the multiplier is Student's, a thousandth larger.
    assert_same(found.select(RUNNING), expected, abs_tol=2e-3 if cluster else 1e-10)


def test_the_multipliers_keep_their_level_in_fresh_draws():
    horizon, runs = 9, 40_000
    running, loss, drop = critical_values(horizon, 0.9)
    noise = np.random.default_rng(1).standard_normal((runs, horizon))
    windows = [(s, t) for t in range(1, horizon + 1) for s in range(t)]
    losses = [noise[:, s:t].mean(axis=1) * np.sqrt(t - s) for s, t in windows]
    drops = [
        (noise[:, s:t].mean(axis=1) - noise[:, :s].mean(axis=1)) / np.sqrt(1 / s + 1 / (t - s))
        for s, t in windows
        if s
    ]
    sizes = np.geomspace(1, 30, horizon)
    means = (noise * np.sqrt(sizes)).cumsum(axis=1) / np.sqrt(sizes.cumsum())
    assert (np.min(losses, axis=0) < -loss).mean() == pytest.approx(0.05, abs=0.005)
    assert (np.min(drops, axis=0) < -drop).mean() == pytest.approx(0.05, abs=0.005)
    assert (np.abs(means).max(axis=1) > running).mean() == pytest.approx(0.1, abs=0.008)


def test_one_look_needs_no_correction_and_an_extreme_level_takes_bonferronis():
    assert critical_values(1, 0.95) == pytest.approx([norm.isf(0.025)] * 3)
    assert critical_values(4, 1 - 2e-6) == pytest.approx(norm.isf(1e-6 / np.array([4, 10, 6])))


def changing_log():
    """Each week would lead a look at the whole log to choose otherwise for the earlier ones."""
    rng, frames = np.random.default_rng(3), []
    outcomes = [
        lambda n: rng.random(n) < 0.04,  # binary, with few events
        lambda n: np.zeros(n),
        lambda n: np.ones(n),
        lambda n: rng.random(n) < 0.4,
        lambda n: (rng.random(n) < 0.1) * rng.lognormal(3, 1, n),  # like spend
        lambda n: rng.standard_normal(n),
        lambda n: 1e6 + rng.standard_normal(n),  # centred
    ]
    for week, outcome in enumerate(outcomes):
        data = simulate(700, "weight", "propensity", seed=week)
        cluster = rng.integers(40 if week < 3 else 900, size=700)  # jackknife, then closed form
        kinds = rng.choice(["b", "c"] if week < 4 else ["a", "b", "c"], 700)
        more = {"week": week, "outcome": outcome(700) * 1.0, "cluster": cluster, "kind": kinds}
        frames.append(pl.DataFrame(data | more).with_columns(pl.col("group").clip(0, week // 2)))
    return pl.concat(frames)


STUDIES = {
    "effect": {},
    "profit": MONEY,
    "columns of money": {"value": "cost", "cost": "weight", "incurred": "propensity"},
    "design": {"weight": "weight", "propensity": "propensity"} | MONEY,
    "cluster": {"cluster": "cluster"},
    "adjust": {"adjust": ["covariate", "kind"]} | MONEY,
    "by": {"by": "group"},
}


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize("study", STUDIES.values(), ids=STUDIES)
def test_no_row_changes_when_later_periods_are_added(study):
    log, rule = changing_log(), Rule("score", threshold=0.2)
    whole = log.uplift.monitor(rule, time="week", horizon=8, **study)
    for weeks in (1, 4, 6):
        so_far = log.filter(pl.col("week") < weeks)
        found = so_far.uplift.monitor(rule, time="week", horizon=8, **study)
        assert_same(found, whole.filter(pl.col("period") < weeks))


@pytest.mark.usefixtures("quiet")
@pytest.mark.parametrize("name", [name for name in STUDIES if name != "by"])
def test_a_period_has_the_interval_that_policy_gives_its_selected(name):
    log, study = changing_log().with_columns(chosen=pl.col("score") > 0.2), STUDIES[name]
    found = log.uplift.monitor("chosen", time="week", **study)
    for row, week in zip(found.iter_slices(1), log.partition_by("week"), strict=True):
        week = week.filter("chosen")
        people = week["weight"].sum() if "weight" in study else len(week)
        term, scale = ("profit", people) if "value" in study else ("effect", 1)
        expected = week.uplift.policy(**study).filter(term=term).select(pl.col(OWN) / scale)
        if week["outcome"].n_unique() == 1:  # only the earlier periods show the outcome's scale
            assert expected["conf_low"].item() is None
            assert row["conf_low"].item() < row["conf_high"].item()
            continue
        assert_same(row.select(OWN), expected, rel_tol=1e-7, abs_tol=1e-8)
        assert row["n"].item() == pytest.approx(people)


def drifting(log, week, slope):
    """In that week, those with high scores are held out more often."""
    held = pl.Series(np.random.default_rng(0).random(len(log))) < 0.2 + slope * pl.col("score")
    return log.with_columns(treatment=pl.when(week=week).then(~held).otherwise("treatment"))


def test_a_guard_shares_its_level_over_the_horizon_and_not_the_periods_seen():
    log, rule = drifting(weekly([0.1] * 6), 1, 0.195), Rule("score", threshold=0.0)
    with pytest.warns(UpliftWarning, match="varies with the score"):
        log.uplift.monitor(rule, time="week", horizon=6)
    first = log.filter(week=1).uplift.monitor(rule, time="week", horizon=400)
    assert_same(first, log.uplift.monitor(rule, time="week", horizon=400).head(1))


def spoilt(log, how):
    in_week_3, score = pl.col("week") == 3, pl.col("score")
    return {
        "no control": log.filter(~in_week_3 | pl.col("treatment")),
        "varies": drifting(log, 3, 0.5),
        "overlap": log.with_columns(pl.col("treatment") | in_week_3 & (score > 0.8)),
    }[how]


@pytest.mark.parametrize("how", ["no control", "varies", "overlap"])
def test_a_period_that_fails_a_guard_warns_and_adds_nothing(how):
    log, rule = spoilt(weekly([0.3, 0.3, 0.1, 0.0, 0.0]), how), Rule("score", threshold=0.3)
    with pytest.warns(UpliftWarning, match=f"week=3.*{how}|{how}.*week=3"):
        found = log.uplift.monitor(rule, time="week", **MONEY)
    without = log.filter(pl.col("week") != 3).uplift.monitor(rule, time="week", **MONEY)
    assert_same(found.filter(pl.col("period") != 3), without)
    assert found.select(RUNNING).row(2) == found.select(RUNNING).row(1)
    assert found["loss_since"][-1] == 4
    assert found["estimate"][2] is None


def test_before_any_period_counts_the_running_figures_are_null():
    log = weekly([0.3, 0.3]).filter(pl.col("treatment") | (pl.col("week") == 2))
    with pytest.warns(UpliftWarning, match="week=1.*no control"):
        found = log.uplift.monitor(time="week")
    assert found.select(RUNNING).row(0) == (None, None, None, None, None, "unclear")
    assert found["running"][1] == found["estimate"][1]
    with pytest.warns(UpliftWarning, match="no control"):
        assert log.filter(week=1).uplift.monitor(time="week")["running"].item() is None


@pytest.mark.in_turn("adapter")
@pytest.mark.parametrize("answers", [(False, True), (0, 1), (0.0, 1.0), (" No", "yes")])
def test_only_the_selected_are_read(adapter, answers):
    log = weekly([0.1, 0.2, 0.1]).with_columns(chance=0.8)
    selected = (pl.col("score") >= 0.5) & (pl.col("week") != 2)
    no, yes = map(pl.lit, answers)
    whole = log.with_columns(
        pl.when(selected).then(pl.col("week", "outcome")),
        pl.when(selected).then(pl.col("chance")).otherwise(0),
        treatment=pl.when(selected).then(pl.col("treatment").cast(pl.Int64)).otherwise(-1),
        chosen=pl.when(selected).then(yes).otherwise(no),
    )
    expected = log.filter(selected).uplift.monitor(time="week", propensity="chance")
    found = adapter.monitor(whole, "chosen", time="week", propensity="chance")
    assert_same(found.cast(expected.schema).drop("share"), expected.drop("share"))


def test_a_rule_gives_what_its_column_does():
    log, rule = weekly([0.2] * 3), Rule("score", threshold=0.4)
    expected = rule.apply(log).uplift.monitor("treat", time="week", **MONEY)
    assert_same(log.uplift.monitor(rule, time="week", **MONEY), expected)


def test_each_segment_is_watched_on_its_own_periods():
    log = weekly([0.3, 0.3, 0.0, 0.0], 4000).with_columns(side=pl.col("person") % 2)
    log = log.filter((pl.col("side") == 0) | (pl.col("week") != 3))
    options = {"time": "week", "cluster": "person", **MONEY}
    found = log.uplift.monitor(by="side", **options)
    assert found.filter(period=4)["loss_since"].to_list() == [3, 4]
    for side in (0, 1):
        expected = log.filter(side=side).uplift.monitor(**options)
        assert_same(found.filter(side=side).drop("side"), expected)


def test_totals_give_what_their_people_do():
    log = weekly([0.3, 0.3, 0.0])
    totals = log.group_by("week", "treatment").agg(n=pl.len(), buyers=pl.col("outcome").sum())
    found = totals.uplift.monitor(time="week", outcome=Totals(count="n", successes="buyers"))
    assert_same(found, log.uplift.monitor(time="week"))


@pytest.mark.parametrize(("lost", "status"), [(28, "negative"), (20, "unclear"), (-28, "gain")])
def test_the_status_is_unclear_only_while_the_running_interval_holds_0(lost, status):
    log = pl.DataFrame({"week": np.arange(12).repeat(2), "treatment": [0, 1] * 12, "n": 5000})
    won = Totals("n", successes=500 - lost * pl.col("treatment"))
    found = log.uplift.monitor(time="week", outcome=won)
    assert found["status"][-1] == status
    holds = (found["running_low"] <= 0) & (found["running_high"] >= 0)
    assert (found["status"] == "unclear").to_list() == holds.to_list()


def test_a_gain_that_is_known_exactly_raises_no_alarm_by_rounding():
    log = pl.DataFrame({"week": np.arange(20).repeat(np.arange(20) + 3), "effect": 0.1})
    found = log.uplift.monitor(time="week", outcome=Effects("effect"))
    assert set(found["status"]) == {"gain"}


@pytest.mark.parametrize("name", ["Spend, 0.2% base rate", "No control buys"])
def test_periods_that_lack_buyers_raise_few_false_alarms(name):
    found = rates(WORLDS[name], 200)
    assert max(found["loss"], found["drop"]) <= 0.035
    assert found["held"] >= 0.94


def test_a_period_of_few_rows_takes_students_multiplier():
    log = pl.DataFrame({"week": 1, "treatment": [0, 1] * 5, "outcome": np.arange(10.0) ** 2})
    row = log.uplift.monitor(time="week", horizon=1).row(0, named=True)
    control, treated = (np.var(log["outcome"].to_numpy()[arm::2], ddof=1) for arm in (0, 1))
    variances = treated, (treated + control) / 2  # the smaller one is raised to the pooled one
    assert row["running_high"] - row["running"] == pytest.approx(
        student.isf(0.025, 9) * np.sqrt(sum(variances) / 5), rel=0.05
    )


def test_a_real_loss_is_caught():
    found = rates(WORLDS["A fall half-way"], 200)
    assert found["loss"] >= 0.8
    assert found["drop"] >= 0.99


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"horizon": 2},
            "3 distinct values, and horizon=2.*new call.*truncate.*changes the earlier",
        ),
        ({"time": "score"}, "distinct values, and horizon=52"),
        ({"horizon": 401}, "horizon.*400"),
        ({"horizon": 0}, "horizon"),
        ({"time": None}, "time= needs a column"),
        ({"cumulative": True}, "needs outcome=Totals"),
        ({"cumulative": "yes"}, "True, False or None"),
        ({"level": None}, "monitor needs a level"),
        ({"within": "person"}, "monitor does not take within="),
        ({"fold": "person"}, "monitor does not take fold="),
        ({"cost": 1}, "need value="),
        ({"rule": ["treatment", "outcome"]}, "one rule, not 2"),
        ({"rule": Rule("score", share=0.2)}, "share rule"),
        ({"rule": Rule("score", threshold=2)}, "selects nobody"),
        ({"rule": "person"}, "other than 0 and 1"),
        ({"by": {"period": "person"}}, "would clash"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(UpliftError, match=message):
        weekly([0.1] * 3).uplift.monitor(**{"time": "week"} | options)
