"""The saved form: it keeps everything, refuses what is damaged, and old files keep loading."""

import errno
import json
import math
import os
import stat
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pytest

from tests.rules.cases import ALL, at, segmented
from uplift_frames import Rule, UpliftError
from uplift_frames.datasets import make_campaign

FORMAT_1 = Path(__file__).parent / "format_1"
"""Written by the first release that saved rules. Never change these files; add others."""
FORMAT_2 = FORMAT_1.with_name("format_2")
CUSTOMERS = pl.DataFrame(
    {
        "forest": [0.09, 0.041, 0.04, 0.01, None, 0.2],
        "linear": [0.0, 0.3, 0.1, 0.5, 0.1, 0.1],
        "region": ["north", "Zürich", "north", None, "south", "west"],
        "week": [1, 1, 1, 2, 2, 2],
        "postage": [1.0, 1.0, 9.0, 20.0, 1.0, 1.0],
    }
)
ANSWERS = {
    "threshold": [True, True, False, False, None, True],
    "everybody": [True] * 6,
    "nobody": [False] * 6,
    "segments": [True, True, False, True, False, None],
    "share": [True, False, False, False, None, True],
    "arms": ["e-mail", "letter", "e-mail", "none", None, "e-mail"],
    "no_arm": ["none"] * 6,
}
ANSWERS_OF_FORMAT_2 = {
    "lower_is_better": [False, False, True, True, None, False],
    "by_profit": [True, True, False, False, None, True],
    "segments": [True, True, False, None, True, None],
    "one_arm": ["letter"] * 6,
    "free_arm": ["e-mail", "letter", "e-mail", "e-mail", None, "e-mail"],
    "for_audience": [True, True, False, False, None, True],
}
KEYS = [
    *("text", "3", 3, 2**70, 2.0, 0.1 + 0.2, -math.inf, True, Decimal("1.50"), b"\x00\xff"),
    *(date(2026, 3, 9), datetime(2026, 3, 9, 1, 2, 3, 4), datetime(2026, 3, 9, tzinfo=UTC)),
    *(time(9, 30), timedelta(days=1, microseconds=1), UUID(int=7), ("a", 1)),
    *(pd.Period("2026-03"), pd.Interval(0.5, 2.0, "left")),
]


@pytest.mark.parametrize("name", ANSWERS)
def test_files_of_format_1_load_and_select_the_same_people(name):
    assert Rule.load(FORMAT_1 / f"{name}.json").apply(CUSTOMERS)["treat"].to_list() == ANSWERS[name]


def test_files_of_format_1_keep_their_record_and_the_types_of_their_keys():
    rule = Rule.load(FORMAT_1 / "threshold.json")
    assert (rule.model, rule.threshold, rule.pays) == ("Forest", 0.0405, True)
    assert (rule.share, rule.profit, rule.profit_low, rule.profit_high) == (
        0.3,
        9100.5,
        4000,
        14200,
    )
    assert rule.segments[0]["naive"] == 10_000.5
    row = Rule.load(FORMAT_1 / "keys.json").segments[0]
    assert repr([row[f"key{place}"] for place in range(len(KEYS))]) == repr(KEYS)


@pytest.mark.parametrize("path", sorted(FORMAT_2.iterdir()), ids=lambda path: path.stem)
def test_files_of_format_2_load_whole_and_select_the_same_people(path):
    rule, record = Rule.load(path), json.loads(path.read_bytes())["record"]
    assert rule.apply(CUSTOMERS)["treat"].to_list() == ANSWERS_OF_FORMAT_2[path.stem]
    assert rule.share is not None
    for name in ("share", "profit", "gain", "gain_low", "gain_high", "pays"):
        assert getattr(rule, name) == record[name]


@pytest.mark.parametrize("name", ["threshold", "share", "segments", "arms"])
def test_a_rule_of_format_1_keeps_its_record_and_meaning_when_saved_again(name, tmp_path):
    rule = Rule.load(FORMAT_1 / f"{name}.json")
    again = reloaded(rule, tmp_path)
    assert (again, str(again)) == (rule, str(rule))
    assert (again.profit, again.pays, again.gain) == (9100.5, True, None)
    assert again.segments[0]["baseline"] is None
    assert ("in each segment" in str(again)) == (name == "segments")
    if name == "arms":
        assert again.apply(CUSTOMERS.with_columns(postage=0))["treat"].is_null().all()


