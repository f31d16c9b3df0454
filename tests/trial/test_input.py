"""What input gets: the right number, or an error that names the cause."""

import numpy as np
import polars as pl
import pytest

from tests import oracle
from tests.calls import calls
from tests.trials import assert_same, simulate
from uplift_frames import UpliftError, UpliftWarning

DATA = simulate(300, "weight", "propensity", "cluster", clusters=50)
TOP = oracle.at_k({name: DATA[name] for name in ("score", "treatment", "outcome")}, 0.5)


def relabelled(column, *spellings):
    """`spellings` holds the ways to write 0, then the ways to write 1."""
    return [spellings[value][row % len(spellings[value])] for row, value in enumerate(DATA[column])]


def with_gaps(column, gap=None):
    return DATA | {column: [gap, gap, *DATA[column][2:].tolist()]}


@pytest.mark.parametrize(
    ("control", "treated", "study"),
    [
        ([False], [True], {}),
        ([0.0, -0.0], [1.0], {}),
        (["no", " No", "NO "], ["yes", "Yes\t"], {}),
        (["false", "0", "0.0"], ["TRUE", "1"], {}),
        (["Control", " control"], ["E-mail", "e-mail "], {}),
        ([1], [2], {"control": 1}),
        ([1], [0], {"control": True}),
        ([-1], [1], {"control": "-1"}),
        (["none"], ["sms", " Post"], {"control": "NONE", "treated": ["SMS", "post"]}),
    ],
)
@pytest.mark.either_client
def test_arm_labels(any_adapter, control, treated, study):
    data = DATA | {"treatment": relabelled("treatment", control, treated)}
    assert any_adapter.at_k(data, 0.5, **study)["estimate"].item() == pytest.approx(TOP)


@pytest.mark.either_client
def test_text_outcomes(any_adapter):
    data = DATA | {"outcome": relabelled("outcome", ["No", " false", "0"], ["YES ", "True", "1"])}
    assert any_adapter.at_k(data, 0.5)["estimate"].item() == pytest.approx(TOP)


@pytest.mark.either_client
def test_other_arms_are_left_out_before_any_check(any_adapter):
    other = pl.DataFrame({"treatment": [2, 2], "outcome": [None, np.inf], "score": [np.nan, None]})
    data = pl.concat([pl.DataFrame(DATA), other], how="diagonal_relaxed")
    assert any_adapter.at_k(data, 0.5, treated=1, control=0)["estimate"].item() == pytest.approx(
        TOP
    )


@pytest.mark.either_client
def test_empty_rows_are_left_out(any_adapter):
    clean = pl.DataFrame(DATA | {"treatment": relabelled("treatment", ["no"], ["yes"])})
    empty = pl.DataFrame(
        {"treatment": [None, "", "  "], "score": [None, np.nan, None], "note": ["x"] * 3}
    )
    data = pl.concat([empty, clean], how="diagonal_relaxed")
    found = any_adapter.at_k(data, 0.5, by="group").cast({"group": pl.Int64})
    assert_same(found, clean.uplift.at_k(0.5, by="group"))


@pytest.mark.parametrize("gap", [None, np.nan])
@pytest.mark.parametrize(
    "column", ["other", "treatment", "outcome", "weight", "propensity", "cluster", "covariate"]
)
@pytest.mark.in_turn("adapter")
def test_missing_values_raise_or_drop_the_same_rows_for_every_model(adapter, column, gap):
    study = {"score": ["score", "other"], "adjust": "covariate"} | {
        n: n for n in ("weight", "propensity", "cluster")
    }
    with pytest.raises(UpliftError, match=f"2 missing values in column '{column}'.*missing='drop'"):
        adapter.at_k(with_gaps(column, gap), 0.5, **study)
    dropped = adapter.at_k(with_gaps(column, gap), 0.5, missing="drop", **study)
    assert_same(dropped, adapter.at_k(oracle.take(DATA, slice(2, None)), 0.5, **study))


