"""`policy`, against definitions that go row by row."""

from contextlib import nullcontext

import numpy as np
import polars as pl
import pytest
from scipy import stats

from tests import oracle
from tests.trials import assert_same, design_of, simulate
from uplift_frames import Effects, Totals, UpliftError, UpliftWarning, datasets

MONEY = {"value": "worth", "cost": "cost", "incurred": "paid"}
TOTALS = ("incremental", "total_cost", "profit", "vs_everybody", "vs_random", "vs_reference")
ARMS = np.array(["none", "letter", "call"])
ASSIGN = {"assign": "offer", "treatment": "arm", "control": "none"}
DESIGNS = [(), ("weight", "propensity"), ("weight", "cluster")]


def promotion(n=600, *design, **options):
    data, rng = simulate(n, *design, **options), np.random.default_rng(1)
    data |= {"rule": data["score"] > 0.4, "current": data["other"] > 0.9}
    data |= {"worth": rng.uniform(3, 9, n), "call_cost": rng.uniform(1, 2, n)}
    data["paid"] = (data["outcome"] > 0) * (0.1 + data["treatment"]) * rng.random(n)
    second = rng.random(n)[data.get("cluster", np.arange(n))] < 0.5
    data["arm"] = ARMS[data["treatment"] * (1 + second)]
    data["offer"], data["old_offer"] = (
        ARMS[(3 * (data[s] % 1)).astype(int)] for s in ("score", "other")
    )
    return data


def by_term(table, column="estimate"):
    return dict(zip(table["term"], table[column], strict=True))


def earnings(data, people, arm=None):
    """Extra outcome, cost and profit per person in the frame, from treating these people."""
    weight, (treated, control) = oracle.weights(data), oracle.arm_weights(data)
    treated = treated * (True if arm is None else data["arm"] == arm)

    def extra(y):
        effect = oracle.mean(y, treated * people) - oracle.mean(y, control * people)
        return oracle.mean(people, weight) * effect

    cost = {None: data["cost"], "letter": 0.5, "call": data["call_cost"]}[arm]
    spent = oracle.mean(people * cost, weight) + extra(data["paid"])
    return np.array([extra(data["outcome"]), spent, extra(data["worth"] * data["outcome"]) - spent])


def shared_terms(own):
    ratios = {"roi": own[2] / own[1], "cost_per_incremental": own[1] / own[0]}
    return dict(zip(TOTALS[:3], own, strict=True)) | ratios


def yes_no_terms(data):
    rule, share = data["rule"], oracle.mean(data["rule"], oracle.weights(data))
    own, effect = earnings(data, rule), oracle.effect(data, rule)
    everybody = own[2] + earnings(data, ~rule)[2]
    lift = effect / oracle.mean(data["outcome"], oracle.arm_weights(data)[1] * rule)
    return {"share": share, "effect": effect, "lift": lift, **shared_terms(own)} | {
        "vs_everybody": own[2] - everybody,
        "vs_random": own[2] - share * everybody,
        "vs_reference": own[2] - earnings(data, data["current"])[2],
    }


def assigned_terms(data):
    def earned(column):
        return sum(earnings(data, data[column] == arm, arm) for arm in ARMS[1:])

    shares = {arm: oracle.mean(data["offer"] == arm, oracle.weights(data)) for arm in ARMS[1:]}
    random = sum(
        share * earnings(data, data["offer"] == group, arm)[2]
        for arm, share in shares.items()
        for group in ARMS
    )
    own = earned("offer")
    return {"share": sum(shares.values()), **shared_terms(own)} | {
        "vs_random": own[2] - random,
        "vs_reference": own[2] - earned("old_offer")[2],
    }


def ask(adapter, data, kind, **options):
    design = design_of(data)
    if kind is yes_no_terms:
        return adapter.policy(data, "rule", reference="current", **MONEY, **design | options)
    if "propensity" in design:
        data = data | {"p0": 1 - data["propensity"], "p": data["propensity"] / 2}
        design["propensity"] = {"none": "p0", "letter": "p", "call": "p"}
    money = MONEY | {"cost": {"letter": 0.5, "call": "call_cost"}}
    table = adapter.policy(data, reference="old_offer", **ASSIGN | money | design | options)
    return table.filter(pl.col("term") != "vs_best_arm")  # a corrected minimum, tested on its own


def scales(data, terms):
    return np.array([oracle.weights(data).sum() if term in TOTALS else 1 for term in terms])


