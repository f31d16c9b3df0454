"""The saved page: its numbers, its order, its text and its file."""

import os
import re
import warnings
from importlib.metadata import version

import matplotlib.pyplot as plt
import numpy as np
import polars as pl
import pytest
from matplotlib.figure import Figure

import uplift_frames
from tests.report.pages import Page, assert_shows, saved, story
from tests.scans import counted_scan
from tests.trials import design_of, simulate
from uplift_frames import UpliftError, UpliftWarning

DATA = story(lambda score: 0.6 * score - 0.2, n=3_000)
BOTH, MONEY = {"score": ["noise", "score"]}, {"value": 10, "cost": 1}


@pytest.fixture(scope="module")
def report():
    return pl.DataFrame(DATA).uplift.report(title="Spring mailing", **MONEY)


@pytest.mark.either_client
def test_every_adapter_tells_the_same_story(any_adapter, report):
    assert str(any_adapter.frame(DATA).uplift.report(**MONEY)) == str(report) == repr(report)


@pytest.mark.usefixtures("quiet", "_no_pictures")
@pytest.mark.parametrize("design", [(), ("weight", "propensity", "cluster")])
def test_the_tables_hold_the_methods_own_numbers(eager, tmp_path, design):
    data = simulate(4_000, *design)
    study = {"score": ["other", "score"], "adjust": "covariate" if design else None}
    study |= design_of(data)
    money = {"value": 5, "cost": "cost", "budget": 9_000, "population": 40_000}
    if design:
        data |= {"worth": 6 * data["cost"], "coupon": 0.3 * data["treatment"] * data["outcome"]}
        money |= {"value": "worth", "incurred": "coupon"}
    page = saved(eager.frame(data).uplift.report(k=0.3, **money, **study), tmp_path)
    models, fifths = page.table("The models")[1:], page.table("The treatment effect in each")[1:]
    for place, row in enumerate(eager.summary(data, 0.3, **study).iter_rows(named=True)):
        own = study | {"score": row["model"]}
        name, verdict, qini, top, advantage = models[place]
        assert (name, verdict) == (row["model"], row["verdict"].replace(";", ""))
        assert_shows(qini, row["qini"], row["qini_low"], row["qini_high"])
        at_k = eager.at_k(data, 0.3, **own)
        assert_shows(top, *(100 * at_k.select("estimate", "^conf_.*$")).row(0))
        assert_shows(advantage, *(100 * at_k.select("^advantage.*$")).row(0))
        slices = 100 * eager.bins(data, 5, **own).select("estimate", "^conf_.*$")
        assert_shows(" ".join(fifths[place][1:]), *slices.to_numpy().ravel())
    (choice,) = eager.frame(data).uplift.choose(**money, **study).segments
    worth, cost, seen, _, profit = (" ".join(row) for row in page.table("How the profit"))
    assert_shows(worth.rpartition(" ")[0], choice["incremental"])
    assert_shows(cost, choice["n"], -choice["total_cost"])
    assert_shows(seen, choice["naive"])
    assert_shows(profit, choice["estimate"], choice["conf_low"], choice["conf_high"])


def test_the_answer_comes_first_then_every_warning_and_failed_check(eager, tmp_path):
    region = np.array(["north", "North"])[DATA["group"]]
    data = DATA | {"region": region, "coarse": DATA["score"].round()}
    study = {"score": ["score", "coarse"], "by": "region"}
    with pytest.warns(UpliftWarning, match="letter case") as caught:
        page = saved(eager.frame(data).uplift.report(**study), tmp_path)
    with pytest.warns(UpliftWarning):
        failed = eager.check(data, **study).filter(status="warn")["detail"]
    assert caught[0].filename == __file__
    assert len(failed) >= 2
    answer, evidence = (
        page.text.index(part) for part in ("better than random", "Qini coefficient")
    )
    for caution in (*(str(each.message) for each in caught), *failed):
        assert answer < page.text.index(caution) < evidence < page.text.index("Method")
    assert f"uplift-frames {version('uplift-frames')}" in page.text
    assert '(region: north; "coarse") The largest tie' in page.text
    assert page.text.count("Many people share one score") == 1
    assert (len(page.images), len(page.tables)) == (4, 5)