@pytest.mark.parametrize(
    ("path", "old", "new"),
    [
        (FORMAT_1 / "threshold.json", "0.0405", "0.15"),
        (FORMAT_1 / "segments.json", '"south"', '"west"'),
        (FORMAT_1 / "share.json", "0.30002", "0.14"),
        (FORMAT_1 / "share.json", "0.30002", "0.66"),
        (FORMAT_1 / "arms.json", "0.12", "0.2"),
        (FORMAT_2 / "lower_is_better.json", "true", "false"),
        (FORMAT_2 / "by_profit.json", '"forest",\n      "threshold"', '"linear", "threshold"'),
        (FORMAT_2 / "free_arm.json", '"cost": 0.0', '"cost": 0.1'),
    ],
    ids=range(8),
)
def test_an_edited_rule_keeps_its_prices_and_promises_nothing(path, old, new, tmp_path):
    text = path.read_text(encoding="utf-8").replace(old, new, 1)
    (tmp_path / "edited.json").write_text(text, encoding="utf-8")
    rule = Rule.load(tmp_path / "edited.json")
    assert {rule.share, rule.profit, rule.profit_low, rule.pays, rule.gain} == {None}
    assert {row["estimate"] for row in rule.segments} == {None}
    assert "was edited" in str(rule)
    assert str(rule).splitlines()[-1] == str(Rule.load(path)).splitlines()[-1]
    assert reloaded(rule, tmp_path) == rule


@pytest.mark.parametrize("cut", ["0.16", "0.64"])
def test_a_cut_of_format_1_that_ties_could_explain_keeps_its_record(cut, tmp_path):
    text = (FORMAT_1 / "share.json").read_text().replace("0.30002", cut)
    (tmp_path / "rule.json").write_text(text)
    assert Rule.load(tmp_path / "rule.json").profit == 9100.5


def test_a_file_that_another_program_rewrote_keeps_its_record(tmp_path):
    saved = json.loads((FORMAT_2 / "by_profit.json").read_text())
    (tmp_path / "rule.json").write_text(json.dumps(saved, sort_keys=True).replace(".0,", ","))
    assert Rule.load(tmp_path / "rule.json").profit == 9100.5


def test_a_windows_code_page_is_named(tmp_path):
    text = (FORMAT_1 / "segments.json").read_text(encoding="utf-8")
    (tmp_path / "rule.json").write_text(text, encoding="cp1252")
    with pytest.raises(UpliftError, match=r"is not UTF-8 text.*Windows code page"):
        Rule.load(tmp_path / "rule.json")


def test_a_read_only_file_is_not_replaced(tmp_path):
    old = reloaded(Rule("score", share=0.2), tmp_path)
    (tmp_path / "rule.json").chmod(0o444)
    with pytest.raises(UpliftError, match=r"rule\.json' is read-only"):
        Rule("score", share=0.5).save(tmp_path / "rule.json")
    assert Rule.load(tmp_path / "rule.json") == old


def reloaded(rule, folder):
    rule.save(folder / "rule.json")
    return Rule.load(str(folder / "rule.json"))


def test_every_number_and_every_type_of_key_is_kept(tmp_path):
    random = np.random.default_rng(0)
    numbers = [5e-324, 1.7976931348623157e308, *random.normal(size=50) * 10.0 ** np.arange(-25, 25)]
    rule = segmented(["k"], {key: at(number) for key, number in enumerate(numbers)})
    assert [row["threshold"] for row in reloaded(rule, tmp_path).segments] == numbers
    for key in [*KEYS, "\ud800 \n", None]:
        loaded = reloaded(segmented(["k"], {(key,): ALL}), tmp_path)
        assert repr(loaded.segments[0]["k"]) == repr(key)


def test_the_file_is_strict_json_with_words_for_everybody(tmp_path):
    Rule("score", threshold=-math.inf).save(tmp_path / "rule.json")
    saved = json.loads((tmp_path / "rule.json").read_text(), parse_constant=pytest.fail)
    assert (saved["format"], saved["segments"][0]["treat"]) == (2, "everybody")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_that_an_editor_saved_again_is_the_same_rule(encoding, tmp_path):
    text = (FORMAT_1 / "segments.json").read_text(encoding="utf-8").replace(".0,", ",", 1)
    (tmp_path / "rule.json").write_text(text, encoding=encoding, newline="\r\n")
    assert Rule.load(tmp_path / "rule.json") == Rule.load(FORMAT_1 / "segments.json")