@pytest.mark.either_client
@pytest.mark.parametrize("kind", [yes_no_terms, assigned_terms])
@pytest.mark.in_turn("kind")
def test_every_term_matches_its_definition(any_adapter, kind):
    data = promotion(600, "weight", "propensity")
    table, expected = ask(any_adapter, data, kind), kind(data)
    assert table["term"].to_list() == list(expected)
    np.testing.assert_allclose(table["estimate"], scales(data, expected) * [*expected.values()])


@pytest.mark.parametrize("design", DESIGNS, ids=str)
@pytest.mark.parametrize("kind", [yes_no_terms, assigned_terms])
def test_every_influence_matches_finite_differences(eager, kind, design, monkeypatch):
    monkeypatch.setattr("uplift_frames._inference.covariance.FEW_CLUSTERS", 0)
    data = promotion(200, *design, binary=False, clusters=120)
    data["outcome"] += 100  # so far from 0 that it is centred
    expected = oracle.finite_difference_error(data, lambda d: np.array([*kind(d).values()]))
    table = ask(eager, data, kind)
    np.testing.assert_allclose(table["std_error"], scales(data, table["term"]) * expected, 1e-4)


@pytest.mark.parametrize("kind", [yes_no_terms, assigned_terms])
def test_few_clusters_are_jackknifed_beside_a_segment_with_many(eager, kind):
    few, many = promotion(600, "cluster", clusters=30), promotion(900, "cluster", clusters=400)
    both = {name: np.append(few[name], many[name]) for name in few}
    table = ask(eager, both | {"part": np.arange(1_500) >= 600}, kind, by="part")
    alone = [ask(eager, each, kind) for each in (few, many)]
    assert_same(table.drop("part"), pl.concat(alone))
    expected = oracle.jackknife_error(few, lambda d: np.array([*kind(d).values()]))
    smooth = ~np.isin(alone[0]["term"], ["lift", "roi", "cost_per_incremental"])
    expected = (scales(few, alone[0]["term"]) * expected)[smooth]
    np.testing.assert_allclose(alone[0]["std_error"].filter(smooth), expected)


@pytest.mark.either_client
@pytest.mark.parametrize("kind", [yes_no_terms, assigned_terms])
def test_clustered_errors_are_the_same_on_spark(spark_adapter, eager, kind):
    data = promotion(900, "cluster", clusters=400 if kind is yes_no_terms else 40)
    assert_same(ask(spark_adapter, data, kind), ask(eager, data, kind))


def test_resolution_streams_and_changes_nothing(eager):
    data = promotion()
    assert_same(*(ask(eager, data, yes_no_terms, by="group", resolution=r) for r in (None, 10)))


def test_adjustment_moves_effects_and_leaves_the_base_of_lift(eager):
    data = promotion(2_000, binary=False)
    data["outcome"] += 5 + 2 * data["covariate"]
    data["rule"] = data["covariate"] > 0
    found = by_term(eager.policy(data, "rule", adjust="covariate"))
    effect = oracle.effect(data | {"outcome": oracle.adjusted(data, ["covariate"])}, data["rule"])
    base = data["outcome"][data["rule"] & (data["treatment"] == 0)].mean()
    assert (found["effect"], found["lift"]) == pytest.approx((effect, effect / base))


def test_ratios_take_fiellers_bounds_and_lift_is_lopsided(eager):
    data, z = promotion(3_000), stats.norm.ppf(0.975)
    rows = {row["term"]: row for row in ask(eager, data, yes_no_terms).iter_rows(named=True)}
    for bound in (rows["roi"]["conf_low"], rows["roi"]["conf_high"]):
        # At a bound, profit less that multiple of the cost can just be told from 0.
        dearer = data | {name: data[name] * (1 + bound) for name in ("cost", "paid")}
        table = ask(eager, dearer, yes_no_terms)
        assert abs(by_term(table)["profit"]) == pytest.approx(
            z * by_term(table, "std_error")["profit"]
        )
    low, lift, high = (1 + rows["lift"][name] for name in ("conf_low", "estimate", "conf_high"))
    assert low * high == pytest.approx(lift**2)
    assert np.log(high / lift) == pytest.approx(z * rows["lift"]["std_error"] / lift)