@pytest.mark.usefixtures("_no_pictures")
def test_the_list_of_segments_shows_each_ones_worst_finding(eager, tmp_path):
    data = story(lambda score: 0.4 * score - 0.48)
    page = saved(eager.frame(data).uplift.report(by="group"), tmp_path)
    assert [row[1] for row in page.table("The segments")[1:3]] == [
        "better than random but treatment does harm"
    ] * 2


def test_the_page_stands_alone(report, tmp_path):
    page = saved(report, tmp_path)
    assert page.html.startswith("<!DOCTYPE html>")
    assert "<title>Spring mailing</title>" in page.html
    assert [image["src"][:5] for image in page.images] == ["data:"] * 3
    assert not any(word in page.html for word in ("<script", "<link", "http", "url(", "@import"))
    assert "No check of the data raised a warning" in page.text
    assert not plt.get_fignums()


def test_a_notebook_gets_the_page_without_styles_for_the_rest_of_it(report):
    page = Page(report._repr_html_())
    assert "Spring mailing" in page.text
    assert len(page.images) == 3
    style = page.html.partition("<style>")[2].partition("</style>")[0]
    selectors = [
        each.strip() for rule in re.findall("([^{}]+){", style) for each in rule.split(",")
    ]
    assert len(selectors) > 50
    assert all(each.startswith(("#uplift-report", "@media")) for each in selectors)


def test_names_stay_text_in_the_page_and_its_pictures(eager, tmp_path):
    names = ["<script>alert(1)</script>", r"$\x$ & {{ 7 * 7 }}", '"><img src=x>', "売上"]
    data = DATA | {names[0]: DATA["score"], names[1]: DATA["twin"], names[3]: DATA["outcome"]}
    data |= {"shop": [names[2]] * 3_000}
    with plt.style.context("dark_background"):
        before = dict(plt.rcParams)
        report = eager.frame(data).uplift.report(
            score=names[:2], outcome=names[3], by="shop", title=names[0]
        )
        page = saved(report, tmp_path)
        assert dict(plt.rcParams) == before
    assert all(name in page.text and name in str(report) for name in names)
    assert "script" not in dict(page.tags)
    assert len(page.images) == 2
    drawn = " ".join(page.drawn("Uplift curve"))
    assert all(name in drawn for name in (*names[:2], names[3]))


def test_a_control_character_leaves_the_pictures_valid(eager, tmp_path):
    page = saved(eager.frame(DATA).uplift.report(score={"a\x00b\x01": "score"}), tmp_path)
    assert "a\ufffdb\ufffd" in page.drawn("Uplift curve")
    assert "\x01" not in page.html


def test_drawing_neither_reads_nor_changes_matplotlibs_settings(eager, report, monkeypatch):
    """Another thread would see a change, however briefly it lasted."""
    expected, seen, draw = report._repr_html_(), [], Figure.draw

    def watched(figure, renderer):
        seen.append((dict(plt.rcParams), list(warnings.filters)))
        draw(figure, renderer)

    monkeypatch.setattr(Figure, "draw", watched)
    with plt.style.context(
        ["seaborn-v0_8", "dark_background", {"font.size": 20, "font.family": "serif"}]
    ):
        before = dict(plt.rcParams), list(warnings.filters)
        page = eager.frame(DATA).uplift.report(title="Spring mailing", **MONEY)._repr_html_()
    assert seen == [before] * 3
    assert Page(page).images == Page(expected).images


def test_ticks_in_percentage_points_have_no_percent_sign(report):
    drawn = Page(report._repr_html_()).drawn("Treatment effect in each")
    assert "percentage points" in " ".join(drawn)
    assert [text for text in drawn if text.endswith("%")] == [f"{20 * n}%" for n in range(6)]


def test_a_segments_picture_marks_its_part_of_the_budget(eager):
    frame = eager.frame(DATA | {"third": np.arange(len(DATA["score"])) % 3})
    report = frame.uplift.report(by="third", profile="noise", **(MONEY | {"budget": 90}))
    page = Page(report._repr_html_())
    page.tags = [("img", page.images[0])]  # each segment has a picture of this title
    assert "Segment's budget of 30 runs out" in page.drawn("Profit by depth")


def test_a_segment_without_an_estimate_has_no_pictures(eager, tmp_path):
    data = DATA | {"treatment": DATA["treatment"] * DATA["group"]}
    with pytest.warns(UpliftWarning, match="group=0"):
        page = saved(eager.frame(data).uplift.report(by="group", **BOTH, **MONEY), tmp_path)
    assert len(page.images) == 3
    assert not any(word in page.text for word in ("None", "nan"))


