"""Rows of totals give what the frame with a row per person gives."""

import duckdb
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import uplift_frames
from tests.calls import EVERY_DESIGN, calls, designs
from tests.trials import assert_same, design_of, simulate
from uplift_frames import Totals, UpliftError, UpliftWarning

SUCCESSES = Totals(count="n", successes="total")
EACH = Totals(count="n", each="outcome")
SQUARES = Totals(count="n", sum="total", squares="squares")


def people(*design, spend=False, seed=0, n=1_500):
    data = simulate(n, *design, ties=True, seed=seed, clusters=12)
    frame = pl.DataFrame(data).select(
        "score", "other", "treatment", "outcome", "group", pl.col("covariate").round(), *design
    )
    frame = frame.with_columns(pl.col(name).round(1) for name in design if name != "cluster")
    # The catalogue's other columns follow from these, so that many people still share a row.
    covariate = pl.col("covariate").cast(pl.Int64)
    frame = frame.with_columns(
        cost=0.5 + pl.col("group") / 2, week=covariate.clip(-1, 1), channel=covariate % 2
    )
    orders = np.random.default_rng(seed).choice([5.0, 20.0, 90.0], n)
    return frame.with_columns(pl.col("outcome") * (orders if spend else 1)), design_of(data)


def summed(frame):
    y = pl.col("outcome")
    keys = pl.exclude("outcome")
    return frame.group_by(keys).agg(n=pl.len().cast(pl.Int64), total=y.sum(), squares=(y * y).sum())


@calls("totals")
@designs()
@pytest.mark.in_turn("design")
def test_successes_equal_the_expanded_frame(eager, quiet, call, design):
    frame, study = people(*design)
    found = call(eager, summed(frame), outcome=SUCCESSES, **study)
    assert_same(found, call(eager, frame, **study), rel_tol=1e-7)


@calls("totals")
@designs([(), EVERY_DESIGN])
@pytest.mark.in_turn("design")
def test_each_equals_the_expanded_frame_with_segments_and_covariates(eager, quiet, call, design):
    frame, study = people(*design, spend=True)
    study |= {"by": "group", "adjust": "covariate"}
    found = call(eager, frame.group_by(pl.all()).len("n"), outcome=EACH, **study)
    assert_same(found, call(eager, frame, **study), rel_tol=1e-6)


@calls("squares")
@designs([(), EVERY_DESIGN])
@pytest.mark.in_turn("design")
def test_sums_and_squares_equal_the_expanded_frame(eager, quiet, call, design):
    frame, study = people(*design, spend=True)
    # Neither zero-inflated nor skewed, since sums and squares cannot show either exactly.
    usual = pl.Series(np.random.default_rng(1).choice([30.0, 40.0, 50.0], len(frame)))
    frame = frame.with_columns(pl.col("outcome").clip(upper_bound=5) + usual)
    found = call(eager, summed(frame), outcome=SQUARES, **study)
    expected = call(eager, frame, **study)
    assert_same(found, expected, rel_tol=1e-6)


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 9), st.integers(0, 9)), max_size=12),
    st.sampled_from([None, 3]),
)
@pytest.mark.filterwarnings("ignore::uplift_frames.UpliftWarning")
def test_any_totals_equal_their_people(cells, resolution):
    rows = [(9, t, 1, 1) for t in (0, 1)] + [(s, i % 2, a, b) for i, (s, a, b) in enumerate(cells)]
    totals = pl.DataFrame(rows, ["score", "treatment", "total", "rest"], orient="row")
    totals = totals.with_columns(n=pl.col("total") + pl.col("rest"))
    expanded = [(s, t, y) for s, t, a, b in rows for y in [1] * a + [0] * b]
    frame = pl.DataFrame(expanded, ["score", "treatment", "outcome"], orient="row")
    for method, options in (("at_k", {"k": [0.4, 1]}), ("bins", {"bins": 3})):
        ask = getattr(uplift_frames, method)
        columns = ["n", "estimate", "conf_low"]
        found = ask(totals, outcome=SUCCESSES, resolution=resolution, **options)
        assert_same(found[columns], ask(frame, **options)[columns])


@pytest.mark.either_client
@pytest.mark.parametrize("form", [SUCCESSES, SQUARES], ids=["successes", "squares"])
@pytest.mark.in_turn("form")
def test_every_adapter_takes_totals(any_adapter, eager, form):
    frame, _ = people()
    options = {"score": ["score", "other"], "metric": "auuc"}
    found = any_adapter.compare(summed(frame), outcome=form, **options)
    assert_same(found, eager.compare(frame, **options), rel_tol=1e-7)


@designs([(), ("weight", "cluster")])
@pytest.mark.parametrize("options", [{}, {"within": "group"}, {"fold": "group"}], ids=str)
def test_totals_rank_inside_groups_and_allocate(eager, quiet, design, options):
    frame, study = people(*design)
    if options:
        ask, study = eager.summary, study | options
    else:
        ask, study = eager.allocate, study | {"score": {1: "score"}, "cost": {1: 2}, "points": 4}
    assert_same(ask(summed(frame), outcome=SUCCESSES, **study), ask(frame, **study), rel_tol=1e-7)