def test_a_denominator_of_zero_is_null_and_one_near_zero_is_unbounded(eager):
    data = promotion(400)
    assert by_term(eager.policy(data, value=1))["roi"] is None
    data["outcome"] = (
        data["cost"] - (oracle.effect(data | {"outcome": data["cost"]}) + 0.001) * data["treatment"]
    )
    row = eager.policy(data, value=1, cost=1).filter(term="cost_per_incremental").row(0, named=True)
    assert row["estimate"] == pytest.approx(1 / oracle.effect(data))
    assert (row["conf_low"], row["conf_high"]) == (-np.inf, np.inf)


def test_few_responders_take_the_interval_of_at_k(eager):
    data = promotion(100)
    bounds = ["estimate", "conf_low", "conf_high"]
    top = eager.at_k(data, n=int(data["rule"].sum()))
    assert_same(eager.policy(data, "rule").filter(term="effect").select(bounds), top.select(bounds))


@pytest.mark.either_client
def test_a_threshold_is_the_rule_that_cutoff_counted(any_adapter):
    data, models = promotion(2_000, ties=True), {"score": ["score", "other"]}
    best = any_adapter.cutoff(data, value=5, cost=1, **models)
    chosen = dict(zip(best["model"], best["threshold"], strict=True))
    table = any_adapter.policy(data, threshold=chosen, value=5, cost=1, **models).filter(
        term="profit"
    )
    assert table["rule"].to_list() == ["score", "other"]
    np.testing.assert_allclose(table["estimate"], best["naive"])
    np.testing.assert_allclose(table["std_error"], best["std_error"])


@pytest.mark.parametrize("nobody", [None, np.nan, {"score": None}, np.inf], ids=str)
def test_nobody_earns_exactly_nothing(eager, nobody):
    data = promotion()
    data["outcome"] = data["outcome"] * data["cost"] * (data["group"] > 0)  # spend
    with nullcontext() if nobody == np.inf else pytest.warns(UpliftWarning, match="from choose"):
        table = eager.policy(data, threshold=nobody, **MONEY)
    for term in ("share", "incremental", "total_cost", "profit", "vs_random"):
        assert table.filter(term=term).row(0)[2:] == (0, 0, 0, 0)
    for term in ("effect", "lift", "roi", "cost_per_incremental"):
        assert table.filter(term=term).row(0)[2:] == (None,) * 4
    everybody = by_term(eager.policy(data, **MONEY))["profit"]
    assert by_term(table)["vs_everybody"] == pytest.approx(-everybody)


def test_everybody_gains_nothing_over_itself_and_needs_no_score(eager):
    data = promotion()
    del data["score"]
    table = pl.DataFrame(data).uplift.policy()
    assert set(table["rule"]) == {"everybody"}
    assert table["term"].to_list() == [
        "share",
        "effect",
        "lift",
        "incremental",
        "vs_everybody",
        "vs_random",
    ]
    assert table.select("estimate", "std_error")[[0, 4, 5]].rows() == [(1, 0), (0, 0), (0, 0)]


def test_population_scales_the_totals_alone(eager):
    data = promotion()
    small, large = (ask(eager, data, yes_no_terms, by="group", population=p) for p in (None, 6_000))
    factor = pl.when(pl.col("term").is_in(TOTALS)).then(10).otherwise(1)
    assert_same(large, small.with_columns(pl.col("estimate", "std_error", "^conf_.*$") * factor))


def test_rules_and_arms_are_read_as_people_type_them(eager):
    data = promotion()
    typed = data | {"rule": np.where(data["rule"], " Yes", "no"), "current": 1 * data["current"]}
    typed["offer"] = np.char.add(np.char.upper(data["offer"]), " ")
    for kind in (yes_no_terms, assigned_terms):
        assert_same(ask(eager, typed, kind), ask(eager, data, kind))
    assert_same(ask(eager, data, assigned_terms, control=None), ask(eager, data, assigned_terms))


def test_an_assignment_to_one_arm_is_a_yes_no_rule(eager):
    data = promotion()
    assigned = eager.policy(data, assign="rule", value=5, cost={1: "cost"})
    plain = eager.policy(data, "rule", value=5, cost="cost")
    assigned = assigned.with_columns(pl.col("term").replace("vs_best_arm", "vs_everybody"))
    assert_same(assigned, plain.filter(pl.col("term").is_in(assigned["term"].to_list())))


