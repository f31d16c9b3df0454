"""The accessor, the result columns, help, typing and what an import does."""

import inspect
import pydoc
import subprocess
import sys

import polars as pl
import pytest

import uplift_frames
from tests.calls import CALLS, CHECKS, COLUMNS, DTYPES, calls
from tests.trials import ROOT, assert_same, simulate

NO_TABLES = {"plot", "report"}
"""The methods that are not in the catalogue. They have folders of tests of their own."""
DOCUMENTED_CALLS = """
import uplift_frames as uf
df = pl.DataFrame()
uf.summary(df, score=["a", "b"], fold="fold", within=["market", pl.col("x")])
uf.at_k(df, 0.2, outcome={"sales": "y", "kept": 1 - pl.col("u")}, relative=True)
uf.bins(df, [0, 0.05, 0.2, 1], score={"a": lambda frame: frame["a"]}, by=pl.col("d").dt.month())
uf.compare(df, "mse", score=["a", "b"], outcome=uf.Effects("gamma"))
uf.qini(df, outcome=[uf.Totals(count="n", successes="b"), uf.Totals(count="n", each="s")])
uf.cutoff(df, value=40, cost=0.3, incurred="paid")
uf.plan(df, "qini", effect=0.005, treated_share=[0.5, 0.9])
uf.policy(df, threshold=0.04, value=40, cost=0.3, by="month")
uf.policy(df, assign="arm", cost={"mail": 1.0}, value="margin", propensity={"mail": "p"})
uf.report(df, value=40, cost=0.3, profile=["age", "region"]).save("review.html")
"""


def python(code):
    return subprocess.run(
        [sys.executable, "-W", "error", "-c", code], capture_output=True, text=True, cwd=ROOT
    )


@calls("columns")
def test_result_columns(adapter, call):
    data = simulate(1_800)
    table = call(adapter, data, by="group")
    names = ["group", *COLUMNS[call.method].split()]
    assert table.schema == pl.Schema({name: DTYPES.get(name, pl.Float64) for name in names})
    assert not any(column.is_nan().any() for column in table if column.dtype == pl.Float64)
    if adapter.name == "lazy" and not call.table:
        lazy = getattr(uplift_frames, call.method)(pl.LazyFrame(data), by="group", **call.options)
        assert lazy.collect_schema() == table.schema


def test_every_method_is_in_the_catalogue():
    methods = {name for name in dir(pl.DataFrame().uplift) if not name.startswith("_")}
    assert methods - NO_TABLES == {call.method for call in CALLS.values()}
    assert {check for call in CALLS.values() for check in call.exempt} <= set(CHECKS)


@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if call.refuses])
def test_what_the_catalogue_leaves_out_of_a_call_is_refused(eager, name):
    call, data = CALLS[name], simulate(600, "propensity")
    for argument in call.refuses:
        column = "propensity" if argument == "propensity" else "group"
        with pytest.raises(uplift_frames.UpliftError, match=argument):
            eager.run(call.method, data, **call.options, **{argument: column})


def test_only_the_documented_names_are_public():
    names = {name for name in dir(uplift_frames) if not name.startswith("_")} - {"compat", "spark"}
    methods = {call.method for call in CALLS.values()} | NO_TABLES
    others = {
        "Effects",
        "Ratio",
        "Report",
        "Rule",
        "Totals",
        "UpliftError",
        "UpliftWarning",
        "datasets",
        "metrics",
    }
    assert names == set(uplift_frames.__all__) == methods | others
    assert {name for name in dir(pl.DataFrame().uplift) if not name.startswith("_")} == methods


def test_binding_gives_a_new_accessor_whose_arguments_can_be_overridden(adapter):
    frame = adapter.frame(simulate())
    trial = frame.uplift(score="other")(level=0.5)
    assert_same(
        adapter.table(trial.qini()),
        adapter.table(uplift_frames.qini(frame, score="other", level=0.5)),
    )
    assert_same(
        adapter.table(trial.qini(score="score", level=0.95)),
        adapter.table(frame.pipe(uplift_frames.qini)),
    )
    assert "score='other'" in repr(trial)
    assert "score='score'" in repr(frame.uplift)
    assert "at_k" in repr(trial)


