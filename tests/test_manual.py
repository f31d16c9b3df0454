"""The code in the README, the docs, the docstrings and the examples runs as printed."""

import os
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import polars as pl
import pytest

import uplift_frames
from tests import reference
from tests.manual import PAGES, code_blocks, run_page, run_session
from tests.trials import ROOT, data_file

DOCUMENTED = [
    *reference.METHODS,
    *(kind for kind in reference.CLASSES if ">>>" in kind.__doc__),
    uplift_frames.datasets.make_campaign,
    *(getattr(uplift_frames.metrics, name) for name in uplift_frames.metrics.__all__),
    reference.EXPRESSIONS,
]
# The reference's examples are the docstrings', and the gallery and recipes have their own tests.
GUIDES = [page for page in PAGES if page.stem not in ("reference", "gallery", "recipes")]


@pytest.fixture(autouse=True)
def _empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")


def example(name, *arguments):
    command = [sys.executable, ROOT / "examples" / name, *arguments]
    environment = os.environ | {"PYTHONUTF8": "1", "MPLBACKEND": "Agg"}
    result = subprocess.run(command, capture_output=True, encoding="utf-8", env=environment)
    assert (result.returncode, result.stderr) == (0, "")
    return result.stdout


@pytest.mark.parametrize(
    "page",
    [pytest.param(p, id=p.name, marks=[pytest.mark.spark] * (p.stem == "spark")) for p in GUIDES],
)
def test_page(page, request):
    if page.stem == "spark":
        request.getfixturevalue("spark_sessions")
    run_page(page)


def test_no_code_block_escapes_being_run():
    for page in PAGES:
        # `text` holds formulas and layouts. The README's shell commands are run by .ci/run.
        allowed = {"python", "pycon", "text", *["sh"] * (page.stem == "README")}
        assert {language for language, _ in code_blocks(page)} <= allowed, page.name


def test_the_readmes_links_lead_somewhere():
    """mkdocs checks the links of the other pages."""
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    for path, anchor in re.findall(r"\]\(([^)#]+)#?([^)]*)\)", readme):
        assert (ROOT / path).is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", (ROOT / path).read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_the_guides_qini_coefficients_on_hillstroms_trial():
    trial = pl.read_csv(data_file("hillstrom.csv"), infer_schema_length=None)
    trial = trial.hstack(pl.read_parquet(data_file("hillstrom_scores.parquet")))
    test = trial.uplift(
        treatment="segment", control="No E-Mail", treated="Womens E-Mail", outcome="visit"
    )
    for qini in test.qini(score="linear", fold="fold"), test.qini(score="womens"):
        assert round(qini["estimate"].item(), 3) == 0.008
        assert qini["p_value"].item() < 1e-6


def test_the_reference_is_current_and_names_everything_public():
    page = reference.PAGE.read_text(encoding="utf-8")
    assert page == reference.text(), "run `python -m tests.reference`"
    assert set(uplift_frames.__all__) <= set(re.findall(r"^### (\w+)", page, re.M))


def test_the_gallery_draws_every_picture_that_is_shown(tmp_path):
    run_page(ROOT / "docs" / "gallery.md")
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES)
    shown = set(re.findall(r"images/(\w+\.png)", text))
    assert shown == {"report.png", *(path.name for path in tmp_path.iterdir())}  # a screenshot
    assert shown == {path.name for path in (ROOT / "docs" / "images").iterdir()}


@pytest.mark.parametrize("documented", DOCUMENTED, ids=lambda item: item.__name__)
def test_docstring(documented):
    run_session(documented.__doc__, {"uplift_frames": uplift_frames, "pl": pl}, documented.__name__)


def test_quickstart(tmp_path):
    printed = example("quickstart.py")
    assert "ranks people better than random targeting" in printed
    assert re.search(r"score +0.115 +0.09 +0.139", printed)  # as in the README
    assert "..." not in printed
    assert {path.name for path in tmp_path.iterdir()} == {"review.html", "qini.png"}


def test_grid_search_prefers_neither_the_stump_nor_the_overgrown_tree():
    assert "Best: {'max_depth': 3}" in example("grid_search.py")


def test_hillstrom_ends_with_which_email_to_send_to_whom(tmp_path):
    printed = example("hillstrom.py", data_file("hillstrom.csv"))
    assert "better than random" in printed
    rule = uplift_frames.Rule.load(tmp_path / "hillstrom_rule.json")
    assert "womens e-mail" in str(rule)
    assert "Which e-mail to send to whom" in (tmp_path / "hillstrom_report.html").read_text("utf-8")


def test_churn_goes_from_the_trial_to_sql_and_to_monitor():
    printed = example("churn.py")
    assert 'lowers "churned"' in printed
    assert re.search(r'SELECT .*"churn_change".* FROM customers', printed)
    assert "gain" in printed.splitlines()[-2]
