"""A default print, 100 characters wide, shows which row is which and the answer."""

import pandas as pd
import polars as pl
import pytest

from tests.calls import CALLS
from tests.trials import simulate

ESTIMATE = ["estimate", "conf_low", "conf_high"]
SHOWN = {
    "qini": ["model", *ESTIMATE],
    "auuc": ["model", *ESTIMATE],
    "autoc": ["model", *ESTIMATE],
    "at_k": ["model", "share", *ESTIMATE],
    "bins": ["model", "bin", *ESTIMATE],
    "curve": ["model", "share", *ESTIMATE],
    "calibration": ["model", "term", *ESTIMATE],
    "compare": ["model", "reference", *ESTIMATE],
    "summary": ["model", "qini", "verdict"],
    "check": ["model", "check", "status"],
    "effect": ESTIMATE,
    "across": ["model", "column", "label", *ESTIMATE],
    "profit": ["model", "share", *ESTIMATE],
    "cutoff": ["model", "share", *ESTIMATE],
    "allocate": ["budget", *ESTIMATE],
    "policy": ["rule", "term", *ESTIMATE],
    "monitor": ["period", "status", *ESTIMATE],
    "plan": ["model", "treated_share", "effect", "n"],
    "profile": ["model", "column", "label", "top", "rest"],
}


def headers(table):
    if isinstance(table, pd.DataFrame):
        return str(table).splitlines()[0].split()
    # polars wraps a long name over several lines.
    lines = str(table).split("╞")[0].splitlines()[2:]
    cells = zip(*(line.strip("│").split("┆") for line in lines), strict=True)
    return ["".join(map(str.strip, cell)).split("---")[0] for cell in cells]


@pytest.mark.parametrize("by", [[], ["group"]], ids=["whole", "by"])
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("name", [name for name, call in CALLS.items() if not call.table])
def test_a_print_shows_the_keys_the_estimate_and_both_bounds(name, library, by, monkeypatch):
    if name == "check" and by and library is pd:
        pytest.skip("pandas gives half of the width to the sentence in `detail`")
    monkeypatch.setenv("COLUMNS", "100")
    call, frame = CALLS[name], library.DataFrame(simulate(1_500))
    table = getattr(frame.uplift, call.method)(**call.options, by=by or None)
    with pl.Config(tbl_width_chars=100):
        assert max(map(len, str(table).splitlines())) <= 100
        assert [column for column in by + SHOWN[call.method] if column not in headers(table)] == []


@pytest.mark.parametrize("name", ["check", "monitor"])
def test_a_narrow_print_still_shows_the_status(name, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    call, frame = CALLS[name], pd.DataFrame(simulate(1_500))
    assert "status" in headers(getattr(frame.uplift, call.method)(**call.options))