def test_help_shows_the_signature_and_an_example(adapter):
    at_k = adapter.frame(simulate()).uplift.at_k
    assert list(inspect.signature(at_k).parameters)[:6] == [
        "k",
        "n",
        "strategy",
        "interval",
        "score",
        "treatment",
    ]
    text = pydoc.render_doc(at_k, renderer=pydoc.plaintext)
    assert all(
        part in text for part in ("level=0.95", ">>> top = df.uplift.at_k(0.2)", "sampling weights")
    )


@pytest.mark.parametrize("frame", ["polars", "pandas"])
@pytest.mark.in_turn("frame")
def test_ipython_completes_the_methods(frame):
    result = python(
        "import warnings; warnings.simplefilter('ignore')\n"
        "from IPython.core.completer import IPCompleter, provisionalcompleter\n"
        "import uplift_frames\n"
        f"df = uplift_frames.datasets.make_campaign(9, frame={frame!r})\n"
        "completer = IPCompleter(namespace={'df': df, 'trial': df.uplift(level=0.9)})\n"
        "for text in ('df.uplift.cu', 'trial.cu'):\n"
        "    with provisionalcompleter():\n"
        "        found = completer.completions(text, len(text))\n"
        "        print(*sorted(c.text.split('.')[-1] for c in found))"
    )
    assert result.stdout.splitlines() == ["curve cutoff"] * 2, result.stderr


def test_mypy_sees_the_frames_own_type_and_a_misspelt_keyword(tmp_path):
    script = tmp_path / "use.py"
    script.write_text(
        "import polars as pl\nimport uplift_frames\n"
        "reveal_type(uplift_frames.qini(pl.LazyFrame()))\n"
        "reveal_type(pl.DataFrame().pipe(uplift_frames.at_k, 0.2, by=['a', 'b']))\n"
        "uplift_frames.qini(pl.DataFrame(), scroe='a')\n" + DOCUMENTED_CALLS
    )
    command = [sys.executable, "-m", "mypy", str(script)]  # no flags, so it shares mypy's cache
    output = subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout
    lines = [line for line in output.splitlines() if script.name in line]
    assert "LazyFrame" in lines[0]
    assert "DataFrame" in lines[1]
    assert 'Unexpected keyword argument "scroe"' in lines[2]
    assert all(f"{script.name}:5:" in line for line in lines[2:]), lines


def test_importing_is_light_repeatable_and_changes_no_setting():
    result = python(
        "import importlib, os, sys, warnings, numpy as np, pandas as pd, polars as pl\n"
        "def state():\n"
        "    return (list(warnings.filters), np.geterr(), np.get_printoptions(),\n"
        "            dict(os.environ), pl.Config.state(), pd.describe_option(_print_desc=False))\n"
        "before = state()\n"
        "import uplift_frames\n"
        "importlib.reload(uplift_frames)\n"
        "assert state() == before\n"
        "assert not {'matplotlib', 'scipy', 'pyspark'} & set(sys.modules)\n"
    )
    assert result.returncode == 0, result.stderr


def test_pandas_needs_no_pyarrow():
    result = python(
        "import sys, warnings; sys.modules['pyarrow'] = None\n"
        "warnings.filterwarnings('ignore', category=DeprecationWarning)\n"
        "import uplift_frames\n"
        "df = uplift_frames.datasets.make_campaign(frame='pandas')\n"
        "df['treatment'] = df['treatment'].map({0: 'control', 1: 'mail'})\n"
        "print(*df.uplift.summary(by='segment')['segment'])\n"
    )
    assert result.stdout == "lapsed loyal new\n", result.stderr


def test_the_simulated_campaign_is_seeded_and_its_true_effect_is_true():
    campaign = uplift_frames.datasets.make_campaign(200_000, seed=1)
    assert_same(
        campaign,
        pl.from_pandas(uplift_frames.datasets.make_campaign(200_000, seed=1, frame="pandas")),
    )
    slope, bias = campaign.uplift.calibration(score="true_effect", level=0.999).iter_rows(
        named=True
    )
    assert slope["conf_low"] < 1 < slope["conf_high"]
    assert bias["conf_low"] < 0 < bias["conf_high"]