def test_a_trillion_people_have_the_errors_of_a_trillion(eager):
    totals = summed(people()[0].select("score", "treatment", "outcome"))
    scale = 10**12 // 1_500
    large = totals.with_columns(pl.col("n", "total").cast(pl.Int64) * scale)
    with pytest.warns(UpliftWarning, match="varies"):  # chance imbalance, magnified too
        found = eager.qini(large, outcome=SUCCESSES, biased="keep")
    small = eager.qini(totals, outcome=SUCCESSES)
    assert found["n"].item() == 1_500 * scale
    assert found["estimate"].item() == pytest.approx(small["estimate"].item())
    assert found["std_error"].item() == pytest.approx(small["std_error"].item() / scale**0.5, 1e-3)


def test_a_warehouse_query_goes_straight_in():
    campaign = uplift_frames.datasets.make_campaign().with_columns(pl.col("score").round(2))
    relation = duckdb.from_arrow(campaign.to_arrow()).query(
        "trial",
        "SELECT score, treatment, count(*) AS n, sum(outcome) AS bought, sum(spend) AS total, "
        "sum(spend * spend) AS squares FROM trial GROUP BY ALL",
    )
    outcomes = {"outcome": Totals(count="n", successes="bought"), "spend": SQUARES}
    found = relation.pl().uplift.qini(outcome=outcomes)
    assert_same(found, campaign.uplift.qini(outcome=["outcome", "spend"]))


def test_sums_and_squares_leave_unknown_checks_null(eager):
    table = eager.check(summed(people(spend=True)[0]), outcome=SQUARES)
    unknown = table.filter(pl.col("value").is_null(), pl.col("status").is_null())
    assert unknown["check"].to_list() == ["responders", "outcome_concentration"]


def test_a_count_of_zero_is_left_out_with_its_segment_and_its_null_sum(adapter):
    totals = summed(people()[0]).cast({"n": pl.Int64})
    empty = totals.head(1).with_columns(n=0, total=None, squares=None, group=7)
    padded = pl.concat([totals, empty], how="vertical_relaxed")
    options = {"outcome": SQUARES, "by": "group"}
    assert_same(adapter.auuc(padded, **options), adapter.auuc(totals, **options))


@pytest.mark.parametrize(
    ("form", "change", "message"),
    [
        (SUCCESSES, {"n": -1.0}, "'n' .* negative"),
        (SUCCESSES, {"n": 2.5}, "'n' .* fraction"),
        (SUCCESSES, {"total": 0.25}, "'total' .* fraction"),
        (SUCCESSES, {"total": 5.0}, "'total' .* above the count in 'n'"),
        (SUCCESSES, {"n": 0.0}, "'total' .* above the count"),
        (SQUARES, {"squares": 0.9}, "'squares' .* could have"),
        (SQUARES, {"n": 1.0, "squares": 9.0}, "'squares' .* could have"),
    ],
)
def test_totals_that_cannot_be_are_refused(eager, form, change, message):
    sound = {"score": 1.0, "n": 4.0, "total": 2.0, "squares": 2.0}
    rows = [sound | {"treatment": 0}, sound | {"treatment": 1} | change]
    with pytest.raises(UpliftError, match=message):
        eager.qini(pl.DataFrame(rows), outcome=form)


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("qini", {"outcome": SQUARES, "adjust": "covariate"}, "adjust= needs"),
        ("qini", {"outcome": [SQUARES, "covariate"]}, "all Totals"),
        ("qini", {"weight": SQUARES}, "kind of outcome"),
        ("allocate", {"outcome": SQUARES, "score": {1: "score"}, "cost": {1: 1}}, "allocate needs"),
    ],
)
def test_what_totals_cannot_serve_is_refused(eager, method, options, message):
    with pytest.raises(UpliftError, match=message):
        eager.run(method, summed(people()[0]), **options)


def test_totals_need_one_whole_form():
    with pytest.raises(UpliftError, match="given count=, sum="):
        Totals(count="n", sum="total")


def test_counts_passed_as_weights_are_refused_and_sampling_weights_are_not(adapter):
    frame = people()[0].select("score", "treatment", "outcome")
    with pytest.raises(UpliftError, match=r"Totals\(count='n'"):
        adapter.qini(frame.group_by(pl.all()).len("n"), weight="n")
    survey = frame.with_columns(n=np.random.default_rng(0).integers(5, 50, len(frame)))
    assert adapter.qini(survey, weight="n")["estimate"].item() > 0


def test_counts_as_weights_are_refused_without_a_score_too(eager):
    totals = people()[0].group_by("group", "treatment", "outcome").len("n")
    with pytest.raises(UpliftError, match="Totals"):
        eager.policy(totals, weight="n", by="group")


def test_the_count_cannot_be_the_weight_as_well(eager):
    with pytest.raises(UpliftError, match="already counts"):
        eager.qini(summed(people()[0]), outcome=SUCCESSES, weight="n")


def test_squares_may_be_rounded_to_cents(eager):
    spend = np.random.default_rng(0).uniform(1, 30, 400).round(2)
    data = {"score": spend[::-1], "treatment": np.arange(400) % 2, "total": spend}
    totals = pl.DataFrame(data).with_columns(n=1, squares=(pl.col("total") ** 2).round(2))
    assert_same(eager.qini(totals, outcome=SQUARES), eager.qini(data, outcome="total"), 1e-4)
