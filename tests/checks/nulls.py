"""What a call must give when a check finds bias."""

import warnings

import pytest

from uplift_frames import UpliftError, UpliftWarning

OBSERVED = {
    *("model", "reference", "rule", "term", "metric", "normalize", "kind", "strategy"),
    *("column", "label", "bin", "period", "share_from", "share_to", "score_min", "score_max"),
    *("share", "n", "threshold", "n_treated", "n_control", "mean_treated", "mean_control"),
    *("predicted", "total_cost", "budget", "treated_share", "power"),
    *("top", "rest", "standardized", "imbalance"),
}
"""The result columns that describe the rows or the question, and estimate no effect."""
NO_CLAIM = {"identified": False, "pays": False, "status": "unclear", "baseline": "nobody"}


def said(ask, *arguments, **options):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ask(*arguments, **options)
    return [str(warning.message) for warning in caught]


def with_one_warning(ask, *arguments, match, **options):
    with pytest.warns(UpliftWarning, match=match) as caught:
        table = ask(*arguments, **options)
    assert len(caught) == 1
    return table


def claims(table):
    """The columns that still say something of an effect. Treating nobody earns 0 in any trial."""
    if "term" in table:
        table = table.filter(~table["term"].is_in(["share", "total_cost"]))
    if "share" in table:
        table = table.filter(table["share"].ne_missing(0))
    found = {name: set(table[name].drop_nulls()) for name in set(table.columns) - OBSERVED}
    found["verdict"] = {each for each in found.get("verdict", ()) if "no verdict" not in each}
    return {name for name, values in found.items() if values - {NO_CLAIM.get(name)}}


def assert_withheld(call, adapter, frame, match, **study):
    """`choose` refuses; any other method warns once, and keeps only what was observed."""
    if call.method == "choose":
        with pytest.raises(UpliftError, match=match):
            call(adapter, frame, **study)
        return
    table = with_one_warning(call, adapter, frame, match=match, **study)
    if call.method != "check":
        assert not claims(table)
    if "mean_treated" in table:
        assert table["mean_treated"][-1] is not None
