"""Runs the code in a page of the manual. As a script, it redraws docs/images and the reference.

python -m tests.manual
"""

import doctest
import os
import re
from contextlib import chdir
from unittest.mock import patch

import matplotlib.pyplot as plt
import pandas as pd

from tests import reference
from tests.trials import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def code_blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


def run_session(text, names, title):
    """Each `>>>` line must print what follows it."""
    test = doctest.DocTestParser().get_doctest(text, names, title, None, 0)
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE)
    with pd.option_context("display.show_dimensions", False):
        result = runner.run(test, clear_globs=False)
    assert result.attempted
    assert not result.failed
    names.update(test.globs)


@patch.dict(os.environ, COLUMNS="80")  # pandas fits a printed table to the terminal
def run_page(page):
    """Later blocks see the names that earlier ones made."""
    names = {}
    for language, code in code_blocks(page):
        if language == "pycon":
            run_session(code, names, page.name)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        plt.close("all")


if __name__ == "__main__":
    reference.write()
    with chdir(ROOT / "docs" / "images"):
        run_page(ROOT / "docs" / "gallery.md")