@pytest.mark.parametrize(
    ("change", "study", "message"),
    [
        ({"treatment": DATA["treatment"] + 1}, {}, "labels 1, 2 .*pass control="),
        ({"treatment": DATA["treatment"] / 2}, {}, "labels 0.0, 0.5 .*pass control="),
        ({"treatment": relabelled("treatment", ["control"], ["a", "b"])}, {}, "pass treated="),
        (
            {"treatment": relabelled("treatment", ["none"], ["mail"])},
            {"control": "nome"},
            "Did you mean 'none'",
        ),
        ({}, {"control": 1, "treated": 1}, "as control and treated"),
        ({"treatment": np.ones(300)}, {}, "300 treated, no control"),
        ({"treatment": ["mail"] * 300}, {}, "one arm only"),
        ({"outcome": relabelled("outcome", ["0"], ["12.5"])}, {}, "'outcome' holds text"),
        (with_gaps("cost", np.inf), {"outcome": "cost"}, "'cost' .outcome. has 2 infinite values"),
        (with_gaps("weight", -1.0), {"weight": "weight"}, "'weight' has 2 negative values"),
        ({"weight": np.zeros(300)}, {"weight": "weight"}, "no rows"),
        (
            with_gaps("propensity", 1.0),
            {"propensity": "propensity"},
            r"'propensity' has 2 values outside \(0, 1\)",
        ),
        ({"score": np.full(300, np.nan)}, {"missing": "drop"}, "no rows to analyse: all 300"),
        ({"score": np.arange(300).astype("datetime64[D]")}, {}, "'score' does not hold numbers"),
        ({"outcome": DATA["cost"]}, {"normalize": "perfect"}, "needs a binary outcome"),
    ],
)
@pytest.mark.either_client
def test_faults_of_value(any_adapter, change, study, message):
    with pytest.raises(UpliftError, match=message):
        any_adapter.qini(DATA | change, **study)


@pytest.mark.either_client
def test_no_rows(any_adapter):
    with pytest.raises(UpliftError, match="no rows"):
        any_adapter.qini(pl.DataFrame(DATA).clear())


def test_names_are_taken_literally(any_adapter):
    names = {"score": "*", "treatment": "^a.*$", "outcome": "uplift", "group": "a.b `c`"}
    data = pl.DataFrame([pl.Series(new, DATA[old]) for old, new in names.items()])
    table = any_adapter.at_k(
        data, 0.5, score="*", treatment="^a.*$", outcome="uplift", by="a.b `c`"
    )
    assert table.columns[:2] == ["a.b `c`", "model"]
    assert table["model"].to_list() == ["*"] * 3
    np.testing.assert_allclose(
        table["estimate"], pl.DataFrame(DATA).uplift.at_k(0.5, by="group")["estimate"]
    )


@pytest.mark.parametrize(
    "score",
    [
        2**62 + np.arange(300),
        -(2**63) + np.arange(300),
        1 + np.arange(300) * 2.0**-52,
        np.arange(-150, 150) * 5e-324,
    ],
)
@pytest.mark.either_client
def test_neighbouring_scores_keep_their_order(any_adapter, score):
    expected = oracle.area(
        {name: DATA[name] for name in ("treatment", "outcome")} | {"score": np.arange(300)}, "qini"
    )
    assert any_adapter.qini(DATA | {"score": score})["estimate"].item() == pytest.approx(
        expected, abs=1e-12
    )


def test_a_share_counts_rows_as_a_person_would(adapter):
    table = adapter.at_k(simulate(100), [0.29, np.float32(0.57), 0.295])
    assert table.select("share", "n").rows() == [(0.29, 29), (0.57, 57), (0.295, 29)]


def test_n_counts_rows_and_stays_within_them(adapter):
    assert_same(adapter.at_k(DATA, n=[150, 30]), adapter.at_k(DATA, [0.5, 0.1]))
    each = adapter.at_k(DATA, n=30, strategy="by_group")
    assert each.select("n_treated", "n_control", "n", "threshold").row(0) == (30, 30, 60, None)
    with pytest.raises(UpliftError, match="n=301 is past the 300 rows"):
        adapter.at_k(DATA, n=301)


@pytest.mark.either_client
def test_segments_are_sorted_with_null_last(any_adapter):
    data = DATA | {"region": [["b", None, "a"][g] for g in DATA["group"]], "big": DATA["cost"] > 1}
    table = any_adapter.at_k(data, [1, 0.5], by=["region", "big"], score=["other", "score"])
    assert table.select("region", "big", "model", "share").rows() == [
        (region, big, model, share)
        for region in ("a", "b", None)
        for big in (False, True)
        for model in ("other", "score")
        for share in (1, 0.5)
    ]


