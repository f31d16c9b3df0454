"""pandas' own dtypes, labels and indexes."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from tests.trials import simulate
from uplift_frames import UpliftError, UpliftWarning

DATA = simulate(1_000)
FRAME = pd.DataFrame(DATA).assign(score=(DATA["score"] * 100).astype(int))
NUMERIC = [
    "int8",
    "uint8",
    "uint64",
    "float16",
    "float32",
    "Int8",
    "UInt64",
    "Float32",
    "category",
    "object",
]
NUMERIC += ["int8[pyarrow]", "double[pyarrow]"]


def assert_same_qini(frame, **study):
    pd.testing.assert_frame_equal(frame.uplift.qini(**study), FRAME.uplift.qini(), rtol=1e-12)


@pytest.mark.parametrize("dtype", NUMERIC)
def test_numeric_dtypes(dtype):
    assert_same_qini(FRAME.astype(dict.fromkeys(["score", "treatment", "outcome"], dtype)))


@pytest.mark.parametrize(
    "dtype", ["bool", "boolean", "bool[pyarrow]", "str", "string", "string[pyarrow]"]
)
def test_flag_and_text_dtypes(dtype):
    assert_same_qini(FRAME.astype(dict.fromkeys(["treatment", "outcome"], dtype)))


@pytest.mark.parametrize("convert", [Decimal, lambda v: Decimal(v) / 8, lambda v: 2**62 + v])
def test_decimal_and_large_scores(convert):
    assert_same_qini(
        FRAME.assign(score=pd.Series([convert(v) for v in FRAME["score"]], dtype=object))
    )


@pytest.mark.parametrize("dtype", ["Int64", "Float64", "category", "object", "int64[pyarrow]"])
def test_every_kind_of_null_is_missing(dtype):
    frame = FRAME.astype({"score": dtype})
    frame.loc[3, "score"] = None
    with pytest.raises(UpliftError, match="1 missing value in column 'score'"):
        frame.uplift.qini()
    pd.testing.assert_frame_equal(frame.uplift.qini(missing="drop"), FRAME.drop(3).uplift.qini())


def test_numbers_mixed_with_text_are_refused():
    with pytest.raises(UpliftError, match="'score' holds text"):
        FRAME.assign(score=["n/a", *FRAME["score"][1:]]).uplift.qini()


@pytest.mark.parametrize(
    "keys",
    [
        pd.Series(
            pd.Categorical(
                ["low", "high", None], categories=["low", "unused", "high"], ordered=True
            )
        ),
        pd.Series([2, 10, None], dtype="Int16"),
        pd.Series([-1.5, 0.1, np.nan], dtype="float32"),
        pd.Series([1, 2, 3], dtype="uint8"),
        pd.Series(pd.to_datetime(["2024-01-01", "2024-02-01", None], utc=True)),
        pd.Series(pd.period_range("2024-01", periods=3, freq="M")),
        pd.Series(pd.cut([1, 5, 9], 3)),
        pd.Series(["a", "b", np.nan], dtype=object),
        pd.Series(["a", "b", None], dtype="string"),
    ],
)
def test_segment_keys_come_back_in_their_own_dtype_and_order(keys):
    table = (
        FRAME.assign(key=keys.take(FRAME["group"]).array)
        .astype({"key": keys.dtype})
        .uplift.qini(by="key")
    )
    pd.testing.assert_series_equal(table["key"], keys.rename("key"))
    np.testing.assert_allclose(table["estimate"], FRAME.uplift.qini(by="group")["estimate"])


def test_the_index_plays_no_part_and_the_frame_is_unchanged():
    frame = FRAME.set_axis(np.arange(1_000)[::-1] // 7)
    before = frame.copy()
    table = frame.uplift.at_k([0.2, 0.5], by="group", score=["score", "other"])
    pd.testing.assert_frame_equal(frame, before)
    pd.testing.assert_frame_equal(
        table, FRAME.uplift.at_k([0.2, 0.5], by="group", score=["score", "other"])
    )
    pd.testing.assert_index_equal(table.index, pd.RangeIndex(12))
    table.loc[0, "n"] = -1
    assert table["n"].min() == -1


def test_integer_column_names():
    frame = FRAME[["group", "score", "treatment", "outcome"]].set_axis(range(4), axis=1)
    table = frame.uplift.qini(by=0, score=1, treatment=2, outcome=3)
    assert (table.columns[0], table["model"][0]) == (0, "1")
    np.testing.assert_allclose(table["estimate"], FRAME.uplift.qini(by="group")["estimate"])


def test_a_repeated_column_name_is_refused():
    with pytest.raises(UpliftError, match="2 columns named 'score'"):
        FRAME.rename(columns={"other": "score"}).uplift.qini()


def test_a_warning_points_at_the_callers_line():
    with pytest.warns(UpliftWarning) as caught:
        FRAME.uplift.qini(by="treatment")
    assert caught[0].filename == __file__


def test_a_threshold_selects_the_decimal_scores_that_were_counted():
    data = simulate()
    frame = pd.DataFrame(data | {"score": [Decimal(f"{s:.1f}") for s in data["score"]]})
    table = frame.uplift.curve()[1:]
    assert [(frame["score"] >= t).sum() for t in table["threshold"]] == list(table["n"])


def test_integers_too_large_to_hold_are_refused():
    with pytest.raises(UpliftError, match="'score' holds integers beyond"):
        pd.DataFrame(simulate(4) | {"score": [10**40, 1, 2, 3]}).uplift.qini()


@pytest.mark.parametrize("column", ["key", "treatment", "outcome", "cluster"])
def test_arrow_string_views(column):
    pa = pytest.importorskip("pyarrow", minversion="21")
    text = FRAME.assign(key=FRAME["group"], cluster=FRAME.index // 2).astype({column: str})
    views = pd.arrays.ArrowExtensionArray(pa.array(text[column].tolist(), pa.string_view()))
    found, expected = (
        frame.uplift.qini(by="key", cluster="cluster")
        for frame in (text.assign(**{column: views}), text)
    )
    assert found["key"].tolist() == expected["key"].tolist()
    assert column != "key" or found["key"].dtype == views.dtype
    np.testing.assert_allclose(found["std_error"], expected["std_error"])


@pytest.mark.parametrize(
    "use",
    [
        lambda df: df.uplift == 0,
        lambda df: df.uplift != 0,
        lambda df: df["score"] > df.uplift,
        lambda df: 2 * df.uplift,
        lambda df: df.uplift.mean(),
        lambda df: df.uplift[0],
        lambda df: np.mean(df.uplift),
        lambda df: setattr(df, "uplift", 1),
        lambda df: df.__setitem__("copy", df.uplift),
    ],
)
def test_the_accessor_is_not_taken_for_a_column_named_uplift(use):
    frame = FRAME.assign(uplift=FRAME["score"])
    with pytest.raises((TypeError, AttributeError), match=r'df\["uplift"\]'):
        use(frame)
    assert_same_qini(frame)
    assert frame.uplift(score="uplift").qini()["model"].item() == "uplift"
