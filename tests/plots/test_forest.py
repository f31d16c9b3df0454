"""The forest plot of `across`."""

import io

import numpy as np
import polars as pl
import pytest

from tests.calls import BOTH
from tests.plots.drawn import dots, legend, line, ticks
from tests.trials import simulate

DATA = simulate(1_800)


@pytest.mark.in_turn("adapter")
def test_each_column_is_a_block_with_its_groups_and_its_test(adapter):
    data = DATA | {"$tier$": np.array([r"$\low{$", "_mid", None])[DATA["group"]].tolist()}
    ax = adapter.frame(data).uplift.plot("across", columns=["$tier$", "channel"])
    table = adapter.across(data, ["$tier$", "channel"])
    ax.figure.savefig(io.BytesIO(), dpi=30)
    assert ticks(ax.yaxis) == ["$tier$", r"$\low{$", "_mid", "(missing)", "channel", "0", "1"]
    points, whiskers = dots(ax, "Treatment effect")
    np.testing.assert_allclose(points, np.column_stack([table["estimate"], [1, 2, 3, 5, 6]]))
    np.testing.assert_allclose(whiskers[:, :, 0], table.select("conf_low", "conf_high"))
    assert [text.get_text() for text in ax.texts] == [
        f"Heterogeneity: p = {table['p_any'][row]:.2g}" for row in (0, 3)
    ]


def test_the_groups_that_differ_are_ringed(eager):
    data = DATA | {"outcome": DATA["covariate"] + DATA["treatment"] * (DATA["group"] == 2)}
    ax = eager.frame(data).uplift.plot("across", columns=["channel", "group"])
    assert line(ax, legend(ax)[-1])[1].tolist() == [4, 5, 6]


def test_panels_keep_the_same_rows_though_a_segment_lacks_a_group(eager):
    frame = pl.DataFrame(DATA).filter((pl.col("channel") == 1) | (pl.col("group") != 0))
    options = {"metric": "at_k", "k": 0.5, "by": "channel"} | BOTH
    first, second = frame.uplift.plot("across", columns="group", **options)
    assert ticks(first.yaxis) == ticks(second.yaxis) == ["group", "0", "1", "2"]
    table = eager.across(frame, "group", **options).filter(channel=0, model="other")
    marks = first.containers[1][0]
    np.testing.assert_allclose(marks.get_xydata()[:, 0], [np.nan, *table["estimate"]])