@pytest.mark.usefixtures("_no_pictures")
def test_a_lazy_frame_is_read_once_and_only_the_columns_in_use():
    frame, reads = counted_scan(DATA)
    frame.uplift.report(value=10, cost="noise")._repr_html_()
    assert [sorted(columns) for columns in reads] == [["noise", "outcome", "score", "treatment"]]


def test_a_report_that_must_rank_again_gives_the_same_page(eager, monkeypatch):
    frame = eager.frame(DATA)
    kept = str(frame.uplift.report(**BOTH, **MONEY))
    monkeypatch.setattr("uplift_frames._checks.models._MOST_TIES_KEPT", 0)
    assert str(frame.uplift.report(**BOTH, **MONEY)) == kept


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"level": None}, "needs a level"),
        ({"cost": 1}, "cost= needs value="),
        ({"cost": "noise"}, "cost= needs value="),
        ({"incurred": "noise"}, "incurred= needs value="),
        ({"budget": 5}, "budget= needs value="),
        ({"rule": "group"}, "rule= needs value="),
        ({"rule": "group", "value": 5, "k": 0.2}, "not take k= with rule="),
        ({"rule": "group", "value": 5, "budget": 9}, "not take budget= with rule="),
        ({"rule": ["group", "outcome"], "value": 5}, "one rule"),
        ({"population": 5}, "population= needs value="),
        ({"outcome": ["outcome", "group"]}, "one outcome"),
        ({"k": 20}, "pass k=0.2"),
        ({"title": 5}, "title must be text"),
        ({"by": "many"}, "37 segments.* 36 at most"),
    ],
)
def test_what_has_no_meaning_is_refused(options, message):
    with pytest.raises(UpliftError, match=message):
        uplift_frames.report(pl.DataFrame(DATA | {"many": np.arange(3_000) % 37}), **options)


def test_a_misspelt_keyword_is_named(eager):
    with pytest.raises(TypeError, match="Did you mean 'budget'"):
        eager.frame(DATA).uplift.report(value=1, bugdet=5)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent/page.html", "no folder .*absent"),
        (".", "is a folder"),
        ("reports/", "is a folder"),
        ("page.PDF", "as HTML"),
    ],
)
def test_a_path_that_cannot_work_is_refused(report, tmp_path, name, message):
    with pytest.raises(UpliftError, match=message):
        report.save(f"{tmp_path}/{name}")
    assert not os.listdir(tmp_path)


def test_a_failed_write_leaves_the_earlier_file_whole(report, tmp_path, monkeypatch):
    def fill_the_disk(path, data):
        path.write_text(data[:100].decode())
        raise OSError(28, "No space left on device")

    target = tmp_path / "page.html"
    target.write_text("last week's")
    with monkeypatch.context() as patched:
        patched.setattr(type(target), "write_bytes", fill_the_disk)
        with pytest.raises(OSError, match=r"No space.*page\.html"):
            report.save(target)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["last week's"]
    target.chmod(0o600)
    mode = target.stat().st_mode
    assert "Spring mailing" in saved(report, tmp_path).text
    assert (os.listdir(tmp_path), target.stat().st_mode) == (["page.html"], mode)


@pytest.mark.usefixtures("_no_pictures")
def test_profile_describes_the_top_in_words_and_in_a_table(eager, tmp_path):
    band = np.where(DATA["twin"] > 0.7, "high", "low")
    frame = eager.frame(DATA | {"band": band, "bought": DATA["outcome"]}).drop("outcome")
    columns, study = ["noise", "twin", "band"], {"level": 0.9, "adjust": "noise"}
    report = frame.uplift.report(k=0.4, profile=columns, outcome="bought", **study)
    table = frame.uplift.profile(columns, 0.4)
    (words,) = (line for line in str(report).splitlines() if "differs from the rest" in line)
    assert "noise" not in words
    assert_shows(words, 40, table["top"][1], table["rest"][1], 100 * table["top"][2], 0)
    shown = saved(report, tmp_path).tables[-1][1:]
    assert [row[0] for row in shown] == ["noise", "twin", "band: high", "band: low"]
    assert_shows(" ".join(shown[0][1:]), *table.row(0)[4:])
    assert "looks much like the rest" in str(eager.frame(DATA).uplift.report(profile="noise"))
