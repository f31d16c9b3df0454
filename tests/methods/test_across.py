"""`across` against `by=`, a regression, the textbook's formulas, and null trials."""

from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats

import uplift_frames
from tests.calls import BOTH, EVERY_DESIGN, designs
from tests.simulations import across as simulation
from tests.simulations.across import Trial
from tests.simulations.bounds import outside
from tests.trials import assert_same, design_of, simulate
from uplift_frames import Effects, Ratio, UpliftError, UpliftWarning

INTERVAL = ["estimate", "std_error", "conf_low", "conf_high"]
TESTS = ["difference", "difference_low", "difference_high", "p_value", "p_adjusted", "p_any"]
DATA = simulate(1_800)


def with_outcome(data, kind):
    rare = data["outcome"] * (data["cost"] > 1.4)
    return data | {"outcome": {"rare": rare, "spend": rare * np.exp(data["covariate"])}[kind]}


@designs([(), EVERY_DESIGN])
@pytest.mark.parametrize("kind", ["rare", "spend"])
@pytest.mark.parametrize(
    ("metric", "method", "options"),
    [
        ("effect", "at_k", {"k": 1}),
        ("at_k", "at_k", {"k": 0.4}),
        ("qini", "qini", {}),
        ("auuc", "auuc", {}),
    ],
)
def test_each_group_has_the_interval_of_by(eager, quiet, metric, method, options, kind, design):
    data = with_outcome(simulate(1_800, *design, clusters=900), kind)
    study = design_of(data) | ({"adjust": "covariate"} if design else {})
    found = eager.across(
        data, ["group", "channel"], metric, k=options["k"] if metric == "at_k" else None, **study
    )
    expected = [eager.run(method, data, by=by, **options, **study) for by in ("group", "channel")]
    assert_same(found[INTERVAL], pl.concat(table[INTERVAL] for table in expected), 1e-6)
    assert found["label"].to_list() == ["0", "1", "2", "0", "1"]
    assert found["n"].sum() == pytest.approx(2 * data.get("weight", np.ones(1_800)).sum())


@pytest.mark.parametrize(("metric", "k"), [("effect", None), ("at_k", 0.5)])
def test_a_ratio_has_the_interval_of_by_and_over_ones_the_tests_of_its_numerator(eager, metric, k):
    data = simulate(1_800, binary=False) | {"ones": np.ones(1_800)}
    ratio = Ratio("outcome", "cost")
    found = eager.across(data, "group", metric, k=k, outcome=ratio)
    assert_same(found[INTERVAL], eager.at_k(data, k or 1, by="group", outcome=ratio)[INTERVAL])
    over_ones = eager.across(data, "group", metric, k=k, outcome=Ratio("outcome", "ones"))
    assert_same(over_ones[TESTS], eager.across(data, "group", metric, k=k)[TESTS], 1e-2)


def test_differences_and_their_tests_are_the_textbooks_on_a_large_even_trial(eager):
    rng, sizes = np.random.default_rng(0), np.array([8_000, 16_000, 40_000])
    group, treated = np.arange(3).repeat(sizes), np.arange(sizes.sum()) % 2
    outcome = (1 + group) * rng.standard_normal(len(group)) + 0.05 * treated * (group == 0)
    table = eager.across({"group": group, "treatment": treated, "outcome": outcome}, "group")
    arms = [[outcome[(group == g) & (treated == t)] for t in (0, 1)] for g in range(3)]
    effects = np.array([one.mean() - zero.mean() for zero, one in arms])
    variances = np.array([sum(arm.var(ddof=1) / len(arm) for arm in pair) for pair in arms])
    for g, row in enumerate(table.iter_rows(named=True)):
        others = np.where(np.arange(3) == g, 0, sizes) / (sizes.sum() - sizes[g])
        difference = effects[g] - others @ effects
        error = np.sqrt(variances[g] + others**2 @ variances)
        assert row["difference"] == pytest.approx(difference)
        assert row["difference_high"] - difference == pytest.approx(1.96 * error, rel=0.005)
        assert row["p_value"] == pytest.approx(2 * stats.norm.sf(abs(difference) / error), 0.03)
    cochran = ((effects - np.average(effects, weights=1 / variances)) ** 2 / variances).sum()
    assert table["p_any"].to_list() == pytest.approx([stats.chi2.sf(cochran, 2)] * 3, rel=0.03)


@pytest.mark.parametrize("clusters", [0, 2_000])
def test_p_any_matches_the_interaction_test_of_a_regression_with_robust_errors(clusters):
    trial = Trial("normal", (4_000, 6_000, 10_000), clusters=clusters, gap=0.05)
    ours, theirs = simulation.beside_regression(trial, 5)
    np.testing.assert_allclose(ours, theirs, atol=0.01)