def test_expressions_and_several_outcomes_equal_separate_calls(eager):
    data = promotion()
    rules = {"rule": pl.col("score") > 0.4, "current": "current"}
    table = eager.policy(data, rules, outcome=["outcome", "paid"])
    assert table.columns[:3] == ["rule", "outcome", "term"]
    separate = [eager.policy(data, r, outcome=y) for y in ("outcome", "paid") for r in rules]
    assert_same(table.drop("outcome"), pl.concat(separate))


@pytest.mark.parametrize("kind", [yes_no_terms, assigned_terms])
def test_totals_equal_a_row_for_each_person(eager, kind):
    data = promotion(300) | {"people": np.arange(300) % 3}
    expanded = oracle.take(data, np.arange(300).repeat(data["people"]))
    totals = Totals(count="people", each="outcome")
    assert_same(ask(eager, data, kind, outcome=totals), ask(eager, expanded, kind))


def test_effects_are_averaged_over_the_selected(eager):
    data = promotion(binary=False)
    table = eager.policy(data, "rule", outcome=Effects("outcome"), value="worth", cost="cost")
    gain = data["rule"] * (data["worth"] * data["outcome"] - data["cost"])
    assert "lift" not in by_term(table)
    assert by_term(table)["effect"] == pytest.approx(data["outcome"][data["rule"]].mean())
    assert table.filter(term="profit").select("estimate", "std_error").row(0) == pytest.approx(
        (gain.sum(), 600 * stats.sem(gain))
    )


def test_an_outcome_that_does_not_vary_among_the_selected_warns(eager):
    data = promotion()
    data["outcome"] = np.where(data["rule"], 2.0, data["outcome"] - 0.5)
    with pytest.warns(UpliftWarning, match="intervals are null.*does not vary"):
        table = eager.policy(data, "rule", weight="cost")
    assert table.filter(term="effect")["conf_low"].item() is None


def test_the_selected_need_both_arms(eager):
    data = promotion()
    data["rule"] &= (data["treatment"] == 1) | (data["group"] > 0)
    with pytest.raises(UpliftError, match=r"selected by 'rule' have \d+ treated, no control"):
        eager.policy(oracle.take(data, data["group"] == 0), "rule")
    with pytest.warns(UpliftWarning, match="group=0, the people selected"):
        table = eager.policy(data, "rule", by="group").filter(term="incremental")
    assert table["estimate"].is_null().to_list() == [True, False, False]


@pytest.fixture(scope="module")
def log():
    full = datasets.make_campaign(60_000).with_columns(live=pl.col("score") >= 0.04)
    return full.filter((pl.col("treatment") == 0) | pl.col("live"))


@pytest.mark.parametrize(("edge", "known"), [(0.08, True), (0.0, False)])
def test_a_log_gives_the_rules_own_terms(eager, log, edge, known):
    money = {"value": 40, "cost": 1.5}
    with pytest.warns(UpliftWarning, match="left out by 'live' have no treated") as caught:
        found = by_term(eager.policy(log, "live", reference=pl.col("score") >= edge, **money))
    assert len(caught) == 1
    assert found["profit"] == pytest.approx(
        by_term(eager.policy(log.filter("live"), **money))["profit"]
    )
    assert found["vs_everybody"] is found["vs_random"] is None
    assert (found["vs_reference"] is not None) == known


@pytest.mark.parametrize(
    ("threshold", "reference", "nulls"),
    [
        (0.04, 0.08, "vs_everybody vs_random"),
        (0.08, 0.04, "vs_everybody vs_random"),
        (0.08, 0.02, "vs_everybody vs_random vs_reference"),
        (
            0.02,
            0.08,
            "effect lift incremental profit roi cost_per_incremental "
            "vs_everybody vs_random vs_reference",
        ),
    ],
)
def test_a_threshold_finds_the_gap_in_a_log(eager, log, threshold, reference, nulls):
    with pytest.warns(UpliftWarning, match="do not overlap") as caught:
        table = eager.policy(
            log, threshold=threshold, reference=pl.col("score") >= reference, value=40, cost=1.5
        )
    assert len(caught) == 1
    for column in ("estimate", "conf_low"):
        assert table.filter(pl.col(column).is_null())["term"].to_list() == nulls.split()


def test_a_threshold_finds_drift_among_the_selected(eager):
    data = promotion(3_000)
    data["treatment"] = np.random.default_rng(2).random(3_000) < np.where(
        data["score"] > 0.7, 0.9, 0.5
    )
    with pytest.warns(UpliftWarning, match="varies with the score") as caught:
        eager.policy(data, threshold=0.4, reference="current")
    assert len(caught) == 1