@pytest.mark.either_client
def test_keys_with_stray_spaces_are_one_segment_and_other_cases_warn(any_adapter):
    clean = DATA | {"region": relabelled("outcome", ["North", "South"], ["North", "South"])}
    padded = clean | {"region": [" " * (row % 3) + key for row, key in enumerate(clean["region"])]}
    assert_same(
        any_adapter.at_k(padded, 0.5, by="region"), any_adapter.at_k(clean, 0.5, by="region")
    )
    cased = clean | {
        "region": [key.lower() if row % 3 else key for row, key in enumerate(clean["region"])]
    }
    with pytest.warns(
        UpliftWarning, match="only in letter case: 'North', 'South', 'north', 'south'"
    ):
        assert len(any_adapter.at_k(cased, 0.5, by="region")) == 4


@pytest.mark.either_client
def test_cluster_names_match_whatever_their_spaces_and_letter_case(any_adapter, eager):
    spellings = ["café {}", "CAFÉ {} ", "Cafe\u0301 {}"]
    typed = [spellings[row % 3].format(number) for row, number in enumerate(DATA["cluster"])]
    assert_same(
        any_adapter.at_k(DATA | {"cluster": typed}, 1, cluster="cluster"),
        eager.at_k(DATA, 1, cluster="cluster"),
    )


@pytest.mark.parametrize(
    ("adapter", "study"),
    [
        ("pandas", {}),
        ("polars", {"cluster": "cluster", "adjust": "covariate"}),
        ("lazy", {"resolution": 512}),
    ],
    indirect=["adapter"],
)
@calls("bad segment")
@pytest.mark.in_turn("adapter", "study")
def test_a_segment_without_an_arm_or_rows_is_null_with_one_warning(adapter, call, study):
    bad = pl.DataFrame(DATA).head(6).with_columns(treatment=1, group=pl.Series([-2] * 3 + [-1] * 3))
    bad = bad.with_columns(outcome=pl.when(pl.col("group") == -1).then("outcome"))
    good = pl.DataFrame(DATA).with_columns(group=0)
    study = study | {"by": "group", "missing": "drop"}
    with pytest.warns(
        UpliftWarning, match="group=-2.* no rows.*group=-1.*3 treated, no control"
    ) as caught:
        table = call(adapter, pl.concat([bad, good], how="vertical_relaxed"), **study)
    assert len(caught) == 1
    column = next(name for name in ("estimate", "qini", "value", "effect", "top") if name in table)
    assert table["group"].unique(maintain_order=True).to_list() == [-2, -1, 0]
    assert table.filter(pl.col("group") < 0)[column].is_null().all()
    assert_same(
        table.filter(group=0).drop("group"), call(adapter, good, **study).drop("group"), 1e-6
    )


@pytest.mark.either_client
def test_a_short_segment_is_null_only_at_the_depths_it_lacks(any_adapter):
    with pytest.warns(UpliftWarning, match="n=200 is past the 100 rows") as caught:
        table = any_adapter.at_k(DATA | {"late": np.arange(300) >= 100}, n=[50, 200], by="late")
    assert len(caught) == 1
    assert table["estimate"].is_null().to_list() == [False, True, False, False]


@pytest.mark.parametrize(
    ("labels", "options"), [([-1, 0, 1], {"treated": 1}), (["no", "control", "no"], {})]
)
def test_a_control_arm_is_not_guessed_among_two_candidates(adapter, labels, options):
    with pytest.raises(UpliftError, match="control="):
        adapter.at_k(simulate(600) | {"treatment": labels * 200}, 1, **options)


@pytest.mark.either_client
def test_segments_are_null_when_no_row_has_weight(any_adapter):
    data = simulate(60) | {"weight": np.zeros(60)}
    with pytest.warns(UpliftWarning, match="no rows"):
        table = any_adapter.compare(data, score=["score", "other"], by="group", weight="weight")
    assert table["estimate"].to_list() == [None] * 3


def test_accents_match_however_they_are_stored(adapter):
    joined, apart = "caf\u00e9", "cafe\u0301"
    data = simulate(600) | {"shop": [joined, apart] * 300}
    arms = np.where(data["treatment"], data["shop"], "none")
    found = adapter.qini(data | {"treatment": arms}, treated=joined, by="shop")
    assert found["shop"].to_list() == [joined]
    assert_same(found.drop("shop"), adapter.qini(data))