def test_holm_runs_over_all_columns_of_a_model_and_counts_two_groups_once(eager):
    outcomes = ["outcome", "covariate"]
    table = eager.across(DATA, ["channel", "group"], "qini", by="week", outcome=outcomes, **BOTH)
    families = table.partition_by("week", "outcome", "model", maintain_order=True)
    assert_same(pl.concat(families), table)
    assert len(families) == 12
    for family in families:
        p_values = family["p_value"].to_numpy()[1:]
        steps = {p: min(1, p * (p_values >= p).sum()) for p in p_values}
        holm = [max(step for smaller, step in steps.items() if smaller <= p) for p in p_values]
        np.testing.assert_allclose(family["p_adjusted"], [holm[0], *holm])
        np.testing.assert_allclose(family["p_any"][:2], family["p_value"][:2])


def test_a_group_without_an_estimate_takes_no_part(eager):
    frame = pl.DataFrame(DATA)
    lone = frame.head(9).with_columns(group=pl.lit(-1, pl.Int64), treatment=pl.lit(1, pl.Int64))
    with pytest.warns(UpliftWarning, match="group=-1.* no control") as caught:
        table = eager.across(pl.concat([lone, frame]), "group")
    assert len(caught) == 1
    assert table.select(*INTERVAL, *TESTS).row(0) == (None,) * 10
    assert_same(table[1:], eager.across(frame, "group"))


def test_a_tiny_group_hardly_weakens_the_test_of_the_others(eager, quiet):
    frame = next(Trial("normal", (1_000,) * 3, gap=0.5).frames(1))
    tiny = frame.head(4).with_columns(group=None, treatment=pl.Series([True, False] * 2))
    alone, beside = (
        eager.across(each, "group")["p_any"][0]
        for each in (frame, pl.concat([frame, tiny], how="vertical_relaxed"))
    )
    assert alone < beside < 10 * alone < 0.05


def test_a_small_group_without_buyers_is_not_sure_to_differ(eager):
    data = DATA | {"small": np.arange(1_800) < 12}
    data["outcome"] = data["outcome"] * ~data["small"]
    assert eager.across(data, "small")["p_value"][0] > 0.3


def test_with_one_group_the_tests_are_null_and_other_columns_keep_theirs(eager):
    with pytest.warns(UpliftWarning, match="no other group of column 'same'"):
        table = eager.across(DATA | {"same": np.ones(1_800)}, ["same", "group"])
    assert table["estimate"][0] == pytest.approx(eager.at_k(DATA, 1)["estimate"].item())
    assert table[TESTS].row(0) == (None,) * 6
    assert_same(table[1:], eager.across(DATA, "group"))


def test_a_segment_without_an_arm_is_null_with_one_warning(eager):
    data = DATA | {"treatment": DATA["treatment"] * DATA["channel"]}
    with pytest.warns(UpliftWarning, match="channel=0, group=0.* no treated") as caught:
        table = eager.across(data, "group", by="channel")
    assert len(caught) == 1
    assert table["p_adjusted"].is_null().to_list() == [True] * 3 + [False] * 3


@pytest.mark.parametrize(("metric", "k"), [("effect", None), ("at_k", 0.5), ("qini", None)])
def test_a_streamed_frame_gives_nearly_the_exact_tests(metric, k):
    frame = pl.DataFrame(simulate(3_000, "cluster", clusters=900))
    options = {"columns": ["group", "channel"], "metric": metric, "k": k, "cluster": "cluster"}
    streamed = frame.lazy().uplift.across(**options, resolution=512).collect()
    assert_same(streamed, frame.uplift.across(**options), rel_tol=0.02, abs_tol=1e-3)


@pytest.mark.parametrize("value", [False, True, 0.0, 0.1])
def test_an_outcome_that_never_varies_shows_no_difference(eager, quiet, value):
    data = DATA | {"outcome": np.full(1_800, value)}
    table = eager.across(data, "group", weight="cost")
    least = table.select(pl.min_horizontal(pl.min("p_any", "p_value"))).item()
    assert least > 0.9 if isinstance(value, bool) else least is None


def test_p_any_is_null_where_the_groups_outnumber_the_clusters_that_they_share(eager):
    frame = next(Trial("normal", (200,) * 30, clusters=24).frames(1))
    with pytest.warns(UpliftWarning, match="p_any is null.*read p_adjusted"):
        table = eager.across(frame, "group", cluster="cluster")
    assert table.select("p_any", "p_adjusted").null_count().row(0) == (30, 0)