def test_a_file_cut_short_anywhere_is_refused(tmp_path):
    content = (FORMAT_1 / "segments.json").read_bytes().rstrip()
    for length in range(0, len(content), 37):
        (tmp_path / "cut.json").write_bytes(content[:length])
        with pytest.raises(UpliftError, match=r"cut\.json' is cut short"):
            Rule.load(tmp_path / "cut.json")


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("threshold", '"format": 1', '"format": 3', "has format 3.*Upgrade"),
        ("threshold", '"format": 1', '"format": true', '"format" must be 1'),
        ("threshold", "uplift_frames.Rule", "model", "not a saved rule"),
        ("threshold", "0.0405", "NaN", "NaN is not a finite number"),
        ("threshold", "0.0405", "1e999", "1e999 is not a finite number"),
        ("threshold", "0.0405", '"0.04"', '"threshold" must be a number'),
        ("threshold", "0.0405", '0.04, "threshold": 1', '"threshold" comes twice'),
        ("threshold", '"within"', '"inside"', 'lacks "within"'),
        ("threshold", '"by"', '"where": 1, "by"', 'unknown "where"'),
        ("threshold", '"by": []', '"by": ["region"]', "one key for each column"),
        ("threshold", '"treat": "threshold"', '"treat": "all"', '"treat" must be one of'),
        ("segments", '"south"', '"north "', "the same key"),
        ("segments", '"south"', '{"eval": "1"}', "no value that a rule can hold"),
        ("share", '"cut": 0.', '"cut": 20.', '"cut" must be above 0 and at most 1'),
        ("arms", '"letter"', '"e-mail"', "their own labels"),
    ],
)
def test_a_changed_file_is_refused_with_the_cause(name, old, new, message, tmp_path):
    text = (FORMAT_1 / f"{name}.json").read_text(encoding="utf-8")
    (tmp_path / "bad.json").write_text(text.replace(old, new, 1), encoding="utf-8")
    with pytest.raises(UpliftError, match=f"bad.json' .*{message}"):
        Rule.load(tmp_path / "bad.json")


@pytest.mark.parametrize("content", [b"[1]", b"null", b'{"format": 1}', b"\x80\x04K", b"[" * 10**5])
def test_a_foreign_file_is_refused(content, tmp_path):
    (tmp_path / "other.json").write_bytes(content)
    with pytest.raises(UpliftError, match=r"not a saved rule|not valid JSON"):
        Rule.load(tmp_path / "other.json")


def variants(saved):
    """The JSON with each of its values in turn replaced by one of every other type."""
    yield from (None, True, -1, 10**400, "x", [], [[]], {}, {"decimal": "sNaN"}, {"period": []})
    if isinstance(saved, dict | list):
        for place in saved if isinstance(saved, dict) else range(len(saved)):
            for other in variants(saved[place]):
                changed = saved.copy()
                changed[place] = other
                yield changed


@pytest.mark.any_version
@pytest.mark.parametrize("name", ["format_1/share", "format_1/arms", "format_2/by_profit"])
def test_a_value_of_the_wrong_type_gives_a_working_rule_or_a_clear_error(name, tmp_path):
    sound, refused = json.loads((FORMAT_1.parent / f"{name}.json").read_bytes()), 0
    record = sound["record"] | {"segments": [{"share": 0.3}]}
    sound["record"] = None if "arms" in name else record
    for saved in variants(sound):
        (tmp_path / "rule.json").write_text(json.dumps(saved))
        try:
            assert str(Rule.load(tmp_path / "rule.json"))
        except UpliftError:
            refused += 1
    assert refused > 50


def test_a_failed_save_leaves_the_old_file_whole(tmp_path, monkeypatch):
    def full_disk(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    old = reloaded(Rule("score", share=0.2), tmp_path)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*rule\.json"):
        Rule("score", share=0.5).save(tmp_path / "rule.json")
    assert [path.name for path in tmp_path.iterdir()] == ["rule.json"]
    assert Rule.load(tmp_path / "rule.json") == old


@pytest.mark.parametrize(
    ("name", "message"),
    [("", "is a folder"), ("new/", "is a folder"), ("old/", "is a folder"), ("a/b", "no folder")],
)
def test_a_path_that_is_no_file_is_refused(name, message, tmp_path):
    (tmp_path / "old").write_text("kept")
    with pytest.raises(UpliftError, match=message):
        Rule("score", share=0.2).save(f"{tmp_path}/{name}".removesuffix("/" * (not name)))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["kept"]


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and links")
def test_a_pipe_is_never_replaced_and_a_link_is_written_through(tmp_path):
    rule = Rule("score", share=0.2)
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UpliftError, match="a pipe or a device"):
        rule.save(tmp_path / "pipe")
    assert stat.S_ISFIFO((tmp_path / "pipe").stat().st_mode)
    (tmp_path / "link").symlink_to(tmp_path / "real.json")
    rule.save(tmp_path / "link")
    assert Rule.load(tmp_path / "real.json") == rule


@pytest.mark.parametrize("outcome", ["outcome", "spend"])
def test_the_totals_of_an_outcome_that_should_fall_are_its_own(outcome, tmp_path):
    trial = make_campaign(2_000)
    trial.uplift.choose(outcome=outcome, value=40, lower_is_better=True).save(tmp_path / "r.json")
    totals = json.loads((tmp_path / "r.json").read_bytes())["record"]["trial_totals"]
    assert totals[f"sum of {outcome}"] == pytest.approx(trial[outcome].sum())
