"""A rule recognises the rows that it was chosen on, and no others."""

import numpy as np
import polars as pl
import pytest

from tests.checks.nulls import claims, said, with_one_warning
from tests.trials import simulate
from uplift_frames import Rule, Totals

MONEY = {"value": 9, "cost": 1.8}
OWN = "rows that it was chosen on"
TRIAL, FRESH = (pl.DataFrame(simulate(3_000, "weight", seed=seed)) for seed in (0, 1))
FORMS = {
    "threshold": {"score": ["other", "score"]},
    "everybody": {"cost": 0, "score": "covariate"},
    "share": {"fold": "week"},
    "within": {"within": "channel"},
    "segments": {"by": "group", "weight": "weight"},
    "profit": {"cost": "cost", "value": 5, "adjust": "covariate"},
    "arms": {"score": {1: "score"}, "cost": {1: 1.8}},
}


@pytest.mark.parametrize("form", FORMS)
def test_a_saved_rule_of_any_form_knows_its_rows(eager, form, tmp_path):
    TRIAL.uplift.choose(**MONEY | FORMS[form]).save(tmp_path / "rule.json")
    rule = Rule.load(tmp_path / "rule.json")
    shuffled = TRIAL.sample(fraction=1, shuffle=True, seed=0)
    for options in ({}, {"weight": "cost"}, {"by": "channel"}):
        table = with_one_warning(eager.policy, shuffled, rule, match=OWN, **options)
        assert table.filter(term="incremental")["estimate"].is_null().all()
    assert claims(with_one_warning(eager.policy, TRIAL, rule, biased="keep", match=OWN))
    assert not said(eager.policy, FRESH, rule)


@pytest.mark.either_client
def test_other_prices_and_kinds_of_frame_change_nothing(any_adapter):
    rule = TRIAL.uplift.choose(**MONEY)
    assert not claims(with_one_warning(any_adapter.policy, TRIAL, rule, value=3, cost=1, match=OWN))


def test_totals_are_the_rows_that_they_add_up(eager):
    people = TRIAL.select(pl.col("score").round(1), "treatment", "outcome")
    totals, outcome = people.group_by(pl.all()).len(), Totals("len", each="outcome")
    rule = people.uplift.choose(**MONEY)
    assert not claims(with_one_warning(eager.policy, totals, rule, outcome=outcome, match=OWN))


def test_a_reference_on_its_own_rows_nulls_only_the_comparison(eager):
    rule = TRIAL.uplift.choose(**MONEY)
    table = with_one_warning(eager.policy, TRIAL, "channel", reference=rule, match=OWN)
    assert table.filter(pl.col("estimate").is_null())["term"].to_list() == ["vs_reference"]


def test_the_same_people_with_as_many_other_responders_are_a_fresh_trial(eager):
    fresh = TRIAL.with_columns(pl.col("outcome").shuffle(0).over("treatment"))
    assert not said(eager.policy, fresh, TRIAL.uplift.choose(**MONEY))


@pytest.mark.parametrize(("rows", "is_recognised"), [(760, False), (880, True)])
def test_counts_alone_must_be_unlikely_to_recur(eager, rows, is_recognised):
    """With a fifth and two fifths responding, that chance falls below 0.001 at 810 rows."""
    row = np.arange(rows)
    frame = pl.DataFrame({"score": 0.0, "treatment": row % 2, "outcome": row // 2 % 5 <= row % 2})
    rule = frame.uplift.choose(value=1)
    assert len(said(eager.policy, frame, rule)) == is_recognised


def test_a_rule_that_lowers_its_outcome_knows_its_rows(eager):
    churn = TRIAL.with_columns(-pl.col("score"), outcome=1 - pl.col("outcome"))
    rule = churn.uplift.choose(lower_is_better=True, **MONEY)
    assert not claims(with_one_warning(eager.policy, churn, rule, match=OWN))