def test_what_clusters_share_cancels_between_the_groups_that_they_span(eager):
    rng, store = np.random.default_rng(0), np.arange(6_000) // 20
    data = {"store": store, "treatment": store % 2, "half": np.arange(6_000) % 2}
    data["outcome"] = 5 * rng.standard_normal(300)[store] + rng.standard_normal(6_000)
    row = eager.across(data, "half", cluster="store").row(0, named=True)
    assert row["std_error"] > 0.5
    assert row["difference_high"] - row["difference"] == pytest.approx(1.97 * 4 / 6_000**0.5, 0.15)


def test_effects_are_compared_as_welch_does(eager):
    halves = [DATA["covariate"][DATA["channel"] == half] for half in (0, 1)]
    table = eager.across(DATA, "channel", outcome=Effects("covariate"))
    expected = stats.ttest_ind(*halves, equal_var=False).pvalue
    assert table["p_any"][0] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("trial", "metric"),
    [
        (Trial(sizes=(30, 100, 300, 600), rate=0.1), "effect"),
        (Trial("spend", (200,) * 6, 0.1, rate=0.1), "effect"),
        (Trial("normal", (100,) * 8, 0.1), "qini"),
        (Trial("normal", (50,) * 8, clusters=16), "effect"),
    ],
    ids=lambda each: getattr(each, "label", each),
)
def test_null_trials_give_few_findings(trial, metric):
    joint, holm = simulation.findings(trial, 300, [metric])[metric]
    assert not outside({"p_any": joint, "p_adjusted": holm}, 5, 300, only="high")


def test_labels_are_text_in_the_keys_order_and_null_is_a_group(adapter):
    keys = {
        "size": [10, 9, None],
        "name": ["b", None, "a"],
        "day": [date(2026, 2, 1), date(2026, 1, 1), date(2026, 2, 1)],
    }
    columns = {name: pl.Series(values).gather(DATA["group"]) for name, values in keys.items()}
    columns["name"] = columns["name"] + pl.Series(["", " "] * 900)
    frame = pl.DataFrame(DATA | columns | {"big": DATA["cost"] > 1})
    if adapter.name == "pandas":
        found = adapter.table(
            frame.to_pandas().astype({"size": "Int64"}).uplift.across([*keys, "big"])
        )
    else:
        found = adapter.across(frame, [*keys, "big"])
    labels = ["9", "10", None, "a", "b", None, "2026-01-01", "2026-02-01", "False", "True"]
    assert found["label"].to_list() == labels


def test_an_expression_bins_a_column_and_a_dict_names_it():
    frame = pd.DataFrame(DATA)
    table = frame.uplift.across({"cost band": lambda df: pd.cut(df["cost"], [0, 1, 2])})
    assert table[["column", "label"]].to_numpy().tolist() == [
        ["cost band", "(0, 1]"],
        ["cost band", "(1, 2]"],
    ]


def test_the_effect_needs_no_score():
    frame = pl.DataFrame(DATA).drop("score")
    table = frame.uplift.across("group")
    assert table["model"].to_list() == [None] * 3
    assert_same(table, uplift_frames.across(frame, "group"))


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("covariate", {}, r"'covariate' \(across\) has 1,800 distinct values.* 50 at most.*qcut"),
        ([], {}, "needs a column"),
        ("outcome", {}, "before the treatment"),
        ("treatment", {}, "before the treatment"),
        ("gruop", {}, "Did you mean 'group'"),
        ("group", {"level": None}, "needs a level"),
        ("group", {"k": 0.2}, "go together"),
        ("group", {"metric": "at_k"}, "go together"),
        ("group", {"metric": "at_k", "k": [0.2, 0.4]}, "k "),
        ("group", {"metric": "autoc"}, "not one of"),
        ("group", {"within": "week"}, "ranks nobody"),
        ("group", {"metric": "qini", "outcome": Ratio("outcome", "cost")}, "Ratio"),
    ],
)
def test_what_has_no_meaning_is_refused(eager, columns, options, message):
    with pytest.raises(UpliftError, match=message):
        eager.across(DATA, columns, **options)


def test_float32_groups_are_labelled_as_they_print(eager):
    dose = pl.Series([0.1, 0.3, 2.0] * 300, dtype=pl.Float32)
    frame = pl.DataFrame(simulate(900)).with_columns(dose=dose)
    assert eager.across(frame, "dose")["label"].to_list() == ["0.1", "0.3", "2.0"]
