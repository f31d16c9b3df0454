"""`monitor`'s `share` and `total`, which show how many people a live rule still reaches."""

import polars as pl
import pytest

from tests.methods.test_monitor import MONEY, RUNNING, weekly
from tests.trials import assert_same
from uplift_frames import Rule, Totals, UpliftWarning

RULE = Rule("score", threshold=0.5)
# The scores shrink: in week 3 the rule selects nobody.
LOG = weekly([0.3] * 4).with_columns(
    pl.col("score") * pl.col("week").replace_strict({1: 1.0, 2: 0.6, 3: 0.4, 4: 1.0}),
    weight=1.5 + pl.col("score"),
    side=pl.col("person") % 2,
)
SELECTED = pl.col("score") >= 0.5

pytestmark = pytest.mark.filterwarnings("ignore:The rule has stopped selecting people")


@pytest.mark.either_client
@pytest.mark.parametrize("weight", [None, "weight"])
def test_share_is_of_all_the_periods_people_and_total_of_the_selected(any_adapter, weight):
    found = any_adapter.monitor(LOG, RULE, time="week", by="side", weight=weight, **MONEY)
    w = pl.col(weight) if weight else pl.col("score") * 0 + 1
    arms = SELECTED & pl.col("treatment"), SELECTED & ~pl.col("treatment")
    treated, control = ((w * pl.col("outcome")).filter(a).sum() / w.filter(a).sum() for a in arms)
    people = w.filter(SELECTED).sum()
    total = (9 * (treated - control) - 1.5) * people
    expected = LOG.group_by("side", period="week").agg(
        n=people, share=people / w.sum(), total=total.fill_nan(0)
    )
    assert_same(found.select(expected.columns), expected.sort("side", "period"))


@pytest.mark.parametrize(
    "study", [{}, MONEY, {"cluster": "person"}, {"adjust": "side"}, {"strata": "side"}]
)
def test_a_period_in_which_nobody_is_selected_has_a_row_and_changes_no_other(study):
    with pytest.warns(UpliftWarning, match="stopped selecting people: in segment week=3, it"):
        found = LOG.uplift.monitor(RULE, time="week", **study)
    assert found["period", "n", "share", "total", "estimate"].row(2) == (3, 0, 0, 0, None)
    assert found.select(RUNNING).row(2) == found.select(RUNNING).row(1)
    others = LOG.filter(pl.col("week") != 3).uplift.monitor(RULE, time="week", **study)
    assert_same(found.filter(pl.col("period") != 3), others)


def test_a_segment_in_which_nobody_was_ever_selected_does_not_warn(recwarn):
    found = LOG.uplift.monitor(pl.col("side") == 1, time="week", by="side")
    assert not recwarn
    assert found["share"].to_list() == [0] * 4 + [1] * 4


def test_totals_count_their_people():
    log = LOG.with_columns(chosen=SELECTED)
    totals = log.group_by("week", "treatment", "chosen").agg(n=pl.len(), won=pl.sum("outcome"))
    found = totals.uplift.monitor("chosen", time="week", outcome=Totals("n", successes="won"))
    assert_same(found, log.uplift.monitor("chosen", time="week"))


def test_rows_without_a_score_count_as_not_selected():
    log = LOG.with_columns(pl.when(pl.col("week") < 4).then("score"))
    found = log.uplift.monitor(RULE, time="week", missing="drop")
    assert found["period", "share", "total"].row(-1) == (4, 0, 0)


def test_without_a_rule_everyone_is_selected():
    assert LOG.uplift.monitor(time="week")["share"].to_list() == [1] * 4


def test_only_the_share_is_null_where_the_rest_have_no_weight():
    log = LOG.with_columns(pl.when(SELECTED | (pl.col("week") != 2)).then("weight"))
    with pytest.warns(UpliftWarning, match="share is null|stopped selecting") as said:
        found = log.uplift.monitor(RULE, time="week", weight="weight")
    assert "share is null at week=2, since column 'weight'" in str(said[-1].message)
    expected = LOG.uplift.monitor(RULE, time="week", weight="weight")
    assert_same(found, expected.with_columns(pl.when(pl.col("period") != 2).then("share")))
