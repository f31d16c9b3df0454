"""The variance with the arms pooled, against the textbook's formula on the rows."""

from dataclasses import dataclass

import numpy as np
import polars as pl
import pytest

from tests.trials import simulate
from uplift_frames._checks.models import ranked
from uplift_frames._core.areas import area
from uplift_frames._core.estimate import overall_effect
from uplift_frames._inference.covariance import influence_gram
from uplift_frames._inference.pooled import pooled_variance, with_arms_pooled
from uplift_frames._run.dispatch import ask_now
from uplift_frames._run.metric import Question, typed
from uplift_frames._study.study import make_study
from uplift_frames._trial.trial import Needs


@dataclass
class Probe:
    """A result that hands back whatever `look` finds in the trial."""

    look: object
    columns = typed("found")

    def needs(self, uncertain):
        return Needs(uncertain)

    def parts(self, data):
        yield {"segment": np.arange(data.segments), "found": self.look(data, ranked(data, 0))}


def probe(frame, look, **study):
    return ask_now(frame, Question(make_study(study), Probe(look))).parts[0]["found"]


def effect(tally):
    return overall_effect(tally, np.arange(tally.segments)).influence()


def uneven_trial(*design):
    frame = pl.DataFrame(simulate(3000, *design, binary=False))
    frame = frame.filter((pl.col("treatment") == 1) | (pl.col("group") == 0))
    return frame.with_columns(pl.col("outcome") * (1 + 2 * pl.col("treatment")) + 100)


def test_both_arms_take_the_size_weighted_mean_of_their_variances():
    frame = uneven_trial()
    arms = [frame.filter(treatment=arm)["outcome"].to_numpy() for arm in (0, 1)]
    pooled = sum(len(y) * y.var() for y in arms) / (len(frame) - 1)
    found = probe(frame, lambda data, tally: pooled_variance(data, effect(tally)))
    assert found == pytest.approx(pooled * sum(1 / len(y) for y in arms))


def test_clusters_of_copies_count_as_one_row_each():
    frame = uneven_trial().with_row_index("cluster")

    def look(data, tally):
        return pooled_variance(data, effect(tally))

    thrice = probe(pl.concat([frame] * 3), look, cluster="cluster")
    assert thrice == pytest.approx(probe(frame, look))


def test_pooling_changes_nothing_when_the_arms_are_of_one_size():
    frame = pl.DataFrame(simulate(1000)).with_columns(treatment=pl.int_range(1000) % 2)

    def look(data, tally):
        own = area("uplift", tally).influence()
        return influence_gram(data, [own, with_arms_pooled(own)], tally.has_both_arms)

    found = probe(frame, look)
    assert found == pytest.approx(np.full((2, 2, 1), found[0, 0, 0]))
