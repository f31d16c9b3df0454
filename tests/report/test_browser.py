"""The saved page in a real browser: it fits a phone and a desktop, and its rule can be saved."""

import os
import shutil

import polars as pl
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from tests.report.pages import story, trial_of_arms
from uplift_frames import Rule

pytestmark = pytest.mark.any_version

PHONE, DESKTOP = 375, 1_000
LONG_NAME = "predicted_incremental_conversion_probability_v2"
SIDEWAYS = """
    const boxes = [document.documentElement, ...document.querySelectorAll(".grid")];
    return boxes.filter(box => box.scrollWidth > box.clientWidth).map(box => box.innerText);
"""


def programs(*names):
    """The path of each, if all are installed. With them, Selenium downloads nothing."""
    paths = [next(filter(None, map(shutil.which, each.split("|"))), None) for each in names]
    return paths if all(paths) else None


def chromium(downloads):
    if not (paths := programs("chromium", "chromedriver")):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("This test needs chromium and chromedriver on PATH.")
    options = webdriver.ChromeOptions()
    options.binary_location, options.enable_bidi = paths[0], True
    flags = ["headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"]
    flags += ["disable-background-networking", "disable-component-update", "no-proxy-server"]
    flags += ["host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0)
    for flag in flags:
        options.add_argument(f"--{flag}")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    return webdriver.Chrome(options, webdriver.ChromeService(paths[1]))


def firefox(downloads):
    if not (paths := programs("firefox|firefox-esr", "geckodriver")):
        pytest.skip("This test needs firefox and geckodriver on PATH.")
    options = webdriver.FirefoxOptions()
    options.binary_location, options.enable_bidi = paths[0], True
    options.add_argument("--headless")
    preferences = {"network.dns.disabled": True, "network.proxy.type": 0, "network.trr.mode": 5}
    preferences |= {"browser.download.folderList": 2, "browser.download.dir": str(downloads)}
    for name, setting in preferences.items():
        options.set_preference(name, setting)
    return webdriver.Firefox(options, webdriver.FirefoxService(paths[1]))


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Those with the widest tables, each with the rule that it offers."""
    frame = pl.DataFrame(story(lambda score: 0.6 * score - 0.1)).rename({"score": LONG_NAME})
    money = {"value": 10, "cost": 1, "population": 50_000_000}
    reports = {
        "segments": frame.uplift.report(score=[LONG_NAME, "twin"], by="group", **money),
        "tested": frame.uplift.report(rule=Rule(LONG_NAME, threshold=0.4), profile="twin", **money),
        "arms": trial_of_arms(0).uplift.report(
            arms=["mail", "call"], score={"mail": "mail", "call": "call"}, control="none", **money
        ),
    }
    folder = tmp_path_factory.mktemp("pages")
    for name, report in reports.items():
        report.save(folder / f"{name}.html")
    return {name: ((folder / f"{name}.html").as_uri(), each.rule) for name, each in reports.items()}


@pytest.mark.parametrize("start", [chromium, firefox])
def test_the_page_fits_each_screen_and_gives_a_rule_that_loads(start, pages, tmp_path):
    with start(tmp_path) as browser:

        def show(name, width):
            size, tab = {"width": width, "height": 800}, browser.current_window_handle
            browser.browsing_context.set_viewport(context=tab, viewport=size)
            browser.get(pages[name][0])
            assert browser.execute_script("return innerWidth") == width

        for name, (_, rule) in pages.items():
            for width in (PHONE, DESKTOP):
                show(name, width)
                assert browser.execute_script(SIDEWAYS) == []
                assert browser.execute_script(
                    "return [...document.images].every(i => i.naturalWidth)"
                )
            browser.find_element(By.LINK_TEXT, "rule.json").click()
            saved = tmp_path / "rule.json"
            WebDriverWait(saved, 60).until(lambda path: path.exists() and path.stat().st_size)
            assert Rule.load(saved) == rule
            saved.unlink()

        show("segments", PHONE)
        heading = "return getComputedStyle(document.querySelector('tbody th'), '::before').content"
        assert browser.execute_script(heading) in ('"group"', "attr(data-name)")
        assert (
            browser.find_element(By.CSS_SELECTOR, "tbody th").get_attribute("data-name") == "group"
        )
