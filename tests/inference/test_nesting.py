"""Inner keys beneath `by`, and the covariance between segments when clusters span them."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

import uplift_frames
from tests.trials import simulate
from uplift_frames._checks.models import ranked
from uplift_frames._core.cuts import cut_at_shares
from uplift_frames._core.estimate import overall_effect, top_slice
from uplift_frames._inference.pooled import correlations
from uplift_frames._run.dispatch import ask_now, table_for
from uplift_frames._run.metric import Combining, Question, typed
from uplift_frames._study.columns import InnerLimit
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs


def nested(result, columns, **study):
    limit = InnerLimit(5, "which is too many.")
    return Question(make_study(study, across=columns).amended("across", inner_limit=limit), result)


class Effects(Combining):
    """The effect in each group, and how many groups all the columns have in its `by` segment."""

    columns = typed("column label", str) | typed("estimate groups")

    def needs(self, uncertain):
        return Needs(False)

    def parts(self, data):
        segment, nesting = np.arange(data.segments), data.nesting
        effect = overall_effect(ranked(data, 0), segment).value
        labels = np.array(nesting.labels, dtype=object)
        yield {"segment": segment, "column": nesting.name, "label": labels, "estimate": effect}

    def combined(self, parts):
        groups = np.bincount(np.concatenate([part["segment"] for part in parts])) * 1.0
        return [part | {"groups": groups[part["segment"]]} for part in parts]


def test_each_inner_column_splits_the_callers_segments_in_turn(adapter):
    frame = pl.DataFrame(simulate(2000)).with_columns(
        side=pl.when(pl.col("covariate") > 0).then(pl.lit("up")).otherwise(pl.lit("down")),
        band=pl.when(pl.col("cost") > 1).then(pl.lit("dear")),
    )
    frame = frame.filter((pl.col("side") == "up") | (pl.col("group") > 0))
    found = adapter.table(
        table_for(adapter.frame(frame), nested(Effects(), ["group", "band"], by="side"))
    )
    assert found["side"].to_list() == ["down"] * 4 + ["up"] * 5
    assert found["groups"].to_list() == [4] * 4 + [5] * 5
    assert found["label"].to_list() == ["1", "2", "dear", None, "0", "1", "2", "dear", None]
    for column in ("group", "band"):
        expected = frame.uplift.at_k(1.0, by=["side", column])["estimate"]
        assert found.filter(column=column)["estimate"].to_numpy() == pytest.approx(expected)


def test_an_inner_column_with_too_many_values_is_refused():
    with pytest.raises(uplift_frames.UpliftError, match="600 distinct values, which is too many"):
        ask_now(pl.DataFrame(simulate()), nested(Effects(), ["group", "cost"]))


@dataclass
class Correlations:
    """Of the whole effect, and of the same effect read at a cut as the sum of two halves."""

    columns = typed("found")

    def needs(self, uncertain):
        return Needs(True)

    def parts(self, data):
        tally, segment = ranked(data, 0), np.arange(data.segments)
        whole = overall_effect(tally, segment).influence()
        at_cut = top_slice(cut_at_shares(tally, np.ones(1))).effect().influence()
        halves = [at_cut.times(1.0 * (segment % 2 == odd)) for odd in (0, 1)]
        yield {"segment": segment, "found": [r for _, r in correlations(data, [whole], halves)]}


def correlation_of_effects(frame, key):
    """From each cluster's total of (y - its arm's mean) / its arm's size, in each group."""
    arm, y = [key, "treatment"], pl.col("outcome")
    influence = ((y - y.mean()) / pl.len()).over(arm) * (2 * pl.col("treatment") - 1)
    totals = frame.with_columns(f=influence).sort(key)
    totals = totals.pivot(key, index="cluster", values="f", aggregate_function="sum")
    return np.corrcoef(totals.drop("cluster").fill_null(0).to_numpy().T)


@pytest.mark.either_client
def test_segments_are_correlated_through_the_clusters_that_span_them(any_adapter):
    frame = pl.DataFrame(simulate(3000, "cluster", binary=False, clusters=100))
    frame = frame.with_columns(pl.col("outcome") + pl.col("cluster") % 5, side=pl.col("cost") > 1)
    question = nested(Correlations(), "group", by="side", cluster="cluster", resolution=16)
    found = ask_now(any_adapter.frame(frame), question).parts[0]["found"]
    for matrices, side in zip(found, (False, True), strict=True):
        expected = correlation_of_effects(frame.filter(side=side), "group")
        assert expected.min() > 0.4
        assert matrices == pytest.approx(np.array([expected] * 2))


@pytest.mark.usefixtures("quiet")
def test_many_segments_that_share_few_clusters_are_correlated_alike():
    frame = pl.DataFrame(simulate(6000, "cluster", binary=False, clusters=3000))
    frame = frame.with_columns(group=pl.int_range(6000) % 100)
    question = Question(make_study({"by": "group", "cluster": "cluster"}), Correlations())
    ((whole, _),) = ask_now(frame, question).parts[0]["found"]
    assert whole == pytest.approx(correlation_of_effects(frame, "group"))