def test_a_float32_score_equals_the_threshold_as_typed(eager):
    data = promotion()
    data["score"] = data["score"].round(1).astype(np.float32)
    share = by_term(eager.policy(data, threshold=0.7))["share"]
    assert share == pytest.approx(pl.Series(data["score"]).ge(0.7).mean())


def test_spend_takes_the_interval_of_at_k(eager):
    data = datasets.make_campaign(3_000).with_columns(outcome="spend", score=pl.col("score") > 0.08)
    top = eager.at_k(data, n=data["score"].sum()).row(0, named=True)
    row = eager.policy(data, "score").filter(term="effect").row(0, named=True)
    assert row["conf_high"] - row["estimate"] != pytest.approx(row["estimate"] - row["conf_low"])
    assert (row["conf_low"], row["conf_high"]) == pytest.approx((top["conf_low"], top["conf_high"]))


def test_many_rows_are_counted_to_the_same_sums(eager):
    data = promotion(100_000, "weight", binary=False)
    for kind in (yes_no_terms, assigned_terms):
        assert_same(*(ask(eager, data, kind, by="group", resolution=r) for r in (None, 10)))


@pytest.mark.parametrize("design", [{}, {"weight": "cost"}, {"cluster": "unit"}], ids=str)
def test_unequal_holdouts_warn_until_propensities_are_given(eager, design):
    data = promotion(3_000) | {"unit": np.arange(3_000)}
    data["chance"] = np.where(data["current"], 0.9, 0.5)
    data["treatment"] = np.random.default_rng(2).random(3_000) < data["chance"]
    with pytest.warns(UpliftWarning, match="by the reference are treated.*propensity="):
        eager.policy(data, reference="current", **design)
    eager.policy(data, reference="current", propensity="chance", **design)


def test_sound_trials_do_not_look_uneven(eager, recwarn):
    rng, size = np.random.default_rng(0), 200_000
    data = {"part": np.arange(size) % 2_000, "treatment": rng.random(size) < 0.95}
    data |= {"rule": rng.random(size) < 0.6, "current": rng.random(size) < 0.05}
    eager.policy(data | {"outcome": rng.random(size)}, "rule", reference="current", by="part")
    store = np.arange(size) % 300
    data = {"store": store, "treatment": rng.random(300)[store] < 0.8, "rule": store < 100}
    eager.policy(data | {"outcome": rng.random(size)}, "rule", cluster="store")
    assert not [warning for warning in recwarn if "differs" in str(warning.message)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rule": "rule", "threshold": None}, "pass one of them"),
        ({"rule": "rule", "assign": "offer"}, "pass one of them"),
        ({"rule": []}, "rule is empty"),
        ({"rule": "score"}, "other than 0 and 1"),
        ({"threshold": "high"}, "must be a number"),
        ({"threshold": 2**60}, r"2\*\*53"),
        ({"threshold": {"scores": 1}}, "Did you mean 'score'"),
        ({"threshold": {"score": 1}, "score": ["score", "other"]}, "lacks the model 'other'"),
        ({"cost": 1}, "need value="),
        ({"incurred": "paid"}, "need value="),
        ({"value": 1, "cost": {1: 1}}, "with assign= or a rule of arms"),
        ({"value": 1, "outcome": ["outcome", "paid"]}, "takes one outcome"),
        ({"within": "group"}, "does not take within="),
        ({"fold": "group"}, "does not take fold="),
        (ASSIGN | {"value": 1, "cost": 1}, "maps each arm"),
        (ASSIGN | {"value": 1, "cost": {"call": 1}}, "'letter' .* has no cost"),
        (ASSIGN | {"value": 1, "cost": {"call": 1, "leter": 1}}, "Did you mean 'letter'"),
        (
            ASSIGN | {"value": 1, "cost": {"call": 1, "letter": 1}, "treated": "call"},
            "not in treated",
        ),
        (ASSIGN | {"treated": "call"}, "not among the arms"),
        (ASSIGN | {"propensity": "cost"}, "maps each arm"),
        ({"assign": "offer", "outcome": Effects("outcome")}, "Effects"),
    ],
)
def test_errors(eager, options, message):
    with pytest.raises(UpliftError, match=message):
        eager.policy(promotion(), **options)
